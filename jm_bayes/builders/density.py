"""The joint model's log density and gradient, as one numba function of a flat vector."""

from collections.abc import Callable, Mapping

import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.graph import clone_replace, rewrite_graph

from jm_bayes.builders.joint import build_joint


def flat_density(arrays: Mapping[str, NDArray]) -> Callable:
    """A function of ``(x, *arrays)``, for any arrays with these names, that numba code can call."""
    model = build_joint(arrays)[0]
    logp = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    gradient = pt.concatenate([part.ravel() for part in pt.grad(logp, model.value_vars)])  # type: ignore[union-attr, arg-type]

    x, start = pt.dvector("x"), 0
    inputs = {model[name]: model[name].type(name) for name in arrays}
    replacements = dict(inputs)
    for variable in model.free_RVs:
        size = inputs[model[f"{variable.name}_size"]]
        end = start + (size[0] if variable.ndim == 1 else size[0] * size[1])
        piece = x[start:end] if variable.ndim == 1 else x[start:end].reshape((size[0], size[1]))
        replacements[model.rvs_to_values[variable]], start = piece, end
    outputs = clone_replace([logp, gradient], replacements)  # type: ignore[list-item]
    function = pytensor.function(
        [x, *inputs.values()], outputs, mode="NUMBA", on_unused_input="ignore"
    )
    return function.vm.jit_fn

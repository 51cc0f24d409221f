"""The joint model's log density and gradient, as one numba function of a flat vector."""

from collections.abc import Callable, Mapping

import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.aliasing import add_supervisor_to_fgraph
from pytensor.compile.mode import get_mode
from pytensor.graph import FunctionGraph, clone_replace, rewrite_graph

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
    graph = FunctionGraph([x, *inputs.values()], outputs)
    # Sizes and priors' arguments were checked when the arrays were made.
    mode = get_mode("NUMBA").including("local_remove_all_assert", "local_remove_check_parameter")
    add_supervisor_to_fgraph(graph, [pytensor.In(variable) for variable in graph.inputs])
    mode.optimizer.rewrite(graph)
    # The caller keeps the whole function on disk, so keeping each operation too would waste time.
    with pytensor.config.change_flags(numba__cache=False):
        return mode.linker.fgraph_convert(graph)[0]

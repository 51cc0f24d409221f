"""The joint model's log density and gradient, as one numba function."""

from collections.abc import Callable, Mapping
from itertools import accumulate, pairwise
from typing import Any

import pytensor
import pytensor.tensor as pt
from numpy.typing import NDArray
from pytensor.compile.aliasing import add_supervisor_to_fgraph
from pytensor.compile.mode import get_mode
from pytensor.graph import Apply, FunctionGraph, clone_replace, node_rewriter, rewrite_graph
from pytensor.graph.rewriting.basic import dfs_rewriter
from pytensor.tensor.basic import Split
from pytensor.tensor.math import Dot

from jm_bayes.builders.joint import build_joint
from jm_bayes.builders.ops import Product


def numba_density(arrays: Mapping[str, NDArray]) -> Callable:
    """A function that numba code can call, for any arrays with these names.

    It takes the model's unconstrained variables and then the arrays. It returns the log density,
    and then its gradient in each variable.
    """
    model = build_joint(arrays)[0]
    logp: Any = rewrite_graph(model.logp(), include=["canonicalize", "stabilize"])
    gradients = pt.grad(logp, model.value_vars)
    inputs = {model[name]: model[name].type(name) for name in arrays}
    outputs = clone_replace([logp, *gradients], inputs)  # type: ignore[misc]
    graph = FunctionGraph([*model.value_vars, *inputs.values()], outputs)
    # PyTensor's own product and split each take seconds to compile.
    dfs_rewriter(_product, _slices).rewrite(graph)
    # Sizes and priors' arguments were checked when the arrays were made.
    mode = get_mode("NUMBA").including("local_remove_all_assert", "local_remove_check_parameter")
    add_supervisor_to_fgraph(graph, [pytensor.In(variable) for variable in graph.inputs])
    mode.optimizer.rewrite(graph)
    # The caller keeps the whole function on disk, so keeping each operation too would waste time.
    with pytensor.config.change_flags(numba__cache=False):
        return mode.linker.fgraph_convert(graph)[0]


@node_rewriter([Dot])
def _product(graph: FunctionGraph, node: Apply) -> list:
    return Apply(Product(), node.inputs, [node.outputs[0].type()]).outputs


@node_rewriter([Split])
def _slices(graph: FunctionGraph, node: Apply) -> list | None:
    vector, sizes = map(pt.as_tensor_variable, node.inputs)
    if vector.ndim != 1:
        return None
    ends = [0, *accumulate(sizes[k] for k in range(len(node.outputs)))]
    return [vector[start:end] for start, end in pairwise(ends)]

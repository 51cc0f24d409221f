"""The numba kernels as PyTensor operations, with their gradients."""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.gradient import DisconnectedType, disconnected_type, grad_not_implemented
from pytensor.graph.basic import Apply
from pytensor.graph.op import Op
from pytensor.link.numba.dispatch.basic import register_funcify_default_op_cache_key

from jm_bayes.kernels import gaussian, hazard, jit, law, terms, transport, visits

_VERSION = int(jit.VERSION + jit.source_digest(Path(__file__).parent)[:16], 16)
_LOGP = {"law": law.logp, "gaussian": gaussian.logp, "visits": visits.logp, "hazard": hazard.logp}


class KernelOp(Op):
    """An operation whose outputs a numba function computes."""

    __props__: tuple[str, ...] = ()
    output_dimensions: tuple[int, ...]

    def function(self) -> Callable:
        """The function from the inputs' arrays to the outputs'."""
        raise NotImplementedError

    def make_node(self, *inputs: Any) -> Apply:
        outputs = [pt.tensor(dtype="float64", shape=(None,) * n) for n in self.output_dimensions]
        return Apply(self, [pt.as_tensor_variable(value) for value in inputs], outputs)

    def perform(self, node: Apply, inputs: Sequence, outputs: Sequence) -> None:  # type: ignore[override]
        for storage, value in zip(outputs, _callable(self)(*inputs), strict=True):
            storage[0] = value


@register_funcify_default_op_cache_key(KernelOp)
def _funcify(op: KernelOp, node: Apply | None = None, **options: Any) -> tuple[Callable, int]:
    return _linked(op), _VERSION


@cache
def _linked(op: KernelOp) -> Callable:
    return jit.inner(op.function())


@cache
def _callable(op: KernelOp) -> Callable:
    return numba.njit(op.function(), error_model="numpy")  # type: ignore[call-overload]


def _connected(cotangent: Any) -> bool:
    return not isinstance(cotangent.type, DisconnectedType)


class LogDensity(KernelOp):
    """A part's log density summed over subjects, and its gradients in the features and effects."""

    __props__ = ("part",)
    output_dimensions = (0, 1, 2)

    def __init__(self, part: str) -> None:
        self.part = part

    def function(self) -> Callable:
        logp = _LOGP[self.part]

        def density(features: Any, effects: Any, *data: Any) -> Any:
            features, effects = np.ascontiguousarray(features), np.ascontiguousarray(effects)
            # Slicing makes a plain tuple, as the kernel's other callers pass.
            data = data[:]
            n = effects.shape[1]
            out, d_features, d_effects = (
                np.zeros(n),
                np.zeros(len(features)),
                np.zeros(effects.shape),
            )
            logp(
                features, effects, data, np.ones(n), np.int64(terms.ALL), out, d_features, d_effects
            )
            return np.asarray(out.sum()), d_features, d_effects

        return density

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < 2] * 3 for k in range(len(node.inputs))]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        if any(_connected(cotangent) for cotangent in cotangents[1:]):
            gradients = [grad_not_implemented(self, k, inputs[k]) for k in range(2)]
        else:
            gradients = [cotangents[0] * gradient for gradient in outputs[1:]]
        return gradients + [disconnected_type() for _ in inputs[2:]]


class Transport(KernelOp):
    """From standard coordinates to the effects, the log Jacobian, and work for the pullback."""

    output_dimensions = (2, 0, 3)

    def function(self) -> Callable:
        def forward(features: Any, z: Any, index: Any, values: Any) -> Any:
            features, z = np.ascontiguousarray(features), np.ascontiguousarray(z)
            effects, log_jacobian, work = transport.forward(features, z, index, values)
            return effects, np.asarray(log_jacobian), work

        return forward

    def connection_pattern(self, node: Apply) -> list[list[bool]]:
        return [[k < 2] * 3 for k in range(4)]

    def pullback(self, inputs: Sequence, outputs: Sequence, cotangents: Sequence) -> list:
        (features, _, index, values), (effects, _, work) = inputs, outputs
        d_effects, d_log_jacobian = (
            cotangent if _connected(cotangent) else pt.zeros_like(output)
            for cotangent, output in zip(cotangents[:2], outputs, strict=False)
        )
        gradients = TransportPullback()(
            features, effects, work, d_effects, d_log_jacobian, index, values
        )
        return [*gradients, disconnected_type(), disconnected_type()]  # type: ignore[misc]


class TransportPullback(KernelOp):
    """The gradients of ``Transport`` in the features and the standard coordinates."""

    output_dimensions = (1, 2)

    def function(self) -> Callable:
        def pullback(
            features: Any,
            effects: Any,
            work: Any,
            d_effects: Any,
            d_log: Any,
            index: Any,
            values: Any,
        ) -> Any:
            features, d_effects = np.ascontiguousarray(features), np.ascontiguousarray(d_effects)
            return transport.pullback(
                features, effects, work, d_effects, d_log.item(), index, values
            )

        return pullback


class Product(KernelOp):
    """The product of two small matrices."""

    output_dimensions = (2,)

    def function(self) -> Callable:
        def product(left: Any, right: Any) -> Any:
            out = np.empty((left.shape[0], right.shape[1]))
            for i in range(left.shape[0]):
                for j in range(right.shape[1]):
                    total = 0.0
                    for k in range(len(right)):
                        total += left[i, k] * right[k, j]
                    out[i, j] = total
            return out

        return product

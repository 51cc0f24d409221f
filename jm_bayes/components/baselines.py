"""Baseline hazards.

A log baseline is a sum of columns of time, each multiplied by a parameter. The same columns
serve the likelihood, prediction and simulation.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.links import Shape


class Coefficient(NamedTuple):
    """A parameter of a baseline."""

    term: str
    positive: bool  # reported as the exponential of the value that multiplies its column


class Columns(NamedTuple):
    """The log baseline is ``linear @ theta + exponential @ exp(theta) + constant``."""

    linear: NDArray
    exponential: NDArray | None = None
    constant: NDArray | None = None


class Baseline(Protocol):
    """A form of baseline hazard, given its edges: the start, any knots, and the end."""

    has_knots: ClassVar[bool]
    # The order of the differences of coefficients that the default prior smooths; 0 for none.
    smoothing: ClassVar[int]
    # Whether the hazard may be infinite at time zero, so that quadrature must be graded there.
    singular: ClassVar[bool]

    def __init__(self, edges: tuple[float, ...]) -> None: ...
    def coefficients(self) -> list[Coefficient]: ...
    def columns(self, times: NDArray) -> Columns: ...
    def shape(self) -> Shape: ...


_NO_BREAKS = np.empty((0, 1))


@dataclass(frozen=True)
class _Plain:
    edges: tuple[float, ...]
    has_knots: ClassVar[bool] = False
    smoothing: ClassVar[int] = 0
    singular: ClassVar[bool] = False


class Constant(_Plain):
    """``rate``."""

    def coefficients(self) -> list[Coefficient]:
        return [Coefficient("rate", True)]

    def columns(self, times: NDArray) -> Columns:
        return Columns(np.ones((*times.shape, 1)))

    def shape(self) -> Shape:
        return Shape(_NO_BREAKS, 0)


class Piecewise(_Plain):
    """A rate for each piece. A piece includes its end, and the last one goes on for ever."""

    has_knots = True
    smoothing = 1

    def coefficients(self) -> list[Coefficient]:
        digits = next(
            d for d in range(4, 18) if len({f"{e:.{d}g}" for e in self.edges}) == len(self.edges)
        )
        return [
            Coefficient(f"rate({start:.{digits}g}, {end:.{digits}g}]", True)
            for start, end in pairwise(self.edges)
        ]

    def columns(self, times: NDArray) -> Columns:
        return Columns(np.eye(len(self.edges) - 1)[np.searchsorted(self.edges[1:-1], times)])

    def shape(self) -> Shape:
        return Shape(np.array(self.edges[1:-1])[:, None], 0)


class Weibull(_Plain):
    """``rate * shape * t ** (shape - 1)``."""

    singular = True

    def coefficients(self) -> list[Coefficient]:
        return [Coefficient("rate", True), Coefficient("shape", True)]

    def columns(self, times: NDArray) -> Columns:
        log_time = np.log(np.maximum(times, np.finfo(float).tiny))
        exponential = np.stack([np.zeros_like(log_time), log_time], axis=-1)
        return Columns(np.ones_like(exponential), exponential, -log_time)

    def shape(self) -> Shape:
        return Shape(_NO_BREAKS, None)


class Gompertz(_Plain):
    """``rate * exp(growth * t)``."""

    def coefficients(self) -> list[Coefficient]:
        return [Coefficient("rate", True), Coefficient("growth", False)]

    def columns(self, times: NDArray) -> Columns:
        return Columns(np.stack([np.ones_like(times), times], axis=-1))

    def shape(self) -> Shape:
        return Shape(_NO_BREAKS, 1)


class Spline(_Plain):
    """A cubic B-spline for the log hazard, held at its last value outside the edges."""

    has_knots = True
    smoothing = 2

    def coefficients(self) -> list[Coefficient]:
        return [Coefficient(f"spline[{k + 1}]", False) for k in range(len(self.edges) + 2)]

    def columns(self, times: NDArray) -> Columns:
        from scipy.interpolate import BSpline  # slow to import

        # The outer knots continue the spacing, so that equal steps in the coefficients are a line.
        edges, outward = np.array(self.edges), np.arange(1, 4)
        before = edges[0] - (edges[1] - edges[0]) * outward[::-1]
        after = edges[-1] + (edges[-1] - edges[-2]) * outward
        basis = BSpline(np.concatenate([before, edges, after]), np.eye(len(edges) + 2), 3)
        return Columns(basis(np.clip(times, edges[0], edges[-1])))

    def shape(self) -> Shape:
        return Shape(np.array([[self.edges[0]], [self.edges[-1]]]), None)


BASELINES: dict[str, type[Baseline]] = {
    "constant": Constant,
    "piecewise": Piecewise,
    "weibull": Weibull,
    "gompertz": Gompertz,
    "spline": Spline,
}

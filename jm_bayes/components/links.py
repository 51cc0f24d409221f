"""Links: features of an outcome that enter a hazard.

Every link is ``c_i(t) + x_i(t)'beta + z_i(t)'b_i``. It supplies those rows, the times at which
they break, and whether they are linear in between. Nothing downstream asks which link it was.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.kernels.quadrature import legendre


class Rows(NamedTuple):
    """A link at times shaped (time, subject). A part that is ``None`` is zero."""

    constant: NDArray | None = None  # (time, subject)
    fixed: NDArray | None = None  # (time, subject, fixed effect)
    random: NDArray | None = None  # (time, subject, random effect)


class Shape(NamedTuple):
    """How a function of time behaves."""

    breaks: NDArray  # (break, subject): where it jumps or bends; infinity for padding
    degree: int | None  # between breaks: 0 if constant, 1 if linear, otherwise None


class Typical(NamedTuple):
    """Rough sizes in the data, on the scale of the linear predictor, that priors scale with."""

    mean: float
    spread: float  # SD of all values
    change: float  # SD within subjects
    duration: float  # SD of the visit times
    slope: float  # a change per unit of the random slope's column
    recorded_mean: float  # these two are on the scale of the response
    recorded_spread: float


class Trajectory(Protocol):
    """What a link may ask of an outcome, for a set of subjects."""

    def fixed(self, times: NDArray) -> NDArray: ...
    def random(self, times: NDArray) -> NDArray: ...
    def shape(self, fixed: bool) -> Shape: ...
    def slope_column(self) -> int: ...
    def last_observed(self, times: NDArray) -> NDArray: ...
    def visit_times(self) -> NDArray: ...

    @property
    def typical(self) -> Typical: ...


class Link(Protocol):
    """A feature of an outcome."""

    timed: bool  # whether it changes with time
    observed: bool  # whether it reads recorded values

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows: ...
    def shape(self, outcome: Trajectory) -> Shape: ...

    def size(self, typical: Typical) -> tuple[float, float]:
        """The link's rough centre and spread."""


_CONSTANT = Shape(np.empty((0, 1)), 0)


def _only(random: NDArray, column: int, values: NDArray | float) -> Rows:
    rows = np.zeros_like(random)
    rows[..., column] = values
    return Rows(random=rows)


class SharedIntercept:
    timed = observed = False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        at_zero = outcome.random(np.zeros_like(times[:1]))
        return Rows(random=np.broadcast_to(at_zero, (len(times), *at_zero.shape[1:])))

    def shape(self, outcome: Trajectory) -> Shape:
        return _CONSTANT

    def size(self, typical: Typical) -> tuple[float, float]:
        return 0.0, typical.spread


class SharedSlope:
    timed, observed = True, False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        random, column = outcome.random(times), outcome.slope_column()
        return _only(random, column, random[..., column])

    def shape(self, outcome: Trajectory) -> Shape:
        return outcome.shape(fixed=False)

    def size(self, typical: Typical) -> tuple[float, float]:
        return 0.0, typical.change


class SharedRate:
    timed = observed = False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        return _only(outcome.random(times), outcome.slope_column(), 1.0)

    def shape(self, outcome: Trajectory) -> Shape:
        return _CONSTANT

    def size(self, typical: Typical) -> tuple[float, float]:
        return 0.0, typical.slope


class SharedTrajectory(SharedSlope):
    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        return Rows(random=outcome.random(times))


class Value:
    timed, observed = True, False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        return Rows(fixed=outcome.fixed(times), random=outcome.random(times))

    def shape(self, outcome: Trajectory) -> Shape:
        return outcome.shape(fixed=True)

    def size(self, typical: Typical) -> tuple[float, float]:
        return typical.mean, typical.spread


class Slope:
    """The derivative of the mean. At a kink it is the slope just before; at zero, just after."""

    timed, observed = True, False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        # A three-point difference, on the side and at the scale that stay within one piece.
        breaks, degree = outcome.shape(fixed=True)
        earlier = np.where(breaks < times[:, None], breaks, 0.0).max(axis=1, initial=0.0)
        span, behind = outcome.typical.duration, times - earlier
        ahead = np.where(breaks > times[:, None], breaks - times[:, None], span)
        ahead = ahead.min(axis=1, initial=span)
        # At the very start of a piece, a step back would be lost to rounding.
        step = (1e-5 if degree is None else 0.25) * np.where(behind > 1e-9 * span, -behind, ahead)

        def derivative(columns: NDArray) -> NDArray:
            here, near, far = np.split(columns, 3)
            return (4 * (near - here) - (far - here)) / (2 * step[..., None])

        stencil = np.concatenate([times, times + step, times + 2 * step])
        return Rows(None, derivative(outcome.fixed(stencil)), derivative(outcome.random(stencil)))

    def shape(self, outcome: Trajectory) -> Shape:
        breaks, degree = outcome.shape(fixed=True)
        if degree == 0:
            raise InputError("it needs a mean that changes with time.")
        if degree is None:
            times = np.array([[1e-7], [1e-4], [0.1], [1.0]]) * outcome.typical.duration
            rows = self.rows(outcome, np.broadcast_to(times, (4, breaks.shape[1])))
            steepness = np.abs(np.concatenate(rows[1:], axis=-1)).max(axis=1)  # type: ignore[arg-type]
            if not (steepness[0] <= 1.5 * steepness[1:].max(axis=0) + 1e-3 * steepness.max()).all():
                raise InputError("the mean is infinitely steep at time zero, as sqrt(t) is.")
        return Shape(breaks, None if degree is None else 0)

    def size(self, typical: Typical) -> tuple[float, float]:
        return 0.0, typical.change / typical.duration


@dataclass(frozen=True)
class Area:
    """The integral of the mean from time zero; or, if ``average``, that over its length."""

    average: bool
    timed = True
    observed = False

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        breaks, degree = outcome.shape(fixed=True)
        n = times.shape[1]
        inner = np.sort(np.broadcast_to(np.maximum(breaks, 0), (len(breaks), n)), axis=0)
        edges = np.vstack([np.zeros(n), inner, np.full(n, np.inf)])
        totals: list[NDArray | float] = [0.0, 0.0]
        for piece in range(len(edges) - 1):
            start, end = np.minimum(edges[piece], times), np.minimum(edges[piece + 1], times)
            # The first piece is graded, since a mean such as sqrt(t) is not smooth at zero.
            rule = legendre(1) if degree is not None else legendre(12, 1 if piece else 2)
            share = np.where(times > 0, (end - start) / np.where(times > 0, times, 1), piece == 0)
            nodes = (start + rule.nodes[:, None, None] * (end - start)).reshape(-1, n)
            for part, columns in enumerate((outcome.fixed(nodes), outcome.random(nodes))):
                mean = np.tensordot(
                    rule.weights, columns.reshape(-1, *times.shape, columns.shape[-1]), 1
                )
                totals[part] += mean * (share if self.average else end - start)[..., None]
        return Rows(None, np.asarray(totals[0]), np.asarray(totals[1]))

    def shape(self, outcome: Trajectory) -> Shape:
        return Shape(outcome.shape(fixed=True).breaks, None)

    def size(self, typical: Typical) -> tuple[float, float]:
        length = 1.0 if self.average else typical.duration
        return typical.mean * length, typical.spread * length


class LastObserved:
    timed = observed = True

    def rows(self, outcome: Trajectory, times: NDArray) -> Rows:
        return Rows(constant=outcome.last_observed(times))

    def shape(self, outcome: Trajectory) -> Shape:
        return Shape(outcome.visit_times(), 0)

    def size(self, typical: Typical) -> tuple[float, float]:
        return typical.recorded_mean, typical.recorded_spread


LINKS: dict[str, Link] = {
    "shared_intercept": SharedIntercept(),
    "shared_slope": SharedSlope(),
    "shared_rate": SharedRate(),
    "shared_trajectory": SharedTrajectory(),
    "value": Value(),
    "slope": Slope(),
    "area": Area(average=False),
    "average": Area(average=True),
    "last_observed": LastObserved(),
}

"""Hazards and survival along a grid of times, given the random effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.likelihood.hazards import Hazards, Quantity

BLOCK = 60_000  # numbers in a working array, so that it stays in the processor's cache
_LARGEST_LOG = 600.0


class Curves(NamedTuple):
    """Averages over subjects. The population hazard is the density over the survival."""

    survival: NDArray  # (draw, group, time)
    density: NDArray  # (cause, draw, group, time): the mean of hazard times survival
    plug_in: NDArray | None = None  # survival at zero effects

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The curves of several runs of draws, end to end."""
        present = (arrays for arrays in zip(*parts, strict=True) if arrays[0] is not None)
        return cls(*(np.concatenate(arrays, axis=-3) for arrays in present))


def blocks(count: int, each: int, most: int = BLOCK) -> Iterator[slice]:
    """Slices of ``count`` items that hold about ``most`` numbers, if an item holds ``each``."""
    size = max(1, most // max(1, each))
    return (slice(first, first + size) for first in range(0, count, size))


def time_grid(hazards: Hazards, start: float, times: NDArray, parts: int) -> NDArray:
    """Rising times from ``start``, which include ``times`` and the jumps that all subjects share.

    Steps are at most about one in ``parts`` of follow-up, and grow in proportion after it.
    """
    last = times.max(initial=start)
    if last == start:
        return np.array([start])
    breaks = hazards.shape(np.arange(min(len(hazards.study), 20))).breaks
    breaks = breaks[(breaks == breaks[:, :1]).all(axis=1), 0]
    edges = np.unique([start, *times, *breaks[(breaks > start) & (breaks < last)]])
    scale = min(last - start, hazards.span)
    warped = np.arcsinh((edges - start) / scale)
    counts = np.ceil(np.diff(warped) * parts).astype(int)
    inner = [np.linspace(warped[k], warped[k + 1], n + 1)[1:-1] for k, n in enumerate(counts)]
    return np.union1d(edges, start + scale * np.sinh(np.concatenate(inner)))


def hazard_of(log_hazard: NDArray) -> NDArray:
    """The exponential in place, kept finite so that its product with a survival of 0 is 0."""
    return np.exp(np.minimum(log_hazard, _LARGEST_LOG, out=log_hazard), out=log_hazard)


@dataclass(frozen=True)
class Paths:
    """Some subjects' hazards at rising times, ready to evaluate.

    Effects are shaped (draw, point, effect, subject), where one subject may stand for all, and
    results (cause, draw, point, subject, time).
    """

    n_subjects: int
    kept: NDArray  # which of the grid's steps end at the times
    steps: tuple[Quantity, ...]
    rates: tuple[Quantity, ...]

    @classmethod
    def build(
        cls, hazards: Hazards, subjects: NDArray, start: ArrayLike, times: NDArray, parts: int = 8
    ) -> Self:
        """Paths from ``start``, which is one time or each subject's own."""
        n, causes = len(subjects), range(len(hazards.encoding.process(hazards.process)))
        entry = np.broadcast_to(np.asarray(start, float), n)[:, None]
        grid = time_grid(hazards, entry.min(), times[times > entry.min()], parts)
        hazards = hazards.in_steps(grid)
        # The first step is empty, and serves the times at or before the start.
        ends = np.maximum(grid, entry)
        starts = np.hstack([entry, ends[:, :-1]])
        stepping, timed = np.repeat(subjects, len(grid)), np.repeat(subjects, len(times))
        when = np.maximum(times, np.nextafter(entry, np.inf)).ravel()
        return cls(
            n,
            np.searchsorted(grid, times),
            tuple(hazards.cumulative(stepping, starts.ravel(), ends.ravel(), k) for k in causes),
            tuple(hazards.log_hazard(timed, when, k) for k in causes),
        )

    @property
    def size(self) -> int:
        """The numbers that one draw and point take."""
        return self.steps[0].table.values.shape[1]

    def cumulative(self, features: NDArray, effects: NDArray) -> list[NDArray]:
        """Each cause's cumulative hazard."""
        steps = self._evaluate(self.steps, features, effects)
        return [np.cumsum(step, axis=-1, out=step).take(self.kept, axis=-1) for step in steps]

    def log_hazard(self, features: NDArray, effects: NDArray) -> list[NDArray]:
        """Each cause's log hazard: at a jump the value before, and at the start the one after."""
        return self._evaluate(self.rates, features, effects)

    def own(self, features: NDArray, effects: NDArray) -> tuple[NDArray, NDArray]:
        """The total cumulative hazard (draw, subject, time) and the hazards (cause, ...).

        Here each subject has their own effects, shaped (draw, effect, subject).
        """
        total = np.sum(self.cumulative(features, effects[:, None]), axis=0)[:, 0]
        return total, hazard_of(np.array(self.log_hazard(features, effects[:, None]))[:, :, 0])

    def _evaluate(
        self, quantities: tuple[Quantity, ...], features: NDArray, effects: NDArray
    ) -> list[NDArray]:
        cases = np.repeat(effects, quantities[0].table.values.shape[1] // effects.shape[-1], -1)
        shape = (len(features), effects.shape[1], self.n_subjects, -1)
        return [quantity(features, cases).reshape(shape) for quantity in quantities]


def loadings(paths: Paths, features: NDArray, q: int) -> tuple[NDArray, NDArray]:
    """The log hazards, which are linear in the effects, as a level and slopes.

    They are shaped (cause, draw, 1, subject, time) and (cause, draw, effect, subject, time).
    """
    values = np.array(paths.log_hazard(features, np.eye(q + 1, q, -1)[None, :, :, None]))
    return values[:, :, :1], values[:, :, 1:] - values[:, :, :1]

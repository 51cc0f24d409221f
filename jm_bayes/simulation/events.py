"""Event times, by inverting each cause's cumulative hazard at an exponential draw."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.encoding import Encoding
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.tables.study import Study

# Where the hazard has no closed form, cells are even, and then shrink towards time zero.
_FRACTIONS = np.concatenate([np.arange(1, 12) / 12, 8.0 ** -np.arange(1, 7) / 12])


class Crossing(NamedTuple):
    """The cell in which a cumulative hazard passes its target. All have one shape."""

    start: NDArray
    end: NDArray
    remaining: NDArray  # the hazard from the cell's start to the target
    share: NDArray  # that, over the whole cell's; infinite if the target is never reached

    @property
    def times(self) -> NDArray:
        """Times in the right cells, as if the hazard were constant within each."""
        reached = np.isfinite(self.share)
        inside = self.start + (self.end - self.start) * np.where(reached, self.share, 0.0)
        return np.where(
            reached, np.clip(inside, np.nextafter(self.start, np.inf), self.end), np.inf
        )


def find_cells(edges: NDArray, increments: NDArray, target: NDArray) -> Crossing:
    """Where increments (..., cell, subject) add up to a target (..., subject)."""
    left, cell = target.copy(), np.zeros(target.shape, np.int64)
    remaining = target.copy()
    for k in range(increments.shape[-2]):
        left -= increments[..., k, :]
        survived = left > 0
        cell += survived
        np.copyto(remaining, left, where=survived)
    cell, subject = np.minimum(cell, len(edges) - 2), np.arange(edges.shape[1])
    whole = np.take_along_axis(increments, cell[..., None, :], axis=-2)[..., 0, :]
    share = np.divide(remaining, whole, out=np.full(whole.shape, np.inf), where=left <= 0)
    return Crossing(edges[cell, subject], edges[cell + 1, subject], remaining, share)


def accurate_cuts(encoding: Encoding, plan: Study, process: int) -> NDArray:
    """Cuts (cut, 1) between which quadrature over time is good to about eight figures."""
    if Hazards(encoding, plan, process).shape(np.arange(len(plan))).degree is not None:
        return np.empty((0, 1))
    knots = [edge for event in encoding.process(process) for edge in event.edges]
    return np.concatenate([knots, _FRACTIONS * plan.follow_up[process].left.max()])[:, None]


def exact_times(
    hazards: Hazards, cause: int, features: NDArray, effects: NDArray, crossing: Crossing
) -> NDArray:
    """Each subject's time, for features (feature,) and effects (effect, subject)."""
    from scipy.optimize.elementwise import find_root

    def excess(time: NDArray, who: NDArray) -> NDArray:
        who = who.astype(np.int64)
        quantity = hazards.cumulative(who, crossing.start[who], time, cause)
        spent = quantity(features[None], effects[None, None][..., who])[0, 0]
        return (spent - crossing.remaining[who]) / (spent + crossing.remaining[who])

    times = crossing.times
    who = np.flatnonzero(crossing.share < 1 - 1e-12)
    if len(who):
        bracket = crossing.start[who], crossing.end[who]
        found = find_root(excess, bracket, args=(who,), tolerances={"fatol": 1e-11})
        times[who] = np.maximum(found.x, np.nextafter(bracket[0], np.inf))
    return times

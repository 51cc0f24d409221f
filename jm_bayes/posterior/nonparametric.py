"""Survival and incidence estimated from follow-up alone, with delayed entry.

An event known only to an interval counts at the interval's end, and the subject is at risk until
then. On a schedule that everyone keeps, this is the life table, exact at the planned times.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.tables.study import FollowUp


class Steps(NamedTuple):
    """A step function, which is ``initial`` until the first of its rising times."""

    times: NDArray
    values: NDArray
    initial: float

    def __call__(self, times: ArrayLike, *, before: bool = False) -> NDArray:
        """Its value at some times, or just before them."""
        steps = np.searchsorted(self.times, times, side="left" if before else "right")
        return np.append(self.initial, self.values)[steps]


def at_risk(follow_up: FollowUp, times: ArrayLike) -> NDArray:
    """How many are under observation at each time, with those who enter or leave at it."""
    entered = np.searchsorted(np.sort(follow_up.entry), times, side="right")
    return entered - np.searchsorted(np.sort(follow_up.end), times)


def kaplan_meier(follow_up: FollowUp, start: float = -np.inf) -> Steps:
    """The chance of being free of all the events, for those who are so at ``start``."""
    times, events, risk = _table(follow_up, follow_up.cause >= 0, start)
    return Steps(times, np.cumprod(1 - events / risk), 1.0)


def reverse_kaplan_meier(follow_up: FollowUp, start: float = -np.inf) -> Steps:
    """The chance of not yet being censored. At a tie, events come first."""
    times, censored, risk = _table(follow_up, follow_up.cause < 0, start)
    risk = risk - _count(follow_up, follow_up.cause >= 0, times)
    return Steps(times, np.cumprod(1 - censored / risk), 1.0)


def aalen_johansen(follow_up: FollowUp, cause: int, start: float = -np.inf) -> Steps:
    """The cumulative incidence of one cause, for those free of all at ``start``."""
    times, events, risk = _table(follow_up, follow_up.cause == cause, start)
    free = kaplan_meier(follow_up, start)(times, before=True)
    return Steps(times, np.cumsum(free * events / risk), 0.0)


def _table(follow_up: FollowUp, chosen: NDArray, start: float) -> tuple[NDArray, NDArray, NDArray]:
    """The times at which the chosen leave, how many do, and how many could have."""
    entry, end = follow_up.entry, follow_up.end
    times, counts = np.unique(end[chosen & (end >= start)], return_counts=True)
    # Someone who enters at a time was not at risk of it, unless it is the first or they leave then.
    at_once = (end == entry) | (entry == entry.min(initial=np.inf))
    exposed = np.sort(np.where(at_once, np.nextafter(entry, -np.inf), entry))
    risk = np.searchsorted(exposed, times) - np.searchsorted(np.sort(end), times)
    keep = (times > start) | (start <= entry.min(initial=np.inf))
    return times[keep], counts[keep], risk[keep]


def _count(follow_up: FollowUp, chosen: NDArray, times: NDArray) -> NDArray:
    ends = np.sort(follow_up.end[chosen])
    return np.searchsorted(ends, times, side="right") - np.searchsorted(ends, times)

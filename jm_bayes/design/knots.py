"""Where a baseline hazard starts, bends and ends."""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.baselines import BASELINES
from jm_bayes.errors import InputError
from jm_bayes.spec import Event
from jm_bayes.tables.study import FollowUp

MOST_PIECES = 12
SPLINE_KNOTS = 6


def event_times(follow_up: FollowUp, cause: int) -> NDArray:
    """When a cause's events came, taking the middle of an interval."""
    had = follow_up.cause == cause
    return (follow_up.left[had] + follow_up.right[had]) / 2


def edges(
    event: Event, follow_up: FollowUp, cause: int, strata: NDArray, *, penalised: bool
) -> tuple[float, ...]:
    """The start of risk, the knots, and the end of follow-up.

    ``strata`` numbers each subject's stratum. Without a penalty, default knots are few, and
    leave events in every piece of every stratum.
    """
    start = float(follow_up.entry.min())
    end = float(event.schedule[-1] if event.schedule else follow_up.end.max())
    baseline, times = BASELINES[event.baseline], event_times(follow_up, cause)
    if isinstance(event.knots, tuple):
        if event.knots and not start < event.knots[0] <= event.knots[-1] < end:
            raise InputError(
                f"The knots of {event.name!r} must lie inside follow-up, {start:g} to {end:g}."
            )
        return (start, *event.knots, end)
    if not baseline.has_knots:
        return (start, end)

    stepped = baseline.smoothing == 1
    count = event.knots
    if count is None and stepped and event.schedule:
        knots = np.array(event.schedule[1:-1])
    elif penalised and not stepped:
        knots = np.linspace(start, end, (SPLINE_KNOTS if count is None else count) + 2)[1:-1]
    else:
        if count is None and penalised:
            count = min(round(np.sqrt(len(times))), MOST_PIECES) - 1
        elif count is None:
            count = min(len(times) // 30, 4) if stepped else min(len(times) // 100, 2)
        knots = np.unique(np.quantile(times, np.linspace(0, 1, count + 2)[1:-1]))
        knots = knots[(knots > start) & (knots < end)]
        if event.knots is not None and len(knots) < event.knots:
            raise InputError(
                f"The times of {event.name!r} support only {len(knots)} distinct knots. "
                "Ask for fewer, or list their times."
            )
    if not penalised and event.knots is None:
        knots = _with_events(knots, times, strata[follow_up.cause == cause])
    return (start, *map(float, knots), end)


def _with_events(knots: NDArray, times: NDArray, strata: NDArray) -> NDArray:
    kept, needed = [-np.inf], set(strata)
    for knot in knots:
        before, after = (times > kept[-1]) & (times <= knot), times > knot
        if set(strata[before]) == needed == set(strata[after]):
            kept.append(knot)
    return np.array(kept[1:])

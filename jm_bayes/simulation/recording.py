"""What a study records of events, from their true times shaped (draw, subject)."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.trajectory import padded
from jm_bayes.simulation.plan import last_planned
from jm_bayes.tables.study import FollowUp, Study


def record_timed(plan: Study, time: NDArray, cause: NDArray, inspected: NDArray) -> FollowUp:
    """Timed events. One that is ``inspected`` is known only to lie between two planned visits."""
    planned, happened = plan.follow_up[0], np.isfinite(time)
    left, right = np.minimum(time, planned.left), time
    if (inspected := inspected & happened).any():
        before, after = planned.entry, planned.left
        for visits in plan.outcomes:
            for visit in padded(visits.subject, visits.time, np.arange(len(plan))):
                before = np.where(visit < time, np.maximum(before, visit), before)
                after = np.where(visit >= time, np.minimum(after, visit), after)
        left, right = np.where(inspected, before, left), np.where(inspected, after, right)
    return replace(planned, left=left, right=right, cause=np.where(happened, cause, -1))


def record_dropout(
    plan: Study,
    schedule: NDArray,
    time: NDArray,
    cause: NDArray,
    attended: Sequence[NDArray],
    timed: FollowUp | None,
) -> FollowUp:
    """Dropout, as it would be derived from the attended visits."""
    planned = plan.follow_up[-1]
    due = np.append(schedule, np.inf)[np.searchsorted(schedule, time)]
    gone, stop = due <= planned.left, np.minimum(np.nextafter(time, -np.inf), planned.left)
    if timed is not None:
        gone &= timed.right > due
        stop = np.minimum(stop, timed.left)
    left = last_planned(schedule, stop)
    for visits, came in zip(plan.outcomes, attended, strict=True):
        extra = np.flatnonzero(~np.isin(visits.planned, schedule))
        seen = np.where(came[:, extra], np.minimum(visits.planned[extra], schedule[-1]), -np.inf)
        np.maximum.at(left, (slice(None), visits.subject[extra]), seen)  # type: ignore[arg-type]
    right = np.where(gone, due, np.inf)
    return replace(planned, left=left, right=right, cause=np.where(gone, cause, -1))

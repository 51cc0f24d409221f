"""Dropout derived from a schedule of visits, and the patterns of missed visits."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec import Event, Spec
from jm_bayes.tables.causes import find_causes, read_status, require_cases
from jm_bayes.tables.column import later
from jm_bayes.tables.joined import Joined
from jm_bayes.tables.study import FollowUp, Measurements, Study


def planned_times(event: Event, times: NDArray[np.float64]) -> NDArray[np.float64]:
    """The nearest planned time where it is within the window, and otherwise the time itself."""
    schedule = np.array(event.schedule, dtype=float)
    nearest = schedule[np.searchsorted((schedule[1:] + schedule[:-1]) / 2, times)]
    reach = (event.window or 0.0) + 1e-9 * schedule[-1]
    return np.where(np.abs(times - nearest) <= reach, nearest, times)


def latest(outcomes: tuple[Measurements, ...], size: int, planned: bool = False) -> NDArray:
    """Each subject's last attended visit, or minus infinity if there is none."""
    last = np.full(size, -np.inf)
    for outcome in outcomes:
        np.maximum.at(last, outcome.subject, outcome.planned if planned else outcome.time)
    return last


def derive_dropout(
    data: Joined,
    events: tuple[Event, ...],
    outcomes: tuple[Measurements, ...],
    timed: FollowUp | None,
) -> FollowUp:
    """Who left between their last attended visit and the next planned one, and for what reason."""
    event, size = events[0], len(data)
    schedule = np.array(event.schedule, dtype=float)
    _check_schedule(data.spec, event, np.concatenate([outcome.planned for outcome in outcomes]))
    last = latest(outcomes, size, planned=True)
    if schedule[0] > 0:
        data.refuse(
            np.isinf(last),
            f"The 'schedule' starts at {schedule[0]:g}, but there is no attended visit",
            "Start the schedule at 0, so that they can leave before the first visit.",
        )
    left = np.clip(last, schedule[0], schedule[-1])
    due = np.append(schedule, np.inf)[np.searchsorted(schedule, left, side="right")]

    limit = np.full(size, np.inf)
    if event.censor is not None:
        limit = np.fmin(limit, data.constant(event.censor, data.times).values)
        source = data.source(event.censor)
        data.refuse(limit < 0, f"{source} is negative")
        data.refuse(
            later(latest(outcomes, size), limit),
            f"The visits table has visits after the end of follow-up ({source})",
            "Check that both have the same unit and time zero, or remove those visits.",
        )
    gone = np.isfinite(due) & ~later(due, limit)
    if timed is not None:
        gone &= np.where(timed.cause >= 0, later(timed.right, due), ~later(due, timed.left))
    cause = find_causes(
        data, events, lambda name: data.constant(name, read_status), np.arange(size), gone
    )
    require_cases(events, cause)
    right = np.where(cause >= 0, due, np.inf)
    return FollowUp(np.full(size, schedule[0]), left, right, cause, limit)


def _check_schedule(spec: Spec, event: Event, planned: NDArray[np.float64]) -> None:
    off = ~np.isin(planned, np.array(event.schedule))
    if event.window is None and off.mean() > 0.5:
        examples = first_few(f"{time:g}" for time in np.unique(planned[off])[:5])
        raise InputError(
            f"{off.mean():.0%} of the times in {spec.time!r} of the visits table are off the "
            f"'schedule', such as {examples}. Check its unit, or give a 'window' within which a "
            "visit counts as the planned one."
        )


def missing_patterns(spec: Spec, study: Study, by: str | None = None) -> pd.DataFrame:
    """Count the subjects with each pattern of attended and missed visits.

    Parameters
    ----------
    spec
        A model with an event on a schedule.
    study
        Its data.
    by
        A column of ``study.subjects`` whose values form the groups.

    Returns
    -------
    DataFrame
        A row for each pattern, fullest first: ``"XX.X"`` missed the third planned visit. There
        is a column of counts for each group, and one named ``total``.
    """
    schedule = next((event.schedule for event in spec.events if event.schedule), None)
    if schedule is None:
        raise InputError("Missing-data patterns need an event with a 'schedule'.")
    if by is not None and by not in study.subjects:
        raise InputError(
            f"{by!r} is not a subject's column in this model. Name it in 'keep' to group by it. "
            + suggest(by, study.subjects.columns)
        )
    marks = np.full((len(study), len(schedule)), ".")
    for outcome in study.outcomes:
        on = np.isin(outcome.planned, schedule)
        marks[outcome.subject[on], np.searchsorted(schedule, outcome.planned[on])] = "X"
    patterns = pd.Series(marks.view(f"U{len(schedule)}").ravel(), name="pattern")
    counts = patterns.value_counts().to_frame("total")
    if by is not None:
        groups = patterns.groupby([patterns, study.subjects[by]], dropna=False).size()
        counts = pd.concat([groups.unstack(fill_value=0), counts], axis=1)
    return counts.sort_index(ascending=False)

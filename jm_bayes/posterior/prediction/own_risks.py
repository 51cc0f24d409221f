"""Scoring risks from any other model in the way that a fit's are scored."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.posterior.population import as_times
from jm_bayes.posterior.prediction.evaluation import GROUPS, Cohort, Evaluation
from jm_bayes.posterior.prediction.history import as_time
from jm_bayes.tables import FollowUp


def evaluate(
    risk: ArrayLike,
    time: ArrayLike,
    status: ArrayLike,
    *,
    landmark: float,
    horizon: float,
    event: object = None,
    censored: object = 0,
    groups: int = GROUPS,
) -> Evaluation:
    """Score your own risks as ``Fit.evaluate`` scores a fit's.

    Parameters
    ----------
    risk
        Each subject's chance of the event by the horizon, given that they are at risk at the
        landmark. For the integrated Brier score, give a DataFrame with a column for each of
        several times, labelled by the time and ending at the horizon. Those no longer at risk
        need no value.
    time, status
        When each subject's follow-up ended, and how. pandas objects are matched by their index,
        and anything else by position.
    landmark, horizon
        The window is after the landmark, up to and including the horizon.
    event
        The status to score, if there are several kinds of event. The others compete with it.
    censored
        The status that means no event, or ``None`` if there is none.
    groups
        How many groups of similar risk the calibration has.

    Returns
    -------
    Evaluation
    """
    landmark = as_time(landmark, "landmark")
    horizon = as_horizon(landmark, horizon)
    if np.ndim(time) != 1 or np.ndim(status) != 1:
        raise InputError("'time' and 'status' must each have one value for each subject.")
    labelled = isinstance(time, pd.Series)
    index = time.index if isinstance(time, pd.Series) else pd.RangeIndex(np.size(time))
    ends = _numbers(_matched(time, index, labelled, "time"), "time")[:, 0]
    states = _matched(status, index, labelled, "status").iloc[:, 0]
    if (bad := ~np.isfinite(ends) | (ends < 0) | states.isna().to_numpy()).any():
        raise InputError(
            f"'time' or 'status' is missing or negative for subjects {first_few(index[bad])}."
        )
    name, cause = _causes(states, event, censored)

    table, times = _matched(risk, index, labelled, "risk"), np.array([horizon])
    if table.shape[1] > 1:
        times = as_times(table.columns, "the columns of risk")
        if not (np.diff(times, prepend=landmark) > 0).all() or times[-1] != horizon:
            raise InputError(
                "The columns of 'risk' must be rising times after the landmark that end at the "
                f"horizon, not {first_few(table.columns)}."
            )
    members = np.flatnonzero(ends > landmark)
    risks = _numbers(table, "risk")[members]
    if (bad := ~((risks >= 0) & (risks <= 1)).all(axis=1)).any():
        raise InputError(
            "'risk' must be a probability for everyone at risk at the landmark, and is not for "
            f"subjects {first_few(index[members[bad]])}."
        )
    never = np.full(len(ends), np.inf)
    known = FollowUp(np.zeros(len(ends)), ends, np.where(cause < 0, never, ends), cause, never)
    ids = index.to_numpy()[members]
    cohort = Cohort(ids, known.take(members), {name: 0}, landmark, times, groups)
    return cohort.score(risks[..., None], "given")


def as_horizon(landmark: float, horizon: object) -> float:
    """A time after the landmark."""
    if (time := as_time(horizon, "horizon", -np.inf)) <= landmark:
        raise InputError(
            f"The horizon, {time:g}, must be after the landmark, {landmark:g}. "
            "Both count from time zero."
        )
    return time


def _matched(values: Any, index: pd.Index, labelled: bool, name: str) -> pd.DataFrame:
    """Values with a row for each subject of ``index``."""
    if np.ndim(values) not in (1, 2):
        raise InputError(f"{name!r} must have a value or a row for each subject.")
    table = pd.DataFrame(values)
    if labelled and isinstance(values, pd.Series | pd.DataFrame) and not table.index.equals(index):
        if not (index.is_unique and table.index.is_unique and table.index.isin(index).all()):
            raise InputError(
                f"The index of {name!r} does not match that of 'time'. Index both by subject, "
                "with each subject once."
            )
        return table.reindex(index)
    if len(table) != len(index):
        raise InputError(f"{name!r} has {len(table)} subjects, and 'time' has {len(index)}.")
    return table


def _numbers(table: pd.DataFrame, name: str) -> NDArray:
    if not all(dtype.kind in "biuf" for dtype in table.dtypes):
        raise InputError(f"{name!r} must be numbers.")
    return table.to_numpy(float, na_value=np.nan)


def _causes(states: pd.Series, event: object, censored: object) -> tuple[str, NDArray]:
    """The event's name, and each subject's cause: 0 for it, 1 for another, and -1 for none."""
    found = states.unique().tolist()
    kinds = [state for state in found if state != censored]
    if censored is not None and censored not in found and found != [1]:
        raise InputError(
            f"No 'status' is {censored!r}, which stands for no event. Set 'censored' to one of "
            f"{first_few(map(repr, found), 12)}, or to None if nobody is censored."
        )
    if event is None and len(kinds) != 1:
        raise InputError(f"Say which status to score as 'event'. {suggest('', kinds)}")
    event = kinds[0] if event is None else event
    if event not in kinds:
        raise InputError(f"'status' has no event {event!r}. {suggest(event, kinds)}")
    codes = {state: -1 if state == censored else int(state != event) for state in found}
    return "event" if kinds == [1] else str(event), states.astype(object).map(codes).to_numpy(int)

"""An outcome at chosen times: which outcome, which times, and its columns there."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.posterior.population import as_times, warn_beyond
from jm_bayes.results.record import Record
from jm_bayes.simulation.plan import Planner
from jm_bayes.tables.study import Study

_MOST_VISITS = 20


def choose_outcome(record: Record, outcome: str | None) -> int:
    """The position of the named outcome, or of the only one."""
    names = [item.name for item in record.encoding.outcomes]
    if outcome is None and len(names) > 1:
        raise InputError(f"The model has several outcomes. Give 'outcome': {first_few(names)}.")
    if outcome is not None and outcome not in names:
        raise InputError(f"The model has no outcome {outcome!r}. {suggest(outcome, names)}")
    return 0 if outcome is None else names.index(outcome)


def coding(record: Record, outcome: int) -> str:
    """A note for an ordinal outcome, whose results are not in the data's own numbers."""
    encoded = record.encoding.outcomes[outcome]
    if not encoded.family.has_cuts or encoded.levels == tuple(map(str, range(len(encoded.levels)))):
        return ""
    first, *others = encoded.levels
    return f"in codes that run from 0 for {first!r} to {len(others)} for {others[-1]!r}"


def planned_times(record: Record, outcome: int) -> NDArray:
    """When the outcome was due: on the schedule, or else at the few times when it was measured."""
    seen = np.unique(record.study.outcomes[outcome].planned)
    for event in record.spec.events:
        if event.schedule and np.isin(seen, event.schedule).any():
            return seen[np.isin(seen, event.schedule)]
    if len(seen) > _MOST_VISITS:
        raise InputError("The visits follow no schedule, so there is no default time. Give one.")
    return seen


def time_is_factor(record: Record, outcome: int) -> bool:
    """Whether an outcome's model is defined only at the times when it was measured."""
    encoded = record.encoding.outcomes[outcome]
    matrices = (encoded.fixed, encoded.random, encoded.residual)
    return any(record.spec.time in matrix.factors for matrix in matrices)


def outcome_times(record: Record, outcome: int, times: ArrayLike | None) -> NDArray:
    """Checked times, by default the planned ones. Time as a factor allows only those it has met."""
    if times is None:
        return planned_times(record, outcome)
    # In a mixed model, time may be any predictor.
    times = as_times(times) if record.spec.events else as_numbers(times, "times")
    encoded, data = record.encoding.outcomes[outcome], record.study.outcomes[outcome]
    between = times[~np.isin(times, data.time)]
    if len(between) and time_is_factor(record, outcome):
        raise InputError(
            f"{record.spec.time!r} is a factor in the model of {encoded.name!r}, which is then "
            f"not defined at {between[0]:g}. Choose from "
            f"{first_few((f'{time:g}' for time in np.unique(data.time)), 12)}."
        )
    warn_beyond(times, max(data.time.max(), data.planned.max()))
    return times


def frame_at(
    record: Record, outcome: int, study: Study, subjects: NDArray, times: NDArray
) -> pd.DataFrame:
    """The outcome's columns with a row for each of some subjects, each at its own time."""
    planner = Planner(record.spec, study)
    return planner.visits(outcome, subjects, np.arange(len(subjects)), times).frame


def require_terminal(record: Record) -> None:
    """Refuse a model that does not say whether the outcome outlives each timed event."""
    for event in record.spec.events:
        if event.schedule is None and event.terminal is None:
            raise InputError(
                f"Does the outcome still exist after {event.name!r}? Give that event "
                "terminal=True if not, as after death, or terminal=False if it does, as after "
                "withdrawal; then fit again."
            )


def as_numbers(values: ArrayLike, name: str) -> NDArray:
    """One or more finite numbers of either sign, without repeats and in the order given."""
    try:
        numbers = np.atleast_1d(np.asarray(values, float))
    except TypeError, ValueError:
        numbers = np.empty(0)
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise InputError(f"{name!r} must be one or more finite numbers, not {values!r}.")
    return pd.unique(numbers)

"""What is known of some subjects at a landmark, and nothing later."""

from collections.abc import Iterable
from dataclasses import replace
from numbers import Real

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few
from jm_bayes.results.record import Record
from jm_bayes.spec import Spec
from jm_bayes.tables import FollowUp, Periods, Source, Study, read_history
from jm_bayes.tables.dropout import derive_dropout, latest
from jm_bayes.tables.joined import Joined, open_tables
from jm_bayes.tables.periods import read_spans
from jm_bayes.tables.timed import read_timed


def as_time(value: object, name: str, least: float = 0.0) -> float:
    """One finite time."""
    if isinstance(value, bool) or not isinstance(value, Real) or not np.isfinite(float(value)):
        raise InputError(f"{name!r} must be one finite number, not {value!r}.")
    if float(value) < least:
        raise InputError(f"{name!r} must not be below {least:g}, where risk starts.")
    return float(value)


def as_landmark(spec: Spec, landmark: object, process: int) -> float:
    """A landmark. With no events it may be negative, or ``None`` for the whole history."""
    if not spec.events:
        return np.inf if landmark is None else as_time(landmark, "landmark", -np.inf)
    return as_time(landmark, "landmark", (spec.processes[process][0].schedule or (0.0,))[0])


def chosen_subjects(
    record: Record, visits: Source | None, subjects: Source | None, ids: object
) -> Study:
    """The subjects in the tables, or without tables the fit's own."""
    own = visits is None and subjects is None
    study = record.study if own else _read_new(record, visits, subjects)
    return study if ids is None else study.take(_positions(study, ids))


def history_at(
    record: Record,
    visits: Source | None,
    subjects: Source | None,
    ids: object,
    landmark: float,
    process: int,
) -> Study:
    """The chosen subjects as they stood at the landmark. The fit's own must be at risk."""
    study = chosen_subjects(record, visits, subjects, ids)
    if visits is None and subjects is None:
        free = at_risk(study, landmark, process)
        if ids is not None and not free.all():
            raise InputError(
                f"These subjects are not at risk at the landmark, {landmark:g}: "
                f"{first_few(study.ids[~free])}. Choose another landmark."
            )
        if not free.any():
            raise InputError(f"No subject of the fit is at risk at the landmark, {landmark:g}.")
        study = study.take(np.flatnonzero(free))
    return until(record.spec, study, landmark, process)


def at_risk(study: Study, landmark: float, process: int) -> NDArray[np.bool_]:
    """Who has entered by the landmark, and is known to be free of a group of events then."""
    if not study.follow_up:
        return np.ones(len(study), bool)
    known = study.follow_up[process]
    entered = np.maximum(study.follow_up[0].entry, known.entry) <= landmark
    return entered & (known.left >= landmark) & (known.right > landmark)


def until(spec: Spec, study: Study, landmark: float, process: int) -> Study:
    """A study as it stood at the landmark, with everyone free of one group of events.

    Beside timed events, dropout is known only not to have come by the last visit: whether a
    missed visit was dropout depends on the future.
    """
    outcomes = tuple(data.rows(data.time <= landmark) for data in study.outcomes)
    follow_up = []
    for number, known in enumerate(study.follow_up):
        left = np.full(len(study), landmark)
        if number > process:
            last = (spec.processes[number][0].schedule or (np.inf,))[-1]
            seen = np.minimum(latest(outcomes, len(study), planned=True), min(landmark, last))
            left = np.maximum(seen, known.entry)
        elif (late := known.entry > landmark).any():
            raise InputError(
                f"These subjects enter after the landmark, {landmark:g}: "
                f"{first_few(study.ids[late])}. Leave them out, or choose a later landmark."
            )
        follow_up.append(_censored(known.entry, left))
    if (periods := study.periods) is not None:
        begun = periods.start <= landmark
        frame = periods.frame[begun].reset_index(drop=True)
        periods = Periods(periods.subject[begun], periods.start[begun], frame)
    return replace(study, outcomes=outcomes, follow_up=tuple(follow_up), periods=periods)


def read_followed(record: Record, visits: Source | None, subjects: Source | None) -> Study:
    """New subjects, encoded as the fit's were, with what became of them."""
    study = read_history(record.spec, visits, subjects, like=record.study)
    data = _open(record.spec, visits, subjects)
    follow_up: list[FollowUp] = []
    for events in record.spec.processes:
        if (first := events[0]).schedule is None:
            spans = read_spans(data, first.start, first.time) if first.start else None
            last_visit = latest(study.outcomes, len(study))
            follow_up.append(read_timed(data, events, spans, last_visit)[0])
        else:
            follow_up.append(
                derive_dropout(data, events, study.outcomes, next(iter(follow_up), None))
            )
    return replace(study, follow_up=tuple(follow_up))


def _read_new(record: Record, visits: Source | None, subjects: Source | None) -> Study:
    """New subjects, whose follow-up holds only their entry."""
    study = read_history(record.spec, visits, subjects, like=record.study)
    follow_up = []
    for event, *_ in record.spec.processes:
        entry = np.full(len(study), (event.schedule or (0.0,))[0])
        if event.entry is not None:
            data = _open(record.spec, visits, subjects)
            entry = data.constant(event.entry, data.times).values
            data.refuse(~(entry >= 0), f"{data.source(event.entry)} is missing or negative")
        elif event.start and event.start in (data := _open(record.spec, visits, subjects)):
            spans = read_spans(data, event.start, None)
            entry = spans.start[spans.first]
        follow_up.append(_censored(entry, entry))
    return replace(study, follow_up=tuple(follow_up))


def _open(spec: Spec, visits: Source | None, subjects: Source | None) -> Joined:
    if visits is None or (isinstance(visits, pd.DataFrame) and not len(visits)):
        visits = pd.DataFrame({spec.subject: np.empty(0, np.int64)})
    return open_tables(spec, visits, subjects, training=False)


def _censored(entry: NDArray, left: NDArray) -> FollowUp:
    never = np.full(len(entry), np.inf)
    return FollowUp(entry.astype(float), left.astype(float), never, np.full(len(entry), -1), never)


def _positions(study: Study, ids: object) -> NDArray:
    listed = ids if isinstance(ids, Iterable) and not isinstance(ids, str) else [ids]
    wanted = pd.Index([str(item) for item in listed]).unique()
    if not len(wanted):
        raise InputError("'ids' is empty. Leave it out to predict for everyone.")
    found = pd.Index(study.ids.astype(str)).get_indexer(wanted)
    if (found < 0).any():
        raise InputError(f"There is no subject {first_few(wanted[found < 0])}.")
    return found

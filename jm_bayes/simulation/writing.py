"""A study as the tables of visits and subjects from which its model would read it."""

from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.design.event import covariate_rows
from jm_bayes.errors import InputError
from jm_bayes.simulation.responses import response_column
from jm_bayes.spec import Event, Outcome, Spec
from jm_bayes.spec.outcome import Filter, Value
from jm_bayes.tables.column import fold
from jm_bayes.tables.study import Measurements, Study

_KEYS = ["subject", "time", "repeat"]


def write_tables(spec: Spec, study: Study) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The visits and subjects tables. Times are numbers, even if the model allows dates."""
    subjects = _subjects(spec, study)
    wide = [outcome.wide is not None for outcome in spec.outcomes]
    if any(wide) and not all(wide):
        raise InputError("A model with both wide and long outcomes cannot be simulated as tables.")
    visits = (_wide if all(wide) else _long)(spec, study)
    _pass(subjects, {k: v for k, v in (spec.where or {}).items() if k not in visits})
    return _tidy(visits), _tidy(subjects)


def _long(spec: Spec, study: Study) -> pd.DataFrame:
    """Outcomes with the same filter share their rows."""
    groups: dict[str, list[tuple[Outcome, Measurements]]] = {}
    for outcome, visits in zip(spec.outcomes, study.outcomes, strict=True):
        groups.setdefault(repr(outcome.where), []).append((outcome, visits))
    tables = []
    for group in groups.values():
        covariates = pd.DataFrame()
        responses: dict[str, pd.Series] = {}
        for outcome, visits in group:
            keys = pd.DataFrame({"subject": visits.subject, "time": visits.time})
            keys["repeat"] = keys.groupby(_KEYS[:2]).cumcount()
            index = pd.MultiIndex.from_frame(keys)
            varying = visits.frame.drop(columns=list(study.subjects), errors="ignore")
            varying = _tidy(varying).set_index(index)
            covariates = covariates.combine_first(varying) if responses else varying
            name, cells = _response(study, outcome, visits)
            if name in responses:
                raise _two_roles(name)
            responses[name] = pd.Series(cells, index)
        table = covariates.sort_index()
        for name, column in responses.items():
            _put(table, name, column.reindex(table.index))
        _pass(table, group[0][0].where)
        tables.append(table)
    table = pd.concat(tables).sort_index(level=_KEYS[:2], sort_remaining=False)
    table.insert(0, spec.subject, study.ids[table.index.get_level_values(0)])
    return table.reset_index(drop=True)


def _wide(spec: Spec, study: Study) -> pd.DataFrame:
    table = pd.DataFrame({spec.subject: study.ids})
    for outcome, visits in zip(spec.outcomes, study.outcomes, strict=True):
        cells = pd.Series(_response(study, outcome, visits)[1], visits.subject)
        columns = outcome.wide or {}
        if len(set(columns.values())) < len(columns):
            raise InputError(f"Two wide columns of {outcome.name!r} have the same time.")
        for name, time in columns.items():
            if name in study.subjects:
                raise _two_roles(name)
            _put(table, name, cells[visits.time == time].reindex(table.index))
        _pass(table, outcome.where)
    return table


def _response(study: Study, outcome: Outcome, visits: Measurements) -> tuple[str, NDArray]:
    known = study.subjects.iloc[visits.subject].reset_index(drop=True)
    return response_column(outcome, visits, known.assign(**dict(visits.frame.items())))  # type: ignore[arg-type]


def _subjects(spec: Spec, study: Study) -> pd.DataFrame:
    """A row for each subject, or for each start-stop period."""
    covariates, owner = covariate_rows(study)
    table = covariates.drop(columns=spec.subject, errors="ignore")
    table.insert(0, spec.subject, study.ids[owner])
    last = np.diff(owner, append=-1) != 0
    statuses: dict[str, list[tuple[Event, NDArray]]] = {}
    for events, known in zip(spec.processes, study.follow_up, strict=True):
        event, known = events[0], known.take(owner)
        start = known.entry if study.periods is None else study.periods.start
        inspected = last & (known.cause >= 0) & (known.left < known.right)
        for name, cells in (
            (event.entry, known.entry),
            (event.start, start),
            (event.after, np.where(inspected, known.left, np.nan)),
            (event.time, np.where(last, known.end, np.roll(start, -1))),
            (event.censor, np.where(np.isinf(known.limit), np.nan, known.limit)),
        ):
            if name is not None:
                _put(table, name, cells)
        for cause, event in enumerate(events):
            if event.status is not None:
                happened = (known.cause == cause) & (last | (event.schedule is not None))
                statuses.setdefault(event.status, []).append((event, happened))
    for name, users in statuses.items():
        _put(table, name, _status(name, users, owner))
    return table


def _status(name: str, users: Sequence[tuple[Event, NDArray]], owner: NDArray) -> pd.Series:
    """An event's codes take turns, since the model does not tell them apart."""
    if np.sum([happened for _, happened in users], axis=0).max() > 1:
        raise InputError(
            "A simulated subject drops out and later has a timed event, and the one column "
            f"{name!r} cannot say both. Give the reason for dropout a 'status' of its own."
        )
    codes = [event.codes or (1,) for event, _ in users]
    taken = [code for own in codes for code in own]
    folded = {fold(code) for code in taken}
    spare = next(value for value in _spare_values(taken[0]) if fold(value) not in folded)
    cells = np.full(len(owner), spare, dtype=object)
    for own, (_, happened) in zip(codes, users, strict=True):
        turn = np.unique(owner[happened], return_inverse=True)[1] % len(own)
        cells[happened] = np.array(own, dtype=object)[turn]
    return pd.Series(cells).infer_objects()


def _spare_values(like: Value) -> Iterator[Value]:
    if isinstance(like, str):
        yield "censored"
    if isinstance(like, bool):
        yield not like
    yield from count()


def _pass(table: pd.DataFrame, where: Filter | None) -> None:
    """Add the columns by which rows pass a filter. Each of its values must occur."""
    for name, wanted in (where or {}).items():
        if name not in table:
            values = np.array(wanted if isinstance(wanted, tuple) else [wanted], dtype=object)
            table[name] = np.resize(values, len(table))


def _put(table: pd.DataFrame, name: str, cells: ArrayLike) -> None:
    if name in table and not np.array_equal(table[name], cells):
        raise _two_roles(name)
    table[name] = cells  # type: ignore[assignment]


def _two_roles(name: str) -> InputError:
    return InputError(
        f"The model reads the column {name!r} for two things that are simulated apart, so one "
        "table cannot hold both. Give each a column of its own."
    )


def _tidy(table: pd.DataFrame) -> pd.DataFrame:
    """Whole numbers as integers, and factors as text."""
    kinds: dict = {}
    for name, column in table.items():
        if column.dtype == "category":
            kinds[name] = "str"
        elif column.dtype == np.float64 and ((column % 1 == 0) & (column.abs() < 2**53)).all():
            kinds[name] = np.int64
    return table.astype(kinds).infer_objects()

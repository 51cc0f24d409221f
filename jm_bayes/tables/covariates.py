"""Covariates: typed once across both tables, and sorted by what they may vary with."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few
from jm_bayes.tables import needs
from jm_bayes.tables.column import Column, collapse, fold
from jm_bayes.tables.joined import Joined, Reader, Rows
from jm_bayes.tables.periods import Spans
from jm_bayes.tables.study import Periods, Study

_MEND = "Fill it in, or leave those subjects out."
_START_STOP = (
    "It must be constant within a subject. For a covariate of the hazard that changes, give "
    "start-stop rows and name their 'start' column."
)


@dataclass
class Covariates:
    """Columns with a value for each subject, each row of the visits table, or each period."""

    of_subjects: dict[str, Column] = field(default_factory=dict)
    of_visits: dict[str, Column] = field(default_factory=dict)
    periods: Periods | None = None


def read_covariates(data: Joined, spans: Spans | None, like: Study | None = None) -> Covariates:
    """Read every covariate. With ``like``, each has the type and the place that it has there."""
    spec = data.spec
    model, hazards, groups = needs.covariates(spec), needs.hazards(spec), needs.groups(spec)
    predictors = {name for outcome in spec.outcomes for name in needs.predictors(spec, outcome)}
    _check_roles(data, predictors, [*hazards, *groups, *spec.keep], training=like is None)
    read = _reader(data, like)
    changing = _read_changing(data, spans, read, like)

    found = Covariates()
    for name in dict.fromkeys([*model, *spec.keep]):
        required = name in groups or (name in hazards and name not in changing)
        if like is not None:
            required |= name in model and name in like.subjects
            if not required and name not in data and not (name in model and len(data.visits.table)):
                continue
        if name in changing and not required and name not in spec.keep:
            if name in predictors:
                found.of_visits[name] = _at_visits(data, name, read)
            continue
        cells, column, varies = data.gather(name, read)
        _refuse_two_spellings(data, name, read, cells)
        listed = data.holding(name)[-1] is data.subjects
        if required or listed or name in spec.keep:
            advice = _START_STOP if like is None else "It was constant within subjects in the fit."
            data.refuse_varying(name, read, varies, advice)
        if required:
            data.refuse(column.missing, f"{data.source(name)} is missing", _MEND)
        if name in predictors:
            found.of_visits[name] = column.take(data.visits.subject) if listed else cells
        whole = like is None and not varies.any() and not column.missing.any()
        if required or whole or name in spec.keep:
            found.of_subjects[name] = column
        # A link refuses any other column that varies, and gives that as the reason.
        defined = name in spec.steps or not varies.any()
        if defined and any(name in needs.linked(spec, outcome) for outcome in spec.outcomes):
            fault = f"{data.source(name)}, which a link needs, is missing"
            data.refuse(column.missing, fault, _MEND)
    if spans is not None and changing:
        found.periods = Periods(spans.subject, spans.start, frame_of(changing, len(spans.start)))
    return found


def frame_of(columns: dict[str, Column], length: int) -> pd.DataFrame:
    """Columns as a frame of float64 and text."""
    arrays = {name: column.array() for name, column in columns.items()}
    return pd.DataFrame(arrays, index=pd.RangeIndex(length))


def _check_roles(data: Joined, predictors: set[str], constant: list[str], training: bool) -> None:
    spec = data.spec
    if spec.time in constant:
        raise InputError(
            f"{spec.time!r} is the time of the visits, so it cannot be in a hazard's formula, "
            "'strata', 'by' or 'keep'. The baseline and the links carry the effect of time."
        )
    for name in spec.steps:
        if training:
            data.holding(name)
        if name not in predictors:
            raise InputError(f"'steps' names {name!r}, which is no covariate of any outcome.")


def _reader(data: Joined, like: Study | None) -> Reader:
    model, factors = needs.covariates(data.spec), needs.factors(data.spec)
    frames = [] if like is None else [like.subjects, *(item.frame for item in like.outcomes)]
    if like is not None and like.periods is not None:
        frames.append(like.periods.frame)

    def read(rows: Rows, name: str) -> Column:
        table = rows.table
        trained = [frame[name] for frame in frames if name in frame]
        if not trained:
            column = table.typed(name, factor=name in factors or name not in model)
        elif trained[0].dtype.kind == "f":
            column = Column(table.numbers(name))
        elif name not in model:
            column = table.column(name).labelled()
        else:
            levels = sorted({level for cells in trained for level in cells.dropna().unique()})
            given = table.column(name)
            codes = given.lookup(levels)
            advice = f"The fit knows {first_few(map(repr, levels), 12)}."
            table.refuse((codes < 0) & ~given.missing, name, "has a new level", advice)
            column = Column(np.where(codes < 0, np.nan, codes), pd.Index(levels, dtype="str"))
        table.refuse(np.isinf(column.values), name, "is not finite")
        return column

    return read


def _refuse_two_spellings(data: Joined, name: str, read: Reader, cells: Column) -> None:
    if cells.labels is None:
        return
    keys = pd.Index([fold(label.rstrip(".,;") or label) for label in cells.labels])
    if keys.is_unique:
        return
    same = np.flatnonzero(keys == keys[keys.duplicated()][0])
    counts = np.bincount(cells.codes[~cells.missing], minlength=len(keys))[same]
    rare, usual = cells.labels[same[np.argsort(counts, kind="stable")[[0, -1]]]]
    for rows in data.holding(name):
        rows.table.refuse(
            np.asarray(read(rows, name).labelled().array() == rare),
            name,
            f"is spelt both {usual!r} and {rare!r}",
            "Spell each level in one way.",
        )


def _read_changing(
    data: Joined, spans: Spans | None, read: Reader, like: Study | None
) -> dict[str, Column]:
    """The hazards' covariates that change between periods, with a value for each period."""
    if spans is None:
        return {}
    names = needs.hazards(data.spec)
    if like is not None:
        names = [] if like.periods is None else list(like.periods.frame.columns)
    changing = {}
    for name in names:
        if spans.rows is None or name not in spans.rows.table:
            if like is not None:
                column = data.constant(name, read, _START_STOP)
                data.refuse(column.missing, f"{data.source(name)} is missing", _MEND)
                changing[name] = column.take(spans.subject)
            continue
        cells = read(spans.rows, name)
        if like is not None or collapse(cells.values, spans.rows.subject, len(data))[1].any():
            spans.rows.table.refuse(cells.missing, name, "is missing", "Each period needs a value.")
            _refuse_two_spellings(Joined(data.spec, data.ids, spans.rows), name, read, cells)
            changing[name] = spans.values(name, cells)
    return changing


def _at_visits(data: Joined, name: str, read: Reader) -> Column:
    if name not in data.visits.table and len(data.visits.table):
        raise InputError(
            f"{name!r} changes between start-stop rows, so only a hazard's formula can read it. "
            "To use it for an outcome, give its value at each visit in the visits table."
        )
    return read(data.visits, name) if name in data.visits.table else Column(np.empty(0))


def check_steps(data: Joined, found: Covariates, measured: list[NDArray[np.int64]]) -> None:
    """Refuse a subject with no measurement to give the value of a step that a link needs."""
    spec = data.spec
    for outcome, subjects in zip(spec.outcomes, measured, strict=True):
        for name in needs.linked(spec, outcome):
            if name in spec.steps and name not in found.of_subjects:
                data.refuse(
                    np.bincount(subjects, minlength=len(data)) == 0,
                    f"A link needs {name!r}, but no measurement of {outcome.name!r} gives it",
                    "Leave those subjects out, or take the column out of the formula.",
                )

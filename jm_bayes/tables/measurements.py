"""An outcome's measurements, from long or wide rows, coded and checked for its family."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.families import FAMILIES, Context
from jm_bayes.errors import InputError, first_few
from jm_bayes.spec import Outcome
from jm_bayes.spec import formula as formulas
from jm_bayes.tables import needs
from jm_bayes.tables.column import Column, fold, spell, stack
from jm_bayes.tables.covariates import Covariates, frame_of
from jm_bayes.tables.joined import Joined, Rows, select
from jm_bayes.tables.study import Measurements
from jm_bayes.tables.table import Table


@dataclass(frozen=True)
class _Origin:
    """Where each measurement is in the visits table, so that a fault can be pointed to."""

    table: Table
    names: list[str]
    row: NDArray[np.int64]
    column: NDArray[np.int64]

    def refuse(self, bad: NDArray[np.bool_], fault: str, advice: str = "", name: str = "") -> None:
        if bad.any():
            column = self.column[bad][0]
            rows = np.zeros(len(self.table), dtype=bool)
            rows[self.row[bad & (self.column == column)]] = True
            self.table.refuse(rows, name or self.names[column], fault, advice)


def read_measurements(
    data: Joined, outcome: Outcome, covariates: Covariates, like: Measurements | None = None
) -> tuple[Measurements, int]:
    """An outcome's measurements, and how many were left out because they are missing."""
    spec = data.spec
    if like is not None and not len(data.visits.table):
        return like.rows(np.empty(0, dtype=np.int64)), 0
    chosen = select(data.visits.table, outcome.where, required=like is None)
    rows = data.visits.take(chosen)
    names, times, left = _responses(data, outcome, rows, training=like is None)
    present = ~np.any([column.missing for column in left.values()], axis=0)
    if not present.any():
        if like is None:
            raise InputError(f"The visits table has no value of the outcome {outcome.name!r}.")
        return like.rows(np.empty(0, dtype=np.int64)), len(present)

    column, row = np.divmod(np.flatnonzero(present), len(rows.table))
    origin = _Origin(rows.table, names, row, column)
    time = data.times(rows.take(present), spec.time).values if times is None else times[column]
    origin.refuse(np.isnan(time), "is missing where there is a measurement", name=spec.time)
    columns = {spec.time: Column(time)}
    for name in needs.predictors(spec, outcome):
        columns[name] = covariates.of_visits[name].take(np.flatnonzero(chosen)[row])
        _refuse_missing(data, origin, name, columns[name].missing, rows.subject[row])

    left = {name: cells.take(present) for name, cells in left.items()}
    value, levels = _code(outcome, _evaluate(outcome, left, len(row), origin), origin, like)
    _check_support(outcome, value, columns, origin)
    if like is None and value.min() == value.max():
        raise InputError(f"The outcome {outcome.name!r} is constant, so there is nothing to fit.")

    subject = rows.subject[row]
    order = _order(subject, time, [value, *(cells.values for cells in columns.values())])
    frame = frame_of({name: cells.take(order) for name, cells in columns.items()}, len(order))
    measured = Measurements(subject[order], time[order], time[order], value[order], frame)
    return replace(measured, levels=levels), int((~present).sum())


def _responses(
    data: Joined, outcome: Outcome, rows: Rows, training: bool
) -> tuple[list[str], NDArray | None, dict[str, Column]]:
    """The columns that hold the outcome, their times if wide, and the response's cells."""
    table, names = rows.table, needs.responses(outcome)
    if not names:
        raise InputError(f"The response {outcome.response!r} reads no column.")
    compares_text = any(mark in outcome.response for mark in "\"'")
    categorical = compares_text or "levels" in FAMILIES[outcome.family].options

    def read(rows: Rows, name: str) -> Column:
        if categorical:
            return rows.table.typed(name, factor=True)
        return Column(rows.table.numbers(name))

    def find(name: str) -> Column:
        if name in table or not any(other in table for other in [*names, *(outcome.wide or ())]):
            return read(rows, name)
        return data.constant(name, read).take(rows.subject)

    # New subjects' wide rows are welcome without their later columns, and so are long rows.
    wide = {name: time for name, time in (outcome.wide or {}).items() if training or name in table}
    if not wide:
        if outcome.wide and data.spec.time not in table:
            table.cells(next(iter(outcome.wide)))
        left = {name: find(name) for name in names}
        return [next(name for name in names if name in table)], None, left

    table.refuse(
        np.bincount(rows.subject)[rows.subject] > 1,
        data.spec.subject,
        "is repeated",
        "A wide table has one row for each subject.",
    )
    long = next((name for name in names if name not in data), names[0])
    left = {long: stack([read(rows, name) for name in wide])}
    left |= {name: stack([find(name)] * len(wide)) for name in names if name != long}
    return list(wide), np.array(list(wide.values()), dtype=float), left


def _refuse_missing(
    data: Joined, origin: _Origin, name: str, missing: NDArray, subject: NDArray
) -> None:
    advice = "Fill it in, or leave those rows out."
    if missing.any() and name not in origin.table:
        subjects = np.bincount(subject[missing], minlength=len(data)) > 0
        data.refuse(subjects, f"{data.source(name)} is missing", advice)
    origin.refuse(missing, "is missing where there is a measurement", advice, name)


def _evaluate(outcome: Outcome, left: dict[str, Column], size: int, origin: _Origin) -> Column:
    values = formulas.evaluate(outcome.response, frame_of(left, size))
    if values.dtype.kind == "O":
        text = Column.text(pd.Series(values))
        if "levels" not in FAMILIES[outcome.family].options:
            raise InputError(f"The response {outcome.response} is text, and must be a number.")
        return text
    origin.refuse(
        ~np.isfinite(values),
        f"makes {outcome.response} not finite",
        "Correct the value, or change the response: log(y + 1) allows zeros, for one.",
    )
    return Column(values)


def _code(
    outcome: Outcome, cells: Column, origin: _Origin, like: Measurements | None
) -> tuple[NDArray[np.float64], tuple[str, ...]]:
    """The values as the likelihood takes them, and the categories if they are codes."""
    if "levels" not in FAMILIES[outcome.family].options:
        return cells.values, ()
    levels = _levels(outcome, cells) if like is None else like.levels
    codes = cells.lookup(levels)
    if outcome.levels is None and outcome.family == "bernoulli":
        codes = np.maximum(cells.lookup(("0", "1")), cells.lookup(("no", "yes")))
    origin.refuse(
        codes < 0,
        f"is not a level of the {outcome.family} outcome {outcome.name!r}",
        f"Its levels are {first_few(levels, 12)}. Others are set by 'levels', lowest first.",
    )
    unseen = np.flatnonzero(np.bincount(codes, minlength=len(levels)) == 0)
    if like is None and len(unseen) and len(levels) - len(unseen) > 1:
        raise InputError(
            f"The outcome {outcome.name!r} never takes the level "
            f"{first_few(repr(levels[place]) for place in unseen)}. Take it out of 'levels'."
        )
    return codes.astype(float), levels


def _levels(outcome: Outcome, cells: Column) -> tuple[str, ...]:
    binary = outcome.family == "bernoulli"
    if outcome.levels is not None:
        count = len({fold(level) for level in outcome.levels})
        if count != len(outcome.levels) or count < 2 or (binary and count > 2):
            raise InputError(
                f"The 'levels' of {outcome.name!r} must be two{'' if binary else ' or more'} "
                "different values."
            )
        return tuple(spell(level) for level in outcome.levels)
    found = cells.distinct()
    keys = {fold(level) for level in found}
    if binary and keys & {"no", "yes"}:
        return ("no", "yes")
    if binary and (keys <= {"0", "1"} or len(keys) > 2):
        return ("0", "1")
    if binary or cells.labels is not None:
        raise InputError(
            f"The {outcome.family} outcome {outcome.name!r} takes the values "
            f"{first_few(map(repr, found), 12)}. List them in 'levels', lowest first."
        )
    return tuple(found)


def _check_support(
    outcome: Outcome, value: NDArray, columns: dict[str, Column], origin: _Origin
) -> None:
    def option(key: str, default: float) -> NDArray:
        given = getattr(outcome, key)
        if isinstance(given, str):
            for name in formulas.expression_columns(given):
                if columns[name].labels is not None:
                    raise InputError(f"{key!r} of {outcome.name!r} reads {name!r}, which is text.")
            given = formulas.evaluate(given, frame_of(columns, len(value))).astype(float)
            origin.refuse(~np.isfinite(given), f"has no finite {key!r} ({getattr(outcome, key)})")
        return np.broadcast_to(default if given is None else given, value.shape).astype(float)

    option("offset", 0)
    lower, upper = option("lower", -np.inf), option("upper", np.inf)
    origin.refuse(lower >= upper, "has a 'lower' limit that is not below its 'upper' limit")
    family = FAMILIES[outcome.family]
    origin.refuse(
        ~family.valid(value, Context(trials=option("trials", 1), lower=lower, upper=upper)),
        f"does not suit the {outcome.family} family",
        f"{outcome.response} must be {family.support}.",
    )


def _order(subject: NDArray, time: NDArray, ties: list[NDArray]) -> NDArray[np.intp]:
    order = np.lexsort((time, subject))
    if ((np.diff(subject[order]) == 0) & (np.diff(time[order]) == 0)).any():
        return np.lexsort((*reversed(ties), time, subject))
    return order

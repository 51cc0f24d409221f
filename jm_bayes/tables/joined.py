"""The visits and subjects tables, filtered and joined by id."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec import Spec
from jm_bayes.spec.outcome import Filter
from jm_bayes.tables import needs
from jm_bayes.tables.column import Column, collapse, stack
from jm_bayes.tables.dates import SECONDS, holds_dates, read_dates
from jm_bayes.tables.ids import join, read_ids
from jm_bayes.tables.table import Source, Table, absent


@dataclass(frozen=True)
class Rows:
    """A table, and the position in the ids of each row's subject."""

    table: Table
    subject: NDArray[np.int64]

    def take(self, rows: NDArray[np.bool_]) -> Rows:
        """The rows that a mask picks."""
        return Rows(self.table.take(rows), self.subject[rows])


type Reader = Callable[[Rows, str], Column]


@dataclass(frozen=True)
class Joined:
    """Both tables. Without a subjects table, the visits table is its own list of subjects."""

    spec: Spec
    ids: NDArray
    visits: Rows
    subjects: Rows | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def __contains__(self, name: object) -> bool:
        return any(name in rows.table for rows in self.tables)

    @property
    def tables(self) -> list[Rows]:
        """The tables that were given, visits first."""
        return [self.visits] if self.subjects is None else [self.visits, self.subjects]

    def holding(self, name: str) -> list[Rows]:
        """The tables that have a column, of which there must be one."""
        found = [rows for rows in self.tables if name in rows.table]
        if not found:
            raise absent(name, (rows.table for rows in self.tables))
        # Both tables often call their own time "time".
        return found[-1:] if name == self.spec.time else found

    def source(self, name: str) -> str:
        """A column and its table, for a message."""
        return f"{name!r} in the {self.holding(name)[-1].table.name}"

    def refuse(self, subjects: NDArray[np.bool_], fault: str, advice: str = "") -> None:
        """Raise an error that names the first of ``subjects``, if there are any."""
        if subjects.any():
            count = int(subjects.sum())
            listed = first_few(self.ids[subjects][:5]) + f" and {count - 5} more" * (count > 5)
            raise InputError(f"{fault} for subject{'s' * (count > 1)} {listed}. {advice}".strip())

    def gather(self, name: str, read: Reader) -> tuple[Column, Column, NDArray[np.bool_]]:
        """A column from whichever tables have it.

        Returns its cells, those of the visits table first; each subject's value; and which
        subjects have more than one value.
        """
        tables = self.holding(name)
        cells = stack([read(rows, name) for rows in tables])
        owner = np.concatenate([rows.subject for rows in tables])
        values, varies = collapse(cells.values, owner, len(self))
        return cells, Column(values, cells.labels), varies

    def constant(self, name: str, read: Reader, advice: str = "") -> Column:
        """Each subject's value of a column that must not vary within a subject."""
        _, column, varies = self.gather(name, read)
        self.refuse_varying(name, read, varies, advice)
        return column

    def refuse_varying(self, name: str, read: Reader, varies: NDArray, advice: str) -> None:
        """Say in which table, or between which, some subjects' values differ."""
        if not varies.any():
            return
        rows = self.holding(name)[-1]
        cells = read(rows, name)
        _, within = collapse(cells.values, rows.subject, len(self))
        if within.any():
            found = first_few(cells.take(rows.subject == within.argmax()).distinct(), 3)
            fault = f"{self.source(name)} has conflicting rows"
            self.refuse(within, fault, f"Subject {self.ids[within.argmax()]} has {found}. {advice}")
        self.refuse(
            varies,
            f"{name!r} differs between the visits table and the subjects table",
            "Correct it, or remove or rename the column in one of them.",
        )

    def times(self, rows: Rows, name: str) -> Column:
        """A time column as numbers, counted from each subject's origin if it holds dates."""
        spec, table = self.spec, rows.table
        if spec.unit is None or not holds_dates(table, name):
            values = table.numbers(name)
            table.refuse(np.isinf(values), name, "is not finite")
            return Column(values)
        dates, origin = read_dates(table, name, spec.dates), self._origin[rows.subject]
        fault = f"is a date, but the subject's {spec.origin!r} is missing"
        table.refuse(np.isnan(origin) & ~np.isnan(dates), name, fault)
        return Column((dates - origin) / SECONDS[spec.unit])

    @cached_property
    def _origin(self) -> NDArray[np.float64]:
        def read(rows: Rows, name: str) -> Column:
            return Column(read_dates(rows.table, name, self.spec.dates))

        assert self.spec.origin is not None
        return self.constant(self.spec.origin, read, "A subject has one time zero.").values


def open_tables(spec: Spec, visits: Source, subjects: Source | None, training: bool) -> Joined:
    """Read, filter and join the tables. Outside ``training``, a filter need not apply."""
    names = needs.everything(spec)
    tables = [Table.open(visits, "visits table", spec.subject, names, needs.of_visits(spec))]
    if subjects is not None:
        signs = needs.of_subjects(spec)
        tables.append(Table.open(subjects, "subjects table", spec.subject, names, signs))
    for table in tables:
        if spec.subject not in table:
            raise absent(spec.subject, [table])
    for name in spec.where or ():
        if training and not any(name in table for table in tables):
            raise absent(name, tables)
    filters = [{k: v for k, v in (spec.where or {}).items() if k in table} for table in tables]

    tables[0] = tables[0].take(select(tables[0], filters[0], training))
    ids, codes = read_ids(tables[0], spec.subject)
    seen = Rows(tables[0], codes).take(codes >= 0)
    if subjects is None:
        return Joined(spec, ids.to_numpy(), seen)

    if training and not len(tables[1]):
        raise InputError("The subjects table has no rows.")
    listed_ids, codes = read_ids(tables[1], spec.subject)
    listed = Rows(tables[1], codes).take(codes >= 0)
    ids, of_visits, of_subjects = join(ids, listed_ids)
    seen = replace(seen, subject=of_visits[seen.subject])
    listed = replace(listed, subject=of_subjects[listed.subject])
    seen.table.refuse(
        seen.subject < 0,
        spec.subject,
        "names a subject who is not in the subjects table",
        "Add the subject there, or remove the visits.",
    )
    listed = listed.take(select(listed.table, filters[1], training))
    kept = np.bincount(listed.subject, minlength=len(ids)) > 0
    position = np.cumsum(kept) - 1
    seen, listed = (
        Rows(rows.table, position[rows.subject]).take(kept[rows.subject]) for rows in (seen, listed)
    )
    return Joined(spec, ids[kept].to_numpy(), seen, listed)


def select(table: Table, where: Filter | None, required: bool) -> NDArray[np.bool_]:
    """The rows that pass a filter. If it is ``required``, each of its values must occur."""
    rows = np.ones(len(table), dtype=bool)
    for name, wanted in (where or {}).items():
        column = table.column(name)
        values = wanted if isinstance(wanted, tuple) else (wanted,)
        rows &= column.lookup(values) >= 0
        for value in values if required else ():
            if (column.lookup([value]) < 0).all():
                raise InputError(
                    f"'where' asks for {name} = {value!r}, which no row of the {table.name} has. "
                    + suggest(value, column.distinct())
                )
    if required and where and not rows.any():
        raise InputError(f"No row of the {table.name} meets all of 'where': {where}.")
    return rows

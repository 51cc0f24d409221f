"""One of the user's tables: its columns under the model's names, and where a fault lies."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from os import PathLike
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec.formula import quote
from jm_bayes.tables import numerals
from jm_bayes.tables.column import Column, spell
from jm_bayes.tables.files import read_cells, with_index
from jm_bayes.tables.names import locate

type Source = pd.DataFrame | str | PathLike[str]

_DATE = r"[0-9]{1,4}[-/. ]?(?:[0-9]{1,2}[-/.]|[A-Za-z]{3,9}[-/. ]?)[0-9]{1,4}(?:[ T:].*)?"
_ORNAMENTED = r"[^0-9A-Za-z]{0,4}[0-9][0-9.,' ]*[^0-9]{0,12}"
_MANY_LEVELS = 12


@dataclass(frozen=True)
class Table:
    """Cells indexed by the row numbers that messages give."""

    name: str
    frame: pd.DataFrame
    places: dict[str, int]
    subject: str | None = None

    @classmethod
    def open(
        cls, source: Source, name: str, subject: str, names: Collection[str], signs: Collection[str]
    ) -> Self:
        """Read a table, and find ``names`` in it. ``signs`` mark a file's header row and sheet."""
        if isinstance(source, pd.DataFrame):
            frame = with_index(source)
            if frame.index.dtype.kind != "i" or not frame.index.is_unique:
                frame = frame.reset_index(drop=True)
        elif isinstance(source, str | PathLike):
            frame = read_cells(source, signs)
        else:
            raise InputError(
                f"The {name} must be a pandas DataFrame or a path, not {type(source).__name__}."
            )
        return cls(name, frame, locate(names, titles(frame), name), subject)

    def __len__(self) -> int:
        return len(self.frame)

    def __contains__(self, name: object) -> bool:
        return name in self.places

    def take(self, rows: NDArray[np.bool_]) -> Self:
        """The rows that a mask picks."""
        return self if rows.all() else replace(self, frame=self.frame[rows])

    def cells(self, name: str) -> pd.Series:
        """A column as it is stored."""
        if name not in self:
            raise absent(name, [self])
        return self.frame.iloc[:, self.places[name]]

    def column(self, name: str) -> Column:
        """A column with its text left as text."""
        return Column.of(self.cells(name))

    def blank(self) -> NDArray[np.bool_]:
        """Which rows hold nothing."""
        rows = np.arange(len(self))
        for place, title in enumerate(titles(self.frame)):
            # An untitled column holds row numbers, which empty rows have too.
            if len(rows) and title:
                rows = rows[Column.of(self.frame.iloc[rows, place]).missing]
        return np.isin(np.arange(len(self)), rows)

    def numbers(self, name: str) -> NDArray[np.float64]:
        """A column that must be numbers, with NaN where it is empty."""
        column = self.column(name)
        values = self._parse(name, column)
        self._refuse_words(name, column, values)
        return values

    def typed(self, name: str, factor: bool = False) -> Column:
        """A column as numbers if it is all numbers, and otherwise as labels.

        Words among numbers are refused, unless the column is known to be a ``factor``.
        """
        column = self.column(name)
        values = self._parse(name, column)
        words = np.isnan(values) & ~column.missing
        if not words.any():
            return Column(values)
        if not factor and _meant_as_numbers(column, words):
            self._refuse_words(
                name, column, values, f" If it is a factor, write factor({quote(name)})."
            )
        return column

    def refuse(self, rows: NDArray[np.bool_], name: str, fault: str, advice: str = "") -> None:
        """Raise an error that names the column and the first of ``rows``, if there are any."""
        if not rows.any():
            return
        shown = np.flatnonzero(rows)[:3]
        places = []
        for row in shown:
            notes = [f"subject {self._cell(self.subject, row)}"] if self.subject != name else []
            if name in self and self._cell(name, row):
                notes.append(repr(self._cell(name, row)[:40]))
            detail = f" ({': '.join(notes)})" if notes and self.subject else ""
            places.append(f"row {self.frame.index[row]}{detail}")
        more = f" and {rows.sum() - len(shown)} more" if rows.sum() > len(shown) else ""
        raise InputError(
            f"In the {self.name}, {name!r} {fault}: {', '.join(places)}{more}. {advice}".strip()
        )

    def _cell(self, name: str | None, row: int) -> str:
        if name is None:
            return ""
        cell = self.cells(name).iloc[row]
        return "" if pd.isna(cell) is True else spell(cell).strip()

    def _parse(self, name: str, column: Column) -> NDArray[np.float64]:
        if column.labels is None:
            return column.values
        numbers, unsure = numerals.parse(
            column.labels, lambda: numerals.has_decimal_commas(self.frame)
        )
        self.refuse(
            column.spread(unsure) == 1,
            name,
            "has a mark that could be a decimal or separate thousands",
            "Save the numbers without thousands separators, and with a decimal point.",
        )
        return column.spread(numbers)

    def _refuse_words(self, name: str, column: Column, values: NDArray, advice: str = "") -> None:
        words = np.isnan(values) & ~column.missing
        if not words.any():
            return
        found = pd.Index(column.take(words).distinct())
        if self.cells(name).dtype.kind == "m":
            advice = "Turn durations into numbers, as by dividing by pd.Timedelta(days=1)."
        elif found.str.fullmatch(_DATE).all():
            advice = (
                "If these are times, give the model an 'origin' column and a 'unit'. "
                "If not, a spreadsheet may have turned numbers into dates."
            )
        elif found.str.match("[<>\u2264\u2265]").any():
            advice = (
                "For an outcome with a detection limit, write the limit itself and use the "
                f"censored_gaussian family with 'lower' or 'upper'.{advice}"
            )
        else:
            advice = (
                "Write plain numbers with one kind of decimal mark, and leave a missing value "
                f"empty or NA.{advice}"
            )
        self.refuse(words, name, "is not a number", advice)


def _meant_as_numbers(column: Column, words: NDArray[np.bool_]) -> bool:
    """Whether most cells or most labels are numbers, or many labels are dates or have a unit."""
    labels = column.labels
    assert labels is not None
    if 2 * words.sum() <= (~column.missing).sum():
        return True
    if 2 * len(np.unique(column.values[words])) < len(labels):
        return True
    numeric = labels.str.fullmatch(f"(?:{_ORNAMENTED}|{_DATE})")
    return len(labels) > _MANY_LEVELS and 2 * int(numeric.sum()) > len(labels)


def titles(frame: pd.DataFrame) -> list[str]:
    """A frame's column names as text."""
    return [spell(title).strip() for title in frame.columns]


def absent(name: str, tables: Iterable[Table]) -> InputError:
    """The error for a column that none of the tables has."""
    tables = list(tables)
    known = [title for table in tables for title in titles(table.frame) if title]
    where = " or the ".join(table.name for table in tables)
    return InputError(f"There is no column {name!r} in the {where}. {suggest(name, known)}")


def read_table(path: str | PathLike[str], columns: Collection[str] = ()) -> pd.DataFrame:
    """Read a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file.

    Parameters
    ----------
    path
        The file. The end of its name gives the format, and any other is read as text.
    columns
        Names to expect. They find the header below a title, and the sheet of a workbook.

    Returns
    -------
    DataFrame
        The titled columns, without empty rows. Text becomes numbers where the whole column is
        numbers, but for codes such as ``007`` and those too long for a float.
    """
    frame = read_cells(path, columns)
    header = titles(frame)
    names = [title for title in header if title]
    if len(set(names)) < len(names):
        twice = first_few(repr(name) for name in names if names.count(name) > 1)
        raise InputError(f"{path} has more than one column named {twice}.")
    table = Table(f"file {path}", frame, {name: header.index(name) for name in names})
    table = table.take(~table.blank())
    return pd.DataFrame({name: _plain(table, name) for name in names})


def _plain(table: Table, name: str) -> pd.api.extensions.ExtensionArray | NDArray:
    cells = table.cells(name)
    if cells.dtype.kind != "O":
        return cells.array
    text = Column.text(cells)
    assert text.labels is not None
    if text.labels.str.fullmatch("0[0-9]+|[0-9]{16,}").any():
        return text.array()
    return table.typed(name, factor=True).array()

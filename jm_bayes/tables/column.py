"""A column's cells as numbers or labels, whatever type they were stored in."""

import re
import unicodedata
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.tables.numerals import PLAIN

# "None" is left out on purpose: it is a usual level of severity or treatment.
MISSING = ("", ".", "na", "n/a", "nan", "null", "#n/a", "<na>", "nat")
_TRUTH = {"false": "0", "true": "1"}


@dataclass(frozen=True)
class Column:
    """Numbers or, if there are ``labels``, positions in those sorted labels. NaN is missing."""

    values: NDArray[np.float64]
    labels: pd.Index | None = None

    @classmethod
    def of(cls, cells: pd.Series) -> Self:
        """The cells of a series. Text stays text, even where it spells a number."""
        kind = cells.dtype.kind
        if kind in "biu" or (kind == "f" and cells.dtype.itemsize == 8):  # type: ignore[union-attr]
            return cls(cells.to_numpy(dtype=float, na_value=np.nan) + 0.0)
        if kind == "f":
            # By way of its shortest spelling, single-precision 0.1 stays 0.1.
            short = cells.to_numpy(dtype=np.float32, na_value=np.nan)
            return cls(short.astype(str).astype(float))
        return cls.text(cells)

    @classmethod
    def text(cls, cells: pd.Series) -> Self:
        """The cells as labels, without the spaces round them."""
        try:
            codes, distinct = pd.factorize(cells)
        except TypeError:
            raise InputError(
                f"The column {cells.name!r} has lists or other collections in its cells. Give each "
                "value a row of its own."
            ) from None
        if not isinstance(distinct.dtype, pd.StringDtype):
            distinct = pd.Index([spell(cell) for cell in distinct], dtype="str")
        labels = distinct.astype("str").str.replace("[\u200b\ufeff]", "", regex=True).str.strip()
        if not labels.str.isascii().all():
            labels = labels.str.normalize("NFC")
        return cls._coded(codes, labels.where(~labels.str.lower().isin(MISSING)))

    @classmethod
    def _coded(cls, codes: NDArray, labels: pd.Index) -> Self:
        places, distinct = pd.factorize(labels, sort=True)
        return cls(np.append(np.where(places < 0, np.nan, places), np.nan)[codes], distinct)

    @property
    def missing(self) -> NDArray[np.bool_]:
        """Which cells are empty."""
        return np.isnan(self.values)

    @property
    def codes(self) -> NDArray[np.int64]:
        """Each cell's position in the labels, or -1 if it is empty."""
        return np.where(self.missing, -1, self.values).astype(np.int64)

    def take(self, rows: NDArray) -> Self:
        """The given cells, by position or by mask."""
        return type(self)(self.values[rows], self.labels)

    def spread(self, by_label: NDArray) -> NDArray[np.float64]:
        """A number for each cell, from one for each label."""
        return np.append(by_label, np.nan)[self.codes]

    def labelled(self) -> Column:
        """The same cells as labels."""
        return self if self.labels is not None else Column.text(pd.Series(self.values))

    def folded(self) -> Column:
        """The same cells as labels that ignore letter case and how a number is spelt."""
        column = self.labelled()
        assert column.labels is not None
        keys = pd.Index([fold(label) for label in column.labels], dtype="str")
        return Column._coded(column.codes, keys)

    def lookup(self, known: list[object] | tuple[object, ...]) -> NDArray[np.int64]:
        """Each cell's position in ``known``, or -1. An empty string stands for an empty cell."""
        places = {fold(value): place for place, value in enumerate(known)}
        column = self.labelled()
        assert column.labels is not None
        found = [places.get(fold(label), -1) for label in (*column.labels, "")]
        return np.array(found, dtype=np.int64)[column.codes]

    def distinct(self) -> list[str]:
        """The values that occur, in order, as text."""
        values = np.unique(self.values[~self.missing])
        if self.labels is None:
            return [spell(value) for value in values]
        return list(self.labels[values.astype(np.int64)])

    def array(self) -> NDArray[np.float64] | pd.api.extensions.ExtensionArray:
        """The cells as a frame's column: float64, or text."""
        if self.labels is None:
            return self.values
        return self.labels.array.take(self.codes, allow_fill=True)


def stack(columns: list[Column]) -> Column:
    """Columns end to end, as labels if any of them has labels."""
    if len(columns) == 1:
        return columns[0]
    if all(column.labels is None for column in columns):
        return Column(np.concatenate([column.values for column in columns]))
    cells = [pd.Series(column.labelled().array()) for column in columns]
    return Column.text(pd.concat(cells, ignore_index=True))


def collapse(values: NDArray, group: NDArray, size: int) -> tuple[NDArray, NDArray[np.bool_]]:
    """Each group's known value, or NaN, and whether its known values differ beyond rounding."""
    low, high = np.full(size, np.nan), np.full(size, np.nan)
    np.fmin.at(low, group, values)
    np.fmax.at(high, group, values)
    return high, later(high, low)


def later(first: NDArray | float, second: NDArray | float) -> NDArray[np.bool_]:
    """Where the first exceeds the second by more than rounding in a file could explain."""
    return np.greater(first, second * (1 + 1e-9 * np.sign(second)))


def spell(value: object) -> str:
    """A value as text, with whole numbers written as such."""
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def fold(value: object) -> str:
    """The text by which values are matched: ``1``, ``"1.0"`` and ``True`` give the same."""
    text = " ".join(unicodedata.normalize("NFKC", spell(value)).casefold().split())
    if text in MISSING:
        return ""
    if re.fullmatch(r"[+-]?\d+", text):
        return str(int(text)) if len(text) < 100 else text
    if re.fullmatch(PLAIN, text) or re.fullmatch(r"-?\d+,(\d{1,2}|\d{4,})", text):
        return spell(float(text.replace(",", ".")))
    return _TRUTH.get(text, text)

"""Start-stop rows: each subject's follow-up cut into periods."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from jm_bayes.tables.column import Column, collapse, later
from jm_bayes.tables.joined import Joined, Rows


@dataclass(frozen=True)
class Spans:
    """The distinct periods, in order of subject and time. Rows may repeat a period."""

    subject: NDArray[np.int64]
    start: NDArray[np.float64]
    stop: NDArray[np.float64]
    rows: Rows | None  # None if there is one period from zero for everyone
    period: NDArray[np.int64]  # each row's position in the periods

    @property
    def first(self) -> NDArray[np.bool_]:
        """Which periods open a subject's follow-up."""
        return np.diff(self.subject, prepend=-1) != 0

    @property
    def last(self) -> NDArray[np.bool_]:
        """Which periods close a subject's follow-up."""
        return np.diff(self.subject, append=-1) != 0

    def values(self, name: str, cells: Column) -> Column:
        """Each period's value of a column of its rows."""
        assert self.rows is not None
        values, varies = collapse(cells.values, self.period, len(self.start))
        self.rows.table.refuse(varies[self.period], name, "has conflicting rows for one period")
        return Column(values, cells.labels)


def from_zero(size: int) -> Spans:
    """One open period for each subject."""
    everyone = np.arange(size)
    return Spans(everyone, np.zeros(size), np.full(size, np.inf), None, everyone)


def read_spans(data: Joined, start: str, stop: str | None) -> Spans:
    """Read start-stop rows. With no ``stop`` column, each period lasts until the next."""
    rows = data.tables[-1]
    if rows is data.subjects and start not in rows.table and start in data.visits.table:
        rows = data.visits
    table = rows.table
    starts = data.times(rows, start).values
    stops = np.full(len(table), np.inf) if stop is None else data.times(rows, stop).values
    table.refuse(np.isnan(starts), start, "is missing")
    table.refuse(np.isnan(stops), stop or start, "is missing")
    table.refuse(starts < 0, start, "is negative", "Risk starts at time zero or later.")
    table.refuse(later(starts, stops), start, f"is after {stop!r}")
    data.refuse(np.bincount(rows.subject, minlength=len(data)) == 0, "There is no start-stop row")

    order = np.lexsort((stops, starts, rows.subject))
    keys = [key[order] for key in (rows.subject, starts, stops)]
    new = np.append(True, np.any([key[1:] != key[:-1] for key in keys], axis=0))
    period = np.empty(len(order), dtype=np.int64)
    period[order] = np.cumsum(new) - 1
    spans = Spans(keys[0][new], keys[1][new], keys[2][new], rows, period)
    if stop is not None:
        before = np.where(spans.first, spans.start, np.roll(spans.stop, 1))
        advice = f"Each period must start at the {stop!r} of the one before."
        table.refuse(later(spans.start, before)[period], start, "leaves a gap", advice)
        table.refuse(later(before, spans.start)[period], start, "overlaps another period", advice)
    return spans

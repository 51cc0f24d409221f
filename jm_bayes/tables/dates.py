"""Dates in a column, read only where they can mean one thing."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError
from jm_bayes.tables.column import Column
from jm_bayes.tables.table import Table

SECONDS = {"days": 86_400, "weeks": 604_800, "months": 2_629_800, "years": 31_557_600}

_ISO = r"[0-9]{4}-[0-9]{2}-[0-9]{2}(?:[ T][0-9]{2}:[0-9]{2}(?::[0-9]{2}(?:\.[0-9]+)?)?)?"
_ZONE = r"(:[0-9]{2}(?:\.[0-9]+)?) ?(?:Z|UTC|[+-][0-9]{2}(?::?[0-9]{2})?)$"
_CLEAR = ("%Y %m %d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d%b%Y")
_CLOCKS = ("", " %H:%M", " %H:%M:%S", " %I:%M %p", " %I:%M:%S %p", ":%H:%M:%S")
# As a time, this many days is 27 years. As a SAS, Stata or Excel date, it is before 1988.
_SERIAL = 10_000


def read_dates(table: Table, name: str, layout: str | None) -> NDArray[np.float64]:
    """A column of dates as seconds since 1970 on the local clock, with NaN where it is empty."""
    column = Column.text(table.cells(name))
    assert column.labels is not None
    text = column.labels.str.replace(_ZONE, r"\1", regex=True)
    seconds = _parse(text.where(text.str.fullmatch(_ISO)), "ISO8601")
    if layout is not None:
        try:
            given = _parse(column.labels, layout)
        except ValueError as error:
            raise InputError(f"'dates' is not a usable format: {error}.") from None
        seconds = np.where(np.isnan(given), seconds, given)
        advice = f"It should have the form {layout!r}, as 'dates' says."
    else:
        advice = (
            'Write it as 2024-01-31, or give the model its form, as in dates = "%d/%m/%y". '
            "A spreadsheet's day number must be saved as a date."
        )
        if np.isnan(seconds).any():
            seconds = _infer(table, name, column, text, seconds)
    values = column.spread(seconds)
    table.refuse(np.isnan(values) & ~column.missing, name, "is not a whole date", advice)
    return values


def holds_dates(table: Table, name: str) -> bool:
    """Whether a time column is dates, as opposed to numbers that count from the origin."""
    column = table.column(name)
    if column.labels is None:
        known = column.values[~column.missing]
        return bool(len(known) and known.min() >= _SERIAL)
    numbers = pd.to_numeric(pd.Series(column.labels.str.replace(",", ".")), errors="coerce")
    return bool(2 * numbers.isna().sum() > len(numbers) or numbers.min() >= _SERIAL)


def _infer(table: Table, name: str, column: Column, text: pd.Index, seconds: NDArray) -> NDArray:
    text = text.str.replace(r"^((?:19|20)[0-9]{2})([0-9]{2})([0-9]{2})$", r"\1 \2 \3", regex=True)
    text = text.str.replace(r"[-/.,\s]+", " ", regex=True)
    for layout in _CLEAR:
        seconds = _fill(seconds, text, layout)
    day_first, month_first = _fill(seconds, text, "%d %m %Y"), _fill(seconds, text, "%m %d %Y")
    failures = np.isnan(day_first).sum(), np.isnan(month_first).sum()
    if failures == (0, 0):
        table.refuse(
            column.spread(day_first != month_first) == 1,
            name,
            "could have the day or the month first",
            'Give the model the form, as in dates = "%d/%m/%Y" or dates = "%m/%d/%Y".',
        )
    return day_first if failures[0] <= failures[1] else month_first


def _fill(seconds: NDArray, text: pd.Index, layout: str) -> NDArray:
    seconds = seconds.copy()
    for clock in _CLOCKS if text.str.contains(":").any() else _CLOCKS[:1]:
        unread = np.isnan(seconds)
        seconds[unread] = _parse(text[unread], layout + clock)
    return seconds


def _parse(text: pd.Index, layout: str) -> NDArray[np.float64]:
    # pandas reads these two words as the present moment, whatever the format.
    text = text.where(~text.isin(("now", "today")))
    dates = pd.to_datetime(text, format=layout, errors="coerce", utc=True).tz_localize(None)
    return (dates.as_unit("us").to_numpy() - np.datetime64(0, "us")) / np.timedelta64(1, "s")

"""What the user's tables say of each subject."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd


@dataclass
class Person:
    """A subject's rows of the subjects table, and for each outcome the visits that measured it."""

    periods: list[dict[str, Any]]
    visits: dict[str, dict[str, np.ndarray]]

    @property
    def row(self) -> dict[str, Any]:
        return self.periods[-1]


class History(NamedTuple):
    """Free of every event from ``entry`` to ``left``; then ``event``, if any, by ``right``."""

    entry: float
    left: float
    right: float
    event: Any


def measured(outcome: Any, visits: pd.DataFrame) -> pd.DataFrame:
    """The visits at which an outcome was recorded, in order."""
    return visits[visits[outcome.response].notna()].sort_values(["id", "t"])


def read_people(model: Any, visits: pd.DataFrame, subjects: pd.DataFrame) -> list[Person]:
    """Everyone, in the order of their ids. Start-stop rows must be in order of time."""
    tables = {
        outcome.name: {name: rows.to_numpy() for name, rows in measured(outcome, visits).items()}
        for outcome in model.outcomes
    }
    rows: dict[int, list] = {}
    for row in subjects.sort_values("id", kind="stable").to_dict("records"):
        rows.setdefault(row["id"], []).append(row)
    return [
        Person(periods, {name: _own(table, who) for name, table in tables.items()})
        for who, periods in rows.items()
    ]


def _own(table: dict[str, np.ndarray], who: int) -> dict[str, np.ndarray]:
    return {name: values[table["id"] == who] for name, values in table.items()}


def planned(event: Any, time: float) -> float:
    """The time that a visit counts as."""
    if event.window is None:
        return time
    nearest = min(event.schedule, key=lambda due: abs(due - time))
    return nearest if abs(nearest - time) <= event.window else time


def competing(model: Any, event: Any) -> list[Any]:
    """The events that share an event's follow-up, itself included."""
    return [other for other in model.events if other.schedule == event.schedule]


def history(model: Any, event: Any, person: Person) -> History:
    """What is known of an event and of those that compete with it."""
    row = person.row
    happened = next((e for e in competing(model, event) if _matches(e, row)), None)
    if event.schedule is None:
        first = event.start or event.entry
        entry, time = person.periods[0][first] if first else 0.0, row[event.time]
        if happened and event.after and row[event.after] < time:
            return History(entry, max(row[event.after], entry), time, happened)
        return History(entry, time, time, happened)

    entry, end = event.schedule[0], event.schedule[-1]
    last = max([entry] + [planned(event, t) for own in person.visits.values() for t in own["t"]])
    if last >= end:
        return History(entry, end, end, None)
    due = min(time for time in event.schedule if time > last)
    if event.censor and row[event.censor] < due:
        happened = None
    for timed in (other for other in model.events if other.schedule is None):
        known = history(model, timed, person)
        if known.right < due or (known.event and known.right == due):
            happened = None
    return History(entry, last, due if happened else last, happened)


def _matches(event: Any, row: dict[str, Any]) -> bool:
    return event.status is None or row[event.status] in (event.codes or [1])

"""Follow-up for events whose times are recorded."""

from collections import Counter

import numpy as np
from numpy.typing import NDArray

from jm_bayes.spec import Event
from jm_bayes.tables.causes import find_causes, read_status, require_cases
from jm_bayes.tables.column import Column, later, spell
from jm_bayes.tables.joined import Joined, Reader
from jm_bayes.tables.periods import Spans
from jm_bayes.tables.study import FollowUp

_ONE_ROW = "A subject has one value of it. For start-stop rows, name their 'start' column."


def read_timed(
    data: Joined, events: tuple[Event, ...], spans: Spans | None, last_visit: NDArray[np.float64]
) -> tuple[FollowUp, dict[str, int]]:
    """Read a group of competing events, and check it against each subject's last visit.

    If the events have codes, the subjects who are censored are counted by their status.
    """
    event = events[0]
    assert event.time is not None
    subject = np.arange(len(data)) if spans is None else spans.subject
    last = np.ones(len(data), dtype=bool) if spans is None else spans.last

    def records(name: str, read: Reader) -> Column:
        if spans is None or spans.rows is None:
            return data.constant(name, read, _ONE_ROW)
        return spans.values(name, read(spans.rows, name))

    def required(name: str) -> NDArray[np.float64]:
        times = records(name, data.times).values[last]
        data.refuse(np.isnan(times), f"{data.source(name)} is missing", "Every subject needs one.")
        data.refuse(
            times < 0,
            f"{data.source(name)} is negative",
            "Times count from time zero, at or before the start of everyone's risk.",
        )
        return times

    time, source = required(event.time), data.source(event.time)
    entry = np.zeros(len(data)) if event.entry is None else required(event.entry)
    cause = find_causes(
        data, events, lambda name: records(name, read_status), subject, np.ones_like(last)
    )
    if spans is not None:
        entry = spans.start[spans.first]
        data.refuse(
            np.bincount(subject[(cause >= 0) & ~last], minlength=len(data)) > 0,
            f"{event.status!r} marks an event before the last start-stop row",
            "The status of a row says what happened at the end of that row's period.",
        )
    cause = cause[last]
    require_cases(events, cause)
    happened = cause >= 0

    data.refuse(later(entry, time), f"{source} is before the entry time")
    data.refuse(
        happened & ~later(time, entry),
        f"{source} puts the event at {'entry' if entry.any() else 'time zero'}",
        "An event needs some time at risk. Give it a slightly later time, such as half a day, "
        "or leave the subject out.",
    )
    data.refuse(
        later(last_visit, time),
        f"{data.spec.time!r} in the visits table has visits after the event or censoring time "
        f"({source})",
        "Check that both have the same unit and time zero, or remove those visits.",
    )
    left = time = np.maximum(time, entry)
    if event.after is not None:
        after, source = records(event.after, data.times).values[last], data.source(event.after)
        data.refuse(after < 0, f"{source} is negative", "Zero means left-censored.")
        data.refuse(later(after, time), f"{source} is later than {event.time!r}")
        left = np.where(happened & later(time, after), np.maximum(after, entry), time)
    censored: dict[str, int] = {}
    if event.codes is not None and event.status is not None:
        status = records(event.status, read_status).take(np.flatnonzero(last)[~happened])
        censored = dict(Counter(map(spell, status.array())).most_common())
    right = np.where(happened, time, np.inf)
    return FollowUp(entry, left, right, cause, np.full(len(data), np.inf)), censored

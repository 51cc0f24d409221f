"""Which of several competing events a status stands for."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec import Event
from jm_bayes.tables.column import Column, fold
from jm_bayes.tables.joined import Joined, Rows


def read_status(rows: Rows, name: str) -> Column:
    """A status column, in which letter case and the spelling of numbers do not count."""
    return rows.table.column(name).folded()


def find_causes(
    data: Joined,
    events: tuple[Event, ...],
    status_of: Callable[[str], Column],
    subject: NDArray[np.int64],
    asked: NDArray[np.bool_],
) -> NDArray[np.int64]:
    """Each record's event, or -1. Only the ``asked`` records can have one."""

    def refuse(records: NDArray[np.bool_], fault: str, advice: str) -> None:
        data.refuse(np.bincount(subject[records], minlength=len(data)) > 0, fault, advice)

    known = {fold(code) for event in data.spec.events for code in event.codes or ()}
    cause = np.full(len(subject), -1)
    for place, event in enumerate(events):
        cases = asked
        if event.status is not None:
            status, source = status_of(event.status), data.source(event.status)
            if event.schedule is None or event.codes is None:
                blank = status.missing & asked & (status.lookup(event.codes or ()) < 0)
                refuse(blank, f"{source} is missing", "Say what happened, or leave them out.")
            cases = asked & _matches(event, status, source, known)
        refuse(
            cases & (cause >= 0),
            f"The event {event.name!r} and one that competes with it both happen",
            "Give each event its own 'codes' of the 'status'.",
        )
        cause[cases] = place
    return cause


def require_cases(events: tuple[Event, ...], cause: NDArray[np.int64]) -> None:
    """Refuse an event that nobody has."""
    for place, event in enumerate(events):
        if not (cause == place).any():
            keys = f"{event.status!r} and 'codes'" if event.schedule is None else "its 'schedule'"
            raise InputError(
                f"There are no events: no subject has {event.name!r}, so its hazard cannot be "
                f"estimated. Check {keys}, or take the event out of the model."
            )


def _matches(event: Event, status: Column, source: str, known: set[str]) -> NDArray[np.bool_]:
    if event.codes is None:
        found = status.lookup((0, 1))
        if ((found < 0) & ~status.missing).any():
            raise InputError(
                f"{source} is not 0/1 or true/false: it has {first_few(status.distinct(), 12)}. "
                f"List in 'codes' the values that mean {event.name!r}."
            )
        return found == 1
    coded = {fold(code) for code in event.codes}
    for value in status.distinct():
        if value not in known and any(_is_slip(value, code) for code in coded - {""}):
            raise InputError(
                f"{source} has the value {value!r}, which is nearly a code of {event.name!r}. "
                "Correct it, or add it to 'codes'."
            )
    for code in event.codes:
        if (status.lookup([code]) < 0).all():
            raise InputError(
                f"The code {code!r} of {event.name!r} matches nothing in {source}. "
                + suggest(code, status.distinct())
            )
    return status.lookup(event.codes) >= 0


def _is_slip(value: str, code: str) -> bool:
    """Whether a value is a code with stray punctuation, or a word one keystroke from it."""
    if fold(value.strip(".,;:!?*'\"")) == code:
        return True
    if not (value + code).isalpha() or len(code) < 4:
        return False
    # Codes such as "causeA" and "causeB" differ on purpose.
    return value[:-1] != code[:-1] and bool(_shortened(value) & _shortened(code))


def _shortened(word: str) -> set[str]:
    return {word[:k] + word[k + 1 :] for k in range(len(word) + 1)}

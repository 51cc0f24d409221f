"""The errors and warnings that jm_bayes raises, and the wording they share."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The model, the data or an argument cannot be used. The message says how to mend it."""


class ConvergenceWarning(UserWarning):
    """A fit or an approximation has not reached the accuracy that its results imply."""


class ExtrapolationWarning(UserWarning):
    """A result was asked for at a time that the data do not cover."""


def suggest(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or lists them when none is near."""
    names = {str(item).casefold(): str(item) for item in known}
    near = get_close_matches(str(name).casefold(), names, n=1)
    if near:
        return f"Did you mean {names[near[0]]!r}?"
    return f"Choose from {first_few(names.values(), 12)}." if names else "There are none."


def first_few(items: Iterable[object], most: int = 5) -> str:
    """The first distinct items, and how many more there are."""
    distinct = list(dict.fromkeys(str(item) for item in items))
    shown = ", ".join(distinct[:most])
    return shown if len(distinct) <= most else f"{shown} and {len(distinct) - most} more"

"""Matching the model's column names to a table's, and finding the row that holds them."""

import re
import unicodedata
from collections.abc import Collection, Iterable, Sequence

from jm_bayes.errors import InputError

HEADER_ROWS = 100


def simplify(name: object) -> str:
    """A name without its letter case, its accents, or its choice of space, dot or underscore."""
    letters = unicodedata.normalize("NFKD", str(name)).casefold()
    bare = "".join(c for c in letters if unicodedata.category(c) not in ("Mn", "Cf"))
    return re.sub(r"[\s._-]+", " ", bare).strip()


def locate(names: Collection[str], header: Sequence[str], table: str) -> dict[str, int]:
    """The position in ``header`` of each name that is there. An exact spelling wins."""
    # A column that one name spells exactly is not offered to another: "time" and "Time" differ.
    spare = [None if title in names else simplify(title) for title in header]
    places: dict[str, int] = {}
    for name in names:
        found = [place for place, title in enumerate(header) if title == name]
        if not found:
            simple = simplify(name)
            found = [place for place, title in enumerate(spare) if title == simple]
        if len(found) > 1:
            titles = " and ".join(repr(header[place]) for place in found)
            raise InputError(
                f"The {table} has {len(found)} columns that could be {name!r}: {titles}. "
                "Rename or remove all but one."
            )
        if found and found[0] in places.values():
            other = next(key for key, place in places.items() if place == found[0])
            raise InputError(
                f"The column {header[found[0]]!r} of the {table} could be {other!r} or {name!r}. "
                "Spell it in the model as it is in the table."
            )
        if found:
            places[name] = found[0]
    return places


def find_header(rows: Sequence[Sequence[object]], names: Iterable[str]) -> tuple[int, int]:
    """The position of the header among a file's first rows, and how many names it holds.

    It is the row with most of the names. Where none has any, it is the first that is nearly full.
    """
    wanted = {simplify(name) for name in names}
    filled = [[simplify(cell) for cell in row if str(cell).strip()] for row in rows]
    scores = [(len(wanted.intersection(row)), len(row)) for row in filled]
    best = max(scores, default=(0, 0))
    if best[0]:
        return scores.index(best), best[0]
    return next((place for place, row in enumerate(filled) if 2 * len(row) > best[1]), 0), 0

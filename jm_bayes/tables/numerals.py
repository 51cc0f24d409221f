"""Numbers as people write them: decimal commas, grouped thousands, and what is ambiguous."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from numpy.typing import NDArray

PLAIN = r"[+-]?(?:(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?|[iI]nf)"

_SPACED = r"[+-]?[1-9][0-9]{0,2}(?:[ '][0-9]{3})+(?:\.[0-9]*)?"
_GROUPED = r"[+-]?[1-9][0-9]{0,2}(?:,[0-9]{3})+(?:\.[0-9]*)?"
_EITHER = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_DECIMAL_COMMA = r"\s*-?(?:[0-9]+,(?:[0-9]{1,2}|[0-9]{4,})|0,[0-9]+)\s*"
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2009\u2019", "--   '")
_SWAP = str.maketrans(".,", ",.")


def parse(
    labels: pd.Index, commas_elsewhere: Callable[[], bool]
) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """The number that each label spells, or NaN, and which labels could be read in two ways.

    The mark in ``1,234`` or ``1.234`` is settled by the column's other labels, and failing
    that by whether the rest of the table has decimal commas.
    """
    if len(labels) and labels.str.lower().isin(("true", "false")).all():
        return np.asarray(labels.str.lower() == "true", dtype=float), np.zeros(len(labels), bool)
    either, plain = _match(labels, _EITHER), _match(labels, PLAIN)
    if plain.all():
        settled = not either.any() or (~either & labels.str.contains(".", regex=False)).any()
        return _cast(labels, plain), either & (not settled and commas_elsewhere())
    if not labels.str.contains("[0-9]").any():
        return np.full(len(labels), np.nan), either

    text = labels.str.translate(_TYPOGRAPHY)
    swapped = text.str.translate(_SWAP)
    either = _match(text, _EITHER)
    point, comma = _with_point(text), _with_point(swapped)
    for_point = (np.isnan(comma) & ~np.isnan(point)).sum()
    for_comma = (np.isnan(point) & ~np.isnan(comma)).sum()
    if for_comma > for_point or (either.any() and not for_point and commas_elsewhere()):
        text, point = swapped, comma
    grouped = _match(text, _GROUPED)
    # One "1,234" among decimal points may be a slip, unless a "1,234.5" shows the habit.
    return point, either & grouped & ~(grouped & ~either).any()


def has_decimal_commas(frame: pd.DataFrame) -> bool:
    """Whether the first rows of a table hold a number that can only have a decimal comma."""
    cells = [cell for cell in frame.head(200).to_numpy().ravel() if isinstance(cell, str)]
    return bool(_match(pd.Index(cells, dtype="str"), _DECIMAL_COMMA).any())


def _with_point(text: pd.Index) -> NDArray[np.float64]:
    valid = _match(text, f"{PLAIN}|{_SPACED}|{_GROUPED}")
    return _cast(text.str.replace("[, ']", "", regex=True), valid)


def _match(text: pd.Index, pattern: str) -> NDArray[np.bool_]:
    return np.asarray(text.str.fullmatch(f"(?:{pattern})"), dtype=bool)


def _cast(text: pd.Index, valid: NDArray[np.bool_]) -> NDArray[np.float64]:
    numbers = np.full(len(text), np.nan)
    numbers[valid] = text[valid].astype("float64[pyarrow]").to_numpy(dtype=float)
    return numbers + 0.0

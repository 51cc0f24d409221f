"""Subject ids: reading them as the user wrote them, and joining the tables by them."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few
from jm_bayes.tables.column import Column
from jm_bayes.tables.table import Table

MAX_SUBJECTS = 5_000_000

_WHOLE = r"(?:0|-?[1-9][0-9]{0,17})"
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")
_ROUNDED = "has lost digits by being stored as a number", "Store the ids as text."


def read_ids(table: Table, name: str) -> tuple[pd.Index, NDArray[np.int64]]:
    """The distinct ids, sorted, and each row's position in them: -1 for an empty row."""
    cells = table.cells(name)
    if cells.dtype.kind == "f":
        sizes = np.abs(cells.to_numpy(dtype=float, na_value=np.nan))
        exact = 2.0 ** (53 if cells.dtype.itemsize == 8 else 24)  # type: ignore[union-attr]
        table.refuse(sizes > exact, name, *_ROUNDED)
        if not (sizes % 1 > 0).any():
            cells = cells.astype("Int64")
    if cells.dtype.kind == "i":
        codes, ids = pd.factorize(cells, sort=True)
        ids = ids.astype(np.int64)
    else:
        ids, codes = _from_text(table, name, Column.text(cells))
    if len(ids) > MAX_SUBJECTS:
        raise InputError(
            f"The {table.name} has {len(ids):,} subjects, and the limit is {MAX_SUBJECTS:,}."
        )
    if (codes < 0).any():
        unnamed = table.take(codes < 0)
        unnamed.refuse(~unnamed.blank(), name, "is empty", "Every row needs its subject's id.")
    return ids, codes


def _from_text(table: Table, name: str, column: Column) -> tuple[pd.Index, NDArray[np.int64]]:
    labels = column.labels
    assert labels is not None
    if labels.str.fullmatch(_WHOLE + r"(?:[.,]00?)?").all():
        whole = labels.str.replace(r"[.,]0+$", "", regex=True).astype("int64[pyarrow]")
        places, ids = pd.factorize(whole.astype(np.int64), sort=True)
        return ids, np.append(places, -1)[column.codes]
    table.refuse(
        column.spread(labels.str.lower().isin(_SUMMARIES)) == 1,
        name,
        "marks a summary, not a subject",
        "Remove the row.",
    )
    rounded = labels.str.fullmatch(r"[0-9][.,][0-9]+E\+[0-9]+")
    table.refuse(column.spread(rounded) == 1, name, *_ROUNDED)
    table.refuse(
        column.spread(labels.str.lower().duplicated(keep=False)) == 1,
        name,
        "has ids that differ only in letter case",
        "Spell each subject's id in one way, and different subjects' differently.",
    )
    return labels, column.codes


def join(visits: pd.Index, subjects: pd.Index) -> tuple[pd.Index, NDArray, NDArray]:
    """The subjects' ids in order, and the position there of each table's ids: -1 if unknown."""
    if visits.dtype.kind == "i" and subjects.dtype.kind != "i":
        visits = _spell_like(visits, subjects)
    elif subjects.dtype.kind == "i" and visits.dtype.kind != "i":
        subjects = _spell_like(subjects, visits)
    ids = subjects.sort_values()
    return ids, ids.get_indexer(visits), ids.get_indexer(subjects)


def _spell_like(numbers: pd.Index, text: pd.Index) -> pd.Index:
    """Whole-number ids as the other table spells them, leading zeros included."""
    plain = numbers.astype("str")
    bare = text.str.replace(r"^0+([0-9]+)$", r"\1", regex=True)
    text, bare = text[bare.isin(plain)], bare[bare.isin(plain)]
    if not bare.is_unique:
        raise InputError(
            "The ids are numbers in one table and text in the other, where "
            f"{first_few(map(repr, text[bare.duplicated(keep=False)]))} are the same numbers. "
            "Store the ids as text in both."
        )
    spelt = text.array.take(bare.get_indexer(plain), allow_fill=True)
    return pd.Index(spelt).where(~spelt.isna(), plain)

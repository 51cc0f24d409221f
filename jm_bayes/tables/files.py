"""Reading a table from a file, by the library that suits its format."""

from collections.abc import Collection
from importlib import import_module
from os import PathLike
from pathlib import Path
from types import ModuleType

import pandas as pd

from jm_bayes.errors import InputError, first_few
from jm_bayes.tables.names import HEADER_ROWS, find_header

MAX_BYTES = 4 * 10**9

_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_STATISTICAL = {
    ".xpt": "read_xport",
    ".sas7bdat": "read_sas7bdat",
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
}


def read_cells(file: str | PathLike[str], names: Collection[str]) -> pd.DataFrame:
    """A file's cells as they are stored, indexed by their row in it, counted from 1.

    ``names`` are columns to expect, by which the header row and the sheet are found.
    """
    path = Path(file).expanduser()
    try:
        size = path.stat().st_size
        if size > MAX_BYTES:
            raise InputError(
                f"{path} holds {size / 1e9:.1f} GB, and the limit is {MAX_BYTES / 1e9:.0f} GB. "
                "Save only the model's columns, or use Parquet."
            )
        if not size and path.is_file():
            raise InputError(f"{path} is empty.")
        return _read(path, names)
    except InputError, MemoryError:
        raise
    except Exception as error:  # Each library has its own errors for a damaged file.
        raise InputError(
            f"Cannot read {path}: {getattr(error, 'strerror', '') or error}."
        ) from None


def _read(path: Path, names: Collection[str]) -> pd.DataFrame:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOKS:
        return _read_workbook(path, names)
    if suffix in _STATISTICAL:
        reader = getattr(_extra("pyreadstat", path), _STATISTICAL[suffix])
        # Without its value labels, a factor would pass for a number.
        options = {} if suffix in (".xpt", ".sas7bdat") else {"apply_value_formats": True}
        frame = reader(str(path), **options)[0]
    elif suffix in (".parquet", ".pq"):
        frame = with_index(pd.read_parquet(path, dtype_backend="numpy_nullable"))
    else:
        from jm_bayes.tables.delimited import read_delimited

        return read_delimited(path, names)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def with_index(frame: pd.DataFrame) -> pd.DataFrame:
    """The frame with the named levels of its index as columns."""
    levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
    return frame.reset_index(levels) if levels else frame


def _read_workbook(path: Path, names: Collection[str]) -> pd.DataFrame:
    calamine = _extra("python_calamine", path)
    book = {}
    with calamine.CalamineWorkbook.from_path(path) as workbook:
        for title in workbook.sheet_names:
            sheet = workbook.get_sheet_by_name(title, load_merged_cells=False)
            book[title] = [
                [cell.value if isinstance(cell, calamine.CellError) else cell for cell in row]
                for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
            ]
    headers = {
        title: find_header(rows[:HEADER_ROWS], names) for title, rows in book.items() if rows
    }
    if not headers:
        raise InputError(f"{path} is empty.")
    best = max(score for _, score in headers.values())
    titles = [title for title, (_, score) in headers.items() if score == best]
    if len(titles) > 1:
        raise InputError(
            f"The sheets {first_few(map(repr, titles))} of {path} suit the model equally. "
            "Save the one you mean as a file of its own."
        )
    rows, place = book[titles[0]], headers[titles[0]][0]
    numbers = pd.RangeIndex(place + 2, len(rows) + 1)
    return pd.DataFrame(rows[place + 1 :], index=numbers, columns=rows[place], dtype=object)


def _extra(module: str, path: Path) -> ModuleType:
    try:
        return import_module(module)
    except ImportError:
        raise InputError(
            f"Reading {path.suffix} files needs the 'files' extra. "
            'In a clone of jm_bayes, run: pip install ".[files]"'
        ) from None

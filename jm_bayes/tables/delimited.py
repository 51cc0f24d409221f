"""Reading CSV, TSV and their like into cells of text."""

import csv
import io
from collections.abc import Collection, Iterator
from itertools import batched, chain, islice
from pathlib import Path

import chardet
import clevercsv
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.tables.names import HEADER_ROWS, find_header

_SAMPLE = 20_000  # characters shown to the dialect detector


def read_delimited(path: Path, names: Collection[str]) -> pd.DataFrame:
    """The cells below the header, indexed by their row in the file, counted from 1."""
    raw = path.read_bytes()
    encoding = chardet.detect(raw, max_bytes=len(raw))["encoding"]
    if encoding is None:
        raise InputError(f"{path} is not text, and its name does not end as a known format's does.")
    stream = io.TextIOWrapper(io.BytesIO(raw), encoding=encoding)
    dialect = clevercsv.Sniffer().sniff("".join(stream.readlines(_SAMPLE)), list(",;\t| "))
    delimiter = dialect.delimiter if dialect and dialect.delimiter else ","
    stream.seek(0)

    rows = _rows(stream, delimiter, path)
    top = list(islice(rows, HEADER_ROWS))
    place, _ = find_header(top, names)
    header = top[place]
    if delimiter != "," and _has_row_names(header, top[place + 1 :]):
        header = ["", *header]
    frames, line = [pd.DataFrame(columns=range(len(header)), dtype="str")], place + 2
    for batch in batched(chain(top[place + 1 :], rows), 20_000, strict=False):
        cells = [
            row if len(row) == len(header) else _fit(row, header, f"Row {number} of {path}")
            for number, row in enumerate(batch, line)
        ]
        frames.append(pd.DataFrame(cells, dtype="str"))
        line += len(batch)
    frame = pd.concat(frames)
    return frame.set_axis(header, axis=1).set_axis(pd.RangeIndex(place + 2, line))


def _rows(stream: io.TextIOWrapper, delimiter: str, path: Path) -> Iterator[list[str]]:
    reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True)
    line = 0
    try:
        for row in reader:
            # A stray quote swallows the rows that follow it into one cell.
            if reader.line_num > line + 1 and any(
                "\n" in cell and cell.count(delimiter) >= max(len(row) - 1, 1) for cell in row
            ):
                raise csv.Error("a quoted cell runs over other rows")
            line = reader.line_num
            yield row
    except csv.Error as error:
        raise InputError(
            f"Cannot read line {line + 1} of {path}: {error}. Look for a quote that is not closed."
        ) from None


def _has_row_names(header: list[str], rows: list[list[str]]) -> bool:
    """Whether each row starts with a name that has no title, as R's ``write.table`` leaves it."""
    rows = [row for row in rows if row]
    return (
        all(len(row) == len(header) + 1 for row in rows)
        and any(row[-1].strip() for row in rows)
        and len({row[0] for row in rows}) == len(rows)
    )


def _fit(row: list[str], header: list[str], where: str) -> list[str]:
    """A row cut or padded to the header's width, provided that no cell can have moved."""
    width = len(header)
    spare = row[width:] if len(row) > width else header[len(row) :]
    if "".join(row).strip() and "".join(spare).strip():
        advice = (
            "Put quotes round a value that holds the separator, such as a decimal comma."
            if len(row) > width
            else "Remove it if it is a note, or give it every cell. The file may be cut short."
        )
        raise InputError(
            f"{where}, which starts {row[0][:40]!r}, has {len(row)} cells, "
            f"but the header has {width}. {advice}"
        )
    return (row + [""] * width)[:width]

"""Tables on standard output and in files."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jm_bayes.errors import InputError

if TYPE_CHECKING:
    import pandas as pd

type Format = Literal["table", "csv", "json"]

_PICTURES = (".png", ".pdf", ".svg", ".eps", ".jpg", ".jpeg", ".tif", ".tiff", ".webp")


def show(table: pd.DataFrame, format: Format) -> None:
    """Print a table. Only ``table`` rounds."""
    if format == "csv":
        sys.stdout.write(_csv(table))
    elif format == "json":
        finite = table.replace([float("inf"), -float("inf")], None)
        rows = finite.astype(object).where(finite.notna(), None).to_dict("records")
        print(json.dumps(rows, indent=1))
    else:
        from jm_bayes.posterior.printing import text_table

        print(text_table(table))


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table, replacing any file only once the new one is whole."""
    from jm_bayes.results.files import replacing

    with replacing(path) as draft:
        draft.write_text(_csv(table), encoding="utf-8")


def check_picture(path: Path) -> None:
    """Refuse a picture that could not be written, before any long work."""
    from jm_bayes.results.files import check_writable

    if path.suffix.lower() not in _PICTURES:
        raise InputError(f"Cannot write a picture as {path.name}. End it in .png, .pdf or .svg.")
    check_writable(path)


def write_figure(axes: Any, path: Path) -> None:
    """Write the figure that holds some Axes, in the format of the path's ending."""
    from jm_bayes.results.files import replacing

    figure = axes.figure if hasattr(axes, "figure") else axes.flat[0].figure
    with replacing(path) as draft:
        figure.savefig(draft, dpi=150, bbox_inches="tight")


def _csv(table: pd.DataFrame) -> str:
    text = table.select_dtypes(exclude=["number", "bool"]).columns
    safe = table.assign(**{name: table[name].map(_as_text) for name in text})
    return safe.rename(columns=_as_text).to_csv(index=False, lineterminator="\n")


def _as_text(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    runs = isinstance(value, str) and value.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{value}" if runs else value

"""What a page is made of. Text is escaped when the page is written, unless it is ``Markup``."""

import warnings
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import pandas as pd
from markupsafe import Markup

from jm_bayes.errors import ConvergenceWarning, ExtrapolationWarning, InputError
from jm_bayes.posterior.printing import rounded


class Heading(NamedTuple):
    """The title of a part of a section."""

    text: str


class Text(NamedTuple):
    """A paragraph."""

    text: str
    tone: Literal["plain", "ok", "warning", "omitted"] = "plain"


class Facts(NamedTuple):
    """Short statements, each beside its label."""

    items: Sequence[tuple[str, str]]


class Equations(NamedTuple):
    """Lines of a left side, a relation, a right side and a remark."""

    lines: Sequence[tuple[str, str, str, str]]


class Figure(NamedTuple):
    """A picture, as a ``data:`` address."""

    source: str
    caption: str
    wide: bool


class Table(NamedTuple):
    """Columns of text. ``numeric`` ones are set to the right."""

    caption: str
    headers: Sequence[str]
    rows: Sequence[Sequence[Any]]
    numeric: Sequence[bool]


type Block = Heading | Text | Facts | Equations | Figure | Table

_HEADERS = {
    "estimate": "Estimate",
    "sd": "SD",
    "lower": "95% interval",
    "ess_bulk": "Bulk ESS",
    "ess_tail": "Tail ESS",
    "r_hat": "R-hat",
}


def numbers(caption: str, frame: pd.DataFrame, labels: dict[str, str]) -> Table:
    """A result's columns that ``labels`` names, then its estimates, rounded and with intervals."""
    headers = labels | {key: text for key, text in _HEADERS.items() if key not in labels}
    frame = frame.reset_index(drop=True)
    text = rounded(frame.select_dtypes("number")).replace("^-", "\N{MINUS SIGN}", regex=True)
    if "lower" in text:
        text["lower"] = (text["lower"] + " to " + text["upper"]).replace(" to ", "")
    shown = [key for key in headers if key in frame and frame[key].notna().any()]
    columns = [(text if key in text else frame)[key].tolist() for key in shown]
    rows = list(zip(*columns, strict=True))
    return Table(caption, [headers[k] for k in shown], rows, [k not in labels for k in shown])


def label(value: object) -> str:
    """A level or a time, as the user would write it."""
    return f"{value:g}" if isinstance(value, float) else str(value)


def listed(values: Iterable[object], last: str = "and") -> str:
    """Some names or numbers, as in a sentence."""
    *others, final = map(label, values)
    return f"{', '.join(others)} {last} {final}" if others else final


def code(text: object) -> Markup:
    """The user's own name or formula."""
    return Markup("<code>{}</code>").format(text)


def attempt(blocks: Iterable[Block]) -> list[Block]:
    """Run a generator of blocks. Its warnings, and the reason if it is refused, join the page."""
    made: list[Block] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.simplefilter("always", ExtrapolationWarning)
        try:
            made.extend(blocks)
        except InputError as error:
            made.append(Text(str(error), "omitted"))
    for warning in {str(item.message): item for item in caught}.values():
        if issubclass(warning.category, ConvergenceWarning | ExtrapolationWarning):
            made.append(Text(str(warning.message), "warning"))
        else:
            warnings.warn_explicit(
                warning.message, warning.category, warning.filename, warning.lineno
            )
    return made

"""The value of an elementwise expression, found by walking its tree."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec.syntax import Call, Column, Node, write

# A DataFrame, or any mapping from names to columns of one length.
type Frame = Any


@dataclass(frozen=True)
class Text:
    """Text values as positions in ``levels``. A missing value is -1; a level may be unused."""

    codes: NDArray
    levels: tuple[str, ...]

    def lookup(self, table: Iterable[Any], missing: Any, dtype: type = float) -> NDArray:
        """Each value's entry in a table that has one for each level."""
        return np.array([*table, missing], dtype=dtype)[self.codes]

    def used(self) -> list[str]:
        """The levels that occur."""
        counts = np.bincount(np.ravel(self.codes).astype(np.intp) + 1)[1:]
        return [self.levels[code] for code in np.flatnonzero(counts)]


type Values = NDArray | np.float64 | Text


def level_name(value: object) -> str:
    """A value as the name of a level. Numbers that agree to 15 digits are one level, as in R."""
    return f"{value + 0.0:.15g}" if isinstance(value, int | float) else str(value)


def as_text(values: Values) -> Text:
    """Values as levels. A number that is not finite is missing."""
    if isinstance(values, Text):
        return values
    codes, distinct = _factorize(np.where(np.isfinite(values), values, np.nan).ravel())
    return Text(codes, tuple(map(level_name, distinct)))


def length(frame: Frame) -> int:
    """The number of rows."""
    return len(next(iter(frame.values()), ())) if isinstance(frame, Mapping) else len(frame)


def read(frame: Frame, name: str) -> Values:
    """One column, as float64 or as text."""
    if name not in frame:
        raise InputError(f"There is no column {name!r}. {suggest(name, frame)}")
    column = frame[name]
    if not hasattr(column, "dtype"):
        column = np.array(column, dtype=object)
    if column.dtype.kind in "biuf":
        return np.asarray(column, dtype=float)
    if column.dtype.name == "category":
        column = getattr(column, "array", column)
        codes, distinct = column.codes, column.categories.tolist()
    else:
        codes, distinct = _factorize(column)
    text = Text(codes, tuple(map(level_name, distinct)))
    if distinct and all(isinstance(value, int | float) for value in distinct):
        return text.lookup(distinct, np.nan)
    return text


def compute(node: Node, columns: Mapping[str, Values]) -> Values:
    """The value of a checked expression. One that reads no column gives a scalar."""
    with np.errstate(all="ignore"):
        return _compute(node, columns)


def numbers(values: Values, source: Node, user: str) -> NDArray | np.float64:
    """The values of ``source``, which ``user`` needs to be numbers."""
    if not isinstance(values, Text):
        return values
    if found := values.used():
        shown = first_few(map(repr, found), 3)
        raise InputError(f"{user} needs numbers, but {write(source)} is text: {shown}.")
    return values.lookup([np.nan] * len(values.levels), np.nan)


def _factorize(values: Any) -> tuple[NDArray, list]:
    import pandas as pd  # slow to import, and checking a model does not need it

    codes, distinct = pd.factorize(values)
    return codes, distinct.tolist()


def _compute(node: Node, columns: Mapping[str, Values]) -> Values:
    if isinstance(node, Column):
        return columns[node.name]
    if isinstance(node, str):
        return Text(np.array(0), (node,))
    if not isinstance(node, Call):
        return np.float64(node)
    if node.function == "%in%":
        return _among(node, columns)
    values = [_compute(argument, columns) for argument in node.arguments]
    if any(isinstance(value, Text) for value in values):
        return _with_text(node, values)
    return ELEMENTWISE[node.function][0](*values)


def _with_text(node: Call, values: list[Values]) -> Values:
    match node.function, values:
        case "I" | "(", [text]:
            return text
        case "==", [left, right]:
            return _equal(node, left, right)
        case "!=", [left, right]:
            return 1 - _equal(node, left, right)
        case "ifelse", [test, Text() as yes, Text() as no] if not isinstance(test, Text):
            levels, codes = _common_codes(yes, no)
            return Text(np.nan_to_num(_ifelse(test, *codes), nan=-1).astype(np.intp), levels)
    given = zip(values, node.arguments, strict=True)
    return ELEMENTWISE[node.function][0](*(numbers(*pair, write(node)) for pair in given))


def _common_codes(*texts: Text) -> tuple[tuple[str, ...], list[NDArray]]:
    levels = tuple(dict.fromkeys(level for text in texts for level in text.levels))
    code = {level: position for position, level in enumerate(levels)}
    return levels, [text.lookup(map(code.get, text.levels), np.nan) for text in texts]


def _among(node: Call, columns: Mapping[str, Values]) -> Values:
    left, right = node.arguments
    items = right.arguments if isinstance(right, Call) and right.function == "c" else (right,)
    values = _compute(left, columns)
    found = [_equal(node, values, _compute(item, columns)) for item in items]
    return reduce(np.maximum, found)


def _equal(node: Call, left: Values, right: Values) -> NDArray:
    """One where the values are equal. Numbers and text can only meet where one is all missing."""
    if isinstance(left, Text) and isinstance(right, Text):
        return _logical(np.equal)(*_common_codes(left, right)[1])
    if not isinstance(left, Text) and not isinstance(right, Text):
        return _logical(np.equal)(left, right)
    text, number = (left, right) if isinstance(left, Text) else (right, left)
    assert isinstance(text, Text) and not isinstance(number, Text)
    if text.used() and not np.isnan(number).all():
        shown = first_few(map(repr, text.used()), 3)
        raise InputError(
            f"{write(node)} compares numbers with text ({shown}). Quote text, and only text."
        )
    return np.full(np.broadcast(text.codes, number).shape, np.nan)


def _logical(test: Callable) -> Callable:
    """A test whose result is 0 or 1, and NaN where an argument is."""

    def apply(*values: NDArray) -> NDArray:
        return np.where(reduce(np.logical_or, map(np.isnan, values)), np.nan, test(*values))[()]

    return apply


def _ifelse(test: Any, yes: NDArray, no: NDArray) -> NDArray:
    return np.where(np.isnan(test), np.nan, np.where(test != 0, yes, no))[()]


def _power(base: NDArray, exponent: NDArray) -> NDArray:
    if np.ndim(exponent) == 0 and abs(exponent) > 0:
        return base**exponent
    # NumPy has NaN ** 0 and 1 ** NaN equal to one.
    return np.where(np.isnan(base) | np.isnan(exponent), np.nan, base**exponent)[()]


# For each name: the function, and the fewest and most arguments.
ELEMENTWISE: dict[str, tuple[Callable, int, int]] = {
    "log": (lambda x, base=None: np.log(x) if base is None else np.log(x) / np.log(base), 1, 2),
    "log2": (np.log2, 1, 1),
    "log10": (np.log10, 1, 1),
    "log1p": (np.log1p, 1, 1),
    "exp": (np.exp, 1, 1),
    "sqrt": (np.sqrt, 1, 1),
    "abs": (np.abs, 1, 1),
    "pmin": (lambda *values: reduce(np.minimum, values), 2, 10),
    "pmax": (lambda *values: reduce(np.maximum, values), 2, 10),
    "ifelse": (_ifelse, 3, 3),
    "I": (lambda x: x, 1, 1),
    "as.numeric": (lambda x: x, 1, 1),
    "(": (lambda x: x, 1, 1),
    "+": (lambda x, y=None: x if y is None else x + y, 1, 2),
    "-": (lambda x, y=None: -x if y is None else x - y, 1, 2),
    "*": (np.multiply, 2, 2),
    "/": (np.divide, 2, 2),
    "^": (_power, 2, 2),
    "==": (_logical(np.equal), 2, 2),
    "!=": (_logical(np.not_equal), 2, 2),
    "<": (_logical(np.less), 2, 2),
    "<=": (_logical(np.less_equal), 2, 2),
    ">": (_logical(np.greater), 2, 2),
    ">=": (_logical(np.greater_equal), 2, 2),
    "&": (_logical(np.logical_and), 2, 2),
    "|": (_logical(np.logical_or), 2, 2),
    "!": (_logical(np.logical_not), 1, 1),
}

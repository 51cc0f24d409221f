"""The right side of a formula as a design matrix, encoded the same way for any data."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields
from functools import cache, cached_property
from itertools import combinations, product
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config

from jm_bayes.design.encodings import Encoding, Factor, Polynomial, Spline
from jm_bayes.design.smoothness import Pieces, crossings, pieces
from jm_bayes.errors import InputError
from jm_bayes.spec.expression import Frame, Text, Values, as_text, compute, length, numbers, read
from jm_bayes.spec.functions import SCALINGS, unpack
from jm_bayes.spec.syntax import Call, Column, Node, write
from jm_bayes.spec.terms import Terms, Variable, expand

MAX_COLUMNS = 2000

# Adjacent columns that multiply some variables. Each variable comes with the first of its own
# columns to take, which is 1 to leave out a reference level.
type Block = tuple[tuple[int, int], ...]


@with_config(ConfigDict(extra="forbid", allow_inf_nan=False))
@dataclass(frozen=True)
class Matrix:
    """A right side with all that it has learnt from data. Make one with ``Matrix.learn``.

    Attributes
    ----------
    rhs
        The terms, as written.
    intercept
        Whether the matrix may hold the intercept's column.
    text
        The data columns that held text.
    scalings
        For each use of ``scale`` or ``center``: its label, centre and divisor.
    encodings
        For each variable, its levels or basis; ``None`` for a plain number.
    """

    rhs: str
    intercept: bool
    text: tuple[str, ...]
    scalings: tuple[tuple[str, float, float], ...]
    encodings: tuple[Encoding | None, ...]

    def __post_init__(self) -> None:
        if not (self.intercept or self._terms.intercept):
            raise InputError(
                f"The intercept cannot be removed from {self.rhs!r}: the baseline or the cut "
                "points take its place here. Leave out the '0' or '- 1'."
            )
        kinds = [encoding.kind if encoding else "" for encoding in self.encodings]
        if len(kinds) != len(self._expressions) or any(
            kind not in ((item.encoding,) if item.encoding else ("", "factor"))
            for kind, item in zip(kinds, self._terms.variables, strict=True)
        ):
            raise InputError(f"The encodings do not match the formula {self.rhs!r}.")
        if sum(self._widths) > MAX_COLUMNS:
            raise InputError(
                f"{self.rhs!r} gives {sum(self._widths)} columns, and the most is {MAX_COLUMNS}."
            )
        for name, count in Counter(self.names).items():
            if count > 1:
                raise InputError(f"{self.rhs!r} gives two columns named {name!r}. Rename one.")

    @classmethod
    def learn(cls, rhs: str, frame: Frame, *, intercept: bool = True) -> Self:
        """Learn the levels, knots and scales of a formula.

        Parameters
        ----------
        rhs
            The terms, as in ``"ns(year, 2) * drug"``.
        frame
            The data. Text columns are factors, whose first level in sorted order is the reference.
        intercept
            If false, factors are coded as if there were an intercept, but its column is left out.
        """
        terms = expand(rhs)
        data = {name: read(frame, name) for name in terms.columns}
        scalings: dict[str, tuple[float, float]] = {}

        def scaling(call: Call, inner: Node) -> tuple[float, float]:
            x = _finite(compute(inner, data), call.arguments[0], write(call))
            return scalings.setdefault(write(call), _learn_scaling(call, x))

        encodings = tuple(
            _learn_encoding(item, compute(_unscale(item.expression, scaling), data))
            for item in terms.variables
        )
        text = tuple(name for name, values in data.items() if isinstance(values, Text))
        return cls(rhs, intercept, text, tuple((k, *v) for k, v in scalings.items()), encodings)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each column, such as ``"year:drug[placebo]"``."""
        return tuple(
            ":".join(reversed(labels)) or "Intercept"
            for block in self._blocks
            for labels in product(*(self._labels[i][first:] for i, first in reversed(block)))
        )

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The data columns that are read."""
        return tuple(self._terms.columns)

    @cached_property
    def factors(self) -> frozenset[str]:
        """The data columns that hold text, or are read inside a factor."""
        pairs = zip(self._terms.variables, self.encodings, strict=True)
        inside = (item.columns for item, encoding in pairs if isinstance(encoding, Factor))
        return frozenset(self.text).union(*inside)

    @cached_property
    def reads(self) -> tuple[frozenset[str], ...]:
        """For each column of the matrix, the data columns that it depends on."""
        return tuple(
            frozenset(name for i, _ in block for name in self._terms.variables[i].columns)
            for block, width in zip(self._blocks, self._widths, strict=True)
            for _ in range(width)
        )

    def evaluate(self, frame: Frame) -> NDArray[np.float64]:
        """The matrix for a DataFrame or a mapping of columns, shaped (row, name).

        Values that are not finite are returned as they are. An unseen level, or text in a column
        that held numbers, raises ``InputError``.
        """
        rows = length(frame)
        data = {name: read(frame, name) for name in self.columns}
        matrix = np.empty((rows, len(self.names)))
        if not rows:
            return matrix
        for name, values in data.items():
            if name in self.text:
                data[name] = as_text(values)
            elif isinstance(values, Text):
                data[name] = numbers(values, Column(name), "The fitted model")
        with np.errstate(all="ignore"):
            parts = [self._encode(i, data) for i in range(len(self.encodings))]
            start = 0
            for block, width in zip(self._blocks, self._widths, strict=True):
                columns, *others = [parts[i][:, first:] for i, first in block] or [np.ones((1, 1))]
                for other in others:
                    columns = (other[:, :, None] * columns[:, None, :]).reshape(rows, -1)
                matrix[:, start : start + width] = columns
                start += width
        return matrix

    def breaks(self, column: str) -> tuple[float, ...]:
        """The values of a data column at which the matrix may jump or bend, in order.

        They are the knots of splines and the switches of ``pmin``, ``pmax``, ``abs`` and
        comparisons, wherever the argument is piecewise linear in that column alone.
        """
        return tuple(sorted({value for part in self._pieces(column) for value in part.breaks}))

    def degree(self, column: str) -> int | None:
        """Between the breaks: 0 if constant in a data column, 1 if linear, otherwise ``None``."""
        parts = self._pieces(column)
        degree = max((sum(parts[i].degree for i in term) for term in self._terms.terms), default=0)
        return int(degree) if degree <= 1 else None

    def to_json(self) -> dict[str, Any]:
        """All that was learnt, as plain values."""
        return _adapter().dump_python(self, mode="json")

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> Matrix:
        """The inverse of ``to_json``. The formula is checked again."""
        try:
            return _adapter().validate_python(saved)
        except ValidationError as error:
            fault = error.errors()[0]
            reason = fault.get("ctx", {}).get("error", fault["msg"])
            raise InputError(f"A saved formula cannot be used: {reason}") from None

    def __reduce__(self) -> tuple[type, tuple]:
        return type(self), tuple(getattr(self, item.name) for item in fields(self))

    @cached_property
    def _terms(self) -> Terms:
        return expand(self.rhs)

    @cached_property
    def _expressions(self) -> list[Node]:
        scalings = {label: (centre, divisor) for label, centre, divisor in self.scalings}

        def scaling(call: Call, inner: Node) -> tuple[float, float]:
            if write(call) not in scalings:
                raise InputError(f"Nothing was learnt for {write(call)}.")
            return scalings[write(call)]

        return [_unscale(item.expression, scaling) for item in self._terms.variables]

    @cached_property
    def _labels(self) -> list[list[str]]:
        return [
            [item.label + suffix for suffix in (encoding.suffixes if encoding else [""])]
            for item, encoding in zip(self._terms.variables, self.encodings, strict=True)
        ]

    @cached_property
    def _blocks(self) -> list[Block]:
        factors = {i for i, encoding in enumerate(self.encodings) if isinstance(encoding, Factor)}
        return [block for block in _code(self._terms, factors) if block or self.intercept]

    @cached_property
    def _widths(self) -> list[int]:
        return [math.prod(len(self._labels[i]) - first for i, first in b) for b in self._blocks]

    def _encode(self, index: int, data: dict[str, Values]) -> NDArray:
        variable, encoding = self._terms.variables[index], self.encodings[index]
        values = compute(self._expressions[index], data)
        if isinstance(encoding, Factor):
            return encoding.encode(variable, values)
        x = np.asarray(numbers(values, variable.expression, variable.label))
        return encoding.basis(x) if encoding else x[:, None]

    def _pieces(self, column: str) -> list[Pieces]:
        return [
            _encoded_pieces(node, encoding, column)
            for node, encoding in zip(self._expressions, self.encodings, strict=True)
        ]


@cache
def _adapter() -> TypeAdapter[Matrix]:
    return TypeAdapter(Matrix)


def _code(terms: Terms, factors: set[int]) -> Iterator[Block]:
    """Code each term so that it adds only what the terms before it do not span.

    A term spans one piece for each subset of its factors, taken as contrasts. Two new pieces that
    differ by one factor join into a block with all that factor's levels.
    """
    spanned: set[tuple[int, ...]] = set()
    for term in ((),) * terms.intercept + terms.terms:
        own = [i for i in term if i in factors]
        blocks: dict[Block, None] = {}
        for absent in (c for n in range(len(own), -1, -1) for c in combinations(own, n)):
            piece = tuple(i for i in term if i not in absent)
            if piece not in spanned:
                spanned.add(piece)
                blocks[tuple((i, int(i in factors)) for i in piece)] = None
        for factor in own:
            for block in list(blocks):
                without = tuple(item for item in block if item != (factor, 1))
                if without != block and without in blocks:
                    del blocks[block], blocks[without]
                    blocks[tuple((i, 0 if i == factor else first) for i, first in block)] = None
        yield from sorted(blocks, key=len)


def _unscale(node: Node, scaling: Callable[[Call, Node], tuple[float, float]]) -> Node:
    """The tree with each ``scale`` and ``center`` written out as arithmetic."""
    if not isinstance(node, Call):
        return node
    if node.function not in SCALINGS:
        return Call(node.function, tuple([_unscale(item, scaling) for item in node.arguments]))
    inner = _unscale(node.arguments[0], scaling)
    centre, divisor = scaling(node, inner)
    return Call("/", (Call("(", (Call("-", (inner, centre)),)), divisor))


def _finite(values: Values, source: Node, user: str) -> NDArray:
    x = np.atleast_1d(numbers(values, source, user))
    x = x[np.isfinite(x)]
    if not len(x):
        raise InputError(f"{user} has no finite values to learn from.")
    return x


def _learn_scaling(call: Call, x: NDArray) -> tuple[float, float]:
    options = unpack(call)[1]
    centre, divisor = options.get("center", True), options.get("scale", call.function == "scale")
    centred = centre is True
    if centred:
        centre = x.mean()
    if divisor is True:
        flat = len(x) < 2 or (centred and x.min() == x.max())
        divisor = 0.0 if flat else math.sqrt(np.sum((x - centre) ** 2) / (len(x) - 1))
    elif divisor is False:
        divisor = 1.0
    if not divisor:
        raise InputError(f"{write(call)} would divide by zero. It needs values that vary.")
    return float(centre), float(divisor)


def _learn_encoding(variable: Variable, values: Values) -> Encoding | None:
    if variable.encoding in ("", "factor"):
        is_factor = variable.encoding or isinstance(values, Text)
        return Factor.learn(variable, values) if is_factor else None
    x = _finite(values, variable.expression, variable.label)
    return (Polynomial if variable.encoding == "poly" else Spline).learn(variable, x)


def _encoded_pieces(node: Node, encoding: Encoding | None, column: str) -> Pieces:
    shape = pieces(node, column)
    if encoding is None or not shape.degree:
        return shape
    if isinstance(encoding, Polynomial):
        return Pieces(shape.breaks, shape.degree * encoding.degree)
    if isinstance(encoding, Spline):
        if encoding.kind == "ns" and len(encoding.knots) == 2:
            return shape  # with no inner knot, a natural spline is a straight line
        if (knots := crossings(node, shape, column, encoding.knots)) is not None:
            return Pieces(shape.breaks | knots, encoding.degree)
    return Pieces(shape.breaks, math.inf)

"""Where an expression jumps or bends as one column changes, and its degree in between."""

import math
from collections.abc import Iterable, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from jm_bayes.spec.expression import Text, compute
from jm_bayes.spec.functions import constants
from jm_bayes.spec.syntax import COMPARISONS, Call, Column, Node, column_names

# Nested switches can double the number of pieces at each level.
MAX_BREAKS = 200
_IDENTITIES = ("(", "I", "as.numeric")


class Pieces(NamedTuple):
    """A function of one column: its breaks, and a bound on its degree (infinity if unknown)."""

    breaks: frozenset[float] = frozenset()
    degree: float = 0


def pieces(node: Node, column: str) -> Pieces:
    """How a checked, elementwise expression depends on a column."""
    if not isinstance(node, Call):
        return Pieces(degree=int(node == Column(column)))
    parts = [pieces(argument, column) for argument in node.arguments]
    breaks = frozenset[float]().union(*(part.breaks for part in parts))
    degrees = [part.degree for part in parts]
    if not any(degrees) or node.function in (*_IDENTITIES, "+", "-"):
        return Pieces(breaks, max(degrees, default=0))
    if node.function == "*" or (node.function == "/" and not degrees[1]):
        return Pieces(breaks, sum(degrees))
    if node.function == "ifelse" and not degrees[0]:
        return Pieces(breaks, max(degrees))
    operands = list(zip(node.arguments, parts, strict=True))
    if node.function == "abs":
        operands.append((0.0, Pieces()))
    if node.function == "%in%":
        levels = [value for value in constants(node.arguments[1]) if not isinstance(value, str)]
        switches = [crossings(*operands[0], column, levels)]
    elif node.function in (*COMPARISONS, "pmin", "pmax", "abs"):
        switches = [_meetings(*pair, column) for pair in combinations(operands, 2)]
    else:
        return Pieces(breaks, math.inf)
    breaks = breaks.union(*(found or () for found in switches))
    if None in switches or len(breaks) > MAX_BREAKS:
        return Pieces(breaks, math.inf)
    return Pieces(breaks, int(node.function in ("pmin", "pmax", "abs")))


def crossings(node: Node, shape: Pieces, column: str, levels: Sequence[float]) -> set[float] | None:
    """Where an expression meets the levels; ``None`` unless it is linear in the column alone."""
    if not shape.degree:
        return set()
    if shape.degree > 1 or column_names(node) != [column]:
        return None
    found = set()
    for low, high in pairwise([-math.inf, *sorted(shape.breaks), math.inf]):
        with np.errstate(all="ignore"):
            intercept, slope = _line(node, column, _between(low, high))
            roots = (np.array(levels, dtype=float) - intercept) / slope + 0.0
        found |= {float(root) for root in roots if low < root < high}
    return found


def _meetings(
    left: tuple[Node, Pieces], right: tuple[Node, Pieces], column: str
) -> set[float] | None:
    shape = Pieces(left[1].breaks | right[1].breaks, max(left[1].degree, right[1].degree))
    return crossings(Call("-", (left[0], right[0])), shape, column, [0.0])


def _between(low: float, high: float) -> float:
    if math.isinf(low):
        return 0.0 if math.isinf(high) else high - 1 - abs(high)
    return low + 1 + abs(low) if math.isinf(high) else (low + high) / 2


def _line(node: Node, column: str, at: float) -> np.ndarray:
    """Intercept and slope around a point. Differencing would put rounding error in the breaks."""

    def value(item: Node) -> float:
        result = compute(item, {column: np.float64(at)})
        return math.nan if isinstance(result, Text) else float(result)

    def lines(items: Iterable[Node]) -> list[np.ndarray]:
        return [_line(item, column, at) for item in items]

    match node:
        case Column():
            return np.array([0.0, 1.0])
        case Call(function, arguments) if function in (*_IDENTITIES, "+"):
            return np.sum(lines(arguments), axis=0)
        case Call("-", arguments):
            *first, last = lines(arguments)
            return sum(first) - last
        case Call("*", arguments):
            (a, b), (c, d) = lines(arguments)
            return np.array([a * c, a * d + b * c])
        case Call("/", (top, bottom)):
            return _line(top, column, at) / value(bottom)
        case Call("abs", (inner,)):
            return _line(inner, column, at) * np.sign(value(inner))
        case Call("pmin" | "pmax" as function, arguments):
            return _line((min if function == "pmin" else max)(arguments, key=value), column, at)
        case Call("ifelse", (test, yes, no)):
            return _line(yes if value(test) else no, column, at)
    return np.array([value(node), 0.0])

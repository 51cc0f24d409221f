"""Encodings that turn one variable into several columns: factors, polynomials and splines.

Each is learnt once and holds only plain values, so that it saves as JSON. The bases are R's.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.errors import InputError, first_few, suggest
from jm_bayes.spec.expression import Text, Values, as_text
from jm_bayes.spec.terms import Variable

MAX_LEVELS = 1000


@dataclass(frozen=True)
class Factor:
    """Indicators of levels. The first level is the reference."""

    levels: tuple[str, ...]
    kind: Literal["factor"] = "factor"

    def __post_init__(self) -> None:
        if not 2 <= len(set(self.levels)) == len(self.levels) <= MAX_LEVELS:
            raise InputError(f"A factor needs from 2 to {MAX_LEVELS} different levels.")

    @classmethod
    def learn(cls, variable: Variable, values: Values) -> Self:
        """The levels that occur, sorted unless the formula orders them."""
        found = set(as_text(values).used())
        levels = sorted(found) if isinstance(values, Text) else sorted(found, key=float)
        order = variable.options.get("levels", levels)
        if set(order) != found:
            raise InputError(
                f"{variable.label} must list exactly the levels in the data: {first_few(levels)}."
            )
        if len(levels) < 2:
            has = f"a single level, {levels[0]!r}" if levels else "no levels"
            raise InputError(f"The factor {variable.label!r} has {has}. Drop it from the formula.")
        if len(levels) > MAX_LEVELS:
            raise InputError(
                f"The factor {variable.label!r} has {len(levels)} levels ({first_few(levels)}), "
                f"and the most is {MAX_LEVELS}. Should it hold numbers?"
            )
        first = variable.options.get("ref", order[0])
        if first not in found:
            raise InputError(f"{variable.label} has no level {first!r}. {suggest(first, levels)}")
        return cls((first, *(level for level in order if level != first)))

    @property
    def suffixes(self) -> list[str]:
        """What follows the variable's label in each column's name."""
        return [f"[{level}]" for level in self.levels]

    def encode(self, variable: Variable, values: Values) -> NDArray:
        """An indicator of every level, shaped (row, level)."""
        text = as_text(values)
        position = {level: index for index, level in enumerate(self.levels)}
        if unseen := [level for level in text.used() if level not in position]:
            raise InputError(
                f"{variable.label!r} has the level {first_few(map(repr, unseen))}, which the "
                f"model was not fitted with. {suggest(unseen[0], self.levels)}"
            )
        size = len(self.levels)
        table = np.eye(size + 1, size)
        table[size] = np.nan
        rows = text.lookup((position.get(level, size) for level in text.levels), size, np.intp)
        return table.take(rows, axis=0)


@dataclass(frozen=True)
class Polynomial:
    """Raw powers or, given the terms of their recurrence, orthonormal polynomials."""

    degree: int
    centres: tuple[float, ...] = ()
    norms: tuple[float, ...] = ()
    kind: Literal["poly"] = "poly"

    def __post_init__(self) -> None:
        sizes = len(self.centres), len(self.norms)
        if sizes not in ((0, 0), (self.degree, self.degree + 1)) or not 1 <= self.degree <= 50:
            raise InputError("A polynomial's coefficients do not match its degree.")

    @classmethod
    def learn(cls, variable: Variable, x: NDArray) -> Self:
        """The polynomials that are orthonormal over the finite values ``x``."""
        degree = variable.options.get("degree", 1)
        if variable.options.get("raw"):
            return cls(degree)
        if len(np.unique(x)) <= degree:
            raise InputError(f"{variable.label} needs more than {degree} different values.")
        centres, norms = [], [math.sqrt(len(x))]
        previous, current = np.zeros_like(x), np.full_like(x, 1 / norms[0])
        for _ in range(degree):
            centres.append(float(x @ current**2))
            following = (x - centres[-1]) * current - norms[-1] * previous
            norms.append(float(np.linalg.norm(following)))
            previous, current = current, following / norms[-1]
        return cls(degree, tuple(centres), tuple(norms))

    @property
    def suffixes(self) -> list[str]:
        """What follows the variable's label in each column's name."""
        return _numbered(self.degree)

    def basis(self, x: NDArray) -> NDArray:
        """The polynomials at ``x``, shaped (row, degree)."""
        columns = np.empty((self.degree, len(x)))
        if not self.norms:
            columns[:] = x
            return np.cumprod(columns, axis=0, out=columns).T
        previous, current = 0.0, 1 / self.norms[0]
        for k, centre in enumerate(self.centres):
            columns[k] = ((x - centre) * current - self.norms[k] * previous) / self.norms[k + 1]
            previous, current = current, columns[k]
        return columns.T


@dataclass(frozen=True)
class Spline:
    """B-splines or natural cubic splines, less the constant. ``knots`` includes the boundary."""

    kind: Literal["ns", "bs"]
    knots: tuple[float, ...]
    degree: int = 3

    def __post_init__(self) -> None:
        knots = self.knots
        if not (
            len(knots) >= 2
            and sorted(knots) == list(knots)
            and knots[0] < knots[1]
            and knots[-2] < knots[-1]
            and self.degree in (range(1, 51) if self.kind == "bs" else (3,))
        ):
            raise InputError("A spline's knots must rise and lie inside its boundary.")

    @classmethod
    def learn(cls, variable: Variable, x: NDArray) -> Self:
        """Knots as given, or else at the range and the quantiles of the finite values ``x``."""
        options, label = variable.options, variable.label
        kind: Literal["ns", "bs"] = "ns" if variable.encoding == "ns" else "bs"
        degree = options.get("degree", 3)
        low, high = options.get("Boundary.knots") or (float(x.min()), float(x.max()))
        if low == high:
            raise InputError(f"{label} needs values that vary, but all are {low:g}.")
        fewest = 1 if kind == "ns" else degree
        count = options.get("df", fewest) - fewest
        if count < 0:
            raise InputError(f"{label} needs df of at least its degree, {degree}.")
        inner = options.get("knots") or _quantile_knots(x, count, low, high, label)
        if not all(low < knot < high for knot in inner):
            raise InputError(
                f"The knots of {label} must lie strictly between {low:g} and {high:g}. "
                "Move them, or widen that range with Boundary.knots=."
            )
        if any(inner.count(knot) > degree for knot in inner):
            raise InputError(f"Too many knots of {label} coincide. Lower df=, or give knots=.")
        return cls(kind, (low, *inner, high), degree)

    @property
    def suffixes(self) -> list[str]:
        """What follows the variable's label in each column's name."""
        return _numbered(len(self.knots) - 2 + (1 if self.kind == "ns" else self.degree))

    def basis(self, x: NDArray) -> NDArray:
        """The splines at ``x``. Past the boundary ``ns`` is linear, and ``bs`` its last piece."""
        curve, slopes = _curve(self)
        if self.kind == "bs":
            return curve(x)
        inside = np.clip(x, self.knots[0], self.knots[-1])
        columns = curve(inside)
        rows = np.flatnonzero(x != inside)
        excess = x[rows] - inside[rows]
        columns[rows] += excess[:, None] * slopes[(excess > 0).astype(np.intp)]
        return columns


type Encoding = Factor | Polynomial | Spline


def _numbered(count: int) -> list[str]:
    return [f"[{number + 1}]" for number in range(count)]


def _quantile_knots(x: NDArray, count: int, low: float, high: float, label: str) -> list[float]:
    if not count:
        return []
    inside = x[(x >= low) & (x <= high)]
    if not len(inside):
        raise InputError(f"No value lies between the boundary knots of {label}.")
    knots = np.quantile(inside, np.linspace(0, 1, count + 2)[1:-1])
    for edge in (low, high):
        # As in R, a knot on the boundary moves an eighth of the way to the next one.
        others = knots[knots != edge]
        if not len(others):
            raise InputError(f"Most values of {label} are {edge:g}, so it needs knots=.")
        knots[knots == edge] += (others[np.abs(others - edge).argmin()] - edge) / 8
    return knots.tolist()


@lru_cache(maxsize=128)
def _curve(spline: Spline) -> tuple[Callable[[NDArray], NDArray], NDArray]:
    """The basis as a function, and its slopes at the two boundary knots."""
    from scipy.interpolate import BSpline  # slow to import, and most formulas have no spline

    ends = [spline.knots[0], spline.knots[-1]]
    knots = np.pad(spline.knots, spline.degree, mode="edge")
    weights = np.eye(len(knots) - spline.degree - 1)[:, 1:]
    if spline.kind == "ns":
        weights = weights @ _null_space(BSpline(knots, weights, 3)(ends, nu=2).T)
    curve = BSpline(knots, weights, spline.degree)
    return curve, curve(ends, nu=1)


def _null_space(constraints: NDArray) -> NDArray:
    """The vectors orthogonal to the columns, by the reflections and signs of R's ``qr``."""
    size, count = constraints.shape
    rotation = np.eye(size)
    for k in range(count):
        normal = rotation.T @ constraints[:, k]
        normal[:k] = 0
        normal[k] += np.linalg.norm(normal) * (-1 if normal[k] < 0 else 1)
        rotation -= 2 * np.outer(rotation @ normal, normal) / (normal @ normal)
    return rotation[:, count:]

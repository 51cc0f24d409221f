"""The columns of a formula, written out by hand and looked up by their names in the summary."""

import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from scipy.interpolate import BSpline

SPLINE = "ns(t, knots=2, B=c(0, 7))"
HINGE = "pmax(t - 2, 0)"
KINK = 2.0


class Curve(NamedTuple):
    """A function of time, its derivative from the left, and its integral from zero."""

    value: Callable
    slope: Callable
    area: Callable


def _natural_spline(column: int) -> Curve:
    """Cubic B-splines that vanish at zero and are straight at both ends, rotated as in R."""
    knots, basis = [0, 0, 0, 0, KINK, 7, 7, 7, 7], np.eye(5)[:, 1:]
    bends = BSpline(knots, basis, 3)([0, 7], nu=2)
    straight = np.linalg.qr(bends.T, mode="complete").Q[:, 2:]
    spline = BSpline(knots, basis @ straight[:, column], 3)
    return Curve(spline, spline.derivative(), spline.antiderivative())


CURVES = {
    "Intercept": Curve(lambda t: 1 + 0 * t, lambda t: 0 * t, lambda t: t),
    "t": Curve(lambda t: t, lambda t: 1 + 0 * t, lambda t: t**2 / 2),
    "I(t^2)": Curve(lambda t: t**2, lambda t: 2 * t, lambda t: t**3 / 3),
    "sqrt(t)": Curve(np.sqrt, lambda t: 0.5 / np.sqrt(t), lambda t: t**1.5 / 1.5),
    HINGE: Curve(
        lambda t: np.maximum(t - KINK, 0),
        lambda t: 1.0 * (t > KINK),
        lambda t: np.maximum(t - KINK, 0) ** 2 / 2,
    ),
    f"{SPLINE}[1]": _natural_spline(0),
    f"{SPLINE}[2]": _natural_spline(1),
}


@cache
def parse(term: str) -> tuple[Curve, tuple[tuple[str, str | None], ...]]:
    """A term's function of time, and the columns and levels that multiply it."""
    curve, factors = CURVES["Intercept"], []
    for part in term.split(":"):
        if part in CURVES:
            curve = CURVES[part]
        else:
            factors.append(re.fullmatch(r"(\w+)(?:\[(.+)\])?", part).groups())
    return curve, tuple(factors)


def covariates(term: str, row: Mapping[str, Any]) -> Any:
    """The part of a term that is not a function of time."""
    product = 1.0
    for name, level in parse(term)[1]:
        product = product * (row[name] if level is None else row[name] == level)
    return product


def column(term: str, rows: Mapping[str, Any]) -> np.ndarray:
    """A term at some visits."""
    return parse(term)[0].value(np.asarray(rows["t"])) * np.asarray(covariates(term, rows))


def block(values: Mapping[str, float], submodel: str, name: str) -> dict[str, float]:
    """One block of the parameters, by term."""
    prefix = f"{submodel}.{name}."
    return {key[len(prefix) :]: value for key, value in values.items() if key.startswith(prefix)}

"""A subject's hazard of one event, at a time or an array of times."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy.interpolate import BSpline

from .columns import KINK, block, covariates, parse
from .people import Person, planned


def before(changes: np.ndarray, t: Any) -> Any:
    """The position of the last change before ``t``, or of the first if there is none."""
    return np.maximum(np.searchsorted(changes, t) - 1, 0)


def spline_knots(edges: list[float]) -> list[float]:
    """The edges, and three more on each side at the spacing of the piece next to them."""
    first, last = edges[1] - edges[0], edges[-1] - edges[-2]
    lower = [edges[0] - k * first for k in (3, 2, 1)]
    return [*lower, *edges, *(edges[-1] + k * last for k in (1, 2, 3))]


def baseline_values(event: Any, values: Mapping, stratum: str | None) -> list[float]:
    """The coefficients of one stratum's baseline."""
    suffix = f":{event.strata}[{stratum}]" if event.strata else ""
    own = block(values, event.name, "baseline")
    return [v for term, v in own.items() if term.endswith(suffix) and term != "smoothing_sd"]


def log_baseline(kind: str, own: list[float], edges: list[float]) -> Callable:
    """The log baseline hazard. ``edges`` are the start of risk, the knots and its end."""
    match kind:
        case "constant":
            return lambda t: np.log(own[0]) + 0 * t
        case "piecewise":
            return lambda t: np.log(own)[before(edges[:-1], t)]
        case "weibull":
            return lambda t: np.log(own[0] * own[1] * t ** (own[1] - 1))
        case "gompertz":
            return lambda t: np.log(own[0]) + own[1] * t
        case "spline":
            spline = BSpline(spline_knots(edges), own, 3)
            return lambda t: spline(np.minimum(np.maximum(t, edges[0]), edges[-1]))
    raise NotImplementedError(kind)


def links_of(model: Any, event: Any, values: Mapping) -> list[tuple[Any, Any, dict[str, float]]]:
    """Each link with its outcome, and its coefficients by the term of ``by`` they multiply."""
    found, own = [], block(values, event.name, "association")
    for link in event.links:
        for outcome in (o for o in model.outcomes if link.outcome in (None, o.name)):
            label = f"{link.kind}({outcome.name}{f', lag={link.lag:g}' if link.lag else ''})"
            terms = {
                term[len(label) + 1 :] or "Intercept": value
                for term, value in own.items()
                if term.startswith(label)
            }
            found.append((link, outcome, terms))
    return found


class Trajectory:
    """A sum of coefficients times terms, for one subject. Steps change just after a visit."""

    def __init__(self, terms: list[tuple[str, float]], row: dict, visits: dict, steps: tuple):
        self.changes = np.array([0.0, *(visits["t"][1:] if steps else [])])
        held = row | {name: visits[name] for name in steps}
        ones = np.ones(len(self.changes))
        self.terms = [(parse(term)[0], v * covariates(term, held) * ones) for term, v in terms]

    def value(self, t: Any) -> Any:
        piece = before(self.changes, t)
        return sum(weight[piece] * curve.value(t) for curve, weight in self.terms)

    def slope(self, t: Any) -> Any:
        piece = before(self.changes, t)
        return sum(weight[piece] * curve.slope(t) for curve, weight in self.terms)

    def area(self, t: Any) -> Any:
        edges = np.minimum.outer(t, [*self.changes, np.inf])
        return sum(np.diff(curve.area(edges)) @ weight for curve, weight in self.terms)

    def average(self, t: Any) -> Any:
        return np.where(t > 0, self.area(t) / np.where(t > 0, t, 1), self.value(0.0))


class Hazard:
    """``effects`` are the subject's own, by outcome and term; ``means`` those of the responses."""

    def __init__(
        self,
        model: Any,
        event: Any,
        values: Mapping,
        edges: list[float],
        means: Mapping[str, float],
        person: Person,
        effects: Mapping[str, Mapping[str, float]],
    ) -> None:
        self.model, self.event, self.values, self.edges = model, event, values, edges
        self.means, self.person, self.effects = means, person, effects
        own = baseline_values(event, values, person.row.get(event.strata))
        self.baseline = log_baseline(event.baseline, own, edges)
        self.starts = np.array([row.get(event.start, 0.0) for row in person.periods])
        gamma = block(values, event.name, "hazard").items()
        self.linear = np.array(
            [sum(v * covariates(term, row) for term, v in gamma) for row in person.periods]
        )
        self.links = [
            (
                sum(v * covariates(term, person.row) for term, v in terms.items()),
                link.lag,
                self._feature(link.kind, outcome),
            )
            for link, outcome, terms in links_of(model, event, values)
        ]

    def __call__(self, t: Any) -> Any:
        total = self.baseline(t) + self.linear[before(self.starts, t)]
        for association, lag, feature in self.links:
            total = total + association * feature(np.maximum(t - lag, 0.0))
        return np.exp(total)

    @cached_property
    def breaks(self) -> set[float]:
        """Every time at which it might not be smooth."""
        own = {0.0, KINK}
        if self.model.steps or any(link.kind == "last_observed" for link in self.event.links):
            seen = {t for visits in self.person.visits.values() for t in visits["t"]}
            own |= seen | {planned(self.event, t) for t in seen}
        return {*self.edges, *self.starts, *(t + lag for t in own for _, lag, _ in self.links)}

    def _feature(self, kind: str, outcome: Any) -> Callable:
        visits, random = self.person.visits[outcome.name], list(self.effects[outcome.name].items())
        fixed = list(block(self.values, outcome.name, "fixed").items())
        slopes = [(term, b) for term, b in random if term != "Intercept"]

        def trajectory(terms: list[tuple[str, float]]) -> Trajectory:
            return Trajectory(terms, self.person.row, visits, self.model.steps)

        match kind:
            case "shared_intercept":
                intercept = trajectory(random).value(0.0)
                return lambda t: intercept
            case "shared_slope":
                return trajectory(slopes).value
            case "shared_rate":
                return lambda t: slopes[0][1]
            case "shared_trajectory":
                return trajectory(random).value
            case "last_observed":
                times = np.array([planned(self.event, t) for t in visits["t"]])
                seen = np.array([self.means[outcome.name], *visits[outcome.response]])
                return lambda t: seen[np.searchsorted(times, t)]
        return getattr(trajectory(fixed + random), kind)

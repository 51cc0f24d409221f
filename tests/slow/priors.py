"""The default priors, as one log density of the parameters as the summary reports them.

It follows ``docs/specification.md``, and leaves out terms that do not depend on the parameters.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import logit

from . import families
from .columns import block, column, covariates
from .density import Density, effect_blocks
from .hazards import baseline_values, links_of, log_baseline


def log_prior(density: Density, values: Mapping[str, float]) -> float:
    """The joint prior of a model's parameters, for the data of ``density``."""
    model = density.model
    total = sum(_outcome(o, values, density.rows[o.name]) for o in model.outcomes)
    # The LKJ density with shape 2 is proportional to the determinant.
    total += sum(np.log(np.linalg.det(r)) for _, _, r in effect_blocks(model, values))
    total += sum(_lognormal(v - 2, np.log(8), 1.2) for k, v in values.items() if k.endswith(".df"))
    return total + sum(_event(density, event, values) for event in model.events)


def _normal(value: Any, centre: Any, sd: Any) -> float:
    return np.sum(stats.norm.logpdf(value, centre, sd))


def _lognormal(value: Any, centre: Any, sd: Any) -> float:
    return _normal(np.log(value), centre, sd) - np.sum(np.log(value))


def _half_t(value: Any, scale: Any) -> float:
    return np.sum(stats.t.logpdf(value, 4, scale=scale))


def _columns(own: Mapping, rows: pd.DataFrame, beside: list) -> tuple[np.ndarray, ...]:
    """The terms' coefficients, their means, and what is left of each after regression."""
    matrix = np.column_stack([*(column(term, rows) for term in own), *beside])
    spreads = []
    for k in range(len(own)):
        others = np.delete(matrix, k, axis=1)
        left = matrix[:, k] - others @ np.linalg.lstsq(others, matrix[:, k])[0]
        spreads.append(np.sqrt(np.mean(left**2)))
    return np.array(list(own.values())), matrix.mean(axis=0)[: len(own)], np.array(spreads)


def _sizes(outcome: Any, rows: pd.DataFrame) -> tuple[float, float, float]:
    """The mean, the SD, and the SD within subjects, on the scale of the linear predictor."""
    y = rows[outcome.response]
    match outcome.family:
        case "bernoulli" | "binomial":
            y = logit((y + 0.15) / (families.option(outcome.trials, rows, 1) + 0.3))
        case "poisson" | "negative_binomial":
            y = np.log(y + 0.15) - families.option(outcome.offset, rows, 0)
        case "gamma":
            y = np.log(y)
        case "beta":
            y = logit(y)
        case "ordinal":
            y = 2 * (y - y.mean()) / y.std(ddof=0)
        case _:
            y = y.clip(*families.limits(outcome, rows))
            return y.mean(), y.std(ddof=0), _within(y, rows)
    return y.mean(), max(y.std(ddof=0), 1), max(_within(y, rows), 0.5)


def _within(y: pd.Series, rows: pd.DataFrame) -> float:
    departures = y - y.groupby(rows["id"]).transform("mean")
    return np.sqrt((departures**2).sum() / (len(y) - rows["id"].nunique()))


def _outcome(outcome: Any, values: Mapping, rows: pd.DataFrame) -> float:
    (mean, spread, _), ones = _sizes(outcome, rows), [np.ones(len(rows))]
    fixed, family = block(values, outcome.name, "fixed"), block(values, outcome.name, "family")
    intercept = fixed.pop("Intercept", None)
    beta, means, spreads = _columns(fixed, rows, ones)
    total = _normal(beta, 0, 2.5 * spread / spreads)
    if outcome.family == "ordinal":
        cuts = list(family.values())
        total += _normal(cuts[0] - beta @ means, 0, 2.5 * spread) + _half_t(np.diff(cuts), 2.5)
    else:
        total += _normal(intercept + beta @ means, mean, 2.5 * spread)
        total += _lognormal([v for term, v in family.items() if term != "df"], np.log(10), 2.5)
    if residual := block(values, outcome.name, "residual"):
        sd = residual.pop("sd")
        own = {term[len("sd_ratio(") : -1]: v for term, v in residual.items()}
        ratios, means, spreads = _columns(own, rows, ones)
        factor = np.prod(ratios**means)
        total += _half_t(sd * factor, spread) + np.log(factor) + _lognormal(ratios, 0, 1 / spreads)
    sds, _, spreads = _columns(block(values, outcome.name, "random_sd"), rows, [])
    return total + _half_t(sds, spread / spreads)


def _link_size(kind: str, outcome: Any, values: Mapping, rows: pd.DataFrame) -> tuple[float, float]:
    (mean, spread, within), duration = _sizes(outcome, rows), rows["t"].std(ddof=0)
    last_effect = _columns(block(values, outcome.name, "random_sd"), rows, [])[2][-1]
    return {
        "shared_intercept": (0, spread),
        "shared_slope": (0, within),
        "shared_trajectory": (0, within),
        "shared_rate": (0, within / last_effect),
        "value": (mean, spread),
        "average": (mean, spread),
        "slope": (0, within / duration),
        "area": (mean * duration, spread * duration),
        "last_observed": (rows[outcome.response].mean(), rows[outcome.response].std(ddof=0)),
    }[kind]


def _event(density: Density, event: Any, values: Mapping) -> float:
    rows = pd.DataFrame([row for person in density.people for row in person.periods]).assign(t=0)
    strata = sorted(set(rows[event.strata])) if event.strata else [None]
    members = [np.broadcast_to(rows.get(event.strata) == name, len(rows)) for name in strata]
    gamma, means, spreads = _columns(block(values, event.name, "hazard"), rows, members)
    total, shift = _normal(gamma, 0, 2.5 / spreads), gamma @ means
    for link, outcome, terms in links_of(density.model, event, values):
        centre, spread = _link_size(link.kind, outcome, values, density.rows[outcome.name])
        alpha, _, spreads = _columns(terms, rows, [])
        shift += centre * sum(v * np.mean(covariates(term, rows)) for term, v in terms.items())
        if link.fixed is None:
            total += _normal(alpha, 0, 1.5 / spread / (spreads if "Intercept" in terms else 1))

    known, edges = density.histories[event.name], density.edges(event)
    cases = [
        ((h.left + h.right) / 2, person.row.get(event.strata))
        for h, person in zip(known, density.people, strict=True)
        if h.event is event
    ]
    log_rate = np.log(len(cases) / sum(h.right - h.entry for h in known))
    smoothing = values.get(f"{event.name}.baseline.smoothing_sd")
    for stratum in strata:
        own = np.array(baseline_values(event, values, stratum))
        if event.baseline in ("piecewise", "spline"):
            times = np.array([time for time, where in cases if where == stratum])
            level, logp = _flexible(event.baseline, own, edges, times, smoothing)
        else:
            level = log_baseline(event.baseline, own, edges)(np.mean([time for time, _ in cases]))
            logp = -np.log(own[0])
            if event.baseline == "weibull":
                logp += _lognormal(own[1], 0, 0.75)
            elif event.baseline == "gompertz":
                logp += _normal(own[1], 0, 5 / (edges[-1] - edges[0]))
        total += logp + _normal(level + shift, log_rate, 2.5)
    if smoothing is not None:
        total += _half_t(smoothing, 0.5 if event.baseline == "piecewise" else 0.25)
    return total


def _flexible(
    kind: str, own: np.ndarray, edges: list[float], times: np.ndarray, smoothing: float
) -> tuple[float, float]:
    """The typical log hazard, and the log density of the rest of the curve."""
    stepped, units = kind == "piecewise", np.eye(len(own))
    basis = [log_baseline(kind, np.exp(unit) if stepped else unit, edges)(times) for unit in units]
    weight = np.array(basis) @ np.array(basis).T + 0.01 * units
    coefficients, ones = np.log(own) if stepped else own, np.ones(len(own))

    def regress(y: np.ndarray, x: np.ndarray) -> float:
        return x @ weight @ y / (x @ weight @ x)

    logp = _normal(np.diff(coefficients, 1 if stepped else 2), 0, smoothing)
    if stepped:
        return regress(coefficients, ones), logp - coefficients.sum()
    ramp = np.linspace(0, 1, len(own))
    trend = regress(coefficients, ramp - regress(ramp, ones))
    return regress(coefficients, ones), logp + _normal(trend, 0, 5)

"""Each family as a distribution of scipy's."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit

from .columns import block, column


def option(given: float | str | None, rows: pd.DataFrame, default: float) -> Any:
    """An offset, a number of trials or a detection limit."""
    if given is None:
        return default
    return np.asarray(rows.eval(given)) if isinstance(given, str) else given


class Categories:
    """Proportional odds, with the methods of a scipy distribution."""

    def __init__(self, predictor: np.ndarray, cuts: list[float]) -> None:
        self.below = stats.logistic.cdf([-np.inf, *cuts, np.inf], loc=predictor[:, None])

    def logpmf(self, y: np.ndarray) -> np.ndarray:
        return np.log(np.diff(self.below)[np.arange(len(y)), y.astype(int)])

    def cdf(self, y: np.ndarray) -> np.ndarray:
        return self.below[np.arange(len(y)), y.astype(int) + 1]

    def mean(self) -> np.ndarray:
        return np.diff(self.below) @ np.arange(self.below.shape[1] - 1)

    def rvs(self, random_state: np.random.Generator) -> np.ndarray:
        return (random_state.random((len(self.below), 1)) > self.below[:, 1:]).sum(axis=1)


def distribution(outcome: Any, values: Mapping, rows: pd.DataFrame, mean: np.ndarray) -> Any:
    """The law of the measurements before any censoring, given their trajectory's ``mean``."""
    own, eta = block(values, outcome.name, "family"), mean + option(outcome.offset, rows, 0.0)
    sd = 1.0
    for term, value in block(values, outcome.name, "residual").items():
        sd = sd * value ** (1 if term == "sd" else column(term[len("sd_ratio(") : -1], rows))
    match outcome.family:
        case "gaussian" | "censored_gaussian":
            return stats.norm(eta, sd)
        case "student_t":
            return stats.t(own["df"], eta, sd / stats.t.std(own["df"]))
        case "bernoulli":
            return stats.bernoulli(expit(eta))
        case "binomial":
            return stats.binom(option(outcome.trials, rows, 1), expit(eta))
        case "poisson":
            return stats.poisson(np.exp(eta))
        case "negative_binomial":
            return stats.nbinom(own["size"], own["size"] / (own["size"] + np.exp(eta)))
        case "gamma":
            return stats.gamma(own["shape"], scale=np.exp(eta) / own["shape"])
        case "beta":
            return stats.beta(own["precision"] * expit(eta), own["precision"] * expit(-eta))
        case "ordinal":
            return Categories(eta, list(own.values()))
    raise NotImplementedError(outcome.family)


def limits(outcome: Any, rows: pd.DataFrame) -> tuple[Any, Any]:
    """The lower and upper detection limits."""
    return option(outcome.lower, rows, -np.inf), option(outcome.upper, rows, np.inf)


def log_density(outcome: Any, values: Mapping, rows: pd.DataFrame, mean: np.ndarray) -> np.ndarray:
    """The log density of each row's measurement."""
    law, y = distribution(outcome, values, rows, mean), rows[outcome.response].to_numpy(float)
    if outcome.family == "censored_gaussian":
        lower, upper = limits(outcome, rows)
        tails = [law.logcdf(lower), law.logsf(upper)]
        return np.select([y <= lower, y >= upper], tails, law.logpdf(y))
    continuous = outcome.family in ("gaussian", "student_t", "gamma", "beta")
    return law.logpdf(y) if continuous else law.logpmf(y)

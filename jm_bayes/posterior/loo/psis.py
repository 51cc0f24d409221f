"""Pareto-smoothed importance sampling, for many subjects at once.

It gives ArviZ's numbers. ArviZ loops over subjects in Python, which costs more than the integrals.
See Vehtari, Simpson, Gelman, Yao and Gabry (2024), Journal of Machine Learning Research 25(72).
"""

import numpy as np
from numpy.typing import NDArray
from scipy import special

_PRIOR_K, _PRIOR_COUNT = 0.5, 10


def smooth(log_ratios: NDArray, r_eff: float) -> tuple[NDArray, NDArray]:
    """Normalised log weights, and Pareto k, from log ratios shaped (subject, draw).

    Where no tail can be fitted, as after a stuck chain, k is infinite and nothing is smoothed.
    """
    draws = log_ratios.shape[1]
    size = int(3 * np.sqrt(draws / r_eff)) if draws * r_eff > 225 else draws // 5
    log_weights = log_ratios - log_ratios.max(axis=1, keepdims=True)
    top = np.argpartition(log_weights, -size - 1, axis=1)[:, -size - 1 :]
    top = np.take_along_axis(top, np.take_along_axis(log_weights, top, 1).argsort(axis=1), 1)
    raw = np.take_along_axis(log_weights, top, 1)
    cutoff, tail = np.split(np.exp(raw), [1], axis=1)
    with np.errstate(all="ignore"):
        k, scale = _pareto(tail - cutoff)
        levels = -np.log1p(-np.arange(0.5, size) / size)
        quantiles = scale[:, None] * levels * special.exprel(k[:, None] * levels)
        smoothed = np.minimum(np.log(cutoff + quantiles), 0)
    # Equal weights, those of a subject who tells nothing, are exact and have no tail.
    equal = log_weights.min(axis=1) > -1e-8
    fitted = np.isfinite(k) & (scale > 0) & ~equal
    np.put_along_axis(log_weights, top[:, 1:], np.where(fitted[:, None], smoothed, raw[:, 1:]), 1)
    log_weights -= np.log(np.exp(log_weights).sum(axis=1, keepdims=True))
    return log_weights, np.select([equal, fitted], [0.0, k], np.inf)


def _pareto(excess: NDArray) -> tuple[NDArray, NDArray]:
    """Zhang and Stephens's estimate of the generalised Pareto shape and scale, for sorted rows."""
    n = excess.shape[1]
    points = 30 + int(np.sqrt(n))
    quartile = excess[:, int(n / 4 + 0.5) - 1]
    steps = 1 - np.sqrt(points / np.arange(0.5, points))
    grid = 1 / excess[:, -1] + steps[:, None] / (3 * quartile)

    def shape(rate: NDArray) -> NDArray:
        return np.log1p(-rate[:, None] * excess).mean(axis=1)

    shapes = np.array([shape(rate) for rate in grid])
    rate = (grid * special.softmax(n * (np.log(-grid / shapes) - shapes), axis=0)).sum(axis=0)
    k = np.where(quartile > excess[:, 0], shape(rate), np.nan)
    return (n * k + _PRIOR_COUNT * _PRIOR_K) / (n + _PRIOR_COUNT), -k / rate

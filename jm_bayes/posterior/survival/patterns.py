"""Two ways to share work between covariate patterns.

Survival is a smooth function of the covariates, so a few patterns with the right weights have the
same average as all of them. And patterns whose hazards are proportional share one integral.
"""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.likelihood.sampling import new_effects
from jm_bayes.posterior.population import Patterns
from jm_bayes.posterior.survival.paths import Paths, blocks, time_grid

_FEW = 4  # patterns in a group that are not worth reducing
_BATCH = 2000  # patterns reduced at once
_PROBES = np.array([0.05, 0.2, 0.5, 1.0])  # shares of the time span


def reduce_patterns(
    hazards: Hazards, theta: NDArray, patterns: Patterns, start: float, end: float, spread: float
) -> Patterns:
    """Fewer patterns, with positive weights that keep each group's curves from start to end.

    The weights are fitted to the survival at trial parameters and effects, and accepted only when
    they hold at others. The effects are those of the law, multiplied by ``spread``.
    """
    rng, encoding = np.random.default_rng(0), hazards.encoding
    trials = theta[rng.integers(len(theta), size=128 if len(patterns.subjects) > _BATCH else 512)]
    features = encoding.parameters.features(trials)
    effects = spread * new_effects(encoding, trials, 1, rng)[:, None]
    # This bounds the worst single trial. An average over the effects is some ten times closer.
    tolerance = (2e-4 if spread else 5e-5) if len(theta) > 20 else 1e-6

    def reduce(subjects: NDArray, weights: NDArray) -> tuple[NDArray, NDArray]:
        paths = Paths.build(hazards, subjects, start, start + (end - start) * _PROBES, parts=1)
        chances = np.concatenate(
            [
                _chances(paths.cumulative(features[rows], effects[rows]))
                for rows in blocks(len(trials), paths.size)
            ]
        ).reshape(-1, len(subjects))
        chosen, shares = _match(chances, weights / weights.sum(), tolerance)
        return subjects[chosen], shares * weights.sum()

    reduced = np.zeros((len(patterns.weights), len(hazards.study)))
    for row, weights in zip(reduced, patterns.weights, strict=True):
        subjects, weights = patterns.subjects[weights > 0], weights[weights > 0]
        while (count := len(subjects)) > _FEW:
            parts = [reduce(subjects[s], weights[s]) for s in blocks(count, 1, _BATCH)]
            subjects, weights = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))
            if count <= _BATCH or len(subjects) > count / 2:
                break
        row[subjects] = weights
    used = np.flatnonzero(reduced.any(axis=0))
    return Patterns(used, reduced[:, used])


def _chances(cumulative: list[NDArray]) -> NDArray:
    """Roughly, each cause's chance by each time, shaped (trial, cause, time, pattern)."""
    each = np.clip(np.concatenate(cumulative, axis=1), 1e-300, 1e300).swapaxes(2, 3)
    total = each.sum(axis=1, keepdims=True)
    return -np.expm1(-total) / total * each


def _match(chances: NDArray, weights: NDArray, tolerance: float) -> tuple[NDArray, NDArray]:
    """Columns, chosen one by one, and weights that give the rows the same means."""
    from scipy.optimize import nnls

    # A small chance is held to a smaller error.
    means = chances @ weights
    errors = (chances - means[:, None]) / np.sqrt(means[:, None])
    fitted, checked = np.split(errors, [len(errors) * 3 // 4])
    columns = np.vstack([fitted, np.ones(len(weights))])
    target = np.append(np.zeros(len(fitted)), 1.0)
    lengths, residual, chosen = np.linalg.norm(columns, axis=0), target, np.empty(0, np.int64)
    for _ in range(min(3 * len(weights), len(target))):
        chosen = np.append(chosen, np.argmax(residual @ columns / lengths))
        shares = nnls(columns[:, chosen], target, maxiter=100 * len(chosen))[0]
        chosen, shares = chosen[shares > 0], shares[shares > 0]
        residual = target - columns[:, chosen] @ shares
        if max(np.abs(checked[:, chosen] @ shares).max(), np.abs(residual).max()) < tolerance:
            return chosen, shares / shares.sum()
    return np.arange(len(weights)), weights


def proportional(
    hazards: Hazards, theta: NDArray, subjects: NDArray, start: float, end: float
) -> list[NDArray]:
    """Sets of positions in ``subjects`` whose hazards keep one ratio at all times and effects."""
    encoding, trials = hazards.encoding, theta[[0, -1]]
    times = time_grid(hazards, start, np.array([end]), 16)[1:]
    effects = new_effects(encoding, trials, 2, np.random.default_rng(0)).swapaxes(1, 2)[..., None]
    paths = Paths.build(hazards, subjects, start, times)
    values = np.array(paths.log_hazard(encoding.parameters.features(trials), effects))
    shapes = np.moveaxis(values - values[:, :, :1, :, :1], 3, 0).reshape(len(subjects), -1)
    label = np.unique((shapes - shapes[0]).round(8) + 0.0, axis=0, return_inverse=True)[1]
    return [np.flatnonzero(label == k) for k in range(label.max() + 1)]

"""Each subject's likelihood with the random effects integrated out.

The integral is centred on the subject's own conditional mode, and its rule rises through levels
until the answer stops moving.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.design import Design
from jm_bayes.kernels.elementary import LOG_2PI
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.likelihood.conditional import Conditional, conditional
from jm_bayes.likelihood.subject import features_gradient, subject_logp

# Gauss-Hermite orders at each level, by the number of effects. More effects use Sobol points.
_ORDERS = {
    1: (5, 9, 15, 25, 41, 71),
    2: (3, 5, 7, 11, 17, 27),
    3: (3, 5, 7, 9, 13, 17),
    4: (3, 4, 5, 7, 9, 11),
}
LEVELS = 6
_SOBOL_WIDTH = 1.1
TOLERANCE = 2e-3  # in one subject's log likelihood
SUBJECTS = 512  # in a chunk
_CELLS = 400_000  # numbers in a chunk's effects
_PROBES = 4  # draws on which levels are chosen


class Rule(NamedTuple):
    """Points (point, effect) and log weights that average over a standard normal."""

    points: NDArray
    log_weights: NDArray


class Integral(NamedTuple):
    """The marginal likelihood, and each subject's conditional as weighted points."""

    loglik: NDArray  # (draw, subject)
    effects: NDArray  # (draw, point, effect, subject)
    weights: NDArray  # (draw, point, subject), summing to 1 over points
    centre: Conditional


class Marginal(NamedTuple):
    """Marginal log likelihoods, and how accurate they are."""

    loglik: NDArray  # (draw, subject)
    error: NDArray  # (subject,): the root mean square change at the next level, on a few draws
    level: NDArray  # (subject,)


@cache
def normal_rule(q: int, level: int) -> Rule:
    """A rule for ``q`` effects. Levels run from 0 to ``LEVELS - 1``."""
    if q in _ORDERS:
        nodes, weights = special.roots_hermitenorm(_ORDERS[q][level])
        grid = np.indices((len(nodes),) * q).reshape(q, -1).T
        return Rule(nodes[grid], np.log(weights / weights.sum())[grid].sum(axis=1))
    from scipy.stats import qmc

    half = special.ndtri(qmc.Sobol(q, rng=0).random_base2(7 + level + level // 2))
    points = _SOBOL_WIDTH * np.vstack([half, -half])
    log_weights = (points**2).sum(axis=1) * (1 / _SOBOL_WIDTH**2 - 1) / 2
    return Rule(points, special.log_softmax(log_weights))


def integrate(
    features: NDArray, design: Design, level: int, start: Conditional | None = None
) -> Integral:
    """Integrate for features shaped (draw, feature).

    Memory grows with draws, points and subjects together, so callers take them in chunks.
    """
    centre = conditional(features, design, start)
    points, log_weights = normal_rule(design.n_effects, 0 if design.conjugate else level)
    effects = centre.points(points)
    weights = subject_logp(features, effects, design.parts)
    weights += (log_weights + ((points**2 + LOG_2PI) / 2).sum(axis=1))[:, None]
    top = weights.max(axis=1)
    weights -= top[:, None]
    total = np.exp(weights, out=weights).sum(axis=1)
    weights /= total[:, None]
    return Integral(top + np.log(total) + centre.log_det, effects, weights, centre)


def score(features: NDArray, design: Design, integral: Integral) -> NDArray:
    """The gradient (draw, feature) of the marginal log likelihood, summed over subjects."""
    return features_gradient(features, integral.effects, design.parts, integral.weights)


def marginal_loglik(
    features: NDArray,
    design: Design,
    *,
    tolerance: float = TOLERANCE,
    level: int | NDArray | None = None,
    cores: int | None = None,
) -> Marginal:
    """Each subject's marginal log likelihood at each row of features, in flat working memory.

    Each subject's level rises until its answer moves by less than ``tolerance``, unless ``level``
    gives one for all or for each. ``error`` stays above it where the levels ran out. The result
    does not depend on ``cores``.
    """
    n = design.n_subjects
    loglik, error, levels = np.empty((len(features), n)), np.empty(n), np.empty(n, np.int64)
    probes = features[np.unique(np.linspace(0, len(features) - 1, _PROBES).astype(int))]

    def choose(subjects: NDArray) -> None:
        given = None if level is None else np.broadcast_to(level, n)[subjects]
        levels[subjects], error[subjects] = _levels(probes, design.take(subjects), tolerance, given)

    def fill(task: tuple[NDArray, NDArray]) -> None:
        rows, subjects = task
        values = loglik_at(features[rows], design.take(subjects), levels[subjects[0]])
        loglik[np.ix_(rows, subjects)] = values

    threaded(choose, pieces(np.arange(n), SUBJECTS), cores)
    groups = [np.flatnonzero(levels == own) for own in range(LEVELS)]
    tasks = [
        (rows, subjects)
        for group in reversed(groups)
        for subjects in pieces(group, SUBJECTS)
        for rows in pieces(np.arange(len(features)), 250)
    ]
    threaded(fill, tasks, cores)
    return Marginal(loglik, error, levels)


def draws_at_once(design: Design, level: int) -> int:
    """How many draws of a design to integrate together, so that they stay in the cache."""
    q = design.n_effects
    points = len(normal_rule(q, 0 if design.conjugate else level).points)
    return max(1, _CELLS // (points * q * design.n_subjects))


def loglik_at(
    features: NDArray, design: Design, level: int, start: Conditional | None = None
) -> NDArray:
    """The log likelihoods (draw, subject) of one chunk of subjects, at one level."""
    start = conditional(features[:1], design) if start is None else start
    runs = pieces(np.arange(len(features)), draws_at_once(design, level))
    return np.vstack([integrate(features[rows], design, level, start).loglik for rows in runs])


def _levels(
    probes: NDArray, design: Design, tolerance: float, given: NDArray | None
) -> tuple[NDArray, NDArray]:
    """Each subject's first level that the next one confirms, and the change between the two."""
    n = design.n_subjects
    levels, error = np.zeros(n, np.int64) if given is None else given.copy(), np.zeros(n)
    if design.conjugate:
        return levels, error
    active = np.arange(n)
    previous = loglik_at(probes, design, 0)
    for level in range(1, LEVELS):
        current = loglik_at(probes, design.take(active), level)
        error[active] = np.sqrt(np.mean((current - previous) ** 2, axis=0))
        moving = error[active] > tolerance if given is None else given[active] >= level
        active, previous = active[moving], current[:, moving]
        if given is None:
            levels[active] = level
        if not len(active):
            break
    return levels, error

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

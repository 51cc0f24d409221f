"""Each subject's effects given their history, as weighted points.

Every subject gets the same standard points, placed around their own mode, and draws are cut into
chunks in a way that ignores the number of subjects. So no answer depends on the other subjects.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.design import Design
from jm_bayes.errors import InputError
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.likelihood.conditional import conditional
from jm_bayes.likelihood.rules import Rule
from jm_bayes.likelihood.subject import subject_logp

_POINTS_AT_ONCE = 2048  # for one subject, over a chunk of draws
_PROPOSAL_DF = 4.0
# Newton's method stops when the whole batch has converged, so it must go far enough for the
# batch not to matter.
_MODE_TOLERANCE = 1e-4


class Points(NamedTuple):
    """Standard points (draw, point, effect), and the log of what each stands for (draw, point)."""

    standard: NDArray
    log_volume: NDArray


def gridded(rule: Rule, draws: int) -> Points:
    """The same quadrature rule for every draw."""
    points, log_weights = rule
    arrays = points, log_weights + (points**2).sum(axis=1) / 2
    return Points(*(np.broadcast_to(array, (draws, *array.shape)) for array in arrays))


def scattered(q: int, count: int, draws: int, seed: int) -> Points:
    """Heavy-tailed Sobol points, which differ between draws so that their errors cancel."""
    from scipy.stats import qmc

    uniform = qmc.Sobol(q + 1, rng=seed).random_base2((count * draws - 1).bit_length())
    uniform = uniform[: count * draws].reshape(draws, count, q + 1) + 2.0**-31
    spread = 2 * special.gammaincinv(_PROPOSAL_DF / 2, uniform[..., q:]) / _PROPOSAL_DF
    points = special.ndtri(uniform[..., :q]) / np.sqrt(spread)
    return Points(points, (_PROPOSAL_DF + q) / 2 * np.log1p((points**2).sum(-1) / _PROPOSAL_DF))


def over_effects[T](
    function: Callable[[NDArray, NDArray, NDArray], T],
    features: NDArray,
    design: Design,
    points: Points,
    cores: int | None,
) -> list[T]:
    """``function(rows, effects, weights)`` for each chunk of the rows of ``features``.

    Effects are shaped (draw, point, effect, subject). Weights (draw, point, subject) sum to 1.
    """
    start = conditional(features[:1], design, tolerance=_MODE_TOLERANCE)

    def run(rows: NDArray) -> T:
        centre = conditional(features[rows], design, start, tolerance=_MODE_TOLERANCE)
        effects = centre.points(points.standard[rows, None])
        logp = subject_logp(features[rows], effects, design.parts)
        logp += points.log_volume[rows, :, None]
        # Far out in the tails a hazard overflows, and such a point has no weight.
        return function(rows, effects, special.softmax(np.fmax(logp, -np.inf, out=logp), axis=1))

    size = max(1, _POINTS_AT_ONCE // points.standard.shape[1])
    return list(threaded(run, pieces(np.arange(len(features)), size), cores))


def check_counts(seed: int, cores: int | None) -> None:
    """Refuse a seed or a number of cores that cannot be used."""
    for name, value, least in (("seed", seed, 0), ("cores", 1 if cores is None else cores, 1)):
        if not isinstance(value, int | np.integer) or value < least:
            raise InputError(f"{name!r} must be a whole number from {least} up, not {value!r}.")

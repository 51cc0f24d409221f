"""Draws of the marginal posterior, by importance sampling about its mode.

The likelihood is taken as quadratic and the prior is kept exact, which follows the funnel of a
smoothing SD. Proposals come from that stand-in, and the true likelihood weights them.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.coordinates import Coordinates, own_coordinates, wiggle_sd
from jm_bayes.inference.ascent import Point, curvature
from jm_bayes.inference.mode import Mode
from jm_bayes.inference.prior import log_prior
from jm_bayes.likelihood.chunks import pieces

BATCHES = 10
LOWEST_ESS, HIGHEST_K = 400, 0.7
_FEWEST = 200  # proposals, for the tail to be judged
_MOST_ROUNDS = 4
_POOL, _POOL_CELLS = 100_000, 5_000_000
_DF = 7.0
_DEFENCE = 0.1  # the share of proposals that come from the heavy-tailed pool as it is
_PROBES, _WEIGHT_ERROR = 4, 0.05

type Density = Callable[[NDArray], NDArray]


class Weighted(NamedTuple):
    """Resampled coordinates, and how far they can be trusted."""

    x: NDArray
    pareto_k: float
    ess: float  # of the resampled draws, counting repeats as one

    def faults(self) -> list[str]:
        """A sentence if they cannot be."""
        if not self.pareto_k <= HIGHEST_K:
            return [
                f"The Laplace fit cannot be trusted: Pareto k is {self.pareto_k:.2f}, above "
                f"{HIGHEST_K}, so the posterior is far from normal. Use method 'nuts'."
            ]
        if self.ess < LOWEST_ESS:
            return [
                f"The effective sample size is {self.ess:.0f}, under {LOWEST_ESS}: intervals are "
                "imprecise. Raise draws, or use method 'nuts'."
            ]
        return []


def sample(
    mode: Mode, draws: int, rng: np.random.Generator, update: Callable[[int], None]
) -> Weighted:
    """Weight proposals and resample ``draws`` of them, adding more while the ESS is short."""
    from arviz_stats.base import array_stats

    point, coordinates = mode.point, mode.point.likelihood.problem.coordinates
    pool, log_density, chances = _pool(point, _stand_in(point, mode.measuring), rng)
    loglik = _cheapest(point, pool[rng.choice(len(pool), _PROBES, p=chances)])
    chances = (1 - _DEFENCE) * chances + _DEFENCE / len(pool)
    ratios = log_prior(coordinates, pool) - log_density - np.log(chances)
    times, proposals = np.zeros(len(pool)), max(draws, _FEWEST)
    for attempt in range(_MOST_ROUNDS):
        chosen = _resample(chances, proposals, rng)
        for done, rows in enumerate(
            pieces(np.unique(chosen[times[chosen] == 0]), -(-proposals // BATCHES))
        ):
            ratios[rows] += loglik(pool[rows])
            update(BATCHES if attempt else done + 1)
        np.add.at(times, chosen, 1)
        tried = np.repeat(np.arange(len(pool)), times.astype(int))
        # ArviZ takes the negative log ratios, as they come in leave-one-out.
        log_weights, k = array_stats.psislw(-np.fmax(ratios[tried], np.nanmax(ratios[tried]) - 700))
        kept = tried[_resample(special.softmax(log_weights), draws, rng)]
        ess = draws**2 / float(np.sum(np.bincount(kept) ** 2))
        if k <= HIGHEST_K and ess >= min(LOWEST_ESS, 0.7 * draws):
            break
    return Weighted(pool[rng.permutation(kept)], float(k), ess)


def _resample(chances: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Systematic resampling, which repeats as little as the chances allow."""
    marks = (np.arange(count) + rng.random()) / count
    return np.searchsorted(np.cumsum(chances), marks).clip(max=len(chances) - 1)


def _unscaled(coordinates: Coordinates, x: NDArray) -> NDArray:
    """The coordinates with each wiggle at its own size, so that no smoothing SD scales it."""
    data, sizes = coordinates.data, coordinates.sizes
    own, end = own_coordinates(np, data, coordinates.split(x)), x.shape[-1] - sizes["correlation"]
    size = np.exp(own[..., data["wiggle_smoothing"]]) / wiggle_sd(np, data, own)
    x = x.copy()
    x[..., end - sizes["wiggle"] : end] *= size * np.sqrt(data["wiggle_information"])
    return x


def _in_unscaled(coordinates: Coordinates, x: NDArray, gradient: NDArray) -> NDArray:
    jacobian = _unscaled(coordinates, x + 1e-30j * np.eye(len(x))).imag * 1e30
    return np.linalg.solve(jacobian, gradient)


def _stand_in(point: Point, level: int) -> Density:
    """The log posterior, with the likelihood expanded to second order about the mode."""
    likelihood, coordinates, x = (
        point.likelihood,
        point.likelihood.problem.coordinates,
        point.stencil(),
    )
    gradients = likelihood.gradients(x, level)
    scores = np.array([_in_unscaled(coordinates, *pair) for pair in zip(x, gradients, strict=True)])
    stencil = _unscaled(coordinates, x)
    values, vectors = np.linalg.eigh(curvature(stencil, scores))
    root = vectors * np.sqrt(np.maximum(values, 0))
    score = _in_unscaled(coordinates, point.x, likelihood.gradients(x[:1], point.level)[0])

    def density(x: NDArray) -> NDArray:
        away = _unscaled(coordinates, x) - stencil[0]
        return log_prior(coordinates, x) + away @ score - ((away @ root) ** 2).sum(axis=1) / 2

    return density


def _pool(point: Point, density: Density, rng: np.random.Generator) -> tuple[NDArray, ...]:
    """Student-t draws with a density's moments, their log density, and their weights for it."""
    (values, vectors), centre, p = point.axes, point.x, len(point.x)
    spread, size = (vectors / np.sqrt(values)).T, min(_POOL, _POOL_CELLS // p)
    for count in (size // 5, size // 5, size):
        standard = rng.standard_normal((count, p)) * np.sqrt(_DF / rng.chisquare(_DF, (count, 1)))
        pool = centre + standard @ spread
        log_density = -(_DF + p) / 2 * np.log1p((standard**2).sum(axis=1) / _DF)
        chances = special.softmax(np.fmax(density(pool) - log_density, -np.inf))
        if 1 / (chances @ chances) > 10 * p:
            centre = chances @ pool
            spread = np.linalg.qr((pool - centre) * np.sqrt(chances)[:, None], mode="r")
    return pool, log_density, chances


def _cheapest(point: Point, probes: NDArray) -> Density:
    """The log likelihood, up to a constant, from the lowest level that is as good as the mode's.

    A rule's error grows with the subjects, but over the posterior it is close to linear. So a low
    level is tilted to have the accurate score at the mode, and checked at some typical draws.
    """
    likelihood, coordinates = point.likelihood, point.likelihood.problem.coordinates
    probes, steps = np.vstack([point.x, probes]), point.stencil()[1:] - point.x
    accurate = likelihood.values(probes, point.level)
    score = likelihood.gradients(point.x[None], point.level)[0]
    for level in range(point.level):
        up, down = np.split(likelihood.values(point.x + np.vstack([steps, -steps]), level), 2)
        error = score - np.linalg.solve(steps, (up - down) / 2)
        tilt = _in_unscaled(coordinates, point.x, error)

        def tilted(x: NDArray, level: int = level, tilt: NDArray = tilt) -> NDArray:
            return likelihood.values(x, level) + _unscaled(coordinates, x) @ tilt

        if np.std(tilted(probes) - accurate, ddof=1) < _WEIGHT_ERROR:
            return tilted
    return lambda x: likelihood.values(x, point.level)

"""A rule over the random effects, fitted to the survival curves that it has to average.

The log hazard is linear in the effects, so each draw's axes are turned to follow its principal
directions. Survival may be nearly a step along the first, is gentle along the next, and does not
depend on the rest. Each axis gets the points that it is seen to need.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial, reduce

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.encoding import Encoding
from jm_bayes.errors import ConvergenceWarning
from jm_bayes.posterior.population import law_rule
from jm_bayes.posterior.survival.paths import Curves

TOLERANCE = 5e-5
FEWEST_LEFT = 1e-4  # below this survival, a hazard rests on tails that the rule leaves out
_FINE_TOLERANCE = 1e-7
_CHEAP = 2000  # draws times points, up to which the fine tolerance is sought
_HERMITE = (1, 2, 3, 4, 5, 6, 8, 10, 13)
_MOST_IN_GRID = 6000
_FEWEST_SOBOL, _MOST_SOBOL = 2**12, 2**16
_MOST_WORK = 30_000_000  # draws times Sobol points
_SOBOL_TOLERANCE = 2e-4
_PILOT_DRAWS = 5  # spread from the least steep to the most, besides the steepest on each axis
_ORDINARY = 0.97  # the quantile of steepness, on every axis, up to which a draw is ordinary
_DEAR = 500  # points, from which ordinary draws are worth a rule of their own


@cache
def _axis(level: int, reach: float) -> tuple[NDArray, NDArray]:
    """Gauss-Hermite; then equal steps, which resolve a steep rise with far fewer points."""
    if level < len(_HERMITE):
        nodes, weights = special.roots_hermitenorm(_HERMITE[level])
    else:
        step = 0.6 / 1.2 ** (level - len(_HERMITE))
        nodes = step * np.arange(-(half := round(reach / step)), half + 1)
        weights = np.exp(-(nodes**2) / 2)
    return nodes, weights / weights.sum()


@dataclass(frozen=True)
class Grid:
    """A product rule, with a level for each axis and then one for a Student-t law's scales."""

    encoding: Encoding
    levels: tuple[int, ...]
    neglected: float  # the weight that may be left out in the tails

    def effects(self, theta: NDArray, axes: NDArray) -> tuple[NDArray, NDArray]:
        """Effects (draw, point, effect) and weights, given axes (draw, effect, axis)."""
        points, weights = self._standard
        points = points @ axes.swapaxes(1, 2)
        effects, weights = law_rule(self.encoding, theta, points, weights, self._scales)
        if self.encoding.law.has_df:
            kept, weights = _prune(weights, self.neglected)
            effects = effects[:, kept]
        return effects, weights

    @property
    def size(self) -> int:
        """The number of points, at most."""
        return len(self._standard[1]) * self._scales ** int(self.encoding.blocks.max() + 1)

    def raised(self, axis: int, by: int) -> Grid:
        """The rule with more points on one axis."""
        return replace(self, levels=tuple(n + by * (k == axis) for k, n in enumerate(self.levels)))

    @property
    def _scales(self) -> int:
        return round(4 * 1.35 ** self.levels[-1]) if self.encoding.law.has_df else 1

    @cached_property
    def _standard(self) -> tuple[NDArray, NDArray]:
        reach = -special.ndtri(self.neglected / 2)
        nodes, weights = zip(*(_axis(level, reach) for level in self.levels[:-1]), strict=True)
        kept, shares = _prune(reduce(np.multiply.outer, weights).ravel(), self.neglected)
        points = np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, len(nodes))
        return points[kept], shares


@dataclass(frozen=True)
class Sobol:
    """Evenly scattered points, for hazards that depend on too many directions for a grid."""

    encoding: Encoding
    size: int

    def effects(self, theta: NDArray, axes: NDArray) -> tuple[NDArray, NDArray]:
        """As for ``Grid``."""
        parameters, law, blocks = self.encoding.parameters, self.encoding.law, self.encoding.blocks
        q, chances = len(blocks), self._uniform
        effects = special.ndtri(chances[:, :q]) @ (parameters.root(theta) @ axes).swapaxes(1, 2)
        if law.has_df:
            df = parameters.report(theta)[:, parameters.find("random_df"), None]
            effects *= law.scale(chances[:, q:], df)[..., blocks]
        return effects, np.full(self.size, 1 / self.size)

    @cached_property
    def _uniform(self) -> NDArray:
        from scipy.stats import qmc

        blocks = self.encoding.blocks
        return qmc.Sobol(len(blocks) + blocks.max() + 1, bits=52, rng=0).random(self.size)


type Rule = Grid | Sobol


def _prune(weights: NDArray, neglected: float) -> tuple[NDArray, NDArray]:
    # Equal weights stay or go together, which keeps the rule symmetric.
    rising = np.sort(weights)
    kept = weights >= rising[np.searchsorted(np.cumsum(rising), neglected)] * (1 - 1e-9)
    return kept, weights[kept] / weights[kept].sum()


def principal_axes(slopes: NDArray, root: NDArray) -> tuple[NDArray, NDArray]:
    """Squared slopes (draw, axis) and axes (draw, effect, axis), the steepest first.

    The slopes in the effects are those that ``loadings`` gives.
    """
    standard = root.swapaxes(1, 2) @ np.moveaxis(slopes, 0, -1).reshape(*root.shape[:2], -1)
    steepness, axes = np.linalg.eigh(standard @ standard.swapaxes(1, 2))
    return steepness[:, ::-1], axes[..., ::-1]


def choose_rules(
    encoding: Encoding, average: Callable[[NDArray, Rule], Curves], steepness: NDArray
) -> list[tuple[NDArray, Rule]]:
    """Sets of draws, each with its rule. ``average`` takes the positions of a few draws.

    A few steep draws can need ten times the points of the rest, which then get their own rule.
    """

    def fitted(draws: NDArray) -> Rule:
        own = steepness[draws]
        ranks = np.linspace(0, len(draws) - 1, _PILOT_DRAWS).round().astype(int)
        pilot = draws[np.union1d(np.argsort(own.sum(axis=1))[ranks], own.argmax(axis=0))]
        return _choose_rule(encoding, partial(average, pilot), len(draws))

    every = np.arange(len(steepness))
    rule = fitted(every)
    limit = np.quantile(steepness, _ORDINARY, axis=0) + 1e-9
    ordinary = (steepness <= limit).all(axis=1)
    if rule.size < _DEAR or ordinary.sum() < 10 * _PILOT_DRAWS:
        return [(every, rule)]
    return [(every[ordinary], fitted(every[ordinary])), (every[~ordinary], rule)]


def _choose_rule(encoding: Encoding, average: Callable[[Rule], Curves], draws: int) -> Rule:
    """Refine a rule until ``average``, on a few draws and times, stops moving."""
    neglected = (_FINE_TOLERANCE if draws * 100 < _CHEAP else TOLERANCE) / 50
    coarsest = Grid(encoding, (2,) + (0,) * len(encoding.effects), neglected)
    most = _MOST_IN_GRID * (3 if encoding.law.has_df else 1)
    grid, enough = _refine(coarsest, average, TOLERANCE, most)
    if not enough:
        return _scatter(encoding, average, draws)
    return _refine(grid, average, _FINE_TOLERANCE, _CHEAP // draws)[0]


def _refine(
    grid: Grid, average: Callable[[Rule], Curves], tolerance: float, most: int
) -> tuple[Grid, bool]:
    """Raise each axis in turn until none needs it. Also says if ``most`` points were enough."""
    before = None
    while grid.size <= most and grid.levels != before:
        before, curves = grid.levels, average(grid)
        for axis in range(len(grid.levels) - 1 + grid.encoding.law.has_df):
            while grid.size <= most:
                finer = average(grid.raised(axis, 2))
                if (error := _distance(curves, finer)) <= tolerance:
                    break
                # After a large error two levels are taken at once, as their curves are known.
                grid = grid.raised(axis, 2 if error > 8 * tolerance else 1)
                curves = finer if error > 8 * tolerance else average(grid)
    return grid, grid.size <= most


def _scatter(encoding: Encoding, average: Callable[[Rule], Curves], draws: int) -> Sobol:
    """Double the points until two doublings hardly move the curves."""
    found = cache(lambda size: average(Sobol(encoding, size)))
    size = _FEWEST_SOBOL
    while (error := _distance(found(size), found(4 * size), 0.02)) > _SOBOL_TOLERANCE:
        if size >= _MOST_SOBOL or size * draws >= _MOST_WORK:
            warnings.warn(
                f"The average over the effects may be out by {error:.1g} in survival, or by "
                f"{50 * error:.0%} in the hazard."
                + " Fewer 'draws' allow a finer rule."
                * (size < _MOST_SOBOL),
                ConvergenceWarning,
                stacklevel=2,
            )
            break
        size *= 2
    return Sobol(encoding, size)


def _distance(curves: Curves, finer: Curves, share: float = 0.1) -> float:
    """The error in survival, or a share of the relative error in a hazard that many still run."""
    left = finer.survival
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = curves.density / finer.density * left / curves.survival
    weight = np.where(left > FEWEST_LEFT, np.sqrt(np.minimum(left / 0.05, 1.0)), 0.0) * share
    hazard = weight * np.minimum(np.abs(np.nan_to_num(ratio, nan=1.0) - 1), 1.0)
    return float(max(np.abs(curves.survival - left).max(), hazard.max()))

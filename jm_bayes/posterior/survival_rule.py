"""A rule over the random effects, fitted to the survival curves that it has to average.

The log hazard is linear in the effects, so each draw's axes are turned to follow its principal
directions. Survival may be nearly a step along the first, is gentle along the next, and does not
depend on the rest. Each axis gets the points that it is seen to need.
"""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, cached_property, reduce

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.encoding import Encoding
from jm_bayes.errors import ConvergenceWarning
from jm_bayes.posterior.population import law_rule
from jm_bayes.posterior.survival_paths import Curves

TOLERANCE = 5e-5
FEWEST_LEFT = 1e-4  # below this survival, a hazard rests on tails that the rule leaves out
_FINE_TOLERANCE = 1e-7
_CHEAP = 2000  # draws times points, up to which the fine tolerance is sought
_HERMITE = (1, 2, 3, 4, 5, 6, 8, 10, 13)
_SCALES = (4, 6, 8, 11, 15, 20, 27, 36)
_MOST_IN_GRID = 6000
_SOBOL_POWERS = range(11, 17)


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
class Rule:
    """A grid with a level for each axis and then one for a Student-t scale; or Sobol points."""

    encoding: Encoding
    levels: tuple[int, ...]
    neglected: float  # the weight that may be left out in the tails
    sobol_power: int = 0

    def effects(self, theta: NDArray, axes: NDArray) -> tuple[NDArray, NDArray]:
        """Effects (draw, point, effect) and weights, given axes (draw, effect, axis)."""
        points, weights = self._standard
        order = _SCALES[min(self.levels[-1], len(_SCALES) - 1)]
        points = points @ axes.swapaxes(1, 2)
        effects, weights = law_rule(self.encoding, theta, points, weights, order)
        if self.encoding.law.has_df:
            kept, weights = _prune(weights, self.neglected)
            effects = effects[:, kept]
        return effects, weights

    @property
    def size(self) -> int:
        """The number of points at each scale."""
        return len(self._standard[1])

    def raised(self, axis: int, by: int) -> "Rule":
        """The rule with more points on one axis."""
        return replace(self, levels=tuple(n + by * (k == axis) for k, n in enumerate(self.levels)))

    @cached_property
    def _standard(self) -> tuple[NDArray, NDArray]:
        q = len(self.levels) - 1
        if self.sobol_power:
            from scipy.stats import qmc

            points = special.ndtri(qmc.Sobol(q, rng=0).random_base2(self.sobol_power))
            return points, np.full(len(points), 1 / len(points))
        reach = -special.ndtri(self.neglected / 2)
        nodes, weights = zip(*(_axis(level, reach) for level in self.levels[:-1]), strict=True)
        kept, shares = _prune(reduce(np.multiply.outer, weights).ravel(), self.neglected)
        return np.stack(np.meshgrid(*nodes, indexing="ij"), -1).reshape(-1, q)[kept], shares


def _prune(weights: NDArray, neglected: float) -> tuple[NDArray, NDArray]:
    # Equal weights stay or go together, which keeps the rule symmetric.
    rising = np.sort(weights)
    kept = weights >= rising[np.searchsorted(np.cumsum(rising), neglected)] * (1 - 1e-9)
    return kept, weights[kept] / weights[kept].sum()


def principal_axes(slopes: NDArray, root: NDArray) -> NDArray:
    """Axes (draw, effect, axis), the steepest first, from the slopes that ``loadings`` gives."""
    steepness = root.swapaxes(1, 2) @ np.moveaxis(slopes, 0, -1).reshape(*root.shape[:2], -1)
    return np.linalg.eigh(steepness @ steepness.swapaxes(1, 2))[1][..., ::-1]


def choose_rule(encoding: Encoding, average: Callable[[Rule], Curves], draws: int) -> Rule:
    """Refine a rule until ``average``, on a few draws and times, stops moving."""
    q = len(encoding.effects)
    neglected = (_FINE_TOLERANCE if draws * 100 < _CHEAP else TOLERANCE) / 50
    rule = Rule(encoding, (2,) + (0,) * q, neglected)
    # With one axis too coarse, the others look steeper than they are. So the first goes first.
    while True:
        before, curves = rule, average(rule)
        for axis in range(q + encoding.law.has_df):
            while rule.size <= _MOST_IN_GRID:
                tolerance = _FINE_TOLERANCE if draws * rule.size < _CHEAP else TOLERANCE
                finer = average(rule.raised(axis, 2))
                if (error := _distance(curves, finer)) <= tolerance:
                    break
                # After a large error two levels are taken at once, as their curves are known.
                rule = rule.raised(axis, 2 if error > 8 * tolerance else 1)
                curves = finer if error > 8 * tolerance else average(rule)
        if rule.size > _MOST_IN_GRID:
            return _sobol(rule, average)
        if rule.levels == before.levels:
            return rule


def _sobol(rule: Rule, average: Callable[[Rule], Curves]) -> Rule:
    """For hazards that depend on too many directions for a grid."""
    if rule.encoding.law.has_df:
        rule = rule.raised(len(rule.levels) - 1, max(0, 3 - rule.levels[-1]))
    best = average(replace(rule, sobol_power=_SOBOL_POWERS.stop))
    for power in _SOBOL_POWERS:
        rule = replace(rule, sobol_power=power)
        if (error := _distance(average(rule), best)) <= 4 * TOLERANCE:
            return rule
    warnings.warn(
        f"The average over the effects is only accurate to about {error:.1g} in survival, or "
        f"{10 * error:.1%} in the hazard. Ask for times nearer to the follow-up.",
        ConvergenceWarning,
        stacklevel=2,
    )
    return rule


def _distance(curves: Curves, finer: Curves) -> float:
    """The error in survival, or a tenth of the relative error in a hazard that many still run."""
    left = finer.survival
    with np.errstate(divide="ignore", invalid="ignore"):
        ratio = curves.density / finer.density * left / curves.survival
    weight = np.where(left > FEWEST_LEFT, np.sqrt(np.minimum(left / 0.05, 1.0)), 0.0) / 10
    hazard = weight * np.minimum(np.abs(np.nan_to_num(ratio, nan=1.0) - 1), 1.0)
    return float(max(np.abs(curves.survival - left).max(), hazard.max()))

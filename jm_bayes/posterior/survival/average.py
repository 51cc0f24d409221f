"""Survival averaged over the law of the effects and over covariate patterns."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.likelihood.chunks import threaded
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.posterior.population import Patterns
from jm_bayes.posterior.survival.paths import (
    Curves,
    Paths,
    blocks,
    hazard_of,
    loadings,
)
from jm_bayes.posterior.survival.patterns import proportional, reduce_patterns
from jm_bayes.posterior.survival.rule import Rule, choose_rules, principal_axes

_RUN = 200_000  # numbers in one thread's share of the draws
_PROBES = np.array([0.03, 0.1, 0.2, 0.35, 0.5, 0.7, 1.0])  # shares of the time span


@dataclass(frozen=True)
class _Mixture:
    """Patterns in sets with proportional hazards. The first of a set is worked out for all."""

    sets: list[NDArray]
    weights: NDArray  # (group, pattern)
    paths: list[Paths]
    levels: Paths  # every pattern at one time, which gives the ratios

    @classmethod
    def build(
        cls, hazards: Hazards, patterns: Patterns, sets: list[NDArray], start: float, times: NDArray
    ) -> Self:
        subjects = patterns.subjects
        paths = [Paths.build(hazards, subjects[members[:1]], start, times) for members in sets]
        return cls(sets, patterns.weights, paths, Paths.build(hazards, subjects, start, times[-1:]))

    def average(self, features: NDArray, effects: NDArray, weights: NDArray) -> Curves:
        """Average over effects shaped (draw, point, effect), which have these weights."""
        draws, points, q = effects.shape
        levels = np.array(self.levels.log_hazard(features, np.zeros((1, 1, q, 1))))[:, :, 0, :, 0]
        sums = np.zeros((1 + len(levels), draws, levels.shape[2], len(self.paths[0].kept)))
        for members, paths in zip(self.sets, self.paths, strict=True):
            ratios = np.exp(levels[..., members] - levels[..., members[:1]])
            level, slopes = (part[:, :, :, 0] for part in loadings(paths, features, q))
            for rows in blocks(draws, points * paths.size):
                for some in blocks(points, paths.size):
                    chosen = effects[rows, some]
                    cumulative = paths.cumulative(features[rows], chosen[..., None])
                    hazard = chosen @ slopes[:, rows]
                    hazard += level[:, rows]
                    sums[:, rows, members] += _sums(
                        cumulative, hazard_of(hazard), ratios[:, rows], weights[some]
                    )
        sums = self.weights @ sums
        return Curves(sums[0], sums[1:])


def _sums(cumulative: list[NDArray], hazard: NDArray, ratios: NDArray, weights: NDArray) -> NDArray:
    """Survival and then each cause's density, shaped (1 + cause, draw, pattern, time)."""
    causes, draws, points, times = hazard.shape
    # With points last, the sums over causes and over points are both products of matrices.
    spent, weighted = (
        np.empty((draws, times, causes, points)),
        np.empty((draws, times, 1 + causes, points)),
    )
    weighted[:, :, 0] = weights
    for k in range(causes):
        spent[:, :, k] = cumulative[k][:, :, 0].swapaxes(1, 2)
        np.multiply(hazard[k].swapaxes(1, 2), weights, out=weighted[:, :, 1 + k])
    factors = np.ascontiguousarray(-np.moveaxis(ratios, 0, 2)[:, None])
    sums = np.empty((draws, times, 1 + causes, ratios.shape[2]))
    for some in blocks(times, ratios[0].size * points):
        survival = factors @ spent[:, some] if causes > 1 else factors * spent[:, some]
        sums[:, some] = weighted[:, some] @ np.exp(survival, out=survival).swapaxes(2, 3)
    sums = sums.transpose(2, 0, 3, 1)
    sums[1:] *= ratios[..., None]
    return sums


def over_law(
    hazards: Hazards,
    theta: NDArray,
    patterns: Patterns,
    start: float,
    times: NDArray,
) -> Curves:
    """The population's curves at rising times."""
    encoding, q = hazards.encoding, len(hazards.encoding.effects)
    features, root = encoding.parameters.features(theta), encoding.parameters.root(theta)
    end = _end(hazards, start, times)
    patterns, sets = _simplify(hazards, theta, patterns, start, end)

    probes = start + (end - start) * _PROBES
    leaders = patterns.subjects[[members[0] for members in sets[:20]]]
    slopes = loadings(Paths.build(hazards, leaders, start, probes), features, q)[1]
    steepness, axes = principal_axes(slopes, root)
    later = times[times > start]
    probes = np.union1d(probes, later[:: max(1, len(later) // 3)][len(later) > 10 :])
    trial = _Mixture.build(hazards, patterns, sets, start, probes)
    mixture = _Mixture.build(hazards, patterns, sets, start, times)

    def average(over: _Mixture, rows: NDArray, rule: Rule) -> Curves:
        return over.average(features[rows], *rule.effects(theta[rows], axes[rows]))

    runs = [
        (rows[run], rule)
        for rows, rule in choose_rules(encoding, partial(average, trial), steepness)
        for run in blocks(len(rows), max(rule.size * q, len(patterns.subjects) * len(times)), _RUN)
    ]
    curves = Curves.join(threaded(lambda run: average(mixture, *run), runs, None))
    order = np.argsort(np.concatenate([rows for rows, _ in runs]))
    return Curves(curves.survival[order], curves.density[:, order])


def at_zero(
    hazards: Hazards, theta: NDArray, patterns: Patterns, start: float, times: NDArray
) -> NDArray:
    """The survival (draw, group, time) at zero effects, averaged over the patterns."""
    simple = _simplify(hazards, theta, patterns, start, _end(hazards, start, times), spread=0.0)
    mixture = _Mixture.build(hazards, *simple, start, times)
    features, q = hazards.encoding.parameters.features(theta), len(hazards.encoding.effects)
    zero = np.zeros((len(theta), 1, q))
    runs = blocks(len(theta), len(simple[0].subjects) * len(times), _RUN)
    return np.concatenate([mixture.average(features[r], zero[r], np.ones(1))[0] for r in runs])


def _end(hazards: Hazards, start: float, times: NDArray) -> float:
    return times[-1] if times[-1] > start else start + 1e-3 * hazards.span


def _simplify(
    hazards: Hazards,
    theta: NDArray,
    patterns: Patterns,
    start: float,
    end: float,
    spread: float = 1.0,
) -> tuple[Patterns, list[NDArray]]:
    patterns = reduce_patterns(hazards, theta, patterns, start, end, spread)
    return patterns, proportional(hazards, theta, patterns.subjects, start, end)

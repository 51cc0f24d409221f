"""Survival and incidence after a landmark, averaged over each subject's effects.

Time is cut into steps. The hazards' integrals over a step give survival exactly, and competing
causes share a step's events in proportion to them. Each subject gets the fewest steps, and the
fewest points in the effects, that finer ones confirm on a few draws.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import pairwise, takewhile

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.design.encoding import Encoding
from jm_bayes.likelihood.chunks import pieces
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.likelihood.rules import LEVELS, Rule, normal_rule
from jm_bayes.posterior.prediction.effects import Folding, Points, gridded, over_effects, scattered
from jm_bayes.posterior.prediction.unseen import Factors, Unseen
from jm_bayes.tables import Study

TOLERANCE = 5e-4  # in a probability
_SUBJECTS = 256  # in a block
_PROBES = 4
_HALVINGS = 8
# A rule is used if its points hold this many numbers, and may confirm others if it has this many
# points.
_LARGEST_USED, _LARGEST_TRIED = 1600, 2500
# Scattered points: for each draw, and the least in all without and with simulated measurements.
_SCATTERED, _LEAST, _LEAST_SIMULATED = 256, 2**15, 2**17


@dataclass(frozen=True)
class Forecast:
    """What to predict: one group of competing events, at times from a landmark on."""

    encoding: Encoding
    theta: NDArray  # (draw, parameter)
    process: int
    landmark: float
    times: NDArray
    unseen: Unseen | None
    seed: int
    cores: int | None

    def blocks(self, history: Study) -> Iterator[tuple[NDArray, NDArray]]:
        """Some subjects' positions, and their incidences (draw, subject, time, cause)."""
        size = max(1, min(_SUBJECTS, 20_000_000 // (len(self.theta) * len(self.times))))
        for subjects in pieces(np.arange(len(history)), size):
            yield subjects, _Block(self, history.take(subjects)).incidence()

    @cached_property
    def causes(self) -> int:
        """How many events compete."""
        return len(self.encoding.process(self.process))

    @cached_property
    def rules(self) -> list[Rule]:
        """The levels of quadrature that are worth trying."""
        q, heavy = len(self.encoding.effects), self.encoding.law.has_df
        rules = (normal_rule(q, level, heavy) for level in range(LEVELS))
        return list(takewhile(lambda rule: len(rule.points) <= _LARGEST_TRIED, rules))

    @cached_property
    def scatter(self) -> Points:
        """Points for subjects whom no small rule serves. Few draws get several sets each."""
        least, draws = _LEAST_SIMULATED if self.unseen else _LEAST, len(self.theta)
        sets = max(1, round(least / (_SCATTERED * draws)))
        return scattered(len(self.encoding.effects), _SCATTERED, sets * draws, self.seed)

    def cuts(self, halvings: int) -> NDArray:
        """The ends of the steps, from the landmark on."""
        cuts = [np.array([self.landmark]), self.times]
        if self.unseen is not None:
            cuts.append(self.unseen.breaks)
        if self.causes > 1:
            cuts += [e.baseline.shape().breaks.ravel() for e in self.encoding.process(self.process)]
        ends = np.unique(np.clip(np.concatenate(cuts), self.landmark, self.times.max()))
        for _ in range(halvings):
            ends = np.union1d(ends, (ends[1:] + ends[:-1]) / 2)
        return ends


@dataclass(frozen=True)
class _Block:
    """A forecast for a few hundred subjects."""

    forecast: Forecast
    study: Study
    _steps: dict[int, list[list[Design]]] = field(default_factory=dict)

    def incidence(self) -> NDArray:
        forecast, n = self.forecast, len(self.study)
        theta, rules = forecast.theta, forecast.rules
        probes = theta[np.unique(np.linspace(0, len(theta) - 1, _PROBES).astype(int))]

        def probe(subjects: NDArray, level: int, halvings: int) -> NDArray:
            return self._average(
                probes, subjects, gridded(rules[level], len(probes)), halvings, None
            )

        halvings, levels = np.zeros(n, np.int64), np.full(n, len(rules))
        if forecast.causes > 1:
            halvings = _settle(
                lambda who, rung: probe(who, min(1, len(rules) - 1), rung), n, _HALVINGS, 1
            )
        if forecast.unseen is None:
            levels = _settle(lambda who, rung: probe(who, rung, 0), n, len(rules), 2)
            levels[levels >= sum(rule.points.size <= _LARGEST_USED for rule in rules)] = len(rules)

        result = np.empty((len(theta), n, len(forecast.times), forecast.causes))
        for level, halved in np.unique([levels, halvings], axis=1).T.tolist():
            who = np.flatnonzero((levels == level) & (halvings == halved))
            points = forecast.scatter if level == len(rules) else gridded(rules[level], len(theta))
            sets = len(points.standard) // len(theta)
            values = self._average(np.tile(theta, (sets, 1)), who, points, halved, forecast.unseen)
            result[:, who] = values.reshape(sets, len(theta), *values.shape[1:]).mean(axis=0)
        return result

    @cached_property
    def _design(self) -> Design:
        return Design.build(self.forecast.encoding, self.study)

    def _hazards(self, halvings: int) -> list[list[Design]]:
        """For each step and cause, the chance of surviving that cause alone."""
        if halvings not in self._steps:
            forecast, everyone = self.forecast, np.arange(len(self.study))
            hazards, cuts = (
                Hazards(forecast.encoding, self.study, forecast.process),
                forecast.cuts(halvings),
            )
            bare = replace(self._design, gaussian=None, visits=None)
            self._steps[halvings] = [
                [
                    replace(bare, hazard=hazards.cumulative(everyone, start, end, cause).table)
                    for cause in range(forecast.causes)
                ]
                for start, end in pairwise(cuts)
            ]
        return self._steps[halvings]

    def _average(
        self, theta: NDArray, who: NDArray, points: Points, halvings: int, unseen: Unseen | None
    ) -> NDArray:
        """Some subjects' incidences (draw, subject, time, cause), by one rule."""
        forecast = self.forecast
        features, cuts = forecast.encoding.parameters.features(theta), forecast.cuts(halvings)
        folding = Folding(len(who), points.standard.shape[1])
        repeated = who[folding.subjects]
        steps = [
            [cause.take(repeated).parts[-1:] for cause in step] for step in self._hazards(halvings)
        ]
        factors = unseen and Factors(unseen, self.study.take(who), cuts, forecast.seed)
        result = np.zeros((len(theta), len(who), len(forecast.times), forecast.causes))

        def fill(rows: NDArray, effects: NDArray, free: NDArray) -> None:
            values = factors.simulate(theta[rows], effects, int(rows[0])) if factors else {}
            total, folded = np.zeros((len(rows), len(who), forecast.causes)), folding.fold(effects)
            for step, tables in enumerate(steps):
                logs = [folding.logp(features[rows], folded, parts) for parts in tables]
                for cause, log in enumerate(logs):
                    if factors:
                        with np.errstate(over="ignore", invalid="ignore"):
                            log *= np.exp(factors.log(theta[rows], values, step, cause))
                    np.fmax(log, -1e300, out=log)
                total += _leave(free, logs)
                for time in np.flatnonzero(forecast.times == cuts[step + 1]):
                    result[rows, :, time] = total

        over_effects(
            fill, features, self._design.take(who), points, forecast.cores, same_chunks=bool(unseen)
        )
        return result


def _leave(free: NDArray, logs: list[NDArray]) -> NDArray:
    """Take one step's events out of the weights ``free``; return them (draw, subject, cause).

    ``logs`` holds each cause's integrated hazard, negated.
    """
    every = sum(logs[1:], logs[0])
    change = np.expm1(every)
    change *= free
    free += change
    if len(logs) == 1:
        return -change.sum(axis=1)[..., None]
    change /= np.minimum(every, -1e-300)
    return -np.stack([np.einsum("dpn,dpn->dn", change, log) for log in logs], axis=-1)


def _settle(
    evaluate: Callable[[NDArray, int], NDArray], n: int, rungs: int, confirmations: int
) -> NDArray:
    """Each subject's first rung that the next ones confirm, or ``rungs`` if there is none."""
    found, active = np.full(n, rungs), np.arange(n)
    recent: list[NDArray] = []
    for rung in range(rungs):
        recent = [*recent[-confirmations:], evaluate(active, rung)]
        if rung < confirmations:
            continue
        agree = np.ptp(recent, axis=0).max(axis=(0, 2, 3)) < TOLERANCE
        found[active[agree]] = rung - confirmations
        active, recent = active[~agree], [values[:, ~agree] for values in recent]
        if not len(active):
            return found
    if len(recent) > 1:
        # Nothing confirms the last rung, but it is far better than the one before.
        found[active[np.ptp(recent[-2:], axis=0).max(axis=(0, 2, 3)) < 4 * TOLERANCE]] = rungs - 1
    return found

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
from jm_bayes.likelihood.rules import LEVELS, Rule, is_spherical, normal_rule
from jm_bayes.posterior.prediction.effects import (
    Folding,
    Points,
    gridded,
    over_effects,
    scattered,
    turned,
)
from jm_bayes.posterior.prediction.unseen import Factors, Unseen
from jm_bayes.tables import Study

TOLERANCE = 5e-4  # in a probability
_SUBJECTS = 256  # in a block
_PROBES = 4
_HALVINGS = 8
# A rule is used if its points hold this many numbers, and may confirm others if it has this many
# points.
_LARGEST_USED, _LARGEST_TRIED = 1600, 2500
# Points that differ between draws. With few draws each gets several sets, to make up a total.
_TURNED, _SCATTERED = -2, -1
_SET_SIZE, _SETS, _SIMULATED_SETS = 256, 128, 512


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
    _sets: dict[int, Points] = field(default_factory=dict)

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

    def points(self, choice: int) -> Points:
        """The points of a level, or of ``_TURNED`` or ``_SCATTERED``."""
        draws = len(self.theta)
        if choice >= 0:
            return gridded(self.rules[choice], draws)
        if choice not in self._sets:
            count = draws * max(1, round((_SIMULATED_SETS if self.unseen else _SETS) / draws))
            self._sets[choice] = (
                turned(self.rules[1], count)
                if choice == _TURNED
                else scattered(len(self.encoding.effects), _SET_SIZE, count, self.seed)
            )
        return self._sets[choice]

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
        forecast, theta, n = self.forecast, self.forecast.theta, len(self.study)
        halvings, choices = np.zeros(n, np.int64), np.full(n, _SCATTERED)
        if forecast.causes > 1:
            points = gridded(forecast.rules[:2][-1], _PROBES)
            halvings = _settle(lambda who, rung: self._probe(who, points, rung), n, _HALVINGS, 1)
        if forecast.unseen is None:
            choices = self._choose_points()

        result = np.empty((len(theta), n, len(forecast.times), forecast.causes))
        for choice, halved in np.unique([choices, halvings], axis=1).T.tolist():
            who = np.flatnonzero((choices == choice) & (halvings == halved))
            points = forecast.points(choice)
            sets = len(points.standard) // len(theta)
            values = self._average(np.tile(theta, (sets, 1)), who, points, halved, forecast.unseen)
            result[:, who] = values.reshape(sets, len(theta), *values.shape[1:]).mean(axis=0)
        return result

    def _choose_points(self) -> NDArray:
        """A rule that is right for each draw; failing that, points that are right on average."""
        rules = self.forecast.rules
        choices = _settle(
            lambda who, rung: self._probe(who, gridded(rules[rung], _PROBES), 0),
            len(self.study),
            len(rules),
            2,
        )
        hard = np.flatnonzero(choices >= sum(rule.points.size <= _LARGEST_USED for rule in rules))
        choices[hard] = _SCATTERED
        spherical = is_spherical(self._design.n_effects, self.forecast.encoding.law.has_df)
        if len(hard) and len(rules) > 2 and spherical:
            coarse, fine = (self._probe(hard, turned(rule, 4 * _PROBES), 0) for rule in rules[1:3])
            bias = np.abs((coarse - fine).mean(axis=0)).max(axis=(1, 2))
            choices[hard[bias < 2 * TOLERANCE]] = _TURNED
        return choices

    def _probe(self, who: NDArray, points: Points, halvings: int) -> NDArray:
        """The incidences at a few evenly spaced draws, with no simulated measurements."""
        theta = self.forecast.theta
        rows = np.linspace(0, len(theta) - 1, len(points.standard)).astype(int)
        return self._average(theta[rows], who, points, halvings, None)

    @cached_property
    def _design(self) -> Design:
        return Design.build(self.forecast.encoding, self.study)

    def _hazards(self, halvings: int) -> list[list[Design]]:
        """For each step and cause, the chance of surviving that cause alone."""
        if halvings not in self._steps:
            forecast, everyone = self.forecast, np.arange(len(self.study))
            cuts = forecast.cuts(halvings)
            hazards = Hazards(forecast.encoding, self.study, forecast.process).in_steps(cuts)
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

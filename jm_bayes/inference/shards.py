"""The marginal likelihood of all subjects, as a sum over shards that any process can evaluate."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.inference.problem import Problem
from jm_bayes.likelihood import marginal
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.likelihood.conditional import Conditional, conditional

# Calls a function with each tuple of arguments, anywhere, and returns the results in order.
type Starmap = Callable[[Callable[..., Any], Sequence[tuple]], list]

# Neither depends on the workers, so that every way of running gives the same sums.
SHARD = 4096
_ROWS = 100


class Shard(NamedTuple):
    """Some subjects, and their conditional at the latest point of a search."""

    design: Design
    centre: Conditional


def on_threads(cores: int | None) -> Starmap:
    """The way to run in this process."""
    return lambda function, tasks: threaded(lambda task: function(*task), tasks, cores)


class Likelihood(NamedTuple):
    """The log likelihood of a problem, as a function of its unconstrained coordinates."""

    problem: Problem
    shards: list[Shard]
    starmap: Starmap

    @classmethod
    def build(cls, problem: Problem, x: NDArray, starmap: Starmap) -> Likelihood:
        """Encode the subjects a shard at a time, so that no step holds more than the result."""
        features, shards = problem.coordinates.features(x[None]), []
        for subjects in pieces(np.arange(len(problem.study)), SHARD):
            whole = len(subjects) == len(problem.study)
            design = (
                problem.design
                if whole
                else Design.build(problem.encoding, problem.study.take(subjects))
            )
            with np.errstate(all="ignore"):
                shards.append(Shard(design, marginal.first_centre(features, design)))
        return cls(problem, shards, starmap)

    @property
    def exact(self) -> bool:
        """Whether the integrals have no error at any level."""
        return all(shard.design.conjugate for shard in self.shards)

    def moved(self, x: NDArray, level: int) -> tuple[Likelihood, float, NDArray]:
        """The same likelihood centred at ``x``, with its value and gradient there."""
        coordinates = self.problem.coordinates
        features = coordinates.features(x[None])
        found = self.starmap(_move, [(shard, features, level) for shard in self.shards])
        centres, values, scores = zip(*found, strict=True)
        shards = [Shard(s.design, c) for s, c in zip(self.shards, centres, strict=True)]
        gradient = coordinates.jacobian(x) @ np.sum(scores, axis=(0, 1))
        return self._replace(shards=shards), float(np.sum(values)), gradient

    def values(self, x: NDArray, level: int) -> NDArray:
        """The value at each row of ``x``; minus infinity where it cannot be worked out."""
        return np.fmax(self._rows(x, level, False)[0], -np.inf)

    def gradients(self, x: NDArray, level: int) -> NDArray:
        """The gradient at each row of ``x``."""
        jacobian, scores = self.problem.coordinates.jacobian, self._rows(x, level, True)[1]
        return np.array([jacobian(row) @ score for row, score in zip(x, scores, strict=True)])

    def _rows(self, x: NDArray, level: int, scored: bool) -> tuple[NDArray, NDArray]:
        features = self.problem.coordinates.features(x)
        # Many shards keep the workers busy by themselves, and each then travels only once.
        runs = pieces(np.arange(len(x)), _ROWS if len(self.shards) < 8 else len(x))
        tasks = [(shard, features[rows], level, scored) for rows in runs for shard in self.shards]
        values, scores = np.zeros(len(x)), np.zeros(features.shape)
        for k, (value, score) in enumerate(self.starmap(_sums, tasks)):
            values[runs[k // len(self.shards)]] += value
            scores[runs[k // len(self.shards)]] += score
        return values, scores


def _sums(shard: Shard, features: NDArray, level: int, scored: bool) -> tuple[NDArray, NDArray]:
    values, scores = np.zeros(len(features)), np.zeros(features.shape)
    with np.errstate(all="ignore"):
        found = marginal.integrals(features, shard.design, level, shard.centre, centring=0.3)
        for rows, _, design, integral in found:
            values[rows] += integral.loglik.sum(axis=1)
            if scored:
                scores[rows] += marginal.score(features[rows], design, integral)
    return values, scores


def _move(shard: Shard, features: NDArray, level: int) -> tuple[Conditional, NDArray, NDArray]:
    with np.errstate(all="ignore"):
        centre = conditional(features, shard.design, shard.centre)
    return centre, *_sums(Shard(shard.design, centre), features, level, True)

"""The top of the marginal likelihood or posterior, with quadrature that is fine enough there."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from jm_bayes.errors import InputError
from jm_bayes.inference.ascent import DIFFERENCE, UNBOUNDED, Point, climb
from jm_bayes.inference.problem import Problem
from jm_bayes.inference.shards import Likelihood, Starmap
from jm_bayes.likelihood.rules import LEVELS

STAGES = 3
# With over twice this many subjects, the search starts from a fit to a random sample of them.
SAMPLE = 2000
_CONVERGED = 3e-3  # standard errors from the top
_TIME_TOLERANCE = 2e-5
# The most that the next level may move the estimates, in standard errors, and the log likelihood.
_SHIFT, _CHANGE = 0.02, 0.01
_INFORMATION_ERROR = 0.015  # relative, so that standard errors are within 1%


class Mode(NamedTuple):
    """The top, and by how much the last rise in level moved it and its value."""

    point: Point
    shift: float  # in standard errors
    change: float
    measuring: int  # the level that serves for the information

    @property
    def converged(self) -> bool:
        """Whether the gradient vanishes there, and nothing curves upwards."""
        lowest = np.linalg.eigvalsh(self.point.information)[0]
        return bool(self.point.distance() < 10 * _CONVERGED and lowest > -0.01)

    def faults(self) -> list[str]:
        """A sentence for each reason to doubt that this is the top."""
        point, faults = self.point, []
        if not self.converged:
            faults.append(
                "The optimiser did not converge, so the estimates and their errors cannot be "
                "trusted. Drop a random effect or a link that the data hardly measure, or use "
                "method 'nuts'."
            )
        if self.shift > 5 * _SHIFT or (not point.penalised and self.change > 10 * _allowed(point)):
            faults.append(
                "The integral over the random effects has not settled: its finest rule moved the "
                f"estimates by {self.shift:.2g} standard errors and the log likelihood by "
                f"{self.change:.2g}. Method 'nuts' needs no such integral."
            )
        return faults


def find_mode(
    problem: Problem, penalised: bool, starmap: Starmap, update: Callable[[int], None]
) -> Mode:
    """Maximise the likelihood, times the prior if ``penalised``. ``update`` hears of each stage."""
    start, n = _start(problem, starmap), len(problem.study)
    update(1)
    finer = problem.accurate(problem.coordinates.features(start.x[None]), _TIME_TOLERANCE)
    likelihood = start.likelihood
    if finer is not likelihood.problem:
        likelihood = Likelihood.build(finer, start.x, starmap)
    point = Point.at(likelihood, True, start.level, start.x, start.information)
    if len(start.likelihood.problem.study) < n:
        point = point.measured()
    point, shift, change = _refine(point)
    update(2)
    if not penalised:
        # The priors go only once the rule is fine. A coarse one's scores can drive an SD to 0,
        # where no gradient is left to bring it back.
        level = max(point.level - 1, 0)
        point = Point.at(point.likelihood, False, level, point.x, point.information)
        point, shift, change = _refine(point)
    measuring = _measuring(point)
    for _ in range(3):
        point = climb(point, _CONVERGED, measuring).measured(measuring)
        if point.distance() < 2 * _CONVERGED:
            break
    update(STAGES)
    mode = Mode(point, shift, change, measuring)
    if _noiseless(point) and not mode.converged:
        raise InputError(UNBOUNDED)
    return mode


def _noiseless(point: Point) -> bool:
    """Whether a residual SD has fallen to a tiny part of its first guess."""
    coordinates = point.likelihood.problem.coordinates
    change = coordinates.theta(point.x) - coordinates.theta(coordinates.start())
    return bool((change[coordinates.encoding.parameters.find("residual")] < np.log(1e-8)).any())


def _refine(point: Point) -> tuple[Point, float, float]:
    """Climb roughly, and raise the level until that hardly shifts the top or changes its value."""
    point, shift, change = climb(point, 0.3), 0.0, 0.0
    while point.level < LEVELS - 1 and not point.likelihood.exact:
        coarse, point = point, point.moved(level=point.level + 1)
        shift = point.distance(point.gradient - coarse.gradient)
        change = abs(point.value - coarse.value)
        if shift < _SHIFT and (point.penalised or change < _allowed(point)):
            break
        point = climb(point, 0.3, coarse.level)
    return point, shift, change


def _allowed(point: Point) -> float:
    return _CHANGE * max(1.0, len(point.likelihood.problem.study) / SAMPLE) ** 0.5


def _measuring(point: Point) -> int:
    """The lowest level whose information the next confirms, along a few random directions.

    Its relative error does not grow with the subjects, so it is often below the mode's level.
    """
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (3, len(point.x)))
    x = np.vstack([point.x, point.x + signs @ (point.stencil()[1:] - point.x)])
    coarse = point.likelihood.gradients(x, 0)
    for level in range(point.level):
        fine = point.likelihood.gradients(x, level + 1)
        errors = (fine - coarse)[1:] - (fine - coarse)[0]
        if max(map(point.distance, errors)) < _INFORMATION_ERROR * DIFFERENCE:
            return level
        coarse = fine
    return point.level


def _start(problem: Problem, starmap: Starmap) -> Point:
    """A rough posterior mode. The priors keep it off the boundaries, where a search can stick."""
    n, x = len(problem.study), problem.coordinates.start()
    if n > 2 * SAMPLE:
        sample = np.sort(np.random.default_rng(0).choice(n, SAMPLE, replace=False))
        problem = replace(problem, study=problem.study.take(sample))
    point = Point.at(Likelihood.build(problem, x, starmap), True, 0, x, 100 * np.eye(len(x)))
    if not point.finite:
        raise InputError(
            "The likelihood is not finite at the first guess. Check any priors and fixed links "
            "against the units of the data."
        )
    return climb(point.measured(), 0.3)

"""Climbing the marginal likelihood, or the posterior, by quasi-Newton steps in a trust region.

SciPy's optimisers do not serve, because under quadrature the score is not exactly the derivative
of the value, and their line searches fail near the top.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.coordinates import REAL_KINDS, Coordinates
from jm_bayes.errors import InputError
from jm_bayes.inference.prior import log_prior, prior_gradient
from jm_bayes.inference.shards import Likelihood

# A curvature below this counts as this. The coordinates are scaled so that 1 is a modest step.
FLATTEST = 1e-5
_MOST_STEPS = 300
_LONGEST_STEP, _LONGEST_LOG_STEP = 32.0, 2.0  # in all, and in a logarithm or a logit
DIFFERENCE, _LONGEST_DIFFERENCE = 1e-3, 1e-2  # in standard errors, and in coordinates
_SLACK = 1e-3  # for each subject: how far quadrature may set value and score apart
UNBOUNDED = (
    "The likelihood rises without limit, as when the model fits every measurement exactly. Check "
    "that the outcome is measured, and not itself a fitted value."
)


@dataclass(frozen=True)
class Point:
    """A place in a search, with the objective's value, gradient and negative Hessian there."""

    likelihood: Likelihood
    penalised: bool
    level: int
    x: NDArray
    value: float
    gradient: NDArray
    information: NDArray

    @classmethod
    def at(
        cls, likelihood: Likelihood, penalised: bool, level: int, x: NDArray, information: NDArray
    ) -> Self:
        """Evaluate the log likelihood, with the log prior if ``penalised``."""
        coordinates = likelihood.problem.coordinates
        likelihood, value, gradient = likelihood.moved(x, level)
        if penalised:
            value += float(log_prior(coordinates, x))
            gradient += prior_gradient(coordinates, x)
        return cls(likelihood, penalised, level, x, value, gradient, information)

    def moved(self, x: NDArray | None = None, level: int | None = None) -> Self:
        """The same search at another place or level. The information is carried along."""
        x, level = self.x if x is None else x, self.level if level is None else level
        return self.at(self.likelihood, self.penalised, level, x, self.information)

    @property
    def finite(self) -> bool:
        """Whether the value and gradient could be worked out."""
        return bool(np.isfinite(self.value) and np.isfinite(self.gradient).all())

    @cached_property
    def axes(self) -> tuple[NDArray, NDArray]:
        """The information's eigenvalues, made positive, and its eigenvectors as columns."""
        values, vectors = np.linalg.eigh(self.information)
        return np.maximum(np.abs(values), FLATTEST), vectors

    def distance(self, gradient: NDArray | None = None) -> float:
        """The length, in standard errors, of the Newton step for its own or another gradient."""
        values, vectors = self.axes
        pull = (self.gradient if gradient is None else gradient) @ vectors
        return float(np.sqrt(pull**2 @ (1 / values)))

    def stencil(self) -> NDArray:
        """The place itself, then a short step along each axis."""
        values, vectors = self.axes
        lengths = np.minimum(DIFFERENCE / np.sqrt(values), _LONGEST_DIFFERENCE)
        return self.x + np.vstack([np.zeros(len(values)), (vectors * lengths).T])

    def measured(self, level: int | None = None) -> Self:
        """The point with its information measured afresh, at its own level or another."""
        x = self.stencil()
        gradients = self.likelihood.gradients(x, self.level if level is None else level)
        if self.penalised:
            gradients += [prior_gradient(self.likelihood.problem.coordinates, row) for row in x]
        if not np.isfinite(gradients).all():
            return self
        return replace(self, information=curvature(x, gradients))


def first_bounded(coordinates: Coordinates) -> int:
    """Where the coordinates that are unscaled logarithms and logits begin."""
    return sum(coordinates.sizes.get(kind, 0) for kind in REAL_KINDS)


def curvature(x: NDArray, gradients: NDArray) -> NDArray:
    """The negative Hessian, from the gradients on a stencil."""
    try:
        information = np.linalg.solve(x[1:] - x[0], gradients[0] - gradients[1:])
    except np.linalg.LinAlgError:
        raise InputError(UNBOUNDED) from None
    return (information + information.T) / 2


def climb(point: Point, tolerance: float, measuring: int | None = None) -> Point:
    """Climb until within ``tolerance`` standard errors of the top, or until no step helps.

    Between measurements of the information, at the level ``measuring``, BFGS updates it. If the
    scores of a coarse rule lead the value downhill, the highest point so far is returned.
    """
    radius, age, slack = 2.0, 0, _SLACK * len(point.likelihood.problem.study)
    highest = point
    for _ in range(_MOST_STEPS):
        if point.distance() < tolerance or radius < 1e-7:
            break
        step = _step(point, radius)
        trial, length, age = point.moved(point.x + step), float(np.linalg.norm(step)), age + 1
        # The scores give the gain more exactly than the values do, where the two agree.
        gain, by_scores = trial.value - point.value, (point.gradient + trial.gradient) @ step / 2
        if abs(gain - by_scores) < slack:
            gain = by_scores
        if trial.finite and gain > 0:
            point = replace(trial, information=_updated(point, step, trial.gradient))
            radius = min(max(radius, 2 * length), _LONGEST_STEP)
            if point.value < highest.value - slack:
                return highest
            highest = point if point.value > highest.value else highest
        else:
            radius, age = length / 3, age + 2
        if age >= max(8, len(step) // 2):
            point, age = point.measured(measuring), 0
    return point


def _step(point: Point, radius: float) -> NDArray:
    """The Newton step, damped until it is no longer than ``radius``."""
    values, vectors = point.axes
    pull, damping = point.gradient @ vectors, 0.0
    first = first_bounded(point.likelihood.problem.coordinates)
    while True:
        step = vectors @ (pull / (values + damping))
        if not (np.linalg.norm(step) > radius or (abs(step[first:]) > _LONGEST_LOG_STEP).any()):
            return step
        damping = max(1.3 * damping, FLATTEST)


def _updated(point: Point, step: NDArray, gradient: NDArray) -> NDArray:
    """The BFGS update, with Powell's damping so that it stays positive definite."""
    values, vectors = point.axes
    information = (vectors * values) @ vectors.T
    expected, change = information @ step, point.gradient - gradient
    if change @ step < 0.2 * (bend := expected @ step):
        change = expected + 0.8 * bend / (bend - change @ step) * (change - expected)
    return (
        information
        + np.outer(change, change) / (change @ step)
        - np.outer(expected, expected) / bend
    )

"""Standard errors at the maximum of the likelihood, and what to say where there are none."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.coordinates import Coordinates
from jm_bayes.design.parameters import Parameter
from jm_bayes.errors import first_few
from jm_bayes.inference.ascent import Point, first_bounded

_Z = float(special.ndtri(0.975))
# Directions with less curvature than this are tested for whether the likelihood falls both ways.
_SUSPECT = 1e-2
# A standard error above this, of a logarithm or a logit, spans a factor of 2,500 in its interval.
_VAGUE = 2.0
_FARTHEST = 30.0


class Wald(NamedTuple):
    """The normal approximation: ``x + standard normal @ spread``, in the coordinates."""

    coordinates: Coordinates
    x: NDArray
    spread: NDArray
    boundary: NDArray  # (parameter,): whether it is at a boundary, or not identified

    def theta(self, x: NDArray) -> NDArray:
        """The parameters, with correlations that stay positive definite after rounding."""
        real = first_bounded(self.coordinates)
        x = np.concatenate([x[..., :real], x[..., real:].clip(-_FARTHEST, _FARTHEST)], axis=-1)
        theta = self.coordinates.theta(x)
        theta[..., self.coordinates.encoding.parameters.find("random_corr")] *= 1 - 1e-10
        return theta

    def draw(self, draws: int, rng: np.random.Generator) -> NDArray:
        """Draws of theta. Whatever is at a boundary stays there."""
        return self.theta(self.x + rng.standard_normal((draws, len(self.spread))) @ self.spread)

    def intervals(self) -> tuple[NDArray, NDArray, NDArray]:
        """The reported values' standard errors and 95% limits; NaN at a boundary or if fixed.

        Limits are symmetric in the logarithm of a positive parameter, and in Fisher's z.
        """
        parameters, theta = self.coordinates.encoding.parameters, self.theta(self.x)
        correlations, se = parameters.find("random_corr"), self._errors()
        slope = parameters.report(theta + 1e-30j).imag * 1e30
        half = _Z * np.array([[-1.0], [1.0]]) * se
        limits, r = theta + half, theta[correlations]
        limits[:, correlations] = np.tanh(np.arctanh(r) + half[:, correlations] / (1 - r**2))
        lower, upper = parameters.report(limits)
        return se * slope, lower, upper

    def notes(self) -> list[str]:
        """A sentence for each kind of boundary, and one for what the data hardly determine."""
        parameters, theta = self.coordinates.encoding.parameters, self.theta(self.x)
        found: dict[str, list[str]] = {}
        for position in np.flatnonzero(self.boundary):
            item = parameters.items[position]
            found.setdefault(_reason(item, theta[position]), []).append(item.key)
        notes = [
            f"No standard error for {first_few(keys)}: {reason} Other errors, and the draws, take "
            "it as known."
            for reason, keys in found.items()
        ]
        se, correlations = self._errors(), parameters.find("random_corr")
        se[correlations] *= 2 / (1 - theta[correlations] ** 2)
        bounded = [
            p.block in ("random_sd", "random_corr") or p.scale == "df" for p in parameters.items
        ]
        if (vague := np.array(bounded) & (se > _VAGUE)).any():
            notes.append(
                f"The data hardly determine {first_few(np.array(parameters.keys)[vague])}, so the "
                "normal approximation is poor, and so are intervals that rest on it. Use method "
                "'nuts' for those."
            )
        return notes

    def _errors(self) -> NDArray:
        se = np.linalg.norm(self.spread @ _theta_jacobian(self.coordinates, self.x), axis=0)
        return np.where(self.boundary | (se == 0), np.nan, se)


def _theta_jacobian(coordinates: Coordinates, x: NDArray) -> NDArray:
    """The derivative of theta in ``x``, shaped (coordinate, parameter)."""
    return coordinates.theta(x + 1e-30j * np.eye(len(x))).imag * 1e30


def wald(point: Point) -> Wald:
    """The normal approximation at a maximum, over the directions in which the likelihood falls."""
    coordinates = point.likelihood.problem.coordinates
    encoding, flat = coordinates.encoding, _flat(point)
    parameters, information, vectors = encoding.parameters, point.information, point.axes[1]
    normal = all(outcome.spec.family == "gaussian" for outcome in encoding.outcomes)
    if normal and not encoding.events and not encoding.law.has_df:
        # In expectation the mean and the variances are orthogonal, which gives lme4's errors.
        fixed = np.zeros(len(point.x), bool)
        for k, variable in enumerate(coordinates.variables):
            fixed[k] = parameters.items[variable.position].block == "fixed"
        information = information * (fixed[:, None] == fixed)
    free = vectors[:, ~flat]
    values, turn = np.linalg.eigh(free.T @ information @ free)
    spread = (free @ turn / np.sqrt(np.abs(values))).T

    jacobian = _theta_jacobian(coordinates, point.x)
    along = np.linalg.norm(vectors[:, flat].T @ jacobian, axis=0)
    boundary = along > 0.03 * np.linalg.norm(jacobian, axis=0)
    # A partial correlation at its limit makes the matrix singular, whatever the plain one is.
    correlations = parameters.find("random_corr")
    partials = vectors[len(point.x) - len(correlations) :, flat]
    boundary[correlations] |= np.linalg.norm(partials, axis=1) > 0.5
    return Wald(coordinates, point.x, spread, boundary)


def _flat(point: Point) -> NDArray:
    """For each axis, whether half a standard error either way fails to cost what it should.

    Small curvature alone does not tell, since nearly collinear columns have it too.
    """
    values, vectors = point.axes
    flat = values < _SUSPECT
    for k in np.flatnonzero(flat):
        x = point.x + np.outer([0.0, -0.5, 0.5], vectors[:, k]) / np.sqrt(values[k])
        found = point.likelihood.values(x, point.level)
        flat[k] = not (np.abs(8 * (found[0] - found[1:]) - 1) < 0.5).all()
    return flat


def _reason(item: Parameter, theta: float) -> str:
    if item.block == "random_sd":
        return "the SD is at its boundary of 0, or too near to tell. Consider dropping the effect."
    if item.block == "random_corr":
        return (
            "the effects' covariance is singular or nearly so, with a correlation at its boundary "
            "of -1 or 1, or an SD of 0. Consider fewer random effects."
        )
    if item.scale == "df":
        if theta > 0:
            return "the degrees of freedom are at or near infinity: the normal law fits as well."
        return "the degrees of freedom are at their boundary of 2, where an SD is infinite."
    if item.block == "baseline":
        return "a rate is at its boundary of 0, as when a piece or a group has no events."
    if item.scale == "log":
        return f"it is at its boundary of {'infinity' if theta > 0 else '0'}, or is not identified."
    return (
        "the likelihood has no finite maximum in it, as when a group has no events or an outcome "
        "is perfectly separated, or it is not identified."
    )

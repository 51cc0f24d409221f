"""The log prior of the unconstrained coordinates in NumPy, for the methods that need no graph."""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.coordinates import (
    POSITIVE_KINDS,
    REACH,
    Coordinates,
    own_coordinates,
    wiggle_sd,
)


def log_prior(coordinates: Coordinates, x: NDArray) -> NDArray:
    """The log density of ``x``, shaped (..., coordinate), up to a constant."""
    data, variables = coordinates.data, coordinates.split(x)
    total = np.zeros(x.shape[:-1], x.dtype)
    for kind, value in variables.items():
        shape = data.get(f"{kind}_shape", np.ones(1))
        standard = value if kind in POSITIVE_KINDS else value / REACH
        if kind in ("normal", "half_normal"):
            term = -(standard**2) / 2
        elif kind in ("student_t", "half_student_t"):
            term = -(shape + 1) / 2 * np.log(1 + standard**2 / shape)
        elif kind == "gamma":
            term = (shape - 1) * np.log(value) - value
        elif kind == "wiggle":
            sd = wiggle_sd(np, data, own_coordinates(np, data, variables))
            term = -((value / sd) ** 2) / 2 - np.log(sd)
        else:
            term = shape * np.log(value * (1 - value))
        total += (term + np.log(value) if kind in POSITIVE_KINDS else term).sum(axis=-1)
    return total


def prior_gradient(coordinates: Coordinates, x: NDArray) -> NDArray:
    """The gradient of ``log_prior``, by a complex step."""
    steps = x[..., None, :] + 1e-30j * np.eye(x.shape[-1])
    return log_prior(coordinates, steps).imag * 1e30

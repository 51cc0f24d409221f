"""Random draws of the population parameters from their priors."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.coordinates import (
    POSITIVE_KINDS,
    REACH,
    Coordinates,
    own_coordinates,
    wiggle_sd,
)


def draw_prior(coordinates: Coordinates, draws: int, rng: np.random.Generator) -> NDArray:
    """Theta, shaped (draw, parameter)."""
    data, variables = coordinates.data, {}  # type: ignore[var-annotated]
    shape, tiny = data["correlation_shape"], np.finfo(float).tiny
    laws: dict[str, Callable[[tuple[int, int]], NDArray]] = {
        "normal": lambda size: rng.normal(0, REACH, size),
        "student_t": lambda size: REACH * rng.standard_t(data["student_t_shape"], size),
        "half_normal": lambda size: np.abs(rng.standard_normal(size)),
        "half_student_t": lambda size: np.abs(rng.standard_t(data["half_student_t_shape"], size)),
        "gamma": lambda size: rng.standard_gamma(data["gamma_shape"], size) + tiny,
        "wiggle": lambda size: rng.normal(
            0, wiggle_sd(np, data, own_coordinates(np, data, variables)), size
        ),
        # A correlation that rounds to 1 would leave the effects without a Cholesky factor.
        "correlation": lambda size: np.clip(rng.beta(shape, shape, size), 1e-6, 1 - 1e-6),
    }
    for kind, size in coordinates.sizes.items():
        variables[kind] = laws[kind]((draws, size))
    variables |= {kind: np.log(variables[kind]) for kind in POSITIVE_KINDS if kind in variables}
    variables["correlation"] = special.logit(variables["correlation"])
    return coordinates.theta(np.hstack(list(variables.values())))

"""The priors of the population parameters, as PyMC variables."""

from collections.abc import Callable, Mapping
from typing import Any

import pymc as pm
import pytensor.tensor as pt

from jm_bayes.design.coordinates import KINDS, REACH, Expanded, expand, own_coordinates, wiggle_sd


def build_population(data: Mapping[str, Any], empty: frozenset[str]) -> Expanded:
    """Add a vector of standardised variables for each kind of prior, but for ``empty`` ones."""
    variables: dict[str, Any] = {}
    priors: dict[str, Callable[[], tuple]] = {
        "normal": lambda: (pm.Normal, {"mu": 0, "sigma": REACH}),
        "student_t": lambda: (pm.StudentT, {"nu": data["student_t_shape"], "sigma": REACH}),
        "half_normal": lambda: (pm.HalfNormal, {"sigma": 1}),
        "half_student_t": lambda: (
            pm.HalfStudentT,
            {"nu": data["half_student_t_shape"], "sigma": 1},
        ),
        "gamma": lambda: (pm.Gamma, {"alpha": data["gamma_shape"], "beta": 1}),
        "wiggle": lambda: (
            pm.Normal,
            {"sigma": wiggle_sd(pt, data, own_coordinates(pt, data, variables))},
        ),
        "correlation": lambda: (
            pm.Beta,
            {"alpha": data["correlation_shape"], "beta": data["correlation_shape"]},
        ),
    }
    for kind in KINDS:
        if kind in empty:
            variables[kind] = pt.zeros(0)
        elif f"{kind}_size" in data:
            distribution, arguments = priors[kind]()
            variables[kind] = distribution(kind, **arguments, shape=(data[f"{kind}_size"][0],))
    return expand(pt, data, variables)

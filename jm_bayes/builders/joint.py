"""The joint PyMC model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import NDArray

from jm_bayes.builders.population import build_population
from jm_bayes.builders.random_effects import build_effects
from jm_bayes.builders.submodels import build_longitudinal, build_survival
from jm_bayes.design.coordinates import Coordinates, correlations


def build_joint(
    arrays: Mapping[str, NDArray], empty: frozenset[str] = frozenset()
) -> tuple[pm.Model, Any, Any]:
    """The model that is sampled, its expanded parameters, and its effects (effect, subject)."""
    with pm.Model(check_bounds=False) as model:
        data = {name: pm.Data(name, value) for name, value in arrays.items()}
        population = build_population(data, empty)
        effects = build_effects(data, population.features)
        build_longitudinal(data, population.features, effects)
        build_survival(data, population.features, effects)
    return model, population, effects


def build_labelled(
    arrays: Mapping[str, NDArray], coordinates: Coordinates, x: NDArray, ids: NDArray
) -> pm.Model:
    """The same model, started at ``x``, with its parameters named and in the user's units."""
    encoding, start = coordinates.encoding, coordinates.split(x)
    empty = frozenset(kind for kind, size in coordinates.sizes.items() if not size)
    model, population, effects = build_joint(arrays, empty)
    parameters = encoding.parameters
    theta = population.theta
    for position, value in correlations(pt, parameters, theta, population.root):
        theta = theta[position].set(value)
    reported = parameters.report(theta, pt)
    with model:
        model.add_coords({"subject": ids, "effect": encoding.effects, "parameter": parameters.keys})
        pm.Deterministic("theta", theta, dims="parameter")
        pm.Deterministic("effects", effects.T, dims=("subject", "effect"))
        for name, positions in parameters.blocks.items():
            model.add_coord(f"{name}.term", [parameters.items[p].term for p in positions])
            pm.Deterministic(name, reported[np.array(positions)], dims=f"{name}.term")
    for kind in coordinates.sizes.keys() - empty:
        model.set_initval(model[kind], start[kind])
    return model

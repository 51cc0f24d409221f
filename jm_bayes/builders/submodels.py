"""The likelihoods of the longitudinal and survival submodels, given the random effects."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from jm_bayes.builders.data import part_data
from jm_bayes.builders.ops import LogDensity


def build_longitudinal(data: Mapping[str, Any], features: Any, effects: Any) -> None:
    """Add the outcomes: Gaussian ones by sufficient statistics, and others visit by visit."""
    _add("longitudinal", ("gaussian", "visits"), data, features, effects)


def build_survival(data: Mapping[str, Any], features: Any, effects: Any) -> None:
    """Add the events, if there are any."""
    _add("survival", ("hazard",), data, features, effects)


def _add(
    name: str, parts: tuple[str, ...], data: Mapping[str, Any], features: Any, effects: Any
) -> None:
    densities: list[Any] = [
        LogDensity(part)(features, effects, *arrays)[0]  # type: ignore[index]
        for part in parts
        if (arrays := part_data(data, part))
    ]
    if densities:
        pm.Potential(name, sum(densities[1:], densities[0]))

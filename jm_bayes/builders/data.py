"""Every array that the PyMC model reads.

The graph depends only on which names are present. Sizes, formulas and prior values are all data.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.coordinates import Coordinates
from jm_bayes.design.design import Design

PARTS = ("law", "gaussian", "visits", "hazard")


def model_data(
    coordinates: Coordinates, design: Design, transport: tuple[NDArray, NDArray]
) -> dict[str, NDArray]:
    """The arrays, by name."""
    data = {f"{kind}_size": np.array([size]) for kind, size in coordinates.sizes.items()}
    data |= {"z_size": np.array([design.n_effects, design.n_subjects])} | coordinates.data
    data["transport_terms"], data["transport_values"] = transport
    for name in PARTS:
        if (part := getattr(design, name)) is not None:
            data |= {f"{name}_{field}": value for field, value in part._asdict().items()}
    return {name: np.require(value, requirements=["C", "W"]) for name, value in data.items()}


def part_data(data: Mapping[str, Any], name: str) -> list[Any]:
    """The arrays of one kernel, in the order that it takes them."""
    return [value for key, value in data.items() if key.startswith(f"{name}_")]

"""The subjects' random effects, sampled through a change of variables."""

from collections.abc import Mapping
from typing import Any

import pymc as pm

from jm_bayes.builders.data import part_data
from jm_bayes.builders.ops import LogDensity, Transport


def build_effects(data: Mapping[str, Any], features: Any) -> Any:
    """Add standard coordinates ``z`` and the effects' law. Returns the effects (effect, subject).

    ``z`` has no prior of its own: the law and the Jacobian together are its density.
    """
    z = pm.Flat("z", shape=(data["z_size"][0], data["z_size"][1]))
    effects, log_jacobian, _ = Transport()(features, z, *part_data(data, "transport"))  # type: ignore[misc]
    law: Any = LogDensity("law")(features, effects, *part_data(data, "law"))[0]  # type: ignore[index]
    pm.Potential("random_effects", law + log_jacobian)
    return effects

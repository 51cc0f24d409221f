"""Each subject's log density at given random effects, with all constants and no priors.

Features are shaped (draw, feature), and effects (draw, point, effect, subject). The effects may
have a single draw, which then serves them all.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Part
from jm_bayes.kernels import batch, gaussian, hazard, terms


class Evaluation(NamedTuple):
    logp: NDArray  # (draw, point, subject)
    d_features: NDArray
    d_effects: NDArray


def subject_logp(features: NDArray, effects: NDArray, parts: Iterable[Part]) -> NDArray:
    """The sum of some parts of a ``Design``, shaped (draw, point, subject)."""
    return _evaluate(features, effects, parts, None, terms.VALUE).logp


def effects_gradient(
    features: NDArray, effects: NDArray, parts: Iterable[Part]
) -> tuple[NDArray, NDArray]:
    """The log density, and its gradient in the effects (draw, point, effect, subject)."""
    logp, _, gradient = _evaluate(features, effects, parts, None, terms.EFFECTS)
    return logp, gradient


def features_gradient(
    features: NDArray, effects: NDArray, parts: Iterable[Part], weights: NDArray
) -> NDArray:
    """The gradient (draw, feature) of the log densities' sum, with weights shaped like them."""
    return _evaluate(features, effects, parts, weights, terms.ALL).d_features


def _evaluate(
    features: NDArray, effects: NDArray, parts: Iterable[Part], weights: NDArray | None, depth: int
) -> Evaluation:
    (draws, _), (_, points, q, n) = features.shape, effects.shape
    weights = np.ones((1, 1, n)) if weights is None else weights
    # Kernels do not check their indices.
    if len(effects) not in (1, draws) or weights.shape[2] != n:
        raise ValueError(f"Effects shaped {effects.shape} do not match {draws} draws.")
    result = Evaluation(
        np.zeros((draws, points, n)),
        np.zeros(features.shape),
        np.zeros((draws, points, q, n) if depth == terms.EFFECTS else (1, 1, q, n)),
    )
    arrays = (*(np.require(a, float, ["C", "W"]) for a in (features, effects, weights)), *result)
    for part in parts:
        if isinstance(part, gaussian.Data | hazard.Data) and part.values.shape[1] != n:
            raise ValueError(f"Effects for {n} subjects do not match {part.values.shape[1]}.")
        batch.LOGP[type(part)](tuple(part), arrays, depth)
    return result

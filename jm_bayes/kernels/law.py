"""The log density of the random effects: normal, or Student-t within each block."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels import densities, terms, triangular
from jm_bayes.kernels.elementary import LOG_2PI
from jm_bayes.kernels.jit import inner


class Data(NamedTuple):
    member: NDArray  # (block, effect): 1 where the effect is in the block
    df: NDArray  # (1,): the feature that is log(df - 2), or -1 for the normal law


@inner
def logp(
    features: NDArray,
    effects: NDArray,
    data: Data,
    weight: NDArray,
    depth: int,
    out: NDArray,
    d_features: NDArray,
    d_effects: NDArray,
) -> None:
    """Add each subject's log density to ``out``, and its weighted gradient to the other two."""
    member, df = data
    q, n = effects.shape
    inverse = triangular.inverse_root(features, q)
    d_inverse = np.zeros((q, q))
    white = np.zeros((q, n))
    for block in range(len(member)):
        distance = np.zeros(n)
        size, constant = 0, 0.0
        for i in range(q):
            if member[block, i]:
                size += 1
                constant += math.log(inverse[i, i])
                for j in range(i + 1):
                    entry = inverse[i, j]
                    for s in range(n):
                        white[i, s] += entry * effects[j, s]
                for s in range(n):
                    distance[s] += white[i, s] * white[i, s]
        # From here ``distance`` holds twice the weighted derivative in the squared distance.
        if df[0] < 0:
            for s in range(n):
                out[s] += constant - 0.5 * (distance[s] + size * LOG_2PI)
                distance[s] = -weight[s]
        else:
            excess = math.exp(features[df[0]])
            peak, d_peak = densities.student_peak(excess, size)
            for s in range(n):
                fall, d_distance, d_fall = densities.student_fall(excess, size, distance[s])
                out[s] += constant + peak + fall
                d_features[df[0]] += weight[s] * (d_peak + d_fall)
                distance[s] = 2.0 * weight[s] * d_distance
        if depth == terms.VALUE:
            continue
        for i in range(q):
            if member[block, i]:
                for j in range(i + 1):
                    entry, total = inverse[i, j], 0.0
                    own = 1.0 / entry if i == j else 0.0
                    for s in range(n):
                        d_white = distance[s] * white[i, s]
                        total += d_white * effects[j, s] + own * weight[s]
                        d_effects[j, s] += d_white * entry
                    d_inverse[i, j] = total
    if depth == terms.ALL:
        triangular.inverse_root_pullback(inverse, d_inverse, d_features)

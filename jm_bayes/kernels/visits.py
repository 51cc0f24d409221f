"""The log density of outcomes that have no sufficient statistics, visit by visit.

The table has a column for each measurement, and a row for each predictor of ``densities``.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels import densities, terms
from jm_bayes.kernels.jit import inner


class Data(NamedTuple):
    terms: NDArray
    values: NDArray
    outcomes: NDArray  # (outcome, 3): its first measurement, its end, and its family's code
    subject: NDArray  # (measurement,)
    observed: NDArray  # (2, measurement): the value and its mark


@inner
def _bernoulli(y: NDArray, eta: NDArray, out: NDArray) -> None:
    # The commonest family has a loop of its own, which vectorises.
    for v in range(len(y)):
        out[v], eta[v] = densities.bernoulli(y[v], 1.0, eta[v])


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
    index, values, outcomes, subject, observed = data
    q, n = len(effects), len(subject)
    used = np.zeros(q + 1, np.bool_)
    for t in range(len(index)):
        used[index[t, 3]] = True
    own, d_own = np.empty((q, n)), np.empty((q, n))
    for k in range(q):
        if used[k]:
            for v in range(n):
                own[k, v] = effects[k, np.uint64(subject[v])]
                d_own[k, v] = 0.0

    # Each predictor is overwritten by the derivative in it.
    rows = terms.expand(features, own, index, values, np.int64(3))
    each = np.empty(n)
    for outcome in range(len(outcomes)):
        start, end, code = outcomes[outcome, 0], outcomes[outcome, 1], outcomes[outcome, 2]
        if code == densities.BERNOULLI:
            _bernoulli(observed[0, start:end], rows[0, start:end], each[start:end])
            continue
        for v in range(start, end):
            each[v], rows[0, v], rows[1, v], rows[2, v] = densities.density(
                code, observed[0, v], observed[1, v], rows[0, v], rows[1, v], rows[2, v]
            )
    for v in range(n):
        out[np.uint64(subject[v])] += each[v]
    if depth == terms.VALUE:
        return

    for v in range(n):
        for row in range(3):
            rows[row, v] *= weight[np.uint64(subject[v])]
    terms.pull_back(features, own, index, values, rows, d_features, d_own, depth)
    for k in range(q):
        if used[k]:
            for v in range(n):
                d_effects[k, np.uint64(subject[v])] += d_own[k, v]

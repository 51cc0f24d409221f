"""Tables of terms: the one form that every linear predictor takes.

A table gives several rows of predictors for every subject. Its term ``t`` adds

    features[first] * features[second] * values[t, subject] * effects[effect, subject]

to a row, where ``row, first, second, effect = index[t]`` and an effect of -1 stands for 1.
Subjects are the innermost axis everywhere, so that each loop vectorises.
"""

import numpy as np
from numpy.typing import NDArray

from jm_bayes.kernels.jit import inner

# How much of the gradient a kernel works out.
VALUE, EFFECTS, ALL = 0, 1, 2


@inner
def expand(
    features: NDArray, effects: NDArray, index: NDArray, values: NDArray, n_rows: int
) -> NDArray:
    """The rows of a table."""
    n = values.shape[1]
    rows = np.zeros((n_rows, n))
    for t in range(len(index)):
        row, effect = index[t, 0], index[t, 3]
        coefficient = features[index[t, 1]] * features[index[t, 2]]
        if effect < 0:
            for s in range(n):
                rows[row, s] += coefficient * values[t, s]
        else:
            for s in range(n):
                rows[row, s] += coefficient * values[t, s] * effects[effect, s]
    return rows


@inner
def pull_back(
    features: NDArray,
    effects: NDArray,
    index: NDArray,
    values: NDArray,
    d_rows: NDArray,
    d_features: NDArray,
    d_effects: NDArray,
    depth: int,
) -> None:
    """Add to the gradients in the features and effects, given that in the rows."""
    n = values.shape[1]
    for t in range(len(index)):
        row, first, second, effect = index[t, 0], index[t, 1], index[t, 2], index[t, 3]
        total = 0.0
        if effect >= 0:
            coefficient = features[first] * features[second]
            for s in range(n):
                product = d_rows[row, s] * values[t, s]
                total += product * effects[effect, s]
                d_effects[effect, s] += coefficient * product
        elif depth == ALL:
            for s in range(n):
                total += d_rows[row, s] * values[t, s]
        d_features[first] += total * features[second]
        d_features[second] += total * features[first]

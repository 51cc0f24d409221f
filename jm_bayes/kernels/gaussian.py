"""The log density of Gaussian outcomes, from each subject's sufficient statistics.

Row 0 of the table is the normalising constant. The others are residuals in an orthonormal basis
of the subject's design, so the cost does not grow with the number of visits.
"""

from typing import NamedTuple

from numpy.typing import NDArray

from jm_bayes.kernels import terms
from jm_bayes.kernels.jit import inner


class Data(NamedTuple):
    terms: NDArray
    values: NDArray
    precision: NDArray  # (row,): the feature that is each residual's precision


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
    index, values, precision = data
    n = len(out)
    rows = terms.expand(features, effects, index, values, len(precision))
    for s in range(n):
        out[s] += rows[0, s]
        rows[0, s] = weight[s]
    for row in range(1, len(precision)):
        tau, total = features[precision[row]], 0.0
        for s in range(n):
            residual = rows[row, s]
            half_square = 0.5 * residual * residual
            out[s] -= tau * half_square
            total -= weight[s] * half_square
            rows[row, s] = -tau * weight[s] * residual
        d_features[precision[row]] += total
    if depth != terms.VALUE:
        terms.pull_back(features, effects, index, values, rows, d_features, d_effects, depth)

"""Draws of effects and residuals whose law under the model is known, and a test on them.

If the model holds, a posterior draw of the parameters and effects could as well have made the
data. So its effects follow their law, and its residuals are independent noise, whoever left early.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special

from jm_bayes.likelihood.chunks import pieces
from jm_bayes.posterior.subjects import effect_rows, effects_in_chunks
from jm_bayes.results.record import Record
from jm_bayes.tables.study import Measurements, Study

DRAWS = 400
# More data than this would only find departures too small to matter.
MOST_MEASUREMENTS = 20_000
_REPLICATES = 15
_CELLS = 200_000  # numbers worked on at once


@dataclass(frozen=True)
class Pivots:
    """Draws for all subjects, or for a random sample of a large study.

    Attributes
    ----------
    subjects, study
        Their positions in the fit, and their data.
    theta, effects
        Shaped (draw, parameter) and (draw, effect, subject).
    residuals
        For each outcome, randomised quantile residuals (draw, measurement): standard normal.
    """

    subjects: NDArray
    study: Study
    theta: NDArray
    effects: NDArray
    residuals: tuple[NDArray, ...]

    @classmethod
    def of(cls, record: Record, seed: int) -> Self:
        """Draw them."""
        study, rng = record.study, np.random.default_rng([seed, 1])
        subjects, total = np.arange(len(study)), sum(len(data.value) for data in study.outcomes)
        if total > MOST_MEASUREMENTS:
            count = max(min(len(study), 50), len(study) * MOST_MEASUREMENTS // total)
            subjects = np.sort(rng.choice(subjects, count, replace=False))
            study = study.take(subjects)
        rows = effect_rows(record, DRAWS)
        theta = record.flat_theta[rows]
        effects = np.dstack([e for _, e in effects_in_chunks(record, rows, subjects, seed)])
        residuals = tuple(
            quantile_residuals(record, k, data, theta, effects, rng)
            for k, data in enumerate(study.outcomes)
        )
        return cls(subjects, study, theta, effects, residuals)


def quantile_residuals(
    record: Record,
    outcome: int,
    data: Measurements,
    theta: NDArray,
    effects: NDArray,
    rng: np.random.Generator,
    replicates: int = _REPLICATES,
) -> NDArray:
    """The normal score (draw, measurement) of each value's rank among replicates of it.

    Ties and the gaps between ranks are split at random, so it is exactly standard normal under
    the model, for any family and any number of replicates.
    """
    own, parameters = record.encoding.outcomes[outcome], record.parameters
    scores = np.empty((len(theta), len(data.value)))
    for rows in pieces(np.arange(len(theta)), _CELLS // max(1, len(data.value))):
        predictor = own.predictor(
            parameters, theta[rows], data.frame, effects[rows][..., data.subject]
        )
        context = own.context(parameters, theta[rows], data.frame)
        value = np.clip(data.value, context.lower, context.upper)
        below, tied = np.zeros(predictor.shape), np.ones(predictor.shape)
        for _ in range(replicates):
            replicate = own.family.draw(rng, predictor, context)
            below += replicate < value
            tied += replicate == value
        scores[rows] = special.ndtri((below + tied * rng.random(below.shape)) / (replicates + 1))
    return scores


def contrasts(columns: NDArray, known: NDArray) -> NDArray:
    """An orthonormal basis (row, contrast) of what some columns add to known ones."""
    both = np.hstack([known, columns])
    both = both / np.maximum(np.linalg.norm(both, axis=0), 1e-300)
    if not len(both):
        return np.empty((0, 0))
    basis, added = linalg.orth(both[:, : known.shape[1]], rcond=1e-9), both[:, known.shape[1] :]
    left, sizes, _ = np.linalg.svd(added - basis @ (basis.T @ added), full_matrices=False)
    return left[:, sizes > 1e-6]


def least_variance(draws: int) -> float:
    """The smallest share of a statistic's variance that this many draws can tell from none."""
    return min(1.0, 4 / draws**0.5)


def score_test(z: NDArray) -> float:
    """The p-value of statistics (draw, k) that are independent standard normals under the model.

    By the law of total variance, their posterior mean then has the identity less their posterior
    covariance for its own. That is the score test with the effects integrated out. Directions
    with less variance than the draws can measure count only in part.
    """
    centred = z - z.mean(axis=0)
    variances, directions = np.linalg.eigh(np.eye(z.shape[1]) - centred.T @ centred / len(z))
    least = least_variance(len(z))
    statistic = np.sum((z.mean(axis=0) @ directions) ** 2 / np.maximum(variances, least))
    return float(special.chdtrc(max(1.0, np.clip(variances / least, 0, 1).sum()), statistic))

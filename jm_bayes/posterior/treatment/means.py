"""An outcome's mean on the response scale, over the effects and covariates, had nobody left."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import special

from jm_bayes.components.families import Context
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.errors import InputError, first_few
from jm_bayes.posterior.outcomes import frame_at
from jm_bayes.posterior.population import Population
from jm_bayes.posterior.survival.paths import blocks
from jm_bayes.results.record import Record
from jm_bayes.spec import formula as formulas
from jm_bayes.tables.study import Study

_SCALES = 12  # points over the scale of a Student-t law
_CASES = 20_000  # covariate patterns times times, at once


def mean_columns(record: Record, outcome: int) -> list[str]:
    """The covariates of an outcome's mean. Time is none, nor is a visit's label."""
    encoded, seen = record.encoding.outcomes[outcome], record.study.outcomes[outcome]
    offset = formulas.expression_columns(encoded.spec.offset or "0")
    names = dict.fromkeys([*encoded.fixed.columns, *encoded.random.columns, *offset])
    return [
        name
        for name in names
        if name in record.study.subjects
        or (name != record.spec.time and seen.frame[name].groupby(seen.planned).nunique().max() > 1)
    ]


@dataclass(frozen=True)
class Rows:
    """An outcome's design rows (subject, time, ...), for some subjects at the same times."""

    record: Record
    outcome: OutcomeEncoding
    fixed: NDArray
    offset: NDArray
    random: NDArray

    @classmethod
    def build(
        cls, record: Record, outcome: int, study: Study, subjects: NDArray, times: NDArray
    ) -> Self:
        """Evaluate the formulas, which must be finite there."""
        encoded, shape = record.encoding.outcomes[outcome], (len(subjects), len(times))
        who, when = np.repeat(subjects, len(times)), np.tile(times, len(subjects))
        frame = frame_at(record, outcome, study, who, when)
        fixed, random = encoded.fixed.evaluate(frame), encoded.random.evaluate(frame)
        offset = encoded.offset(frame)
        if (bad := ~np.isfinite(fixed.sum(axis=1) + random.sum(axis=1) + offset)).any():
            raise InputError(
                f"The mean of {encoded.name!r} is not finite at time {when[bad][0]:g} for "
                f"subjects {first_few(study.ids[who[bad]])}."
            )
        fixed = fixed.reshape(*shape, len(encoded.fixed.names))
        return cls(record, encoded, fixed, offset.reshape(shape), random.reshape(*shape, -1))

    def centre(self, theta: NDArray) -> NDArray:
        """The linear predictor (draw, subject, time) at zero effects."""
        beta = theta[:, self.record.parameters.find("fixed", self.outcome.name)]
        return np.tensordot(beta, self.fixed, (1, 2)) + self.offset

    def spread(self, theta: NDArray) -> NDArray:
        """The SD (draw, subject, time) that the effects give the linear predictor."""
        root = self.record.parameters.root(theta)[:, self.outcome.effects]
        return np.linalg.norm(self.random @ root[:, None], axis=-1)

    def response(self, theta: NDArray, predictor: NDArray) -> NDArray:
        """The expected response, for a predictor with draws on its first axis."""
        parameters = self.record.parameters
        cuts = theta[:, parameters.find("family", self.outcome.name)]
        cuts = cuts.reshape(len(theta), *(1,) * (predictor.ndim - 1), cuts.shape[1])
        return self.outcome.family.mean(predictor, Context(cuts=cuts))


def check_finite_mean(record: Record, outcome: int) -> None:
    """Refuse a mean that the law of the effects makes infinite."""
    encoded = record.encoding.outcomes[outcome]
    if encoded.family.link == "log" and record.encoding.law.has_df:
        raise InputError(
            f"With Student-t effects and a log link, the population mean of {encoded.name!r} is "
            "infinite. Fit the model with effects='normal'."
        )


def had_nobody_left(
    record: Record, outcome: int, population: Population, times: NDArray, theta: NDArray
) -> NDArray:
    """The mean (draw, group, time) of everyone."""
    check_finite_mean(record, outcome)
    subjects, weights = population.patterns(mean_columns(record, outcome))
    means = np.zeros((len(theta), len(weights), len(times)))
    for some in blocks(len(subjects), len(times), _CASES):
        rows = Rows.build(record, outcome, population.study, subjects[some], times)
        for draws in blocks(len(theta), rows.offset.size):
            means[draws] += weights[:, some] @ _over_effects(rows, theta[draws])
    return means


def _over_effects(rows: Rows, theta: NDArray) -> NDArray:
    """The effects enter through one linear combination, so the integral has one dimension."""
    centre, link = rows.centre(theta), rows.outcome.family.link
    if link == "identity":
        return centre
    spread = rows.spread(theta)
    if link == "log":
        return rows.response(theta, centre + spread**2 / 2)
    # Equal steps resolve a steep logistic curve with far fewer points than Gauss-Hermite.
    step = float(np.clip(1.5 / spread.max(initial=1.0), 0.02, 0.7))
    nodes = step * np.arange(-(half := round(5.5 / step)), half + 1)
    weights = special.softmax(-(nodes**2) / 2)
    law, parameters = rows.record.encoding.law, rows.record.parameters
    scores, shares = special.roots_hermitenorm(_SCALES if law.has_df else 1)
    df = parameters.report(theta)[:, parameters.find("random_df")].sum(axis=1)
    mean = np.zeros(centre.shape)
    for score, share in zip(scores, shares / shares.sum(), strict=True):
        scaled = spread * law.scale(special.ndtr(score), df)[:, None, None]
        for node, weight in zip(nodes, weights, strict=True):
            mean += share * weight * rows.response(theta, centre + node * scaled)
    return mean

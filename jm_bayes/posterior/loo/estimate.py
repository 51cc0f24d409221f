"""How well a fit predicts each subject without that subject's data."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jm_bayes.design.design import Design
from jm_bayes.likelihood.marginal import marginal_loglik
from jm_bayes.posterior.loo.pointwise import Pointwise, pointwise, relative_efficiency
from jm_bayes.results.record import Record
from jm_bayes.tables import Study

if TYPE_CHECKING:
    from jm_bayes.posterior.loo.elpd import SubjectLOO


def psis_loo(record: Record, draws: int | None, cores: int | None = None) -> SubjectLOO:
    """Leave out each subject by importance sampling, with no refit and no warning."""
    from jm_bayes.posterior.loo.elpd import SubjectLOO

    chunks = pointwise(record, draws, cores)
    table = pd.concat([_left_out(record, chunk, cores) for chunk in chunks])
    table.index = pd.Index(record.study.ids, name="subject")
    return SubjectLOO.of(table, record.thin(draws).size)


def held_out(record: Record, study: Study, cores: int | None = None) -> pd.DataFrame:
    """The ``elpd, outcome, event, mcse, integral_error`` of a few subjects that a fit never saw."""
    design = Design.build(record.encoding, study)
    loglik, error, _ = marginal_loglik(record.features, design, cores=cores)
    equal = np.full(loglik.shape, -np.log(len(loglik)))
    r_eff = relative_efficiency(record, record.thin(None))
    table = _predictive(record.features, design, loglik, equal, r_eff, cores)
    return table.assign(integral_error=table["integral_error"] + error)


def _left_out(record: Record, chunk: Pointwise, cores: int | None) -> pd.DataFrame:
    features, design = record.features[chunk.rows], chunk.design
    table = _predictive(features, design, chunk.loglik, chunk.log_weights, chunk.r_eff, cores)
    within = special.logsumexp(chunk.loglik, axis=0) - np.log(len(features))
    return table.assign(
        integral_error=table["integral_error"] + chunk.error,
        p=within - table["elpd"],
        pareto_k=chunk.pareto_k,
        refitted=False,
    )


def _predictive(
    features: NDArray,
    design: Design,
    loglik: NDArray,
    log_weights: NDArray,
    r_eff: float,
    cores: int | None,
) -> pd.DataFrame:
    """Average the likelihood with the weights. The error is that of the outcomes' integral."""
    elpd = outcome = special.logsumexp(log_weights + loglik, axis=0)
    error = np.zeros(len(elpd))
    if design.hazard is not None:
        alone, error, _ = marginal_loglik(features, design.without_events(), cores=cores)
        # The whole subject's weights, so that neither part has seen any of the subject's data.
        outcome = special.logsumexp(log_weights + alone, axis=0)
    # The delta method's variance for the log of a self-normalised average.
    variance = ((np.exp(log_weights + loglik - elpd) - np.exp(log_weights)) ** 2).sum(axis=0)
    return pd.DataFrame(
        {
            "elpd": elpd,
            "outcome": outcome,
            "event": elpd - outcome,
            "mcse": np.sqrt(variance / r_eff),
            "integral_error": error,
        }
    )

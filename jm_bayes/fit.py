"""A fitted model. Each method is a function of the record, and is documented where it lives."""

from __future__ import annotations

from functools import cached_property
from os import PathLike
from typing import TYPE_CHECKING, Self

import pandas as pd

from jm_bayes.posterior import printing, subjects, variance
from jm_bayes.posterior import summary as summaries
from jm_bayes.posterior.checks.dropout import check_dropout
from jm_bayes.posterior.checks.prior import check_priors
from jm_bayes.posterior.diagnostics.diagnose import diagnose
from jm_bayes.posterior.prediction.evaluate import evaluate
from jm_bayes.posterior.prediction.survival import predict_survival
from jm_bayes.posterior.prediction.trajectory import predict_trajectory
from jm_bayes.posterior.prediction.updates import predict_updates
from jm_bayes.posterior.survival import times as survival_times
from jm_bayes.posterior.survival.conditional import subject_survival
from jm_bayes.posterior.survival.marginal import marginal_survival
from jm_bayes.posterior.treatment import contrasts
from jm_bayes.results import labels, storage
from jm_bayes.results.record import Record
from jm_bayes.workflows import imputation, likelihood_ratio, simulating
from jm_bayes.workflows.cross_validation import cross_validate
from jm_bayes.workflows.loo import loo
from jm_bayes.workflows.sensitivity import sensitivity

if TYPE_CHECKING:
    import xarray as xr


class Fit(Record):
    """A fitted joint model. Get one from ``JointModel.fit`` or ``load``."""

    summary = summaries.summary
    hazard_ratios = summaries.hazard_ratios
    covariances = summaries.covariances
    save = storage.save
    __repr__ = printing.to_text
    _repr_html_ = printing.to_html

    loglik = property(likelihood_ratio.loglik)
    aic = property(likelihood_ratio.aic)
    bic = property(likelihood_ratio.bic)

    marginal_survival = marginal_survival
    restricted_mean = survival_times.restricted_mean
    median_survival = survival_times.median_survival
    subject_survival = subject_survival

    subject_effects = subjects.subject_effects
    subject_lines = subjects.subject_lines
    between_variance = variance.between_variance
    variance_partition = variance.variance_partition

    simulate = simulating.simulate_fit
    prior_predictive = check_priors
    check_dropout = check_dropout
    diagnose = diagnose
    loo = loo

    population_means = contrasts.population_means
    contrast = contrasts.contrast
    impute = imputation.impute
    ancova = imputation.ancova
    tipping_point = imputation.tipping_point
    sensitivity = sensitivity

    predict_survival = predict_survival
    predict_trajectory = predict_trajectory
    predict_updates = predict_updates
    evaluate = evaluate
    cross_validate = cross_validate

    @classmethod
    def of(cls, record: Record) -> Self:
        """Give a record these methods."""
        return cls(**{name: getattr(record, name) for name in record.__dataclass_fields__})

    @cached_property
    def idata(self) -> xr.DataTree:
        """The draws as an ArviZ DataTree, labelled and in the user's units."""
        return labels.to_idata(self)

    def prior_summary(self) -> pd.DataFrame:
        """Every prior, in the user's units."""
        return summaries.prior_table(self.problem)


def load(path: str | PathLike[str]) -> Fit:
    """Read a fit that ``Fit.save`` wrote. No code from the file is run."""
    return Fit.of(storage.load(path))

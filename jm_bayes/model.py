"""The joint model that users define. It holds a specification, and delegates the work."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Literal

import pandas as pd

from jm_bayes.fit import Fit
from jm_bayes.inference.pilot import pilot
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.checks import prior
from jm_bayes.posterior.convergence import convergence_faults
from jm_bayes.posterior.summary import prior_table
from jm_bayes.results import labels
from jm_bayes.spec import Spec
from jm_bayes.tables import Source, read_study
from jm_bayes.workflows import fitting
from jm_bayes.workflows.executor import Executor
from jm_bayes.workflows.given import given_theta

if TYPE_CHECKING:
    import pymc as pm


class JointModel(Spec):
    """A joint model of repeated measures and events, or with no events a mixed model.

    In every method, ``visits`` and ``subjects`` are DataFrames or paths. ``subjects`` may be left
    out if its columns are repeated in ``visits``, and both if the model names them under ``data``.

    Parameters
    ----------
    subject, time
        The columns with each subject's id, and with the time of each visit.
    outcomes
        One or more ``Outcome``.
    events
        Any number of ``Event``. Several compete.
    effects
        The law of the random effects: ``"normal"`` or ``"student_t"``.
    priors
        Priors to use in place of the defaults, keyed by ``"submodel.block.term"`` as in the
        summary, or by ``"submodel.block"``.
    steps
        Visit columns that hold their value from one visit to the next.
    keep
        Subject columns that the model does not read, but that results may be grouped by.
    where
        The rows to use, as ``{column: value or values}``.
    origin, unit, dates
        For times given as dates: the column with time zero, the unit, and the dates' format.
    data
        The files ``visits`` and ``subjects``.
    """

    def fit(
        self,
        visits: Source | None = None,
        subjects: Source | None = None,
        *,
        method: Literal["nuts", "ml", "laplace"] = "nuts",
        seed: int | None = None,
        draws: int | None = None,
        chains: int | None = None,
        tune: int | None = None,
        target_accept: float | None = None,
        cores: int | None = None,
        executor: Executor = None,
        progress: bool = True,
    ) -> Fit:
        """Fit the model, and warn if the result cannot be trusted.

        Parameters
        ----------
        method
            Exact sampling, maximum likelihood, or the Laplace approximation for large data.
        seed
            The same seed gives the same draws. Without one, the fit records the one it chose.
        draws, chains, tune, target_accept
            For NUTS the defaults are 1,000 draws in each of 4 chains, after 200 to tune. Unless
            ``target_accept`` is given it is 0.8, and a run that diverges is repeated at 0.99.
            Unless ``draws`` is given, a run of up to 5,000 subjects that mixes badly is repeated
            with chains 5 times as long, and thinned.
            The other methods take only ``draws``.
        cores
            The default is all of them.
        executor
            For ``ml`` and ``laplace``: a Dask client, a scheduler's address, or any executor of
            ``concurrent.futures``, over which to shard the subjects.
        progress
            Whether to show a progress bar.
        """
        settings = fitting.Settings(
            method=method,
            seed=seed,
            draws=draws,
            chains=chains,
            tune=tune,
            target_accept=target_accept,
            cores=cores,
        )
        study = read_study(self, visits, subjects)
        record = fitting.fit_study(self, study, settings, progress=progress, executor=executor)
        fitting.warn(record)
        return Fit.of(record)

    def build(self, visits: Source | None = None, subjects: Source | None = None) -> pm.Model:
        """The PyMC model that ``fit`` samples, to extend or to sample in another way.

        Its free variables are standardised. Its deterministic ones are in the user's units:
        ``effects``, and one for each ``submodel.block`` of the summary.
        """
        start = pilot(self._problem(visits, subjects))
        from jm_bayes.builders.joint import build_labelled

        problem = start.problem
        return build_labelled(start.data, problem.coordinates, start.centre, problem.study.ids)

    def from_idata(
        self, idata: Any, visits: Source | None = None, subjects: Source | None = None
    ) -> Fit:
        """A fit from anyone's draws of ``build(visits, subjects)``."""
        problem = self._problem(visits, subjects)
        theta, effects, statistics = labels.from_idata(idata, problem)
        problem = problem.accurate(problem.encoding.parameters.features(theta[0, -1:]))
        fit = Fit(problem, "external", theta, effects, statistics)
        fit = replace(fit, notes=(*convergence_faults(fit, fit.summary()), *problem.notes))
        fitting.warn(fit)
        return fit

    def at(
        self,
        parameters: Source | Mapping[str, float],
        visits: Source | None = None,
        subjects: Source | None = None,
    ) -> Fit:
        """A fit with one draw: the given parameters.

        They are a table shaped like the summary, with ``submodel, block, term, estimate``, or a
        mapping from ``"submodel.block.term"`` to a value.
        """
        problem = self._problem(visits, subjects)
        theta = given_theta(problem, parameters)[None]
        problem = problem.accurate(problem.encoding.parameters.features(theta), tolerance=1e-6)
        fit = Fit(problem, "given", theta[None], notes=problem.notes)
        fitting.warn(fit)
        return fit

    def prior_summary(
        self, visits: Source | None = None, subjects: Source | None = None
    ) -> pd.DataFrame:
        """Every prior that these data would give the model, in the user's units."""
        return prior_table(self._problem(visits, subjects))

    def prior_predictive(
        self,
        visits: Source | None = None,
        subjects: Source | None = None,
        *,
        replicates: int = prior.REPLICATES,
        seed: int | None = 0,
        cores: int | None = None,
    ) -> prior.PriorCheck:
        """Compare the data with studies drawn from the priors, as ``Fit.prior_predictive`` does."""
        problem = self._problem(visits, subjects)
        return prior.prior_predictive(problem, replicates=replicates, seed=seed, cores=cores)

    def _problem(self, visits: Source | None, subjects: Source | None) -> Problem:
        return Problem.learn(self, read_study(self, visits, subjects))

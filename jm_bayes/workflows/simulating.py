"""New trials as tables, from a fit or from stated parameters."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jm_bayes.design.variables import Priors
from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.checks.continuation import Continuation
from jm_bayes.posterior.population import warn_beyond
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import generator, read_count, read_times
from jm_bayes.simulation.plan import Planner, check_visits
from jm_bayes.simulation.stated import checked_plan, stated_plan, stated_visits
from jm_bayes.simulation.studies import simulate_study
from jm_bayes.simulation.writing import write_tables
from jm_bayes.spec import Spec
from jm_bayes.tables import Source
from jm_bayes.tables.ids import MAX_SUBJECTS
from jm_bayes.workflows.given import given_theta


def simulate(
    model: Spec,
    parameters: Source | Mapping[str, float],
    subjects: int | Source,
    *,
    visit_times: ArrayLike | None = None,
    end: float | str | None = None,
    seed: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a trial from stated parameters, with no data.

    Parameters
    ----------
    model
        A ``JointModel``. It must state any knots, centres and scales, and ordinal levels.
    parameters
        A table shaped like the summary, with ``submodel, block, term, estimate``, or a mapping
        from ``"submodel.block.term"`` to a value.
    subjects
        How many, or a table with a row for each: their covariates, and any ``entry`` and
        ``censor`` columns.
    visit_times
        When everyone is to be measured. The default is the model's wide columns or schedule.
    end
        When follow-up ends, or the column of ``subjects`` that says so. The default is the last
        visit time.
    seed
        The same seed gives the same trial.

    Returns
    -------
    visits, subjects
        Tables that the model can fit. Visits stop at the event.
    """
    if not isinstance(model, Spec):
        raise InputError(f"'model' must be a JointModel, not {type(model).__name__}.")
    rng = generator(seed)
    times = stated_visits(model, None if visit_times is None else read_times(visit_times))
    until = end if isinstance(end, str) else times[-1] if end is None else _read_end(end)
    encoding, plan = stated_plan(model, subjects, times, until)
    theta = given_theta(Problem(encoding, Priors(), plan), parameters)
    return write_tables(model, simulate_study(encoding, plan, theta, rng))


def simulate_fit(
    record: Record,
    n: int | None = None,
    *,
    visit_times: ArrayLike | None = None,
    end: float | None = None,
    seed: int | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Simulate a new trial, with new random effects.

    The parameters are one random posterior draw, or the estimate of a maximum-likelihood fit.

    Parameters
    ----------
    n
        The number of subjects, whose covariates are drawn from the study's with replacement. The
        default is each of the study's once, in random order. Their ids are 1, 2, ...
    visit_times
        When everyone is to be measured. The default is each subject's own visits, continued past
        their event.
    end
        When follow-up ends for everyone. The default is the last of ``visit_times``, or without
        them the study's own censoring.
    seed
        The same seed gives the same trial.

    Returns
    -------
    visits, subjects
        Tables that the model can fit. Visits stop at the event.
    """
    spec, study, rng = record.spec, record.study, generator(seed)
    if n is None:
        subjects = rng.permutation(len(study))
    else:
        subjects = rng.integers(len(study), size=read_count(n, "n", 1, MAX_SUBJECTS))
    end = None if end is None else _read_end(end)
    own = Continuation(spec, study)
    if visit_times is None:
        check_visits(max(len(o.time) for o in study.outcomes) * len(subjects) / len(study))
        own.require_inspections()
        plan = own.plan(subjects, rng, end)
    else:
        times = stated_visits(spec, read_times(visit_times))
        end = times[-1] if end is None else end
        plan = Planner(spec, study).plan(subjects, times, end)
    if end is not None:
        seen = [f.end for f in study.follow_up] + [visits.time for visits in study.outcomes]
        warn_beyond(end, np.concatenate(seen).max())
    plan = replace(checked_plan(spec, plan), ids=np.arange(1, len(subjects) + 1))
    if record.estimate is None:
        theta = rng.choice(record.flat_theta)
    else:
        theta = np.array(record.estimate.theta)
    simulated = simulate_study(record.encoding, plan, theta, rng, inspected=own.inspected)
    return write_tables(spec, simulated)


def _read_end(end: object) -> float:
    if not isinstance(end, int | float | np.number) or not 0 < end < np.inf:
        raise InputError(
            f"'end' must be a finite time after 0, not {end!r}: a subject may never have an event."
        )
    return float(end)

"""Population survival, hazard and cumulative incidence, for each draw of a fit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from jm_bayes.errors import InputError
from jm_bayes.posterior.population import as_times, warn_beyond
from jm_bayes.posterior.survival.question import Over, Question
from jm_bayes.posterior.survival.rule import FEWEST_LEFT
from jm_bayes.posterior.survival.steps import integrate
from jm_bayes.results.record import Record

if TYPE_CHECKING:
    import xarray as xr


def marginal_survival(
    record: Record,
    times: ArrayLike,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    over: Over = "population",
    event: str | None = None,
    start: float | None = None,
    draws: int | None = None,
    visit_times: ArrayLike | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """Survival averaged over the random effects and over the data's covariates.

    Parameters
    ----------
    times
        In the data's unit. Any beyond follow-up bring an ``ExtrapolationWarning``.
    by
        A subjects' column. Each of its values gets the average over its own subjects.
    at
        Covariates to hold at a value for everyone, as in ``{"drug": "placebo"}``. The others keep
        their distribution. A covariate that changes with time must be held.
    over
        ``"population"`` averages over the fitted law of the effects, and ``"subjects"`` over the
        sampled effects of the study's own subjects.
    event
        The event of interest. The default is all the timed events, or else all on the schedule.
        Survival is always freedom from the event and from all that compete with it.
    start
        With delayed entry, the curves are for subjects who enter at this time. The default is the
        first entry.
    draws
        Use about this many draws, evenly spaced. The default is all; or 400 with ``visit_times``.
    visit_times
        For a ``last_observed`` link, when the outcome is recorded. The default is the schedule.
    seed
        For simulated values, and for subjects' effects that the fit does not hold.

    Returns
    -------
    Dataset
        Over (chain, draw, time), with a dimension for ``by`` before time:

        - ``survival``: the mean of S(t | b).
        - ``dropout``: one minus that.
        - ``hazard``: the mean hazard of those still at risk. It is NaN where under 1 in 10,000
          are left, and at the start if it may be infinite there.
        - ``plug_in_survival``: the curve at zero effects, for contrast. It is no population's.

        With competing risks, also ``cumulative_incidence`` and ``cause_hazard``, by ``event``.
    """
    import xarray as xr

    question = Question.of(record, by, at, over, event, start, draws, visit_times, seed)
    times, start = as_times(times), question.start
    if times.min() < start and question.events[0].spec.schedule is None:
        raise InputError(f"The curves start at {start:g}, so have no value at {times.min():g}.")
    warn_beyond(times, question.end)

    # Before the first planned visit, nobody is at risk.
    reached, competing = np.maximum(times, start), len(question.competing) > 1
    grid, where = np.unique(reached, return_inverse=True)
    if competing:
        curves, integrals = integrate(question, grid, plug_in=True)
    else:
        curves = question.curves(grid, plug_in=True)
    survival = np.minimum(curves.survival[..., where], 1.0)
    with np.errstate(divide="ignore", invalid="ignore"):
        hazard = np.where(survival >= FEWEST_LEFT, curves.density[..., where] / survival, np.nan)
    singular = start == 0 and any(item.baseline.singular for item in question.competing)
    linked = any(item.links for item in question.competing)
    if singular or (record.encoding.law.has_df and linked and over == "population"):
        hazard[..., times == start] = np.nan
    hazard[..., times < start] = 0.0

    variables = {
        "survival": survival,
        "dropout": 1 - survival,
        "hazard": hazard.sum(axis=0),
        "plug_in_survival": np.minimum(np.asarray(curves.plug_in)[..., where], 1.0),
    }
    result = {name: question.label(values, time=times) for name, values in variables.items()}
    if competing:
        incidence = integrals.incidence[..., where]
        causes, names = zip(*((item.cause, item.name) for item in question.events), strict=True)
        for name, values in (("cumulative_incidence", incidence), ("cause_hazard", hazard)):
            chosen = np.moveaxis(values[list(causes)], 0, 2)
            result[name] = question.label(chosen, event=list(names), time=times)
    return xr.Dataset(result, attrs=question.attrs)

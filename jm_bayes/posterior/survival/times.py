"""Population survival as one number: the restricted mean, and the median."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.posterior.population import warn_beyond
from jm_bayes.posterior.survival.paths import time_grid
from jm_bayes.posterior.survival.question import Over, Question
from jm_bayes.posterior.survival.steps import integrate
from jm_bayes.results.record import Record

if TYPE_CHECKING:
    import xarray as xr

_FINE_STEPS = 32


def restricted_mean(
    record: Record,
    horizon: float,
    *,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    over: Over = "population",
    event: str | None = None,
    start: float | None = None,
    draws: int | None = None,
    visit_times: ArrayLike | None = None,
    seed: int = 0,
) -> xr.DataArray:
    """The mean time free of the events up to a horizon: the area under the marginal survival.

    The area runs from time zero, or with delayed entry from ``start``. The other arguments are
    those of ``marginal_survival``.

    Returns
    -------
    DataArray
        In the data's unit of time, over (chain, draw), with a dimension for ``by``.
    """
    question = Question.of(record, by, at, over, event, start, draws, visit_times, seed)
    horizon = _horizon(question, horizon, event)
    area = areas(question, np.array([horizon]))
    return question.label(area, "restricted_mean").assign_attrs(horizon=horizon)


def areas(question: Question, horizons: NDArray) -> NDArray:
    """The restricted mean (draw, group, horizon), from one pass over the curves."""
    question.later(horizons.min(), "horizon")
    warn_beyond(horizons, question.end)
    area = integrate(question, horizons)[1].area
    # Nobody drops out before the first planned visit.
    return area + (question.start if question.events[0].spec.schedule else 0.0)


def median_survival(
    record: Record,
    *,
    horizon: float | None = None,
    by: str | None = None,
    at: Mapping[str, Any] | None = None,
    over: Over = "population",
    event: str | None = None,
    start: float | None = None,
    draws: int | None = None,
    visit_times: ArrayLike | None = None,
    seed: int = 0,
) -> xr.DataArray:
    """The time at which the marginal survival falls to a half.

    The search stops at ``horizon``, by default the end of follow-up. The other arguments are
    those of ``marginal_survival``.

    Returns
    -------
    DataArray
        Over (chain, draw), with a dimension for ``by``. It is infinite in a draw where the median
        is not reached, so summarise it by quantiles and not by its mean.
    """
    question = Question.of(record, by, at, over, event, start, draws, visit_times, seed)
    horizon = _horizon(question, question.end if horizon is None else horizon, event)
    warn_beyond(horizon, question.end)
    grid = time_grid(question.hazards, question.start, np.array([horizon]), 16)
    median = _crossing(grid, question.curves(grid).survival)
    if len(reached := median[np.isfinite(median)]):
        # A second pass has close times wherever the first found medians.
        found = np.quantile(reached, np.linspace(0, 1, _FINE_STEPS))
        around = np.diff(grid).max() * np.array([-0.1, -0.02, -0.004, 0.004, 0.02, 0.1])
        fine = np.concatenate([np.linspace(found[0], found[-1], _FINE_STEPS), found[0] + around])
        grid = np.union1d(grid, np.append(fine, found[-1] + around).clip(question.start, horizon))
        median = _crossing(grid, question.curves(grid).survival)
    return question.label(median, "median_survival").assign_attrs(horizon=horizon)


def _horizon(question: Question, horizon: float, event: str | None) -> float:
    # Only by naming one of them can the events on a schedule be chosen over timed ones.
    if event is not None and len(question.competing) > 1 and question.events[0].process == 0:
        raise InputError(
            f"{event!r} has competing risks, so only the time free of them all has a mean or a "
            "median. Leave out 'event', or see the cumulative incidence in marginal_survival."
        )
    return question.later(horizon, "horizon")


def _crossing(times: NDArray, survival: NDArray) -> NDArray:
    """Where curves that start at 1 fall to a half, if the hazard is constant between times."""
    after = np.maximum(np.argmax(survival <= 0.5, axis=-1), 1)[..., None]
    with np.errstate(divide="ignore", invalid="ignore"):
        high, low = (np.log(2 * np.take_along_axis(survival, k, -1)) for k in (after - 1, after))
        time = times[after - 1] + high / (high - low) * (times[after] - times[after - 1])
    return np.where(survival[..., -1] <= 0.5, time[..., 0], np.inf)

"""Each subject's own hazard and survival: from a fit, or from stated effects."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jm_bayes.errors import InputError, first_few
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.posterior.population import as_times, check_size, choose_events, warn_beyond
from jm_bayes.posterior.subjects import check_seed
from jm_bayes.posterior.survival.question import draw_coords, hazard_columns
from jm_bayes.posterior.survival.samples import own_curves
from jm_bayes.results.record import Record
from jm_bayes.simulation.grid import observed_links

if TYPE_CHECKING:
    import xarray as xr


def subject_survival(
    record: Record,
    times: ArrayLike,
    *,
    subjects: ArrayLike | None = None,
    event: str | None = None,
    draws: int | None = None,
    seed: int = 0,
) -> xr.Dataset:
    """The hazard and survival of the study's subjects at their sampled effects, from their entry.

    The effects know each subject's whole record, their event included, so these curves describe
    the fit. To predict from a history, use ``predict_survival``.

    Parameters
    ----------
    subjects
        Their ids. The default is everyone.
    event
        The event whose hazard is given. The default is the sum over the timed events, or else
        over those on the schedule. Survival is freedom from all that compete with it too.
    draws
        Use about this many draws, evenly spaced. The default is all.
    seed
        For effects that the fit does not hold.

    Returns
    -------
    Dataset
        ``conditional_hazard``, and the ``cumulative_hazard`` and ``conditional_survival`` of all
        the competing events, over (chain, draw, subject, time). If the hazard reads recorded
        values or covariates that change, they are NaN after the subject's follow-up.
    """
    import xarray as xr

    check_seed(seed)
    study, encoding, times = record.study, record.encoding, as_times(times)
    events, rows = choose_events(encoding, event), record.thin(draws)
    process, causes = events[0].process, [item.cause for item in events]
    who = np.arange(len(study)) if subjects is None else find_subjects(study.ids, subjects)
    check_size(3 * rows.size * len(who) * len(times), "Ask for fewer 'subjects', times or 'draws'.")
    warn_beyond(times, events[0].edges[-1])

    follow_up, order = study.follow_up[process].take(who), np.argsort(times)
    cumulative, hazard = np.empty((2, rows.size, len(who), len(times)))
    asked = (rows.ravel(), who, follow_up.entry, times[order], int(seed))
    for run, some, total, each in own_curves(record, Hazards(encoding, study, process), *asked):
        cumulative[run, some, order], hazard[run, some, order] = total, each[causes].sum(axis=0)
    hazard[:, times < follow_up.entry[:, None]] = 0.0
    if any(item.baseline.singular for item in events):
        hazard[:, (times == 0) & (follow_up.entry[:, None] == 0)] = np.nan
    changing = set(hazard_columns(record, process)) - set(study.subjects)
    if changing or any(observed_links(encoding, process)):
        unknown = times > follow_up.end[:, None]
        cumulative[:, unknown] = hazard[:, unknown] = np.nan

    coords = draw_coords(rows) | {"subject": study.ids[who], "time": times}
    shape = (*rows.shape, len(who), len(times))
    variables = _conditional(hazard.reshape(shape), cumulative.reshape(shape))
    attrs = {"events": [item.name for item in events]}
    return xr.Dataset({name: (list(coords), v) for name, v in variables.items()}, coords, attrs)


def find_subjects(ids: NDArray, wanted: ArrayLike) -> NDArray:
    """The positions of some ids, which may be given as numbers or as text."""
    names = pd.Index(np.atleast_1d(np.asarray(wanted, object)).ravel()).astype(str)
    if not len(names) or not names.is_unique:
        raise InputError("'subjects' must list one or more ids, each once.")
    positions = pd.Index(ids).astype(str).get_indexer(names)
    if (positions < 0).any():
        raise InputError(f"The fit has no subjects {first_few(names[positions < 0])}.")
    return positions


def survival_curves(
    times: ArrayLike,
    *,
    effects: ArrayLike,
    association: ArrayLike,
    rate: float,
    weights: ArrayLike | None = None,
) -> xr.Dataset:
    """Curves of the shared-slope model for stated effects, with no fit.

    A subject's hazard is ``rate * exp(g0 * b0 + g1 * b1 * t)``.

    Parameters
    ----------
    effects
        Each subject's random intercept and slope ``(b0, b1)``, shaped (subject, 2).
    association
        ``(g0, g1)``.
    rate
        The constant baseline hazard.
    weights
        Each subject's share of the population. The default is equal shares.

    Returns
    -------
    Dataset
        ``conditional_hazard``, ``cumulative_hazard`` and ``conditional_survival`` over (subject,
        time). Over time: the population's ``survival``, ``dropout`` and ``hazard``, and the
        ``plug_in_survival`` at the mean of the effects.
    """
    import xarray as xr

    times, b = as_times(times), np.atleast_2d(_finite(effects, "effects"))
    g, level = _finite(association, "association"), _finite(rate, "rate")
    shares = np.ones(len(b)) if weights is None else _finite(weights, "weights")
    if b.ndim != 2 or b.shape[1] != 2 or g.shape != (2,):
        raise InputError("'association' and each row of 'effects' need an intercept and a slope.")
    if level.ndim or level <= 0:
        raise InputError(f"'rate' must be one positive number, not {rate!r}.")
    if shares.shape != (len(b),) or (shares < 0).any() or not shares.any():
        raise InputError("'weights' needs one number for each subject: none negative, not all 0.")
    check_size(3 * len(b) * len(times), "Ask for fewer subjects or times.")

    shares = shares / shares.sum()
    first, growth = (np.vstack([b, shares @ b]) * g).T[:, :, None]
    first = first + np.log(level)
    log_hazard = first + growth * times
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        cumulative = np.exp(first) * times * special.exprel(growth * times)
        # Among survivors, on the log scale, so that it holds when all survival underflows.
        left = special.log_softmax(np.log(shares)[:, None] - cumulative[:-1], axis=0)
        hazard = np.exp(left + log_hazard[:-1]).sum(axis=0)
        own = _conditional(np.exp(log_hazard[:-1]), cumulative[:-1])
    survival = shares @ own["conditional_survival"]
    population = {
        "survival": survival,
        "dropout": shares @ -np.expm1(-cumulative[:-1]),
        "hazard": hazard,
        "plug_in_survival": np.exp(-cumulative[-1]),
    }
    return xr.Dataset(
        {name: (("subject", "time"), values) for name, values in own.items()}
        | {name: (("time",), values) for name, values in population.items()},
        {"subject": np.arange(len(b)), "time": times},
    )


def _conditional(hazard: NDArray, cumulative: NDArray) -> dict[str, NDArray]:
    return {
        "conditional_hazard": hazard,
        "cumulative_hazard": cumulative,
        "conditional_survival": np.exp(-cumulative),
    }


def _finite(values: ArrayLike, name: str) -> NDArray:
    try:
        numbers = np.asarray(values, float)
    except TypeError, ValueError:
        numbers = np.array(np.nan)
    if not np.isfinite(numbers).all():
        raise InputError(f"{name!r} must hold only finite numbers.")
    return numbers

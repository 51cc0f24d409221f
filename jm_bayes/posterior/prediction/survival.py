"""A subject's chance of being free of events at later times."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from jm_bayes.errors import InputError, first_few
from jm_bayes.posterior.population import as_times, check_size, choose_events, warn_beyond
from jm_bayes.posterior.prediction.curves import Forecast
from jm_bayes.posterior.prediction.effects import check_counts
from jm_bayes.posterior.prediction.history import as_landmark, history_at
from jm_bayes.posterior.prediction.unseen import unseen_visits
from jm_bayes.results.record import Record
from jm_bayes.tables import Source

if TYPE_CHECKING:
    import xarray as xr

DRAWS = 1000


def predict_survival(
    record: Record,
    visits: Source | None = None,
    subjects: Source | None = None,
    *,
    landmark: float,
    times: ArrayLike,
    ids: object = None,
    event: str | None = None,
    visit_times: ArrayLike | None = None,
    draws: int | None = DRAWS,
    seed: int = 0,
    cores: int | None = None,
) -> xr.Dataset:
    """Each subject's chance of staying free of events, given their history up to a landmark.

    Subjects are taken to be free of the events at the landmark. Nothing recorded after it is
    used: start-stop covariates and step columns keep the value that they had then.

    Parameters
    ----------
    visits, subjects
        New subjects' tables, with the columns that the model reads but no event times or
        statuses. A subject may have no visits. Without either table, the subjects are the fit's
        own that are at risk at the landmark.
    landmark
        When the prediction is made.
    times
        When it is for, on the same clock: the landmark or later.
    ids
        Which subjects. The default is all.
    event
        One event's name. The default is the timed events, or if there are none, dropout.
    visit_times
        For a ``last_observed`` link, when measurements will be taken; these are simulated.
        Dropout on a schedule has its planned times as the default.
    draws
        About how many of the fit's draws to use. ``None`` is all.
    seed
        For simulated measurements, and for the points that replace quadrature where it does
        not settle.
    cores
        The default is all of them.

    Returns
    -------
    Dataset
        ``survival`` over (chain, draw, subject, time), with the subject's effects integrated
        out, so that its spread is uncertainty in the population parameters. Under competing
        risks it is the chance of no event of any cause, and ``cumulative_incidence`` is over
        (chain, draw, subject, event, time). ``summarise`` makes a table of it.
    """
    import xarray as xr

    events = choose_events(record.encoding, event)
    process = events[0].process
    landmark = as_landmark(record.spec, landmark, process)
    plan = forecast(record, process, landmark, times, visit_times, draws, seed, cores)
    study = history_at(record, visits, subjects, ids, landmark, process)
    shape = (*record.thin(draws).shape, len(study), len(plan.times))
    advice = "Ask for fewer draws or times, or take the subjects in parts with 'ids'."
    check_size(np.prod(shape, dtype=float) * (1 + len(events) * (plan.causes > 1)), advice)
    warn_beyond(plan.times, events[0].edges[-1])

    causes = [item.cause for item in events] if plan.causes > 1 else []
    survival = np.empty((len(plan.theta), *shape[2:]))
    incidence = np.empty((*survival.shape, len(causes)))
    for who, values in plan.blocks(study):
        survival[:, who] = np.maximum(1 - values.sum(axis=-1), 0)
        incidence[:, who] = values[..., causes]

    dims = ("chain", "draw", "subject", "time")
    labels = (np.arange(shape[0]), record.thin(draws)[0], study.ids, plan.times)
    result = xr.Dataset(
        {"survival": (dims, survival.reshape(shape))},
        dict(zip(dims, labels, strict=True)),
        {"landmark": landmark},
    )
    if causes:
        result["cumulative_incidence"] = (
            (*dims[:3], "event", "time"),
            incidence.reshape(*shape, -1).swapaxes(3, 4),
        )
        result = result.assign_coords(event=[item.name for item in events])
    return result


def forecast(
    record: Record,
    process: int,
    landmark: float,
    times: ArrayLike,
    visit_times: ArrayLike | None,
    draws: int | None,
    seed: int,
    cores: int | None,
) -> Forecast:
    """Check the options of a prediction."""
    check_counts(seed, cores)
    times = as_times(times)
    if (early := times < landmark).any():
        raise InputError(
            f"'times' has {first_few(f'{time:g}' for time in times[early])}, before the landmark, "
            f"{landmark:g}. Times count from time zero, not from the landmark."
        )
    unseen = unseen_visits(record.encoding, process, visit_times, landmark, times.max())
    theta = record.flat_theta[record.thin(draws).ravel()]
    return Forecast(record.encoding, theta, process, landmark, times, unseen, seed, cores)

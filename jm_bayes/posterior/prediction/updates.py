"""One subject's predictions at a series of landmarks."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jm_bayes.design.outcome import recording
from jm_bayes.errors import InputError
from jm_bayes.posterior.outcomes import time_is_factor
from jm_bayes.posterior.population import as_times, choose_events
from jm_bayes.posterior.prediction.history import as_time, at_risk, chosen_subjects
from jm_bayes.posterior.prediction.survival import DRAWS, predict_survival
from jm_bayes.posterior.prediction.trajectory import predict_trajectory
from jm_bayes.posterior.summary import summarise
from jm_bayes.results.record import Record
from jm_bayes.tables import Source

_LANDMARKS, _MOST_LANDMARKS, _TIMES = 4, 8, 21


@dataclass(frozen=True, eq=False)
class Updates:
    """How one subject's predictions change as visits arrive.

    Attributes
    ----------
    measurements
        ``outcome, time, value``: all of the subject's, on the scale of the predicted mean.
    trajectory, survival
        The tables of ``predict_trajectory`` and of ``predict_survival``, for each ``landmark``.
    """

    subject: object
    time: str
    measurements: pd.DataFrame
    trajectory: pd.DataFrame
    survival: pd.DataFrame


def predict_updates(
    record: Record,
    visits: Source | None = None,
    subjects: Source | None = None,
    *,
    subject: object,
    horizon: float,
    landmarks: ArrayLike | None = None,
    until: float | None = None,
    event: str | None = None,
    visit_times: ArrayLike | None = None,
    at: Mapping[str, Any] | None = None,
    draws: int | None = DRAWS,
    seed: int = 0,
) -> Updates:
    """One subject's survival and outcomes as predicted at several landmarks.

    ``plots.prediction_updates`` draws the result.

    Parameters
    ----------
    visits, subjects, event, visit_times, draws, seed
        As for ``predict_survival``.
    at
        As for ``predict_trajectory``.
    subject
        The subject's id.
    horizon
        Where the curves end.
    landmarks
        At most 8. The default is up to 4 of the subject's visits, from the first to the last.
    until
        In place of ``landmarks``, the last of them. The others are earlier visits.
    """
    process = choose_events(record.encoding, event)[0].process
    horizon = as_time(horizon, "horizon")
    study = chosen_subjects(record, visits, subjects, [subject])
    seen = np.unique(np.concatenate([data.time for data in study.outcomes]))
    if landmarks is None:
        entry = max(known.entry[0] for known in study.follow_up[: process + 1])
        usable = seen[(seen >= entry) & (seen < horizon)]
        if visits is None and subjects is None:
            usable = np.array([time for time in usable if at_risk(study, time, process)[0]])
        if until is not None:
            usable = np.append(usable[usable < as_time(until, "until")], until)
        spaced = np.unique(np.linspace(0, len(usable) - 1, _LANDMARKS).round().astype(int))
        landmarks = usable[spaced] if len(usable) else [entry]
    elif until is not None:
        raise InputError("Give 'landmarks' or 'until', and not both.")
    landmarks = np.sort(as_times(landmarks, "landmarks"))
    if len(landmarks) > _MOST_LANDMARKS or landmarks[-1] >= horizon:
        raise InputError(f"Give at most {_MOST_LANDMARKS} 'landmarks', all before the horizon.")

    trajectory, survival, measurements = {}, {}, []
    grid = np.linspace(seen.min(initial=landmarks[0]), horizon, _TIMES)
    met = [
        set(data.time) for k, data in enumerate(record.study.outcomes) if time_is_factor(record, k)
    ]
    if met:
        grid = np.array(sorted(time for time in set.intersection(*met) if time <= horizon))
    for landmark in landmarks.tolist():
        shared: dict[str, Any] = {
            "landmark": landmark,
            "ids": [subject],
            "draws": draws,
            "seed": seed,
        }
        trajectory[landmark] = predict_trajectory(
            record, visits, subjects, times=grid, at=at, **shared
        )
        ahead = np.linspace(landmark, horizon, _TIMES)
        survival[landmark] = summarise(
            predict_survival(
                record,
                visits,
                subjects,
                times=ahead,
                event=event,
                visit_times=visit_times,
                **shared,
            )
        )
    for outcome, data in zip(record.encoding.outcomes, study.outcomes, strict=True):
        value = data.value / recording(outcome.spec, data.frame).trials
        measurements.append(
            pd.DataFrame({"outcome": outcome.name, "time": data.time, "value": value})
        )
    return Updates(
        study.ids[0],
        record.spec.time,
        pd.concat(measurements, ignore_index=True),
        _stack(trajectory),
        _stack(survival),
    )


def _stack(tables: dict[float, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["landmark"]).reset_index(0).reset_index(drop=True)

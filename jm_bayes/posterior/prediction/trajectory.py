"""A subject's outcomes at later times."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.design.design import Design
from jm_bayes.design.encoding import Encoding
from jm_bayes.errors import InputError, suggest
from jm_bayes.likelihood.chunks import pieces, threaded
from jm_bayes.posterior.population import Population, as_times, check_size, warn_beyond
from jm_bayes.posterior.prediction.effects import Points, check_counts, over_effects, scattered
from jm_bayes.posterior.prediction.history import as_landmark, as_time, history_at
from jm_bayes.posterior.prediction.outcomes import Rows
from jm_bayes.posterior.prediction.survival import DRAWS
from jm_bayes.posterior.summary import PROBABILITY
from jm_bayes.results.record import Record
from jm_bayes.tables import Source, Study, needs

# Each of at least _SETS sets of points gives _PICKS draws of a subject's effects.
_SETS, _POINTS, _PICKS = 1000, 32, 8
_CELLS = 4_000_000
_COLUMNS = ("estimate", "lower", "upper", "measurement_lower", "measurement_upper")


def predict_trajectory(
    record: Record,
    visits: Source | None = None,
    subjects: Source | None = None,
    *,
    landmark: float | None = None,
    times: ArrayLike,
    ids: object = None,
    outcome: str | None = None,
    at: Mapping[str, Any] | None = None,
    probability: float = PROBABILITY,
    draws: int | None = DRAWS,
    seed: int = 0,
    cores: int | None = None,
) -> pd.DataFrame:
    """Each subject's mean outcome at some times, given their history up to a landmark.

    It is the course that the subject would follow if no event came after the landmark to end
    it, and not the mean among those who last that long.

    Parameters
    ----------
    visits, subjects, ids, draws, cores
        As for ``predict_survival``.
    landmark
        When the prediction is made. Subjects are taken to be free of events then. Only a model
        with no events may leave it out, to use every visit.
    times
        Any times. Those before the landmark give the fitted course so far.
    outcome
        One outcome's name. The default is all.
    at
        Values at those times for columns that change from visit to visit, such as an offset's or
        the number of trials. Step columns otherwise keep their value at the landmark.
    probability
        That of the intervals.
    seed
        For the draws of effects and measurements from which the intervals come.

    Returns
    -------
    DataFrame
        A row for each ``outcome``, ``subject`` and ``time``, on the scale of the response as the
        formula writes it. ``estimate, lower, upper`` are for the subject's mean, with the
        uncertainty in their effects and in the parameters. ``measurement_lower`` and
        ``measurement_upper`` are for a new measurement. For a binomial outcome the mean is a
        probability and the measurement a count; an ordinal one is coded 0, 1, ...
    """
    encoding = record.encoding
    check_counts(seed, cores)
    if not 0 < as_time(probability, "probability", -np.inf) < 1:
        raise InputError(f"'probability' must be between 0 and 1, not {probability!r}.")
    chosen = _choose_outcomes(encoding, outcome)
    planned = _planned(record, chosen, at)
    landmark, times = as_landmark(record.spec, landmark, 0), _as_times(record, times)
    history = history_at(record, visits, subjects, ids, landmark, 0)
    shape = (len(chosen), len(history), len(times))
    check_size(np.prod(shape, dtype=float) * 8, "Ask for fewer times or subjects.")
    warn_beyond(times, max(record.study.outcomes[k].time.max() for k in chosen))

    theta = record.flat_theta[record.thin(draws).ravel()]
    theta = np.tile(theta, (max(1, round(_SETS / len(theta))), 1))
    points = scattered(len(encoding.effects), _POINTS, len(theta), seed)
    tails = (1 - probability) / 2, (1 + probability) / 2
    values = np.empty((*shape, len(_COLUMNS)))
    size = max(1, _CELLS // (len(theta) * _POINTS * len(encoding.effects)))
    groups = pieces(np.arange(len(history)), size)

    def fill(who: NDArray) -> None:
        study, spare = history.take(who), cores if len(groups) == 1 else 1
        effects, weights, picked = _draw_effects(encoding, theta, study, points, seed, spare)
        study = replace(study, subjects=study.subjects.assign(**planned))
        for (place, k), when in product(enumerate(chosen), range(len(times))):
            rows = Rows(encoding, k, study, times[[when]])
            means = rows.mean(theta, rows.predictor(theta, effects))[:, :, 0]
            predictor = rows.predictor(theta, picked)
            drawn = rows.mean(theta, predictor), rows.measure(theta, predictor, [seed, k])
            values[place, who, when] = np.column_stack(
                [
                    (np.where(weights > 0, means, 0) * weights).sum(axis=(0, 1)) / len(theta),
                    *(_quantiles(sample.reshape(-1, len(who)), tails) for sample in drawn),
                ]
            )

    threaded(fill, groups, cores)
    labels: dict[str, Any] = {
        "outcome": [encoding.outcomes[k].name for k in chosen],
        "subject": history.ids,
        "time": times,
    }
    index = pd.MultiIndex.from_product(list(labels.values()), names=list(labels))
    return pd.DataFrame(values.reshape(-1, len(_COLUMNS)), index, list(_COLUMNS)).reset_index()


def _choose_outcomes(encoding: Encoding, name: str | None) -> list[int]:
    names = [outcome.name for outcome in encoding.outcomes]
    if name is not None and name not in names:
        raise InputError(f"The model has no outcome {name!r}. {suggest(name, names)}")
    chosen = [k for k, own in enumerate(names) if name in (None, own)]
    for k in chosen:
        if encoding.law.has_df and encoding.outcomes[k].family.link == "log":
            raise InputError(
                f"With Student-t effects and a log link, the predicted mean of {names[k]!r} can "
                "be infinite. Fit with normal effects, or choose another 'outcome'."
            )
    return chosen


def _planned(record: Record, chosen: list[int], at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The checked values of ``at``, which must cover the columns whose future is unknown."""
    spec, study = record.spec, record.study
    read = (name for k in chosen for name in needs.predictors(spec, spec.outcomes[k]))
    varying = [name for name in read if name not in study.subjects]
    values = Population.of(study, at=at, reads=varying).study.subjects
    for name in varying:
        if name not in values and name not in spec.steps:
            raise InputError(
                f"{name!r} changes from visit to visit, so a prediction needs its value. "
                "Give one with 'at'."
            )
    return {name: values[name].iloc[0] for name in at or ()}


def _as_times(record: Record, times: ArrayLike) -> NDArray:
    """With no events, time is any predictor, and may be negative."""
    if record.spec.events or not np.size(times):
        return as_times(times)
    return np.array([as_time(time, "times", -np.inf) for time in np.ravel(times).tolist()])


def _draw_effects(
    encoding: Encoding, theta: NDArray, study: Study, points: Points, seed: int, cores: int | None
) -> tuple[NDArray, NDArray, NDArray]:
    """Weighted effects, their weights, and equally weighted effects resampled from them."""
    levels = (np.arange(_PICKS) + np.random.default_rng(seed).random((len(theta), 1))) / _PICKS

    def resample(rows: NDArray, effects: NDArray, weights: NDArray) -> tuple[NDArray, ...]:
        below = weights.cumsum(axis=1)[:, None, :-1] < levels[rows, :, None, None]
        return effects, weights, np.take_along_axis(effects, below.sum(axis=2)[:, :, None], 1)

    features, design = encoding.parameters.features(theta), Design.build(encoding, study)
    chunks = over_effects(resample, features, design, points, cores)
    effects, weights, picked = map(np.concatenate, zip(*chunks, strict=True))
    return effects, weights, picked


def _quantiles(sample: NDArray, levels: tuple[float, float]) -> NDArray:
    """Quantiles (subject, level) that are values of the sample, so that counts stay whole."""
    return np.sort(sample.T)[:, (np.array(levels) * len(sample)).astype(int)]

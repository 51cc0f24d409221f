"""Each subject's own random effects and prediction line."""

from collections.abc import Iterable, Iterator
from itertools import batched
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError, first_few
from jm_bayes.likelihood.chunks import available_cores, pieces, threaded
from jm_bayes.likelihood.marginal import first_centre, integrals
from jm_bayes.posterior.outcomes import choose_outcome, frame_at, outcome_times
from jm_bayes.posterior.population import check_size
from jm_bayes.posterior.summary import derived
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import read_count
from jm_bayes.tables.study import rows_of

_CELLS = 2_000_000  # numbers held at once
_LEVEL = 4  # of quadrature over the effects: high, since it runs at one draw only


def subject_effects(
    record: Record, subjects: Iterable[object] | None = None, *, draws: int = 1000, seed: int = 0
) -> pd.DataFrame:
    """Each subject's random effects, given all their data, with 95% intervals.

    Parameters
    ----------
    subjects
        The ids to report, in order. The default is everyone.
    draws
        About how many draws the intervals rest on.
    seed
        For drawing the effects, where the fit does not hold them.

    Returns
    -------
    DataFrame
        ``subject, outcome, term, estimate, sd, lower, upper``: departures from the fixed effects,
        on the scale of the linear predictor. The estimate is the posterior mean, or the
        conditional mean at the maximum-likelihood or given parameters. The SD and interval
        include the uncertainty in the parameters.
    """
    chosen, rows = _positions(record, subjects), effect_rows(record, draws)
    terms = [(o.name, term) for o in record.encoding.outcomes for term in o.random.names]
    tables = []
    for group, effects in effects_in_chunks(record, rows, chosen, seed, cores=available_cores()):
        means = _conditional_means(record, group)
        flat = effects.transpose(0, 2, 1).reshape(len(rows), -1)
        labels = pd.DataFrame(terms * len(group), columns=["outcome", "term"])
        labels.insert(0, "subject", np.repeat(record.study.ids[group], len(terms)))
        at = None if means is None else means.T.ravel()
        tables.append(labels.assign(**derived(record, flat, at)))
    return pd.concat(tables, ignore_index=True)


def subject_lines(
    record: Record,
    times: ArrayLike | None = None,
    *,
    outcome: str | None = None,
    subjects: Iterable[object] | None = None,
    scale: Literal["response", "link"] = "response",
    draws: int = 1000,
    seed: int = 0,
) -> pd.DataFrame:
    """Each subject's prediction line: their own mean outcome, with 95% intervals.

    Parameters
    ----------
    times
        Values of the model's time for every subject, whether or not they were still followed.
        The default is each subject's own visits.
    outcome
        Its name, if the model has several.
    subjects, draws, seed
        As for ``subject_effects``.
    scale
        The expected response, or the linear predictor. They differ under a log or logit link.

    Returns
    -------
    DataFrame
        ``subject, time, estimate, sd, lower, upper``; and at the subjects' own visits, on the
        scale of the response, ``observed``. Intervals are for the mean, without residual noise.
        With maximum likelihood, the estimate is the line through ``subject_effects``.
    """
    if scale not in ("response", "link"):
        raise InputError(f"'scale' must be 'response' or 'link', not {scale!r}.")
    k, chosen = choose_outcome(record, outcome), _positions(record, subjects)
    own, data, parameters = record.encoding.outcomes[k], record.study.outcomes[k], record.parameters
    grid = None if times is None else outcome_times(record, k, times)
    each = int(np.bincount(data.subject).max()) if grid is None else len(grid)
    if grid is not None:
        check_size(6 * each * len(chosen), "Ask for fewer times or subjects.")

    def line(theta: NDArray, frame: pd.DataFrame, effects: NDArray) -> NDArray:
        predictor = own.predictor(parameters, theta, frame, effects)
        if scale == "link":
            return predictor
        return own.family.mean(predictor, own.context(parameters, theta, frame))

    rows, point, tables = effect_rows(record, draws), point_estimate(record), []
    for group, effects in effects_in_chunks(record, rows, chosen, seed, each, available_cores()):
        if grid is None:
            visits, owner = rows_of(data.subject, group)
            frame = data.frame.iloc[visits].reset_index(drop=True)
            when = data.time[visits]
        else:
            owner, when = np.repeat(np.arange(len(group)), each), np.tile(grid, len(group))
            frame = frame_at(record, k, record.study, group[owner], when)
        means, at = _conditional_means(record, group), None
        if point is not None and means is not None:
            at = line(point, frame, means[:, owner])
        values = line(record.flat_theta[rows], frame, effects[..., owner])
        labels = {"subject": record.study.ids[group][owner], "time": when}
        table = pd.DataFrame(labels | derived(record, values, at))
        if grid is None and scale == "response":
            trials = own.context(parameters, record.flat_theta[0], frame).trials
            table["observed"] = data.value[visits] / trials
        tables.append(table)
    table = pd.concat(tables, ignore_index=True)
    linked = scale == "link" and own.family.link != "identity"
    table.attrs = {"time": record.spec.time, "outcome": own.name + " (link scale)" * linked}
    return table


def effect_rows(record: Record, draws: int) -> NDArray:
    """Rows of ``flat_theta`` for about ``draws`` draws of the effects.

    Rows repeat if there are too few and the effects can be drawn afresh.
    """
    rows = record.thin(draws).ravel()
    return rows if record.effects is not None or len(rows) >= draws else np.resize(rows, draws)


def effects_in_chunks(
    record: Record, rows: NDArray, subjects: NDArray, seed: int, width: int = 1, cores: int = 1
) -> Iterator[tuple[NDArray, NDArray]]:
    """Groups of subjects, and their effects (row, effect, subject).

    A group is small enough to hold ``width`` numbers for each of its effects.
    """
    seed = read_count(seed, "seed", 0)
    groups = pieces(subjects, _CELLS // (len(rows) * len(record.encoding.effects) * width))

    def draw(number: int) -> tuple[NDArray, NDArray]:
        return groups[number], record.effects_at(rows, groups[number], seed * len(groups) + number)

    for numbers in batched(range(len(groups)), cores, strict=False):
        yield from threaded(draw, numbers, cores)


def check_seed(seed: int) -> None:
    """Refuse what NumPy cannot seed a generator with."""
    read_count(seed, "seed", 0)


def point_estimate(record: Record) -> NDArray | None:
    """Theta at the maximum of the likelihood, or as given. A posterior has none."""
    if record.estimate is not None:
        return np.array(record.estimate.theta)
    return record.flat_theta[0] if record.method == "given" else None


def _conditional_means(record: Record, subjects: NDArray) -> NDArray | None:
    """The mean effects (effect, subject) at the point estimate, if there is one."""
    if (theta := point_estimate(record)) is None:
        return None
    features, design = record.parameters.features(theta[None]), record.problem.design.take(subjects)
    means = np.empty((design.n_effects, len(subjects)))
    for _, group, _, integral in integrals(
        features, design, _LEVEL, first_centre(features, design)
    ):
        means[:, group] = np.einsum("pkn,pn->kn", integral.effects[0], integral.weights[0])
    return means


def _positions(record: Record, subjects: Iterable[object] | None) -> NDArray:
    if subjects is None:
        return np.arange(len(record.study))
    asked = [str(s) for s in (subjects if pd.api.types.is_list_like(subjects) else [subjects])]
    if not asked:
        raise InputError("'subjects' is empty. Leave it out to report everyone.")
    asked = list(dict.fromkeys(asked))
    positions = pd.Index(record.study.ids.astype(str)).get_indexer(pd.Index(asked))
    if (positions < 0).any():
        unknown = first_few(np.array(asked)[positions < 0])
        raise InputError(f"The fit has no subjects with these ids: {unknown}.")
    return positions

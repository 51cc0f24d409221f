"""How far subjects differ, as a function of the predictor."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.design.formula import Matrix
from jm_bayes.errors import InputError, first_few
from jm_bayes.posterior.outcomes import choose_outcome, outcome_times
from jm_bayes.posterior.population import check_size
from jm_bayes.posterior.subjects import point_estimate
from jm_bayes.posterior.summary import derived
from jm_bayes.results.record import Record

_GRID = 41
_LOGISTIC_VARIANCE = np.pi**2 / 3


def between_variance(
    record: Record,
    times: ArrayLike | None = None,
    *,
    outcome: str | None = None,
    at: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """The variance between subjects' lines, z(t)' D z(t), and whether they fan out or in.

    Parameters
    ----------
    times
        Values of the model's time. The default spans those observed.
    outcome
        Its name, if the model has several.
    at
        A value for each other column that the random effects read.

    Returns
    -------
    DataFrame
        ``quantity, time, estimate, sd, lower, upper``, with 95% intervals. The quantity
        ``variance`` is on the scale of the linear predictor. ``fanning`` is its derivative in
        time: positive where the lines fan out, and negative where they fan in. It is left out
        if time is a factor. Both describe all who entered, as if nobody had left.
    """
    k = choose_outcome(record, outcome)
    random = record.encoding.outcomes[k].random
    values = _grid(record, k, [random]) if times is None else outcome_times(record, k, times)
    frame, theta, time = _frame(record, [random], values, at), _theta(record), record.spec.time
    rows, covariance = _rows(random, frame), _covariance(record, k, theta)
    quantities = {"variance": np.einsum("ti,dij,tj->dt", rows, covariance, rows, optimize=True)}
    if time not in random.factors:
        step = 1e-6 * record.encoding.outcomes[k].typical.duration
        after, before = (random.evaluate(frame.assign(**{time: values + s})) for s in (step, -step))
        change = (after - before) / step
        quantities["fanning"] = np.einsum("ti,dij,tj->dt", rows, covariance, change, optimize=True)
    return _table(record, k, values, quantities)


def variance_partition(
    record: Record,
    times: ArrayLike | None = None,
    *,
    outcome: str | None = None,
    at: Mapping[str, object] | None = None,
) -> pd.DataFrame:
    """The variance partition coefficient: the share of the variance that lies between subjects.

    For Bernoulli, binomial and ordinal outcomes it is the share of a latent logistic response,
    whose own variance is pi^2 / 3. For a censored outcome it is that of the uncensored value.
    Count, gamma and beta outcomes are refused, since their variance depends on their mean.

    Parameters
    ----------
    times, outcome
        As for ``between_variance``.
    at
        A value for each other column that the random effects or the residual SD read.

    Returns
    -------
    DataFrame
        ``quantity, time, estimate, sd, lower, upper``, with 95% intervals. The quantities are
        the variances ``between`` and ``within`` subjects, and ``vpc``: the first over their sum.
    """
    k = choose_outcome(record, outcome)
    own = record.encoding.outcomes[k]
    latent = own.family.discrete and own.family.link == "logit"
    if own.family.scale != "sd" and not latent:
        raise InputError(
            f"The variance of a {own.spec.family} outcome depends on its mean, so {own.name!r} has "
            "no one variance partition coefficient. Use between_variance."
        )
    matrices = [own.random, own.residual]
    values = _grid(record, k, matrices) if times is None else outcome_times(record, k, times)
    frame, theta = _frame(record, matrices, values, at), _theta(record)
    rows, covariance = _rows(own.random, frame), _covariance(record, k, theta)
    between = np.einsum("ti,dij,tj->dt", rows, covariance, rows, optimize=True)
    if latent:
        within = np.full(between.shape, _LOGISTIC_VARIANCE)
    else:
        _rows(own.residual, frame)
        positions, columns = own.log_scale(record.parameters, frame)
        within = np.exp(2 * theta[:, positions] @ columns.T)
    quantities = {"between": between, "within": within, "vpc": between / (between + within)}
    return _table(record, k, values, quantities)


def _grid(record: Record, outcome: int, matrices: Iterable[Matrix]) -> NDArray:
    seen = np.unique(record.study.outcomes[outcome].time)
    if len(seen) == 1 or any(record.spec.time in matrix.factors for matrix in matrices):
        return seen
    return np.linspace(seen[0], seen[-1], _GRID)


def _frame(
    record: Record, matrices: Iterable[Matrix], times: NDArray, at: Mapping[str, object] | None
) -> pd.DataFrame:
    check_size(4 * len(times) * len(record.flat_theta), "Ask for fewer times.")
    at = dict(at or {})
    needed = {name for matrix in matrices for name in matrix.columns} - {record.spec.time}
    if unused := sorted(at.keys() - needed):
        raise InputError(f"'at' has columns that do not change the result: {first_few(unused)}.")
    if missing := sorted(needed - at.keys()):
        raise InputError(f"The variance depends on {first_few(missing)}. Give a value in 'at'.")
    if several := [name for name, value in at.items() if not np.isscalar(value)]:
        raise InputError(f"'at' takes one value for each column, unlike {first_few(several)}.")
    return pd.DataFrame({record.spec.time: times, **at})


def _rows(matrix: Matrix, frame: pd.DataFrame) -> NDArray:
    rows = matrix.evaluate(frame)
    if not np.isfinite(rows).all():
        raise InputError(f"{matrix.rhs!r} is not finite at some of the values asked for.")
    return rows


def _theta(record: Record) -> NDArray:
    """The draws, followed by the point estimate if there is one."""
    point = point_estimate(record)
    return record.flat_theta if point is None else np.vstack([record.flat_theta, point])


def _covariance(record: Record, outcome: int, theta: NDArray) -> NDArray:
    effects = record.encoding.outcomes[outcome].effects
    return record.parameters.covariance(theta)[:, effects[:, None], effects]


def _table(
    record: Record, outcome: int, times: NDArray, quantities: dict[str, NDArray]
) -> pd.DataFrame:
    n, tables = len(record.flat_theta), []
    for name, values in quantities.items():
        columns = derived(record, values[:n], values[n] if len(values) > n else None)
        tables.append(pd.DataFrame({"quantity": name, "time": times, **columns}))
    table = pd.concat(tables, ignore_index=True)
    table.attrs = {"time": record.spec.time, "outcome": record.encoding.outcomes[outcome].name}
    return table

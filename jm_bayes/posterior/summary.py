"""Tables of a fit's parameters and priors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.links import LINKS
from jm_bayes.errors import InputError
from jm_bayes.inference.problem import Problem
from jm_bayes.results.record import Record

if TYPE_CHECKING:
    import xarray as xr

PROBABILITY = 0.95
_LABELS = ["submodel", "block", "term"]


def describe(draws: NDArray, probability: float = PROBABILITY) -> dict[str, NDArray]:
    """The mean, SD and equal-tailed interval over the first axis. One draw has only its value."""
    if not 0 < probability < 1:
        raise InputError(f"'probability' must be between 0 and 1, not {probability!r}.")
    if len(draws) == 1:
        unknown = np.full(draws.shape[1:], np.nan)
        return {"estimate": draws[0], "sd": unknown, "lower": unknown, "upper": unknown}
    tails = (1 - probability) / 2, (1 + probability) / 2
    # Infinite draws, such as a median that is not reached, cannot be interpolated.
    method: Any = "linear" if np.isfinite(draws).all() else "nearest"
    with np.errstate(invalid="ignore"):
        lower, upper = np.quantile(draws, tails, axis=0, method=method)
        sd = np.where(lower == upper, 0.0, draws.std(axis=0, ddof=1))
        return {"estimate": draws.mean(axis=0), "sd": sd, "lower": lower, "upper": upper}


def summarise(draws: xr.DataArray | xr.Dataset, probability: float = PROBABILITY) -> pd.DataFrame:
    """A table of any result over (chain, draw): its mean, SD and equal-tailed interval.

    There is a row for each combination of the other dimensions, and of a Dataset's variables.
    """
    import xarray as xr

    if isinstance(draws, xr.Dataset):
        drawn = {name: values for name, values in draws.items() if "draw" in values.dims}
        tables = {name: summarise(values, probability) for name, values in drawn.items()}
        table = pd.concat(tables, names=["quantity"]).reset_index(0).reset_index(drop=True)
        numbers = ["estimate", "sd", "lower", "upper"]
        return table[[name for name in table if name not in numbers] + numbers]
    draws = draws.transpose("chain", "draw", ...)
    columns = describe(draws.to_numpy().reshape(-1, max(1, draws[0, 0].size)), probability)
    if draws.ndim == 2:
        return pd.DataFrame(columns)
    index = pd.MultiIndex.from_product(
        [draws[d].to_numpy() for d in draws.dims[2:]], names=draws.dims[2:]
    )
    return pd.DataFrame(columns, index).reset_index()


def summary(record: Record) -> pd.DataFrame:
    """The population parameters, unrounded and in the user's units, with 95% intervals.

    Returns
    -------
    DataFrame
        ``submodel, block, term``; ``estimate`` and ``sd``, which are the posterior mean and SD,
        or the maximum-likelihood estimate and its standard error; ``lower, upper``; and for
        Markov chains ``ess_bulk, ess_tail, r_hat``. The ``hazard`` and ``association`` blocks
        are log hazard ratios.
    """
    return estimates(record).assign(**_mixing(record))


def estimates(record: Record) -> pd.DataFrame:
    """The summary without its columns on mixing, which take longer."""
    parameters, draws = record.parameters, record.parameters.report(record.theta)
    table = pd.DataFrame([item[:3] for item in parameters.items], columns=_LABELS)
    if (estimate := record.estimate) is None:
        columns = describe(draws.reshape(-1, len(parameters)))
    else:
        given = {"sd": estimate.se, "lower": estimate.lower, "upper": estimate.upper}
        columns = {"estimate": parameters.report(np.array(estimate.theta))}
        columns |= {name: np.array(values, float) for name, values in given.items()}
    return table.assign(**columns)


def _mixing(record: Record) -> dict[str, NDArray]:
    columns = {
        name: np.full(len(record.parameters), np.nan) for name in ("ess_bulk", "ess_tail", "r_hat")
    }
    if record.method in ("nuts", "external") and record.theta.shape[1] >= 4:
        from arviz_stats.base import array_stats

        directions = record.problem.coordinates.data["directions"]
        free = directions.any(axis=0)
        free[record.parameters.find("random_corr")] = True
        # These rest on ranks, so any rising transformation, or change of units, leaves them alone.
        draws = record.theta[..., free]
        draws = (draws - draws.mean(axis=(0, 1))) / np.maximum(draws.std(axis=(0, 1)), 1e-300)
        with np.errstate(all="ignore"):
            columns["ess_bulk"][free] = array_stats.ess(draws, 0, 1)
            columns["ess_tail"][free] = array_stats.ess(draws, 0, 1, "tail", prob=(0.05, 0.95))
            if len(draws) > 1:
                columns["r_hat"][free] = array_stats.rhat(draws, 0, 1)
    return columns


def derived(record: Record, draws: NDArray, at_estimate: NDArray | None) -> dict[str, NDArray]:
    """``describe`` for a function of theta, with its value at a maximum-likelihood estimate."""
    columns = describe(draws)
    return columns if at_estimate is None else columns | {"estimate": at_estimate}


@np.errstate(over="ignore")
def hazard_ratios(record: Record) -> pd.DataFrame:
    """Hazard ratios per unit, and for links per between-subject SD, with 95% intervals.

    Returns
    -------
    DataFrame
        ``event, term, per, estimate, lower, upper``. The estimate is the exponential of the
        estimated log ratio. ``per`` is ``"unit"``, or ``"SD"``: the SD that the random effects
        give the link. Where that changes with time it is taken at ``time``, the median
        follow-up.
    """
    encoding, parameters, theta = record.encoding, record.parameters, record.flat_theta
    point = theta[:0] if record.estimate is None else np.array([record.estimate.theta])
    theta, table, rows = np.vstack([theta, point]), estimates(record), []
    for event in encoding.events:
        blocks = [parameters.find(block, event.name) for block in ("hazard", "association")]
        for position in np.concatenate(blocks):
            values = np.exp(table.loc[position, ["estimate", "lower", "upper"]].astype(float))
            rows.append((event.name, parameters.items[position].term, "unit", np.nan, *values))
        time, positions = (
            float(np.median(record.study.follow_up[event.process].end)),
            iter(blocks[1]),
        )
        for link in event.links:
            own = [next(positions) for _ in link.terms]
            everyone = np.arange(min(len(record.study), 2000))
            trajectory = encoding.trajectory(link.outcome, record.study, everyone)
            random = link.rows(trajectory, np.full((1, len(everyone)), time)).random
            if random is None:
                continue
            effects = encoding.outcomes[link.outcome].effects
            covariance = parameters.covariance(theta)[:, effects[:, None], effects]
            sd = np.sqrt((covariance * (random[0].T @ random[0]) / len(everyone)).sum(axis=(1, 2)))
            for position in own:
                draws, at = np.split(theta[:, position] * sd, [len(record.flat_theta)])
                found = derived(record, draws, at[0] if len(at) else None)
                values = np.exp([found[name] for name in ("estimate", "lower", "upper")])
                when = time if LINKS[link.spec.kind].timed else np.nan
                rows.append((event.name, parameters.items[position].term, "SD", when, *values))
    columns = ["event", "term", "per", "time", "estimate", "lower", "upper"]
    return pd.DataFrame(rows, columns=columns)


def covariances(record: Record) -> pd.DataFrame:
    """The variances and covariances of the random effects, with 95% intervals."""
    parameters, names = record.parameters, record.encoding.effects
    pairs = [(k, k) for k in range(len(names))] + list(parameters.pairs)
    i, j = np.array(pairs).T
    at = None
    if record.estimate is not None:
        at = parameters.covariance(np.array(record.estimate.theta))[i, j]
    terms = [f"var({names[a]})" if a == b else f"cov({names[a]}, {names[b]})" for a, b in pairs]
    return pd.DataFrame(
        {"term": terms} | derived(record, parameters.covariance(record.flat_theta)[:, i, j], at)
    )


def prior_table(problem: Problem) -> pd.DataFrame:
    """Every prior, in the user's units. ``note`` says where it is not on the parameter itself."""
    encoding, priors = problem.encoding, problem.priors
    parameters = encoding.parameters
    rows: dict[int, tuple[str, str]] = {}
    for wiggle in priors.wiggles:
        smoothing = "normal(mu=0, sigma=smoothing_sd)"
        event = next(
            e for e in encoding.events if e.name == parameters.items[wiggle.smoothing].submodel
        )
        note = f"of {'second ' * (event.baseline.smoothing - 1)}differences in the log hazard"
        rows |= dict.fromkeys(wiggle.linear, (smoothing, note))
    rows |= {v.position: (str(v.prior), v.note) for v in priors.variables}
    for position, (i, _) in zip(parameters.find("random_corr"), parameters.pairs, strict=True):
        rows[position] = f"lkj(eta={priors.lkj[encoding.blocks[i]]:g})", ""
    table = [
        (*item[:3], *rows.get(position, (f"fixed at {priors.offset.get(position, 0):g}", "")))
        for position, item in enumerate(parameters.items)
    ]
    return pd.DataFrame(table, columns=[*_LABELS, "prior", "note"])

"""Which subjects the fit leans on, and how far each moves the associations.

Even in a sound model one subject often moves an association by a posterior SD. So a warning needs
a subject who is both influential and unlike any that the model, fitted to the rest, would produce.
"""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jm_bayes.errors import first_few
from jm_bayes.posterior.diagnostics.associations import free_associations
from jm_bayes.posterior.diagnostics.finding import LEVEL, Finding, judge
from jm_bayes.posterior.diagnostics.hazards import fate
from jm_bayes.posterior.diagnostics.pivots import quantile_residuals
from jm_bayes.posterior.loo.pointwise import FEWEST_DRAWS, Pointwise, good_k, pointwise
from jm_bayes.results.record import Record

LARGE_SHIFT = 0.5  # in posterior SDs
_DRAWS, _RESAMPLED, _REPLICATES = 1000, 200, 500
_MOST_TESTED = 20  # in a chunk
_NORMAL_DF = 1e7


def check_influence(record: Record, seed: int, cores: int | None) -> Finding:
    """Take each subject out by importance sampling. Without associations, watch the means."""
    if len(record.flat_theta) < FEWEST_DRAWS:
        return Finding("not applicable", f"It needs a fit with at least {FEWEST_DRAWS} draws.")
    watched = np.array(list(free_associations(record)) or record.parameters.find("fixed"), np.int64)
    watched = watched[np.ptp(record.flat_theta[:, watched], axis=0) > 0]
    if not len(watched):
        return Finding("not applicable", "The model estimates no association or fixed effect.")
    chunks = pointwise(record, _DRAWS, cores)
    table = pd.concat([_shifts(record, c, watched, seed) for c in chunks], ignore_index=True)
    table["flagged"] = table["p_value"] < LEVEL
    order = table["shift_in_sds"].abs().sort_values(ascending=False).index
    ranked = table.loc[order].drop_duplicates("subject")
    faults = [
        f"Subject {row['subject']} is an outlier. Without them, {_moves(row)}."
        for _, row in ranked[ranked["flagged"]].iterrows()
    ]
    most = ranked.iloc[0]
    otherwise = f"The largest shift is without subject {most['subject']}: {_moves(most)}."
    if len(leaning := ranked.dropna(subset="p_value")):
        otherwise += f" No influential subject ({first_few(leaning['subject'])}) is an outlier."
    remedy = "Check their data, and report the fit with and without them."
    return judge(faults, remedy, otherwise, table, table["p_value"].min())


def _moves(row: pd.Series) -> str:
    rough = ", though only a refit can tell" if row["pareto_k"] > good_k(_DRAWS) else ""
    size = f"{row['shift']:+.2g} ({abs(row['shift_in_sds']):.2f} SDs)"
    return f"{row['parameter']} moves by {size}{rough}"


def _shifts(record: Record, chunk: Pointwise, watched: NDArray, seed: int) -> pd.DataFrame:
    items, draws = record.parameters.items, record.flat_theta[chunk.rows][:, watched]
    weights = np.exp(chunk.log_weights).T
    shift = weights @ (draws - draws.mean(axis=0))
    in_sds = shift / draws.std(axis=0, ddof=1)
    reach = np.maximum(
        np.abs(in_sds).max(axis=1) / LARGE_SHIFT, chunk.pareto_k / good_k(len(draws))
    )
    p_value = np.full(len(reach), np.nan)
    for k in np.argsort(-reach)[: min(_MOST_TESTED, int(np.sum(reach > 1)))]:
        rng = np.random.default_rng([seed, 3, chunk.subjects[k]])
        rows = rng.choice(chunk.rows, _RESAMPLED, p=weights[k] / weights[k].sum())
        p_value[k] = min(1.0, _surprise(record, rows, chunk.subjects[[k]], rng) * len(record.study))
    return pd.DataFrame(
        {
            "subject": np.repeat(record.study.ids[chunk.subjects], len(watched)),
            "parameter": [f"{items[k].term} in {items[k].submodel}" for k in watched] * len(shift),
            "shift": shift.ravel(),
            "shift_in_sds": in_sds.ravel(),
            "pareto_k": np.repeat(chunk.pareto_k, len(watched)),
            "p_value": np.repeat(p_value, len(watched)),
        }
    )


def _surprise(record: Record, rows: NDArray, subject: NDArray, rng: np.random.Generator) -> float:
    """Fisher's combination of the p-values of a subject's effects, residuals and fate."""
    parameters, blocks, theta = record.parameters, record.encoding.blocks, record.flat_theta[rows]
    effects = record.effects_at(rows, subject, int(rng.integers(2**31)))
    white = np.linalg.solve(parameters.root(theta), effects)[..., 0]
    df = np.full(len(rows), _NORMAL_DF)
    if record.encoding.law.has_df:
        df = parameters.report(theta)[:, parameters.find("random_df")[0]]
    p_values = [
        special.fdtrc(own.shape[1], df, (own**2).mean(axis=1) * df / (df - 2))
        for own in (white[:, blocks == block] for block in np.unique(blocks))
    ]
    for k, data in enumerate(record.study.take(subject).outcomes):
        if len(data.value):
            scores = quantile_residuals(record, k, data, theta, effects, rng, _REPLICATES)
            p_values.append(special.chdtrc(len(data.value), (scores**2).sum(axis=1)))
    for process in range(len(record.study.follow_up)):
        chance = fate(record, process, record.features[rows], subject, effects)[:, 0]
        p_values.append(np.minimum(2 * chance, 1))
    statistic = -2 * np.log(np.maximum(p_values, 1e-300)).sum(axis=0)
    return float(special.chdtrc(2 * len(p_values), statistic).mean())

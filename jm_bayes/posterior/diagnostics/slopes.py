"""Whether the repeated measures support slopes that vary between subjects."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from jm_bayes.design.trajectory import time_columns
from jm_bayes.likelihood.chunks import pieces
from jm_bayes.likelihood.conditional import conditional
from jm_bayes.posterior.diagnostics.finding import LEVEL, Finding, adjusted, judge
from jm_bayes.posterior.diagnostics.pivots import Pivots, score_test
from jm_bayes.results.record import Record

LEAST_RELIABILITY = 0.05
_DRAWS = 200
_CELLS = 1_000_000


def check_slopes(record: Record, pivots: Pivots) -> Finding:
    """Measure each random slope's reliability, and test for one where an outcome has none."""
    outcomes, faults, found, tables = record.encoding.outcomes, [], [], []
    timed = [time_columns(record.spec, outcome) for outcome in outcomes]
    if any(timed):
        by_draw, by_subject = _reliability(record, pivots)
    for outcome, columns in zip(outcomes, timed, strict=True):
        for column in columns:
            label, effect = (
                f"{outcome.name} on {outcome.random.names[column]}",
                outcome.effects[column],
            )
            low, share, high = np.quantile(by_draw[:, effect], [0.025, 0.5, 0.975])
            interval = "" if record.method == "given" else f" ({low:.0%} to {high:.0%})"
            amount = f"{share:.0%}{interval}"
            text = f"The measurements determine {amount} of the variance in slopes of {label}"
            found.append(f"{text}.")
            if low < LEAST_RELIABILITY:
                faults.append(
                    f"{text}, so slopes may hardly vary, or be too poorly measured for a link to "
                    "rest on. Compare with a model that lacks that effect."
                )
            tables.append(_table(pivots, label, "reliability", by_subject[effect]))

    missing = {k: _agreement(pivots, k) for k, columns in enumerate(timed) if not columns}
    missing = {k: terms for k, terms in missing.items() if terms.any()}
    p_values = []
    for k, terms in missing.items():
        z, name = terms.sum(axis=1, keepdims=True), outcomes[k].name
        p_values.append(adjusted(score_test(z) if z.mean() > 0 else 1.0, len(missing)))
        found.append(f"No sign that {name} needs a random slope.")
        if p_values[-1] < LEVEL:
            faults.append(
                f"Subjects' slopes of {name} vary, and the model holds them equal. "
                f"Add {record.spec.time} to its 'random'."
            )
        tables.append(_table(pivots, name, "agreement", terms.mean(axis=0)))
    if not tables:
        return Finding("not applicable", "No subject is measured at two different times.")
    details = pd.concat(tables, ignore_index=True)
    return judge(faults, "", " ".join(found), details, min(p_values, default=np.nan))


def _reliability(record: Record, pivots: Pivots) -> tuple[NDArray, NDArray]:
    """The share of each effect's variance that a subject's own measurements remove.

    It is averaged over subjects (draw, effect), and over draws (effect, subject). Events and
    correlations are left out, since through them other data would seem to measure the slope.
    """
    parameters, design = record.parameters, record.problem.design.take(pivots.subjects)
    design = replace(design.without_events(), law=design.law._replace(df=np.array([-1])))
    theta = record.flat_theta[record.thin(_DRAWS).ravel()]
    theta[:, parameters.find("random_corr")] = 0.0
    q, n = design.n_effects, design.n_subjects
    by_draw, by_subject = np.empty((len(theta), q)), np.zeros((q, n))
    start = conditional(parameters.features(theta[:1]), design)
    for rows in pieces(np.arange(len(theta)), _CELLS // (q * (q + 1) * n)):
        root = conditional(parameters.features(theta[rows]), design, start, tolerance=0.3).root
        variance = np.exp(2 * theta[rows][:, parameters.sds, None])
        share = np.clip(1 - (root**2).sum(axis=2) / variance, 0, 1)
        by_draw[rows] = share.mean(axis=2)
        by_subject += share.sum(axis=0) / len(theta)
    return by_draw, by_subject


def _agreement(pivots: Pivots, outcome: int) -> NDArray:
    """Each subject's part (draw, subject) of the score for a variance in slopes.

    It sums the products of pairs of their residuals, each weighted by its centred time, and is
    scaled so that the total is standard normal.
    """
    data, residuals, n = (
        pivots.study.outcomes[outcome],
        pivots.residuals[outcome],
        len(pivots.study),
    )
    if not (np.diff(data.time)[np.diff(data.subject) == 0]).any():
        return np.zeros(1)
    time = (data.time - data.time.mean()) / data.time.std()
    weights = sparse.csr_array((time, (np.arange(len(time)), data.subject)), (len(time), n))
    squares, fourths = (np.bincount(data.subject, time**power, n) for power in (2, 4))
    terms = (residuals @ weights) ** 2 - residuals**2 @ weights.power(2)
    variance = 2 * np.sum(squares**2 - fourths)
    return terms / np.sqrt(variance) if variance > 1e-9 else np.zeros(1)


def _table(pivots: Pivots, slope: str, quantity: str, values: NDArray) -> pd.DataFrame:
    columns = {"slope": slope, "subject": pivots.study.ids, "quantity": quantity, "value": values}
    return pd.DataFrame(columns)

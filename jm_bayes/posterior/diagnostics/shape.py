"""Whether the effects and the residuals have the shape that the model assumes."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jm_bayes.posterior.diagnostics.finding import LEVEL, Finding, adjusted, judge
from jm_bayes.posterior.diagnostics.pivots import Pivots, quantile_residuals, score_test
from jm_bayes.results.record import Record

_POINTS = 200  # in a quantile plot
_PLOT_DRAWS, _PLOT_SCORES, _PLOT_REPLICATES = 10, 20_000, 500
_REMEDIES = {
    "effects": "effects='student_t', or a covariate that splits the subjects",
    "residuals": "another scale or family for the response",
}


def check_shape(record: Record, pivots: Pivots, seed: int) -> Finding:
    """Neyman's smooth test of each effect and each outcome's residuals."""
    tests, tables = [], []
    for kind, label, scores, shown in _scores(record, pivots, np.random.default_rng([seed, 2])):
        z = _smooth(scores)
        tests.append((score_test(z), kind, label, _departure(z.mean(axis=0))))
        tables.append(_quantiles(label, shown))
    failed = [test for test in sorted(tests) if adjusted(test[0], len(tests)) < LEVEL]
    kinds = {kind for _, kind, _, _ in failed}
    return judge(
        [f"The {label} {departure} than the model assumes." for _, _, label, departure in failed],
        f"If the trajectory is right, try {'; and '.join(_REMEDIES[k] for k in sorted(kinds))}.",
        "The effects and residuals have the shapes that the model assumes.",
        pd.concat(tables, ignore_index=True),
        adjusted(min(tests)[0], len(tests)),
    )


def _scores(
    record: Record, pivots: Pivots, rng: np.random.Generator
) -> Iterator[tuple[str, str, NDArray, NDArray]]:
    """Normal scores (draw, item) to test, and to plot, which needs finer tails."""
    parameters, theta = record.parameters, pivots.theta
    standard = pivots.effects / np.exp(theta[:, parameters.sds, None])
    if record.encoding.law.has_df:
        df = parameters.report(theta)[:, parameters.find("random_df"), None]
        tail = special.stdtr(df, -np.abs(standard) * np.sqrt(df / (df - 2)))
        standard = -np.sign(standard) * special.ndtri(tail)
    for k, name in enumerate(record.encoding.effects):
        yield "effects", f"effects on {name}", standard[:, k], standard[:, k]
    for k, data in enumerate(pivots.study.outcomes):
        if len(data.value):
            few = np.linspace(0, len(theta) - 1, _plot_draws(len(data.value)), dtype=int)
            draws = theta[few], pivots.effects[few]
            shown = quantile_residuals(record, k, data, *draws, rng, _PLOT_REPLICATES)
            label = f"residuals of {record.encoding.outcomes[k].name}"
            yield "residuals", label, pivots.residuals[k], shown


def _plot_draws(measurements: int) -> int:
    """With many measurements, the quantiles of one draw are already steady."""
    return int(np.clip(_PLOT_SCORES // measurements, 1, _PLOT_DRAWS))


def _smooth(scores: NDArray) -> NDArray:
    """The first four Legendre components (draw, 4) of the scores' probabilities.

    They are bounded, so their sums are near normal even for few subjects, unlike moments.
    """
    x = 2 * special.ndtr(scores) - 1
    sums = [special.eval_legendre(k, x).sum(axis=1) * np.sqrt(2 * k + 1) for k in range(1, 5)]
    return np.column_stack(sums) / np.sqrt(x.shape[1])


def _departure(z: NDArray) -> str:
    """The largest departure in words."""
    shift, spread, skew, tails = z
    if abs(shift - skew) > max(abs(spread), abs(tails)) * 1.5:
        return f"are more skewed to the {'right' if skew > shift else 'left'}"
    if tails > 0 > spread:
        return "have heavier tails"
    if tails < 0 < spread:
        return "are flatter, or more split into groups,"
    return f"are {'more' if spread > 0 else 'less'} spread out"


def _quantiles(label: str, scores: NDArray) -> pd.DataFrame:
    """Mean order statistics, with the range that holds 95% of each under the model."""
    n = scores.shape[1]
    reach = special.ndtri(n / (n + 1))
    ranks = np.unique(np.round(special.ndtr(np.linspace(-reach, reach, _POINTS)) * (n + 1))).astype(
        int
    )
    limits = special.ndtri(special.betaincinv(ranks, n + 1 - ranks, [[0.025], [0.5], [0.975]]))
    columns = dict(zip(("lower", "expected", "upper"), limits, strict=True))
    observed = np.sort(scores, axis=1)[:, ranks - 1].mean(axis=0)
    return pd.DataFrame({"quantity": label, "observed": observed, **columns})

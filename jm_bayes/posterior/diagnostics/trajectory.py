"""Whether the mean trajectory misses a curve, or a difference between recorded subgroups."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.errors import first_few
from jm_bayes.posterior.diagnostics.finding import LEVEL, Finding, adjusted, judge
from jm_bayes.posterior.diagnostics.pivots import Pivots, contrasts, least_variance, score_test
from jm_bayes.results.record import Record
from jm_bayes.tables import needs

_DEGREE = 3
_BINS = 8
_MOST_LEVELS = 8


def check_trajectory(record: Record, pivots: Pivots) -> Finding:
    """Test for a cubic in time, and for each subject column's shift in level and slope."""
    columns = dict(_subject_columns(record, pivots))
    tests: list[tuple[float, int, str | None]] = []  # a p-value, an outcome, and a column
    for k, outcome in enumerate(record.encoding.outcomes):
        data, residuals = pivots.study.outcomes[k], pivots.residuals[k]
        known = np.column_stack([np.ones(len(data.time)), outcome.fixed.evaluate(data.frame)])
        time = (data.time - record.study.outcomes[k].time.mean())[:, None]
        curve = contrasts(time ** np.arange(1, _DEGREE + 1), known)
        if curve.shape[1]:
            tests.append((score_test(residuals @ curve), k, None))
        white = _whitened(record, pivots, outcome.effects)
        for name, values in columns.items():
            rows = values[data.subject]
            shifts = contrasts(np.hstack([rows, rows * time]), np.hstack([known, time]))
            if shifts.shape[1]:
                # The effects soak up much of what the fixed part lacks, so they are tested too.
                soaked = white @ contrasts(values, np.ones((len(values), 1)))
                z = np.hstack([residuals @ shifts, soaked.reshape(len(soaked), -1)])
                tests.append((score_test(z), k, name))
    if not tests:
        return Finding("not applicable", "The mean is already free at each time and in each group.")

    tests = [(adjusted(p, len(tests)), k, name) for p, k, name in sorted(tests, key=lambda t: t[0])]
    time_name, names = record.spec.time, [outcome.name for outcome in record.encoding.outcomes]
    faults = [
        f"The mean of {names[k]} misses a curve in {time_name}."
        if name is None
        else f"The level or slope of {names[k]} differs by {name}, which its formula misses."
        for p, k, name in tests
        if p < LEVEL
    ]
    failed = {name is None for p, _, name in tests if p < LEVEL}
    remedies = {
        True: f"a spline with more freedom, as in ns({time_name}, 3)",
        False: f"that column times {time_name}",
    }
    tried = [name for _, _, name in tests if name is not None]
    sought = [f"a curve in {time_name}"] * any(name is None for _, _, name in tests)
    sought += [f"a difference by {first_few(tried)}"] * bool(tried)
    p, k, by = tests[0]
    return judge(
        faults,
        f"Try {' and '.join(text for kind, text in remedies.items() if kind in failed)}.",
        f"No sign that the mean misses {' or '.join(sought)}.",
        _profile(record, pivots, k, by if p < LEVEL else None),
        p,
    )


def _subject_columns(record: Record, pivots: Pivots) -> Iterator[tuple[str, NDArray]]:
    """Each covariate that is constant within subjects, as columns (subject, column)."""
    spec, subjects = record.spec, pivots.study.subjects
    # An event's own columns differ with the effects by design.
    results = {getattr(e, key) for e in spec.events for key in ("time", "status", "after")}
    for name in dict.fromkeys([*needs.covariates(spec), *spec.keep]):
        if name in results or name not in subjects or subjects[name].isna().any():
            continue
        if subjects[name].dtype == np.float64:
            yield name, (subjects[[name]] - subjects[name].mean()).to_numpy()
        elif subjects[name].nunique() <= _MOST_LEVELS:
            yield name, pd.get_dummies(subjects[name], drop_first=True).to_numpy(float)


def _whitened(record: Record, pivots: Pivots, effects: NDArray) -> NDArray:
    root = record.parameters.root(pivots.theta)[:, effects]
    # The factor comes from QR, since a covariance at a boundary has no Cholesky factor.
    upper = np.linalg.qr(root.swapaxes(1, 2), mode="r")
    upper *= np.sign(np.diagonal(upper, axis1=1, axis2=2))[..., None]
    return np.linalg.solve(upper.swapaxes(1, 2), pivots.effects[:, effects])


def _profile(record: Record, pivots: Pivots, k: int, by: str | None) -> pd.DataFrame:
    """Mean residuals over time, with the limits that hold for 95% of them under the model.

    By group it is instead the subjects' mean departure from the fixed part, in between-subject
    SDs, since the effects take up a difference between groups.
    """
    data, own = pivots.study.outcomes[k], record.encoding.outcomes[k]
    frame, draws = pd.DataFrame({"time": data.time, "group": "all"}), pivots.residuals[k]
    if by is not None:
        column = pivots.study.subjects[by]
        if column.nunique() > _MOST_LEVELS:
            column = pd.qcut(column, 3, duplicates="drop")
        frame["group"] = column.astype(str).str.removesuffix(".0").to_numpy()[data.subject]
        rows = own.random.evaluate(data.frame)
        covariance = record.parameters.covariance(pivots.theta).mean(axis=0)
        variance = ((rows @ covariance[np.ix_(own.effects, own.effects)]) * rows).sum(axis=1)
        means = pivots.effects[:, own.effects].mean(axis=0).T[data.subject]
        draws = (rows * means).sum(axis=1)[None] / np.sqrt(np.maximum(variance, 1e-300))
    few = frame["time"].nunique() <= 1.5 * _BINS
    frame["bin"] = frame["time"] if few else pd.qcut(frame["time"], _BINS, duplicates="drop")
    cells = []
    for (group, _), cell in frame.groupby(["group", "bin"], observed=True):
        means, n = draws[:, cell.index].mean(axis=1), len(cell)
        share = max(1 - n * means.var(), least_variance(len(means)))
        limit = np.nan if by else 1.96 * np.sqrt(share / n)
        cells.append((group, cell["time"].mean(), n, means.mean(), limit))
    table = pd.DataFrame(cells, columns=["group", "time", "measurements", "mean", "limit"])
    table.attrs = {"time": record.spec.time, "outcome": own.name, "by": by}
    return table

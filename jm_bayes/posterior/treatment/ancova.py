"""Analysis of covariance on imputed values, and how it moves when they are shifted."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.design.columns import check_finite
from jm_bayes.design.formula import Matrix
from jm_bayes.errors import InputError, suggest
from jm_bayes.posterior.summary import PROBABILITY
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.pooling import rubin
from jm_bayes.results.record import Record
from jm_bayes.spec import formula as formulas

BASELINE = "baseline_value"
_DOUBLINGS = 8  # how far the search for a tipping point goes


def adjustment(record: Record, outcome: int, arms: Arms, time: float, given: str | None) -> str:
    """The covariates' formula: as given, or the outcome's own and its value at time zero."""
    subjects = record.study.subjects
    measured = time > 0 and (record.study.outcomes[outcome].planned == 0).any()
    if given is None:
        fixed = record.encoding.outcomes[outcome].fixed
        names = [name for name in fixed.columns if name in subjects and name != arms.column]
        terms = [
            ("factor({})" if n in fixed.factors else "{}").format(formulas.quote(n)) for n in names
        ]
        return " + ".join(terms + [BASELINE] * bool(measured)) or "1"
    for name in formulas.columns(given):
        if name == arms.column:
            raise InputError(f"Leave {name!r} out of 'covariates': the arms are always compared.")
        if name not in subjects and name == BASELINE and not measured:
            raise InputError(f"{BASELINE!r} needs visits at time 0, and a later 'time'.")
        if name not in subjects and name != BASELINE:
            raise InputError(
                f"The fit holds no subject's column {name!r}. Name it in the model's 'keep'. "
                + suggest(name, [*subjects.columns, BASELINE])
            )
    return given


@dataclass(frozen=True)
class Regressions:
    """Least squares in each imputation: of the values, and of a unit shift in each arm.

    Least squares is linear in the response, so these give the analysis under any shifts.

    Attributes
    ----------
    coefficients
        Each other arm against the reference, shaped (imputation, other arm, response).
    products
        The residuals' cross products over their df, shaped (imputation, response, response).
    variances
        Of the coefficients, for a residual variance of 1; shaped (imputation, other arm).
    """

    coefficients: NDArray
    products: NDArray
    variances: NDArray
    df: int

    @classmethod
    def fit(
        cls, record: Record, arms: Arms, covariates: str, values: NDArray, shifted: NDArray
    ) -> Self:
        """Analyse values (imputation, time, subject): at one time, or at zero and then one."""
        member = 1.0 * (arms.codes[:, None] == np.arange(len(arms.levels)))
        frame, matrix, found = record.study.subjects, None, []
        for completed in values:
            kept = np.flatnonzero(~np.isnan(completed).any(axis=0))
            if matrix is None or len(completed) > 1:
                if len(completed) > 1:
                    first = np.nan_to_num(completed[0], nan=np.nanmean(completed[0]))
                    frame = frame.assign(**{BASELINE: first})
                matrix = matrix or Matrix.learn(covariates, frame, intercept=False)
                columns = matrix.evaluate(frame)
                check_finite(columns, matrix.names, record.study.ids, "the ANCOVA's covariates")
            responses = np.column_stack([completed[-1], member * shifted[:, None]])
            found.append(_regress(member[kept, 1:], columns[kept], responses[kept]))
        coefficients, products, variances, df = map(np.array, zip(*found, strict=True))
        return cls(coefficients, products, variances, int(df.min()))

    def pooled(self, deltas: NDArray) -> dict[str, NDArray]:
        """Rubin's rules (shift, other arm), for further shifts shaped (shift, arm)."""
        weights = np.column_stack([np.ones(len(deltas)), deltas])
        estimates = np.einsum("mar,sr->msa", self.coefficients, weights)
        residual = np.einsum("sr,mrk,sk->ms", weights, self.products, weights)
        return rubin(estimates, residual[..., None] * self.variances[:, None], self.df)

    def tipping(self, arm: int, reference_delta: float) -> float:
        """The shift in an arm at which its verdict against the reference changes, or NaN."""
        from scipy.optimize import brentq

        def at(delta: float) -> dict[str, float]:
            pooled = self.pooled(self.shifts(arm, np.array([delta]), reference_delta))
            return {name: column[0, arm - 1] for name, column in pooled.items()}

        def excess(delta: float) -> float:
            return at(delta)["p"] - (1 - PROBABILITY)

        start, slope = at(0.0), self.slope(arm)
        if excess(0.0) < 0:
            ends = [-start["estimate"] / slope]
        else:
            step = np.copysign(start["se"], start["estimate"]) / slope
            ends = [sign * step * 2**k for k in range(_DOUBLINGS) for sign in (1, -1)]
        end = next((end for end in ends if excess(end) * excess(0.0) <= 0), None)
        return np.nan if end is None else brentq(excess, 0.0, end, xtol=1e-10 * abs(end))

    def slope(self, arm: int) -> float:
        """How far an arm's estimate moves for a unit shift in that arm."""
        return float(self.coefficients[:, arm - 1, 1 + arm].mean())

    def shifts(self, arm: int, deltas: NDArray, reference_delta: float) -> NDArray:
        """Shifts (shift, arm) of one arm and the reference."""
        shifts = np.zeros((len(deltas), self.products.shape[1] - 1))
        shifts[:, 0], shifts[:, arm] = reference_delta, deltas
        return shifts


def _regress(
    arms: NDArray, covariates: NDArray, responses: NDArray
) -> tuple[NDArray, NDArray, NDArray, int]:
    """Regress on the arms once the covariates, which may be redundant, are taken out of both."""
    both, k = np.hstack([arms, responses]), arms.shape[1]
    df = len(both) - 1 - k
    if df > 0:
        both, covariates = both - both.mean(axis=0), covariates - covariates.mean(axis=0)
        sizes = np.linalg.norm(covariates, axis=0)
        covariates = covariates[:, sizes > 0] / sizes[sizes > 0]
        solution, _, rank, _ = np.linalg.lstsq(covariates, both, rcond=1e-9)
        both, df = both - covariates @ solution, df - rank
    information = both[:, :k].T @ both[:, :k]
    if df < 1 or np.linalg.eigvalsh(information)[0] < 1e-8:
        raise InputError(
            "The ANCOVA cannot tell the arms apart: too few subjects remain, or its covariates "
            "fix the arm. Use fewer 'covariates'."
        )
    inverse = np.linalg.inv(information)
    coefficients = inverse @ both[:, :k].T @ both[:, k:]
    residuals = both[:, k:] - both[:, :k] @ coefficients
    return coefficients, residuals.T @ residuals / df, np.diag(inverse), df


def tipping_table(
    fitted: Regressions, arms: Arms, deltas: NDArray | None, reference_deltas: NDArray
) -> pd.DataFrame:
    """The analysis over a grid of shifts, with a row at each tipping point."""
    tables = []
    for arm in range(1, len(arms.levels)):
        if abs(fitted.slope(arm)) < 1e-12:
            continue
        points = np.array([fitted.tipping(arm, shift) for shift in reference_deltas])
        grid = _grid(fitted, arm, points) if deltas is None else deltas
        for shift, point in zip(reference_deltas, points, strict=True):
            own = np.union1d(grid, [point] if np.isfinite(point) else [])
            pooled = fitted.pooled(fitted.shifts(arm, own, shift))
            labels = {"arm": arms.levels[arm], "reference": arms.reference}
            labels |= {"reference_delta": shift, "delta": own, "tipping": own == point}
            tables.append(pd.DataFrame(labels | {k: v[:, arm - 1] for k, v in pooled.items()}))
    if not tables:
        raise InputError(
            f"Nobody outside the reference arm, {arms.reference!r}, had left by that time, other "
            "than by a terminal event, so there is nothing to shift."
        )
    return pd.concat(tables, ignore_index=True)


def _grid(fitted: Regressions, arm: int, points: NDArray) -> NDArray:
    """Round shifts from zero to well past the tipping points."""
    found = points[np.isfinite(points) & (points != 0)]
    if not len(found):
        se = fitted.pooled(fitted.shifts(arm, np.zeros(1), 0.0))["se"][0, arm - 1]
        found = np.array([-1, 1]) * se / fitted.slope(arm)
    low, high = 2 * min(found.min(), 0), 2 * max(found.max(), 0)
    unit = 10 ** np.floor(np.log10((high - low) / 10))
    step = next(unit * k for k in (1, 2, 5, 10) if (high - low) / (unit * k) <= 15)
    return step * np.arange(np.floor(low / step), np.ceil(high / step) + 1)

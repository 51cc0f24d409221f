"""Rubin's rules: one result from the analyses of several imputations."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy import special

from jm_bayes.errors import InputError
from jm_bayes.posterior.summary import PROBABILITY


def rubin(estimates: NDArray, variances: NDArray, df: ArrayLike) -> dict[str, NDArray]:
    """Pool over the first axis. ``df`` is that of an analysis with nothing missing."""
    m, estimate = len(estimates), estimates.mean(axis=0)
    if m < 2:
        raise InputError("Rubin's rules need at least 2 imputations.")
    between = (1 + 1 / m) * estimates.var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    share, complete = between / total, np.asarray(df, float)
    observed = complete * (1 - 2 / (complete + 3)) * (1 - share)
    with np.errstate(divide="ignore"):
        df = 1 / (share**2 / (m - 1) + 1 / observed)
    se = np.sqrt(total)
    reach = se * special.stdtrit(df, (1 + PROBABILITY) / 2)
    return {
        "estimate": estimate,
        "se": se,
        "lower": estimate - reach,
        "upper": estimate + reach,
        "df": df,
        "p": 2 * special.stdtr(df, -np.abs(estimate / se)),
        "missing_information": share + (1 - share) * 2 / (df + 3),
        "mc_error": np.sqrt(between / (m + 1)),
    }


def pool(imputed: pd.DataFrame, analysis: Callable[[pd.DataFrame], tuple]) -> pd.DataFrame:
    """Run your own analysis on each imputation, and pool the results by Rubin's rules.

    Parameters
    ----------
    imputed
        The table from ``Fit.impute``, or any of its rows.
    analysis
        Takes the rows of one imputation, and returns ``(estimate, se)`` or ``(estimate, se, df)``.
        Each is a number, or a Series or array with an entry for each term. ``df`` is the
        residual degrees of freedom; without it the analysis is taken to be large-sample.

    Returns
    -------
    DataFrame
        For each ``term``: ``estimate, se``; the 95% interval ``lower, upper``; Barnard and Rubin's
        ``df``; the two-sided ``p``; the fraction of ``missing_information``; the ``mc_error`` of
        the estimate, which more imputations shrink; and the rows' ``note``.
    """
    if not isinstance(imputed, pd.DataFrame) or "imputation" not in imputed:
        raise InputError("Give the table from 'impute', with its column 'imputation'.")
    if imputed["imputation"].nunique() < 2:
        raise InputError("Rubin's rules need at least 2 imputations.")
    results = [_read(analysis(rows), number) for number, rows in imputed.groupby("imputation")]
    terms = results[0].index
    if not all(result.index.equals(terms) for result in results):
        raise InputError("The analysis must return the same terms for every imputation.")
    estimates, se, df = np.stack([result.to_numpy() for result in results]).transpose(2, 0, 1)
    notes = imputed["note"].dropna().unique() if "note" in imputed else []
    parts = dict.fromkeys(part for note in notes for part in str(note).split("; ") if part)
    columns = rubin(estimates, se**2, df.min(axis=0))
    return pd.DataFrame({"term": terms, **columns, "note": "; ".join(parts)})


def _read(result: Any, number: object) -> pd.DataFrame:
    """One analysis as the columns ``estimate, se, df``, with a row for each term."""
    need = "The analysis must return (estimate, se) or (estimate, se, df)"
    if not isinstance(result, tuple) or len(result) not in (2, 3):
        raise InputError(f"{need}, not {type(result).__name__}.")
    parts = dict(zip(("estimate", "se", "df"), (*result, np.inf), strict=False))
    try:
        index = ["estimate"] if np.ndim(result[0]) == 0 else getattr(result[0], "index", None)
        table = pd.DataFrame(parts, None if callable(index) else index, dtype=float)
    except TypeError, ValueError:
        raise InputError(f"{need}, each a number or with an entry for each term.") from None
    if not (
        np.isfinite(table[["estimate", "se"]]).all(axis=None)
        and (table[["se", "df"]] > 0).all(axis=None)
    ):
        raise InputError(
            f"The analysis of imputation {number} needs a finite estimate, and a positive "
            "standard error and df, for each term."
        )
    return table

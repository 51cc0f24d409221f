"""Multiple imputation and its analyses. Most assumptions first refit with the link off."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.posterior.outcomes import (
    as_numbers,
    choose_outcome,
    outcome_times,
    require_terminal,
)
from jm_bayes.posterior.population import check_size
from jm_bayes.posterior.treatment.ancova import BASELINE, Regressions, adjustment, tipping_table
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.imputation import (
    ASSUMPTIONS,
    REFERENCE_BASED,
    Imputer,
    long_table,
)
from jm_bayes.posterior.treatment.means import mean_columns
from jm_bayes.posterior.treatment.missed import Visits
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import generator, read_count
from jm_bayes.spec import formula as formulas
from jm_bayes.spec.base import choose
from jm_bayes.workflows import variants
from jm_bayes.workflows.fitting import fit_study


def impute(
    record: Record,
    times: ArrayLike | None = None,
    *,
    assumption: str = "as_fitted",
    arm: str | None = None,
    reference: Any = None,
    delta: Mapping[Any, float] | None = None,
    outcome: str | None = None,
    imputations: int = 100,
    seed: int | None = None,
) -> pd.DataFrame:
    """Fill in missed visits several times over, each time from another posterior draw.

    Nothing is imputed after a terminal event. For a subject whose follow-up had stopped, each
    imputation first draws whether that event came.

    Parameters
    ----------
    times
        The visits to complete. The default is every planned one.
    assumption
        What happens after dropout. ``"as_fitted"`` is what the model says. The others refit it
        with the link off, if it has one: ``"missing_at_random"``; and for Gaussian outcomes
        ``"jump_to_reference"``, ``"copy_reference"`` and ``"copy_increments"``.
    arm, reference
        The column with the arms, and the control's level. The last three assumptions need both.
    delta
        For some levels of ``arm``, what to add after dropout, on the scale of the linear
        predictor.
    outcome
        Its name, if the model has several.
    imputations
        How many completed data sets.
    seed
        The same seed gives the same values.

    Returns
    -------
    DataFrame
        A row for each ``imputation`` (from 1), subject and time, with the subjects' columns; the
        outcome under its name, as the model has it (categories as codes from 0); whether it was
        ``imputed``; whether it is ``after_dropout``; and a ``note``, which ``pool`` passes on.

    References
    ----------
    Carpenter, Roger and Kenward (2013), Journal of Biopharmaceutical Statistics 23, 1352-1371.
    """
    position = choose_outcome(record, outcome)
    times = np.sort(outcome_times(record, position, times))
    (assumption,) = _assumptions(record, position, [assumption], arm, reference)
    based = assumption in REFERENCE_BASED
    if delta is not None and arm is None:
        raise InputError("'delta' needs 'arm': the column whose levels it names.")
    if not based and (reference is not None or (arm is not None and delta is None)):
        key = "arm" if reference is None else "reference"
        raise InputError(f"{key!r} has no effect on imputation under {assumption!r}. Leave it out.")
    arms = None if arm is None else Arms.of(record.study, arm, reference)
    _check_count(record, imputations, len(times) * (len(record.study.subjects.columns) + 8), 1)
    (imputer,) = _imputers(record, position, times, [assumption], arms, delta)
    return long_table(imputer, imputer.draw(imputations, _seed(seed)))


def ancova(
    record: Record,
    arm: str,
    time: float | None = None,
    *,
    reference: Any = None,
    assumption: str | Sequence[str] = "as_fitted",
    delta: Mapping[Any, float] | None = None,
    covariates: str | None = None,
    outcome: str | None = None,
    imputations: int = 1000,
    seed: int | None = None,
) -> pd.DataFrame:
    """Compare arms at one visit by ANCOVA on multiple imputations, with Rubin's rules.

    Parameters
    ----------
    arm
        The column with the arms.
    time
        The visit. The default is the last planned one.
    reference
        The level to compare with. The default is the first in sorted order, but a
        reference-based assumption needs it stated.
    assumption
        One or several of those of ``impute``. Several share one refit and their random numbers.
    delta, outcome, imputations, seed
        As for ``impute``.
    covariates
        A formula of subjects' columns, in which ``baseline_value`` is the outcome at time 0. The
        default is that value, if it was measured, and the subjects' columns in the outcome's
        formula. ``"1"`` adjusts for nothing.

    Returns
    -------
    DataFrame
        A row for each ``assumption`` and ``arm``, less the ``reference``, with the columns of
        ``pool`` and the ``covariates`` used.
    """
    asked = [assumption] if isinstance(assumption, str) else assumption
    analyses = _analyses(
        record, arm, time, reference, asked, delta, covariates, outcome, imputations, seed
    )
    tables = []
    for arms, fitted, before, after in analyses:
        pooled = fitted.pooled(np.zeros((1, len(arms.levels))))
        labels = before | {"arm": arms.levels[1:], "reference": arms.reference}
        tables.append(pd.DataFrame(labels | {k: v[0] for k, v in pooled.items()} | after))
    return pd.concat(tables, ignore_index=True)


def tipping_point(
    record: Record,
    arm: str,
    time: float | None = None,
    *,
    reference: Any = None,
    assumption: str = "as_fitted",
    deltas: ArrayLike | None = None,
    reference_deltas: ArrayLike = 0.0,
    covariates: str | None = None,
    outcome: str | None = None,
    imputations: int = 1000,
    seed: int | None = None,
) -> pd.DataFrame:
    """How far the values after dropout must shift for the ANCOVA's verdict to change.

    Parameters
    ----------
    arm, time, reference, assumption, covariates, outcome, imputations, seed
        As for ``ancova``, with one assumption.
    deltas
        Shifts to show for each arm but the reference, in the outcome's units. The default runs
        from zero to past the tipping point.
    reference_deltas
        Shifts of the reference arm. Each has its own tipping point.

    Returns
    -------
    DataFrame
        The table of ``ancova`` for each ``reference_delta`` and ``delta``. In the added rows where
        ``tipping`` is true, p is exactly 0.05; there is none if no shift changes the verdict.
    """
    encoded = record.encoding.outcomes[choose_outcome(record, outcome)]
    if encoded.family.link != "identity" or "lower" in encoded.family.options:
        raise InputError(
            f"Values of the {encoded.spec.family} family cannot simply be shifted. Call 'ancova' "
            "with each 'delta', which shifts the linear predictor."
        )
    grid = None if deltas is None else as_numbers(deltas, "deltas")
    others = as_numbers(reference_deltas, "reference_deltas")
    _check_count(record, imputations, 1, 2)
    check_size(5.0 * imputations * (1 if grid is None else len(grid)), "Use fewer 'deltas'.")
    ((arms, fitted, before, after),) = _analyses(
        record, arm, time, reference, [assumption], None, covariates, outcome, imputations, seed
    )
    table = tipping_table(fitted, arms, grid, others)
    return table.assign(**before, **after)[[*before, *table.columns, *after]]


def _analyses(
    record: Record,
    arm: str,
    time: float | None,
    reference: Any,
    assumptions: Sequence[str],
    delta: Mapping[Any, float] | None,
    covariates: str | None,
    outcome: str | None,
    imputations: int,
    seed: int | None,
) -> Iterator[tuple[Arms, Regressions, dict[str, Any], dict[str, Any]]]:
    """Each assumption's regressions, with the labels to go before and after their numbers."""
    position, arms = choose_outcome(record, outcome), Arms.of(record.study, arm, reference)
    if time is not None and np.ndim(time):
        raise InputError(f"An ANCOVA takes one 'time', not {time!r}.")
    times = outcome_times(record, position, time)[-1:]
    assumptions = _assumptions(record, position, assumptions, arm, reference)
    if arm not in mean_columns(record, position):
        raise InputError(
            f"Values would be imputed as if {arm!r} had no effect, which draws the ANCOVA towards "
            "zero. Add it to the outcome's formula."
        )
    covariates = adjustment(record, position, arms, times[0], covariates)
    if BASELINE in formulas.columns(covariates) and BASELINE not in record.study.subjects:
        times = np.append(0.0, times)
    _check_count(record, imputations, 2 * len(times), 2)
    seed = _seed(seed)
    for imputer in _imputers(record, position, times, assumptions, arms, delta):
        values = imputer.draw(imputations, seed)
        fitted = Regressions.fit(record, arms, covariates, values, imputer.visits.after_dropout[-1])
        before = {"assumption": imputer.assumption, "time": times[-1]}
        yield arms, fitted, before, {"covariates": covariates, "note": imputer.notes(values)[-1]}


def _assumptions(
    record: Record, outcome: int, asked: Sequence[str], arm: str | None, reference: Any
) -> list[str]:
    require_terminal(record)
    chosen = [choose("assumption", str(name), ASSUMPTIONS) for name in asked]
    if not chosen:
        raise InputError(f"Give an 'assumption': {', '.join(ASSUMPTIONS)}.")
    encoded = record.encoding.outcomes[outcome]
    for name in (name for name in chosen if name in REFERENCE_BASED):
        if encoded.spec.family != "gaussian":
            raise InputError(f"{name!r} needs a Gaussian outcome, not {encoded.spec.family}.")
        if arm is None or reference is None:
            raise InputError(f"{name!r} needs 'arm', and the control's level as 'reference'.")
        if arm not in encoded.fixed.columns:
            raise InputError(f"{name!r} needs {arm!r} in the formula of {encoded.name!r}.")
    return chosen


def _imputers(
    record: Record,
    outcome: int,
    times: NDArray,
    assumptions: Sequence[str],
    arms: Arms | None,
    delta: Mapping[Any, float] | None,
) -> list[Imputer]:
    shifts = None if arms is None or delta is None else arms.shifts(delta)
    visits, unlinked = Visits.of(record, outcome, times), record
    if set(assumptions) != {"as_fitted"} and not variants.ignorable(record):
        settings = variants.refit_settings(record)
        unlinked = fit_study(variants.link_off(record), record.study, settings)
        variants.warn_of(variants.LINK_OFF, unlinked.notes)
    return [
        Imputer(record if name == "as_fitted" else unlinked, outcome, visits, name, arms, shifts)
        for name in assumptions
    ]


def _check_count(record: Record, imputations: int, numbers_each: int, least: int) -> None:
    count = read_count(imputations, "imputations", least)
    check_size(float(count) * len(record.study) * numbers_each, "Use fewer 'imputations'.")


def _seed(seed: int | None) -> int:
    return int(generator(seed).integers(2**63))

"""Population means by group, and contrasts between arms standardised over the trial."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from jm_bayes.errors import InputError
from jm_bayes.posterior.population import Population
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.estimands import OF_OUTCOME, Estimands
from jm_bayes.results.record import Record

NO_PATH = "zero by assumption: the arm does not enter this model's hazard"


def population_means(
    record: Record,
    times: ArrayLike | None = None,
    *,
    by: str | None = None,
    quantity: str | Sequence[str] | None = None,
    at: Mapping[str, Any] | None = None,
    outcome: str | None = None,
    since: float | None = None,
    start: float | None = None,
    visit_times: ArrayLike | None = None,
    draws: int | None = None,
) -> pd.DataFrame:
    """An outcome's mean had nobody left, and among those who remain.

    Means are on the scale of the response, averaged over the law of the random effects and over
    the subjects' covariates. A binomial mean is a probability, an ordinal mean is that of the
    codes from 0, and a censored outcome's mean is that of the true value.

    Parameters
    ----------
    times
        The default is the planned visits.
    by
        A subjects' column. Each of its values gets the average over its own subjects, so use
        ``contrast`` to compare arms.
    quantity
        Any of ``"mean"``, had nobody left; its ``"change"``; and the mean of the ``"remaining"``,
        who are free of every event. The default is the first and, with events, the last.
    at, outcome, since, start, visit_times, draws
        As for ``contrast``.

    Returns
    -------
    DataFrame
        A row for each ``quantity``, ``group`` (with ``by``) and ``time``: ``of`` which outcome;
        ``estimate, sd``; the 95% interval ``lower, upper``; and a ``note`` where the mean is
        hypothetical or the groups are not comparable.
    """
    if quantity is None:
        quantity = ["mean", "remaining"] if record.spec.events else "mean"
    asked = Estimands.of(
        record, times, quantity, at, outcome, None, since, start, visit_times, draws, OF_OUTCOME
    )
    levels = Population.of(record.study, by, at).levels
    groups = {} if by is None else {"group": levels}
    tables = [
        asked.table(record, name, asked.values(record, name, by, {}), groups)
        for name in asked.quantities
    ]
    return pd.concat(tables, ignore_index=True)


def contrast(
    record: Record,
    arm: str,
    times: ArrayLike | None = None,
    *,
    quantity: str | Sequence[str] = "mean",
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    outcome: str | None = None,
    event: str | None = None,
    since: float | None = None,
    start: float | None = None,
    visit_times: ArrayLike | None = None,
    draws: int | None = None,
) -> pd.DataFrame:
    """Each arm less the reference, with all of the trial's subjects put in each arm in turn.

    Parameters
    ----------
    arm
        The column with the arms.
    times
        The default is the planned visits.
    quantity
        One or more of these. Of an outcome, on the scale of the response: its ``"mean"`` had
        nobody left, the ``"change"`` in that mean, and the mean of the ``"remaining"``. Of the
        events: ``"survival"``, one event's cumulative ``"incidence"``, and the
        ``"restricted_mean"`` survival time up to each time.
    reference
        The level to compare with. The default is the first in sorted order.
    at
        Covariates to hold at a value for everyone. One that changes with time must be held.
    outcome, event
        Their names, if the model has several. The default events are the timed ones.
    since
        The time from which a change is measured. The default is the first planned visit, or
        without a plan, time zero.
    start, visit_times
        As for ``marginal_survival``: for delayed entry, and for a ``last_observed`` link.
    draws
        Use about this many draws. The default is all, or 400 where values must be simulated.

    Returns
    -------
    DataFrame
        A row for each ``quantity``, ``arm`` and ``time``: ``of`` what; the ``reference``;
        ``estimate, sd``; the 95% interval ``lower, upper``; and a ``note`` where the contrast is
        hypothetical or not a randomised comparison. Under maximum likelihood the estimate is the
        value at the maximum.
    """
    asked = Estimands.of(
        record, times, quantity, at, outcome, event, since, start, visit_times, draws
    )
    return differences(record, asked, compared(record, asked, arm, reference))


def compared(record: Record, asked: Estimands, arm: str, reference: Any) -> Arms:
    """The arms, which must be able to change every quantity."""
    arms = Arms.of(record.study, arm, reference)
    if arm in asked.at:
        raise InputError(f"{arm!r} is the arm, so 'at' cannot hold it.")
    for name in (name for name in asked.quantities if arm not in asked.columns(record, name)):
        where = "the outcome's formula" if name in OF_OUTCOME else "the event's formula"
        raise InputError(
            f"In this model, {arm!r} cannot change the quantity {name!r}. Add it to {where}."
        )
    return arms


def differences(record: Record, asked: Estimands, arms: Arms) -> pd.DataFrame:
    """The table of ``contrast``, for this fit or for a variant of it."""
    labels = {"arm": arms.levels[1:], "reference": [arms.reference] * (len(arms.levels) - 1)}
    tables = []
    for name in asked.quantities:
        each = [asked.values(record, name, None, {arms.column: level}) for level in arms.levels]
        table = asked.table(record, name, np.concatenate(each[1:], axis=1) - each[0], labels)
        enters = arms.column in asked.columns(record, name)
        tables.append(table if enters else table.assign(note=NO_PATH))
    return pd.concat(tables, ignore_index=True)

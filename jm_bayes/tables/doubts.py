"""Data that can be fitted, but that look like a mistake which would bias the fit."""

from collections.abc import Iterator

import numpy as np

from jm_bayes.components.families import FAMILIES
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Study

_FEW = 20  # subjects, below which these patterns come by chance
_WEEK = 7  # days: a mix of units stretches follow-up at least this much
_CODES = [sign * (10**digits - 1) for digits in range(1, 7) for sign in (-1, 1)]


def doubts(spec: Spec, study: Study) -> Iterator[str]:
    """A sentence for each sign of a mistake in the tables."""
    if len(study.ids) < _FEW:
        return
    yield from _copies(spec, study)
    yield from _codes(spec, study)
    if spec.events and spec.processes[0][0].schedule is None:
        yield from _clocks(spec, study)


def _copies(spec: Spec, study: Study) -> Iterator[str]:
    for outcome, rows in zip(spec.outcomes, study.outcomes, strict=True):
        if FAMILIES[outcome.family].discrete:
            continue
        same = [np.diff(values) == 0 for values in (rows.subject, rows.time, rows.value)]
        copies = int(np.all(same, axis=0).sum())
        if 4 * copies > len(rows.value):
            yield (
                f"{copies:,} measurements of {outcome.name!r} repeat the subject, time and value "
                "of another, and each counts as new evidence. If a merge copied them, remove them."
            )


def _codes(spec: Spec, study: Study) -> Iterator[str]:
    for outcome, rows in zip(spec.outcomes, study.outcomes, strict=True):
        coded = np.isin(rows.value, _CODES)
        if coded.any() and not coded.all():
            low, high = rows.value[~coded].min(), rows.value[~coded].max()
            far = rows.value[np.abs(rows.value - (low + high) / 2) > 3 * (high - low)]
            if len(far) and high > low:
                yield (
                    f"{outcome.name!r} is {far[0]:g} in {np.sum(far == far[0]):,} of its rows, and "
                    f"otherwise runs from {low:.3g} to {high:.3g}. If that is a code for a missing "
                    "value, leave those cells empty."
                )


def _clocks(spec: Spec, study: Study) -> Iterator[str]:
    event, end = spec.processes[0][0], study.follow_up[0].end
    first = np.full(len(end), np.inf)
    for rows in study.outcomes:
        np.minimum.at(first, rows.subject, rows.time)
    last = max(rows.time.max() for rows in study.outcomes)
    from_zero = event.entry is None and event.start is None
    if from_zero and 0 < first.min() <= end.min() and np.mean(2 * first > end) > 0.5:
        yield (
            f"Everyone is taken to be at risk from time zero, but the first visit is at "
            f"{first.min():g}, and nobody leaves before it. On an age or calendar scale that "
            "biases the hazard: give the event an 'entry' column."
        )
    if 0 < _WEEK * last <= end.max():
        yield (
            f"The visits end at {spec.time} = {last:g}, but follow-up runs to "
            f"{event.time} = {end.max():g}. Check that both have the same unit."
        )

"""Which planned visits each subject attended, missed, or could not have attended."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.links import LINKS
from jm_bayes.errors import InputError
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.results.record import Record
from jm_bayes.tables.dropout import latest


@dataclass(frozen=True)
class Visits:
    """One outcome at the planned times. Every array but ``times`` is shaped (time, subject).

    Attributes
    ----------
    values
        What was recorded, and NaN where nothing was.
    possible
        False where a subject is known to have had a terminal event.
    after_dropout
        Whether the visit was due after the subject left.
    """

    times: NDArray
    values: NDArray
    possible: NDArray
    after_dropout: NDArray

    @classmethod
    def of(cls, record: Record, outcome: int, times: NDArray) -> Self:
        """Lay out an outcome at rising times."""
        study, data, t = record.study, record.study.outcomes[outcome], times[:, None]
        values = np.full((len(times), len(study)), np.nan)
        # Of two visits in one window the nearer counts, so it is written last.
        order = np.argsort(-np.abs(data.time - data.planned), kind="stable")
        for row, time in zip(values, times, strict=True):
            here = order[np.isclose(data.planned[order], time, rtol=1e-9, atol=0)]
            row[data.subject[here]] = data.value[here]
        missing = np.isnan(values)

        events = record.encoding.events
        ended = np.zeros(values.shape, bool)
        left = np.full(values.shape, all(event.spec.terminal for event in events))
        for event in events:
            known = study.follow_up[event.process]
            past = (known.cause == event.cause) & ((t > known.left) | (t >= known.right))
            (ended if event.spec.terminal else left)[past] = True
        left &= t > np.nan_to_num(latest(study.outcomes, len(study), planned=True), neginf=0.0)
        return cls(times, values, ~(missing & ended), missing & left & ~ended)

    @property
    def imputed(self) -> NDArray:
        """Where a value is to be drawn."""
        return np.isnan(self.values) & self.possible


def draw_ended(
    record: Record, visits: Visits, features: NDArray, effects: NDArray, rng: np.random.Generator
) -> NDArray:
    """Whether (draw, time, subject) a terminal event came unseen, after follow-up had stopped."""
    ended = np.zeros((len(features), *visits.values.shape), bool)
    terminal = [event for event in record.encoding.events if event.spec.terminal]
    if not terminal:
        return ended
    process = terminal[0].process
    hazards, known = (
        Hazards(record.encoding, record.study, process),
        record.study.follow_up[process],
    )
    thresholds = rng.standard_exponential((len(features), len(record.study)))
    for k, time in enumerate(visits.times):
        who = np.flatnonzero(visits.imputed[k] & (time > known.left))
        if not len(who):
            continue
        for event in terminal:
            if any(LINKS[link.spec.kind].observed for link in event.links):
                raise InputError(
                    f"Some subjects' follow-up stops before time {time:g}, and their chance of "
                    f"{event.name!r} rests on values that were never recorded ('last_observed'). "
                    "Use an earlier time, or another link."
                )
        risks = (hazards.cumulative(who, known.left[who], time, e.cause) for e in terminal)
        total = sum(risk(features, effects[:, None, :, who])[:, 0] for risk in risks)
        ended[:, k, who] = total > thresholds[:, who]
    return ended

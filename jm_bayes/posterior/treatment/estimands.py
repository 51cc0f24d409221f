"""What is asked of the arms or groups of a trial: checked once, then put to any fit of it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError, suggest
from jm_bayes.posterior.outcomes import (
    choose_outcome,
    coding,
    outcome_times,
    planned_times,
    require_terminal,
)
from jm_bayes.posterior.population import Population, as_times, check_size, choose_events
from jm_bayes.posterior.summary import derived
from jm_bayes.posterior.survival.marginal import marginal_survival
from jm_bayes.posterior.survival.question import Question, hazard_columns
from jm_bayes.posterior.survival.times import areas
from jm_bayes.posterior.treatment.means import had_nobody_left, mean_columns
from jm_bayes.posterior.treatment.remaining import among_remaining, remaining_columns
from jm_bayes.results.record import Record
from jm_bayes.simulation.grid import observed_links
from jm_bayes.spec.base import choose

OF_OUTCOME = ("mean", "change", "remaining")
OF_EVENTS = ("survival", "incidence", "restricted_mean")
HYPOTHETICAL = "hypothetical: as if the outcome outlived a terminal event"
REMAINING = "those who remain: not a randomised comparison"
_SIMULATED_DRAWS = 400


@dataclass(frozen=True)
class Estimands:
    """Quantities at some times. ``contrast`` describes the fields."""

    quantities: tuple[str, ...]
    times: NDArray
    at: dict[str, Any]
    outcome: int
    event: str | None
    since: float
    start: float | None
    visit_times: ArrayLike | None
    draws: int | None

    @classmethod
    def of(
        cls,
        record: Record,
        times: ArrayLike | None,
        quantity: str | Sequence[str],
        at: Mapping[str, Any] | None,
        outcome: str | None,
        event: str | None,
        since: float | None,
        start: float | None,
        visit_times: ArrayLike | None,
        draws: int | None,
        known: tuple[str, ...] = OF_OUTCOME + OF_EVENTS,
    ) -> Self:
        """Check the arguments, and fill in their defaults."""
        listed = quantity if isinstance(quantity, list | tuple) else [quantity]
        names = tuple(dict.fromkeys(choose("quantity", str(name), known) for name in listed))
        if not names:
            raise InputError(f"Give a 'quantity': {', '.join(known)}.")
        for key, value, takers in (
            ("outcome", outcome, OF_OUTCOME),
            ("event", event, OF_EVENTS),
            ("since", since, ("change",)),
            ("start", start, ("remaining", *OF_EVENTS)),
            ("visit_times", visit_times, ("remaining", *OF_EVENTS)),
        ):
            if value is not None and not set(takers) & set(names):
                raise InputError(f"{key!r} applies only to the quantity {' or '.join(takers)}.")
        if set(names) - {"mean", "change"}:
            choose_events(record.encoding, event)
        measured = bool(set(names) & set(OF_OUTCOME))
        position = choose_outcome(record, outcome) if measured else 0
        if measured:
            require_terminal(record)
        if times is None:
            # At the first visit, a change or a risk is zero.
            checked = planned_times(record, position)[
                int(bool(set(names) - {"mean", "remaining"})) :
            ]
        else:
            checked = outcome_times(record, position, times) if measured else as_times(times)
        first = _since(record, position, since) if "change" in names else 0.0
        Population.of(record.study, None, at)
        asked = cls(
            names, checked, dict(at or {}), position, event, first, start, visit_times, draws
        )
        reads = [column for name in names for column in asked.columns(record, name)]
        for key in (key for key in asked.at if key not in reads):
            raise InputError(
                f"'at' sets {key!r}, on which this result does not depend. {suggest(key, reads)}"
            )
        return asked

    def columns(self, record: Record, quantity: str) -> list[str]:
        """The covariates on which a quantity depends."""
        if quantity in OF_EVENTS:
            process = choose_events(record.encoding, self.event)[0].process
            return hazard_columns(record, process)
        read = remaining_columns if quantity == "remaining" else mean_columns
        return read(record, self.outcome)

    def values(
        self, record: Record, quantity: str, by: str | None, setting: Mapping[str, Any]
    ) -> NDArray:
        """A quantity (draw, group, time). Under maximum likelihood, the estimate comes last."""
        reads = self.columns(record, quantity)
        at = {key: value for key, value in {**self.at, **setting}.items() if key in reads}
        processes = range(len(record.spec.processes))
        simulated = quantity not in ("mean", "change") and any(
            any(observed_links(record.encoding, process)) for process in processes
        )
        rows = record.thin(_SIMULATED_DRAWS if simulated and self.draws is None else self.draws)
        point = [] if record.estimate is None else [record.estimate.theta]
        theta = np.vstack([record.flat_theta[rows.ravel()], *point])
        if quantity in OF_EVENTS:
            drawn = replace(record, theta=theta[None], effects=None)
            return self._of_events(drawn, quantity, at)[:, None]
        population = Population.of(record.study, by, at)
        size = 4.0 * len(theta) * len(population.levels) * len(self.times)
        check_size(size, "Ask for fewer times or 'draws'.")
        asked = record, self.outcome, population
        if quantity == "remaining":
            return among_remaining(*asked, self.times, theta, self.start, self.visit_times)
        if quantity == "mean":
            return had_nobody_left(*asked, self.times, theta)
        means = had_nobody_left(*asked, np.append(self.since, self.times), theta)
        return means[..., 1:] - means[..., :1]

    def table(
        self, record: Record, quantity: str, values: NDArray, groups: Mapping[str, Any]
    ) -> pd.DataFrame:
        """Describe values (draw, group, time), given labels with an entry for each group."""
        draws, count = values.reshape(len(values), -1), values.shape[1]
        numbers = (
            derived(record, draws, None)
            if record.estimate is None
            else derived(record, draws[:-1], draws[-1])
        )
        times = np.tile(self.times, count)
        notes = np.full(len(times), REMAINING if quantity == "remaining" and groups else "", object)
        if quantity in ("mean", "change") and any(event.terminal for event in record.spec.events):
            notes[np.maximum(times, self.since * (quantity == "change")) > 0] = HYPOTHETICAL
        if quantity in OF_OUTCOME and (coded := coding(record, self.outcome)):
            notes[:] = ["; ".join(filter(None, [note, coded])) for note in notes]
        labels = {name: np.repeat(column, len(self.times)) for name, column in groups.items()}
        named = {"quantity": quantity, "of": self._subject(record, quantity)}
        return pd.DataFrame(named | labels | {"time": times} | numbers | {"note": notes})

    def _of_events(self, record: Record, quantity: str, at: Mapping[str, Any]) -> NDArray:
        events = choose_events(record.encoding, self.event)
        competing = len(record.encoding.process(events[0].process)) > 1
        if quantity == "incidence" and len(events) > 1:
            raise InputError(f"Whose incidence? Give 'event': {', '.join(e.name for e in events)}.")
        named = self.event is not None and "incidence" not in self.quantities
        if named and competing and len(record.spec.processes) == 1:
            raise InputError(
                f"{self.event!r} has competing risks, and survival is freedom from them all. "
                "Leave out 'event', or ask for its 'incidence'."
            )
        options: dict[str, Any] = {"at": at, "start": self.start, "visit_times": self.visit_times}
        options["event"] = self.event if events[0].process or quantity == "incidence" else None
        if quantity == "restricted_mean":
            question = Question.of(record, None, over="population", draws=None, seed=0, **options)
            return areas(question, self.times)[:, 0]
        curves = marginal_survival(record, self.times, **options)
        name = "cumulative_incidence" if competing else "dropout"
        chosen = curves["survival" if quantity == "survival" else name]
        return chosen.to_numpy().reshape(-1, len(self.times))

    def _subject(self, record: Record, quantity: str) -> str:
        if quantity in OF_OUTCOME:
            name = record.spec.outcomes[self.outcome].name
            return f"{name} since {self.since:g}" if quantity == "change" else name
        first = choose_events(record.encoding, self.event)[0]
        events = [first] if quantity == "incidence" else record.encoding.process(first.process)
        return " or ".join(event.name for event in events)


def _since(record: Record, outcome: int, since: float | None) -> float:
    if since is not None and np.ndim(since):
        raise InputError(f"'since' must be one time, not {since!r}.")
    if since is None:
        try:
            return float(planned_times(record, outcome)[0])
        except InputError:
            since = 0.0
    return float(outcome_times(record, outcome, since)[0])

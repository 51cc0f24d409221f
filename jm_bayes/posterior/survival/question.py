"""The options that all population survival results share, checked once."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.design.event import EventEncoding
from jm_bayes.errors import InputError
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.posterior.population import Patterns, Population, as_times, check_size, choose_events
from jm_bayes.posterior.subjects import check_seed
from jm_bayes.posterior.survival.average import at_zero, over_law
from jm_bayes.posterior.survival.paths import Curves
from jm_bayes.posterior.survival.samples import over_simulated, over_subjects
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import read_times
from jm_bayes.simulation.grid import observed_links
from jm_bayes.simulation.plan import scheduled
from jm_bayes.tables import needs

if TYPE_CHECKING:
    import xarray as xr

type Over = Literal["population", "subjects"]

_SIMULATED_DRAWS = 400


@dataclass(frozen=True)
class Question:
    """Which events, for whom, from when, and at which draws.

    Attributes
    ----------
    events
        Those asked for. Survival is freedom from all that compete with them too.
    rows
        The draws, as rows of ``flat_theta`` shaped (chain, draw).
    visit_times
        When outcomes are recorded, if a hazard reads them.
    held
        The covariates that are set, in words.
    """

    record: Record
    events: list[EventEncoding]
    population: Population
    patterns: Patterns
    over: Over
    start: float
    rows: NDArray
    visit_times: NDArray | None
    seed: int
    held: str

    @classmethod
    def of(
        cls,
        record: Record,
        by: str | None,
        at: Mapping[str, Any] | None,
        over: Over,
        event: str | None,
        start: float | None,
        draws: int | None,
        visit_times: ArrayLike | None,
        seed: int,
    ) -> Self:
        """Check the arguments, which ``marginal_survival`` describes."""
        if over not in ("population", "subjects"):
            raise InputError(f"'over' must be 'population' or 'subjects', not {over!r}.")
        check_seed(seed)
        events = choose_events(record.encoding, event)
        process = events[0].process
        columns = hazard_columns(record, process)
        population = Population.of(record.study, by, at, columns)
        visits = _visit_times(record, process, over, visit_times)
        rows = record.thin(_SIMULATED_DRAWS if visits is not None and draws is None else draws)
        start = _start(record.study.follow_up[process].entry, start)
        patterns = population.patterns(columns)
        held = ", ".join(f"{name} = {value}" for name, value in (at or {}).items())
        return cls(record, events, population, patterns, over, start, rows, visits, int(seed), held)

    @property
    def hazards(self) -> Hazards:
        """The competing events, with the covariates as set."""
        return Hazards(self.record.encoding, self.population.study, self.events[0].process)

    @property
    def competing(self) -> list[EventEncoding]:
        """Every event that ends survival."""
        return self.record.encoding.process(self.events[0].process)

    @property
    def end(self) -> float:
        """The end of follow-up."""
        return self.events[0].edges[-1]

    def later(self, time: float, name: str) -> float:
        """A user's time, which must come after the start."""
        times = as_times(time, name)
        if len(times) > 1 or times[0] <= self.start:
            raise InputError(f"{name!r} must be one time after the start, {self.start:g}.")
        return float(times[0])

    def curves(self, times: NDArray, *, plug_in: bool = False) -> Curves:
        """The curves at rising times, none before the start."""
        rows, hazards = self.rows.ravel(), self.hazards
        check_size(
            len(rows) * len(self.population.levels) * len(times) * (4 + 3 * len(self.competing)),
            "Ask for fewer times or 'draws'.",
        )
        asked = (hazards, self.record.flat_theta[rows], self.patterns, self.start, times)
        if self.visit_times is not None:
            return over_simulated(*asked, self.visit_times, self.seed, plug_in=plug_in)
        if self.over == "population":
            curves = over_law(*asked)
        else:
            own = (rows, self.population, self.start, times, self.seed)
            curves = over_subjects(self.record, hazards, *own)
        return curves._replace(plug_in=at_zero(*asked)) if plug_in else curves

    def label(self, values: NDArray, name: str | None = None, **dims: Any) -> xr.DataArray:
        """Label an array shaped (draw, group, ...), given the coordinates of its other axes."""
        import xarray as xr

        coords = draw_coords(self.rows) | self.population.coords | dims
        shaped = values.reshape([len(labels) for labels in coords.values()])
        return xr.DataArray(shaped, coords, list(coords), name, self.attrs)

    @property
    def attrs(self) -> dict[str, Any]:
        """What a result says of itself."""
        return {
            "events": [event.name for event in self.competing],
            "by": self.population.by or "",
            "at": self.held,
            "over": self.over,
            "start": self.start,
        }


def draw_coords(rows: NDArray) -> dict[str, NDArray]:
    """The fit's own labels for the draws that ``Record.thin`` chose."""
    return {"chain": np.arange(len(rows)), "draw": rows[0]}


def hazard_columns(record: Record, process: int) -> list[str]:
    """The covariates on which a group of competing events depends, through its links too."""
    spec, study = record.spec, record.study
    own = spec.model_copy(update={"events": spec.processes[process]})
    names = needs.hazards(own) + needs.groups(own)
    names += [name for outcome in spec.outcomes for name in needs.linked(own, outcome)]
    for link, _ in observed_links(record.encoding, process):
        seen = study.outcomes[link.outcome]
        # A column that the planned time settles, such as a visit's label, is no covariate.
        values = seen.frame.groupby(seen.planned).nunique().max()
        read = needs.predictors(spec, spec.outcomes[link.outcome])
        names += [name for name in read if name in study.subjects or values[name] > 1]
    return list(dict.fromkeys(names))


def _start(entry: NDArray, start: float | None) -> float:
    first = float(entry.min())
    if start is None:
        return first
    times = as_times(start, "start")
    if len(times) > 1 or times[0] < first:
        raise InputError(f"'start' must be one time, not before the first entry at {first:g}.")
    if times[0] > first and entry.max() == first:
        raise InputError(
            f"'start' is for delayed entry, and here everyone is at risk from {first:g}. For those "
            f"who reach {times[0]:g}, divide the survival by its value at that time."
        )
    return float(times[0])


def _visit_times(
    record: Record, process: int, over: Over, given: ArrayLike | None
) -> NDArray | None:
    link = next((link for link, _ in observed_links(record.encoding, process)), None)
    if link is None:
        if given is not None:
            raise InputError("'visit_times' has no effect, as no link reads recorded values.")
        return None
    if over == "subjects":
        raise InputError(
            f"The link {link.label} reads recorded values, which stop when a subject leaves. "
            "Use over='population', which simulates them."
        )
    if given is not None:
        return read_times(given)
    if (event := scheduled(record.spec)) is None:
        raise InputError(
            f"The link {link.label} reads recorded values, so survival depends on when they are "
            "recorded. Give 'visit_times'."
        )
    return np.array(event.schedule)


def default_times(record: Record, event: str | None, start: float | None, count: int) -> NDArray:
    """The planned visits after the first; or about ``count`` round times within follow-up."""
    from matplotlib.ticker import MaxNLocator

    first = choose_events(record.encoding, event)[0]
    if first.spec.schedule:
        return np.array(first.spec.schedule[1:])
    begin, end = first.edges[0] if start is None else start, first.edges[-1]
    if begin >= end:
        raise InputError(f"Follow-up ends at {end:g}, so there are no default times. Give some.")
    ticks = MaxNLocator(count, steps=[1, 2, 5, 10]).tick_values(begin, end)
    times = np.array([float(f"{time:.12g}") for time in ticks])
    return times[(times > begin) & (times <= end)]

"""An outcome's mean among those who remain: ``E[mean * S] / E[S]``, with S free of every event."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError
from jm_bayes.likelihood.chunks import threaded
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.likelihood.sampling import new_effects
from jm_bayes.posterior.population import Population, choose_events
from jm_bayes.posterior.survival.paths import Curves, Paths, blocks, loadings
from jm_bayes.posterior.survival.patterns import proportional
from jm_bayes.posterior.survival.question import Question, hazard_columns
from jm_bayes.posterior.survival.rule import Rule, choose_rules, principal_axes
from jm_bayes.posterior.treatment.means import (
    Rows,
    check_finite_mean,
    had_nobody_left,
    mean_columns,
)
from jm_bayes.results.record import Record
from jm_bayes.simulation.grid import HazardGrid, observed_links
from jm_bayes.simulation.outcomes import draw_outcomes
from jm_bayes.simulation.plan import Planner, follow_until
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Study

_CASES = 2000  # covariate patterns times times, at once
_BLOCK = 400_000  # numbers in a working array
_PILOT_PATTERNS = 8
_SIMULATED, _SIMULATED_IN_ALL = 2000, 400_000  # subjects: in a group and draw, and in all draws


def remaining_columns(record: Record, outcome: int) -> list[str]:
    """The columns that the mean or the chance of remaining reads."""
    return list(dict.fromkeys(_hazard_columns(record) + mean_columns(record, outcome)))


def among_remaining(
    record: Record,
    outcome: int,
    population: Population,
    times: NDArray,
    theta: NDArray,
    start: float | None,
    visit_times: ArrayLike | None,
) -> NDArray:
    """The mean (draw, group, time). ``start`` and ``visit_times`` are as for survival."""
    choose_events(record.encoding, None)
    check_finite_mean(record, outcome)
    population.patterns(remaining_columns(record, outcome))
    held, groups = replace(record.problem, study=population.study), record.spec.processes
    reading = [any(observed_links(record.encoding, k)) for k in range(len(groups))]
    questions = [
        Question.of(
            replace(record, problem=held),
            None,
            None,
            "population",
            event.name,
            None if k else start,
            None,
            visit_times if reading[k] or not any(reading) else None,
            0,
        )
        for k, (event, *_) in enumerate(groups)
    ]
    starts, order = [question.start for question in questions], np.argsort(times)
    if groups[0][0].schedule is None and times.min() < starts[0]:
        raise InputError(f"Nobody has entered by time {times.min():g}: 'start' is {starts[0]:g}.")
    asked = record, outcome, population, starts, times[order], theta
    visits = next((q.visit_times for q in questions if q.visit_times is not None), None)
    means = _integrated(*asked) if visits is None else _simulated(*asked, visits)
    return means[..., np.argsort(order)]


def _hazard_columns(record: Record) -> list[str]:
    processes = range(len(record.spec.processes))
    return [name for process in processes for name in hazard_columns(record, process)]


@dataclass(frozen=True)
class _Process:
    """One group of events. Subjects whose hazards are proportional follow one leader's path."""

    paths: Paths
    leader: NDArray  # for each subject, among those of ``paths``
    firsts: NDArray  # for each subject, among the subjects
    levels: Paths  # every subject at one time, which gives the ratios

    @classmethod
    def build(
        cls, hazards: Hazards, theta: NDArray, subjects: NDArray, start: float, times: NDArray
    ) -> Self:
        end = max(times[-1], start + 1e-3 * hazards.span)
        sets, leader = proportional(hazards, theta, subjects, start, end), np.zeros_like(subjects)
        for k, members in enumerate(sets):
            leader[members] = k
        firsts = np.array([members[0] for members in sets])
        paths = Paths.build(hazards, subjects[firsts], start, times, parts=4)
        return cls(paths, leader, firsts[leader], Paths.build(hazards, subjects, start, times[-1:]))

    def log_survival(self, features: NDArray, effects: NDArray) -> Iterator[NDArray]:
        """Each cause's part (draw, subject, time, point), for effects (draw, point, effect)."""
        levels = self.levels.log_hazard(features, np.zeros((1, 1, effects.shape[-1], 1)))
        cumulative = self.paths.cumulative(features, effects[..., None])
        for level, own in zip(levels, cumulative, strict=True):
            part = np.moveaxis(own, 1, -1).take(self.leader, axis=1)
            part *= -np.exp(level[:, 0] - level[:, 0, self.firsts])[..., None]
            yield part


@dataclass(frozen=True)
class _Cases:
    """Some covariate patterns. Those with the same hazards share their survival."""

    rows: Rows
    processes: list[_Process]
    shared: NDArray  # each pattern's position among the processes' subjects

    @classmethod
    def build(
        cls,
        record: Record,
        outcome: int,
        study: Study,
        starts: list[float],
        theta: NDArray,
        subjects: NDArray,
        times: NDArray,
    ) -> Self:
        names, frame = list(dict.fromkeys(_hazard_columns(record))), study.subjects.iloc[subjects]
        shared = frame.groupby(names).ngroup().to_numpy() if names else subjects * 0
        distinct = subjects[np.unique(shared, return_index=True)[1]]
        processes = [
            _Process.build(Hazards(record.encoding, study, k), theta, distinct, start, times)
            for k, start in enumerate(starts)
        ]
        return cls(Rows.build(record, outcome, study, subjects, times), processes, shared)

    def sums(self, theta: NDArray, effects: NDArray, weights: NDArray) -> NDArray:
        """``E[S]`` and ``E[mean * S]``, shaped (2, draw, pattern, time)."""
        rows, features = self.rows, self.rows.record.parameters.features(theta)
        centre, own = rows.centre(theta), effects[..., rows.outcome.effects]
        linear, (_, patterns, times) = rows.outcome.family.link == "identity", centre.shape
        cases = (self.shared.max() + 1 if linear else patterns) * times
        each = max(cases, *(process.paths.size for process in self.processes))
        sums = np.zeros((2, *centre.shape))
        for draws in blocks(len(theta), len(weights) * each, _BLOCK):
            for some in blocks(len(weights), each, _BLOCK):
                at, chosen = (features[draws], effects[draws, some]), own[draws, None, some]
                survival, *others = (p for one in self.processes for p in one.log_survival(*at))
                survival = np.exp(sum(others, survival), out=survival)
                left = (survival @ weights[some])[:, self.shared]
                sums[0, draws] += left
                if linear:
                    moments = (survival @ (chosen * weights[some, None]))[:, self.shared]
                    sums[1, draws] += centre[draws] * left + (moments * rows.random).sum(axis=-1)
                else:
                    predictor = centre[draws, ..., None] + rows.random @ chosen.mT
                    mean = rows.response(theta[draws], predictor)
                    sums[1, draws] += (mean * survival[:, self.shared]) @ weights[some]
        return sums


def _integrated(
    record: Record,
    outcome: int,
    population: Population,
    starts: list[float],
    times: NDArray,
    theta: NDArray,
) -> NDArray:
    """The mean (draw, group, time) at rising times, by quadrature over the effects."""
    subjects, weights = population.patterns(remaining_columns(record, outcome))
    parameters, q = record.parameters, len(record.encoding.effects)
    few = subjects[_spaced(len(subjects), _PILOT_PATTERNS)]
    build = partial(_Cases.build, record, outcome, population.study, starts, theta)
    trial, features = build(few, times[_spaced(len(times), 4)]), parameters.features(theta)
    slopes = [loadings(process.paths, features, q)[1] for process in trial.processes]
    flat = [np.moveaxis(part, 0, -1).reshape(1, len(theta), q, 1, -1) for part in slopes]
    steepness, axes = principal_axes(np.concatenate(flat, axis=-1), parameters.root(theta))

    def on_pilot(pilot: NDArray, rule: Rule) -> Curves:
        centre, spread = trial.rows.centre(theta[pilot]), trial.rows.spread(theta[pilot])
        low, high = (trial.rows.response(theta[pilot], centre + k * spread) for k in (-1, 1))
        unit = np.maximum(high - low, np.finfo(float).tiny) / 2
        left, total = trial.sums(theta[pilot], *rule.effects(theta[pilot], axes[pilot]))
        # The rule is held to a relative error in this, so to an error in SDs of the mean.
        mean = np.divide(total, left, out=low.copy(), where=left > 0)
        return Curves(left, (left * np.exp(np.clip((mean - low) / unit, -50, 50)))[None])

    rules = choose_rules(record.encoding, on_pilot, steepness)
    sums = np.zeros((2, len(theta), len(weights), len(times)))

    def add(cases: _Cases, shares: NDArray, rule: Rule, draws: NDArray) -> None:
        effects = rule.effects(theta[draws], axes[draws])
        sums[:, draws] += shares @ cases.sums(theta[draws], *effects)

    for some in blocks(len(subjects), len(times), _CASES):
        cases = build(subjects[some], times)
        for draws, rule in rules:
            runs = blocks(len(draws), max(rule.size * q, cases.rows.offset.size), 200_000)
            threaded(partial(add, cases, weights[:, some], rule), (draws[r] for r in runs), None)
    with np.errstate(invalid="ignore"):
        return sums[1] / sums[0]


def _simulated(
    record: Record,
    outcome: int,
    population: Population,
    starts: list[float],
    times: NDArray,
    theta: NDArray,
    visit_times: NDArray,
) -> NDArray:
    """The same where a hazard reads recorded values, which are drawn at every visit.

    Only the gap to the mean of everyone is simulated, which leaves far less noise.
    """
    encoding, study = record.encoding, population.study
    means = had_nobody_left(record, outcome, population, times, theta)
    rng = np.random.default_rng(0)
    least = max(_SIMULATED, _SIMULATED_IN_ALL // len(theta))
    for group in range(len(population.levels)):
        members = np.flatnonzero(population.group == group)
        everyone = np.tile(members, max(2, -(-least // len(members))))
        sums = np.zeros((3, len(theta), len(times)))
        for some in blocks(len(everyone), 1, _SIMULATED):
            who = everyone[some]
            plan = _plan(record.spec, study, who, starts, times[-1], visit_times)
            grids = [HazardGrid(encoding, plan, k, times[:, None]) for k in range(len(starts))]
            rows = Rows.build(record, outcome, study, who, times)
            for draws in blocks(len(theta), len(who) * (len(visit_times) + len(times)), 500_000):
                effects = new_effects(encoding, theta[draws], len(who), rng)
                values = draw_outcomes(encoding, plan, theta[draws], effects, rng)
                at = record.parameters.features(theta[draws]), effects, values
                # The subjects' visits and so their cells are the same.
                total = sum(
                    grid.increments(*at).sum(axis=0).mT @ (1.0 * (grid.edges[1:, :1] <= times))
                    for grid in grids
                )
                shift = np.einsum("dkn,ntk->dnt", effects[:, rows.outcome.effects], rows.random)
                mean = rows.response(theta[draws], rows.centre(theta[draws]) + shift)
                left = np.exp(-total)
                sums[:, draws] += np.sum([mean, left, mean * left], axis=2)
        means[:, group] += sums[2] / sums[1] - sums[0] / len(everyone)
    return means


def _plan(
    spec: Spec, study: Study, who: NDArray, starts: list[float], end: float, visit_times: NDArray
) -> Study:
    """Subjects who attend every visit, and are at risk of each group of events until the end."""
    entry = np.full(len(study), 0.0 if spec.processes[0][0].schedule else starts[0])
    planner = Planner(spec, replace(study, follow_up=follow_until(spec, entry, entry)))
    plan, last = planner.plan(who, visit_times, end), np.full(len(who), end)
    follow_up = (
        replace(known, entry=np.minimum(start, last), left=last)
        for known, start in zip(plan.follow_up, starts, strict=True)
    )
    return replace(plan, follow_up=tuple(follow_up))


def _spaced(count: int, most: int) -> NDArray:
    return np.unique(np.linspace(0, count - 1, most).round().astype(int))

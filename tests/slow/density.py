"""A subject's log density: the law of their effects, their measurements and their events."""

from collections.abc import Callable, Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats
from scipy.integrate import tanhsinh

from . import families
from .columns import block, column
from .hazards import Hazard
from .people import History, competing, history, measured, read_people


def effect_names(model: Any, values: Mapping) -> list[tuple[Any, str]]:
    """Each random effect's outcome and term."""
    return [(o, term) for o in model.outcomes for term in block(values, o.name, "random_sd")]


def by_outcome(model: Any, values: Mapping, effects: np.ndarray) -> dict[str, dict[str, Any]]:
    """Effects shaped (effect, ...), by outcome and term."""
    named: dict[str, dict[str, Any]] = {outcome.name: {} for outcome in model.outcomes}
    for (outcome, term), b in zip(effect_names(model, values), effects, strict=True):
        named[outcome.name][term] = b
    return named


def effect_blocks(model: Any, values: Mapping) -> list[tuple[list[int], np.ndarray, np.ndarray]]:
    """For each independent block: the positions of its effects, their SDs and correlations."""
    names, blocks = effect_names(model, values), []
    for label in dict.fromkeys(outcome.block for outcome in model.outcomes):
        members = [k for k, (outcome, _) in enumerate(names) if outcome.block == label]
        own, correlation = [names[k] for k in members], np.eye(len(members))
        for (i, (one, term)), (j, (other, second)) in combinations(enumerate(own), 2):
            key = f"{term}, {second}" if one is other else f"{term}, {other.name}.{second}"
            correlation[i, j] = correlation[j, i] = values[f"{one.name}.random_corr.{key}"]
        sd = np.array([values[f"{outcome.name}.random_sd.{term}"] for outcome, term in own])
        blocks.append((members, sd, correlation))
    return blocks


def effect_laws(model: Any, values: Mapping) -> list[tuple[list[int], Any]]:
    """For each independent block, the positions of its effects and their distribution."""
    laws = []
    for members, sd, correlation in effect_blocks(model, values):
        covariance = correlation * np.outer(sd, sd)
        if model.effects == "normal":
            laws.append((members, stats.multivariate_normal(cov=covariance)))
        else:
            df = values[f"{model.outcomes[0].name}.random_df.df"]
            laws.append((members, stats.multivariate_t(shape=covariance * (df - 2) / df, df=df)))
    return laws


def trajectory_at(outcome: Any, values: Mapping, rows: pd.DataFrame, effects: Mapping) -> Any:
    """The mean at some visits, given each visit's effects by term."""
    terms = [*block(values, outcome.name, "fixed").items(), *effects.items()]
    return sum(coefficient * column(term, rows) for term, coefficient in terms)


def integral(function: Callable, start: float, end: Any, breaks: set[float]) -> Any:
    """Adaptive quadrature, piece by piece, to one end or to an array of them."""
    inner = sorted(t for t in breaks if start < t < np.max(end))
    edges = np.minimum.outer(end, [start, *inner, np.inf])
    pieces = tanhsinh(function, edges[..., :-1], edges[..., 1:], atol=1e-11, minlevel=3)
    return pieces.integral.sum(axis=-1)


def event_log_density(hazards: Mapping[str, Hazard], known: History) -> float:
    """The log chance, or density, of one subject's history of some competing events."""
    breaks = set().union(*(hazard.breaks for hazard in hazards.values()))

    def spent(start: float, end: Any) -> Any:
        return integral(lambda t: sum(h(t) for h in hazards.values()), start, end, breaks)

    logp = -spent(known.entry, known.left)
    if known.event is None:
        return logp
    hazard, left, right = hazards[known.event.name], known.left, known.right
    if left == right:
        return logp + np.log(hazard(left))
    if len(hazards) == 1:
        return logp + np.log(-np.expm1(-spent(left, right)))
    chance = integral(lambda t: hazard(t) * np.exp(-spent(left, t)), left, right, breaks)
    return logp + np.log(chance)


class Density:
    """A model and its tables. Effects are shaped (effect, subject), and knots must be stated."""

    def __init__(self, model: Any, visits: pd.DataFrame, subjects: pd.DataFrame) -> None:
        self.model, self.people = model, read_people(model, visits, subjects)
        self.ids = [person.row["id"] for person in self.people]
        self.rows = {outcome.name: measured(outcome, visits) for outcome in model.outcomes}
        self.means = {o.name: self.rows[o.name][o.response].mean() for o in model.outcomes}
        self.histories = {e.name: [history(model, e, p) for p in self.people] for e in model.events}

    def edges(self, event: Any) -> list[float]:
        """The start of risk, the knots, and the end of follow-up."""
        known = self.histories[event.name]
        end = event.schedule[-1] if event.schedule else max(h.right for h in known)
        return [min(h.entry for h in known), *(event.knots or ()), end]

    def law(self, values: Mapping, effects: np.ndarray) -> np.ndarray:
        return sum(law.logpdf(effects[own].T) for own, law in effect_laws(self.model, values))

    def outcomes(self, values: Mapping, effects: np.ndarray) -> np.ndarray:
        total = np.zeros(len(self.ids))
        for outcome in self.model.outcomes:
            rows = self.rows[outcome.name]
            owner = np.searchsorted(self.ids, rows["id"])
            own = by_outcome(self.model, values, effects[:, owner])[outcome.name]
            mean = trajectory_at(outcome, values, rows, own)
            np.add.at(total, owner, families.log_density(outcome, values, rows, mean))
        return total

    def hazard(self, event: Any, values: Mapping, subject: int, effects: np.ndarray) -> Hazard:
        """One subject's hazard, given their own effects."""
        own, person = by_outcome(self.model, values, effects), self.people[subject]
        return Hazard(self.model, event, values, self.edges(event), self.means, person, own)

    def events(self, values: Mapping, effects: np.ndarray, subject: int) -> float:
        total = 0.0
        for event in {event.schedule: event for event in self.model.events}.values():
            hazards = {
                rival.name: self.hazard(rival, values, subject, effects[:, subject])
                for rival in competing(self.model, event)
            }
            total += event_log_density(hazards, self.histories[event.name][subject])
        return total

    def __call__(self, values: Mapping, effects: np.ndarray, subjects: Any = None) -> np.ndarray:
        """The log density of everyone, or of the subjects at some positions."""
        subjects = np.arange(len(self.ids)) if subjects is None else subjects
        events = [self.events(values, effects, subject) for subject in subjects]
        return (self.law(values, effects) + self.outcomes(values, effects))[subjects] + events

"""Everything that is learnt once from the training data, and then applied to any subjects."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.laws import LAWS, Law
from jm_bayes.design.columns import measure
from jm_bayes.design.event import EventEncoding
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.design.parameters import Parameter, Parameters
from jm_bayes.design.trajectory import Trajectory
from jm_bayes.errors import InputError
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Study

MOST_EFFECTS = 30
MOST_PARAMETERS = 1000


@dataclass(frozen=True)
class Encoding:
    """A model as it is fitted: its matrices, knots and links, and the layout of its parameters.

    Attributes
    ----------
    order
        The number of Gauss-Legendre nodes in each piece of follow-up that has no closed form.
    """

    spec: Spec
    outcomes: tuple[OutcomeEncoding, ...]
    events: tuple[EventEncoding, ...]
    order: int

    @classmethod
    def learn(cls, spec: Spec, study: Study, *, penalised: bool = True) -> Self:
        """Learn from all subjects. Without a penalty, baselines have few knots and no smoothing."""
        outcomes: list[OutcomeEncoding] = []
        for outcome, data in zip(spec.outcomes, study.outcomes, strict=True):
            first = sum(len(earlier.effects) for earlier in outcomes)
            outcomes.append(OutcomeEncoding.learn(spec, outcome, data, study.ids, first))
        events = tuple(
            EventEncoding.learn(spec, event, outcomes, study, penalised=penalised)
            for event in spec.events
        )
        singular = any(event.baseline.singular for event in events)
        encoding = cls(spec, tuple(outcomes), events, order=16 if singular else 8)
        for what, count, most in (
            ("random effects", len(encoding.effects), MOST_EFFECTS),
            ("parameters", len(encoding.parameters), MOST_PARAMETERS),
        ):
            if count > most:
                raise InputError(
                    f"The model has {count} {what}, and the limit is {most}. "
                    "Check for a factor with many levels."
                )
        for event in events:
            encoding._check_links(event, study)
        return encoding

    def refined(self) -> Self:
        """The same model with finer quadrature over time."""
        return replace(self, order=self.order * 3 // 2)

    @property
    def law(self) -> Law:
        """The law of the random effects."""
        return LAWS[self.spec.effects]

    @cached_property
    def effects(self) -> tuple[str, ...]:
        """The names of the random effects; with several outcomes, as ``outcome.term``."""
        several = len(self.outcomes) > 1
        return tuple(
            f"{o.name}.{term}" if several else term
            for o in self.outcomes
            for term in o.random.names
        )

    @cached_property
    def blocks(self) -> NDArray[np.int64]:
        """For each random effect, the number of its independent block."""
        labels = [o.spec.block for o in self.outcomes for _ in o.effects]
        return np.array([list(dict.fromkeys(labels)).index(label) for label in labels])

    @cached_property
    def parameters(self) -> Parameters:
        """The layout of the population parameters."""
        items = [item for outcome in self.outcomes for item in outcome.parameters()]
        owners = [(o.name, term) for o in self.outcomes for term in o.random.names]
        everyone = combinations(range(len(owners)), 2)
        pairs = tuple((i, j) for i, j in everyone if self.blocks[i] == self.blocks[j])
        for i, j in pairs:
            (name, term), (other, other_term) = owners[i], owners[j]
            second = other_term if other == name else self.effects[j]
            items.append(Parameter(name, "random_corr", f"{term}, {second}"))
        if self.law.has_df:
            items.append(Parameter(self.outcomes[0].name, "random_df", "df", "df"))
        items += [item for event in self.events for item in event.parameters()]
        return Parameters(tuple(items), pairs)

    def process(self, number: int) -> list[EventEncoding]:
        """One group of competing events."""
        return [event for event in self.events if event.process == number]

    def trajectory(
        self, outcome: int, study: Study, subjects: NDArray, *, planned: bool = False
    ) -> Trajectory:
        """An outcome's mean as a function of time, for the subjects at some positions."""
        return Trajectory(self.spec, self.outcomes[outcome], study, subjects, planned)

    def _check_links(self, event: EventEncoding, study: Study) -> None:
        """Refuse links that are empty or collinear, by trying them on made-up coefficients."""
        subjects = np.arange(min(len(study), 2000))
        rng = np.random.default_rng(0)
        times = rng.uniform(event.edges[0], event.edges[-1], (4, len(subjects)))
        made_up = {
            k: (
                rng.normal(size=len(o.fixed.names)),
                rng.normal(size=(len(subjects), len(o.effects))),
            )
            for k, o in enumerate(self.outcomes)
        }
        columns, labels = [], []
        for link in event.links:
            trajectory = self.trajectory(link.outcome, study, subjects)
            link.shape(trajectory)
            constant, fixed, random = link.rows(trajectory, times)
            if constant is None and (random is None or not random.any()):
                raise InputError(
                    f"The link {link.label} needs a random effect that the model lacks. "
                    "Add it to the outcome's 'random', or drop the link."
                )
            if link.spec.fixed is None:
                beta, effects = made_up[link.outcome]
                value = 0.0 if constant is None else constant
                value += 0.0 if fixed is None else fixed @ beta
                value += 0.0 if random is None else (random * effects).sum(axis=-1)
                columns.append(np.nan_to_num(value).ravel())
                labels.append(link)
        # Links that differ in ``by`` may share a feature, as a main effect and an interaction do.
        for by in {link.spec.by for link in labels}:
            same = [k for k, link in enumerate(labels) if link.spec.by in (None, by)]
            values = np.column_stack([columns[k] for k in same])
            measure(values, [labels[k].label for k in same], f"the links of {event.name!r}")

"""What is learnt of an event from the training data: its covariates, baseline and links."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.components.baselines import BASELINES, Baseline
from jm_bayes.components.links import LINKS, Rows, Shape
from jm_bayes.design import knots
from jm_bayes.design.columns import check_finite
from jm_bayes.design.formula import Matrix
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.design.parameters import Parameter
from jm_bayes.design.trajectory import Trajectory, hazard_frame, time_columns
from jm_bayes.errors import InputError
from jm_bayes.spec import Event, Link, Spec
from jm_bayes.spec.formula import quote
from jm_bayes.tables.study import Study


@dataclass(frozen=True)
class LinkEncoding:
    """A link to one outcome. It has a coefficient for each column of ``by``."""

    spec: Link
    outcome: int
    by: Matrix

    @property
    def label(self) -> str:
        """The link as the summary names it."""
        lag = f", lag={self.spec.lag:g}" if self.spec.lag else ""
        return f"{self.spec.kind}({self.spec.outcome}{lag})"

    @property
    def terms(self) -> list[str]:
        """The names of its coefficients."""
        return [self.label + ("" if n == "Intercept" else f":{n}") for n in self.by.names]

    def rows(self, trajectory: Trajectory, times: NDArray) -> Rows:
        """The link at times shaped (time, subject), before ``by`` multiplies it."""
        with self._named():
            lagged = np.maximum(times - self.spec.lag, 0.0)
            return LINKS[self.spec.kind].rows(trajectory, lagged)

    def shape(self, trajectory: Trajectory) -> Shape:
        """How it changes with time."""
        with self._named():
            breaks, degree = LINKS[self.spec.kind].shape(trajectory)
        if self.spec.lag:
            breaks = np.vstack([np.zeros((1, breaks.shape[1])), breaks]) + self.spec.lag
        return Shape(breaks, degree)

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"The link {self.label} cannot be used: {error}") from None


@dataclass(frozen=True)
class EventEncoding:
    """How an event's hazard becomes arrays.

    Attributes
    ----------
    process, cause
        Its group of competing events in ``Spec.processes``, and its position in that group.
    strata
        A column for each stratum; a lone intercept if there are none.
    smoothed
        Whether the baseline has a smoothing prior, and so a smoothing SD.
    """

    spec: Event
    process: int
    cause: int
    covariates: Matrix
    strata: Matrix
    edges: tuple[float, ...]
    links: tuple[LinkEncoding, ...]
    smoothed: bool

    @classmethod
    def learn(
        cls,
        model: Spec,
        spec: Event,
        outcomes: Sequence[OutcomeEncoding],
        study: Study,
        *,
        penalised: bool,
    ) -> Self:
        """Learn the encodings from all subjects."""
        process = next(k for k, group in enumerate(model.processes) if spec in group)
        cause = model.processes[process].index(spec)
        frame, owner = covariate_rows(study)
        covariates = Matrix.learn(spec.formula, frame, intercept=False)
        where = f"the covariates of {spec.name!r}"
        check_finite(covariates.evaluate(frame), covariates.names, study.ids[owner], where)
        strata = _groups(spec.strata, study.subjects, numbers_too=True)
        stratum = strata.evaluate(study.subjects).argmax(axis=1)
        edges = knots.edges(spec, study.follow_up[process], cause, stratum, penalised=penalised)

        asked = _default_links(model, outcomes) if spec.links is None else spec.links
        links = tuple(
            LinkEncoding(link.replace(outcome=outcome.name), k, _groups(link.by, study.subjects))
            for link in asked
            for k, outcome in enumerate(outcomes)
            if link.outcome in (None, outcome.name)
        )
        baseline = BASELINES[spec.baseline](edges)
        names = [coefficient.term for coefficient in baseline.coefficients()]
        own_priors = any(
            key == f"{spec.name}.baseline" or key.startswith(f"{spec.name}.baseline.{name}")
            for key in model.priors
            for name in names
        )
        smoothed = penalised and not own_priors and 0 < baseline.smoothing < len(names)
        return cls(spec, process, cause, covariates, strata, edges, links, smoothed)

    @property
    def name(self) -> str:
        """The event's label in results."""
        return self.spec.name

    @cached_property
    def baseline(self) -> Baseline:
        """The form of its baseline hazard."""
        return BASELINES[self.spec.baseline](self.edges)

    def parameters(self) -> list[Parameter]:
        """Its rows of the summary."""
        exponential = self.baseline.columns(np.array(2.0)).exponential
        items = [
            Parameter(
                self.name,
                "baseline",
                term + (f":{stratum}" if self.spec.strata else ""),
                "log" if positive else "plain",
                float(exponential is not None and exponential[k] != 0),
            )
            for stratum in self.stratum_names
            for k, (term, positive) in enumerate(self.baseline.coefficients())
        ]
        if self.smoothed:
            items.append(Parameter(self.name, "baseline", "smoothing_sd", "log"))
        items += [Parameter(self.name, "hazard", term) for term in self.covariates.names]
        terms = (term for link in self.links for term in link.terms)
        return items + [Parameter(self.name, "association", term) for term in terms]

    @property
    def stratum_names(self) -> list[str]:
        """Labels such as ``sex[female]``."""
        return [f"{self.spec.strata}[{name.partition(')[')[2]}" for name in self.strata.names]


def covariate_rows(study: Study) -> tuple[pd.DataFrame, NDArray]:
    """The hazards' covariates with a row for each subject or period, and each row's subject."""
    if (periods := study.periods) is None:
        return study.subjects, np.arange(len(study))
    steady = hazard_frame(study, study.subjects.columns, periods.subject, periods.start[None])
    return steady.assign(**dict(periods.frame.items())), periods.subject  # type: ignore[arg-type]


def _groups(column: str | None, frame: pd.DataFrame, *, numbers_too: bool = False) -> Matrix:
    if column is None:
        return Matrix.learn("1", frame)
    if numbers_too:
        return Matrix.learn(f"0 + factor({quote(column)})", frame)
    numeric = frame[column].dtype == np.float64
    return Matrix.learn(f"{int(numeric)} + {quote(column)}", frame)


def _default_links(model: Spec, outcomes: Sequence[OutcomeEncoding]) -> list[Link]:
    links = []
    for outcome in outcomes:
        names, timed = outcome.random.names, time_columns(model, outcome)
        if len(timed) <= 1 and len(names) == len(timed) + ("Intercept" in names):
            kinds = ["shared_intercept"] * ("Intercept" in names) + ["shared_slope"] * len(timed)
        else:
            kinds = ["shared_trajectory"]
        links += [Link(kind, outcome=outcome.name) for kind in kinds]
    return links

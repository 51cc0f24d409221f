"""Draws of missed visits, under the fitted model or a stated departure from it."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.design.formula import Matrix
from jm_bayes.design.outcome import OutcomeEncoding
from jm_bayes.errors import InputError
from jm_bayes.likelihood.chunks import threaded
from jm_bayes.likelihood.sampling import draw_effects
from jm_bayes.posterior.outcomes import coding, frame_at
from jm_bayes.posterior.treatment.arms import Arms
from jm_bayes.posterior.treatment.missed import Visits, draw_ended
from jm_bayes.results.record import Record

REFERENCE_BASED = ("jump_to_reference", "copy_reference", "copy_increments")
ASSUMPTIONS = ("as_fitted", "missing_at_random", *REFERENCE_BASED)
SURVIVORS = "survivors only: not a randomised comparison"
FIXED = "parameters taken as known: intervals are too narrow"
UNMEASURED = "few were measured at this time: the values come from the model"
_CHUNK = 1_000_000  # numbers held at once


@dataclass(frozen=True)
class Imputer:
    """What is to be imputed, and under which assumption.

    Every assumption but ``"as_fitted"`` needs the record of a fit whose link is off.
    """

    record: Record
    outcome: int
    visits: Visits
    assumption: str = "as_fitted"
    arms: Arms | None = None
    delta: NDArray | None = None  # for each subject

    def draw(self, imputations: int, seed: int) -> NDArray:
        """Completed values (imputation, time, subject), with NaN after a terminal event."""
        record, visits = self.record, self.visits
        when, who = np.nonzero(visits.imputed)
        values = np.tile(visits.values, (imputations, 1, 1))
        if not len(who):
            return values
        outcome = record.encoding.outcomes[self.outcome]
        frame = frame_at(record, self.outcome, record.study, who, visits.times[when])
        after = visits.after_dropout[when, who]
        switch = self._switch(frame, who, after) if self.assumption in REFERENCE_BASED else None
        shift = 0.0 if self.delta is None else self.delta[who] * after

        rows = np.arange(imputations) * len(record.flat_theta) // imputations
        size = max(1, _CHUNK // (visits.values.size * len(record.encoding.effects)))
        incomplete = np.unique(who)

        def fill(first: int) -> None:
            chunk, filled = rows[first : first + size], values[first : first + size]
            noise, deaths, others = np.random.default_rng([seed, first]).spawn(3)
            theta = record.flat_theta[chunk]
            effects = np.zeros((len(chunk), len(record.encoding.effects), len(record.study)))
            own_seed = int(others.integers(2**63))
            effects[..., incomplete] = record.effects_at(chunk, incomplete, own_seed)
            predictor = outcome.predictor(record.parameters, theta, frame, effects[..., who])
            if switch is not None:
                predictor[:, switch.rows] = switch.predictor(theta, others)
            law = frame if switch is None else switch.frame
            context = outcome.context(record.parameters, theta, law)
            filled[:, when, who] = outcome.family.draw(noise, predictor + shift, context)
            filled[draw_ended(record, visits, record.features[chunk], effects, deaths)] = np.nan

        threaded(fill, range(0, imputations, size), None)
        return values

    def notes(self, values: NDArray) -> list[str]:
        """For each time, what a reader of an analysis of these values must know."""
        visits, always = self.visits, [FIXED] * (len(self.record.flat_theta) == 1)
        always += filter(None, [coding(self.record, self.outcome)])
        ended = np.isnan(values).any(axis=(0, 2))
        due = (visits.possible & ~visits.after_dropout).sum(axis=1)
        few = 2 * np.isfinite(visits.values).sum(axis=1) < due.clip(1)
        return [
            "; ".join([SURVIVORS] * bool(some) + [UNMEASURED] * bool(rare) + always)
            for some, rare in zip(ended, few, strict=True)
        ]

    def _switch(self, frame: pd.DataFrame, who: NDArray, after: NDArray) -> _Switch | None:
        assert self.arms is not None
        record, arms = self.record, self.arms
        leavers = np.unique(who[after & (arms.codes[who] != 0)])
        if not len(leavers):
            return None
        setting, study = {arms.column: arms.reference}, record.study.take(leavers)
        # The history is read against the reference's covariance, and if copied, its mean.
        parts = ["random", "residual"] + ["fixed"] * (self.assumption == "copy_reference")
        outcomes = tuple(
            replace(o, **{part: _Set(getattr(o, part), setting) for part in parts})  # type: ignore[arg-type]
            for o in record.encoding.outcomes
        )
        design = Design.build(
            replace(record.encoding, outcomes=outcomes), replace(study, follow_up=())
        )
        rows = np.flatnonzero(np.isin(who, leavers))
        owner = np.searchsorted(leavers, who[rows])
        switched = frame.copy()
        switched.loc[rows[after[rows]], arms.column] = arms.reference

        carried = np.zeros((len(leavers), len(outcomes[self.outcome].fixed.names)))
        if self.assumption == "copy_increments":
            data, fixed = study.outcomes[self.outcome], outcomes[self.outcome].fixed
            last = data.rows(np.flatnonzero(np.diff(data.subject, append=-1)))
            gap = fixed.evaluate(last.frame) - _Set(fixed, setting).evaluate(last.frame)
            carried[last.subject] = gap
        carried = carried[owner] * after[rows, None]
        return _Switch(record, outcomes[self.outcome], design, switched, rows, owner, carried)


@dataclass(frozen=True)
class _Set:
    """A design matrix that reads set values in place of some columns."""

    matrix: Matrix
    setting: Mapping[str, Any]

    @property
    def names(self) -> tuple[str, ...]:
        return self.matrix.names

    def evaluate(self, frame: pd.DataFrame) -> NDArray:
        return self.matrix.evaluate(frame.assign(**self.setting))


@dataclass(frozen=True)
class _Switch:
    """The missed visits of those who left an arm other than the reference.

    Attributes
    ----------
    frame
        Every missed visit, with the reference's arm after dropout.
    rows, owner
        The leavers' rows of ``frame``, and whose each is in ``design``.
    carried
        For each of those rows, the fixed effects' columns of its lasting gap to the reference.
    """

    record: Record
    outcome: OutcomeEncoding
    design: Design
    frame: pd.DataFrame
    rows: NDArray
    owner: NDArray
    carried: NDArray

    def predictor(self, theta: NDArray, rng: np.random.Generator) -> NDArray:
        parameters, frame = self.record.parameters, self.frame.iloc[self.rows]
        effects = draw_effects(parameters.features(theta), self.design, rng)[..., self.owner]
        kept = theta[:, parameters.find("fixed", self.outcome.name)] @ self.carried.T
        return self.outcome.predictor(parameters, theta, frame, effects) + kept


def long_table(imputer: Imputer, values: NDArray) -> pd.DataFrame:
    """Completed values as a row for each imputation, subject and time."""
    record, visits = imputer.record, imputer.visits
    spec, study = record.spec, record.study
    number, who, when = np.nonzero(~np.isnan(values.transpose(0, 2, 1)))
    columns = [
        ("imputation", number + 1),
        (spec.subject, study.ids[who]),
        (spec.time, visits.times[when]),
        *(
            (name, column.array.take(who))
            for name, column in study.subjects.items()
            if name not in (spec.subject, spec.time)
        ),
        (spec.outcomes[imputer.outcome].name, values[number, when, who]),
        ("imputed", visits.imputed[when, who]),
        ("after_dropout", visits.after_dropout[when, who]),
        ("note", pd.Categorical(imputer.notes(values)).take(when)),
    ]
    names = pd.Index([name for name, _ in columns])
    for name in names[names.duplicated()]:
        raise InputError(f"The imputed table would have two columns named {name!r}. Rename yours.")
    return pd.DataFrame(dict(columns))

"""How good predicted risks are: discrimination, overall error and calibration."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from html import escape

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import special

from jm_bayes.errors import InputError, first_few
from jm_bayes.posterior.prediction.scores import Score, Window
from jm_bayes.posterior.printing import text_table
from jm_bayes.posterior.summary import PROBABILITY
from jm_bayes.tables import FollowUp

GROUPS = 5
_REACH = special.ndtri((1 + PROBABILITY) / 2)


@dataclass(frozen=True, repr=False, eq=False)
class Evaluation:
    """Scores of the risks of events after a landmark, up to and including a horizon.

    Attributes
    ----------
    kind
        Where the risks came from: ``"apparent"`` (the subjects that were fitted), ``"new data"``,
        ``"cross-validated"`` or ``"given"``.
    scores
        For each ``event`` and ``metric``: ``estimate, sd, lower, upper``; the numbers
        ``at_risk``, of ``events`` and ``censored`` in the window; and the ``kind``.
    calibration
        For each ``event`` and ``group`` of similar risk: its ``subjects`` and ``events``, the
        mean ``predicted`` risk, and the ``observed`` one with ``lower, upper``.
    risks
        For each ``event`` and ``subject`` at risk: the ``risk`` by the horizon, the ``time`` when
        follow-up ended, and whether the subject is a ``case``.
    notes
        What a reader must know before trusting the scores.
    """

    kind: str
    landmark: float
    horizon: float
    scores: pd.DataFrame
    calibration: pd.DataFrame
    risks: pd.DataFrame
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        first = self.scores.iloc[0]
        lines = [
            f"Risks after {self.landmark:g}, up to and including {self.horizon:g} ({self.kind})",
            f"{first['at_risk']:,} subjects at risk, {first['censored']:,} censored in the window",
            "",
            text_table(self.scores.drop(columns=["at_risk", "censored", "kind"])),
            "",
            text_table(self.calibration),
        ]
        return "\n".join([*lines, *(f"\n{note}" for note in self.notes)])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"


@dataclass(frozen=True)
class Cohort:
    """The subjects at risk at a landmark, and the times after it at which risks are scored.

    ``causes`` maps each scored event's name to its code in ``follow_up``.
    """

    ids: NDArray
    follow_up: FollowUp
    causes: Mapping[str, int]
    landmark: float
    times: NDArray
    groups: int

    def __post_init__(self) -> None:
        known, horizon = self.follow_up, self.times[-1]
        if not isinstance(self.groups, int | np.integer) or self.groups < 1:
            raise InputError(f"'groups' must be a positive whole number, not {self.groups!r}.")
        if not len(self.ids):
            raise InputError(f"Nobody is at risk after the landmark, {self.landmark:g}.")
        for time in self.times:
            if (open_ := (known.left < time) & (known.end > time)).any():
                raise InputError(
                    f"Scores need to know who had the event by {time:g}, but it is known only to "
                    f"an interval around that time for subjects {first_few(self.ids[open_])}."
                )
        if not Window(known, horizon).covered:
            raise InputError(
                f"Nobody is followed to the horizon, {horizon:g}: follow-up ends at "
                f"{known.end.max():g}. Choose an earlier one."
            )

    def score(self, risks: NDArray, kind: str, notes: tuple[str, ...] = ()) -> Evaluation:
        """Score risks shaped (subject, time, event)."""
        window = Window(self.follow_up, self.times[-1])
        scores, groups, listed = [], [], []
        for (name, cause), own in zip(self.causes.items(), np.moveaxis(risks, 2, 0), strict=True):
            cases, risk = window.cases(cause), own[:, -1]
            counts = {
                "at_risk": len(risk),
                "events": cases.sum(),
                "censored": window.censored.sum(),
            }
            scores += [
                {
                    "event": name,
                    "metric": metric,
                    **_interval(metric, score),
                    **counts,
                    "kind": kind,
                }
                for metric, score in self._metrics(window, own, cause)
            ]
            groups += [{"event": name, **row} for row in self._calibration(risk, cause)]
            columns = {"subject": self.ids, "risk": risk, "time": self.follow_up.end, "case": cases}
            listed.append(pd.DataFrame({"event": name, **columns}))
            if not cases.any():
                notes += (f"Nobody had the event {name!r} in the window, so it has no AUC.",)
        tables = pd.DataFrame(scores), pd.DataFrame(groups), pd.concat(listed, ignore_index=True)
        return Evaluation(kind, self.landmark, float(window.horizon), *tables, notes)

    def _metrics(self, window: Window, risks: NDArray, cause: int) -> Iterator[tuple[str, Score]]:
        risk = risks[:, -1]
        yield "auc", window.auc(risk, cause)
        yield "brier", window.brier(risk, cause)
        observed, pull = window.mean(window.cases(cause))
        yield "null_brier", Score(observed * (1 - observed), (1 - 2 * observed) * pull)
        if len(self.times) > 1:
            yield "integrated_brier", self._integrated_brier(risks, cause)
        if (expected := risk.mean()) > 0:
            ratio = observed / expected
            yield (
                "observed_over_expected",
                Score(ratio, (pull - ratio * (risk - expected) / len(risk)) / expected),
            )

    def _integrated_brier(self, risks: NDArray, cause: int) -> Score:
        """The mean Brier score over the window, by trapezoids. At the landmark it is zero."""
        gaps = np.diff(self.times, prepend=self.landmark)
        shares = (gaps + np.append(gaps[1:], 0)) / (2 * gaps.sum())
        value, influence = 0.0, np.zeros(len(risks))
        for share, time, risk in zip(shares, self.times, risks.T, strict=True):
            score = Window(self.follow_up, time).brier(risk, cause)
            value, influence = value + share * score.value, influence + share * score.influence
        return Score(value, influence)

    def _calibration(self, risk: NDArray, cause: int) -> Iterator[dict[str, float]]:
        """Censoring is estimated within each group, which gives its Aalen-Johansen estimate."""
        count = min(self.groups, len(risk))
        group = np.searchsorted(np.quantile(risk, np.arange(1, count) / count), risk)
        for number, label in enumerate(np.unique(group), start=1):
            members = np.flatnonzero(group == label)
            window = Window(self.follow_up.take(members), self.times[-1])
            cases, bounds = window.cases(cause), np.full(3, np.nan)
            if window.covered:
                bounds = _wilson(window.mean(cases), int((~window.censored).sum()))
            yield {
                "group": number,
                "subjects": len(members),
                "events": int(cases.sum()),
                "predicted": risk[members].mean(),
                **dict(zip(("observed", "lower", "upper"), bounds, strict=True)),
            }


def _interval(metric: str, score: Score) -> dict[str, float]:
    """A normal interval on the log scale for a ratio, and otherwise on the logit scale."""
    value, se = score.value, score.se if score.se > 1e-12 else np.nan
    reach = np.array([-_REACH, _REACH]) * se
    with np.errstate(all="ignore"):
        if metric == "observed_over_expected":
            lower, upper = value * np.exp(reach / value)
        else:
            lower, upper = special.expit(special.logit(value) + reach / (value * (1 - value)))
    return {"estimate": value, "sd": se, "lower": lower, "upper": upper}


def _wilson(score: Score, known: int) -> NDArray:
    """A proportion and Wilson's interval, for the sample size that has its standard error."""
    p = min(score.value, 1.0)
    k = _REACH**2 * (score.se**2 / (p * (1 - p)) if score.se > 1e-12 else 1 / known)
    reach = np.sqrt(k * p * (1 - p) + k**2 / 4)
    return np.clip([p, (p + k / 2 - reach) / (1 + k), (p + k / 2 + reach) / (1 + k)], 0, 1)

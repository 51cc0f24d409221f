"""Scores of predicted risks, weighted by the inverse chance of escaping censoring.

Each score is a smooth function of the subjects' weights. Its standard error comes from each
subject's influence on it, directly and through the estimated censoring curve.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from jm_bayes.posterior.nonparametric import reverse_kaplan_meier
from jm_bayes.tables import FollowUp


class Score(NamedTuple):
    """An estimate, and how far each subject moves it."""

    value: float
    influence: NDArray

    @property
    def se(self) -> float:
        """The standard error."""
        return float(np.sqrt(self.influence @ self.influence))


@dataclass(frozen=True)
class Window:
    """What became of those at risk at a landmark, up to and including a horizon.

    Whoever is censored at the horizon is known to have had no event in the window. At an earlier
    tie, events come before censoring.
    """

    follow_up: FollowUp
    horizon: float

    def cases(self, cause: int) -> NDArray[np.bool_]:
        """Who had an event of this cause."""
        return (self.follow_up.cause == cause) & (self.follow_up.end <= self.horizon)

    @cached_property
    def censored(self) -> NDArray[np.bool_]:
        """Whose state at the horizon is unknown."""
        return (self.follow_up.cause < 0) & (self.follow_up.end < self.horizon)

    @property
    def covered(self) -> bool:
        """Whether those with a known state can stand for those censored."""
        return bool(np.isclose(self._weights.sum(), 1.0, rtol=0, atol=1e-9))

    def mean(self, values: NDArray) -> Score:
        """The mean of something that is known for those not censored."""
        parts = self._weights * values
        return Score(float(parts.sum()), self._influence(parts) - parts.mean())

    def brier(self, risk: NDArray, cause: int) -> Score:
        """The mean squared error of risks."""
        return self.mean((self.cases(cause) - risk) ** 2)

    def auc(self, risk: NDArray, cause: int) -> Score:
        """The chance that a case has a higher risk than anyone else. A tie counts as half."""
        cases = self._weights * self.cases(cause)
        controls = self._weights - cases
        if not cases.any() or not controls.any():
            return Score(np.nan, np.full(len(risk), np.nan))
        cases, controls = cases / cases.sum(), controls / controls.sum()
        rank = np.unique(risk, return_inverse=True)[1]

        def share_below(weights: NDArray) -> NDArray:
            tied = np.bincount(rank, weights)
            return (tied.cumsum() - tied / 2)[rank]

        beats, loses = share_below(controls), 1 - share_below(cases)
        value = float(cases @ beats)
        return Score(value, self._influence(cases * (beats - value) + controls * (loses - value)))

    @cached_property
    def _seen(self) -> NDArray:
        return np.minimum(self.follow_up.end, self.horizon)

    @cached_property
    def _weights(self) -> NDArray:
        uncensored = reverse_kaplan_meier(self.follow_up)(self._seen, before=True)
        return ~self.censored / uncensored / len(uncensored)

    def _influence(self, parts: NDArray) -> NDArray:
        """From the derivatives in the log weights, to those in each subject's presence."""
        rank = np.unique(self._seen, return_inverse=True)[1]
        lost = np.bincount(rank, self.censored)
        stay = np.maximum(len(rank) - np.bincount(rank).cumsum(), 1)
        # Whoever is censored hands their weight on, in equal shares, to those who stay.
        share = (parts.sum() - np.bincount(rank, parts).cumsum()) / stay
        handed = share * lost / (stay + lost)
        taken = (handed.cumsum() - handed)[rank]
        return parts + self.censored * (share - handed)[rank] - taken

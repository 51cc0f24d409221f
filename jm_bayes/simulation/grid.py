"""Hazards integrated over cells of follow-up, for many draws that each have their own values.

A link to recorded values would need a new table for each draw. Within a cell the value does not
change, so here it is handed to the kernel as one more random effect, and one table serves all.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from jm_bayes.components.links import LINKS
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import LinkEncoding
from jm_bayes.likelihood.hazards import Hazards
from jm_bayes.tables.study import Study

_BLOCK = 2048  # cells in one table


def observed_links(encoding: Encoding, process: int) -> Iterator[tuple[LinkEncoding, NDArray]]:
    """The links that read recorded values, each with its coefficients' positions in theta."""
    for event in encoding.process(process):
        positions = encoding.parameters.find("association", event.name)
        for link in event.links:
            own, positions = np.split(positions, [len(link.terms)])
            if LINKS[link.spec.kind].observed:
                yield link, own


class HazardGrid:
    """One group of competing events over a plan's follow-up, cut at some times and at every break.

    Parameters
    ----------
    cuts
        Shaped (cut, subject) or (cut, 1).

    Attributes
    ----------
    edges
        The cells' ends (edge, subject), from each subject's entry. Spare cells are empty and last.
    """

    def __init__(self, encoding: Encoding, plan: Study, process: int, cuts: NDArray) -> None:
        self._encoding, self._plan, self._process = encoding, plan, process
        self._links = list(observed_links(encoding, process))
        n, follow_up = len(plan), plan.follow_up[process]
        breaks = Hazards(encoding, plan, process).shape(np.arange(n)).breaks
        inner = np.sort(np.vstack([breaks, np.broadcast_to(cuts, (len(cuts), n))]), axis=0)
        inner[1:][inner[1:] == inner[:-1]] = np.inf
        inner = np.where((inner > follow_up.entry) & (inner < follow_up.left), inner, np.inf)
        inner = np.sort(inner, axis=0)[: np.isfinite(inner).sum(axis=0).max()]
        self.edges = np.vstack([follow_up.entry, np.minimum(inner, follow_up.left), follow_up.left])

    def increments(
        self,
        features: NDArray,
        effects: NDArray,
        values: Sequence[NDArray],
        attended: Sequence[NDArray] | None = None,
    ) -> NDArray:
        """Each cause's hazard integrated over each cell, shaped (cause, draw, cell, subject).

        ``effects`` is shaped (draw, effect, subject). ``values`` and ``attended`` hold, for each
        outcome, an array shaped (draw, visit). By default every visit is attended.
        """
        draws, q, n = effects.shape
        start, end = self.edges[:-1].ravel(), self.edges[1:].ravel()
        result = np.zeros((len(self._encoding.process(self._process)), draws, len(start)))
        hazards = Hazards(*self._marked(numbered=False), self._process)
        numbered = self._marked(numbered=True)
        held = {link.outcome: self._held(link.outcome, values, attended) for link, _ in self._links}
        planned = self._encoding.process(self._process)[0].spec.schedule is not None
        used = np.flatnonzero(end > start)
        for first in range(0, len(used), _BLOCK):
            cells = used[first : first + _BLOCK]
            who, middle = cells % n, (start[cells] + end[cells])[None] / 2
            inputs = np.empty((draws, 1, q + len(self._links), len(cells)))
            inputs[:, 0, :q] = effects.take(who, axis=-1)
            for k, (link, _) in enumerate(self._links):
                trajectory = numbered[0].trajectory(link.outcome, numbered[1], who, planned=planned)
                rows = np.asarray(link.rows(trajectory, middle).constant, np.int64)[0]
                inputs[:, 0, q + k] = held[link.outcome][:, rows]
            for cause in range(len(result)):
                quantity = hazards.cumulative(who, start[cells], end[cells], cause)
                terms = quantity.table.terms
                for k, (_, positions) in enumerate(self._links):
                    terms[np.isin(terms[:, 1], positions), 3] = q + k
                result[cause][:, cells] = quantity(features, inputs)[:, 0]
        return result.reshape(len(result), draws, -1, n)

    def _marked(self, *, numbered: bool) -> tuple[Encoding, Study]:
        """The model and plan with each value replaced by 1, or by its row (-1 for none yet)."""
        if not self._links:
            return self._encoding, self._plan
        none = -1.0 if numbered else 1.0
        outcomes = tuple(
            replace(outcome, typical=outcome.typical._replace(recorded_mean=none))
            for outcome in self._encoding.outcomes
        )
        visits = tuple(
            replace(v, value=np.arange(len(v.time), dtype=float) if numbered else v.time * 0 + 1)
            for v in self._plan.outcomes
        )
        return replace(self._encoding, outcomes=outcomes), replace(self._plan, outcomes=visits)

    def _held(
        self, outcome: int, values: Sequence[NDArray], attended: Sequence[NDArray] | None
    ) -> NDArray:
        """The value in force after each visit, and last the one before any."""
        mean = self._encoding.outcomes[outcome].typical.recorded_mean
        held = np.pad(values[outcome], ((0, 0), (0, 1)), constant_values=mean)
        if attended is not None:
            subject = self._plan.outcomes[outcome].subject
            rows = np.where(attended[outcome], np.arange(len(subject)), -1)
            rows = np.maximum.accumulate(rows, axis=1)
            rows[rows < np.searchsorted(subject, subject)] = -1
            held[:, :-1] = np.take_along_axis(held, rows, axis=1)
        return held

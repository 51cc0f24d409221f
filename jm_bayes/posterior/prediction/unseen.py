"""Measurements after the landmark, for hazards that read the last recorded value.

The log hazard is linear in that value. So the hazard with simulated values is the hazard with the
value at the landmark held, times a factor that is constant between visits.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.components.links import LINKS
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.event import EventEncoding, LinkEncoding
from jm_bayes.errors import InputError
from jm_bayes.posterior.population import as_times
from jm_bayes.posterior.prediction.outcomes import Rows
from jm_bayes.tables import Study


class _Reader(NamedTuple):
    """A link that reads recorded values."""

    event: EventEncoding
    link: LinkEncoding


@dataclass(frozen=True)
class Unseen:
    """The visits to come, and the links that will read them."""

    encoding: Encoding
    readers: tuple[_Reader, ...]
    times: NDArray

    @property
    def breaks(self) -> NDArray:
        """When a hazard jumps."""
        return np.concatenate([self.times + link.spec.lag for _, link in self.readers])


def unseen_visits(
    encoding: Encoding, process: int, visit_times: ArrayLike | None, landmark: float, end: float
) -> Unseen | None:
    """The visits between the landmark and the end that must be simulated, if there are any."""
    events = encoding.process(process)
    readers = tuple(
        _Reader(event, link)
        for event in events
        for link in event.links
        if LINKS[link.spec.kind].observed
    )
    if not readers:
        if visit_times is not None:
            raise InputError("'visit_times' applies only to a hazard with a last_observed link.")
        return None
    planned = events[0].spec.schedule if visit_times is None else visit_times
    if planned is None:
        raise InputError(
            f"The link {readers[0].link.label} reads measurements that are still to come. Give "
            "their times as 'visit_times', or the landmark alone if there will be no more."
        )
    times = np.sort(as_times(planned, "visit_times")) if np.size(planned) else np.empty(0)
    times = times[(times > landmark) & (times < end)]
    return Unseen(encoding, readers, times) if len(times) else None


class Factors:
    """What simulated measurements multiply some subjects' hazards by, in each step of time."""

    def __init__(self, unseen: Unseen, study: Study, cuts: NDArray, seed: int) -> None:
        self._unseen, self._seed = unseen, seed
        encoding, everyone = unseen.encoding, np.arange(len(study))
        self._middles = (cuts[1:] + cuts[:-1]) / 2
        self._rows = {
            link.outcome: Rows(encoding, link.outcome, study, unseen.times)
            for _, link in unseen.readers
        }
        self._links = []
        for event, link in unseen.readers:
            planned = event.spec.schedule is not None
            trajectory = encoding.trajectory(link.outcome, study, everyone, planned=planned)
            held = link.rows(trajectory, np.repeat(self._middles[:, None], len(study), axis=1))
            keys = [f"{event.name}.association.{term}" for term in link.terms]
            positions = [encoding.parameters.keys.index(key) for key in keys]
            self._links.append((held.constant, positions, link.by.evaluate(study.subjects).T))

    def simulate(self, theta: NDArray, effects: NDArray, chunk: int) -> dict[int, NDArray]:
        """Each outcome's values (draw, point, visit, subject)."""
        return {
            outcome: rows.measure(
                theta, rows.predictor(theta, effects), [self._seed, chunk, outcome]
            )
            for outcome, rows in self._rows.items()
        }

    def log(
        self, theta: NDArray, values: dict[int, NDArray], step: int, cause: int
    ) -> NDArray | float:
        """The log of the factor (draw, point, subject) for one cause in one step."""
        total: NDArray | float = 0.0
        for (event, link), (held, positions, by) in zip(
            self._unseen.readers, self._links, strict=True
        ):
            visit = np.searchsorted(self._unseen.times + link.spec.lag, self._middles[step]) - 1
            if event.cause == cause and visit >= 0 and held is not None:
                change = values[link.outcome][:, :, visit] - held[step]
                total = total + (theta[:, positions] @ by)[:, None] * change
        return total

"""A model and its data, checked and encoded: what every way of fitting starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.coordinates import Coordinates
from jm_bayes.design.design import Design
from jm_bayes.design.encoding import Encoding
from jm_bayes.design.priors import learn_priors
from jm_bayes.design.survival import hazard_table
from jm_bayes.design.variables import Priors
from jm_bayes.likelihood.conditional import conditional
from jm_bayes.likelihood.subject import subject_logp
from jm_bayes.spec import Spec
from jm_bayes.tables.study import Study

# The root mean square error that quadrature over time may leave in a subject's log likelihood,
# for up to this many subjects. With more it shrinks as the posterior SD does.
TIME_TOLERANCE, _SUBJECTS = 1e-3, 1000
_ENOUGH_NODES = 60  # the order stops rising once it is past this


@dataclass(frozen=True)
class Problem:
    """What was learnt from all the data, and the subjects to fit it to."""

    encoding: Encoding
    priors: Priors
    study: Study
    notes: tuple[str, ...] = ()  # if quadrature over time fell short

    @classmethod
    def learn(cls, spec: Spec, study: Study, *, penalised: bool = True) -> Self:
        """Learn encodings and priors. Every remaining fault in the input is found here."""
        encoding = Encoding.learn(spec, study, penalised=penalised)
        return cls(encoding, learn_priors(encoding, study), study)

    @cached_property
    def coordinates(self) -> Coordinates:
        """The population parameters as an unconstrained vector."""
        return Coordinates(self.encoding, self.priors)

    @cached_property
    def design(self) -> Design:
        """The arrays of all subjects."""
        return Design.build(self.encoding, self.study)

    def sample(self) -> Self:
        """The problem itself, or for a large study, that of evenly spaced subjects."""
        if (n := len(self.study)) <= _SUBJECTS:
            return self
        return replace(self, study=self.study.take(np.arange(0, n, n // _SUBJECTS)))

    def accurate(self, features: NDArray, tolerance: float = TIME_TOLERANCE) -> Self:
        """The problem with quadrature over time fine enough at features shaped (1, feature)."""
        n, sample = len(self.study), self.sample()
        study, design = sample.study, sample.design
        if design.hazard is None:
            return self
        encoding, table, effects = self.encoding, design.hazard, None
        everyone, follow_up = np.arange(len(study)), dict(enumerate(study.follow_up))
        while True:
            finer = hazard_table(encoding.refined(), study, everyone, follow_up)
            if len(finer.segments) == len(table.segments):
                return self
            effects = conditional(features, design).mode[:, None] if effects is None else effects
            coarse, fine = (subject_logp(features, effects, [part]) for part in (table, finer))
            error = np.sqrt(np.mean((fine - coarse) ** 2) * max(n / _SUBJECTS, 1))
            if error < tolerance or encoding.order >= _ENOUGH_NODES:
                break
            encoding, table = encoding.refined(), finer
        if not error < TIME_TOLERANCE:
            note = (
                f"The integral of the hazard is uncertain by {error:.2g} in a subject's log "
                "likelihood, so estimates may be biased. Use a smoother baseline or link."
            )
            return replace(self, encoding=encoding, notes=(note,))
        return self if encoding is self.encoding else replace(self, encoding=encoding, notes=())

"""The arrays of a model for one set of subjects."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.encoding import Encoding
from jm_bayes.design.longitudinal import gaussian_table, visits_table
from jm_bayes.design.survival import hazard_table
from jm_bayes.kernels import gaussian, hazard, law, visits
from jm_bayes.tables.study import Study, rows_of

type Part = law.Data | gaussian.Data | visits.Data | hazard.Data


@dataclass(frozen=True)
class Design:
    """The parts of each subject's joint log density. A part that the data lack is ``None``."""

    n_subjects: int
    law: law.Data
    gaussian: gaussian.Data | None
    visits: visits.Data | None
    hazard: hazard.Data | None

    @classmethod
    def build(cls, encoding: Encoding, study: Study) -> Self:
        """Encode any subjects as the training data were. Without follow-up there is no hazard."""
        blocks, df = encoding.blocks, encoding.parameters.find("random_df")
        member = (blocks == np.unique(blocks)[:, None]).astype(np.int64)
        follow_up, everyone = dict(enumerate(study.follow_up)), np.arange(len(study))
        return cls(
            len(study),
            law.Data(member, np.array([df[0] if len(df) else -1])),
            gaussian_table(encoding, study),
            visits_table(encoding, study),
            hazard_table(encoding, study, everyone, follow_up) if follow_up else None,
        )

    @property
    def n_effects(self) -> int:
        """The number of random effects of a subject."""
        return self.law.member.shape[1]

    @property
    def outcome_parts(self) -> list[Part]:
        """The parts that are the outcomes given the effects."""
        return [part for part in (self.gaussian, self.visits) if part is not None]

    @property
    def parts(self) -> list[Part]:
        """Every part: the law of the effects, the outcomes and the events."""
        return [self.law, *self.outcome_parts, *([] if self.hazard is None else [self.hazard])]

    @property
    def conjugate(self) -> bool:
        """Whether each subject's effects are exactly normal given their data."""
        unlinked = self.hazard is None or (self.hazard.terms[:, 3] < 0).all()
        return bool(unlinked and self.visits is None and self.law.df[0] < 0)

    def without_events(self) -> Self:
        """The outcomes and the law of the effects alone."""
        return replace(self, hazard=None)

    def take(self, subjects: NDArray) -> Self:
        """The subjects at the given positions, which may repeat."""
        taken = replace(self, n_subjects=len(subjects))
        if (g := self.gaussian) is not None:
            taken = replace(taken, gaussian=g._replace(values=g.values.take(subjects, 1)))
        if (h := self.hazard) is not None:
            values, widths, causes = (a.take(subjects, 1) for a in (h.values, h.widths, h.causes))
            taken = replace(taken, hazard=h._replace(values=values, widths=widths, causes=causes))
        if (v := self.visits) is not None:
            found = [rows_of(v.subject[start:end], subjects) for start, end, _ in v.outcomes]
            rows = np.concatenate([f[0] + s for f, s in zip(found, v.outcomes[:, 0], strict=True)])
            ends = np.cumsum([0] + [len(owner) for _, owner in found])
            taken = replace(
                taken,
                visits=visits.Data(
                    v.terms,
                    v.values.take(rows, 1),
                    np.column_stack([ends[:-1], ends[1:], v.outcomes[:, 2]]),
                    np.concatenate([owner for _, owner in found]),
                    v.observed.take(rows, 1),
                ),
            )
        return taken

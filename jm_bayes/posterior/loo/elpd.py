"""The result of leaving out each subject. Importing this module imports ArviZ."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from numpy.typing import NDArray

from jm_bayes.errors import first_few
from jm_bayes.posterior.loo.pointwise import good_k
from jm_bayes.posterior.printing import text_table

_WORST_INTEGRAL = 0.05  # in one subject's log likelihood


@dataclass(kw_only=True, repr=False)
class SubjectLOO(ELPDDataLOO):
    """ArviZ's result for leave-one-out, where the unit left out is a whole subject.

    Attributes
    ----------
    by_subject
        Indexed by subject: ``elpd``, which is ``outcome`` plus ``event``; ``p``; ``mcse``, the
        Monte Carlo error of ``elpd``; ``integral_error``; ``pareto_k`` before any refit; and
        whether the subject was ``refitted``.
    """

    by_subject: pd.DataFrame

    @classmethod
    def of(cls, table: pd.DataFrame, draws: int) -> Self:
        """Total a table shaped like ``by_subject``."""

        def labelled(values: pd.Series) -> xr.DataArray:
            return xr.DataArray(values.to_numpy(), {"subject": table.index.to_numpy()}, "subject")

        # As in ArviZ's reloo, a refitted subject's k becomes 0.
        k = table["pareto_k"].mask(table["refitted"], 0.0)
        return cls(
            elpd=float(table["elpd"].sum()),
            se=standard_error(table["elpd"]),
            p=float(table["p"].sum()),
            n_samples=draws,
            n_data_points=len(table),
            scale="log",
            warning=bool((k > good_k(draws)).any()),
            good_k=good_k(draws),
            elpd_i=labelled(table["elpd"]),
            pareto_k=labelled(k),
            p_loo_i=labelled(table["p"]),
            influence_pareto_k=labelled(table["pareto_k"]),
            by_subject=table,
        )

    @property
    def parts(self) -> pd.DataFrame:
        """The ``elpd`` and ``se`` of the outcomes, of the events given them, and of their total."""
        table = self.by_subject[["outcome", "event", "elpd"]].rename(columns={"elpd": "total"})
        parts = pd.DataFrame({"elpd": table.sum(), "se": table.apply(standard_error)})
        return parts.rename_axis("part")

    @property
    def high_k(self) -> list:
        """The ids of the subjects whose estimates cannot be trusted, worst first."""
        k = self.pareto_k.to_series()
        return k[k > self.good_k].sort_values(ascending=False, kind="stable").index.tolist()

    @property
    def faults(self) -> list[str]:
        """A sentence for each reason to doubt the result, with its remedy."""
        faults, error = [], self.by_subject["integral_error"]
        if high := self.high_k:
            faults.append(
                f"Pareto k is above {self.good_k:.2f} for {len(high)} of {len(error)} subjects "
                f"({first_few(high, 10)}), so their elpd is unreliable. Use refit to fit without "
                "each of them."
            )
        if (rough := error > _WORST_INTEGRAL).any():
            faults.append(
                f"The integral over the effects is uncertain by up to {error.max():.2g} for "
                f"subjects {first_few(error.index[rough])}. Fewer random effects would mend it."
            )
        return faults

    def _header(self) -> str:
        refitted = self.by_subject["refitted"].sum()
        return (
            f"Each of {self.n_data_points:,} subjects left out in turn, from {self.n_samples:,} "
            f"draws{f' and {refitted} exact refits' if refitted else ''}."
        )

    def _footer(self) -> str:
        return "\n".join([super()._footer(), text_table(self.parts.reset_index()), *self.faults])


def standard_error(values: pd.Series | NDArray) -> float:
    """The standard error of a sum over subjects."""
    return float(np.sqrt(len(values) * np.var(np.asarray(values), ddof=1)))

"""Seven checks of a fit, in one short table."""

import textwrap
from dataclasses import dataclass

import pandas as pd

from jm_bayes.posterior.diagnostics.associations import check_associations
from jm_bayes.posterior.diagnostics.chains import check_convergence
from jm_bayes.posterior.diagnostics.hazards import check_hazards
from jm_bayes.posterior.diagnostics.influence import check_influence
from jm_bayes.posterior.diagnostics.pivots import Pivots
from jm_bayes.posterior.diagnostics.shape import check_shape
from jm_bayes.posterior.diagnostics.slopes import check_slopes
from jm_bayes.posterior.diagnostics.trajectory import check_trajectory
from jm_bayes.posterior.printing import rounded, text_table
from jm_bayes.results.record import Record
from jm_bayes.simulation.arguments import read_count

_WIDTH = 60  # of a verdict in a terminal


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis:
    """The result of ``diagnose``. ``plots.diagnosis`` draws it.

    Attributes
    ----------
    table
        ``check, status, p_value, verdict``. The status is ``ok``, ``warning`` or
        ``not applicable``. The p-value allows for the number of tests within its check.
    details
        For each check that has any, the numbers behind its verdict and its plot.
    notes
        What to know when reading the table.
    """

    table: pd.DataFrame
    details: dict[str, pd.DataFrame]
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        wrapped = self.table["verdict"].map(lambda verdict: textwrap.wrap(verdict, _WIDTH))
        lines = self._shown().assign(verdict=wrapped).explode("verdict")
        lines.loc[lines.index.duplicated(), ["check", "status", "p"]] = ""
        return "\n".join([text_table(lines), *self.notes])

    def _repr_html_(self) -> str:
        table = rounded(self._shown()).to_html(index=False, border=0, justify="left")
        table = table.replace("<td>", '<td style="text-align: left">')
        table = table.replace(">warning</td>", "><b>warning</b></td>")
        return table + "".join(f"<p>{note}</p>" for note in self.notes)

    def _shown(self) -> pd.DataFrame:
        p = [
            "" if pd.isna(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
            for p in self.table["p_value"]
        ]
        return self.table.assign(p=p)[["check", "status", "p", "verdict"]]


def diagnose(record: Record, *, seed: int = 0, cores: int | None = None) -> Diagnosis:
    """Check a fit in seven ways, and give a verdict in words on each.

    The checks are ``convergence``; ``trajectory``, for a curve or a subgroup that the mean
    misses; ``slopes``, for whether the repeated measures support slope variation; ``associations``
    that the data barely move from their priors; implausible subject ``hazards``; ``influence`` of
    single subjects; and the ``shape`` of the effects and residuals. Tests warn at the 1% level.

    Parameters
    ----------
    seed
        For randomising the residuals, and for drawing effects that the fit does not hold.
    cores
        The default is all of them.

    Returns
    -------
    Diagnosis
        It prints as a table. ``table`` is that as a DataFrame, and ``details`` has the numbers.
    """
    seed = read_count(seed, "seed", 0)
    cores = None if cores is None else read_count(cores, "cores", 1)
    pivots = Pivots.of(record, seed)
    findings = {
        "convergence": check_convergence(record),
        "trajectory": check_trajectory(record, pivots),
        "slopes": check_slopes(record, pivots),
        "associations": check_associations(record),
        "hazards": check_hazards(record, seed),
        "influence": check_influence(record, seed, cores),
        "shape": check_shape(record, pivots, seed),
    }
    rows = [(name, f.status, f.p_value, f.verdict) for name, f in findings.items()]
    sampled = (
        f"Trajectory, slopes and shape use {len(pivots.subjects):,} subjects, drawn at random."
    )
    return Diagnosis(
        pd.DataFrame(rows, columns=["check", "status", "p_value", "verdict"]),
        {name: f.details for name, f in findings.items() if f.details is not None},
        (sampled,) * (len(pivots.subjects) < len(record.study)),
    )

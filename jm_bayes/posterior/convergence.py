"""Whether the chains can be trusted, and what to do if not."""

import numpy as np
import pandas as pd

from jm_bayes.errors import first_few
from jm_bayes.results.record import Record

HIGHEST_R_HAT = 1.01
LOWEST_ESS = 400


def mixed_badly(summary: pd.DataFrame) -> bool:
    """Whether R-hat or the effective sample size fails its check."""
    ess = summary[["ess_bulk", "ess_tail"]].min(axis=None)
    return bool(summary["r_hat"].max() > HIGHEST_R_HAT or ess < LOWEST_ESS)  # type: ignore[operator]


def convergence_faults(record: Record, summary: pd.DataFrame) -> list[str]:
    """A sentence for each failed check, with its remedy."""
    if record.method not in ("nuts", "external"):
        return []
    keys, faults = np.array(record.parameters.keys), []
    r_hat, ess = summary["r_hat"], summary[["ess_bulk", "ess_tail"]].min(axis=1)
    if r_hat.isna().all():
        faults.append("Convergence cannot be checked. Run at least 2 chains, with more draws.")
    elif r_hat.max() > HIGHEST_R_HAT:
        faults.append(
            f"R-hat is up to {r_hat.max():.3f}, above {HIGHEST_R_HAT}, for "
            f"{first_few(keys[r_hat > HIGHEST_R_HAT], 3)}: the chains disagree. Raise tune and "
            "draws. If it stays, simplify the model or tighten its priors."
        )
    if ess.min() < LOWEST_ESS:
        faults.append(
            f"The effective sample size is as low as {ess.min():.0f}, under {LOWEST_ESS}, for "
            f"{first_few(keys[ess < LOWEST_ESS], 3)}: intervals are imprecise. Raise draws."
        )
    if divergences := int(np.sum(record.statistics.get("diverging", 0))):
        advice = "Raise target_accept towards 0.99. If it stays, drop"
        if record.info.get("target_accept", 0) >= 0.99:
            advice = "Small steps did not cure it. Drop"
        faults.append(
            f"{divergences} of {len(record.flat_theta)} draws diverged, so estimates may be "
            f"biased. {advice} a random effect or a link that the data hardly measure, or "
            "tighten its prior."
        )
    return faults

"""Whether the fit converged."""

from jm_bayes.posterior.convergence import convergence_faults
from jm_bayes.posterior.diagnostics.finding import Finding, judge
from jm_bayes.posterior.summary import summary
from jm_bayes.results.record import Record


def check_convergence(record: Record) -> Finding:
    """The chains' R-hat, ESS and divergences, or what another method noted."""
    if record.method == "given":
        return Finding("not applicable", "The parameters were given, not fitted.")
    if record.method not in ("nuts", "external"):
        return judge(record.notes, "", "The optimiser converged, and noted no fault.", None)
    table = summary(record)
    faults = convergence_faults(record, table)
    details = table[["r_hat"]].assign(
        parameter=record.parameters.keys, ess=table[["ess_bulk", "ess_tail"]].min(axis=1)
    )
    return judge(
        faults,
        "The other checks rest on these draws.",
        f"R-hat is at most {details['r_hat'].max():.3f}, the effective sample size is at least "
        f"{details['ess'].min():,.0f}, and no draw diverged.",
        details[["parameter", "r_hat", "ess"]],
    )

"""Whether the data move each association from its prior."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from jm_bayes.posterior.diagnostics.finding import Finding, judge
from jm_bayes.results.record import Record
from jm_bayes.spec import Prior

# A normal posterior this much narrower than its prior has half of its precision from the data.
WIDEST = 0.5**0.5
_LEVELS = np.array([0.025, 0.5, 0.975])


def free_associations(record: Record) -> dict[int, Prior]:
    """The position in theta, and the prior, of each association that is not fixed."""
    positions = record.parameters.find("association")
    return {v.position: v.prior for v in record.problem.priors.variables if v.position in positions}


def check_associations(record: Record) -> Finding:
    """Compare each association's 95% interval with that of its prior."""
    if not (priors := free_associations(record)):
        return Finding("not applicable", "The model estimates no association.")
    if record.method == "ml":
        return Finding("not applicable", "Maximum likelihood uses no priors.")
    if len(record.flat_theta) == 1:
        return Finding("not applicable", "The fit has only one set of parameters.")
    items = record.parameters.items
    low, middle, high = np.quantile(record.flat_theta[:, list(priors)], _LEVELS, axis=0)
    prior_low, prior_middle, prior_high = np.array([_quantiles(p) for p in priors.values()]).T
    table = pd.DataFrame(
        {
            "association": [f"{items[k].term} in {items[k].submodel}" for k in priors],
            "median": middle,
            "lower": low,
            "upper": high,
            "prior_median": prior_middle,
            "prior_lower": prior_low,
            "prior_upper": prior_high,
            "width_ratio": (high - low) / (prior_high - prior_low),
        }
    )
    # Data that pull hard against a tight prior shift it without narrowing it.
    against = (middle < prior_low) | (middle > prior_high)
    table["flagged"] = table["width_ratio"] > WIDEST
    faults = [
        f"The interval for {name} is {ratio:.0%} as wide as its prior's"
        + (", though the data pull it outside that prior." if pulled else ".")
        for name, ratio, pulled in zip(
            table["association"], table["width_ratio"], against, strict=True
        )
        if ratio > WIDEST
    ]
    return judge(
        faults,
        "The prior says more than the data, so refit under another to see what depends on it.",
        f"The data narrow each association's interval to {table['width_ratio'].max():.0%} of its "
        "prior's or less.",
        table,
    )


def _quantiles(prior: Prior) -> NDArray:
    from scipy import stats

    given = prior.arguments
    if prior.dist in ("gamma", "exponential"):
        rate = given.get("beta") or given["lam"]
        return stats.gamma.ppf(_LEVELS, given.get("alpha", 1.0)) / rate
    levels = (1 + _LEVELS) / 2 if prior.dist.startswith("half") else _LEVELS
    values = given.get("mu", 0.0) + given["sigma"] * stats.t.ppf(levels, given.get("nu", np.inf))
    return np.exp(values) if prior.dist == "lognormal" else values

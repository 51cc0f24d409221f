"""Each family's maximum log likelihood, against PyMC's density integrated on a dense grid."""

import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

from validation._slow import simulate
from validation.recovery import FAMILIES, scenario

SUBJECTS, VISITS, WITHIN = 150, range(5), 0.02
_GRID = np.linspace(-8, 8, 801)  # in SDs of the random intercept


def distribution(family: str, eta: np.ndarray, visits: pd.DataFrame, own: dict[str, float]):
    """PyMC's law of each measurement, under the options that the recovery study gives a family."""
    options, p, sd = FAMILIES[family][0], special.expit(eta), own.get("sd")
    match family:
        case "gaussian":
            return pm.Normal.dist(eta, sd)
        case "student_t":
            sd = sd * own["sd_ratio(arm[b])"] ** (visits["arm"] == "b").to_numpy()
            return pm.StudentT.dist(own["df"], mu=eta, sigma=sd * np.sqrt(1 - 2 / own["df"]))
        case "censored_gaussian":
            return pm.Censored.dist(pm.Normal.dist(eta, sd), options["lower"], options["upper"])
        case "bernoulli":
            return pm.Bernoulli.dist(logit_p=eta)
        case "binomial":
            return pm.Binomial.dist(options["trials"], logit_p=eta)
        case "poisson":
            return pm.Poisson.dist(np.exp(eta) * (1 + visits["t"].to_numpy() / 3))
        case "negative_binomial":
            return pm.NegativeBinomial.dist(mu=np.exp(eta), alpha=own["size"])
        case "gamma":
            return pm.Gamma.dist(own["shape"], own["shape"] / np.exp(eta))
        case "beta":
            return pm.Beta.dist(mu=p, nu=own["precision"])
    return pm.OrderedLogistic.dist(eta, np.array([v for k, v in own.items() if "cut" in k]))


def logliks(family: str, seed: int) -> dict[str, float]:
    """Fit a random-intercept model, and work out its log likelihood again."""
    joint, truth = scenario(family, "value", "constant", "normal")
    visits, subjects = simulate(joint, truth, SUBJECTS, VISITS, np.random.default_rng(seed))
    visits = visits.assign(arm=visits["id"].map(subjects.set_index("id")["arm"]))
    model = joint.replace(outcomes=joint.outcomes[0].replace(random="1"), events=[])
    fit = model.fit(visits, method="ml", seed=seed, progress=False)
    table = fit.summary()
    random = table["block"] == "random_sd"
    own = dict(table.loc[~random, ["term", "estimate"]].to_numpy())
    slope = own["t"] + own["t:arm[b]"] * (visits["arm"] == "b")
    eta = own.get("Intercept", 0) + (slope * visits["t"]).to_numpy()
    eta = eta + table.loc[random, "estimate"].item() * _GRID[:, None]
    each = pm.logp(distribution(family, eta, visits, own), visits["y"].to_numpy()).eval()
    by_subject = pd.DataFrame(each.T).groupby(visits["id"].to_numpy()).sum()
    weights = stats.norm.pdf(_GRID) * (_GRID[1] - _GRID[0])
    return {"ours": fit.loglik, "pymc": special.logsumexp(by_subject, axis=1, b=weights).sum()}


def main() -> None:
    table = pd.DataFrame({name: logliks(name, seed) for seed, name in enumerate(FAMILIES)}).T
    table["difference"] = table["ours"] - table["pymc"]
    print(table.round(4).to_string())
    if not (table["difference"].abs() < WITHIN).all():
        raise SystemExit(1)

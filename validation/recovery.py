"""Each family, link and baseline recovers the parameters of a trial that the slow version drew."""

import warnings

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.errors import ConvergenceWarning
from jm_bayes.workflows.executor import run_tasks
from validation._slow import simulate

SUBJECTS, VISITS, KNOTS = 600, range(7), (2.0, 4.0)
# A right posterior is this many SDs from one of some 300 true values in 2% of runs.
FURTHEST = 4.0
HIGHEST_R_HAT = 1.05
# A fit that learnt nothing would also be close to the truth, in its own SDs.
LEAST_SIGNAL = 2.0

COMMON = {
    "y.fixed.Intercept": 0.5,
    "y.fixed.t": -0.15,
    "y.fixed.t:arm[b]": 0.2,
    "y.random_sd.Intercept": 1.0,
    "y.random_sd.t": 0.3,
    "y.random_corr.Intercept, t": 0.3,
    "event.hazard.arm[b]": -0.4,
}
_SD = {"residual.sd": 0.6}
# Each family's options, and its own parameters.
FAMILIES = {
    "gaussian": ({}, _SD),
    "student_t": ({"residual": "arm"}, _SD | {"residual.sd_ratio(arm[b])": 1.4, "family.df": 5}),
    "censored_gaussian": ({"lower": -0.5, "upper": 2.0}, _SD),
    "bernoulli": ({}, {}),
    "binomial": ({"trials": 6}, {}),
    "poisson": ({"offset": "log(1 + t / 3)"}, {}),
    "negative_binomial": ({}, {"family.size": 3}),
    "gamma": ({}, {"family.shape": 4}),
    "beta": ({}, {"family.precision": 15}),
    "ordinal": ({}, {"family.cut(0|1)": -1, "family.cut(1|2)": 0.2, "family.cut(2|3)": 1.5}),
}
LINKS = {
    "shared_intercept": 0.6,
    "shared_slope": 0.7,
    "shared_rate": 2.0,
    "shared_trajectory": 0.5,
    "value": 0.5,
    "slope": 2.0,
    "area": 0.2,
    "average": 0.6,
    "last_observed": 0.5,
}
BASELINES = {
    "constant": {"rate": 0.1},
    "piecewise": {"rate(0, 2]": 0.07, "rate(2, 4]": 0.14, "rate(4, 6]": 0.1},
    "weibull": {"rate": 0.2, "shape": 0.6},
    "gompertz": {"rate": 0.06, "growth": 0.2},
    "spline": {f"spline[{k}]": v for k, v in enumerate([-3.4, -2.6, -2.1, -2, -2.2, -2.6], 1)},
}
PLAIN = {"family": "gaussian", "link": "value", "baseline": "constant", "effects": "normal"}
CHOICES = {"family": FAMILIES, "link": LINKS, "baseline": BASELINES, "effects": ["student_t"]}


def scenario(family: str, link: str, baseline: str, effects: str) -> tuple[jm.JointModel, dict]:
    """A model with default priors, and its true parameters."""
    options, own = FAMILIES[family]
    truth = COMMON | {f"y.{key}": value for key, value in own.items()}
    truth |= {f"event.baseline.{term}": value for term, value in BASELINES[baseline].items()}
    truth[f"event.association.{link}(y)"] = LINKS[link]
    if family == "ordinal":
        del truth["y.fixed.Intercept"]
    if effects == "student_t":
        truth["y.random_df.df"] = 5
    event = jm.Event(
        time="time",
        status="status",
        codes="event",
        formula="arm",
        links=link,
        baseline=baseline,
        knots=KNOTS if baseline in ("piecewise", "spline") else None,
    )
    outcome = jm.Outcome("y ~ t + t:arm", family=family, **options)
    model = jm.JointModel(subject="id", time="t", outcomes=outcome, events=event, effects=effects)
    return model, truth


def recover(choice: str, option: str, seed: int) -> dict[str, float | str]:
    """Fit one trial of the plain model with one option changed."""
    chosen = PLAIN | {choice: option}
    model, truth = scenario(**chosen)
    tables = simulate(model, truth, SUBJECTS, VISITS, np.random.default_rng(seed))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = model.fit(*tables, chains=2, draws=400, seed=seed, cores=1, progress=False)
    table = fit.summary().set_axis(fit.parameters.keys).loc[list(truth)]
    true, link = pd.Series(truth), f"event.association.{chosen['link']}(y)"
    distance = (table["estimate"] - true).abs() / table["sd"]
    return {
        "true": true[link],
        "estimate": table.loc[link, "estimate"],
        "sd": table.loc[link, "sd"],
        "parameters": len(true),
        "covered": int(true.between(table["lower"], table["upper"]).sum()),
        "furthest": distance.max(),
        "for": distance.idxmax(),
        "r_hat": table["r_hat"].max(),
        "divergent": int(fit.statistics["diverging"].sum()),
    }


def main(executor=None, store=None) -> None:
    options = [(choice, option) for choice, listed in CHOICES.items() for option in listed]
    tasks = {" ".join(pair): (*pair, seed) for seed, pair in enumerate(options)}
    results = run_tasks(recover, tasks, executor=executor, store=store)
    table = pd.DataFrame.from_dict(results, orient="index")
    print(table.round(3).to_string())
    print(f"{table['covered'].sum()} of {table['parameters'].sum()} intervals hold the truth.")
    met = (
        (table["furthest"] < FURTHEST)
        & (table["r_hat"] < HIGHEST_R_HAT)
        & (table["true"] / table["sd"] > LEAST_SIGNAL)
    )
    if not met.all():
        print(f"Missed: {', '.join(table.index[~met])}.")
        raise SystemExit(1)

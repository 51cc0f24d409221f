"""Simulation-based calibration: draw parameters from the prior, simulate a trial, and fit it.

If the posterior is right, the true value's rank among its draws is uniform. The trials come from
the tests' slow version of the model, which shares no code with the likelihood.
"""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import jm_bayes as jm
from jm_bayes.errors import ConvergenceWarning
from jm_bayes.workflows.executor import run_tasks
from validation._slow import simulate

MODELS = {
    "exact": "Shared slope, exact times",
    "dropout": "Shared slope, dropout on a schedule",
    "binary": "Binary outcome, value link",
}
REPLICATES, SUBJECTS, VISITS = 200, 100, range(7)
CHAINS, DRAWS, RANKS, BINS = 2, 500, 100, 10
# The chance that a right posterior fails any one kind of check, over all parameters.
LEVEL = 0.01
MOST_DIVERGENT = 0.001
FIGURE = Path(__file__).parents[1] / "docs" / "calibration.png"


def draw(prior: jm.Prior, rng: np.random.Generator) -> float:
    """One value. An LKJ prior is that of a lone correlation."""
    return {
        "normal": lambda: rng.normal(prior.mu, prior.sigma),
        "lognormal": lambda: rng.lognormal(prior.mu, prior.sigma),
        "half_student_t": lambda: prior.sigma * abs(rng.standard_t(prior.nu)),
        "lkj": lambda: 2 * rng.beta(prior.eta, prior.eta) - 1,
    }[prior.dist]()


def replicate(name: str, number: int) -> pd.DataFrame:
    """A row for each parameter: its true value's rank, and the share of all draws below it."""
    model = jm.JointModel.from_toml(Path(__file__).parent / "models" / f"{name}.toml")
    rng = np.random.default_rng([list(MODELS).index(name), number])
    truth = {key: draw(prior, rng) for key, prior in model.priors.items()}
    tables = simulate(model, truth, SUBJECTS, VISITS, rng)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = model.fit(*tables, chains=CHAINS, draws=DRAWS, seed=number, cores=1, progress=False)
    keys = fit.parameters.keys
    below = fit.parameters.report(fit.flat_theta) < [truth[key] for key in keys]
    thinned = below[np.arange(RANKS - 1) * len(below) // (RANKS - 1)]
    return fit.summary()[["ess_bulk", "r_hat"]].assign(
        model=name,
        replicate=number,
        parameter=keys,
        bin=thinned.sum(axis=0) * BINS // RANKS,
        below=below.mean(axis=0),
        divergent=fit.statistics["diverging"].mean(),
    )


def by_parameter(results: pd.DataFrame) -> pd.DataFrame:
    """The test of uniform ranks, and the coverage of the central intervals."""
    distance = (2 * results["below"] - 1).abs()
    covered = results.assign(cover_50=distance <= 0.5, cover_95=distance <= 0.95)
    return covered.groupby(["model", "parameter"], sort=False).agg(
        p_uniform=("bin", lambda bins: stats.chisquare(np.bincount(bins, minlength=BINS)).pvalue),
        cover_50=("cover_50", "mean"),
        cover_95=("cover_95", "mean"),
    )


def by_model(results: pd.DataFrame) -> pd.DataFrame:
    """How well the chains ran."""
    fits = results.groupby(["model", "replicate"], sort=False).agg(
        divergent=("divergent", "first"), ess=("ess_bulk", "min"), r_hat=("r_hat", "max")
    )
    return fits.groupby("model", sort=False).agg(
        fits=("ess", "size"),
        divergent_draws=("divergent", "mean"),
        divergent_fits=("divergent", np.count_nonzero),
        median_ess=("ess", "median"),
        least_ess=("ess", "min"),
        highest_r_hat=("r_hat", "max"),
    )


def plot(results: pd.DataFrame) -> Figure:
    """A histogram of ranks for each parameter, over the band that holds 99% of uniform bars."""
    figure = Figure(figsize=(11, 9), layout="constrained")
    band = stats.binom.interval(0.99, results["replicate"].nunique(), 1 / BINS)
    for panel, (name, title) in zip(figure.subfigures(len(MODELS)), MODELS.items(), strict=True):
        panel.suptitle(title, fontweight="bold")
        groups = results[results["model"] == name].groupby("parameter", sort=False)["bin"]
        axes = panel.subplots(2, len(groups) // 2, sharey=True)
        for ax, (key, bins) in zip(axes.flat, groups, strict=True):
            ax.axhspan(*band, color="0.88")
            ax.bar(range(BINS), np.bincount(bins, minlength=BINS), width=0.9, color="#0072b2")
            ax.set_title(": ".join(key.split(".", 2)[1:]), fontsize=8)
            ax.set_xticks([])
            ax.spines[["top", "right"]].set_visible(False)
    return figure


def main(executor=None, store=None) -> None:
    tasks = {f"{name}-{k}": (name, k) for k in range(REPLICATES) for name in MODELS}
    results = pd.concat(run_tasks(replicate, tasks, executor=executor, store=store).values())
    parameters, models = by_parameter(results), by_model(results)
    print(parameters.round(3).to_string(), end="\n\n")
    print(models.join(parameters.iloc[:, 1:].groupby("model").mean()).round(5).to_string())
    plot(results).savefig(FIGURE, dpi=90)

    level = LEVEL / len(parameters)
    met = {
        "uniform ranks": parameters["p_uniform"].min() > level,
        "divergences": models["divergent_draws"].max() <= MOST_DIVERGENT,
    }
    for share in (50, 95):
        band = np.array(stats.binom.interval(1 - level, REPLICATES, share / 100)) / REPLICATES
        met[f"{share}% coverage"] = parameters[f"cover_{share}"].between(*band).all()
    if missed := [target for target, passed in met.items() if not passed]:
        print(f"Missed: {', '.join(missed)}.")
        raise SystemExit(1)

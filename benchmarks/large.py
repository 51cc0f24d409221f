"""Time and memory of the large-data fits, on a simulated shared-slope study.

Run as ``python benchmarks/large.py 100000 [--method ml]``. One size a process, so that the peak
memory is that size's own.
"""

import argparse
import resource
import time
from collections.abc import Callable

import numpy as np
import pandas as pd

import jm_bayes as jm

MODEL = jm.JointModel(
    subject="id",
    time="year",
    outcomes=[jm.Outcome("y ~ year + year:treated")],
    events=[jm.Event(name="death", time="years", status="died", formula="treated")],
)
RATE, FOLLOW_UP = 0.06, 10
TRUTH = {
    "y.fixed.Intercept": 0.5,
    "y.fixed.year": 0.15,
    "y.fixed.year:treated": -0.05,
    "y.residual.sd": 0.35,
    "y.random_sd.Intercept": 1.0,
    "y.random_sd.year": 0.18,
    "y.random_corr.Intercept, year": 0.4,
    "death.hazard.treated": -0.3,
    "death.association.shared_intercept(y)": 0.9,
    "death.association.shared_slope(y)": 1.5,
}


def simulate(n: int, seed: int = 0) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Visits and subjects: yearly visits until death, or censoring between 5 and 10 years."""
    level, trend, effect, noise, sd0, sd1, correlation, log_ratio, g0, g1 = TRUTH.values()
    rng = np.random.default_rng(seed)
    treated, (first, second) = rng.integers(2, size=n), rng.standard_normal((2, n))
    b0, b1 = sd0 * first, sd1 * (correlation * first + np.sqrt(1 - correlation**2) * second)
    # The cumulative hazard inverts in closed form. Where it is bounded, death may never come.
    reach = g1 * b1 * rng.standard_exponential(n) / (RATE * np.exp(log_ratio * treated + g0 * b0))
    with np.errstate(invalid="ignore"):
        death = np.where(reach > -1, np.log1p(reach) / (g1 * b1), np.inf)
    years = np.minimum(death, rng.uniform(FOLLOW_UP / 2, FOLLOW_UP, n))
    who, year = np.nonzero(np.arange(FOLLOW_UP) < years[:, None])
    y = rng.normal(level + b0[who] + (trend + effect * treated[who] + b1[who]) * year, noise)
    subjects = {"id": np.arange(n), "years": years, "died": death == years, "treated": treated}
    return pd.DataFrame({"id": who, "year": year, "y": y}), pd.DataFrame(subjects)


def timed[T](name: str, call: Callable[[], T]) -> T:
    """Print a call's time, and the process's peak memory so far."""
    wall, cpu = time.perf_counter(), time.process_time()
    result = call()
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(f"{name}: {wall:.1f} s, {cpu:.1f} CPU s, peak {peak:.2f} GB", flush=True)
    return result


def main() -> None:
    """Fit one study, and print its cost and each estimate's distance from the truth."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("subjects", type=int)
    parser.add_argument("--method", choices=["laplace", "ml"], default="laplace")
    parser.add_argument("--cores", type=int)
    parser.add_argument("--draws", type=int)
    parser.add_argument("--calls", action="store_true", help="also LOO, the check and prediction")
    options = parser.parse_args()
    visits, subjects = simulate(options.subjects)
    print(f"{len(subjects):,} subjects, {len(visits):,} visits, method {options.method}")
    settings = {key: getattr(options, key) for key in ("method", "cores", "draws")}
    fit = timed("fit", lambda: MODEL.fit(visits, subjects, seed=1, progress=False, **settings))
    if options.calls:
        cores = options.cores
        timed("loo", lambda: fit.loo(cores=cores, progress=False))
        timed("check_dropout", lambda: fit.check_dropout(cores=cores))
        timed("predict_survival", lambda: fit.predict_survival(landmark=5, times=8, cores=cores))
    if options.method == "laplace":
        print(f"Pareto k {fit.info['pareto_k']:.2f}, ESS {fit.info['ess']:.0f}")
    table = fit.summary().set_axis(fit.parameters.keys).loc[list(TRUTH), ["estimate", "sd"]]
    table["truth"] = pd.Series(TRUTH)
    print(table.assign(z=(table.estimate - table.truth) / table.sd).round(4).to_string())


if __name__ == "__main__":
    main()

"""The bias of the prediction scores under censoring, and the coverage of their intervals."""

import numpy as np
import pandas as pd

import jm_bayes as jm

TRIALS, SUBJECTS, LANDMARK, HORIZON = 1000, 300, 1.0, 4.0
TIMES = np.linspace(LANDMARK, HORIZON, 4)[1:]


def scores(rng: np.random.Generator, n: int, censoring: float) -> pd.DataFrame:
    """The scores of noisy risks of one cause, in a cohort with a competing one."""
    rate = np.exp(rng.normal(-2.3, 0.9, n))
    latent = rng.exponential(1 / np.array([np.full(n, censoring), rate, np.full(n, 0.05)]))
    guess = rate * np.exp(rng.normal(0, 0.4, n))
    risk = pd.DataFrame(-np.expm1(-np.outer(guess, TIMES - LANDMARK)), columns=TIMES)
    time, status = latent.min(axis=0), latent.argmin(axis=0)
    status[time > HORIZON] = 0
    result = jm.evaluate(risk, time, status, landmark=LANDMARK, horizon=HORIZON, event=1, groups=1)
    observed = result.calibration.rename(columns={"observed": "estimate"}).assign(metric="observed")
    return pd.concat([result.scores, observed]).set_index("metric")[["estimate", "lower", "upper"]]


def main() -> None:
    """Compare censored trials with one very large cohort that has no censoring."""
    rng = np.random.default_rng(1)
    truth = scores(rng, 1_000_000, 1e-12)["estimate"]
    trials = pd.concat([scores(rng, SUBJECTS, 0.12) for _ in range(TRIALS)]).join(
        truth.rename("truth")
    )
    trials["coverage"] = trials["truth"].between(trials["lower"], trials["upper"])
    table = trials.groupby("metric")[["truth", "estimate", "coverage"]].mean()
    print(table.round(4).to_string())
    if not table["coverage"].between(0.925, 0.975).all():
        raise SystemExit(1)

"""One fit by a Python package. Writes its population draws, and prints its times as JSON."""

import json
import sys
import time
from pathlib import Path

import pandas as pd

from benchmarks.works import WORKS, Work

type Result = tuple[pd.DataFrame, dict[str, float]]


def ours(work: Work, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int) -> Result:
    """Our defaults. The fit call includes loading the sampler and the compiled model."""
    import jm_bayes as jm

    outcomes = [
        jm.Outcome(formula, family="bernoulli" if formula.startswith("ascites") else "gaussian")
        for formula in work.formulas
    ]
    hazard = {"baseline": "constant"} if work.shared else {"baseline": "spline", "links": "value"}
    event = jm.Event(time="end", status="event", formula=work.covariate, **hazard)
    model = jm.JointModel(subject="id", time="time", outcomes=outcomes, events=[event])
    began = time.perf_counter()
    fit = model.fit(visits, subjects, seed=seed, progress=False)
    seconds, sampling = time.perf_counter() - began, fit.info["sampling_seconds"]
    draws = pd.DataFrame(fit.parameters.report(fit.flat_theta), columns=fit.parameters.keys)
    if not work.shared:
        draws = draws.drop(columns=draws.filter(like=".baseline.").columns)
    return draws, {"fit_s": seconds, "sampling_s": sampling, "setup_s": seconds - sampling}


def textbook(
    work: Work, visits: pd.DataFrame, subjects: pd.DataFrame, seed: int, centred: bool
) -> Result:
    """PyMC and nutpie at their defaults. The set-up is ``nutpie.compile_pymc_model``."""
    import nutpie

    from benchmarks.textbook import build

    began = time.perf_counter()
    model, names = build(work, visits, subjects, centred=centred)
    built = time.perf_counter()
    compiled = nutpie.compile_pymc_model(model)
    ready = time.perf_counter()
    trace = nutpie.sample(compiled, chains=4, seed=seed, progress_bar=False).posterior
    ended = time.perf_counter()
    columns = [
        pd.DataFrame(trace[name].to_numpy().reshape(4 * trace.sizes["draw"], -1)).add_prefix(name)
        for name in names
    ]
    times = {"fit_s": ended - began, "sampling_s": ended - ready, "setup_s": ready - built}
    return pd.concat(columns, axis=1), times


if __name__ == "__main__":
    tool, work, seed, folder = sys.argv[1], WORKS[sys.argv[2]], int(sys.argv[3]), Path(sys.argv[4])
    visits, subjects = (pd.read_csv(folder / f"{name}.csv") for name in ("visits", "subjects"))
    if tool == "jm_bayes":
        draws, times = ours(work, visits, subjects, seed)
    else:
        draws, times = textbook(work, visits, subjects, seed, tool == "pymc-centred")
    draws.to_csv(folder / "draws.csv", index=False)
    print(json.dumps(times))

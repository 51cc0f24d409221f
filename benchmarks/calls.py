"""The wall time of every public call and command, on PBC and on simulated studies of any size."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

import jm_bayes as jm
from benchmarks.large import simulate
from benchmarks.side_by_side import measure

_MODEL = """
subject = "id"
time = "year"
data = { visits = "visits.csv", subjects = "subjects.csv" }
outcomes = [{ formula = "y ~ year * treated" }]
events = [{ time = "years", status = "died", formula = "treated", terminal = true }]
"""
_LAPLACE_FROM = 10_000


def main(sizes: Sequence[int]) -> None:
    """Print seconds for each size, where 0 stands for PBC."""
    warnings.simplefilter("ignore")
    columns: dict[str, dict[str, float]] = {}
    for size in sizes:
        seconds = columns[f"{size:,}" if size else "PBC"] = {}
        with tempfile.TemporaryDirectory() as folder:
            for name, call in _calls(size, Path(folder)):
                if not size and not name.startswith("jm-bayes"):
                    call()  # fills the caches
                began = time.perf_counter()
                call()
                seconds[name] = time.perf_counter() - began
                print(f"{size} {name}: {seconds[name]:.2f}", file=sys.stderr, flush=True)
    print(pd.DataFrame(columns).round(2).to_string())


def _calls(size: int, folder: Path) -> Iterator[tuple[str, Callable[[], object]]]:
    visits, subjects = simulate(size, seed=1) if size else _pbc()
    visits.to_csv(folder / "visits.csv", index=False)
    subjects.to_csv(folder / "subjects.csv", index=False)
    (folder / "model.toml").write_text(_MODEL)
    model, saved = jm.JointModel.from_toml(folder / "model.toml"), str(folder / "fit.nc")
    method, times, fits = "laplace" if size >= _LAPLACE_FROM else "nuts", [2, 4, 6, 8], []

    yield (
        "fit",
        lambda: fits.append(model.fit(visits, subjects, method=method, seed=1, progress=False)),
    )
    yield "fit, ml", lambda: model.fit(visits, subjects, method="ml", seed=1, progress=False)
    methods = {
        "summary": lambda fit: fit.summary(),
        "save": lambda fit: fit.save(saved),
        "load": lambda fit: jm.load(saved),
        "marginal_survival": lambda fit: fit.marginal_survival(times, by="treated"),
        "restricted_mean": lambda fit: fit.restricted_mean(8, by="treated"),
        "median_survival": lambda fit: fit.median_survival(by="treated"),
        "subject_survival, 10": lambda fit: fit.subject_survival(times, subjects=range(1, 11)),
        "subject_effects": lambda fit: fit.subject_effects(),
        "subject_lines, 10": lambda fit: fit.subject_lines(subjects=range(1, 11)),
        "between_variance": lambda fit: fit.between_variance(),
        "variance_partition": lambda fit: fit.variance_partition(),
        "simulate": lambda fit: fit.simulate(seed=1),
        "prior_predictive": lambda fit: fit.prior_predictive(),
        "check_dropout": lambda fit: fit.check_dropout(),
        "diagnose": lambda fit: fit.diagnose(),
        "loo": lambda fit: fit.loo(progress=False),
        "population_means": lambda fit: fit.population_means(times, by="treated"),
        "contrast": lambda fit: fit.contrast("treated", times),
        "impute, 20": lambda fit: fit.impute(times, imputations=20, seed=1),
        "ancova": lambda fit: fit.ancova("treated", 4, seed=1),
        "predict_survival": lambda fit: fit.predict_survival(landmark=5, times=[6, 8]),
        "predict_trajectory": lambda fit: fit.predict_trajectory(landmark=5, times=[6, 8]),
        "predict_updates, 1": lambda fit: fit.predict_updates(subject=2, horizon=8),
        "evaluate": lambda fit: fit.evaluate(5, 8),
    }
    for name, call in methods.items():
        # A copy of the fit has nothing cached from an earlier call.
        yield name, lambda call=call: call(replace(fits[0]))
    if not size:
        yield "cross_validate", lambda: fits[0].cross_validate(5, 8, progress=False)
        yield "sensitivity", lambda: fits[0].sensitivity("treated", times, progress=False)

    unlinked = model.replace(events=model.events[0].replace(links=[]))
    unlinked.fit(visits, subjects, method=method, progress=False).save(folder / "unlinked.nc")
    commands = {
        "--help": [],
        "fit": [str(folder / "model.toml"), "--method", method, "--seed", "1", "--out", saved],
        "summary": [saved],
        "survival": [saved, "--by", "treated"],
        "check": [saved],
        "predict": [saved, "--landmark", "5", "--times", "8"],
        "evaluate": [saved, "--landmark", "5", "--horizon", "8"],
        "sensitivity": [saved, "--arm", "treated", "--times", "8"],
        "compare": [saved, str(folder / "unlinked.nc")],
        "simulate": [saved, "--out", str(folder / "simulated")],
        "report": [saved, "--out", str(folder / "report.html")],
    }
    for name, rest in commands.items():
        command = [sys.executable, "-m", "jm_bayes", name, *rest]
        yield f"jm-bayes {name}", lambda command=command: measure(command)


def _pbc() -> tuple[pd.DataFrame, pd.DataFrame]:
    visits, subjects = jm.datasets.pbc()
    died, treated = subjects["status"] != "alive", 1 * (subjects["drug"] != "placebo")
    return visits.eval("y = log(bili)"), subjects.assign(died=died, treated=treated)

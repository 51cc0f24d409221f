"""The wall time of every public call and command, on PBC and on simulated studies of any size."""

import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import jm_bayes as jm
from benchmarks.large import MODEL, RATE, TRUTH, simulate
from benchmarks.side_by_side import measure

_MODEL = """
subject = "id"
time = "year"
data = { visits = "visits.csv", subjects = "subjects.csv" }
outcomes = [{ formula = "y ~ year * treated" }]
events = [{ time = "years", status = "died", formula = "treated", terminal = false }]
"""
_LAPLACE_FROM = 10_000
_TIMES, _TEN = [2, 4, 6, 8], range(1, 11)
_QUIET: dict[str, Any] = {"seed": 1, "progress": False}


@dataclass(frozen=True)
class Case:
    """A study, and the results of the calls made on it so far, which later calls take as input."""

    folder: Path
    model: jm.JointModel
    tables: tuple[pd.DataFrame, pd.DataFrame]
    method: str
    results: dict[str, Any]

    def __getitem__(self, name: str) -> Any:
        return self.results[name]

    @property
    def fit(self) -> jm.Fit:
        """A copy of the fit, with nothing cached from an earlier call."""
        return replace(self["fit"])


def _difference(rows: pd.DataFrame) -> tuple[float, float]:
    arms = rows[rows["year"] == _TIMES[0]].groupby("treated")["y"]
    return arms.mean().diff().iloc[-1], (arms.sem() ** 2).sum() ** 0.5


def _unlinked(case: Case, method: str) -> jm.Fit:
    model = case.model.replace(events=case.model.events[0].replace(links=[]))
    return model.fit(*case.tables, method=method, **_QUIET)


def _own_risks(case: Case) -> object:
    subjects = case.tables[1]
    risk = np.random.default_rng(1).random(len(subjects))
    return jm.evaluate(risk, subjects["years"], subjects["died"], landmark=5, horizon=8)


def _stated_study(case: Case) -> object:
    model = MODEL.replace(events=MODEL.events[0].replace(baseline="constant"))
    values, arms = TRUTH | {"death.baseline.rate": RATE}, case.tables[1][["treated"]]
    return jm.simulate(model, values, arms, visit_times=range(10), end=10, seed=1)


def _stated_curves(case: Case) -> object:
    effects = np.random.default_rng(1).normal(0, [1, 0.2], (len(case.tables[1]), 2))
    return jm.survival_curves(_TIMES, effects=effects, association=[1, 1], rate=0.05)


CALLS: dict[str, Callable[[Case], object]] = {
    "fit": lambda c: c.model.fit(*c.tables, method=c.method, **_QUIET),
    "fit, ml": lambda c: c.model.fit(*c.tables, method="ml", **_QUIET),
    "fit, no link": lambda c: _unlinked(c, c.method),
    "fit, no link, ml": lambda c: _unlinked(c, "ml"),
    "at": lambda c: c.model.at(c["fit"].summary(), *c.tables),
    "build": lambda c: c.model.build(*c.tables),
    "from_idata": lambda c: c.model.from_idata(c.fit.idata, *c.tables),
    "model.prior_summary": lambda c: c.model.prior_summary(*c.tables),
    "model.prior_predictive": lambda c: c.model.prior_predictive(*c.tables),
    "summary": lambda c: c.fit.summary(),
    "hazard_ratios": lambda c: c.fit.hazard_ratios(),
    "covariances": lambda c: c.fit.covariances(),
    "prior_summary": lambda c: c.fit.prior_summary(),
    "idata": lambda c: c.fit.idata,
    "save": lambda c: c.fit.save(c.folder / "fit.nc"),
    "load": lambda c: jm.load(c.folder / "fit.nc"),
    "marginal_survival": lambda c: c.fit.marginal_survival(_TIMES, by="treated"),
    "restricted_mean": lambda c: c.fit.restricted_mean(8, by="treated"),
    "median_survival": lambda c: c.fit.median_survival(by="treated"),
    "subject_survival, 10": lambda c: c.fit.subject_survival(_TIMES, subjects=_TEN),
    "subject_effects": lambda c: c.fit.subject_effects(),
    "subject_lines, 10": lambda c: c.fit.subject_lines(subjects=_TEN),
    "between_variance": lambda c: c.fit.between_variance(),
    "variance_partition": lambda c: c.fit.variance_partition(),
    "simulate": lambda c: c.fit.simulate(seed=1),
    "prior_predictive": lambda c: c.fit.prior_predictive(),
    "check_dropout": lambda c: c.fit.check_dropout(),
    "diagnose": lambda c: c.fit.diagnose(),
    "loo": lambda c: c.fit.loo(progress=False),
    "population_means": lambda c: c.fit.population_means(_TIMES, by="treated"),
    "contrast": lambda c: c.fit.contrast("treated", _TIMES),
    "impute, 20": lambda c: c.fit.impute(_TIMES, imputations=20, seed=1),
    "ancova": lambda c: c.fit.ancova("treated", 4, seed=1),
    "tipping_point": lambda c: c.fit.tipping_point("treated", 4, seed=1),
    "sensitivity": lambda c: c.fit.sensitivity("treated", _TIMES, progress=False),
    "predict_survival": lambda c: c.fit.predict_survival(landmark=5, times=[6, 8]),
    "predict_trajectory": lambda c: c.fit.predict_trajectory(landmark=5, times=[6, 8]),
    "predict_updates, 1": lambda c: c.fit.predict_updates(subject=2, horizon=8),
    "evaluate": lambda c: c.fit.evaluate(5, 8),
    "cross_validate": lambda c: c.fit.cross_validate(5, 8, progress=False),
    "jm.compare": lambda c: jm.compare(
        {"linked": c.fit, "unlinked": replace(c["fit, no link"])}, progress=False
    ),
    "jm.likelihood_ratio": lambda c: jm.likelihood_ratio(c["fit, no link, ml"], c["fit, ml"]),
    "jm.simulate": _stated_study,
    "jm.evaluate": _own_risks,
    "jm.pool": lambda c: jm.pool(c["impute, 20"], _difference),
    "jm.summarise": lambda c: jm.summarise(c["marginal_survival"]),
    "jm.survival_curves": _stated_curves,
    "jm.write_report": lambda c: jm.write_report(c.fit, c.folder / "report.html"),
}
PLOTS = {  # each with the call whose result it draws
    "calibration": "evaluate",
    "comparison": "jm.compare",
    "contrasts": "contrast",
    "cumulative_incidence": "fit",
    "diagnosis": "diagnose",
    "dropout_check": "check_dropout",
    "intercepts_and_slopes": "subject_effects",
    "population_means": "population_means",
    "prediction_updates": "predict_updates, 1",
    "prior_check": "prior_predictive",
    "subject_effects": "subject_effects",
    "subject_hazards": "fit",
    "subject_lines": "subject_lines, 10",
    "survival": "fit",
    "tipping_point": "tipping_point",
    "trajectories": "fit",
    "variance": "between_variance",
}
COMMANDS = {
    "--help": "",
    "demo": "--out {folder}/demo",
    "fit": "{folder}/model.toml --method {method} --seed 1 --out {folder}/fit.nc",
    "summary": "{folder}/fit.nc",
    "survival": "{folder}/fit.nc --by treated",
    "check": "{folder}/fit.nc",
    "predict": "{folder}/fit.nc --landmark 5 --times 8",
    "evaluate": "{folder}/fit.nc --landmark 5 --horizon 8",
    "sensitivity": "{folder}/fit.nc --arm treated --times 8",
    "compare": "{folder}/fit.nc {folder}/unlinked.nc",
    "simulate": "{folder}/fit.nc --out {folder}/simulated",
    "report": "{folder}/fit.nc --out {folder}/report.html",
}


def main(sizes: Sequence[int]) -> None:
    """Print seconds for each size, where 0 stands for PBC."""
    warnings.simplefilter("ignore")
    columns: dict[str, dict[str, float]] = {}
    for size in sizes:
        seconds = columns[f"{size:,}" if size else "PBC"] = {}
        with tempfile.TemporaryDirectory() as folder:
            case = _case(size, Path(folder))
            for name, call in _calls(case):
                if size and name == "jm-bayes demo":
                    continue
                if not size and not name.startswith("jm-bayes"):
                    call()  # fills the caches
                began = time.perf_counter()
                case.results[name] = call()
                seconds[name] = time.perf_counter() - began
                print(f"{size} {name}: {seconds[name]:.2f}", file=sys.stderr, flush=True)
    print(pd.DataFrame(columns).round(2).to_string())


def _case(size: int, folder: Path) -> Case:
    visits, subjects = simulate(size, seed=1) if size else _pbc()
    visits.to_csv(folder / "visits.csv", index=False)
    subjects.to_csv(folder / "subjects.csv", index=False)
    (folder / "model.toml").write_text(_MODEL)
    model = jm.JointModel.from_toml(folder / "model.toml")
    method = "laplace" if size >= _LAPLACE_FROM else "nuts"
    return Case(folder, model, (visits, subjects), method, {})


def _calls(case: Case) -> Iterator[tuple[str, Callable[[], object]]]:
    for name, call in CALLS.items():
        yield name, partial(call, case)
    for name in PLOTS:
        yield f"jm.plots.{name}", partial(_draw, case, name)
    case["fit, no link"].save(case.folder / "unlinked.nc")
    for name, rest in COMMANDS.items():
        words = [word.format(folder=case.folder, method=case.method) for word in rest.split()]
        yield f"jm-bayes {name}", partial(measure, [sys.executable, "-m", "jm_bayes", name, *words])


def _draw(case: Case, name: str) -> None:
    from matplotlib import pyplot

    getattr(jm.plots, name)(case.fit if PLOTS[name] == "fit" else case[PLOTS[name]])
    pyplot.savefig(case.folder / "plot.png")
    pyplot.close()


def _pbc() -> tuple[pd.DataFrame, pd.DataFrame]:
    visits, subjects = jm.datasets.pbc()
    died, treated = subjects["status"] != "alive", 1 * (subjects["drug"] != "placebo")
    return visits.eval("y = log(bili)"), subjects.assign(died=died, treated=treated)

"""Our posteriors against those of other programs, on published data, with default settings."""

import os
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import jm_bayes as jm
from jm_bayes.errors import ConvergenceWarning
from jm_bayes.workflows.executor import run_tasks

# In posterior SDs. joineR leaves the baseline unspecified, so its figures are a looser target.
CLOSE, LOOSE = 0.3, 1.0
SD_WITHIN = 0.15
HIGHEST_R_HAT, LOWEST_ESS = 1.01, 400


class Comparison(NamedTuple):
    """A model, its file of visits, and the other program's estimates with their SDs."""

    file: str
    model: jm.JointModel
    source: str
    theirs: dict[str, tuple[float, float]]
    within: float = CLOSE


def _pbc(outcomes: list[jm.Outcome], *events: dict) -> jm.JointModel:
    either = {"time": "years", "status": "status", "codes": ["dead", "transplanted"]}
    stated = [jm.Event(**either | event) for event in events]
    return jm.JointModel(subject="id", time="year", outcomes=outcomes, events=stated)


def _bili(fixed: str, random: str = "year") -> jm.Outcome:
    return jm.Outcome(f"log(serBilir) ~ {fixed}", random=random, name="bili")


_SPLINE = {"baseline": "spline", "links": "value", "formula": "relevel(sex, ref='male')"}
_CAUSE = _SPLINE | {"formula": "age + drug"}
_SEX = 'event.hazard.relevel(sex, ref="male")[female]'


def _competing(transplant_baseline: str) -> jm.JointModel:
    return _pbc(
        [_bili("poly(year, 2) * drug", "poly(year, 2)"), jm.Outcome("prothrombin ~ year * drug")],
        _CAUSE | {"name": "transplant", "codes": "transplanted", "baseline": transplant_baseline},
        _CAUSE | {"name": "death", "codes": "dead"},
    )


COMPARISONS = {
    "PBC, shared slope, constant": Comparison(
        "pbc2",
        _pbc([_bili("year")], {"formula": "drug", "baseline": "constant"}),
        "maximum likelihood",
        {
            "bili.fixed.Intercept": (0.42653, 0.05994),
            "bili.fixed.year": (0.14921, 0.01155),
            "event.hazard.drug[placebo]": (-0.0179, 0.1648),
            "event.association.shared_intercept(bili)": (0.91627, 0.09148),
            "event.association.shared_slope(bili)": (1.56038, 0.1661),
        },
    ),
    "AIDS, shared slope, constant": Comparison(
        "aids",
        jm.JointModel(
            subject="patient",
            time="obstime",
            outcomes=jm.Outcome("CD4 ~ obstime + obstime:drug"),
            events=jm.Event(time="Time", status="death", formula="drug", baseline="constant"),
        ),
        "maximum likelihood",
        {
            "CD4.fixed.Intercept": (7.2554, 0.2210),
            "CD4.fixed.obstime": (-0.20062, 0.02118),
            "CD4.fixed.obstime:drug[ddI]": (0.00641, 0.0291),
            "event.hazard.drug[ddI]": (0.29863, 0.18895),
            "event.association.shared_intercept(CD4)": (-0.28644, 0.03854),
            "event.association.shared_slope(CD4)": (-0.8227, 0.1757),
        },
    ),
    "PBC, shared slope": Comparison(
        "pbc2",
        _pbc([_bili("year")], {"formula": "drug"}),
        "joineR",
        {
            "bili.fixed.Intercept": (0.4873, np.nan),
            "bili.fixed.year": (0.1909, np.nan),
            "event.association.shared_intercept(bili)": (1.168, np.nan),
            "event.association.shared_slope(bili)": (1.369, np.nan),
        },
        LOOSE,
    ),
    "PBC, value": Comparison(
        "pbc2",
        _pbc([_bili("year * sex")], _SPLINE),
        "JMbayes2",
        {"event.association.value(bili)": (1.2433, 0.0847), _SEX: (-0.1581, 0.2717)},
    ),
    "PBC, value and slope": Comparison(
        "pbc2",
        _pbc([_bili("ns(year, 2)", "ns(year, 2)")], _SPLINE | {"links": ["value", "slope"]}),
        "JMbayes2",
        {
            "event.association.value(bili)": (1.2224, 0.1054),
            "event.association.slope(bili)": (2.9624, 0.6749),
        },
    ),
    "PBC, competing risks": Comparison(
        "pbc2",
        _competing("weibull"),
        "JMbayes2",
        {
            "transplant.association.value(bili)": (1.0609, 0.2247),
            "death.association.value(bili)": (1.4634, 0.1209),
            "transplant.association.value(prothrombin)": (-0.0191, 0.1660),
            "death.association.value(prothrombin)": (0.1524, 0.0459),
        },
    ),
    "PBC, competing risks, splines": Comparison(
        "pbc2",
        _competing("spline"),
        "JMbayes2, run for 3 chains of 15,000",
        {
            "transplant.association.value(bili)": (1.0155, 0.2111),
            "death.association.value(bili)": (1.4528, 0.1197),
            "transplant.association.value(prothrombin)": (0.1618, 0.1371),
            "death.association.value(prothrombin)": (0.1328, 0.0491),
        },
    ),
    "mental, shared intercept": Comparison(
        "mental",
        jm.JointModel(
            subject="id",
            time="week",
            outcomes=jm.Outcome(
                "Y ~ week + treat", random="1", wide={f"Y.t{t}": t for t in (0, 1, 2, 4, 6, 8)}
            ),
            events=jm.Event(time="surv.time", status="cens.ind", formula="treat"),
        ),
        "joineR",
        {
            "event.association.shared_intercept(Y)": (0.0890, 0.0165),
            "event.hazard.treat": (-0.6154, 0.1907),
        },
        LOOSE,
    ),
    "epileptic, two reasons": Comparison(
        "epileptic",
        jm.JointModel(
            subject="id",
            time="time",
            outcomes=jm.Outcome("dose ~ time * treat"),
            events=[
                jm.Event(
                    name=name,
                    time="with.time",
                    status="with.status2",
                    codes=code,
                    formula="treat",
                    links="shared_trajectory",
                )
                for code, name in enumerate(["seizures", "adverse"], 1)
            ],
        ),
        "joineR",
        {
            "seizures.association.shared_trajectory(dose)": (0.589, np.nan),
            "adverse.association.shared_trajectory(dose)": (-0.926, np.nan),
        },
        LOOSE,
    ),
    "PBC, three outcomes": Comparison(
        "pbc2",
        _pbc(
            [
                _bili("year * sex"),
                jm.Outcome("prothrombin ~ year * sex"),
                jm.Outcome("ascites ~ year + sex", family="bernoulli"),
            ],
            _SPLINE,
        ),
        "none",
        {},
    ),
}

# Known misses, which docs/validation.md goes into. Any other fails the study.
KNOWN = [
    ("PBC, value", _SEX),
    ("PBC, competing risks", "transplant.association.value(bili)"),
    ("PBC, competing risks", "transplant.association.value(prothrombin)"),
    ("PBC, competing risks, splines", "transplant.association.value(prothrombin)"),
]


def compare(name: str, visits: pd.DataFrame) -> tuple[pd.DataFrame, dict]:
    """Fit one model. Returns its estimates beside theirs, and how well its chains ran."""
    _, model, source, theirs, within = COMPARISONS[name]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = model.fit(visits, seed=1, progress=False)
    ours = fit.summary().set_axis(fit.parameters.keys)
    table = pd.DataFrame(theirs.values(), list(theirs), ["theirs", "their_sd"], float)
    table = table.join(ours[["estimate", "sd"]]).assign(source=source)
    table["distance"] = (table["estimate"] - table["theirs"]) / table["sd"]
    apart = (table["sd"] / table["their_sd"] - 1).abs() > SD_WITHIN
    table["met"] = (table["distance"].abs() <= within) & ~apart
    r_hat, ess = ours["r_hat"].max(), ours[["ess_bulk", "ess_tail"]].min(axis=None)
    divergent = int(fit.statistics["diverging"].sum())
    met = bool(r_hat <= HIGHEST_R_HAT and ess >= LOWEST_ESS and not divergent)
    return table, {"r_hat": r_hat, "ess": ess, "divergent": divergent, "met": met}


def main(executor=None, store=None) -> None:
    if not (folder := os.environ.get("JM_BAYES_REFERENCE_DATA")):
        print("Skipped: JM_BAYES_REFERENCE_DATA does not name a folder of reference data.")
        return
    tasks = {n: (n, pd.read_csv(Path(folder) / f"{c.file}.csv")) for n, c in COMPARISONS.items()}
    results = run_tasks(compare, tasks, executor=executor, store=store)
    estimates = pd.concat({name: table for name, (table, _) in results.items()})
    chains = pd.DataFrame([row for _, row in results.values()], list(results))
    print(estimates.round(4).to_string(), chains.round(4).to_string(), sep="\n\n")
    print("\nKnown misses (docs/validation.md):", *(": ".join(row) for row in KNOWN), sep="\n  ")
    if not (estimates["met"].drop(KNOWN).all() and chains["met"].all()):
        raise SystemExit(1)

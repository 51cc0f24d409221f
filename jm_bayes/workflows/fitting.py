"""From a model and its data to the record of a fit."""

import secrets
import time
import warnings
from dataclasses import replace
from importlib.metadata import version
from typing import Any, Literal

from pydantic import Field, model_validator

from jm_bayes.errors import ConvergenceWarning, InputError
from jm_bayes.inference import nuts
from jm_bayes.inference.memory import check_memory
from jm_bayes.inference.pilot import pilot
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.convergence import convergence_faults, mixed_badly
from jm_bayes.posterior.summary import summary
from jm_bayes.results.record import Record
from jm_bayes.spec import Spec
from jm_bayes.spec.base import Part
from jm_bayes.tables import Study
from jm_bayes.workflows import optimising
from jm_bayes.workflows.executor import Executor

CHAINS, DRAWS, TUNE, TARGET_ACCEPT = 4, 1000, 200, 0.8
# A run at these defaults that fails a check is discarded and repeated: with small steps if it
# diverged, and with chains this many times longer, thinned, if it mixed badly.
SMALL_STEPS, LONGER, _SMALL_STUDY = 0.99, 5, 5000
_LIBRARIES = ("jm-bayes", "pymc", "nutpie", "arviz", "numba", "numpy")


class Settings(Part):
    """How to fit. ``None`` stands for the method's default."""

    method: Literal["nuts", "ml", "laplace"] = "nuts"
    seed: int | None = Field(default=None, ge=0, lt=2**63)
    draws: int | None = Field(default=None, ge=1, le=10**6)
    chains: int | None = Field(default=None, ge=1, le=256)
    tune: int | None = Field(default=None, ge=20, le=10**6)
    target_accept: float | None = Field(default=None, gt=0, lt=1)
    cores: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _check(self) -> Settings:
        for key in ("chains", "tune", "target_accept"):
            if self.method != "nuts" and getattr(self, key) is not None:
                raise InputError(f"{key!r} applies only to method 'nuts'.")
        return self


def fit_study(
    spec: Spec,
    study: Study,
    settings: Settings,
    *,
    progress: bool = False,
    executor: Executor = None,
) -> Record:
    """Learn the encodings and priors from a study, and fit it."""
    if settings.method == "ml" and spec.priors:
        raise InputError("Maximum likelihood uses no priors. Remove them, or use another method.")
    problem = Problem.learn(spec, study, penalised=settings.method != "ml")
    return fit_problem(problem, settings, progress=progress, executor=executor)


def fit_problem(
    problem: Problem, settings: Settings, *, progress: bool = False, executor: Executor = None
) -> Record:
    """Fit with encodings and priors that are already learnt. Faults go in the record's notes."""
    began = time.perf_counter()
    if settings.seed is None:
        settings = settings.replace(seed=secrets.randbelow(2**31))
    sampled = settings.method == "nuts"
    draws = settings.draws or DRAWS
    if sampled:
        draws = (settings.chains or CHAINS) * (draws + (settings.tune or TUNE))
    check_memory(problem, draws, sampled=sampled)
    record = _METHODS[settings.method](problem, settings, progress, executor)
    info = {
        "settings": settings.model_dump(exclude_none=True, exclude={"cores"}),
        "versions": {name: version(name) for name in _LIBRARIES},
        "seconds": time.perf_counter() - began,
    }
    return replace(record, info=info | record.info, notes=record.notes + record.problem.notes)


def settings_of(record: Record) -> Settings:
    """The settings that fit again as this record was fitted; the defaults if it was not by us."""
    return Settings(**record.info.get("settings", {}))


def warn(record: Record) -> None:
    """Raise a warning for each of a record's notes, at the user's call."""
    for note in record.notes:
        warnings.warn(note, ConvergenceWarning, stacklevel=3)


def _nuts(problem: Problem, settings: Settings, progress: bool, executor: Executor) -> Record:
    if executor is not None:
        raise InputError(
            "NUTS runs on this machine's cores. An executor serves 'ml' and 'laplace'."
        )
    start = pilot(problem)
    options: dict[str, Any] = {
        "chains": settings.chains or CHAINS,
        "draws": settings.draws or DRAWS,
        "tune": settings.tune or TUNE,
        "seed": settings.seed,
    }
    run: dict[str, Any] = {"target_accept": settings.target_accept or TARGET_ACCEPT, "thin": 1}
    title, seconds = "Sampling", 0.0
    while True:
        *drawn, took = nuts.sample(
            start, **options, **run, cores=settings.cores, title=title * progress
        )
        seconds += took
        record = Record(start.problem, "nuts", *drawn, info=run | {"sampling_seconds": seconds})  # type: ignore[arg-type, misc]
        table, remedied = summary(record), dict(run)
        if settings.target_accept is None and record.statistics["diverging"].any():
            remedied["target_accept"] = SMALL_STEPS
        if settings.draws is None and mixed_badly(table) and len(problem.study) <= _SMALL_STUDY:
            remedied["thin"] = LONGER
        if remedied == run:
            return replace(record, notes=tuple(convergence_faults(record, table)))
        run, title = remedied, "Sampling again, for a run that passes its checks"


_METHODS = {"nuts": _nuts, "ml": optimising.fit_ml, "laplace": optimising.fit_laplace}

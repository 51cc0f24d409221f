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
from jm_bayes.inference.pilot import pilot
from jm_bayes.inference.problem import Problem
from jm_bayes.posterior.convergence import convergence_faults
from jm_bayes.posterior.summary import summary
from jm_bayes.results.record import Record
from jm_bayes.spec import Spec
from jm_bayes.spec.base import Part
from jm_bayes.tables import Study
from jm_bayes.workflows import optimising
from jm_bayes.workflows.executor import Executor

CHAINS, DRAWS, TUNE = 4, 1000, 300
# If any draw diverges, the whole run is discarded and repeated at the next of these.
TARGET_ACCEPT = (0.85, 0.99)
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
    def _check(self) -> "Settings":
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
    record = _METHODS[settings.method](problem, settings, progress, executor)
    info = {
        "settings": settings.model_dump(exclude_none=True, exclude={"cores"}),
        "versions": {name: version(name) for name in _LIBRARIES},
        "seconds": time.perf_counter() - began,
    }
    return checked(replace(record, info=info | record.info))


def settings_of(record: Record) -> Settings:
    """The settings that fit again as this record was fitted; the defaults if it was not by us."""
    return Settings(**record.info.get("settings", {}))


def checked(record: Record) -> Record:
    """The record with any failed convergence checks among its notes."""
    faults = convergence_faults(record, summary(record))
    return replace(record, notes=(*record.notes, *record.problem.notes, *faults))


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
    seconds = 0.0
    for accept in (settings.target_accept,) if settings.target_accept else TARGET_ACCEPT:
        title = "Sampling again with smaller steps" if seconds else "Sampling"
        theta, effects, statistics, took = nuts.sample(
            start, **options, target_accept=accept, cores=settings.cores, title=title * progress
        )
        seconds += took
        if not statistics["diverging"].any():
            break
    info = {
        "settings": settings.model_dump(exclude_none=True, exclude={"cores"}) | options,
        "target_accept": accept,
        "sampling_seconds": seconds,
    }
    return Record(start.problem, "nuts", theta, effects, statistics, info=info)


_METHODS = {"nuts": _nuts, "ml": optimising.fit_ml, "laplace": optimising.fit_laplace}

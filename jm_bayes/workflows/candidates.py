"""The models of a comparison: read them, and fit those that have no fit yet."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import Executor
from contextlib import closing, suppress
from importlib.metadata import version
from os import PathLike
from pathlib import Path
from typing import NamedTuple

from jm_bayes.errors import InputError, first_few
from jm_bayes.inference.problem import Problem
from jm_bayes.inference.progress import progress_bar
from jm_bayes.results import storage
from jm_bayes.results.record import Record
from jm_bayes.spec import Spec
from jm_bayes.tables import Source, Study, read_study
from jm_bayes.workflows.executor import as_finished
from jm_bayes.workflows.fingerprint import fingerprint
from jm_bayes.workflows.fitting import Settings, fit_study

type Model = Record | Spec | str | PathLike[str]
type Models = Mapping[str, Model] | Iterable[str | PathLike[str]]


class Candidate(NamedTuple):
    """A model and its data, with the fit if it came as one."""

    spec: Spec
    study: Study
    record: Record | None


def named(models: Models) -> dict[str, Model]:
    """Two or more models by name. A file is named by its stem, or by its path if stems repeat."""
    pairs: list[tuple[str, Model]]
    if isinstance(models, Mapping):
        pairs = [(str(name), model) for name, model in models.items()]
    else:
        several = isinstance(models, Iterable) and not isinstance(models, str)
        files = list(models) if several else [models]
        if not all(isinstance(file, str | PathLike) for file in files):
            raise InputError('Give each model a name, as in {"a": fit, "b": other}.')
        paths = [Path(file) for file in files]  # type: ignore[arg-type]
        stems = Counter(path.stem for path in paths)
        pairs = [(path.stem if stems[path.stem] == 1 else str(path), path) for path in paths]
    if twice := [name for name, count in Counter(n for n, _ in pairs).items() if count > 1]:
        raise InputError(f"These models are given twice: {first_few(twice)}.")
    if len(pairs) < 2:
        raise InputError(f"A comparison needs two or more models, and has {len(pairs)}.")
    return dict(pairs)


def read_candidate(
    model: Model, visits: Source | None, subjects: Source | None, settings: Settings
) -> Candidate:
    """Open a fit, or read a model's data and find its faults before anything is fitted."""
    if isinstance(model, str | PathLike):
        is_model = Path(model).suffix.lower() == ".toml"
        model = Spec.from_toml(model) if is_model else storage.load(model)
    if isinstance(model, Record):
        return Candidate(model.spec, model.study, model)
    if not isinstance(model, Spec):
        raise InputError(
            "Give a fit, a JointModel, a model file (.toml) or a saved fit, "
            f"not this {type(model).__name__}."
        )
    study = read_study(model, visits, subjects)
    Problem.learn(model, study, penalised=settings.method != "ml")
    return Candidate(model, study, None)


def fits(
    candidates: Mapping[str, Candidate],
    settings: Settings,
    folder: Path | None,
    pool: Executor | None,
    progress: bool,
) -> Iterator[tuple[str, Record]]:
    """Yield each candidate's fit: its own, one saved in the folder, or a new one that is saved."""
    tasks, paths = {}, {}
    for name, (spec, study, record) in candidates.items():
        if record is None and folder is not None:
            paths[name] = folder / _file_name(name, spec, study, settings)
            with suppress(InputError):
                record = storage.load(paths[name])
        if record is None:
            tasks[name] = (spec, study, settings)
        else:
            yield name, record
    title = f"Fitting {len(tasks)} of {len(candidates)} models"
    with (
        progress_bar(title, len(tasks), progress and bool(tasks)) as advance,
        closing(as_finished(fit_study, tasks, pool)) as finished,
    ):
        for done, (name, fitted) in enumerate(finished, start=1):
            if name in paths:
                storage.save(fitted, paths[name])
            advance(done)
            yield name, fitted


def _file_name(name: str, spec: Spec, study: Study, settings: Settings) -> str:
    """It holds a digest of all that decides the draws, so a stale fit is never found."""
    made_from = [spec.to_json(), study, settings.replace(cores=None), version("jm-bayes")]
    stem = re.sub(r"\W+", "-", name).strip("-")[:50] or "fit"
    return f"{stem}-{fingerprint(made_from)[:16]}.nc"

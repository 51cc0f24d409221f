"""The command that simulates a trial."""

from pathlib import Path

from jm_bayes.cli.inputs import open_fit
from jm_bayes.cli.output import write_csv
from jm_bayes.errors import InputError


def simulate(
    source: Path,
    /,
    *,
    out: Path,
    parameters: Path | None = None,
    n: int | None = None,
    subjects: Path | None = None,
    visit_times: list[float] | None = None,
    end: float | None = None,
    seed: int | None = None,
    force: bool = False,
) -> None:
    """Simulate a trial from a saved fit, or from a model file and stated parameters.

    Parameters
    ----------
    source
        A saved fit, or a model file ending in .toml.
    out
        The folder for visits.csv and subjects.csv.
    parameters
        For a model file: a table with submodel, block, term and estimate, as the summary has.
    n
        The number of subjects. For a fit, the default is as many as it has.
    subjects
        For a model file, in place of --n: a table of covariates with a row for each subject.
    visit_times
        When everyone is to be measured. The default is the fit's own visits, or the schedule.
    end
        When follow-up ends. The default is the last visit time, or the fit's own censoring.
    seed
        The same seed gives the same trial.
    force
        Replace tables that are already in the folder.
    """
    from jm_bayes.spec import Spec
    from jm_bayes.workflows import simulating

    paths = out / "visits.csv", out / "subjects.csv"
    for path in paths:
        if path.exists() and not force:
            raise InputError(f"{path} exists. Choose another --out, or replace it with --force.")
    if source.suffix.lower() != ".toml":
        if parameters is not None or subjects is not None:
            raise InputError("--parameters and --subjects go with a model file, not with a fit.")
        fit = open_fit(source)
        tables = simulating.simulate_fit(fit, n, visit_times=visit_times, end=end, seed=seed)
    else:
        who = n if subjects is None else subjects
        if parameters is None or who is None or None not in (n, subjects):
            raise InputError("A model file needs --parameters, and either --n or --subjects.")
        model = Spec.from_toml(source)
        tables = simulating.simulate(
            model, parameters, who, visit_times=visit_times, end=end, seed=seed
        )
    make_folder(out)
    for table, path in zip(tables, paths, strict=True):
        write_csv(table, path)
        print(f"{path}: {len(table):,} rows")


def make_folder(path: Path) -> None:
    """Make a folder for results, if there is none."""
    try:
        path.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {path}: {error.strerror}.") from None

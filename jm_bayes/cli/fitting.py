"""The commands that fit a model and summarise it."""

from pathlib import Path
from typing import Literal

from jm_bayes.cli.inputs import open_fit
from jm_bayes.cli.output import Format, show
from jm_bayes.errors import InputError


def fit(
    model: Path,
    /,
    *,
    visits: Path | None = None,
    subjects: Path | None = None,
    out: Path | None = None,
    method: Literal["nuts", "ml", "laplace"] = "nuts",
    seed: int | None = None,
    draws: int | None = None,
    chains: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    cores: int | None = None,
    scheduler: str | None = None,
    format: Format = "table",
) -> None:
    """Fit a model file, save the fit, and print its summary.

    Parameters
    ----------
    model
        The model file (TOML).
    visits
        The table with a row for each visit. The default is the model file's.
    subjects
        The table with a row for each subject. The default is the model file's, if any.
    out
        Where to save the fit (netCDF). It holds subject-level data.
    method
        Exact sampling, maximum likelihood, or the Laplace approximation for large data.
    seed
        The same seed gives the same draws.
    draws
        Draws in each chain.
    chains
        The number of chains.
    tune
        Draws that each chain spends on tuning.
    target_accept
        Raise this towards 0.99 to remove divergences.
    cores
        The default is all of them.
    scheduler
        The address of a Dask scheduler, over which ml and laplace shard the subjects.
    format
        How to print the summary.
    """
    from jm_bayes.model import JointModel
    from jm_bayes.results.files import check_writable

    joint = JointModel.from_toml(model)
    if out is not None:
        inputs = (model, visits, subjects, joint.data.visits, joint.data.subjects)
        if out.resolve() in {path.resolve() for path in inputs if path}:
            raise InputError(f"--out {out} would overwrite an input. Choose another name.")
        check_writable(out)
    result = joint.fit(
        visits,
        subjects,
        method=method,
        seed=seed,
        draws=draws,
        chains=chains,
        tune=tune,
        target_accept=target_accept,
        cores=cores,
        executor=scheduler,
    )
    if out is not None:
        result.save(out)
    if format == "table":
        print(result)
    else:
        show(result.summary(), format)


def summary(fit: Path, /, *, priors: bool = False, format: Format = "table") -> None:
    """Print the estimates of a saved fit.

    Parameters
    ----------
    fit
        The saved fit.
    priors
        Print the priors instead.
    format
        How to print the table.
    """
    result = open_fit(fit, warn=format != "table")
    if priors:
        show(result.prior_summary(), format)
    elif format == "table":
        print(result)
    else:
        show(result.summary(), format)

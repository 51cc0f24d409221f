"""The command that compares models."""

from pathlib import Path
from typing import Literal

from jm_bayes.cli.output import Format, check_picture, show, write_figure


def compare(
    *models: Path,
    visits: Path | None = None,
    subjects: Path | None = None,
    store: Path | None = None,
    plot: Path | None = None,
    method: Literal["nuts", "ml", "laplace"] | None = None,
    seed: int | None = None,
    draws: int | None = None,
    chains: int | None = None,
    tune: int | None = None,
    target_accept: float | None = None,
    loo_draws: int = 1000,
    refit: bool = False,
    cores: int | None = None,
    scheduler: str | None = None,
    format: Format = "table",
) -> None:
    """Rank models of the same data by how well they predict a subject who was left out.

    Parameters
    ----------
    models
        Two or more model files (.toml), which are fitted, or saved fits.
    visits
        The table with a row for each visit. The default is each model file's.
    subjects
        The table with a row for each subject. The default is each model file's, if any.
    store
        A folder for the fits, which are reused while model, data and settings are unchanged.
        They hold subject-level data.
    plot
        Where to write a picture of the comparison (.png, .pdf or .svg).
    method
        How to fit the model files. The default is nuts.
    seed
        The same seed gives the same table.
    draws
        Draws in each chain.
    chains
        The number of chains.
    tune
        Draws that each chain spends on tuning.
    target_accept
        Raise this towards 0.99 to remove divergences.
    loo_draws
        About how many draws of each fit to use.
    refit
        Fit again without each subject whose Pareto k is high.
    cores
        For each fit. The default is all of them.
    scheduler
        The address of a Dask scheduler, whose workers then fit the models.
    format
        How to print the table.
    """
    from jm_bayes.plots.ranking import comparison
    from jm_bayes.workflows import compare as workflow

    if plot is not None:
        check_picture(plot)
    table = workflow.compare(
        models,
        visits,
        subjects,
        method=method,
        seed=seed,
        draws=draws,
        chains=chains,
        tune=tune,
        target_accept=target_accept,
        loo_draws=loo_draws,
        refit=refit,
        store=store,
        cores=cores,
        executor=scheduler,
    )
    if format == "table":
        # Warnings are on standard error already, and a terminal has no room for everything.
        brief = table.drop(columns=["rank", "outcome_elpd", "event_elpd", "warning"])
        show(brief.round(2).reset_index(), format)
        print("\nHigher elpd is better. Differences are from the first model; dse is their SE.")
        print("No comparison of fit can show that data are missing at random.")
    else:
        show(table.reset_index(), format)
    if plot is not None:
        write_figure(comparison(table), plot)

"""The command that compares arms, and asks whether dropout could overturn the answer."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

from jm_bayes.cli.inputs import assignments, open_fit
from jm_bayes.cli.output import Format, check_picture, show, write_figure
from jm_bayes.errors import InputError

type Analysis = Literal["models", "contrast", "means", "ancova", "tipping", "impute"]


def sensitivity(
    fit: Path,
    /,
    *,
    arm: str | None = None,
    analysis: Analysis = "models",
    times: list[float] | None = None,
    reference: str | None = None,
    quantity: list[str] | None = None,
    at: list[str] | None = None,
    outcome: str | None = None,
    event: str | None = None,
    since: float | None = None,
    start: float | None = None,
    visit_times: list[float] | None = None,
    draws: int | None = None,
    links: list[str] | None = None,
    effects: list[str] | None = None,
    associations: list[str] | None = None,
    scheduler: str | None = None,
    store: Path | None = None,
    assumption: list[str] | None = None,
    delta: list[str] | None = None,
    deltas: list[float] | None = None,
    reference_deltas: list[float] | None = None,
    covariates: str | None = None,
    imputations: int | None = None,
    seed: int | None = None,
    plot: Path | None = None,
    format: Format = "table",
) -> None:
    """Compare the arms of a saved fit, under its own and other assumptions about dropout.

    Parameters
    ----------
    fit
        The saved fit.
    arm
        The column with the arms.
    analysis
        models: the contrast as fitted, with the link off, and under any variants. contrast: as
        fitted alone. means: each arm's means. ancova: on multiple imputations. tipping: the
        ANCOVA as values after dropout shift. impute: the imputed rows themselves.
    times
        When to compare. The default is the planned visits, or for an ANCOVA the last.
    reference
        The arm to compare with. The default is the first in sorted order.
    quantity
        Any of mean (the default), change, remaining, survival, incidence and restricted_mean.
    at
        Covariates to hold at a value for everyone: age=50.
    outcome
        Its name, if the model has several.
    event
        The event whose incidence or survival is compared.
    since
        The time from which a change is measured. The default is the first planned visit.
    start
        With delayed entry, the time from which survival counts.
    visit_times
        When the outcome is measured, for a last_observed link.
    draws
        How many posterior draws to use.
    links
        A model for each, with + between links that go together: value value+slope.
    effects
        A model for each law of the random effects: normal, student_t.
    associations
        A grid of fixed coefficients: shared_slope=-1,0,1.
    scheduler
        The address of a Dask scheduler that runs the refits.
    store
        A folder that keeps finished refits' results, so that a rerun resumes.
    assumption
        Any of as_fitted (the default), missing_at_random, jump_to_reference, copy_reference and
        copy_increments.
    delta
        What to add after dropout, by arm: drug=2.
    deltas
        The shifts to show around the tipping point.
    reference_deltas
        Shifts of the reference arm, each with its own tipping point.
    covariates
        The ANCOVA's formula.
    imputations
        How many.
    seed
        The same seed gives the same imputations.
    plot
        Where to draw the result (.png, .pdf or .svg).
    format
        How to print the table.
    """

    function, picture = _analyses()[analysis]
    takes = inspect.signature(function).parameters
    options: dict[str, Any] = {
        "by" if "by" in takes else "arm": arm,
        "time" if "time" in takes else "times": _one(times, "times") if "time" in takes else times,
        "reference": reference,
        "quantity": quantity,
        "at": at and assignments(at),
        "outcome": outcome,
        "event": event,
        "since": since,
        "start": start,
        "visit_times": visit_times,
        "draws": draws,
        "links": links and [entry.split("+") for entry in links],
        "effects": effects,
        "associations": associations
        and {name: values.split(",") for name, values in assignments(associations).items()},
        "executor": scheduler,
        "store": store,
        "assumption": _one(assumption, "assumption")
        if analysis in ("tipping", "impute")
        else assumption,
        "delta": delta and assignments(delta),
        "deltas": deltas,
        "reference_deltas": reference_deltas,
        "covariates": covariates,
        "imputations": imputations,
        "seed": seed,
    }
    options = {name: value for name, value in options.items() if value is not None}
    for name in (name for name in options if name not in takes):
        takers = [k for k, (f, _) in _analyses().items() if name in inspect.signature(f).parameters]
        flag = "scheduler" if name == "executor" else name.replace("_", "-")
        raise InputError(f"--{flag} needs --analysis {' or '.join(takers)}.")
    if arm is None and analysis not in ("means", "impute"):
        raise InputError("Give --arm: the column with the arms.")
    if plot is not None:
        if picture is None:
            raise InputError(f"--analysis {analysis} has no --plot.")
        check_picture(plot)
    table = function(open_fit(fit), **options)
    show(table, format)
    if plot is not None and picture is not None:
        write_figure(picture(table), plot)


def _analyses() -> dict[str, tuple[Callable[..., Any], Callable[..., Any] | None]]:
    """Each analysis, and its picture."""
    from jm_bayes.plots import effects
    from jm_bayes.posterior.treatment.contrasts import contrast, population_means
    from jm_bayes.workflows import imputation
    from jm_bayes.workflows.sensitivity import sensitivity as models

    return {
        "models": (models, effects.contrasts),
        "contrast": (contrast, effects.contrasts),
        "means": (population_means, effects.population_means),
        "ancova": (imputation.ancova, effects.contrasts),
        "tipping": (imputation.tipping_point, effects.tipping_point),
        "impute": (imputation.impute, None),
    }


def _one[T](values: list[T] | None, flag: str) -> T | None:
    if values and len(values) > 1:
        raise InputError(f"Give one value for --{flag}, not {len(values)}.")
    return values[0] if values else None

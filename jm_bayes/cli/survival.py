"""The commands that give population survival."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from jm_bayes.cli.inputs import assignments, open_fit
from jm_bayes.cli.output import Format, check_picture, show, write_figure
from jm_bayes.errors import InputError

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr

    from jm_bayes.results.record import Record


def survival(
    fit: Path,
    /,
    *,
    times: list[float] | None = None,
    by: str | None = None,
    at: list[str] | None = None,
    over: Literal["population", "subjects"] = "population",
    event: str | None = None,
    start: float | None = None,
    restricted_mean: float | None = None,
    median: bool = False,
    visit_times: list[float] | None = None,
    draws: int | None = None,
    seed: int = 0,
    plot: Path | None = None,
    format: Format = "table",
) -> None:
    """Print the population's survival, dropout probability and hazard, with 95% intervals.

    Parameters
    ----------
    fit
        The saved fit.
    times
        The default is the planned visits, or round times within follow-up.
    by
        A subjects' column, whose groups each get their own rows.
    at
        Covariates to hold at a value for everyone, each as NAME=VALUE.
    over
        Average over the fitted law of the effects, or over the subjects' sampled effects.
    event
        The event of interest, if the model has several.
    start
        With delayed entry, when the curves start. The default is the first entry.
    restricted_mean
        Add the mean time free of the events, up to this horizon.
    median
        Add the median survival time.
    visit_times
        For a last_observed link, when the outcome is recorded. The default is the schedule.
    draws
        Use about this many draws.
    seed
        For whatever has to be simulated.
    plot
        Write the curve here (.png, .pdf or .svg): survival, or with competing risks incidence.
    format
        How to print the table.
    """
    import pandas as pd

    from jm_bayes.posterior.survival import times as survival_times
    from jm_bayes.posterior.survival.marginal import marginal_survival
    from jm_bayes.posterior.survival.question import default_times

    if plot is not None:
        check_picture(plot)
    result = open_fit(fit)
    options: dict[str, Any] = {"by": by, "at": assignments(at or ()), "over": over, "event": event}
    options |= {"start": start, "visit_times": visit_times, "draws": draws, "seed": seed}
    asked = default_times(result, event, start, 8) if times is None else times
    curves = marginal_survival(result, asked, **options)
    tables = [_table(curves)]
    if restricted_mean is not None:
        tables.append(_row(survival_times.restricted_mean(result, restricted_mean, **options)))
    if median:
        tables.append(_row(survival_times.median_survival(result, **options)))
    if plot is not None:
        write_figure(_picture(result, curves, options), plot)
    if format == "table":
        _print(curves, tables)
    else:
        show(pd.concat(tables), format)


def demo(*, out: Path = Path("out")) -> None:
    """Fit the Mayo Clinic PBC trial, and print its summary and its population survival.

    Parameters
    ----------
    out
        The folder for the fit and the plot.
    """
    from jm_bayes import datasets
    from jm_bayes.model import JointModel
    from jm_bayes.plots import curves
    from jm_bayes.posterior.survival.marginal import marginal_survival
    from jm_bayes.results.files import check_writable
    from jm_bayes.spec import Event, Outcome

    saved, picture = out / "pbc.nc", out / "pbc_survival.png"
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot make the folder {out}: {error.strerror}.") from None
    check_writable(saved)
    event = Event(
        name="death or transplant",
        time="years",
        status="status",
        codes=("dead", "transplanted"),
        formula="drug",
    )
    outcome = Outcome("log(bili) ~ year")
    model = JointModel(subject="id", time="year", outcomes=(outcome,), events=(event,))
    fit = model.fit(*datasets.pbc(), seed=1)
    fit.save(saved)
    print(fit, end="\n\n")
    found = marginal_survival(fit, [2, 5, 10])
    _print(found, [_table(found)])
    write_figure(curves.survival(fit, plug_in=True), picture)
    print(f"\nWrote {saved} and {picture}. Try: jm-bayes survival {saved} --by drug --median")


def _table(curves: xr.Dataset) -> pd.DataFrame:
    from jm_bayes.posterior.summary import summarise

    table = summarise(curves)
    return table[
        ["quantity", *curves.get("cause_hazard", curves["hazard"]).dims[2:], *table.columns[-4:]]
    ]


def _row(draws: xr.DataArray) -> pd.DataFrame:
    """A restricted mean or a median, with its horizon as the time."""
    from jm_bayes.posterior.summary import summarise

    table = summarise(draws).assign(quantity=str(draws.name), time=draws.attrs["horizon"])
    if draws.name == "median_survival":
        # Where some draws do not reach it, it has quantiles but no mean.
        middle = draws.stack(sample=("chain", "draw")).to_numpy()
        middle.sort(axis=-1)
        table["estimate"] = middle[..., middle.shape[-1] // 2].ravel()
    return table[["quantity", *draws.dims[2:], "time", "estimate", "sd", "lower", "upper"]]


def _print(curves: xr.Dataset, tables: list[pd.DataFrame]) -> None:
    from jm_bayes.posterior.printing import rounded

    facts = curves.attrs
    whose = {"population": "the population", "subjects": "the study's subjects"}[facts["over"]]
    print(
        f"Marginal survival: free of {' or '.join(facts['events'])}, in {whose}"
        + f", from time {facts['start']:g}" * bool(facts["start"])
        + f", at {facts['at']}" * bool(facts["at"])
    )
    show(tables[0], "table")
    for table in tables[1:]:
        print()
        text = rounded(table.rename(columns={"time": "horizon"}))
        for name in text.columns.intersection(["estimate", "lower", "upper"]):
            text[name] = text[name].mask(table[name] == float("inf"), "not reached")
        show(text, "table")


def _picture(record: Record, table: xr.Dataset, options: dict[str, Any]) -> Any:
    """The curve over all of follow-up, and on to any later time in the table."""
    import warnings

    import numpy as np

    from jm_bayes.errors import ExtrapolationWarning
    from jm_bayes.plots import curves
    from jm_bayes.posterior.population import choose_events
    from jm_bayes.posterior.survival.marginal import marginal_survival

    end = choose_events(record.encoding, options["event"])[0].edges[-1]
    times = np.linspace(table.attrs["start"], max(end, float(table["time"].max())), curves.TIMES)
    with warnings.catch_warnings(action="ignore", category=ExtrapolationWarning):
        smooth = marginal_survival(record, times, **options)
    draw = curves.cumulative_incidence if "event" in smooth.dims else curves.survival
    return draw(record, smooth)

"""The commands that predict for subjects and score the predictions."""

import sys
from pathlib import Path
from typing import Any

from jm_bayes.cli.inputs import assignments, open_fit
from jm_bayes.cli.output import Format, check_picture, show, write_figure
from jm_bayes.errors import InputError


def predict(
    fit: Path,
    /,
    *,
    times: list[float],
    landmark: float | None = None,
    visits: Path | None = None,
    subjects: Path | None = None,
    ids: list[str] | None = None,
    trajectory: bool = False,
    event: str | None = None,
    outcome: str | None = None,
    at: list[str] | None = None,
    visit_times: list[float] | None = None,
    draws: int = 1000,
    seed: int = 0,
    plot: Path | None = None,
    format: Format = "table",
) -> None:
    """Predict subjects' survival or outcomes from their history up to a landmark.

    Parameters
    ----------
    fit
        The saved fit.
    times
        When the predictions are for, counted from time zero.
    landmark
        When they are made. Only a model with no events may leave it out.
    visits
        New subjects' visits. With no tables, the fit's own subjects at risk are used.
    subjects
        New subjects' covariates.
    ids
        Which subjects. The default is all.
    trajectory
        Predict the outcomes instead of survival.
    event
        One event's name.
    outcome
        With --trajectory, one outcome's name.
    at
        With --trajectory or --plot, future values of columns that change, as NAME=VALUE.
    visit_times
        For a last_observed link, when measurements will be taken.
    draws
        About how many of the fit's draws to use.
    seed
        For anything that is simulated.
    plot
        For one subject, a picture of the prediction at earlier visits and at the landmark.
    format
        How to print the table.
    """
    from jm_bayes import plots
    from jm_bayes.posterior.summary import summarise

    if trajectory:
        _refuse("with --trajectory", event=event, visit_times=visit_times, plot=plot)
    else:
        _refuse("without --trajectory", outcome=outcome, at=None if plot else at)
    if plot is not None:
        check_picture(plot)
    result, values = open_fit(fit), assignments(at or ())
    shared: dict[str, Any] = {"visits": visits, "subjects": subjects, "draws": draws, "seed": seed}
    where: dict[str, Any] = {"landmark": landmark, "times": times, "ids": ids}
    if landmark is None and result.spec.events:
        raise InputError("Give --landmark, the time at which the prediction is made.")
    if trajectory:
        show(result.predict_trajectory(**shared, **where, outcome=outcome, at=values), format)
        return
    shared |= {"event": event, "visit_times": visit_times}
    predicted = result.predict_survival(**shared, **where)
    if plot is not None:
        if predicted.sizes["subject"] != 1:
            raise InputError("--plot shows one subject. Choose one with --ids.")
        subject = predicted.subject.item()
        updates = result.predict_updates(
            **shared, subject=subject, horizon=max(times), until=landmark, at=values
        )
        write_figure(plots.prediction_updates(updates), plot)
    show(summarise(predicted), format)


def evaluate(
    fit: Path,
    /,
    *,
    landmark: float,
    horizon: float,
    visits: Path | None = None,
    subjects: Path | None = None,
    folds: int | None = None,
    scheduler: str | None = None,
    event: str | None = None,
    calibration: bool = False,
    groups: int = 5,
    visit_times: list[float] | None = None,
    draws: int = 1000,
    seed: int = 0,
    plot: Path | None = None,
    format: Format = "table",
) -> None:
    """Score the risks predicted at a landmark: AUC, Brier score and calibration.

    Parameters
    ----------
    fit
        The saved fit.
    landmark
        When the risks are predicted.
    horizon
        The last time at which an event counts, from time zero.
    visits
        New data's visits. With no tables and no folds, the scores are apparent ones.
    subjects
        New data's subjects, with their events.
    folds
        Cross-validate the fit's own subjects, in this many folds.
    scheduler
        With --folds, the address of a Dask scheduler on which to refit.
    event
        One event's name.
    calibration
        Print the calibration table instead of the scores.
    groups
        How many groups of similar risk the calibration has.
    visit_times
        For a last_observed link, when measurements will be taken.
    draws
        About how many of the fit's draws to use.
    seed
        For the folds, and anything that is simulated.
    plot
        Where to write the calibration plot.
    format
        How to print the table.
    """
    from jm_bayes import plots

    if folds is None:
        _refuse("without --folds", scheduler=scheduler)
    else:
        _refuse("with --folds, which splits the fit's own data", visits=visits, subjects=subjects)
    if plot is not None:
        check_picture(plot)
    result = open_fit(fit)
    shared: dict[str, Any] = {"event": event, "groups": groups, "visit_times": visit_times}
    shared |= {"draws": draws, "seed": seed}
    if folds is None:
        scored = result.evaluate(landmark, horizon, visits, subjects, **shared)
    else:
        scored = result.cross_validate(landmark, horizon, folds=folds, executor=scheduler, **shared)
    if format == "table" and not calibration:
        print(scored)
    else:
        show(scored.calibration if calibration else scored.scores, format)
        for note in scored.notes:
            print(note, file=sys.stderr)
    if plot is not None:
        write_figure(plots.calibration(scored), plot)


def _refuse(reason: str, **options: object) -> None:
    for name, value in options.items():
        if value is not None:
            raise InputError(f"--{name.replace('_', '-')} has no meaning {reason}.")

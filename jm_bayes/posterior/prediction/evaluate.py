"""Scoring a fit's predictions against what happened."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from jm_bayes.errors import InputError, first_few
from jm_bayes.posterior.population import choose_events, warn_beyond
from jm_bayes.posterior.prediction.evaluation import GROUPS, Cohort, Evaluation
from jm_bayes.posterior.prediction.history import as_landmark, at_risk, read_followed, until
from jm_bayes.posterior.prediction.own_risks import as_horizon
from jm_bayes.posterior.prediction.survival import DRAWS, forecast
from jm_bayes.results.record import Record
from jm_bayes.tables import Source, Study

_TIMES = 20  # at which the Brier score is taken, for its integral
_APPARENT = (
    "These are the subjects that the model was fitted to, so the scores flatter it. "
    "Cross-validate, or give new data."
)


def evaluate(
    record: Record,
    landmark: float,
    horizon: float,
    visits: Source | None = None,
    subjects: Source | None = None,
    *,
    event: str | None = None,
    groups: int = GROUPS,
    visit_times: ArrayLike | None = None,
    draws: int | None = DRAWS,
    seed: int = 0,
    cores: int | None = None,
) -> Evaluation:
    """Score the risks predicted at a landmark, for events up to and including a horizon.

    The risks are the means of ``predict_survival``, for everyone at risk at the landmark.
    Censoring is taken to be independent of risk, and is weighted for by reverse Kaplan-Meier.

    Parameters
    ----------
    landmark, horizon
        The window's ends, both counted from time zero. For dropout they are planned times.
    visits, subjects
        New data, with their events. The default is the fit's own, labelled ``"apparent"``.
    groups
        How many groups of similar risk the calibration has.
    event, visit_times, draws, seed, cores
        As for ``predict_survival``. Competing events are each scored.

    Returns
    -------
    Evaluation
        Its ``scores`` are the ``auc``, whose controls are all who do not have that event in the
        window; the ``brier`` score; the ``null_brier`` of giving everyone the overall risk; the
        ``integrated_brier``, which is the mean over the window; and ``observed_over_expected``
        events. Intervals are 95%, for the sampling of the scored subjects, with the risks fixed.

    """
    process = choose_events(record.encoding, event)[0].process
    own = visits is None and subjects is None
    study = record.study if own else read_followed(record, visits, subjects)
    cohort, members = cohort_of(record, study, landmark, horizon, event, groups)
    warn_beyond(horizon, record.encoding.process(process)[0].edges[-1])
    risks = mean_risks(
        record, study.take(members), cohort, process, visit_times, draws, seed, cores
    )
    return cohort.score(risks, "apparent", (_APPARENT,)) if own else cohort.score(risks, "new data")


def cohort_of(
    record: Record, study: Study, landmark: float, horizon: float, event: str | None, groups: int
) -> tuple[Cohort, NDArray]:
    """Those of a study who can be scored, and their positions in it."""
    events = choose_events(record.encoding, event)
    process, schedule = events[0].process, events[0].spec.schedule
    landmark = as_landmark(record.spec, landmark, process)
    horizon = as_horizon(landmark, horizon)
    times = np.linspace(landmark, horizon, _TIMES + 1)[1:]
    if schedule is not None:
        if not {landmark, horizon} <= set(schedule):
            raise InputError(
                "Dropout is seen only at planned times, so the landmark and the horizon must be "
                f"among {', '.join(f'{time:g}' for time in schedule)}."
            )
        times = np.array([time for time in schedule if landmark < time <= horizon])
    known = study.follow_up[process]
    doubtful = (known.left < landmark) & (known.end > landmark)
    members = np.flatnonzero(at_risk(study, landmark, process) & (known.end > landmark))
    if doubtful.any():
        raise InputError(
            f"Scores need to know who is at risk at {landmark:g}, but the event is known only to "
            f"an interval around that time for subjects {first_few(study.ids[doubtful])}."
        )
    causes = {item.name: item.cause for item in events}
    return Cohort(study.ids[members], known.take(members), causes, landmark, times, groups), members


def mean_risks(
    record: Record,
    study: Study,
    cohort: Cohort,
    process: int,
    visit_times: ArrayLike | None,
    draws: int | None,
    seed: int,
    cores: int | None,
) -> NDArray:
    """The risks (subject, time, event) of some of a cohort, averaged over draws."""
    plan = forecast(record, process, cohort.landmark, cohort.times, visit_times, draws, seed, cores)
    blocks = plan.blocks(until(record.spec, study, cohort.landmark, process))
    risks = np.concatenate([values.mean(axis=0) for _, values in blocks])
    return risks[..., list(cohort.causes.values())]

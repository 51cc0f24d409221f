"""From the user's tables to a checked study."""

import warnings
from dataclasses import replace

import numpy as np
import pandas as pd

from jm_bayes.errors import InputError
from jm_bayes.spec import Spec
from jm_bayes.tables.covariates import check_steps, frame_of, read_covariates
from jm_bayes.tables.doubts import doubts
from jm_bayes.tables.dropout import derive_dropout, latest, planned_times
from jm_bayes.tables.joined import Joined, open_tables
from jm_bayes.tables.measurements import read_measurements
from jm_bayes.tables.periods import Spans, from_zero, read_spans
from jm_bayes.tables.study import FollowUp, Study
from jm_bayes.tables.table import Source
from jm_bayes.tables.timed import read_timed


def read_study(spec: Spec, visits: Source | None = None, subjects: Source | None = None) -> Study:
    """Read and check the data for a fit.

    Parameters
    ----------
    spec
        The model.
    visits
        A DataFrame or a path, with a row for each visit. The default is the model's own file.
    subjects
        The same, with a row for each subject. The default is the model's own file, if it has
        one. Without it, subjects' columns are repeated in the visits table.

    Returns
    -------
    Study
        The same whatever the order of the rows and columns, the index and the dtypes.

    Raises
    ------
    InputError
        If the tables do not suit the model. It names the table, the column and the subjects.
    """
    visits = spec.data.visits if visits is None else visits
    subjects = spec.data.subjects if subjects is None else subjects
    if visits is None:
        raise InputError("There is no visits table. Give one, or name it under [data].")
    data = open_tables(spec, visits, subjects, training=True)
    if not len(data.visits.table):
        raise InputError("The visits table has no rows.")
    starts = [(event.start, event.time) for event in spec.events if event.start]
    spans = read_spans(data, *starts[0]) if starts else None
    study = _measure(data, spans, None)
    last_visit = latest(study.outcomes, len(data))

    follow_up: list[FollowUp] = []
    for events in spec.processes:
        if events[0].schedule is None:
            known, censored = read_timed(data, events, spans, last_visit)
            follow_up.append(known)
            study = replace(study, censored=censored)
        else:
            timed = follow_up[0] if follow_up else None
            follow_up.append(derive_dropout(data, events, study.outcomes, timed))
    unseen = np.isinf(last_visit)
    if not spec.events and unseen.any():
        dropped = study.dropped | {"subjects": int(unseen.sum())}
        study = replace(study.take(np.flatnonzero(~unseen)), dropped=dropped)
    study = replace(study, follow_up=tuple(follow_up))
    for doubt in doubts(spec, study):
        warnings.warn(doubt, stacklevel=3)
    return study


def read_history(
    spec: Spec, visits: Source | None, subjects: Source | None = None, *, like: Study
) -> Study:
    """Read what is known so far of subjects for whom to predict.

    Parameters
    ----------
    spec
        The model.
    visits, subjects
        As for ``read_study``, but with no need of event times, statuses or ``keep`` columns.
        Either may be left out, and a subject may have no measurements.
    like
        The study that the model was fitted to. It sets the columns' types and levels.

    Returns
    -------
    Study
        With no ``follow_up``.
    """
    if visits is None or (isinstance(visits, pd.DataFrame) and not len(visits)):
        visits = pd.DataFrame({spec.subject: np.empty(0, dtype=np.int64)})
    data = open_tables(spec, visits, subjects, training=False)
    if not len(data):
        raise InputError("There are no subjects to predict for. Give a visits or subjects table.")
    spans = None
    if like.periods is not None:
        start = next(event.start for event in spec.events if event.start)
        spans = read_spans(data, start, None) if start in data else from_zero(len(data))
    return _measure(data, spans, like)


def _measure(data: Joined, spans: Spans | None, like: Study | None) -> Study:
    """A study without its follow-up."""
    spec = data.spec
    covariates = read_covariates(data, spans, like)
    scheduled = next((event for event in spec.events if event.schedule), None)
    outcomes, dropped = [], {}
    for place, outcome in enumerate(spec.outcomes):
        trained = None if like is None else like.outcomes[place]
        measured, dropped[outcome.name] = read_measurements(data, outcome, covariates, trained)
        if scheduled is not None:
            measured = replace(measured, planned=planned_times(scheduled, measured.time))
        outcomes.append(measured)
    check_steps(data, covariates, [outcome.subject for outcome in outcomes])
    subjects = frame_of(covariates.of_subjects, len(data))
    return Study(data.ids, subjects, tuple(outcomes), (), covariates.periods, dropped)

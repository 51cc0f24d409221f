"""Whether two models give probabilities to the same things, so that their elpd can be compared."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from jm_bayes.components.families import FAMILIES
from jm_bayes.design.outcome import recording
from jm_bayes.errors import first_few
from jm_bayes.spec import Outcome, Spec
from jm_bayes.tables.study import FollowUp, Measurements, Study


class _Response(NamedTuple):
    """An outcome's rows, in an order that two models share."""

    spec: Outcome
    subject: NDArray
    value: NDArray  # labels for categories, and the limit for a censored value
    has_mass: NDArray  # whether the likelihood is a probability rather than a density
    frame: pd.DataFrame


def difference(spec: Spec, study: Study, other_spec: Spec, other: Study) -> str | None:
    """The first reason why two models' data cannot be compared, if there is one."""
    if not np.array_equal(study.ids, other.ids):
        lone = sorted(set(study.ids.astype(str)) ^ set(other.ids.astype(str)))
        return f"their subjects differ: {first_few(lone)} are in only one."
    # A mixed model's time may be any predictor, so it orders the rows only if both use it.
    timed = spec.time == other_spec.time
    ours, theirs = (
        [_response(*pair, timed) for pair in zip(model.outcomes, data.outcomes, strict=True)]
        for model, data in ((spec, study), (other_spec, other))
    )
    return (
        _outcomes_differ(ours, theirs, study.ids)
        or _events_differ(study, other)
        or _columns_differ(study.subjects, other.subjects, study.ids)
        or _periods_differ(study, other)
    )


def _response(spec: Outcome, data: Measurements, timed: bool) -> _Response:
    limits = recording(spec, data.frame)
    value = np.clip(data.value, limits.lower, limits.upper)
    has_mass = FAMILIES[spec.family].discrete | (value <= limits.lower) | (value >= limits.upper)
    if data.levels:
        labels = np.array(data.levels)
        numbers = pd.to_numeric(labels, errors="coerce").astype(float)
        value = (labels if np.isnan(numbers).any() else numbers)[value.astype(int)]
    rows = np.lexsort((value, data.time * timed, data.subject))
    # Without a shared time, rows with equal values may be in either order.
    frame = data.frame.iloc[rows] if timed else pd.DataFrame()
    return _Response(spec, data.subject[rows], value[rows], has_mass[rows], frame)


def _outcomes_differ(ours: list[_Response], theirs: list[_Response], ids: NDArray) -> str | None:
    if len(ours) != len(theirs):
        return (
            f"one has {len(ours)} outcomes and the other {len(theirs)}. Keep every outcome in "
            "both, and leave out only the links."
        )
    for one in ours:
        # Outcomes may be named and ordered differently. A namesake's fault is the one to report.
        theirs = sorted(theirs, key=lambda other: other.spec.name != one.spec.name)
        faults = [_response_differs(one, other, ids) for other in theirs]
        if all(faults):
            return faults[0]
        del theirs[faults.index(None)]
    return None


def _response_differs(one: _Response, other: _Response, ids: NDArray) -> str | None:
    name, owners = one.spec.name, ids[one.subject]
    counts, other_counts = (np.bincount(r.subject, minlength=len(ids)) for r in (one, other))
    if (changed := counts != other_counts).any():
        return f"subjects {first_few(ids[changed])} have other numbers of measurements of {name!r}."
    if (changed := one.has_mass != other.has_mass).any():
        return (
            f"for {changed.sum():,} values of {name!r} one gives a density and the other a "
            f"probability ({one.spec.family} against {other.spec.family})."
        )
    if (changed := _unequal(one.value, other.value)).any():
        if one.spec.response != other.spec.response:
            return (
                f"one models {one.spec.response!r} and the other {other.spec.response!r}, and "
                "elpd depends on the scale of the response."
            )
        return f"the values of {name!r} differ for subjects {first_few(owners[changed])}."
    return _columns_differ(one.frame, other.frame, owners)


def _events_differ(study: Study, other: Study) -> str | None:
    if len(study.follow_up) != len(other.follow_up):
        return "one models an event that the other lacks. For an unlinked event, use links = []."
    for ours, theirs in zip(study.follow_up, other.follow_up, strict=True):
        changed = _unequal(_events(ours), _events(theirs)).any(axis=0)
        if changed.any():
            return (
                f"their events differ for subjects {first_few(study.ids[changed])}. Both need the "
                "same times, codes, schedule and split into competing events."
            )
    return None


def _events(follow_up: FollowUp) -> NDArray:
    """Causes are numbered as they first occur, since the order of the events does not matter."""
    cause = np.where(follow_up.cause < 0, np.nan, follow_up.cause)
    return np.stack([follow_up.entry, follow_up.left, follow_up.right, pd.factorize(cause)[0]])


def _periods_differ(study: Study, other: Study) -> str | None:
    ours, theirs = study.periods, other.periods
    if ours is None or theirs is None or not np.array_equal(ours.subject, theirs.subject):
        return None
    return _columns_differ(ours.frame, theirs.frame, study.ids[ours.subject])


def _columns_differ(ours: pd.DataFrame, theirs: pd.DataFrame, owners: NDArray) -> str | None:
    """Models may read different covariates, but one that both read alike must agree."""
    for name in ours.columns.intersection(theirs.columns):
        if ours[name].dtype == theirs[name].dtype:
            changed = _unequal(ours[name], theirs[name]) & ours[name].notna().to_numpy()
            if changed.any():
                return f"the column {name!r} differs for subjects {first_few(owners[changed])}."
    return None


def _unequal(ours: ArrayLike, theirs: ArrayLike) -> NDArray:
    """Numbers may differ by what a trip through a text file costs."""
    one, other = np.asarray(ours), np.asarray(theirs)
    if one.dtype.kind == other.dtype.kind == "f":
        return ~np.isclose(one, other, rtol=1e-12, atol=1e-12)
    return one.astype(str) != other.astype(str)

"""Whether one model is a special case of another, fitted to the same data."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.event import EventEncoding, LinkEncoding, covariate_rows
from jm_bayes.results.record import Record

# Each of these families becomes the other as one parameter goes to infinity.
_LIMITS = {"student_t": "gaussian", "negative_binomial": "poisson"}


def obstacles(small: Record, large: Record) -> Iterator[str]:
    """What ``small`` has that ``large`` cannot reproduce. Columns count by what they span."""
    if small.encoding.law.has_df and not large.encoding.law.has_df:
        yield "its Student-t effects"
    owners = [[o.name for o in r.encoding.outcomes for _ in o.effects] for r in (small, large)]
    ours, theirs = (
        {(names[i], names[j]) for i, j in record.parameters.pairs if names[i] != names[j]}
        for names, record in zip(owners, (small, large), strict=True)
    )
    if ours - theirs:
        yield "its correlations between outcomes"
    for k in range(len(small.encoding.outcomes)):
        yield from _outcome(small, large, k)
    for one, other in zip(small.encoding.events, large.encoding.events, strict=True):
        for what in _event(small, large, one, other):
            yield f"the {what} of {one.name!r}"


def limits(small: Record, large: Record) -> int:
    """How many of the families' and the law's parameters ``small`` holds at infinity."""
    pairs = zip(small.spec.outcomes, large.spec.outcomes, strict=True)
    count = sum(one.family != other.family for one, other in pairs)
    return count + (small.encoding.law.has_df != large.encoding.law.has_df)


def _outcome(small: Record, large: Record, k: int) -> Iterator[str]:
    one, other = small.encoding.outcomes[k], large.encoding.outcomes[k]
    if one.spec.family not in (other.spec.family, _LIMITS.get(other.spec.family)):
        yield f"the family of {one.name!r}"
        return
    # Where the models' times differ, so does the order of a subject's rows.
    ours, theirs = (
        data.frame.iloc[np.lexsort((data.value, data.subject))]
        for data in (small.study.outcomes[k], large.study.outcomes[k])
    )
    ones = np.ones((len(ours), 1))
    fixed = np.column_stack([other.fixed.evaluate(theirs), ones * other.family.has_cuts])
    for what, inner, outer in (
        ("fixed effects", one.fixed.evaluate(ours), fixed),
        ("offset", (one.offset(ours) - other.offset(theirs))[:, None], fixed),
        ("random effects", one.random.evaluate(ours), other.random.evaluate(theirs)),
        ("residual", one.residual.evaluate(ours), np.c_[other.residual.evaluate(theirs), ones]),
    ):
        if not _spans(outer, inner):
            yield f"the {what} of {one.name!r}"


def _event(small: Record, large: Record, one: EventEncoding, other: EventEncoding) -> Iterator[str]:
    if not _spans(
        other.strata.evaluate(large.study.subjects), one.strata.evaluate(small.study.subjects)
    ):
        yield "strata"
    edges = np.union1d(one.edges, other.edges)
    times = (edges[:-1] + np.diff(edges) * np.linspace(0.1, 0.9, 6)[:, None]).ravel()
    inner, outer = (
        np.column_stack([part for part in event.baseline.columns(times) if part is not None])
        for event in (one, other)
    )
    if not _spans(outer, inner):
        yield "baseline"
    (ours, owner), (theirs, other_owner) = covariate_rows(small.study), covariate_rows(large.study)
    inner = one.covariates.evaluate(ours)
    outer = np.hstack([other.covariates.evaluate(theirs), other.strata.evaluate(theirs)])
    if small.study.periods is None:
        inner, owner = inner[other_owner], other_owner
    if not (np.array_equal(owner, other_owner) and _spans(outer, inner)):
        yield "covariates"
    for link in one.links:
        if link.spec.fixed != 0 and not _has_link(small, large, link, other):
            yield f"link {link.label}"
    held = {link.spec for link in one.links}
    for link in other.links:
        if link.spec.fixed and link.spec not in held:
            yield f"absence of the fixed link {link.label}"


def _has_link(small: Record, large: Record, link: LinkEncoding, event: EventEncoding) -> bool:
    by = link.by.evaluate(small.study.subjects)
    kinds = {
        other.spec.kind
        for other in event.links
        if (other.outcome, other.spec.lag) == (link.outcome, link.spec.lag)
        and other.spec.fixed in (None, link.spec.fixed)
        and _spans(other.by.evaluate(large.study.subjects), by)
    }
    if link.spec.kind == "shared_trajectory" and {"shared_intercept", "shared_slope"} <= kinds:
        return True
    lone = small.encoding.outcomes[link.outcome].random.names == ("Intercept",)
    same = {"shared_intercept", "shared_trajectory"}
    return link.spec.kind in kinds or (lone and link.spec.kind in same and bool(same & kinds))


def _spans(outer: NDArray, inner: NDArray) -> bool:
    basis = outer / np.maximum(np.linalg.norm(outer, axis=0), 1e-300)
    left = inner - basis @ np.linalg.lstsq(basis, inner)[0]
    return bool((np.linalg.norm(left, axis=0) <= 1e-7 * np.linalg.norm(inner, axis=0)).all())

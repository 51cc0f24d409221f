"""Each subject's marginal log likelihood, and the weights that take the subject out of the fit."""

from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import NDArray

from jm_bayes.design.design import Design
from jm_bayes.errors import InputError, first_few
from jm_bayes.likelihood.chunks import pieces
from jm_bayes.likelihood.marginal import TOLERANCE, marginal_loglik
from jm_bayes.posterior.loo.psis import smooth
from jm_bayes.results.record import Record

FEWEST_DRAWS = 100
_CELLS = 2_000_000  # draws times subjects in a chunk


class Pointwise(NamedTuple):
    """Pareto-smoothed importance sampling for some of a fit's subjects."""

    rows: NDArray  # (draw,): of ``Record.flat_theta``
    subjects: NDArray  # (subject,): positions in ``Study.ids``
    loglik: NDArray  # (draw, subject), with the effects integrated out
    log_weights: NDArray  # (draw, subject): the posterior without the subject; they sum to 1
    pareto_k: NDArray  # (subject,)
    error: NDArray  # (subject,): of the integral over the effects
    r_eff: float  # effective draws per draw
    design: Design  # of these subjects


_latest: WeakKeyDictionary[Record, tuple[tuple[int, float], Pointwise]] = WeakKeyDictionary()


def pointwise(
    record: Record, draws: int | None, cores: int | None = None, tolerance: float = TOLERANCE
) -> Iterator[Pointwise]:
    """Yield the subjects in chunks, in order. A study that fits in one chunk is computed once.

    ``tolerance`` is that of the integral over the effects, in one subject's log likelihood.
    """
    thinned = thin(record, draws)
    rows = thinned.ravel()
    asked = (len(rows), tolerance)
    if record in _latest and _latest[record][0] == asked:
        yield _latest[record][1]
        return
    features, r_eff = record.features[rows], relative_efficiency(record, thinned)
    chunks = pieces(np.arange(len(record.study)), _CELLS // len(rows))
    for subjects in chunks:
        design = Design.build(record.encoding, record.study.take(subjects))
        loglik, error, _ = marginal_loglik(features, design, tolerance=tolerance, cores=cores)
        if (broken := ~np.isfinite(loglik).all(axis=0)).any():
            raise InputError(
                f"The likelihood of subjects {first_few(record.study.ids[subjects[broken]])} is "
                "zero or undefined at some draws. Check their data, and that the fit converged."
            )
        log_weights, k = smooth(np.negative(loglik.T, order="C"), r_eff)
        chunk = Pointwise(rows, subjects, loglik, log_weights.T, k, error, r_eff, design)
        if len(chunks) == 1:
            _latest[record] = asked, chunk
        yield chunk


def thin(record: Record, draws: int | None) -> NDArray:
    """``Record.thin``, for a record with enough draws to leave a subject out."""
    if record.method == "given":
        raise InputError("Leaving a subject out needs a fitted model, not given parameters.")
    check_draws(draws)
    check_draws(len(record.flat_theta))
    return record.thin(draws)


def check_draws(draws: int | None) -> None:
    """Refuse too few draws to judge the tail of the weights."""
    if draws is not None and (not isinstance(draws, int | np.integer) or draws < FEWEST_DRAWS):
        raise InputError(
            f"Leaving a subject out needs at least {FEWEST_DRAWS} draws, not {draws!r}."
        )


def good_k(draws: int) -> float:
    """The Pareto k above which this many draws give no reliable estimate."""
    return float(min(1 - 1 / np.log10(draws), 0.7))


def relative_efficiency(record: Record, rows: NDArray) -> float:
    """Effective draws per draw among rows shaped (chain, draw), averaged over the parameters.

    It is capped at 1, since antithetic chains help means but not the tail of a ratio.
    """
    if record.method not in ("nuts", "external"):
        return float(min(record.info.get("ess", np.inf) / rows.size, 1.0))
    from arviz_stats.base import array_stats

    theta = record.flat_theta[rows]
    ess = array_stats.ess(theta[..., np.ptp(theta, axis=(0, 1)) > 0], 0, 1, "mean")
    return float(np.fmin(np.mean(ess) / rows.size, 1.0))

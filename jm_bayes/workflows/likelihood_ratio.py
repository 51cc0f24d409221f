"""What a maximised likelihood gives: information criteria, and the test of nested models."""

import numpy as np
import pandas as pd
from scipy import special

from jm_bayes.design.design import Design
from jm_bayes.errors import InputError, first_few
from jm_bayes.results.record import Estimate, Record
from jm_bayes.workflows.comparable import difference
from jm_bayes.workflows.nesting import limits, obstacles


def loglik(record: Record) -> float:
    """The maximised marginal log likelihood, with all constants. Needs ``method="ml"``."""
    return _estimate(record, "The maximised log likelihood").loglik


def aic(record: Record) -> float:
    """Akaike's criterion, counting every estimated coefficient. Needs ``method="ml"``."""
    return _estimate(record, "AIC").aic


def bic(record: Record) -> float:
    """Schwarz's criterion: on subjects, or with no events on measurements. Needs ``"ml"``."""
    return _estimate(record, "BIC").bic


def likelihood_ratio(small: Record, large: Record) -> pd.Series:
    """Test a model against a larger one that contains it.

    Parameters
    ----------
    small, large
        Maximum-likelihood fits to the same data, with their outcomes and events in one order.

    Returns
    -------
    Series
        ``statistic``, twice the gain in log likelihood; ``df``, the number of added parameters;
        ``p``, from the chi-squared law; ``p_boundary``; and a ``note`` on which to use.

        ``p_boundary`` is from an equal mixture of the laws with ``df - 1`` and ``df`` degrees of
        freedom. It is given where ``small`` holds one parameter at its boundary: it drops one
        unlinked random effect, or is the normal or Poisson limit of ``large``. Otherwise it is NaN.

    Raises
    ------
    InputError
        If the data differ, the models are not nested, or a fit did not converge.

    References
    ----------
    Stram and Lee (1994), Variance components testing in the longitudinal mixed effects model.
    """
    inner, outer = (_estimate(record, "A likelihood-ratio test") for record in (small, large))
    _check(small, large)
    df, gain = outer.n_parameters - inner.n_parameters, outer.loglik - inner.loglik
    if df <= 0:
        raise InputError(
            f"The second model must have more parameters than the first, and has "
            f"{outer.n_parameters} against {inner.n_parameters}. Give the smaller model first."
        )
    if found := list(obstacles(small, large)):
        raise InputError(
            f"The models are not nested: the second cannot reproduce {first_few(found)} in the "
            "first. Compare them by AIC, or by jm.compare."
        )
    if gain < -0.02 - sum(record.info.get("loglik_error", 0.0) for record in (small, large)):
        raise InputError(
            f"The larger model's log likelihood is lower by {-gain:.3g}, so it stopped at a local "
            "maximum or does not contain the smaller."
        )
    statistic, (mixed, note) = max(2 * gain, 0.0), _null_law(small, large)
    p = float(special.chdtrc(df, statistic))
    fewer = float(special.chdtrc(df - 1, statistic)) if df > 1 else float(statistic < 1e-4)
    p_boundary = (p + fewer) / 2 if mixed else np.nan
    result = {"statistic": statistic, "df": df, "p": p, "p_boundary": p_boundary, "note": note}
    return pd.Series(result, name="likelihood ratio")


def _estimate(record: Record, what: str) -> Estimate:
    if not isinstance(record, Record):
        raise InputError(f"{what} needs fits, not {type(record).__name__}.")
    if record.estimate is None:
        raise InputError(
            f"{what} needs a fit by method 'ml', and this one is by {record.method!r}. "
            "Bayesian fits are compared by loo() and jm.compare."
        )
    return record.estimate


def _check(small: Record, large: Record) -> None:
    ours, theirs = (
        ([o.response for o in spec.outcomes], [(e.time, e.status, e.codes) for e in spec.events])
        for spec in (small.spec, large.spec)
    )
    if ours != theirs:
        raise InputError(
            "Both models need the same responses and events, in the same order. To test a link, "
            "keep the event and use links = []."
        )
    if reason := difference(small.spec, small.study, large.spec, large.study):
        raise InputError(f"The fits are not to the same data: {reason}")
    if not all(record.info.get("converged", True) for record in (small, large)):
        raise InputError("A fit did not converge, so its log likelihood is not the maximum.")


def _null_law(small: Record, large: Record) -> tuple[bool, str]:
    """Whether the statistic follows the equal mixture under the smaller model, and a sentence."""
    sample = large.study.take(np.arange(0, len(large.study), -(-len(large.study) // 2000)))
    hazard = Design.build(large.encoding, sample).hazard
    linked = set() if hazard is None else set(hazard.terms[:, 3].tolist())
    boundaries = limits(small, large)
    for one, other in zip(small.encoding.outcomes, large.encoding.outcomes, strict=True):
        dropped = len(other.effects) - len(one.effects)
        named = zip(other.effects.tolist(), other.random.names, strict=True)
        if dropped and any(k in linked and name not in one.random.names for k, name in named):
            return False, (
                "A dropped random effect is linked to an event, so p is only a guide. Test its "
                "link first, and then the effect without it."
            )
        boundaries += dropped
    if boundaries == 1:
        return True, "One parameter is at its boundary in the smaller model: use p_boundary."
    if boundaries:
        return False, "Several parameters are at a boundary in the smaller model: p is too large."
    return False, "No tested parameter is at a boundary: use p."

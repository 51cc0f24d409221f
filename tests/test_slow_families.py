"""Each family's draws and mean against scipy's distribution, and its density far in the tails."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from slow import families
from slow.compare import Case
from slow.density import trajectory_at
from slow.options import OPTIONS, model_of

from jm_bayes.components.families import FAMILIES
from jm_bayes.likelihood.subject import subject_logp


def test_every_family_has_a_slow_version():
    assert set(OPTIONS["family"]) == set(FAMILIES)


@pytest.mark.parametrize("family", OPTIONS["family"])
def test_draws_and_means(family):
    residual = ["residual formula"] * ("gaussian" in family or family == "student_t")
    case, rng = Case.of(model_of(family, *residual)), np.random.default_rng(0)
    fit, spec, rows = case.fit, case.fit.spec.outcomes[0], case.slow.rows["y"]
    outcome, theta = fit.encoding.outcomes[0], fit.flat_theta[0]
    frame, rows = (pd.concat([table] * 1000) for table in (fit.study.outcomes[0].frame, rows))
    predictor = outcome.predictor(fit.parameters, theta, frame)
    context = outcome.context(fit.parameters, theta, frame)
    law = families.distribution(spec, case.values, rows, trajectory_at(spec, case.values, rows, {}))

    mean = outcome.family.mean(predictor, context)
    np.testing.assert_allclose(mean * families.option(spec.trials, rows, 1), law.mean())

    # Each draw's place in its own distribution is uniform, once spread over any atom there.
    y, (lower, upper) = outcome.family.draw(rng, predictor, context), families.limits(spec, rows)
    assert ((y >= lower) & (y <= upper)).all()
    below = np.where(y == lower, 0, law.cdf(y - outcome.family.discrete))
    above = np.where(y == upper, 1, law.cdf(y))
    assert stats.kstest(rng.uniform(below, above), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("family", OPTIONS["family"])
@pytest.mark.parametrize("dispersion", [0.05, 500.0])
def test_densities_in_the_tails(family, dispersion):
    model = model_of(family, "random intercept").replace(events=[])
    case = Case.of(model)
    own = [key for key in case.values if key.endswith((".size", ".shape", ".precision", ".df"))]
    case = Case.of(model, {key: dispersion + 2 * key.endswith(".df") for key in own})
    effects = np.linspace(-12, 12, case.effects.size).reshape(case.effects.shape)
    parts = case.fit.problem.design.outcome_parts
    ours = subject_logp(case.fit.features, effects[None, None], parts)[0, 0]
    np.testing.assert_allclose(ours, case.slow.outcomes(case.values, effects), 1e-8, 1e-8)

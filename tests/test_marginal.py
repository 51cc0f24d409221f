"""The integral over the random effects, and its rules."""

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

import jm_bayes as jm
from jm_bayes.likelihood import marginal
from jm_bayes.likelihood.rules import LEVELS, normal_rule


@pytest.mark.parametrize("q", range(1, 11))
def test_rules_have_the_normal_moments(q):
    direction = np.random.default_rng(q).normal(size=q)
    for level in range(LEVELS):
        points, log_weights = normal_rule(q, level)
        powers = (points @ direction / np.linalg.norm(direction))[:, None] ** np.arange(6)
        moments = np.exp(log_weights) @ powers
        known = 6 if q <= 7 else 4
        np.testing.assert_allclose(moments[:known], [1, 0, 1, 0, 3, 0][:known], atol=1e-8)


def counts(outcomes, effects="normal"):
    """Independent Poisson outcomes, so that the integral is a product of single ones."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.repeat(range(8), 2), "t": np.tile([0, 1], 8)})
    names, values = [f"y{k}" for k in range(outcomes)], {}
    for name in names:
        data[name] = rng.poisson(np.exp(1 + rng.normal(size=8)).repeat(2))
        values |= {f"{name}.fixed.Intercept": 1.0, f"{name}.random_sd.Intercept": 0.8}
    if effects == "student_t":
        values["y0.random_df.df"] = 3.0
    parts = [jm.Outcome(f"{n} ~ 1", random="1", family="poisson", block=n) for n in names]
    model = jm.JointModel(subject="id", time="t", outcomes=parts, effects=effects)
    law = stats.norm(0, 0.8) if effects == "normal" else stats.t(3, 0, 0.8 / 3**0.5)
    b = np.linspace(-25, 6, 4001)
    each = stats.poisson.logpmf(data[names].to_numpy().reshape(8, 2, -1, 1), np.exp(1 + b))
    exact = np.log(integrate.trapezoid(np.exp(each.sum(axis=1)) * law.pdf(b), b)).sum(axis=1)
    return model.at(values, data), exact


@pytest.mark.parametrize("effects", ["normal", "student_t"])
@pytest.mark.parametrize("q", range(1, 7))
def test_the_integral_and_its_error_estimate(q, effects):
    fit, exact = counts(q, effects)
    found = marginal.marginal_loglik(fit.features, fit.problem.design)
    allowed = 3 * max(marginal.TOLERANCE, found.error.max())
    np.testing.assert_allclose(found.loglik[0], exact, atol=allowed)
    # Five or more effects with such heavy tails are past the rules, and get a wider bound.
    assert found.error.max() < 0.01 or (effects == "student_t" and q > 4)


def test_a_tighter_tolerance_raises_the_level():
    fit, exact = counts(2)
    loose, tight = (
        marginal.marginal_loglik(fit.features, fit.problem.design, tolerance=tolerance)
        for tolerance in (0.1, 1e-6)
    )
    assert (loose.level < tight.level).all()
    np.testing.assert_allclose(tight.loglik[0], exact, atol=2e-6)
    given = marginal.marginal_loglik(fit.features, fit.problem.design, level=0)
    np.testing.assert_allclose(given.error, abs(given.loglik[0] - exact), atol=2e-3)


def test_chunks_and_threads_change_nothing(monkeypatch):
    fit, _ = counts(2)
    theta = fit.flat_theta + np.random.default_rng(0).normal(0, 0.2, (30, 4))
    features, design = fit.parameters.features(theta), fit.problem.design
    whole = marginal.marginal_loglik(features, design, level=3, cores=1).loglik
    for name, size in (("SUBJECTS", 1), ("_CELLS", 1000), ("_DRAWS", 7)):
        monkeypatch.setattr(marginal, name, size)
    one, two = (marginal.marginal_loglik(features, design, level=3, cores=c).loglik for c in (1, 2))
    np.testing.assert_array_equal(one, two)
    np.testing.assert_allclose(one, whole, atol=1e-5)


def test_the_score_is_the_gradient():
    fit, _ = counts(2, "student_t")
    coordinates, design = fit.problem.coordinates, fit.problem.design
    x = coordinates.start() + 0.3
    features = coordinates.features(x + 1e-4 * np.vstack([np.zeros(5), np.eye(5), -np.eye(5)]))
    integral = marginal.integrate(features, design, LEVELS - 1)
    total, score = integral.loglik.sum(axis=1), marginal.score(features, design, integral)[0]
    slopes = (total[1:6] - total[6:]) / 2e-4
    np.testing.assert_allclose(coordinates.jacobian(x) @ score, slopes, atol=1e-3)

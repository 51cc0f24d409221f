"""Each subject's log density, and its gradients, against the slow version."""

import numpy as np
import pytest
from slow import trial
from slow.compare import Case
from slow.options import OPTIONS, model_of

import jm_bayes as jm
from jm_bayes.likelihood.subject import effects_gradient, features_gradient

# A closed form has only rounding error. Quadrature over time is refined only as far as it matters.
EXACT, QUADRATURE = 1e-9, 1e-4
STEP = 1e-5


def shared(*outcomes, links=("shared_intercept", "shared_slope"), **event):
    death = {"time": "time", "status": "status", "codes": "dead", "baseline": "constant"} | event
    events = [jm.Event(name="dead", formula="arm", links=links, **death)]
    return jm.JointModel(subject="id", time="t", outcomes=outcomes, events=events)


def assert_agrees(case, tolerance):
    """The values, and the derivatives along a random direction in the effects and in theta."""
    fit, slow, values, effects = case.fit, case.slow, case.values, case.effects
    np.testing.assert_allclose(case.logp(), slow(values, effects), rtol=0, atol=tolerance)

    rng, parts = np.random.default_rng(1), fit.problem.design.parts
    close = {"rtol": 1e-6, "atol": max(10 * tolerance, 1e-6)}
    step = STEP * rng.normal(size=effects.shape)
    gradient = effects_gradient(fit.features, effects[None, None], parts)[1][0, 0]
    change = (slow(values, effects + step) - slow(values, effects - step)) / 2
    np.testing.assert_allclose((gradient * step).sum(axis=0) / STEP, change / STEP, **close)

    thetas = fit.flat_theta + STEP * np.outer([1, -1], rng.normal(size=len(values)))
    weights = rng.uniform(0.5, 1.5, trial.SIZE)
    gradient = features_gradient(fit.features, effects[None, None], parts, weights[None, None])[0]
    up, down = fit.parameters.features(thetas)
    above, below = (weights @ slow(case.named(theta), effects) for theta in thetas)
    np.testing.assert_allclose(gradient @ (up - down) / STEP, (above - below) / STEP, **close)


@pytest.mark.parametrize("baseline", [{}, {"baseline": "piecewise", "knots": (1.0, 2.0, 3.5)}])
@pytest.mark.parametrize("effects", [1, 2, 4])
def test_shared_links(effects, baseline):
    if effects == 1:
        model = shared(jm.Outcome("real ~ t", random="1"), links=["shared_intercept"], **baseline)
    else:
        outcomes = [jm.Outcome("real ~ t * arm"), jm.Outcome("other ~ t")]
        model = shared(*outcomes[: effects // 2], **baseline)
    case = Case.of(model)
    assert len(case.effects) == effects
    assert_agrees(case, EXACT)


@pytest.mark.parametrize("follow_up", ["exact times", "schedule"])
@pytest.mark.parametrize("association", [0.0, 1e-12, 1.0])
def test_a_slope_term_at_and_near_zero(association, follow_up):
    model = model_of("shared_slope", follow_up)
    case = Case.of(model, {f"{model.events[0].name}.association.shared_slope(y)": association})
    sizes = np.append(0, np.logspace(-14, 0, trial.SIZE - 1))
    case.effects[1] = sizes * np.resize([1, -1], trial.SIZE)
    assert_agrees(case, EXACT)


@pytest.mark.parametrize("follow_up", ["exact times", "delayed entry", "interval censoring"])
@pytest.mark.parametrize("shape", [0.2, 0.4, 0.7, 4.0])
def test_weibull_shapes(shape, follow_up):
    given = {"dead.baseline.shape": shape, "dead.baseline.rate": 0.7 / 6**shape}
    assert_agrees(Case.of(model_of("weibull", "value", follow_up), given), QUADRATURE)


@pytest.mark.parametrize("family", OPTIONS["family"])
def test_families(family):
    residual = ["residual formula"] * ("gaussian" in family or family == "student_t")
    assert_agrees(Case.of(model_of(family, "value", *residual)), EXACT)


@pytest.mark.parametrize(
    "options",
    [
        ("broken line", "value", "piecewise", "lag"),
        ("broken line", "slope", "gompertz", "by a factor"),
        ("step function", "value", "schedule with windows"),
        ("last_observed", "schedule with windows", "lag"),
        ("shared_rate", "start-stop rows", "strata", "competing causes"),
        ("shared_trajectory", "interval censoring", "correlated outcomes", "Student-t effects"),
        ("shared_slope", "schedule and death", "independent blocks", "Student-t effects"),
    ],
    ids=", ".join,
)
def test_closed_forms(options):
    assert_agrees(Case.of(model_of(*options)), EXACT)


@pytest.mark.parametrize(
    "options",
    [
        ("natural spline", "value and area", "spline"),
        ("natural spline", "slope", "by a number"),
        ("square root", "average", "piecewise"),
        ("quadratic", "shared_trajectory", "delayed entry"),
        ("shared_slope", "piecewise", "schedule", "competing causes"),
        ("value", "weibull", "interval censoring", "competing causes"),
    ],
    ids=", ".join,
)
def test_quadrature(options):
    assert_agrees(Case.of(model_of(*options)), QUADRATURE)


def test_no_link_and_no_event():
    unlinked = shared(jm.Outcome("real ~ t"), links=[])
    assert_agrees(Case.of(unlinked), EXACT)
    assert_agrees(Case.of(unlinked.replace(events=[])), EXACT)


@pytest.mark.parametrize(
    ("random", "links"),
    [
        ("1", ["shared_intercept"]),
        ("t", ["shared_intercept", "shared_slope"]),
        ("t + I(t^2)", ["shared_trajectory"]),
    ],
)
def test_default_links(random, links):
    outcome = jm.Outcome("real ~ t", random=random)
    default, stated = (Case.of(shared(outcome, links=given)) for given in (None, links))
    assert default.values == stated.values
    np.testing.assert_array_equal(default.logp(), stated.logp())

"""Means and imputations with each of a model's options, against whole simulated trials."""

import numpy as np
import pytest
from slow import trial
from slow.options import model_of

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ExtrapolationWarning")

CELLS = [
    ("student_t", "residual formula", "broken line", "value", "weibull", "schedule and death"),
    ("censored_gaussian", "quadratic", "area", "strata", "competing causes"),
    ("binomial", "natural spline", "shared_trajectory", "spline", "interval censoring"),
    ("negative_binomial", "random intercept", "by a factor", "gompertz", "schedule"),
    ("gamma", "square root", "average", "lag", "start-stop rows"),
    ("beta", "correlated outcomes", "slope", "by a number", "schedule with windows"),
    ("ordinal", "Student-t effects", "shared_rate", "piecewise", "delayed entry"),
    ("independent blocks", "step function", "last_observed", "schedule and death"),
]


def given(options):
    model = model_of(*options)
    events = [e if e.schedule else e.replace(terminal=False) for e in model.events]
    model = model.replace(events=events)
    return model.at(trial.plausible(model), *trial.tables(model))


@pytest.mark.parametrize("options", CELLS, ids=", ".join)
def test_every_option_has_means_and_imputations(options):
    fit, time = given(options), trial.SCHEDULE[2]
    varying = {"dose": "step function", "days": "negative_binomial", "treated": "start-stop rows"}
    at = {name: 1 for name, option in varying.items() if option in options}
    means = fit.population_means(time, outcome="y", at=at)
    asked = {"quantity": ["remaining", "incidence"], "event": fit.spec.events[0].name}
    table = fit.contrast("arm", time, outcome="y", at=at, **asked)
    imputed = fit.impute(time, outcome="y", imputations=2, seed=1)
    assert np.isfinite([*means["estimate"], *table["estimate"], *imputed["y"]]).all()
    assert len(imputed) == 2 * len(fit.study)


@pytest.mark.parametrize("options", [CELLS[0], CELLS[5]], ids=", ".join)
def test_those_who_remain_are_those_who_attend_a_simulated_visit(options):
    fit, time = given(options), trial.SCHEDULE[2]
    visits, _ = fit.simulate(40_000, visit_times=trial.SCHEDULE, end=trial.SCHEDULE[-1], seed=1)
    seen = visits.loc[visits["t"] == time, fit.spec.outcomes[0].response]
    found = fit.population_means(time, quantity="remaining", outcome="y")["estimate"][0]
    assert found == pytest.approx(seen.mean(), abs=4 * seen.sem())

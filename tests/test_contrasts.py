"""Population means and contrasts, against closed forms, slow integrals and plain simulation."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import jm_bayes as jm
from jm_bayes.posterior.treatment.contrasts import contrast, population_means

SCHEDULE = [0.0, 1.0, 2.0, 4.0]
BETA = {"Intercept": 0.3, "t": -0.2, "arm[b]": 0.1, "x": 0.5, "t:arm[b]": 0.15}
SD, CORRELATION = np.array([0.8, 0.3]), 0.4
COVARIANCE = np.outer(SD, SD) * np.array([[1, CORRELATION], [CORRELATION, 1]])
RATE, ARM, G0, G1 = 0.15, -0.6, 0.5, 0.8


def tables(family="gaussian"):
    """A small trial in which ``x`` is higher in arm b."""
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame({"id": range(40), "arm": ["a", "b"] * 20})
    subjects["x"] = rng.integers(0, 3, 40) + (subjects["arm"] == "b") * 1.0
    subjects = subjects.assign(end=rng.choice([1.5, 3.0, 4.5], 40), died=rng.integers(0, 3, 40))
    visits = subjects[["id", "end"]].merge(pd.DataFrame({"t": SCHEDULE}), how="cross")
    visits = visits[visits["t"] < visits["end"] - (visits["id"] % 3 == 0)].drop(columns="end")
    top = {"gaussian": 9, "poisson": 9, "bernoulli": 2, "ordinal": 3}[family]
    return visits.assign(y=rng.integers(0, top, len(visits))), subjects


def given(family="gaussian", events=None, effects="normal", formula="t * arm + x", **values):
    events = [death()] if events is None else events
    outcome = jm.Outcome(f"y ~ {formula}", family=family)
    model = jm.JointModel(subject="id", time="t", outcomes=outcome, events=events, effects=effects)
    known = BETA | {
        "sd": 0.7,
        "df": 5.0,
        "cut(0|1)": -0.5,
        "cut(1|2)": 1.0,
        "rate": RATE,
        "shared_intercept(y)": G0,
        "shared_slope(y)": G1,
        "last_observed(y)": 0.6,
    }
    own = {"random_sd": dict(zip(["Intercept", "t"], SD, strict=True)), "hazard": {"arm[b]": ARM}}
    own["random_corr"] = {"Intercept, t": CORRELATION}
    table = model.prior_summary(*tables(family))
    table["estimate"] = [
        values.get(term, own.get(block, known).get(term, 0.1))
        for block, term in zip(table["block"], table["term"], strict=True)
    ]
    return model.at(table, *tables(family))


def death(**options):
    fields = {"time": "end", "status": "died", "codes": 1, "terminal": True, "name": "death"}
    return jm.Event(**(fields | {"formula": "arm", "baseline": "constant"} | options))


def dropout(**options):
    return jm.Event(schedule=SCHEDULE, formula="arm", baseline="constant", **options)


def centre(t, b, x):
    return 0.3 - 0.2 * t + b * (0.1 + 0.15 * t) + 0.5 * np.asarray(x)


def dense_effects():
    z = np.linspace(-7, 7, 141)
    standard = np.stack(np.meshgrid(z, z)).reshape(2, -1)
    return np.linalg.cholesky(COVARIANCE) @ standard, special.softmax(-(standard**2).sum(0) / 2)


def cumulative(t, b, effects, start=0.0):
    def from_zero(t):
        return t * special.exprel(G1 * effects[1] * t)

    return RATE * np.exp(ARM * b + G0 * effects[0]) * (from_zero(t) - from_zero(start))


RESPONSES = {
    "gaussian": lambda m: m,
    "poisson": np.exp,
    "bernoulli": special.expit,
    "ordinal": lambda m: special.expit(m - 0.3 + 0.5) + special.expit(m - 0.3 - 1.0),
}


@pytest.mark.parametrize("family", RESPONSES)
def test_means_match_a_dense_grid(family):
    table = population_means(given(family), [4, 0, 1.5], by="arm")
    (effects, weights), subjects = dense_effects(), tables()[1]
    assert len(table) == 12
    for row in table.itertuples():
        b, x = row.group == "b", subjects.loc[subjects["arm"] == row.group, "x"].to_numpy()
        mean = RESPONSES[family](centre(row.time, b, x)[:, None] + [1, row.time] @ effects)
        mass = weights * np.exp(-cumulative(row.time, b, effects) * (row.quantity == "remaining"))
        assert row.estimate == pytest.approx(mean.mean(0) @ mass / mass.sum(), 1e-4, 1e-5)


def test_a_contrast_is_standardised_and_groups_are_not():
    fit = given()
    table = contrast(fit, "arm", [2, 4], quantity=["mean", "change"])
    np.testing.assert_allclose(table["estimate"], [0.4, 0.7, 0.3, 0.6])
    assert contrast(fit, "arm", 4, quantity="change", since=2)["estimate"][0] == pytest.approx(0.3)
    assert contrast(fit, "arm", 4, reference="b")["estimate"][0] == pytest.approx(-0.7)
    gap = np.diff(tables()[1].groupby("arm")["x"].mean())[0]
    means = population_means(fit, 4, by="arm", quantity="mean")["estimate"]
    assert np.diff(means)[0] == pytest.approx(0.7 + 0.5 * gap)
    held = population_means(fit, 4, by="arm", quantity="mean", at={"x": 1})["estimate"]
    np.testing.assert_allclose(held, [0.0, 0.7], atol=1e-12)


def test_a_numeric_arm_may_have_several_levels():
    table = contrast(given(), "x", 1, reference="2")
    assert table["arm"].tolist() == [0, 1, 3]
    np.testing.assert_allclose(table["estimate"], [-1, -0.5, 0.5])


def test_student_t_effects_under_a_logit_link():
    fit, t = given("bernoulli", effects="student_t"), 4.0
    scale = np.sqrt([1, t] @ COVARIANCE @ [1, t] * 3 / 5)
    expected = [stats.t(5, centre(t, b, 2), scale).expect(special.expit) for b in (0, 1)]
    found = contrast(fit, "arm", t, at={"x": 2})["estimate"][0]
    assert found == pytest.approx(expected[1] - expected[0], abs=2e-5)
    with pytest.raises(jm.InputError, match="is infinite"):
        population_means(given("poisson", effects="student_t"), 1)


def test_survival_contrasts_match_a_dense_grid():
    effects, weights = dense_effects()

    def gap(t):
        return (np.exp(-cumulative(t, 1, effects)) - np.exp(-cumulative(t, 0, effects))) @ weights

    table = contrast(given(), "arm", 3, quantity=["survival", "incidence", "restricted_mean"])
    expected = [gap(3), -gap(3), integrate.quad(gap, 0, 3)[0]]
    np.testing.assert_allclose(table["estimate"], expected, atol=2e-5)

    horizons = [0.1 + 0.2, 2 / 3, 1.7, 3]
    table = contrast(given(), "arm", horizons, quantity="restricted_mean")
    expected = [integrate.quad(gap, 0, horizon)[0] for horizon in horizons]
    np.testing.assert_allclose(table["estimate"], expected, atol=2e-5)


def test_competing_incidences_add_up():
    fit = given(events=[death(), death(name="other", codes=2, formula="1", terminal=False)])
    parts = [contrast(fit, "arm", 3, quantity="incidence", event=e) for e in ("death", "other")]
    whole = contrast(fit, "arm", 3, quantity="survival")
    assert sum(part["estimate"][0] for part in parts) == pytest.approx(-whole["estimate"][0], 1e-4)
    assert whole["of"][0] == "death or other"
    with pytest.raises(jm.InputError, match="Whose incidence"):
        contrast(fit, "arm", 3, quantity="incidence")
    with pytest.raises(jm.InputError, match="freedom from them all"):
        contrast(fit, "arm", 3, quantity="survival", event="other")


def test_those_who_remain_are_free_of_death_and_dropout():
    fit, (effects, weights) = given(events=[death(), dropout()]), dense_effects()
    mass = weights * np.exp(-2 * cumulative(4, 0, effects))
    found = population_means(fit, 4, quantity="remaining", at={"arm": "a", "x": 0})
    assert found["estimate"][0] == pytest.approx(-0.5 + [1, 4] @ effects @ mass / mass.sum(), 1e-4)


def test_delayed_entry_counts_from_the_start():
    visits, subjects = tables()
    subjects["entry"] = subjects["id"] % 2 * 0.25
    visits = visits[visits["t"] >= visits["id"] % 2 * 0.25]
    model = jm.JointModel(**dict(given().spec) | {"events": [death(entry="entry")]})
    fit, (effects, weights) = model.at(given().summary(), visits, subjects), dense_effects()
    mass = weights * np.exp(-cumulative(3, 0, effects, start=1))
    found = population_means(fit, 3, quantity="remaining", at={"arm": "a", "x": 0}, start=1)
    assert found["estimate"][0] == pytest.approx(-0.3 + [1, 3] @ effects @ mass / mass.sum(), 1e-4)


def test_dropout_on_recorded_values_matches_a_plain_simulation():
    rng, t = np.random.default_rng(1), np.array(SCHEDULE)
    effects = rng.multivariate_normal([0, 0], COVARIANCE, 400_000)
    y = centre(t, 0, 0) + effects[:, :1] + effects[:, 1:] * t + rng.normal(0, 0.7, (400_000, 4))
    stays = rng.random((400_000, 3)) < np.exp(-RATE * np.exp(0.6 * y[:, :-1]) * np.diff(t))
    expected = [y[stays[:, :k].all(axis=1), k].mean() for k in range(4)]
    fit = given(events=[dropout(links="last_observed")])
    found = population_means(fit, quantity="remaining", at={"arm": "a", "x": 0})
    np.testing.assert_allclose(found["estimate"], expected, atol=0.01)
    with pytest.raises(jm.InputError, match="Give 'visit_times'"):
        population_means(given(events=[death(links="last_observed")]), 2)


def test_intervals_are_those_of_the_draws():
    fit = given()
    theta = np.tile(fit.theta, (2, 50, 1))
    position = fit.parameters.keys.index("y.fixed.t:arm[b]")
    theta[..., position] = np.random.default_rng(0).normal(size=(2, 50))
    row = contrast(replace(fit, theta=theta), "arm", 4).iloc[0]
    draws = 0.1 + 4 * theta[..., position]
    expected = [draws.mean(), draws.std(ddof=1), *np.quantile(draws, [0.025, 0.975])]
    np.testing.assert_allclose(row[["estimate", "sd", "lower", "upper"]].astype(float), expected)


def test_labels():
    table = contrast(given(), "arm", [0, 2], quantity=["mean", "remaining", "survival"])
    notes = table["note"].str.partition(":")[0].tolist()
    assert notes == ["", "hypothetical", "those who remain", "those who remain", "", ""]
    assert not contrast(given(events=[death(terminal=False)]), "arm", 2)["note"].any()
    unstated = given(events=[death(terminal=None)])
    assert len(contrast(unstated, "arm", 2, quantity="survival"))
    with pytest.raises(jm.InputError, match="terminal=True"):
        contrast(unstated, "arm", 2)


def test_time_as_a_factor_and_beyond_the_data():
    fit = given(events=[], formula="factor(t) + arm")
    assert population_means(fit)["time"].tolist() == SCHEDULE
    with pytest.raises(jm.InputError, match=r"not defined at 3\. Choose from 0, 1, 2, 4"):
        contrast(fit, "arm", 3)
    with pytest.warns(jm.ExtrapolationWarning):
        contrast(given(), "arm", 9)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"arm": "arms"}, "Did you mean 'arm'"),
        ({"reference": "c"}, "no level 'c'"),
        ({"quantity": "median"}, "Unknown quantity"),
        ({"quantity": []}, "Give a 'quantity'"),
        ({"since": 1}, "only to the quantity change"),
        ({"event": "death"}, "only to the quantity survival"),
        ({"outcome": "z"}, "no outcome 'z'"),
        ({"at": {"arm": "a"}}, "is the arm"),
        ({"at": {"x": 1}, "quantity": "survival"}, "does not depend"),
        ({"arm": "x", "quantity": "survival"}, "Add it to the event's formula"),
        ({"quantity": "remaining", "visit_times": [1]}, "has no effect"),
        ({"quantity": "remaining", "start": 1}, "for delayed entry"),
        ({"times": [-1]}, "not negative"),
        ({"draws": 0}, "positive whole number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(jm.InputError, match=message):
        contrast(given(), **({"arm": "arm", "times": 2} | options))


def test_an_ordinal_mean_says_when_its_codes_are_not_the_data_s():
    visits, subjects = tables("ordinal")
    outcome = jm.Outcome("y ~ t", family="ordinal", random="1")
    model = jm.JointModel(subject="id", time="t", outcomes=outcome)
    for shift, note in ((0, ""), (1, "in codes that run from 0 for '1' to 2 for '3'")):
        data = visits.assign(y=visits["y"] + shift), subjects
        fit = model.at(model.prior_summary(*data).assign(estimate=[0.1, 0.2, 0.3, 0.4]), *data)
        assert population_means(fit, 1)["note"][0] == note
        assert note in fit.impute(1, imputations=1)["note"][0]

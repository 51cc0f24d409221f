"""Imputation against the conditional normal law, Rubin's rules, and the published trial."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jm_bayes as jm
from jm_bayes.likelihood.chunks import on_cores
from jm_bayes.posterior.treatment.contrasts import contrast
from jm_bayes.posterior.treatment.pooling import pool
from jm_bayes.workflows.imputation import ancova, impute, tipping_point

TIMES = np.array([0.0, 1.0, 2.0, 4.0])
PARAMETERS = {
    "y.fixed.Intercept": 1.0,
    "y.fixed.t": 0.5,
    "y.fixed.arm[drug]": -0.4,
    "y.fixed.t:arm[drug]": -0.7,
    "y.residual.sd": 0.6,
    "y.random_sd.Intercept": 1.0,
    "y.random_sd.t": 0.4,
    "y.random_corr.Intercept, t": 0.3,
}
DROPOUT = jm.Event(schedule=TIMES.tolist(), links=[], baseline="constant")
ARMS = {"arm": "arm", "reference": "control"}


def trial():
    """Odd ids are on the drug. Ids 0 to 5 leave after time 1, and id 7 misses only that visit."""
    rng = np.random.default_rng(2)
    subjects = pd.DataFrame({"id": range(30), "arm": ["control", "drug"] * 15})
    visits = subjects.merge(pd.DataFrame({"t": TIMES}), how="cross")
    visits["y"] = 1 + visits["t"] * (0.5 - 0.9 * (visits["arm"] == "drug")) + rng.normal(size=120)
    return visits.query("not (id < 6 and t > 1) and not (id == 7 and t == 1)")


def given(events=(DROPOUT,), visits=None, extra=None, **outcome):
    outcomes = jm.Outcome("y ~ t * arm", **outcome)
    model = jm.JointModel(subject="id", time="t", outcomes=outcomes, events=events)
    rates = {f"{event.name}.baseline.rate": 0.2 for event in events}
    values = {k: v for k, v in (PARAMETERS | rates | (extra or {})).items() if v is not None}
    return model.at(values, trial() if visits is None else visits)


def wide(table, subject):
    return table[table["id"] == subject].pivot(index="imputation", columns="t", values="y")


@pytest.mark.parametrize("ratio", [1.0, 2.0])
@pytest.mark.parametrize(
    "assumption", ["missing_at_random", "jump_to_reference", "copy_reference", "copy_increments"]
)
def test_draws_follow_the_conditional_normal_law(assumption, ratio):
    options = {"residual": "arm", "extra": {"y.residual.sd_ratio(arm[drug])": ratio}}
    fit, count = given(**(options if ratio != 1 else {})), 4000
    based = {} if assumption == "missing_at_random" else ARMS
    table = impute(fit, assumption=assumption, imputations=count, seed=1, **based)
    control = 1 + 0.5 * TIMES
    drug = control - 0.4 - 0.7 * TIMES
    on_drug = {
        "missing_at_random": drug,
        "jump_to_reference": np.r_[drug[:2], control[2:]],
        "copy_reference": control,
        "copy_increments": np.r_[drug[:2], control[2:] - control[1] + drug[1]],
    }[assumption]
    z = np.column_stack([np.ones(4), TIMES])
    for subject, mean, sd in ((0, control, 0.6), (1, on_drug, 0.6 if based else 0.6 * ratio)):
        v = z @ [[1, 0.12], [0.12, 0.16]] @ z.T + sd**2 * np.eye(4)
        y, slope = wide(table, subject).to_numpy(), v[2:, :2] @ np.linalg.inv(v[:2, :2])
        root = np.linalg.cholesky(v[2:, 2:] - slope @ v[:2, 2:])
        white = np.linalg.solve(root, (y[:, 2:] - mean[2:] - slope @ (y[0, :2] - mean[:2])).T)
        np.testing.assert_allclose(white.mean(axis=1), 0, atol=4 / np.sqrt(count))
        np.testing.assert_allclose(np.cov(white), np.eye(2), atol=4 * np.sqrt(2 / count))


def test_imputations_do_not_depend_on_the_cores(monkeypatch):
    monkeypatch.setattr("jm_bayes.posterior.treatment.imputation._CHUNK", 500)
    fit, tables = given(), []
    for cores in (1, 3):
        with on_cores(cores):
            tables.append(impute(fit, imputations=20, seed=1))
    pd.testing.assert_frame_equal(*tables)
    assert wide(tables[0], 0)[4.0].nunique() == 20


def test_a_link_tilts_the_imputed_values():
    event = DROPOUT.replace(links=["shared_rate"])
    fit = given([event], extra={"dropout.association.shared_rate(y)": 3.0})
    drawn = wide(impute(fit, imputations=3000, seed=1), 0)
    b = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.12], [0.12, 0.16]], 400_000)
    lines, hazard = 1 + b[:, :1] + (0.5 + b[:, 1:]) * TIMES, 0.2 * np.exp(3 * b[:, 1])
    weights = stats.norm.pdf(drawn.iloc[0, :2], lines[:, :2], 0.6).prod(axis=1)
    weights *= np.exp(-hazard) - np.exp(-2 * hazard)
    expected = np.average(lines[:, 3], weights=weights)
    assert drawn[4.0].mean() == pytest.approx(expected, abs=4 * drawn[4.0].sem())
    with pytest.raises(jm.InputError, match="no fit to repeat"):
        impute(fit, assumption="missing_at_random")


def test_the_table_keeps_what_was_recorded_and_shifts_only_after_dropout():
    fit = given()
    table = impute(fit, imputations=3, seed=5)
    assert len(table) == 3 * 120
    pd.testing.assert_frame_equal(table, impute(fit, imputations=3, seed=5))
    kept = table[~table["imputed"] & (table["imputation"] == 2)]
    np.testing.assert_array_equal(kept[["id", "t", "y"]], trial()[["id", "t", "y"]])
    assert table["after_dropout"].equals((table["id"] < 6) & (table["t"] > 1))
    shifted = impute(fit, arm="arm", delta={"drug": 2}, imputations=3, seed=5)
    moved = table["after_dropout"] & (table["arm"] == "drug")
    np.testing.assert_allclose(shifted["y"] - table["y"], 2.0 * moved, atol=1e-12)


def test_subjects_who_are_not_yet_due_have_not_dropped_out():
    visits = trial().assign(until=lambda rows: np.where(rows["id"] == 1, 1.5, 9.0))
    table = impute(given([DROPOUT.replace(censor="until")], visits), imputations=1)
    assert set(table.loc[table["after_dropout"], "id"]) == {0, 2, 3, 4, 5}
    assert table.loc[table["id"] == 1, "imputed"].sum() == 2


def test_nothing_is_imputed_after_death():
    visits = trial().assign(
        end=lambda rows: np.where(rows["id"] < 4, 1.5, 4.0), died=lambda rows: rows["id"] < 3
    )
    death = jm.Event(time="end", status="died", links=[], baseline="constant", terminal=True)
    fit = given([death, DROPOUT], visits)
    table = impute(fit, imputations=2000, seed=1)
    assert table.loc[table["id"] < 3, "t"].max() == 1
    alive = wide(table, 3).notna().mean()
    np.testing.assert_allclose(alive, np.exp(-0.2 * np.maximum(TIMES - 1.5, 0)), atol=0.04)
    assert wide(table, 4).notna().all(axis=None)
    assert "not a randomised comparison" in ancova(fit, "arm", imputations=5)["note"][0]
    assert "randomised" not in ancova(fit, "arm", 1, imputations=5)["note"][0]
    assert "survivors only" in pool(table[table["imputation"] < 4], mean_of_y)["note"][0]
    with pytest.raises(jm.InputError, match="terminal=True"):
        impute(given([death.replace(terminal=None)], visits))


def test_a_binary_outcome_is_shifted_on_the_log_odds():
    visits = trial().assign(y=lambda rows: rows["y"] > 1)
    fit = given(visits=visits, family="bernoulli", extra={"y.residual.sd": None})
    table = impute(fit, 4, arm="arm", delta={"control": 40, "drug": -40}, imputations=5, seed=1)
    after = table[table["after_dropout"]]
    assert after["y"].equals(1.0 * (after["arm"] == "control"))
    with pytest.raises(jm.InputError, match="needs a Gaussian outcome"):
        impute(fit, assumption="copy_reference", **ARMS)
    with pytest.raises(jm.InputError, match="cannot simply be shifted"):
        tipping_point(fit, "arm")


def mean_of_y(rows):
    return rows["y"].mean(), rows["y"].sem()


def test_rubins_rules_by_hand():
    table = pd.DataFrame({"imputation": [1, 2, 3], "y": [1.0, 2.0, 3.0]})
    # Within 4 and between 1 make a total of 16/3, a quarter of it from the missing values.
    large = pool(table, lambda rows: (rows["y"].item(), 2.0)).iloc[0]
    assert (large["estimate"], large["se"] ** 2, large["df"]) == pytest.approx((2, 16 / 3, 32))
    small = pool(table, lambda rows: (pd.Series({"a": rows["y"].item()}), [2.0], 17)).iloc[0]
    df = 1 / (1 / 32 + 1 / (18 / 20 * 17 * 0.75))
    assert (small["term"], small["df"]) == ("a", pytest.approx(df))
    assert small["upper"] == pytest.approx(2 + stats.t.ppf(0.975, df) * np.sqrt(16 / 3))
    assert small["p"] == pytest.approx(2 * stats.t.sf(2 / np.sqrt(16 / 3), df))
    for wrong in (1.0, (1.0, 0.0), (np.nan, 1.0), ([1, 2], [1, 2, 3]), ("a", "b")):
        with pytest.raises(jm.InputError, match="analysis"):
            pool(table, lambda rows, wrong=wrong: wrong)


def test_the_ancova_is_least_squares_on_each_imputation():
    def least_squares(rows):
        first, last = rows[rows["t"] == 0], rows[rows["t"] == 4]
        x = np.column_stack([last["arm"] == "drug", np.ones(30), first["y"]])
        beta, squares, *_ = np.linalg.lstsq(x, last["y"])
        return beta[0], np.sqrt(squares[0] / 27 * np.linalg.inv(x.T @ x)[0, 0]), 27

    fit, options = given(), {"delta": {"drug": 1.5}, "imputations": 20, "seed": 3}
    expected = pool(impute(fit, [0, 4], arm="arm", **options), least_squares).drop(columns="term")
    found = ancova(fit, "arm", **options)
    assert found["covariates"][0] == "baseline_value"
    pd.testing.assert_frame_equal(found[expected.columns], expected, check_dtype=False)


@pytest.mark.parametrize("delta_of_reference", [0.0, -30.0])
def test_the_tipping_point_is_where_the_ancova_tips(delta_of_reference):
    fit, options = given(), {"imputations": 50, "seed": 1}
    table = tipping_point(fit, "arm", reference_deltas=delta_of_reference, **options)
    (point,) = table.loc[table["tipping"], "delta"]
    assert table["delta"].min() < point < table["delta"].max()
    delta = {"drug": point, "control": delta_of_reference}
    assert ancova(fit, "arm", delta=delta, **options)["p"][0] == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (impute, {"assumption": "jump"}, "Unknown assumption"),
        (impute, {"assumption": "copy_reference", "arm": "arm"}, "control's level"),
        (impute, {"delta": {"drug": 1}}, "needs 'arm'"),
        (impute, {"arm": "arm"}, "has no effect"),
        (impute, {"arm": "arm", "delta": 2}, "maps arms to shifts"),
        (impute, {"arm": "arm", "delta": {"drugs": 2}}, "Did you mean 'drug'"),
        (impute, {"arm": "arm", "delta": {"drug": np.nan}}, "finite number"),
        (impute, {"imputations": 10**9}, "GB"),
        (impute, {"seed": -1}, "'seed'"),
        (ancova, {"arm": "arm", "imputations": 1}, "at least 2"),
        (ancova, {"arm": "arm", "time": [1, 2]}, "one 'time'"),
        (ancova, {"arm": "arm", "covariates": "age"}, "'keep'"),
        (ancova, {"arm": "arm", "covariates": "arm"}, "always compared"),
        (ancova, {"arm": "arm", "time": 0, "covariates": "baseline_value"}, "a later 'time'"),
        (tipping_point, {"arm": "arm", "time": 1, "imputations": 5}, "nothing to shift"),
        (tipping_point, {"arm": "arm", "deltas": ["x"]}, "finite numbers"),
    ],
)
def test_refusals(function, options, message):
    with pytest.raises(jm.InputError, match=message):
        function(given(), **options)


@pytest.fixture(scope="module")
def antidepressant(reference):
    visits = reference("dia_antidepressant")
    visits["week"] = visits["VISIT"].map({4: 1, 5: 2, 6: 4, 7: 6})
    outcome = jm.Outcome("CHANGE ~ factor(week) * (BASVAL + THERAPY)")
    return jm.JointModel(subject="PATIENT", time="week", outcomes=outcome), visits


def test_the_antidepressant_trial_by_maximum_likelihood(antidepressant):
    model, visits = antidepressant
    labelled = jm.Outcome("CHANGE ~ factor(VISIT) * (BASVAL + THERAPY)")
    fit = model.replace(outcomes=labelled).fit(
        visits, method="ml", seed=1, draws=20_000, cores=1, progress=False
    )
    row = contrast(fit, "THERAPY", 6, reference="PLACEBO").iloc[0]
    assert fit.estimate.loglik == pytest.approx(-1752.356, abs=0.02)
    assert row["estimate"] == pytest.approx(-2.8217, abs=0.03 * 1.1691)
    assert row["sd"] == pytest.approx(1.1691, rel=0.03)


@pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
def test_the_published_antidepressant_results(antidepressant):
    """The published figures have an unstructured covariance, so they are allowed 0.2."""
    model, visits = antidepressant
    model = model.replace(events=jm.Event(schedule=[1, 2, 4, 6], formula="THERAPY", links=[]))
    fit = model.fit(visits, seed=1, cores=1, progress=False)
    options = {"reference": "PLACEBO", "imputations": 4000, "seed": 1}
    names = ["missing_at_random", "copy_increments", "copy_reference", "jump_to_reference"]
    table = ancova(fit, "THERAPY", assumption=names, **options)
    np.testing.assert_allclose(table["estimate"], [-2.80, -2.45, -2.37, -2.12], atol=0.2)
    np.testing.assert_allclose(table["se"][[0, 3]], [1.12, 1.13], atol=0.2)
    assert table["estimate"].is_monotonic_increasing
    tipping = tipping_point(fit, "THERAPY", **options).query("tipping")
    assert tipping["delta"].item() == pytest.approx(2.3, abs=0.2)


def test_an_ancova_needs_the_arm_in_the_imputation_model():
    model = jm.JointModel(subject="id", time="t", outcomes=jm.Outcome("y ~ t"), keep="arm")
    fit = model.at({k: v for k, v in PARAMETERS.items() if "arm" not in k}, trial())
    for analysis in (ancova, tipping_point):
        with pytest.raises(jm.InputError, match="as if 'arm' had no effect"):
            analysis(fit, "arm")


def test_a_time_with_no_visits_is_labelled():
    fit = given()
    assert "few were measured" in ancova(fit, "arm", 3, imputations=2)["note"][0]
    assert "few were measured" in pool(impute(fit, [3, 4], imputations=2), mean_of_y)["note"][0]
    assert not impute(fit, imputations=1)["note"].str.contains("few were measured").any()

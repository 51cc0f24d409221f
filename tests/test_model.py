"""Fitting through the public interface."""

import os
import signal
import threading
import warnings

import arviz as az
import numpy as np
import pandas as pd
import pytest
from trials import QUICK, model, trial

import jm_bayes as jm
from jm_bayes.inference import native, nuts

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
VISITS, SUBJECTS = trial(150)
MODEL = model(baseline="constant")


@pytest.fixture(scope="module")
def fit():
    return MODEL.fit(VISITS, SUBJECTS, seed=1, progress=False)


def gap(one, other):
    """How many posterior SDs apart two summaries' estimates are, at most."""
    return np.abs((one["estimate"] - other["estimate"]) / one["sd"]).max()


def test_summary_has_the_documented_rows_and_recovers_the_truth(fit):
    table = fit.summary()
    assert list(table) == [
        *("submodel", "block", "term", "estimate", "sd", "lower", "upper"),
        *("ess_bulk", "ess_tail", "r_hat"),
    ]
    truth = {
        "y.fixed.Intercept": 10,
        "y.fixed.t": -0.5,
        "y.residual.sd": 0.5,
        "y.random_sd.Intercept": 1,
        "y.random_sd.t": 0.4,
        "y.random_corr.Intercept, t": 0,
        "event.baseline.rate": 0.15 * np.exp(-0.3),
        "event.hazard.arm[control]": 0.3,
        "event.association.shared_intercept(y)": 0.4,
        "event.association.shared_slope(y)": 0.6,
    }
    assert list(table["submodel"] + "." + table["block"] + "." + table["term"]) == list(truth)
    assert gap(table, {"estimate": list(truth.values())}) < 3
    assert fit.notes == ()


def test_idata_is_labelled_and_agrees_with_arviz(fit):
    posterior = fit.idata["posterior"]
    assert posterior["effects"].dims == ("chain", "draw", "subject", "effect")
    assert list(posterior["subject"]) == list(SUBJECTS["id"])
    slope = posterior["y.fixed"].sel({"y.fixed.term": "t"})
    row = fit.summary().iloc[1]
    assert [row["lower"], row["upper"]] == pytest.approx(slope.quantile([0.025, 0.975]))
    assert row["ess_bulk"] == pytest.approx(float(az.ess(slope.to_numpy())))
    assert row["r_hat"] == pytest.approx(float(az.rhat(slope.to_numpy())), abs=1e-3)


def test_hazard_ratios_and_covariances_follow_from_the_draws(fit):
    posterior = fit.idata["posterior"]
    g, sd = (
        posterior[name].to_numpy().reshape(-1, 2) for name in ("event.association", "y.random_sd")
    )
    ratios = fit.hazard_ratios().set_index(["term", "per"])
    assert ratios.loc[("shared_slope(y)", "unit"), "estimate"] == pytest.approx(
        np.exp(g[:, 1].mean())
    )
    per_sd = ratios.loc[("shared_slope(y)", "SD")]
    assert per_sd["time"] == pytest.approx(SUBJECTS["end"].median())
    assert per_sd["estimate"] == pytest.approx(np.exp((g[:, 1] * sd[:, 1]).mean() * per_sd["time"]))
    covariance = posterior["y.random_corr"].to_numpy().ravel() * sd.prod(axis=1)
    assert list(fit.covariances()["estimate"]) == pytest.approx(
        [*(sd**2).mean(0), covariance.mean()]
    )


def test_printing_gives_counts_and_keeps_text_as_text(fit):
    counts = f"150 subjects, {len(VISITS)} visits, {SUBJECTS['died'].sum()} events"
    assert counts in str(fit)
    assert counts in fit._repr_html_()
    visits = VISITS.assign(y=VISITS["y"].mask(np.arange(len(VISITS)) < 3))
    subjects = SUBJECTS.replace({"control": "z<script>\x1b[2J"})
    table = fit.summary().replace({"arm[control]": "arm[z<script>\x1b[2J]"})
    marked = MODEL.at(table, visits, subjects)
    assert "3 rows left out" in str(marked)
    assert "\x1b" not in str(marked)
    assert "<script>" not in marked._repr_html_()


def test_a_seed_gives_the_same_draws_whatever_the_cores_and_row_order():
    first = MODEL.fit(VISITS, SUBJECTS, **QUICK)
    shuffled = (table.sample(frac=1, random_state=0).iloc[:, ::-1] for table in (VISITS, SUBJECTS))
    again = MODEL.fit(*shuffled, **QUICK, cores=1)
    np.testing.assert_array_equal(first.theta, again.theta)
    np.testing.assert_array_equal(first.effects, again.effects)
    unseeded = MODEL.fit(VISITS, SUBJECTS, **QUICK | {"seed": None})
    assert not np.array_equal(unseeded.theta, first.theta)
    repeated = MODEL.fit(VISITS, SUBJECTS, **QUICK | {"seed": unseeded.info["settings"]["seed"]})
    np.testing.assert_array_equal(repeated.theta, unseeded.theta)


@pytest.mark.parametrize(
    ("scale", "shift", "unit"), [(1e9, 0, 1), (1e-9, 0, 3.2e7), (1, 1e9, 1 / 12)]
)
def test_a_change_of_units_changes_nothing_but_the_units(fit, scale, shift, unit):
    visits = VISITS.assign(y=VISITS["y"] * scale + shift, t=VISITS["t"] * unit)
    other = MODEL.fit(visits, SUBJECTS.assign(end=SUBJECTS["end"] * unit), seed=1, progress=False)
    factor = np.array(
        [scale, scale / unit, scale, scale, scale / unit, 1, 1 / unit, 1, 1 / scale, 1 / scale]
    )
    table = other.summary()
    table.loc[0, "estimate"] -= shift
    assert gap(fit.summary(), {"estimate": table["estimate"] / factor}) < 0.1
    np.testing.assert_allclose(table["sd"] / factor, fit.summary()["sd"], rtol=0.1)


def test_priors_are_overridden_in_the_users_units():
    priors = {
        "y.fixed.Intercept": {"dist": "normal", "mu": 9, "sigma": 1e-3},
        "event.baseline.rate": {"dist": "lognormal", "mu": np.log(0.05), "sigma": 1e-3},
        "event.association": jm.Prior("normal", mu=0.25, sigma=1e-3),
    }
    tight = model(baseline="constant", priors=priors).fit(VISITS, SUBJECTS, **QUICK)
    estimates = tight.summary()["estimate"]
    assert list(estimates[[0, 6, 8, 9]]) == pytest.approx([9, 0.05, 0.25, 0.25], abs=2e-3)
    assert tight.prior_summary()["prior"][0] == "normal(mu=9, sigma=0.001)"


def test_draws_of_the_built_model_by_pymc_make_the_same_fit(fit):
    import pymc as pm

    with MODEL.build(VISITS, SUBJECTS):
        idata = pm.sample(500, tune=300, chains=2, cores=1, random_seed=1, progressbar=False)
    theirs = MODEL.from_idata(idata, VISITS, SUBJECTS)
    assert gap(fit.summary(), theirs.summary()) < 0.3
    np.testing.assert_allclose(
        idata["posterior/y.random_sd"], theirs.idata["posterior/y.random_sd"]
    )
    error = (theirs.effects.mean((0, 1)) - fit.effects.mean((0, 1))) / fit.effects.std((0, 1))
    assert np.abs(error).max() < 0.3
    with pytest.raises(jm.InputError, match="not of this model and these data"):
        MODEL.from_idata(idata, *trial(100))


def test_a_fit_rebuilds_from_its_own_idata_and_summary(fit):
    np.testing.assert_allclose(MODEL.from_idata(fit.idata, VISITS, SUBJECTS).theta, fit.theta)
    given = MODEL.at(fit.summary().iloc[::-1], VISITS, SUBJECTS).summary()
    pd.testing.assert_series_equal(given["estimate"], fit.summary()["estimate"])


def test_effects_that_are_not_kept_are_redrawn_from_the_same_law(fit, monkeypatch):
    monkeypatch.setattr(nuts, "MOST_EFFECT_DRAWS", 0)
    lean = MODEL.fit(VISITS, SUBJECTS, seed=1, progress=False)
    assert lean.effects is None
    redrawn, kept = lean.effects_at(np.arange(1000)), fit.effects_at(np.arange(4000))
    assert np.abs((redrawn.mean(0) - kept.mean(0)) / kept.std(0)).max() < 0.15
    assert (redrawn.std(0) / kept.std(0)).mean() == pytest.approx(1, abs=0.01)


def test_other_data_formulas_and_prior_values_compile_nothing(fit):
    before = native._callback.cache_info().misses
    priors = {"y.fixed": {"dist": "normal", "mu": 1, "sigma": 20}}
    other = model("y ~ ns(t, 2) * arm", random="1", priors=priors, baseline="spline", links="value")
    other.fit(*trial(60, seed=4), **QUICK)
    assert native._callback.cache_info().misses == before


def test_a_short_run_says_what_to_do():
    with pytest.warns(jm.ConvergenceWarning, match="Raise draws"):
        short = MODEL.fit(VISITS, SUBJECTS, **QUICK | {"draws": 20})
    assert "Raise draws" in str(short)
    with pytest.warns(jm.ConvergenceWarning, match="cannot be checked"):
        MODEL.fit(VISITS, SUBJECTS, **QUICK | {"chains": 1})


def test_divergences_are_reported_and_by_default_remedied():
    tables = trial(slope_sd=0)
    with pytest.warns(jm.ConvergenceWarning, match="diverged.*Raise target_accept"):
        rough = model().fit(*tables, **QUICK, target_accept=0.3)
    with warnings.catch_warnings(action="ignore"):
        default = model().fit(*tables, seed=1, draws=1000, progress=False)
    assert default.info["target_accept"] == 0.99
    assert default.statistics["diverging"].mean() < rough.statistics["diverging"].mean() / 20


def test_an_interrupt_yields_no_fit(fit, monkeypatch):
    def reporter(update):
        once = threading.Lock()
        return lambda chains: once.acquire(blocking=False) and os.kill(os.getpid(), signal.SIGINT)

    monkeypatch.setattr(nuts, "_reporter", reporter)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            MODEL.fit(VISITS, SUBJECTS, draws=200_000)
    finally:
        signal.signal(signal.SIGINT, previous)

"""Leaving out a subject, against closed forms, a dense integral, ArviZ and refits."""

from dataclasses import replace

import arviz as az
import numpy as np
import pandas as pd
import pytest
from arviz_stats.base import array_stats
from scipy import special, stats

import jm_bayes as jm
from jm_bayes.posterior.loo import pointwise as pointwises
from jm_bayes.posterior.loo.pointwise import pointwise
from jm_bayes.posterior.loo.psis import smooth

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
QUICK = {"seed": 1, "chains": 2, "draws": 300, "tune": 150, "cores": 1, "progress": False}


def pbc_model(**event):
    event = {"time": "years", "status": "died", "baseline": "constant", **event}
    outcome = jm.Outcome("log(bili) ~ year", name="bili", random="1")
    return jm.JointModel(subject="id", time="year", outcomes=[outcome], events=[jm.Event(**event)])


def sleep_model():
    return jm.JointModel(subject="Subject", time="Days", outcomes=[jm.Outcome("Reaction ~ Days")])


@pytest.fixture(scope="module")
def tables():
    visits, subjects = jm.datasets.pbc()
    return visits[visits["id"] <= 50], subjects[subjects["id"] <= 50]


@pytest.fixture(scope="module")
def joint(tables):
    return pbc_model().fit(*tables, **QUICK)


def draws_of(fit):
    return pd.DataFrame(fit.parameters.report(fit.flat_theta), columns=fit.parameters.keys)


def test_a_mixed_model_matches_arviz_on_the_closed_form():
    data = jm.datasets.sleepstudy()
    fit = sleep_model().fit(data, **QUICK)
    y = data.pivot(index="Subject", columns="Days", values="Reaction").to_numpy()
    z = np.column_stack([np.ones(10), np.arange(10)])
    loglik = []
    for b0, b1, sigma, s0, s1, rho in draws_of(fit).to_numpy():
        d = np.array([[s0**2, rho * s0 * s1], [rho * s0 * s1, s1**2]])
        loglik.append(
            stats.multivariate_normal(z @ [b0, b1], z @ d @ z.T + sigma**2 * np.eye(10)).logpdf(y)
        )
    tree = az.from_dict(
        {
            "posterior": {"theta": fit.theta},
            "log_likelihood": {"y": np.reshape(loglik, (2, 300, 18))},
        }
    )
    with pytest.warns(jm.ConvergenceWarning, match=r"Pareto k.*332"):
        ours = fit.loo()
    with pytest.warns(UserWarning, match="Pareto"):
        r_eff = float(az.ess(tree, method="mean")["theta"].mean()) / 600
        theirs = az.loo(tree, pointwise=True, reff=min(r_eff, 1.0))
    for name in ("elpd", "se", "p", "good_k", "elpd_i", "pareto_k"):
        np.testing.assert_allclose(ours[name], theirs[name], atol=1e-6)
    assert ours.parts.loc["event", "elpd"] == 0
    assert ours.elpd_i["subject"].values.tolist() == sorted(set(data["Subject"]))


@pytest.mark.parametrize(("draws", "r_eff"), [(100, 1.0), (1000, 0.1), (1000, 0.4), (4000, 1.0)])
def test_smoothing_matches_arviz_from_light_tails_to_heavy(draws, r_eff):
    normal = np.random.default_rng(draws).normal(size=(3, 12, draws))
    sizes = np.geomspace(1e-4, 8, 12)[:, None]
    ratios = np.vstack([sizes * normal[0], sizes * normal[1] ** 2, -sizes * normal[2] ** 2]) + 900
    for ours, theirs in zip(smooth(ratios, r_eff), array_stats.psislw(-ratios, r_eff), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-6)


def test_equal_weights_are_exact_and_a_tail_of_ties_is_unreliable():
    ratios = np.array([np.full(200, 3.0), np.arange(200) % 2, np.arange(200) * 1e4])
    log_weights, k = smooth(ratios, 1.0)
    np.testing.assert_allclose(log_weights, special.log_softmax(ratios, axis=1))
    assert k.tolist() == [0, np.inf, np.inf]


def test_both_parts_match_a_dense_integral(joint, tables):
    (visits, subjects), grid = tables, np.linspace(-5, 5, 501)
    b0, b1, sigma, sd, rate, g = draws_of(joint).to_numpy().T[..., None]
    (chunk,), result = pointwise(joint, 1000), joint.loo()
    for k, subject in subjects.iloc[::7].iterrows():
        own = visits[visits["id"] == subject["id"]]
        outcome = stats.norm.logpdf(grid, 0, sd) + np.log(grid[1] - grid[0])
        for year, bili in zip(own["year"], own["bili"], strict=True):
            outcome += stats.norm.logpdf(np.log(bili), b0 + b1 * year + grid, sigma)
        hazard = rate * np.exp(g * grid)
        event = subject["died"] * np.log(hazard) - hazard * subject["years"]
        whole, alone = (special.logsumexp(part, axis=1) for part in (outcome + event, outcome))
        np.testing.assert_allclose(chunk.loglik[:, k], whole, atol=5e-3)
        weights, row = chunk.log_weights[:, k], result.by_subject.loc[subject["id"]]
        assert row["elpd"] == pytest.approx(special.logsumexp(weights + whole), abs=2e-3)
        assert row["outcome"] == pytest.approx(special.logsumexp(weights + alone), abs=1e-6)
    parts = result.parts["elpd"]
    assert parts["outcome"] + parts["event"] == pytest.approx(result.elpd)
    assert "50 subjects left out in turn, from 600 draws" in str(result)


def test_chunks_and_a_saved_fit_change_nothing(joint, monkeypatch, tmp_path):
    whole = joint.loo().by_subject
    joint.save(tmp_path / "fit.nc")
    monkeypatch.setattr(pointwises, "_CELLS", 600 * 16)
    loaded = jm.load(tmp_path / "fit.nc")
    assert [len(chunk.subjects) for chunk in pointwise(loaded, 1000)] == [13, 13, 12, 12]
    pd.testing.assert_frame_equal(loaded.loo().by_subject, whole, atol=1e-3)
    assert joint.loo(200).n_samples == 200


def test_refits_agree_with_psis_and_resume(joint, tmp_path):
    options = {"refit": [3, "20"], "cores": 1, "store": tmp_path, "progress": False}
    before, after = joint.loo().by_subject, joint.loo(**options).by_subject
    assert after.index[after["refitted"]].tolist() == [3, 20]
    change = (after["elpd"] - before["elpd"]).abs()
    assert (change <= 4 * np.hypot(after["mcse"], before["mcse"])).all()
    assert (change > 0).sum() == 2
    np.testing.assert_allclose(after["outcome"] + after["event"], after["elpd"])
    np.testing.assert_allclose(after["p"] + after["elpd"], before["p"] + before["elpd"])
    pd.testing.assert_frame_equal(joint.loo(**options).by_subject, after)
    assert len(list(tmp_path.iterdir())) == 2


def test_an_outlier_is_named_and_a_refit_undoes_the_optimism(tables):
    visits, subjects = tables
    visits = visits.assign(bili=visits["bili"].mask(visits["id"] == 7, visits["bili"] * 1e5))
    fit = pbc_model().fit(visits, subjects, **QUICK)
    with pytest.warns(jm.ConvergenceWarning, match=r"of 50 subjects \(7"):
        rough = fit.loo()
    exact = fit.loo(refit=True, cores=1, progress=False)
    assert rough.warning and rough.high_k[0] == 7
    assert not exact.warning and exact.high_k == []
    assert exact.by_subject.loc[7, "elpd"] < rough.by_subject.loc[7, "elpd"] - 2


@pytest.mark.parametrize("method", ["ml", "laplace"])
def test_other_methods_come_close_to_nuts(joint, tables, method):
    fit = pbc_model().fit(*tables, method=method, seed=1, cores=1, progress=False)
    assert fit.loo(refit=[3], progress=False).elpd == pytest.approx(joint.loo().elpd, abs=2)


def test_a_stuck_chain_is_unreliable(joint):
    theta = joint.theta.copy()
    theta[0] = theta[0, 0] + 0.3
    with pytest.warns(jm.ConvergenceWarning, match="Pareto k"):
        result = replace(joint, theta=theta).loo()
    assert np.isfinite(result.elpd) and not result.pareto_k.isnull().any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"draws": 50}, "at least 100 draws"),
        ({"draws": "all"}, "at least 100 draws"),
        ({"refit": [3, 999]}, "does not have: 999"),
        ({"refit": 3}, "a list of subjects' ids"),
        ({"seed": 1}, "'seed' applies only to exact refits"),
        ({"cores": 0}, "cores"),
    ],
)
def test_bad_options_are_refused(joint, options, message):
    with pytest.raises(jm.InputError, match=message):
        joint.loo(**options)


def test_draws_that_cannot_serve_are_refused(joint, tables):
    with pytest.raises(jm.InputError, match="not given parameters"):
        pbc_model().at(joint.summary(), *tables).loo()
    with pytest.raises(jm.InputError, match="another sampler"):
        replace(joint, method="external").loo(refit=True)

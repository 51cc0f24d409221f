"""Maximum likelihood: closed forms, boundaries, shards, and the ratio test."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import jm_bayes as jm
from jm_bayes.inference import ascent, mode, shards

VISITS, SUBJECTS = jm.datasets.pbc()


def ml(model, *data, **options):
    options = {"seed": 1, "draws": 100, "cores": 1} | options
    return model.fit(*data, method="ml", progress=False, **options)


def mixed(formula="y ~ t", events=(), effects="normal", **options):
    outcomes = [jm.Outcome(formula, name="y", **options)]
    return jm.JointModel(subject="id", time="t", outcomes=outcomes, events=events, effects=effects)


def joint(formula="log(bili) ~ year", random="year", **options):
    event = jm.Event(
        name="death", time="years", status="died", **{"baseline": "constant"} | options
    )
    outcome = jm.Outcome(formula, name="bili", random=random)
    return jm.JointModel(subject="id", time="year", outcomes=[outcome], events=[event])


def pbc(*arguments, **options):
    return ml(joint(*arguments, **options), VISITS, SUBJECTS)


def panel(n=60, intercept=1.0, slope=0.0, seed=0):
    """Balanced data, whose residuals have no level and no trend within a subject."""
    rng, t = np.random.default_rng(seed), np.arange(5.0)
    noise, line = rng.normal(size=(n, 5)), np.linalg.qr(np.vander(t, 2))[0]
    b = rng.uniform(-1.7, 1.7, (n, 1))
    y = noise - noise @ line @ line.T + b * (intercept + slope * t)
    who = np.repeat(np.arange(n), 5)
    return pd.DataFrame({"id": who, "t": np.tile(t, n), "y": y.ravel(), "group": who % 2})


def table(fit):
    return fit.summary().set_axis(fit.parameters.keys)


def test_a_balanced_one_way_model_has_its_closed_form():
    data = panel()
    fit, means = ml(mixed("y ~ 1", random="1"), data, draws=4000), data.groupby("id").y.mean()
    within = ((data.y - means[data.id].to_numpy()) ** 2).sum() / (60 * 4)
    between = means.var(ddof=0)
    expected = [means.mean(), within**0.5, (between - within / 5) ** 0.5]
    np.testing.assert_allclose(table(fit).estimate, expected, atol=3e-4)
    np.testing.assert_allclose(table(fit).sd[:2], np.sqrt([between / 60, within / 480]), rtol=2e-3)
    law = stats.multivariate_normal(np.full(5, expected[0]), within * np.eye(5) + expected[2] ** 2)
    assert fit.loglik == pytest.approx(law.logpdf(data.y.to_numpy().reshape(-1, 5)).sum(), abs=1e-4)
    assert fit.bic == pytest.approx(3 * np.log(300) - 2 * fit.loglik)
    assert fit.theta.shape == (1, 4000, 3)
    drawn = fit.parameters.report(fit.flat_theta)
    np.testing.assert_allclose(drawn.std(axis=0), table(fit).sd, rtol=0.05)


def test_an_unlinked_rate_is_events_over_exposure():
    row, deaths = table(pbc(links=[])).loc["death.baseline.rate"], SUBJECTS.died.sum()
    rate = deaths / SUBJECTS.years.sum()
    limits = rate * np.exp(np.array([-1.96, 1.96]) / deaths**0.5)
    np.testing.assert_allclose([row.estimate, row.lower, row.upper], [rate, *limits], rtol=1e-3)


def test_units_and_collinear_columns_change_nothing():
    data = panel().eval("late = t + 2000").eval("small = y / 1e6")
    plain = ml(mixed("y ~ t + I(t^2)", random="1"), data)
    awkward = ml(mixed("small ~ late + I(late^2)", random="1"), data)
    assert awkward.loglik == pytest.approx(plain.loglik + 300 * np.log(1e6), abs=1e-3)
    assert table(awkward).sd.iloc[2] == pytest.approx(table(plain).sd.iloc[2] / 1e6, rel=0.01)


def test_a_fixed_link_is_not_counted():
    fit = pbc(links=[jm.Link("value", fixed=1.0)])
    assert fit.aic == pytest.approx(2 * 7 - 2 * fit.loglik)
    assert table(fit).estimate.iloc[-1] == 1 and np.isnan(table(fit).sd.iloc[-1])


def at_boundary(model, *data, match):
    with pytest.warns(jm.ConvergenceWarning) as caught:
        fit = ml(model, *data)
    assert any(match in str(warning.message) for warning in caught)
    assert fit.info["converged"] and np.isfinite(fit.features).all()
    found = table(fit)
    assert (found.sd.isna() == found.lower.isna()).all()
    return fit, list(found.index[found.sd.isna()])


def test_an_sd_at_zero():
    data = panel(intercept=0.0)
    fit, keys = at_boundary(mixed(random="1"), data, match="boundary of 0")
    assert keys == ["y.random_sd.Intercept"]
    assert fit.loglik == pytest.approx(stats.norm.logpdf(data.y, 0, data.y.std(ddof=0)).sum(), 1e-6)


def test_a_correlation_at_one():
    fit, keys = at_boundary(mixed(), panel(slope=0.5), match="singular")
    assert keys == ["y.random_corr.Intercept, t"]
    assert table(fit).estimate[keys[0]] > 0.999


def test_separation():
    data = panel().assign(y=lambda d: (d.y > 0) & (d.group == 0))
    model = mixed("y ~ group", random="1", family="bernoulli")
    assert at_boundary(model, data, match="separated")[1] == ["y.fixed.group"]


def test_a_piece_with_no_events():
    model = joint(baseline="piecewise", knots=(5, 14.1))
    _, keys = at_boundary(model, VISITS, SUBJECTS, match="has no events")
    assert len(keys) == 1 and "rate(14.1" in keys[0]


def test_infinite_degrees_of_freedom():
    model = mixed(random="1", effects="student_t")
    fit, keys = at_boundary(model, panel(), match="infinity")
    assert keys == ["y.random_df.df"]
    test = jm.likelihood_ratio(ml(mixed(random="1"), panel()), fit)
    assert test.statistic < 0.01 and test.p_boundary > 0.45


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
def test_a_coarse_rule_does_not_drive_a_slopes_sd_to_zero(seed):
    rng, t = np.random.default_rng(seed), np.arange(4.0)
    b = rng.multivariate_normal([-1, 0.15], [[1, 0.1], [0.1, 0.09]], 500)
    y = 1 * (rng.random((500, 4)) < special.expit(b[:, :1] + b[:, 1:] * t))
    visits = pd.DataFrame({"id": np.repeat(range(500), 4), "t": np.tile(t, 500), "y": y.ravel()})
    patterns, counts = np.unique(2 * y - 1, axis=0, return_counts=True)
    nodes, weights = special.roots_hermitenorm(30)
    first, second = (z.reshape(-1, 1) for z in np.meshgrid(nodes, nodes))

    def deviance(p):
        eta = p[0] + p[2] * first + (p[1] + p[3] * first + p[4] * second) * t
        chances = special.expit(patterns[:, None] * eta).prod(axis=2)
        return -counts @ np.log(chances @ np.outer(weights, weights).ravel() / (2 * np.pi))

    best = optimize.minimize(deviance, [-1, 0.15, 1, 0.1, 0.3]).fun
    assert ml(mixed(family="bernoulli"), visits).loglik == pytest.approx(-best, abs=0.01)


def test_stopping_short_is_reported(monkeypatch):
    full = pbc(links=[])
    monkeypatch.setattr(ascent, "_MOST_STEPS", 0)
    with pytest.warns(jm.ConvergenceWarning) as caught:
        short = pbc()
    assert "did not converge" in str(caught[0].message)
    with pytest.raises(jm.InputError, match="did not converge"):
        jm.likelihood_ratio(full, short)


def test_shards_and_a_sampled_start_find_the_same_maximum(monkeypatch):
    whole = pbc()
    monkeypatch.setattr(shards, "SHARD", 100)
    monkeypatch.setattr(mode, "SAMPLE", 100)
    parts = pbc()
    assert parts.loglik == pytest.approx(whole.loglik, abs=0.005)
    assert (abs(table(parts).estimate - table(whole).estimate) < 0.02 * table(whole).sd).all()
    with ThreadPoolExecutor(2) as pool:
        for options in ({"cores": 2}, {"executor": pool}):
            other = ml(joint(), VISITS, SUBJECTS, **options)
            assert other.estimate == parts.estimate
            np.testing.assert_array_equal(other.theta, parts.theta)


def test_a_saved_fit_keeps_its_estimate(tmp_path):
    fit = at_boundary(mixed(random="1"), panel(intercept=0.0), match="boundary")[0]
    fit.save(tmp_path / "fit.nc")
    assert jm.load(tmp_path / "fit.nc").estimate == fit.estimate


def test_other_fits_have_no_maximum():
    fit = pbc()
    given = joint().at(fit.summary(), VISITS, SUBJECTS)
    for name in ("loglik", "aic", "bic"):
        with pytest.raises(jm.InputError, match="needs a fit by method 'ml'"):
            getattr(given, name)
    with pytest.raises(jm.InputError, match="needs a fit by method 'ml'"):
        jm.likelihood_ratio(given, fit)


@pytest.mark.parametrize(
    ("small", "large", "df", "note"),
    [
        ({"links": []}, {}, 2, "use p."),
        ({"links": ["shared_trajectory"]}, {}, 1, "use p."),
        ({}, {"baseline": "weibull", "formula": "log(bili) ~ ns(year, 2)"}, 2, "use p."),
        ({"links": ["value"]}, {"links": [jm.Link("value", by="drug")]}, 1, "use p."),
        ({"random": "1"}, {"links": ["shared_intercept"]}, 2, "use p_boundary"),
        ({"random": "1"}, {}, 3, "only a guide"),
    ],
)
def test_nested_models(small, large, df, note):
    small, large = pbc(**small), pbc(**large)
    test = jm.likelihood_ratio(small, large)
    assert test.df == df and note in test.note
    assert test.p == pytest.approx(stats.chi2.sf(2 * (large.loglik - small.loglik), df))
    assert np.isnan(test.p_boundary) == ("p_boundary" not in note)


@pytest.mark.parametrize(
    ("small", "large", "reason"),
    [
        ({}, {"links": []}, "smaller model first"),
        ({"links": ["value"]}, {}, r"the link value\(bili\)"),
        ({"baseline": "weibull"}, {"baseline": "piecewise"}, "the baseline"),
        ({"formula": "log(bili) ~ age"}, {"formula": "log(bili) ~ year + sex"}, "fixed effects"),
        ({"strata": "sex"}, {"baseline": "piecewise"}, "the strata"),
        ({"formula": "sqrt(bili) ~ year", "links": []}, {}, "same responses"),
    ],
)
def test_models_that_are_not_nested(small, large, reason):
    with pytest.raises(jm.InputError, match=reason):
        jm.likelihood_ratio(pbc(**small), pbc(**large))


def test_other_data_are_refused():
    with pytest.raises(jm.InputError, match="not to the same data"):
        jm.likelihood_ratio(ml(joint(links=[]), VISITS[:-1], SUBJECTS), pbc())

"""Maximum likelihood against published and independently computed fits.

Log likelihoods agree within 0.02, estimates within 0.03 standard errors, and standard errors
within 3%. JM stops its optimiser and its quadrature early, so its log likelihoods get 0.1.
"""

import numpy as np
import pytest

import jm_bayes as jm


def ml(data, subject, time, outcome, *events):
    model = jm.JointModel(subject=subject, time=time, outcomes=[outcome], events=events)
    return model.fit(data, method="ml", seed=1, draws=200, cores=1, progress=False)


def agrees(fit, block, *expected, logged=False):
    """Each of ``expected`` is an estimate, or one with its standard error; ``None`` skips a row."""
    rows = fit.summary().query("block == @block")
    assert len(rows) == len(expected)
    for (_, row), wanted in zip(rows.iterrows(), expected, strict=True):
        estimate, se = row.estimate, row.sd
        if logged:
            estimate, se = np.log(estimate), se / estimate
        if wanted is not None:
            value, error = wanted if isinstance(wanted, tuple) else (wanted, se)
            assert estimate == pytest.approx(value, abs=0.03 * error), row.term
            assert se == pytest.approx(error, rel=0.03), row.term


@pytest.fixture(scope="module")
def births(reference):
    data = reference("gababies").eval("momageC = momage - 21.633")
    level = ml(data, "momid", "momageC", jm.Outcome("bweight ~ momageC", random="1"))
    with pytest.warns(jm.ConvergenceWarning, match="hardly determine bweight.random_corr"):
        return level, ml(data, "momid", "momageC", jm.Outcome("bweight ~ momageC"))


def test_births_random_intercept(births):
    fit = births[0]
    assert fit.loglik == pytest.approx(-7662.336, abs=0.02)
    assert (round(fit.aic), round(fit.bic)) == (15333, 15352)
    agrees(fit, "fixed", (3135.464, 28.949), (15.799, 3.099))
    # The variances usually quoted, 127796 and 199047, are by REML. These are lme4's by ML.
    agrees(fit, "random_sd", 126825.3**0.5)
    agrees(fit, "residual", 198849.5**0.5)


def test_births_random_slope(births):
    fit = births[1]
    assert fit.loglik == pytest.approx(-7658.816, abs=0.02)
    assert (round(fit.aic, 1), round(fit.bic, 1)) == (15329.6, 15359.1)
    agrees(fit, "fixed", (3136.227, 28.841), (21.039, 3.994))
    agrees(fit, "random_sd", 125758**0.5, 130.2**0.5)
    agrees(fit, "random_corr", 3158.5 / (125758 * 130.2) ** 0.5)
    agrees(fit, "residual", 196653**0.5)


def test_births_ratio(births):
    test = jm.likelihood_ratio(*births)
    assert (round(test.statistic, 3), test.df) == (7.039, 2)
    assert (round(test.p, 5), round(test.p_boundary, 4)) == (0.02961, 0.0188)


def test_sleepstudy():
    fit = ml(jm.datasets.sleepstudy(), "Subject", "Days", jm.Outcome("Reaction ~ Days"))
    assert fit.loglik == pytest.approx(-875.970, abs=0.02)


def test_nimh_linear(reference):
    fit = ml(reference("nimh_schizophrenia"), "id", "week", jm.Outcome("imps79 ~ week * drug"))
    assert fit.loglik == pytest.approx(-2403.323, abs=0.02)


def test_nimh_logistic(reference):
    outcome = jm.Outcome("imps79b ~ sqrt(week) * drug", random="1", family="bernoulli")
    fit = ml(reference("nimh_schizophrenia"), "id", "week", outcome)
    assert fit.loglik == pytest.approx(-624.867, abs=0.02)
    agrees(fit, "fixed", 5.3871, -1.4999, -0.0247, -1.0148)
    agrees(fit, "random_sd", 2.1162)


def test_antidepressant(reference):
    data = reference("dia_antidepressant")
    data = data.assign(
        week=data.VISIT.map({4: 1, 5: 2, 6: 4, 7: 6}), drug=1.0 * (data.THERAPY == "DRUG")
    )
    outcome = jm.Outcome("CHANGE ~ 0 + factor(week) + factor(week):BASVAL + factor(week):drug")
    fit = ml(data, "PATIENT", "week", outcome)
    assert fit.loglik == pytest.approx(-1752.356, abs=0.02)
    agrees(fit, "fixed", *[None] * 11, (-2.8217, 1.1691))


def pbc(reference, **options):
    event = jm.Event(
        time="years", status="status", codes=["dead", "transplanted"], formula="drug", **options
    )
    return ml(reference("pbc2"), "id", "year", jm.Outcome("log(serBilir) ~ year"), event)


def aids(reference, **options):
    data = reference("aids").eval("ddI = drug == 'ddI'").astype({"ddI": float})
    event = jm.Event(time="Time", status="death", formula="ddI", **options)
    return ml(data, "patient", "obstime", jm.Outcome("CD4 ~ obstime + obstime:ddI"), event)


def test_pbc_shared(reference):
    fit = pbc(reference, baseline="constant")
    assert fit.loglik == pytest.approx(-1991.649, abs=0.02)
    assert fit.bic - fit.aic == pytest.approx(10 * (np.log(312) - 2))
    agrees(fit, "fixed", (0.42653, 0.05994), (0.14921, 0.01155))
    agrees(fit, "residual", 0.34732)
    agrees(fit, "random_sd", 1.00281, 0.18108)
    agrees(fit, "random_corr", 0.41649)
    agrees(fit, "baseline", (-2.84002, 0.17227), logged=True)
    agrees(fit, "hazard", (-0.0179, 0.1648))
    agrees(fit, "association", (0.91627, 0.09148), (1.56038, 0.1661))


def test_aids_shared(reference):
    fit = aids(reference, baseline="constant")
    assert fit.loglik == pytest.approx(-4334.161, abs=0.02)
    agrees(fit, "fixed", (7.2554, 0.2210), (-0.20062, 0.02118), (0.00641, 0.0291))
    agrees(fit, "residual", 1.76103)
    agrees(fit, "random_sd", 4.52004, 0.18002)
    agrees(fit, "random_corr", 0.10034)
    agrees(fit, "baseline", (-4.34656, 0.23401), logged=True)
    agrees(fit, "hazard", (0.29863, 0.18895))
    agrees(fit, "association", (-0.28644, 0.03854), (-0.8227, 0.1757))


def test_nimh_dropout(reference):
    event = jm.Event(schedule=[0, 1, 3, 6], formula="drug", baseline="constant")
    outcome = jm.Outcome("imps79 ~ week * drug")
    fit = ml(reference("nimh_schizophrenia"), "id", "week", outcome, event)
    assert fit.loglik == pytest.approx(-2729.620, abs=0.02)
    fixed = (5.29235, 0.08844), (-0.18018, 0.03044), (-0.1920, 0.1015), (-0.22813, 0.03256)
    agrees(fit, "fixed", *fixed)
    agrees(fit, "residual", 0.8296)
    agrees(fit, "random_sd", 0.65966, 0.19553)
    agrees(fit, "random_corr", 0.19987)
    agrees(fit, "baseline", (-3.13037, 0.30129), logged=True)
    agrees(fit, "hazard", (-0.89536, 0.2927))
    agrees(fit, "association", (0.79238, 0.41109), (-2.06956, 0.6452))


def test_pbc_value_constant(reference):
    fit = pbc(reference, links=["value"], baseline="constant")
    assert fit.loglik == pytest.approx(-1969.308, abs=0.1)
    agrees(fit, "association", (1.23491, 0.08529))
    agrees(fit, "fixed", 0.48852, 0.19053)


def test_pbc_value_weibull(reference):
    fit = pbc(reference, links=["value"], baseline="weibull")
    assert fit.loglik == pytest.approx(-1968.732, abs=0.1)
    agrees(fit, "association", (1.22866, 0.08531))
    agrees(fit, "baseline", None, (0.08147, 0.07484), logged=True)


def test_aids_value_weibull(reference):
    fit = aids(reference, links=["value"], baseline="weibull")
    assert fit.loglik == pytest.approx(-4327.390, abs=0.1)
    agrees(fit, "association", (-0.28022, 0.03561))
    agrees(fit, "hazard", (0.34244, 0.15667))

"""The Laplace fit, against the exact sampler and a dense grid."""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jm_bayes as jm
from jm_bayes.inference import laplace, shards
from jm_bayes.inference.prior import log_prior

VISITS, SUBJECTS = jm.datasets.pbc()
MODEL = jm.JointModel(
    subject="id",
    time="year",
    outcomes=[jm.Outcome("log(bili) ~ year", name="bili")],
    events=[jm.Event(name="death", time="years", status="died", formula="drug")],
)
QUIET = {"seed": 1, "cores": 1, "progress": False}


@pytest.mark.filterwarnings("ignore:R-hat", "ignore:The effective")
def test_it_agrees_with_nuts():
    fit = MODEL.fit(VISITS, SUBJECTS, method="laplace", draws=1500, **QUIET)
    assert not fit.notes and fit.info["pareto_k"] < 0.7 and fit.info["ess"] > 750
    ours, exact = fit.summary(), MODEL.fit(VISITS, SUBJECTS, chains=2, **QUIET).summary()
    assert (abs(ours.estimate - exact.estimate) < 0.2 * exact.sd).all()
    np.testing.assert_allclose(ours.sd, exact.sd, rtol=0.15)


def test_a_skewed_posterior_matches_a_grid():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(15, 1)) + rng.normal(size=(15, 4))
    data = pd.DataFrame({"id": np.repeat(range(15), 4), "t": np.tile(range(4), 15), "y": y.ravel()})
    priors = {
        "y.fixed.Intercept": jm.Prior("student_t", nu=3, mu=1, sigma=0.5),
        "y.residual.sd": jm.Prior("gamma", alpha=3, beta=2),
        "y.random_sd.Intercept": jm.Prior("half_normal", sigma=0.7),
    }
    outcomes = [jm.Outcome("y ~ 1", random="1")]
    model = jm.JointModel(subject="id", time="t", outcomes=outcomes, priors=priors)
    found = model.fit(data, method="laplace", **QUIET).summary()

    grid = np.meshgrid(*(np.linspace(*ends, 70) for ends in ((-2, 2.5), (0.5, 2), (0.01, 3))))
    mu, sigma, sd = grid
    within, means = ((y - y.mean(axis=1, keepdims=True)) ** 2).sum(), y.mean(axis=1)
    density = sum(stats.norm.logpdf(mean, mu, np.sqrt(sd**2 + sigma**2 / 4)) for mean in means)
    density += -45 * np.log(sigma) - within / (2 * sigma**2) + stats.t.logpdf(mu, 3, 1, 0.5)
    density += stats.gamma.logpdf(sigma, 3, scale=0.5) + stats.halfnorm.logpdf(sd, scale=0.7)
    weights = special.softmax(density)
    mean = np.array([(weights * axis).sum() for axis in grid])
    spread = np.sqrt([(weights * axis**2).sum() for axis in grid] - mean**2)
    assert (abs(found.estimate - mean) < 0.08 * spread).all()
    np.testing.assert_allclose(found.sd, spread, rtol=0.06)


def test_the_prior_is_the_built_models():
    built, problem = MODEL.build(VISITS, SUBJECTS), MODEL._problem(VISITS, SUBJECTS)
    coordinates = problem.coordinates
    variables = [built[kind] for kind in coordinates.sizes]
    values = [built.rvs_to_values[variable] for variable in variables]
    logp = built.logp(variables)
    x = np.random.default_rng(0).normal(size=(3, len(coordinates)))
    cuts = np.cumsum(list(coordinates.sizes.values()))[:-1]
    theirs = [
        logp.eval(dict(zip(values, np.split(row, cuts), strict=True)), mode="FAST_COMPILE")
        for row in x
    ]
    np.testing.assert_allclose(np.diff(log_prior(coordinates, x)), np.diff(theirs))


@pytest.mark.parametrize(
    ("k", "ess", "message"),
    [(0.9, 900, "cannot be trusted"), (np.nan, 900, "cannot be trusted"), (0.2, 90, "imprecise")],
)
def test_poor_weights_are_reported(k, ess, message):
    assert message in laplace.Weighted(np.empty(0), k, ess).faults()[0]


@pytest.mark.filterwarnings("ignore:The effective")
def test_a_cluster_gives_the_same_draws(monkeypatch):
    distributed = pytest.importorskip("distributed")
    monkeypatch.setattr(shards, "SHARD", 160)
    options = {"method": "laplace", "draws": 50, **QUIET}
    with (
        distributed.LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        remote = MODEL.fit(VISITS, SUBJECTS, executor=client, **options)
    np.testing.assert_array_equal(remote.theta, MODEL.fit(VISITS, SUBJECTS, **options).theta)

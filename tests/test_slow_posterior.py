"""What the sampler explores is the slow likelihood times the documented priors."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from scipy import stats
from slow import trial
from slow.density import Density, effect_blocks
from slow.options import model_of
from slow.priors import log_prior

import jm_bayes as jm
from jm_bayes.inference.native import Target
from jm_bayes.inference.pilot import pilot
from jm_bayes.inference.problem import Problem
from jm_bayes.kernels import batch
from jm_bayes.tables import read_study


class Posterior:
    """The sampler's density, and the slow one in the sampler's coordinates."""

    def __init__(self, model):
        tables = trial.tables(model)
        problem = Problem.learn(model, read_study(model, *tables))
        self.start = start = pilot(replace(problem, encoding=replace(problem.encoding, order=48)))
        self.target = Target(start.data, start.centre, start.spread, start.stretch)
        self.density, self.coordinates = Density(model, *tables), start.problem.coordinates
        self.parameters = start.problem.encoding.parameters

    def reported(self, w):
        return self.parameters.report(self.coordinates.theta(self.target.frame.population(w)))

    def values(self, w):
        return dict(zip(self.parameters.keys, self.reported(w), strict=True))

    def effects(self, w):
        data, frame = self.start.data, self.target.frame
        out = np.empty((len(w), *data["z_size"]))
        table = data["transport_terms"], data["transport_values"]
        features = self.coordinates.features(frame.population(w))
        batch.to_effects(w, tuple(frame), features, table, out)
        return out

    def slow(self, w):
        """The Jacobians come from differences, which are exact for the effects."""
        p, (q, n) = len(self.start.centre), self.start.data["z_size"]
        steps = 1e-4 * np.eye(p)
        slopes = (self.reported(w[:p] + steps) - self.reported(w[:p] - steps)) / 2e-4
        moves = np.hstack([np.zeros((q, p)), np.repeat(np.eye(q), n, axis=1)])
        effects, *moved = self.effects(np.vstack([w, w + moves]))
        jacobian = np.linalg.slogdet(slopes[:, slopes.any(axis=0)]).logabsdet
        jacobian += np.linalg.slogdet(np.transpose(moved - effects)).logabsdet.sum()
        values = self.values(w)
        return self.density(values, effects).sum() + log_prior(self.density, values) + jacobian


@pytest.mark.parametrize(
    "options",
    [
        ("random intercept", "constant"),
        ("shared_slope", "piecewise", "schedule"),
        ("value", "spline", "strata", "natural spline"),
        ("slope", "weibull", "by a number", "delayed entry", "Student-t effects"),
        ("value", "fixed", "gompertz", "start-stop rows", "independent blocks"),
        ("last_observed", "by a factor", "piecewise", "strata", "schedule and death"),
        ("residual formula", "average", "interval censoring", "competing causes"),
        ("student_t", "shared_rate", "residual formula"),
        ("censored_gaussian", "area"),
        ("bernoulli", "value", "correlated outcomes", "quadratic"),
        ("binomial", "shared_trajectory"),
        ("poisson", "value", "weibull"),
        ("negative_binomial", "value"),
        ("gamma", "value"),
        ("beta", "value"),
        ("ordinal", "value"),
    ],
    ids=", ".join,
)
def test_the_sampler_density_and_its_gradient(options):
    posterior, rng = Posterior(model_of(*options)), np.random.default_rng(0)
    # Far out, a density is too large in size for its last digits to be compared.
    candidates = 0.5 * rng.normal(size=(20, posterior.target.size))
    points = list(islice((w for w in candidates if posterior.slow(w) > -1e6), 3))
    assert len(points) == 3
    gaps = [posterior.target(w)[0] - posterior.slow(w) for w in points]
    assert np.ptp(gaps) < 1e-4

    w, step = points[0], 1e-4 * rng.normal(size=posterior.target.size)
    change = (posterior.slow(w + step) - posterior.slow(w - step)) / 2
    assert posterior.target(w)[1] @ step == pytest.approx(change, rel=1e-4, abs=1e-8)


@pytest.mark.parametrize("eta", [1.0, 2.0, 3.5])
@pytest.mark.parametrize(
    ("first", "second", "block"),
    [("1", "1", ""), ("t", "1", ""), ("t", "t", ""), ("t + I(t^2)", "t", "apart")],
)
def test_correlations_are_lkj(first, second, block, eta):
    """Their density, with the Jacobian from their variables, is ``det(R) ** (eta - 1)``."""
    outcomes = [
        jm.Outcome("real ~ t", random=first),
        jm.Outcome("other ~ t", random=second, block=block),
    ]
    priors = {"real.random_corr": jm.Prior("lkj", eta=eta)}
    model = jm.JointModel(subject="id", time="t", outcomes=outcomes, priors=priors)
    coordinates = Problem.learn(model, read_study(model, *trial.tables(model))).coordinates
    parameters, shapes = coordinates.encoding.parameters, coordinates.data["correlation_shape"]
    rng, gaps, count = np.random.default_rng(0), [], len(shapes)
    for x in rng.normal(size=(5, len(coordinates))):
        steps = 1e-6 * np.eye(len(x))[-count:]
        change = coordinates.theta(x + steps) - coordinates.theta(x - steps)
        jacobian = np.linalg.slogdet(change[:, parameters.find("random_corr")]).logabsdet
        u = coordinates.split(x)["correlation"]
        ours = np.sum(stats.beta.logpdf(u, shapes, shapes) + np.log(u * (1 - u))) - jacobian
        values = dict(zip(parameters.keys, parameters.report(coordinates.theta(x)), strict=True))
        blocks = zip(effect_blocks(model, values), (eta, 2.0), strict=False)
        gaps.append(ours - sum((e - 1) * np.log(np.linalg.det(r)) for (_, _, r), e in blocks))
    assert np.ptp(gaps) < 1e-7

"""Every allowed pair of options, through the log density and all that follows a fit."""

from dataclasses import replace
from functools import cached_property
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import special
from slow import page, population, trial
from slow.compare import Case
from slow.options import LIMITS, OPTIONS, REFUSED, USES, allowed_pairs, covering, model_of
from slow.people import competing

import jm_bayes as jm
from jm_bayes.components.baselines import BASELINES
from jm_bayes.components.laws import LAWS
from jm_bayes.components.links import LINKS
from jm_bayes.design.design import Design
from jm_bayes.likelihood.subject import subject_logp
from jm_bayes.posterior.survival import samples as survival_samples
from jm_bayes.posterior.treatment import remaining
from jm_bayes.simulation import studies
from jm_bayes.tables import read_study

CELLS = list(covering())
END, SIMULATED = 3.0, 400


class Cell:
    """One model of the coarse trial. Each method is a use, and checks its own result."""

    def __init__(self, options):
        self.model = model_of(*options)
        self.case = Case.of(self.model, source=trial.coarse_tables)
        self.event = self.model.events[0]
        # Both versions simulate recorded values, so their averages agree less closely.
        self.close = 0.012 if "last_observed" in options else 0.002
        held = (limit.arguments.get("at", {}) for limit in LIMITS)
        self._at = {name: value for at in held for name, value in at.items()}
        self.fit = self.drawn(2, 0.02)

    def drawn(self, count, sd):
        """A fit whose first draw is the stated parameters, and that holds its effects."""
        fit = self.case.fit
        noise = np.random.default_rng(0).normal(0, sd, (1, count, len(fit.parameters)))
        noise[0, 0] = 0
        effects = np.tile(self.case.effects, (1, count, 1, 1))
        return replace(fit, method="laplace", theta=fit.theta + noise, effects=effects)

    @cached_property
    def cohorts(self):
        return population.cohorts(self.case.slow, self.case.values, self._at, END)

    def density(self):
        slow = self.case.slow(self.case.values, self.case.effects)
        np.testing.assert_allclose(self.case.logp(), slow, rtol=0, atol=1e-4)

    def summary(self):
        table = self.case.fit.summary()
        keys = table["submodel"] + "." + table["block"] + "." + table["term"]
        assert dict(zip(keys, table["estimate"], strict=True)) == pytest.approx(self.case.values)
        assert self.event.name in repr(self.fit)

    def storage(self, path):
        self.fit.save(path)
        loaded = jm.load(path)
        pd.testing.assert_frame_equal(loaded.summary(), self.fit.summary())
        pd.testing.assert_frame_equal(loaded.prior_summary(), self.fit.prior_summary())
        logp = subject_logp(loaded.features[:1], loaded.effects[:, :1], loaded.problem.design.parts)
        np.testing.assert_allclose(logp[0, 0], self.case.logp(), rtol=1e-12)

    def survival(self, **arguments):
        curves = self.fit.marginal_survival([1.0, END], event=self.event.name, **arguments)
        assert (curves["hazard"] > 0).all() and (curves["survival"].diff("time") < 0).all()
        slow = {
            event.name: np.mean([cohort.incidence[event.name] for cohort in self.cohorts])
            for event in competing(self.model, self.event)
        }
        last = curves.isel(chain=0, draw=0, time=-1)
        assert last["dropout"].item() == pytest.approx(sum(slow.values()), abs=self.close)
        if len(slow) > 1:
            own = last["cumulative_incidence"].item()
            assert own == pytest.approx(slow[self.event.name], abs=self.close)

    def simulation(self, drawn):
        """Given the effects that were drawn, the likelihood's score has mean zero."""
        fit = self.case.fit
        study = read_study(self.model, *fit.simulate(SIMULATED, seed=1))
        parts = Design.build(fit.encoding, study).parts
        thetas = fit.flat_theta + 1e-6 * np.eye(len(fit.parameters) + 1, len(fit.parameters), -1)
        logp = subject_logp(fit.parameters.features(thetas), drawn[-1][None], parts)[:, 0]
        scores = (logp[1:] - logp[0]) / 1e-6
        # The added 1 stands in for the variance of a score that only rare events move.
        z = scores.sum(axis=1) / np.sqrt(1 + (scores**2).sum(axis=1))
        assert np.abs(z).max() < 4.5, fit.parameters.keys[np.abs(z).argmax()]

    def dropout_check(self):
        check = self.fit.check_dropout(replicates=100, cores=1)
        assert check.summary["adjusted"].between(0, 1).all()
        assert (check.table["lower"] <= check.table["upper"]).all()
        assert all(part.name in repr(check) for part in (*self.model.events, *self.model.outcomes))

    def diagnosis(self):
        table = self.fit.diagnose(cores=1).table.set_index("check")
        assert table["p_value"].dropna().between(0, 1).all()
        assert table.loc[["trajectory", "hazards"], "status"].isin(["ok", "warning"]).all()
        assert not table["verdict"].str.contains(r"^$|\b(?:nan|inf)\b").any()

    def loo(self):
        """With draws all but equal, leaving a subject out gives their marginal likelihood."""
        fit, who = self.drawn(100, 1e-4), np.array([1, 5])
        few = replace(fit, problem=replace(fit.problem, study=fit.study.take(who)), effects=None)
        effects = population.spread_effects(self.model, self.case.values).T[None, :, :, None]
        design = few.problem.design
        parts = [part for part in design.parts if part is not design.law]
        logp = subject_logp(few.features[:1], np.repeat(effects, len(who), -1), parts)[0]
        expected = special.logsumexp(logp, axis=0, b=1 / len(logp))
        np.testing.assert_allclose(few.loo(cores=1).by_subject["elpd"], expected, atol=0.05)

    def prediction(self, **arguments):
        asked = {"landmark": 1.0, "times": [1.0, 2.5, END], "ids": [3], "cores": 1}
        curves = self.fit.predict_survival(**asked, **arguments, event=self.event.name)
        survival = curves["survival"]
        assert (survival[..., 0] == 1).all() and (survival.diff("time") < 0).all()
        if "cumulative_incidence" in curves:
            incidence = curves["cumulative_incidence"][..., 1:]
            assert ((incidence > 0) & (incidence < 1 - survival)).all()

    def mean(self, **arguments):
        asked = {"quantity": "mean", "outcome": "y", "draws": 1}
        mean = self.fit.population_means([END], **asked, **arguments)["estimate"].item()
        slow = np.mean([cohort.mean for cohort in self.cohorts])
        assert mean == pytest.approx(slow, rel=0.01, abs=0.002)

    def contrast(self, **arguments):
        asked = {"quantity": "remaining", "outcome": "y", "draws": 1}
        found = self.fit.contrast("arm", [END], **asked, **arguments)["estimate"].item()
        a, b = (self._of_remaining(self.cohorts[arm::2]) for arm in (0, 1))
        assert found == pytest.approx(b - a, abs=2 * self.close * max(1, abs(a), abs(b)))

    def _of_remaining(self, cohorts):
        groups = {tuple(e.name for e in competing(self.model, e)) for e in self.model.events}
        left = [
            np.prod([1 - sum(cohort.incidence[name] for name in group) for group in groups], axis=0)
            for cohort in cohorts
        ]
        return np.average([cohort.mean for cohort in cohorts], weights=left)


@pytest.fixture(scope="module", params=CELLS, ids=", ".join)
def cell(request):
    return request.param, Cell(request.param)


@pytest.fixture
def fixtures(tmp_path, monkeypatch):
    """What some uses need: a file, and the effects that a simulation drew."""
    drawn, new_effects = [], studies.new_effects

    def keep(*arguments):
        drawn.append(new_effects(*arguments))
        return drawn[-1]

    monkeypatch.setattr(studies, "new_effects", keep)
    # Fewer simulated subjects than a user gets, for speed.
    monkeypatch.setattr(survival_samples, "_TRIALS_IN_ALL", 40)
    monkeypatch.setattr(remaining, "_SIMULATED_IN_ALL", 20_000)
    return {"storage": {"path": tmp_path / "fit.nc"}, "simulation": {"drawn": drawn}}


def arguments_of(limits):
    at = {name: value for limit in limits for name, value in limit.arguments.get("at", {}).items()}
    given = {name: value for limit in limits for name, value in limit.arguments.items()}
    return given | ({"at": at} if at else {})


@pytest.mark.filterwarnings("error::RuntimeWarning", "ignore:.*Pareto")
@pytest.mark.parametrize("use", USES)
def test_a_cell(cell, use, fixtures):
    options, own = cell
    run = getattr(own, use.lower().replace(" ", "_"))
    limits = [limit for limit in LIMITS if limit.applies(use, options)]
    given = fixtures.get(use, {}) | arguments_of(limits)
    if refusals := [limit.message for limit in limits if not limit.arguments]:
        with pytest.raises(jm.InputError, match="|".join(refusals)):
            run(**given)
        return
    for limit in limits:
        with pytest.raises(jm.InputError, match=limit.message):
            run(**arguments_of([other for other in limits if other is not limit]))
    run(**given)


@pytest.mark.parametrize(
    ("options", "message"),
    [(pair, r.message) for r in REFUSED for pair in product(r.these, r.those)],
    ids=lambda value: ", ".join(value) if isinstance(value, tuple) else "",
)
def test_a_refused_pair(options, message):
    with pytest.raises(jm.InputError, match=message):
        model = model_of(*options)
        model.prior_summary(*trial.tables(model))


def test_the_cells_reach_every_pair_limit_and_component():
    held = {frozenset(pair) for cell in CELLS for pair in combinations(cell, 2)}
    assert held == set(allowed_pairs())
    for limit in LIMITS:
        assert any(limit.applies(limit.uses[0], cell) for cell in CELLS), limit
    assert set(LINKS) <= set(OPTIONS["link"])
    assert set(BASELINES) == set(OPTIONS["baseline"])
    assert set(LAWS) == set(OPTIONS["effects"].values())


def test_the_page_is_current():
    assert page.PATH.read_text() == page.page(), "Run: cd tests && python -m slow.page"

"""The dropout and prior checks, against closed forms and tables counted by hand."""

import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats
from simulated import (
    CASES,
    OUTCOME,
    SCHEDULE,
    WORKED,
    assert_share,
    covariates,
    leaving,
    model,
    timed,
    true_fit,
)

import jm_bayes as jm
from jm_bayes.cli.checking import check as check_command
from jm_bayes.inference.problem import Problem
from jm_bayes.plots.checks import dropout_check, prior_check
from jm_bayes.posterior.checks.continuation import Continuation
from jm_bayes.posterior.checks.prior import prior_predictive
from jm_bayes.simulation.priors import draw_prior
from jm_bayes.simulation.writing import write_tables
from jm_bayes.tables import read_study

STRONG = WORKED | {"event.baseline.rate": 0.1, "event.association.shared_intercept(y)": 0.25}


def rows(check, comparison):
    return check.table[check.table.comparison == comparison]


@pytest.fixture(scope="module")
def linked():
    return true_fit(model(timed(), keep=["arm"]), STRONG, covariates(300))


def test_observed_statistics_are_those_counted_by_hand():
    fit = true_fit(model(leaving(), keep=["arm"]), subjects=covariates(300))
    visits, subjects = write_tables(fit.spec, fit.study)
    check, wide = fit.check_dropout(replicates=100), visits.pivot(index="id", columns="t")["y"]
    arm = subjects.set_index("id").arm
    gone, means = wide.isna().groupby(arm).mean(), wide.groupby(arm).mean()
    assert rows(check, "dropout").observed.tolist() == pytest.approx(
        gone[[1, 3, 6]].stack().tolist()
    )
    assert rows(check, "mean").observed.tolist() == pytest.approx(means.stack().tolist())

    periods = {"level": [], "slope": []}
    for k, time in enumerate(SCHEDULE[:-1]):
        seen = wide[wide[time].notna()]
        scores = {"level": seen[time]}
        if k:
            fitted = np.polyfit(SCHEDULE[: k + 1], seen[SCHEDULE[: k + 1]].T, 1)
            scores["slope"] = pd.Series(fitted[0], seen.index)
        for name, score in scores.items():
            third = (3 * (score.rank() - 0.5) / len(score)).astype(int)
            periods[name].append(
                pd.DataFrame({"third": third, "left": seen[SCHEDULE[k + 1]].isna()})
            )
    for name, parts in periods.items():
        expected = pd.concat(parts).groupby("third").left.mean()
        assert rows(check, name).observed.tolist() == pytest.approx(expected.tolist())


def test_replicates_follow_the_worked_survival_under_censoring():
    table = pd.DataFrame({"until": np.linspace(4, 40, 1000)})
    fit = true_fit(model(timed()), WORKED, table, times=[0, 4], end="until")
    found = rows(fit.check_dropout(times=np.arange(1, 21), replicates=300), "dropout")
    survival = 1 - found.set_index("time").replicated[[5, 10, 20]]
    assert survival.tolist() == pytest.approx([0.80831, 0.63604, 0.41977], abs=0.005)


def test_bands_are_binomial_and_normal_without_a_link():
    values = OUTCOME | {"dropout.baseline.rate": 0.1}
    check = jm.Fit.check_dropout(true_fit(model(leaving(links=[])), values, 400), replicates=2000)
    found, first = rows(check, "dropout"), rows(check, "mean").iloc[0]
    law = stats.binom(400, 1 - np.exp(-0.1 * found.time))
    assert found.lower.to_numpy() == pytest.approx(law.ppf(0.025) / 400, abs=0.0076)
    assert found.upper.to_numpy() == pytest.approx(law.ppf(0.975) / 400, abs=0.0076)
    law = stats.norm(50, np.sqrt(17 / 400))
    assert [first.lower, first.upper] == pytest.approx(law.interval(0.95), abs=0.04)
    tail = 2 * min(law.cdf(first.observed), law.sf(first.observed))
    assert first.p_value == pytest.approx(tail, abs=0.07)


def test_hidden_censoring_and_visits_follow_the_design():
    table = pd.DataFrame({"until": np.tile([2.0, 4, 7], 2000)})
    values = OUTCOME | {"event.baseline.rate": 0.3}
    study = (fit := true_fit(model(timed(links=[])), values, table, end="until")).study
    plan = Continuation(fit.spec, study).plan(np.arange(6000), np.random.default_rng(0))
    known, ends = study.follow_up[0], plan.follow_up[0].left
    assert np.array_equal(ends[known.cause < 0], known.left[known.cause < 0])
    assert_share(ends[known.right < 2] == 2, 1 / 3)
    assert_share(ends[(known.right > 2) & (known.right < 4)] == 4, 1 / 2)
    assert (ends >= known.left).all()
    owner, visit = np.nonzero(np.array(SCHEDULE) <= ends[:, None])
    assert np.array_equal(plan.outcomes[0].subject, owner)
    assert np.array_equal(plan.outcomes[0].time, np.array(SCHEDULE)[visit])


def test_irregular_visits_go_on_at_their_own_rate():
    rng, n = np.random.default_rng(1), 2000
    death = rng.exponential(4, n)
    visits = pd.DataFrame({"id": np.repeat(np.arange(n), 16), "t": rng.uniform(0, 8, 16 * n)})
    visits = visits[(visits.t < death[visits.id]) & (rng.random(len(visits)) < 0.25)]
    subjects = pd.DataFrame({"id": range(n), "end": death.clip(max=8), "status": death < 8})
    joint = model(timed())
    study = read_study(joint, visits.assign(y=rng.normal(size=len(visits))), subjects)
    planned = Continuation(joint, study).plan(np.arange(n), rng).outcomes[0]
    assert np.histogram(planned.time, [0, 4, 8])[0] / n == pytest.approx([2, 2], rel=0.12)


def test_leaving_for_another_reason_is_replicated_as_censoring():
    reasons = [leaving(name=name, status="why", codes=[name], links=[]) for name in "ab"]
    values = OUTCOME | {"a.baseline.rate": 0.15, "b.baseline.rate": 0.2}
    fit = true_fit(model(*reasons), values, 6000)
    one = model(reasons[0])
    study = read_study(one, *write_tables(fit.spec, fit.study))
    plan = Continuation(one, study).plan(np.arange(6000), np.random.default_rng(0))
    known, ends = study.follow_up[0], plan.follow_up[0].left
    withdrew = (known.left == 1)[known.left >= 1] & (known.cause < 0)[known.left >= 1]
    assert_share(ends[known.right == 1] == 1, withdrew.mean())
    assert np.array_equal(ends[known.cause < 0], known.left[known.cause < 0])


def test_it_fires_on_a_missing_link_and_a_wrong_baseline(linked):
    tables = write_tables(linked.spec, linked.study)
    assert not linked.check_dropout(replicates=300).fires
    unlinked = model(timed(links=[])).at(OUTCOME | {"event.baseline.rate": 0.1}, *tables)
    check = unlinked.check_dropout(replicates=300)
    assert check.fires and check.summary.set_index("comparison").fires["level"]
    assert "unlike its replicates" in repr(check) and "Add a link" in check._repr_html_()

    values = STRONG | {"event.baseline.rate": 0.02, "event.baseline.shape": 2}
    rising = model(timed(baseline="weibull")).at(values, *tables)
    assert rising.check_dropout(replicates=300).summary.set_index("comparison").fires["dropout"]


@pytest.mark.parametrize("case", [name for name, joint in CASES.items() if joint.events])
def test_a_true_model_is_like_its_replicates(case):
    fit = true_fit(CASES[case])
    table = fit.check_dropout(replicates=100).table
    assert set(table.comparison) == {"dropout", "mean", "level", "slope"}
    assert ((table.lower <= table.observed) & (table.observed <= table.upper)).mean() > 0.7
    assert len(fit.prior_predictive(replicates=100).table)


def test_the_seed_settles_the_result_whatever_the_cores(linked):
    first, second = (linked.check_dropout(replicates=200, cores=k).table for k in (1, 2))
    assert first.equals(second)
    assert not first.equals(linked.check_dropout(replicates=200, seed=1).table)
    assert set(first.group.dropna()) == {"a", "b"}
    assert linked.check_dropout(replicates=100, by=False).by is None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"replicates": 10}, "from 100 to"),
        ({"by": "amr"}, "Did you mean 'arm'"),
        ({"times": [0, 2]}, "within follow-up"),
        ({"cores": 0}, "'cores' must be"),
    ],
)
def test_bad_options(linked, options, message):
    with pytest.raises(jm.InputError, match=message):
        linked.check_dropout(**options)


def test_what_cannot_be_checked():
    with pytest.raises(jm.InputError, match="no dropout to check"):
        jm.Fit.check_dropout(true_fit(model()))
    with pytest.raises(jm.InputError, match="for timed events"):
        jm.Fit.check_dropout(true_fit(model(leaving())), times=[3])
    fit = true_fit(model(timed(after="free")))
    visits, subjects = write_tables(fit.spec, fit.study)
    elsewhere = fit.spec.at(fit.summary(), visits, subjects.assign(free=subjects.free + 0.1))
    with pytest.raises(jm.InputError, match="were inspected are unknown"):
        elsewhere.check_dropout()


def problem_with(linked, priors, *events):
    joint = model(*events, priors=priors)
    return Problem.learn(joint, read_study(joint, *write_tables(linked.spec, linked.study)))


def test_prior_draws_have_their_stated_laws(linked):
    laws = {
        "y.fixed.Intercept": (jm.Prior("normal", mu=3, sigma=2), stats.norm(3, 2)),
        "y.fixed.t": (jm.Prior("student_t", nu=3, mu=1, sigma=4), stats.t(3, 1, 4)),
        "y.residual.sd": (jm.Prior("gamma", alpha=3, beta=2), stats.gamma(3, scale=0.5)),
        "y.random_sd.Intercept": (jm.Prior("half_normal", sigma=5), stats.halfnorm(scale=5)),
        "y.random_sd.t": (jm.Prior("half_student_t", nu=1, sigma=2), stats.halfcauchy(scale=2)),
        "y.random_corr.Intercept, t": (jm.Prior("lkj", eta=3), stats.beta(3, 3, -1, 2)),
    }
    priors = {key: prior for key, (prior, _) in laws.items()}
    problem = problem_with(linked, priors, timed(baseline="piecewise", knots=[2, 4]))
    layout = problem.encoding.parameters
    theta = draw_prior(problem.coordinates, 4000, np.random.default_rng(0))
    draws = pd.DataFrame(layout.report(theta), columns=layout.keys)
    for key, (_, law) in laws.items():
        assert stats.kstest(draws[key], law.cdf).pvalue > 0.001, key
    steps = np.diff(theta[:, layout.find("baseline")[:2]])[:, 0]
    assert stats.kstest(steps / draws["event.baseline.smoothing_sd"], "norm").pvalue > 0.001


def test_prior_bands_follow_the_priors(linked):
    priors = {
        "y.fixed.Intercept": jm.Prior("normal", mu=0, sigma=10),
        "event.baseline.rate": jm.Prior("lognormal", mu=-3, sigma=1),
    }
    check = prior_predictive(problem_with(linked, priors, timed(links=[])), replicates=2000)
    first, last = rows(check, "mean").iloc[0], rows(check, "dropout").iloc[-1]
    assert [first.lower, first.upper] == pytest.approx([-19.6, 19.6], abs=2)
    expected = 1 - np.exp(-6 * np.exp([-3, -3 + 1.96]))
    assert [last.replicated, last.upper] == pytest.approx(expected, abs=0.04)
    assert "They are of: mean y" in repr(check)
    mixed = prior_predictive(problem_with(linked, {}), replicates=100)
    assert set(mixed.table.comparison) == {"mean", "sd"}


def test_plots_show_the_table(linked):
    check = linked.check_dropout(replicates=100)
    assert len(dropout_check(check)) == 4
    ax = pyplot.subplots()[1]
    assert dropout_check(check, "level", ax) is ax
    assert np.array_equal(ax.lines[0].get_ydata(), rows(check, "level").observed)
    assert prior_check(linked.prior_predictive(replicates=100), "sd").get_xlabel() == "t"
    with pytest.raises(jm.InputError, match="One Axes"):
        dropout_check(check, ax=ax)
    with pytest.raises(jm.InputError, match="Did you mean 'slope'"):
        dropout_check(check, "slop")
    pyplot.close("all")


def test_command(linked, tmp_path, capsys):
    linked.save(path := tmp_path / "fit.nc")
    check_command(path, replicates=100, format="json", cores=1)
    printed = {row["check"] for row in json.loads(capsys.readouterr().out)}
    assert {"event over time", "convergence"} <= printed
    check_command(path, replicates=100, priors=True, plots=tmp_path / "plots")
    assert "Prior predictive check" in capsys.readouterr().out
    assert (tmp_path / "plots" / "priors.png").read_bytes().startswith(b"\x89PNG")
    pyplot.close("all")

"""Kaplan-Meier and its kin, the survival plots, and the survival command."""

import io
import json

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import jm_bayes as jm
from jm_bayes.cli import main
from jm_bayes.posterior import nonparametric
from jm_bayes.tables.study import FollowUp


def follow_up(end, cause, entry=0.0):
    end, cause = np.asarray(end, float), np.asarray(cause)
    right = np.where(cause >= 0, end, np.inf)
    return FollowUp(np.broadcast_to(entry, len(end)), end, right, cause, np.full(len(end), np.inf))


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def fit():
    visits, subjects = jm.datasets.pbc()
    subjects["drug"] = subjects["drug"].replace("placebo", r"_$\sugar$")
    shared = {"time": "years", "status": "status", "formula": "drug", "baseline": "constant"}
    events = [jm.Event(name=code, codes=[code], **shared) for code in ("dead", "transplanted")]
    outcomes = [jm.Outcome("log(bili) ~ year")]
    model = jm.JointModel(subject="id", time="year", outcomes=outcomes, events=events)
    table = model.prior_summary(visits, subjects)
    table["estimate"] = np.where(table["block"] == "baseline", 0.01, 0.2)
    return model.at(table, visits, subjects)


@pytest.mark.parametrize("seed", range(3))
def test_estimates_with_ties(seed):
    rng, times = np.random.default_rng(seed), np.arange(9.0)
    known = follow_up(rng.integers(1, 10, 80), rng.integers(-1, 2, 80))
    survival = nonparametric.kaplan_meier(known)(times)
    peer = stats.ecdf(stats.CensoredData.right_censored(known.left, known.cause < 0))
    assert_allclose(survival, peer.sf.evaluate(times))
    assert_allclose(
        sum(nonparametric.aalen_johansen(known, k)(times) for k in (0, 1)), 1 - survival
    )
    uncensored = nonparametric.reverse_kaplan_meier(known)(times)
    assert_allclose(survival * uncensored, (known.left > times[:, None]).mean(axis=1))


def test_delayed_entry_by_hand():
    known = follow_up([2, 3, 4, 5], [0, 1, -1, 0], entry=[0, 0, 2, 2.5])
    assert_allclose(nonparametric.kaplan_meier(known)([1, 2, 3, 5]), [1, 1 / 2, 1 / 3, 0])
    assert_allclose(nonparametric.kaplan_meier(known, start=2)([2, 3]), [1, 2 / 3])
    assert_allclose(nonparametric.aalen_johansen(known, 1)([2, 3, 5]), [0, 1 / 6, 1 / 6])
    assert nonparametric.at_risk(known, [0, 2, 4.5]).tolist() == [2, 3, 1]


def test_leaving_at_the_very_start():
    known = follow_up([0, 0, 1, 2], [0, -1, 0, -1])
    assert_allclose(nonparametric.kaplan_meier(known)([0, 1]), [3 / 4, 3 / 8])
    assert_allclose(nonparametric.reverse_kaplan_meier(known)([0, 1]), [2 / 3, 2 / 3])


def test_the_plot_shows_the_curves_and_the_numbers_at_risk(fit):
    curves = fit.marginal_survival([0, 5, 10], by="drug")
    ax = jm.plots.survival(fit, curves, plug_in=True)
    ax.figure.canvas.draw()
    assert_allclose(ax.lines[0].get_ydata(), curves["survival"][0, 0, 0])
    assert {"158", "154"} <= {text.get_text() for text in ax.texts}
    assert len(ax.get_legend().get_texts()) == 4
    held = jm.plots.survival(fit, fit.marginal_survival([0, 5], at={"drug": "D-penicillamine"}))
    assert (len(held.lines), len(held.texts)) == (1, 0)
    with pytest.raises(jm.InputError, match="instead"):
        jm.plots.survival(fit, curves, by="drug")


@pytest.mark.parametrize("name", ["cumulative_incidence", "trajectories", "subject_hazards"])
def test_other_plots_draw_on_the_given_axes(fit, name):
    _, ax = pyplot.subplots()
    assert getattr(jm.plots, name)(fit, ax=ax) is ax
    assert all(np.isfinite(line.get_ydata()).all() for line in ax.lines)


def test_the_command(fit, tmp_path, capsys):
    saved, picture = str(tmp_path / "fit.nc"), tmp_path / "curve.png"
    fit.save(saved)
    assert main(["survival", saved, "--by", "drug", "--format", "csv", "--plot", str(picture)]) == 0
    table = pd.read_csv(io.StringIO(capsys.readouterr().out)).query("quantity == 'survival'")
    expected = fit.marginal_survival([2, 4, 6, 8, 10, 12, 14], by="drug")["survival"]
    assert_allclose(table["estimate"], expected.values.ravel())
    assert picture.read_bytes().startswith(b"\x89PNG")

    asked = ["survival", saved, "--times", "1", "3", "--at", "drug=D-penicillamine", "--median"]
    assert main(asked) == 0
    assert "not reached" in capsys.readouterr().out
    assert main([*asked, "--restricted-mean", "5", "--format", "json"]) == 0
    mean, median = json.loads(capsys.readouterr().out)[-2:]
    assert mean["estimate"] == fit.restricted_mean(5, at={"drug": "D-penicillamine"}).item()
    assert median["estimate"] is None
    assert main(["survival", saved, "--at", "drug=aspirin"]) == 2


def test_the_demo(tmp_path, capsys):
    assert main(["demo", "--out", str(tmp_path / "new")]) == 0
    printed = capsys.readouterr().out
    assert "312 subjects" in printed
    assert "plug_in_survival" in printed
    assert (tmp_path / "new" / "pbc_survival.png").exists()
    # The Kaplan-Meier estimate at five years is 0.665.
    found = jm.load(tmp_path / "new" / "pbc.nc").marginal_survival([5])
    assert found["survival"].mean() == pytest.approx(0.665, abs=0.03)

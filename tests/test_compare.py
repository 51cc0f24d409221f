"""Ranking models, refusing unlike ones, and reusing saved fits."""

import io
import runpy
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest

import jm_bayes as jm
from jm_bayes.cli import main
from jm_bayes.posterior.loo.ranking import stacking_weights
from jm_bayes.tables import read_study
from jm_bayes.workflows.comparable import difference

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")
QUICK = {"seed": 1, "chains": 2, "draws": 100, "tune": 100, "cores": 1, "progress": False}
FLAGS = ["--seed", "1", "--chains", "2", "--draws", "100", "--tune", "100", "--cores", "1"]
MODELS = Path(__file__).parents[1] / "models"
FILES = [MODELS / "pbc_none.toml", MODELS / "pbc_shared_intercept.toml"]
DEATH = {"time": "years", "status": "status", "codes": ["dead"]}
TRANSPLANT = DEATH | {"name": "transplant", "codes": ["transplanted"]}
EITHER = DEATH | {"codes": ["dead", "transplanted"]}


@pytest.fixture(scope="module")
def tables():
    visits, subjects = jm.datasets.pbc()
    return visits[visits["id"] <= 80], subjects[subjects["id"] <= 80]


@pytest.fixture(scope="module")
def fits(tables):
    return {file.stem: jm.JointModel.from_toml(file).fit(*tables, **QUICK) for file in FILES}


def model(*outcomes, events=(DEATH,), time="year"):
    outcomes = [{"formula": o} if isinstance(o, str) else o for o in outcomes]
    return jm.JointModel(subject="id", time=time, outcomes=outcomes, events=events)


def reason(one, other, tables, other_tables=None):
    studies = read_study(one, *tables), read_study(other, *(other_tables or tables))
    return difference(one, studies[0], other, studies[1])


def test_the_table_matches_arviz(fits):
    ours = jm.compare(fits)
    theirs = az.compare({name: fit.loo() for name, fit in fits.items()}, round_to="none")
    assert ours.index.tolist() == theirs.index.tolist() == ["pbc_shared_intercept", "pbc_none"]
    for column in ("elpd", "se", "p", "elpd_diff", "dse", "weight"):
        np.testing.assert_allclose(ours[column], theirs[column], atol=1e-3)
    np.testing.assert_allclose(ours["outcome_diff"] + ours["event_diff"], ours["elpd_diff"])
    np.testing.assert_allclose(ours["outcome_elpd"] + ours["event_elpd"], ours["elpd"])
    assert ours.loc["pbc_none", "event_diff"] < -2 * ours.loc["pbc_none", "event_dse"]
    assert ours["warning"].str.contains("effective sample size").all()
    with pytest.warns(jm.ConvergenceWarning, match="In 'pbc_none': .*effective sample size"):
        jm.compare(fits)


@pytest.mark.parametrize("seed", range(10))
def test_stacking_weights_are_optimal_at_any_size_of_elpd(seed):
    rng = np.random.default_rng(seed)
    models = rng.integers(2, 8)
    elpd = rng.normal(rng.normal(0, 0.3, models), rng.uniform(0.02, 5), (500, models))
    weights = stacking_weights(elpd - rng.uniform(0, 5000, (500, 1)))
    gain = (np.exp(elpd) / (np.exp(elpd) @ weights)[:, None]).mean(axis=0)
    assert weights.sum() == pytest.approx(1) and (weights >= 0).all()
    np.testing.assert_allclose(gain[weights > 1e-6], 1, atol=1e-5)
    assert gain.max() < 1 + 1e-5


def test_stacking_weights_are_the_shares_of_subjects_when_models_are_far_apart():
    elpd = np.where(np.arange(10)[:, None] < 3, [-800.0, -9000.0], [-9000.0, -800.0])
    np.testing.assert_allclose(stacking_weights(elpd), [0.3, 0.7], atol=1e-6)


def test_saved_fits_are_reused_only_while_nothing_changes(fits, tables, tmp_path):
    (visits, subjects), store = tables, tmp_path / "fits"

    def written(models=FILES, visits=visits, **changes):
        before = {path: path.stat().st_mtime_ns for path in store.glob("*")}
        table = jm.compare(models, visits, subjects, store=store, **QUICK | changes)
        return table, sum(before.get(path) != path.stat().st_mtime_ns for path in store.glob("*"))

    table, count = written()
    assert count == 2
    pd.testing.assert_frame_equal(table, jm.compare(fits))
    again, count = written(visits=visits[::-1].assign(unused=1), cores=2)
    assert count == 0
    pd.testing.assert_frame_equal(again, table)
    assert jm.compare(sorted(store.glob("*")))["elpd"].tolist() == table["elpd"].tolist()

    next(store.glob("pbc_none*")).write_text("cut short")
    assert written()[1] == 1
    edited = tmp_path / FILES[0].name
    edited.write_text(FILES[0].read_text().replace('"drug"', '"age"'))
    assert written([edited, FILES[1]])[1] == 1
    assert written(visits=visits.assign(bili=visits["bili"].replace(14.5, 14.6)))[1] == 2
    assert written(seed=2)[1] == 2


GAUSSIAN = "stage ~ year"
BINARY = {"formula": "ascites ~ year", "family": "bernoulli"}
CENSORED = {"formula": "bili ~ year", "family": "censored_gaussian", "lower": 1}


@pytest.mark.parametrize(
    ("one", "other", "message"),
    [
        (model("log(bili) ~ year"), model("bili ~ year"), "scale of the response"),
        (model(GAUSSIAN), model({"formula": GAUSSIAN, "family": "poisson"}), "a density and"),
        (model("bili ~ year"), model(CENSORED), "a density and"),
        (model(CENSORED), model(CENSORED | {"lower": 2}), "a density and"),
        (model(GAUSSIAN), model(GAUSSIAN, "bili ~ year"), "1 outcomes and the other 2"),
        (model("bili ~ year"), model("cholesterol ~ year"), "other numbers of measurements"),
        (model(GAUSSIAN), model(GAUSSIAN, events=[]), r"use links = \[\]"),
        (model(GAUSSIAN), model(GAUSSIAN, events=[EITHER]), "events differ for subjects 5"),
        (
            model(GAUSSIAN, events=[EITHER]),
            model(GAUSSIAN, events=[DEATH, TRANSPLANT]),
            "events differ",
        ),
    ],
)
def test_unlike_models_are_refused_before_any_fit(tables, tmp_path, one, other, message):
    with pytest.raises(jm.InputError, match=f"'a' and 'b' cannot be compared: .*{message}"):
        jm.compare({"a": one, "b": other}, *tables, store=tmp_path)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (model("bili ~ year"), model({"formula": "bili ~ year * drug", "family": "gamma"})),
        (model("bili ~ year"), model(CENSORED | {"lower": 0})),
        (model("bili ~ year", BINARY), model(BINARY | {"levels": [1, 0]}, "bili ~ 1")),
        (
            model({"formula": GAUSSIAN, "family": "ordinal"}),
            model({"formula": GAUSSIAN, "family": "poisson"}),
        ),
        (model(GAUSSIAN, events=[DEATH, TRANSPLANT]), model(GAUSSIAN, events=[TRANSPLANT, DEATH])),
        (model("bili ~ year", events=[]), model("bili ~ albumin", events=[], time="albumin")),
    ],
)
def test_other_models_of_the_same_things_are_comparable(tables, one, other):
    assert reason(one, other, tables) is None


def test_changed_data_are_named(tables):
    (visits, subjects), one = tables, model("bili ~ year + age")
    cases = {
        "subjects differ: 1 are": (visits[visits["id"] > 1], subjects[1:]),
        "'bili' differ for subjects 1": (visits.replace({"bili": {21.3: 21.4}}), subjects),
        "'year' differs for subjects 1": (visits.assign(year=visits["year"] / 2), subjects),
        "'age' differs for subjects 1": (visits, subjects.assign(age=subjects["age"] + 1)),
        "events differ for subjects 1": (visits, subjects.assign(years=subjects["years"] + 1)),
    }
    for message, changed in cases.items():
        assert message in reason(one, one, tables, changed)


def test_bad_arguments_are_refused(fits, tmp_path):
    fit = fits["pbc_none"]
    for models, options, message in [
        ({"a": fit}, {}, "two or more models"),
        ([fit, fit], {}, "Give each model a name"),
        ([FILES[0], FILES[0]], {}, "given twice"),
        ({"a": fit, "b": 3}, {}, "In 'b': Give a fit"),
        ({"a": fit, "b": tmp_path / "absent.nc"}, {}, "no saved fit"),
        (fits, {"draws": 500}, "Did you mean 'loo_draws'"),
        (fits, {"store": tmp_path}, "'store' has no use"),
        (FILES, {"loo_draws": 10}, "at least 100 draws"),
    ]:
        with pytest.raises(jm.InputError, match=message):
            jm.compare(models, **options)


def test_the_command_prints_the_table_and_draws_it(fits, tmp_path, capsys):
    for name, fit in fits.items():
        fit.save(tmp_path / f"{name}.nc")
    files = [str(path) for path in tmp_path.glob("*.nc")]
    assert main(["compare", *files, "--format", "csv", "--plot", str(tmp_path / "a.png")]) == 0
    printed = pd.read_csv(io.StringIO(capsys.readouterr().out), index_col="model")
    pd.testing.assert_frame_equal(printed, jm.compare(fits), check_dtype=False)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert main(["compare", files[0]]) == 2


def test_the_plot_shows_each_difference_under_its_name(fits):
    table = jm.compare(dict(zip(["$a^$", "_b"], fits.values(), strict=True)))
    ax = jm.plots.comparison(table)
    ax.figure.canvas.draw()
    for bars, column in zip(ax.containers, ["elpd", "outcome", "event"], strict=True):
        np.testing.assert_allclose(bars.lines[0].get_xdata().astype(float), table[f"{column}_diff"])
    assert "_b" in ax.get_yticklabels()[0].get_text()


@pytest.mark.parametrize("name", ["pbc", "btheb"])
def test_the_example_models_are_comparable(name):
    first, *others = (jm.JointModel.from_toml(file) for file in MODELS.glob(f"{name}_*.toml"))
    assert len(others) >= 3
    assert [reason(first, other, ()) for other in others] == [None] * len(others)


def test_the_script_compares_a_set(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    script = runpy.run_path(str(MODELS / "compare.py"))["main"]
    assert script(["btheb", "--no-refit", *FLAGS]) == 0
    assert "btheb_last_observed" in capsys.readouterr().out
    assert (tmp_path / "out/compare/btheb.png").exists()
    assert script(["nothing"]) == 2

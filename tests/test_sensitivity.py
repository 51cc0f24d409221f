"""Refits under other assumptions, their pictures, and the command."""

import io
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

import jm_bayes as jm
from jm_bayes.cli import main
from jm_bayes.plots import effects
from jm_bayes.workflows import variants

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")

DROPOUT = jm.Event(schedule=[0, 1, 2, 4], formula="arm", baseline="constant")
MODEL = jm.JointModel(subject="id", time="t", outcomes=jm.Outcome("y ~ t * arm"), events=DROPOUT)
SETTINGS = {"seed": 1, "chains": 1, "draws": 100, "tune": 100, "cores": 1, "progress": False}
NUMBERS = ["estimate", "sd", "lower", "upper"]


@pytest.fixture(scope="module")
def visits():
    rng = np.random.default_rng(0)
    subjects = pd.DataFrame({"id": range(120), "arm": ["$a_$", "drug"] * 60})
    subjects = subjects.assign(level=rng.normal(size=120), slope=rng.normal(size=120))
    subjects["leaves"] = rng.exponential(np.exp(np.tile([1, 2.5], 60) - subjects["slope"]))
    rows = subjects.merge(pd.DataFrame({"t": DROPOUT.schedule}), how="cross").query("t < leaves")
    slope = rows["slope"] - (rows["arm"] == "drug")
    return rows.assign(y=rows["level"] + slope * rows["t"] + rng.normal(size=len(rows)))


@pytest.fixture(scope="module")
def saved(visits, tmp_path_factory):
    path = tmp_path_factory.mktemp("sensitivity") / "fit.nc"
    MODEL.fit(visits, **SETTINGS).save(path)
    return path


def test_each_row_is_the_fit_of_that_model(visits, saved, tmp_path):
    options = {"links": ["value"], "effects": "student_t", "associations": {"shared_slope": [0.5]}}
    with ThreadPoolExecutor(1) as pool:
        table = jm.load(saved).sensitivity(
            "arm", 4, **options, executor=pool, store=tmp_path, progress=False
        )
    held = ["shared_intercept", jm.Link("shared_slope", fixed=0.5)]
    models = {
        "as fitted": MODEL,
        "link off": MODEL.replace(events=DROPOUT.replace(links=[])),
        "links: value": MODEL.replace(events=DROPOUT.replace(links="value")),
        "effects: student_t": MODEL.replace(effects="student_t"),
        "shared_slope = 0.5": MODEL.replace(events=DROPOUT.replace(links=held)),
    }
    assert table["model"].tolist() == list(models)
    assert table["shared_slope"].dropna().to_dict() == {4: 0.5}
    expected = pd.concat(m.fit(visits, **SETTINGS).contrast("arm", 4) for m in models.values())
    np.testing.assert_allclose(table[NUMBERS], expected[NUMBERS])
    again = jm.load(saved).sensitivity("arm", 4, **options, store=tmp_path, progress=False)
    pd.testing.assert_frame_equal(again, table)


def test_other_assumptions_impute_from_the_link_off_fit(visits, saved):
    options = {"reference": "$a_$", "assumption": "jump_to_reference", "imputations": 20, "seed": 1}
    unlinked = MODEL.replace(events=DROPOUT.replace(links=[])).fit(visits, **SETTINGS)
    with pytest.warns(jm.ConvergenceWarning, match="With link off"):
        table = jm.load(saved).ancova("arm", **options)
    pd.testing.assert_frame_equal(table, unlinked.ancova("arm", **options))


def test_a_variant_whose_hazard_ignores_the_arm_says_so(visits):
    fit = MODEL.replace(events=DROPOUT.replace(formula="1", links="value")).fit(visits, **SETTINGS)
    table = fit.sensitivity("arm", 4, quantity="survival", progress=False)
    assert table["estimate"][0] > 0 == table["estimate"][1]
    assert table["note"][1].startswith("zero by assumption")


def test_priors_go_with_their_links(visits, saved):
    keys = [f"dropout.association.shared_{name}(y)" for name in ("intercept", "slope")]
    priors = {key: {"dist": "normal", "mu": 0, "sigma": 1} for key in keys}
    fit = MODEL.replace(priors=priors).at(jm.load(saved).summary(), visits)
    assert not variants.link_off(fit).priors
    assert list(variants.fixed_associations(fit, {keys[1]: 1.0})[1].priors) == keys[:1]
    assert list(variants.other_links(fit, ["shared_slope", "value"])[1].priors) == keys[1:]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"links": [jm.Link("value", by="site")]}, "does not hold 'site'"),
        ({"links": ["values"]}, "Did you mean 'value'"),
        ({"effects": "cauchy"}, "Unknown law"),
        ({"associations": {"value": [1]}}, "no association 'value'"),
        ({"associations": [1]}, "maps links to values"),
        ({"associations": {"shared_slope": [1], "shared_slope(y)": [2]}}, "twice"),
        ({"associations": {"shared_slope": range(2000)}}, "2,000 fits"),
        ({"visit_times": [1, 2]}, "has no effect"),
    ],
)
def test_refusals(saved, options, message):
    with pytest.raises(jm.InputError, match=message):
        jm.load(saved).sensitivity("arm", 4, **options)


def test_pictures_show_their_numbers(saved):
    fit = jm.load(saved)
    means, table = fit.population_means(by="arm"), fit.tipping_point("arm", imputations=20, seed=1)
    drawn = np.concatenate([line.get_ydata() for line in effects.population_means(means).lines])
    np.testing.assert_allclose(np.sort(drawn), np.sort(means["estimate"]))
    ax = effects.tipping_point(table)
    assert f"{table.query('tipping')['delta'].item():.3g}" in ax.get_legend().texts[0].get_text()
    with pytest.raises(jm.InputError, match="'tipping_point' returns"):
        effects.tipping_point(means)
    pyplot.close("all")


@pytest.mark.parametrize(
    ("arguments", "rows"),
    [
        ("--times 4 --associations shared_slope=-1,1 --links value+slope", 5),
        ("--analysis contrast --quantity change survival", 6),
        ("--analysis means --times 2 4", 8),
        ("--analysis ancova --delta drug=-1 --imputations 5 --seed 1", 1),
        ("--analysis tipping --deltas -1 1 --imputations 5 --seed 1", 3),
    ],
)
def test_the_command(saved, tmp_path, capsys, arguments, rows):
    picture = tmp_path / "effect.png"
    common = ["sensitivity", str(saved), "--arm", "arm", "--format", "csv", "--plot", str(picture)]
    assert main([*common, *arguments.split()]) == 0
    assert len(pd.read_csv(io.StringIO(capsys.readouterr().out))) == rows
    assert picture.stat().st_size
    pyplot.close("all")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give --arm"),
        ("--arm arm --deltas 1", "--deltas needs --analysis tipping"),
        ("--arm arm --analysis ancova --times 1 2", "one value for --times"),
        ("--analysis impute --plot x.png", "has no --plot"),
    ],
)
def test_the_command_refuses(saved, capsys, arguments, message):
    assert main(["sensitivity", str(saved), *arguments.split()]) == 2
    assert message in capsys.readouterr().err


def test_a_refused_variant_is_named_once(visits):
    model = MODEL.replace(
        outcomes=jm.Outcome("y ~ factor(t) * arm"), events=DROPOUT.replace(links=[])
    )
    fit = model.fit(visits, method="ml", cores=1, progress=False)
    with pytest.raises(jm.InputError, match=r"^In 'links: value': The link"):
        fit.sensitivity("arm", 4, links="value", progress=False)

"""Scores of predictions: against scikit-survival, sums over pairs, and the jackknife."""

import io
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from slow import trial
from slow.compare import Case
from slow.options import model_of

import jm_bayes as jm
from jm_bayes.cli import main

pytestmark = pytest.mark.filterwarnings("ignore::jm_bayes.ConvergenceWarning")


def estimates(evaluation, column="estimate"):
    return evaluation.scores.set_index("metric")[column]


def cohort(rng, n, step=None):
    """Risks, times and statuses with two causes. ``step`` makes ties."""
    rate = np.exp(rng.normal(-1.5, 0.8, n))
    latent = rng.exponential(1 / np.array([np.full(n, 0.2), rate, np.full(n, 0.1)]))
    time = latent.min(axis=0) if step is None else np.ceil(latent.min(axis=0) / step) * step
    return np.round(1 - np.exp(-1.5 * rate), 2), time, latent.argmin(axis=0)


def fitted(formula, visits, subjects):
    event = {"time": "years", "status": "status", "codes": ["dead", "transplanted"]}
    events = [jm.Event(**event, formula=formula, baseline="constant")]
    outcomes = [jm.Outcome("log(bili) ~ year")]
    model = jm.JointModel(subject="id", time="year", outcomes=outcomes, events=events)
    with warnings.catch_warnings(action="ignore", category=jm.ConvergenceWarning):
        options = {"chains": 1, "draws": 40, "tune": 100, "cores": 1, "progress": False}
        return model.fit(visits, subjects, seed=1, **options)


@pytest.fixture(scope="module")
def pbc():
    return fitted("drug", *jm.datasets.pbc())


def test_scores_agree_with_scikit_survival():
    visits, subjects = jm.datasets.pbc()
    subjects, times = subjects.set_index("id"), np.linspace(5, 8, 13)[1:]
    bili = visits[visits["year"] <= 5].groupby("id")["bili"].last()[subjects["years"] > 5]
    risk = pd.DataFrame(1 - np.exp(-0.03 * np.outer(bili, times - 5)), bili.index, times)
    # scikit-survival counts a censoring that ties with an event as the earlier, so PBC's one tie
    # is broken.
    ended = subjects["status"] != "alive"
    result = jm.evaluate(risk, subjects["years"] + 1e-6 * ~ended, ended, landmark=5, horizon=8)
    # Version 0.28.0, with y = Surv.from_arrays(ended, time) for those at risk:
    auc = 0.80413136722  # cumulative_dynamic_auc(y, y, risk[8], 8)
    first, last = 0.02244703346, 0.12508561049  # brier_score(y, y, 1 - risk, times)
    mean = 0.08572001268  # integrated_brier_score(y, y, 1 - risk, times), from the first time
    expected = [auc, last, (2.75 * mean + 0.25 * first / 2) / 3]
    metrics = ["auc", "brier", "integrated_brier"]
    np.testing.assert_allclose(estimates(result)[metrics], expected, atol=1e-9)
    assert result.scores[["at_risk", "events"]].iloc[0].tolist() == [202, 40]


@pytest.mark.parametrize("seed", range(3))
def test_competing_risks_and_ties_follow_the_definitions(seed):
    risk, time, status = cohort(np.random.default_rng(seed), 150, step=0.5)
    result = jm.evaluate(risk, time, status, landmark=1, horizon=3, event=1, groups=1)
    risk, time, status = risk[time > 1], time[time > 1], status[time > 1]
    weight, free, incidence = np.full(len(time), 1 / len(time)), 1.0, 0.0
    for now in np.unique(time[time <= 3]):
        incidence += free * ((time == now) & (status == 1)).sum() / (time >= now).sum()
        free *= 1 - ((time == now) & (status > 0)).sum() / (time >= now).sum()
        if now < 3:
            lost = (time == now) & (status == 0)
            weight[time > now] += weight[lost].sum() / (time > now).sum()
            weight[lost] = 0
    case = (time <= 3) & (status == 1)
    pairs = np.outer(weight * case, weight * ~case)
    auc = (pairs * (np.sign(risk[:, None] - risk) + 1) / 2).sum() / pairs.sum()
    expected = [
        auc,
        weight @ (case - risk) ** 2,
        incidence * (1 - incidence),
        incidence / risk.mean(),
    ]
    np.testing.assert_allclose(estimates(result), expected)
    assert result.calibration["observed"].item() == pytest.approx(incidence)


def test_standard_errors_agree_with_the_jackknife():
    risk, time, status = cohort(np.random.default_rng(0), 150, step=0.25)
    risk = pd.DataFrame({1.5: risk / 2, 3.0: risk})

    def score(kept):
        options = {"landmark": 0, "horizon": 3, "event": 1, "groups": 1}
        return jm.evaluate(risk[kept], time[kept], status[kept], **options)

    left_out = np.array([score(np.arange(150) != k).scores["estimate"] for k in range(150)])
    found = estimates(score(time > 0), "sd")
    np.testing.assert_allclose(found, np.sqrt(149) * left_out.std(axis=0), rtol=0.04)


def test_a_fit_scores_its_own_predictions(pbc):
    visits, subjects = jm.datasets.pbc()
    result, subjects = pbc.evaluate(5, 8, draws=10), subjects.set_index("id")
    assert result.kind == "apparent" and "flatter" in repr(result)
    survival = pbc.predict_survival(landmark=5, times=np.linspace(5, 8, 21)[1:], draws=10).survival
    risk = 1 - survival.mean(["chain", "draw"]).to_pandas()
    given = jm.evaluate(
        risk, subjects["years"], subjects["status"] != "alive", landmark=5, horizon=8
    )
    np.testing.assert_allclose(estimates(result), estimates(given), atol=1e-9)
    again = pbc.evaluate(5, 8, visits, subjects.reset_index(), draws=10)
    assert again.kind == "new data"
    pd.testing.assert_frame_equal(again.calibration, result.calibration)
    assert jm.plots.calibration(result).get_title().endswith("(apparent)")


def test_dropout_is_scored_at_planned_times_by_reason():
    case = Case.of(model := model_of("schedule", "competing causes"))
    result, known = case.fit.evaluate(1, 6), case.slow.histories["ill"]
    assert result.scores["at_risk"].iloc[0] == sum(h.left >= 1 and h.right > 1 for h in known)
    counts = [sum(h.event is event and h.left >= 1 for h in known) for event in model.events]
    assert result.scores.groupby("event")["events"].first().tolist() == counts
    again = case.fit.evaluate(1, 6, *trial.tables(model))
    np.testing.assert_allclose(estimates(again), estimates(result))
    with pytest.raises(jm.InputError, match="planned times"):
        case.fit.evaluate(1, 5)
    with pytest.raises(jm.InputError, match="refits"):
        case.fit.cross_validate(1, 6)
    with pytest.raises(jm.InputError, match="only to an interval"):
        Case.of(model_of("interval censoring")).fit.evaluate(1, 4)


def test_cross_validation_scores_each_subject_by_a_fit_without_them():
    visits, subjects = jm.datasets.pbc()
    subjects["site"] = np.where(subjects["id"] == 2, "rare", np.resize(["a", "b"], 312))
    fit, options = fitted("site", visits, subjects), {"folds": 2, "draws": 5, "progress": False}
    result = fit.cross_validate(5, 8, **options)
    risks = result.risks.set_index("subject")
    assert risks.groupby("fold")["case"].sum().tolist() == [20, 20]
    borrowed = [note for note in result.notes if "encodings" in note]
    assert len(borrowed) == 1 and f"fold {risks.loc[2, 'fold']}" in borrowed[0]

    # A held-out subject's later measurements reach no fit that predicts for their fold.
    other = risks.index[risks["fold"] != risks.loc[2, "fold"]]
    visits.loc[visits["id"].isin(other) & (visits["year"] > 5), "bili"] *= 5
    with ThreadPoolExecutor(2) as pool:
        changed = fitted("site", visits, subjects).cross_validate(5, 8, executor=pool, **options)
    same = changed.risks.set_index("subject")["risk"] == risks["risk"]
    assert same[same].index.equals(other)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"horizon": 1}, "must be after the landmark"),
        ({"horizon": 9}, "Nobody is followed to the horizon"),
        ({"landmark": 5, "horizon": 6}, "Nobody is at risk"),
        ({"risk": [0.1, 1.2, 0.3, 0.4]}, "must be a probability"),
        ({"risk": [0.1, 0.2]}, "has 2 subjects"),
        ({"risk": pd.Series(0.1, [1, 2, 3, 4])}, "index of 'risk'"),
        ({"risk": np.full((4, 2), 0.1)}, "rising times"),
        ({"status": [1, 2, 0, 0]}, "which status"),
        ({"status": [1, 2, 1, 1]}, "Set 'censored'"),
        ({"status": [1, None, 0, 0]}, "missing"),
        ({"groups": 0}, "'groups'"),
    ],
)
def test_refusals(changes, message):
    given = {"risk": [0.1, 0.2, 0.3, 0.4], "time": pd.Series([2, 2, 3, 4]), "status": [1, 0, 1, 0]}
    with pytest.raises(jm.InputError, match=message):
        jm.evaluate(**given | {"landmark": 1, "horizon": 3} | changes)


def test_commands(pbc, tmp_path, capsys):
    pbc.save(path := tmp_path / "fit.nc")

    def run(command, options, status=0):
        arguments = [command, str(path), "--landmark", "5", "--draws", "4", *options.split()]
        assert main([*arguments, "--format", "csv"]) == status
        printed = capsys.readouterr()
        return printed.err if status else pd.read_csv(io.StringIO(printed.out))

    table = run("predict", f"--times 6 8 --ids 2 --plot {tmp_path / 'updates.png'}")
    expected = jm.summarise(pbc.predict_survival(landmark=5, times=[6, 8], ids=2, draws=4))
    np.testing.assert_allclose(table["estimate"], expected["estimate"])
    assert "measurement_upper" in run("predict", "--times 6 --ids 2 4 --trajectory")
    table = run("evaluate", f"--horizon 8 --plot {tmp_path / 'calibration.png'}")
    np.testing.assert_allclose(table["estimate"], estimates(pbc.evaluate(5, 8, draws=4)))
    assert len(list(tmp_path.glob("*.png"))) == 2
    assert set(run("evaluate", "--horizon 8 --folds 2")["kind"]) == {"cross-validated"}
    assert "without --folds" in run("evaluate", "--horizon 8 --scheduler unused", status=2)
    assert "one subject" in run("predict", f"--times 6 --plot {tmp_path / 'x.png'}", status=2)

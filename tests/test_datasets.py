"""The example data, against published counts and against other packages' copies."""

import numpy as np
import pandas as pd
import pytest

from jm_bayes import datasets


def test_pbc_has_the_published_counts():
    visits, subjects = datasets.pbc()
    assert len(visits) == 1945
    assert list(visits["id"].unique()) == list(subjects["id"]) == list(range(1, 313))
    assert dict(subjects["status"].value_counts()) == {
        "alive": 143,
        "dead": 140,
        "transplanted": 29,
    }
    assert dict(subjects["drug"].value_counts()) == {"D-penicillamine": 158, "placebo": 154}
    assert (subjects["died"] == (subjects["status"] == "dead")).all()
    assert visits.merge(subjects).eval("year <= years").all()


def test_pbc_agrees_with_the_copy_in_jm(reference):
    visits, subjects = datasets.pbc()
    ours, theirs = visits.merge(subjects), reference("pbc2")
    same = ["id", "year", "years", "albumin", "prothrombin", "alkaline", "platelets"]
    renamed = {"bili": "serBilir", "cholesterol": "serChol", "ast": "SGOT", "stage": "histologic"}
    for name in (*same, *renamed):
        np.testing.assert_allclose(ours[name], theirs[renamed.get(name, name)], rtol=1e-12)
    for name in ("ascites", "hepatomegaly", "spiders"):
        np.testing.assert_array_equal(ours[name], theirs[name].map({"No": 0, "Yes": 1}))
    assert list(ours["status"]) == list(theirs["status"])
    assert list(ours["sex"]) == list(theirs["sex"])
    assert list(ours["died"]) == list(theirs["status2"])
    assert list(ours["drug"].str[:9]) == list(theirs["drug"])
    # For age, survival divides days by 365.25 and JM by 365.24.
    np.testing.assert_allclose(ours["age"] * 365.25, theirs["age"] * 365.24, rtol=1e-9)


def test_btheb_has_the_published_dropout():
    scores = datasets.btheb().filter(like="bdi")
    assert list(scores.count()) == [100, 97, 73, 58, 52]


def test_btheb_agrees_with_the_copy_in_hsaur3(reference):
    pd.testing.assert_frame_equal(datasets.btheb(), reference("btheb_wide"))


def test_sleepstudy_gives_the_fixed_effects_of_lme4():
    # The design is balanced, so least squares gives lmer(Reaction ~ Days + (Days | Subject)).
    data = datasets.sleepstudy()
    assert list(data.groupby("Subject").size()) == [10] * 18
    line = np.polyfit(data["Days"], data["Reaction"], 1)
    assert line == pytest.approx([10.467, 251.405], abs=5e-4)

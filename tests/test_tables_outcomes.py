"""Measurements: families, wide tables and row filters."""

import numpy as np
import pandas as pd
import pytest

from jm_bayes.errors import InputError
from jm_bayes.spec import Event, Outcome, Spec
from jm_bayes.tables import read_history, read_study


def model(*outcomes, **fields):
    return Spec(subject="id", time="t", outcomes=outcomes, **fields)


def table(y):
    return pd.DataFrame({"id": [1, 1, 2, 2], "t": [0, 1, 0, 1], "y": y, "n": [3, 3, 0, 2]})


@pytest.mark.parametrize(
    ("y", "options", "values", "levels"),
    [
        ([True, False, False, True], {}, [1, 0, 0, 1], ("0", "1")),
        (["Yes", "no ", "NO", "yes"], {}, [1, 0, 0, 1], ("no", "yes")),
        (
            ["ill", "well", "Well", "ill"],
            {"levels": ["well", "ill"]},
            [1, 0, 0, 1],
            ("well", "ill"),
        ),
        ([2, 1, 1, 2], {"levels": [1, 2]}, [1, 0, 0, 1], ("1", "2")),
        ([10, 2, 2, 5], {"family": "ordinal"}, [2, 0, 0, 1], ("2", "5", "10")),
        (list("lhml"), {"family": "ordinal", "levels": list("lmh")}, [0, 2, 1, 0], tuple("lmh")),
    ],
)
def test_categories_are_coded(y, options, values, levels):
    spec = model(Outcome("y ~ t", **{"family": "bernoulli"} | options))
    study = read_study(spec, table(y))
    assert study.outcomes[0].value.tolist() == values
    assert study.outcomes[0].levels == levels
    history = read_history(spec, table(y).head(1), like=study)
    assert history.outcomes[0].value.tolist() == values[:1]


def test_a_response_may_compare_text():
    study = read_study(model(Outcome("y == 'b' ~ t", family="bernoulli")), table([*"abc", None]))
    assert study.outcomes[0].value.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 0, 2, 3], {"formula": "log(y) ~ t"}, r"log\(y\) not finite: row 1 \(subject 1: '0'"),
        ([1, -1, 2, 3], {"formula": "sqrt(y) ~ t"}, "not finite: row 1"),
        (["1", "<5", "2", "3"], {}, "row 1 .*'<5'.* detection limit"),
        ([4, 4, 4, None], {}, "is constant"),
        ([None] * 4, {}, "no value of the outcome"),
        (list("abab"), {"family": "bernoulli"}, "List them in 'levels'"),
        ([1, 2, 1, 2], {"family": "bernoulli"}, "List them in 'levels'"),
        ([0, 1, 9, 1], {"family": "bernoulli"}, "not a level .* row 2"),
        ([0, 1, 0, 1], {"family": "bernoulli", "levels": [0, 1, 2]}, "must be two different"),
        (list("abab"), {"family": "ordinal", "levels": list("abc")}, "never takes the level 'c'"),
        ([1, 2.5, 0, 1], {"family": "poisson"}, "row 1 .* must be a count"),
        ([1, 2, 0, 1], {"family": "poisson", "offset": "log(n)"}, "no finite 'offset'.* row 2"),
        ([1, 4, 0, 1], {"family": "binomial", "trials": "n + 0"}, "row 1 .* row 2 .* of trials"),
        ([1, 2, 0, 1], {"family": "gamma"}, "must be positive"),
        ([1, 2, 0, 1], {"family": "censored_gaussian", "lower": 0, "upper": "n"}, "not below"),
    ],
)
def test_values_that_do_not_suit_the_family(y, options, message):
    with pytest.raises(InputError, match=message):
        read_study(model(Outcome(**{"formula": "y ~ t"} | options)), table(y))


def test_each_outcome_keeps_its_own_rows():
    visits = table([1, None, 2, 3]).assign(z=[None, 5, None, 6])
    study = read_study(model(Outcome("y ~ t"), Outcome("z ~ t")), visits)
    assert [item.time.tolist() for item in study.outcomes] == [[0, 0, 1], [1, 1]]
    assert study.dropped == {"y": 1, "z": 2}


def test_filters_pick_parameters_and_leave_out_imputed_rows():
    visits = pd.DataFrame(
        [
            (1, 0, "ALT", "10", None),
            (1, 1, "ALT", "11", ""),
            (1, 2, "ALT", "11", "LOCF"),
            (1, 0, "AST", "20", None),
            (2, 0, "AST", "21", None),
            (2, 0, "COLOR", "amber", None),
        ],
        columns=["id", "t", "PARAMCD", "AVAL", "DTYPE"],
    )
    outcomes = [Outcome("AVAL ~ t", name=code, where={"PARAMCD": code}) for code in ("ALT", "AST")]
    study = read_study(model(*outcomes, where={"DTYPE": ""}), visits)
    assert [item.value.tolist() for item in study.outcomes] == [[10, 11], [20, 21]]
    with pytest.raises(InputError, match=r"PARAMCD = 'ALTT'.* mean 'ALT'"):
        read_study(model(Outcome("AVAL ~ t", where={"PARAMCD": "ALTT"})), visits)


def test_a_wide_table_with_its_baseline_as_a_covariate():
    wide = pd.DataFrame({"id": [2, 1], "pre": [9, 8], "m1": [7, 6], "m3": [None, 4]})
    spec = model(Outcome("y - pre ~ t + pre", wide={"m3": 3, "m1": 1}))
    study = read_study(spec, wide)
    assert study.outcomes[0].value.tolist() == [-2, -4, -2]
    assert study.outcomes[0].frame.to_dict("list") == {"t": [1, 3, 1], "pre": [8, 8, 9]}
    history = read_history(spec, wide.drop(columns="m3"), like=study)
    assert history.outcomes[0].time.tolist() == [1, 1]
    with pytest.raises(InputError, match="one row for each subject"):
        read_study(spec, pd.concat([wide, wide]))
    with pytest.raises(InputError, match="'m3' is not a number: row 0"):
        read_study(spec, wide.assign(m3=["?", "4"]))


def test_beat_the_blues_wide_equals_long(reference):
    wide = reference("btheb_wide")
    months = {"bdi.pre": 0, "bdi.2m": 2, "bdi.3m": 3, "bdi.5m": 5, "bdi.8m": 8}
    events = [Event(schedule=list(months.values()))]
    study = read_study(
        model(Outcome("y ~ t * treatment + length", wide=months), events=events), wide
    )
    values = wide[list(months)].to_numpy().ravel()
    assert study.outcomes[0].value.tolist() == values[~np.isnan(values)].tolist()
    assert ((study.follow_up[0].cause == 0) == wide["bdi.8m"].isna()).all()

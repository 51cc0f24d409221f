"""Formulas and their design matrices. R's numbers come from ``r/formula.R``."""

import json
import pickle
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from jm_bayes.design.formula import Matrix
from jm_bayes.errors import InputError
from jm_bayes.spec import formula

pytestmark = pytest.mark.filterwarnings("error")

R = json.loads((Path(__file__).parent / "r" / "formula.json").read_text())
TRAIN, NEW = pd.DataFrame(R["train"]), pd.DataFrame(R["new"])
NAN = np.nan


def refused(message):
    return pytest.raises(InputError, match=re.escape(message))


def test_split_finds_the_one_tilde():
    assert formula.split(" log(bili)~ year * drug ") == ("log(bili)", "year * drug")
    assert formula.split("`a~b` == '~' ~ 1") == ("`a~b` == '~'", "1")
    for text in ("year", "a ~ b ~ c", "~ year", "bili ~ "):
        with refused("one '~'"):
            formula.split(text)


def test_columns_come_in_order_of_first_use():
    assert formula.columns("ns(t, 2):arm + log(x / t) + age - age") == ["t", "arm", "x"]
    assert formula.columns("1") == []
    assert formula.expression_columns("status == 'yes' & log(bili) > 0") == ["status", "bili"]


@pytest.mark.parametrize(
    "name", ["bdi.pre", "treat.f", "C", "log", "lambda", "class", "c", "T", "None", "_x"]
)
def test_plain_names_need_no_quotes(name):
    assert formula.quote(name) == name
    frame = pd.DataFrame({name: [1.0, np.e]})
    matrix = Matrix.learn(f"0 + {name} + log({name})", frame)
    assert_allclose(matrix.evaluate(frame), [[1, 0], [np.e, 1]])


@pytest.mark.parametrize("name", ["study day", "âge", "2m", "a+b", "TRUE", "a`b", "a\\", "it's"])
def test_any_name_can_be_quoted(name):
    quoted = formula.quote(name)
    assert quoted.startswith("`")
    assert formula.columns(f"sqrt({quoted})") == [name]
    assert Matrix.learn(quoted, {name: [1.0, 2.0]}).names == ("Intercept", name)


@pytest.mark.parametrize(
    ("rhs", "message"),
    [
        ("t + (t | id)", "'random'"),
        ("(1 || id)", "'random'"),
        ("np.log(x)", "Did you mean 'log'?"),
        ("I(x - x.mean())", "Unknown function 'x.mean'"),
        ("print('x')", "Unknown function 'print'"),
        ("ns(t, df=len(x))", "Unknown function 'len'"),
        ("log(x).real", "Unexpected '.real'"),
        ("x[0]", "Subscripts"),
        ("I(lambda: 1)", "':' joins terms"),
        ("{x + 1}", "Unexpected '{'"),
        ("study day", "backticks"),
        ("`study day", "not closed"),
        ("t +", "incomplete"),
        ("", "incomplete"),
        (".", "Name each column"),
        ("t^2", "I(t^2)"),
        ("t > 3", "I(t > 3)"),
        ("2 * t", "inside I()"),
        ("I(1 < t < 3)", "chained"),
        ("offset(x)", "'offset'"),
        ("sqrt(t, 2)", "takes 1 unnamed"),
        ("log(ns(t, 2))", "as a term"),
        ("ns(t, 9^9^9)", "whole number"),
        ("ns(t, 2.5)", "whole number"),
        ("ns(t, knot=2)", "Did you mean 'knots'?"),
        ("ns(t, 2, knots=1)", "not both"),
        ("factor(arm, ref=placebo)", "Put text in quotes"),
        ("x" * 5001, "5000 characters"),
        ("(" * 1000 + "x" + ")" * 1000, "nested"),
        ("I(" + "+".join("x" * 2000) + ")", "chain at most"),
        ("*".join("abcdefghijklmnopqrstuvwxyz"), "200 terms"),
        ("(" + "+".join("abcdefghijklmnop") + ")^1e300", "200 terms"),
        (":".join("abcdefghi"), "8 variables"),
    ],
    ids=lambda text: text[:20],
)
def test_bad_formulas_are_refused(rhs, message):
    with refused(message):
        formula.columns(rhs)


def test_the_widest_formula_works():
    frame = {f"x{i}": [float(i)] for i in range(200)}
    assert_array_equal(Matrix.learn("0+" + "+".join(frame), frame).evaluate(frame), [range(200)])


def test_a_response_learns_nothing():
    with refused("right side"):
        formula.expression_columns("scale(y)")


@pytest.mark.parametrize("dtype", ["str", "string", object, "category"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("log(x)", [-np.inf, np.log(3), NAN]),
        ("x^2 + x**2", [0, 18, NAN]),
        ("x^0", [1, 1, NAN]),
        ("x > 1", [0, 1, NAN]),
        ("x > 1 | TRUE", [1, 1, NAN]),
        ("pmax(x, 1)", [1, 3, NAN]),
        ("ifelse(x == 0, 5, 6)", [5, 6, NAN]),
        ("x %in% c(3, 4)", [0, 1, NAN]),
        ("s == 'yes'", [1, 0, NAN]),
        ('s != "yes"', [0, 1, NAN]),
        ("ifelse(x > 1, 'yes', s) == s", [1, 0, NAN]),
        ("9^9^9", [np.inf] * 3),
    ],
)
def test_expressions_keep_missing_values(text, expected, dtype):
    frame = pd.DataFrame({"x": [0, 3, NAN], "s": pd.Series(["yes", "no", None], dtype=dtype)})
    values = formula.evaluate(text, frame)
    assert values.dtype == np.float64
    assert_allclose(values, expected)


def test_text_is_returned_as_text_and_never_read_as_numbers():
    values = formula.evaluate("arm", NEW)
    assert values.dtype == object
    assert list(values) == R["new"]["arm"]
    with refused("log(arm) needs numbers, but arm is text: 'drug'"):
        formula.evaluate("log(arm)", NEW)
    for text in ("arm == 1", "x == '1'"):
        with refused("compares numbers with text"):
            formula.evaluate(text, NEW)
    with refused("no column 'sites'. Did you mean 'site'?"):
        formula.evaluate("sites", NEW)


@pytest.mark.parametrize("rhs", R["columns"])
def test_matrices_agree_with_r(rhs):
    data, columns = R["columns"][rhs]
    frame = pd.DataFrame(R[data])
    matrix = Matrix.learn(rhs, TRAIN)
    values = matrix.evaluate(frame)
    assert_allclose(values, np.transpose(columns), rtol=1e-10, atol=1e-12)
    assert len(matrix.names) == len(matrix.reads) == len(columns)
    assert matrix.evaluate(frame[:0]).shape == (0, len(columns))
    assert_allclose(matrix.evaluate(frame[3:4]), values[3:4], rtol=1e-14)
    saved = json.loads(json.dumps(matrix.to_json(), allow_nan=False))
    for copy in (Matrix.from_json(saved), pickle.loads(pickle.dumps(matrix))):
        assert copy == matrix
        assert_array_equal(copy.evaluate(frame), values)


@pytest.mark.parametrize(
    ("rhs", "names"),
    [
        ("t:arm + t", ["Intercept", "t", "t:arm[placebo]"]),
        ("0 + ns(t,2):arm", [f"ns(t, 2)[{k}]:arm[{a}]" for a in ("drug", "placebo") for k in "12"]),
        ("factor(visit)", ["Intercept", "factor(visit)[2]", "factor(visit)[10]"]),
        ("C(visit, ref=2)", ["Intercept", "C(visit, ref=2)[1]", "C(visit, ref=2)[10]"]),
        ("I(t**2) + I(t>3) - 1", ["I(t^2)", "I(t > 3)"]),
    ],
)
def test_names(rhs, names):
    assert list(Matrix.learn(rhs, TRAIN).names) == names


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ("center(x)", "scale(x, scale=FALSE)"),
        ("poly(t, 2, raw=True)", "t + I(t^2)"),
        ("poly(t, 2, raw=T)", "t + I(t^2)"),
        ("ns(t, knots=[1, 3])", "ns(t, knots=c(1, 3))"),
        ("relevel(arm, 'placebo')", "I(arm == 'drug')"),
        ("ifelse(t > 1, 'late', 'early')", "factor(t > 1)"),
    ],
)
def test_other_spellings(ours, theirs):
    assert_allclose(*(Matrix.learn(rhs, TRAIN).evaluate(NEW) for rhs in (ours, theirs)))


@pytest.mark.parametrize(
    ("rhs", "rank"), [("a:b", 6), ("0 + x + x:b", 3), ("a:b:c", 12), ("a:b + b:c", 9)]
)
def test_factors_are_coded_to_full_rank(rhs, rank):
    frame = pd.MultiIndex.from_product(map(list, ("pq", "rst", "uv")), names=list("abc")).to_frame()
    frame["x"] = np.arange(12.0)
    values = Matrix.learn(rhs, frame).evaluate(frame)
    assert values.shape[1] == np.linalg.matrix_rank(values) == rank


def test_what_each_column_reads():
    matrix = Matrix.learn("t * factor(visit > 1) + I(x * (arm == 'drug'))", TRAIN)
    assert matrix.columns == ("t", "visit", "x", "arm")
    assert matrix.factors == {"visit", "arm"}
    assert matrix.reads == (set(), {"t"}, {"visit"}, {"x", "arm"}, {"t", "visit"})


def test_without_an_intercept_factors_keep_their_reference():
    assert Matrix.learn("site", TRAIN, intercept=False).names == ("site[b]", "site[c]")
    bare = pd.DataFrame(index=range(3))
    assert Matrix.learn("1", bare, intercept=False).evaluate(bare).shape == (3, 0)
    assert_array_equal(Matrix.learn("1", bare).evaluate(bare), np.ones((3, 1)))
    with refused("intercept cannot be removed"):
        Matrix.learn("0 + x", TRAIN, intercept=False)


def test_the_order_of_categories_and_unused_ones_change_nothing():
    site = pd.Categorical(["b", "a", "c"], categories=["unused", "c", "b", "a"])
    matrix = Matrix.learn("site", {"site": site})
    assert matrix == Matrix.learn("site", TRAIN)
    assert_array_equal(matrix.evaluate({"site": site}), [[1, 1, 0], [1, 0, 0], [1, 0, 1]])


def test_new_data_must_be_like_the_old():
    matrix = Matrix.learn("arm + factor(visit) + x", TRAIN)
    with refused("'arm' has the level 'Placebo'"):
        matrix.evaluate(NEW.assign(arm="Placebo"))
    with refused("'arm' has the level '1'"):
        matrix.evaluate(NEW.assign(arm=1.0))
    with refused("'factor(visit)' has the level '2.5'"):
        matrix.evaluate(NEW.assign(visit=2.5))
    with refused("x is text: 'high'"):
        matrix.evaluate(NEW.assign(x="high"))


@pytest.mark.parametrize("rhs", ["log(t):arm", "ns(log(t), 2)", "bs(log(t))", "scale(log(t))"])
def test_values_that_are_not_finite_are_returned(rhs):
    values = Matrix.learn(rhs, TRAIN).evaluate(TRAIN)
    assert_array_equal(np.isfinite(values).all(axis=1), TRAIN["t"] > 0)


@pytest.mark.parametrize(
    ("rhs", "message"),
    [
        ("factor(t >= 0)", "single level"),
        ("C(arm, ref='placbo')", "Did you mean 'placebo'?"),
        ("factor(site, levels=c('a', 'b'))", "exactly the levels"),
        ("scale(0 * t + 0.1)", "values that vary"),
        ("poly(visit, 3)", "more than 3 different"),
        ("ns(t, knots=10)", "strictly between 0 and 10"),
        ("ns(t > 5, 2)", "needs knots="),
        ("bs(t, df=2)", "at least its degree"),
        ("ns(arm, 2)", "needs numbers"),
        ("Intercept", "two columns named"),
    ],
)
def test_data_that_cannot_be_encoded(rhs, message):
    with refused(message):
        Matrix.learn(rhs, TRAIN.assign(Intercept=1.0))


@pytest.mark.parametrize(
    ("rhs", "breaks", "degree"),
    [
        ("1", (), 0),
        ("arm + ns(x, 2)", (), 0),
        ("t * arm + scale(t):log(x) + I(t / x)", (), 1),
        ("t + pmax(t - 2, 0)", (2,), 1),
        ("pmin(2 * t, 5)", (2.5,), 1),
        ("abs(3 - t / 2)", (6,), 1),
        ("pmin(pmax(t - 2, 0), 1.5)", (2, 3.5), 1),
        ("I(t > 0.1) + factor(t <= 3)", (0.1, 3), 0),
        ("t:I(t > 1 & t < 4 & arm == 'drug')", (1, 4), 1),
        ("ifelse(t < 2, t, 2 * x)", (2,), 1),
        ("I(t %in% c(1, 3))", (1, 3), 0),
        ("bs(t, knots=c(1, 4), degree=1)", (0, 1, 4, 10), 1),
        ("ns(t / 2, knots=1)", (0, 2, 10), None),
        ("poly(t, 1) + ns(t, 1)", (), 1),
        ("t:pmax(t - 2, 0)", (2,), None),
        *(
            (rhs, (), None)
            for rhs in ("I(t * t)", "I(x / t)", "poly(t, 2)", "pmax(t - x, 0)", "factor(t)")
        ),
        ("I(sqrt(t) > 1) + bs(t + x, degree=1)", (), None),
    ],
)
def test_breaks_and_degree(rhs, breaks, degree):
    matrix = Matrix.learn(rhs, TRAIN)
    assert (matrix.breaks("t"), matrix.degree("t")) == (breaks, degree)
    if degree is not None:
        edges = [-5, *breaks, 15]
        for low, high in pairwise(edges):
            frame = TRAIN.iloc[[1] * 20].assign(t=np.linspace(low, high, 22)[1:-1])
            assert_allclose(np.diff(matrix.evaluate(frame), degree + 1, axis=0), 0, atol=1e-12)


@pytest.mark.parametrize(
    "change",
    [
        {"rhs": "print(t) + scale(x)"},
        {"rhs": "t + scale(x)"},
        {"scalings": []},
        {"encodings": [None]},
        {"encodings": [{"kind": "ns", "knots": [3, 1]}, None]},
        {"intercept": None},
    ],
)
def test_a_saved_matrix_is_checked_again(change):
    with refused("saved formula cannot be used"):
        Matrix.from_json(Matrix.learn("ns(t, 2) + scale(x)", TRAIN).to_json() | change)

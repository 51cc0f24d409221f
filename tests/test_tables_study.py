"""Joining visits to subjects: ids, covariates, filters, and what must not matter."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal, assert_equal

from jm_bayes.errors import InputError
from jm_bayes.spec import Event, Link, Outcome, Spec
from jm_bayes.tables import ids, read_history, read_study


def model(formula="y ~ t * arm", event=None, **fields):
    event = Event(**{"time": "end", "status": "died", "formula": "age"} | (event or {}))
    return Spec(subject="id", time="t", outcomes=[Outcome(formula)], events=[event], **fields)


@pytest.fixture
def visits():
    return pd.DataFrame(
        {"id": [10, 2, 2, 10, 2], "t": [1, 2, 0, 0, 1], "y": [5, 3, 1, 4, np.nan], "note": "x"}
    )


@pytest.fixture
def subjects():
    return pd.DataFrame(
        {
            "id": [10, 7, 2],
            "end": [1.0, 0.5, 3.0],
            "died": [1, 1, 0],
            "arm": ["b", "a", "a"],
            "age": [60, 50, 40],
            "name": ["Ann", "Bo", "Cy"],
        }
    )


def flat(study):
    def columns(frame):
        return [(name, str(cells.dtype), cells.tolist()) for name, cells in frame.items()]

    outcomes = [vars(item) | {"frame": columns(item.frame)} for item in study.outcomes]
    return [study.ids, columns(study.subjects), outcomes, [asdict(f) for f in study.follow_up]]


def test_tables_join_by_id_and_keep_only_the_models_columns(visits, subjects):
    before = visits.copy(), subjects.copy()
    study = read_study(model(), visits, subjects)
    assert study.ids.tolist() == [2, 7, 10]
    assert study.subjects.to_dict("list") == {"arm": ["a", "a", "b"], "age": [40, 50, 60]}
    (measured,) = study.outcomes
    assert measured.subject.tolist() == [0, 0, 2, 2]
    assert measured.value.tolist() == [1, 3, 4, 5]
    assert measured.frame.to_dict("list") == {"t": [0, 2, 0, 1], "arm": ["a", "a", "b", "b"]}
    assert study.follow_up[0].right.tolist() == [np.inf, 0.5, 1]
    assert study.dropped == {"y": 1}
    assert visits.equals(before[0]) and subjects.equals(before[1])


@pytest.mark.parametrize("seed", range(20))
def test_order_index_and_dtype_change_nothing(seed):
    rng = np.random.default_rng(seed)
    subjects = pd.DataFrame(
        {
            "id": rng.choice(200, 12, replace=False),
            "end": rng.integers(3, 9, 12),
            "died": np.arange(12) % 2 == 0,
            "arm": rng.choice(["b", "a", "c"], 12),
            "age": rng.normal(50, 9, 12),
        }
    )
    visits = pd.DataFrame(
        {
            "id": rng.choice(subjects["id"], 60),
            "t": rng.integers(0, 3, 60),
            "y": np.where(rng.random(60) < 0.1, np.nan, rng.integers(0, 3, 60) / 10),
            "fed": rng.random(60) < 0.5,
        }
    )
    casts = [
        lambda cells: cells.astype("category"),
        lambda cells: cells.astype(object),
        lambda cells: cells.astype("string"),
        lambda cells: cells.convert_dtypes(),
        lambda cells: cells.convert_dtypes(dtype_backend="pyarrow"),
        lambda cells: cells if cells.name in ("arm", "age") else cells.astype("float32"),
    ]

    def disguise(frame):
        frame = frame.sample(frac=1, random_state=rng).sample(frac=1, axis=1, random_state=rng)
        frame = pd.DataFrame({name: rng.choice(casts)(cells) for name, cells in frame.items()})
        return frame.set_index("id") if rng.random() < 0.5 else frame.set_axis([0] * len(frame))

    spec = model("y ~ t * arm + fed")
    expected = flat(read_study(spec, visits, subjects))
    assert_equal(flat(read_study(spec, disguise(visits), disguise(subjects))), expected)
    together = visits.merge(subjects, how="outer")
    assert_equal(flat(read_study(spec, disguise(together))), expected)


@pytest.mark.parametrize("padded", ["visits", "subjects"])
def test_numbers_join_text_ids_and_zeros_are_kept(visits, subjects, padded):
    table = visits if padded == "visits" else subjects
    table["id"] = table["id"].map("{:03}".format)
    study = read_study(model(), visits, subjects)
    assert study.ids[study.outcomes[0].subject].tolist() == ["002", "002", "010", "010"]
    assert study.subjects["age"][study.outcomes[0].subject].tolist() == [40, 40, 60, 60]


def test_long_ids_stay_distinct(visits, subjects):
    for table in (visits, subjects):
        table["id"] += 10**17
    assert (read_study(model(), visits, subjects).ids - 10**17).tolist() == [2, 7, 10]


@pytest.mark.parametrize(
    ("table", "change", "message"),
    [
        ("visits", {"id": [10, 2, 2, 10, 3]}, r"not in the subjects table: row 4 \('3'\)"),
        ("visits", {"id": [10, 2, 2, None, 2]}, "'id' is empty: row 3"),
        ("visits", {"id": [1e17, 2, 2, 10, 2]}, "lost digits"),
        ("visits", {"id": ["a", "A", "b", "b", "b"]}, "differ only in letter case"),
        ("visits", {"id": ["10", "2", "2", "10", "Total"]}, "marks a summary"),
        ("visits", {"t": [1, None, 0, 0, 1]}, r"'t' is missing .*row 1 \(subject 2\)"),
        ("visits", {"t": [1, np.inf, 0, 0, 1]}, "'t' is not finite"),
        ("visits", {"age": [60, 40, 40, 61, 40]}, "'age' differs between .* subject 10"),
        ("subjects", {"id": ["10", "02", "2"]}, "'02', '2' are the same numbers"),
        ("subjects", {"id": [10, 2, 2]}, "conflicting rows for subject 2"),
        ("subjects", {"age": [60, None, 40]}, "'age' in the subjects .* missing for subject 7"),
        ("subjects", {"arm": [None, "a", "a"]}, "'arm' in the subjects .* missing for subject 10"),
        ("subjects", {"arm": ["A", "a", "a"]}, r"spelt both 'a' and 'A': row 0 \(subject 10"),
        ("subjects", {"age": ["60", "old", "40"]}, r"'age' is not a number: row 1 .*'old'"),
        ("subjects", {"age": [60, np.inf, 40]}, "'age' is not finite"),
    ],
)
def test_faults_are_named(visits, subjects, table, change, message):
    tables = {"visits": visits, "subjects": subjects}
    tables[table] = tables[table].assign(**change)
    with pytest.raises(InputError, match=message):
        read_study(model(), **tables)


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (model("y ~ t + arms"), "no column 'arms' in the visits table or the .* mean 'arm'"),
        (model(steps=["age"]), "'steps' names 'age'"),
        (model(event={"formula": "t"}), "'t' is the time of the visits"),
        (model(event={"formula": "y"}), "conflicting rows .* start-stop rows"),
        (model(keep=["y"]), "must be constant within a subject"),
        (model(where={"arm": "c"}), "arm = 'c', which no row of the subjects table has"),
        (model(where={"arm": "b", "age": 40}), "No row of the subjects table meets all"),
    ],
)
def test_models_that_do_not_suit_the_tables(visits, subjects, spec, message):
    with pytest.raises(InputError, match=message):
        read_study(spec, visits, subjects)


def test_a_declared_factor_may_mix_words_and_numbers(visits, subjects):
    subjects["arm"] = ["10", "placebo", "20"]
    study = read_study(model("y ~ t + factor(arm)"), visits, subjects)
    assert study.subjects["arm"].tolist() == ["20", "placebo", "10"]


def test_an_unmeasured_subject_needs_a_covariate_only_for_a_link(visits, subjects):
    subjects["arm"] = ["b", None, "a"]
    assert "arm" not in read_study(model(), visits, subjects).subjects
    with pytest.raises(InputError, match="which a link needs, is missing for subject 7"):
        read_study(model(event={"links": [Link("value")]}), visits, subjects)


def test_kept_columns_may_have_gaps(visits, subjects):
    subjects["name"] = ["Ann", None, "Cy"]
    kept = read_study(model(keep=["name"]), visits, subjects).subjects["name"]
    assert kept.fillna("?").tolist() == ["Cy", "?", "Ann"]


def test_both_tables_may_name_their_own_time_alike(visits, subjects):
    study = read_study(model(event={"time": "t"}), visits, subjects.rename(columns={"end": "t"}))
    assert study.follow_up[0].left.tolist() == [3, 0.5, 1]


def test_a_filter_on_subjects_takes_their_visits_too(visits, subjects):
    study = read_study(model(where={"arm": "A"}), visits, subjects)
    assert study.ids.tolist() == [2, 7]
    assert study.outcomes[0].value.tolist() == [1, 3]


def test_a_mixed_model_counts_the_subjects_it_leaves_out(visits, subjects):
    spec = Spec(subject="id", time="t", outcomes=[Outcome("y ~ t")])
    study = read_study(spec, visits.assign(t=[-1, 2, 2, 0, 1]), subjects)
    assert study.ids.tolist() == [2, 10]
    assert study.outcomes[0].time.tolist() == [2, 2, -1, 0]
    assert study.dropped == {"y": 1, "subjects": 1}


def test_the_models_own_files_are_the_default(visits, subjects, tmp_path):
    visits.to_csv(tmp_path / "v.csv")
    subjects.to_csv(tmp_path / "s.csv")
    spec = model(data={"visits": tmp_path / "v.csv", "subjects": tmp_path / "s.csv"})
    expected = flat(read_study(model(), visits, subjects))
    assert_equal(flat(read_study(spec)), expected)
    assert_equal(flat(read_study(spec, visits)), expected)
    with pytest.raises(InputError, match="no visits table"):
        read_study(model())


def test_too_many_subjects(visits, subjects, monkeypatch):
    monkeypatch.setattr(ids, "MAX_SUBJECTS", 2)
    with pytest.raises(InputError, match="has 3 subjects, and the limit is 2"):
        read_study(model(), visits, subjects)


def test_a_history_is_typed_like_the_training_study(visits, subjects):
    spec = model(keep=["name"])
    study = read_study(spec, visits, subjects)
    new = pd.DataFrame({"id": ["q", "p"], "arm": ["B", "a"], "age": ["33", "44"]})
    seen = pd.DataFrame({"id": ["q"], "t": [99], "y": [2]})
    history = read_history(spec, seen, new, like=study)
    assert history.subjects.to_dict("list") == {"arm": ["a", "b"], "age": [44, 33]}
    assert history.outcomes[0].subject.tolist() == [1]
    assert history.follow_up == ()
    for nothing in (None, pd.DataFrame(), seen.head(0), seen.assign(y=None)):
        empty = read_history(spec, nothing, new, like=study)
        assert empty.ids.tolist() == ["p", "q"]
        assert empty.outcomes[0].frame.dtypes.equals(study.outcomes[0].frame.dtypes)
        assert not len(empty.outcomes[0].value)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"arm": "c"}, "'arm' has a new level.* knows 'a', 'b'"),
        ({"arm": ["a", "b"]}, "constant within subjects in the fit"),
        ({"age": "old"}, "'age' is not a number"),
        ({"age": None}, "'age' in the visits table is missing"),
    ],
)
def test_faults_in_a_history(visits, subjects, change, message):
    study = read_study(model(), visits, subjects)
    new = pd.DataFrame({"id": 1, "t": [0, 1], "y": 2, "arm": "a", "age": 3} | change)
    with pytest.raises(InputError, match=message):
        read_history(model(), new, like=study)


def test_pbc(reference):
    visits, subjects = reference("pbc2"), reference("pbc2.id")
    event = Event(time="years", status="status", codes=["dead", "transplanted"], formula="drug")
    outcomes = [Outcome("log(serBilir) ~ year"), Outcome("ascites ~ year", family="bernoulli")]
    spec = Spec(subject="id", time="year", outcomes=outcomes, events=[event])
    study = read_study(spec, visits, subjects)
    assert (len(study), (study.follow_up[0].cause == 0).sum()) == (312, 169)
    assert_allclose(study.outcomes[0].value, np.log(visits["serBilir"]))
    assert_array_equal(study.outcomes[1].value, visits["ascites"].dropna() == "Yes")


def test_a_level_with_a_stray_full_stop_is_refused(visits, subjects):
    with pytest.raises(InputError, match=r"spelt both 'a\.' and 'a'"):
        read_study(model(), visits, subjects.assign(arm=["b", "a", "a."]))


def test_durations_are_not_taken_for_dates(visits, subjects):
    with pytest.raises(InputError, match="Turn durations into numbers"):
        read_study(model(), visits.assign(t=pd.to_timedelta(visits["t"], unit="D")), subjects)


def test_an_empty_subjects_table_is_named(visits, subjects):
    with pytest.raises(InputError, match="subjects table has no rows"):
        read_study(model(), visits, subjects[:0])


def test_a_competing_code_is_no_slip(visits, subjects):
    codes = ["cdeath", "ldeath"]
    events = [Event(name=code, time="end", status="died", codes=code) for code in codes]
    study = read_study(model().replace(events=events), visits, subjects.assign(died=[*codes, "no"]))
    assert study.follow_up[0].cause.tolist() == [-1, 1, 0]


def test_a_list_in_a_cell_is_refused(visits, subjects):
    with pytest.raises(InputError, match="'arm' has lists"):
        read_study(model(), visits, subjects.assign(arm=[["a"], ["b"], ["a", "b"]]))

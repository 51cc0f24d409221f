"""Follow-up: timed events, start-stop rows, dropout on a schedule, and dates."""

import numpy as np
import pandas as pd
import pytest

from jm_bayes.errors import InputError
from jm_bayes.spec import Event, Outcome, Spec
from jm_bayes.tables import missing_patterns, read_history, read_study

INF = np.inf
VISITS = pd.DataFrame({"id": [1, 2, 3], "t": 0, "y": [1, 2, 3]})
SUBJECTS = pd.DataFrame({"id": [1, 2, 3], "end": [2, 3, 4], "status": [1, 0, 1]})
PERIODS = pd.DataFrame(
    [(1, 1, 2, 1, 6), (1, 0, 1, 0, 5), (2, 0.5, 3, 0, 7), (3, 0, 4, 1, 8)],
    columns=["id", "from", "end", "status", "dose"],
)


def model(*events, formula="y ~ t", **fields):
    return Spec(subject="id", time="t", outcomes=[Outcome(formula)], events=events, **fields)


def timed(**fields):
    return Event(time="end", status="status", **fields)


def attended(*times):
    rows = [(subject, t, subject + t) for subject, own in enumerate(times) for t in own]
    return pd.DataFrame(rows, columns=["id", "t", "y"])


def test_competing_codes_ignore_case_spaces_and_spelling():
    spec = model(timed(name="a", codes=["Dead"]), timed(name="b", codes=[2]))
    (follow,) = read_study(
        spec, VISITS, SUBJECTS.assign(status=["2.0", "alive", " DEAD"])
    ).follow_up
    assert follow.cause.tolist() == [1, -1, 0]
    assert follow.right.tolist() == [2, INF, 4]


def test_entry_and_interval_censoring():
    subjects = SUBJECTS.assign(status=1, entry=[0.5, 0, 1], free=[0, None, 3])
    (follow,) = read_study(model(timed(entry="entry", after="free")), VISITS, subjects).follow_up
    assert follow.entry.tolist() == [0.5, 0, 1]
    assert follow.left.tolist() == [0.5, 3, 3]
    assert follow.right.tolist() == [2, 3, 4]


def test_rounding_early_visits_and_censoring_at_zero_are_allowed():
    visits = VISITS.assign(t=[2 + 1e-12, 0, -1])
    study = read_study(model(timed()), visits, SUBJECTS.assign(end=[2, 0, 4]))
    assert len(study.outcomes[0].time) == 3


@pytest.mark.parametrize(
    ("events", "change", "message"),
    [
        ([timed()], {"status": [1, 2, 1]}, "not 0/1 or true/false: it has 1, 2"),
        ([timed()], {"status": [1, None, 1]}, "'status' in the subjects .* missing for subject 2"),
        ([timed()], {"status": 0}, "no events"),
        ([timed(codes=["ded"])], {"status": "dead"}, "'ded' .* matches nothing .* mean 'dead'"),
        ([timed(codes=["dead"])], {"status": ["dead", "dead.", "alive"]}, "nearly a code"),
        ([timed(codes=["dead"])], {"status": ["dead", "daed", "alive"]}, "'daed', which is nearly"),
        ([timed(), timed(name="b", codes=[1])], {}, "both happen for subjects 1, 3"),
        ([timed()], {"end": [0, 3, 4]}, "event at time zero for subject 1"),
        ([timed()], {"end": [2, -3, 4]}, "negative for subject 2"),
        ([timed()], {"end": [2, 3, None]}, "missing for subject 3"),
        ([timed(entry="x")], {"x": [2, 0, 0]}, "event at entry for subject 1"),
        ([timed(entry="x")], {"x": [0, 5, 0]}, "before the entry time for subject 2"),
        ([timed(after="x")], {"x": [3, 0, 0]}, "later than 'end' for subject 1"),
    ],
)
def test_faults_in_timed_events(events, change, message):
    with pytest.raises(InputError, match=message):
        read_study(model(*events), VISITS, SUBJECTS.assign(**change))


def test_visits_after_the_event_are_refused():
    with pytest.raises(InputError, match=r"visits after the event .* for subjects 1, 2\."):
        read_study(model(timed()), VISITS.assign(t=3.5), SUBJECTS)


@pytest.mark.parametrize("together", [False, True])
def test_start_stop_rows(together):
    spec = model(timed(start="from", formula="dose + age"))
    rows = PERIODS.assign(age=PERIODS["id"] * 10)
    tables = (rows.assign(t=rows["from"], y=rows["dose"]),) if together else (VISITS, rows)
    study = read_study(spec, *tables)
    assert study.follow_up[0].entry.tolist() == [0, 0.5, 0]
    assert study.follow_up[0].right.tolist() == [2, INF, 4]
    assert study.subjects.to_dict("list") == {"age": [10, 20, 30]}
    assert study.periods.subject.tolist() == [0, 0, 1, 2]
    assert study.periods.start.tolist() == [0, 1, 0.5, 0]
    assert study.periods.frame.to_dict("list") == {"dose": [5, 6, 7, 8]}

    new = rows.drop(columns=["end", "status"])
    assert read_history(spec, None, new, like=study).periods.frame.equals(study.periods.frame)
    once = read_history(spec, None, new.tail(2).drop(columns="from"), like=study).periods
    assert (once.start.tolist(), once.frame["dose"].tolist()) == ([0, 0], [7, 8])


@pytest.mark.parametrize(
    ("change", "formula", "message"),
    [
        ({"from": [1.5, 0, 0, 0]}, "y ~ t", "leaves a gap: row 0"),
        ({"from": [0.5, 0, 0, 0]}, "y ~ t", "overlaps another period: row 0"),
        ({"status": 1}, "y ~ t", "before the last start-stop row for subject 1"),
        ({"dose": [1, 2, None, 4]}, "y ~ t", "'dose' is missing: row 2"),
        ({}, "y ~ t + dose", "only a hazard's formula can read it"),
    ],
)
def test_faults_in_start_stop_rows(change, formula, message):
    spec = model(timed(start="from", formula="dose"), formula=formula)
    with pytest.raises(InputError, match=message):
        read_study(spec, VISITS, PERIODS.assign(**change))


@pytest.mark.parametrize("seed", range(10))
def test_dropout_follows_its_definition(seed):
    rng, schedule, size = np.random.default_rng(seed), [0, 1, 3, 6], 60
    subjects = pd.DataFrame(
        {
            "id": range(size),
            "end": rng.integers(1, 12, size),
            "status": rng.integers(0, 2, size),
            "cut": rng.choice([np.nan, 2, 3, 7], size),
            "why": rng.choice(["harm", "futile", "moved"], size),
        }
    )
    grid = np.array([0, 0.75, 1, 2, 3.25, 4, 5.75, 7])
    times = [
        grid[(rng.random(8) < 0.3) & (grid <= row.end) & ~(grid > row.cut)]
        for row in subjects.itertuples()
    ]
    options = {"schedule": schedule, "window": 0.25, "censor": "cut", "status": "why"}
    reasons = [Event(name=code, codes=[code], **options) for code in ("harm", "futile")]
    follow = read_study(model(*reasons, timed()), attended(*times), subjects).follow_up[1]
    for row, own in zip(subjects.itertuples(), times, strict=True):
        last = max(own, default=0)
        last = min(6, next((planned for planned in schedule if abs(planned - last) <= 0.25), last))
        due = next((planned for planned in schedule if planned > last), INF)
        stopped = row.cut < due or row.end < due or (row.status and row.end == due)
        cause = -1 if stopped else {"harm": 0, "futile": 1, "moved": -1}[row.why]
        found = follow.left[row.id], follow.right[row.id], follow.cause[row.id]
        assert found == (last, due if cause >= 0 else INF, cause)


def test_windows_missed_visits_and_patterns():
    visits = attended([0, 1.4, 3], [0, 1.9, 2.6], [-1], [0, 1, 3]).assign(arm=list("aaaaaabbbb"))
    visits.loc[9, "y"] = None
    spec = model(Event(schedule=[0, 1, 2, 3], window=0.7), keep=["arm"])
    study = read_study(spec, visits)
    assert study.outcomes[0].planned.tolist() == [0, 1, 3, 0, 2, 3, -1, 0, 1]
    assert study.outcomes[0].time[1] == 1.4
    assert study.follow_up[0].left.tolist() == [3, 3, 0, 1]
    assert study.follow_up[0].right.tolist() == [INF, INF, 1, 2]
    assert missing_patterns(spec, study, "arm").to_dict("split") == {
        "index": ["XX.X", "XX..", "X.XX", "...."],
        "columns": ["a", "b", "total"],
        "data": [[1, 0, 1], [0, 1, 1], [1, 0, 1], [0, 1, 1]],
    }
    with pytest.raises(InputError, match="Name it in 'keep'"):
        missing_patterns(spec, study, "site")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schedule": [0, 7, 14]}, "100% of the times .* off the 'schedule'.* 'window'"),
        ({"schedule": [1, 2]}, "no attended visit for subject 2"),
        ({"schedule": [0, 1, 2], "censor": "cut"}, "after the end of follow-up .* subject 0"),
    ],
)
def test_faults_in_dropout(options, message):
    subjects = pd.DataFrame({"id": [0, 1, 2], "cut": 1.5})
    with pytest.raises(InputError, match=message):
        read_study(model(Event(**options)), attended([1, 2], [1]), subjects)


def test_nimh_dropouts(reference):
    spec = model(Event(schedule=[0, 1, 3, 6]), formula="imps79 ~ t * drug")
    study = read_study(spec, reference("nimh_schizophrenia").rename(columns={"week": "t"}))
    assert (len(study), (study.follow_up[0].cause == 0).sum()) == (437, 102)


def dated(write, zero="2020-02-20", **fields):
    def day(offsets):
        return write(pd.Timestamp(zero) + pd.to_timedelta(pd.Series(offsets), unit="D"))

    visits = VISITS.assign(t=day([0, 7, 14]))
    subjects = SUBJECTS.assign(zero=day([0, 0, 7]), end=day([14, 21, 35]))
    return read_study(model(timed(), origin="zero", unit="weeks", **fields), visits, subjects)


@pytest.mark.parametrize(
    "layout",
    ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M", "%d%b%Y", "%B %d, %Y", "%Y%m%d", "%Y-%m-%dT%H:%MZ"],
)
def test_dates_that_can_mean_one_thing(layout):
    study = dated(lambda days: days.dt.strftime(layout))
    assert study.outcomes[0].time.tolist() == [0, 1, 1]
    assert study.follow_up[0].left.tolist() == [2, 3, 4]


def test_stored_dates_keep_the_local_clock():
    study = dated(lambda days: days.dt.tz_localize("Europe/Paris"), zero="2020-03-20")
    assert study.follow_up[0].left.tolist() == [2, 3, 4]


def test_ambiguous_and_partial_dates():
    def write(days):
        return days.dt.strftime("%d/%m/%Y")

    with pytest.raises(
        InputError, match=r"'zero' could have the day or the month .*row 0.*dates ="
    ):
        dated(write, zero="2020-03-01")
    assert dated(write, zero="2020-03-01", dates="%d/%m/%Y").follow_up[0].left.tolist() == [2, 3, 4]
    with pytest.raises(InputError, match="not a whole date"):
        dated(lambda days: days.dt.strftime("%Y-%m"))
    with pytest.raises(InputError, match="day number"):
        dated(lambda days: days.dt.day_of_year + 43830)
    with pytest.raises(InputError, match="'origin' column and a 'unit'"):
        read_study(model(timed()), VISITS.assign(t="2020-01-31"), SUBJECTS)

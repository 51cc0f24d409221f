"""Files as people save them give the clean file's result, or a message with the cause."""

import sys

import pandas as pd
import pyreadstat
import pytest

from jm_bayes.errors import InputError
from jm_bayes.spec import Event, Outcome, Spec
from jm_bayes.tables import files, read_study, read_table

CLEAN = """id,week,y,site,end_week,status
01,0,1.5,Zürich,4.25,dead
01,1,,Zürich,4.25,dead
01,2,0,Zürich,4.25,dead
02,0,-2.25,Besançon,6,alive
02,2,1250.5,Besançon,6,alive
"""
SPEC = Spec(
    subject="id",
    time="week",
    outcomes=[Outcome("y ~ week")],
    events=[Event(time="end_week", status="status", codes=["dead"], formula="site")],
)
HEADER, *ROWS = CLEAN.splitlines()
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def check(path):
    study = read_study(SPEC, path)
    assert study.ids.tolist() == ["01", "02"]
    assert study.outcomes[0].value.tolist() == [1.5, 0, -2.25, 1250.5]
    assert study.subjects["site"].tolist() == ["Zürich", "Besançon"]
    assert study.follow_up[0].right.tolist() == [4.25, float("inf")]


@pytest.fixture
def save(tmp_path):
    def write(content, name="visits.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def frame(save):
    return read_table(save(CLEAN, "clean.csv"))


FORMS = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "decimal commas": EUROPEAN,
    "thousands": CLEAN.replace("1250.5", '"1,250.5"'),
    "thousands points": EUROPEAN.replace("1250,5", "1.250,5"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.encode("utf-16"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "title": "Trial 12, visits by week\n\nExported in May\n" + EUROPEAN,
    "empty rows": CLEAN.replace("dead\n02", "dead\n\n,,,,,\n02") + "\n\n",
    "spaces": CLEAN.replace(",", " , "),
    "NA": CLEAN.replace(",,", ",NA,"),
    "dot": CLEAN.replace(",,", ",.,"),
    "minus sign": CLEAN.replace("-", "\u2212"),
    "row numbers": "\n".join([f'"",{HEADER}', *(f'"{n}",{row}' for n, row in enumerate(ROWS))]),
    "row names": "\n".join([HEADER, *(f"{n},{r}" for n, r in enumerate(ROWS))]).replace(",", "\t"),
    "names": CLEAN.replace(HEADER, "ID,Week,Y,Sité,End.Week,STATUS").replace("dead", "Dead"),
}


@pytest.mark.parametrize("form", FORMS)
def test_text_files(save, form):
    check(save(FORMS[form]))


FAULTS = {
    "empty": ("", "is empty"),
    "header only": (HEADER, "has no rows"),
    "binary": (bytes(range(256)) * 9, "is not text"),
    "cut short": (CLEAN[:-12], "Row 6 .* has 4 cells, but the header has 6"),
    "unquoted comma": (CLEAN.replace("1.5", "1,5"), "Row 2 .* has 7 cells"),
    "open quote": (CLEAN.replace("1,,Z", '1,,"Z'), "line 3 .* quote that is not closed"),
    "same name twice": (CLEAN.replace("site", "y"), "2 columns that could be 'y'"),
    "lone comma": (CLEAN.replace("1250.5", '"1,250"'), "decimal or separate thousands: row 6"),
    "lone point": (EUROPEAN.replace("1250,5", "1.250"), "decimal or separate thousands: row 6"),
    "two decimal marks": (CLEAN.replace("1.5", '"1,5"'), "'y' is not a number: row 2"),
    "row below a title": ("Visits\n\n" + CLEAN.replace("1.5", "<5"), r"row 4 \(subject 01: '<5'"),
    "rounded id": (CLEAN.replace("02,", "1.23457E+15,"), "lost digits"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_faults_in_text_files(save, fault):
    content, message = FAULTS[fault]
    with pytest.raises(InputError, match=message):
        read_study(SPEC, save(content))


def test_read_table_types_columns(frame):
    assert frame["id"].tolist() == ["01", "01", "01", "02", "02"]
    assert frame["y"].fillna(9).tolist() == [1.5, 9, 0, -2.25, 1250.5]


def test_numbers_with_units_do_not_become_a_factor():
    visits = pd.DataFrame({"id": range(20), "week": 0, "y": range(20)})
    spec = Spec(subject="id", time="week", outcomes=[Outcome("y ~ dose")])
    with pytest.raises(InputError, match="'dose' is not a number"):
        read_study(spec, visits.assign(dose=[f"{n} mg" for n in range(20)]))


WRITERS = {
    "parquet": lambda frame, path: frame.set_index("id").to_parquet(path),
    "xpt": pyreadstat.write_xport,
    "dta": pyreadstat.write_dta,
    "sav": lambda frame, path: pyreadstat.write_sav(
        frame.assign(status=[1, 1, 1, 2, 2]),
        path,
        variable_value_labels={"status": {1: "dead", 2: "alive"}},
    ),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_other_formats(frame, tmp_path, suffix):
    path = tmp_path / f"visits.{suffix}"
    WRITERS[suffix](frame, str(path))
    check(path)


def test_the_sheet_and_header_of_a_workbook_are_found(frame, tmp_path):
    path = tmp_path / "visits.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"Notes": ["id", "is the subject"]}).to_excel(book, sheet_name="About")
        frame.to_excel(book, sheet_name="Data", startrow=3, startcol=1)
    check(path)
    with pd.ExcelWriter(path, mode="a") as book:
        frame.to_excel(book, sheet_name="Old")
    with pytest.raises(InputError, match=r"'Data', 'Old' .* equally"):
        check(path)


def test_a_workbooks_error_cell_is_not_taken_for_missing(frame, tmp_path):
    frame.assign(y=[1, "#N/A", "#DIV/0!", 2, 3]).to_excel(tmp_path / "visits.xlsx")
    with pytest.raises(InputError, match=r"not a number: row 4 \(subject 01: '#DIV/0!'\)\."):
        read_study(SPEC, tmp_path / "visits.xlsx")


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "sas7bdat", "dta"])
def test_a_damaged_file(save, suffix):
    with pytest.raises(InputError, match="Cannot read"):
        read_table(save(CLEAN, f"visits.{suffix}"))


def test_a_missing_file_a_missing_extra_and_the_size_limit(save, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        read_table(tmp_path / "absent.csv")
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match=r'pip install "\.\[files\]"'):
        read_table(save(CLEAN, "visits.dta"))
    monkeypatch.setattr(files, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="the limit is"):
        read_table(save(CLEAN))

"""The report: its numbers, what it keeps out, and how a browser reads it."""

import base64
import re
import shutil
import subprocess
from html import unescape

import pytest

import jm_bayes as jm
from jm_bayes.cli import main

MARKUP = "<script>document.title='run'</script>$x$"
SECTIONS = "data model convergence estimates curves contrasts checks assumptions versions"


@pytest.fixture(scope="module")
def fit():
    visits, subjects = jm.datasets.pbc()
    visits, subjects = (t.assign(id="patient-" + t["id"].astype(str)) for t in (visits, subjects))
    subjects["drug"] = subjects["drug"].where(subjects["drug"] == "placebo", MARKUP)
    event = jm.Event(time="years", status="died", formula="drug", terminal=True)
    outcome = jm.Outcome("log(bili) ~ year * drug")
    model = jm.JointModel(subject="id", time="year", outcomes=outcome, events=event)
    return model.fit(visits, subjects, seed=1, draws=500, progress=False)


@pytest.fixture(scope="module")
def path(fit, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    return jm.write_report(fit, path, reference="placebo", times=[5])


def with_pictures(page):
    """The page's text, and that of its pictures."""
    pictures = re.findall(r"base64,([^\"]+)", page)
    return " ".join([page, *(base64.b64decode(picture).decode() for picture in pictures)])


def first_number(page, caption):
    table = page[page.index(caption) :]
    return float(re.search(r'<td class="n">(.*?)<', table)[1].replace("\N{MINUS SIGN}", "-"))


def test_it_has_every_section_and_the_fit_s_own_numbers(fit, path):
    page = path.read_text()
    assert re.findall(r'<section id="(\w+)"', page) == SECTIONS.split()
    assert "Left out" not in page and "hypothetical" in page
    for quantity, caption in (("mean", "mean of"), ("survival", "share free")):
        expected = fit.contrast("drug", 5, reference="placebo", quantity=quantity)["estimate"][0]
        shown = first_number(page, f"The difference in the {caption}")
        assert shown == pytest.approx(expected, rel=1e-3)
    assert first_number(page, "The mixed model of") == pytest.approx(
        fit.summary()["estimate"][0], rel=1e-3
    )


def test_it_names_subjects_only_if_asked(fit, path, tmp_path):
    assert "patient-" not in with_pictures(path.read_text())
    assert "patient-93" in jm.write_report(fit, tmp_path / "named.html", ids=True).read_text()


def test_it_needs_no_network_and_text_stays_text(path):
    page = path.read_text()
    assert all(t.startswith(("#", "data:")) for t in re.findall(r'(?:src|href)="([^"]*)', page))
    assert "<script" not in with_pictures(page) and MARKUP in unescape(page)


def test_chromium_reads_it(path, tmp_path):
    if not (browser := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    # The sandbox cannot start as root, as in a container.
    flags = ["--headless", "--no-sandbox", "--disable-background-networking", "--dump-dom"]
    command = [browser, *flags, f"--user-data-dir={tmp_path}", "--enable-logging=stderr"]
    run = subprocess.run([*command, path.as_uri()], capture_output=True, text=True, check=True)
    assert re.search(r"<title>Joint model of log\(bili\)", run.stdout)
    assert run.stdout.count("<figure") == path.read_text().count("<figure") >= 5
    assert "CONSOLE" not in run.stderr


def test_the_command_reports_a_mixed_model_by_maximum_likelihood(tmp_path):
    model = jm.JointModel(subject="Subject", time="Days", outcomes=jm.Outcome("Reaction ~ Days"))
    model.fit(jm.datasets.sleepstudy(), method="ml", progress=False).save(tmp_path / "fit.nc")
    assert not main(["report", str(tmp_path / "fit.nc")])
    page = (tmp_path / "fit.html").read_text()
    assert "-875.970" in page and "No arms were named" in page


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("fit.nc", {}, "End it in .html"),
        ("page.html", {"by": "durg"}, "drug"),
        ("page.html", {"reference": "sugar"}, "sugar"),
        ("page.html", {"visit_times": [0, 1]}, "only to a 'last_observed'"),
    ],
)
def test_a_refusal_leaves_an_existing_file(fit, tmp_path, name, options, message):
    (tmp_path / name).write_text("kept")
    with pytest.raises(jm.InputError, match=message):
        jm.write_report(fit, tmp_path / name, **options)
    assert (tmp_path / name).read_text() == "kept"


def test_it_names_the_scale_of_each_mean_and_the_column_of_numbered_arms(tmp_path):
    visits, subjects = jm.datasets.pbc()
    subjects["drug"] = 1 * (subjects["drug"] != "placebo")
    outcomes = [
        jm.Outcome("log(bili) ~ year * drug", name="bili", random="1"),
        jm.Outcome("high ~ year", family="bernoulli", random="1"),
    ]
    model = jm.JointModel(subject="id", time="year", outcomes=outcomes)
    data = visits.assign(high=(visits["bili"] > 2).map({True: "yes", False: "no"})), subjects
    fit = model.at(model.prior_summary(*data).assign(estimate=0.1), *data)
    page = jm.write_report(fit, tmp_path / "page.html", checks=False).read_text()
    assert "on the scale of log(bili)" in page and "probability that high is yes" in page
    assert "drug 1 \N{MINUS SIGN} drug 0" in page


def test_one_core_starts_no_threads(fit, tmp_path, monkeypatch):
    def refuse(workers):
        raise AssertionError(f"{workers} threads")

    monkeypatch.setattr("jm_bayes.likelihood.chunks.ThreadPoolExecutor", refuse)
    page = jm.write_report(fit, tmp_path / "report.html", cores=1).read_text()
    assert "Left out" not in page

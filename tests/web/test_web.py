"""The operator's page, through Flask's test client: what a journey in the browser does not meet."""

import json
import os
import re
import socket
import sqlite3
import tempfile
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from html import unescape
from io import BytesIO
from pathlib import Path
from queue import Queue
from typing import ClassVar
from urllib.parse import quote
from urllib.request import url2pathname
from zipfile import ZipFile

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st
from jinja2 import BytecodeCache
from waitress.server import BaseWSGIServer

from fewpoint import AxesRun, InputError, Prior, Session, calibrate
from fewpoint.cli import main
from fewpoint.files.results import encode
from fewpoint.files.results.records import record_of
from fewpoint.files.runs.run import Run
from fewpoint.web import app as web
from fewpoint.web import charts, fields, rows
from fewpoint.web.folder import Folder
from fewpoint.web.guards import MAX_UPLOAD_BYTES, token_for

NEW = {"name": "a", "low": "0", "high": "10", "goal": "0.03", "goal_side": "reading"}
RUN = "/run/a.run"
TOKEN = "correct-horse-battery"
LINE = [(x, 3 + 2 * x + 0.1 * e) for x, e in enumerate([1, -1, 0, 0, -1, 1])]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "served").mkdir()
    return tmp_path / "served"


class Compiled(BytecodeCache):
    """Every test has an app of its own, and compiling its templates would be most of its time."""

    code: ClassVar = {}

    def load_bytecode(self, bucket):
        bucket.code = self.code.get(bucket.checksum)

    def dump_bytecode(self, bucket):
        self.code[bucket.checksum] = bucket.code


def create_app(*arguments):
    app = web.create_app(*arguments)
    app.jinja_env.bytecode_cache = Compiled()
    return app


@pytest.fixture
def client(folder):
    return create_app(folder).test_client()


@pytest.fixture
def run(client, folder):
    assert client.post("/", data=NEW).status_code == 303
    return Run(folder / "a.run")


def form_on(page):
    fields = re.findall(r'<input[^>]* name="(after|x|y|condition-\d)" value="([^"]*)"', page.text)
    return {name: unescape(value) for name, value in fields}


def answer(client, reading, **changes):
    form = form_on(client.get(RUN)) | {"y": str(reading)} | changes
    return client.post(RUN, data=form, follow_redirects=True)


def drop(client, content, name="table.csv"):
    return client.post("/", data={"table": (BytesIO(content), name)}, follow_redirects=True)


def alert(page):
    return unescape(re.search('role="alert"[^>]*>([^<]*)', page.text)[1])


def marked(page):
    return (found := re.search(r'name="([^"]*)"[^>]* aria-invalid', page.text)) and found[1]


def choose(client, page, **form):
    return client.post(page.request.path, data={"do": "note"} | form, follow_redirects=True)


def table_of(*columns):
    return "".join(",".join(map(str, row)) + "\n" for row in zip(*columns, strict=True)).encode()


def change(client, **typed):
    shown = unescape(re.search("name=\"shown\" value='([^']*)'", client.get(RUN).text)[1])
    form = json.loads(shown) | {"do": "change", "shown": shown} | typed
    return client.post(RUN, data=form, follow_redirects=True)


def test_the_page_asks_what_a_session_asks(client, run):
    session, rng = Session((0, 10), 0.03), np.random.default_rng(0)
    while (step := session.next_iteration()).recommendations:
        for point in step.recommendations:
            assert float(form_on(client.get(RUN))["x"]) == point.input_value
            reading = rng.normal(np.sqrt(1 + point.input_value), 0.01)
            session.add_measurement(point.input_value, reading)
            page = answer(client, reading)
    assert step.outcome == "precision_met"
    assert step.message in unescape(page.text) and not form_on(page)
    assert run.session.history == session.history


def test_undo_asks_for_the_same_point_even_after_a_fit(client, run):
    for reading in np.random.default_rng(0).normal(size=13):
        answer(client, reading)
    for number in (13, 12, 11, 10):
        for _ in range(2):
            page = client.post(RUN, data={"do": "undo", "number": number}, follow_redirects=True)
            assert page.status_code == 200
            for shown in (page, client.get(RUN)):
                assert float(form_on(shown)["x"]) == run.measurements[number - 1].x
    assert [m.excluded for m in run.measurements] == [""] * 9 + ["undone"] * 4


def test_a_batch_outlives_the_server_and_an_undo(client, run, folder):
    for reading in np.random.default_rng(0).normal(size=10):
        answer(client, reading)
    planned = [point.input_value for point in run.next_iteration().recommendations]
    for reading in (0.5, 99):
        answer(client, reading)
    client.post(RUN, data={"do": "undo", "number": 12})
    restarted = create_app(folder).test_client()
    assert float(form_on(restarted.get(RUN))["x"]) == planned[1]
    answer(restarted, 0.1)
    assert [point.input_value for point in run.unfinished] == planned[2:]
    assert len(run.session.history) == 1


def test_a_form_is_recorded_once_across_threads_and_servers(client, run, folder):
    form = form_on(client.get(RUN)) | {"y": "1,5"}
    apps = [client.application, create_app(folder)] * 4
    with ThreadPoolExecutor(len(apps)) as pool:
        sent = list(pool.map(lambda app: app.test_client().post(RUN, data=form), apps))
    sent.append(create_app(folder).test_client().post(RUN, data=form))
    assert {response.status_code for response in sent} == {303}
    assert [(m.x, m.y) for m in run.measurements] == [(0, 1.5)]
    answer(client, 1.5, x="0")  # a real repeat is not a double submit
    assert len(run.measurements) == 2


def test_a_form_overtaken_by_the_command_line_is_refused_aloud(client, run, folder):
    form = form_on(client.get(RUN)) | {"y": "7"}
    assert CliRunner().invoke(main, ["add", str(folder / "a.run"), "0", "1.25"]).exit_code == 0
    page = client.post(RUN, data=form)
    assert "not recorded" in page.text and "1.25" in page.text
    assert form_on(page)["y"] == "" and form_on(page)["x"] != "0"
    assert [m.y for m in run.measurements] == [1.25]


@pytest.mark.parametrize(
    "wrong",
    [{"y": y} for y in ("", "abc", "nan", "9.9E37", "1,234")] + [{"x": "500"}, {"x": ""}],
)
def test_a_bad_entry_is_explained_and_kept_for_correction(client, run, wrong):
    page = answer(client, 1, **wrong)
    assert page.status_code == 400 and alert(page) and marked(page) == next(iter(wrong))
    assert wrong.items() <= form_on(page).items()
    assert not run.measurements


def test_the_real_input_and_conditions_are_recorded(client, folder):
    conditions = {"supply": (4, 6), "ambient": None, "direction": None}
    run = Run.create(folder / "a.run", (0, 10), 0.1, conditions=conditions)
    supply = run.next_iteration().recommendations[0].conditions["supply"]
    assert "ambient is missing" in answer(client, 1).text
    answer(client, "−2,5", x="0.02", **{"condition-1": "21.5", "condition-2": "down"})
    [taken] = run.measurements
    assert (taken.x, taken.y) == (0.02, -2.5)
    assert taken.conditions == {"supply": supply, "ambient": 21.5, "direction": -1}


def test_a_run_with_stated_uncertainties_asks_for_them(client, run):
    run.add_measurement(0, 1, y_std=0.1)
    assert 'name="y_std"' in client.get(RUN).text
    answer(client, 2, y_std="0.2")
    assert [m.y_std for m in run.measurements] == [0.1, 0.2]


@pytest.mark.parametrize("wrong", [{"low": "11"}, {"goal": "soon"}, {"name": "a"}, {"step": "x"}])
def test_a_bad_start_changes_nothing(client, run, folder, wrong):
    before = (folder / "a.run").read_bytes()
    page = client.post("/", data=NEW | {"name": "b", "x_unit": "furlong"} | wrong)
    assert page.status_code == 400 and 'value="furlong"' in page.text
    assert str(folder) not in page.text
    assert os.listdir(folder) == ["a.run"] and (folder / "a.run").read_bytes() == before


@pytest.mark.parametrize("goal", [0.03, "±0.2 input", "±0.1", "high"])
def test_the_drawn_band_peaks_at_the_figure_in_the_verdict(goal):
    session = Session((0, 10), goal, reference_std=0.02, conditions={"supply": (4, 6)})
    rng = np.random.default_rng(1)
    for point in session.recommend(30):
        x, supply = point.input_value, point.conditions["supply"]
        reading = rng.normal(x + 0.05 * x**2 + 0.2 * supply, 0.02)
        session.add_measurement(x, reading, conditions=point.conditions)
    record = record_of(session)
    drawn = charts.charts_of(record, rows.rows_of_record(record), session.state)["charts"]
    plots = {chart["title"]: chart["series"] for chart in drawn}
    band, line = (series["y"] for series in plots["Band against goal"])
    assert max(band) == pytest.approx(record.history[-1].precision)
    assert line[0] == pytest.approx(record.history[-1].goal)
    points = plots["Residuals against supply"][0]
    assert points["x"] == record.data.conditions["supply"][points["rows"]].tolist()
    assert np.std(points["y"]) < 0.03  # the supply's own effect is ten times the noise


def test_a_download_is_of_the_form_that_asks_for_it(client):
    page = drop(client, b"true (V),shown (V)\n" + table_of(range(8), [0.01, 1, 2.01, *range(3, 8)]))
    form = {"file": "certificate.json", "model": "poly:1", "certificate-tolerance": "0.1 V"}
    decisions = [
        json.loads(choose(client, page, **form, reference_std=std).text)["conformity"]["decision"]
        for std in ("", "0.5")
    ]
    assert decisions[0] == "pass" != decisions[1]


def test_a_bad_certificate_detail_loses_none_of_the_others(client, run):
    run.add_measurements({"x": x, "y": y} for x, y in LINE * 2)
    for page in (client.get(RUN), drop(client, table_of(*zip(*LINE, strict=True)))):
        for tolerance, field in (("tight", "tolerance"), ("0.1", "side")):
            typed = {"certificate-item": "probe", "certificate-tolerance": tolerance}
            page = choose(client, page, file="certificate.html", **typed)
            assert page.status_code == 400 and 'value="probe"' in page.text
            assert "tolerance" in alert(page).lower() and marked(page) == f"certificate-{field}"


def test_each_sheet_keeps_its_choices_across_a_restart_and_names_its_downloads(client, folder):
    def sheet(name, gain):
        cell = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
        rows = (f"<table:table-row>{cell(x)}{cell(gain * y)}</table:table-row>" for x, y in LINE)
        return f'<table:table table:name="{name}">{"".join(rows)}</table:table>'

    with ZipFile(content := BytesIO(), "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest/>")
        book.writestr("content.xml", f"<book>{sheet('cold', 1)}{sheet('hot', 2)}</book>")
    page = drop(client, content.getvalue(), "book.ods")
    cold = {"of_sheet": "cold", "model": "poly:1", "certificate-item": "probe"}
    choose(client, page, do="exclude", number=2, **cold)
    assert 'value="probe"' in choose(client, page, sheet="hot", **cold).text
    hot = {"of_sheet": "hot", "model": "poly:1"}
    assert "y = 6 + 4 x" in choose(client, page, **hot).text
    sent = choose(client, page, file="calibration.json", **hot)
    assert sent.headers["Content-Disposition"].endswith("book-hot-calibration.json")
    restarted = create_app(folder).test_client()
    assert re.search(r"book.ods.*Fitted.*6 measurements", restarted.get("/").text, re.S)
    page = choose(restarted, page, sheet="cold", **hot)
    for kept in ('"poly:1" selected', "you excluded: 2.", 'value="probe"'):
        assert kept in page.text


def test_the_manuals_example_shows_what_the_page_shows(client):
    manual = (Path(__file__).parents[2] / "docs" / "page.md").read_text(encoding="utf-8")
    header, rows = re.search(r"printf \S+ '(.*)' (.*) > cell.csv", manual).groups()
    page = drop(client, "\n".join([header, *rows.split()]).encode())
    page = choose(client, page, model="poly:1", readings="5")
    shown = " ".join(unescape(re.sub("<[^>]*>", " ", page.text)).split())
    fit, values = re.findall(r"   ```text\n(.*?)```", manual, re.S)
    assert " ".join(fit.split()) in shown and " ".join(values.split()) in shown


def test_the_decimal_mark_can_be_chosen(client):
    page = drop(client, b"x\ty\n1\t1,100\n2\t2,100\n3\t3,100\n4\t4,100\n")
    assert "with “Decimal mark”" in alert(page) and marked(page) == "decimal"
    assert "y = 0.1 + 1 x" in choose(client, page, decimal=",", model="poly:1").text


@pytest.mark.parametrize(
    ("others", "meant"),
    [
        ([1.5, 1.8], 2.012),
        ([1500, 1800], 2012),
        ([3, 4], None),
        ([0.002], None),
        ([1.5, 900], None),
    ],
)
def test_other_readings_settle_a_comma(client, run, others, meant):
    run.add_measurements({"x": 1, "y": y} for y in others)
    page = answer(client, "2,012")
    assert [m.y for m in run.measurements] == others + [meant] * bool(meant)
    assert meant or "2.012 or 2012" in alert(page)


def test_a_restart_keeps_the_count_and_the_warning_and_an_undo_the_input(client, run, folder):
    for n, noise in enumerate(np.random.default_rng(0).normal(0, 0.01, 10)):
        answer(client, float(form_on(client.get(RUN))["x"]) + noise + 50 * (n == 4))
    x = form_on(client.get(RUN))["x"]
    before = answer(client, x, x=(really := f"{float(x) + 0.01:g}")).text
    assert "Point 2 of 3" in before and "Measurement 5 is an outlier" in before
    restarted = create_app(folder).test_client()
    assert restarted.get(RUN).text == before
    page = restarted.post(RUN, data={"do": "undo", "number": 11}, follow_redirects=True)
    assert form_on(page)["x"] == really and "Point 1 of 3" in page.text


def test_a_dropped_prior_starts_a_run(client, folder):
    rng, x = np.random.default_rng(0), np.linspace(0, 10, 12)
    units = [calibrate(x, rng.normal(1, 0.1) * x + rng.normal(0, 0.01, 12)) for _ in range(5)]
    assert '<option value="p.json"' in drop(client, encode(Prior.learn(units)), "p.json").text
    assert (
        client.post("/", data=NEW | {"prior": "p.json"}, follow_redirects=True).status_code == 200
    )
    assert change(client, goal="0.05").status_code == 200 and Run(folder / "a.run").session.prior


def test_a_refusal_marks_its_field_and_uses_its_label(client):
    one = {"high": "inf", "low": "11", "goal": "+-0.1 kg", "goal_side": "", "name": "a/b"}
    one |= {"reference_std": "-1", "resolution": "-1", "x_resolution": "2 kg V", "step": "0"}
    one |= {"settings": "0; 50", "include": "50", "settle": "-5 min", "travel": "soon"}
    one |= {"set": "air=40, 10", "formula": "a*(x", "start": "a=1", "weights": "1/x", "batch": "0"}
    one |= {"nominal": "type ?"}
    axes = {"magnitude": "-1", "goal": "high", "batch": "0", "set": "air=40", "dip": "95"}
    triad = {"name": "a", "magnitude": "50", "goal": "1° heading", "dip": "60"}
    for address, form, wrong in (("/", NEW, one), ("/?axes", triad, axes)):
        for field, text in wrong.items():
            page = client.post(address, data=form | {field: text})
            label = next(
                f.label for f in (fields.NAME, *fields.RUN, *fields.AXES_RUN) if f.name == field
            )
            assert marked(page) == field and label.lower() in alert(page).lower(), alert(page)
            assert not re.search(r"--|\w_\w|\[\d|Python|`", alert(page))


def test_a_change_touches_only_what_was_changed(client, folder):
    typed = {"settle": "20 min; air=1 h", "set": "air=10, 40", "nominal": "2*x", "model": "poly:2"}
    client.post("/", data=NEW | typed)
    assert change(client).status_code == 200 and not Run(folder / "a.run").changes
    change(client, travel="1 h", model="poly:1")
    [(_, changed)] = Run(folder / "a.run").changes
    assert changed["settings"].keys() == {"model", "timing"}
    assert changed["settings"]["model"] == "poly:1 from 2*x"
    assert changed["settings"]["timing"]["conditions"]["air"]["settle"] == 3600


def test_a_run_of_loads_records_once_and_can_be_corrected(client, folder):
    loads = {"name": "a", "load": "Fx=0, 10; Fy=0, 5", "goal": "+-0.1", "observed": "air"}
    page = client.post("/?axes", data=loads, follow_redirects=True)
    run, form = AxesRun(folder / "a.run"), form_on(page) | {"y": "1 2 3", "condition-0": "20"}
    assert form["x"] == "10; 5" and marked(client.post(RUN, data=form | {"x": "1"})) == "x"
    for _ in range(2):
        assert client.post(RUN, data=form | {"x": "9,9 5"}).status_code == 303
    assert "not recorded" in alert(client.post(RUN, data=form))
    assert [(m.x, m.y, m.conditions) for m in run.measurements] == [
        ((9.9, 5), (1, 2, 3), {"air": 20})
    ]
    page = client.post(RUN, data={"do": "undo", "number": 1}, follow_redirects=True)
    assert form_on(page)["x"] == "9.9; 5" and not run.session.used
    choose(client, page, do="restore", number=1)
    choose(client, page, do="exclude", number=1, reason="loose")
    answer(client, "1 2", **{"condition-0": "21"})  # the first had a number too many
    assert [m.excluded for m in run.measurements] == ["loose", ""]
    table = choose(client, page, file="measurements.csv").text.splitlines()
    assert table[1:] == ["9.9,5.0,,,20.0,1,1.0,2.0,left out", "10.0,5.0,1.0,2.0,21.0,2,,,recorded"]


def test_a_check_finds_its_columns_by_name_and_keeps_the_choices_of_the_fit(client):
    drop(client, b"load (kg),out (V)\n" + table_of(*zip(*LINE, strict=True)), "old.csv")
    page = drop(client, b"out (mV),load (kg)\n5000,1\n11000,4\n9000,3\n")
    choose(client, page, model="poly:1")
    assert "Check passed" in choose(client, page, task="check", calibration="old.csv").text
    assert "Check passed" in client.get("/").text
    page = choose(client, page, task="apply")
    values = choose(client, page, file="values.csv").text.splitlines()[1:]
    assert [float(row.split(",")[2]) for row in values] == pytest.approx([1, 4, 3], abs=0.05)
    assert marked(choose(client, page, calibration="gone.json")) == "calibration"
    assert '"poly:1" selected' in choose(client, page, task="").text


def test_a_saved_calibration_is_used_and_a_file_of_the_wrong_kind_is_not_kept(client, folder):
    page = drop(client, table_of(*zip(*LINE, strict=True)))
    saved = choose(client, page, file="calibration.json", model="poly:1").data
    page = drop(client, saved, "cal.json")
    assert re.search(r"<td>7</td><td>2\.00+</td>", choose(client, page, readings="7").text)
    typed = {"certificate-country": "DE", "certificate-calibrated": "2026-05-14"}
    lacking = choose(client, page, file="certificate.xml", **typed)
    assert "“Serial number”" in alert(lacking) and marked(lacking) == "certificate-number"
    for wrong, field in [
        ({"certificate-drift_over": "1 year"}, "certificate-drift_over"),
        ({"certificate-1-history": "table.csv"}, "certificate-1-date"),
        (
            {"certificate-1-history": "table.csv", "certificate-1-date": "2026-01-01"},
            "certificate-calibrated",
        ),
        ({"certificate-as_found": "gone.json"}, "certificate-as_found"),
    ]:
        refused = choose(client, page, file="certificate.json", **wrong)
        assert marked(refused) == field and not re.search("`|--", alert(refused)), alert(refused)
    for kind, content in (("logo", saved), ("prior", saved), ("calibration", b"1,2\n3,4\n")):
        refused = client.post("/", data={"kind": kind, "chosen": (BytesIO(content), "other")})
        assert "other" in alert(refused) and "`" not in alert(refused)
    assert sorted(os.listdir(folder)) == [".fewpoint", "cal.json", "table.csv"]


def test_advice_names_a_control_that_works(client, run):
    x, rng = np.linspace(0, 10, 40), np.random.default_rng(0)
    run.add_measurements({"x": x, "y": rng.normal(x, 0.3)} for x in rng.permutation(x))
    page = client.get(RUN)
    while (asked := form_on(page)) and len(run.measurements) < 80:
        page = answer(client, rng.normal(float(asked["x"]), 0.3))
    assert "with “Goal” under Settings" in page.text and "`" not in page.text
    assert "Ended" in client.get("/").text
    assert "Goal met" in change(client, goal="1").text and "Goal met" in client.get("/").text
    assert "Check point 1" in choose(client, page, do="verify").text
    assert marked(change(client, model="poly:1")) == "thaw"
    assert "poly:1" in change(client, model="poly:1", thaw="on").text


def test_a_run_that_cannot_be_fitted_can_still_be_corrected(client, folder):
    run = Run.create(folder / "a.run", (0, 5), 0.5, "poly:1", weights="1/x")
    run.add_measurements({"x": x, "y": y, "y_std": 0.1} for x, y in LINE * 3)
    page = client.get(f"{RUN}?number=1")
    assert "“Weights” and" in alert(page) and 'value="exclude"' in page.text
    assert not alert(change(client, weights=""))


def test_a_runs_certificate_tells_of_an_amendment(client, run):
    run.add_measurements({"x": x, "y": y} for x, y in LINE * 2)
    page = choose(client, client.get(RUN), do="amend", number=2, **{"amended-x": 1, "amended-y": 5})
    assert "amended to 5 at 1" in choose(client, page, file="certificate.json").text


def test_only_work_is_listed_and_no_file_is_ignored_or_replaced(client, run, folder):
    with closing(sqlite3.connect(folder / "other.db")) as other:
        other.execute("CREATE TABLE t (a)")
    (folder / "broken.run").write_bytes((folder / "a.run").read_bytes()[:200])
    os.utime(folder / "a.run", (0, 0))
    os.utime(folder / "broken.run", (9, 9))
    files = [(BytesIO(content), "t.csv") for content in (b"1,2\n3,4\n", b"1,2\n3,5\n")]
    page = client.post("/", data={"table": [*files, (BytesIO(b"\x89PNG\r\n\x1a\n\0"), "i.png")]})
    assert "i.png" in alert(page) and "t.csv, t-2.csv" in alert(page)
    listed = re.findall(r'href="/(?:run|file)/([^"]*)', page.text)
    assert set(listed[:2]) == {"t.csv", "t-2.csv"} and listed[2:] == ["broken.run", "a.run"]
    assert "Cannot be opened" in page.text


@pytest.mark.parametrize("content", [b"", b"words only", b"PK\x03\x04broken", bytes(range(256))])
def test_a_file_without_a_table_is_explained_by_its_own_name(client, folder, content):
    page = drop(client, content, "notes.txt")
    assert "notes.txt" in alert(page) and str(folder) not in page.text
    assert os.listdir(folder) == [".fewpoint"]


def test_uploads_are_limited_and_not_spooled_elsewhere(client, folder, monkeypatch):
    def send(size):
        head = b'--b\r\nContent-Disposition: form-data; name="table"; filename="t"\r\n\r\n'
        body = head + b"\0" * size + b"\r\n--b--\r\n"
        return client.post("/", data=body, content_type="multipart/form-data; boundary=b")

    monkeypatch.setattr(tempfile, "tempdir", str(folder / "missing"))
    assert send(MAX_UPLOAD_BYTES + 1).status_code == 413 and not os.listdir(folder)
    assert "Drop a table" in alert(send(MAX_UPLOAD_BYTES - 1000))


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "127.0.0.1:8765", "Origin": "http://127.0.0.1:8765"}, 303),
        ({"Host": "[::1]:8765", "Origin": "http://[::1]:8765"}, 303),
        ({"Host": "site.example", "Origin": "http://site.example"}, 403),
        ({"Host": "localhost.site.example"}, 403),
        ({"Host": "127.0.0.1.site.example"}, 403),
        ({"Origin": "http://site.example"}, 403),
        ({"Origin": "http://localhost:9999"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin_are_checked(client, folder, headers, status):
    assert client.post("/", data=NEW, headers=headers).status_code == status
    assert (folder / "a.run").exists() == (status == 303)


def test_serve_opens_the_browser_with_a_token_but_not_on_a_command_line(cli, monkeypatch):
    opened, forwarded = Queue(), []

    def run(server):
        address = opened.get(timeout=10)
        forward = Path(url2pathname(address.removeprefix("file://")))
        forwarded.extend([address, forward, forward.read_text()])
        server.close()
        server.task_dispatcher.shutdown()

    monkeypatch.setattr(webbrowser, "open", opened.put)
    monkeypatch.setattr(BaseWSGIServer, "run", run)
    token = re.search(r"http://127.0.0.1:\d+/\?token=(\w+)", cli("serve", "--port", 0))[1]
    address, forward, content = forwarded
    assert token not in address and f"?token={token}" in content and not forward.exists()


def test_a_port_in_use_is_explained(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "another --port" in cli("serve", "--port", taken.getsockname()[1], status=2)


def test_there_is_always_a_token():
    made = {token_for(None) for _ in range(5)}
    assert len(made) == 5 and all(len(token) >= 24 for token in made)
    with pytest.raises(InputError, match="easy to guess"):
        token_for("")


def test_a_token_guards_every_address(folder, run):
    app = create_app(folder, TOKEN)
    client = app.test_client()
    for rule in app.url_map.iter_rules():
        if rule.endpoint != "static":
            address = re.sub("<.*>", "a.run", rule.rule)
            send = client.post if "POST" in rule.methods else client.get
            for query in ("", "?token=", "?token=é", f"?token={TOKEN[:-1]}"):
                assert send(address + query).status_code == 403
    assert "a.run" in client.get(f"/?token={TOKEN}", follow_redirects=True).text
    assert client.post("/", data=NEW, headers={"Origin": "http://site.example"}).status_code == 403


def test_nothing_outside_the_folder_is_reached(client, folder):
    outside = folder.parent / "other.run"
    Run.create(outside, (0, 10), 0.1)
    before = outside.read_bytes()
    (folder / "link.run").symlink_to(outside)
    (folder / "dangling.run").symlink_to(folder.parent / "new.run")
    (folder / ".fewpoint").symlink_to(folder.parent)
    for name in ("../other.run", "..\\other.run", str(outside), "link.run", "dangling", "a\0"):
        address = f"/run/{quote(name, safe='')}"
        sent = client.post(address, data={"after": 0, "x": 1, "y": 1}, follow_redirects=True)
        assert sent.status_code in (400, 404)
        assert client.post("/", data=NEW | {"name": name}).status_code == 400
    assert drop(client, b"1,2\n3,4\n").status_code == 400
    assert client.get("/file/link.run").status_code == 400
    assert "link.run" not in client.get("/").text
    assert sorted(os.listdir(folder.parent)) == ["other.run", "served"]
    assert outside.read_bytes() == before


@given(st.text(st.sampled_from("./\\:\0 a") | st.characters()))
def test_any_name_is_refused_or_stays_in_the_folder(tmp_path_factory, name):
    base = tmp_path_factory.getbasetemp().resolve()
    try:
        path = Folder(base).file(name)
    except InputError:
        return
    assert path.resolve().parent == base


def test_the_actual_input_is_offered_again_until_the_bath_moves(client):
    client.post("/", data=NEW | {"settle": "20 min"})
    offered = []
    for after in range(8):
        form = {"after": after, "x": "0,07", "y": "1"}
        page = client.post(RUN, data=form, follow_redirects=True).text
        offered.append(re.search(r'name="x"[^>]*value="([^"]*)"', page)[1])
    assert offered[:7] == ["0.07"] * 7 and float(offered[7]) > 0.4


@pytest.mark.parametrize(
    ("typed", "shown"),
    [("5 012", "several numbers"), ("1;7,5", "several numbers"), ("7000 mV\n9,0 V", "<td>2.0")],
)
def test_each_pasted_line_is_one_reading(client, folder, typed, shown):
    fit = calibrate(*zip(*LINE, strict=True), "poly:1", units=("kg", "V"))
    (folder / "a.json").write_bytes(encode(fit))
    assert shown in client.post("/file/a.json", data={"do": "note", "readings": typed}).text

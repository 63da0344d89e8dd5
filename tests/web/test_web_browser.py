"""The page as its user meets it, by keyboard, in the Chromium that is on PATH."""

import json
import os
import re
import shlex
import shutil
from base64 import b64encode
from contextlib import closing
from dataclasses import fields
from pathlib import Path
from threading import Thread

import numpy as np
import pytest
from jinja2 import FileSystemLoader
from openpyxl import Workbook
from PIL import Image
from playwright.sync_api import sync_playwright
from web.driver import SCRIPT, User, with_places, written_controls

from fewpoint import AxesRun, Prior, Run, calibrate, save
from fewpoint.report.details import PRINTED, Details
from fewpoint.report.enclosures import Enclosures
from fewpoint.web.server import listen

MARKUP = "<script>alert(1)</script>"
TOKEN = "correct-horse-battery"
# The layout is as ever, but with one process, few pixels and no animation.
FLAGS = ["--disable-gpu", "--disable-quic", "--single-process", "--no-zygote"]
FLAGS += ["--force-device-scale-factor=0.5", "--disable-smooth-scrolling", "--js-flags=--no-maglev"]
FLAGS += ["--disable-features=RenderDocument,PaintHolding"]


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    read = FileSystemLoader.get_source

    def marked(loader, environment, name):
        source, *rest = read(loader, environment, name)
        return with_places(source, name), *rest

    folder = tmp_path_factory.mktemp("served")
    server, address = listen(folder, "127.0.0.1", 0, TOKEN)
    (thread := Thread(target=server.run, daemon=True)).start()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(FileSystemLoader, "get_source", marked)
        yield address.partition("?")[0], folder
    server.trigger.pull_trigger(lambda: [part.close() for part in list(server._map.values())])
    thread.join(10)
    server.task_dispatcher.shutdown()


@pytest.fixture(scope="module")
def tab(served):
    """With its faults: it must meet no error, run no stray script and ask no other server."""
    # The whole browser takes twice as long, mostly to look for forms that it could fill in.
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("chromium is not on PATH")
    with (
        sync_playwright() as playwright,
        closing(playwright.chromium.launch(executable_path=chromium, args=FLAGS)) as browser,
    ):
        page, faults = browser.new_context(has_touch=True, device_scale_factor=0.5).new_page(), []
        page.set_default_timeout(20_000)
        page.on("filechooser", lambda _: None)  # from the start, or a key could outrun it
        page.context.add_init_script(path=SCRIPT)
        # The page's policy makes a request to another server an error on the console.
        page.on("console", lambda line: line.type == "error" and faults.append(line.text))
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        yield page, faults


@pytest.mark.parametrize("width", [1280, 375], ids=["desktop", "phone"])
def test_every_control_works_by_keyboard(width, tab, served, cli):
    """The journeys are one test, so that it can end by naming any control that none has used."""
    (page, faults), (address, folder) = tab, served
    for path in [*folder.glob("[!.]*"), *folder.glob(".fewpoint/*")]:
        path.unlink()
    faults.clear()
    page.context.clear_cookies()
    page.set_viewport_size({"width": width, "height": 800})
    user = User(page, address)

    def command(words):
        return cli(*shlex.split(words))

    give_the_token(user)
    start_a_run_and_record(user, folder, command)
    correct_a_run_and_verify_it(user, folder)
    pick_rows_of_a_long_table(user)
    rename_and_archive(user)
    fit_the_sheets_of_a_workbook(user, command)
    certify_and_export(user, command)
    check_and_convert_a_table(user, folder, command)
    measure_several_axes(user, folder, command)
    fit_and_check_several_axes(user, folder, command)
    assert [fault for fault in faults if not re.search("status of 40[034]", fault)] == []
    assert sorted((user.seen | written_controls()) - user.used) == []


def drop(user, name, content):
    """`content` is JavaScript for what the file holds."""
    user.page.evaluate(f"""() => {{
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([{content}], "{name}"));
        document.body.dispatchEvent(new DragEvent("drop", {{ dataTransfer, bubbles: true }}));
    }}""")


def drop_table(user, name, header, *columns):
    rows = (",".join(map(str, row)) for row in zip(*columns, strict=True))
    with user.page.expect_navigation():
        drop(user, name, json.dumps("\n".join([header, *rows])))
    user.wait()


def written(name):
    return Path(name).read_bytes()


def give_the_token(user):
    user.open("file/none?token=another")
    assert "That token is wrong" in user.text("#problem")
    user.fill({"The token, from the address that fewpoint serve printed": TOKEN})
    user.go("Open")
    assert "no work named none" in user.text("#problem")
    user.go("list of work")
    assert "no work here yet" in user.text()


def start_a_run_and_record(user, folder, command):
    user.fill(
        {
            "Name of the run": "#eval =1+1",
            "What you set": MARKUP,
            "Input unit": "kg",
            "What you read": "*/ #eval",
            "Reading unit": "V",
            "Lowest input": "1",
            "Highest input": "100",
            "Goal": "+-0.5",
            "Unit of the goal": "input",
            "What the bench can set, and how fast": True,
            "Available inputs": "1; 2,5; 10; 30; 100",
            "Required inputs": "30",
            "Logarithmic range": True,
            "Settling time": "20 min; air=1 h",
            "Time to cross the range": "5 min",
            "Time for one reading": "2 s",
            "Conditions, rising and falling": True,
            "Conditions that you measure": "supply",
            "Conditions that you set": "air=10, 40",
            "Measure rising and falling": True,
            "Model, formula or prior": True,
            "Or a formula": "a+b*x+c*x^2",
            "Weights": "1/x",
            "Starting values": "b=1",
            "Parameter limits": "b=0:",
            "Fixed parameters": "c=0",
            "Resolution and reference": True,
            "Reading resolution": "1 mV",
            "Input resolution": "0,01",
            "Reference uncertainty (k = 1)": "-1",
            "Batches and iterations": True,
            "Points in a batch": "4",
            "Maximum iterations": "9",
            "Random seed": "7",
        }
    )
    user.go("Start")
    assert user.focus == "Reference uncertainty (k = 1)" and user.focus in user.text("#problem")
    user.fill({"Reference uncertainty (k = 1)": "10 g"})
    user.submit()
    command(
        "new same.run --range 1 100 --goal '+-0.5 input' --x-unit kg --y-unit V --include 30 --log "
        "--settings 1,2.5,10,30,100 --settle 20min --settle air=1h --travel 5min --read-time 2 "
        "--condition air=10,40 --condition supply --condition direction --model a+b*x+c*x^2 "
        "--weights 1/x --start b=1 --bounds b=0: --fixed c=0 --resolution 0.001 --batch 4 "
        "--x-resolution 0.01 --reference-std 0.01 --max-iterations 9 --seed 7"
    )
    run, same = Run(folder / "#eval =1+1.run"), Run("same.run")
    assert run.settings.keys() <= same.settings.keys() and run.names == (MARKUP, "*/ #eval")
    assert {n: v for n, v in same.settings.items() if v} == {
        n: v for n, v in run.settings.items() if v
    }
    assert f"Set {MARKUP} to" in user.text() and user.focus == "*/ #eval (V)"
    assert re.match(r"Ahead: \d+ readings, about \d+ h", user.text("#plan"))

    user.fill({"*/ #eval (V)": "−2,5", "Actual input (kg)": "1.02", "supply": "5"})
    user.go("Record")
    [taken] = run.measurements
    assert (taken.x, taken.y, taken.conditions["supply"]) == (1.02, -2.5, 5)
    late_half_of_double_click = "new MouseEvent('click', {detail: 2, bubbles: 1, cancelable: 1})"
    assert not user.page.evaluate(f"undo.dispatchEvent({late_half_of_double_click})")
    user.go("Undo")
    assert run.measurements[0].excluded and user.value("x") == "1.02"

    user.page.context.clear_cookies()
    user.fill({"*/ #eval (V)": "1.25"})
    user.submit()
    assert "1.25 was not recorded" in user.text("#problem") and len(run.measurements) == 1
    user.page.keyboard.insert_text(TOKEN)
    user.submit()
    assert f"Set {MARKUP} to" in user.text()


def correct_a_run_and_verify_it(user, folder):
    run = Run.create(folder / "bath.run", (0, 90), "+-0.001 °C", units=("°C", "V"))
    inputs = np.linspace(0, 90, 19)
    readings = np.random.default_rng(0).normal(0.5 + 0.02 * inputs, 0.001).round(5)
    slipped, stds = readings + (inputs == 35), {"y_std": 0.001, "x_std": 0.001}
    run.add_measurements({"x": x, "y": y, **stds} for x, y in zip(inputs, slipped, strict=True))
    run.add_measurement(45, 1.4, **stds)
    user.go("Fewpoint")
    user.go("bath.run")
    assert "Measurement 8 is an outlier" in user.text("#doubts")
    user.go("Measurement 8")
    user.fill({"Reason for excluding": "loose lead"})
    user.go("Exclude")
    assert "loose lead" in user.text("[data-status='left out']")
    user.go("Measurement 8")
    user.go("Restore")
    user.go("Measurement 8")
    user.go("Keep in the fit")
    assert run.measurements[7].kept
    user.go("Measurement 8")
    user.fill({"reading (V)": str(readings[7]), "input (°C)": "35.01"}, "#picked")
    user.fill({f"{side} uncertainty (k = 1)": "0.002" for side in ("Reading", "Input")}, "#picked")
    user.go("Amend")
    right = run.measurements[7]
    assert (right.x, right.y, right.y_std, right.x_std) == (35.01, readings[7], 0.002, 0.002)
    user.submit("Alt+KeyU")
    assert run.measurements[-1].excluded and not user.text("#doubts")

    run.add_measurements({"x": 56, "y": 1.8, **stds} for _ in range(2))
    user.open("run/bath.run")
    user.go("Measurement 21")
    user.fill({"input (°C)": "65"}, "#picked")
    user.go("Amend the input of 21 to 22")
    assert [m.x for m in run.measurements[19:]] == [45, 65, 65]

    user.press("Change it")
    assert user.focus == "Goal"
    user.fill({"Goal": "+-2 °C", "Range, names and units": True})
    user.fill({"What the bench can set, and how fast": True, "Input step": "5"})
    user.fill({"Model, formula or prior": True, "Model": "straight"})
    user.fill({"Nominal curve to subtract": "0.02*x"})
    user.go("Change settings")
    assert user.text("#outcome") == "Goal met" and "±2 °C" in user.text("#aim")
    run = Run(folder / "bath.run")
    assert (run.settings["model"], run.settings["step"]) == ("poly:1 from 0.02*x", 5)
    user.fill({"Number of check points": "20"})
    user.go("Start check points")
    assert "Check point 1 of" in user.text() and run.session.ledger.check_points == 20
    user.press("“Unfreeze the curve”")
    assert user.focus == "Unfreeze the curve"
    user.fill({"Unfreeze the curve": True, "Batches and iterations": True, "Rules": "textbook"})
    user.go("Change settings")
    assert run.session.ledger.frozen_at is None and run.settings["rules"] == "textbook"


def pick_rows_of_a_long_table(user):
    user.go("Fewpoint")
    drop(user, "cell.csv", "new Uint8Array(21e6)")
    assert "up to 20 MB" in user.text("#problem")
    x = np.arange(104)
    y = np.random.default_rng(0).normal(2 * x + 9 * (x % 17 == 9), 0.1).round(2)
    drop_table(user, "cell.csv", "load,<i>spare</i>,volts", x, x % 2, y)
    assert "<i>spare</i>" in user.text("#problem") and user.focus == "Input column"
    user.fill({"Input column": "load", "Reading columns: volts (column 3)": True})
    user.save()
    assert "0 to 103" in user.text("dl") and "6 suspect readings" in user.text("#doubts")

    def lines():
        return list(map(int, re.findall(r"^\d+$", user.text("#rows table"), re.M)))

    user.go("Next 100")
    assert lines() == [102, 103, 104, 105]
    user.go("Previous 100")
    assert lines() == list(range(2, 102))
    user.go("Show all suspect readings")
    assert lines() == [11, 28, 45, 62, 79, 96]
    user.go("All rows")
    assert len(lines()) == 100

    user.page.wait_for_function("() => Object.keys(Chart.instances).length == 2")
    at = user.page.evaluate("""() => {
        const canvas = document.querySelector("[aria-label=Residuals]");
        canvas.scrollIntoView();
        const { x, y } = Chart.getChart(canvas).getDatasetMeta(1).data[1];
        const box = canvas.getBoundingClientRect();
        return [box.x + x, box.y + y];
    }""")
    user.page.mouse.move(*at)
    user.page.wait_for_function(
        "() => Object.values(Chart.instances)[1].tooltip.body?.[0].lines[0].startsWith('Line 28:')"
    )
    is_phone = user.page.viewport_size["width"] < 600
    with user.page.expect_navigation():
        (user.page.touchscreen.tap if is_phone else user.page.mouse.click)(*at)
    user.go("Exclude")
    assert "Lines that you excluded: 28." in user.text()
    user.go("Line 28")
    user.go("Restore")
    user.go("Line 11")
    user.go("Keep in the fit")
    assert "Lines that you kept: 11." in user.text() and "you excluded" not in user.text()
    user.go("Restore all lines")
    assert "you kept" not in user.text()
    user.go("Line 11")
    user.go("Close")
    assert not user.text("#picked")


def rename_and_archive(user):
    user.go("Fewpoint")
    user.fill({"Rename or archive cell.csv": True, "Name": "Load cell 4"})
    user.go("Rename")
    user.fill({"Rename or archive Load cell 4": True})
    user.go("Archive")
    assert "Load cell 4" not in user.text(".work")
    user.fill({"Search": "LOAD"})
    user.go("Find")
    assert "Fitted, archived · 104 measurements" in user.text(".work")
    user.go("All current work")
    user.go("Archive (1)")
    assert "Load cell 4" in user.text(".work") and "bath" not in user.text(".work")
    user.fill({"Rename or archive Load cell 4": True})
    user.go("Restore from archive")
    assert re.match("Load cell 4.*bath.*#eval", user.text(".work"), re.S)


def line(gain, seed):
    x = np.linspace(0, 10, 12).round(1)
    return x, np.random.default_rng(seed).normal(gain * x, 0.01).round(3)


def fit_the_sheets_of_a_workbook(user, command):
    rng, book, (x, y) = np.random.default_rng(0), Workbook(), line(1, 0)
    book.active.title = "plain"
    for row in [("load (kg)", "out (V)"), *zip(x, y, strict=True)]:
        book.active.append(row)
    wide = book.create_sheet("wide")
    wide.append(["load (kg)", "a (mV)", "b (mV)", "air", "way", "when", "ua (mV)", "ux (kg)"])
    for n, load in enumerate(rng.permutation(x)):
        readings = rng.normal(load, 0.01, 2).round(3)
        wide.append([load, *readings, rng.uniform(9, 30), ("up", "down")[n % 2], n, 0.01, 0.002])
    book.save("book.xlsx")
    save(
        Prior.learn(
            [calibrate(*line(0.98 + n / 50, n), "poly:1", units=("kg", "V")) for n in (0, 1, 3)]
        ),
        "p.json",
    )

    with user.page.expect_navigation():
        user.fill({" ".join(user.text("label:has(#table)").split()): "book.xlsx"})
    user.wait()
    user.fill({"Shape, parameters and prior": True, "Monotonic curve": "yes"})
    user.fill({"Logarithmic input axis": "no", "Reading period": "360"})
    command("fit book.xlsx --sheet plain --monotonic --no-log --period 360 -o same.json")
    assert user.download("Calibration (JSON)") == written("same.json")

    user.fill({"Sheet": "wide"})
    user.fill(
        {
            "Input column": "load",
            "Reading columns: a (mV) (column 2)": True,
            "Reading columns: b (mV) (column 3)": True,
            "Reading unit": "V",
            "Model": "straight",
            "More columns": True,
            "Condition columns: air (column 4)": True,
            "Direction column": "way",
            "Time column": "when",
            "Reading uncertainty column (k = 1)": "ua",
            "Input uncertainty column (k = 1)": "ux",
            "Decimal mark": "point",
        }
    )
    command(
        "fit book.xlsx --sheet wide --x 1 --y 2 --y 3 --y-unit V --model poly:1 --direction way "
        "--time when --y-std ua --x-std ux --condition air -o wide.json"
    )
    assert user.download("Calibration (JSON)") == written("wide.json")
    assert "book-wide-calibration.json" in user.text("#downloaded")
    user.fill({"Readings, one on each line": "0.004\n0,006", "Value of air": "20"})
    user.fill({"Value of direction": "rising", "Coverage, tare and averaging": True})
    user.fill({"Coverage probability": "0.9", "Reading uncertainty (k = 1)": "0.0001"})
    user.fill({"Tare reading": "0.001", "Average the readings": True})
    command(
        "apply wide.json 0.004 0.006 --at air=20 --at direction=up --coverage 0.9 --mean "
        "--reading-std 0.0001 --tare 0.001 -o same.csv"
    )
    assert user.download("Values (CSV)") == written("same.csv")
    assert re.search(r"90% interval\s+0.005\s+(4\.0|3\.9)", user.text("#values"))

    user.fill({"Sheet": "plain"})
    assert user.value("period") == "360"
    user.fill({"Shape, parameters and prior": True, "Input period": "-1"})
    user.save()
    assert user.focus == "Input period" and "Input period" in user.text("#problem")
    user.fill({"Monotonic curve": "automatic", "Logarithmic input axis": "automatic"})
    user.fill({"Reading period": "", "Input period": ""})
    user.add_file("Prior from earlier units", "p.json")
    user.fill({"Prior from earlier units": "p.json"})
    command("fit book.xlsx --sheet plain --prior p.json -o unit.json")
    assert user.download("Calibration (JSON)") == written("unit.json")


def certify_and_export(user, command):
    """Of the sheet that is open."""
    Image.new("RGB", (9, 3), "navy").save("logo.png")
    for name, gain in (("before.json", 1.2), ("old.json", 1.1)):
        np.savetxt(
            "t.csv", np.transpose(line(gain, 1)), "%g", ",", header="load (kg),out (V)", comments=""
        )
        command(f"fit t.csv --model poly:1 -o {name}")
    stated = {name: f"=1+1 <b>{name}</b>" for name in PRINTED}
    stated |= {"issued": "2026-05-15", "calibrated": "2026-05-14", "statement": MARKUP}
    judging = {"country": "DE", "nominal": "x", "tolerance": "0.5", "specification": "Data sheet"}
    judging |= {"exclusion_reason": "None", "uncertainty": "Weights: 0.002 kg, rectangular"}
    judging |= {"capability": "0.001 kg", "resolution": "0.001", "reference_std": "0.003"}
    judging |= {"at": "2; 4", "reading_is": "signal"}
    labels = {detail.name: detail.metadata["label"] for detail in fields(Details)}
    user.fill({"Details for the certificate": True})
    user.fill({labels[name]: text for name, text in stated.items()})
    user.add_file("Logo", "logo.png")
    user.fill({"Logo": "logo.png", "Tolerance and uncertainty budget": True})
    user.fill({labels[name]: text for name, text in judging.items()})
    user.save()  # which must download nothing
    user.press("JSON")
    user.wait()
    assert user.focus == "Unit of the tolerance" and not user.text("#downloaded")
    user.fill({"Unit of the tolerance": "input", "As found, and earlier calibrations": True})
    user.add_file("Calibration as found", "before.json")
    user.fill({"Calibration as found": "before.json", "Drift over": "1 year"})
    user.add_file("Earlier calibration 1", "old.json")
    user.fill({"Earlier calibration 1": "old.json", "Date of earlier calibration 1": "2025-05-14"})
    stated |= judging | {"tolerance": "0.5 input"}
    options = " ".join(f"--{name.replace('_', '-')} '{text}'" for name, text in stated.items())
    options += " --as-found before.json --history 2025-05-14=old.json --drift-over '1 year'"
    command(f"certificate unit.json -o same-certificate.json {options}")
    assert user.download("JSON") == written("same-certificate.json")
    assert re.search("As found: .*\nAs left: ", user.text("#downloaded"))
    assert "Earlier calibration 2" in user.text("#history")
    assert b"<dcc:digitalCalibrationCertificate" in user.download("XML")
    user.fill({"Calibration as found": "none", "Drift over": "", "Earlier calibration 1": "none"})
    html = user.download("HTML").decode()
    assert "&lt;b&gt;item" in html and "<script" not in html
    assert b64encode(Enclosures.read(None, (), "logo.png").logo).decode() in html
    assert user.download("PDF").startswith(b"%PDF")

    user.fill({"Firmware options": True, "Number type": "double"})
    command("export unit.json -o book-plain.h --double")
    assert user.download("C header") == written("book-plain.h")
    arrived = []
    user.page.on("download", keep := lambda download: arrived.append(download.suggested_filename))
    with user.page.expect_download(lambda file: "measurements" in file.suggested_filename):
        for label in ("Lookup table (CSV)", "WebAssembly", "Measurements (CSV)"):
            user.press(label)  # without waiting for the one before
    user.page.remove_listener("download", keep)
    names = ("table.csv", "component.wasm", "measurements.csv")
    assert arrived == [f"book-plain-{name}" for name in names]
    user.add_file("Prior of the product", "p.json")
    user.fill({"Prior of the product": "p.json"})
    command("export p.json -o p.h")
    command("export unit.json --product p.json -o unit.bin")
    assert user.download("Product header (C)") == written("p.h")
    assert user.download("Unit coefficients (binary)") == written("unit.bin")
    assert written("unit.bin").hex().encode() in user.download("Unit coefficients (CSV)")


def check_and_convert_a_table(user, folder, command):
    user.page.context.clear_cookies()
    user.fill({"Drift over": "2 years"})
    user.save()
    assert "was not recorded" in user.text("#problem")
    with user.page.context.expect_page() as opened:
        user.press("Type the token")
    opened.value.wait_for_function("() => document.activeElement?.name == 'token'")
    opened.value.keyboard.insert_text(TOKEN)
    with opened.value.expect_navigation():
        opened.value.keyboard.press("Enter")
    opened.value.close()

    user.go("Fewpoint")
    x, day = np.tile([2, 5, 8], 2), np.repeat([1, 2], 3)
    drop_table(user, "new.csv", "day,kg,V,t", day, x, (x + 0.3 * (day == 2)) / 1000, 20 + x % 3)
    user.fill({"Task": "check"})
    with user.page.expect_navigation():
        user.fill({"Add file: Calibration": "wide.json"})
    user.wait()
    user.fill({"Input column": "kg", "Reading columns: V (column 3)": True})
    user.fill(
        {
            "Group column (each group is checked separately)": "day",
            "Column of air": "t (",
            "Value of air": "",
        }
    )
    user.fill({"Column of direction": "automatic", "Value of direction": "up"})
    user.save()
    assert user.text("#outcome") == "Check failed"
    assert re.search("day 1: passed.*day 2: FAILED.*3 of 3", user.text("#results"), re.S)

    user.fill({"Task": "convert"})
    user.fill({"Coverage probability": "0.9", "Reading uncertainty (k = 1)": "0.0001"})
    user.fill({"Tare reading": "0.001", "Average the readings": True})
    command(
        f"apply wide.json --file '{folder / 'new.csv'}' --y 3 --condition air=t --at direction=up "
        "--coverage 0.9 --reading-std 0.0001 --tare 0.001 --mean -o same.csv"
    )
    assert user.download("Values (CSV)") == written("same.csv")


def measure_several_axes(user, folder, command):
    user.open("?axes")
    user.fill({"Name of the run": "compass", "Field strength": "50", "Input ranges": "a=0, 1"})
    user.fill({"Input unit": "µT", "Goal": "2° heading", "Dip angle (°)": "60"})
    user.fill({"Conditions": True, "Batches and iterations": True, "Points in a batch": "2"})
    user.go("Start")
    assert user.focus == "Field strength"
    user.fill({"Input ranges": ""})
    user.submit()
    command("new a.run --magnitude 50 --x-unit µT --goal '2° heading' --dip 60 --batch 2")
    run = AxesRun(folder / "compass.run")
    assert run.next_iteration().message == AxesRun("a.run").next_iteration().message
    assert run.session.goal == AxesRun("a.run").session.goal
    assert user.text("#point").startswith("Point +x") and "Point -x" in user.text("#plan")
    user.fill({"Reading": "55,1 5 4,9"})
    user.submit()
    assert run.measurements[0].y == (55.1, 5, 4.9) and "Point -x" in user.text("#point")
    rng = np.random.default_rng(0)
    while (step := run.next_iteration()).recommendations:
        run.add_measurement(None, rng.normal(step.recommendations[0].input_value + 5, 0.1))
    user.open("run/compass.run?number=1")
    user.go("Close")
    assert user.text("#outcome") == "Goal met" and not user.text("#picked")
    user.fill({"Readings, one on each line": "35 5 45", "Coverage": True})
    user.fill({"Coverage probability": "0.9"})
    user.save()
    values = re.findall(r"(\S+) ± ", user.text("#values"))
    assert list(map(float, values)) == pytest.approx([30, 0, 40], abs=0.3)
    user.open("?axes")
    user.go("One axis")
    assert re.match(r"compass.run\s+Goal met.*new.csv\s+Converted", user.text(".work"), re.S)


def fit_and_check_several_axes(user, folder, command):
    faces = np.tile(np.vstack([np.eye(3), -np.eye(3)]), (3, 1)) * 9.81
    readings = np.random.default_rng(0).normal(2 * faces + 0.1, 0.01).round(3)
    readings[4] += 3
    names = np.tile(["+x", "+y", "+z", "-x", "-y", "-z"], 3)
    drop_table(user, "imu.csv", "a,b,c,up,gx,gy,gz", *readings.T, names, *faces.T)
    user.fill({"Sensor": "several"})
    axes = {f"Axis columns: {name} (column {n})": True for n, name in enumerate("abc", 1)}
    known = {f"Known input columns: g{name} (column {n})": True for n, name in enumerate("xyz", 5)}
    by_faces = {"Field strength": "9.81", "Face column (+x, -z, …)": "up"}
    user.fill(axes | known | by_faces)
    user.save()
    assert "not both" in user.text("#problem")
    user.fill(known)
    user.save()
    assert "Line 6 is an outlier" in user.text("#doubts")
    user.go("Line 6")
    user.go("Exclude")
    command(
        f"fit '{folder}/imu.csv' --axes a,b,c --faces up --magnitude 9.81 --exclude 6 -o i.json"
    )
    assert user.download("Calibration (JSON)") == written("i.json")
    assert b"Excluded from the fit by the user: line 6." in written("i.json")

    shutil.copy("i.json", folder)
    user.fill({"Task": "check"})
    user.fill({"Calibration": "i.json"})
    user.fill(axes | known | {"Field strength": "", "Face column (+x, -z, …)": "none"})
    user.save()
    assert user.text("#outcome") == "Check failed"
    assert re.search(r"1 of 18.*limit\s+6\s+[xyz]\s+1\.\d+.*OUTSIDE", user.text("#results"), re.S)

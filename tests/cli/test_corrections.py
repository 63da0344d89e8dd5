import csv
import shutil
from pathlib import Path

import numpy as np
import pytest

from fewpoint import Run

NEW = "--range", 0, 10, "--goal", "+-0.05 kg", "--x-unit", "kg", "--y-unit", "kg"


@pytest.fixture
def run(cli):
    cli("new", "a.run", *NEW, "--step", 0.5, "--batch", 2)
    rng = np.random.default_rng(0)
    rows = ({"x": x, "y": round(rng.normal(x, 0.01), 4)} for x in np.linspace(0, 10, 21))
    (run := Run("a.run")).add_measurements(rows)
    return run


def test_a_change_alters_only_what_it_names_and_is_on_the_record(cli, run):
    before = dict(run.settings)
    said = cli("change", "a.run", "--range", 0, 8, "--y-unit", "V", "--x-name", "load")
    assert "kept but not fitted: 4 measurements" in said and "no number was converted" in said
    changed = Run("a.run")
    assert changed.settings == before | {"range": [0, 8], "units": ["kg", "V"]}
    assert changed.names == ("load", "reading")
    shown = cli("show", "a.run")
    assert shown.count("outside the range") >= 4 and "Changed range to 0, 8." in shown
    assert run.calibration.range == (0, 8)


def test_an_option_is_displaced_or_reset(cli, run):
    cli("change", "a.run", "--settings=0,5,10", "--reset", "batch", "--max-iterations", 7)
    found = Run("a.run").settings
    assert [found[name] for name in ("step", "batch", "max_iterations")] == [None, 3, 7]
    assert "already" in cli("change", "a.run", "--settings", "0,5,10")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["change"], "Say what to change"),
        (["change", "--model", "cubic"], "no model"),
        (["amend", 4], "as it is"),
        (["restore", 40], "no measurement 40"),
        (["verify", "--points", 10**9], "at most 10000"),
        (["show", "-o", "rows.xlsx"], "ROWS.csv"),
        (["import", "a.run", "--x", 1], "is a run"),
    ],
)
def test_a_refusal_leaves_the_file_as_it_was(cli, run, words, cause):
    before = Path("a.run").read_bytes()
    assert cause in cli(words[0], "a.run", *words[1:], status=2)
    assert Path("a.run").read_bytes() == before


def test_a_run_frozen_for_too_many_check_points_opens_and_thaws(cli, run):
    run._store("frozen", {"check_points": 10**9})
    assert "10000 random check points" in cli("next", "a.run")
    cli("change", "a.run", "--thaw")
    assert "Goal met" in cli("next", "a.run")


def test_amend_and_restore_are_on_the_record(cli, run):
    old = run.measurements[3].y
    cli("amend", "a.run", 4, "--y", -1.5)
    cli("undo", "a.run")
    cli("restore", "a.run", 21)
    assert run.measurements[3].y == -1.5 and not run.measurements[20].excluded
    assert f"outlier; amended: the reading was {old}" in cli("show", "a.run")


def test_the_table_holds_every_measurement_and_refits_only_those_that_count(cli, run):
    cli("exclude", "a.run", 2, "--reason", "door open")
    cli("change", "a.run", "--x-name", "=1+1")
    for _ in range(2):
        cli("show", "a.run", "-o", "rows.csv")
    header, *rows = csv.reader(Path("rows.csv").read_text("utf-8-sig").splitlines())
    assert header[:2] == ["'=1+1 (kg)", "reading (kg)"]
    assert [float(row[1] or row[-2]) for row in rows] == [m.y for m in run.measurements]
    assert rows[1][-1] == "excluded: door open"
    assert cli("fit", "rows.csv", "--x", 1, "--y", 2, "--json")["rows"] == 20
    Path("mine.csv").write_text("x,y\n1,2\n")
    assert "would be lost" in cli("show", "a.run", "-o", "mine.csv", status=2)


def test_a_table_needs_no_curve(cli):
    cli("new", "b.run", *NEW)
    cli("add", "b.run", 1, 2)
    cli("show", "b.run", "-o", "rows.csv")
    assert Path("rows.csv").read_text("utf-8-sig").splitlines()[1].startswith("1.0,2.0,1,")


def test_a_run_starts_from_another(cli, run):
    run.exclude(2, "door open")
    run.amend(3, y=1.001)
    cli("new", "b.run", *NEW, "--range", 0, 9)
    said = cli("import", "b.run", "a.run")
    assert "excluded: measurement 2." in said and "range: measurement 21." in said
    assert "held already" in cli("import", "b.run", "a.run")
    new = Run("b.run")
    assert new.measurements == (run.measurements[0], *run.measurements[2:20])
    assert new.times == [run.times[0], *run.times[2:20]]
    cli("new", "c.run", *NEW, "--y-unit", "V")
    assert "cannot be converted" in cli("import", "c.run", "a.run", status=2)


def test_a_released_run_can_be_changed(cli):
    shutil.copy(Path(__file__).parents[1] / "files/stored/v1/bench.run", "old.run")
    before = Run("old.run").measurements
    cli("change", "old.run", "--goal", "low", "--thaw")
    changed = Run("old.run")
    assert changed.measurements == before and changed.calibration.rows == 36


def test_several_measurements_are_corrected_at_once(cli, run):
    cli("amend", "a.run", "3-5", "--x", 7)
    cli("exclude", "a.run", "4-6", "--reason", "door open")
    assert [m.x for m in run.measurements[1:6]] == [0.5, 7, 7, 7, 2.5]
    assert [n for n, m in enumerate(run.measurements, 1) if m.excluded] == [4, 5, 6]
    assert "41-48" in cli("restore", "a.run", "6-4", status=2)


def answer(run, count, offset=0.0):
    for _ in range(count):
        x = run.next_iteration().recommendations[0].input_value
        run.add_measurement(x, x + offset)


def test_check_points_that_miss_are_reported_early_and_widen_every_uncertainty(run):
    run.verify()
    answer(run, 9, 0.05)
    assert "before you go on" in run.next_iteration().message
    answer(run, 50, 0.05)
    found = run.calibration.invert(5.0)
    assert found.std == pytest.approx(0.05, rel=0.2) and found.upper - found.value < 3 * found.std


def test_the_repeat_of_a_check_point_that_was_then_amended_takes_no_other_point(run):
    run.change(step=None)
    run.verify(19)
    answer(run, 1, 3)
    answer(run, 19)
    run.amend(22, y=run.measurements[21].x)
    (stray,) = run.session.checks.strays
    assert run.measurements[stray - 1].x == run.measurements[21].x

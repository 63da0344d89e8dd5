import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

NEW = "new", "a.run", "--range", -40, 60, "--goal"


@pytest.fixture
def sweep(cli):
    x = np.linspace(-40, 60, 300)
    y = np.random.default_rng(0).normal(np.tanh(x / 70) - 2, 0.002)
    np.savetxt("sweep.csv", np.c_[x, y], delimiter=",", header="T (°C),U (V)", comments="")
    return "sweep.csv"


def test_the_demo_meets_its_goal(cli):
    assert "Goal met" in cli("demo", "--plot", "demo.png").splitlines()[-1]
    assert Path("demo.png").read_bytes().startswith(b"\x89PNG")


def test_coefficients_are_plain_and_come_with_their_formula(cli):
    Path("line.csv").write_text("x,y\n10,21\n20,41\n30,61\n")
    assert "y = 1 + 2 x\n" in cli("fit", "line.csv", "--model", "poly:1")
    found = cli("fit", "line.csv", "--model", "poly:1", "--json")
    assert (found["rows"], found["coefficients"]) == (3, pytest.approx([1, 2]))


def test_fit_predict_and_apply_take_negative_numbers(cli, sweep):
    assert "Read 300 rows" in cli("fit", sweep, "-o", "cal.json")
    (there,) = cli("predict", "cal.json", "-2e1", "--json")["results"]
    assert there["mean"] == pytest.approx(np.tanh(-20 / 70) - 2, abs=0.001)
    (back,) = cli("apply", "cal.json", there["mean"], "--json")["results"]
    assert back["value"] == pytest.approx(-20) and back["std"] == pytest.approx(0.15, rel=0.2)
    far, end = cli("apply", "cal.json", -2.6), cli("predict", "cal.json", -40, "--json")["results"]
    assert "OUTSIDE" in far and "95%" not in far
    near = cli("apply", "cal.json", f"{1000 * end[0]['mean'] - 1:.1f} mV")
    assert "just outside" in near and "95%" in near


def test_a_log_file_is_converted_line_by_line(cli, sweep):
    cli("fit", sweep, "-o", "cal.json")
    Path("log.csv").write_text("U\n-2\n-2.6\noops\n-1.9\n50\n")
    assert "Line 4 is left out" in cli("apply", "cal.json", "log.csv", "-o", "values.csv")
    rows = [line.split(",") for line in Path("values.csv").read_text().splitlines()[1:]]
    assert [(r[0], r[-1]) for r in rows] == [
        ("2", "ok"),
        ("3", "out of range"),
        ("5", "ok"),
        ("6", "no solution"),
    ]
    assert float(rows[0][2]) == pytest.approx(0, abs=0.1)
    assert "would be lost" in cli("apply", "cal.json", "log.csv", "-o", "log.csv", status=2)


def test_a_run_by_hand(cli):
    cli(*NEW, 0.05)
    rng = np.random.default_rng(0)
    while points := (step := cli("next", "a.run", "--json"))["recommendations"]:
        for x in (point["input_value"] for point in points):
            cli("add", "a.run", x, rng.normal(x / 10, 0.01))
    assert step["outcome"] == "precision_met"
    assert step["measurements"] == len(cli("show", "a.run", "--json")["measurements"])
    assert cli("predict", "a.run", 10, "--json")["results"][0]["mean"] == pytest.approx(1, abs=0.02)
    assert "Goal met" in cli("show", "a.run", "-o", "cal.json")


@pytest.mark.parametrize(
    ("goal", "status", "words"), [(0.006, 0, "Goal met"), (0.0005, 3, "will not help")]
)
def test_a_replay_ends_with_its_verdict(cli, sweep, goal, status, words):
    cli(*NEW, goal)
    assert words in cli("run", "a.run", "--replay", sweep, status=status).splitlines()[-1]
    taken = [m["x"] for m in cli("show", "a.run", "--json")["measurements"]]
    assert len(set(taken)) == len(taken)


def test_the_operator_can_slip_undo_and_leave(cli):
    cli(*NEW, 0.05, "--y-unit", "V")
    cli("run", "a.run", typed="1,5\nnan\nabc\n7 V\nu\n-31, 2.5\nq\n", status=3)
    taken = cli("show", "a.run", "--json")["measurements"]
    assert [(m["y"], m["excluded"]) for m in taken] == [(1.5, ""), (7, "undone"), (2.5, "")]
    assert (taken[0]["x"], taken[2]["x"]) == (-40, -31)


def test_import_keeps_to_the_runs_units(cli, sweep):
    cli(*NEW, 0.01, "--x-unit", "C")
    assert "300 measurements" in cli("import", "a.run", sweep)
    assert cli("next", "a.run", "--json")["outcome"] == "precision_met"
    cli("new", "k.run", "--range", -40, 60, "--goal", 1, "--x-unit", "kg")
    assert "the run is in kg" in cli("import", "k.run", sweep, status=2)


def test_verifying_earns_the_conformal_guarantee(cli, sweep):
    cli(*NEW, 0.01)
    assert "guarantee: model" in cli("run", "a.run", "--replay", sweep)
    cli("verify", "a.run", "--points", 19)
    assert "guarantee: conformal" in cli("run", "a.run", "--replay", sweep)


def test_direction_and_time_may_be_words(cli):
    rng, x = np.random.default_rng(0), np.tile([*range(10), *range(9, -1, -1)], 2)
    up = np.arange(40) % 20 < 10
    y = rng.normal(x - 0.1 * up + 0.005 * np.arange(40), 0.005)
    rows = [f"{x[i]},{y[i]},{'Up' if up[i] else 'down'},2026-05-14 10:{i:02}" for i in range(40)]
    Path("loop.csv").write_text("\n".join(["x,y,way,when", *rows]))
    effects = cli("fit", "loop.csv", "--direction", "way", "--time", "when", "--json")["effects"]
    assert [effect["change"] for effect in effects] == pytest.approx([0.1, 0.195], rel=0.15)


def test_a_prior_keeps_to_its_units_and_to_the_range_that_was_meant(cli):
    rng = np.random.default_rng(0)

    def unit(name, header, gain=1):
        x = rng.normal(np.linspace(0, 10, 12), 0.003)
        y = gain * rng.normal(x * rng.normal(1, 0.01), 0.01)
        np.savetxt("unit.csv", np.c_[x, y], delimiter=",", header=header, comments="")
        cli("fit", "unit.csv", "-o", name)

    Path("lot").mkdir()
    for i in range(5):
        unit(f"lot/{i}.json", "p (bar),U (V)")
    cli("prior", "lot", "-o", "prior.json")
    assert "at 0 bar; " in cli("plan", "prior.json", "--include", "0,10")
    cli("new", "a.run", "--range", 0, 10, "--goal", "+-0.1 bar", "--prior", "prior.json")
    unit("milli.json", "p (bar),U (mV)", 1000)
    assert "in mV, but the prior is in V" in cli(
        "fit", "unit.csv", "--prior", "prior.json", status=2
    )
    assert "milli.json is in mV" in cli("prior", "lot", "milli.json", "-o", "p.json", status=2)
    unit("bare.json", "p,U", 1000)
    assert "bare.json is" in cli("prior", "lot", "bare.json", "-o", "p.json", status=2)


def test_compare_gives_a_table_and_a_plot(cli, sweep):
    for source in ([], [sweep]):
        rows = cli("compare", *source, "--runs", 1, "-o", "c.png").splitlines()
        assert [row.split()[0] for row in rows if row[0] == " "][1:] == ["13", "19", "28", "40"]
        assert ("The usual sweep needs" in rows[-1]) == (not source)
    assert Path("c.png").stat().st_size > 5000


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["new", "b.run", "--range", 5, 1, "--goal", 1], "lower end first"),
        (["new", "b.run", "--range", 0, 1, "--goal", -1], "above zero"),
        ([*NEW, 1], "never overwritten"),
        (["add", "a.run", 1, "nan"], "not a finite number"),
        (["add", "a.run", 1, "1,234"], "could mean two things"),
        (["add", "none.run", 1, 2], "no run at"),
        (["next", "sweep.csv"], "not a Fewpoint run"),
        (["predict", "a.run", 1], "at least 3"),
        (["predict", "none.json", 1], "cannot be read"),
        (["fit", "none.csv"], "does not exist"),
        (["fit", "sweep.csv", "--y", "pressure"], "no column 'pressure'"),
        (["fit", "sweep.csv", "-o", "sweep.csv"], "would be lost"),
        (["fit", "sweep.csv", "-o", "a.run"], "would be lost"),
        (["fit", "sweep.csv", "-o", "no/folder.json"], "cannot be written"),
    ],
)
def test_bad_input_gets_one_message_and_changes_no_file(cli, sweep, words, cause):
    cli(*NEW, 1)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    (message,) = cli(*words, status=2).splitlines()
    assert cause in message
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("words", [["--help"], ["add", "a.run", "1", "2"]])
def test_quick_commands_do_not_load_scipy(cli, words):
    cli(*NEW, 1)
    code = f"import sys, fewpoint.cli as c; c.main({words}, standalone_mode=False)"
    code += "; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )
    assert not {"scipy", "numba", "sklearn", "matplotlib"} & set(loaded.stdout.split())


def test_an_unused_direction_column_is_pointed_out(cli):
    rows = [
        f"{x},{2 * x + 0.01 * (x % 3) + 0.1 * up},{way}"
        for up, way in enumerate(("up", "down"))
        for x in range(9)
    ]
    Path("cell.csv").write_text("\n".join(["x,y,Direction", *rows]))
    assert "add --direction 3" in cli("fit", "cell.csv")
    assert "add --direction" not in (told := cli("fit", "cell.csv", "--direction", 3))
    assert "Hysteresis" in told


def test_a_repeated_column_option_is_used_or_refused_but_never_dropped(cli):
    rows = [f"{x},{2 * x + 0.01 * (x % 3)},{2 * x + 0.1 + 0.01 * (x % 2)}" for x in range(9)]
    Path("cell.csv").write_text("\n".join(["F (N),up (V),down (V)", *rows]))
    told = cli("fit", "cell.csv", "--x", 1, "--y", 2, "--y", 3)
    assert "Read 18 rows" in told and "Hysteresis" in told
    assert "add --y 3" in cli("fit", "cell.csv", "--x", 1, "--y", 2)
    assert "given 2 times" in cli("fit", "cell.csv", "--x", 1, "--x", 2, status=2)


def test_a_comma_that_could_part_input_from_reading_is_not_taken_for_a_decimal_one(cli):
    cli(*NEW, 0.01)
    told = cli("run", "a.run", typed="-40,3134\n3134,5\n7\nu\nq\n", status=3)
    assert "could be one number or two" in told and "Stopped with 1 measurement saved" in told
    assert cli("show", "a.run", "--json")["measurements"][0]["y"] == 3134.5


def test_the_digits_as_written_set_the_floor_and_a_stated_step_overrules_them(cli):
    for name, digits in (("coarse.csv", 0), ("fine.csv", 3)):
        Path(name).write_text("x,y\n" + "".join(f"{x},{2 * x:.{digits}f}\n" for x in range(11)))
    found = [
        cli("fit", *given, "--json")["noise_std"]
        for given in (["coarse.csv"], ["fine.csv"], ["fine.csv", "--resolution", 0.5])
    ]
    assert found == pytest.approx(np.array([1, 0.001, 0.5]) / 12**0.5, rel=0.15)


def test_a_line_can_be_kept_or_excluded_and_a_run_remembers_it(cli):
    y = np.random.default_rng(0).normal(1 + np.arange(16), 0.01).round(3)
    y[7] += 1
    Path("t.csv").write_text("x,y\n" + "".join(f"{x},{v}\n" for x, v in enumerate(y)))
    assert cli("fit", "t.csv", "--json")["wild_lines"] == [9]
    assert cli("fit", "t.csv", "--keep", 9, "--json")["wild_lines"] == []
    assert cli("fit", "t.csv", "--exclude", 9, "--json")["rows"] == 15
    assert "Line 1 of" in cli("fit", "t.csv", "--keep", 1, status=2)
    cli("new", "a.run", "--range", 0, 15, "--goal", 0.05, "--resolution", 0.001)
    cli("import", "a.run", "t.csv")
    assert "outlier" in cli("show", "a.run")
    cli("keep", "a.run", 8)
    assert "outlier" not in (shown := cli("show", "a.run")) and "kept" in shown


def test_one_axis_loads_no_compiler():
    code = "import sys; from fewpoint import Session; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0

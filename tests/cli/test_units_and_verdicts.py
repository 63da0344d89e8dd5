"""Units, nominal curves and histories, as a user of the command line meets them."""

import json
from pathlib import Path

import numpy as np
import pytest
from pypdf import PdfReader

import fewpoint
from fewpoint import Run
from fewpoint.models.formulas.nominal import nominal_curve

LOADS = np.arange(0, 11.0)
VOLTS = np.round(0.2 * LOADS + np.random.default_rng(1).normal(0, 0.002, 11), 3)
FURNACE = np.array([100, 200, 300, 400, 500.0])
TYPE_K = np.array([4.096, 8.138, 12.209, 16.397, 20.644])  # from NIST's table
LINE = "--model", "poly:1"


def table(header, *columns, name="t.csv", form="%.10g"):
    np.savetxt(
        name, np.column_stack(columns), form, ",", header=header, comments="", encoding="utf8"
    )
    return name


def certified(cli, *options):
    cli("certificate", "cal.json", "-o", "c.json", *options)
    return json.loads(Path("c.json").read_text(encoding="utf-8"))


def test_a_gauge_with_one_bad_reading_does_not_pass(cli):
    x = np.arange(0, 61, 6.0)
    y = x + np.array([0, 1, -1, 0, 1, 50, -1, 1, 0, -1, 0]) / 100
    cli("fit", table("p (bar),gauge (bar)", x, y), "-o", "cal.json")
    assert "Conforms" not in cli(
        "certificate", "cal.json", "-o", "c.pdf", "--tolerance", "0.15 bar"
    )
    assert "30.5 bar at 30 bar" in " ".join(PdfReader("c.pdf").pages[0].extract_text().split())


def test_a_pt100_of_101_ohms_fails_against_the_standard(cli):
    ohms = 1.01 * np.array([100, 119.397, 138.506, 157.325, 175.856])
    cli(
        "fit", table("t (°C),R (Ω)", np.arange(5) * 50, ohms), "--model", "poly:2", "-o", "cal.json"
    )
    limit = "--tolerance", "0.15 °C"
    assert certified(cli, *limit, "--nominal", "Pt100")["conformity"]["decision"] == "fail"
    assert "conforms" not in json.dumps(certified(cli, *limit)).lower()


def test_a_large_reference_brings_k_near_two(cli):
    file = table("t (°C),read (°C)", np.arange(5) * 25, [0.010, 25.014, 50.022, 75.025, 100.030])
    cli("fit", file, *LINE, "--reference-std", "20 mK", "-o", "cal.json")
    found = certified(cli)
    assert found["coverage_factor"] == pytest.approx(1.96, abs=0.01)
    assert found["results"][0]["expanded"] == pytest.approx(0.04, abs=0.001)


def test_a_thermocouple_takes_the_reference_through_its_nominal_slope(cli):
    off, given = [0.005, 0.008, 0.005, 0.011, 0.011], ("--reference-std", "0.3 °C")
    file = table("t (°C),emf (mV)", FURNACE, TYPE_K + off)
    cli("fit", file, "--nominal", "type K", *given, "-o", "cal.json")
    cal = fewpoint.load("cal.json")
    assert cal.budget([300]).reference == pytest.approx(0.3 * 0.04145, rel=0.003)
    assert cal.predict(250).mean == pytest.approx(10.153 + 0.007, abs=0.002)
    assert certified(cli, "--tolerance", "class 1")["conformity"]["decision"] == "pass"
    assert "cannot be hall" in cli("fit", file, "--nominal", "K", "--model", "hall", status=2)
    assert "has no value at 500" in cli("fit", file, "--nominal", "type T", status=2)

    file = table("t (°C),deviation (mV)", FURNACE, off)
    assert "a deviation already" in cli("fit", file, "--nominal", "type K", status=2)
    cli("fit", file, *LINE, *given, "-o", "cal.json")
    (row,) = certified(cli, "--nominal", "type K", "--at", 300)["results"]
    assert row["budget"]["reference"] == pytest.approx(0.3 * 0.04145, rel=0.003)


def test_a_run_fits_the_deviation_from_a_nominal_curve(cli):
    units = "--x-unit", "C", "--y-unit", "mV"
    cli("new", "a.run", "--range", 0, 200, "--goal", "±1 K", "--nominal", "type K", *units)
    rng, nominal = np.random.default_rng(0), nominal_curve("type K")
    step = fewpoint.drive(
        Run("a.run"), lambda t: rng.normal(nominal(np.array([t]))[0] + 0.05, 0.002)
    )
    assert step.outcome == "precision_met"
    assert Run("a.run").calibration.predict(100).mean == pytest.approx(4.146, abs=0.004)


def test_picoamperes_are_no_pascals(cli):
    cli("fit", table("m (kg),p (Pa)", LOADS, VOLTS), *LINE, "-o", "cal.json")
    file = table("m (kg),p (pA)", LOADS, VOLTS)
    assert "in pA, but the calibration is in Pa" in cli("check", "cal.json", file, status=2)


def test_a_run_converts_tables_other_runs_and_typed_readings(cli):
    new = "--range", 0, 10, "--goal", 0.01, "--x-unit", "°C", "--y-unit", "V"
    assert "a standard uncertainty of 0.01 V, in the reading" in cli("new", "a.run", *new)
    file = table("t (K),U (mV),u (µV)", LOADS + 273.15, 1000 * VOLTS, 0 * LOADS + 2000)
    said = cli("import", "a.run", file, "--x", 1, "--y", 2, "--y-std", 3)
    assert "from K to °C" in said and "from mV to V" in said and "from µV to V" in said
    taken = [(m.x, m.y, m.y_std) for m in Run("a.run").measurements]
    assert taken == [(x, y, 0.002) for x, y in zip(LOADS, VOLTS, strict=True)]

    cli("new", "b.run", "--range", 32, 50, "--goal", 10, "--x-unit", "°F", "--y-unit", "mV")
    assert "from °C to °F" in cli("import", "b.run", "a.run")
    assert "held already" in cli("import", "b.run", "a.run")
    last = Run("b.run").measurements[-1]
    assert (last.x, last.y, last.y_std) == pytest.approx((50, 1000 * VOLTS[-1], 2))

    cli("new", "c.run", *new)
    said = cli("run", "c.run", typed="3 kg\n278.15 K 20 mV\nq\n", status=3)
    assert "cannot be converted" in said and "from mV to V" in said
    assert [(m.x, m.y) for m in Run("c.run").measurements] == [(5, 0.02)]


def test_check_and_apply_convert(cli):
    cli("fit", table("m (kg),U (V)", LOADS, VOLTS), *LINE, "-o", "cal.json")
    file = table("m (g),U (mV)", 1000 * LOADS, 1000 * VOLTS)
    assert "from g to kg" in cli("check", "cal.json", file)
    found = cli("apply", "cal.json", file, "--y", 2, "--json")
    assert [r["value"] for r in found["results"]] == pytest.approx(LOADS, abs=0.03)
    cli("check", "cal.json", table("m (kg),U (mV)", LOADS, VOLTS), status=3)


def test_a_difference_in_kelvin_takes_no_offset(cli):
    cli("fit", table("t (°C),error (°C)", LOADS, VOLTS), *LINE, "-o", "cal.json")
    assert "still holds" in cli("check", "cal.json", table("t (K),e (K)", LOADS + 273.15, VOLTS))


def test_goals_and_options_take_units(cli):
    said = cli("new", "a.run", "--range", 0, 10, "--goal", "±50 mK", "--x-unit", "°C")
    assert "±0.05 °C at 95%, in the input (converted from 50 mK)" in said
    assert Run("a.run").session.goal.value == pytest.approx(0.05)
    new = "--range", 0, 5000, "--goal", "high", "--x-unit", "g", "--y-unit", "V"
    assert "is 10 g, from 0.01 kg" in cli("new", "b.run", *new, "--reference-std", "0.01 kg")
    cli("change", "b.run", "--resolution", "1 mV")
    assert [Run("b.run").settings[n] for n in ("reference_std", "resolution")] == [10, 0.001]
    cli("change", "b.run", "--reset", "reference-std")
    assert Run("b.run").settings["reference_std"] == 0
    assert "is in V, but the input" in cli("new", "c.run", *new, "--reference-std", "1 V", status=2)


def test_a_unit_that_is_asked_for_is_converted_to_and_each_reference_counts(cli):
    file = table("m (kg),U (V)", LOADS, VOLTS)
    twice = "--reference-std", "30 g", "--reference-std", 0.04
    said = cli("fit", file, *LINE, "--y-unit", "mV", *twice, "-o", "cal.json")
    assert "from V to mV" in said and "0.05 kg, from 30 g and 0.04 in quadrature" in said
    cal = fewpoint.load("cal.json")
    assert cal.units == ("kg", "mV") and cal.reference_std == pytest.approx(0.05)
    assert cal.coefficients[1] == pytest.approx(200, rel=0.005)
    assert "cannot be converted" in cli("fit", file, "--y-unit", "mA", status=2)
    assert "takes one amount" in cli("fit", file, *["--resolution", 1] * 2, status=2)


@pytest.mark.parametrize(("unit", "scale"), [("°C", 5 / 9), ("mK", 5000 / 9)])
def test_the_step_of_the_readings_survives_a_conversion(cli, unit, scale):
    x = np.linspace(0, 10, 12)
    file = table("x,t (°F)", x, np.round(40 + 7.31 * x))
    steps = []
    for asked in ("°F", unit):
        cli("fit", file, *LINE, "--y-unit", asked, "-o", "cal.json")
        steps.append(fewpoint.load("cal.json").errors.rounding(x[:1])[0] * 12**0.5)
    assert steps == pytest.approx([1, scale], rel=1e-6)


def test_runs_side_by_side_may_differ_in_unit(cli):
    file = table("m (kg),a (V),b (mV)", LOADS, VOLTS, 1000 * VOLTS)
    found = cli("fit", file, "--x", 1, "--y", 2, "--y", 3, *LINE, "--json")
    assert found["coefficients"][1] == pytest.approx(0.2, rel=0.005)
    assert found["conversions"] == ["b: Converted from mV to V."]


def test_check_compares_with_earlier_calibrations(cli):
    cli("fit", table("m (kg),U (mV)", LOADS, 1000 * VOLTS), *LINE, "-o", "old.json")
    cli("fit", file := table("m (kg),U (V)", LOADS, VOLTS + LOADS / 100), *LINE, "-o", "cal.json")
    history = "--history", "2024-01-01=old.json"
    assert "Give --calibrated" in cli("check", "cal.json", *history, status=2)
    history += "--calibrated", "2026-01-01"
    (step,) = cli("check", "cal.json", *history, "--json")["earlier"]
    assert [step[n] for n in ("input", "change", "per_year")] == pytest.approx(
        [10, 0.1, 0.05], 0.01
    )
    said = cli("check", "cal.json", file, *history, "--plot", "drift.png")
    assert "2024-01-01" in said and "still holds" in said and Path("drift.png").exists()
    assert "Give a FILE" in cli("check", "cal.json", status=2)


def test_as_found_may_spell_its_units_in_another_case_but_not_have_others(cli):
    rows = "0,0.01\n1,1.0\n2,1.99\n3,3.02\n4,4.0\n"
    for name, (load, out) in {"left": ("kg", "mV"), "caps": ("KG", "mv"), "g": ("g", "mV")}.items():
        Path("a.csv").write_text(f"load ({load}),out ({out})\n{rows}")
        cli("fit", "a.csv", "--model", "poly:1", "-o", f"{name}.json")
    call = "certificate", "left.json", "-o", "c.json", "--as-found"
    assert "Wrote c.json" in cli(*call, "caps.json")
    assert "as found is in g and mV" in cli(*call, "g.json", status=2)

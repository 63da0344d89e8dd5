"""Fleets of surfaces, formulas and angles."""

import numpy as np
import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint.cli import main


def write(path, heading, units):
    rows = (
        f"u{n:02}," + ",".join(map(str, row))
        for n, u in enumerate(units)
        for row in np.transpose(u)
    )
    path.write_text("\n".join([f"unit,{heading}", *rows]))
    return path


def run(*arguments):
    done = CliRunner().invoke(main, ["fleet", "--workers", "2", *map(str, arguments)])
    assert done.exit_code == 0, done.output
    return done.output


def test_a_unit_that_is_odd_only_in_temperature_is_named(tmp_path):
    rng = np.random.default_rng(0)
    x, t = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 10, 6), [-20, 10, 40, 70]))
    slopes = [0.004, *rng.normal(0.001, 0.00002, 13)]
    lot = [
        (x, t, rng.normal(rng.normal(2, 0.02) * x * (1 + slope * (t - 25)), 0.005))
        for slope in slopes
    ]
    table = write(tmp_path / "lot.csv", "p (bar),T (degC),out (mV)", lot)
    said = run(table, "-o", tmp_path / "out", "--condition", "T")
    assert "Odd: u00" in said and "1 odd" in said
    each = next(fewpoint.calibrate_each([(x, lot[1][2], {"T": t})]))
    for unit in (each, fewpoint.load(tmp_path / "out/units/u01.json")):
        assert unit.residuals(x, lot[1][2], {"T": t}).std() < 0.008


def test_formulas_take_their_options_and_the_tables_units(tmp_path):
    rng, kelvin = np.random.default_rng(1), np.linspace(270, 350, 9)
    kohm = 10 * np.exp(3950 / kelvin - 3950 / 298.15)
    lot = [(kelvin, kohm * rng.normal(1, 1e-4, 9)) for _ in range(3)]
    table = write(tmp_path / "lot.csv", "T (K),R (kohm)", lot)
    run(table, "-o", tmp_path / "named", "--model", "beta")
    found = fewpoint.load(tmp_path / "named/units/u02.json").parameters
    assert sorted(found.values()) == pytest.approx([3950, 10_000], abs=2)
    typed = ["--model", "a*exp(b/x - b/298.15)", "--fixed", "a=10", "--start", "b=3000"]
    run(table, "-o", tmp_path / "typed", *typed, "--bounds", "b=0:", "--weights", "1/y^2")
    found = fewpoint.load(tmp_path / "typed/units/u02.json").parameters
    assert found == {"a": 10, "b": pytest.approx(3950, abs=2)}


def test_a_fleet_takes_a_period(tmp_path):
    rng, x = np.random.default_rng(2), np.arange(0, 360, 15.0)
    lot = [(x, rng.normal(x + rng.normal(0, 1), 0.02) % 360) for _ in range(12)]
    said = run(write(tmp_path / "lot.csv", "x,y", lot), "-o", tmp_path / "out", "--period", 360)
    assert "0 odd" in said
    assert fewpoint.load(tmp_path / "out/units/u00.json").noise_std < 0.04


def cells(count=14):
    rng, x = np.random.default_rng(0), np.linspace(0, 500, 21)
    return [
        (x.copy(), rng.normal(rng.normal(0.04, 0.001) * x, 0.005).round(3)) for _ in range(count)
    ]


def test_a_typo_in_either_column_does_not_bend_a_units_polynomial(tmp_path):
    lot = cells()
    truth = [y[10] for _, y in lot[:2]]
    lot[0][1][8] *= 10
    lot[1][0][-1] *= 10
    said = run(write(tmp_path / "lot.csv", "x,y", lot), "-o", tmp_path / "out", "--model", "poly:2")
    units = [fewpoint.load(tmp_path / f"out/units/u0{n}.json") for n in (0, 1)]
    assert [unit.predict(250).mean for unit in units] == pytest.approx(truth, abs=0.02)
    assert said.count("left out of the fit") == 2 and "0 odd" in said


def test_a_prior_does_not_learn_a_fault_from_its_lot(cli, tmp_path):
    lot = cells()
    lot[3][1][-4:] -= 0.5
    run(write(tmp_path / "lot.csv", "x,y", lot), "-o", "first")
    assert "Left out as odd: u03" in cli("prior", "first", "-o", "prior.json")
    assert "Odd: u03" in run("lot.csv", "--prior", "prior.json", "-o", "second")
    assert "from 14 units" in cli("prior", "first", "first/units/u03.json", "-o", "all.json")


def test_a_unit_that_gets_no_record_has_failed(tmp_path):
    lot = cells(3)
    lot[2] = lot[2][0][:10], lot[2][1][:10]
    table, product = write(tmp_path / "lot.csv", "x,y", lot), fewpoint.calibrate(*lot[0], "poly:1")
    found = fewpoint.fit_fleet(table, tmp_path / "out", "poly:1", product=product, workers=1)
    assert list(found.failed) == ["u02"] and "whole range" in found.failed["u02"]

"""One header for a product, compiled once, against each unit's own calibration."""

import csv
import ctypes
import subprocess
from itertools import islice

import families
import numpy as np
import pytest
from click.testing import CliRunner
from devices import AMBIGUOUS, JUST_BEYOND, OK, OUT_OF_RANGE, STRICT, needs_gcc
from fleet import learn, measured, write_lot

import fewpoint
from fewpoint.cli import main

pytestmark = needs_gcc
HARNESS = """
#include "part.h"
static part_unit unit;
typedef __typeof__(PART_INPUT_MIN) real;
int load(const unsigned char *record, unsigned long size) { return part_load(&unit, record, size); }
void errors(double *found) {
    found[0] = (double)unit.reading_error;
    found[1] = (double)unit.input_error;
}
void run(int back, int count, double *values, double *c, int *statuses) {
    for (int i = 0; i < count; i++) {
        real found = 0;
        statuses[i] = (int)CALL;
        values[i] = (double)found;
    }
    (void)c;
}
"""
PLAIN = "(back ? part_input_from : part_reading_at)((real)values[i], &unit, &found)"
GIVEN = "(back ? part_input_with : part_reading_with)((real)values[i], &unit, (real)c[i], &found)"


class Firmware:
    def __init__(self, prior, folder, unit=None, precision=None):
        self.exported = fewpoint.export(unit or prior, folder / "part.h", precision, product=unit)
        (folder / "main.c").write_text(
            HARNESS.replace("CALL", GIVEN if prior and prior.conditions else PLAIN)
        )
        subprocess.run([*STRICT, "-O2", "main.c", "-o", "part.so"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "part.so"))

    def load(self, record):
        return self.library.load(bytes(record), ctypes.c_ulong(len(record)))

    def __call__(self, values, given=None, back=False):
        values, statuses = np.array(values, dtype=float), np.zeros(len(values), dtype=np.intc)
        levels = np.array([*(given or {}).values()], dtype=float)
        self.library.run(back, len(values), values.ctypes, levels.ctypes, statuses.ctypes)
        return values, statuses

    def assert_follows(self, record, fit, x, given=None, share=0.1):
        assert self.load(record)
        self.library.errors((errors := np.zeros(2)).ctypes)
        at = fit.predict(x, given)
        (readings, forward), (inputs, back) = self(x, given), self(at.mean, given, back=True)
        answered = np.isin(back, (OK, JUST_BEYOND))
        assert (forward == OK).all() and OUT_OF_RANGE not in back
        assert answered.mean() > 0.95 * (1 if given else fit.invert(at.mean).unique.mean())
        assert np.abs(readings - at.mean).max() <= errors[0]
        assert np.abs(inputs - x)[answered].max() <= errors[1]
        assert (np.abs(readings - at.mean) < share * at.std).all()


@pytest.fixture(scope="module")
def prior():
    return learn(families.pyrometer, 12)


def test_a_hundred_records_follow_their_calibrations(prior, tmp_path):
    units = islice(measured(families.pyrometer, np.random.default_rng(3)), 100)
    write_lot(tmp_path, [(x, y) for _, x, y in units])
    odd = fewpoint.fit_fleet(
        tmp_path / "lot.csv", out := tmp_path / "out", prior=prior, workers=2
    ).odd
    fewpoint.save(prior, tmp_path / "prior.json")
    device = Firmware(fewpoint.load(tmp_path / "prior.json"), tmp_path)
    with open(out / "coefficients.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 100
    x = np.append(np.random.default_rng(4).uniform(*prior.range, 2000), prior.range)
    for row in rows:
        record, fit = (
            out / f"units/{row['unit']}.bin",
            fewpoint.load(out / f"units/{row['unit']}.json"),
        )
        assert record.read_bytes().hex() == row["record"]
        device.assert_follows(
            record.read_bytes(), fit, x, share=np.inf if row["unit"] in odd else 0.1
        )
    call = [
        "export",
        out / "units/u00099.json",
        "--product",
        tmp_path / "prior.json",
        "-o",
        tmp_path / "a.bin",
    ]
    for _ in range(2):
        assert not CliRunner().invoke(main, list(map(str, call))).exit_code
    device.assert_follows((tmp_path / "a.bin").read_bytes(), fit, x)


def test_a_record_that_is_damaged_short_or_anothers_is_refused(prior, tmp_path):
    device, fit = Firmware(prior, tmp_path), fewpoint.calibrate([], [], prior=prior)
    record = fewpoint.export(fit, tmp_path / "a.bin", product=prior).content
    assert device.load(record) and not device.load(record[:-1])
    for bit in range(8 * len(record)):
        flipped = bytearray(record)
        flipped[bit // 8] ^= 1 << bit % 8
        assert not device.load(flipped)
    other = learn(families.pyrometer, 11)
    assert not device.load(
        fewpoint.export(fit, tmp_path / "b.bin", product=other).content + bytes(99)
    )
    assert device([2 * prior.range[1], np.nan])[1].tolist() == [OUT_OF_RANGE] * 2


def test_units_of_a_formula_share_a_header_and_a_turn_is_ambiguous(tmp_path):
    rng, x = np.random.default_rng(5), np.linspace(0, 10, 20)
    curves = (rng.normal(3, 0.1) * np.exp(rng.normal(0.2, 0.005) * x) for _ in range(15))
    units = [fewpoint.calibrate(x, rng.normal(y, 0.01), "a*exp(b*x)") for y in curves]
    device = Firmware(prior := fewpoint.Prior.learn(units[:10]), tmp_path)
    for fit in units[10:]:
        record = fewpoint.export(fit, tmp_path / "a.bin", product=prior).content
        device.assert_follows(record, fit, rng.uniform(0, 10, 2000))
    turning = fewpoint.calibrate(x, rng.normal((x - 3) ** 2, 0.01), "poly:2")
    assert device.load(fewpoint.export(turning, tmp_path / "a.bin", product=prior).content)
    inputs, status = device([4, 25], back=True)
    assert status.tolist() == [AMBIGUOUS, OK] and inputs[1] == pytest.approx(8, abs=0.02)


def test_one_unit_and_its_formula_give_the_header_and_a_lot_its_records(tmp_path):
    rng, celsius = np.random.default_rng(7), np.linspace(-20, 100, 8)
    coldness = 1 / (celsius + 273.15) - 1 / 298.15
    truth = rng.normal([1e4, 3950], [300, 40], (20, 2))
    write_lot(
        tmp_path,
        [(celsius, r25 * np.exp(b * coldness) * rng.normal(1, 1e-3, 8)) for r25, b in truth],
    )
    first, out = tmp_path / "first.json", tmp_path / "out"
    for call in (
        ["fit", tmp_path / "lot/u00000.csv", "--model", "beta", "-o", first],
        ["fleet", tmp_path / "lot", "--model", "beta", "--product", first, "-o", out],
    ):
        assert not CliRunner().invoke(main, list(map(str, call))).exit_code
    device = Firmware(None, tmp_path, fewpoint.load(first))
    with open(out / "parameters.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for row, (r25, beta) in zip(rows, truth, strict=True):
        assert [float(row["R25"]), float(row["beta"])] == pytest.approx([r25, beta], rel=2e-3)
        record = (path := out / f"units/{row['unit']}.bin").read_bytes()
        assert len(record) <= 48
        fit = fewpoint.load(path.with_suffix(".json"))
        device.assert_follows(record, fit, rng.uniform(-20, 100, 2000), share=0.2)
    with pytest.raises(fewpoint.InputError, match="fitted with a formula"):
        fewpoint.export(
            plain := fewpoint.calibrate(celsius, coldness), tmp_path / "a.h", product=plain
        )


def test_a_product_with_a_condition(tmp_path):
    rng = np.random.default_rng(6)
    x, t = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 10, 7), np.linspace(-20, 80, 5)))

    def unit(**options):
        y = rng.normal(2, 0.03) * x * (1 + rng.normal(1e-3, 1e-4) * t) - 0.01 * x**2 + 1e-5 * t**2
        return fewpoint.calibrate(x, rng.normal(y, 0.005), conditions={"T": t}, **options)

    device = Firmware(prior := fewpoint.Prior.learn(unit() for _ in range(8)), tmp_path)
    for fit in (unit(prior=prior) for _ in range(5)):
        record = fewpoint.export(fit, tmp_path / "a.bin", product=prior).content
        device.assert_follows(
            record, fit, rng.uniform(0, 10, 3000), {"T": rng.uniform(-20, 80, 3000)}
        )
    assert device([5], {"T": [81]})[1] == OUT_OF_RANGE


def test_a_header_in_another_type_takes_only_the_records_made_for_it(tmp_path):
    x = np.linspace(0, 10, 12)
    unit = fewpoint.calibrate(x, np.random.default_rng(0).normal(x + x**2, 1e-7), "poly:2")
    firmware = Firmware(None, tmp_path, unit, "float")
    narrow, wide = (
        fewpoint.export(unit, tmp_path / "a.bin", precision, product=unit)
        for precision in ("float", None)
    )
    assert "Numbers are float" in " ".join(firmware.exported.statement)
    assert firmware.load(narrow.content) and not firmware.load(wide.content)
    assert narrow.reading_error > 1e-6 > wide.reading_error

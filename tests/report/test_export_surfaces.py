"""Exports that take conditions, against Python over the whole box."""

import csv
import ctypes
import subprocess
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
import pytest
from devices import AMBIGUOUS, OK, OUT_OF_RANGE, STRICT, Compiled, InWasmtime, needs_gcc
from scipy.interpolate import RegularGridInterpolator

import fewpoint
from fewpoint.models.model import Model
from fewpoint.models.variable import Variable

pytestmark = needs_gcc

HARNESS = """
#include "unit.h"
const double errors[] = {UNIT_READING_WITH_ERROR, UNIT_INPUT_WITH_ERROR};
const char label[] = UNIT_CONDITION_1_NAME;
typedef __typeof__(UNIT_CONDITION_1_MIN) real;
void run(int back, int count, double *values, double *c, int *statuses) {
    for (int i = 0; i < count; i++) {
        real found = 0;
        statuses[i] = (int)(back ? unit_input_with : unit_reading_with)(
            (real)values[i], ARGUMENTS, &found);
        values[i] = (double)found;
    }
}
"""


class Header:
    def __init__(self, fit, folder, precision=None):
        self.exported = fewpoint.export(fit, folder / "unit.h", precision)
        arguments = ", ".join(f"(real)c[{n} * count + i]" for n in range(len(taken(fit))))
        (folder / "with.c").write_text(HARNESS.replace("ARGUMENTS", arguments))
        subprocess.run([*STRICT, "-O2", "with.c", "-o", "with.so"], cwd=folder, check=True)
        self.library = ctypes.CDLL(str(folder / "with.so"))
        self.errors = tuple((ctypes.c_double * 2).in_dll(self.library, "errors"))

    def __call__(self, values, given, back=False):
        values, statuses = np.array(values, dtype=float), np.zeros(len(values), dtype=np.intc)
        conditions = np.array(list(given.values()), dtype=float)
        self.library.run(back, len(values), values.ctypes, conditions.ctypes, statuses.ctypes)
        return values, statuses


class Guest(InWasmtime):
    def __init__(self, fit, folder):
        super().__init__(fit, folder)
        self.errors = self.call("reading-with-error"), self.call("input-with-error")

    def __call__(self, values, given, back=False):
        name = "input-with" if back else "reading-with"
        rows = np.column_stack([values, *given.values()]).astype(float).tolist()
        results = [self.call(name, value, conditions) for value, *conditions in rows]
        refusals = {"out-of-range": OUT_OF_RANGE, "ambiguous": AMBIGUOUS}
        found = [0 if result in refusals else result for result in results]
        return np.array(found), np.array([refusals.get(result, OK) for result in results])


def pressure(x, t):
    share, warmth = x / 1000, (t - 25) / 100
    return 1 + 0.8 * warmth + (20 - 2.4 * warmth + 0.45 * warmth**2) * share - 0.25 * share**2


def four(x, a, b, c, direction):
    return x * (1 + 0.1 * a) + 0.05 * b**2 + 0.02 * a * c + 0.05 * direction * x * (1 - x)


T, ONE, WAYS = {"T": (-40, 125)}, (0, 1), {"direction": (-1, 1)}
# The input's range, the conditions' ranges, the surface and the noise.
SENSORS = {
    "pressure": ((0, 1000), T, pressure, 0.004),
    "fivefold": ((0, 10), T, lambda x, t: np.sqrt(x + 1) * 5 ** ((t + 40) / 165), 0.003),
    "two": (ONE, T | {"rh": (20, 85)}, lambda x, t, h: np.exp(-x) * (1 + h / 200) + t / 900, 1e-3),
    "direction": (ONE, WAYS, lambda x, way: x + 0.1 * way * x * (1 - x), 1e-3),
    "four": (ONE, dict.fromkeys("abc", ONE) | WAYS, four, 1e-3),
    # From here on the formula itself is the model, which no sum of a few products equals.
    "knee moves": ((-200, 200), T, lambda x, t: np.tanh(x / (130 - t / 2)), 1e-3),
    "log axis": ((0.1, 1e4), T, lambda x, t: 20 * abs(x) ** -(0.45 + t / 1000), 0.02),
    "peak moves": ((0, 10), T, lambda x, t: np.exp(-((x - 3 - t / 30) ** 2) / 40), 1e-3),
    "peak enters": (ONE, T, lambda x, t: (x - t / 400) ** 2, 1e-4),
    "gain flips": (ONE, T, lambda x, t: x * t / 100, 1e-3),
    "coupled": (
        ONE,
        dict.fromkeys("abcd", ONE),
        lambda x, a, b, c, d: np.exp(x * (1 + a * b) - c * d),
        0.01,
    ),
    "exact": (ONE, T, lambda x, t: np.exp(x * (1 + t / 200)), 0),
    "clipped": (ONE, T, lambda x, t: np.minimum(x * (1 + t / 400), 0.9), 1e-4),
}
FITTED = list(SENSORS)[:5]
TURNING = ("peak moves", "peak enters", "gain flips", "clipped")


@dataclass(frozen=True)
class Formula(Model):
    formula: object
    variables: tuple

    def value(self, x, given, weights):
        levels = (given.get(c.name, np.mean(c.span)) for c in self.variables)
        return np.multiply.outer(self.formula(x, *levels), weights[0])

    @property
    def conditions(self):
        return self.variables


def scattered(variables, count, seed):
    """Many of the points lie on faces and corners."""
    rng = np.random.default_rng(seed)
    u = rng.uniform(-1.1, 1.1, (len(variables), count)).clip(-1, 1)
    x, *others = (
        v.denormalise(np.sign(own) if v.name == "direction" else own)
        for v, own in zip(variables, u, strict=True)
    )
    return x, {v.name: values for v, values in zip(variables[1:], others, strict=True)}


@cache
def fitted(name):
    span, ranges, surface, noise = SENSORS[name]
    conditions = tuple(Variable(ends, name=own) for own, ends in ranges.items())
    axis = Variable(span, log=name == "log axis")
    x, given = scattered([axis, *conditions], 90, 0)
    errors = np.random.default_rng(1).normal(0, noise, len(x))
    if name in FITTED:
        return fewpoint.calibrate(x, surface(x, *given.values()) + errors, conditions=given)
    line = fewpoint.calibrate(x, 1 + errors, "poly:1", resolution=0)
    model = Formula(surface, conditions)
    curve = replace(line.curve, input=axis, model=model, weights=[1], covariance_root=[[0]])
    return replace(line, model="formula", curve=curve)


def taken(fit):
    return [c for c in fit.curve.model.conditions if c.name != "time"]


def inputs_behind(fit, y, given):
    """How many there are for each reading."""
    along = [fit.curve.mean(0 * y + x, given) - y for x in fit.input.grid(150)]
    signs = np.sign(along)
    return (signs[:-1] * signs[1:] < 0).sum(axis=0) + (signs == 0).sum(axis=0)


def assert_follows(device, name, count):
    fit, said = fitted(name), " ".join(device.exported.statement)
    x, given = scattered([fit.input, *taken(fit)], count, 2)
    y = fit.curve.mean(x, given)
    (readings, forward), (inputs, status) = device(x, given), device(y, given, back=True)
    assert device.errors == (device.exported.reading_with_error, device.exported.input_with_error)
    assert (forward == OK).all() and OUT_OF_RANGE not in status
    off, off_back, answered = np.abs(readings - y), np.abs(inputs - x), status == OK
    assert off.max() <= device.errors[0] <= 10 * off.max() + 1e-12
    assert off_back[answered].max() <= device.errors[1]
    assert ("some readings are ambiguous" in said) == (name in TURNING)
    if name in TURNING:
        several = inputs_behind(fit, y, given) > 1
        assert not answered[several].any() and answered.sum() > 0.8 * (~several).sum()
    else:
        assert answered.all()
    assert ("NOT under a tenth" in said) == (name == "clipped")
    if name not in ("exact", "clipped"):
        tenth = fit.predict(x, given).std / 10
        assert (off < tenth).all()
        assert (off_back * np.abs(fit.curve.slope(x, given)) < tenth)[answered].all()


@pytest.mark.parametrize("name", SENSORS)
def test_compiled_c_keeps_its_stated_error_over_the_box(name, tmp_path):
    assert_follows(Header(fitted(name), tmp_path), name, 20_000)


@pytest.mark.parametrize("name", ["fivefold", "two", "direction", "peak moves", "gain flips"])
def test_the_component_keeps_its_stated_error_over_the_box(name, tmp_path):
    assert_follows(Guest(fitted(name), tmp_path), name, 400)


@pytest.mark.parametrize("name", ["pressure", "fivefold", "two", "four", "log axis", "peak enters"])
def test_the_table_keeps_its_stated_errors_over_the_box(name, tmp_path):
    fit, exported = fitted(name), fewpoint.export(fitted(name), tmp_path / "unit.csv")
    text = (tmp_path / "unit.csv").read_text().replace("ambiguous", "nan")
    rows = text.replace(",,\n", ",nan,nan\n").splitlines()[1:]
    *axes, readings, errors, errors_back = np.loadtxt(rows, delimiter=",").T
    *levels, xs = axes = [np.unique(axis) for axis in axes]
    x, given = scattered([fit.input, *taken(fit)], 3000, 2)
    blocks = RegularGridInterpolator(levels, readings.reshape([len(axis) for axis in axes]))
    curves, at = blocks(np.column_stack(list(given.values()))), fit.predict(x, given)
    row = np.searchsorted(xs[1:-1], x)
    off = np.abs([np.interp(own, xs, ys) for own, ys in zip(x, curves, strict=True)] - at.mean)
    assert (off <= errors[row]).all() and (off < at.std / 10).all()
    assert np.nanmax(errors) == exported.reading_with_error
    clear, usable = (
        np.isfinite(errors_back[row]),
        np.flatnonzero(np.isfinite(errors_back[: len(xs)])),
    )
    assert clear.mean() > 0.3 if name in TURNING else clear.all()
    assert name not in TURNING or (inputs_behind(fit, at.mean, given)[clear] == 1).all()
    usable = np.union1d(usable, usable + 1)
    for i in np.flatnonzero(clear):
        order = usable[np.argsort(curves[i, usable])]
        assert abs(np.interp(at.mean[i], curves[i, order], xs[order]) - x[i]) <= errors_back[row[i]]


def test_a_table_too_large_is_thinned_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr("fewpoint.report.export.grid.MOST_ROWS", 200)
    exported = fewpoint.export(fitted("fivefold"), tmp_path / "unit.csv")
    assert 100 < len(exported.content.splitlines()) - 1 <= 200
    assert "NOT under a tenth" in " ".join(exported.statement)


@pytest.mark.parametrize("build", [Header, Guest])
def test_what_is_outside_the_box_is_refused(build, tmp_path):
    device = build(fitted("fivefold"), tmp_path)
    for back in (False, True):
        statuses = device([3] * 5, {"T": [0, -40.01, 125.01, np.nan, np.inf]}, back)[1]
        assert statuses.tolist() == [OK] + [OUT_OF_RANGE] * 4
        assert (device([-0.01, 99, np.nan], {"T": [0] * 3}, back)[1] == OUT_OF_RANGE).all()
    # Which readings are in range depends on the conditions.
    statuses = device([2, 2, 9, 9], {"T": [-40, 125] * 2}, back=True)[1]
    assert statuses.tolist() == [OK, OUT_OF_RANGE, OUT_OF_RANGE, OK]
    (tmp_path / "other").mkdir()
    statuses = build(fitted("direction"), tmp_path / "other")([0.5] * 3, {"d": [1, -1, 0]})[1]
    assert statuses.tolist() == [OK, OK, OUT_OF_RANGE]


def test_a_slope_far_under_the_noise_is_no_way_back(tmp_path):
    fit = fitted("gain flips")
    model = Formula(lambda x, t: 1e-4 * x + t / 1000, fit.curve.model.conditions)
    fit = replace(fit, curve=replace(fit.curve, model=model))
    for device in (Header(fit, tmp_path), Guest(fit, tmp_path)):
        assert device([5e-5, 1], {"T": [0, 0]}, back=True)[1].tolist() == [AMBIGUOUS, OUT_OF_RANGE]
        assert "NO inverse" in device.exported.statement[1]


def test_the_component_lists_its_conditions_and_takes_no_other_number(tmp_path):
    device = Guest(fitted("two"), tmp_path)
    assert device.call("conditions") == [("T", -40, 125), ("rh", 20, 85)]
    before = device.call("reading-with", 0.5, [30.0, 30.0])
    for count in (0, 1, 3, 10_000):
        assert device.call("reading-with", 0.5, [30.0] * count) == "out-of-range"
    assert device.call("reading-with", 0.5, [30.0, 30.0]) == before


def test_time_is_no_argument_and_the_plain_functions_stay(tmp_path):
    x, given = scattered([Variable((0, 1000)), Variable(T["T"], name="T")], 60, 0)
    time = np.arange(60.0)
    y = np.random.default_rng(0).normal(pressure(x, given["T"]) + time / 500, 0.004)
    fit = fewpoint.calibrate(x, y, conditions={"time": time} | given)
    device, plain = Header(fit, tmp_path), Compiled(fit, tmp_path)
    assert np.abs(device(x, given)[0] - fit.predict(x, given).mean).max() <= device.errors[0]
    assert np.abs(plain(x)[0] - fit.predict(x).mean).max() <= plain.errors[0]
    assert any(
        line.startswith("There is no correction for time") for line in plain.exported.statement
    )


@pytest.mark.parametrize("name", ["*/ oops /*", "=1+1", '\n#error "x\\', "??/", "$x°", "int"])
def test_a_conditions_name_stays_text(name, tmp_path):
    fit = fitted("gain flips")
    model = Formula(lambda x, t: x + t, (Variable(ONE, name=name),))
    fit = replace(fit, curve=replace(fit.curve, model=model))
    label = ctypes.c_char.in_dll(Header(fit, tmp_path).library, "label")
    assert ctypes.string_at(ctypes.addressof(label)).decode() == name
    assert Guest(fit, tmp_path).call("conditions")[0][0] == name
    header = next(
        csv.reader(fewpoint.export(fit, tmp_path / "a.csv").content.decode().splitlines())
    )
    assert not header[0].startswith("=") and header[0].removeprefix("'").split() == name.split()


@pytest.mark.parametrize("device", [Header, Guest])
def test_a_clipped_surface_stays_within_a_tenth(device, tmp_path):
    fit = replace(whole := fitted("pressure"), curve=replace(whole.curve, rails=(-np.inf, 18.0)))
    run, (x, given) = device(fit, tmp_path), scattered([fit.input, *taken(fit)], 500, 2)
    at = fit.predict(x, given)
    off, (inputs, status) = np.abs(run(x, given)[0] - at.mean), run(at.mean, given, back=True)
    assert "NOT" not in " ".join(run.exported.statement)
    assert off.max() <= run.errors[0] and (off < at.std / 10).all()
    assert set(status[at.mean == 18]) == {AMBIGUOUS} and (status[at.mean < 17.98] == OK).all()
    assert np.abs(inputs - x)[status == OK].max() <= run.errors[1]

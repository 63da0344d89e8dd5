import csv
import ctypes
import io
import subprocess
import tempfile
from functools import cache
from itertools import product

import numpy as np
import pytest
from click.testing import CliRunner
from devices import AMBIGUOUS, OK, OUT_OF_RANGE, STRICT, Compiled, InWasmtime, needs_gcc
from hypothesis import given
from hypothesis import strategies as st

import fewpoint
from fewpoint.cli import main
from fewpoint.files.results.records import Record, record_of
from fewpoint.models.model import Exponential
from fewpoint.report.export import FORMATS

pytestmark = needs_gcc


def render(record, kind, name="sensor"):
    with tempfile.TemporaryDirectory() as folder:
        return fewpoint.export(record, f"{folder}/{name}.{kind}").content


def kinked(x):
    return np.column_stack([x, np.abs(x - 3.3337)])


# The inputs, the curve, the noise and the model.
SENSORS = {
    "line": (np.linspace(0, 5, 12), lambda x: 3 + 2 * x, 0.1, "poly:1"),
    "thermistor": (
        np.linspace(-20, 90, 40),
        lambda x: 1e4 * np.exp(3900 / (x + 273) - 13),
        2,
        None,
    ),
    "log axis": (np.geomspace(0.01, 1e4, 40), lambda x: 5 - np.log10(x), 1e-3, None),
    "dead zone": (np.linspace(0, 10, 40), lambda x: np.maximum(x - 4, 0), 0.01, None),
    "kink": (np.linspace(0, 10, 30), lambda x: x + 0.6 * np.abs(x - 3.3337), 1e-4, kinked),
    "turns": (np.linspace(-2.5, 2.5, 30), lambda x: x**3 - 3 * x, 0.01, "poly:3"),
    "sharp turn": (np.linspace(0, 10, 50), lambda x: np.abs(x - 3), 0, None),
    "saturates": (np.linspace(0, 10, 50), lambda x: np.tanh(2 * x - 10), 1e-3, None),
    "counter": (np.linspace(0, 10, 20), lambda x: 1e7 + 1e6 * x + x**2, 1e-3, "poly:2"),
    "levels off": (np.linspace(0, 1, 9), lambda x: 1 + x**2, 0, "poly:2"),
    "exact": (np.linspace(1, 3, 40), np.exp, 0, "poly:16"),
    "oscillator": (np.linspace(-40, 85, 30), lambda x: 1e7 + 2 * x + 1e-4 * x**3, 1, "poly:3"),
    "tiny": (np.linspace(0, 1e-12, 20), lambda x: 1e-20 * np.exp(1e12 * x), 1e-24, None),
}


@cache
def fitted(name):
    x, curve, noise, model = SENSORS[name]
    return fewpoint.calibrate(
        x, curve(x) + np.random.default_rng(1).normal(0, noise, len(x)), model, resolution=0
    )


def assert_follows(device, fit, count, within_a_tenth=True):
    x = fit.input.denormalise(np.append(np.random.default_rng(2).uniform(-1, 1, count), [-1, 1]))
    at = fit.predict(x)
    back = fit.invert(at.mean)
    (readings, forward_status), (inputs, status) = device(x), device(at.mean, back=True)
    assert device.errors == (device.exported.reading_error, device.exported.input_error)
    assert (forward_status == OK).all()
    assert (status[~back.unique] == AMBIGUOUS).all()
    assert OUT_OF_RANGE not in status
    answered = status == OK
    assert answered.sum() >= 0.99 * back.unique.sum()
    off, off_back = np.abs(readings - at.mean), np.abs(inputs - x)[answered]
    assert off.max() <= device.errors[0]
    assert off_back.max(initial=0) <= device.errors[1]
    if within_a_tenth:
        assert (off < at.std / 10).all()
        assert (
            off_back < (back.upper - back.value)[answered] / fit.coverage_factor()[0] / 10
        ).all()
    return off.max(), off_back.max(initial=0)


@pytest.mark.parametrize(
    ("name", "precision"),
    [*product(SENSORS, [None, "double"]), ("oscillator", "float"), ("counter", "float")],
)
def test_compiled_c_keeps_its_stated_error(name, precision, tmp_path):
    device = Compiled(fitted(name), tmp_path, precision)
    needs_double = name in ("oscillator", "counter")
    coarse = needs_double and precision == "float"
    assert_follows(device, fitted(name), 20_000, SENSORS[name][2] and not coarse)
    assert ("NOT under a tenth" in " ".join(device.exported.statement)) == coarse
    assert device.width == (8 if precision == "double" or needs_double != coarse else 4)


@pytest.mark.parametrize("name", ["line", "log axis", "turns", "exact", "oscillator"])
def test_the_component_keeps_its_stated_error(name, tmp_path):
    assert_follows(InWasmtime(fitted(name), tmp_path), fitted(name), 300, SENSORS[name][2])


@pytest.mark.parametrize("name", SENSORS)
def test_the_table_keeps_its_stated_errors(name, tmp_path):
    fit, exported = fitted(name), fewpoint.export(fitted(name), tmp_path / "unit.csv")
    xs, ys, errors, errors_back = np.genfromtxt(tmp_path / "unit.csv", delimiter=",")[1:].T
    x = fit.input.denormalise(np.random.default_rng(2).uniform(-1, 1, 20_000))
    at, row = fit.predict(x), np.searchsorted(xs[1:-1], x)
    off = np.abs(np.interp(x, xs, ys) - at.mean)
    assert (off <= errors[row]).all()
    assert np.nanmax(errors) == exported.reading_error
    assert (off < at.std / 10).all() or not SENSORS[name][2]
    clear = np.isfinite(errors_back[row])
    unique = fit.invert(at.mean).unique
    assert unique[clear].all()
    assert clear.sum() >= 0.98 * unique.sum()
    usable = np.flatnonzero(np.isfinite(errors_back))
    usable = np.union1d(usable, usable + 1)
    usable = usable[np.argsort(ys[usable])]
    off_back = np.abs(np.interp(at.mean[clear], ys[usable], xs[usable]) - x[clear])
    assert (off_back <= errors_back[row[clear]]).all()
    assert np.nanmax(errors_back) == exported.input_error


@given(
    st.lists(st.floats(-1, 1), min_size=1, max_size=5),
    st.sampled_from([0, 1, -300, 3e6]),
    st.sampled_from([0, -7, 1e5]),
    st.sampled_from([0, 1e-6, 1e-2]),
)
def test_any_polynomial_keeps_its_stated_error(tmp_path_factory, powers, centre, offset, noise):
    t = np.linspace(-1, 1, 15)
    y = np.polyval([*powers, 0.7, offset], t) + np.random.default_rng(3).normal(0, noise, len(t))
    fit = fewpoint.calibrate(centre + 10 * t, y, f"poly:{len(powers) + 1}")
    flags = ["-O2", "-march=native", "-ffp-contract=fast"]
    assert_follows(Compiled(fit, tmp_path_factory.mktemp("c"), flags=flags), fit, 5000, noise)


def test_a_cubic_keeps_its_digits(tmp_path):
    x = np.linspace(0, 4095, 12)
    fit = fewpoint.calibrate(x, 0.5 + 2e-4 * x + 3e-8 * x**2 + 4e-12 * x**3, "poly:3")
    for device in (Compiled(fit, tmp_path), InWasmtime(fit, tmp_path)):
        assert device([4095])[0] == pytest.approx(2.096747, abs=5e-7)
        assert "1 polynomial of degree 3" in device.exported.statement[0]


@pytest.mark.parametrize("model", ["poly:3", None])
def test_a_range_far_from_zero_loses_only_floats_step(tmp_path, model):
    def curve(t):
        return t + 0.5 * t**2 + 0.2 * t**3

    t, fine = np.linspace(-1, 1, 21), np.linspace(-1, 1, 30_011)
    device = Compiled(fewpoint.calibrate(3e6 + 1e4 * t, curve(t), model, resolution=0), tmp_path)
    one_step = np.spacing(np.float32(3e6)) / 1e4 * 2.6  # at the steepest slope
    assert device.width == 4
    assert np.abs(device(3e6 + 1e4 * fine)[0] - curve(fine)).max() <= device.errors[0] <= one_step


def test_type_k(reference_data, tmp_path):
    celsius, emf = np.loadtxt(reference_data / "its90_type_k.csv", delimiter=",", skiprows=1).T
    fit = fewpoint.calibrate(celsius, emf)
    device = Compiled(fit, tmp_path)
    assert device.width == 4
    assert (np.array(assert_follows(device, fit, 50_000)) > 0.8 * np.array(device.errors)).all()
    assert np.abs(device(celsius)[0] - emf).max() < 0.0015  # the table has steps of 0.001


@pytest.mark.parametrize("build", [Compiled, InWasmtime])
def test_what_cannot_be_answered_is_signalled(build, tmp_path):
    x = np.linspace(0, 5, 11)
    device = build(fewpoint.calibrate(x, 4 * x - x**2, "poly:2", resolution=0), tmp_path)
    assert (device([-0.001, 5.001, np.nan, np.inf])[1] == OUT_OF_RANGE).all()
    inputs, statuses = device([-2.25, 3, 4.001, -5.001, np.nan], back=True)
    assert statuses.tolist() == [OK, AMBIGUOUS, OUT_OF_RANGE, OUT_OF_RANGE, OUT_OF_RANGE]
    assert inputs[0] == pytest.approx(4.5)


@pytest.mark.parametrize("build", [Compiled, InWasmtime])
@pytest.mark.parametrize("level", [0, 0.1])
def test_a_flat_curve_has_no_way_back(build, level, tmp_path):
    fit = fewpoint.calibrate(range(6), [level] * 6)
    device = build(fit, tmp_path)
    assert device([2.5])[0] == pytest.approx(level)
    assert device([level, 1], back=True)[1].tolist() == [AMBIGUOUS, OUT_OF_RANGE]
    assert "NO inverse" in device.exported.statement[1]
    assert b"ambiguous" in render(Record(fit), "csv")


def test_the_form_is_no_larger_than_it_must_be(tmp_path):
    assert (
        "1 polynomial of degree 1" in fewpoint.export(fitted("line"), tmp_path / "a.h").statement[0]
    )
    assert len(render(Record(fitted("line")), "csv").splitlines()) == 3
    # Chords of x² err by a quarter of their width squared, which fixes the fewest rows.
    x = np.linspace(1, 2, 200)
    fit = fewpoint.calibrate(x, x**2 + np.random.default_rng(0).normal(0, 1e-3, 200), "poly:2")
    fewest = 1 + np.ceil(1 / np.sqrt(4 * fit.predict(x).std.max() / 10))
    assert fewest <= len(render(Record(fit), "csv").splitlines()) - 1 <= 1.1 * fewest


def test_conditions_and_a_missed_goal_are_stated(tmp_path):
    rng = np.random.default_rng(0)
    x, heat = rng.uniform(0, 10, 40), rng.uniform(10, 40, 40)
    y = np.sqrt(x + 1) + 0.02 * heat + rng.normal(0, 0.001, 40)
    fit = fewpoint.calibrate(x, y, conditions={"heat": heat})
    device = Compiled(fit, tmp_path)
    assert_follows(device, fit, 1000)
    assert device.errors[0] < 0.001  # the spread that heat causes excuses no error
    assert "no correction for heat" in (tmp_path / "unit.h").read_text()
    session = fewpoint.Session((0, 10), goal=1e-6)
    for pair in zip(x, y, strict=True):
        session.add_measurement(*pair)
    assert b"NOT met its goal" in render(record_of(session), "h")


def test_the_noise_floor_is_no_missed_goal_where_it_was_asked_for():
    session, x = fewpoint.Session((0, 10), "max"), np.linspace(0, 10, 200)
    for pair in zip(x, np.random.default_rng(0).normal(x, 0.01), strict=True):
        session.add_measurement(*pair)
    assert session.next_iteration().outcome == "noise_floor_hit"
    assert b"NOT met" not in render(record_of(session), "h")


NAMES = [
    "<script>",
    "*/ oops /*",
    "#eval",
    "=1+1",
    '\n#error "x\\',
    "??/",
    "\t@A1,=2;+3",
    "-$x\u202e°",
]


@pytest.mark.parametrize("name", NAMES)
def test_names_stay_text(name, tmp_path):
    record = Record(fitted("line").labelled((name, name), (name, name)))
    device = Compiled(record, tmp_path)
    label = ctypes.c_char.in_dll(device.library, "label")
    assert ctypes.string_at(ctypes.addressof(label)).decode() == f"{name}|{name}"
    assert InWasmtime(record, tmp_path)([1])[0] == pytest.approx(device([1])[0])
    table = render(record.labelled(units=("", "")), "csv").decode()
    header, *rows = csv.reader(io.StringIO(table))
    assert (len(header), len(rows)) == (4, 2)
    assert not header[0].startswith(tuple("=+-@\t\r\n"))
    assert header[0].removeprefix("'").split() == name.split()
    source = render(record, "h", name[:50].replace("/", " ").replace("\0", " "))
    subprocess.run([*STRICT, "-fsyntax-only", "-xc", "-"], input=source, check=True)


@pytest.mark.parametrize("kind", FORMATS)
def test_the_command_replaces_an_export_but_nothing_else(kind, tmp_path):
    fewpoint.save(fitted("line"), saved := str(tmp_path / "cal.json"))
    output = tmp_path / f"sensor.{kind}"
    for _ in range(2):
        result = CliRunner().invoke(main, ["export", saved, "-o", str(output)])
        assert result.exit_code == 0
        assert "an error of at most" in result.output
    assert output.read_bytes() == render(Record(fitted("line")), kind)
    result = CliRunner().invoke(main, ["export", saved, "-o", str(output), "--double"])
    assert "Numbers are double" in result.output
    output.write_text("x,y\n1,2\n")
    result = CliRunner().invoke(main, ["export", saved, "-o", str(output)])
    assert (result.exit_code, output.read_text()) == (2, "x,y\n1,2\n")


def test_bad_requests_are_refused(tmp_path):
    narrow = fewpoint.calibrate(1e9 + np.arange(6), [3.1, 4.9, 7, 9, 10.9, 13.1], "poly:1")
    for arguments, problem in [
        ((narrow, tmp_path / "a.txt"), r"\.h, \.csv, \.wasm"),
        ((narrow, tmp_path / "a.wasm", "float"), "takes double"),
        ((narrow, tmp_path / "a.h", "float"), "Use double"),
        ((narrow, tmp_path / "no" / "a.h"), "cannot be written"),
        (("cal.json", tmp_path / "a.h"), "Give a calibration"),
    ]:
        with pytest.raises(fewpoint.InputError, match=problem):
            fewpoint.export(*arguments)
    assert_follows(Compiled(narrow, tmp_path), narrow, 1000)


def test_formulas_logs_of_readings_and_blanks_keep_their_stated_errors(tmp_path):
    rng, x = np.random.default_rng(1), np.linspace(0, 10, 30)
    doses = np.repeat([0, *np.geomspace(0.01, 1000, 11)], 2)
    formula = fewpoint.calibrate(x, rng.normal(3 * np.exp(0.2 * x), 0.01), "a*exp(b*x)")
    steep = fewpoint.calibrate(x, np.exp(x + 0.02 * x**2) * rng.normal(1, 0.002, 30))
    blank = fewpoint.calibrate(doses, rng.normal(np.log(doses + 0.02), 0.01))
    assert isinstance(steep.curve.model, Exponential) and blank.input.shift
    for number, fit in enumerate((formula, steep, blank)):
        (folder := tmp_path / str(number)).mkdir()
        assert_follows(Compiled(fit, folder), fit, 5000)
        assert_follows(InWasmtime(fit, folder), fit, 100)

"""Formulas, exact fits, wraps and a chemist's figures, on the tables that people really have."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint import InputError, calibrate
from fewpoint.cli import main

NTC = [25, 70, 115, 160, 205, 250], [100000, 16940, 4122, 1307, 505.6, 227.9]
# The worked example of DIN 32645.
DIN = np.arange(1, 11) / 20, [3060, 3522, 3707, 4280, 5058, 5510, 5703, 6205, 7156, 7178]
ADDED = np.arange(0, 35, 5), [0.32, 0.41, 0.52, 0.60, 0.70, 0.77, 0.89]


def run(*arguments):
    result = CliRunner().invoke(main, [str(a) for a in arguments])
    assert result.exit_code == 0, result.output
    return result.output


def table(folder, x, y, header="x,y"):
    path = folder / "table.csv"
    path.write_text("\n".join([header, *(f"{a},{b}" for a, b in zip(x, y, strict=True))]))
    return path


def test_two_points_give_a_line_that_says_it_is_unchecked():
    fit = calibrate([0, 500], [-250400, 302600], "poly:1")
    assert fit.coefficients == pytest.approx([-250400, 1106])
    assert "exact fit" in fit.finding
    stated = calibrate([0, 500], [-250400, 302600], "poly:1", y_std=40)
    assert stated.coefficient_std == pytest.approx([40, 40 * 2**0.5 / 500])


def test_one_point_gives_a_line_through_zero():
    assert calibrate([4], [10], "proportional").invert(5).value == pytest.approx(2)


def test_three_points_give_steinhart_hart():
    found = calibrate([25, 150, 240], [100000, 1655, 269], "thermistor").parameters
    assert found == pytest.approx({"A": 7.22378e-4, "B": 2.16302e-4, "C": 9.26410e-8}, rel=1e-5)


@pytest.mark.parametrize(("model", "within"), [("thermistor", 0.2), (None, 5)])
def test_six_points_of_a_thermistor(model, within):
    found = calibrate(*NTC, model).invert(550)
    assert 200.67 - within < found.lower < found.value < found.upper < 200.67 + within


def test_four_points_of_a_pt100():
    fit = calibrate([0, 100, 200, 300], [100.0193, 138.5375, 175.8947, 212.0930], "rtd")
    assert fit.parameters["R0"] == pytest.approx(100.020, abs=1e-3)
    assert fit.parameters == pytest.approx({"R0": 100.02, "A": 3.909e-3, "B": -5.80e-7}, rel=2e-3)
    assert all(fit.parameter_std.values())


def test_rising_readings_give_a_rising_curve():
    fit = calibrate([0, 10, 140, 500, 5000], [0, 0.08, 0.32, 0.68, 0.92])
    assert fit.turning_points == ()
    assert 10 < fit.invert(0.2).value < 140


@pytest.mark.parametrize("seed", range(12))
def test_any_few_rising_readings_can_be_read_back(seed):
    rng = np.random.default_rng(seed)
    x, y = np.cumsum(rng.exponential(size=(2, 4 + seed % 5)), axis=1)
    assert calibrate(x, y).turning_points == ()


def test_monotonic_can_be_stated_and_is_refused_where_plainly_false():
    x, noise = np.linspace(0, 10, 40), np.random.default_rng(0).normal(0, 0.05, 40)
    assert calibrate(x, np.tanh(2 * (x - 5)) + noise, monotonic=True).turning_points == ()
    with pytest.raises(InputError, match="change direction"):
        calibrate(x, np.sin(x / 2) + noise, monotonic=True)


def test_an_angle_wraps(tmp_path):
    x = np.arange(0, 360, 15)
    path, saved = table(tmp_path, x, (x + 123) % 360), tmp_path / "angle.json"
    assert "--period 360" in run("fit", path)
    run("fit", path, "--period", 360, "-o", saved)
    fit = fewpoint.load(saved)
    assert fit.invert([200, 100, 122.5]).value == pytest.approx([77, 337, 359.5], abs=0.05)
    assert fit.predict([300, -60, 660]).mean == pytest.approx([63] * 3, abs=0.05)
    assert fit.invert([359, 1], mean=True).value == pytest.approx(237, abs=0.05)
    assert fewpoint.check(fit, [237, 100], [359.9, 223]).holds


def test_a_curve_over_a_whole_turn_closes():
    x = np.arange(0, 360, 20.0)
    y = np.cos(np.radians(x - 40)) + np.random.default_rng(1).normal(0, 0.02, len(x))
    fit = calibrate(x, y, x_period=360)
    assert fit.predict(0).mean == pytest.approx(fit.predict(360).mean, abs=1e-3)


@pytest.mark.parametrize("options", [{}, {"model": "poly:1", "weights": "1/x²"}])
def test_noise_in_proportion_over_three_decades(options):
    x, at, inside, widths = np.array([1, 2, 5, 10, 50, 100, 500, 1000]), np.array([1.5, 75]), [], []
    for rng in map(np.random.default_rng, range(60)):
        fit = calibrate(x, 7 * x * rng.normal(1, 0.03, 8), **options)
        found = fit.invert(7 * at * rng.normal(1, 0.03, (20, 2)))
        inside.append((found.lower < at) & (at < found.upper))
        widths.append((found.upper - found.lower)[0] / 2 / at)
    assert (np.mean(inside, axis=(0, 1)) > 0.92).all()
    assert (np.median(widths, axis=0) < 0.11).all()


def test_weights_agree_with_numpy():
    x, y = np.array(DIN[0]), np.array(DIN[1])
    values, covariance = np.polyfit(x, y, 1, w=1 / np.sqrt(x), cov=True)
    fit = calibrate(x, y, "poly:1", weights="1/x")
    assert fit.coefficients == pytest.approx(values[::-1])
    assert fit.coefficient_covariance == pytest.approx(covariance[::-1, ::-1])


def test_limits_are_those_of_din_32645(tmp_path):
    run("fit", table(tmp_path, *DIN), "--model", "poly:1", "-o", saved := tmp_path / "din.json")
    found = json.loads(run("assay", saved, "--alpha", 0.01, "--json"))
    assert list(found["limits"].values()) == pytest.approx([0.0698, 0.1396, 0.212], rel=2e-3)
    assert found["r_squared"] == pytest.approx(np.corrcoef(*DIN)[0, 1] ** 2)
    assert "recovery" in run("assay", saved)


def test_standard_addition():
    found = fewpoint.standard_addition(calibrate(*ADDED, "poly:1"))
    assert (found.value, found.std) == pytest.approx((17.26, 0.75), abs=0.005)


def test_a_tare_shares_the_offsets_error():
    fit = calibrate(*DIN, "poly:1")
    slope, noise = fit.coefficients[1], fit.residual_std
    net = fit.invert(6000, tare=4000)
    assert net.value == pytest.approx(2000 / slope)
    assert net.std == pytest.approx(
        np.hypot(2**0.5 * noise, net.value * fit.coefficient_std[1]) / slope
    )


def test_a_typed_formula_goes_from_table_to_certificate(tmp_path):
    x = np.linspace(0, 5, 12)
    y = 3 * np.exp(-0.7 * x) + 0.5 + np.random.default_rng(0).normal(0, 0.004, 12)
    options = ["--model", "a*exp(-b*x) + c", "--fixed", "c=0.5", "--bounds", "b=0:"]
    saved = tmp_path / "decay.json"
    shown = json.loads(run("fit", table(tmp_path, x, y), *options, "-o", saved, "--json"))
    assert shown["parameters"] == pytest.approx({"a": 3, "b": 0.7, "c": 0.5}, rel=0.01)
    assert fewpoint.load(saved).parameter_std == shown["parameter_std"]
    run("certificate", saved, "-o", page := tmp_path / "decay.html")
    assert "a*exp(-b*x) + c" in page.read_text()
    run("export", saved, "-o", tmp_path / "decay.h")


def test_a_python_function_is_loaded_by_name(tmp_path):
    def gain(x, T, a, b):
        return a * x * (1 + b * T)

    x, t = np.tile([1.0, 2, 3], 3), np.repeat([0.0, 20, 40], 3)
    fit = calibrate(x, gain(x, t, 2, 0.01) + 1e-4 * np.sin(x * t), gain, conditions={"T": t})
    fewpoint.save(fit, path := tmp_path / "gain.json")
    with pytest.raises(InputError, match=r"functions=\[gain\]"):
        fewpoint.load(path)
    loaded = fewpoint.load(path, functions=[gain])
    assert loaded.invert(5.2, {"T": 30}).value == pytest.approx(2, abs=1e-3)


def test_a_wrong_formula_is_caught_and_its_band_holds():
    rng, x, at = np.random.default_rng(0), np.linspace(1, 10, 30), np.linspace(1, 10, 500)
    fit = calibrate(x, np.tanh(x / 4) + rng.normal(0, 0.002, 30), "power")
    band, new = fit.interval(at), np.tanh(at / 4) + rng.normal(0, 0.002, 500)
    assert fit.misfit
    assert np.mean((band.lower < new) & (new < band.upper)) > 0.93


def test_a_run_takes_a_formula():
    rng, session = np.random.default_rng(0), fewpoint.Session((0, 5), "±0.03", "a*exp(-b*x)")
    while (step := session.next_iteration()).recommendations:
        for x in (point.input_value for point in step.recommendations):
            session.add_measurement(x, 3 * np.exp(-0.7 * x) + rng.normal(0, 0.005))
    assert step.outcome == "precision_met"
    assert session.calibration.parameters == pytest.approx({"a": 3, "b": 0.7}, rel=0.01)


def test_a_polynomial_surface_has_plain_coefficients():
    x, t = (axis.ravel() for axis in np.meshgrid([10.0, 20, 40, 50], [-10.0, 20, 35, 60]))
    y = 1 + 2 * x + 0.1 * t - 0.02 * x * t + 1e-4 * x * t**2
    found = calibrate(x, y, "poly:1,2", conditions={"T": t}).parameters
    truth = {"x^0": 1, "x^1": 2, "x^0 T^1": 0.1, "x^1 T^1": -0.02, "x^0 T^2": 0, "x^1 T^2": 1e-4}
    assert found == pytest.approx(truth, abs=1e-9)


def test_standards_with_a_blank_hold_at_the_top():
    x, at, inside = np.array([0, 1, 2, 5, 10, 50, 100]), np.array([0.5, 10, 100]), []
    for rng in map(np.random.default_rng, range(60)):
        band = calibrate(x, rng.normal(3 + 100 * x, 1 + 2 * x).round(1)).interval(at)
        new = rng.normal(3 + 100 * at, 1 + 2 * at, (50, 3))
        inside.append((band.lower < new) & (new < band.upper))
    assert (np.mean(inside, axis=(0, 1)) > 0.88).all()


@pytest.mark.parametrize("seed", range(5))
def test_a_point_that_the_formula_explains_is_not_suspect(seed):
    t = np.array([-80, -40, 0, 50, 100, 200.0])
    ohms = 100 * (1 + 3.9083e-3 * t - 5.775e-7 * t**2 - 4.183e-12 * (t - 100) * t**3 * (t < 0))
    fit = calibrate(t, np.random.default_rng(seed).normal(ohms, 1e-3), "rtd", units=("°C", "Ω"))
    assert fit.wild == fit.suspects == ()


def test_a_reading_on_the_lower_rail_gives_no_single_input():
    x = np.arange(0, 101, 5.0)
    y = np.maximum(np.random.default_rng(0).normal(x - 14, 0.1), 0).round(2)
    assert calibrate(x, y).invert([0, 20]).unique.tolist() == [False, True]
    assert "look clipped" in calibrate(x, y, "poly:1").finding


def test_an_empty_pan_just_below_zero_is_a_sound_tare():
    fit = calibrate([0, 100, 200, 300], [0.01, 1.99, 4.02, 5.99], "poly:1")
    assert fit.invert(3.0, tare=0.0).in_range
    assert not fit.invert(3.0, tare=-1.0).in_range

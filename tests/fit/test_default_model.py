import os
import platform
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from fewpoint import calibrate
from fewpoint.models.sites import to_sites


def noisy(curve, rows, noise, seed=0, span=(0, 10)):
    x = np.linspace(*span, rows)
    return x, np.random.default_rng(seed).normal(curve(x), noise)


@pytest.mark.parametrize(
    ("curve", "words"),
    [
        (lambda x: 2 * x, "a straight line"),
        (lambda x: x**2, "a quadratic"),
        (lambda x: np.minimum(x, 7), "a corner near 7"),
        (lambda x: x + 0.3 * np.sin(2.3 * x), "a ripple"),
        (lambda x: x + 0.4 * np.exp(-(((x - 3) / 0.5) ** 2)), "a bump near 3"),
    ],
)
def test_it_finds_the_shape_and_says_so(curve, words):
    x, y = noisy(curve, 48, 0.01)
    fit = calibrate(x, y)
    assert words in fit.finding
    assert fit.predict(x[1:] - 0.1).mean == pytest.approx(curve(x[1:] - 0.1), abs=0.02)


def test_it_finds_noise_that_grows():
    x = np.linspace(0, 10, 150)
    fit = calibrate(*noisy(np.square, 150, 0.02 + 0.02 * x))
    assert fit.finding == "close to a quadratic; noise grows with the input"
    assert fit.predict([1, 9]).noise_std == pytest.approx([0.04, 0.2], rel=0.3)


@pytest.mark.parametrize(("rows", "row"), [(14, 5), (14, 13), (40, 0), (40, 22), (3000, 1700)])
@pytest.mark.parametrize("slip", [10, 0.1])
def test_a_slipped_decimal_point_neither_bends_the_curve_nor_raises_the_noise(rows, row, slip):
    x, y = noisy(lambda x: 2 + np.tanh(x / 5), rows, 0.003)
    clean = calibrate(np.delete(x, row), np.delete(y, row), range=(0, 10))
    y[row] *= slip
    fit = calibrate(x, y)
    assert fit.wild == (row,)
    assert fit.noise_std == pytest.approx(clean.noise_std, rel=0.25)
    assert (np.abs(fit.curve.mean(x) - clean.curve.mean(x)) < clean.predict(x).std).all()


def test_plain_least_squares_shows_a_wild_reading_but_keeps_it():
    x, y = noisy(lambda x: 1 + x, 20, 0.01)
    y[7] *= 10
    fit = calibrate(x, y, "poly:1")
    assert (fit.wild, fit.diagnostics.wild_kept) == ((7,), True)
    assert fit.coefficients == pytest.approx(np.polyfit(x, y, 1)[::-1])


@given(st.integers(0, 10_000))
def test_sites_keep_the_misfit_of_any_parabola(seed):
    rng = np.random.default_rng(seed)
    place = np.sort(rng.uniform(-1, 1, 900).round(rng.integers(1, 5)))
    reading, std = rng.normal(size=900), rng.uniform(0.5, 2, 900)
    sites, parabola = (
        to_sites(place, reading, np.zeros((900, 0)), std, 0),
        np.polynomial.Polynomial(rng.normal(size=3)),
    )
    reduced = np.sum((sites.reading - sites.weight * parabola(sites.u)) ** 2) + sites.scatter
    assert len(sites.u) <= 192
    assert reduced == pytest.approx(np.sum(((reading - parabola(place)) / std) ** 2))


def test_many_rows_sharpen_the_curve():
    x, y = noisy(np.sin, 100_000, 0.01)
    fit = calibrate(x, y)
    assert fit.noise_std == pytest.approx(0.01, rel=0.02)
    assert np.abs(fit.curve.mean(x) - np.sin(x)).max() < 5e-4


def test_inputs_in_ratios_get_a_log_axis():
    x = np.geomspace(1e-3, 1e3, 25)
    fit = calibrate(x, np.random.default_rng(0).normal(np.tanh(np.log(x) / 3), 0.005))
    assert fit.input.log
    assert fit.predict(2 * x[:-1]).mean == pytest.approx(np.tanh(np.log(2 * x[:-1]) / 3), abs=0.01)


def test_repeats_that_never_differ_do_not_hide_the_rounding():
    x = np.repeat(np.linspace(0, 10, 17), 3)
    fit = calibrate(x, np.round(7.3 * x))
    assert [fit.noise_std, fit.residual_std] == pytest.approx([12**-0.5] * 2, rel=0.35)
    assert (fit.rows, fit.misfit) == (51, False) and "count once" in fit.finding


def test_a_flickering_last_digit_does_not_hide_the_rounding_or_a_wild_reading():
    x = np.repeat(np.linspace(0, 10, 17), 4)
    y = np.round(np.random.default_rng(0).normal(7.3 * x, 0.1))
    y[21] *= 10
    fit = calibrate(x + np.random.default_rng(1).normal(0, 1e-4, len(x)), y)
    assert fit.wild == (21,) and not fit.misfit
    assert fit.noise_std == pytest.approx(np.hypot(12**-0.5, 0.1), rel=0.35)


def test_repeats_that_share_a_setting_error_do_not_bend_the_curve():
    levels, covered = np.linspace(0, 10, 18), []

    def sweep(rng):
        return np.repeat(rng.normal(2 * levels, 0.02), 8) + rng.normal(0, 0.01, 8 * 18)

    for seed in range(12):
        rng = np.random.default_rng(seed)
        band = calibrate(np.repeat(levels, 8), sweep(rng)).interval(np.repeat(levels, 8))
        later = np.array([sweep(rng) for _ in range(20)])
        covered.append(np.mean((band.lower <= later) & (later <= band.upper)))
    assert np.mean(covered) > 0.92


def test_slow_error_does_not_make_a_dense_log_look_certain():
    x, covered = np.linspace(0, 10, 1000), []
    for seed in range(8):
        white = np.random.default_rng(seed).normal(size=1500)
        fit = calibrate(x, x**2 + lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], white)[500:])
        at = fit.predict(x)
        covered.append(np.mean(np.abs(at.mean - x**2) < 2 * at.curve_std))
        assert fit.diagnostics.autocorrelation_time > 5
    assert np.mean(covered) > 0.85


@pytest.mark.parametrize(
    ("name", "certified"), [("hahn1", 0.081803852243), ("chwirut1", 3.361672132)]
)
def test_it_matches_nists_formula_without_being_given_it(reference_data, name, certified):
    x, y = np.loadtxt(reference_data / f"nist_{name}.csv", delimiter=",", skiprows=1).T
    fit = calibrate(x, y)
    assert fit.residual_std == pytest.approx(certified, rel=0.15)
    assert np.std(y - fit.predict(x).mean) == pytest.approx(certified, rel=0.15)


NOISE_OF_A_CELL = """
import fewpoint
y = [0.012, 2.009, 4.011, 6.004, 7.991, 9.981, 11.960, 13.945, 15.917, 17.891, 19.853]
print(fewpoint.calibrate(range(0, 101, 10), y).noise_std)
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="it asks for an older x86 processor")
def test_a_fit_does_not_depend_on_how_the_processor_rounds():
    own, older = (
        float(
            subprocess.check_output([sys.executable, "-c", NOISE_OF_A_CELL], env=os.environ | kind)
        )
        for kind in ({}, {"OPENBLAS_CORETYPE": "Nehalem"})
    )
    assert own == pytest.approx(older, rel=1e-5)


def test_five_set_points_find_a_saturation_that_has_no_straight_part():
    x, grid, rng = (
        np.tile(np.linspace(-1, 1, 5), 5),
        np.linspace(-1, 1, 41),
        np.random.default_rng(0),
    )
    errors = []
    for width in rng.uniform(0.4, 0.65, 10):
        y, truth = rng.normal(np.tanh(x / width), 0.002), np.tanh(grid / width)
        cubic = np.polyval(np.polyfit(x, y, 3), grid)
        errors.append(
            [np.abs(f - truth).max() for f in (calibrate(x, y).predict(grid).mean, cubic)]
        )
    ours, theirs = np.median(errors, axis=0)
    assert ours < theirs / 2

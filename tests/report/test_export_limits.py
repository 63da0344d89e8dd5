"""Exports at the limits of a curve: across a wrap, at a rail, and just beyond an end."""

import numpy as np
import pytest
from devices import AMBIGUOUS, JUST_BEYOND, OK, OUT_OF_RANGE, Compiled, InWasmtime, needs_gcc

import fewpoint

pytestmark = needs_gcc
DEVICES = pytest.mark.parametrize("device", [Compiled, InWasmtime])


def apart(a, b):
    return np.abs((a - b + 180) % 360 - 180)


def angles(x, gain=1):
    y = (
        gain * x
        + 100
        + 0.8 * np.sin(np.radians(x))
        + np.random.default_rng(0).normal(0, 0.05, len(x))
    )
    return fewpoint.calibrate(x, y % 360, period=360)


@DEVICES
def test_an_encoder_agrees_with_python_across_both_wraps(device, tmp_path):
    fit = angles(np.arange(0, 360, 10.0))
    run, seam = device(fit, tmp_path), np.linspace(-0.01, 0.01, 41)
    at = np.r_[
        np.linspace(-300, 700, 500), seam, fit.predict(0).mean + seam, fit.invert(0).value + seam
    ]
    (readings, forward), (inputs, back) = run(at), run(at, back=True)
    assert (forward == OK).all() and (back == OK).all()
    assert apart(readings, fit.predict(at).mean).max() <= run.errors[0] < 0.006
    assert apart(inputs, fit.invert(at).value).max() <= run.errors[1] < 0.006
    assert min(*readings, *inputs) >= 0 and max(*readings, *inputs) < 360
    assert "wraps around" in " ".join(run.exported.statement)


@DEVICES
def test_a_reading_that_comes_round_again_is_ambiguous(device, tmp_path):
    fit, y = angles(np.linspace(0, 100, 30), 5), np.arange(0.5, 360)
    run, back = device(fit, tmp_path), fit.invert(y)
    inputs, status = run(y, back=True)
    assert 100 < back.unique.sum() < 300
    assert (status == np.where(back.unique, OK, AMBIGUOUS)).all()
    assert np.abs(inputs - back.value)[back.unique].max() <= run.errors[1]


def test_a_table_runs_on_unbroken(tmp_path):
    for fit, whole in (
        (angles(np.arange(0, 360, 10.0)), 1),
        (angles(np.linspace(0, 100, 30), 5), 0),
    ):
        exported, x = fewpoint.export(fit, tmp_path / "unit.csv"), fit.input.grid(999)
        xs, ys, _, back = np.genfromtxt(tmp_path / "unit.csv", delimiter=",")[1:].T
        assert apart(np.interp(x, xs, ys), y := fit.predict(x).mean).max() <= exported.reading_error
        clear = np.isfinite(back[np.searchsorted(xs[1:-1], x)])
        assert fit.invert(y).unique[clear].all() and clear.all() == whole and clear.any()
        assert "The table does not wrap" in " ".join(exported.statement)


def test_a_scale_at_zero_load_has_a_value_for_every_reading(tmp_path):
    rng, x = np.random.default_rng(2), np.linspace(0, 100, 40)
    fit = fewpoint.calibrate(x, rng.normal(5 - 0.2 * x + 1e-4 * x**2, 0.01), "poly:2")
    y = fit.predict(0).mean + fit.noise_std * np.linspace(-3.5, 3.5, 50)
    run, guest, back = Compiled(fit, tmp_path), InWasmtime(fit, tmp_path), fit.invert(y)
    inputs, status = run(y, back=True)
    assert (status == np.where(back.in_range, OK, JUST_BEYOND)).all() and inputs.min() < 0
    assert inputs == pytest.approx(back.value, abs=0.005)
    values, beyond = np.transpose([guest.call("input-near", reading) for reading in y.tolist()])
    assert values == pytest.approx(back.value, abs=0.005) and (beyond == ~back.in_range).all()
    assert (
        run([5.1], back=True)[1] == OUT_OF_RANGE and guest.call("input-near", 5.1) == "out-of-range"
    )

"""A condition as a full input: in tables, in runs and in priors."""

import numpy as np
import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint import InputError, Session, calibrate
from fewpoint.cli import main
from fewpoint.files.results.records import Record
from fewpoint.fit.dataset import Dataset
from fewpoint.report.text import summary


def grid(x, t):
    return [axis.ravel() for axis in np.meshgrid(np.array(x, float), np.array(t, float))]


def noisy(values, std, seed=0):
    return values + np.random.default_rng(seed).normal(0, std, np.shape(values))


def finish(session, truth, noise, seed=0):
    rng = np.random.default_rng(seed)
    while (step := session.next_iteration()).recommendations:
        for at in step.recommendations:
            y = truth(at.input_value, at.conditions["T"]) + rng.normal(0, noise)
            session.add_measurement(at.input_value, y, conditions=at.conditions)
    return step


def held(fit, truth, noise, x, t):
    band, new = fit.interval(x, conditions={"T": t}), noisy(truth(x, t), noise, 99)
    return np.mean((band.lower < new) & (new < band.upper))


def hidden_cubic(x, t):
    return x + 0.05 * ((t - 42.5) / 82.5) ** 3


def pressure(p, t, gain=0.1):
    return gain * p * (1 - 0.002 * t + 5e-6 * t**2)


def test_a_run_finds_what_three_temperatures_hide():
    box, shares = grid(np.linspace(0, 10, 21), np.linspace(-40, 125, 21)), []
    for seed in range(6):
        session = Session((0, 10), 0.003, conditions={"T": (-40, 125)})
        assert finish(session, hidden_cubic, 0.001, seed).outcome == "precision_met"
        assert len({m.conditions["T"] for m in session.measurements}) >= 5
        shares.append(held(session.calibration, hidden_cubic, 0.001, *box))
    assert np.mean(shares) > 0.92


def test_a_pressure_sensor_meets_its_goal_and_both_figures_are_given():
    session = Session((0, 1000), "±0.5 kPa", units=("kPa", "mV"), conditions={"T": (-40, 125)})
    step = finish(session, pressure, 0.01)
    assert step.outcome == "precision_met"
    assert "with T supplied" in step.message
    assert float(step.message.split("Without T, it is ±")[1].split()[0]) > 50


def test_two_levels_leave_the_middle_uncertain():
    x, t = grid(np.linspace(0, 1, 11), [0, 50])
    fit = calibrate(x, y := noisy(x * np.exp(0.01 * t), 0.001), conditions={"T": t})
    band = fit.interval(1, conditions={"T": 25})
    assert band.lower < 1.284 < band.upper
    assert "only 2 levels" in " ".join(Record(fit, Dataset(x, y, conditions={"T": t})).notes)


def test_an_effect_that_turns_is_given_whole():
    x, t = grid(np.linspace(0, 1, 7), np.linspace(0, 50, 5))
    fit = calibrate(x, noisy(x + 2e-4 * (t - 25) ** 2, 0.001), conditions={"T": t})
    assert fit.effects[0].largest_change == pytest.approx(0.125, abs=0.003)


def test_the_inverse_under_a_fivefold_gain():
    x, t = grid(np.linspace(0, 10, 9), np.linspace(0, 40, 5))
    fit = calibrate(x, noisy(x * (1 + 0.1 * t), 0.002), conditions={"T": t})
    found = fit.invert([9, 45, 51], {"T": [0, 40, 40]})
    assert found.value == pytest.approx([9, 9, 10.2], abs=0.01)
    assert found.in_range.tolist() == [True, True, False]


def test_a_surface_that_turns_is_ambiguous_only_where_it_does():
    x, t = grid(np.linspace(0, 1, 9), np.linspace(0, 1, 5))
    fit = calibrate(x, noisy(x - t * x**2, 1e-4), conditions={"T": t})
    found = fit.invert([0.16, 0.16], {"T": [0, 1]})
    assert found.unique.tolist() == [True, False]
    assert found.solutions[1] == pytest.approx([0.2, 0.8], abs=0.002)


def test_a_run_asks_for_both_directions():
    rng, session = np.random.default_rng(0), Session((0, 10), 0.02, conditions={"direction": None})
    while (step := session.next_iteration()).recommendations:
        for at in step.recommendations:
            y = at.input_value - 0.04 * at.conditions["direction"] + rng.normal(0, 0.005)
            session.add_measurement(at.input_value, y, conditions=at.conditions)
    assert session.calibration.effects[0].change == pytest.approx(0.08, abs=0.01)


def test_what_was_not_tested_is_in_the_verdict():
    rng, named = np.random.default_rng(0), {"direction": None, "T": None}
    session = Session((0, 10), 0.02, conditions=named)

    def measure(x):
        session.add_measurement(x, rng.normal(x, 0.005), conditions={"direction": 1, "T": 20 + x})

    for x in np.linspace(0, 10, 25):
        measure(x)
    step = session.next_iteration()
    assert {at.conditions["direction"] for at in step.recommendations} == {-1}
    while (step := session.next_iteration()).recommendations:
        for at in step.recommendations:
            measure(at.input_value)
    assert "Hysteresis is untested" in step.message
    assert "T is untested: it changed together" in step.message
    assert "ready to use" not in step.message


def test_the_summary_quotes_coefficients_and_errors():
    x, t = grid(np.linspace(0, 100, 6), np.linspace(0, 80, 5))
    y = noisy(0.02 * t + x * (1 - 1e-3 * (t - 40)), 0.001)
    fit = calibrate(x, y, conditions={"T": t})
    effect = fit.effects[0]
    assert (effect.zero_coefficient, effect.span_coefficient) == pytest.approx((2e-4, -1e-3), 0.01)
    rows = dict(summary(Record(fit, Dataset(x, y, conditions={"T": t}))))
    assert "with T supplied" in rows["95% band"]
    assert rows["Largest error"].startswith("3.2 before")


def test_a_prior_of_surfaces_calibrates_a_unit_at_one_temperature(tmp_path):
    rng, (x, t) = np.random.default_rng(0), grid(np.linspace(0, 1000, 7), np.linspace(-40, 125, 5))
    lot = (noisy(pressure(x, t, rng.normal(0.1, 0.003)), 0.01, seed) for seed in range(12))
    learned = fewpoint.Prior.learn(calibrate(x, y, conditions={"T": t}) for y in lot)
    fewpoint.save(learned, path := tmp_path / "prior.json")
    prior, few, warm = fewpoint.load(path), np.array([0, 500, 1000.0]), np.full(3, 25)
    fit = calibrate(few, noisy(pressure(few, 25, 0.104), 0.01), prior=prior, conditions={"T": warm})
    fewpoint.save(fit, path := tmp_path / "unit.json")
    at = fewpoint.load(path).predict(x, {"T": t})
    assert np.abs(at.mean - pressure(x, t, 0.104)).max() < 0.05
    assert at.std.max() < 0.05
    with pytest.raises(InputError, match="depends on T"):
        calibrate(few, few / 10, prior=prior)
    plan = fewpoint.fixed_plan(prior, 3)
    assert len(plan.conditions["T"]) == 3
    assert plan.std < 0.03


def test_check_takes_the_conditions_column_unasked(tmp_path):
    def written(name, *columns):
        np.savetxt(tmp_path / name, np.c_[columns], delimiter=",", header="p,T,out", comments="")
        return str(tmp_path / name)

    x, t = grid(np.linspace(0, 1000, 6), np.linspace(-40, 125, 5))
    table, saved = written("a.csv", x, t, noisy(pressure(x, t), 0.01)), str(tmp_path / "a.json")
    CliRunner().invoke(main, ["fit", table, "--x=p", "--y=out", "--condition=T", "-o", saved])
    for shift, code in ((0, 0), (0.3, 3)):
        later = written("b.csv", x[9:15], t[9:15], pressure(x, t)[9:15] + shift)
        assert CliRunner().invoke(main, ["check", saved, later]).exit_code == code

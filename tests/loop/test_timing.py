"""Runs that are planned in seconds."""

import json
from itertools import groupby

import numpy as np
import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint import InputError, Move, Session, Timing
from fewpoint.bench.clock import Clock, TimedMove
from fewpoint.cli import main
from fewpoint.words import parse_duration

BATH = Timing(read=5, input=Move(settle=1200, travel=3600))
CHAMBER = Timing(0.5, Move(5, 20), {"T": Move(1800, 5400)})
SWEEP = 11 * (1200 + 5 * 5) + 3600


def bowed(x):
    return 1 + 0.05 * x + 1e-4 * x**2


def finish(session, curve=bowed, noise=0.01, visit=0.0, seed=0):
    """Returns the last step, and the seconds by a clock of its own."""
    rng, at, offset, seconds = np.random.default_rng(seed), None, 0, 0
    while (step := session.next_iteration()).recommendations:
        for x in (point.input_value for point in step.recommendations):
            if x != at:
                seconds += 1200 + (0 if at is None else 36 * abs(x - at))
                at, offset = x, rng.normal(0, visit)
            seconds += 5
            session.add_measurement(x, curve(x) + offset + rng.normal(0, noise))
    return step, seconds


def run(*arguments, code=0):
    result = CliRunner().invoke(main, [str(a) for a in arguments])
    assert result.exit_code == code, result.output
    return result.output


def test_the_opening_is_one_sweep_of_round_numbers_with_repeats():
    asked = [p.input_value for p in Session((0, 100), 0.05, timing=BATH).route()]
    assert asked == sorted(asked)
    assert all(x % 5 == 0 for x in asked)
    assert {len(list(same)) for _, same in groupby(asked)} == {8}


def test_a_run_beats_the_sweep_and_knows_its_time():
    step, seconds = finish(session := Session((0, 100), 0.05, timing=BATH))
    assert step.outcome == "precision_met"
    assert session.seconds() == pytest.approx(seconds)
    assert seconds < SWEEP / 1.2
    assert "set points" in step.message


def test_a_formula_and_a_prior_each_earn_a_shorter_run():
    rng, x = np.random.default_rng(0), np.linspace(0, 100, 20)
    units = (bowed(x) * rng.normal(1, 0.02) + rng.normal(0, 0.01, 20) for _ in range(15))
    prior = fewpoint.Prior.learn(fewpoint.calibrate(x, y) for y in units)
    plain, formula, informed = (
        finish(Session((0, 100), 0.05, timing=BATH, **known))[1]
        for known in ({}, {"model": "poly:2"}, {"prior": prior})
    )
    assert informed < formula < plain
    odd = Session((0, 100), 0.05, timing=BATH, prior=prior)
    finish(odd, lambda x: bowed(x) + 0.2 * np.sin(x / 20))
    assert odd.calibration.odd


@pytest.mark.parametrize("model", [None, "poly:2", "poly:1"])
def test_the_band_holds_the_error_of_a_visit_and_a_wrong_formula(model):
    x, held = np.linspace(0, 100, 200), []
    for seed in range(20):
        finish(session := Session((0, 100), 0.07, model, timing=BATH), visit=0.01, seed=seed)
        band = session.calibration.interval(x)
        new = bowed(x) + np.random.default_rng(seed).normal(0, 0.01 * 2**0.5, 200)
        held.append(np.mean((band.lower < new) & (new < band.upper)))
    assert np.mean(held) > 0.93


def test_a_goal_below_the_visits_error_ends_and_names_it():
    step, _ = finish(Session((0, 100), 0.015, timing=BATH), visit=0.04)
    assert step.outcome == "noise_floor_hit"
    assert "settle" in step.message


def test_a_stop_that_was_left_half_done_is_finished_first():
    session = Session((0, 100), 0.05, timing=BATH)
    for _ in range(3):
        session.add_measurement(0.02, 1.0)
    asked = [p.input_value for p in session.next_iteration().recommendations]
    assert asked[:6] == [0.02] * 5 + [asked[5]]
    assert asked[5] >= 5


def test_the_slow_condition_changes_least():
    session = Session((0, 1000), 0.02, conditions={"T": (-40, 125)}, timing=CHAMBER)
    levels = [t for t, _ in groupby(p.conditions["T"] for p in session.route())]
    assert levels == sorted(set(levels))
    assert len(levels) == 5


def test_times_that_cannot_be_are_refused():
    with pytest.raises(InputError, match="negative"):
        Move(settle=-1)
    with pytest.raises(InputError, match="time for 'T'"):
        Session((0, 1), 0.1, timing=CHAMBER)
    with pytest.raises(InputError, match="not a time"):
        parse_duration("20 furlongs")


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("20 min", 1200), ("1h 30min", 5400), ("0,5 s", 0.5), ("90", 90), ("2 Hours", 7200)],
)
def test_times_as_people_write_them(text, seconds):
    assert parse_duration(text) == seconds


def test_the_clock_corrects_a_timing():
    session = Session((0, 100), 0.05, timing=Timing(1, Move(settle=10)))
    moves = [TimedMove(None, far, 600 + 18 * far) for far in (10, 20, 50)]
    assert Clock(moves, [4, 4]).corrected(session) == Timing(4, Move(600, 1800))
    assert Clock([TimedMove(None, 10, 11)] * 3, [1.1]).corrected(session) is session.timing


def test_a_stored_run_from_the_command_line(tmp_path):
    path, start = tmp_path / "bath.run", ["--range", 0, 100, "--goal", 0.05]
    assert "fewest readings" in run("new", path, *start)
    run("change", path, "--settle", "20 min", "--read-time", "5s")
    run("change", path, "--travel", "1 h")
    assert fewpoint.Run(path).timing == BATH
    assert "3 h 45 min" in run("plan", path)
    rng = np.random.default_rng(0)
    while asked := json.loads(run("plan", path, "--json"))["route"]:
        x = asked[0]["input_value"]
        run("add", path, x, *bowed(x) + rng.normal(0, 0.01, 8))
    assert "Goal met" in run("next", path)
    assert "they take" in run("verify", path)
    assert "negative" in run("change", path, "--settle=-5", code=2)
    run("change", path, "--reset", "settle", "--reset", "travel")
    assert fewpoint.Run(path).timing is None


def test_noise_that_the_repeats_show_ends_a_run_after_one_sweep():
    step, seconds = finish(Session((0, 100), 0.003, timing=BATH))
    assert step.outcome == "noise_floor_hit"
    assert seconds < SWEEP


@pytest.mark.parametrize("seed", range(4))
def test_a_typo_on_a_bath_that_lands_beside_its_set_points(seed):
    rng, session = np.random.default_rng(seed), Session((0, 100), 0.03, timing=BATH)
    at = -10.0
    while (step := session.next_iteration()).recommendations:
        for point in step.recommendations:
            at = at if abs(point.input_value - at) < 0.2 else rng.normal(point.input_value, 0.05)
            slip = 10 if len(session.measurements) == 7 else 1
            session.add_measurement(at, slip * rng.normal(2 + np.tanh(at / 30 - 1), 0.005))
    assert (step.outcome, session.wild) == ("precision_met", (8,))
    assert len(session.measurements) < 160


@pytest.mark.parametrize(("seed", "wrong"), [*enumerate([20, 40, 60, 80])])
def test_a_mistyped_set_point_is_found_and_then_costs_nothing(seed, wrong):
    rng, session = np.random.default_rng(seed), Session((0, 100), 0.03, timing=BATH)
    asked = [point.input_value for point in session.route()]
    for x in asked:
        session.add_measurement(x - 9 * (x == wrong), rng.normal(bowed(x), 0.01))
    step, seconds = finish(session, seed=seed)
    assert step.outcome == "precision_met" and seconds < 0.6 * SWEEP
    assert len(session.wild) == 8 and "check that their input is right" in step.message
    assert session.calibration.noise_std == pytest.approx(0.01, rel=0.3)


def test_a_chamber_that_wanders_has_not_been_moved():
    rng, spent = np.random.default_rng(0), []
    for wander in (0, 0.2):
        session = Session((0, 10), 0.1, conditions={"T": (-20, 80)}, timing=CHAMBER)
        for point in session.route():
            heat = {"T": rng.normal(point.conditions["T"], wander)}
            session.add_measurement(point.input_value, point.input_value, conditions=heat)
        spent.append(session.seconds())
    assert spent[1] == pytest.approx(spent[0], rel=0.02)


def test_the_input_that_was_set_holds_for_its_repeats(cli):
    cli("new", "a.run", "--range", 0, 100, "--goal", 0.1, "--settle", "20min")
    cli("run", "a.run", typed="0.37 1.0\n" + "1.0\n" * 8 + "q\n", status=3)
    *first, second = (m.x for m in fewpoint.Run("a.run").measurements)
    assert first == [0.37] * 8 and second > 1

"""Plain functions as instruments."""

import ctypes
import signal
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, pairwise, permutations
from threading import Event, Thread
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fewpoint import InputError, Move, Run, Session, Source, StoppedError, Timing, drive
from fewpoint.bench import exits
from fewpoint.bench.clock import Clock, stated_timing
from fewpoint.bench.route import Route
from fewpoint.loop.single.ledger import Ledger
from fewpoint.loop.steps import Recommendation

SAFE = -1


class Stage:
    """A straight sensor on a source that falls 0.5% short."""

    def __init__(self, hysteresis=0.0, **options):
        self.commands, self.side, self.hysteresis = [], 0, hysteresis
        self.rng = np.random.default_rng(0)
        self.source = Source(self.set, **{"safe": SAFE, "read": self.actual, **options})

    def set(self, x):
        self.side = np.sign(x - [0, *self.commands][-1]) or self.side
        self.commands.append(x)

    def actual(self):
        return 0.995 * [0, *self.commands][-1]

    def read(self, _):
        return 3 + 2 * self.actual() + self.side * self.hysteresis / 2 + self.rng.normal(0, 0.01)


def short(**options):
    return Session((0, 10), 0.02, **{"max_iterations": 2, **options})


def test_a_function_gives_the_run_that_the_plain_loop_does():
    driven, by_hand, rng, twin = short(), short(), *map(np.random.default_rng, (0, 0))
    last = drive(driven, lambda x: rng.normal(x, 0.01))
    while (step := by_hand.next_iteration()).recommendations:
        for at in step.recommendations:
            by_hand.add_measurement(at.input_value, twin.normal(at.input_value, 0.01))
    assert (last, driven.measurements) == (step, by_hand.measurements)


def test_failed_readings_are_logged_and_leave_the_fit_alone(tmp_path, caplog):
    line = dict(enumerate(3 + 2 * np.arange(6) + 0.1 * np.array([1, -1, 0, 0, -1, 1])))
    faults = [np.nan, 9.9e37, -9.9e37, 9.91e37, None, "OVLD", OSError("unplugged")]
    script = cycle(answer for fault in faults for answer in (fault, "good"))

    def flaky(x):
        if isinstance(answer := next(script), OSError):
            raise answer
        return line[x] if answer == "good" else answer

    settings = {"range": (0, 5), "goal": 1, "model": "poly:1", "step": 1, "max_iterations": 0}
    run, clean = Run.create(tmp_path / "a.run", **settings), Session(**settings)
    drive(run, flaky)
    drive(clean, line.get)
    assert run.measurements == clean.measurements
    assert len(Run(tmp_path / "a.run").failures) == len(caplog.records) == len(run.measurements)
    assert "overload" in caplog.text and "unplugged" in caplog.text


@pytest.mark.parametrize("retries", [0, 2])
def test_retries_are_bounded(retries):
    session, calls = short(), []
    with pytest.raises(StoppedError, match="Gave up"):
        drive(session, lambda x: calls.append(x) or np.nan, retries=retries)
    assert len(calls) == retries + 1 and not session.measurements


def test_repeats_are_averaged_and_the_actual_input_is_recorded():
    session, stage, errors = short(), Stage(), cycle([0.3, np.nan, -0.1, -0.2])
    drive(session, lambda x: x + next(errors), source=stage.source, repeats=3)
    assert [m.y for m in session.measurements] == pytest.approx(stage.commands[:-1])
    assert [m.x for m in session.measurements] == [0.995 * x for x in stage.commands[:-1]]


def test_a_function_may_return_the_actual_input():
    drive(session := short(max_iterations=0), lambda x: (x + 0.25, x))
    assert [m.x for m in session.measurements] == [m.y + 0.25 for m in session.measurements]


def test_it_waits_until_the_reference_is_steady(monkeypatch):
    bath = {"goal": 5.0, "now": 5.0}

    def sleep(seconds):
        bath["now"] = bath["goal"] + (bath["now"] - bath["goal"]) * np.exp(-seconds / 60)

    monkeypatch.setattr(time, "sleep", sleep)
    source = Source(
        lambda x: bath.update(goal=x), safe=5, read=lambda: bath["now"], settle=60, steady=1e-3
    )
    drive(session := short(max_iterations=0), lambda x: x, source=source)
    assert 1e-4 < max(abs(m.x - m.y) for m in session.measurements) < 1e-3


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"read": lambda: 5.0}, "set to 0, but is 5"),
        ({"read": count().__next__, "settle": 1e-3, "steady": 0.1, "patience": 0.01}, "settled"),
    ],
)
def test_a_source_that_does_not_follow_stops_the_run(options, said):
    session, stage = short(), Stage(**options)
    with pytest.raises(StoppedError, match=said):
        drive(session, stage.read, source=stage.source)
    assert not session.measurements and stage.commands[-1] == SAFE


@given(st.lists(st.integers(0, 10), min_size=1, max_size=5), st.integers(0, 10))
def test_no_order_travels_less(inputs, start):
    def travel(order):
        return sum(abs(b - a) for a, b in pairwise([start, *order]))

    (ledger := Ledger((0, 10))).add(start, 0)
    points = Route("travel", (0, 10)).arrange([Recommendation(x, None, 1) for x in inputs], ledger)
    assert travel(at.input_value for at in points) == min(map(travel, permutations(inputs)))


@pytest.mark.parametrize("has_source", [True, False])
@pytest.mark.parametrize(("order", "side", "start"), [("rising", 1, 0), ("falling", -1, 10)])
def test_one_sided_approach_holds_for_check_points_too(order, side, start, has_source):
    session, stage = short(), Stage()
    source = Source(stage.set, safe=SAFE) if has_source else None

    def measure(x):
        if not has_source:
            stage.set(x)
        return x, stage.side

    drive(session, measure, source=source, order=order)
    session.verify(19)
    drive(session, measure, source=source, order=order)
    away = [m for m in session.measurements if m.x != start]
    assert {(m.y, m.conditions["direction"]) for m in away} == {(side, side)}
    assert all(0 <= x <= 10 for x in stage.commands if x != SAFE)


def test_hysteresis_is_told_from_noise():
    session, stage = short(max_iterations=6), Stage(hysteresis=0.2)
    drive(session, stage.read, source=stage.source)
    (effect,) = (e for e in session.calibration.effects if e.name == "direction")
    assert effect.change == pytest.approx(0.2, rel=0.2)
    assert session.calibration.noise_std < 0.04


def test_check_points_keep_their_random_order():
    session, stage = short(batch=19, max_iterations=0), Stage()
    drive(session, stage.read, source=stage.source)
    session.verify(19)
    drawn = [at.input_value for at in session.next_iteration().recommendations]
    drive(session, stage.read, source=stage.source)
    assert stage.commands[-20:-1] == drawn != sorted(drawn)


def test_check_points_that_are_always_missed_end_the_run():
    drive(session := short(max_iterations=0), lambda x: x)
    session.verify(19)
    with pytest.raises(StoppedError, match="repeatedly misses"):
        drive(session, lambda x: (x + 0.5, x))


def test_conditions_are_set_passed_or_observed():
    spans = {"heat": (20, 60), "supply": (3, 5), "damp": None}
    session, oven, damp = short(conditions=spans, max_iterations=0), [], count()
    conditions = {"heat": Source(oven.append, safe=25), "damp": damp.__next__}
    drive(session, lambda x, supply: x + oven[-1] * supply, conditions=conditions, order="travel")
    assert oven == [20, 30, 40, 50, 60, 25]
    for number, m in enumerate(session.measurements):
        assert m.y == m.x + m.conditions["heat"] * m.conditions["supply"]
        assert m.conditions["damp"] == number


@pytest.mark.parametrize(
    ("session", "options", "said"),
    [
        ({}, {"order": "up"}, "no order"),
        ({}, {"repeats": 0}, "repeats"),
        ({}, {"conditions": {"heat": float}}, "no condition"),
        ({"conditions": {"heat": None}}, {}, "observes heat"),
        ({}, {"source": Source(pytest.fail, safe=0, limits=(0, 5))}, "limits"),
    ],
)
def test_a_wrong_rig_is_refused_before_anything_moves(session, options, said):
    with pytest.raises(InputError, match=said):
        drive(short(**session), pytest.fail, **options)


def test_a_point_outside_the_range_is_not_commanded(tmp_path):
    run, stage = Run.create(tmp_path / "a.run", (0, 10), 1), Stage()
    run.begin_batch([Recommendation(10.001, None, 1)])
    with pytest.raises(StoppedError, match="outside"):
        drive(run, stage.read, source=stage.source)
    assert stage.commands == [SAFE]


def test_a_second_ctrl_c_does_not_cut_the_safe_value_short(ctrl_c):
    commands = []

    def interrupted(x):
        signal.raise_signal(signal.SIGINT)
        commands.append(x)

    with pytest.raises(KeyboardInterrupt):
        drive(short(), float, source=Source(interrupted, safe=SAFE))
    assert commands == [SAFE]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("stuck", [False, True])
def test_closing_the_console_waits_for_the_safe_value(monkeypatch, ctrl_c, stuck):
    handlers, commands, at_death, dead = [], [], [], Event()
    kernel = SimpleNamespace(SetConsoleCtrlHandler=lambda handler, _: handlers.append(handler))
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel), raising=False)
    monkeypatch.setattr(ctypes, "WINFUNCTYPE", ctypes.CFUNCTYPE, raising=False)
    if stuck:
        monkeypatch.setattr(exits, "_GRACE", exits._GRACE / 10)

    def close_window():
        time.sleep(0.05)
        handlers[0](2)
        at_death.extend(commands)
        dead.set()

    def measure(_):
        assert not handlers[0](0)  # Ctrl-C is left to Python
        Thread(target=close_window).start()
        try:
            for _ in range(500):
                time.sleep(0.01)
        finally:
            dead.wait(5 * stuck)

    with pytest.raises(KeyboardInterrupt):
        drive(short(), measure, source=Source(commands.append, safe=SAFE))
    assert dead.wait(5) and at_death == commands == [0, SAFE]


def test_a_repeat_is_not_moved_to_and_the_clock_is_kept(tmp_path):
    run, stage, clock = Run.create(tmp_path / "a.run", (0, 10), 1), Stage(settle=0.02), Clock()
    run.begin_batch([Recommendation(x, None, 1) for x in (7, 7, 2, 2, 7)])

    def measure(x):
        if len(run.measurements) == 5:
            raise StoppedError
        time.sleep(0.01)
        return x

    with pytest.raises(StoppedError):
        drive(run, measure, source=stage.source, repeats=2, clock=clock)
    assert stage.commands[:3] == [7, 2, 7]
    assert [move[:2] for move in clock.moves[:3]] == [(None, None), (None, 5), (None, 5)]
    assert len(clock.readings) == 5
    assert min(*clock.readings, *(move.seconds for move in clock.moves)) >= 0.02


def test_a_planned_order_is_kept():
    points = [Recommendation(x, None, 1) for x in (5, 9, 9, 1)]
    assert Route("travel", (0, 10), is_planned=True).arrange(points, Ledger((0, 10))) == points


def test_a_bench_file_states_its_times(tmp_path):
    (path := tmp_path / "bench.toml").write_text(
        """repeats = 2
        source = { address = "a", set = "{value}", safe = 0, settle = 5, pace = 0.25 }
        reference = { address = "a", read = "R" }
        meter = { address = "b", stream = true, read_time = 1 }
        conditions.heat = { by_hand = true, settle = 600 }
        conditions.damp = { address = "c", read = "R" }"""
    )
    assert stated_timing(path, ["heat"]) == Timing(2.5, Move(5), {"heat": Move(600)})


def test_it_runs_outside_the_main_thread():
    stage = Stage()
    with ThreadPoolExecutor(1) as pool:
        pool.submit(drive, short(max_iterations=0), stage.read, source=stage.source).result()
    assert stage.commands[-1] == SAFE


def test_a_source_that_cannot_be_made_safe_is_reported_and_the_others_still_are():
    oven, session = [], short(conditions={"heat": (20, 60)})
    broken, conditions = Source(lambda _: 1 / 0, safe=0), {"heat": Source(oven.append, safe=25)}
    with pytest.raises(StoppedError, match=r"Gave up.*NOT BE SAFE: returning the input to 0"):
        drive(session, float, source=broken, conditions=conditions)
    assert oven[-1] == 25

import re
import signal
import threading
from pathlib import Path

import numpy as np
import pytest
from wasmtime import wat2wasm

import fewpoint
from fewpoint.bench import component
from fewpoint.bench.component import run_component
from fewpoint.bench.runner import StoppedError, measure_to_end

GUEST = Path(__file__).with_name("controller.wat").read_text()
WIT = (Path(__file__).parents[2] / "wit" / "sensor-calibration.wit").read_text()
SETTINGS = {"range": (-2, 5), "goal": 0.018}
HOOK = ";; AFTER EACH BATCH"


@pytest.fixture
def guest(tmp_path):
    def build(after_each_batch="", text=GUEST):
        (path := tmp_path / "guest.wasm").write_bytes(
            wat2wasm(text.replace(HOOK, after_each_batch))
        )
        return path

    return build


def guests_sensor():
    state = 1

    def measure(point):
        nonlocal state
        state, x = (state * 1664525 + 1013904223 + 2**31) % 2**32 - 2**31, point.input_value
        return {"x": x, "y": x + x * abs(x) / 8 + state / 1e11}

    return measure


@pytest.mark.parametrize("stored", [False, True])
def test_a_guest_gets_the_same_recommendations_as_python(guest, tmp_path, stored):
    python, expected, seen = fewpoint.Session(**SETTINGS), [], []
    end = measure_to_end(python, guests_sensor(), expected.append)
    loop = (
        fewpoint.Run.create(tmp_path / "run", **SETTINGS)
        if stored
        else fewpoint.Session(**SETTINGS)
    )
    asks_twice = guest("(call $next (i32.const 16))")
    assert run_component(loop, asks_twice, seen.append) == end
    assert end.outcome == "precision_met"
    assert len(seen) > 2
    assert seen == expected
    assert loop.measurements == python.measurements


def test_a_missed_goal_is_an_outcome_and_later_measurements_are_refused(guest):
    last = "(br $iterate)))"
    late = GUEST.replace(last, last + "(call $add (f64.const 1) (f64.const 1) (i32.const 0))")
    session = fewpoint.Session(**SETTINGS, max_iterations=0)
    assert run_component(session, guest(text=late)).outcome == "max_iterations_reached"
    assert len(session.measurements) == 10


@pytest.mark.parametrize("model", [None, "hall"])
def test_the_guest_sees_the_hyperparameters(guest, model):
    # It hands back the noise precision, the number of alphas and the second of them as readings.
    report = """(call $ard (i32.const 64))
        (call $add (f64.const 0) (f64.load (i32.const 72)) (i32.const 0))
        (call $add (f64.const 0) (f64.convert_i32_u (i32.load (i32.const 84))) (i32.const 0))
        (if (i32.load (i32.const 84)) (then
          (call $add (f64.const 0) (f64.load offset=8 (i32.load (i32.const 80))) (i32.const 0))))
        (br $ended)"""
    session = fewpoint.Session(**SETTINGS, model=model)
    with pytest.raises(StoppedError):
        run_component(session, guest(report))
    twin = fewpoint.Session(**SETTINGS, model=model)
    for measurement in session.measurements[:10]:
        twin.add_measurement(measurement.x, measurement.y)
    fit = twin.calibration
    expected = [
        fit.noise_std**-2,
        *([len(alpha := fit.diagnostics.alpha), alpha[1]] if model else [0]),
    ]
    np.testing.assert_allclose([m.y for m in session.measurements[10:]], expected)


def test_there_are_no_hyperparameters_before_a_fit(guest):
    start = "(block $ended"
    check = "(call $ard (i32.const 64)) (if (i32.load8_u (i32.const 64)) (then unreachable))"
    session = fewpoint.Session(**SETTINGS, max_iterations=0)
    assert run_component(session, guest(text=GUEST.replace(start, check + start))).outcome


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("(br $ended)", "it returned"),
        ("unreachable", "unreachable"),
        ("(loop $spin (br $spin))", "fuel"),
        ("(loop $nag (call $next (i32.const 16)) (br $nag))", "limit of 200 calls"),
        ("(call $add (f64.const 1) (f64.const nan) (i32.const 0)) (br $ended)", "not a finite"),
        ("(call $add (f64.const 99) (f64.const 1) (i32.const 0)) (br $ended)", "outside the range"),
        (
            "(if (i32.lt_s (memory.grow (i32.const 8192)) (i32.const 0)) (then unreachable))",
            "unreachable",
        ),
    ],
)
def test_a_guest_that_fails_is_stopped_and_its_measurements_kept(guest, monkeypatch, fault, reason):
    monkeypatch.setattr(component, "FUEL", 10**6)
    monkeypatch.setattr(component, "MOST_CALLS", 200)
    session = fewpoint.Session(**SETTINGS)
    with pytest.raises(StoppedError, match=reason):
        run_component(session, guest(fault))
    assert len(session.measurements) == 10


@pytest.mark.parametrize(
    ("old", "new", "reason"),
    [('"recommendations"', '"points"', "its types are not"), ("@0.1.0", "@0.2.0", "import")],
)
def test_a_guest_of_another_interface_is_told_so(guest, old, new, reason):
    with pytest.raises(StoppedError, match=reason):
        run_component(fewpoint.Session(**SETTINGS), guest(text=GUEST.replace(old, new)))


def test_ctrl_c_reaches_the_caller_and_ends_the_guest(guest, ctrl_c):
    before = set(threading.enumerate())
    with pytest.raises(KeyboardInterrupt):
        run_component(
            fewpoint.Session(**SETTINGS), guest(), lambda _: signal.raise_signal(signal.SIGINT)
        )
    for thread in set(threading.enumerate()) - before:
        thread.join(5)
        assert not thread.is_alive()


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (None, "cannot be read"),
        (b"", "not a WebAssembly component"),
        (b"\xff\xfe x,y", "not a WebAssembly component"),
        (bytes(wat2wasm("(module)")), "not a WebAssembly component"),
        (bytes(wat2wasm("(component)")), "exports no `run`"),
    ],
)
def test_a_file_that_is_no_controller_is_bad_input(tmp_path, content, problem):
    if content is not None:
        (tmp_path / "file").write_bytes(content)
    with pytest.raises(fewpoint.InputError, match=problem):
        run_component(fewpoint.Session(**SETTINGS), tmp_path / "file")


def test_a_run_with_conditions_is_refused(guest):
    with pytest.raises(fewpoint.InputError, match="needs humidity"):
        run_component(fewpoint.Session(**SETTINGS, conditions={"humidity": None}), guest())


def test_the_published_interface_is_the_one_that_host_and_guest_use():
    package, version = re.match(r"package (.*)@(.*);", WIT).groups()
    assert f"{package}/session@{version}" == component.INTERFACE
    session = re.sub("///.*", "", WIT.split("world ")[0].split("{", 1)[1])
    cases = re.findall(r"[\w-]+", re.search(r"enum outcome {(.*?)}", session, re.S)[1])
    assert cases == [outcome.replace("_", "-") for outcome in fewpoint.Outcome]
    published = re.findall(r"([\w-]+)(?::| {|,$)", session, re.M)
    imported = set(re.findall(r'"([\w-]+)"', GUEST.split("(core module")[0]))
    assert set(published) - {"string", "f64"} == imported

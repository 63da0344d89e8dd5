import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zlib
from ast import literal_eval
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest
from click.testing import CliRunner
from kills import kill_writers

from fewpoint import InputError, Run, Session, drive
from fewpoint.cli import main
from fewpoint.files.runs.journal import Journal
from fewpoint.files.writing import is_run, starts_with


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "a?b #1.run"
    Run.create(path, (0, 10), 0.1).add_measurements({"x": n % 11, "y": n} for n in range(120))
    return path


def python(code, *arguments):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, text=True)


def sql(path, statement, *values):
    with closing(sqlite3.connect(path)) as db, db:
        return db.execute(statement, values).fetchall()


def fewpoint(*arguments, typed=None):
    return CliRunner().invoke(main, list(map(str, arguments)), typed, catch_exceptions=False)


def sensor(stop_at=()):
    rng, calls = np.random.default_rng(1), iter(range(1000))

    def read(x):
        if next(calls) in stop_at:
            raise KeyboardInterrupt
        return np.sin(x / 3) + rng.normal(0, 0.01)

    return read


def test_kills_lose_no_acknowledged_measurement(tmp_path):
    tally = kill_writers(tmp_path / "killed.run", 5)
    assert tally.acknowledged > 0
    assert tally.lost == tally.wrong == 0


@pytest.mark.parametrize("room", [-8192, 0, 5000])
def test_a_full_disk_refuses_the_measurement_and_keeps_the_rest(path, room):
    pytest.importorskip("resource")
    child = python(
        """
import resource as r, sys, fewpoint
run = fewpoint.Run(sys.argv[1])
count, before = len(run.measurements), r.getrlimit(r.RLIMIT_FSIZE)
r.setrlimit(r.RLIMIT_FSIZE, (int(sys.argv[2]), before[1]))
try:
    for _ in range(100):
        count = run.add_measurements([dict(x=1, y=-1)] * 7)
except fewpoint.InputError as error:
    print(count, error)
r.setrlimit(r.RLIMIT_FSIZE, before)
run.add_measurement(2, -2)
""",
        path,
        path.stat().st_size + room,
    )
    count, message = child.communicate()[0].split(" ", 1)
    assert "Nothing was recorded" in message and "space" in message
    assert [m.y for m in Run(path).measurements] == [*range(120), *[-1] * (int(count) - 120), -2]


def test_processes_and_threads_write_at_once(path):
    code = """
import sys, fewpoint
run = fewpoint.Run(sys.argv[1])
print("ready", flush=True)
print([(run.add_measurement(1, y), y) for y in range(int(sys.argv[2]), int(sys.argv[2]) + 12)])
"""
    children, shared = [python(code, path, first) for first in (1000, 2000)], Run(path)
    assert children[0].stdout.readline() == "ready\n"

    def add(y):
        return (shared if y % 2 else Run(path)).add_measurement(1, y), y

    with ThreadPoolExecutor(4) as pool:
        told = dict(pool.map(add, range(3000, 3024)))
    for child in children:
        with child:
            told |= dict(literal_eval(child.stdout.readlines()[-1]))
    assert len(told) == 48
    assert dict(list(enumerate((m.y for m in shared.measurements), 1))[120:]) == told


@pytest.mark.parametrize("rules", ["default", "textbook"])
def test_reopening_after_each_step_changes_nothing(tmp_path, rules):
    settings = {"range": (0, 10), "goal": 0.012, "seed": 3, "max_iterations": 3, "rules": rules}
    session, path, read = Session(**settings), tmp_path / "a.run", sensor()
    Run.create(path, **settings)
    for frozen in (False, True):
        if frozen:
            session.verify(19)
            Run(path).verify(19)
        while (step := session.next_iteration()).recommendations:
            assert Run(path).next_iteration() == step
            for at in step.recommendations:
                session.add_measurement(at.input_value, y := read(at.input_value))
                Run(path).add_measurement(at.input_value, y)
            if len(session.measurements) == 10:
                assert session.undo() == Run(path).undo()
        assert Run(path).next_iteration() == step
        assert Run(path).session.history == session.history


def test_a_run_stopped_within_a_batch_goes_on_as_an_unbroken_one(tmp_path):
    session, path = Session((0, 10), 0.012, max_iterations=3), tmp_path / "a.run"
    Run.create(path, (0, 10), 0.012, max_iterations=3)
    drive(session, sensor())
    read = sensor(stop_at={4, 12, 17})
    for _ in range(3):
        with pytest.raises(KeyboardInterrupt):
            drive(Run(path), read)
    drive(Run(path), read)
    assert Run(path).measurements == session.measurements
    assert Run(path).session.history == session.history


def test_a_measurement_elsewhere_abandons_the_batch(path):
    run = Run(path)
    run.begin_batch(points := Session((0, 10), 0.1).recommend(3))
    run.add_measurement(points[0].input_value + 0.1, 1)
    assert run.unfinished == points[1:]
    run.add_measurement(10, 1)
    assert run.unfinished == ()


def add_newer_event(path):
    checksum = zlib.crc32(b"now teleported {}")
    sql(path, "INSERT INTO events VALUES (NULL, 'now', 'teleported', '{}', ?)", checksum)


def hide_last_row(path):
    content = bytearray(path.read_bytes())
    content[-4096 + 4] -= 1  # the last page's count of rows
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda p: os.truncate(p, 0), "damaged"),
        (lambda p: os.truncate(p, 8192), "damaged"),
        (lambda p: os.truncate(p, p.stat().st_size - 1), "damaged"),
        (lambda p: p.write_text("x,y\n1,2\n"), "not a Fewpoint run"),
        (lambda p: p.write_bytes(p.read_bytes().replace(b"57.0", b"75.0")), "event 59"),
        (lambda p: sql(p, "DELETE FROM events WHERE id = 7"), "event 7"),
        (lambda p: sql(p, "DELETE FROM events"), "no settings"),
        (lambda p: sql(p, "PRAGMA application_id = 1"), "not a Fewpoint run"),
        (lambda p: sql(p, "PRAGMA user_version = 3"), "newer"),
        (add_newer_event, "newer"),
        (hide_last_row, "damaged"),
    ],
)
def test_a_damaged_or_newer_file_is_refused_untouched(path, spoil, said):
    spoil(path)
    content = path.read_bytes()
    for command, *rest in (["add", 1, 2], ["next"], ["undo"], ["run"], ["show"]):
        result = fewpoint(command, path, *rest)
        assert result.exit_code == 2 and said in result.stderr
    assert fewpoint("new", path, "--range", 0, 1, "--goal", 1).exit_code == 2
    assert path.read_bytes() == content
    assert list(path.parent.iterdir()) == [path]


def test_a_flipped_bit_never_changes_a_measurement(path):
    content, good, rng = path.read_bytes(), Run(path).measurements, np.random.default_rng(0)
    for place in [*range(16, 108), *rng.integers(len(content), size=100)]:
        damaged = bytearray(content)
        damaged[place] ^= 1 << rng.integers(8)
        path.write_bytes(damaged)
        with suppress(InputError):
            assert Run(path).measurements == good
        assert path.read_bytes() == damaged


def test_a_file_replaced_while_open_is_noticed(path):
    older, run = shutil.copy(path, path.with_name("older")), Run(path)
    run.add_measurement(1, 1)
    assert len(run.measurements) == 121
    shutil.copy(older, path)
    with pytest.raises(InputError, match="replaced"):
        run.add_measurement(2, 2)


def test_undo_and_exclude_only_add_events(path):
    before = sql(path, "SELECT * FROM events")
    assert fewpoint("undo", path).exit_code == 0
    assert fewpoint("exclude", path, 3, "--reason", "door open'); --").exit_code == 0
    assert sql(path, "SELECT * FROM events")[:-2] == before
    reasons = {n: m.excluded for n, m in enumerate(Run(path).measurements, 1) if m.excluded}
    assert reasons == {3: "door open'); --", 120: "undone"}


def test_an_import_is_all_or_nothing(path):
    table = path.with_name("old.csv")
    table.write_text("x,y\n1,2\n2,3\n500,4\n")
    assert fewpoint("import", path, table).exit_code == 2
    table.write_text("x,y\n1,2\n2,3\n5,4\n")
    assert fewpoint("import", path, table).exit_code == 0
    assert [m.y for m in Run(path).measurements[120:]] == [2, 3, 4]


def test_add_loads_no_scipy(path):
    code = """
import json, sys
from fewpoint.cli import main
main(["add", sys.argv[1], "1", "-2"], standalone_mode=False)
print(json.dumps(list(sys.modules)))
"""
    said, modules = python(code, path).communicate()[0].splitlines()
    assert "121" in said and "scipy" not in json.loads(modules)


def test_the_operator_can_slip_undo_quit_and_come_back(tmp_path):
    path = tmp_path / "a.run"
    asked = [at.input_value for at in Run.create(path, (0, 10), 0.1).session.recommend(10)]
    result = fewpoint("run", path, typed="u\n1,5\nabc\n9.9e37\n7\nu\n1 2 3\n0.9 2.5\nq\n")
    assert result.exit_code == 3 and "overload" in result.stdout
    assert fewpoint("run", path, typed="3.5\n").exit_code == 3
    kept = [(m.x, m.y) for m in Run(path).measurements if not m.excluded]
    assert kept == [(0, 1.5), (0.9, 2.5), (asked[2], 3.5)]


def test_the_ways_to_measure_exclude_each_other(path):
    result = fewpoint("run", path, "--bench", "a.toml", "--component", "b.wasm")
    assert result.exit_code == 2 and "only one" in result.stderr


def test_looking_at_a_run_does_not_drop_its_lock(tmp_path):
    Run.create(path := tmp_path / "a.run", (0, 1), 0.1)
    opened = f"sqlite3.connect({str(path)!r}, timeout=0)"
    intrude = f"import sqlite3; {opened}.execute('BEGIN IMMEDIATE')"
    with Journal(path).transaction(write=True):
        assert is_run(path) and starts_with(path, 6) == b"SQLite"
        assert (
            b"locked" in subprocess.run([sys.executable, "-c", intrude], capture_output=True).stderr
        )

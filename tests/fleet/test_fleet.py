import csv
import json
import os
import signal
import subprocess
import sys
import tracemalloc
from dataclasses import replace
from itertools import islice
from multiprocessing import active_children

import families
import numpy as np
import pytest
from click.testing import CliRunner
from fleet import judge_plan, learn, measured, write_lot
from hypothesis import given, settings
from hypothesis import strategies as st

import fewpoint
from fewpoint import InputError
from fewpoint.cli import main
from fewpoint.files.results import encode, load_record
from fewpoint.files.results.records import Record

PRODUCT = families.pyrometer


@pytest.fixture(scope="module")
def prior():
    return learn(PRODUCT, 12)


def lot(count, seed=0):
    return [(x, y) for _, x, y in islice(measured(PRODUCT, np.random.default_rng(seed)), count)]


def summary(folder, name="summary.csv"):
    with open(folder / name, encoding="utf-8-sig", newline="") as file:
        return {row["unit"]: row for row in csv.DictReader(file)}


def contents(folder):
    files = [*folder.glob("*.csv"), *folder.glob("units/*")]
    return {path.name: path.read_bytes() for path in files}


def fleet(*arguments):
    return CliRunner().invoke(main, ["fleet", *map(str, arguments)])


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0.0, 0.3]))
def test_each_result_is_that_of_calibrate(prior, seed, reference):
    rng, units = np.random.default_rng(seed), lot(4, seed)
    units[1] = units[1][0][::7], units[1][1][::7]
    units[2] = units[2][0] + rng.normal(0, 0.5, 30), units[2][1]
    options = {"prior": prior, "reference_std": reference}
    for (x, y), found in zip(units, fewpoint.calibrate_each(units, **options), strict=True):
        assert encode(Record(found)) == encode(Record(fewpoint.calibrate(x, y, **options)))


def test_a_bad_file_spoils_only_its_unit_and_a_rerun_does_only_what_changed(tmp_path, prior):
    write_lot(tmp_path, lot(6))
    source, out = tmp_path / "lot", tmp_path / "out"
    sound = (source / "u00001.csv").read_text()
    (source / "u00001.csv").write_bytes(b"\0\1\2")
    (source / "far.csv").write_text("x,y\n1,1\n2,2\n5000,3\n")
    (source / "photo.png").write_bytes(b"")
    first = fewpoint.fit_fleet(source, out, prior=prior, workers=2)
    assert set(first.failed) == {"u00001", "far"} and "photo.png" in first.notes[0]
    x, y = np.loadtxt(source / "u00002.csv", delimiter=",", skiprows=1).T
    saved = fewpoint.load(out / summary(out)["u00002"]["calibration"])
    assert saved.curve.mean(x) == pytest.approx(
        fewpoint.calibrate(x, y, prior=prior).curve.mean(x), rel=1e-12
    )

    untouched = (out / "units/u00000.json").stat().st_mtime_ns
    (source / "u00001.csv").write_text(sound)
    (source / "u00002.csv").write_text("spoilt")
    (out / "units/u00003.json").write_bytes(b"")
    (source / "u00004.csv").unlink()
    second = fewpoint.fit_fleet(source, out, prior=prior, workers=1)
    assert (second.skipped, set(second.failed)) == (2, {"u00002", "far"})
    assert (out / "units/u00000.json").stat().st_mtime_ns == untouched
    assert fewpoint.load(out / "units/u00003.json").rows == 30
    assert not (out / "units/u00002.json").exists()
    assert load_record(out / "units/u00002.old").data.y.tolist() == y.tolist()
    assert "u00004" not in summary(out)
    assert fewpoint.fit_fleet(source, out, prior=prior, reference_std=1, workers=1).skipped == 0


def test_a_note_is_skipped_but_a_damaged_table_fails(tmp_path):
    sound = "x y\n" + "".join(f"{x} {x + x % 2 / 9}\n" for x in range(6))
    notes = {
        "notes.txt": "Lot 7, measured on 3 May by Ann\nBath at 25 C for 10 min\n",
        "README.TXT": "One file per unit.",
    }
    damaged = {
        "u2.txt": "aborted",
        "header.txt": "x y\n",
        "empty.txt": "",
        "binary.txt": "\0\1\2",
        "column.txt": "1.5\n2.5\n3.5\n",
        "log.txt": "set to 2 read 3\n" * 3,
        "words.csv": "aborted",
        "cell.txt": "x y\n1 2\n2 OVLD\n3 OVLD\n",
    }
    (tmp_path / "lot").mkdir()
    for name, text in {"u1.txt": sound + "6 oops\n", **notes, **damaged}.items():
        (tmp_path / "lot" / name).write_text(text)
    arguments = tmp_path / "lot", "-o", tmp_path / "out", "--model", "poly:1", "--workers", 1
    found = json.loads(fleet(*arguments, "--json").stdout)
    assert set(found["failed"]) == {name[:-4] for name in damaged}
    assert "'OVLD'" in found["failed"]["cell"]
    for name in damaged:
        (tmp_path / "lot" / name).unlink()
    result = fleet(*arguments)
    assert result.exit_code == 0 and "1 of 1 unit" in result.stdout and "'oops'" in result.stdout
    assert all(f"Skipped {name}" in result.stdout for name in notes)


def test_a_long_table_may_interleave_units_and_name_them_anything(tmp_path):
    names = ["007", "7", "../up", "=1+1", "Ω 5", "x" * 300]
    rows = [
        f"{x};{name};{i + 2 * x + 0.1 * (x % 2)}".replace(".0", "").replace(".1", ",1")
        for x in range(6)
        for i, name in enumerate(names)
    ]
    rows += ["6;7;9.9E37", "6;dead;n/a", "6;;1"]
    (tmp_path / "t.csv").write_text("\n".join(["T (°C);Serial;V", *rows]), encoding="utf-8")
    out = tmp_path / "out"
    found = fewpoint.fit_fleet(tmp_path / "t.csv", out, "poly:1", unit="serial", workers=1)
    assert set(found.failed) == {"dead", "x" * 300} and "names no unit" in found.notes[0]
    table = summary(out)
    assert "Line 38" in table["7"]["note"] and not found.compared
    for i, name in enumerate(["007", "7", "../up", "'=1+1", "Ω 5"]):
        path = out / table[name]["calibration"]
        assert path.resolve().parent == out / "units"
        assert fewpoint.load(path).curve.mean(np.array([2.5])) == pytest.approx(i + 5.05)


def test_no_unit_of_a_long_table_goes_missing(tmp_path):
    rows = [f"{name},{x},{x + x % 2 / 9}" for name in (1, 2, 3, "SD-4") for x in range(4)]
    (tmp_path / "t.csv").write_text("\n".join(["unit,x,y", *rows, "mean,1.5,1.6"]))
    fewpoint.fit_fleet(tmp_path / "t.csv", tmp_path / "out", "poly:1", workers=1)
    found = {name: row["rows"] for name, row in summary(tmp_path / "out").items()}
    assert found == dict.fromkeys(["1", "2", "3", "SD-4"], "4")


@pytest.mark.parametrize("with_prior", [True, False])
def test_odd_units_are_named(tmp_path, prior, with_prior):
    units = lot(14)
    units[3][1][10:20] += 0.02
    units[8][1][:] *= -1
    write_lot(tmp_path, units)
    fewpoint.save(prior, tmp_path / "prior.json")
    options = ["--prior", tmp_path / "prior.json"] * with_prior
    result = fleet(tmp_path / "lot.csv", "-o", tmp_path / "out", "--json", *options)
    assert result.exit_code == 0
    assert list(json.loads(result.stdout)["odd"]) == ["u00003", "u00008"]
    assert list(summary(tmp_path / "out", "odd.csv")) == ["u00003", "u00008"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lot -o lot", "holds other files"),
        ("lot -o lot.csv", "cannot be the output"),
        ("missing -o out", "does not exist"),
        (". -o out --unit a", "Leave out --unit"),
        ("lot/u00000.csv -o out", "name each row's unit"),
        ("lot -o out --model nonsense", "nonsense"),
        ("lot -o out --workers 0", "at least 1"),
        ("twins.csv -o out", "differ only in case"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(tmp_path, monkeypatch, arguments, message):
    write_lot(tmp_path, lot(1))
    (tmp_path / "twins.csv").write_text("unit,x,y\na,1,2\nA,2,3\na,3,4\n")
    monkeypatch.chdir(tmp_path)
    before = sorted(tmp_path.rglob("*"))
    result = fleet(*arguments.split())
    assert result.exit_code == 2 and message in result.stderr
    assert sorted(tmp_path.rglob("*")) == before


def test_two_fleets_cannot_share_an_output(tmp_path, prior):
    def start_another(done, total):
        with pytest.raises(InputError, match="another fleet"):
            fewpoint.fit_fleet(tmp_path / "lot", tmp_path / "out", prior=prior)

    write_lot(tmp_path, lot(2))
    fewpoint.fit_fleet(tmp_path / "lot", tmp_path / "out", prior=prior, progress=start_another)


def test_a_lost_local_worker_stops_the_run_and_a_rerun_finishes_it(tmp_path, prior):
    others, killed = set(active_children()), []

    def kill_worker(done, total):
        if done and not killed:
            killed.extend(set(active_children()) - others)
            killed[0].kill()

    write_lot(tmp_path, lot(600))
    arguments = tmp_path / "lot.csv", tmp_path / "out"
    with pytest.raises(InputError, match="run it again"):
        fewpoint.fit_fleet(*arguments, prior=prior, workers=1, progress=kill_worker)
    again = fewpoint.fit_fleet(*arguments, prior=prior, workers=1)
    assert 0 < again.skipped < 600 == len(summary(tmp_path / "out")) and not again.failed


DIES_MID_RESULT = """
import os, signal
from multiprocessing.connection import Connection
from fewpoint.fleet.executors import open_executor

def die():
    def send_half(connection, message):
        os.write(connection.fileno(), (1000).to_bytes(4) + b"half")
        os.kill(os.getpid(), signal.SIGKILL)
    Connection._send_bytes = send_half

if __name__ == "__main__":
    with open_executor(2, None) as (pool, *_):
        print(type(pool.submit(die).exception()).__name__)
"""


def test_a_worker_killed_while_sending_its_result_does_not_hang_the_pool(tmp_path):
    (script := tmp_path / "dies.py").write_text(DIES_MID_RESULT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=60)
    assert done.stdout == "BrokenProcessPool\n"


def test_dask_gives_the_same_files_though_a_worker_is_killed(tmp_path, prior):
    from distributed import Client, LocalCluster

    write_lot(tmp_path, lot(800))
    fewpoint.fit_fleet(tmp_path / "lot.csv", tmp_path / "local", prior=prior, workers=2)
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        processes, killed_at = client.run(os.getpid), []

        def kill_busy_worker(done, total):
            busy = [address for address, tasks in client.processing().items() if tasks]
            # Workers may be quick enough never to be caught at work.
            if done and (busy or done >= 400) and not killed_at:
                killed_at.append(done)
                os.kill(processes[[*busy, *processes][0]], signal.SIGKILL)

        fewpoint.fit_fleet(
            tmp_path / "lot.csv",
            tmp_path / "dask",
            prior=prior,
            cluster=cluster.scheduler_address,
            progress=kill_busy_worker,
        )
    assert 0 < killed_at[0] < 800
    assert len(local := contents(tmp_path / "local")) == 2 * 800 + 3
    dask = contents(tmp_path / "dask")  # compared by name, since a diff of them all takes minutes
    assert [name for name in local | dask if dask.get(name) != local.get(name)][:5] == []


def test_fitting_holds_no_memory_per_unit(prior):
    def peak(count):
        tracemalloc.start()
        for _ in fewpoint.calibrate_each([unit] * count, prior=prior):
            pass
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    unit = lot(1)[0]
    peak(1)  # fills the caches, whichever tests ran before
    assert peak(500) < peak(50) + 50_000


def test_saved_json_holds_every_digit_and_never_a_nan(tmp_path):
    x, y = lot(1)[0]
    record = Record(fewpoint.calibrate(x, y, y_std=0.002, conditions={"t": np.cos(x)}))
    unbounded = record.calibration.with_errors(dof=np.inf).with_diagnostics(alpha=(1.0, np.inf))
    for fit in (record.calibration, unbounded):
        fewpoint.save(fit, tmp_path / "cal.json")
        again = fewpoint.load(tmp_path / "cal.json")
        assert (again.diagnostics, again.dof) == (fit.diagnostics, fit.dof)
        assert (again.curve.covariance_root == fit.curve.covariance_root).all()
        assert (again.predict(x).std == fit.predict(x).std).all()
    with pytest.raises(ValueError, match="not a number"):
        encode(Record(record.calibration.with_errors(dof=np.nan)))
    assert json.loads(encode(replace(record, source="a\udcff")))["measurements"]["source"] == "a?"


def test_a_fixed_plan_gives_the_precision_that_it_promises(prior):
    plan, band, held = judge_plan(PRODUCT, prior, 3, count=100)
    assert len(plan.inputs) == 3 and band == pytest.approx(plan.band, rel=0.15) and held > 0.93


def test_a_fixed_plan_beats_other_designs():
    def worst_std(x):
        root = unmeasured.curve.root_at(np.append(x, grid))
        covariance, seen = root @ root.T, slice(len(x))
        gram = covariance[seen, seen] + np.diag(unmeasured.errors.noise(x) ** 2)
        left = covariance - covariance[:, seen] @ np.linalg.solve(gram, covariance[seen])
        return np.sqrt(np.diag(left).max())

    prior = learn(families.immunoassay, 10)
    unmeasured, grid = fewpoint.calibrate([], [], prior=prior), np.linspace(*prior.range, 100)
    rivals = [np.linspace(*prior.range, 3), *np.random.default_rng(0).uniform(0.1, 100, (50, 3))]
    planned = np.array(fewpoint.fixed_plan(prior).inputs)
    assert worst_std(planned) < 1.05 * min(map(worst_std, rivals))


def test_the_plan_command_keeps_to_what_can_be_set(tmp_path, prior):
    fewpoint.save(prior, path := str(tmp_path / "prior.json"))
    arguments = ["plan", path, "--points", "4", "--step", "100", "--include", "333"]
    inputs = json.loads(CliRunner().invoke(main, [*arguments, "--json"]).stdout)["inputs"]
    assert len(inputs) == 4 and [x for x in inputs if x % 100] == [333]
    assert "Measure every unit at" in CliRunner().invoke(main, arguments).stdout
    for points in ("0", "101"):
        assert CliRunner().invoke(main, ["plan", path, "--points", points]).exit_code == 2

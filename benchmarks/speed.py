"""Times each feature through Python, the command line and the page, at two sizes.

Each job takes turns with its peer, on one thread, and the best time counts. Memory is the peak
that a Python job allocates, or a command's whole process. Give words to run only those jobs.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from copy import deepcopy
from functools import partial
from io import BytesIO
from itertools import count
from pathlib import Path

import numpy as np
from families import SET_ASIDE, immunoassay, overload_stop
from peers import gaussian_process
from runs import prior_from
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq, curve_fit, least_squares
from sklearn.linear_model import ARDRegression, Ridge
from surfaces import NOISE, SURFACES
from surfaces import process as process_on_a_surface

import fewpoint
from fewpoint.models.average import mixture
from fewpoint.web.app import create_app

JOBS = []
PEAK_OF_CHILD = (
    "import resource as r, subprocess, sys; subprocess.run(sys.argv[1:]); "
    "print(r.getrusage(r.RUSAGE_CHILDREN).ru_maxrss)"
)
SENSOR = overload_stop(np.random.default_rng(0))
GOAL = 1.2 * SENSOR.noise
fresh = (f"file{number}" for number in count())


def job(interface, size, peer=""):
    """The function prepares for a size and returns the work, then the peer's if there is one."""

    def register(prepare):
        JOBS.append((f"{interface}: {prepare.__name__.replace('_', ' ')}", size, peer, prepare))
        return prepare

    return register


def sweep(rows, sensor=SENSOR, seed=0):
    rng = np.random.default_rng(seed)
    x = (
        np.append(sensor.range, rng.uniform(*sensor.range, rows - 2))
        if rows > 100
        else np.linspace(*sensor.range, rows)
    )
    return x, sensor.read(x, rng)


def written(header, *columns):
    path = next(fresh) + ".csv"
    np.savetxt(path, np.column_stack(columns), "%.6f", ",", header=header, comments="")
    return path


def table(rows):
    return written("x,y", *sweep(rows))


def standards(rows):
    sensor, rng = immunoassay(np.random.default_rng(0)), np.random.default_rng(1)
    return (x := np.geomspace(*sensor.range, rows)), sensor.read(x, rng)


def surface(rows):
    rng = np.random.default_rng(0)
    x, t = rng.uniform(size=(2, rows))
    return x, t, rng.normal(SURFACES["oxygen optode"](x, t, 1), NOISE)


def turned_compass(rows):
    rng = np.random.default_rng(0)
    field = rng.normal(size=(rows, 3))
    field /= np.linalg.norm(field, axis=1, keepdims=True)
    return field, rng.normal(field @ (500 * np.eye(3) + 20) + [200, -300, 90], 3)


def saved_prior():
    fewpoint.save(prior_from(immunoassay, 30), path := next(fresh) + ".json")
    return path


def lot(units):
    rows = [
        np.c_[[i] * 30, *sweep(30, immunoassay(np.random.default_rng(i)), i)] for i in range(units)
    ]
    return written("unit,x,y", np.vstack(rows))


def saved(rows):
    fewpoint.save(fewpoint.calibrate(*sweep(rows)), path := next(fresh) + ".json")
    return path


def stored_run(rows):
    run = fewpoint.Run.create(path := next(fresh) + ".run", SENSOR.range, GOAL)
    run.add_measurements({"x": x, "y": y} for x, y in zip(*sweep(rows), strict=True))
    return path


def regression(rows, columns):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, columns))
    return X, X[:, ::3].sum(axis=1) + 0.1 * rng.normal(size=rows)


def process(*words):
    """`words` are strings, or functions that give a fresh one for each run."""

    def run(*through):
        given = [str(word() if callable(word) else word) for word in words]
        done = subprocess.run([*through, sys.executable, *given], capture_output=True, text=True)
        assert done.returncode in (0, 3), done.stderr
        return done.stdout

    # A child inherits its parent's peak, so memory is read through a small process in between.
    run.megabytes = lambda: float(run(sys.executable, "-c", PEAK_OF_CHILD).split()[-1]) / 1e3
    return run


command = partial(process, Path(sys.executable).with_name("fewpoint"))
import_numpy = process("-c", "import numpy")


@job("python", 60, "scikit-learn")
def ard(rows):
    X, y = regression(rows, 12)
    return lambda: fewpoint.ARD().fit(X, y), lambda: ARDRegression().fit(X, y)


@job("python", 40, "Gaussian process")
def six_default_steps(rows):
    sensors = [family(np.random.default_rng(0)) for family in SET_ASIDE]
    sweeps = [sweep(rows, sensor) for sensor in sensors]

    def ours():
        for sensor, (x, y) in zip(sensors, sweeps, strict=True):
            mixture.layout_at.cache_clear()
            session = fewpoint.Session(sensor.range, 1.01 * sensor.noise)
            for pair in zip(x, y, strict=True):
                session.add_measurement(*pair)
            session.next_iteration()

    def theirs():
        for x, y in sweeps:
            places = (2 * (x - x.min()) / np.ptp(x) - 1)[:, None]
            grid = np.linspace(-1, 1, 401)[:, None]
            gaussian_process().fit(places, y).predict(grid, return_std=True)

    return ours, theirs


@job("python", 40)
def timed_step(rows):
    timing = fewpoint.Timing(read=1, input=fewpoint.Move(settle=600, travel=1800))
    x, rng = np.linspace(*SENSOR.range, rows // 4).repeat(4), np.random.default_rng(0)
    y = SENSOR.read(x, rng)

    def step():
        session = fewpoint.Session(SENSOR.range, GOAL, timing=timing)
        for pair in zip(x, y, strict=True):
            session.add_measurement(*pair)
        session.next_iteration()
        session.forecast()

    return [step]


@job("python", 30, "numpy.polyfit")
def straight_line(rows):
    x, y = sweep(rows)
    return lambda: fewpoint.calibrate(x, y, "poly:1").coefficients, partial(
        np.polyfit, x, y, 1, cov=True
    )


@job("python", 12, "curve_fit, given a start")
def formula(rows):
    def logistic(x, a, b, c, d):
        return d + (a - d) / (1 + (x / c) ** b)

    x, y = standards(rows)
    start = y[0], 1, np.median(x), y[-1]
    return lambda: fewpoint.calibrate(x, y, "4pl").parameter_std, partial(
        curve_fit, logistic, x, y, start
    )


@job("python", 77, "Gaussian process")
def a_surface(rows):
    x, t, y = surface(rows)
    return partial(fewpoint.calibrate, x, y, conditions={"T": t}), partial(
        process_on_a_surface, x, t, y, np.zeros((2, 1))
    )


@job("python", 1000, "least_squares")
def ellipsoid(rows):
    readings, upper = turned_compass(rows)[1], np.triu_indices(3)

    def misses(theta):
        correction = np.zeros((3, 3))
        correction[upper] = theta[3:]
        return np.linalg.norm((readings - theta[:3]) @ correction, axis=1) - 1

    start = np.r_[readings.mean(axis=0), np.eye(3)[upper] / 500]
    return partial(fewpoint.calibrate, None, readings, magnitude=1), partial(
        least_squares, misses, start, x_scale="jac"
    )


@job("python", 1000)
def known_axes(rows):
    return [partial(fewpoint.calibrate, *turned_compass(rows))]


@job("python", 100_000)
def calibrate(rows):
    return [partial(fewpoint.calibrate, *sweep(rows))]


@job("python", 100_000, "brentq, scaled up from 1,000")
def invert(rows):
    fit, readings = fewpoint.calibrate(*sweep(40)), sweep(rows)[1]
    curve = CubicSpline(SENSOR.grid, fit.curve.mean(SENSOR.grid))

    def theirs():
        for reading in np.linspace(*curve([1, 99]), 1000):
            brentq(lambda x, reading=reading: curve(x) - reading, *SENSOR.range)

    theirs.scale = rows / 1000
    return partial(fit.invert, readings), theirs


@job("python", 100_000)
def predict(rows):
    return [partial(fewpoint.calibrate(*sweep(40)).interval, sweep(rows)[0])]


@job("python", 100_000, "numpy.loadtxt")
def read_table(rows):
    path = table(rows)
    return lambda: fewpoint.read_table(path).select(), partial(
        np.loadtxt, path, delimiter=",", skiprows=1
    )


@job("python", 30)
def learn_a_prior(units):
    return [
        partial(
            fewpoint.Prior.learn,
            [fewpoint.calibrate(*sweep(30, seed=i)) for i in range(30)] * (units // 30),
        )
    ]


@job("python", 300)
def conformal(rows):
    X, y = regression(rows, 6)
    return [lambda: fewpoint.Conformal(Ridge()).fit(X, y).interval(X[:100])]


@job("python", 300)
def fly(rows):
    X, y = regression(rows, 6)
    return [lambda: fewpoint.Fly().fit(X, y).predict(X)]


@job("python", 30)
def search_step(rows):
    search = fewpoint.Search("minimise", range=[(0, 1)] * 3)
    for point in np.random.default_rng(0).random((rows, 3)):
        search.add_measurement(point, np.sin(5 * point).sum())
    return [lambda: deepcopy(search).recommend(1)]


@job("python", 8)
def common_mode(sensors):
    x = sweep(30)[0]
    readings = {str(i): sweep(30, seed=i)[1] for i in range(sensors)}
    return [partial(fewpoint.calibrate_together, x, readings)]


@job("command", 1, "import numpy")
def help(_):
    return command("--help"), import_numpy


@job("command", 40, "import numpy")
def add(rows):
    return command("add", stored_run(rows), 50, 1), import_numpy


@job("command", 40)
def next_points(rows):
    return [command("next", stored_run(rows))]


@job("command", 100_000)
def fit(rows):
    return [command("fit", table(rows))]


@job("command", 100_000)
def apply(rows):
    return [command("apply", saved(40), table(rows), "-o", next(fresh) + ".csv")]


@job("command", 40)
def check(rows):
    return [command("check", saved(40), table(rows))]


@job("command", 40)
def certificate(rows):
    return [command("certificate", stored_run(rows), "-o", next(fresh) + ".pdf")]


@job("command", 40)
def export(rows):
    return [command("export", stored_run(rows), "-o", next(fresh) + ".h")]


@job("command", 12)
def fit_a_formula(rows):
    return [command("fit", written("x,y", *standards(rows)), "--model", "4pl")]


@job("command", 77)
def fit_a_surface(rows):
    return [command("fit", written("x,T,y", *surface(rows)), "--condition", "T")]


@job("command", 1000)
def fit_an_ellipsoid(rows):
    path = written("a,b,c", turned_compass(rows)[1])
    return [command("fit", path, "--axes", "a,b,c", "--magnitude", 1)]


@job("command", 77)
def export_a_surface(rows):
    x, t, y = surface(rows)
    fewpoint.save(fewpoint.calibrate(x, y, conditions={"T": t}), path := next(fresh) + ".json")
    return [command("export", path, "-o", next(fresh) + ".h")]


@job("command", 10)
def export_a_station(points):
    goal = ("--goal", 3 * immunoassay(np.random.default_rng(0)).noise, "--points", points)
    return [command("export", saved_prior(), *goal, "-o", next(fresh) + ".wasm")]


@job("command", 200)
def fleet(units):
    return [command("fleet", lot(units), "--prior", saved_prior(), "-o", fresh.__next__)]


@job("command", 200)
def fleet_with_its_report(units):
    report = ("--report", next(fresh) + ".html", "--goal", 1)
    return [command("fleet", lot(units), "--prior", saved_prior(), "-o", fresh.__next__, *report)]


@job("command", 1000)
def import_rows(rows):
    return [command("import", lambda: stored_run(10), table(rows))]


@job("page", 100)
def show_a_run(rows):
    path = stored_run(rows)
    return [lambda: _ok(create_app(Path.cwd()).test_client().get(f"/run/{path}"))]


@job("page", 10)
def record_the_reading_that_ends_a_batch(rows):
    """The slowest kind: the run is fitted, judged and planned before the next point shows."""
    run = fewpoint.Run.create(path := next(fresh) + ".run", SENSOR.range, GOAL, batch=1)
    run.add_measurements({"x": x, "y": y} for x, y in zip(*sweep(rows), strict=True))
    client, rng = create_app(Path.cwd()).test_client(), np.random.default_rng(0)

    def record():
        x = run.unfinished[0].input_value if run.unfinished else rng.uniform(*SENSOR.range)
        form = {"after": len(run.measurements), "x": x, "y": SENSOR.read(np.array([x]), rng)[0]}
        _ok(client.post(f"/run/{path}", data=form, follow_redirects=True))

    return [record]


@job("page", 10_000)
def fit_a_dropped_file(rows):
    content, client = Path(table(rows)).read_bytes(), create_app(Path.cwd()).test_client()
    options = {"headers": {"Origin": "http://localhost"}, "follow_redirects": True}
    return [
        lambda: _ok(client.post("/", data={"table": (BytesIO(content), next(fresh))}, **options))
    ]


@job("page", 77)
def fit_a_dropped_surface(rows):
    content, client = Path(written("x,T,y", *surface(rows))).read_bytes(), _client()

    def drop_and_choose():
        sent = client.post("/", data={"table": (BytesIO(content), next(fresh))})
        form = {"x": 1, "y": 3, "condition": 2}
        page = client.post(sent.location, data=form, follow_redirects=True)
        assert "at most" in page.text, page.text

    return [drop_and_choose]


def _client():
    return create_app(Path.cwd()).test_client()


def _ok(response):
    assert response.status_code == 200, response.text


def best_seconds(calls):
    times, started = [], time.perf_counter()
    while len(times) < 4 or (time.perf_counter() - started < 1 and len(times) < 200):
        marks = [time.perf_counter()]
        for call in calls:
            mixture.layout_at.cache_clear()  # only a lot is fitted twice at the same inputs
            call()
            marks.append(time.perf_counter())
        times.append(np.diff(marks))
    return np.min(times, axis=0) * [getattr(call, "scale", 1) for call in calls]


def peak_megabytes(call):
    if hasattr(call, "megabytes"):
        return call.megabytes()
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


warnings.filterwarnings("ignore", module="sklearn")
print("| Job | Size | Time | Memory | Peer | Peer's time / ours |\n|---|--:|--:|--:|---|--:|")
with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    for name, usual, peer, prepare in JOBS:
        if sys.argv[1:] and not any(word in name for word in sys.argv[1:]):
            continue
        for size in (usual, 10 * usual)[: 1 + (usual > 1)]:
            calls = prepare(size)
            ours, *theirs = best_seconds(calls)
            lead = f"{theirs[0] / ours:.2f}" if theirs else ""
            milliseconds, memory = f"{float(f'{1e3 * ours:.3g}'):g}", peak_megabytes(calls[0])
            print(
                f"| {name} | {size:,} | {milliseconds} ms | {memory:.0f} MB | {peer} | {lead} |",
                flush=True,
            )

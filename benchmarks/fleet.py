"""The production line: a fleet's speed and memory, odd units, fixed plans, and one bath."""

import argparse
import filecmp
import os
import subprocess
import sys
import time
import warnings
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import families
import numpy as np

import fewpoint

PRODUCTS = [*families.SET_ASIDE, families.ntc_resistance]


def measured(product, rng, count=30):
    """An endless line of units, each with its inputs and readings."""
    while True:
        unit = product(rng)
        x = np.linspace(*unit.range, count)
        yield unit, x, unit.read(x, rng)


def learn(product, units=30):
    earlier = islice(measured(product, np.random.default_rng(1), 40), units)
    return fewpoint.Prior.learn(fewpoint.calibrate(x, y) for _, x, y in earlier)


def write_lot(folder, units):
    """As one file per unit in `lot`, and as one long table."""
    (folder / "lot").mkdir(parents=True)
    with open(folder / "lot.csv", "w") as table:
        table.write("unit,x,y\n")
        for number, (x, y) in enumerate(units):
            rows = [f"{a:.9g},{b:.9g}\n" for a, b in zip(x, y, strict=True)]
            (folder / "lot" / f"u{number:05}.csv").write_text("x,y\n" + "".join(rows))
            table.writelines(f"u{number:05},{row}" for row in rows)


def gaussian_process_seconds(readings):
    """Per unit, for scikit-learn's process with a Matérn kernel and fitted noise."""
    from peers import gaussian_process

    start = time.process_time()
    with warnings.catch_warnings(action="ignore"):
        for y in readings:
            place = np.linspace(-1, 1, len(y))[:, None]
            gaussian_process().fit(place, y)
    return (time.process_time() - start) / len(readings)


def fit():
    """Processor time of the fit alone. The Gaussian process is timed on the first 100 units."""
    for product in PRODUCTS:
        prior, line = learn(product), measured(product, np.random.default_rng(2))
        units, start, done = [(x, y) for _, x, y in islice(line, 10_000)], time.process_time(), 0
        for _ in fewpoint.calibrate_each(units, prior=prior):
            done += 1
            if time.process_time() - start > 5:
                break
        ours = (time.process_time() - start) / done
        theirs = gaussian_process_seconds([y for _, y in units[:100]])
        print(
            f"{product.__name__:<16}{done:6} units, {1e3 * ours:.3f} ms each, against "
            f"{1e3 * theirs:.1f} ms: {theirs / ours:.1f}x"
        )


# A small parent, since a process's peak memory starts at that of the one that forked it.
_MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss / 1024)"""


def command():
    """The whole command, in turns with the Gaussian process on 200 units. Medians of three."""
    from distributed import LocalCluster

    def once(source, output, *more):
        program = Path(sys.executable).with_name("fewpoint")
        call = [program, "fleet", source, "-o", output, "--prior", folder / "prior.json", *more]
        theirs = count * gaussian_process_seconds([y for _, y in units[:200]])
        os.sync()  # or the files of the turn before are written in this one
        start = time.perf_counter()
        used = subprocess.check_output([sys.executable, "-c", _MEASURE, *call], text=True)
        took = time.perf_counter() - start
        return took, theirs / took, *map(float, used.split())

    def run(label, source, *more):
        turns = [once(folder / source, folder / f"{label} {n}", *more) for n in range(3)]
        figures = "{:.1f} s, {:.1f}x; {:.1f} s of processor, {:.0f} MB".format(*np.median(turns, 0))
        print(f"{product.__name__:<16}{count:6} units, {label:<7}{figures}", flush=True)

    lots = [(families.pyrometer, 1000), (families.pyrometer, 10_000)]
    for product, count in [*lots, (families.absorption_line, 2000), (families.overload_stop, 2000)]:
        units = [(x, y) for _, x, y in islice(measured(product, np.random.default_rng(2)), count)]
        with TemporaryDirectory() as name:
            write_lot(folder := Path(name), units)
            fewpoint.save(learn(product), folder / "prior.json")
            run("folder", "lot")
            run("table", "lot.csv")
            if count < 10_000:
                continue
            options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
            with LocalCluster(n_workers=2, **options) as cluster:
                run("Dask", "lot.csv", "--cluster", cluster.scheduler_address)
            local = folder / "table 0"
            names = ["summary.csv", *(f"units/{name}" for name in os.listdir(local / "units"))]
            same = filecmp.cmpfiles(local, folder / "Dask 0", names, shallow=False)[0]
            print(f"{len(same)} of {len(names)} files are identical on Dask")


def odd():
    """Without a prior: lots of 20, two with ten noise stds added over a third of the range."""
    for product in PRODUCTS:
        rng, caught, accused = np.random.default_rng(3), 0, 0
        for _ in range(10):
            units = []
            for number, (unit, x, y) in enumerate(islice(measured(product, rng), 20)):
                start = rng.integers(21)
                y[start : start + 10] += 10 * unit.noise * (number < 2)
                units.append((x, y))
            with TemporaryDirectory() as name:
                write_lot(folder := Path(name), units)
                found = fewpoint.fit_fleet(folder / "lot.csv", folder / "out", workers=1).odd
            caught += len(found.keys() & {"u00000", "u00001"})
            accused += len(found.keys() - {"u00000", "u00001"})
        print(f"{product.__name__:<16}named {caught} of 20 faulty, {accused} of 180 sound units")


def judge_plan(product, prior, points, count=300):
    """The plan, the median band that units then state, and how many readings it holds."""
    plan, rng, bands, held = fewpoint.fixed_plan(prior, points), np.random.default_rng(4), [], []
    for unit in (product(rng) for _ in range(count)):
        found = fewpoint.calibrate(plan.inputs, unit.read(plan.inputs, rng), prior=prior)
        band, fresh = found.interval(unit.grid), unit.read(unit.grid, rng)
        bands.append(np.max(band.upper - band.lower) / 2)
        held.append(np.mean((band.lower <= fresh) & (fresh <= band.upper)))
    return plan, np.median(bands), np.mean(held)


def plan():
    for product in PRODUCTS:
        prior = learn(product)
        for points in (3, 6):
            found, band, held = judge_plan(product, prior, points)
            print(
                f"{product.__name__:<16}{points} points: band {found.band / found.noise_std:.1f} "
                f"noise stds, stated / expected {band / found.band:.2f}, holds {held:.1%}"
            )


def bath():
    """Set points until eight sensors meet 1.5 times their noise, each read at every one."""

    def joint(array):
        return array.set_points()

    def in_turn(array):
        wishes = array.recommendations()
        array.unfinished = list(wishes)
        return [point.input_value for point in next(iter(wishes.values()), ())]

    for product in (families.ntc_resistance, families.overload_stop, families.absorption_line):
        counts = {joint: [], in_turn: []}
        for choose, seed in ((choose, seed) for choose in counts for seed in range(6)):
            rng = np.random.default_rng(seed)
            units = {f"s{i}": product(rng) for i in range(8)}
            array = fewpoint.SharedStimulus(
                {name: fewpoint.Session(u.range, 1.5 * u.noise) for name, u in units.items()}
            )
            counts[choose].append(0)
            while points := choose(array):
                counts[choose][-1] += len(points)
                for x in points:
                    array.add_round(
                        x, {name: units[name].read(x, rng) for name in array.unfinished}
                    )
        figures = ", ".join(f"{way.__name__} {np.mean(n):.0f}" for way, n in counts.items())
        print(f"{product.__name__:<16}{figures}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (fit, command, odd, plan, bath)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=parts)
    parts[parser.parse_args().part]()

"""Commands that need no rig: a demonstration, a comparison, and a simulated bench."""

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import click

from fewpoint.cli import options, show
from fewpoint.cli.drive import progress
from fewpoint.words import as_typed, duration, quantity

if TYPE_CHECKING:
    from fewpoint.bench.comparison import Race


# The names in `bench.simulated.SENSORS`, which --help must not load.
_SENSOR = click.Choice(["amplifier", "hall", "thermistor"])


@click.command()
@click.option(
    "--seed", type=click.IntRange(min=0), default=0, help="The seed of the simulated noise."
)
@options.results
def demo(seed: int, output: str | None, plot: str | None) -> None:
    """Calibrate a simulated thermistor to ±0.1 °C."""

    from fewpoint.bench.comparison import BATH, beside_the_sweep
    from fewpoint.bench.runner import measure_to_end
    from fewpoint.bench.simulated import SENSORS
    from fewpoint.files.results.records import record_of
    from fewpoint.loop.single.session import Session

    sensor = SENSORS["thermistor"]
    session = Session(sensor.range, "±0.1 °C", units=sensor.units, timing=BATH)
    show.say(
        f"Calibrating {sensor.description} (simulated),",
        f"from {sensor.range[0]} to {sensor.range[1]} °C, to ±0.1 °C,",
        "in a bath that takes 20 min to settle.\n",
    )
    step = measure_to_end(session, sensor.rig(seed), progress(lambda: session))
    record = record_of(session).labelled(("temperature", "voltage"))
    show.calibration(record)
    grid = session.limits.input.grid(400)[1:-1]
    worst = abs(record.calibration.invert(sensor.curve(grid)).value - grid).max()
    show.say(
        "The simulation knows the true curve:",
        f"the fitted curve is within {quantity(float(worst), '°C', 2)} of it everywhere.",
    )
    show.say(_saving(beside_the_sweep(session, sensor, seed)))
    show.say(
        step.message,
        show.write_results(record, output, plot),
        "Start your own with `fewpoint new`.",
    )


@click.command()
@click.argument("file", required=False)
@options.table
@click.option(
    "--sensor",
    type=_SENSOR,
    default="amplifier",
    show_default=True,
    help="The simulated sensor, if no file is given.",
)
@options.model
@options.rules
@click.option("--runs", type=int, default=10, show_default=True)
@click.option("-o", "--output", default="compare.png", show_default=True, help="The plot.")
def compare(
    file: str | None,
    sensor: str,
    model: str | None,
    rules: str,
    runs: int,
    output: str,
    **columns: Any,
) -> None:
    """Compare recommended points with evenly spaced points.

    FILE is a recorded sweep. Without one, a simulated sensor is measured.
    """
    from fewpoint.bench import comparison
    from fewpoint.bench.simulated import SENSORS
    from fewpoint.files.tables.fitting import data_in
    from fewpoint.report import plots

    if file:
        chosen = options.select(file, outer_by_default=True, **columns)
        show.selection(chosen, file)
        unit, truth = chosen.y.unit, "a fit to every row"
        found = comparison.compare_on_recording(data_in(chosen), model, rules, runs)
    else:
        unit, truth = SENSORS[sensor].units[1], f"the true curve of {SENSORS[sensor].description}"
        found = comparison.compare_on_sensor(SENSORS[sensor], model, rules, runs)
    show.say(f"Worst error against {truth}, typical of {runs} runs:")
    show.table(
        ["measurements", "active", "evenly spaced", "even / active"],
        (
            [str(n), quantity(a, unit), quantity(e, unit), f"{e / a:.2f}"]
            for n, a, e in zip(*found, strict=True)
        ),
    )
    plots.save_figure(plots.comparison_figure(*found, unit), output)
    ahead = int((found.active < found.even).sum())
    show.say(f"Active sampling is better at {ahead} of {len(found.counts)} counts. Wrote {output}.")
    if not file and rules == "default":
        show.say("In a bath that takes 20 min to settle, with a goal of three times the noise:")
        show.say(_saving(comparison.race(SENSORS[sensor], model, runs)))


def _saving(race: "Race") -> str:
    return (
        f"The run took {duration(race.seconds)} at {race.set_points:g} set points. The usual sweep "
        f"needs {duration(race.sweep_seconds)} at {race.sweep_set_points:g}, which is "
        f"{race.sweep_seconds / race.seconds:.1f} times as long."
    )


@click.command()
@click.argument("sensor", type=_SENSOR, default="thermistor")
@click.option("-o", "--output", default="mock.toml", show_default=True, help="The bench file.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="By default, any free port.")
def mock(sensor: str, output: str, port: int) -> None:
    """Serve a simulated bench on this computer, for practice."""
    from fewpoint.bench.mock import MockBench
    from fewpoint.bench.simulated import SENSORS

    chosen = SENSORS[sensor]
    (low, high), (x_unit, y_unit) = chosen.range, chosen.units
    with MockBench(chosen, port) as bench, suppress(KeyboardInterrupt):
        bench.write_bench(output)
        show.say(
            f"Serving {chosen.description} at {bench.address}, until Ctrl-C. Wrote {output}.",
            f"In another terminal:\n  fewpoint new rehearsal.run --range {low:g} {high:g}",
            f"--goal moderate --x-unit {x_unit} --y-unit {y_unit}\n ",
            f"fewpoint run rehearsal.run --bench {as_typed(output)}",
        )
        bench.serve_forever()

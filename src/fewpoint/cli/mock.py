"""The command that serves a simulated bench to rehearse with."""

from contextlib import suppress

import click

from fewpoint.cli import show
from fewpoint.words import as_typed

# The names in `bench.simulated.SENSORS`, which --help must not load.
SENSOR = click.Choice(["amplifier", "hall", "thermistor"])


@click.command()
@click.argument("sensor", type=SENSOR, default="thermistor")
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

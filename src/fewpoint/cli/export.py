"""The command that turns a calibration into firmware."""

from typing import Any

import click

from fewpoint.cli import options, show


@click.command()
@click.argument("calibration", metavar="CAL.json|PRIOR.json")
@click.option("-o", "--output", required=True, metavar="NAME.h|.csv|.wasm|.bin")
@options.precision
@click.option(
    "--product",
    metavar="PRIOR.json|CAL.json",
    help="Write the header for all units of this product (.h), or the unit's coefficients for it.",
)
@click.option(
    "--goal", help="From a prior, write a station that calibrates each unit to this goal."
)
@click.option(
    "--points", type=int, help="The most points that the station measures; 30 by default."
)
@click.option("--step", type=options.NUMBER, help="The station sets the input only in these steps.")
@click.option("--settings", metavar="A,B,...", help="The only inputs that the station can set.")
def export(calibration: str, output: str, **given: Any) -> None:
    """Write firmware for a unit or a product, or a station that calibrates units."""
    from fewpoint.files.results import load, load_any
    from fewpoint.report.export import export as write

    stated = {name: value for name, value in given.items() if value is not None}
    for name, read in (("product", load), ("settings", options.parse_list)):
        if name in stated:
            stated[name] = read(stated[name])
    source = load_any(calibration)
    for line in write(source, output, **stated).statement:
        show.say(line)
    show.say(f"Wrote {output}.")

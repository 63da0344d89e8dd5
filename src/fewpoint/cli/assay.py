"""The command for an analytical chemist's figures."""

from math import isnan
from typing import Any

import click

from fewpoint.cli import options, show
from fewpoint.words import heading, quantity, to_match

_MOST_STANDARDS = 60


@click.command()
@options.calibration
@click.option(
    "--alpha", type=options.NUMBER, default=0.05, help="The probability of a false positive."
)
@click.option("--beta", type=options.NUMBER, help="That of a false negative. By default, alpha.")
@click.option("--readings", default=1, help="How many readings are averaged for one sample.")
@click.option("--standard-addition", "added", is_flag=True, help="The input is the amount added.")
@options.as_json
def assay(calibration: str, added: bool, as_json: bool, **chances: Any) -> None:
    """Give limits of detection, R², and each standard calculated back."""
    from fewpoint.files.results import load_record
    from fewpoint.fit import chemistry

    record = load_record(calibration)
    fit, data, unit = record.calibration, record.fitted, record.units[0]
    found: dict[str, Any] = {}
    if added:
        found["standard_addition"] = (sample := chemistry.standard_addition(fit))._asdict()
        said = (
            f"The sample contains {to_match(sample.value, sample.std, unit)}, standard "
            f"uncertainty {to_match(sample.std, sample.std)} (95%: "
            f"{to_match(sample.lower, sample.std)} to {to_match(sample.upper, sample.std)})."
        )
    else:
        found["limits"] = (limits := chemistry.detection_limits(fit, **chances))._asdict()
        shown = ("beyond the range" if isnan(v) else quantity(v, unit, 3) for v in limits)
        said = "Decision limit {}, detection limit {}, quantification limit {}.".format(*shown)
    if len(data):
        back = chemistry.back_calculated(fit, data.x, data.y, data.conditions)
        found |= {"r_squared": back.r_squared, "found": back.found, "recovery": back.recovery}
    if as_json:
        return show.as_json(found)
    if 0 < len(data) <= _MOST_STANDARDS:
        rows = zip(data.x, data.y, back.found, back.recovery, strict=True)
        show.table(
            [*map(heading, record.names, record.units), "calculated back", "recovery"],
            (
                [
                    *(quantity(v, digits=8) for v in (x, y)),
                    "no single value" if isnan(value) else quantity(value, digits=4),
                    "" if isnan(share) else f"{share:.1%}",
                ]
                for x, y, value, share in rows
            ),
        )
    show.say(f"R² is {back.r_squared:.6f}." if len(data) else "", said)

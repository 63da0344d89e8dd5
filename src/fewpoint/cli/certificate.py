"""The command that writes a certificate."""

from dataclasses import fields
from typing import Any

import click

from fewpoint.cli import options, show
from fewpoint.report.details import Details, read_details

_REPEATED = ("at", "uncertainty", "reference_std")
_details = options.together(
    *(
        click.option(
            f"--{f.name.replace('_', '-')}", multiple=f.name in _REPEATED, help=f.metadata["help"]
        )
        for f in fields(Details)
    )
)


@click.command()
@options.calibration
@click.option("-o", "--output", required=True, metavar="NAME.html|.pdf|.json|.xml")
@click.option("--as-found", metavar="CAL.json", help="The item's calibration before adjustment.")
@options.history
@click.option(
    "--details",
    metavar="FILE.toml",
    help="A file with any of the options below. Options override it.",
)
@click.option("--logo", metavar="FILE.png", help="The laboratory's logo, as PNG or JPEG.")
@_details
def certificate(calibration: str, output: str, details: str | None, **given: Any) -> None:
    """Write a calibration certificate.

    A field that is not given is shown as missing.
    """
    from fewpoint.report.certificate import save_certificate

    stated = read_details(details) if details else {}
    stated = stated | {name: value for name, value in given.items() if value not in (None, ())}
    found = save_certificate(calibration, output, **stated)
    for alert in found["alerts"]:
        show.say(alert)
    if found["as_found"] and found["conformity"]:
        show.say(f"As found: {found['as_found']['conformity']['statement']}")
        show.say(f"As left: {found['conformity']['statement']}")
    elif found["conformity"]:
        show.say(found["conformity"]["statement"])
    if "matrix" not in found and not stated.get("reading_is"):
        show.say(f"Second column taken as: {found['reading_is']} (--reading-is changes that).")
    if missing := [name.replace("_", "-") for name, text in found["details"].items() if not text]:
        show.say(f"Shown as not given: {', '.join(missing)}.")
    if output.lower().endswith(".pdf"):
        from fewpoint.report.fonts import font_for

        if lacking := [c for c in dict.fromkeys(str(found["sections"])) if not font_for(c)]:
            show.say(
                f"No installed font has {''.join(lacking[:10])}, so the PDF shows boxes. Install "
                "one, such as Noto Sans CJK for Chinese or Japanese, or write .html."
            )
    show.say(f"Wrote {output}.")

"""What a certificate says of a sensor with several axes. The usual renderers print it."""

import re
from importlib.metadata import version
from typing import Any

import numpy as np
from scipy.special import stdtrit

from fewpoint.amounts import parts_of
from fewpoint.calibration.axes import AxesCalibration
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.tables.headers import name_and_unit
from fewpoint.report.axes import text
from fewpoint.report.blocks import Block, detail_blocks, split_table
from fewpoint.report.budget import COVERAGE
from fewpoint.report.contents import FORMAT
from fewpoint.report.details import PRINTED, Details
from fewpoint.report.sizes import INPUT, Sizes
from fewpoint.words import from_to, quantity, rounded_up, to_match

_WIDEST = 5  # columns of figures that a page holds


_SETTINGS = ("reference_std", "statement")


def axes_contents(fit: AxesCalibration, details: Details, **enclosed: Any) -> dict[str, Any]:
    """`enclosed` are the other files that were offered, none of which it takes."""
    given = (name for name, value in (vars(details) | enclosed).items() if value)
    if others := [name for name in given if name not in (*PRINTED, *_SETTINGS)]:
        raise InputError(
            f"A certificate for several axes takes no {others[0]}. Leave it out: beside the "
            "printed fields, it takes reference_std, statement and logo."
        )
    inputs, at = text.probes(fit)
    own = fit.invert(fit.predict(inputs, at), at).std
    if np.isnan(own).any():
        raise InputError("The response folds back within the range. Calibrate a narrower one.")
    reference = _reference_std(fit, details.reference_std, inputs)
    combined = np.hypot(own, reference)
    factor = stdtrit(fit.dof * (combined / own) ** 4, 0.5 + COVERAGE / 2)  # by Welch-Satterthwaite
    worst = (factor * combined).argmax(axis=0), np.arange(own.shape[1])
    own, reference, factor, expanded = (
        a[worst] for a in (own, reference, factor, factor * combined)
    )
    unit = fit.units[0]
    results = text.Listing(
        "U is the largest expanded uncertainty of one corrected reading over the range, for 95% "
        "coverage on each axis, and rests on the model. It combines the standard uncertainties "
        "beside it: of the scatter of the readings together with the fit "
        f"({fit.dof:.0f} degrees of freedom), and of the reference. k is Student's t for their "
        "effective degrees of freedom.",
        ["input", "range", "scatter and fit", "reference", "k", "U"],
        [
            [
                name,
                from_to(span, unit, 6),
                quantity(own[i], unit, 2),
                quantity(reference[i], unit, 2) if details.reference_std else "not included",
                f"{factor[i]:.2f}",
                to_match(rounded_up(expanded[i]), rounded_up(expanded[i]), unit),
            ]
            for i, (name, span) in enumerate(zip(fit.input_names, fit.range, strict=True))
        ],
    )
    lacking = [] if details.reference_std else ["The uncertainty of the reference is NOT included."]
    record = [
        ("Unit of the readings", fit.units[1] or None),
        *((name, f"{low:g} to {high:g}") for name, (low, high) in fit.conditions.items()),
        ("Reference's standard uncertainty", details.reference_std or None),
        ("Software", f"Fewpoint {version('fewpoint')}"),
        ("Measurements, SHA-256", fit.evidence.sha256),
    ]
    said = [remark for remark in text.remarks(fit) if remark not in fit.notes]
    sections = {
        "": detail_blocks(details),
        "Results": [
            *_blocks(results),
            {"figure": "curve", "caption": "The readings before and after correction."},
        ],
        "Equations": [block for listing in text.listings(fit) for block in _blocks(listing)],
        "Method and record": [
            {"text": " ".join([*said, "The results relate only to the item calibrated."])},
            {"fields": record, "columns": 1},
        ],
    }
    arrays = ("offset", "offset_std", "matrix", "matrix_std", "correction", "range")
    return {
        "format": FORMAT,
        "version": 2,
        "alerts": [*lacking, *fit.notes],
        "details": details.printed,
        "names": [fit.input_names, fit.reading_names],
        "units": fit.units,
        "reading_is": "signal",
        "conformity": None,
        "as_found": None,
        **{name: getattr(fit, name).tolist() for name in arrays},
        "terms": {name: fit.weights[row].tolist() for name, row in fit.terms.items()},
        "expanded_uncertainty": expanded.tolist(),
        "coverage_factors": factor.tolist(),
        "reference_std": reference.tolist() if details.reference_std else None,
        "measurements_sha256": fit.evidence.sha256,
        "sections": [{"title": title, "blocks": blocks} for title, blocks in sections.items()],
    }


def _reference_std(fit: AxesCalibration, stated: str, inputs: Array) -> Array:
    """At each of the inputs, on each axis."""
    units = [fit.units[0] or name_and_unit(name)[1] for name in fit.input_names]
    found = np.zeros_like(inputs)
    for part in parts_of(stated):
        if len(set(units)) > 1 and not re.search("%|ppm", part):
            raise InputError(
                "The inputs differ in their units, so no one amount fits them all. Give "
                "reference_std as a share, such as '0.02 % of input' or '0.01 % span'."
            )
        for axis, (x, unit, (low, high)) in enumerate(zip(inputs.T, units, fit.range, strict=True)):
            size = Sizes({INPUT: unit}, (low, high), 1.0).size(part, "reference_std")
            found[:, axis] = np.hypot(found[:, axis], size(x, x, np.ones_like(x)))
    return found


def axes_figures(fit: AxesCalibration) -> dict[str, bytes]:
    from fewpoint.report.axes.plots import axes_figure
    from fewpoint.report.plots import to_bytes

    return {"curve": to_bytes(axes_figure(fit), "svg")}


def _blocks(listing: text.Listing) -> list[Block]:
    first, *columns = (
        (cells[0], list(cells[1:])) for cells in zip(listing.header, *listing.rows, strict=True)
    )
    most = _WIDEST if len(columns) <= _WIDEST + 1 else _WIDEST - 1
    return [{"text": listing.title}, *split_table(first, columns, most)]

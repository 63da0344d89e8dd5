"""A calibration of several axes in words and tables."""

from typing import NamedTuple

import numpy as np

from fewpoint.calibration import poses
from fewpoint.calibration.axes import AxesCalibration
from fewpoint.checks import Array
from fewpoint.words import counted, quantity, to_match

_MOST_LISTED = 15


class Listing(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def formula(fit: AxesCalibration) -> str:
    further = " - further terms" if fit.terms else ""
    return f"input = correction × (reading - offset{further})"


def listings(fit: AxesCalibration) -> list[Listing]:
    """Each figure is followed by its standard uncertainty."""
    figures = np.column_stack([fit.offset, fit.matrix, fit.gains])
    stds = np.column_stack([fit.offset_std, fit.matrix_std, fit.gain_std])
    has_gain = len(fit.range) <= 3  # more inputs than three are of mixed kinds
    shown = slice(None if has_gain else -1)
    found = [
        Listing(
            "reading = offset + matrix × input, with standard uncertainties",
            ["", *["offset", *fit.input_names, "gain"][shown], "noise"],
            [
                [name, *map(_with_std, row[shown], std[shown]), quantity(noise, digits=2)]
                for name, row, std, noise in zip(
                    fit.reading_names, figures, stds, fit.noise_std, strict=True
                )
            ],
        )
    ]
    if fit.terms:
        rows = [
            [name, term, _with_std(fit.weights[row, axis], fit.weight_std[row, axis])]
            for axis, name in enumerate(fit.reading_names)
            for term, row in fit.terms.items()
            if fit.weights[row, axis]
        ]
        found.append(Listing("Further terms of each reading", ["", "term", "coefficient"], rows))
    rows = [
        [name, *(quantity(value, digits=7) for value in row)]
        for name, row in zip(fit.input_names, fit.correction, strict=True)
    ]
    return [*found, Listing(f"The correction: {formula(fit)}", ["", *fit.reading_names], rows)]


def _with_std(value: float, std: float) -> str:
    return f"{to_match(value, std)} ± {to_match(std, std)}"


def probes(fit: AxesCalibration) -> tuple[Array, dict[str, Array]]:
    """Inputs and conditions that fill the calibrated range, or the sphere, ends included."""
    rng, spans = np.random.default_rng(0), np.vstack([fit.range, *fit.conditions.values()])
    shares = rng.uniform(-0.5, 1.5, (2000, len(spans))).clip(0, 1)
    points = spans[:, 0] + np.ptp(spans, axis=1) * shares
    inputs = points[:, : len(fit.range)]
    if fit.magnitude:
        inputs = fit.magnitude * poses.unit(rng.normal(size=inputs.shape))
    return inputs, dict(zip(fit.conditions, points[:, len(fit.range) :].T, strict=True))


def remarks(fit: AxesCalibration, lines: Array | None = None) -> list[str]:
    """`lines` are the numbers of the rows in their file."""
    evidence = fit.evidence
    said = [f"Fitted {counted(evidence.visits, 'point')} from {counted(evidence.rows, 'row')}."]
    if off := list(fit.disturbed):
        numbers = (np.add(off, 1) if lines is None else lines[off])[:_MOST_LISTED]
        listed = ", ".join(map(str, numbers)) + ", …" * (len(off) > _MOST_LISTED)
        where = "row" if lines is None else "line"
        said.append(f"Left out as outliers: {counted(len(off), 'reading')} ({where} {listed}).")
    if fit.magnitude:
        said.append(
            f"Only the field's strength, {quantity(fit.magnitude, fit.units[0], 10)}, was known. "
            "It does not show how the sensor is aligned in its housing, so the matrix is symmetric."
        )
    return [*said, *fit.notes]

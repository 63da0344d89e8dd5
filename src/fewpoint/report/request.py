"""The settings of a certificate, read from their text and checked against the record."""

import math
import re
from dataclasses import dataclass, replace
from datetime import date
from enum import StrEnum

import numpy as np

from fewpoint import checks
from fewpoint.amounts import parts_of
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record
from fewpoint.fit.history import Drift, drift
from fewpoint.models.formulas.nominal import Nominal, nominal_curve
from fewpoint.models.variable import Variable
from fewpoint.report.details import Details
from fewpoint.report.enclosures import Enclosures
from fewpoint.report.sizes import INPUT, READING, Line, Size, Sizes
from fewpoint.units import conversion, is_one_unit, same_unit
from fewpoint.words import parse_condition, parse_number, quantity

MOST_INPUTS = 120


class Meaning(StrEnum):
    """What the second column is."""

    SIGNAL = "signal"  # another quantity than the input, so there is nothing to subtract
    INDICATION = "indication"  # the item's own idea of the input
    CORRECTION = "correction"  # reference less indication, as in GUM H.3
    ERROR = "error"  # indication less reference

    @property
    def is_difference(self) -> bool:
        return self in (Meaning.CORRECTION, Meaning.ERROR)


@dataclass(frozen=True, eq=False)
class Request:
    record: Record
    details: Details
    enclosures: Enclosures
    meaning: Meaning
    measured: Span
    inputs: Array
    conditions: dict[str, float]
    reference_std: float  # this and the next are 0 if not given
    resolution: float
    nominal: Nominal | None  # an indication's is the reference value, unless another is given
    tolerance: Size | None
    specification: str
    lines: tuple[Line, ...]
    capability: Size | None
    drift: Drift | None = None
    drift_years: float = 0.0
    as_found: "Request | None" = None

    @property
    def fine_grid(self) -> Array:
        return Variable(self.measured, self.record.calibration.input.log).grid(1001)

    @property
    def amendments(self) -> tuple[str, ...]:
        before = self.enclosures.as_found.amendments if self.enclosures.as_found else ()
        return (*self.record.amendments, *(f"As found: {line}" for line in before))

    @property
    def has_errors(self) -> bool:
        """Whether there is anything nominal for a reading to differ from."""
        return self.nominal is not None or self.meaning is not Meaning.SIGNAL

    @property
    def judged(self) -> bool:
        return self.has_errors and self.tolerance is not None

    @property
    def errors_of_input(self) -> bool:
        """Whether errors are stated in the input's unit, as a Pt100's are against a class."""
        of_input = self.tolerance is not None and self.tolerance.of_input
        return of_input and self.nominal is not None and not same_unit(*self.record.units)

    @property
    def error_unit(self) -> str:
        return self.record.units[0 if self.errors_of_input else 1]

    @classmethod
    def read(
        cls, record: Record, details: Details, enclosures: Enclosures | None = None
    ) -> "Request":
        fit, (x_unit, y_unit) = record.calibration, record.units
        if not fit.rows:
            raise InputError("Nothing has been measured yet, so there is nothing to certify.")
        nominal = _nominal(record, details)
        meaning = _meaning(record, details.reading_is.lower(), nominal)
        fitted = record.fitted.x if len(record.data) else np.array(fit.range)
        measured = float(fitted.min()), float(fitted.max())
        inputs, conditions = _inputs_and_conditions(details.at)
        if nominal:
            nominal.require_inputs(np.union1d(np.append(measured, inputs), fitted))
        ends = np.array(fit.range)
        rise = nominal(ends) if nominal else ends if meaning.is_difference else fit.curve.mean(ends)
        sizes = Sizes({READING: y_unit, INPUT: x_unit}, fit.range, np.ptp(rise) / np.ptp(ends))
        if details.resolution:
            of_reading = replace(sizes, units={READING: y_unit})
            sizes = replace(sizes, step=of_reading.constant(details.resolution, "The resolution"))
        tolerance, standard = None, ""
        if details.tolerance:
            tolerance, standard = sizes.tolerance(
                details.tolerance, nominal.kind if nominal else ""
            )
        lines = tuple(map(sizes.line, parts_of(details.uncertainty)))
        if len({line.name for line in lines}) < len(lines):
            raise InputError("Two lines of the budget have one name. Give each its own.")
        request = cls(
            record,
            details,
            enclosures or Enclosures(),
            meaning,
            measured,
            np.unique(inputs) if inputs else _round_inputs(measured, fit.input.log),
            conditions,
            _reference_std(details.reference_std, replace(sizes, units={INPUT: x_unit}), record),
            sizes.step,
            nominal,
            tolerance,
            "; ".join(filter(None, [details.specification, standard])),
            lines,
            sizes.size(details.capability, "The capability") if details.capability else None,
        )
        return _with_as_found(_with_history(request))


def _nominal(record: Record, details: Details) -> Nominal | None:
    """As stated, or else the one from which the deviation was fitted."""
    formula, text = record.calibration.formula, details.nominal
    if not text and formula and formula.recipe:
        text = formula.recipe.get("nominal", "")
    shows_input = details.reading_is.lower() not in ("", Meaning.SIGNAL)
    shown = conversion(*record.units) if shows_input and not text else None
    if shown and shown.said:  # the item shows the input in another unit
        text = f"{shown.scale:.12g}*x" + (f" + {shown.offset:.12g}" if shown.offset else "")
    return nominal_curve(text, record.units) if text else None


def _reference_std(text: str, sizes: Sizes, record: Record) -> float:
    stated = math.hypot(*(sizes.constant(part, "reference_std") for part in parts_of(text)))
    if stated and (own := record.calibration.reference_std) and not np.isclose(stated / own, 1):
        raise InputError(
            f"reference_std is {stated:g}, but the fit was given {own:g}. Leave it out here, or "
            "give a further part as a line of `uncertainty`."
        )
    return stated or record.calibration.reference_std


def _with_as_found(request: Request) -> Request:
    if (found := request.enclosures.as_found) is None:
        return request
    if not (len(found.data) and len(request.record.data)):
        raise InputError("As found and as left both need their measurements. Give saved files.")
    if not all(map(is_one_unit, found.units, request.record.units)):
        raise InputError(
            f"The calibration as found is in {' and '.join(found.units)}, but the one as left in "
            f"{' and '.join(request.record.units)}. Fit one again with --x-unit and --y-unit."
        )
    nominal = request.nominal.text if request.nominal else ""
    alike = replace(
        request.details, at="", drift_over="", nominal=nominal, reading_is=str(request.meaning)
    )
    before = Request.read(found.labelled(units=request.record.units), alike)
    before = replace(
        before,
        reference_std=before.reference_std or request.reference_std,
        tolerance=request.tolerance,
    )
    return replace(request, as_found=before)


def _with_history(request: Request) -> Request:
    details, earlier = request.details, request.enclosures.history
    if not earlier:
        if details.drift_over:
            raise InputError("drift_over needs earlier calibrations. Give them as `history`.")
        return request
    if not (days := calibration_dates(request)):
        raise InputError(
            "A history needs this calibration's date. Give `calibrated` as YYYY-MM-DD."
        )
    if days[0] <= max(earlier):
        raise InputError(
            f"The history has a calibration of {max(earlier)}, which is not before this one, of "
            f"{days[0]}. Correct that date in `history`, or `calibrated`."
        )
    # An adjustment is no drift.
    latest = (request.enclosures.as_found or request.record).calibration
    latest = replace(latest, reference_std=latest.reference_std or request.reference_std)
    years = 0.0
    if details.drift_over:
        count, _, unit = details.drift_over.partition(" ")
        if not (to_years := conversion(unit.strip(), "year")):
            raise InputError('Write drift_over as a time, such as "1 year" or "6 months".')
        years = to_years(checks.positive(parse_number(count), "drift_over"))
    slope = request.nominal.slope if request.nominal else np.ones_like
    found = drift({**earlier, days[0]: latest}, slope if request.meaning.is_difference else None)
    return replace(request, drift=found, drift_years=years)


def calibration_dates(request: Request) -> list[date]:
    """As stated, or else as a run recorded them, earliest first."""
    text = request.details.calibrated or " ".join(request.record.measured)
    try:
        return sorted(map(date.fromisoformat, re.findall(r"\d{4}-\d\d-\d\d", text)))
    except ValueError:
        raise InputError(f"The date of calibration, {text}, is not in the calendar.") from None


def named_difference(record: Record) -> Meaning | None:
    """What the second column's name says that it is, if it names a difference."""
    words = set(re.findall("[a-z]+", record.names[1].lower()))
    if words & {"correction", "corrections"}:
        return Meaning.CORRECTION
    return Meaning.ERROR if words & {"error", "errors", "deviation"} else None


def _meaning(record: Record, stated: str, nominal: Nominal | None) -> Meaning:
    x_unit, y_unit = record.units
    alike = same_unit(x_unit, y_unit)
    if not stated:
        named = named_difference(record)
        unstated = named is Meaning.CORRECTION and not (x_unit and y_unit)
        if named and (alike or unstated or nominal):
            return named
        shows_input = not nominal or nominal.kind
        return Meaning.INDICATION if alike and x_unit and shows_input else Meaning.SIGNAL
    if stated not in list(Meaning):
        raise InputError(f"reading_is cannot be {stated!r}. Use {', '.join(Meaning)}.")
    meaning = Meaning(stated)
    free = meaning is Meaning.SIGNAL or nominal
    if not free and x_unit and y_unit and not alike:
        raise InputError(
            f"reading_is {stated} needs one unit for both columns, but they are in {x_unit} and "
            f"{y_unit}. Give the `nominal` curve, or leave reading_is out."
        )
    # Converted, an indication is a signal like any other.
    converted = meaning is Meaning.INDICATION and nominal and not alike
    return Meaning.SIGNAL if converted else meaning


def _inputs_and_conditions(text: str) -> tuple[list[float], dict[str, float]]:
    inputs, conditions = [], {}
    for part in re.split(r"[;\n]|,\s", text):
        name, named, value = (piece.strip() for piece in part.rpartition("="))
        if "," in value:
            raise InputError(
                f"The comma in {part.strip()!r} could mean two things. "
                "Use a point for decimals, and a semicolon between inputs."
            )
        if named:
            conditions[name] = parse_condition(value)
        else:
            inputs += [checks.number(parse_number(word), "An input") for word in value.split()]
    if len(inputs) > MOST_INPUTS:
        raise InputError(
            f"A certificate tabulates up to {MOST_INPUTS} inputs, not {len(inputs)}. "
            "For a longer table, use `fewpoint export`."
        )
    return inputs, conditions


def _round_inputs(span: Span, log: bool) -> Array:
    """Both ends, and up to ten round numbers between them."""
    low, high = span
    if low == high:
        return np.array([low])
    if log and high >= 100 * low:
        decades = np.arange(np.floor(np.log10(low)), np.log10(high))
        leading = (1, 2, 5) if len(decades) <= 3 else (1,)
        x = np.outer(10 ** decades[:: len(decades) // 11 + 1], leading).ravel()
        x = x[(1.2 * low < x) & (x < high / 1.2)]
    else:
        steps = 10 ** np.floor(np.log10((high - low) / 11)) * np.array([1, 2, 5, 10])
        step = steps[steps >= (high - low) / 11][0]
        x = step * np.arange(np.ceil(low / step + 0.25), high / step - 0.25)
    return np.array([low, *(float(quantity(value, digits=15)) for value in x), high])

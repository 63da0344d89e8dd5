"""What an export says of itself."""

import re
from dataclasses import dataclass
from importlib.resources import files
from string import Template
from typing import Self

import numpy as np

from fewpoint.calibration.precision import SHARE
from fewpoint.checks import Array
from fewpoint.files.results.records import Record
from fewpoint.report.export.samples import Samples
from fewpoint.report.export.target import MARGIN, Target
from fewpoint.words import DIRECTION, from_to, printable, quantity, rounded_up

SIGNATURE = "Exported by Fewpoint."
_UNWRAPPED = (
    "The table does not wrap: add or subtract whole turns to come within it, and wrap the result."
)
_WRAPPED = (
    "Results are given in that turn. Errors are as the smaller angle, for arguments within a turn "
    "of it."
)


@dataclass(frozen=True)
class Accuracy:
    form: str
    error: float  # the most by which a result differs from the calibration's
    share: float | None  # the largest ratio of error to uncertainty at one point, if known

    @classmethod
    def of(cls, form: str, parts: list[Samples], errors: list[Array]) -> Self:
        pairs = zip(parts, errors, strict=True)
        shares = [np.max(error / np.maximum(part.uncertainty, 1e-100)) for part, error in pairs]
        worst = max((error.max() for error in errors), default=0)
        return cls.rounded(form, worst, max(shares, default=0))

    @classmethod
    def rounded(cls, form: str, error: float, share: float) -> Self:
        return cls(form, rounded_up(error), rounded_up(share))


Plain = tuple[Accuracy, Accuracy]  # forward and back


@dataclass(frozen=True)
class SurfaceAccuracy:
    """How well both directions follow a surface."""

    forward: Accuracy
    inverse: Accuracy | None  # None if no reading has a way back
    ambiguous: bool  # whether some readings have none
    rounding_matters: bool = False

    @property
    def errors(self) -> tuple[float, float]:
        return self.forward.error, self.inverse.error if self.inverse else 0.0


@dataclass(frozen=True)
class Exported:
    content: bytes
    reading_error: float  # the most that the export adds to a reading
    input_error: float  # and to an input found from a reading
    statement: list[str]
    reading_with_error: float | None = None  # the same two, where conditions are given
    input_with_error: float | None = None

    @classmethod
    def of(
        cls,
        content: bytes,
        plain: Plain | None,
        surface: SurfaceAccuracy | None,
        statement: list[str],
    ) -> Self:
        given = [*surface.errors] if surface else []
        forward, inverse = [accuracy.error for accuracy in plain] if plain else given
        return cls(content, forward, inverse, statement, *given)


def statement(
    record: Record,
    target: Target,
    plain: Plain | None,
    surface: SurfaceAccuracy | None = None,
    is_table: bool = False,
) -> list[str]:
    """`plain` is for what takes no conditions, and `surface` for what takes them."""
    fit, lines = target.fit, _of_surface(record, target, surface) if surface else []
    if plain:
        own = _of_curve(record, target, *plain)
        lines += [f"Without conditions, {s[0].lower()}{s[1:]}" for s in own] if surface else own
    lines += _of_limits(record, target, bool(surface), is_table)
    stated = [*(plain or ()), *((surface.forward, surface.inverse) if surface else ())]
    precision = f"Numbers are {target.type_name}, and the errors include their rounding."
    if target.exact:
        precision += " The measurements look exact"
        precision += "." if surface else ", so the type of number sets the error."
    elif max(accuracy.share or 0 for accuracy in stated if accuracy) > SHARE:
        coarse = not target.holds_calibration or bool(surface and surface.rounding_matters)
        remedy = ": use double" if target.real is np.float32 and coarse else ""
        precision += f" The added error is NOT under a tenth of the uncertainty{remedy}."
    lines.append(precision)
    taken = [condition.name for condition in target.conditions]
    for effect in fit.effects:
        spread = fit.errors.conditions[effect.name].stds.max()
        if spread and (plain or effect.name not in taken):
            start = "Without conditions, there" if effect.name in taken else "There"
            lines.append(
                f"{start} is no correction for {effect.name}: the curve is at its typical value. "
                f"Over the measured {_between(*effect.span, '')}, it adds a standard uncertainty "
                f"of up to {quantity(spread, record.units[1])}."
            )
    if record.missed_goal:
        lines.append(f"The run has NOT met its goal of {record.goal}.")
    return list(map(printable, lines))


def _of_limits(record: Record, target: Target, surface: bool, is_table: bool) -> list[str]:
    lines = []
    for name, unit, period in zip(record.names, record.units, target.periods[::-1], strict=True):
        if period:
            turn = _between(period.start, period.start + period.length, unit)
            lines.append(
                f"{name} wraps around, within {turn}. {_UNWRAPPED if is_table else _WRAPPED}"
            )
    if surface and (rails := [r for r in target.fit.curve.rails if np.isfinite(r)]):
        at = " and ".join(quantity(rail, record.units[1]) for rail in rails)
        lines.append(f"Readings are clipped at {at}, and are ambiguous there.")
    if not (is_table or target.exact):
        lines.append(
            f"A reading up to {MARGIN} noise standard deviations past an end gets a value along "
            "the slope there, marked as just beyond the range. The stated errors do not cover it."
        )
    return lines


def _of_curve(record: Record, target: Target, forward: Accuracy, inverse: Accuracy) -> list[str]:
    (x_unit, y_unit), stretches = record.units, target.inverse
    readings = _between(stretches[0].span[0], stretches[-1].span[1], y_unit)
    lines = [
        f"From {record.names[0]} ({_between(*target.fit.range, x_unit)}) to {record.names[1]}: "
        + _adds(target, forward, y_unit)
    ]
    if not any(stretch.samples for stretch in stretches):
        return [*lines, f"There is NO inverse: every reading ({readings}) fits several inputs."]
    lines.append(f"From {record.names[1]} ({readings}) back: {_adds(target, inverse, x_unit)}")
    if unclear := [_between(*s.span, y_unit) for s in stretches if not s.samples]:
        lines.append(f"Readings of {', '.join(unclear)} fit several inputs: they are ambiguous.")
    return lines


def _of_surface(record: Record, target: Target, ways: SurfaceAccuracy) -> list[str]:
    (x_name, y_name), (x_unit, y_unit) = record.names, record.units
    conditions = ", ".join(
        f"{c.name} ({'1 rising, -1 falling' if c.name == DIRECTION else _between(*c.span, c.unit)})"
        for c in target.conditions
    )
    lines = [
        f"With {conditions}, from {x_name} ({_between(*target.fit.range, x_unit)}) to {y_name}: "
        + _adds(target, ways.forward, y_unit)
    ]
    if not ways.inverse:
        return [*lines, "With conditions, there is NO inverse: no input can be calculated safely."]
    lines.append(f"With conditions, from {y_name} back: {_adds(target, ways.inverse, x_unit)}")
    if ways.ambiguous:
        lines.append(
            "Under some conditions the curve turns or is flat: some readings are ambiguous."
        )
    return lines


def _between(low: float, high: float, unit: str) -> str:
    digits = 5 + int(np.log10(max(abs(low), abs(high)) / (high - low))) if high > low else 7
    return from_to((low, high), unit, digits)


def _adds(target: Target, accuracy: Accuracy, unit: str) -> str:
    text = f"{accuracy.form}, adding an error of at most {quantity(accuracy.error, unit)}"
    if target.exact or accuracy.share is None:
        return f"{text}."
    return f"{text}, and nowhere over {quantity(accuracy.share)} of the standard uncertainty."


def words_in(name: str) -> list[str]:
    """Those parts of a name that an identifier can hold."""
    return re.findall(r"[a-z0-9]+", name.lower())


def identifier(name: str) -> str:
    words = words_in(name)
    return "_".join(words if words and words[0][0].isalpha() else ["sensor", *words])


def fill(template: str, **fields: object) -> str:
    return Template((files(__package__) / template).read_text()).substitute(fields)

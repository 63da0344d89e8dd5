"""What "precise enough" means."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from fewpoint import checks
from fewpoint.amounts import parse_amount
from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.words import quantity

TIERS = {"low": 5.0, "moderate": 3.0, "high": 1.5, "max": 1.0}
Z95 = 1.959963984540054


@dataclass(frozen=True)
class Goal:
    """A std of a new reading, a ± tolerance at 95%, or a multiple of the noise."""

    value: float
    kind: Literal["std", "tolerance", "tier"] = "std"
    of_input: bool = False
    unit: str = ""
    origin: str = field(default="", compare=False)  # how what was typed became the value

    @property
    def is_max(self) -> bool:
        return self.kind == "tier" and self.value == TIERS["max"]

    def target(self, calibration: Calibration) -> float:
        return self.value * (_repeatability(calibration) if self.kind == "tier" else 1)

    def allowed_std(self, calibration: Calibration, x: Array) -> Array:
        """The largest std of a new reading, at each input, that meets the goal."""
        if self.kind == "tier":
            local = np.hypot(calibration.errors.noise(x), calibration.errors.visit(x))
            allowed = self.value * np.maximum(local, _repeatability(calibration))
        else:
            allowed = np.full(len(x), self.value / (Z95 if self.kind == "tolerance" else 1))
        if self.of_input:
            allowed *= calibration.inverse.sensitivity(x)
        # Where the curve is flat no reading is good enough, but ratios must stay finite.
        return np.maximum(allowed, max(1e-9 * calibration.noise_std, 1e-150))

    @property
    def said(self) -> str:
        """How it was understood."""
        if self.is_max:
            return "The goal is the noise floor."
        if self.kind == "tier":
            return f"The goal is a standard uncertainty of {self.value:g} times the noise."
        amount = quantity(self.value, self.unit, 6)
        size = (
            f"±{amount} at 95%"
            if self.kind == "tolerance"
            else f"a standard uncertainty of {amount}"
        )
        origin = f" ({self.origin})" * bool(self.origin)
        return f"The goal is {size}, in the {'input' if self.of_input else 'reading'}{origin}."

    def show(self, value: float) -> str:
        return "±" * (self.kind == "tolerance") + quantity(value, self.unit)


def _repeatability(calibration: Calibration) -> float:
    """What a tier is a multiple of: the noise, and any error of a visit."""
    return float(np.hypot(calibration.noise_std, calibration.visit_std))


def parse_goal(goal: Any, span: Span, input_unit: str, reading_unit: str) -> Goal:
    if not isinstance(goal, str):
        return Goal(checks.positive(goal, "The goal"), unit=reading_unit)
    if (tier := goal.strip().lower()) in TIERS:
        return Goal(TIERS[tier], "tier", unit=reading_unit)
    units = {"input": input_unit, "reading": reading_unit}
    if not (found := parse_amount(goal, "The goal", units, span)):
        raise InputError(
            f"The goal {goal!r} is not understood. Give a standard uncertainty such as 0.01, a "
            'tolerance at 95% such as "±0.02", "+-0.1 °C" or "±0.05 % FS", or one of: '
            f"{', '.join(TIERS)}."
        )
    # A unit that both sides share means the input: that is what a calibration is used to find.
    of_input = found.side == "input"
    shown = input_unit if of_input else reading_unit
    return Goal(
        found.value, "tolerance" if found.plus_minus else "std", of_input, shown, found.origin
    )

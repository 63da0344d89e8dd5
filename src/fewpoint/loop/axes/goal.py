"""A goal for several axes: an amount of the input, a share of full scale, or an angle."""

import re
from dataclasses import dataclass
from typing import Self

import numpy as np

from fewpoint import checks
from fewpoint.amounts import parse_amount
from fewpoint.calibration import poses
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.words import quantity

_ANGLE = re.compile(r"(.*?)\s*(?:°|deg(?:rees?)?)\s*(?:of\s+)?(tilt|heading)?", re.I)


@dataclass(frozen=True)
class Goal:
    value: float
    unit: str
    at_95: bool  # or else a std
    scale: Array | float  # what one of the goal's units is in the input's
    is_angle: bool = False

    @classmethod
    def parse(
        cls, goal: float | str, extent: Array, unit: str, magnitude: float | None, dip: float | None
    ) -> Self:
        text = str(goal).strip()
        angle = _ANGLE.fullmatch(text) if magnitude else None
        share = re.fullmatch(r"(.*?)\s*%\s*FS", text, re.I)
        number = match[1] if (match := angle or share) else text
        if not (amount := parse_amount(number, "The goal", {"input": unit}, tuple(extent[0]))):
            raise InputError(
                f'{text!r} is not a goal for several axes. Write one such as "±0.02 input", '
                '"±0.1 % FS", "0.5° tilt" or "1° heading".'
            )
        if angle and magnitude:
            kind = (angle[2] or "tilt").lower()
            if kind == "heading" and len(extent) == 3:
                if dip is None or not abs(checks.number(dip, "dip")) < 90:
                    raise InputError(
                        "A heading depends on the horizontal part of the field. Give the field's "
                        "dip, in degrees between -90 and 90."
                    )
                magnitude *= np.cos(np.radians(dip))
            return cls(amount.value, f"degrees of {kind}", True, np.radians(magnitude), True)
        if share:
            return cls(amount.value, "% FS", amount.plus_minus, np.abs(extent).max(axis=1) / 100)
        if "100%" in amount.origin:
            raise InputError("For several axes, write a percentage as '% FS'.")
        return cls(amount.value, unit, amount.plus_minus, 1.0)

    def reached(self, inputs: Array, covariance: Array, factor: float) -> float:
        """In the goal's terms, at the worst of these inputs and on the worst axis."""
        if self.is_angle:
            along = poses.unit(inputs)
            across = np.eye(along.shape[1]) - along[:, :, None] * along[:, None, :]
            variance = np.linalg.eigvalsh(across @ covariance @ across)
        else:
            variance = np.einsum("nii->ni", covariance).clip(0)
        return float(np.max(np.sqrt(variance.max(axis=0).clip(0)) / self.scale)) * (
            factor if self.at_95 else 1
        )

    @property
    def said(self) -> str:
        """How it was understood."""
        return f"The goal is {self.show(self.value)}{' at 95%' * self.at_95}."

    def show(self, value: float) -> str:
        return ("±" if self.at_95 else "a std of ") + quantity(value, self.unit)

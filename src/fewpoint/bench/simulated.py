"""Simulated sensors with known curves, for the demo and for comparisons."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fewpoint.bench.runner import Measure
from fewpoint.checks import Array, Span


@dataclass(frozen=True)
class Sensor:
    description: str
    range: Span
    units: tuple[str, str]
    curve: Callable[[Any], Array]
    noise_std: float

    def rig(self, seed: int) -> Measure:
        rng = np.random.default_rng(seed)
        return lambda at: {
            "x": at.input_value,
            "y": rng.normal(self.curve(at.input_value), self.noise_std),
        }


SENSORS = {
    "thermistor": Sensor(
        "a 10 kΩ thermistor in a divider",
        (-10, 85),
        ("°C", "V"),
        lambda c: 3.3 / (1 + np.exp(3890 / (c + 273.15) - 3890 / 298.15)),
        0.0003,
    ),
    "hall": Sensor(
        "a Hall sensor that saturates",
        (-150, 150),
        ("mT", "V"),
        lambda mt: 2.5 + 2 * mt / np.hypot(mt, 70),
        0.004,
    ),
    "amplifier": Sensor(
        "a bridge amplifier that clips",
        (0, 50),
        ("mV", "V"),
        lambda mv: np.minimum(0.1 * mv - 2e-4 * mv**2, 3.9),
        0.01,
    ),
}

"""A calibration of format version 1, laid out as version 2. Every number stays as it was."""

from typing import Any

import numpy as np

_NONE = {"inputs": [0.0], "stds": [0.0]}
_FOUND = "rows residual_std residual_dof finding misfit wild wild_kept alpha"
_OF_A_PRIOR = "uses_prior typicality odd"
_RUN = "history goal goal_is_floor outcome verdict measured"


def migrated(saved: dict[str, Any]) -> dict[str, Any]:
    fit, (x_name, y_name), (x_unit, y_unit) = saved["calibration"], saved["names"], saved["units"]
    effects = [effect | {"range": effect["span"]} for effect in fit["effects"]]
    root = np.vstack([part["covariance_root"] for part in (fit, *effects)])
    return {
        "format": saved["format"],
        "version": 2,
        "input": {"name": x_name, "unit": x_unit} | _some(fit, "range log"),
        "reading": {"name": y_name, "unit": y_unit},
        "model": {
            "name": fit["model"],
            "basis": fit["basis"],
            "surface": _surface(effects) if effects else None,
        },
        "posterior": {
            "mean": [value for part in (fit, *effects) for value in part["weights"]],
            "covariance_root": root.astype("<f8").tobytes(),
        },
        "errors": {
            **_some(fit, "noise noise_std dof lack_of_fit reference_std check_scores"),
            "rounding": _NONE,
            "visit": _NONE,
            "conditions": {effect["name"]: effect["spread"] for effect in effects},
        },
        "diagnostics": {
            **_some(fit, _FOUND),
            **_some(fit, _OF_A_PRIOR),
            "suspects": [],
            "excluded": [],
            "clipped": 0,
            "autocorrelation_time": fit["redundancy"],
            "effects": [
                # The earliest files did not tell the largest change from the average one.
                {"largest_change": effect.get("largest_change", effect["change"])}
                | _some(effect, "name range change change_in_input matters")
                for effect in effects
            ],
        },
        "measurements": {"fitted": saved["data"]} | _some(saved, "numbers source left_out checks"),
        "run": _some(saved, _RUN),
    }


def _surface(effects: list[dict[str, Any]]) -> dict[str, Any]:
    """A term was a Chebyshev polynomial in the input, times a centred power of a condition."""
    terms = [
        (effect["name"], order, power, centre)
        for effect in effects
        for power, (degree, centre) in enumerate(
            zip(effect["degrees"], effect["centres"], strict=True), 1
        )
        for order in range(degree + 1)
    ]
    owners, orders, powers, centres = map(np.array, zip(*terms, strict=True))
    conditions = []
    for effect in effects:
        own = owners == effect["name"]
        mix = np.eye(powers.max() + 1)[:, powers * own]
        mix[0] -= centres * own
        factor = {"rates": [], "mix": mix.tolist(), "typical": (1.0 * ~own).tolist()}
        conditions.append(_some(effect, "name range") | factor)
    basis, shapes = {"kind": "Polynomial", "degree": int(orders.max())}, np.eye(orders.max() + 1)
    return {"basis": basis, "shapes": shapes[:, orders].tolist(), "conditions": conditions}


def _some(saved: dict[str, Any], keys: str) -> dict[str, Any]:
    return {key: saved[key] for key in keys.split()}

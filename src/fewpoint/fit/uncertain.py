"""Measurements that come with their own uncertainties, in the reading, the input or both."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import chdtrc

from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.fit.data import Data

# From inputs, readings and their stds. Given stds, its noise is a multiple of them.
Fitter = Callable[[Array, Array, Array | None], Calibration]


def fit_with_uncertainties(fit: Fitter, data: Data, classical: bool) -> Calibration:
    """`classical` takes stated uncertainties as known, and solves as ISO/TS 28037 does.

    Otherwise they are a floor, which the scatter may raise.
    """
    x, y, y_std = data.x, data.y, data.y_std
    found = fit(x, y, y_std)
    if y_std is None and data.x_std is None:
        return found
    if y_std is None:
        noise, from_input = found.noise(x), data.x_std * found.slope(x)
        y_std = noise * np.sqrt(max(1 - np.mean(from_input**2) / (np.mean(noise**2) or 1), 0.01))
        y_std = np.maximum(y_std, 1e-16 * np.abs(y).max() or 1e-100)
    std = y_std
    if data.x_std is not None:
        true_x = x
        for _ in range(50 if classical else 1):
            slope = found.slope(true_x)
            std, before = np.hypot(y_std, slope * data.x_std), true_x
            if classical:  # refit where each input most likely was, along the tangent there
                miss = y - found.mean(true_x) - slope * (x - true_x)
                true_x = x + data.x_std**2 * slope * miss / std**2
            found = fit(true_x, y - slope * (x - true_x), std)
            if np.abs(true_x - before).max() <= 1e-9 * np.ptp(x):
                break
    return _with_stated_noise(found, data, y_std, std, classical and data.y_std is not None)


def _with_stated_noise(
    found: Calibration, data: Data, y_std: Array, std: Array, known: bool
) -> Calibration:
    scatter = float(np.hypot(found.noise_std, found.lack_of_fit_std))
    level = 1.0 if known else max(scatter, 1.0)
    bins = np.unique(np.round(found.axis.place(data.x) * 64), return_inverse=True)[1]
    counts = np.bincount(bins)
    stated = np.sqrt(np.bincount(bins, y_std**2) / counts)
    noise = Profile.through(np.bincount(bins, data.x) / counts, level * stated)
    excess = (
        found.residual_std > 1
        and chdtrc(found.residual_dof, found.residual_dof * found.residual_std**2) < 0.01
    )
    typical = float(np.sqrt(np.mean(std**2)))
    remark = f"the scatter is {found.residual_std:.1f} times the stated uncertainties"
    return replace(
        found,
        covariance_root=found.covariance_root * level / scatter,
        noise=noise,
        noise_std=noise.typical(found.axis),
        residual_std=found.residual_std * typical,
        lack_of_fit=noise.scaled(np.sqrt(scatter**2 - 1)) if known and excess else Profile.level(0),
        dof=np.inf if known else found.dof,
        finding="; ".join(filter(None, [found.finding, remark if excess else ""])),
    )

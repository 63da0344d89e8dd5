"""The default calibration: the model average, checked against any repeats."""

from dataclasses import replace

import numpy as np

from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.fit.repeats import informative_rows, noise_share, repeat_groups
from fewpoint.models.average.fit import fit_average
from fewpoint.models.axis import Axis

_FEWEST_VISITS = 12


def fit_default(x: Array, y: Array, axis: Axis, stds: Array | None = None) -> Calibration:
    groups = repeat_groups(axis.place(x))
    rows = informative_rows(groups, y)
    coarse = len(rows) < len(x)
    # On a coarse meter, any repeats that remain say nothing of the noise either.
    repeats = np.arange(len(rows)) if coarse else groups
    fit = _fit_rows(x[rows], y[rows], repeats, axis, None if stds is None else stds[rows])
    sound = np.delete(rows, fit.wild)
    if coarse:
        finding = f"{fit.finding}; repeats within the last digit count once"
        fit = replace(fit, rows=len(x), wild=tuple(rows[list(fit.wild)].tolist()), finding=finding)
    starts = np.flatnonzero(np.diff(groups[sound], prepend=-1))
    in_visits = stds is None and _FEWEST_VISITS <= len(starts) <= len(sound) / 2
    if in_visits and len(sound) - fit.residual_dof > 0.7 * len(starts):
        return _fit_visits(fit, x[sound], y[sound], starts)
    return fit


def _fit_visits(rows: Calibration, x: Array, y: Array, starts: Array) -> Calibration:
    """Readings taken back to back share the error of that one setting.

    A curve that needs a term for nearly every setting has taken those errors for shape, and would
    miss the next sweep. So fit each setting's mean, and count their scatter as lack of fit.
    """
    counts = np.diff(starts, append=len(x))
    mean_x, mean_y = (np.add.reduceat(values, starts) / counts for values in (x, y))
    means = _fit_rows(mean_x, mean_y, repeat_groups(rows.axis.place(mean_x)), rows.axis)
    grid = rows.axis.grid(101)
    at = means.predict(grid)
    shared = at.std**2 - at.curve_std**2 - rows.noise(grid) ** 2 * np.mean(1 / counts)
    if means.wild or shared.mean() <= 0:
        return rows
    spare = len(x) - (len(starts) - means.residual_dof)
    return replace(
        means,
        rows=rows.rows,
        wild=rows.wild,
        noise=rows.noise,
        noise_std=rows.noise_std,
        residual_std=float(np.linalg.norm(y - means.mean(x)) / np.sqrt(spare)),
        residual_dof=spare,
        lack_of_fit=Profile.through(grid, np.sqrt(np.maximum(shared, 0))),
        misfit=True,
        finding=f"{means.finding}; the repeats at each input share an error",
    )


def _fit_rows(
    x: Array, y: Array, groups: Array, axis: Axis, stds: Array | None = None
) -> Calibration:
    average = fit_average(x, y, axis, stds)
    sound = np.delete(np.arange(len(x)), average.wild)
    residual = y[sound] - average.basis.combine(x[sound], axis.span, average.weights)
    if stds is not None:
        residual /= stds[sound]
    scatter = Profile.through(average.noise_inputs, average.noise_stds)
    share = noise_share(groups[sound], residual / scatter(x[sound]), average.spare)
    if average.redundancy > 2:  # rows taken together share their error, so they are no repeats
        share = 1.0
    noise = Profile.through(average.noise_inputs, average.noise_stds * np.sqrt(share))
    missed = Profile.through(average.noise_inputs, average.noise_stds * np.sqrt(1 - share))
    return Calibration(
        range=axis.span,
        basis=average.basis,
        weights=average.weights,
        covariance_root=average.covariance_root,
        noise=noise,
        dof=average.dof,
        model="default",
        rows=len(x),
        noise_std=noise.typical(axis),
        residual_std=float(np.linalg.norm(residual) / np.sqrt(average.spare)),
        residual_dof=float(average.spare),
        lack_of_fit=missed if share < 1 else Profile.level(0),
        misfit=share < 1,
        finding=average.finding,
        wild=average.wild,
        log=axis.log,
        redundancy=average.redundancy,
    )

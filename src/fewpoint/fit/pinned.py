"""Models that the user pins. The default fit stands witness to what they miss."""

import re
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import fdtrc

from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.prior import Prior
from fewpoint.models.bases import Basis, BasisLike, Polynomial, as_basis
from fewpoint.models.least_squares import least_squares
from fewpoint.models.presets import PRESETS

ModelLike = str | BasisLike | None
MOST_DEGREE = 30
_SIGNIFICANCE = 0.01
_MATERIAL = 1.4  # residual over noise, from which the two are quoted as different figures


@dataclass(frozen=True)
class Pinned:
    name: str
    basis: Basis
    degree: int | None = None  # set for plain least squares

    @property
    def fewest_rows(self) -> int:
        return 4 if self.degree is None else max(self.degree + 2, 3)


def parse_model(model: ModelLike, prior: Prior | None = None) -> Pinned | None:
    if prior is not None and not isinstance(prior, Prior):
        raise InputError("prior must come from fewpoint.Prior.learn, or from fewpoint.load.")
    if prior is not None and parse_model(model):
        raise InputError("A prior works with the default model only. Leave one of them out.")
    if not isinstance(model, str):
        return None if model is None else Pinned("custom", as_basis(model))
    name = model.strip().lower()
    if name == "default":
        return None
    if name in PRESETS:
        return Pinned(name, PRESETS[name])
    if (match := re.fullmatch(r"poly:\s*(\d+)", name)) and (degree := int(match[1])) <= MOST_DEGREE:
        return Pinned(f"poly:{degree}", Polynomial(degree), degree)
    raise InputError(
        f"There is no model {model!r}. Use default, poly:N with N from 0 to {MOST_DEGREE}, "
        f"or a preset: {', '.join(PRESETS)}."
    )


def fit_pinned(
    pinned: Pinned, witness: Calibration, x: Array, y: Array, stds: Array | None
) -> Calibration:
    """Given `stds`, the noise that comes out is a multiple of them."""
    if pinned.degree is None:
        return _by_ard(pinned, x, y, stds, witness)
    if (levels := len(np.unique(x))) <= pinned.degree or len(x) <= pinned.degree + 1:
        raise InputError(
            f"{pinned.name} needs {pinned.degree + 1} different inputs and one measurement to "
            f"spare, but there are {len(x)} at {levels} inputs. Measure more, or lower the degree."
        )
    found = least_squares(pinned.basis(x, witness.range), y, stds)
    scatter = max(found.scatter, 1e-100)  # so that exact data keep the covariance's shape
    return _level(pinned, witness, found.weights, found.unit_root * scatter, scatter, found.dof)


def _level(
    pinned: Pinned, witness: Calibration, weights: Array, root: Array, noise_std: float, dof: float
) -> Calibration:
    return Calibration(
        range=witness.range,
        basis=pinned.basis,
        weights=weights,
        covariance_root=root,
        noise=Profile.level(noise_std),
        dof=dof,
        model=pinned.name,
        rows=witness.rows,
        noise_std=noise_std,
        residual_std=noise_std,
        residual_dof=dof,
        log=witness.log,
    )


def _by_ard(
    pinned: Pinned, x: Array, y: Array, stds: Array | None, witness: Calibration
) -> Calibration:
    """The offset has no prior and is never pruned, so it is rotated out before ARD runs."""
    from fewpoint.models.ard import fit_ard  # numba is slow to load

    if (pinned.basis(witness.axis.grid(7), witness.range)[:, 0] != 1).any():
        pinned = replace(pinned, basis=Polynomial(0) + pinned.basis)
    table = np.column_stack([pinned.basis(x, witness.range)[:, 1:], y])
    if stds is None:  # the noise then comes out in the reading's unit
        stds = witness.noise(x) / witness.noise_std if _noise_varies(witness) else np.ones(len(x))
    weight = 1 / stds
    total = np.linalg.norm(weight)
    offset = table[0] + (weight / total) ** 2 @ (table - table[0])
    centred = (table - offset) * weight[:, None]
    contrasts = centred[1:] - np.outer(weight[1:], centred[0]) / (total + weight[0])
    # A term that is level at these inputs, but for rounding, must not be scaled up to matter.
    sizes = np.abs(pinned.basis(witness.axis.grid(97), witness.range)[:, 1:]).max(axis=0)
    contrasts[:, :-1] *= np.ptp(table[:, :-1], axis=0) > 1e-10 * sizes
    found = fit_ard(contrasts[:, :-1], contrasts[:, -1])
    # With few rows ARD can spend its terms on the noise, and then finds too little of it.
    seen = witness.residual_std / np.sqrt(np.mean(weight**-2))
    noise_std = (
        found.noise_std if found.dof > 30 else max(found.noise_std, min(seen, np.ptp(y * weight)))
    )
    root = found.covariance_root * noise_std / found.noise_std
    offset_root = np.append(-offset[:-1] @ root, noise_std / total)
    weights = np.append(offset[-1] - offset[:-1] @ found.weights, found.weights)
    root = np.vstack([offset_root, np.pad(root, ((0, 0), (0, 1)))])
    fitted = _level(pinned, witness, weights, root, noise_std, max(found.dof, 1.0))
    return replace(fitted, alpha=(0.0, *found.alpha.tolist()))


def with_lack_of_fit(fitted: Calibration, witness: Calibration, x: Array) -> Calibration:
    """Widen the band by what the model misses, and take that out of the noise."""
    grid = witness.axis.grid(201)
    own, seen = fitted.predict(grid), witness.predict(grid)
    misfit, stated = witness.misfit or _scatters_more(fitted, witness), np.isinf(fitted.dof)
    if not stated and (misfit or _noise_varies(witness) or not fitted.is_polynomial):
        fitted = replace(fitted, noise=witness.noise, dof=min(fitted.dof, witness.dof))
    # ARD takes pruned terms to be certainly absent, and neither model knows of slow errors.
    if misfit or not fitted.is_polynomial or witness.redundancy > 1:
        unclaimed = (own.mean - seen.mean) ** 2 + seen.curve_std**2 - own.curve_std**2
        missed = np.sqrt(np.maximum(unclaimed, 0) + seen.lack_of_fit**2)
        fitted = replace(
            fitted, lack_of_fit=Profile.through(grid, np.maximum(missed, own.lack_of_fit))
        )
    if not misfit:
        return replace(fitted, redundancy=witness.redundancy)
    apart = not stated and fitted.residual_std > _MATERIAL * np.sqrt(np.mean(witness.noise(x) ** 2))
    return replace(
        fitted,
        misfit=True,
        noise_std=witness.noise_std if apart else fitted.noise_std,
        finding=f"it misses part of the data, which are {witness.finding}",
        redundancy=witness.redundancy,
    )


def _noise_varies(witness: Calibration) -> bool:
    return witness.dof >= 8 and max(witness.noise.stds) > 1.8 * min(witness.noise.stds)


def _scatters_more(fitted: Calibration, witness: Calibration) -> bool:
    """An F test of the pinned model's residuals against the witness's."""
    rounding = max(1e-9 * np.ptp(witness.weights), 1e-14 * np.abs(witness.weights).max(), 1e-100)
    if fitted.residual_std <= (noise := max(witness.residual_std, rounding)):
        return False
    extra_dof = max(fitted.residual_dof - witness.residual_dof, 1)
    extra = (fitted.residual_std / noise) ** 2 * fitted.residual_dof - witness.residual_dof
    ratio = max(extra, 0) / extra_dof / witness.redundancy
    return bool(fdtrc(extra_dof, witness.dof, ratio) < _SIGNIFICANCE)

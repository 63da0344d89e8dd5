"""A unit's curve given a product prior. All that does not depend on its readings is done once."""

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.special import chdtrc, fdtrc

from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.prior import Prior
from fewpoint.models.axis import Axis
from fewpoint.models.bases import Polynomial, Radial, Spline

# A new unit may stray further than the earlier ones did, along their modes or otherwise.
_MODE_SCALES = np.array([1.0, 1.8, 3.5])
_UNSEEN_SCALES, _UNSEEN_SHARES = np.array([1.0, 3.0]), np.array([0.93, 0.07])
_ODD_BELOW = 0.005


class Informed:
    """Fits any number of units that were measured at the same inputs."""

    def __init__(self, prior: Prior, x: Array, axis: Axis) -> None:
        self.prior, self.x, self.axis = prior, x, axis
        self._basis, self._mean, self._terms = _on_axis(prior, axis)
        self._noise = Profile.through(prior.inputs[::2], prior.noise[::2])
        self._std = self._noise(x)
        self._noise_std = self._noise.typical(axis)
        self._expected = self._basis.combine(x, axis.span, self._mean)
        self._seen = self._basis.combine(x, axis.span, self._terms) / self._std[:, None]

        is_mode = np.arange(self._terms.shape[1]) < prior.modes.shape[1]
        scales = np.array([np.where(is_mode, m, u) for m in _MODE_SCALES for u in _UNSEEN_SCALES])
        wider = 1 - chdtrc(prior.units - 1, (prior.units - 1) / np.array([1.35, 2.5]) ** 2)
        shares = np.maximum(-np.diff([1, *wider, 0]), [0, 0.02, 0.003])
        self._shares = np.outer(shares / shares.sum(), _UNSEEN_SHARES).ravel()
        ridges = np.eye(len(is_mode)) / scales[:, None, :]
        seen = np.asarray(np.linalg.qr(self._seen, mode="r")) if len(x) else self._seen
        triangles = np.linalg.qr(
            np.hstack([np.broadcast_to(seen, (len(scales), *seen.shape)), ridges]), mode="r"
        )
        roots = np.linalg.inv(triangles)
        self._scales, self._roots = scales, roots
        self._covariances = roots @ roots.transpose(0, 2, 1)
        diagonals = np.abs(np.diagonal(triangles, axis1=1, axis2=2))
        self._occam = np.log(diagonals * scales).sum(axis=1)
        self._used = np.sum(
            1 - np.diagonal(self._covariances, axis1=1, axis2=2) / scales**2, axis=1
        )

    def fit(self, y: Array) -> Calibration:
        rows, known = len(y), self.prior.noise_dof
        gap = (y - self._expected) / self._std
        means = (self._roots @ ((gap @ self._seen) @ self._roots)[..., None])[..., 0]
        residuals = gap - means @ self._seen.T
        squares = np.sum(residuals**2, axis=1) + np.sum((means / self._scales) ** 2, axis=1)
        log_odds = (
            np.log(self._shares) - self._occam - (rows + known) / 2 * np.log1p(squares / known)
        )
        odds = np.exp(log_odds - log_odds.max())
        shares = odds / odds.sum()
        levels = (known + squares) / (known + rows)
        mean = shares @ means
        covariance = np.tensordot(shares * levels, self._covariances, 1)
        covariance += (means - mean).T * shares @ (means - mean)
        level, spare = np.sqrt(shares @ levels), max(rows - shares @ self._used, 0)
        typicality = float(self._shares @ fdtrc(rows, known, squares / rows)) if rows else 1.0
        odd = typicality < _ODD_BELOW
        scatter = np.linalg.norm(shares @ residuals * self._std)
        return Calibration(
            range=self.axis.span,
            basis=self._basis,
            weights=self._mean + self._terms @ mean,
            covariance_root=self._terms @ np.linalg.cholesky(covariance),
            noise=self._noise.scaled(level),
            dof=known + spare,
            model="default",
            rows=rows,
            noise_std=level * self._noise_std,
            residual_std=scatter / np.sqrt(spare) if spare >= 1 else level * self._noise_std,
            residual_dof=spare,
            finding=f"{'unlike' if odd else 'like'} the {self.prior.units} earlier units",
            log=self.axis.log,
            uses_prior=True,
            typicality=typicality,
            odd=bool(odd),
        )


def _on_axis(prior: Prior, axis: Axis) -> tuple[Spline, Array, Array]:
    """The prior as one spline over this range: its basis, its mean, and a column per term."""
    (low, high), own = prior.range, Axis(prior.range, prior.log)
    if max(low - axis.span[0], axis.span[1] - high) > 0.1 * (high - low):
        raise InputError(
            f"The prior covers {low:g} to {high:g}, but this unit {axis.span[0]:g} to "
            f"{axis.span[1]:g}. Check the units, or leave the prior out."
        )
    place = own.place(prior.inputs)
    scales = [Polynomial(5)(place, (-1, 1)) * 0.6 ** np.arange(6), Radial(27, 0.7)(place, (-1, 1))]
    shapes = np.hstack([s / np.linalg.norm(s, axis=1, keepdims=True) for s in scales])
    columns = np.column_stack(
        [prior.mean, prior.modes, shapes * prior.unseen[:, None] * [*[0.7] * 6, *[1] * 27]]
    )
    nodes = np.concatenate([np.linspace(-1, 1, 9), np.clip(axis.place(prior.inputs), -1, 1)])
    nodes = np.unique(np.round(nodes, 8))
    spline = make_interp_spline(
        nodes, make_interp_spline(place, columns)(own.place(axis.input(nodes)))
    )
    return Spline(tuple(spline.t[3:-3].tolist()), axis.log), spline.c[:, 0], spline.c[:, 1:]

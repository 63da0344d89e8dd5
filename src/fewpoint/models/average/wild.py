"""Finds readings that are mistakes, such as a slipped decimal point, and fits without them."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline

from fewpoint.checks import Array
from fewpoint.models.average.mixture import Mixture
from fewpoint.models.axis import places_with_fine_ends

_ROUNDS = 6
_NODES = places_with_fine_ends(1025)
_SUSPECT, _CERTAIN = 0.1, 0.99
_FAR = 10  # stds of a new reading
_FAR_AT_END = 0.15  # of the readings' span: less than this could be the start of clipping


def fit_without_wild(
    fit: Callable[[Array], Mixture], place: Array, reading: Array, std: Array, sound: Array
) -> tuple[Mixture, Array, Array, Array]:
    """The fit, the rows that it used, the chance that each row is wild, and the residuals."""
    mixture = fit(sound)
    if not mixture.sites.are_rows:
        return _among_many(fit, mixture, place, reading, std, sound)
    for _ in range(_ROUNDS):
        certain = mixture.wildness > _CERTAIN
        suspects = np.flatnonzero(certain) if certain.any() else _suspect(mixture)
        if not len(suspects) or sound.sum() - len(suspects) < 4:
            break
        rows, others = np.flatnonzero(sound)[suspects], sound.copy()
        others[rows] = False
        without = fit(others)
        if not certain.any() and not _is_far(without, place[rows], reading[rows], std[rows]):
            break
        mixture, sound = without, others
    wildness, residual = 1.0 - sound, np.zeros(len(place))
    wildness[sound], residual[sound] = mixture.wildness, mixture.residual
    return mixture, sound, wildness, residual


def _suspect(mixture: Mixture) -> Array:
    """A row that the average doubts, or that alone spoils a plain polynomial.

    The second is needed because some model can always bend to meet one reading.
    """
    if mixture.wildness.max() > _SUSPECT:
        return mixture.wildness.argmax(0, keepdims=True)
    sites = mixture.sites
    degree = min(5, len(sites.place) // 3)
    axes = np.linalg.qr(np.vander(sites.place, degree + 1) * sites.weight[:, None])[0]
    residual = sites.target - axes @ (sites.target @ axes)
    alone = residual**2 / np.maximum(1 - np.sum(axes**2, axis=1), 1e-9)
    spoils = alone.max() > max(0.7 * residual @ residual, (_FAR * mixture.noise_std) ** 2)
    return alone.argmax(0, keepdims=True)[: int(spoils)]


def _is_far(without: Mixture, place: Array, reading: Array, std: Array) -> bool:
    (terms,), others = without.terms(place), without.sites
    miss = abs(reading[0] - terms @ without.mean)
    at_end = not others.place[0] <= place[0] <= others.place[-1]
    far = _FAR * np.hypot(np.linalg.norm(terms @ without.root), without.noise_std * std[0])
    return miss > max(far, at_end * _FAR_AT_END * np.ptp(others.reading))


def _curve(mixture: Mixture, place: Array) -> Array:
    """For many rows through a spline, which costs far less per row than the models' own terms."""
    if len(place) <= len(_NODES):
        return mixture.terms(place) @ mixture.mean
    return make_interp_spline(_NODES, mixture.terms(_NODES) @ mixture.mean)(place)


def _among_many(
    fit: Callable[[Array], Mixture],
    mixture: Mixture,
    place: Array,
    reading: Array,
    std: Array,
    sound: Array,
) -> tuple[Mixture, Array, Array, Array]:
    """Here a wild row is far from the curve, and from its neighbours too."""
    around = np.array([-2, -1, 1, 2])
    for rounds_left in reversed(range(_ROUNDS)):
        residual = reading - _curve(mixture, place)
        scaled = residual / std
        far = _FAR * max(np.quantile(np.abs(scaled), 0.9) / 1.645, 1e-9)
        rows = np.flatnonzero(np.abs(scaled) > far)
        beside = np.median(np.pad(scaled, 2, mode="reflect")[rows[:, None] + 2 + around], axis=1)
        found = np.ones(len(place), dtype=bool)
        found[rows[np.abs(scaled[rows] - beside) > far]] = False
        if not rounds_left or (found == sound).all():
            break
        mixture, sound = fit(found), found
    return mixture, sound, 1.0 - sound, residual * sound

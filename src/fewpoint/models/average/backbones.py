"""The smooth part of a model: a series on a stretched axis, whose terms shrink at some rate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.variable import Variable

Warp = Callable[[Array], Array]

# Half decades over the signal-to-noise ratios of real sensors, then on to computed tables.
AMPLITUDES = 10.0 ** np.concatenate([np.arange(-0.5, 4.6, 0.5), [5.2, 6, 7, 8.5, 10, 12, 14]])
_AMPLITUDE_PRIOR = np.where(AMPLITUDES < 2e4, 0.085, 0.02)


@dataclass(frozen=True, eq=False)
class Family:
    """Every pairing of some axes with some spectra, at every amplitude."""

    descriptions: tuple[str, ...]  # one per spectrum
    warps: tuple[Warp, ...]
    spectra: Array  # the relative prior std of each term, one row per spectrum
    shares: Array  # the prior probability of each spectrum
    periodic: bool = False
    may_be_pure: bool = False  # whether a warp alone is a curve that sensors have

    @cached_property
    def in_use(self) -> slice:
        """A first term that no spectrum uses is the straight line, which is free anyway."""
        return slice(int(not self.spectra[:, 0].any()), None)

    @cached_property
    def variances(self) -> Array:
        """Of the terms in use, one column per spectrum."""
        return np.ascontiguousarray(self.spectra[:, self.in_use].T ** 2)

    @cached_property
    def log_prior(self) -> Array:
        return np.log(np.outer(self.shares, _AMPLITUDE_PRIOR) / len(self.warps))

    def table(self, u: Array) -> Array:
        """The terms in use. Shape: warps, terms, inputs."""
        series = self.terms(u, range(len(self.warps)), self.spectra.shape[1])
        return series[..., self.in_use].transpose(0, 2, 1)

    def terms(self, u: Array, warps: Iterable[int], count: int) -> Array:
        """The first `count` terms of the series. Shape: warps, inputs, terms."""
        order = np.arange(count)
        if self.periodic:
            return np.cos(np.pi * (np.outer(u, order // 2 + 1) - order % 2 / 2))[None]
        padded = np.concatenate([[-1.0, 1.0], u])
        axes = np.array([self.warps[i](padded) for i in warps])
        stretched = 2 * (axes[:, 2:] - axes[:, :1]) / (axes[:, 1:2] - axes[:, :1]) - 1
        return _chebyshev(stretched, count)


def _chebyshev(x: Array, count: int) -> Array:
    """Of orders 1 to `count`, on a last axis. Each step doubles them, where NumPy's adds one."""
    terms, known = np.empty((count + 2, *x.shape)), 1
    terms[0], terms[1] = 1, x
    while (more := min(known, count - known)) > 0:
        new = terms[known + 1 : known + more + 1]
        np.multiply(terms[1 : more + 1], 2 * terms[known], out=new)
        new -= terms[known - 1 :: -1][:more]
        known += more
    return terms[1 : count + 1].transpose(1, 2, 0)


class Backbone(NamedTuple):
    family: Family
    warp: int
    spectrum: int
    amplitude: int

    @property
    def prior_std(self) -> Array:
        return AMPLITUDES[self.amplitude] * self.family.spectra[self.spectrum]


def _from_end(side: int, gap: float, exponent: float, u: Array) -> Array:
    distance = np.maximum(1 + side * u, 0) + gap
    return distance**exponent if exponent else np.log(distance)


def _s_curve(centre: float, width: float, u: Array) -> Array:
    return np.tanh((u - centre) / width)


def _growth(rate: float, u: Array) -> Array:
    return np.exp(rate * u)


def _even(u: Array) -> Array:
    """On this axis Chebyshev terms are cosines, which favour no part of the range."""
    return np.sin(0.42 * np.pi * u)


def _family(
    warps: list[Warp], spectra: list[tuple[str, float, Array]], periodic: bool = False
) -> Family:
    descriptions, shares, rows = zip(*spectra, strict=True)
    return Family(descriptions, tuple(warps), np.array(rows), np.array(shares), periodic)


def _stretched(description: str, share: float, warps: list[Warp]) -> Family:
    order = np.arange(10)
    spectra = [rate**order for rate in (0.08, 0.17, 0.33)]
    spectra += [rate**order * np.where(order, drop, 1) for rate, drop in ((0.4, 0.1), (0.5, 0.02))]
    named = [(description, share / len(spectra), row) for row in spectra]
    return replace(_family(warps, named), may_be_pure=True)


def _polynomials(warp: Warp = np.asarray, lowest: int = 2) -> Family:
    degree = np.arange(1, 13)
    exact = {"a straight line": 0.1, "a quadratic": 0.1, "a cubic": 0.06, "a quartic": 0.015}
    spectra = [
        (name, share, (degree <= highest) * 0.5 ** (degree - 2.0) * (degree >= lowest))
        for highest, (name, share) in enumerate(exact.items(), start=1)
    ]
    spectra += [
        ("a gentle curve", 0.025, rate ** (degree - 2.0) * (degree >= lowest))
        for rate in (0.1, 0.25, 0.45)
    ]
    return _family([warp], spectra)


def _free_form(share: float, warps: list[Warp], size: int) -> Family:
    order = np.arange(1.0, size + 1)
    spectra = [(order / 2) ** -power for power in (1.3, 2, 3, 4)]
    spectra += [rate**order for rate in (0.6, 0.75, 0.87)]
    spectra += [np.exp(-0.5 * (order / band) ** 2) for band in (3, 4.5, 7, 11, 18, size / 2)]
    return _family(warps, [("a free-form curve", share / len(spectra), row) for row in spectra])


def _harmonics() -> Family:
    order = np.arange(24) // 2
    spectra = [rate**order for rate in (0.15, 0.35, 0.6)]
    spectra += [0.7**order * (order < highest) for highest in (2, 3, 4, 6, 8)]
    named = [("a line with error that repeats over the range", 0.008, row) for row in spectra]
    return _family([np.asarray], named, periodic=True)


POLYNOMIALS = _polynomials()
_S_CURVES: list[Warp] = [
    partial(_s_curve, centre, width)
    for width in (0.2, 0.32, 0.5, 0.75, 1.15)
    for centre in np.linspace(-1, 1, 11 if width < 0.6 else 7)
]
# A sensor of both polarities saturates alike on either side, so those about the middle are finer.
_S_CURVES += [partial(_s_curve, 0, width) for width in (0.26, 0.4, 0.45, 0.56, 0.62, 0.68, 0.85, 1)]
_ONE_SIDED: list[Warp] = [
    partial(_from_end, side, gap, exponent)
    for side in (1, -1)
    for gap in (2e-4, 2e-3, 0.008, 0.03, 0.1, 0.3, 0.9)
    for exponent in ((0, 0.5) if gap < 0.02 else (-1, 0, 0.5))
]
_ONE_SIDED += [
    partial(_growth, side * rate) for side in (1, -1) for rate in (0.7, 1.3, 2.2, 3.5, 6)
]
_LOG_AXES: list[Warp] = [
    partial(_from_end, side, gap, 0) for side in (1, -1) for gap in (0.01, 0.2)
]
_COMPACT = [
    POLYNOMIALS,
    _stretched("an S-curve", 0.17, _S_CURVES),
    _stretched("a curve that steepens toward one end", 0.25, _ONE_SIDED),
    _harmonics(),
]
_ON_LOG_AXES = _free_form(0.03, _LOG_AXES, 40)
_FREE_FORMS = {size: _free_form(0.12, [_even, np.asarray], size) for size in (40, 110)}


@cache
def _thinned(family: Family, stride: int) -> Family:
    return replace(family, warps=family.warps[::stride])


def families(sites: int, input: Variable, stride: int) -> list[Family]:
    """With a `stride`, only one in so many warps is taken, and no free form on a log axis."""
    found = [*_COMPACT, _FREE_FORMS[40 if sites <= 64 else 110], _ON_LOG_AXES]
    if stride > 1:
        found = [POLYNOMIALS, *(_thinned(family, stride) for family in found[1:-1])]
    if input.log:  # a sensor that is stepped in ratios may still be linear in the input itself
        found.append(_polynomials(partial(_growth, input.log_ratio / 2), 1))
    return found

"""Fits the average: curve, noise shape and wild readings in turn, until they agree."""

from dataclasses import dataclass

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.collapse import collapse
from fewpoint.models.average.memory import FEWEST_INDEPENDENT, FEWEST_ROWS, Memory, estimate_memory
from fewpoint.models.average.mixture import Mixture
from fewpoint.models.average.noise import NODES, NoiseShape, estimate_noise
from fewpoint.models.average.sites import to_sites
from fewpoint.models.average.wild import fit_without_wild
from fewpoint.models.axis import Axis, places_with_fine_ends
from fewpoint.models.bases import Spline

_PASSES = 4
_DIGITS = 10  # rounding to these makes the search take the same path in any units
_FEW_TERMS = 10
_COST_PER_TERM = 4.5  # in log likelihood; high, since overfitting also makes residuals predictable


@dataclass(frozen=True)
class Average:
    basis: Spline
    weights: Array
    covariance_root: Array
    noise_inputs: Array
    noise_stds: Array
    spare: float  # degrees of freedom that the curve leaves to the noise
    dof: float  # fewer, for the doubt about which model and which noise shape is right
    wild: tuple[int, ...]  # rows that are more likely wild than not
    finding: str
    redundancy: float  # how many rows in a row are worth one independent row


@dataclass(frozen=True)
class _Rows:
    """Sorted by place, with readings centred and scaled to a span of about 1."""

    place: Array
    reading: Array
    stds: Array | None  # relative
    in_time: Array  # the order in which they were taken
    rounding: float


@dataclass(frozen=True)
class _Settled:
    mixture: Mixture
    curve: Array  # at the noise's nodes
    noise: NoiseShape
    sound: Array  # the rows that were fitted
    wildness: Array
    memory: Memory  # of the residuals
    tempering: float

    @property
    def terms(self) -> float:
        return self.sound.sum() / self.tempering - self.mixture.dof


def fit_average(x: Array, y: Array, axis: Axis, stds: Array | None = None) -> Average:
    """With `stds`, they fix the noise's shape, and `noise_stds` is a multiple of them."""
    order, centre = np.argsort(x, kind="stable"), np.median(y)
    flat = np.ptp(y) <= 1e-15 * abs(centre)
    scale = (abs(centre) or 1) if flat else 2 * np.quantile(np.abs(y - centre), 0.8) or np.ptp(y)
    typical_std = 1.0 if stds is None else np.sqrt(np.mean(stds**2))
    rows = _Rows(
        place=axis.place(x[order]).round(_DIGITS + 1),
        reading=np.zeros(len(order)) if flat else ((y[order] - centre) / scale).round(_DIGITS),
        stds=None if stds is None else stds[order] / typical_std,
        in_time=np.argsort(order),
        rounding=max(4e-16 * abs(centre) / scale, 10.0**-_DIGITS),
    )
    found = _allow_for_memory(rows)
    mixture, noise, memory = found.mixture, found.noise, found.memory
    noise_stds, count = mixture.noise_std * np.sqrt(noise.variance), found.sound.sum()
    share = min(0.05, 0.3 / np.sqrt(count / found.tempering))  # well under the curve's own std
    knots, weights, root = collapse(
        mixture.terms,
        mixture.mean,
        mixture.root,
        places_with_fine_ends(65 if count <= 64 else 161),
        lambda at: share * np.interp(at, NODES, noise_stds),
    )
    # Slow error widens the curve's uncertainty, though never beyond the error's own size.
    redundancy = max(found.tempering, memory.of_mean)
    widening = max(min(redundancy, count / found.terms) / found.tempering, 1)
    dof = min(mixture.dof, (count - found.terms) / memory.of_variance)
    return Average(
        basis=Spline(knots, axis.log),
        weights=centre + scale * weights,
        covariance_root=scale * root * np.sqrt(widening),
        noise_inputs=axis.input(NODES),
        noise_stds=scale * noise_stds / typical_std,
        spare=float(count - found.terms),
        dof=float(max(1 / (1 / dof + mixture.noise_doubt / 2 + noise.doubt / 4), min(dof, 2))),
        wild=tuple(sorted(order[found.wildness > 0.5].tolist())),
        finding="; ".join(
            filter(None, [_describe(mixture, found.curve, axis, noise_stds), noise.finding])
        ),
        redundancy=redundancy,
    )


def _allow_for_memory(rows: _Rows) -> _Settled:
    """A flexible curve can pass slow error off as shape, so try counting the rows for less."""
    best = last = _settle(rows, 1.0)
    count = len(rows.place)

    def cost(fit: _Settled) -> float:
        return count / 2 * np.log(fit.memory.innovation) + _COST_PER_TERM * fit.terms

    tempering = max(3.0, last.memory.of_mean / 27)
    while count >= FEWEST_ROWS and tempering <= count / FEWEST_INDEPENDENT:
        if last.terms <= _FEW_TERMS and last.memory.of_mean < tempering / 2:
            break
        last, tempering = _settle(rows, tempering), 3 * tempering
        if cost(last) > cost(best) + 20 + count / 100:
            break
        if cost(last) < cost(best) and last.tempering <= 2 * last.memory.of_mean:
            best = last
    return best


def _settle(rows: _Rows, tempering: float) -> _Settled:
    place, reading = rows.place, rows.reading
    sound, shape = np.ones(len(place), dtype=bool), np.ones_like(NODES)
    node = np.searchsorted((NODES[1:] + NODES[:-1]) / 2, place)
    noise = NoiseShape(shape, shape, 0, "")
    for _ in range(_PASSES):
        std = np.interp(place, NODES, shape) if rows.stds is None else rows.stds

        def fit(kept: Array, std: Array = std) -> Mixture:
            sites = to_sites(place[kept], reading[kept], std[kept], rows.rounding)
            return Mixture(sites.tempered(tempering))

        mixture, sound, wildness, residual = fit_without_wild(fit, place, reading, std, sound)
        at_nodes = mixture.terms(NODES)
        curve = at_nodes @ mixture.mean
        if rows.stds is not None:
            break
        leverage = np.sum((at_nodes @ mixture.root) ** 2, axis=1) / (mixture.noise_std * shape) ** 2
        worth = (1 - wildness) / tempering
        dof = np.bincount(node, worth, len(NODES)) * np.clip(1 - leverage, 0.05, 1)
        squares = np.bincount(node, worth * (residual**2 + rows.rounding**2), len(NODES))
        noise = estimate_noise(curve, squares, dof, shape)
        if np.ptp(np.log(noise.std / shape)) < 0.6:
            break
        shape = noise.std
    memory = estimate_memory(((1 - wildness) * residual)[rows.in_time], std[rows.in_time])
    return _Settled(mixture, curve, noise, sound, wildness, memory, tempering)


def _describe(mixture: Mixture, curve: Array, axis: Axis, noise_stds: Array) -> str:
    """The plainest words that fit the curve to within its noise."""
    axes = np.linalg.qr(np.vander(NODES, 4, increasing=True) / noise_stds[:, None])[0]
    scaled = curve / noise_stds
    misses = np.abs(scaled[:, None] - np.cumsum(axes * (scaled @ axes), axis=1)).max(axis=0)
    names = ("a constant", "a straight line", "a quadratic", "a cubic")
    name = names[np.argmax(misses < 0.8)] if misses.min() < 0.8 else mixture.describe(axis)
    return f"close to {name}" + " on a log axis" * axis.log

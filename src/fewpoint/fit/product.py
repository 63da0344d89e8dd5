"""A product's curves as one table, in which a unit is a few coefficients."""

import struct
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.polynomial.chebyshev import chebpts2, chebvander
from numpy.typing import NDArray

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.precision import PRECISIONS, Real, roundoff
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit.informed import expansion
from fewpoint.fit.prior import Prior, levels_of
from fewpoint.models.variable import grid_with_fine_ends, normalised, scattered
from fewpoint.words import DIRECTION, rounded_up

RECORD_VERSION = 1
COLUMNS = ("unit", "reading_error", "input_error", "error_over_scatter", "record")
TERMS = 6
HALVINGS = 40
_FAINT = 0.02  # noise stds, below which a shape or an error is not worth a number
_STRAYS = 3  # stds of the prior, at which a unit must still be followed closely
_MOST_SPLITS = 8
_LEVEL = 0.01  # of the range: an input's error at which the curve counts as level
_SPREAD = 0.1  # of the readings: how far each parameter of a formula is taken to move them
_IMAGINED_UNITS = 60
_RIDGE = 1e-3
_BETWEEN = 1.25  # the allowance for what lies between the conditions that are checked


class Coefficients(NamedTuple):
    """One unit, and the most by which firmware that is given it differs from its calibration."""

    values: Array  # in stds of the prior: its modes first
    reading_error: float
    input_error: float | None  # None if no reading has a way back
    share: float  # the largest ratio of error to the scatter of a reading
    record: bytes

    def cells(self) -> str:
        """Those of a table's row after the unit's name, with commas between them."""
        errors = f"{self.reading_error},{self.input_error or 'ambiguous'},{self.share}"
        values = ",".join(["%.9g"] * len(self.values)) % tuple(self.values.tolist())
        return f"{errors},{self.record.hex()},{values}"


def is_record(content: bytes) -> bool:
    return content[-4:] == struct.pack("<I", crc32(content[:-4]))


@dataclass(frozen=True, eq=False)
class Product:
    """A reading is a sum over shapes, products of Chebyshev polynomials, and powers in a piece."""

    prior: Prior
    mix: Array  # from the prior's shapes to those that are kept
    edges: Array
    orders: NDArray[np.intp]  # a row for each product, and a column for each condition
    table: Array  # by shape (the mean first), product, piece and power (the highest first)
    formula: Calibration | None = None  # the unit that it was made from, if not from a prior
    precision: str | None = None

    @classmethod
    def of(cls, source: Prior | Calibration, precision: str | None = None) -> "Product":
        """From its prior, or from one unit that was fitted with its formula."""
        if precision not in (None, *PRECISIONS):
            raise InputError(f"The precision is float or double, and not {precision!r}.")
        formula, prior = (None, source) if isinstance(source, Prior) else (source, _family(source))
        model, mean, shapes = expansion(prior)
        levels, modes = levels_of(prior.variables), prior.modes.shape[1]
        settings, counts = np.array([*product(*levels)]), [len(own) for own in levels]

        def at(x: Array, weights: Array) -> Array:
            return model.value(*_crossed(prior, x, settings), weights).reshape(
                len(settings), len(x), -1
            )

        unseen = at(prior.inputs, shapes[:, modes:]) / prior.noise[:, None]
        unseen = unseen.reshape(-1, unseen.shape[2])
        axes = np.linalg.svd(unseen, full_matrices=False)[2].T
        axes = axes[:, np.abs(unseen @ axes).max(axis=0) > _FAINT]
        mix = np.eye(shapes.shape[1], modes + axes.shape[1])
        mix[modes:, modes:] = _with_fixed_signs(axes)
        weights = np.column_stack([mean, shapes @ mix])
        orders = np.array([*np.ndindex(*counts)], dtype=np.intp)
        to_series = np.linalg.inv(_products(orders, np.array([*product(*map(chebpts2, counts))])))
        pieces = _pieces(prior, lambda x: at(x, weights), prior.range, _MOST_SPLITS)
        table = np.einsum("ps,etsk->kpet", to_series, np.array([own for _, own in pieces]))
        sizes = np.abs(table).sum(axis=3).max(axis=2)
        kept = _reach(sizes.T) > _FAINT / 4 * prior.noise.min()
        kept[0] = True
        edges = np.array([*(start for start, _ in pieces), prior.range[1]])
        return cls(prior, mix, edges, orders[kept], table[:, kept], formula, precision)

    def __len__(self) -> int:
        return len(self.table) - 1

    @cached_property
    def real(self) -> Real:
        """By default the narrowest type whose rounding a unit would not notice."""
        if self.precision:
            return PRECISIONS[self.precision]
        lost = _reach(self._roundings) * roundoff(np.float32)
        return np.float32 if lost < 2 * _FAINT * self.prior.noise.min() else np.float64

    @cached_property
    def identity(self) -> int:
        """By which a header knows its own records, whose stated errors are for its type."""
        coarse = np.round(self.table / (_FAINT * self.prior.noise.min())).astype("<i8")
        stored = self.formula.curve.weights if self.formula else self.prior.mean
        return crc32(coarse.tobytes() + stored.astype("<f8").tobytes(), self.real().itemsize)

    @property
    def heading(self) -> list[str]:
        """Of a table of units."""
        return [*COLUMNS, *(f"c{number + 1}" for number in range(len(self)))]

    @property
    def record_size(self) -> int:
        return 28 + 4 * len(self)

    @cached_property
    def trims(self) -> tuple[float, float]:
        """The shares of the range, at each end, where a unit like the earlier ones may turn."""
        shapes = self._checks[2]
        doubt = _STRAYS * np.linalg.norm(np.diff(shapes[..., 1:], axis=1), axis=2)
        return self._trims(self._one_way(shapes[..., 0], doubt, doubt))

    def _one_way(self, curves: Array, least: Array, error: Array) -> slice:
        """The longest run of steps between checks whose readings no other input gives.

        Each must rise by its `least`, and lie clear of any that does not by that one's `error`.
        """
        curves = curves * np.sign(curves[:, -1:] - curves[:, :1])
        starts, ends = curves[:, :-1], curves[:, 1:]
        if (clear := ends - starts > least).all():
            return slice(0, clear.shape[1])
        highest = np.where(clear, starts, np.maximum(starts, ends) + 2 * error)
        lowest = np.where(clear, ends, np.minimum(starts, ends) - 2 * error)
        clear &= starts >= np.maximum.accumulate(highest, axis=1)
        clear &= ends <= np.minimum.accumulate(lowest[:, ::-1], axis=1)[:, ::-1]
        breaks = np.concatenate([[True], ~clear.all(axis=0), [True]]).nonzero()[0]
        longest = (breaks[1:] - breaks[:-1]).argmax()
        return slice(breaks[longest], breaks[longest + 1] - 1)

    def _trims(self, steps: slice) -> tuple[float, float]:
        if steps.start == steps.stop:
            return 1.0, 1.0
        x = self._checks[0]
        width = x[-1] - x[0]
        return float((x[steps.start] - x[0]) / width), float((x[-1] - x[steps.stop]) / width)

    def shapes_at(self, x: Array, settings: Array) -> Array:
        """By setting of the conditions, input and shape, as firmware works them out."""
        piece = np.searchsorted(self.edges[1:-1], x, side="right")
        low, high = self.edges[piece], self.edges[piece + 1]
        powers = np.vander(((x - low) - (high - x)) / (high - low), TERMS)
        u = np.array(
            [c.normalise(v) for c, v in zip(self.prior.variables, settings.T, strict=True)]
        )
        products = _products(self.orders, u.reshape(-1, len(settings)).T)
        return np.tensordot(products, np.einsum("kpxt,xt->pxk", self.table[:, :, piece], powers), 1)

    def coefficients(self, unit: Calibration) -> Coefficients:
        """Those that follow the unit's curve best, whatever model it was fitted with."""
        self._require_alike(unit)
        x, at, shapes = self._checks
        curves = unit.curve.mean(*at).reshape(len(shapes), -1)
        values = (self._projection @ (curves - shapes[..., 0]).ravel()).astype("<f4")
        found = shapes @ (whole := np.concatenate([[1.0], values]))
        off, unit_roundoff = found - curves, roundoff(self.real)
        # Between two checks, the error can bulge by no more than it changes from one to the next.
        size, change = np.abs(off), np.abs(off[:, 1:] - off[:, :-1])
        gaps, width = x[1:] - x[:-1], x[-1] - x[0]
        error = np.maximum(size[:, 1:], size[:, :-1]) + change / 2
        error = (
            error * (_BETWEEN if self.prior.conditions else 1)
            + unit_roundoff * np.abs(whole) @ self._roundings
        )
        # Where the curve is all but level, a slight error in a reading is a large one in the input.
        level = error / (_LEVEL * width) * gaps
        clear, back = self._one_way(curves, level + change, error), None
        if clear.start < clear.stop:
            step = 2 * unit_roundoff * max(-x[0], x[-1]) + width * 0.5**HALVINGS
            moved = (error * gaps)[:, clear] / np.abs(curves[:, 1:] - curves[:, :-1])[:, clear]
            back = rounded_up(_BETWEEN * moved.max() + step)
        worst, share = (
            rounded_up(error.max()),
            (error / unit.errors.scatter(x[1:]).clip(1e-300)).max(),
        )
        record = struct.pack("<HHIff", RECORD_VERSION, len(self), self.identity, worst, back or -1)
        record += struct.pack("<ff", *self._trims(clear))
        record += values.tobytes()
        record += struct.pack("<I", crc32(record))
        return Coefficients(values, worst, back, rounded_up(share), record)

    def _require_alike(self, unit: Calibration) -> None:
        self.prior.check_units(unit.units)
        low, high = self.prior.range
        if max(unit.range[0] - low, high - unit.range[1]) > 0.05 * (high - low):
            raise InputError(
                f"The product covers {low:g} to {high:g}, but this unit only {unit.range[0]:g} to "
                f"{unit.range[1]:g}. Calibrate it over the whole range."
            )
        if any(unit.curve.periods):
            raise InputError("A product's firmware does not wrap. Export this unit's own header.")

    @cached_property
    def _checks(self) -> tuple[Array, tuple[Array, dict[str, Array]], Array]:
        """Inputs; each with every setting of the conditions; and the shapes there."""
        prior, pieces = self.prior, len(self.edges) - 1
        within = np.interp(np.arange(12 * pieces + 1) / 12, range(pieces + 1), self.edges)
        u = np.append(
            grid_with_fine_ends(129 if prior.conditions else 385), prior.input.normalise(within)
        )
        x = prior.input.denormalise(np.unique(u.round(9)))
        pairs = zip(prior.variables, levels_of(prior.variables), strict=True)
        levels = (
            own if c.name == DIRECTION else c.denormalise(chebpts2(len(own) + 2))
            for c, own in pairs
        )
        settings = np.array([*product(*levels)])
        return x, _crossed(prior, x, settings), self.shapes_at(x, settings)

    @cached_property
    def _projection(self) -> Array:
        x, _, shapes = self._checks
        noise = np.tile(np.interp(x, self.prior.inputs, self.prior.noise), len(shapes))
        seen = shapes[..., 1:].reshape(len(noise), -1) / noise[:, None]
        left, sizes, right = np.linalg.svd(seen, full_matrices=False)
        return right.T * (sizes / (sizes**2 + _RIDGE**2 * len(noise))) @ left.T / noise

    @cached_property
    def _roundings(self) -> Array:
        """For each shape, a bound in roundoffs on what the header's steps lose of it."""
        spans = np.array([c.span for c in self.prior.variables]).reshape(-1, 2)
        moved = 6 + 4 * np.abs(spans).max(axis=1) / np.ptp(spans, axis=1)
        of_product = self.orders**2 @ moved + np.arange(len(self.orders)) + 1
        # The input and both edges are rounded, and five operations place it between them.
        place = 6 + 4 * np.maximum(np.abs(self.edges[1:]), np.abs(self.edges[:-1])) / np.diff(
            self.edges
        )
        steps = np.outer(place, np.arange(TERMS)[::-1]) + of_product[:, None, None] + 2
        steps = steps + np.arange(1, len(self.table) + 1)[:, None, None, None]
        return (np.abs(self.table) * steps).sum(axis=(1, 3)).max(axis=1)


def _family(unit: Calibration) -> Prior:
    """The curves that a formula gives near one unit's. They say nothing of how real ones differ."""
    if not (isinstance(unit, Calibration) and unit.is_classical):
        raise InputError(
            "A product is a prior, or one unit that was fitted with a formula or poly:N. "
            "Learn a prior with `fewpoint prior`."
        )
    curve, x, count = unit.curve, unit.input.grid(101), len(unit.curve.weights)
    given, noise = scattered(curve.model.conditions, len(x)), unit.errors.scatter(x)[:, None]
    moves = np.abs(curve.model.change(x, given, curve.weights, np.eye(count)) / noise).max(axis=0)
    size = np.abs(curve.mean(x, given) / noise[:, 0]).max()
    steps = _SPREAD * size / np.where(moves, moves, np.inf) * curve.covariance_root.any(axis=1)
    root = np.hstack([np.diag(steps), _STRAYS * curve.covariance_root])
    draws = np.random.default_rng(0).standard_normal((_IMAGINED_UNITS, root.shape[1])) @ root.T
    curves = (replace(curve, weights=curve.weights + draw) for draw in draws)
    units = [replace(unit, curve=c) for c in curves if np.isfinite(c.mean(x, given)).all()]
    prior = Prior.describing(units)
    modes, unseen = _with_fixed_signs(prior.modes), prior.noise * _FAINT**2
    return replace(prior, modes=modes, unseen=unseen, measured_in=unit.units)


def _with_fixed_signs(axes: Array) -> Array:
    """A decomposition's signs are arbitrary, but records must fit a header made elsewhere."""
    return axes * np.sign(np.sqrt(np.arange(1, len(axes) + 1)) @ axes)


def _crossed(prior: Prior, x: Array, settings: Array) -> tuple[Array, dict[str, Array]]:
    pairs = zip(prior.variables, settings.T, strict=True)
    return np.tile(x, len(settings)), {c.name: values.repeat(len(x)) for c, values in pairs}


def _products(orders: NDArray[np.intp], u: Array) -> Array:
    found = np.ones((len(u), len(orders)))
    for values, order in zip(u.T, orders.T, strict=True):
        found *= chebvander(values, order.max())[:, order]
    return found


def _reach(values: Array) -> Array:
    """How large a sum over the last axis gets, for a unit that strays from the mean."""
    return np.abs(values[..., 0]) + _STRAYS * np.linalg.norm(values[..., 1:], axis=-1)


def through_nodes(function: Callable[[Array], Array], span: Span) -> Array:
    """Polynomials by power, setting and shape. They meet at the ends, so pieces join."""
    t = chebpts2(TERMS)
    values = function(span[0] + (t + 1) / 2 * (span[1] - span[0]))
    return np.einsum("tx,sxk->tsk", np.linalg.inv(np.vander(t)), values)


def _pieces(
    prior: Prior, function: Callable[[Array], Array], span: Span, splits: int
) -> list[tuple[float, Array]]:
    """Each one's start and polynomials. A piece is halved until it follows the function."""
    own = prior.input
    first, last = own.normalise(np.array(span))
    found, x = (
        through_nodes(function, span),
        own.denormalise(np.linspace(first, last, 41)),
    )
    off = np.einsum("xt,tsk->sxk", np.vander(normalised(x, span), TERMS), found) - function(x)
    if not splits or (_reach(off) < 2 * _FAINT * np.interp(x, prior.inputs, prior.noise)).all():
        return [(span[0], found)]
    halves = (span[0], float(x[20])), (float(x[20]), span[1])
    return [piece for half in halves for piece in _pieces(prior, function, half, splits - 1)]

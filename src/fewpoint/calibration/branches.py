"""A curve cut at its turning points, into pieces that can each be read backward."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from fewpoint.calibration.curve import Curve
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.models.bases import functions_in
from fewpoint.models.model import Linear
from fewpoint.models.variable import grid_with_fine_ends

Function = Callable[[Array], Array]

NODES = grid_with_fine_ends(2049)
BEYOND = np.geomspace(1e-3, 4, 60)  # in widths of the range


class Branches:
    def __init__(self, curve: Curve, noise: Function) -> None:
        # Where knots crowd, as at a kink, each piece needs cells of its own.
        knots, mean, (low, high) = curve.knots, curve.mean, curve.input.span
        crowded = np.flatnonzero(np.diff(knots) < 0.01)
        within = np.linspace(knots[crowded], knots[crowded + 1], 17).ravel()
        x = np.unique(curve.input.denormalise(np.append(NODES, within).round(9)))
        y = mean(x)
        if np.ptp(y) <= max(0.5 * noise(x).min(), 1e-14 * np.abs(y).max()):
            raise InputError(
                "The readings do not change with the input, so they cannot be converted to "
                "inputs. Check the wiring, and that the right columns were fitted."
            )
        steps, railed = np.sign(np.diff(y)), np.isin(y, curve.rails)
        moving = np.flatnonzero((steps != 0) | railed[1:])
        turns = moving[1:][np.diff(steps[moving]) != 0]
        for i in turns:
            around = slice(i - 1, i + 2)
            x[i] = (
                _corner(mean, x[around], y[around]) if railed[i] else _vertex(x[around], y[around])
            )
        self.turning_points, self._noise = tuple(x[turns].tolist()), noise
        pieces = [x[a : b + 1] for a, b in pairwise([0, *turns, len(x) - 1])]
        # A piece on a rail answers with its last input, which must be the one away from the curve.
        pieces[0] = pieces[0][:: -1 if railed[0] else 1]
        self._inside = [_Branch(mean, piece) for piece in pieces]
        main = curve.model.main
        # A user's own basis may not exist beyond the range.
        self.runs_on = not (isinstance(main, Linear) and functions_in(main.basis))
        outward = [(low, low - high), (high, high - low)] * self.runs_on
        self._outside = [_run_on(mean, np.append(end, end + way * BEYOND)) for end, way in outward]

    def exactly(self, readings: Array, near: float) -> Array:
        """To the last digit, on the branch that holds the input `near`. It is far slower."""
        branch = self._inside[np.searchsorted(self.turning_points, near)]
        return _by_halving(branch.curve, readings, branch.x[0], branch.x[-1])

    def solve(self, readings: Array) -> Array:
        """One row per reading, of all its solutions. Those outside the range are a last resort."""
        found = np.column_stack([branch.solve(readings) for branch in self._inside])
        if len(self._inside) > 1:
            found = self._with_near_misses(found, readings)
        if len(lost := np.flatnonzero(np.isnan(found[:, 0]))) and self._outside:
            outside = packed(np.column_stack([b.solve(readings[lost]) for b in self._outside]))
            found = np.pad(
                found,
                [(0, 0), (0, max(outside.shape[1] - found.shape[1], 0))],
                constant_values=np.nan,
            )
            found[lost, : outside.shape[1]] = outside
        return found

    def _with_near_misses(self, found: Array, readings: Array) -> Array:
        """A branch that ends within noise of a reading could have given it too."""
        solved = np.isfinite(found).any(axis=1)
        for column, branch in zip(found.T, self._inside, strict=True):
            for end in (0, -1):
                near = np.abs(readings - branch.y[end]) <= 2 * self._noise(branch.x[[end]])
                column[near & solved & np.isnan(column)] = branch.x[end]
        found = np.sort(found, axis=1)
        found[:, 1:][np.diff(found, axis=1) == 0] = np.nan
        return packed(found)


class _Branch:
    """A table of a piece of the curve that only rises or only falls, ordered by reading."""

    def __init__(self, curve: Function, x: Array) -> None:
        y = curve(x)
        self.curve, (self.x, self.y) = curve, (x, y) if y[0] <= y[-1] else (x[::-1], y[::-1])
        rise = np.diff(self.y, append=self.y[-1])
        self._run = np.divide(np.diff(self.x, append=0), rise, out=0 * rise, where=rise != 0)
        # Each cell is a parabola: its chord, bowed so as to meet the curve in the middle.
        middles = self.x + self._run * rise / 2
        self._bow = np.divide(
            self.y + rise / 2 - curve(middles), rise, out=0 * rise, where=rise != 0
        )
        self._per_rise = np.divide(1, rise, out=0 * rise, where=rise != 0)

    def solve(self, readings: Array) -> Array:
        wanted = np.clip(readings, self.y[0], self.y[-1])
        cell = np.searchsorted(self.y, wanted, side="right") - 1
        above, run, bow = wanted - self.y[cell], self._run[cell], self._bow[cell]
        found = self.x[cell] + run * above * (1 + 4 * bow * (1 - above * self._per_rise[cell]))
        # Where a cell bows much, as beside a turn, Newton's steps along its chord finish the job.
        rough = np.flatnonzero(np.abs(bow) > 5e-4)
        for _ in range(8 if len(rough) else 0):
            step = (wanted[rough] - self.curve(found[rough])) * run[rough]
            found[rough] = np.clip(found[rough] + step, self.x.min(), self.x.max())
        found[np.abs(wanted - readings) > 1e-13 * np.abs(self.y).max()] = np.nan
        return found


def _vertex(x: Array, y: Array) -> float:
    """Of the parabola through three points, of which the middle one is the most extreme."""
    width = x[2] - x[0]
    bend, tilt, _ = np.polyfit((x - x[1]) / width, y - y[1], 2)
    return np.clip(x[1] - width * tilt / (2 * bend), (x[0] + x[1]) / 2, (x[1] + x[2]) / 2)


def _corner(curve: Function, x: Array, y: Array) -> float:
    """Where the curve meets the rail on which the middle one of three points lies."""
    off = 0 if y[0] != y[1] else 2
    at_rail = _by_halving(lambda at: 1.0 * (curve(at) != y[1]), np.full(1, 0.5), x[1], x[off])
    return at_rail.item()


def _by_halving(curve: Function, readings: Array, lowest: float, highest: float) -> Array:
    """Between the inputs at which the curve is lowest and highest."""
    x, step = np.full_like(readings, lowest), highest - lowest
    for _ in range(54):
        step /= 2
        x += step * (curve(x + step) < readings)
    return x


def _run_on(curve: Function, x: Array) -> _Branch:
    """The curve beyond one end, as far as it keeps its direction."""
    rise = np.diff(curve(x))
    return _Branch(curve, x[: np.append(rise * rise[0] > 0, False).argmin() + 1])


def packed(found: Array) -> Array:
    """Each row in rising order, in no more columns than the fullest needs."""
    return np.sort(found, axis=1)[:, : np.isfinite(found).sum(axis=1).max(initial=1)]

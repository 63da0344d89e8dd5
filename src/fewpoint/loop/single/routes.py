"""Points in the order in which to measure them, and the seconds that this takes.

A stop is one setting of the slow inputs. The quick ones are swept there, and each point is read
several times, as far as that is cheap beside the move.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np

from fewpoint.checks import Array
from fewpoint.fit.errors.repeats import SAME_POINT
from fewpoint.loop.single.limits import Limits
from fewpoint.loop.single.timing import Timing

_SAME_STOP = 0.05  # in halves of the range
_QUICK = 1 / 20  # of the slowest move
_SHARE_FOR_SWEEP = 0.06  # of the move to a stop
_FEWEST_IN_SWEEP, _MOST_IN_SWEEP = 7, 21
_MOST_REPEATS = 8


class Bench:
    def __init__(self, limits: Limits, timing: Timing) -> None:
        self.limits, self._read = limits, timing.read
        moves = timing.moves(limits.conditions)
        self._settle, self._travel = np.array([(move.settle, move.travel) for move in moves]).T
        # A chamber wanders further than a reference does, without being moved.
        self._still = np.array([SAME_POINT, *[_SAME_STOP] * len(limits.conditions)])
        self.usual = self._settle + self._travel / 10  # for each input, a step of a sweep
        self.slow = self.usual >= _QUICK * self.usual.max()
        # The best count, if a visit's error is about as large as the noise.
        best = np.sqrt(self.usual[self._quickest].max() / max(self._read, 1e-9))
        self.repeats = int(np.clip(best, 1, _MOST_REPEATS))
        self.moves_are_dear = self.repeats > 1

    @property
    def _quickest(self) -> Array:
        return self.slow if self.slow.all() else ~self.slow

    def legs(self, start: Array, end: Array) -> Array:
        """The seconds to move between points, which broadcast."""
        apart = np.abs(self.limits.normalise(end) - self.limits.normalise(start))
        return np.max((self._settle + self._travel * apart / 2) * (apart > self._still), axis=-1)

    def seconds(self, points: Array, after: Array | None = None) -> float:
        """To measure these in order. With nothing to come `after`, the first must settle too."""
        if not len(points):
            return 0.0
        first = (
            self.legs(after[-1], points[0])
            if after is not None and len(after)
            else self._settle.max()
        )
        return float(first + self.legs(points[:-1], points[1:]).sum() + self._read * len(points))

    def visits(self, points: Array) -> Array:
        """Where each run of readings without a move begins."""
        return _starts(self.limits.normalise(points), self._still)

    def stops(self, points: Array) -> Array:
        """Where each stop begins."""
        if self.slow.all():
            return self.visits(points)
        return _starts(self.limits.normalise(points)[:, self.slow], _SAME_STOP)

    def at(self, stop: Array, turn: int) -> Array:
        """Every reading of a stop. Sweeps run to and fro, by their `turn` in the run."""
        points = np.tile(stop, (len(self._sweep), 1))
        points[:, ~self.slow] = self._sweep[:: -1 if turn % 2 else 1]
        return points

    def readings(self, stops: Array, turn: int = 0) -> Array:
        parts = [self.at(stop, turn + i) for i, stop in enumerate(stops)]
        return np.vstack([stops[:0], *parts]).repeat(self.repeats, axis=0)

    def after(self, taken: Array, stops: Array) -> Array:
        """The readings that the last stop still lacks, and then those of the stops to come."""
        if not len(starts := self.stops(taken)):
            return self.readings(stops)
        here = taken[starts[-1] :]
        wanted = self.readings(self.limits.settable(here[:1]), len(starts) - 1)
        return np.vstack([wanted[len(here) :], self.readings(stops, len(starts))])

    @cached_property
    def _sweep(self) -> Array:
        """The quick inputs' settings at one stop."""
        if self.slow.all():
            return np.zeros((1, 0))
        each = self.usual[~self.slow].max() + self.repeats * self._read
        count = np.clip(
            _SHARE_FOR_SWEEP * self.usual.max() / max(each, 1e-9), _FEWEST_IN_SWEEP, _MOST_IN_SWEEP
        )
        points = self.limits.spread_out(int(count) * int(np.sum(~self.slow)), ~self.slow, 1e-3)
        return self.in_order(points)[:, ~self.slow]

    def in_order(self, points: Array) -> Array:
        """A serpentine, in which the slowest input changes least."""
        keys, flip = [], np.ones(len(points))
        for axis in np.argsort(-self.usual, kind="stable"):
            keys.append(points[:, axis] * flip)
            group = np.unique(np.column_stack(keys), axis=0, return_inverse=True)[1]
            flip = np.where(group % 2, -1.0, 1.0)
        return points[np.lexsort(keys[::-1])]

    def detours(self, route: list[Array], stops: Array) -> tuple[Array, Array]:
        """For each stop: the seconds that it adds at its best place in the route, and where."""
        path = np.array(route)[:, None]
        there = self.legs(path, stops)
        added = there.copy()
        if len(route) > 1:
            direct = np.array([self.legs(a, b) for a, b in pairwise(route)])
            added[:-1] += there[1:] - direct[:, None]
        # A stop beside itself would be no new visit.
        added[(there == 0) | np.vstack([there[1:] == 0, there[:1] < 0])] = np.inf
        # Among equal places the last is best, so that the most useful stops come first.
        place = len(route) - np.argmin(added[::-1].round(6), axis=0)
        spent = self.seconds(self.readings(stops[:1]), self.readings(stops[:1])[:1])
        return added.min(axis=0) + spent + 1e-9, place


def _starts(places: Array, still: Array | float) -> Array:
    steps = np.abs(np.diff(places, axis=0, prepend=np.full((1, places.shape[1]), np.inf)))
    return np.flatnonzero((steps > still).any(axis=1))

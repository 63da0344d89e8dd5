"""A function sampled finely enough to judge what stands in for it, and cut into pieces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from fewpoint.calibration.precision import SHARE, Real, rounded, roundoff
from fewpoint.checks import Array, Span

Function = Callable[[Array], tuple[Array, Array]]  # gives values and their uncertainties

ROUNDINGS = 4  # no form is asked for less error than this many times the unavoidable rounding
_OWN_ROUNDING = 1e-15  # of the calibration itself, which is worked out in doubles
_ROUNDS, _SPLITS_PER_ROUND = 24, 1000


def bend(at: Array, values: Array) -> Array:
    """How far each sample lies from the chord between its neighbours."""
    before, after = at[1:-1] - at[:-2], at[2:] - at[1:-1]
    steps = np.diff(values)
    inner = np.abs(steps[..., :-1] * after - steps[..., 1:] * before) / (before + after)
    return np.concatenate([inner[..., :1], inner, inner[..., -1:]], axis=-1)


def with_gaps_filled(at: Array, error: Array) -> Array:
    """A bound on an error that also holds between the samples, even if a kink lies there."""
    return np.abs(error) + 2 * bend(at, error)


@dataclass(frozen=True)
class Samples:
    """The even samples are numbers of the exported type, and so can be the edges of pieces."""

    at: Array
    values: Array  # with a column for each function, if there are several
    uncertainty: Array
    tolerance: Array
    unavoidable: Array  # what the rounding of the argument, and Python's own, do to the value

    @classmethod
    def of(
        cls,
        function: Function,
        seeds: Array,
        span: Span,
        real: Real,
        least: float,
        lost: tuple[float, float],
    ) -> "Samples":
        """`least` is an error, as a share of the values' spread, that is always tolerated.

        `lost` is what further rounding does to the argument and to the value.
        """

        def evaluate(at: Array) -> Array:
            values, uncertainty = function(np.clip(at, *span))
            return np.array([at, values, uncertainty])

        with_tolerance = partial(cls.with_tolerance, real=real, least=least, lost=lost)
        closest = 4 * _OWN_ROUNDING * np.abs(span).max()  # nearer samples differ by rounding alone
        seeds = np.sort(seeds[(span[0] < seeds) & (seeds < span[1] - closest)])
        seeds = seeds[np.diff(seeds, prepend=span[0]) > closest]
        table = evaluate(np.unique(rounded(np.append(seeds, span), real)))
        for _ in range(_ROUNDS if table.shape[1] > 2 else 0):
            need = bend(table[0], table[1]) / with_tolerance(table[0], table[1], table[2]).tolerance
            need = np.maximum(need[:-1], need[1:])
            middles = rounded((table[0, :-1] + table[0, 1:]) / 2, real)
            room = np.minimum(middles - table[0, :-1], table[0, 1:] - middles)
            cells = np.flatnonzero((need > 1 / 64) & (room > closest))
            if not len(cells):
                break
            cells = cells[np.argsort(need[cells])[-_SPLITS_PER_ROUND:]]
            table = np.insert(table, cells + 1, evaluate(middles[cells]), axis=1)
        middles = evaluate((table[0, :-1] + table[0, 1:]) / 2)
        at, values, uncertainty = np.insert(table, np.arange(1, table.shape[1]), middles, axis=1)
        return with_tolerance(at, values, uncertainty)

    @classmethod
    def with_tolerance(
        cls,
        at: Array,
        values: Array,
        uncertainty: Array,
        real: Real,
        least: float,
        lost: tuple[float, float],
    ) -> "Samples":
        slopes = np.pad(np.abs(np.diff(values) / np.diff(at)), 1)
        tiny, size = float(np.finfo(real).tiny), np.abs(values)
        moved = (roundoff(real) + _OWN_ROUNDING) * np.abs(at) + tiny + lost[0]
        unavoidable = np.maximum(slopes[:-1], slopes[1:]) * moved + tiny + lost[1]
        unavoidable += 4 * _OWN_ROUNDING * size.max()
        floor = np.maximum(
            ROUNDINGS * (unavoidable + roundoff(real) * size), least * np.ptp(values)
        )
        # Aim a little under the share, so that it still holds once the error is rounded up.
        return cls(
            at, values, uncertainty, np.maximum(0.99 * SHARE * uncertainty, floor), unavoidable
        )

    def between(self, first: int, last: int) -> "Samples":
        """From one possible edge to another, counted from 0."""
        return Samples(*(column[2 * first : 2 * last + 1] for column in vars(self).values()))

    def cut(self, error: Callable[["Samples"], Array]) -> Iterator["Samples"]:
        """Pieces from left to right, each as long as its tolerance allows."""

        def fits(length: int) -> bool:
            piece = self.between(first, first + length)
            return bool((error(piece) <= piece.tolerance).all())

        first, last = 0, len(self.at) // 2
        guess = last
        while first < last:
            good, bad = 1, last - first + 1
            guess = min(guess, bad - 1)
            while bad - good > max(1, good // 32) or (guess == last - first > good):
                good, bad = (guess, bad) if fits(guess) else (good, guess)
                guess = min(2 * good, bad - 1) if bad > last - first else (good + bad) // 2
            yield self.between(first, first + good)
            first, guess = first + good, good + 1

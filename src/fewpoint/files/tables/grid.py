"""A file as a grid of cells, before anything is known of where its table lies."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fewpoint.checks import Array
from fewpoint.files.tables.cells import NO_POWER, Kind

Kinds = NDArray[np.uint8]
Powers = NDArray[np.int8]
Mask = NDArray[np.bool_]
Indices = NDArray[np.intp]

_NUMBERS_ALIKE = bytes(min(kind, Kind.WHOLE) for kind in range(256))


@dataclass(frozen=True)
class Grid:
    """Row r is line r + 1 of the file. The arrays are stored by column, which is the fast way."""

    kinds: Kinds
    values: Array
    has_unit: Mask  # written beside the number, as in "2.5 mV"
    powers: Powers  # of ten, of the last digit as written
    cells: Callable[[int], list[str]]
    line: Callable[[int], str]
    separator: str = ""  # " " is any run of spaces and tabs; a sheet has none

    def cell(self, row: int, column: int) -> str:
        return "".join(self.cells(row)[column : column + 1]).strip()

    def column(self, at: int, rows: Indices) -> tuple[Kinds, Array, Powers]:
        """Its kinds, values and powers. A header may name a column that lies beyond the grid."""
        if at >= self.kinds.shape[1]:
            return np.zeros(len(rows), np.uint8), np.full(len(rows), np.nan), no_powers(len(rows))
        kinds, values, powers = self.kinds[:, at], self.values[:, at], self.powers[:, at]
        return kinds.take(rows), values.take(rows), powers.take(rows)

    def likeness_to_table(self) -> int:
        """2 for several rows of several numbers, 1 for any number at all, else 0."""
        numbers = (self.kinds >= Kind.WHOLE).sum(axis=1)
        return int(numbers.any()) + int((numbers > 1).sum() > 1)


def no_powers(shape: int | tuple[int, int]) -> Powers:
    return np.full(shape, NO_POWER, np.int8, "F")


def typical_row(rows: Iterable[tuple[bytes, int]]) -> tuple[bytes, float]:
    """Of rows given as their cells' kinds and a count, the most like a table's, and its weight."""
    counts = Counter[bytes]()
    for row, count in rows:
        counts[row.translate(_NUMBERS_ALIKE)] += count

    def weight(row: bytes) -> float:
        numbers, words = row.count(Kind.WHOLE), row.count(Kind.TEXT)
        # Settings ("Gain, 5") and prose with a number in it can outnumber a short table's rows.
        share = 0.05 if numbers == 1 else 1.0
        return (counts[row] - 0.9) * share * numbers**2 / (numbers + words or 1)

    best = max(counts, key=weight, default=b"")
    return best, weight(best)

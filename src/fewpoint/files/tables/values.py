"""Inverted readings as CSV."""

import msgspec
import numpy as np

from fewpoint.calibration.inversion import Inversion
from fewpoint.checks import Array
from fewpoint.files.tables.grid import Indices
from fewpoint.files.writing import PathLike, protect, write_file

_HEADER = b"line,reading,value,std,lower,upper,status"
_DIGITS = np.array([15, 15, 12, 4, 12, 12])
_ENDINGS = np.array([b",no solution\n", b",ambiguous\n", b",out of range\n", b",ok\n"], object)
_CHUNK_ROWS = 4096
_HUGE = 1e300  # stands in for infinity, which JSON does not tell from NaN


def write_values(path: PathLike, readings: Array, found: Inversion, lines: Indices | None) -> None:
    protect(path, lambda start: start.startswith(_HEADER))
    unsolved = np.isnan(found.solutions[..., 0])
    status = np.select([unsolved, ~found.unique, ~found.in_range], [0, 1, 2], 3).ravel()
    numbers = np.arange(1, len(readings) + 1) if lines is None else lines
    columns = [numbers, readings, found.value, found.std, found.lower, found.upper]
    parts = [_HEADER + b"\n"]
    for start in range(0, len(readings), _CHUNK_ROWS):
        rows = slice(start, start + _CHUNK_ROWS)
        table = np.column_stack([np.ravel(column)[rows] for column in columns])
        parts.append(_as_csv(_rounded(table), status[rows]))
    write_file(path, *parts)


def _rounded(table: Array) -> Array:
    """To each column's significant digits."""
    ordinary = np.isfinite(table) & (np.abs(table) > 1e-200)
    decimals = _DIGITS - 1 - np.floor(np.log10(np.abs(np.where(ordinary, table, 1))))
    # Dividing by 1000 is exact where multiplying by 0.001 is not.
    up, down = 10 ** np.maximum(decimals, 0), 10 ** np.maximum(-decimals, 0)
    return np.rint(table * up / down) * down / up


def _as_csv(table: Array, status: Indices) -> bytes:
    """msgspec prints numbers several times faster than Python does."""
    text = msgspec.json.encode(table.clip(-_HUGE, _HUGE).tolist())[2:-2]
    if not np.isfinite(table).all():
        text = text.replace(b"null", b"").replace(msgspec.json.encode(_HUGE), b"inf")
    pieces = [b""] * (2 * len(table))
    pieces[::2], pieces[1::2] = text.split(b"],["), _ENDINGS[status].tolist()
    return b"".join(pieces).replace(b".0,", b",")

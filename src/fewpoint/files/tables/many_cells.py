"""What `cells.parse` gives, for many cells at once.

A cell's kind and its number of decimals depend only on its shape, in which every digit is 0.
A million cells have few shapes, so each is looked at once. Libraries read the values.
"""

import re
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fewpoint.checks import Array
from fewpoint.files.tables.cells import MAX_POWER, NO_POWER, Kind, parse
from fewpoint.files.tables.grid import Indices, Kinds, Mask, Powers, no_powers

Bytes = NDArray[np.uint8]
Parsed = tuple[Kinds, Array, Mask, Powers]

# What `float` reads, once a decimal comma is made a point.
_PLAIN = re.compile(rb" *[-+]?(?=[.,]?0)0*[.,]?(0{0,40})(?:[eE]([-+]?)(0{1,3}))? *")
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class _Shape(NamedTuple):
    kind: int
    has_unit: bool
    is_plain: bool
    power: int  # of the last digit, before any exponent
    exponent_end: int = 0  # the place of its last digit
    worths: tuple[int, ...] = (0, 0, 0)  # of the exponent's digits, from the last


def parse_many(text: bytes, starts: Indices, lengths: Indices) -> Parsed:
    """Of each piece of a UTF-8 text: kind, value, whether it has a unit, last digit's power."""
    if (longest := lengths.max()) < 16:
        return _parse_pieces(text, starts, lengths, 16)
    kinds, has_unit = np.zeros(len(starts), np.uint8), np.zeros(len(starts), bool)
    values, powers = np.full(len(starts), np.nan), no_powers(len(starts))
    # Cells of like length go together, so that one long remark does not widen them all.
    shorter, width = 1, 16
    while shorter <= longest:
        if (at := np.flatnonzero((shorter <= lengths) & (lengths < width))).size:
            found = _parse_pieces(text, starts[at], lengths[at], width)
            kinds[at], values[at], has_unit[at], powers[at] = found
        shorter, width = width, 2 * width
    return kinds, values, has_unit, powers


def _windows(text: bytes, starts: Indices, width: int) -> Bytes:
    every = np.ndarray(len(text) - width + 1, f"S{width}", text, strides=(1,))
    return every[starts].view(np.uint8).reshape(-1, width)


def _strings(rows: Bytes) -> NDArray[np.bytes_]:
    return rows.view(f"S{rows.shape[1]}").ravel()


def _floats(rows: Bytes) -> Array:
    """msgspec is twice as fast as NumPy, which reads the forms that JSON lacks: .5, 007 and -0."""
    listed = rows | ord(" ")  # spaces for the zeros that pad them; no number changes
    listed[:, -1] = ord(",")
    listed[listed[:, 0] == ord("+"), 0] = ord(" ")
    try:
        numbers = msgspec.json.decode(b"[%b]" % listed.ravel()[:-1].tobytes(), type=list[float])
    except msgspec.DecodeError:
        return _strings(rows).astype(float)
    values = np.frombuffer(bytearray(Struct(f"{len(numbers)}d").pack(*numbers)))
    zeros = np.flatnonzero(values == 0)
    values[zeros] = _strings(rows)[zeros].astype(float)
    return values


def _parse_pieces(text: bytes, starts: Indices, lengths: Indices, width: int) -> Parsed:
    cells = _windows(text + bytes(width), starts, width)  # each row holds one cell, and then zeros
    cells &= _windows(b"\xff" * width + bytes(width), width - lengths, width)
    digits = cells - ord("0")
    digits *= digits < 10
    distinct, which = _distinct(cells - digits)
    *by_shape, exponent_ends, place_values = zip(
        *map(_shape, _strings(distinct).tolist()), strict=True
    )
    kinds, has_unit, is_plain, powers = np.array(by_shape, np.int8).take(which, axis=1)
    others = np.flatnonzero(is_plain == 0)
    formatted = others[kinds[others] >= Kind.WHOLE]  # 1 200, (10) or 2.5 mV
    each = [parse(cell.decode()) for cell in _strings(cells)[formatted].tolist()]

    _strings(cells)[others] = b"1"  # quicker than taking the plain numbers out
    if ord(",") in distinct:
        cells += (cells == ord(",")) * np.uint8(ord(".") - ord(","))
    values = _floats(cells) if len(others) < len(cells) else np.empty(len(cells))
    values[others] = np.nan
    if any(exponent_ends):  # an exponent moves the last digit
        ends = np.take(exponent_ends, which) + np.arange(0, cells.size, width)
        worths = np.array(place_values, np.int16).T.take(which, axis=1)
        power = powers + sum(digits.take(ends - back) * worths[back] for back in range(3))
        powers = power.astype(np.int8)
        powers[np.abs(power) > MAX_POWER] = NO_POWER
    if each:
        _, values[formatted], _, powers[formatted] = zip(*each, strict=True)
    return kinds.view(np.uint8), values, has_unit.view(bool), powers


@lru_cache(maxsize=4096)
def _shape(text: bytes) -> _Shape:
    kind, _, unit, _ = parse(text.decode())
    if not (match := _PLAIN.fullmatch(text)):
        return _Shape(kind, bool(unit), False, NO_POWER)
    fraction, sign, exponent = match.groups(b"")
    worths = tuple(int(sign + b"1") * 10**n * (n < len(exponent)) for n in range(3))
    return _Shape(kind, False, True, -len(fraction), max(match.end(3) - 1, 0), worths)


def _distinct(rows: Bytes) -> tuple[Bytes, Indices]:
    """As `np.unique(rows, axis=0, return_inverse=True)`, but by hashing instead of sorting."""
    words, positions = rows.view(np.uint64), np.arange(len(rows))
    mixed = np.zeros(len(rows), np.uint64)
    for word in words.T:
        mixed = (mixed + word) * _MIXER
    slots = (mixed >> 48).view(np.int64)
    table = np.empty(1 << 16, np.intp)
    table[slots] = positions
    like = table.take(slots)
    # A row that shares its slot with a different row stands for itself.
    clashes = np.flatnonzero(words != words.take(like, axis=0)) // words.shape[1]
    like[clashes] = clashes
    kept = np.flatnonzero(like == positions)
    positions[kept] = np.arange(len(kept))
    return rows[kept], positions.take(like)

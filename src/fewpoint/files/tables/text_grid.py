"""Delimited text as a grid."""

import csv
import re
from bisect import bisect
from collections import Counter
from collections.abc import Iterator
from functools import lru_cache
from itertools import accumulate

import numpy as np
from charset_normalizer import from_bytes

from fewpoint.errors import InputError
from fewpoint.files.tables.cells import Kind, is_number, parse
from fewpoint.files.tables.grid import Grid, typical_row
from fewpoint.files.tables.many_cells import Parsed, parse_many

# Least likely to be part of a cell first.
_SEPARATORS = "\t;|, "
_PADDING = "\0\x1a"
_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_CHUNK_CHARACTERS = 1 << 17  # its arrays stay in the processor's cache
_SAMPLE_LINES = 300
_SHAPE = str.maketrans("123456789", "0" * 9)

_ALL_BUT_QUOTES_AND_BREAKS = bytes(set(range(256)) - set(b'"\n'))
_EVEN_QUOTES = r'[^"\n]*+(?:"[^"\n]*+"[^"\n]*+)*+'
_ODD_QUOTES = rf'{_EVEN_QUOTES}"[^"\n]*+'
_BROKEN_ROW = re.compile(rf"^{_ODD_QUOTES}(?:\n{_EVEN_QUOTES}$){{0,20}}\n{_ODD_QUOTES}$", re.M)


def text_grid(content: bytes, source: str) -> Grid:
    text = with_plain_line_ends(_decoded(content, source))
    if '"' in text and _leaves_a_quote_open(text):
        text = _BROKEN_ROW.sub(_on_one_line, text)
    try:
        return _grid(text)
    except csv.Error:
        raise InputError(f"{source} has a line too long to be a row of a table.") from None


def with_plain_line_ends(text: str) -> str:
    if "\r" not in text:
        return text
    return text.replace("\r\r\n", "\n").replace("\r\n", "\n").replace("\r", "\n")


def _decoded(content: bytes, source: str) -> str:
    readings = from_bytes(content, cp_isolation=_ENCODINGS, threshold=10)
    # Valid UTF-8 is no accident, though the library may rank it lower for a − among digits.
    wide = b"\0" in content.rstrip(_PADDING.encode())
    best = max(
        readings, key=lambda each: not wide and "utf_8" in each.could_be_from_charset, default=None
    )
    if best is None or "\0" in (text := str(best).rstrip(_PADDING)):
        raise InputError(f"{source} is neither text nor a workbook. Save it as CSV or xlsx.")
    return text


def _grid(text: str) -> Grid:
    separator, width = _dialect(_sample(text))
    chunks = list(_chunks(text))
    parts = [_parse_lines(text[chunk], separator, width) for chunk in chunks]
    first_rows = [0, *accumulate(kinds.shape[1] for kinds, *_ in parts)]
    kinds, values, has_unit, powers = (np.hstack(arrays).T for arrays in zip(*parts, strict=True))

    @lru_cache(maxsize=2)
    def lines_of(chunk: int) -> list[str]:
        return text[chunks[chunk]].split("\n")

    def line(row: int) -> str:
        chunk = bisect(first_rows, row) - 1
        return lines_of(chunk)[row - first_rows[chunk]]

    def cells(row: int) -> list[str]:
        return _delimited(line(row), separator).split("\0")

    return Grid(kinds, values, has_unit, powers, cells, line, separator)


def _chunks(text: str) -> Iterator[slice]:
    start = 0
    while (end := text.find("\n", start + _CHUNK_CHARACTERS)) >= 0:
        yield slice(start, end)
        start = end + 1
    yield slice(start, None)


def _parse_lines(lines: str, separator: str, width: int) -> Parsed:
    """By column and then by line. The last column sums up whatever lies beyond the width."""
    if lines.endswith(separator * 4):  # as a spreadsheet saves the empty rows above a far cell
        lines = re.sub(rf"\n[{separator}]+$", "\n", lines, flags=re.M)
    text = f"{_delimited(lines, separator)}\n\0".encode()  # and one blank cell, to fill short lines
    characters = np.frombuffer(text, np.uint8)
    ends = np.flatnonzero((characters == 0) | (characters == ord("\n")))
    starts = np.append(0, ends[:-1] + 1)
    if (lengths := ends - starts).max() > csv.field_size_limit():
        raise csv.Error
    kinds, values, has_unit, powers = parse_many(text, starts, lengths)

    last_of_line = np.flatnonzero(characters.take(ends) == ord("\n"))
    cells = np.append(0, last_of_line[:-1] + 1) + np.arange(width)[:, None]
    cells[cells > last_of_line] = -1
    for line in np.flatnonzero(cells[-1] >= 0):
        cells[-1, line] += kinds[cells[-1, line] : last_of_line[line] + 1].argmax()
    found = kinds.take(cells), values.take(cells), has_unit.take(cells), powers.take(cells)
    found[1][-1] = np.nan  # that cell may come from any column
    return found


def _delimited(lines: str, separator: str) -> str:
    """The lines without their quoting, and with NUL between cells."""
    if separator == " ":
        lines = "\n".join(map(" ".join, map(str.split, lines.split("\n"))))
    if '"' not in lines:
        return lines.replace(separator, "\0")
    each = lines.split("\n")
    rows = list(map("\0".join, csv.reader(each, delimiter=separator, skipinitialspace=True)))
    if len(rows) < len(each):  # a quote was left open
        rows = [_delimited(line, separator) for line in each]
    return "\n".join(rows)


def _leaves_a_quote_open(text: str) -> bool:
    return b'"' in text.encode().translate(None, _ALL_BUT_QUOTES_AND_BREAKS).replace(b'""', b"")


def _on_one_line(match: re.Match[str]) -> str:
    """Join a row that has line breaks in a quoted cell, keeping later lines' numbers."""
    quoted = match[0].split('"')[1::2]
    # Two stray quotes, such as inch or ditto marks, must not swallow the rows between them.
    if any("\n" in cell and re.search(r"\d[,;\t ]+[-+.]?\d", cell) for cell in quoted):
        return match[0]
    return match[0].replace("\n", " ") + "\n" * match[0].count("\n")


def _sample(text: str) -> Counter[str]:
    """The shapes of a short text's lines; of a long one's, some from its start, middle and end."""
    size = 100 * _SAMPLE_LINES + 10 * text.find("\n", len(text) // 2) - 10 * (len(text) // 2)
    if len(text) <= 3 * size or size <= 0:
        parts = [text.split("\n")]
    else:
        starts = (0, len(text) // 2, len(text) - size)
        parts = [text[start : start + size].split("\n")[bool(start) : -1] for start in starts]
    lines = [line for part in parts for line in part if line.strip(_SEPARATORS)]
    sample = "\n".join(lines[:: len(lines) // (3 * _SAMPLE_LINES) + 1])
    return Counter(sample.translate(_SHAPE).split("\n"))


def _dialect(sample: Counter[str]) -> tuple[str, int]:
    """The separator that makes a table of the lines, and how many cells of a line to keep."""
    scores, widths = {}, {}
    for separator in _SEPARATORS:
        rows = [line.split("\0") for line in _delimited("\n".join(sample), separator).split("\n")]
        typical, weight = typical_row(
            (bytes(parse(cell)[0] for cell in row), count)
            for row, count in zip(rows, sample.values(), strict=True)
            if separator == " " or (len(row) > 1 and not _partly_split(row, separator))
        )
        numbers = typical.count(Kind.WHOLE)
        # Per row, so that cutting cells into more pieces earns nothing.
        scores[separator] = weight * (numbers + typical.count(Kind.TEXT)) / (numbers**2 or 1)
        # One wordy note must not widen a million rows.
        widths[separator] = min(max(map(len, rows)), 2 * len(typical) + 8) + 1
    best = next(s for s in _SEPARATORS if scores[s] >= 0.3 * max(scores.values()))
    return best, widths[best]


def _partly_split(row: list[str], separator: str) -> bool:
    """Whether a cell is numbers with a separator still among them, as in 1|5 2|5."""
    for cell in row:
        if separator == "," or not is_number(cell):
            pieces = re.split(r"[ \t]+" if is_number(cell) else r"[\s,]+", cell.strip())
            if len(pieces) > 1 and all(is_number(piece) for piece in pieces if piece):
                return True
    return False

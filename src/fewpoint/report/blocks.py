"""The pieces of which a certificate's printed sections are made."""

from typing import Any

import numpy as np

from fewpoint.checks import Array
from fewpoint.report.details import PRINTED, Details
from fewpoint.words import to_match

Block = dict[str, Any]
Column = tuple[str, list[str]]


def table(columns: list[Column], note: str = "", words: tuple[int, ...] = ()) -> Block:
    """`words` are the columns, from 0, that hold words rather than numbers."""
    header, cells = zip(*columns, strict=True)
    return {
        "header": header,
        "rows": list(zip(*cells, strict=True)),
        "align": ["left" if i in words else "right" for i in range(len(columns))],
        "note": note,
    }


def rounded(values: Array, uncertainties: Array) -> list[str]:
    pairs = zip(values.tolist(), uncertainties.tolist(), strict=True)
    return [to_match(value, u) if np.isfinite(value) else "–" for value, u in pairs]


def coverage_factors(factors: Array) -> list[str]:
    return [f"{factor:.2f}" for factor in factors]


def detail_blocks(details: Details) -> list[Block]:
    stated = [(PRINTED[name], text) for name, text in details.printed.items()]
    statement = [{"text": details.statement}] if details.statement else []
    return [{"fields": stated, "columns": 2}, *statement]


def split_table(first: Column, columns: list[Column], most: int) -> list[Block]:
    """A wide table cut into several, each of which repeats the first column."""
    parts = np.array_split(np.arange(len(columns)), -(-len(columns) // most))
    return [table([first, *(columns[i] for i in part)], words=(0,)) for part in parts]

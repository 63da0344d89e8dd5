"""Installed fonts for names that matplotlib's own font cannot write, such as Chinese ones."""

import re
from functools import cache

from matplotlib import get_data_path
from matplotlib.font_manager import findSystemFonts
from matplotlib.ft2font import FT2Font

OWN_FOLDER = f"{get_data_path()}/fonts/ttf"
OWN = f"{OWN_FOLDER}/DejaVuSans.ttf"


def font_for(text: str) -> str | None:
    """The file of a font that has all these characters, if there is one."""
    needed = {ord(c) for c in text if c.isprintable()}
    if needed <= _characters(OWN):
        return OWN
    return next((path for path in _installed() if needed <= _characters(path)), None)


@cache
def _installed() -> list[str]:
    """Plain faces first. Matplotlib's stored list would miss a font installed after it was made."""
    # A "last resort" font has a box for every character.
    paths = sorted(path for path in findSystemFonts() if "lastresort" not in path.lower())
    return sorted(paths, key=lambda p: len(re.findall("(?i)bold|black|italic|light|thin|serif", p)))


@cache
def _characters(path: str) -> frozenset[int]:
    try:
        font = FT2Font(path)
    except (OSError, RuntimeError):  # among a system's fonts are some that FreeType cannot read
        return frozenset()
    return frozenset(font.get_charmap() if font.scalable else ())

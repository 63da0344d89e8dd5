import tracemalloc

import numpy as np
import pytest

from fewpoint import InputError
from fewpoint.files.tables import pieces
from fewpoint.fleet import long_table
from fewpoint.fleet.run import open_source
from fewpoint.fleet.sources import Columns


def read(path):
    with open_source(path, None, Columns(None, None, None, None)) as (count, units, notes):
        return count, [(unit.name, unit.digest, unit.read().left_out) for unit in units], notes


def rows(units, interleaved=False):
    pairs = [(f"SD-{unit}", x) for unit in range(units) for x in range(8)]
    pairs.sort(key=lambda pair: pair[1] * interleaved)
    noise = np.random.default_rng(0).normal(size=len(pairs))
    return [f"{name},{x},{x + e:.4f}" for (name, x), e in zip(pairs, noise, strict=True)]


@pytest.fixture
def in_pieces(monkeypatch):
    def read_in_pieces(path, whole_too=False):
        monkeypatch.setattr(pieces, "_HEAD_BYTES", 800)
        monkeypatch.setattr(pieces, "_PIECE_BYTES", 2000)
        if not whole_too:
            monkeypatch.setattr(long_table, "read_table", None)
        return read(path)

    return read_in_pieces


@pytest.mark.parametrize("interleaved", [False, True])
@pytest.mark.parametrize(
    ("end", "marks", "encoding"),
    [("\n", ",.", "utf-8"), ("\r\n", ";,", "cp1252"), ("\r\r\n", "\t.", "utf-8-sig")],
)
def test_pieces_give_what_the_whole_file_does(
    tmp_path, in_pieces, interleaved, end, marks, encoding
):
    lines = rows(80, interleaved)
    for at, line in {99: "SD-3,2,OVLD", 200: "", 300: ",1,2", 400: "bath refilled"}.items():
        lines.insert(at, line)
    lines[500:500] = ["dead,1,n/a"] * 3
    text = end.join(["Lot 7", "", "unit,T (°C),V", *lines, "mean,3.5,3.4"])
    (path := tmp_path / "t.csv").write_bytes(
        text.translate(str.maketrans(",.", marks)).encode(encoding)
    )
    whole = read(path)
    assert whole[0] == 81 and len(whole[2]) == 3
    assert sum(len(left_out) for *_, left_out in whole[1]) == 4
    assert in_pieces(path) == whole


def test_a_second_table_far_down_is_not_read_under_the_first_header(tmp_path, in_pieces):
    lines = ["unit,T (°C),U (V)", *rows(40), "", "unit,U (V),T (°C)", *rows(40)]
    (path := tmp_path / "t.csv").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(InputError, match=r"2 tables .*lines 324 to 643"):
        in_pieces(path, whole_too=True)


def test_memory_hardly_grows_with_the_rows(tmp_path, monkeypatch):
    def peak(repeats):
        (path := tmp_path / "t.csv").write_text("\n".join(["unit,x,y", *rows(50) * repeats]))
        tracemalloc.start()
        with open_source(path, None, Columns(None, None, None, None)) as source:
            assert sum(len(unit.read().lines) for unit in source.units) == 400 * repeats
        most = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return most

    monkeypatch.setattr(pieces, "_HEAD_BYTES", 2000)
    monkeypatch.setattr(pieces, "_PIECE_BYTES", 20_000)
    assert peak(50) < 1.3 * peak(8)

import numpy as np
import pytest

import fewpoint
from fewpoint.fleet.plain import read_together
from fewpoint.fleet.sources import Columns, TableFile

HEADERS = ["x,y", "load (kg),output [mV]", "\ufeffT (°C),R", "# x,y", '"a","b"', "y,x"]


def files_of(texts, decimal=None):
    columns = Columns(None, None, None, decimal)
    return {f"u{i}": TableFile(text.encode(), f"u{i}", columns) for i, text in enumerate(texts)}


def described(chosen):
    columns = [
        (role, str(c), c.name, c.unit, c.values.tolist(), c.powers.tolist())
        for role, c in chosen.columns.items()
    ]
    return columns, chosen.lines.tolist(), chosen.left_out


@pytest.mark.parametrize("decimal", [None, "."])
def test_files_read_together_give_what_each_gives_alone(decimal):
    rng, texts = np.random.default_rng(0), []
    for _ in range(150):
        first, second = rng.choice([".0f", ".1f", ".3f", ".9g", ".2e"], 2)
        rows = rng.normal(size=(rng.integers(3, 12), 2)) * 10.0 ** rng.integers(-2, 5, 2)
        lines = [rng.choice(HEADERS), *(f"{a:{first}},{b:{second}}" for a, b in rows)]
        end = str(rng.choice(["\n", "\r\n"]))
        texts.append(end.join(lines) + end * int(rng.integers(2)))
    found = read_together(files := files_of(texts, decimal))
    assert len(found) > 120
    for name, chosen in found.items():
        assert described(chosen) == described(files[name]())


@pytest.mark.parametrize("row", ["3,", "3,4,5", "3,OVLD", "3,9.9e37", "mean,2.5", "3,4 mV", ""])
def test_a_file_with_a_doubtful_row_is_left_to_be_read_alone(row):
    sound = "x,y\n0,0.5\n1,1.5\n2,2.5\n"
    assert "u1" not in read_together(files_of([sound, f"{sound}{row}\n4,4.5\n"]))


def test_the_command_says_which_columns_it_read(tmp_path, cli):
    (tmp_path / "lot").mkdir()
    for name, header in {"a": "kg,mV", "b": "kg,mV", "c": "mV,kg"}.items():
        (tmp_path / "lot" / f"{name}.csv").write_text(f"{header}\n0,0.1\n1,1.0\n2,2.1\n3,2.9\n")
    said = cli("fleet", "lot", "-o", "out", "--model", "poly:1", "--workers", 1)
    assert "Read 2 units: input kg, reading mV.\nRead 1 unit: input mV, reading kg." in said


def test_a_file_spoilt_at_its_full_length_is_made_again(tmp_path):
    (tmp_path / "lot").mkdir()
    for name in "ab":
        (tmp_path / "lot" / f"{name}.csv").write_text("x,y\n0,0.1\n1,1.0\n2,2.1\n3,2.9\n")
    arguments, path = (tmp_path / "lot", tmp_path / "out", "poly:1"), tmp_path / "out/units/a.json"
    fewpoint.fit_fleet(*arguments, workers=1)
    path.write_bytes(bytes(len(sound := path.read_bytes())))
    assert fewpoint.fit_fleet(*arguments, workers=1).skipped == 1
    assert path.read_bytes() == sound

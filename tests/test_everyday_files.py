"""What the command line says about files, and what it leaves alone."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
TABLE = "x,y\n0,0.1\n1,1.02\n2,2.1\n3,2.95\n4,4.04\n5,5\n"
FIT = ("fit", "a.csv", "--model", "poly:1")


def test_thousands_of_rows_left_out_take_one_line(cli):
    Path("a.csv").write_text(TABLE + "".join(f"{n},\n" for n in range(10_000)))
    said = cli(*FIT)
    assert len(said) < 3000 and re.search(r"Also left out: lines .* and 99\d\d\s+more", said, re.S)


def test_a_plot_does_not_replace_a_certificate(cli):
    Path("a.csv").write_text(TABLE)
    cli(*FIT, "-o", "a.json")
    cli("certificate", "a.json", "-o", "a.pdf")
    before = Path("a.pdf").read_bytes()
    assert "would be lost" in cli(*FIT, "--plot", "a.pdf", status=2)
    assert Path("a.pdf").read_bytes() == before


@pytest.mark.parametrize("name", ["a.pdf", "a.png", "a.svg"])
def test_a_plot_replaces_an_earlier_one(cli, name):
    Path("a.csv").write_text(TABLE)
    for _ in range(2):
        assert f"Wrote {name}" in cli(*FIT, "--plot", name)


def test_a_hint_quotes_a_name_with_a_space(cli):
    said = cli("new", "my bath.run", "--range", 0, 1, "--goal", 0.1)
    assert 'fewpoint next "my bath.run"' in " ".join(said.split())


def test_the_manuals_commands_need_no_posix_quoting():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        text = page.read_text(encoding="utf-8").replace("\\\n", " ")
        for command in re.findall(r"^fewpoint .*", text, re.M):
            assert not re.search(r"['^$#]", re.sub(r'"[^"]*"', "", command)), command

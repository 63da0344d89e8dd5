"""Runs every python and sh block of the manual, page by page, in an empty folder.

A text block directly after one is its whole output. To write the real output into the pages:
RENEW_DOCS=1 pytest tests/test_docs.py
"""

import doctest
import io
import json
import os
import re
import runpy
import shlex
import shutil
import subprocess
import sys
from contextlib import redirect_stdout
from decimal import Decimal
from pathlib import Path

import pytest
from click.testing import CliRunner

import fewpoint
from fewpoint.cli import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.S | re.M)
NUMBER = re.compile(r"(-?\d+(?:\.\d+)?(?:e[-+]?\d+)?)")


def run_shell(code):
    """Plain `fewpoint` commands run in this process, since starting Python takes most time."""
    parts = re.split(r"^fewpoint ((?:.*\\\n)*.*)\n", code, flags=re.M)
    unquoted = re.sub(r'"[^"]*"', "", "".join(parts[1::2]))
    if "$" in code or re.search(r"[&|<>*;]", unquoted):
        parts = [code]
    printed = ""
    for at, part in enumerate(parts):
        if at % 2:
            words = shlex.split(part.replace("\\\n", " "))
            result = CliRunner().invoke(main, words, catch_exceptions=False)
            assert result.exit_code == 0, result.output
            printed += result.stdout
        elif part.strip():
            done = subprocess.run(["bash", "-e", "-c", part], capture_output=True, text=True)
            assert done.returncode == 0, done.stdout + done.stderr
            printed += done.stdout
    return printed


def run_python(code, names):
    with redirect_stdout(io.StringIO()) as printed:
        exec(code, names)
    return printed.getvalue()


def agree(shown, printed):
    """The same words and counts. A decimal may differ in its last digit, or beyond its sixth."""
    texts = (re.sub(r"::\d+::", "::port::", text) for text in (shown, printed))
    ours, theirs = (NUMBER.split(" ".join(text.split())) for text in texts)
    if ours[::2] != theirs[::2]:
        return False
    pairs = zip(map(Decimal, ours[1::2]), map(Decimal, theirs[1::2]), strict=True)
    return all(
        abs(a - b) <= max(abs(a).scaleb(-6), Decimal(a != int(a)).scaleb(a.as_tuple().exponent))
        for a, b in pairs
    )


def test_shown_output_may_differ_only_by_rounding():
    assert agree("11 rows:  0.0531 V", "11 rows: 0.0532 V")
    for other in ("12 rows: 0.0531 V", "11 rows: 0.0533 V", "11 rows: 0.0531 mV", "11 rows:"):
        assert not agree("11 rows: 0.0531 V", other)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples_print_what_is_shown(page, tmp_path, monkeypatch):
    text, names = page.read_text(encoding="utf-8"), {"__name__": "example"}
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    for example in EXAMPLE.finditer(text):
        language, code, shown = example.groups()
        if re.search(r"\bgcc ", code) and not shutil.which("gcc"):
            pytest.skip("this example compiles C, and gcc is not installed")
        printed = run_python(code, names) if language == "python" else run_shell(code)
        if shown is None or agree(shown, printed):
            continue
        assert os.environ.get("RENEW_DOCS"), f"{code}\nprints:\n{printed}\nand not:\n{shown}"
        text = text.replace(example[0], f"```{language}\n{code}```\n\n```text\n{printed}```\n")
        page.write_text(text, encoding="utf-8")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.S | re.M)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("name", fewpoint.__all__)
def test_a_public_name_has_a_docstring_whose_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    public, runner = getattr(fewpoint, name), doctest.DocTestRunner()
    assert public.__doc__
    names = {each: getattr(fewpoint, each) for each in fewpoint.__all__}
    for example in doctest.DocTestFinder().find(public, name, globs=names):
        assert not runner.run(example).failed


def test_the_page_of_python_names_is_current():
    made = runpy.run_path(str(ROOT / "docs" / "make_api.py"))
    assert made["PAGE"].read_text(encoding="utf-8") == made["page"](), "run docs/make_api.py"


def test_the_notebook_runs_and_was_saved_with_its_pictures():
    cells = json.loads((ROOT / "docs" / "tour.ipynb").read_text(encoding="utf-8"))["cells"]
    code = [cell for cell in cells if cell["cell_type"] == "code"]
    exec("\n".join("".join(cell["source"]) for cell in code), {})
    assert all(cell["outputs"] for cell in code)


def test_the_reference_names_every_command_and_public_name():
    reference = (ROOT / "docs" / "reference.md").read_text(encoding="utf-8")
    quoted = set(re.findall(r"`(?:fewpoint\.)?(\w+)", reference))
    assert {*main.list_commands(None), *fewpoint.__all__} <= quoted

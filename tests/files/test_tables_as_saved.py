"""Headers, negatives and workbooks as people and spreadsheets leave them."""

import subprocess
import sys
from datetime import timedelta

import openpyxl
import pytest

from fewpoint.errors import InputError
from fewpoint.files.tables.headers import name_and_unit
from fewpoint.files.tables.table import read_table


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "a.csv").write_bytes(text.encode(encoding))
        return read_table(tmp_path / "a.csv")

    return read


@pytest.fixture
def workbook(tmp_path):
    def workbook(rows, formats=None, **cells):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        for column, shown_as in (formats or {}).items():
            for cell in book.active[column]:
                cell.number_format = shown_as
        for place, value in cells.items():
            book.active[place] = value
        book.save(tmp_path / "a.xlsx")
        return tmp_path / "a.xlsx"

    return workbook


def pairs(data):
    return list(zip(data.x.values.tolist(), data.y.values.tolist(), strict=True))


@pytest.mark.parametrize("names", [("103AT", "104GT"), ("10K", "100K"), ("1st", "2nd")])
@pytest.mark.parametrize("separator", ",; ")
def test_names_may_start_with_a_digit(read, names, separator):
    text = "T,{},{}\n0,27,354\n25,10,100\n50,4,33\n".format(*names)
    table = read(text.replace(",", separator))
    data = table.select("T", names[1])
    assert (pairs(data), data.left_out) == ([(0, 354), (25, 100), (50, 33)], [])
    assert data.units == ("", "")
    with pytest.raises(InputError, match="several columns"):
        table.select()


def test_a_first_row_with_units_is_no_header(read):
    assert read("way,x,y\nup,0 g,1 mV\nup,1,2\nup,2,3\n").lines.tolist() == [2, 3, 4]
    assert len(read("0 g,1 mV\n1 g,2 mV\n2 g,3 mV\n").select().lines) == 3


@pytest.mark.parametrize(
    "first", ["unavailable,unavailable", "OVLD,OVLD", "warming,open", "5,unavailable"]
)
def test_a_first_row_of_words_is_not_the_header(read, first):
    data = read(f"time,T,R\n10:00,{first}\n10:01,1,2\n10:02,2,3\n10:03,3,4\n").select("T", "R")
    assert pairs(data) == [(1, 2), (2, 3), (3, 4)]
    assert [line for line, _ in data.left_out] == [2]


@pytest.mark.parametrize("start", [0, 1, 4])
@pytest.mark.parametrize("form", ["csv", "xlsx"])
def test_a_small_table_beside_raw_readings(read, workbook, start, form):
    rows = [["n", "raw"], *([n, 500 + n] for n in range(40))]
    for row, more in enumerate([["mass", "mean"], [0, 1.5], [10, 2.5], [20, 3.5]], start):
        rows[row] += ["", *more]
    text = "\n".join(",".join(map(str, row)) for row in rows)
    table = read(text) if form == "csv" else read_table(workbook(rows))
    assert len(table.select("n", "raw").lines) == 40
    data = table.select("mass", "mean")
    assert (pairs(data), data.left_out) == ([(0, 1.5), (10, 2.5), (20, 3.5)], [])


@pytest.mark.parametrize(
    ("label", "unit"),
    [("Temp_C_m", ""), ("speed_m_s", ""), ("depth_m", "m"), ("Celsius", "°C"), ("Ohms", "Ω")],
)
def test_a_name_gives_the_right_unit_or_none(label, unit):
    assert name_and_unit(label)[1] == unit


@pytest.mark.parametrize("cell", ["(10)", "10-", "(10.0)", "10,0-", "( 10 )", "(10 °C)"])
def test_accountants_negatives(read, cell):
    unit = " °C" * ("°" in cell)
    assert read(f"x;y\n{cell};1\n0{unit};2\n10{unit};3\n").select().x.values[0] == -10


@pytest.mark.parametrize("cell", ["(-10)", "-10-", "(10", "10-20", "(10) see note"])
def test_what_only_looks_like_a_negative(read, cell):
    assert read(f"x;y\n0;2\n{cell};1\n10;3\n").select().lines.tolist() == [2, 4]


def test_a_row_that_numbers_the_columns_is_no_data(read):
    data = read("T,R\n(1),(2)\n0,5\n1,6\n2,7\n").select("T", "R")
    assert (data.lines.tolist(), data.left_out) == ([3, 4, 5], [(2, "it numbers the columns")])
    assert read("T,R\n(°C),(1)\n0,5\n1,6\n").select("T", "R").units == ("°C", "")


@pytest.mark.parametrize("ids", ["AB", "12"])
@pytest.mark.parametrize("gap", ["", " "])
def test_one_column_for_each_load(read, ids, gap):
    table = read(f"ID,0{gap}g,100{gap}g,200{gap}g\n{ids[0]},5,105,205\n{ids[1]},6,106,206\n")
    data = table.select()
    assert pairs(data) == [(0, 5), (0, 6), (100, 105), (100, 106), (200, 205), (200, 206)]
    assert data.units == ("g", "")
    assert table.select(y=["0g", "200g"]).x.values.tolist() == [0, 0, 200, 200]


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_with_no_mark(read, encoding):
    assert pairs(read("x,y\n1,2\n3,4\n", encoding).select()) == [(1, 2), (3, 4)]


@pytest.mark.parametrize(
    ("shown_as", "values", "unit"),
    [("0%", [7, 90], "%"), ("0.0%", [7, 90], "%"), ('0.0"%"', [0.07, 0.9], "")],
)
def test_percentages_are_read_as_shown(workbook, shown_as, values, unit):
    data = read_table(workbook([("RH", "V"), (0.07, 1), (0.9, 2)], {"A": shown_as})).select()
    assert (data.x.values.tolist(), data.x.unit) == (values, unit)


def test_an_error_is_named(workbook):
    data = read_table(workbook([("a", "b"), (1, 2), ("#REF!", "#REF!"), (3, 4)])).select()
    assert data.left_out == [(3, "a is '#REF!', not a number")]


@pytest.mark.parametrize(
    ("cell", "said"), [("=B2*2", "formula '=B2.2' with no stored value"), ("#REF!", "'#REF!'")]
)
def test_no_column_takes_the_place_of_failed_formulas(workbook, cell, said):
    table = read_table(workbook([("T", "raw", "R"), *((n, n + 5, cell) for n in range(4))]))
    for choice in (), ("T", "R"):
        with pytest.raises(InputError, match=f"R is .*{said}"):
            table.select(*choice)
    assert len(table.select("T", "raw").lines) == 4


@pytest.mark.parametrize("formats", [None, {"C": "0%"}])
def test_durations_are_times(workbook, formats):
    seconds = [0, 300.5, 36_000, 95_400]
    rows = [("elapsed", "a", "b"), *((timedelta(seconds=s), 1, 2) for s in seconds)]
    table = read_table(workbook(rows, formats))
    assert table.select(time="elapsed").others["time"].values.tolist() == seconds
    as_input = table.select("elapsed", "a").x
    assert (as_input.values.tolist(), as_input.unit) == (seconds, "s")


PEAKS = """
import re, sys, fewpoint
for path in sys.argv[1:]:
    fewpoint.read_table(path).select()
    print(re.search(r"VmHWM:\\s*(\\d+) kB", open("/proc/self/status").read())[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the peak of memory is read from /proc")
def test_a_far_cell_costs_no_memory(workbook, tmp_path):
    """In a process of its own, whose peak also counts what calamine takes outside Python."""
    rows = [("a", "b"), (1, 2), (3, 4)]
    paths = [workbook(rows, {"B": "0%"}).rename(tmp_path / "loads both readers.xlsx")]
    for place in ("Z1048576", "XFD1048576", "XFD2"):
        paths.append(workbook(rows, **{place: "checked"}).rename(tmp_path / f"{place}.xlsx"))
        assert pairs(read_table(paths[-1]).select()) == rows[1:]
    first, *_, last = map(
        int, subprocess.check_output([sys.executable, "-c", PEAKS, *paths]).split()
    )
    assert last - first < 10_000


def test_rows_far_below_are_still_read(workbook):
    assert len(read_table(workbook([(1, 2), (3, 4)], A9000=5, B9000=6)).select().lines) == 3


def test_empty_rows_as_a_spreadsheet_saves_them(read):
    data = read("a,b,,,,\n1,2,,,,\n3,4,,,,\n" + ",,,,,\n" * 50_000 + ",,,,,checked\n").select()
    assert (pairs(data), data.left_out) == ([(1, 2), (3, 4)], [])


def test_text_is_read_without_the_libraries_for_workbooks(tmp_path):
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    code = "import sys, fewpoint; fewpoint.read_table('a.csv'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert "fewpoint.files.tables.table" in loaded
    assert "calamine" not in loaded and "openpyxl" not in loaded


def test_a_workbook_whose_reader_cannot_be_loaded_gets_one_message(workbook, monkeypatch):
    monkeypatch.setitem(sys.modules, "python_calamine", None)
    with pytest.raises(InputError, match=r"as CSV, or run: pip install .* python-calamine"):
        read_table(workbook([(1, 2), (3, 4)]))

import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace
from zipfile import ZipFile

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import fewpoint
from fewpoint.cli import main
from fewpoint.errors import InputError
from fewpoint.files.tables import table as tables
from fewpoint.files.tables.cells import parse
from fewpoint.files.tables.headers import name_and_unit
from fewpoint.files.tables.many_cells import parse_many
from fewpoint.files.tables.table import read_table
from fewpoint.files.tables.values import write_values
from fewpoint.files.writing import write_file
from fewpoint.fleet.run import open_source
from fewpoint.fleet.sources import Columns


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("tables") / "table.csv"

    def read(text, encoding="utf-8", **options):
        path.write_bytes(text.encode(encoding))
        return read_table(path, **options)

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,1200\n2.5,1300\n3,1400",
        "Title\nGain,5\n\na,b\n1.5,1200\n\n2.5,1300\n3,1400\n\nSigned, Ann",
        "a;b\r\n1,5;1.200,0\r\n2,5;1.300,0\r\n3;1.400,0\r\n",
        'a,b\n1.5,"1,200"\n2.5,"1,300"\n3,"1,400"',
        "a\tb\n1,5\t1 200\n2,5\t1 300\n3\t1 400",
        "1,5 1200\n2,5 1300\n3 1400",
        "# y x\n1200 1.5\n1300 2.5\n1400 3",
        'a,b,note\n1.5,1200,"two\nlines"\n2.5,1300,5" pipe\n3,1400,6" pipe',
        "time,a,b\n10:00,1.5 V,1200\n10:01,2.5 V,1300\n10:02,3 V,1400",
    ],
)
def test_ways_to_save_one_table(read, text):
    data = read(text).select()
    assert data.x.values.tolist() == [1.5, 2.5, 3]
    assert data.y.values.tolist() == [1200, 1300, 1400]
    assert data.left_out == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings_and_a_row_of_units(read, encoding):
    data = read("Temp;Länge\n°C;µm\n1,5;2\n2,5;3\n", encoding).select("temp", "LÄNGE")
    assert (data.x.unit, data.y.unit, data.lines.tolist()) == ("°C", "µm", [3, 4])


@pytest.mark.parametrize(
    ("label", "expected"),
    [
        ("R_0 [Ω]", ("R_0", "Ω")),
        ("T_ref（°C）", ("T_ref", "°C")),
        ("Temp C", ("Temp", "°C")),
        ("conc_mg_per_L", ("conc", "mg/L")),
        *[(label, (label, "")) for label in ("u_y", "R_0", "V_in", "ln(R)", "Sensor A")],
    ],
)
def test_units_in_headers(label, expected):
    assert name_and_unit(label) == expected


def test_faulty_rows_are_listed(read):
    text = "a,b\nn/a,1\n1,2\n2,\n3,9.9E37\n4,5\n5,6,5\npaused\n6,7\n7,8\nMean,4\n"
    data = read(text).select()
    assert data.lines.tolist() == [3, 6, 9, 10]
    assert [line for line, _ in data.left_out] == [2, 4, 5, 7, 8, 11]
    assert "overload" in dict(data.left_out)[5]


def test_choosing_columns(read):
    table = read("a,u,b\n1,0.5,3\n2,0.5,4\n")
    with pytest.raises(InputError, match=r"a \(column 1\).*--x and --y"):
        table.select()
    with pytest.raises(InputError, match="no column 'c'"):
        table.select("a", "c")
    data = table.select(x="1", y_std="U")
    assert (data.y.name, data.others["y_std"].values.tolist()) == ("b", [0.5, 0.5])
    assert read("volts\n1.5\n2.5\n").pick(y=None).y.values.tolist() == [1.5, 2.5]


def test_an_ambiguous_number_is_not_guessed(read):
    text = "a\tb\n1\t1,234\n2\t2,345\n"
    with pytest.raises(InputError, match=r"line 2.*1\.234 or 1234"):
        read(text).select()
    assert read(text, decimal=",").select().y.values.tolist() == [1.234, 2.345]
    assert read(text, decimal=".").select().y.values.tolist() == [1234, 2345]


def test_what_is_no_table(read, tmp_path, monkeypatch):
    for text, message in [("", "empty"), ("a,b\n", "no rows"), ("PK\3\4..", "workbook")]:
        with pytest.raises(InputError, match=message):
            read(text)
    for path, message in [(tmp_path, "folder"), (tmp_path / "none.csv", "does not exist")]:
        with pytest.raises(InputError, match=message):
            read_table(path)
    monkeypatch.setattr(tables, "MAX_MEGABYTES", 0)
    with pytest.raises(InputError, match="limit"):
        read("1,2\n")


@given(
    st.lists(st.tuples(st.floats(-1e9, 1e9), st.floats(-1e9, 1e9)), min_size=2, max_size=20),
    st.sampled_from([",", ";", "\t", "  "]),
)
def test_numbers_come_back_exactly(read, rows, separator):
    text = "\n".join(separator.join(map(str, row)) for row in [("a", "b"), *rows])
    data = read(text).select()
    assert list(zip(data.x.values, data.y.values, strict=True)) == rows


def assert_parsed_as_one_by_one(cells):
    lengths = np.array([len(cell.encode()) for cell in cells])
    found = parse_many("".join(cells).encode(), lengths.cumsum() - lengths, lengths)
    expected = [(kind, repr(x), bool(unit), power) for kind, x, unit, power in map(parse, cells)]
    kinds, values, has_unit, powers = (array.tolist() for array in found)
    assert list(zip(kinds, map(repr, values), has_unit, powers, strict=True)) == expected


@given(
    st.lists(
        st.from_regex(
            r" ?[-+−]?\d{0,20}[., ]?[0-9]{0,20}([eE][-+]?[0-9]{1,4})?( mV)?", fullmatch=True
        ),
        min_size=1,
    )
)
def test_many_cells_are_parsed_as_each_would_be(cells):
    assert_parsed_as_one_by_one(cells)


def test_cells_of_thousands_of_shapes_are_parsed_as_each_would_be():
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(list("0159.,-e µV"), rng.integers(40))) for _ in range(5000)]
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-30, 30, 20_000)
    styles = zip(numbers, rng.integers(19, size=20_000), "efg" * 20_000, strict=False)
    edges = ["9007199254740991", "9007199254740993", "1e22", "1e23", "-0", "1e999", "5e-324"]
    assert_parsed_as_one_by_one([*words, *(f"{x:.{n}{style}}" for x, n, style in styles), *edges])


def test_a_long_untidy_file_keeps_its_line_numbers(read):
    rows = [f'2026-05-14 10:00:00;{n / 8};{n};"a; b"'.replace(".", ",") for n in range(30_000)]
    rows[7], rows[15_000], rows[29_990] = "", "10:00;1,5", "10:00;oops;3;" + "word;" * 50
    data = read("\r\n".join(["time;a;b;note", *rows])).select()
    assert data.left_out == [(15_002, "b is blank"), (29_992, "a is 'oops', not a number")]
    assert len(data.lines) == 29_997
    assert (data.y.values == data.lines - 2).all() and (data.x.values == data.y.values / 8).all()


def test_utf_8_is_not_taken_for_another_encoding(read):
    rows = [f"2026-01-01T00:00:{n:02},{n}.696169,{'−' * (n % 3 == 0)}1.096182" for n in range(24)]
    data = read("\n".join(["t,x,y", *rows])).select()
    assert data.y.values.tolist() == [-1.096182, 1.096182, 1.096182] * 8


def test_a_power_is_not_read_as_further_digits(read):
    data = read("x,y\n1,10³\n2,5\n3,6\n").select()
    assert data.left_out == [(2, "y is '10³', not a number")]


def test_a_column_with_too_few_numbers_is_quoted(read):
    with pytest.raises(InputError, match="In line 3, b is 'OVLD', not a number"):
        read("a,b\n1,2\n2,OVLD\n3,OVLD\n").select()


def test_values_are_written_as_python_would_print_them(tmp_path):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(5, 5000)) * 10.0 ** rng.integers(-20, 20, (5, 5000))
    table[:, :3] = [[0, 2, 1e-310], [np.nan, 100, 1], [np.nan, np.inf, 1], [0, -np.inf, 1], [1] * 3]
    readings, value, std, lower, upper = table
    found = SimpleNamespace(
        value=value, std=std, lower=lower, upper=upper, solutions=value[:, None]
    )
    found.unique, found.in_range = ~np.isnan(value), value > 0
    write_values(tmp_path / "out.csv", readings, found, None)
    lines = (tmp_path / "out.csv").read_text().splitlines()
    assert lines[1:3] == ["1,0,,,0,1,no solution", "2,2,100,inf,-inf,1,ok"]
    assert [line.endswith(",ok") for line in lines[1:]] == (value > 0).tolist()
    written = np.loadtxt(lines[4:], delimiter=",", usecols=range(1, 6)).T
    for column, exact, digits in zip(written, table[:, 3:], (15, 12, 4, 12, 12), strict=True):
        printed = [float(f"{x:.{digits}g}") for x in exact]
        np.testing.assert_allclose(column, printed, rtol=1.1 * 10.0 ** (1 - digits))
        assert np.mean(column == printed) > 0.7


@pytest.mark.parametrize("name", [".", "file/out.json", "a" * 300])
def test_an_output_that_cannot_be_a_file_is_refused(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"is a folder|cannot be written"):
        write_file(name, b"{}")
    assert [path.name for path in tmp_path.iterdir()] == ["file"]


@pytest.mark.parametrize("command", ["apply", "check"])
def test_a_table_of_another_quantity_than_the_calibration_is_refused(
    tmp_path, monkeypatch, command
):
    monkeypatch.chdir(tmp_path)
    for unit in ("V", "mA"):
        (tmp_path / unit).write_text(f"x,y ({unit})\n1,1.1\n2,1.9\n3,3.1\n4,4\n")
    CliRunner().invoke(main, ["fit", "V", "--model", "poly:1", "-o", "cal.json"])
    assert CliRunner().invoke(main, [command, "cal.json", "V"]).exit_code == 0
    refused = CliRunner().invoke(main, [command, "cal.json", "mA"])
    assert refused.exit_code == 2 and "in mA, but the calibration is in V" in refused.stderr


def test_importing_a_table_loads_no_scipy(tmp_path):
    run = fewpoint.Run.create(tmp_path / "a.run", (0, 5), 0.1)
    (tmp_path / "a.csv").write_text("1,2\n3,4\n")
    code = "import sys, fewpoint.cli; fewpoint.cli.main(standalone_mode=False)"
    code += "; print('scipy' in sys.modules)"
    shown = subprocess.check_output(
        [sys.executable, "-c", code, "import", "a.run", "a.csv"], cwd=tmp_path, text=True
    )
    assert shown.endswith("False\n") and len(run.measurements) == 2


def test_reference_csv_files(reference_data):
    for path in reference_data.glob("*.csv"):
        found = np.column_stack([column.values for column in read_table(path).columns])
        np.testing.assert_array_equal(found, np.loadtxt(path, delimiter=",", skiprows=1))


@pytest.mark.filterwarnings("error::DeprecationWarning")
@pytest.mark.parametrize(
    ("name", "sheet", "choice", "rows", "ends"),
    [
        ("260514*", None, ("PT104", "R_0"), 1998, [17.013, 20.537, 29849, 25901]),
        ("LOADCELL.DAT", None, (), 33, [2, 21, 0.20024, 2.10524]),
        ("Pontius.dat", None, (), 40, [150000, 3000000, 0.11019, 2.16829]),
        ("V2*", 3, ("T_ref (°C)", "R_meas"), 20, [0.5, 74, 308000, 15000]),
        ("V2*", "Thermistor_2", (2, 4), 20, [0.5, 78, 312000, 13500]),
        ("calibration_log.csv", None, (5, 4), 219, [24.8717, 24.6812, 100491.2, 101317.9]),
    ],
)
def test_files_as_saved(reference_data, name, sheet, choice, rows, ends):
    (path,) = (reference_data / "as-saved").glob(name)
    data = read_table(path, sheet).select(*choice)
    assert (len(data.lines), data.left_out) == (rows, [])
    assert [*data.x.values[[0, -1]], *data.y.values[[0, -1]]] == ends


def test_runs_side_by_side_are_stacked_with_the_direction_of_their_headers(read):
    table = read("Load,Output (mV/V),\n(kN),Rising,Falling\n0,0.1,0.2\n5,1.1,\n10,2.1,2.2\n")
    found = table.select("Load", ["Rising", "Falling"])
    assert found.x.values.tolist() == [0, 5, 10, 0, 10] and found.units == ("kN", "mV/V")
    assert found.y.values.tolist() == [0.1, 1.1, 2.1, 0.2, 2.2]
    assert found.others["direction"].values.tolist() == [1, 1, 1, -1, -1]
    assert found.lines.tolist() == [3, 4, 5, 3, 5] and found.left_out == [(4, "Falling is blank")]
    assert table.select(y=[2, 3, 3]).y.values.tolist() == found.y.values.tolist()


def test_runs_of_different_quantities_are_not_stacked(read):
    with pytest.raises(InputError, match=r"in mA, but .* in V"):
        read("x,a (V),b (mA)\n0,1,1000\n1,2,2000\n2,3,3000").select("x", ["a", "b"])


@pytest.mark.parametrize("words", [("Increasing", "Decreasing"), ("loading", "UNLOADING"), "↑↓"])
def test_a_direction_written_once_holds_for_the_rows_below(read, words):
    table = read("way,x,y\n{},0,1\n,1,2\n,2,3\n{},1,2\n,0,1\n".format(*words))
    assert table.select(direction="way").others["direction"].values.tolist() == [1, 1, 1, -1, -1]


def test_an_unknown_direction_names_the_known_ones_and_is_not_carried_on(read):
    found = read("way,x,y\nup,0,1\nup,1,2\nback,2,3\n,1,2\n").select(direction="way")
    assert found.lines.tolist() == [2, 3] and "not up, down, rising" in found.left_out[0][1]


@pytest.mark.parametrize(
    ("cell", "decimal", "expected"),
    [
        *[(cell, None, 1) for cell in ("5", "1200", "2.", "-0", "1 200", "1,234,567")],
        *[(cell, None, 0.1) for cell in ("100.0", "2.5 mV", ".5", "−1,5", "1.234,5", "１.５")],
        *[(cell, None, 10) for cell in ("1.20e3", "1,20E+03", "1.20D+03", "1.20e3 mV")],
        ("0,504", None, 0.001),
        ("1,234", ",", 0.001),
        ("1,234", ".", 1),
        ("1.234", ",", 1),
        ("0.123 45", None, 1e-5),
        ("1e-127", None, 1e-127),
        *[(cell, None, np.nan) for cell in ("1e-128", "1e-300", "0e200", "1e-300 mV")],
    ],
)
def test_the_last_digit_as_written(read, cell, decimal, expected):
    data = read(f"x\ty\n1\t{cell}\n2\t{cell}\n", decimal=decimal).select()
    np.testing.assert_array_equal(data.y.last_digit, [expected] * 2)


@given(
    st.lists(
        st.from_regex(
            r"-?[0-9]{1,12}(\.[0-9]{0,20})?([eE](-[0-9]|\+?[01]?)[0-9])?", fullmatch=True
        ),
        min_size=2,
    ),
    st.sampled_from(".,"),
    st.sampled_from(["", " mV"]),
)
def test_the_last_digit_is_that_of_a_decimal(read, cells, mark, unit):
    rows = [f"{n};{cell.replace('.', mark)}{unit}" for n, cell in enumerate(cells)]
    data = read("\n".join(["x;y", *rows]), decimal=mark).select()
    expected = [float(Decimal(1).scaleb(Decimal(cell).as_tuple().exponent)) for cell in cells]
    assert data.y.last_digit.tolist() == expected


def test_last_digits_are_cut_and_stacked_with_their_values(read):
    table = read("x,up,down\n0,0.1,0.25\n5.0,1.125,9.9E37\n10.00,2,2.5\n")
    np.testing.assert_array_equal(table.find("down").last_digit, [0.01, np.nan, 0.1])
    found = table.select("x", ["up", "down"])
    assert found.x.last_digit.tolist() == [1, 0.1, 0.01, 1, 0.01]
    assert found.y.last_digit.tolist() == [0.1, 0.001, 1, 0.01, 0.1]
    np.testing.assert_array_equal(found.others["direction"].last_digit, [np.nan] * 5)


def test_a_word_has_no_last_digit(read):
    found = read("way,x,y\nup,0,1\n,1,2\n-1,0,1\n").select("x", "y", direction="way")
    np.testing.assert_array_equal(found.others["direction"].last_digit, [np.nan, np.nan, 1])


def test_in_a_workbook_only_text_has_a_last_digit(tmp_path):
    stored = '<table:table-cell office:value-type="float" office:value="{}"/>'.format
    typed = '<table:table-cell office:value-type="string" office:string-value="{}"/>'.format
    rows = [typed("x") + typed("y"), stored(1) + typed("2.50"), stored(2) + stored(3.5)]
    body = "".join(f"<table:table-row>{row}</table:table-row>" for row in rows)
    with ZipFile(tmp_path / "a.ods", "w") as book:
        book.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        book.writestr("META-INF/manifest.xml", "<manifest:manifest/>")
        book.writestr("content.xml", f'<table:table table:name="a">{body}</table:table>')
    data = read_table(tmp_path / "a.ods").select()
    assert data.y.values.tolist() == [2.5, 3.5]
    np.testing.assert_array_equal(data.y.last_digit, [0.01, np.nan])


def test_each_unit_of_a_long_table_keeps_its_digits(tmp_path):
    def units(cell):
        (tmp_path / "lot.csv").write_text(f"unit,x,y\nA,0,{cell}\nB,0,1.25\nA,1,2\nB,1,2.5\n")
        with open_source(tmp_path / "lot.csv", None, Columns(None, None, None, None)) as source:
            return list(source.units)

    before, after = units("1.5"), units("1.50")
    assert [unit.read().y.last_digit.tolist() for unit in before] == [[0.1, 1], [0.01, 0.1]]
    assert [a.digest == b.digest for a, b in zip(before, after, strict=True)] == [False, True]

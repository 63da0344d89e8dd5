"""Instruments over a real TCP socket, against the mock bench."""

import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from threading import Event, Thread

import numpy as np
import pytest
import pyvisa
from click.testing import CliRunner
from hypothesis import example, given
from hypothesis import strategies as st

from fewpoint import InputError, Run, Session, StoppedError, drive_bench
from fewpoint.bench.instrument import Instrument
from fewpoint.bench.mock import MockBench
from fewpoint.bench.port import Port
from fewpoint.bench.replies import parse_reply
from fewpoint.bench.simulated import SENSORS
from fewpoint.cli import main

SENSOR = SENSORS["thermistor"]
VOLTS = partial(parse_reply, unit="V")


class Watched(MockBench):
    def __init__(self):
        super().__init__(SENSOR)
        self.heard, self.instead = [], {}

    def answer(self, line):
        self.heard.append(line)
        return self.instead[line]() if line in self.instead else super().answer(line)

    @property
    def levels(self):
        return [float(line.split()[1]) for line in self.heard if line.startswith("SOUR:LEV ")]


@pytest.fixture
def mock(tmp_path):
    with Watched() as mock:
        Thread(target=mock.serve_forever, args=(0.01,)).start()
        mock.file = tmp_path / "bench.toml"
        mock.write_bench(mock.file)
        yield mock
        mock.shutdown()


def edit(mock, old, new):
    text = mock.file.read_text("utf-8")
    assert old in text
    mock.file.write_text(text.replace(old, new, 1), "utf-8")


def opening(**options):
    return Session(SENSOR.range, 0.01, units=SENSOR.units, max_iterations=0, **options)


def test_the_command_line_calibrates_the_mock_sensor(mock, tmp_path):
    run = Run.create(path := tmp_path / "a.run", SENSOR.range, 0.005, units=SENSOR.units)
    assert CliRunner().invoke(main, ["run", str(path), "--bench", str(mock.file)]).exit_code == 0
    x = np.linspace(-9, 84, 50)
    assert run.calibration.predict(x).mean == pytest.approx(SENSOR.curve(x), abs=0.002)
    *levels, last = mock.levels
    assert [m.x for m in run.measurements] == pytest.approx(0.996 * np.array(levels), abs=1e-3)
    assert (min(levels), max(levels), last, mock.output) == (-10, 85, 0, False)


@pytest.mark.skipif(sys.platform == "win32", reason="signals cannot be sent to one process")
@pytest.mark.parametrize("ending", ["SIGINT", "SIGTERM"])
def test_a_signal_during_a_query_leaves_the_bench_safe(mock, tmp_path, ending):
    run, asked = Run.create(path := tmp_path / "a.run", SENSOR.range, 0.005), Event()
    mock.instead["MEAS:SENS?"] = lambda: "1" if len(mock.levels) < 3 else asked.set()
    edit(mock, "[meter]", "[meter]\ntimeout = 0.5")  # it listens so long for the reply still owed
    # A shell starts background jobs with Ctrl-C ignored.
    code = "import signal, fewpoint.cli as c; signal.signal(2, signal.SIG_DFL); c.main()"
    command = [sys.executable, "-c", code, "run", path, "--bench", mock.file]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        assert asked.wait(60)
        child.send_signal(getattr(signal, ending))
        said = child.communicate()[0]
    assert "2 measurements saved" in said and "Gave up" not in said
    assert (child.returncode, mock.level, mock.output, len(run.measurements)) == (3, 0, False, 2)


def test_a_late_reply_is_never_paired_with_the_next_input(mock):
    def echo_level():
        time.sleep(0.45 * (mock.heard.count("MEAS:SENS?") == 2))
        return str(mock.level)

    mock.instead["MEAS:SENS?"] = echo_level
    # Spelled another way, the meter gets its own connection, which no source command clears.
    edit(mock, '[meter]\naddress = "TCPIP', '[meter]\ntimeout = 0.3\naddress = "TCPIP0')
    drive_bench(session := opening(), mock.file)
    assert [m.y for m in session.measurements] == mock.levels[:-1]
    assert mock.heard.count("MEAS:SENS?") > len(session.measurements)


class SerialLine:
    """Replies stay in order and outlive a reconnection. `stalls` is time-outs per query."""

    read_termination = "\n"

    def __init__(self, stalls, left_over):
        self.replies, self.stalls, self.stalled = (
            ["99", *["Maker,Meter"] * left_over],
            iter(stalls),
            0,
        )

    def open_resource(self, *_, **__):
        return self

    def write(self, text):
        self.replies.append("Maker,Meter" if text == "*IDN?" else text.removesuffix("?"))
        if text != "*IDN?":
            self.stalled = next(self.stalls, 0)

    def read_raw(self):
        if self.stalled or not self.replies:
            self.stalled = max(self.stalled - 1, 0)
            raise pyvisa.VisaIOError(pyvisa.constants.StatusCode.error_timeout)
        return self.replies.pop(0).encode()

    def clear(self):
        raise pyvisa.VisaIOError(pyvisa.constants.StatusCode.error_nonsupported_operation)

    def close(self):
        pass


@example([1], 1)
@given(st.lists(st.integers(0, 4), max_size=6), st.integers(0, 3))
def test_nor_on_a_line_where_it_outlives_the_connection(stalls, left_over):
    line, meter, answers = SerialLine(stalls, left_over), Instrument(Port("line")), {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pyvisa, "ResourceManager", lambda: line)
        meter.connect()
        for x in range(30):
            with suppress(InputError):
                answers[x] = meter.read(f"{x}?", VOLTS)
    assert 29 in answers and all(x == y for x, y in answers.items())


def test_a_device_clear_drops_the_late_reply_where_there_is_one(monkeypatch):
    bus, meter = SerialLine([1], 0), Instrument(Port("bus"), identify="")
    bus.replies.clear()
    bus.clear = bus.replies.clear
    monkeypatch.setattr(pyvisa, "ResourceManager", lambda: bus)
    with pytest.raises(InputError, match="did not answer"):
        meter.read("1?", VOLTS)
    assert meter.read("2?", VOLTS) == 2


def test_without_an_identify_query_a_time_out_ends_the_run(mock):
    mock.instead["MEAS:SENS?"] = lambda: None
    edit(mock, 'errors = "SYST:ERR?"', 'identify = ""\ntimeout = 0.2')
    with pytest.raises(StoppedError, match="late reply"):
        drive_bench(opening(), mock.file)


@pytest.mark.parametrize(
    ("reply", "unit", "value"),
    [
        ("2.5E-3V\r\n", "V", 0.0025),
        ("2.5 mV", "V", 0.0025),
        ("+2.5E-03VDC", "mV", 2.5),
        ("-.5 uA", "µA", -0.5),
        ("1.5 kOhm", "Ω", 1500),
        ("21.5 C", "°C", 21.5),
        ("273.25 K", "°C", 0.1),
        ("1.2 MPa", "bar", 12),
        ("+1.00000000E+01", "", 10),
    ],
)
def test_units_in_a_reply_are_converted(reply, unit, value):
    assert parse_reply(reply, unit) == value


def test_a_star_does_not_hide_a_unit():
    line = "raw: 84213, load: 12.5 g, temp: 23.4"
    assert parse_reply(line, "kg", pattern="*load: {value}*") == 0.0125
    assert parse_reply(line, "", pattern="raw: {value}*") == 84213


@pytest.mark.parametrize("unit", ["V", ""])
@pytest.mark.parametrize("reply", ["2.5 MV", "2.5 mA", "2.5m", "2,5", "2.5 3", "2.5E", "", "1_0"])
def test_a_doubtful_reply_is_refused(reply, unit):
    with pytest.raises(InputError):
        parse_reply(reply, unit)


def test_fields_units_and_conditions_come_through_the_file(mock):
    mock.instead = {"MEAS:SENS?": lambda: "7,2.5 mV\r", "DAMP?": lambda: "40"}
    mock.instead |= {f"HEAT {level}": lambda: None for level in (20, 25, 30, 40, 50, 60)}
    link = f'address = "{mock.address}"'
    further = f"""field = 2
        [conditions.damp]\n{link}\nread = "DAMP?"
        [conditions.heat]\n{link}\nset = "HEAT {{value}}"\nsafe = 25"""
    mock.file.write_text(mock.file.read_text() + further)
    drive_bench(session := opening(conditions={"damp": None, "heat": (20, 60)}), mock.file)
    assert {(m.y, m.conditions["damp"]) for m in session.measurements} == {(0.0025, 40)}
    assert [line[5:] for line in mock.heard if "HEAT" in line] == [
        "20",
        "30",
        "40",
        "50",
        "60",
        "25",
    ]


def test_a_command_that_the_source_rejects_is_not_measured(mock):
    edit(mock, "limits = [-10, 85]", "timeout = 0.3")
    with pytest.raises(StoppedError, match="Data out of range"):
        drive_bench(session := Session((-20, 85), 0.01), mock.file)
    assert not session.measurements and not mock.output


@pytest.mark.parametrize(
    ("old", "new", "said"),
    [
        ("safe = 0", "", "needs safe"),
        ("safe = 0", "safe = nan", "not a finite number"),
        ("safe = 0", 'safe = "0"', "must be a number"),
        ("safe = 0", "safe = 100", "limits"),
        ("[-10, 85]", "[0, 85]", "limits"),
        ("settle", "setle", "Use settle"),
        ("0.03", "-1", "settle"),
        ("{value}", "{x}", "{value}"),
        ('unit = "V"', 'unit = "mA"', "run is in V"),
        ("[meter]", "[meter", "line"),
        ("[meter]", "[meter]\ntimeout = inf", "timeout"),
        ("[meter]", '[meter]\nerrors = "ERR?"', "second errors"),
        ("[meter]", '[meter]\nparity = "uneven"', "'odd'"),
        ("[meter]", "[meter]\npace = -1", "pace"),
        ("[meter]", "[meter]\nstream = true", "not both"),
        ("[meter]", "[meter]\nstream = 1", "true or false"),
        ("[meter]", '[meter]\nreply = "T="', "{value}"),
        ("[meter]", '[meter]\nreply = "*{value}"', "what ends"),
        ("[source]", "[source]\nby_hand = true", "no setting 'address'"),
        ("repeats = 1", "conditions.heat = 1", "must be a table"),
    ],
)
def test_a_wrong_file_is_refused_before_any_connection(mock, old, new, said):
    edit(mock, old, new)
    with pytest.raises(InputError, match=r"bench\.toml") as refusal:
        drive_bench(opening(), mock.file)
    assert said in str(refusal.value) and not mock.heard


def test_nothing_is_commanded_if_an_instrument_is_silent(mock):
    mock.instead["*IDN?"] = lambda: None
    edit(mock, "[meter]", "[meter]\ntimeout = 0.1")
    with pytest.raises(InputError, match="cannot be reached"):
        drive_bench(opening(), mock.file)
    assert set(mock.heard) <= {"*IDN?"}


@pytest.mark.parametrize(("units", "said"), [(("K", "V"), "in °C"), (("°C", "mA"), "in V")])
def test_the_mock_states_its_units(mock, units, said):
    with pytest.raises(InputError, match=f"{said}, but the run"):
        drive_bench(Session(SENSOR.range, 0.01, units=units), mock.file)


def test_a_meter_in_another_unit_is_converted(mock):
    session, said = Session(SENSOR.range, 10, units=("°C", "mV"), max_iterations=0), []
    drive_bench(session, mock.file, say=said.append)
    x, y = np.transpose([(m.x, m.y) for m in session.measurements])
    assert y == pytest.approx(1000 * SENSOR.curve(x), abs=20)
    assert said == ["[meter] Converted from V to mV."]


def test_the_mock_of_another_sensor_replaces_the_file(mock):
    with MockBench(SENSORS["hall"]) as other:
        other.write_bench(mock.file)
    assert 'unit = "mT"' in mock.file.read_text("utf-8")


def test_the_mock_does_not_overwrite_an_edited_file(mock):
    mock.write_bench(mock.file)
    edit(mock, "MEAS:SENS?", "READ?")
    with pytest.raises(InputError, match="would be lost"):
        mock.write_bench(mock.file)


def test_the_safe_value_arrives_although_the_connection_was_dropped(mock):
    def hang_up():
        raise ConnectionError

    mock.instead["MEAS:SENS?"] = hang_up
    edit(mock, "[meter]", "[meter]\ntimeout = 0.2")
    with pytest.raises(StoppedError, match=r"Gave up after 3 attempts\.$"):
        drive_bench(opening(), mock.file)
    assert (mock.levels, mock.output) == ([-10, 0], False)

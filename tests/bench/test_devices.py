"""Instruments as they really answer, simulated on pseudo-terminals."""

import os
import re
import select
import socket
import time
from contextlib import ExitStack, suppress
from functools import partial
from importlib import metadata, util
from itertools import count, pairwise
from pathlib import Path
from threading import Event, Thread

import numpy as np
import pytest
import serial

from fewpoint import InputError, Run, Session, StoppedError, drive_bench
from fewpoint.bench import port as ports
from fewpoint.bench.instrument import Instrument
from fewpoint.bench.port import Port
from fewpoint.bench.replies import parse_reply

tty = pytest.importorskip("tty", reason="Windows has no pseudo-terminals")

EXAMPLES = Path(__file__).resolve().parents[2] / "docs" / "benches"
BARE = partial(parse_reply, unit="")


class Device:
    """When its port opens it is deaf for `boot` seconds, and then prints its banner."""

    def __init__(self, answer=lambda _: None, stream=None, every=0.003, boot=0, banner=(), echo=0):
        self.answer, self.stream, self.every = answer, stream, every
        self.boot, self.banner, self.echo = boot, banner, echo
        self.heard, self.times, self.openings, self.stop = [], [], 0, Event()
        self.end, other = os.openpty()
        tty.setraw(other)
        self.address = os.ttyname(other)
        os.close(other)
        os.set_blocking(self.end, False)

    def __enter__(self):
        self.thread = Thread(target=self.serve)
        self.thread.start()
        return self

    def __exit__(self, *_):
        self.stop.set()
        self.thread.join()
        os.close(self.end)

    def take(self):
        try:
            return os.read(self.end, 4096).decode()
        except BlockingIOError:
            return ""

    def say(self, text):
        with suppress(BlockingIOError):
            os.write(self.end, text.encode())

    def serve(self):
        while not self.stop.wait(0.002):
            with suppress(OSError):  # the port is closed
                typed = self.take()
                self.openings += 1
                if self.boot:
                    time.sleep(self.boot)
                    typed = self.take()[:0]
                self.say("".join(f"{line}\r\n" for line in self.banner))
                self.converse(typed)

    def converse(self, typed):
        rest = ""
        while not self.stop.is_set():
            *lines, typed = typed.split("\n")
            for line in map(str.strip, lines):
                self.heard.append(line)
                self.times.append(time.monotonic())
                self.say(f"{line}\r\n" * self.echo)
                if (reply := self.answer(line)) is not None:
                    self.say(f"{reply}\r\n")
            if self.stream:  # always halfway through a line, as a slow wire is
                line = f"{self.stream()}\r\n"
                self.say(rest + line[:2])
                rest = line[2:]
            select.select([self.end], [], [], self.every)
            typed += self.take()


@pytest.fixture
def device():
    with ExitStack() as stack:
        yield lambda *given, **options: stack.enter_context(Device(*given, **options))


@pytest.fixture
def connect():
    with ExitStack() as stack:

        def connected(address, identify="*IDN?", errors="", **options):
            port = Port(address, **{"startup": 0.05, **options})
            stack.callback(port.close)
            (instrument := Instrument(port, identify, errors)).connect()
            return instrument

        yield connected


@pytest.fixture
def framing(monkeypatch):
    """What the driver is asked for, which a pseudo-terminal would refuse."""
    asked = {}

    def note(name, usual, port, value):
        if port.is_open:
            asked[name] = value
        else:
            usual.fset(port, value)

    for name in ("bytesize", "parity", "stopbits"):
        usual = getattr(serial.Serial, name)
        monkeypatch.setattr(serial.Serial, name, usual.setter(partial(note, name, usual)))
    return asked


def opening(span, units=("", "")):
    return Session(span, 1, units=units, max_iterations=0)


class Person:
    def __init__(self):
        self.level = 0.0

    def __call__(self, question):
        self.level = float(re.search(r" to (\S+)", question)[1])
        return ""


def test_a_whole_run_on_a_board_that_resets_prints_a_banner_and_streams(device, cli, monkeypatch):
    # A board that takes a second to boot, and the default wait for it, both five times as quick.
    monkeypatch.setattr(ports, "_BOOT_SECONDS", ports._BOOT_SECONDS / 5)
    rng, level = np.random.default_rng(0), [0.0]

    def curve(x):
        return 100 + 50 * x - x**2

    board = device(
        lambda line: level.append(float(line.removeprefix("dac "))),
        lambda: f"{rng.normal(curve(level[-1]), 0.1):.3f}",
        boot=1 / 5,
        banner=["Logger v2", "115200", "ready"],
    )
    Path("bench.toml").write_text(
        f"""[source]\naddress = "{board.address}"\nset = "dac {{value}}"\nsafe = 0\nsettle = 0.05
        setup = ["dac 1"]\n[meter]\naddress = "{board.address}"\nstream = true"""
    )
    run = Run.create("a.run", (0, 10), 0.5)
    cli("run", "a.run", "--bench", "bench.toml")
    assert max(abs(m.y - curve(m.x)) for m in run.measurements) < 0.6
    x = np.linspace(0, 10, 50)
    assert run.calibration.predict(x).mean == pytest.approx(curve(x), abs=0.5)
    assert (board.openings, board.heard[0]) == (1, "dac 1")


@pytest.mark.parametrize(("query", "every"), [(None, 0.05), (None, 0.0002), ("R", 0.05)])
def test_a_streamed_reading_is_whole_and_newer_than_the_request(device, connect, query, every):
    board = device(stream=lambda: f"{time.monotonic():.6f}", every=every)
    meter = connect(board.address, identify="")
    for wait in (0.35, 0, 0.06):
        time.sleep(wait)
        asked = time.monotonic()
        assert asked < meter.read(query, BARE) < time.monotonic()


def test_a_stream_that_is_not_declared_gets_the_remedy(device, connect):
    with pytest.raises(InputError, match="stream = true"):
        connect(device(stream=lambda: 1).address, timeout=0.2)


def test_a_reading_streamed_over_a_socket_is_newer_than_the_request(connect):
    def stream(server):
        with suppress(OSError):
            for _ in range(2):
                with server.accept()[0] as client, suppress(OSError):
                    while True:
                        client.sendall(f"{time.monotonic():.6f}\n".encode())
                        time.sleep(0.01)

    with socket.create_server(("127.0.0.1", 0)) as server:
        Thread(target=stream, args=(server,), daemon=True).start()
        meter = connect(f"TCPIP::127.0.0.1::{server.getsockname()[1]}::SOCKET", identify="")
        time.sleep(0.1)
        assert time.monotonic() < meter.read(None, BARE)


@pytest.mark.parametrize("identify", ["*IDN?", ""])
def test_banners_echoes_and_acknowledgements_leave_it_in_step(device, connect, identify):
    def answer(line):
        return next(readings) if line == "R" else {"*IDN?": "Board"}.get(line, "OK")

    readings, board = count(100), device(answer, boot=0.1, banner=["Hello", "42"], echo=True)
    meter = connect(board.address, identify, startup=0.3)
    for n in range(5):
        meter.write(str(n))
        assert meter.read("R", BARE) == 100 + n


def test_a_time_out_does_not_reset_the_board(device, connect):
    replies = iter(["Board", None, "Board", "7"])
    board = device(lambda _: next(replies))
    meter = connect(board.address, timeout=0.3)
    with pytest.raises(InputError, match="did not answer"):
        meter.read("R", BARE)
    assert (meter.read("R", BARE), board.openings) == (7, 1)


def test_an_unplugged_board_gives_no_more_readings(connect):
    with Device(stream=lambda: 1) as board:
        meter = connect(board.address, identify="")
    with pytest.raises(OSError):
        meter.read(None, BARE)
    with pytest.raises(StoppedError, match="disconnected"):
        meter.read(None, BARE)


@pytest.mark.parametrize("fine", [":SYST:ERR 0, No error", "000", '+0,"No error"'])
def test_the_error_queue_is_drained(device, connect, fine):
    queue = ["-113,old", ":SYST:ERR -222, old"]

    def answer(line):
        queue.extend([":SYST:ERR 101, first", "010"] * (line == "BAD"))
        return (queue.pop(0) if queue else fine) if line == "ERR?" else None

    source = connect(device(answer).address, "", "ERR?")
    source.write("GOOD")
    with pytest.raises(InputError, match="101, first; 010"):
        source.write("BAD")
    source.write("GOOD")


def test_commands_are_paced(device, connect):
    bath = device(lambda line: "Bath" if line == "*IDN?" else None)
    connect(bath.address, pace=0.15).write("s=30")
    assert min(b - a for a, b in pairwise(bath.times)) > 0.1 and len(bath.times) == 3


@pytest.mark.parametrize(
    ("reply", "pattern", "unit", "value"),
    [
        ("t: 55.69 C", "t: {value} {unit}", "°C", 55.69),
        ("S S     100.00 g", "S S {value} {unit}", "kg", 0.1),
        (":SENS:PRES 1013.25", "* {value}", "mbar", 1013.25),
        ("T=23.5", "T={value}", "°C", 23.5),
        ("H=40 T=-23.5°C ok", "*T={value}{unit} ok", "°C", -23.5),
        ("1.5;2.5", "{value};*", "V", 1.5),
        ("1.5;2.5", "*;{value}", "V", 2.5),
        ("1\t22\t3", "* {value} *", "V", 22),
        ("77.02,F", "{value},{unit}", "°F", 77.02),
    ],
)
def test_a_pattern_finds_the_value_and_its_unit(reply, pattern, unit, value):
    assert parse_reply(reply, unit, pattern=pattern) == value


@pytest.mark.parametrize(
    ("reply", "unit", "how", "said"),
    [
        ("77.02,F", "°C", {"field": 1}, "not in °C"),
        ("77.02,F", "°C", {"pattern": "{value},{unit}"}, "not in °C"),
        ("+9.90000000E+37 OHM", "kΩ", {}, "overload"),
        ("S D 100.00 g", "g", {"pattern": "S S {value} {unit}"}, "does not fit"),
        ("S +", "g", {"pattern": "S S {value} {unit}"}, "does not fit"),
        ("1,nan,3,4", "V", {"pattern": "*,{value},*"}, "does not fit"),
        ("1.2.3", "V", {"pattern": "{value}*"}, "does not fit"),
    ],
)
def test_what_is_no_reading_in_the_right_unit_is_refused(reply, unit, how, said):
    with pytest.raises(InputError, match=said):
        parse_reply(reply, unit, **how)


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.setattr(ports, "_LULL", 0.002)  # no USB adapter holds back part of a line
    return partial(published, tmp_path)


def published(folder, name, *devices):
    """The file as published, but for its addresses and its waits."""
    text = (EXAMPLES / f"{name}.toml").read_text("utf-8")
    addresses = dict.fromkeys(re.findall(r'address = "(.*?)"', text))
    for address, simulated in zip(addresses, devices, strict=True):
        text = text.replace(
            f'"{address}"', f'"{simulated.address}"\nstartup = {0.05 + 2.5 * simulated.boot}'
        )
    path = folder / "bench.toml"
    path.write_text(re.sub(r"(settle|pace) = [\d.]+", r"\1 = 0.005", text), "utf-8")
    return path


class Controller:
    """Replies by a table, in which {x} is the last level set and {y} twice that."""

    def __init__(self, sets, replies):
        self.sets, self.replies, self.level = sets, replies, 0.0

    def __call__(self, line):
        if line.startswith(self.sets):
            self.level = float(line.removeprefix(self.sets))
        reply = self.replies.get(line)
        return reply and reply.format(x=self.level, y=2 * self.level)


def check(path, span, units, **options):
    drive_bench(session := opening(span, units), path, **options)
    x, y = np.array([(m.x, m.y) for m in session.measurements]).T
    assert y == pytest.approx(2 * x, abs=0.02) and (x.min(), x.max()) == span


def test_the_arduino_example(device, example):
    person = Person()
    board = device(stream=lambda: f"raw={2 * person.level}", boot=0.1, banner=["Sensor 1.0"])
    check(example("arduino", board), (0, 500), ("g", "counts"), ask=person)


def test_the_mettler_example(device, example):
    person = Person()

    def answer(line):
        return {"I4": 'I4 A "0123456789"', "S": f"S S {2 * person.level:10.2f} g"}.get(line, "ES")

    path = example("mettler-sics", device(answer))
    check(path, (0, 100), ("g", "g"), ask=person)


def test_the_keysight_example(device, example, framing, cli):
    person = Person()

    def answer(line):
        return {
            "*IDN?": "HEWLETT-PACKARD,34401A,0,11-5-2",
            "SYST:ERR?": '+0,"No error"',
            "READ?": f"{2 * person.level:+.8E}" if "SYST:REM" in meter.heard else None,
        }.get(line)

    path = example("keysight-34401a", meter := device(answer))
    assert "understood  0 Ω" in cli("try", path, "--setup")
    check(path, (0, 100), ("°C", "Ω"), ask=person)
    assert framing == {"bytesize": 7, "parity": "E", "stopbits": 2}
    assert meter.heard.count("SYST:LOC") == 2


def test_the_fluke_example(device, example):
    bath = Controller("s=", {"*ver": "ver.7341,1.08", "t": "t: {x:.2f} C"})
    devices = device(bath, echo=True), device(stream=lambda: 2 * bath.level)
    check(example("fluke-7341", *devices), (10, 70), ("°C", "V"))
    assert bath.level == 25


def test_the_druck_example(device, example):
    replies = {
        "*IDN?": "*IDN GE Druck,Pace5000 User Interface,58784,01.05.04",
        ":SYST:ERR?": ":SYST:ERR 0, No error",
        ":SENS:PRES?": ":SENS:PRES {x:.7f}",
    }
    pace = Controller(":SOUR:PRES ", replies)
    meter = device(lambda line: "Maker,Meter" if line == "*IDN?" else f"{2 * pace.level:+.8E}")
    path = example("druck-pace", source := device(pace), meter)
    check(path, (100, 2000), ("mbar", "V"))
    assert pace.level == 0 and source.heard[-3].endswith("VENT 1")


def lakeshore(device):
    replies = {"*IDN?": "LSCI,MODEL335,1/1,1.0", "KRDG? A": "{x:+.3f}", "SRDG? B": "{y:+.3f}"}
    return device(Controller("SETP 1,", replies))


def test_the_lakeshore_example(device, example, framing):
    check(example("lakeshore-335", source := lakeshore(device)), (80, 300), ("K", "Ω"))
    assert framing.items() >= {"bytesize": 7, "parity": "O"}.items()
    assert source.heard[-4::2] == ["SETP 1,77", "RANGE 1,0"]


@pytest.mark.parametrize("options", [[], ["--setup"]])
def test_trying_shows_replies_and_moves_nothing(device, example, framing, cli, options):
    path = example("lakeshore-335", source := lakeshore(device))
    source.answer.level = 80.5
    source.answer.replies["SRDG? B"] = "R=12"
    said = cli("try", path, *options, status=3)
    assert re.search(r"'\+80.500'\n +understood +80.5 K.*'R=12'\n +failed .*pattern", said, re.S)
    assert source.heard == ["*IDN?", "KRDG? A", "SRDG? B"]


def test_a_person_may_type_what_they_set_and_stop(device, example, cli):
    path = example("arduino", device(stream=lambda: "raw=7"))
    run = Run.create("a.run", (0, 500), 1, units=("g", ""))
    said = cli("run", "a.run", "--bench", path, typed="\n2,5\n9000\n0.4 kg\nq\n", status=3)
    assert [(m.x, m.y, m.conditions) for m in run.measurements] == [(0, 7, {}), (400, 7, {})]
    assert "Type one number" in said and "far outside" in said and "2 measurements saved" in said
    assert "no operator" in cli("run", "a.run", "--bench", path, typed="", status=3)


def test_the_extra_brings_the_serial_and_usb_drivers():
    wanted = [line for line in metadata.requires("fewpoint") if line.startswith("pyvisa-py")]
    assert "serial" in wanted[0] and "usb" in wanted[0]
    assert all(util.find_spec(driver) for driver in ("serial", "usb"))

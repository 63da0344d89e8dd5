"""A simulated source, reference and meter that speak SCPI on a loopback socket."""

import math
import re
import socket
import sys
import time
from contextlib import suppress
from socketserver import StreamRequestHandler, ThreadingTCPServer
from threading import Lock

import numpy as np

from fewpoint.bench.simulated import Sensor
from fewpoint.errors import InputError
from fewpoint.files.writing import PathLike, protect, write_file

_GAIN = 0.996  # the source falls short of its set point, as real ones do
_TIME_CONSTANT = 0.0005  # seconds: settled to the last digit in time, so that runs repeat
_BENCH = """\
# A simulated bench, served by `fewpoint mock`.
order = "travel"  # or "rising", "falling", "ranked"
repeats = 1

[source]
address = "{address}"
set = "SOUR:LEV {{value}}"
unit = "{sensor.units[0]}"
safe = {safe:g}
limits = [{sensor.range[0]:g}, {sensor.range[1]:g}]
settle = 0.03  # seconds
errors = "SYST:ERR?"
setup = ["*CLS", "OUTP ON"]
finish = ["OUTP OFF"]

[reference]
address = "{address}"
read = "MEAS:REF?"
unit = "{sensor.units[0]}"

[meter]
address = "{address}"
read = "MEAS:SENS?"
unit = "{sensor.units[1]}"
"""
_VARYING = re.compile(rb"::\d+::|(safe|limits|unit) = .*")  # with the port and the sensor


class MockBench(ThreadingTCPServer):
    daemon_threads = allow_reuse_address = True

    def __init__(self, sensor: Sensor, port: int = 0) -> None:
        try:
            super().__init__(("127.0.0.1", port), _Connection)
        except OSError as error:
            raise InputError(f"Port {port} cannot be used: {error.strerror}.") from None
        self.address = f"TCPIP::127.0.0.1::{self.server_address[1]}::SOCKET"
        self.sensor, self.lock, self._rng = sensor, Lock(), np.random.default_rng(0)
        self.level = self.safe = float(np.clip(0, *sensor.range))
        self.output = False
        self._actual, self._when = self.safe, time.monotonic()
        self._errors: list[str] = []

    def write_bench(self, path: PathLike) -> None:
        """Only an earlier mock's file is replaced, and only if it is otherwise as written."""
        text = _BENCH.format(address=self.address, safe=self.safe, sensor=self.sensor).encode()
        same = _VARYING.sub(b"", text)
        protect(path, lambda start: _VARYING.sub(b"", start) == same, 2 * len(text))
        write_file(path, text)

    def answer(self, line: str) -> str | None:
        actual, (low, high) = self._advance(), self.sensor.range
        match line.upper().split():
            case ["*IDN?"]:
                return "Fewpoint,Mock bench,0,1"
            case ["*CLS"]:
                self._errors.clear()
            case ["SYST:ERR?"]:
                return self._errors.pop(0) if self._errors else '+0,"No error"'
            case ["MEAS:REF?"]:
                return f"{actual:+.9E}"
            case ["MEAS:SENS?"]:
                return f"{self._rng.normal(self.sensor.curve(actual), self.sensor.noise_std):+.9E}"
            case ["OUTP", "ON" | "OFF" as state]:
                self.output = state == "ON"
            case ["SOUR:LEV", value] if re.fullmatch(r"[-+]?\d+\.?\d*(E[-+]?\d+)?", value):
                if low <= float(value) <= high:
                    self.level = float(value)
                else:
                    self._errors.append('-222,"Data out of range"')
            case _:
                self._errors.append('-113,"Undefined header"')
        return None

    def _advance(self) -> float:
        target = self.safe + self.output * _GAIN * (self.level - self.safe)
        before, self._when = self._when, time.monotonic()
        left = math.exp((before - self._when) / _TIME_CONSTANT)
        self._actual = target + left * (self._actual - target)
        return self._actual


class _Connection(StreamRequestHandler):
    server: MockBench

    def handle(self) -> None:
        with suppress(ConnectionError):
            while line := self.rfile.readline(1024):
                with self.server.lock:
                    reply = self.server.answer(line.decode("latin-1").strip())
                if reply is not None:
                    self.wfile.write(f"{reply}\n".encode())
                elif sys.platform == "linux":  # or the next line waits 40 ms for the TCP ACK
                    self.connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)

"""Lines of text to and from one VISA address, paced, and without their echoes."""

import math
import re
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from fewpoint.errors import InputError, needs_extra

with needs_extra("bench"):
    import pyvisa
    from pyvisa.constants import BufferOperation, ControlFlow, Parity, StatusCode, StopBits
    from pyvisa.resources import SerialInstrument, TCPIPSocket

_BOOT_SECONDS = 2.0  # an Arduino resets when its port opens, and is deaf for about this long
_LULL = 0.03  # seconds: longer than a USB adapter holds back part of a line
_MOST_ECHOES = 20
_LONG_BACKLOG = 1000  # bytes: more may be queued behind them, so they are flushed unread


class SilenceError(InputError):
    """No line came in time."""


@dataclass
class Port:
    """`watch` is told of each line: "sent", "got", "echo" or "stale", and its text."""

    address: str
    timeout: float = 5.0
    termination: str = "\n"
    pace: float = 0.0
    startup: float | None = None
    baud_rate: int | None = None
    data_bits: int | None = None
    parity: str | None = None
    stop_bits: float | None = None
    flow_control: str | None = None
    visa: dict[str, Any] = field(default_factory=dict)
    watch: Callable[[str, str], object] = lambda *_: None

    def __post_init__(self) -> None:
        self._resource: Any = None
        self._last_line = -math.inf  # when
        self._unechoed: deque[str] = deque(maxlen=_MOST_ECHOES)
        self.may_have_reset = False

    def open(self) -> None:
        if self._resource is not None:
            return
        name = re.sub(r"^(?:COM(?=\d+$)|(?=/dev/))(.*)", r"ASRL\1::INSTR", self.address)
        milliseconds = round(1000 * self.timeout)
        self._resource = self._manager.open_resource(
            name, open_timeout=milliseconds, timeout=milliseconds, **self._attributes()
        )
        time.sleep(_BOOT_SECONDS * self._is_serial if self.startup is None else self.startup)

    def close(self) -> None:
        resource, self._resource = self._resource, None
        if resource is not None:
            with suppress(OSError, pyvisa.Error):
                resource.close()

    def send(self, command: str) -> None:
        time.sleep(max(0, self._last_line + self.pace - time.monotonic()))
        self._unechoed.append(command.strip())
        with self._timing_out():
            self._resource.write(command)
        self._last_line = time.monotonic()
        self.watch("sent", command)

    def receive(self) -> str:
        return next(self.lines())

    def lines(self) -> Iterator[str]:
        """Those that come within the time-out. It always ends by raising `SilenceError`."""
        deadline = time.monotonic() + self.timeout
        while time.monotonic() < deadline:
            if (line := self._read()) and line in self._unechoed:
                self._unechoed.remove(line)
                self.watch("echo", line)
            elif line:
                self._unechoed.clear()
                self.watch("got", line)
                yield line
        raise self._silence()

    def discard(self) -> None:
        """Drop what came unasked, up to the end of a line. A bus sends nothing unasked."""
        if self._is_serial:
            self._discard_serial()
        elif isinstance(self._resource, TCPIPSocket):
            deadline, wait = time.monotonic() + self.timeout, 0.001
            with suppress(SilenceError):
                while time.monotonic() < deadline:
                    self.watch("stale", self._read(wait))
                    wait = _LULL
                raise InputError(
                    f"{self.address} sends text without a query. Give stream = true in place of "
                    "read"
                )

    def rejoin(self) -> None:
        """Skip to a line of a stream that was measured from now on."""
        if isinstance(self._resource, TCPIPSocket):
            self.close()  # its backlog has no known length, and a new connection has none
            self.open()
        else:
            self.discard()
        self.watch("stale", self._read())  # a fragment, or a conversion that was under way

    def abandon(self, error: BaseException) -> bool:
        """Give up an exchange. Returns whether the device has dropped any reply that it owed."""
        if self._is_serial:
            # Reopening would reset a board, and a late reply would still come.
            if isinstance(error, OSError | pyvisa.Error):
                self.may_have_reset = True
                self.close()
            return False
        if self._resource is not None and not isinstance(self._resource, TCPIPSocket):
            with suppress(OSError, NotImplementedError, pyvisa.Error):
                self._resource.clear()
                return True
        self.close()
        return False

    @property
    def _is_serial(self) -> bool:
        return isinstance(self._resource, SerialInstrument)

    @cached_property
    def _manager(self) -> pyvisa.ResourceManager:
        """Finding the VISA library is slow, and a reconnection may be carrying the safe value."""
        return pyvisa.ResourceManager()

    def _attributes(self) -> dict[str, Any]:
        stated = {
            "baud_rate": self.baud_rate,
            "data_bits": self.data_bits,
            "parity": self.parity and Parity[self.parity],
            "stop_bits": self.stop_bits and StopBits(round(10 * self.stop_bits)),
            "flow_control": self.flow_control and ControlFlow[self.flow_control.replace("/", "_")],
        }
        return {
            "read_termination": self.termination,
            "write_termination": self.termination,
            "encoding": "latin-1",
            **{name: value for name, value in stated.items() if value is not None},
            **self.visa,
        }

    def _discard_serial(self) -> None:
        serial = self._resource

        def waiting() -> bytes:
            return serial.read_bytes(count) if (count := serial.bytes_in_buffer) else b""

        stale = b""
        if serial.bytes_in_buffer > _LONG_BACKLOG:
            serial.flush(
                BufferOperation.discard_read_buffer | BufferOperation.discard_receive_buffer
            )
        elif not (stale := waiting()):
            return
        time.sleep(_LULL)  # for whatever a full buffer has held up
        stale += waiting()
        self.watch("stale", stale[-200:].decode(errors="replace"))
        if not stale.endswith((b"\n", serial.read_termination.encode())):
            with suppress(SilenceError):  # a prompt has no ending
                self._read(min(self.timeout, 1))

    def _read(self, seconds: float | None = None) -> str:
        with self._timing_out(), self._waiting(seconds):
            raw = self._resource.read_raw()
        self._last_line = time.monotonic()
        try:
            line = raw.decode()
        except UnicodeDecodeError:  # boards write ° in UTF-8, and older instruments in one byte
            line = raw.decode(self._resource.encoding, "replace")
        return line.removesuffix(self._resource.read_termination or "").strip()

    @contextmanager
    def _waiting(self, seconds: float | None) -> Iterator[None]:
        if seconds is None:
            yield
            return
        usual, self._resource.timeout = self._resource.timeout, 1000 * seconds
        try:
            yield
        finally:
            self._resource.timeout = usual

    @contextmanager
    def _timing_out(self) -> Iterator[None]:
        try:
            yield
        except pyvisa.VisaIOError as error:
            if error.error_code == StatusCode.error_timeout:
                raise self._silence() from None
            raise

    def _silence(self) -> SilenceError:
        return SilenceError(f"{self.address} did not answer in {self.timeout:g} s")

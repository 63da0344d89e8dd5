"""One instrument, whose readings are never older than the request for them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from fewpoint.bench.port import Port, SilenceError
from fewpoint.bench.replies import (
    NoReadingError,
    compile_pattern,
    looks_like_reading,
    reports_no_error,
)
from fewpoint.bench.runner import StoppedError
from fewpoint.errors import InputError

Parse = Callable[[str], float]

_MOST_ERRORS = 100


@dataclass
class Instrument:
    """Replies come in order, so all that precedes the answer to `identify` is stale.

    `patterns` are those of its readings, which are not to be taken for that answer.
    """

    port: Port
    identify: str = "*IDN?"
    errors: str = ""
    patterns: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._identity = ""
        self._in_doubt = False  # whether a reply may still be on its way
        self._identity_owed = False  # whether an answer to `identify` may be

    def connect(self) -> None:
        """Banners are dropped, and so are errors from before this run."""
        with self._exchange():
            if self.identify:
                self.port.discard()
            try:
                self._catch_up()
            except SilenceError as error:
                raise InputError(
                    f'{error}. If it does not know {self.identify}, give identify = "" or '
                    "another query; if it sends readings without a query, give stream = true"
                ) from None
            self._identity_owed = True  # that may have been the answer to an earlier program
            self._drain_errors()

    def write(self, command: str) -> None:
        """Sent at once, even with replies outstanding: it may be the safe value."""
        with self._exchange():
            self.port.send(command)
            self._catch_up()  # writing to a dead connection succeeds, so wait for a sign of life
            errors = self._drain_errors()
        if errors:
            raise InputError(f"after {command!r}, {self.port.address} reports {'; '.join(errors)}")

    def read(self, query: str | None, parse: Parse) -> float:
        """Without a `query`, the next reading of its stream."""
        if self.port.may_have_reset:
            raise StoppedError(
                f"{self.port.address} was disconnected, and may have lost its settings."
            )
        with self._exchange():
            if query is None:
                self.port.rejoin()
            else:
                self._ask(query)
            if query is None or not self.identify:
                reply = self._await_reading(parse)
            else:
                reply = self._answer()
                self._in_doubt = not _is_reading(reply, parse)
        return parse(reply)

    def _ask(self, query: str) -> None:
        if self._in_doubt:
            self._recover()
        self.port.discard()
        self.port.send(query)

    def _answer(self) -> str:
        reply = self.port.receive()
        self._identity_owed |= reply == self._identity
        return reply

    def _await_reading(self, parse: Parse) -> str:
        """Banners and acknowledgements are passed over. If nothing else comes, the last of them."""
        lines = self.port.lines()
        reply = next(lines)
        with suppress(SilenceError):
            while not _is_reading(reply, parse):
                reply = next(lines)
        return reply

    def _drain_errors(self) -> list[str]:
        found: list[str] = []
        while self.errors:
            self._ask(self.errors)
            if reports_no_error(reply := self._answer()):
                break
            found.append(reply)
            if len(found) == _MOST_ERRORS:
                raise InputError(f"{self.port.address} keeps answering {self.errors} with {reply}")
        return found

    def _catch_up(self) -> None:
        if not self.identify:
            return
        owed_before, self._identity_owed = self._identity_owed, True
        self.port.send(self.identify)
        self._identity = next(filter(self._is_identity, self.port.lines()))
        self._identity_owed = owed_before

    def _is_identity(self, reply: str) -> bool:
        if self._identity:
            return reply == self._identity
        fits = (compile_pattern(pattern).fullmatch(reply) for pattern in self.patterns)
        return not (looks_like_reading(reply) or any(fits))

    def _recover(self) -> None:
        if not self.identify:
            raise StoppedError(
                f"A late reply from {self.port.address} could be mistaken for the next reading, "
                "since it has no identify query."
            )
        self._catch_up()
        if self._identity_owed:
            # That may have been the answer to an earlier attempt, so listen until no more come.
            with suppress(SilenceError):
                while True:
                    next(filter(self._is_identity, self.port.lines()))
        self._in_doubt = self._identity_owed = False

    @contextmanager
    def _exchange(self) -> Iterator[None]:
        try:
            self.port.open()
            yield
        except BaseException as error:
            self._in_doubt = True
            if self.port.abandon(error):
                self._in_doubt = self._identity_owed = False
            raise


def _is_reading(reply: str, parse: Parse) -> bool:
    """An overload or a reading in the wrong unit is still the answer to the query."""
    try:
        parse(reply)
    except InputError as error:
        return not isinstance(error, NoReadingError)
    return True

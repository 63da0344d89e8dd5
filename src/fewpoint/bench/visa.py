"""Wires the instruments of a bench.toml into a rig, or tries them."""

from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cache, partial

import numpy as np

from fewpoint.bench.attempts import Action
from fewpoint.bench.benchfile import (
    DIALOGUE,
    MOVING,
    PORT,
    Table,
    conditions_in,
    is_read,
    is_set,
    links,
    part,
    read_bench,
)
from fewpoint.bench.clock import Clock, stated_timing
from fewpoint.bench.hand import Ask, Hand
from fewpoint.bench.instrument import Instrument
from fewpoint.bench.port import Port
from fewpoint.bench.replies import parse_reply
from fewpoint.bench.rig import Rig
from fewpoint.bench.runner import Loop, OnStep, session_of
from fewpoint.bench.source import Source
from fewpoint.checks import Span
from fewpoint.errors import InputError, blaming
from fewpoint.files.runs.run import Run
from fewpoint.files.writing import PathLike
from fewpoint.loop.steps import Step
from fewpoint.units import Conversion, conversion, same_unit
from fewpoint.words import quantity

Watch = Callable[[str, str], object]


def drive_bench(
    loop: Loop,
    path: PathLike,
    on_step: OnStep = lambda _: None,
    *,
    ask: Ask = input,
    clock: Clock | None = None,
    say: Callable[[str], object] = print,
) -> Step:
    """Take a session or a stored run to its end on the instruments that a bench.toml describes.

    A run with no timing takes it from the file, if anything settles slowly.

    Args:
        loop: A `Session` or a `Run`.
        path: The bench file.
        on_step: Is called with each step.
        ask: Takes a question and returns a person's answer, where something is set by hand.
        clock: Records how long each move and reading took, and corrects a timing that is far off.
        say: Is called once for each conversion of units.

    Returns:
        The last step.

    Example:
        >>> from threading import Thread
        >>> from fewpoint.bench.mock import MockBench
        >>> from fewpoint.bench.simulated import SENSORS
        >>> with MockBench(SENSORS["hall"]) as bench:  # as `fewpoint mock hall` does
        ...     bench.write_bench("bench.toml")
        ...     Thread(target=bench.serve_forever, daemon=True).start()
        ...     step = drive_bench(Session((-20, 20), goal=0.05), "bench.toml")
        ...     bench.shutdown()
        >>> print(step.outcome)
        precision_met
    """
    session, clock = session_of(loop), clock or Clock()
    lacks_timing = session.forecasts and not session.timing
    if lacks_timing and (stated := stated_timing(path, session.limits.conditions)):
        loop.change(timing=stated)

    def keep_time(step: Step) -> None:
        if (timing := clock.corrected(session_of(loop))) != session_of(loop).timing:
            loop.change(timing=timing)
            if isinstance(loop, Run):
                loop.begin_batch(step.recommendations)
        on_step(step)

    with blaming(f"{path}:"):
        bench = _Bench(path, loop.units, say=say)
        rig = bench.rig(loop, ask, clock)
    with ExitStack() as connections:
        for instrument in bench.instruments.values():
            connections.callback(instrument.port.close)
            try:
                instrument.connect()
            except Exception as error:  # pyvisa-py raises the bare class
                raise InputError(
                    f"{instrument.port.address} cannot be reached: {str(error).rstrip('.')}. "
                    f"Nothing was commanded. Check that it is on, and its settings in {path}; "
                    "`fewpoint try` shows what it sends."
                ) from None
        setup, finish = (bench.commands(key, bench.tables) for key in ("setup", "finish"))
        return rig.run(keep_time, setup, finish)


def try_bench(path: PathLike, watch: Watch, set_up: bool = False) -> bool:
    """Whether every instrument answers and is understood. Only queries are sent.

    `watch` is told of each line as by a `Port`, and also of each "table", and of what was
    "understood" or "failed". `set_up` adds the setup and finish of the tables that set nothing.
    """
    with blaming(f"{path}:"):
        bench = _Bench(path, ("", ""), watch)
    works, reached = True, set()
    with ExitStack() as connections:
        for heading, table in bench.tables.items():
            watch("table", f"[{heading}] {table.get('address', 'is set by hand')}")
            if not (instrument := bench.instruments.get(table.get("address", ""))):
                continue
            connections.callback(instrument.port.close)
            try:
                if table["address"] not in reached:
                    instrument.connect()
                    reached.add(table["address"])
                if is_read(table):
                    value = bench.read_once(heading, set_up and not is_set(table))
                    watch("understood", quantity(value, table.get("unit", ""), 15))
            except Exception as error:  # pyvisa-py raises the bare class
                watch("failed", f"{str(error).rstrip('.')}.")
                works = False
    return works


class _Bench:
    def __init__(
        self,
        path: PathLike,
        units: tuple[str, str],
        watch: Watch = lambda *_: None,
        say: Callable[[str], object] = lambda _: None,
    ) -> None:
        self._say = cache(lambda heading, said: say(f"[{heading}] {said}"))
        self._to_run: dict[str, Conversion] = {}
        self._procedure, self.tables = read_bench(path)
        self._units = {"source": units[0], "reference": units[0], "meter": units[1]}
        self.instruments = {
            address: Instrument(Port(**part(link, PORT), watch=watch), **part(link, DIALOGUE))
            for address, link in links(self.tables).items()
        }
        for heading, table in self.tables.items():
            stated, expected = table.get("unit"), self._units.get(heading)
            if stated and expected and not same_unit(stated, expected):
                # A source's set points, limits and safe value are never sent in another unit.
                if heading == "source" or not (to_run := conversion(stated, expected)):
                    raise InputError(
                        f"[{heading}] is in {stated}, but the run is in {expected}. "
                        "Make them agree."
                    )
                self._to_run[heading] = to_run
            if "reply" in table:
                self.instruments[table["address"]].patterns.append(table["reply"])

    def rig(self, loop: Loop, ask: Ask, clock: Clock | None) -> Rig:
        session, headings = session_of(loop), conditions_in(self.tables)
        spans = session.limits.conditions
        for name in spans:
            if name not in headings or not is_set(self.tables[headings[name]]):
                raise InputError(f"This run sets {name}. Give [conditions.{name}] a set command.")
        conditions = {
            # The rig refuses a source that has no span, before anyone is asked.
            name: self._source(heading, heading, ask, name, spans.get(name, session.range))
            if is_set(self.tables[heading])
            else self._reader(heading)
            for name, heading in headings.items()
        }
        source = self._source("source", "reference", ask, "the input", session.range)
        meter = self._reader("meter")
        return Rig(loop, lambda _: meter(), source, conditions, clock=clock, **self._procedure)

    def commands(self, key: str, headings: Iterable[str]) -> list[Action]:
        return [
            partial(self.instruments[self.tables[heading]["address"]].write, command)
            for heading in headings
            for command in self.tables[heading].get(key, ())
        ]

    def read_once(self, heading: str, set_up: bool) -> float:
        """With no run to say which unit is expected, only a stated one is insisted on."""
        to_set_up = [heading] if set_up else []
        try:
            for command in self.commands("setup", to_set_up):
                command()
            return self._read(heading, self.tables[heading].get("unit"))
        finally:
            for command in self.commands("finish", to_set_up):
                command()

    def _unit(self, heading: str) -> str:
        return self.tables[heading].get("unit") or self._units.get(heading, "")

    def _reader(self, heading: str) -> Callable[[], float]:
        read = partial(self._read, heading, self._unit(heading))
        if not ((to_run := self._to_run.get(heading)) and to_run.said):
            return read
        self._say(heading, to_run.said)
        return lambda: float(to_run.tidy(read()))

    def _read(self, heading: str, unit: str | None) -> float:
        table: Table = self.tables[heading]
        parse = partial(
            parse_reply,
            unit=unit,
            field=table.get("field"),
            pattern=table.get("reply", ""),
            say=partial(self._say, heading),
        )
        return self.instruments[table["address"]].read(table.get("read"), parse)

    def _source(self, heading: str, reference: str, ask: Ask, name: str, span: Span) -> Source:
        table = self.tables[heading]

        def command(value: float) -> None:
            # Every digit is sent, since rounding could carry an end of the range outside it.
            text = np.format_float_positional(float(value), trim="-")
            self.instruments[table["address"]].write(table["set"].replace("{value}", text))

        read = self._reader(reference) if is_read(self.tables.get(reference, {})) else None
        with blaming(f"[{heading}]:"):
            if not table.get("by_hand"):
                return Source(command, read=read, **part(table, MOVING))
            if "steady" in table and not read:
                raise InputError("steady needs a reference to watch.")
            hand = Hand(ask, name, self._unit(heading), span, bool(read))
            read = read or (lambda: hand.value)
            return Source(hand.set, safe=None, read=read, by_hand=True, **part(table, MOVING))

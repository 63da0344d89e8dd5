"""Wires the instruments of a bench.toml into a rig."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

import numpy as np

from fewpoint.bench.attempts import Action
from fewpoint.bench.benchfile import CONNECTION, MOVING, Table, part, read_bench
from fewpoint.bench.instrument import Instrument
from fewpoint.bench.rig import Rig
from fewpoint.bench.runner import Loop, OnStep, session_of
from fewpoint.bench.source import Source
from fewpoint.errors import InputError
from fewpoint.files.writing import PathLike
from fewpoint.loop.steps import Step
from fewpoint.units import same_unit


def drive_bench(loop: Loop, path: PathLike, on_step: OnStep = lambda _: None) -> Step:
    """Take a session or a stored run to its end on the instruments that a bench.toml describes."""
    with _blaming(f"{path}:"):
        procedure, tables = read_bench(path)
        bench = _Bench(tables, loop.units)
        rig = bench.rig(loop, procedure)
    with ExitStack() as connections:
        for instrument in bench.instruments.values():
            connections.callback(instrument.close)
            try:
                instrument.connect()
            except Exception as error:  # pyvisa-py raises the bare class
                raise InputError(
                    f"{instrument.address} cannot be reached: {str(error).rstrip('.')}. Nothing "
                    f"was commanded. Check that it is on, and its settings in {path}."
                ) from None
        return rig.run(on_step, bench.commands("setup"), bench.commands("finish"))


class _Bench:
    def __init__(self, tables: dict[str, Table], units: tuple[str, str]) -> None:
        self._tables = tables
        self._units = {"source": units[0], "reference": units[0], "meter": units[1]}
        # Roles that share an address share its connection: many instruments allow only one.
        links: dict[str, Table] = {}
        for heading, table in tables.items():
            link = links.setdefault(table["address"], {})
            for key, value in part(table, CONNECTION).items():
                if link.setdefault(key, value) != value:
                    raise InputError(f"[{heading}] gives {table['address']} a second {key}.")
            stated, expected = table.get("unit"), self._units.get(heading)
            if stated and expected and not same_unit(stated, expected):
                raise InputError(
                    f"[{heading}] is in {stated}, but the run is in {expected}. Make them agree."
                )
        self.instruments = {address: Instrument(**link) for address, link in links.items()}

    def rig(self, loop: Loop, procedure: Table) -> Rig:
        conditions = {
            heading.partition(".")[2]: self._source(heading, heading)
            if "set" in table
            else self._reader(heading)
            for heading, table in self._tables.items()
            if heading.startswith("conditions.")
        }
        for name in session_of(loop).limits.conditions:
            if not isinstance(conditions.get(name), Source):
                raise InputError(f"This run sets {name}. Give [conditions.{name}] a set command.")
        meter, source = self._reader("meter"), self._source("source", "reference")
        return Rig(loop, lambda _: meter(), source, conditions, **procedure)

    def commands(self, key: str) -> list[Action]:
        return [
            partial(self.instruments[table["address"]].write, command)
            for table in self._tables.values()
            for command in table.get(key, ())
        ]

    def _reader(self, heading: str) -> Callable[[], float]:
        table = self._tables[heading]
        unit = table.get("unit") or self._units.get(heading, "")
        read = self.instruments[table["address"]].read
        return partial(read, table["read"], unit, table.get("field"))

    def _source(self, heading: str, reference: str) -> Source:
        table = self._tables[heading]

        def command(value: float) -> None:
            # Every digit is sent, since rounding could carry an end of the range outside it.
            text = np.format_float_positional(float(value), trim="-")
            self.instruments[table["address"]].write(table["set"].replace("{value}", text))

        read = self._reader(reference) if "read" in self._tables.get(reference, ()) else None
        with _blaming(f"[{heading}]:"):
            return Source(command, read=read, **part(table, MOVING))


@contextmanager
def _blaming(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from None

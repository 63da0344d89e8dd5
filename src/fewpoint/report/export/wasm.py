"""A calibration as a WebAssembly component: a `calibration` world of the WIT file."""

import struct

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.errors import needs_extra
from fewpoint.files.results.records import Record
from fewpoint.report.export.limits import limits
from fewpoint.report.export.pieces import Pieces, both_directions
from fewpoint.report.export.statement import SIGNATURE, Exported, fill, statement
from fewpoint.report.export.surface import Surface
from fewpoint.report.export.target import Target

_RESULT_BYTES, _PAGE_BYTES = 24, 1 << 16


class Memory:
    """A component's, as it starts. Whatever is added gives its address."""

    def __init__(self) -> None:
        self.content = bytearray(_RESULT_BYTES)

    def add(self, content: bytes) -> int:
        address = len(self.content)
        self.content += content + bytes(-len(content) % 8)
        return address

    def add_numbers(self, numbers: ArrayLike) -> int:
        return self.add(np.asarray(numbers, dtype="<f8").tobytes())

    @property
    def pages(self) -> int:
        return len(self.content) // _PAGE_BYTES + 1


def assembled(template: str, memory: Memory, said: list[str], **fields: object) -> bytes:
    with needs_extra("wasm"):
        from wasmtime import wat2wasm

    def escaped(content: bytes | bytearray) -> str:
        return "\\" + content.hex("\\")

    fields |= {"memory": escaped(memory.content), "pages": memory.pages}
    fields["statement"] = escaped("\n".join([SIGNATURE, *said]).encode())
    return bytes(wat2wasm(fill(template, **fields)))


def write(record: Record, target: Target, name: str) -> Exported:
    forward, inverse = both_directions(target)
    plain, surface = (forward.accuracy, inverse.accuracy), Surface.of(target)
    ways = surface.ways if surface else None
    said = statement(record, target, plain, ways)
    memory = Memory()

    def stored(pieces: Pieces) -> str:
        """Adds the pieces to the memory, and returns the arguments that find them there."""
        addresses = memory.add_numbers(pieces.edges), memory.add_numbers(pieces.coefficients)
        return " ".join(f"(i32.const {n})" for n in (*addresses, *pieces.coefficients.shape))

    content = assembled(
        "template.wat",
        memory,
        said,
        forward=stored(forward),
        inverse=stored(inverse),
        ambiguous=" ".join(
            f"(i32.or (i32.and (f64.ge (local.get 0) (f64.const {target.text(low)}))"
            f" (f64.le (local.get 0) (f64.const {target.text(high)}))))"
            for low, high in inverse.ambiguous
        ),
        limits=_limits(target, False) + (_limits(target, True) if surface else ""),
        surface=_with_conditions(surface, target, memory) if surface else "",
        surface_exports=fill("template_surface_exports.wat") if surface else "",
        reading_error=forward.accuracy.error,
        input_error=inverse.accuracy.error,
    )
    return Exported.of(content, plain, ways, said)


def _limits(target: Target, surface: bool) -> str:
    return fill(
        "limits.wat",
        **limits(target, surface, lambda number: f"(f64.const {number!r})"),
        forward="reading-with" if surface else "reading-at",
        inverse="input-with" if surface else "input-from",
        near="input-near-with" if surface else "input-near",
        parameters="(param $list i32) (param $count i32)" if surface else "",
        arguments="(local.get $list) (local.get $count)" if surface else "",
    )


def _with_conditions(surface: Surface, target: Target, memory: Memory) -> str:
    (curves, pieces, terms), stops = surface.coefficients.shape, surface.brackets.stops
    count, listed = len(target.conditions), b""
    for condition in target.conditions:
        name = condition.name.encode(errors="replace")
        listed += struct.pack("<IIdd", memory.add(name), len(name), *condition.span)
    described = memory.add(struct.pack("<II", len(memory.content) + 8, count) + listed)
    tables = {
        "limits": surface.limits,
        "orders": surface.weights.orders,
        "mix": surface.weights.mix,
        "edges": surface.curves.edges,
        "coefficients": surface.coefficients,
        "stops": stops,
        "weights": np.zeros(curves),
        "normalised": np.zeros(count),
        "list": np.zeros(count),
    }
    addresses = {name: memory.add_numbers(table) for name, table in tables.items()}
    return fill(
        "template_surface.wat",
        **addresses,
        described=described,
        last_stop=addresses["stops"] + stops[:-1].nbytes,
        list_bytes=8 * count,
        pages_with_list=memory.pages + 1,
        curve_bytes=8 * pieces * terms,
        halvings=surface.brackets.halvings,
        conditions=count,
        products=len(surface.weights.orders),
        curves=curves,
        pieces=pieces,
        terms=terms,
        reading_error=surface.ways.errors[0],
        input_error=surface.ways.errors[1],
    )

"""A calibration as a C99 header that needs no library."""

import re
import textwrap
from collections.abc import Iterable, Mapping
from functools import partial

import numpy as np

from fewpoint.calibration.precision import Real
from fewpoint.checks import Array, Span
from fewpoint.files.results.records import Record
from fewpoint.report.export.limits import limits
from fewpoint.report.export.pieces import Pieces, both_directions
from fewpoint.report.export.statement import SIGNATURE, Exported, fill, statement, words_in
from fewpoint.report.export.surface import Surface
from fewpoint.report.export.target import Target
from fewpoint.words import printable


def write(record: Record, target: Target, name: str) -> Exported:
    forward, inverse = both_directions(target)
    plain, surface = (forward.accuracy, inverse.accuracy), Surface.of(target)
    ways = surface.ways if surface else None
    said = statement(record, target, plain, ways)
    real, prefix = target.type_name, name.upper()
    constant, listed = partial(c_constant, target), partial(c_numbers, target)

    def body(pieces: Pieces, given: str, wanted: str) -> str:
        guards = "".join(
            f"    if ({given} >= {constant(low)} && {given} <= {constant(high)})\n"
            f"        return {prefix}_AMBIGUOUS;\n"
            for low, high in pieces.ambiguous
        )
        count, terms = pieces.coefficients.shape
        return (
            f"    static const {real} edges[] = {{\n{listed(pieces.edges)}\n    }};\n"
            f"    static const {real} coefficients[] = {{\n"
            + "".join(f"{listed(row)}\n" for row in pieces.coefficients)
            + f"    }};\n{guards}"
            f"    return {name}_evaluate(edges, coefficients, {count}, {terms}, {given}, {wanted});"
        )

    macros: dict[str, str] = {}
    sides = zip(("INPUT", "READING"), record.names, record.units, strict=True)
    for (side, label, unit), given, found in zip(
        sides, (forward, inverse), (inverse, forward), strict=True
    ):
        macros |= {
            f"{side}_NAME": c_string(label),
            f"{side}_UNIT": c_string(unit),
            **range_macros(target, side, (given.edges[0], given.edges[-1])),
            f"{side}_ERROR": repr(found.accuracy.error),
        }
    if ways:
        macros["READING_WITH_ERROR"], macros["INPUT_WITH_ERROR"] = map(repr, ways.errors)
    macros |= condition_macros(target)
    text = fill(
        "template.h",
        comment=c_comment(said),
        macros=c_macros(name, macros),
        common=common(name, real),
        forward=body(forward, "input", "reading"),
        inverse=body(inverse, "reading", "input"),
        limits=public_functions(target, name, []),
        surface=_with_conditions(surface, target, name) if surface else "",
        name=name,
        NAME=prefix,
        real=real,
    )
    return Exported.of(text.encode(), plain, ways, [*said, on_names(name)])


def on_names(name: str) -> str:
    return f"Names in the header start with {name}_ or {name.upper()}_."


def c_macros(name: str, macros: Mapping[str, object]) -> str:
    return "\n".join(f"#define {name.upper()}_{key} {value}" for key, value in macros.items())


def common(name: str, real: str) -> str:
    """The statuses, and the functions that every curve needs."""
    requirement = wide_double(name) * (real == "double")
    return fill("common.h", requirement=requirement, name=name, NAME=name.upper(), real=real)


def wide_double(name: str) -> str:
    """Where a compiler makes double as short as float, as on AVR, stated errors would be false."""
    return f"typedef char {name}_needs_a_64_bit_double[sizeof(double) >= 8 ? 1 : -1];\n\n"


def arguments_for(target: Target) -> list[str]:
    """The number keeps a user's name from being a keyword, or the same as another."""
    numbered = enumerate(target.conditions, start=1)
    return ["_".join([f"c{number}", *words_in(c.name)]) for number, c in numbered]


def range_macros(target: Target, start: str, span: Span) -> dict[str, str]:
    low, high = (f"({c_constant(target, end)})" for end in span)
    return {f"{start}_MIN": low, f"{start}_MAX": high}


def condition_macros(target: Target) -> dict[str, str]:
    macros = {}
    for number, condition in enumerate(target.conditions, start=1):
        macros[f"CONDITION_{number}_NAME"] = c_string(condition.name)
        macros |= range_macros(target, f"CONDITION_{number}", condition.span)
    return macros


def _with_conditions(surface: Surface, target: Target, name: str) -> str:
    def rows(table: Array) -> str:
        return "\n".join(c_numbers(target, row) for row in table.reshape(-1, table.shape[-1]))

    arguments = arguments_for(target)
    (curves, pieces, terms), orders = surface.coefficients.shape, surface.weights.orders
    return fill(
        "template_surface.h",
        parameters=", ".join(f"{target.type_name} {argument}" for argument in arguments),
        gather="\n".join(f"    conditions[{i}] = {given};" for i, given in enumerate(arguments)),
        limits=rows(surface.limits),
        orders="\n".join(_wrapped(", ".join(map(str, orders.ravel())) + ",", " " * 8)),
        mix=rows(surface.weights.mix),
        edges=rows(surface.curves.edges),
        coefficients=rows(surface.coefficients),
        stops=rows(surface.brackets.stops),
        stop_count=len(surface.brackets.stops),
        halvings=surface.brackets.halvings,
        conditions=len(arguments),
        products=len(orders),
        curves=curves,
        pieces=pieces,
        terms=terms,
        name=name,
        NAME=name.upper(),
        real=target.type_name,
    ) + public_functions(target, name, arguments)


def public_functions(target: Target, name: str, arguments: list[str], unit: bool = False) -> str:
    """The public functions. In a product's header, they take the `unit` too."""
    real = target.type_name
    types = {"unit": f"const {name}_unit *"} if unit else {}
    types |= dict.fromkeys(arguments, f"{real} ")
    return fill(
        "limits.h",
        **limits(target, bool(arguments), partial(c_constant, target)),
        forward="reading_with" if arguments else "reading_at",
        inverse="input_with" if arguments else "input_from",
        given=" and conditions" if arguments else "",
        parameters="".join(f"{kind}{argument}, " for argument, kind in types.items()),
        arguments="".join(f"{argument}, " for argument in types),
        name=name,
        NAME=name.upper(),
        real=real,
    )


def c_number(real: Real, number: float) -> str:
    """The fewest digits that read back as the same number of this type."""
    return str(real(number)) + ("f" if real is np.float32 else "")


def c_constant(target: Target, number: float) -> str:
    return f"({target.type_name}){c_number(target.real, number)}"


def c_numbers(target: Target, numbers: Iterable[float]) -> str:
    return "\n".join(_wrapped(", ".join(c_number(target.real, n) for n in numbers) + ",", " " * 8))


def _wrapped(text: str, indent: str) -> list[str]:
    return textwrap.wrap(
        text, 100, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )


def c_comment(paragraphs: list[str]) -> str:
    """Signed, and with a space in anything that would open or close it, or start a trigraph."""
    paragraphs = [SIGNATURE, *map(printable, paragraphs)]
    safe = (re.sub(r"(\*(?=/)|/(?=\*)|\?(?=\?))", r"\1 ", text) for text in paragraphs)
    return "\n *\n".join("\n".join(_wrapped(text, " * ")) for text in safe)


def c_string(text: str) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\?' else f"\\{b:03o}" for b in text.encode())
    return f'"{"".join(plain)}"'

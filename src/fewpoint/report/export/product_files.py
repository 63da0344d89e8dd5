"""One C header for every unit of a product, and the numbers that make it one unit's."""

import numpy as np

from fewpoint.calibration.precision import SHARE
from fewpoint.files.results.records import Record
from fewpoint.files.writing import csv_text
from fewpoint.fit.calibrate import calibrate
from fewpoint.fit.product import HALVINGS, RECORD_VERSION, TERMS, Product
from fewpoint.report.export import c_header as c
from fewpoint.report.export.statement import Exported, fill
from fewpoint.report.export.target import Target
from fewpoint.words import DIRECTION, counted, from_to, inert, printable, quantity


def header(product: Product, name: str) -> Exported:
    """Its stated errors are those of the mean unit. Each record holds its own."""
    prior, prefix = product.prior, name.upper()
    target = Target.of(calibrate([], [], prior=prior), product.real)
    real, arguments = target.type_name, c.arguments_for(target)
    mean, size = product.coefficients(target.fit), np.dtype(product.real).itemsize
    origin = f"was learned from {prior.units} units"
    origin = f"follows {product.formula.model}" if product.formula else origin
    said = [
        f"For any unit of a product that {origin}, with inputs of "
        f"{from_to(prior.range, prior.measured_in[0], 3)}.",
        f"A unit is {counted(len(product), 'coefficient')}, in a record of {product.record_size} "
        "bytes that also states the most by which the results differ from the unit's calibration. "
        "For a reading of the mean unit, that is "
        f"{quantity(mean.reading_error, prior.measured_in[1])}.",
        f"Numbers are {real}. The table takes {product.table.size * size} bytes, and a loaded unit "
        f"about {(product.table[0].size + 4) * size}.",
    ]
    macros = {
        **c.range_macros(target, "INPUT", prior.range),
        "INPUT_UNIT": c.c_string(prior.measured_in[0]),
        "READING_UNIT": c.c_string(prior.measured_in[1]),
        "COEFFICIENTS": len(product),
        "RECORD_SIZE": product.record_size,
        **c.condition_macros(target),
    }
    gather = "".join(
        f"    if (!{name}_place({argument}, {prefix}_CONDITION_{i + 1}_MIN, "
        f"{prefix}_CONDITION_{i + 1}_MAX, {int(condition.name == DIRECTION)}, &u[{i}]))\n"
        f"        return {prefix}_OUT_OF_RANGE;\n"
        for i, (argument, condition) in enumerate(zip(arguments, target.conditions, strict=True))
    )
    text = fill(
        "product.h",
        comment=c.c_comment(said),
        macros=c.c_macros(name, macros),
        common=c.common(name, real),
        public=c.public_functions(target, name, arguments, unit=True),
        kind="surface" if arguments else "curve",
        parameters="".join(f"{real} {argument}, " for argument in arguments),
        arguments="".join(f"{argument}, " for argument in arguments),
        gather=gather,
        conditions=len(arguments),
        table=c.c_numbers(target, product.table.ravel()),
        edges=c.c_numbers(target, product.edges),
        orders=", ".join(map(str, [*product.orders.ravel(), 0])),
        products=len(product.orders),
        pieces=len(product.edges) - 1,
        size=product.table[0].size,
        terms=TERMS,
        halvings=HALVINGS,
        low_trim=product.trims[0],
        high_trim=product.trims[1],
        version=RECORD_VERSION,
        identity=product.identity,
        name=name,
        NAME=prefix,
        real=real,
    )
    said.append(c.on_names(name))
    return Exported(
        text.encode(), mean.reading_error, mean.input_error or 0, list(map(printable, said))
    )


def unit(product: Product, record: Record, name: str, kind: str) -> Exported:
    """A binary record, or a table of one row."""
    found, (x_unit, y_unit) = product.coefficients(record.calibration), record.units
    said = [
        f"With these {counted(len(product), 'coefficient')}, the product's header adds an error of "
        f"at most {quantity(found.reading_error, y_unit)} to a reading, and nowhere over "
        f"{quantity(found.share)} of a reading's scatter.",
        f"It adds at most {quantity(found.input_error, x_unit)} to an input."
        if found.input_error
        else "There is NO inverse: the curve turns or is flat.",
    ]
    if found.share > SHARE:
        said.append(
            "That is NOT under a tenth. The unit's own header would follow it more closely."
        )
    if record.missed_goal:
        said.append(f"The run has NOT met its goal of {record.goal}.")
    table = csv_text([product.heading, [inert(name), *found.cells().split(",")]])
    content = found.record if kind == "bin" else table.encode(errors="replace")
    return Exported(
        content, found.reading_error, found.input_error or 0, list(map(printable, said))
    )

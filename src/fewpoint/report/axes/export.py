"""A calibration of several axes as a C header."""

from importlib.resources import files
from string import Template
from typing import Any

import numpy as np

from fewpoint.calibration.axes import AxesCalibration, products
from fewpoint.calibration.precision import PRECISIONS, SHARE
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.report.axes import text
from fewpoint.report.export.c_header import c_comment, c_number
from fewpoint.report.export.statement import Exported
from fewpoint.words import quantity, rounded_up

_SETTLED = 1e-3  # of the uncertainty, that the passes may leave
_MOST_PASSES = 40
_REFINE = """\
    {{   /* The further terms depend on the input, so take them off in a few passes. */
        $real factor[{factors}] = {{1}}, linear[$inputs];
        int pass;
{conditions}        for (i = 0; i < $inputs; i++) linear[i] = found[i];
        for (pass = 0; pass < {passes}; pass++) {{
            for (i = 0; i < $inputs; i++) {{
                factor[1 + i] = found[i];
                found[i] = linear[i];
            }}
            for (j = 0; j < {terms}; j++) {{
                $real term = factor[${{name}}_pairs[j][0]] * factor[${{name}}_pairs[j][1]];
                for (i = 0; i < $inputs; i++) found[i] -= ${{name}}_terms[j][i] * term;
            }}
        }}
    }}
"""


def axes_header(fit: AxesCalibration, name: str, precisions: tuple[str, ...]) -> Exported:
    """It holds the offset, the correction, and a function to apply them."""
    inputs, at = text.probes(fit)
    readings, factors = fit.predict(inputs, at), fit.factors(inputs, at)
    std = fit.invert(readings, at).std
    for passes in range(_MOST_PASSES):
        if (np.abs(_run(fit, readings, factors, passes, float) - inputs) < _SETTLED * std).all():
            break
    else:
        raise InputError(
            "The second-order terms are too strong to be taken off in passes. Calibrate over a "
            "narrower range."
        )
    for real in precisions:
        # Twice what was found, as a compiler may round in another order.
        error = 2 * np.abs(_run(fit, readings, factors, passes, PRECISIONS[real]) - inputs)
        if (share := np.max(error / std)) < SHARE:
            break
    names = {"reading": fit.reading_names, "input": fit.input_names, "condition": fit.conditions}
    units = dict(zip(["input", "reading"], fit.units, strict=True))
    statement = [
        text.formula(fit).replace("×", "*"),
        *(
            f"{role}[]: {', '.join(own)}{f', in {units[role]}' if units.get(role) else ''}."
            for role, own in names.items()
            if own
        ),
        f"Numbers are {real}. At {len(inputs)} points over the calibrated range, the code adds an "
        f"error of at most {quantity(rounded_up(share))} of the standard uncertainty. It does not "
        "check that a reading is in range.",
        *text.remarks(fit),
    ]
    content = _header(fit, name, real, passes, statement).encode()
    return Exported(content, 0.0, rounded_up(error.max()), statement)


def _further(fit: AxesCalibration) -> tuple[Array, Array]:
    """The pairs of the further terms, and what each does to the inputs."""
    first = 1 + len(fit.range)
    return np.array(fit.pairs)[first:], fit.weights[first:] @ fit.correction.T


def _run(fit: AxesCalibration, readings: Array, factors: Array, passes: int, real: Any) -> Array:
    """What the header's function returns."""
    (pairs, terms), factors = _further(fit), factors.astype(real)
    rest = readings.astype(real) - fit.offset.astype(real)
    found = linear = rest @ fit.correction.T.astype(real)
    for _ in range(passes):
        factors[:, 1 : 1 + len(fit.range)] = found
        found = linear - products(factors, pairs) @ terms.astype(real)
    return found


def _header(fit: AxesCalibration, name: str, real: str, passes: int, statement: list[str]) -> str:
    def literal(values: Any) -> str:
        if not np.ndim(values):
            return c_number(PRECISIONS[real], values)
        if np.ndim(values) == 1:
            return "{" + ", ".join(map(literal, values)) + "}"
        return "{\n" + "".join(f"    {literal(row)},\n" for row in values) + "}"

    (pairs, terms), count, tables, refine = _further(fit), len(fit.range), "", ""
    fields = {"name": name, "real": real, "inputs": count, "readings": len(fit.offset)}
    if len(pairs):
        listed = ", ".join(f"{{{first}, {second}}}" for first, second in pairs)
        tables = (
            "/* Each further term multiplies two of: 1, the inputs, the centred conditions. */\n"
            f"static const unsigned char {name}_pairs[{len(pairs)}][2] = {{{listed}}};\n"
            f"static const {real} {name}_terms[{len(pairs)}][{count}] = {literal(terms)};\n"
        )
        conditions = "".join(
            f"        factor[{1 + count + c}] = condition[{c}] - ({literal(np.mean(span))});\n"
            for c, span in enumerate(fit.conditions.values())
        )
        sizes = {"factors": 1 + count + len(fit.conditions), "terms": len(pairs), "passes": passes}
        refine = Template(_REFINE.format(conditions=conditions, **sizes)).substitute(fields)
    return Template((files(__package__) / "template.h").read_text()).substitute(
        fields,
        NAME=name.upper(),
        comment=c_comment(statement),
        offset=literal(fit.offset),
        correction=literal(fit.correction),
        parameter=f"const {real} *condition, " if fit.conditions else "",
        tables=tables,
        refine=refine,
    )

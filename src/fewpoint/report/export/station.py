"""A station's plan as a C header, and as a component: the `station` world of the WIT file."""

import struct
import textwrap
from statistics import median_high

import numpy as np

from fewpoint.checks import Array
from fewpoint.fit.informed import ODD_BELOW
from fewpoint.fit.product import TERMS
from fewpoint.loop.single.station import FEWEST_POINTS, LEEWAY, TRIALS, Station
from fewpoint.report.export.c_header import c_comment, on_names, wide_double
from fewpoint.report.export.statement import Exported, fill
from fewpoint.report.export.wasm import Memory, assembled
from fewpoint.words import from_to, printable

_FEW_PASS = 0.9
_PASSES = 4  # each moves the readings to the planned inputs, along the curve of the pass before
# One for each outcome, in the WIT file's order, and then the refusals.
_MESSAGES = (
    "Measure at the recommended input.",
    "The goal is met.",
    "This unit is too noisy for the goal.",
    "The plan's points are used up, and the goal is not confirmed.",
    "This unit is unlike the earlier ones. Calibrate it without the prior.",
    "The run has ended.",
    f"The input must be within {LEEWAY:.0%} of the range of the recommended one.",
    "The reading is not a finite number.",
)


def header(plan: Station, name: str) -> Exported:
    def declared(title: str, table: Array) -> str:
        numbers = textwrap.wrap(
            ", ".join(map(repr, table.ravel().tolist())), 96, break_on_hyphens=False
        )
        return (
            f"static const double {name}_{title}[] = {{\n    " + "\n    ".join(numbers) + "\n};\n"
        )

    said = _statement(plan)
    text = fill(
        "station.h",
        **_sizes(plan),
        comment=c_comment(said),
        requirement=wide_double(name),
        tables="".join(declared(*entry) for entry in _tables(plan).items()),
        name=name,
        NAME=name.upper(),
    )
    return Exported(text.encode(), 0, 0, [*said, on_names(name)])


def component(plan: Station) -> Exported:
    memory, said = Memory(), _statement(plan)
    texts = map(str.encode, _MESSAGES)
    messages = memory.add(b"".join(struct.pack("<II", memory.add(t), len(t)) for t in texts))
    scales, points, count = plan.gains.shape
    state = {"inputs": points, "readings": points, "mean": count, "row": count + 2}
    state |= {"means": scales * count, "squares": scales, "weights": scales}
    tables = _tables(plan) | {title: np.zeros(size) for title, size in state.items()}
    fields = _sizes(plan) | {title: memory.add_numbers(table) for title, table in tables.items()}
    fields |= {"messages": messages, "noise_std": plan.noise_std}
    return Exported(assembled("station.wat", memory, said, **fields), 0, 0, said)


def _tables(plan: Station) -> dict[str, Array]:
    own = {title: getattr(plan, title) for title in ("picks", "grid", "bounds", "shares")}
    own |= {title: getattr(plan, title) for title in ("variances", "gains", "surprises", "odds")}
    shapes = np.concatenate([plan.product.table[:, 0], plan.noise[None]])
    return own | {"edges": plan.product.edges, "shapes": shapes.transpose(1, 0, 2)}


def _sizes(plan: Station) -> dict[str, object]:
    scales, points, count = plan.gains.shape
    return {
        "scales": scales,
        "usual": len(plan.shares),
        "points": points,
        "coefficients": count,
        "columns": count + 2,
        "pieces": len(plan.noise),
        "terms": TERMS,
        "places": len(plan.grid),
        "known": float(plan.product.prior.noise_dof),
        "odd_below": ODD_BELOW,
        "passes": _PASSES,
    }


def _statement(plan: Station) -> list[str]:
    prior, goal = plan.product.prior, plan.goal
    wanted = (
        f"{goal.value:g} times the product's noise"
        if goal.kind == "tier"
        else goal.show(goal.value)
    )
    passed = plan.forecast()
    usually = f", half of them within {median_high(passed)} measurements" if passed else ""
    advice = " For more, loosen the goal or allow more --points."
    lines = [
        f"A station for a product that was learned from {prior.units} units, with inputs of "
        f"{from_to(prior.range, prior.measured_in[0], 3)}.",
        f"It takes {FEWEST_POINTS} to {len(plan.inputs)} measurements, for a goal of {wanted}. An "
        f"input may miss the one asked for by {LEEWAY:.0%} of the range.",
        f"Of {TRIALS} simulated units with the product's usual noise, {len(passed)} pass{usually}."
        + (advice if len(passed) < _FEW_PASS * TRIALS else ""),
        f"It gives {len(plan.product)} coefficients, for the header from the same prior.",
    ]
    return list(map(printable, lines))

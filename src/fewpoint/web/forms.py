"""What was typed into a form, as the arguments of a library call."""

import re
from collections.abc import Callable, Iterable, Mapping
from datetime import date
from typing import Any

from fewpoint import checks
from fewpoint.errors import InputError
from fewpoint.files import typed
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import Run
from fewpoint.files.worksheets import Typed
from fewpoint.web import fields
from fewpoint.web.fields import Field
from fewpoint.web.wording import FieldError, marking
from fewpoint.words import DIRECTION, direction_of, heading, parse_duration, quantity

Form = Mapping[str, str]
_BARE_NUMBER = r"(?:≤|<=?)?\s*(?:±|\+/?-)?\s*[\d.,]+(?:e[-+]?\d+)?"
_STORED = "stored in the run"
_TIMES = ("settle", "travel", "read_time")


def number(text: str, others: Iterable[float] = ()) -> float:
    return checks.number(typed.parse_among(text, others), "This")


def _whole(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise InputError(f"{text!r} is not a whole number.")
    return int(text)


def _parts(text: str) -> list[str]:
    return [part.strip() for part in text.split(";") if part.strip()]


def _times(text: str) -> list[str]:
    for part in _parts(text):
        parse_duration(part.rpartition("=")[2])
    return _parts(text)


def _spans(text: str) -> list[str]:
    if any(
        len(typed.parse_vector(span, 2)) != 2 for span in typed.parse_pairs(_parts(text)).values()
    ):
        raise InputError(
            "Give each name its lowest and highest value with no unit, as in a=4, 6; b=0, 40."
        )
    return _parts(text)


def _list(text: str) -> str:
    """After a semicolon or a space has parted the numbers, a comma within one is decimal."""
    parts = re.split(r"[;\s]+|,\s+", text) if re.search(r"[;\s]", text) else text.split(",")
    return " ".join(repr(number(part)) for part in parts if part)


def _date(text: str) -> date:
    try:
        return date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a date. Write it as 2026-05-14.") from None


_READERS: dict[str, Callable[[str], Any]] = {
    "number": number,
    "whole": _whole,
    "tick": bool,
    "date": _date,
    "list": _list,
    "time": lambda text: str(parse_duration(text)),
    "times": _times,
    "spans": _spans,
    "named": lambda text: typed.parse_named([text], number, "a=1; b=2"),
    "bounds": lambda text: typed.parse_named([text], typed.parse_bounds, "a=0:10"),
    "column": _whole,
    "columns": lambda text: list(map(_whole, text.split())),
}


def read(form: Form, field: Field, reader: Callable[[str], Any] | None = None) -> Any:
    """None if it is blank."""
    if not (text := form.get(field.name, "").strip()):
        if field.required:
            raise FieldError(field, f"{field.label} is missing.")
        return None
    with marking(field):
        return (reader or _READERS.get(field.kind, str))(text)


def read_all(form: Form, offered: Iterable[Field]) -> dict[str, Any]:
    found = {field.option: read(form, field) for field in offered}
    if "formula" in found:
        if (formula := found.pop("formula")) and found["model"]:
            raise FieldError(fields.MODEL[0], "Choose a model or type a formula, but not both.")
        found["model"] = formula or found["model"]
    if "reference_std" in found:
        found["reference_std"] = found["reference_std"] or 0.0
    return found


def with_side(amount: str, form: Form, side: Field) -> str:
    """A number with no unit could be of the input or of the reading, so the user must say."""
    terms = re.split(r"(?<=\S)\s+\+\s+", amount)
    bare = [bool(re.fullmatch(_BARE_NUMBER, term, re.I)) for term in terms]
    if any(bare) and not form.get(side.name):
        advice = "Choose the input unit or the reading unit."
        raise FieldError(side, f"{terms[bare.index(True)]} has no unit. {advice}")
    return " + ".join(
        f"{term} {form[side.name]}" if is_bare else term
        for term, is_bare in zip(terms, bare, strict=True)
    )


def run_options(form: Form) -> dict[str, Any]:
    """As `new` takes them. The prior is the name of its file."""
    found = read_all(form, fields.RUN)
    del found["goal_side"]
    conditions = _conditions(found)
    found |= {
        "range": (found.pop("low"), found.pop("high")),
        "goal": with_side(found["goal"], form, fields.GOAL[1]),
        "condition": conditions + [DIRECTION] * bool(found.pop("both_ways")),
        "log": bool(found["log"]),
    }
    blanks = {"x_name": "input", "y_name": "reading", "x_unit": "", "y_unit": "", "include": ""}
    found |= {name: found[name] or blank for name, blank in blanks.items()}
    found |= {name: found[name] or [] for name in ("settle", "travel")}
    return _without_defaults(found)


def axes_run_options(form: Form) -> dict[str, Any]:
    """As `new` takes them for several axes."""
    found = read_all(form, fields.AXES_RUN)
    found["condition"], found["load"] = _conditions(found), found["load"] or ()
    return _without_defaults(found | {name: found[name] or "" for name in ("x_unit", "y_unit")})


def _conditions(found: dict[str, Any]) -> list[str]:
    """Takes the two fields of conditions out of `found`."""
    observed = [name.strip() for name in re.split("[,;]", found.pop("observed") or "")]
    return [*(found.pop("set") or ()), *filter(None, observed)]


def _without_defaults(found: dict[str, Any]) -> dict[str, Any]:
    own_default = ("batch", "max_iterations", "seed", "rules")
    return {n: value for n, value in found.items() if value is not None or n not in own_default}


def changed_options(form: Form, shown: Form) -> dict[str, Any]:
    """Only what the user changed, since Python can set what no field can hold."""
    now, before = run_options(form), run_options(shown)
    changed = {name for name in now if now[name] != before.get(name)}
    for together in ({*_TIMES}, {"model", "nominal"}):
        changed |= together if changed & together else set()
    changed |= {"x_name", "y_name", "x_unit", "y_unit"}
    return {name: now[name] for name in changed}


def settings_of(run: Run) -> Typed:
    """A run's settings as they would be typed."""
    session, stored = run.session, run.settings
    conditions, model = stored.get("conditions") or {}, stored["model"] or ""
    moves = {"": run.timing.input, **run.timing.conditions} if run.timing else {}
    goal = re.sub(rf"^({_BARE_NUMBER}) (input|reading)$", r"\1", str(stored["goal"]))
    nominal = ""
    if isinstance(model, str) and (parts := re.fullmatch(r"(poly:\s*\d+) from (.+)", model)):
        model, nominal = parts.groups()
    is_formula = isinstance(model, str) and model not in dict(fields.MODEL[0].options)
    found = {field.name: _text(stored.get(field.name)) for field in fields.RUN}
    found |= dict(zip(("low", "high"), map(_text, session.range), strict=True))
    found |= dict(zip(("x_name", "y_name", "x_unit", "y_unit"), run.names + run.units, strict=True))
    for part in ("settle", "travel"):
        waits = ((name, getattr(move, part)) for name, move in moves.items())
        found[part] = "; ".join(f"{n}={_time(s)}".removeprefix("=") for n, s in waits if s)
    side = "input" if session.goal.of_input else "reading"
    return found | {
        "goal": goal,
        "goal_side": side if re.fullmatch(_BARE_NUMBER, goal, re.I) else "",
        "model": "" if is_formula else model if isinstance(model, str) else _STORED,
        "formula": model if is_formula else "",
        "nominal": nominal,
        "prior": _STORED if stored.get("prior") else "",
        "read_time": _time(run.timing.read) if run.timing else "",
        "observed": ", ".join(n for n, span in conditions.items() if not span and n != DIRECTION),
        "set": "; ".join(f"{n}={_text(s[0])}, {_text(s[1])}" for n, s in conditions.items() if s),
        "both_ways": _text(DIRECTION in conditions),
        "rules": stored.get("rules", "default"),
    }


def _text(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(
            f"{name}={':'.join(map(_text, its)) if isinstance(its, list) else _text(its)}"
            for name, its in value.items()
        )
    if isinstance(value, list):
        return "; ".join(map(_text, value))
    if value is None or isinstance(value, bool):
        return "on" if value else ""
    return value if isinstance(value, str) else quantity(value, digits=15)


def _time(seconds: float) -> str:
    return f"{_text(seconds)} s" if seconds % 60 else f"{_text(seconds / 60)} min"


def measurement_fields(run: Run, prefix: str = "") -> dict[str, Field]:
    """By argument or condition. A std is asked for where the run's measurements state one."""
    first = next(iter(run.ledger.fitted.values()), None)
    x_label = heading(run.names[0] if prefix else "Actual input", run.units[0])
    found = [
        ("y", heading(run.names[1], run.units[1]), "^y |^The reading"),
        ("x", x_label, r"^x |\binput\b"),
        *_condition_fields(run.ledger.conditions),
    ]
    stds = {"y_std": "Reading uncertainty (k = 1)", "x_std": "Input uncertainty (k = 1)"}
    found += [(n, label, n) for n, label in stds.items() if getattr(first, n, None) is not None]
    return {n: Field(prefix + n, label, called=called, required=True) for n, label, called in found}


def _condition_fields(names: Iterable[str]) -> list[tuple[str, str, str]]:
    return [(f"condition-{n}", name, f"^{re.escape(name)}") for n, name in enumerate(names)]


def axes_measurement_fields(run: AxesRun) -> dict[str, Field]:
    session = run.session
    x_label = heading(f"Actual {', '.join(session.input_names)}", session.units[0])
    found = [
        ("y", heading("Reading", session.units[1]), "^(A|The) reading"),
        *[("x", x_label, "^x ")] * (not session.magnitude),
        *_condition_fields(session.conditions),
    ]
    return {n: Field(n, label, called=called, required=True) for n, label, called in found}


def axes_measurement(form: Form, run: AxesRun) -> dict[str, Any]:
    """For `AxesRun.add_measurement`."""
    session, offered = run.session, axes_measurement_fields(run)

    def inputs(text: str) -> tuple[float, ...]:
        if len(found := typed.parse_vector(text, count := len(session.range))) != count:
            raise InputError(f"Give {count} numbers, with spaces between them.")
        return tuple(found)

    def reading(text: str) -> tuple[float, ...]:
        return tuple(typed.parse_vector(text, session.reading_count[0]))

    return {
        "y": read(form, offered["y"], reading),
        "x": read(form, offered["x"], inputs) if "x" in offered else None,
        "conditions": {
            name: read(form, offered[f"condition-{place}"], number)
            for place, name in enumerate(session.conditions)
        },
    }


def measurement(form: Form, run: Run, prefix: str = "") -> dict[str, Any]:
    """For `Run.add_measurement` and `Run.amend`."""
    taken, offered = run.ledger.fitted.values(), measurement_fields(run, prefix)
    others = {"x": [*run.ledger.range, *(m.x for m in taken)], "y": [m.y for m in taken]}
    conditions = {
        name: read(form, offered.pop(f"condition-{place}"), condition)
        for place, name in enumerate(run.ledger.conditions)
    }

    def value(name: str) -> float:
        return read(form, offered[name], lambda text: number(text, others.get(name, ())))

    return {name: value(name) for name in offered} | {"conditions": conditions}


def condition(text: str) -> float:
    return float(direction_of(text)) or number(text)


def level(name: str, value: float) -> str:
    if name == DIRECTION:
        return "rising" if value > 0 else "falling"
    return quantity(value, digits=15)


def as_typed(names: Iterable[str], conditions: Mapping[str, float], **values: Any) -> Typed:
    """For the fields of a measurement, in a run whose conditions have these `names`."""
    return {name: _text(value) for name, value in values.items()} | {
        f"condition-{place}": level(name, conditions[name])
        for place, name in enumerate(names)
        if name in conditions
    }

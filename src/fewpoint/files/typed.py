"""Settings as people type them, on the command line or the page. It loads quickly."""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fewpoint.errors import InputError
from fewpoint.words import parse_duration, parse_number

if TYPE_CHECKING:
    from fewpoint.files.tables.selection import Selection
    from fewpoint.loop.single.timing import Timing


def parse_list(text: str) -> list[float]:
    return [parse_number(part) for part in re.split(r"[,;\s]+", text.strip()) if part]


def parse_vector(text: str, fewest: int) -> list[float]:
    """A comma inside a word parts two numbers only where it cannot be a decimal comma."""
    words = [w.strip(",") for w in re.findall(r"[^\s;()\[\]]+", text) if w != ","]
    if len(words) == 1 or (len(words) < fewest and "." in text):
        words = ",".join(words).split(",")
    return [parse_number(word) for word in words]


def parse_pairs(pairs: Iterable[str]) -> dict[str, str]:
    """NAME=VALUE options. A name alone has an empty value."""
    return {name.strip(): value.strip() for name, _, value in (p.partition("=") for p in pairs)}


def parse_named(
    texts: Iterable[str], parse: Callable[[str], Any], shape: str
) -> dict[str, Any] | None:
    """From texts such as "a=1, b=2". `shape` shows how to write one, should a value be missing."""
    found = parse_pairs(pair for text in texts for pair in re.split(r"[,;](?=\s*\w+\s*=)", text))
    if blank := [name for name, value in found.items() if not value]:
        raise InputError(f"{blank[0]} lacks a value. Write {shape}.")
    return {name: parse(value) for name, value in found.items()} or None


def parse_bounds(text: str) -> tuple[float | None, ...]:
    if len(ends := text.split(":")) != 2:
        raise InputError(f"Write a bound as LOW:HIGH, LOW: or :HIGH, and not as {text}.")
    return tuple(parse_number(end) if end.strip() else None for end in ends)


def parse_among(text: str, others: Iterable[float]) -> float:
    """A number, where others of its kind may settle whether 2,012 is 2.012 or 2012."""
    if not re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
        return parse_number(text)
    small, large = text.replace(",", "."), text.replace(",", "")
    size, sizes = abs(float(small)), [abs(other) for other in others]
    if any(other % 1 for other in sizes) and size / 10 < max(sizes) < 30 * size:
        return float(small)
    if sizes and min(sizes) > 100 * size:
        return float(large)
    raise InputError(f"{text} could be {small} or {large}. Type the one that you mean.")


def parse_reading(text: str, unit: str, others: Iterable[float] | None = None) -> float:
    """In `unit`, to which one that is written with it is converted."""
    from fewpoint.units import require_conversion

    found = re.fullmatch(r"([-+−]?[\d.,]++(?:[eE][-+]?\d+)?+)\s*([^\W\d_]\S*|[°%]\S*)", text)
    bare, written = found.groups() if found and unit else (text, "")
    value = parse_number(bare) if others is None else parse_among(bare, others)
    return float(require_conversion(written, unit, "the calibration is")(value))


def parse_numbers(text: str) -> range:
    """Of measurements: one such as 4, or several such as 41-48."""
    found = re.fullmatch(r"(-?\d{1,18})(?:-(\d{1,18}))?", text)
    if not found or not (numbers := range(int(found[1]), int(found[2] or found[1]) + 1)):
        raise InputError(f"{text!r} is not a measurement's number. Write 4, or 41-48 for several.")
    return numbers


def run_arguments(given: dict[str, Any], timing: "Timing | None" = None) -> dict[str, Any]:
    """Options of `new` as arguments of `Run.create`. Any may be absent but names and units.

    Times that are absent stay as in `timing`.
    """
    from fewpoint.amounts import in_own_units
    from fewpoint.files.results import load_prior
    from fewpoint.fit.choice import with_nominal

    found = dict(given)
    learned = load_prior(found["prior"]) if found.get("prior") else None
    x_unit, y_unit = learned.measured_in if learned else ("", "")
    found["names"] = found.pop("x_name"), found.pop("y_name")
    found["units"] = found.pop("x_unit") or x_unit, found.pop("y_unit") or y_unit
    found = in_own_units(found, found["units"])[0]
    if "nominal" in found:
        found["model"] = with_nominal(found.get("model"), found.pop("nominal"))
    if "prior" in found:
        found["prior"] = learned
    for name in ("settings", "include"):
        if found.get(name) is not None:
            found[name] = parse_list(found[name])
    if "condition" in found:
        found["conditions"] = _conditions(found.pop("condition"))
    if times := {
        name: found.pop(name) for name in ("settle", "travel", "read_time") if name in found
    }:
        found["timing"] = _timing(times, timing)
    return found


def axes_run_arguments(given: dict[str, Any]) -> dict[str, Any]:
    """Options of `new` as arguments of `AxesRun.create`."""
    found = dict(given)
    loads = {name: parse_vector(span, 2) for name, span in parse_pairs(found.pop("load")).items()}
    if any(len(ends) != 2 for ends in loads.values()):
        raise InputError("Give each input its range, as in --load Fx=-200,200.")
    found["units"] = found.pop("x_unit"), found.pop("y_unit")
    found["conditions"] = _conditions(found.pop("condition"))
    return found | {"range": list(loads.values()) or None, "input_names": list(loads)}


def fit_arguments(given: dict[str, Any], chosen: "Selection") -> tuple[dict[str, Any], list[str]]:
    """Options of `fit` as arguments of `fit_table`, and a sentence for each converted amount."""
    from fewpoint.amounts import in_own_units
    from fewpoint.files.results import load_prior
    from fewpoint.fit.choice import with_nominal
    from fewpoint.units import names_a_difference

    if given["nominal"] and names_a_difference(chosen.y.name):
        raise InputError(
            f"--nominal is subtracted from the readings, but {chosen.y} seems to be a deviation "
            "already. Fit it without, and give --nominal to `fewpoint certificate`."
        )
    units = given["x_unit"] or chosen.x.unit, given["y_unit"] or chosen.y.unit
    found, said = in_own_units(given, units)
    found["model"] = with_nominal(found["model"], found.pop("nominal"))
    found["prior"] = load_prior(found["prior"]) if found["prior"] else None
    return found, said


def _conditions(pairs: Iterable[str]) -> dict[str, list[float] | None]:
    return {name: parse_vector(span, 2) or None for name, span in parse_pairs(pairs).items()}


def _timing(times: dict[Any, Any], before: "Timing | None") -> "Timing | None":
    from fewpoint.loop.single.timing import Move, Timing

    moves = {"": before.input, **before.conditions} if before else {}
    for part in {"settle", "travel"} & set(times):
        if not times[part]:
            moves = {name: replace(move, **{part: 0}) for name, move in moves.items()}
        for name, _, text in (pair.rpartition("=") for pair in times[part]):
            moves[name.strip()] = replace(
                moves.get(name.strip(), Move()), **{part: parse_duration(text)}
            )
    read = (
        before.read
        if before and "read_time" not in times
        else parse_duration(times.get("read_time") or "1")
    )
    if not times.get("read_time") and all(move == Move() for move in moves.values()):
        return None
    return Timing(read, moves.pop("", Move()), moves)

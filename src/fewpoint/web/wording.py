"""The library's messages in the page's words, each with the field that it is about."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager

from fewpoint.errors import InputError
from fewpoint.web import fields
from fewpoint.web.fields import Field

_LABELS = {
    field.option: field.label
    for field in (
        *fields.unfolded((), fields.CERTIFICATE_FOLDS),
        *fields.unfolded((*fields.TABLE, *fields.AXES, fields.SHEET), fields.TABLE_FOLDS),
        *fields.AXES_RUN,
        *fields.RUN,
        *fields.USE_FOLD,
        fields.THAW,
    )
} | {"range": "Lowest input” and “Highest input", "history": "Earlier calibration 1"}
_BUTTONS = {"amend": "Amend", "keep": "Keep in the fit", "restore": "Restore"}
# What a message advises for a terminal, and what does the same here.
_CONTROLS: dict[str, str | Callable[[re.Match[str]], str]] = {
    r"fit again with that period \(--period (\S+),[^()]*\)": r"set --period to \1",
    r": --at \S+=VALUE": "",
    r" \([^()]* in Python\)|, or \S+ in Python|, by name or number": "",
    r"--decimal , or --decimal \.": "--decimal",
    r"Add --thaw": "Tick --thaw",
    r"(--[a-z]+) (A,B,C|COLUMN|STRENGTH)": r"\1",
    r"`fewpoint (amend|keep|restore) RUN[^`]*`": lambda m: f"“{_BUTTONS[m[1]]}” on its row",
    r"`fewpoint change RUN ([^`]*)`": lambda m: f"{_settings_in(m[1])} under Settings",
    r"Start one with `fewpoint new`": "Start one on the first page",
    r"For a longer table, use `fewpoint export`": "For more, download the lookup table",
    r"give --nominal to `fewpoint certificate`": "give “Nominal curve” for the certificate",
    r"Make one with `fewpoint fit[^`]*`": "To use a table here, first drop it on the first page",
    r"Learn a prior from several with `fewpoint prior`": "Choose a prior",
    r"Give either a range for each input, or the field's magnitude": "Give --magnitude or --load",
    r"Give the inputs, or the strength of the field as magnitude": "Give --magnitude or --inputs",
    r"the field's strength as magnitude": "--magnitude",
    r"\bopening points": "first points",
    r"Check it, and that the input comes before the reading": "Check what you typed",
    r"\bverify again": "start check points again",
    r"For a sensor with several axes, use --axes": "For several axes, change “Sensor”",
    r"Average more readings\.": "Start a new run with a wider goal, or with averaged readings.",
    r"^Weights and ": "--weights and ",
    r"`([a-z_]+)`": lambda m: f"--{m[1].replace('_', '-')}",
}


class FieldError(InputError):
    """Bad input, and the name of the field that holds it."""

    def __init__(self, field: Field, message: str, form: Iterable[Field] = ()) -> None:
        message = for_page(message, [*form, field])
        is_named = field.label in message or message.startswith(f"The {field.label.lower()} ")
        super().__init__(message if is_named else f"{field.label}: {message}")
        self.field = field.name


@contextmanager
def marking(field: Field) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise FieldError(field, str(error)) from None


@contextmanager
def marking_one_of(offered: Iterable[Field], typed: Mapping[str, str]) -> Iterator[None]:
    """Lay a refusal to the field that it names first, or else to one whose text it quotes."""
    try:
        yield
    except FieldError:
        raise
    except InputError as error:
        message, offered = str(error), list(offered)
        named = [
            (_is_aside(found, typed.get(field.name)), found.start(), place)
            for place, field in enumerate(offered)
            if (found := re.search(_mention(field), message, re.I))
        ]
        named += [
            (False, len(message), place)
            for place, field in enumerate(offered)
            if (text := typed.get(field.name, "").strip()) and repr(text) in message
        ]
        if not named:
            raise
        raise FieldError(offered[min(named)[2]], message, offered) from None


def _is_aside(mention: re.Match[str], typed: str | None) -> bool:
    """A blank field is seldom at fault, unless the message opens with it or asks for it."""
    return not (typed or mention.start() == 0 or mention[0].startswith("--"))


def _mention(field: Field) -> str:
    name = field.option
    ways = [field.called, rf"--{name.replace('_', '-')}(?![\w-])", rf"\b{name}\b" * ("_" in name)]
    return "|".join(filter(None, ways))


def for_page(text: str, nearest: Iterable[Field] = ()) -> str:
    """Where two forms share a name, the labels of the `nearest` fields are used."""
    labels = _LABELS | {field.option: field.label for field in nearest}

    def label(found: re.Match[str]) -> str:
        name = found[0].removeprefix("--").replace("-", "_")
        return f"“{labels[name]}”" if name in labels else found[0]

    for command, control in _CONTROLS.items():
        text = re.sub(command, control, text)
    listed = "|" + fields.LISTED.format("[a-z]+") if "still needs: " in text else ""
    return re.sub(r"--[a-z][a-z-]*|\b[a-z]+_[a-z]+\b" + listed, label, text)


def away_from_table(text: str) -> str:
    """For a run or a saved calibration, whose page lacks some of a table's fields."""
    way = "download the measurements, drop that file on the first page, and set “Reading period”"
    text = text.replace("set “Reading period”", way)
    return re.sub(r"“(Reading|Input) uncertainty column[^”]*”", "the stated uncertainties", text)


def _settings_in(options: str) -> str:
    found = re.findall(r"(--[a-z-]+)(?:=([-\d]\S*))?", options)
    return " and ".join(option + f" ({value})" * bool(value) for option, value in found)

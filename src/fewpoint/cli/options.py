"""Parsing that several commands share."""

from collections.abc import Callable, Collection
from functools import reduce
from typing import TYPE_CHECKING, Any

import click

from fewpoint.errors import InputError
from fewpoint.files.typed import parse_bounds, parse_named
from fewpoint.files.typed import parse_list as parse_list
from fewpoint.files.typed import parse_pairs as parse_pairs
from fewpoint.words import parse_condition
from fewpoint.words import parse_number as parse_number

if TYPE_CHECKING:
    from fewpoint.files.results.records import Record
    from fewpoint.files.tables.selection import Selection
    from fewpoint.files.tables.table import Table

Decorator = Callable[[Any], Any]

# Lets -40 be a number rather than an option.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def parse_conditions(pairs: tuple[str, ...]) -> dict[str, float]:
    found = parse_pairs(pairs)
    if blank := [name for name, value in found.items() if not value]:
        raise InputError(f"Give {blank[0]} a value, as in --at {blank[0]}=25.")
    return {name: parse_condition(value) for name, value in found.items()}


class _Number(click.ParamType):  # type: ignore[type-arg,unused-ignore]
    name = "number"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        try:
            return parse_number(str(value))
        except InputError as error:
            if not isinstance(param, click.Option):
                raise
            raise InputError(f"{param.opts[0]} takes a number, with no unit. {error}") from None


NUMBER = _Number()


def together(*options: Decorator) -> Decorator:
    return lambda command: reduce(lambda done, option: option(done), reversed(options), command)


def column(name: str, help: str) -> Decorator:
    """Left to itself, click would keep the last of a repeated option, and drop the rest unseen."""

    def given(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> Any:
        if len(values) > 1 and name != "--y":
            raise InputError(f"{name} is given {len(values)} times, but takes one column.")
        return values if len(values) > 1 else next(iter(values), None)

    return click.option(name, metavar="COLUMN", multiple=True, callback=given, help=help)


as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object instead.")
model = click.option(
    "--model",
    help='poly:N; a formula such as "a*exp(b*x)"; steinhart-hart, beta, callendar-van-dusen, 4pl, '
    "5pl, power, kings-law, proportional; or hall, thermistor, rtd, gas, capacitive, encoder.",
)


def _by_name(name: str, metavar: str, parse: Callable[[str], Any], help: str) -> Decorator:
    def given(_: click.Context, __: click.Parameter, pairs: tuple[str, ...]) -> Any:
        return parse_named(pairs, parse, f"{name} {metavar}")

    return click.option(name, metavar=metavar, multiple=True, callback=given, help=help)


of_model = together(
    _by_name("--start", "NAME=VALUE", parse_number, "The start value of a formula's parameter."),
    _by_name(
        "--bounds", "NAME=LOW:HIGH", parse_bounds, "A parameter's limits. Either may be left out."
    ),
    _by_name("--fixed", "NAME=VALUE", parse_number, "A parameter whose value is known."),
    click.option("--weights", help="1/x, 1/x^2, 1/y or 1/y^2, for poly:N or a formula."),
)
run = click.argument("path", metavar="RUN")
calibration = click.argument("calibration", metavar="CAL.json")
history = click.option(
    "--history",
    multiple=True,
    metavar="DATE=CAL.json",
    help="An earlier calibration. May be repeated.",
)
periods = together(
    click.option("--period", type=NUMBER, help="The readings wrap after this, such as 360."),
    click.option("--x-period", type=NUMBER, help="The inputs wrap after this."),
)
stds = together(
    click.option("--y-std", type=NUMBER, help="The reading's standard uncertainty."),
    click.option("--x-std", type=NUMBER, help="The input's standard uncertainty."),
)
settable = together(
    click.option("--settings", metavar="A,B,...", help="The only inputs that can be set."),
    click.option("--include", metavar="A,B,...", default="", help="Inputs that must be measured."),
)
precision = together(
    click.option(
        "--float", "precision", flag_value="float", help="Use float, even if it adds a large error."
    ),
    click.option(
        "--double", "precision", flag_value="double", help="Use double, even if float would do."
    ),
)
rules = click.option("--rules", default="default", help="'textbook' runs the published loop.")
prior = click.option("--prior", metavar="FILE", help="A product prior, from `fewpoint prior`.")


def _amount(name: str, help: str, absent: float | None = None, bare: bool = False) -> Decorator:
    """As text for `amounts.in_own_units`, or else one `bare` number. No repeat is dropped."""

    def given(_: click.Context, __: click.Parameter, values: tuple[Any, ...]) -> Any:
        if bare and len(values) > 1:
            raise InputError(f"{name} is given {len(values)} times, but takes one number here.")
        return absent if not values else values[0] if bare else "; ".join(values)

    kind, metavar = (NUMBER, "NUMBER") if bare else (str, "AMOUNT")
    return click.option(name, type=kind, metavar=metavar, multiple=True, callback=given, help=help)


reference = _amount(
    "--reference-std", "The reference's standard uncertainty, in the input's unit.", 0.0, bare=True
)
resolution = _amount(
    "--resolution",
    "The step of the readings, in their unit. By default their digits show it.",
    bare=True,
)
amounts = together(
    _amount("--resolution", "The step of the readings. By default their digits show it."),
    _amount("--x-resolution", "The step of the inputs, if rounded."),
    _amount(
        "--reference-std",
        "The reference's standard uncertainty, as 0.01 or '10 g'. Several add in quadrature.",
        0.0,
    ),
)
nominal = click.option(
    "--nominal",
    metavar="CURVE",
    help="Fit the deviation from Pt100, 'type K', '4 to 20 mA for 0 to 10 bar' or a formula in x.",
)
at = click.option("--at", multiple=True, metavar="NAME=VALUE", help="The value of a condition.")
results = together(
    click.option("-o", "--output", metavar="CAL.json", help="Save the calibration."),
    click.option("--plot", metavar="FILE.png", help="Draw the calibration."),
)
table = together(
    column("--x", "The input's column, by name or number from 1."),
    column("--y", "The reading's column. Repeat it for several columns of readings."),
    click.option("--sheet", help="The sheet of a workbook, by name or number from 1."),
    click.option(
        "--decimal",
        type=click.Choice([".", ","]),
        help="The decimal mark. Needed only for numbers like 1,234.",
    ),
)
condition_columns = together(
    click.option(
        "--condition",
        multiple=True,
        metavar="[NAME=]COLUMN",
        help="A further input, such as temperature. May be repeated.",
    ),
    column("--direction", "The direction of the input: up or down, or 1 or -1."),
    column("--time", "When each row was taken."),
)
std_columns = together(
    column("--y-std", "Each reading's standard uncertainty."),
    column("--x-std", "Each input's standard uncertainty."),
)


def _columns(name: str, help: str) -> Decorator:
    def given(_: click.Context, __: click.Parameter, lists: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(part.strip() for text in lists for part in text.split(","))

    return click.option(name, metavar="A,B,C", multiple=True, callback=given, help=help)


axes = _columns("--axes", "The columns of a sensor with several axes.")
magnitude = click.option(
    "--magnitude", type=NUMBER, help="The strength of the field in which the sensor is turned."
)
inputs = _columns("--inputs", "The columns of the inputs that were applied to several axes.")
known_axes = together(
    inputs,
    column("--faces", "Which axis pointed up, such as +x or -z. It needs --magnitude."),
    magnitude,
)
OF_AXES = ("axes", "inputs", "faces", "magnitude", "dip", "load")


def stated() -> set[str]:
    """The parameters of the running command that the user gave."""
    context, default = click.get_current_context(), click.core.ParameterSource.DEFAULT
    return {name for name in context.params if context.get_parameter_source(name) is not default}


def only(*names: str) -> dict[str, Any]:
    """The running command's parameters, if none was given but these, which several axes take."""
    if others := sorted(stated() - set(names)):
        raise InputError(f"--{others[0].replace('_', '-')} does not apply to several axes.")
    return dict(click.get_current_context().params)


def for_one_axis(given: dict[str, Any]) -> dict[str, Any]:
    """Without the options of several axes, none of which may have been given."""
    if others := sorted(stated() & set(OF_AXES)):
        raise InputError(f"--{others[0]} is for several axes, and this calibration has one.")
    return {name: value for name, value in given.items() if name not in OF_AXES}


def _read(
    file: str, sheet: str | None, decimal: str | None, condition: tuple[str, ...] = (), **roles: Any
) -> tuple["Table", dict[str, Any]]:
    """The table, and the column that the options name for each role. x and y may have none."""
    from fewpoint.files.tables.table import read_table

    found = read_table(file, sheet, decimal)
    given = {role: c for role, c in roles.items() if c is not None or role in ("x", "y")}
    for name, choice in parse_pairs(condition).items():
        given[name if choice else found.find(name).name] = choice or name
    return found, given


def select(file: str, outer_by_default: bool = False, **columns: Any) -> "Selection":
    found, given = _read(file, **columns)
    if outer_by_default and len(found.columns) > 2 and given["x"] is given["y"] is None:
        given |= {"x": found.columns[0].number, "y": found.columns[-1].number}
    return found.pick(**given)


def select_for(record: "Record", held: Collection[str], file: str, **columns: Any) -> "Selection":
    """In a calibration's units, and with its own columns. `held` are conditions that need none."""
    from fewpoint.files.tables.matching import pick_for

    return pick_for(record, *_read(file, **columns), held)

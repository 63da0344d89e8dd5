"""The command line. It parses and shows; a command loads what it needs when it runs."""

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

import click

from fewpoint.errors import InputError, MissingExtraError

# Or the last collection would walk through all of SciPy, which delays the end of every command.
atexit.register(gc.freeze)

# By job: each command, and the module that holds it.
_JOBS = {
    "Try it": {"demo": "demo", "compare": "demo", "serve": "serve"},
    "Fit a table": {"fit": "fit", "assay": "assay"},
    "Measure at the bench": {
        "new": "runs",
        "run": "drive",
        "plan": "fleet",
        "next": "runs",
        "add": "runs",
        "import": "runs",
        "verify": "runs",
        "show": "runs",
    },
    "Correct a run": dict.fromkeys(
        ["undo", "exclude", "keep", "amend", "restore", "change"], "corrections"
    ),
    "Use a calibration": {
        "apply": "use",
        "predict": "use",
        "check": "check",
        "certificate": "certificate",
        "export": "export",
    },
    "A production line": {"prior": "fleet", "fleet": "fleet"},
    "Instruments": {"try": "drive", "mock": "demo"},
    "Research": {"fly": "fly"},
}
_COMMANDS = {name: module for commands in _JOBS.values() for name, module in commands.items()}


class BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        found = vars(import_module(f"fewpoint.cli.{_COMMANDS[cmd_name]}")).values()
        return next(c for c in found if isinstance(c, click.Command) and c.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for job, names in _JOBS.items():
            commands = (self.get_command(ctx, name) for name in names)
            with formatter.section(job):
                formatter.write_dl(
                    [(f"{c.name:<11}", c.get_short_help_str(99)) for c in commands if c]
                )

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (InputError, MissingExtraError) as error:
            raise BadInput(str(error)) from None
        except PermissionError as error:
            raise BadInput(f"{error.filename} cannot be used: {error.strerror}.") from None


@click.group(cls=_Commands)
@click.version_option(package_name="fewpoint")
def main() -> None:
    """Calibrate a sensor in few measurements, and state its uncertainty."""
    # Output redirected on Windows has no Ω, which must not cost the result.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")

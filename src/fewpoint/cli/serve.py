"""The command that serves the operator's page."""

from contextlib import nullcontext
from pathlib import Path

import click

from fewpoint.cli import show
from fewpoint.errors import needs_extra


@click.command()
@click.argument(
    "folder", default=".", type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option("--port", type=click.IntRange(0, 65535), default=8765, show_default=True)
@click.option(
    "--host",
    default="127.0.0.1",
    show_default=True,
    help="The address to listen on.",
)
@click.option(
    "--token",
    envvar="FEWPOINT_TOKEN",
    show_envvar=True,
    help="The token that a browser must give. By default, a random one.",
)
@click.option("--browser/--no-browser", default=True, help="Open the page in a browser.")
def serve(folder: Path, port: int, host: str, token: str | None, browser: bool) -> None:
    """Serve a page for working through the runs in FOLDER."""
    with needs_extra("web"):
        from fewpoint.web.server import listen, opened_in_browser

    server, address = listen(folder, host, port, token)
    show.say(f"Open {address} in a browser. Runs are kept in {folder.resolve()}. Ctrl+C stops.")
    with opened_in_browser(address) if browser else nullcontext():
        server.run()

"""The addresses of the operator's page. It parses and shows."""

import os
from pathlib import Path

from flask import Flask, g, render_template
from jinja2 import pass_context
from jinja2.runtime import Context
from werkzeug.exceptions import HTTPException

from fewpoint.errors import InputError, MissingExtraError
from fewpoint.web import downloads, fields, forms, wording
from fewpoint.web.file_page import FilePage
from fewpoint.web.folder import Folder
from fewpoint.web.guards import MAX_UPLOAD_BYTES, protect
from fewpoint.web.home_page import HomePage
from fewpoint.web.pages import Page
from fewpoint.web.run_page import RunPage
from fewpoint.words import counted, duration, quantity

_TOO_LARGE = (
    f"Too large: this page takes up to {MAX_UPLOAD_BYTES // 10**6} MB at once. "
    "Drop fewer files, or a file with fewer rows."
)


def create_app(path: Path, token: str | None = None) -> Flask:
    """With a token, a browser must present it. Without, only loopback names are answered."""
    app, folder = Flask(__name__), Folder(path)
    protect(app, token)
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True}
    app.jinja_env.globals.update(
        counted=counted,
        duration=duration,
        quantity=quantity,
        level=forms.level,
        fields=fields,
        downloads=downloads,
        most_bytes=MAX_UPLOAD_BYTES,
        too_large=_TOO_LARGE,
    )
    app.add_url_rule("/", "home", HomePage(folder), methods=["GET", "POST"])
    app.add_url_rule("/run/<name>", "run", RunPage(folder), methods=["GET", "POST"])
    app.add_url_rule("/file/<name>", "file", FilePage(folder), methods=["GET", "POST"])

    @app.template_global()
    def files_of(kind: str) -> list[str]:
        if "kinds" not in g:  # several fields ask, and a folder may be large
            g.kinds = folder.kinds()
        return [name for name, its in g.kinds.items() if its == kind]

    @app.template_filter()
    @pass_context
    def for_page(page: Context, message: object) -> str:
        text = wording.for_page(str(message).replace(f"{folder.path}{os.sep}", ""))
        return text if page.get("is_table") else wording.away_from_table(text)

    @app.errorhandler(InputError)
    @app.errorhandler(MissingExtraError)
    def refuse(problem: Exception) -> Page:
        return render_template("problem.html", problem=problem), 400

    @app.errorhandler(OSError)
    def folder_failed(error: OSError) -> Page:
        return refuse(InputError(f"{error.filename} cannot be used: {error.strerror}."))

    @app.errorhandler(HTTPException)
    def explain(error: HTTPException) -> Page:
        problem = _TOO_LARGE if error.code == 413 else error.description
        return render_template("problem.html", problem=problem), error.code or 500

    return app

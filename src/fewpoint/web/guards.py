"""Who may use the page, and how much they may send."""

import secrets
from io import BytesIO
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from flask import Flask, Request, Response, abort, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue

from fewpoint.errors import InputError

MAX_UPLOAD_BYTES = 20_000_000
_SHORTEST_TOKEN = 12
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; script-src 'self'; "
    "connect-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",  # with no-referrer, a form's Origin would be "null"
    "Cache-Control": "no-store",  # the Back button must not show a point that is done
}


class _InMemoryRequest(Request):
    """A large upload would otherwise be spooled to a file outside the folder."""

    def _get_file_stream(self, *_: Any, **__: Any) -> BytesIO:
        return BytesIO()


def token_for(given: str | None) -> str:
    """Loopback needs one too, since every user of the machine can reach it."""
    if given is None:
        return secrets.token_hex(12)
    if len(given) < _SHORTEST_TOKEN:
        raise InputError(
            f"The token is too easy to guess. Use {_SHORTEST_TOKEN} characters or more."
        )
    return given


def protect(app: Flask, token: str | None) -> None:
    app.request_class = _InMemoryRequest
    app.config["MAX_CONTENT_LENGTH"] = app.config["MAX_FORM_MEMORY_SIZE"] = MAX_UPLOAD_BYTES

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        own = f"http://{request.host}"
        # Another site can point its own name at this machine, but cannot learn the token.
        if not token and not _is_loopback(urlsplit(own).hostname or ""):
            abort(403, "This page answers only to localhost. Open the address that it printed.")
        if request.headers.get("Origin", own) != own:
            abort(403, "This request came from another site, and was ignored.")
        return _demand(token) if token and request.endpoint != "static" else None

    @app.after_request
    def restrict(response: Response) -> Response:
        response.headers.update(_HEADERS)
        if request.endpoint == "static":
            response.headers["Cache-Control"] = "no-cache"  # kept, but checked for a new version
        return response


def _demand(token: str) -> ResponseReturnValue | None:
    cookie = f"fewpoint-{request.environ['SERVER_PORT']}"  # browsers share cookies between ports
    shown = request.args.get("token", request.cookies.get(cookie, ""))
    wanted = url_for(request.endpoint or "home", **request.view_args or {})
    if not secrets.compare_digest(shown.encode(), token.encode()):
        return render_template("token.html", problem=_refusal(), wanted=wanted), 403
    if "token" not in request.args:
        return None
    response = redirect(wanted, 303)
    response.set_cookie(cookie, token, httponly=True, samesite="Lax")
    return response


def _refusal() -> str:
    if request.method == "POST":
        what = (
            f"The reading {y}" if "after" in request.form and (y := request.form.get("y")) else ""
        )
        return (
            f"{what or 'Your entry'} was not recorded, because this browser has lost the token. "
            "Type the token, and then repeat your entry."
        )
    wrong = (
        "That token is wrong. The server makes a new one each time it starts, unless you set one."
    )
    return wrong if "token" in request.args else ""


def _is_loopback(host: str) -> bool:
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"

"""What every page does alike: take a form, and show what was wrong with it."""

from collections.abc import Callable
from typing import Any

from flask import abort, render_template, request
from flask.typing import ResponseReturnValue as Page

from fewpoint.errors import InputError
from fewpoint.files.worksheets import Typed

__all__ = ["Page", "count_in", "handle", "render", "sent"]


def handle(act: Callable[[str], Page | None], show: Callable[[InputError | None], Page]) -> Page:
    """Do what a form asks. Unless that has an answer of its own, show the page."""
    try:
        action = "download" if "file" in request.form else request.form.get("do", "")
        done = act(action) if request.method == "POST" else None
    except InputError as problem:
        return show(problem)
    return done or show(None)


def render(template: str, problem: InputError | None, **shown: Any) -> Page:
    problem = problem or shown.get("use_problem")
    page = render_template(template, problem=problem, **shown)
    return page, 400 if problem and request.method == "POST" else 200


def sent() -> Typed:
    """The form, with the ticked boxes of one name joined by spaces."""
    return {name: " ".join(texts).strip() for name, texts in request.form.lists()}


def count_in(field: str) -> int:
    return count if (count := request.form.get(field, -1, type=int)) >= 0 else abort(400)

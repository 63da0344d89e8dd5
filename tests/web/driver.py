"""A user who has only a keyboard, and a record of the controls that they have seen and used.

Playwright's locators load a large script into every page, which would double the tests' time.
"""

import re
from pathlib import Path

import fewpoint.web
from fewpoint.web import fields

SCRIPT = Path(__file__).with_suffix(".js")
_CONTROL = re.compile(r'<(a|button|summary|input|select|textarea)\b(?![^>]*[" ]hidden[">])')


def with_places(source, name):
    """A template in which each control says where it is written."""

    def place(found):
        line = source.count("\n", 0, found.start()) + 1
        column = found.start() - source.rfind("\n", 0, found.start())
        return f'{found[0]} data-place="{name}:{line}:{column}"'

    return _CONTROL.sub(place, source)


def written_controls():
    """Those of every template, and every field, whether or not a test ever comes to see it."""

    def named(value):
        if isinstance(value, fields.Field):
            return [f"field {value.name}"]
        parts = value.values() if isinstance(value, dict) else value
        return [n for part in parts for n in named(part)] if type(value) in (dict, tuple) else []

    templates = (Path(fewpoint.web.__file__).parent / "templates").iterdir()
    marked = "".join(with_places(path.read_text("utf-8"), path.name) for path in templates)
    public = {
        name: value for name, value in vars(fields).items() if re.fullmatch("[A-Z][A-Z_]*", name)
    }
    return {*re.findall('data-place="([^"]*)', marked), *named(public)}


class User:
    def __init__(self, page, address):
        self.page, self.address = page, address
        self.seen, self.used = set(), set()

    def open(self, path=""):
        self.page.goto(self.address + path)
        self.wait()

    def wait(self):
        self.seen.update(self.page.evaluate("driver.survey()"))

    def text(self, selector="main"):
        return self.page.evaluate("s => document.querySelector(s)?.innerText ?? ''", selector)

    def value(self, name):
        return self.page.evaluate("name => document.getElementsByName(name)[0].value", name)

    @property
    def focus(self):
        return self.page.evaluate("driver.focused()")

    def fill(self, typed, within="body"):
        """By label: text, the start of an option, a file, or True to tick a box or open a fold."""
        for label, text in typed.items():
            control = self._approach(label, text, within)
            if control["reloads"] and control["type"] != "file":
                for key in control["keys"]:
                    (self.page.keyboard.press if key == "Tab" else self.submit)(key)
                continue
            self._press(control["keys"])
            if control["type"] == "file":
                with self.page.expect_file_chooser() as chooser:
                    self.page.keyboard.press("Space")
                chooser.value.set_files(text)
            elif text is True:
                self.page.keyboard.press("Space")
            elif control["type"] != "select-one":
                self.page.keyboard.insert_text(text) if text else self._press(["Delete"])

    def add_file(self, label, name):
        self.fill({f"Add file: {label}": name})
        self.page.wait_for_function("name => driver.chosenBeside() == name", arg=name)

    def press(self, label):
        """A control that stays on the page."""
        self._press([*self._approach(label)["keys"], "Enter"])

    def go(self, label):
        """A control that leads to another page."""
        self._press(self._approach(label)["keys"])
        self.submit()

    def submit(self, key="Enter"):
        with self.page.expect_navigation():
            self.page.keyboard.press(key)
        self.wait()

    def save(self):
        """Enter in a field of a form that is saved as it changes."""
        self.page.keyboard.press("Enter")
        self.wait()

    def download(self, label):
        with self.page.expect_download() as arrived:
            self.press(label)
            self.wait()
            assert not (problem := self.text("#problem")), problem
        return arrived.value.path().read_bytes()

    def _approach(self, label, text="", within="body"):
        control = self.page.evaluate("a => driver.approach(...a)", [label, str(text), within])
        self.used.update(control["identities"])
        return control

    def _press(self, keys):
        for key in keys:
            self.page.keyboard.press(key)

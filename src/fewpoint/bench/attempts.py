"""Tries again what fails at the bench, a bounded number of times."""

import logging
import sys
from collections.abc import Callable, Iterable
from typing import TypeVar

from fewpoint import checks
from fewpoint.bench.runner import StoppedError
from fewpoint.errors import InputError
from fewpoint.files.runs.journal import StoredRun
from fewpoint.words import counted

T = TypeVar("T")
Action = Callable[[], object]

_log = logging.getLogger("fewpoint")


class Attempts:
    def __init__(self, loop: object, retries: int) -> None:
        self._loop, self._tries = loop, 1 + checks.whole(retries, "retries", least=0)

    def __call__(self, what: str, action: Callable[[], T]) -> T:
        """Each failure is logged, and noted in a stored run."""
        for _ in range(self._tries):
            try:
                return action()
            except StoppedError:
                raise
            except Exception as error:  # a user's function may fail in any way
                cause, reason = error, f"{what} failed: {_said(error)}."
            _log.warning(reason)
            if isinstance(self._loop, StoredRun):
                self._loop.note_failure(reason)
        raise StoppedError(f"{reason} Gave up after {counted(self._tries, 'attempt')}.") from cause

    def make_safe(self, actions: Iterable[tuple[str, Action]]) -> None:
        """Each action is tried whatever became of the others, and without touching the disk."""
        faults = []
        for what, action in actions:
            for _ in range(max(self._tries, 2)):
                try:
                    action()
                    break
                except Exception as error:
                    fault = f"{what} failed: {_said(error)}."
            else:
                faults.append(fault)
        if faults:
            raise StoppedError(
                f"{sys.exception() or ''} THE BENCH MAY NOT BE SAFE: {' '.join(faults)} "
                "Make it safe by hand.".lstrip()
            )


def _said(error: Exception) -> str:
    """The fault itself, without advice that is meant for someone who typed the value."""
    text = str(error).removesuffix(" Correct it or leave it out.").rstrip(".")
    return text if isinstance(error, InputError) else f"{type(error).__name__}: {text}"

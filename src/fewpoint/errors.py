"""The errors that users are meant to read."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Bad input. The message says what is wrong, where, and what to do."""


class MissingFunctionError(InputError):
    """A stored result names a function of the user's, which was not supplied."""


class MissingExtraError(ImportError):
    """An optional dependency is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import inside the block into the command that mends it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {error.name}, which is not installed. "
            f'In the Fewpoint folder, run: pip install ".[{extra}]"'
        ) from error


@contextmanager
def blaming(place: str) -> Iterator[None]:
    """Say where the bad input is, before what is wrong with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{place} {error}") from None

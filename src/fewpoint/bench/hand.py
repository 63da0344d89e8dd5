"""A person who sets the input or a condition when asked."""

from collections.abc import Callable
from dataclasses import dataclass

from fewpoint.bench.replies import parse_reply
from fewpoint.bench.runner import StoppedError
from fewpoint.checks import Span
from fewpoint.errors import InputError
from fewpoint.files.runs.run import FARTHEST_MISS
from fewpoint.words import quantity

Ask = Callable[[str], str]


@dataclass
class Hand:
    """Without a reference, `value` is what they typed, or else what they were asked for."""

    ask: Ask
    name: str
    unit: str
    span: Span
    has_reference: bool
    value: float = float("nan")

    def set(self, value: float) -> None:
        offer = "" if self.has_reference else ", or type the value that you set"
        request = f"Set {self.name} to {quantity(value, self.unit, 10)} and press Enter{offer}"
        fault = ""
        while True:
            try:
                answer = self.ask(f"{fault}{request} (q stops): ").strip()
            except EOFError:
                raise StoppedError(f"There is no operator to set {self.name}.") from None
            if answer.lower() in ("q", "quit"):
                raise StoppedError
            try:
                self.value = self._understand(answer) if answer else value
                return
            except InputError as error:
                fault = f"{error} "

    def _understand(self, answer: str) -> float:
        if self.has_reference:
            raise InputError("The reference gives the value.")
        try:
            value = parse_reply(answer, self.unit)
        except InputError:
            raise InputError("Type one number, with a point for decimals.") from None
        low, high = self.span
        if max(low - value, value - high) > FARTHEST_MISS * (high - low):
            raise InputError(f"{value:g} is far outside the range, {low:g} to {high:g}.")
        return value

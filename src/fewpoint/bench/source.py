"""Whatever sets the input or a condition."""

import time
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass

from fewpoint import checks
from fewpoint.bench.runner import StoppedError
from fewpoint.checks import Span
from fewpoint.errors import InputError

_LONGEST_SETTLE = 7 * 24 * 3600


@dataclass(frozen=True)
class Source:
    """Something that sets an input or a condition, such as a bath.

    Args:
        set: Commands a value.
        safe: The value to which it is returned on any exit.
        read: The reference, whose value is recorded in place of the set point.
        settle: The seconds to wait after each move.
        steady: The wait is repeated until the reference moves by no more than this meanwhile.
        patience: The most seconds to go on waiting so.
        limits: A run whose range is not within these is refused.
        by_hand: A person does the setting, so `safe` may be None, and the value that is read may
            lie anywhere.

    Example:
        >>> Source(print, safe=25, settle=600, limits=(0, 100)).settle
        600
    """

    set: Callable[[float], object]
    _: KW_ONLY
    safe: float | None
    read: Callable[[], float] | None = None
    settle: float = 0.0
    steady: float | None = None
    patience: float = 3600.0
    limits: Span | None = None
    by_hand: bool = False

    def __post_init__(self) -> None:
        if self.safe is not None or not self.by_hand:
            checks.number(self.safe, "safe")
        checks.positive(self.patience, "patience")
        if not 0 <= checks.number(self.settle, "settle") <= _LONGEST_SETTLE:
            raise InputError(f"settle is {self.settle:g}. Give seconds, from 0 up to a week.")
        if self.steady is not None:
            checks.positive(self.steady, "steady")
            if not (self.read and self.settle):
                raise InputError(
                    "steady needs a reference to read, and settle, the time between its readings."
                )

    def check_reach(self, name: str, span: Span) -> None:
        if self.limits is None:
            return
        low, high = checks.span(self.limits, "limits")
        reached = span if self.safe is None else (*span, self.safe)
        if outside := [value for value in reached if not low <= value <= high]:
            raise InputError(
                f"The run would set {name} to {outside[0]:g}, but its source's limits are {low:g} "
                f"to {high:g}. Keep the range and the safe value within them."
            )

    def wait(self, look: Callable[[], float]) -> None:
        """`look` reads the reference."""
        if self.steady is None:
            return time.sleep(self.settle)
        deadline, before = time.monotonic() + self.patience, look()
        while True:
            time.sleep(self.settle)
            if (change := abs((now := look()) - before)) <= self.steady:
                return
            if time.monotonic() > deadline:
                raise StoppedError(
                    f"The reference has not settled after {self.patience:g} s: it is at {now:g}, "
                    f"and moved by {change:.3g} in the last {self.settle:g} s. "
                    "Check the source, or raise steady or patience."
                )
            before = now

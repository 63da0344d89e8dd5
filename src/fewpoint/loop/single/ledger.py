"""The measurements of a run and what became of them. It fits nothing, so it loads quickly."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from fewpoint import checks
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.fit.dataset import Dataset
from fewpoint.loop.steps import Iteration
from fewpoint.words import DIRECTION, TIME

# A reference never lands exactly on its set point, but an input this far out is a slip.
_MARGIN = 0.1
MOST_POINTS = 10_000  # to ask for at once: every later step has to work through them


@dataclass(frozen=True)
class Measurement:
    x: float
    y: float
    y_std: float | None = None
    x_std: float | None = None
    conditions: dict[str, float] = field(default_factory=dict)
    excluded: str = ""  # the reason, if it is left out of the fit
    kept: bool = False  # whether the user vouches for it
    outside: bool = False  # whether the range has since been narrowed past it
    was: "Measurement | None" = None  # before it was last amended

    @property
    def left_out(self) -> str:
        """Why it does not count, if it does not."""
        return self.excluded or "outside the range" * self.outside


@dataclass
class Ledger:
    range: Span
    log: bool = False
    conditions: tuple[str, ...] = ()  # that every measurement must state
    has_prior: bool = False
    measurements: list[Measurement] = field(default_factory=list)
    history: list[Iteration] = field(default_factory=list)
    frozen_at: int | None = None  # how many measurements there were when the curve was frozen
    check_points: int = 0
    thaws: int = 0
    # The range in which each measurement was taken, by number. Only a change needs to fill it in.
    taken_in: dict[int, Span] = field(default_factory=dict)
    revision_offset: int = 0

    @classmethod
    def of(cls, settings: Mapping[str, Any]) -> "Ledger":
        """An empty one, from the arguments of a session."""
        log, has_prior = (bool(settings.get(name)) for name in ("log", "prior"))
        conditions = tuple(settings.get("conditions") or ())
        return cls(checks.span(settings["range"]), log, conditions, has_prior)

    @property
    def fitted(self) -> dict[int, Measurement]:
        """By number, from 1."""
        numbered = enumerate(self.measurements[: self.frozen_at], start=1)
        return {number: m for number, m in numbered if not (m.excluded or m.outside)}

    @property
    def checks(self) -> dict[int, Measurement]:
        """Those taken since the curve was frozen, by number."""
        if self.frozen_at is None:
            return {}
        numbered = enumerate(self.measurements[self.frozen_at :], start=self.frozen_at + 1)
        return {number: m for number, m in numbered if not m.left_out}

    @property
    def revision(self) -> int:
        """Rises whenever a measurement for the fit is added, excluded or kept."""
        taken = self.measurements[: self.frozen_at]
        return len(taken) + sum(bool(m.excluded) + m.kept for m in taken) + self.revision_offset

    def copy(self) -> "Ledger":
        return replace(
            self,
            measurements=list(self.measurements),
            history=list(self.history),
            taken_in=dict(self.taken_in),
        )

    def add(
        self,
        x: Any,
        y: Any,
        y_std: Any = None,
        x_std: Any = None,
        conditions: Mapping[str, Any] | None = None,
    ) -> Measurement:
        measurement = self._sound(x, y, y_std, x_std, conditions or {})
        self._require_near(measurement.x, self.range)
        self._require_alike(measurement)
        self.measurements.append(measurement)
        return measurement

    def takes(self, x: float, span: Span | None = None) -> bool:
        """Whether an input is near enough to the range, or to another, to be recorded."""
        low, high = span or self.range
        return max(low - x, x - high) <= _MARGIN * (high - low) and not (self.log and x <= 0)

    def _require_near(self, x: float, span: Span) -> None:
        if not self.takes(x, span):
            raise InputError(
                f"The input {x:g} is well outside the range, {span[0]:g} to {span[1]:g}. "
                "Check it, and that the input comes before the reading."
            )

    def _sound(
        self, x: Any, y: Any, y_std: Any, x_std: Any, conditions: Mapping[str, Any]
    ) -> Measurement:
        return Measurement(
            checks.number(x, "The input"),
            checks.number(y, "The reading"),
            None if y_std is None else checks.positive(y_std, "y_std"),
            None if x_std is None else checks.std(x_std, "x_std"),
            self._checked(conditions),
        )

    def _require_alike(self, new: Measurement, replaced: Measurement | None = None) -> None:
        if self.has_prior and _states_stds(new):
            raise InputError("A prior has its own noise level. Leave out y_std and x_std.")
        other = next((m for m in self.measurements if not m.excluded and m is not replaced), new)
        for name in ("y_std", "x_std"):
            if (getattr(other, name) is None) != (getattr(new, name) is None):
                raise InputError(f"Give {name} with every measurement of a run, or with none.")

    def _checked(self, given: Mapping[str, Any]) -> dict[str, float]:
        if missing := [name for name in self.conditions if name not in given]:
            raise InputError(
                f"This run needs {missing[0]} with every measurement: --at {missing[0]}=VALUE, or "
                "conditions= in Python."
            )
        if unknown := [name for name in given if name not in (*self.conditions, DIRECTION, TIME)]:
            raise InputError(
                f"This run has no condition {unknown[0]!r}. "
                f"It takes: {', '.join(dict.fromkeys([*self.conditions, DIRECTION, TIME]))}."
            )
        values = {name: checks.number(value, name) for name, value in given.items()}
        if values.get(DIRECTION, 0) not in (-1, 0, 1):
            raise InputError("direction must be 1 if the input was rising, and -1 if falling.")
        return values

    def exclude(self, number: int, reason: str) -> None:
        measurement = self._changeable(number)
        if not reason.strip():
            raise InputError("Give a reason for excluding the measurement. It goes on the record.")
        self.measurements[number - 1] = replace(measurement, excluded=reason.strip())

    def keep(self, number: int) -> None:
        self.measurements[number - 1] = replace(self._changeable(number), kept=True)

    def amend(self, number: int, **values: Any) -> Measurement:
        """`values` are arguments of `add`. One that is None stays as it is."""
        old = self._unfrozen(number)
        stated = {name: getattr(old, name) for name in ("x", "y", "y_std", "x_std", "conditions")}
        given = {name: value for name, value in values.items() if value is not None}
        given["conditions"] = {**old.conditions, **given.get("conditions", {})}
        if (new := self._sound(**stated | given)) == Measurement(**stated):
            raise InputError(
                f"That leaves measurement {number} as it is, {old.y:g} at {old.x:g}. "
                "Give the input, reading, std or condition that it should have."
            )
        span = self.taken_in.get(number, self.range)
        if new.x != old.x:
            span = min(span[0], self.range[0]), max(span[1], self.range[1])
            self._require_near(new.x, span)
        if not old.excluded:
            self._require_alike(new, old)
        # Whoever vouched for the old values has not vouched for these.
        new = replace(new, excluded=old.excluded, outside=self._is_outside(new.x, span), was=old)
        with self._correcting():
            self.measurements[number - 1], self.taken_in[number] = new, span
        return new

    def beside(self, number: int) -> list[int]:
        """The numbers of this measurement, and of its neighbours at the very same input."""
        x = self._unfrozen(number).x
        same = [m.x == x for m in self.measurements]
        first = last = number
        while first - 1 > (self.frozen_at or 0) and same[first - 2]:
            first -= 1
        while last < len(same) and same[last]:
            last += 1
        return [*range(first, last + 1)]

    def restore(self, number: int) -> None:
        if not (measurement := self._unfrozen(number)).excluded:
            raise InputError(
                f"Measurement {number} is outside the range, and is fitted again when the range "
                f"includes {measurement.x:g}. Widen it with `fewpoint change RUN --range LO HI`."
                if measurement.outside
                else f"Measurement {number} is neither excluded nor undone. If it is left out as "
                f"an outlier, include it with `fewpoint keep RUN {number}`."
            )
        self._require_alike(measurement)
        with self._correcting():
            self.measurements[number - 1] = replace(measurement, excluded="")

    def change(self, settings: Mapping[str, Any], restarted: bool, thawed: bool) -> None:
        """Go on under `settings`, which are all the arguments of a session."""
        new = Ledger.of(settings)
        if self.measurements and set(new.conditions) != set(self.conditions):
            raise InputError(
                f"The measurements were taken with {', '.join(self.conditions) or 'no conditions'}"
                ", so only a condition's range can change. For other conditions, start a new run."
            )
        if new.has_prior and any(_states_stds(m) for m in self.measurements if not m.excluded):
            raise InputError(
                "A prior has its own noise level, but these measurements state theirs. "
                "Go on without the prior, or start a new run."
            )
        spans = [self.taken_in.setdefault(i + 1, self.range) for i in range(len(self.measurements))]
        self.range, self.log = new.range, new.log
        self.conditions, self.has_prior = new.conditions, new.has_prior
        self.measurements = [
            replace(m, outside=self._is_outside(m.x, span))
            for m, span in zip(self.measurements, spans, strict=True)
        ]
        if restarted:
            self.history = []
        if thawed:
            self.frozen_at, self.check_points, self.thaws = None, 0, self.thaws + 1

    def _is_outside(self, x: float, taken_in: Span) -> bool:
        """One that overshot an end a little goes on counting until that end moves inward."""
        low, high = self.range
        return taken_in[0] < low > x or taken_in[1] > high < x or (self.log and x <= 0)

    @contextmanager
    def _correcting(self) -> Iterator[None]:
        """The revision stays, so that the step is taken again and spends none of the budget."""
        before = self.revision
        yield
        self.revision_offset += before - self.revision

    def _changeable(self, number: int) -> Measurement:
        if (measurement := self._unfrozen(number)).excluded:
            raise InputError(
                f"Measurement {number} is excluded already: {measurement.excluded}. "
                f"Bring it back with `fewpoint restore RUN {number}`."
            )
        return measurement

    def _unfrozen(self, number: int) -> Measurement:
        if checks.whole(number, "The measurement's number") > len(self.measurements):
            raise InputError(
                f"There is no measurement {number}; there are {len(self.measurements)}."
            )
        if number <= (self.frozen_at or 0):
            raise InputError(
                f"Measurement {number} is part of the frozen curve, which cannot change. Unfreeze "
                "it with `fewpoint change RUN --thaw`, and verify again afterwards."
            )
        return self.measurements[number - 1]

    def undo(self) -> int:
        """Exclude the latest measurement that still counts, and return its number."""
        standing = [n for n, m in enumerate(self.measurements, start=1) if not m.left_out]
        if not standing:
            raise InputError("There is no measurement to undo.")
        self.exclude(standing[-1], "undone")
        return standing[-1]

    def note(self, iteration: Iteration) -> None:
        """A step taken again on the same data replaces its own line."""
        self.history = [past for past in self.history if past.revision != iteration.revision]
        self.history.append(iteration)

    def freeze(self, check_points: int) -> None:
        if self.frozen_at is not None:
            raise InputError("This curve is frozen already. Measure the check points that remain.")
        # A file may hold any number, since there was not always a limit.
        self.frozen_at, self.check_points = len(self.measurements), min(check_points, MOST_POINTS)


def _states_stds(measurement: Measurement) -> bool:
    return measurement.y_std is not None or measurement.x_std is not None


def to_data(measurements: list[Measurement]) -> Dataset:
    """Without a clock, the order of the measurements stands for time."""

    def column(name: str) -> Array:
        return np.array([getattr(m, name) for m in measurements], dtype=float)

    names = dict.fromkeys(name for m in measurements for name in m.conditions)
    conditions = {n: np.array([m.conditions.get(n, 0.0) for m in measurements]) for n in names}
    if not measurements or any(TIME not in m.conditions for m in measurements):
        conditions[TIME] = np.arange(1.0, len(measurements) + 1)
    if not {-1, 1} <= set(conditions.get(DIRECTION, [])):
        conditions.pop(DIRECTION, None)
    y_std, x_std = (
        column(n) if measurements and getattr(measurements[0], n) is not None else None
        for n in ("y_std", "x_std")
    )
    kept = column("kept") > 0 if any(m.kept for m in measurements) else None
    return Dataset(column("x"), column("y"), y_std, x_std, conditions, kept=kept)

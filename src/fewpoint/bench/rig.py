"""Takes a session to its end, with plain functions doing the setting and the reading."""

import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from statistics import mean
from typing import Any

from fewpoint import checks
from fewpoint.bench import runner
from fewpoint.bench.attempts import Action, Attempts
from fewpoint.bench.axes import drive_axes
from fewpoint.bench.clock import Clock, TimedMove
from fewpoint.bench.exits import ending_with
from fewpoint.bench.route import Route
from fewpoint.bench.runner import Loop, OnStep, StoppedError
from fewpoint.bench.source import Source
from fewpoint.errors import InputError
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import FARTHEST_MISS
from fewpoint.loop.axes.session import AxesSession
from fewpoint.loop.steps import Recommendation, Step
from fewpoint.words import DIRECTION, TIME

Conditions = Mapping[str, Source | Callable[[], float]]

_INPUT, _READING = "the input", "the reading"
_MOST_MISSES = 3


def drive(
    loop: Loop | AxesSession | AxesRun,
    measure: Callable[..., Any],
    *,
    source: Source | None = None,
    conditions: Conditions | None = None,
    order: str | None = None,
    repeats: int = 1,
    retries: int = 2,
    on_step: OnStep = lambda _: None,
    clock: Clock | None = None,
) -> Step:
    """Measure wherever a session or a stored run asks, and return its last step.

    Args:
        loop: The session or run.
        measure: Given the input, it returns the reading, or the actual input and the reading. It
            also sets the input, unless a `source` does.
        source: Sets the input.
        conditions: A `Source` for each one that is set, and a function for each that is observed.
            One that is to be set and has no source is passed to `measure` by name.
        order: "travel" (the default with a source), "rising", "falling" or "ranked".
        repeats: A measurement is the mean of so many readings.
        retries: A reading that fails is logged and tried so many more times, and then
            `StoppedError` is raised.
        on_step: Is shown each step before it is measured.
        clock: Is told how long each move and each reading took.

    Example:
        >>> print(drive(Session((0, 10), "±0.2"), lambda x: round(2.13 * x, 1)).outcome)
        precision_met
    """
    if isinstance(loop, AxesSession | AxesRun):
        if source or order:
            raise InputError("For several axes, measure sets the inputs. Give no source or order.")
        return drive_axes(loop, measure, conditions or {}, repeats, retries, on_step)
    return Rig(loop, measure, source, conditions or {}, order, repeats, retries, clock).run(on_step)


class Rig:
    """Its arguments are those of `drive`. They are checked before anything is commanded."""

    def __init__(
        self,
        loop: Loop,
        measure: Callable[..., Any],
        source: Source | None,
        conditions: Conditions,
        order: str | None = None,
        repeats: int = 1,
        retries: int = 2,
        clock: Clock | None = None,
    ) -> None:
        if not callable(measure) or not isinstance(source, Source | None):
            raise InputError("measure must be a function, and source a fewpoint.Source.")
        session = runner.session_of(loop)
        self._loop, self._measure = loop, measure
        self._repeats = checks.whole(repeats, "repeats")
        self._attempt = Attempts(loop, retries)
        self._spans = {_INPUT: session.range, **session.limits.conditions}
        order = order or ("travel" if source else "ranked")
        self._route = Route(order, session.range, session.timing is not None)
        self.clock = clock or Clock()
        # A function or a person may go anywhere between readings, unless an order says otherwise.
        if source and source.by_hand:
            self._knows_direction = order in ("rising", "falling")
        else:
            self._knows_direction = bool(source) or order != "ranked"
        self._sources = {_INPUT: source} if source else {}
        self._sources |= {n: c for n, c in conditions.items() if isinstance(c, Source)}
        self._by_hand = {name for name, each in self._sources.items() if each.by_hand}
        now = {TIME: time.time} if TIME in loop.ledger.conditions else {}
        given = {**now, **conditions, **self._sources}
        reads = {n: c.read if isinstance(c, Source) else c for n, c in given.items()}
        self._reads = {name: read for name, read in reads.items() if read}
        self._check_roles(conditions)
        self._levels: dict[str, float] = {}  # as last commanded

    def _check_roles(self, given: Conditions) -> None:
        declared = self._loop.ledger.conditions
        if unknown := [name for name in given if name not in declared]:
            raise InputError(f"This run has no condition {unknown[0]!r}. Remove it from the bench.")
        known = {*self._spans, *self._reads, *[DIRECTION] * self._knows_direction}
        if missing := [name for name in declared if name not in known]:
            raise InputError(f"This run observes {missing[0]}. Give a way to read it.")
        for name, source in self._sources.items():
            if name not in self._spans:
                raise InputError(f"This run only observes {name}. Give no way to set it.")
            source.check_reach(name, self._spans[name])

    def run(
        self, on_step: OnStep, setup: Sequence[Action] = (), finish: Sequence[Action] = ()
    ) -> Step:
        steps: list[Step] = []

        def watch(step: Step) -> None:
            # No budget ends the check points, and one counts only if measured where it was drawn.
            if steps[-_MOST_MISSES:] == [step] * _MOST_MISSES:
                raise StoppedError(
                    f"The source repeatedly misses {step.recommendations[0].input_value:g}, so "
                    "the run cannot advance. Adjust it, or let it settle for longer."
                )
            steps.append(step)
            on_step(step)

        def arrange(points: Sequence[Recommendation]) -> Sequence[Recommendation]:
            return self._route.arrange(points, self._loop.ledger)

        def work() -> Step:
            for action in setup:
                self._attempt("Setting up", action)
            return runner.measure_to_end(self._loop, self._take, watch, arrange)

        last: list[tuple[str, Action]] = [
            (f"returning {name} to {source.safe:g}", partial(source.set, source.safe))
            for name, source in self._sources.items()
            if source.safe is not None
        ]
        last += [("finishing", action) for action in finish]
        return ending_with(work, partial(self._attempt.make_safe, last))

    def _take(self, point: Recommendation) -> dict[str, Any]:
        x = point.input_value
        wanted = {_INPUT: x, **point.conditions}
        passed = {n: value for n, value in point.conditions.items() if n not in self._sources}
        for name, value in point.conditions.items():
            if name in self._sources:
                self._move(name, value)
        self._approach(x, passed)
        sample = partial(self._sample, wanted, passed)
        start = time.monotonic()
        samples = [self._attempt(f"The reading at {x:g}", sample) for _ in range(self._repeats)]
        self.clock.readings.append(time.monotonic() - start)
        means = {name: mean(one[name] for one in samples) for name in samples[0]}
        if self._knows_direction:
            means.setdefault(DIRECTION, self._route.direction)
        return {"x": means.pop(_INPUT), "y": means.pop(_READING), "conditions": means}

    def _approach(self, x: float, passed: dict[str, float]) -> None:
        route, has_source = self._route, _INPUT in self._sources
        if (end := route.lead_in(x)) is not None:
            if has_source:
                self._move(_INPUT, end)
            else:
                self._attempt(f"Going back to {end:g}", lambda: self._measure(end, **passed))
            route.arrive(end)
        if route.position is None and _INPUT in self._reads and _INPUT not in self._by_hand:
            route.position = self._look(_INPUT)
        if has_source:
            self._move(_INPUT, x)
        route.arrive(x)

    def _move(self, name: str, value: float) -> None:
        if (before := self._levels.get(name)) == value:
            return
        source, (low, high) = self._sources[name], self._spans[name]
        if not low <= value <= high:
            raise StoppedError(f"{value:g} is outside the range of {name}, and was not commanded.")
        start = time.monotonic()
        self._attempt(f"Setting {name} to {value:g}", partial(source.set, value))
        self._levels[name] = value
        source.wait(partial(self._look, name))
        distance = None if before is None else abs(value - before)
        condition = None if name == _INPUT else name
        self.clock.moves.append(TimedMove(condition, distance, time.monotonic() - start))

    def _look(self, name: str) -> float:
        return self._attempt(f"Reading {name}", lambda: checks.number(self._reads[name](), name))

    def _sample(self, wanted: dict[str, float], passed: dict[str, float]) -> dict[str, float]:
        answer = self._measure(wanted[_INPUT], **passed)
        x, y = answer if isinstance(answer, tuple) else (wanted[_INPUT], answer)
        if y is None:
            raise InputError("the function returned nothing")
        raw = wanted | {_INPUT: x, _READING: y} | {n: read() for n, read in self._reads.items()}
        found = {name: checks.number(value, name) for name, value in raw.items()}
        for name, (low, high) in self._spans.items():
            miss = abs(found[name] - wanted[name])
            if miss > FARTHEST_MISS * (high - low) and name not in self._by_hand:
                raise InputError(f"{name} was set to {wanted[name]:g}, but is {found[name]:g}")
        return found

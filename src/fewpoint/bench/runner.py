"""Asks a session where to measure, has it measured, and tells the session, until it stops."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from fewpoint.files.runs.run import Run
from fewpoint.loop.single.session import Session
from fewpoint.loop.steps import Outcome, Recommendation, Step

# Answers "measure here" with the arguments of `add_measurement`.
Measure = Callable[[Recommendation], dict[str, Any]]
Arrange = Callable[[tuple[Recommendation, ...]], Iterable[Recommendation]]
OnStep = Callable[[Step], object]
Loop = Session | Run


class StoppedError(Exception):
    """Whatever does the measuring cannot or will not go on. The message says why."""


def session_of(loop: Loop) -> Session:
    return loop.session if isinstance(loop, Run) else loop


def as_set(run: Run, points: Sequence[Recommendation], done: int) -> Recommendation:
    """The next of a batch. Where it repeats the last, it is at the values that were really set."""
    point, before = points[done], points[done - 1]
    if not done or (point.input_value, point.conditions) != (before.input_value, before.conditions):
        return point
    last = next(m for m in reversed(run.measurements) if not m.excluded)
    conditions = {name: last.conditions.get(name, own) for name, own in point.conditions.items()}
    return replace(point, input_value=last.x, conditions=conditions)


def measure_to_end(
    loop: Loop, measure: Measure, on_step: OnStep = lambda _: None, arrange: Arrange = tuple
) -> Step:
    while (step := next_batch(loop, arrange)).outcome is Outcome.RECOMMEND_NEXT:
        on_step(step)
        for point in step.recommendations:
            loop.add_measurement(**measure(point))
    return step


def next_batch(loop: Loop, arrange: Arrange = tuple) -> Step:
    """A stored run first finishes the batch that it was stopped in, as an unbroken one would."""
    if isinstance(loop, Run) and (rest := loop.unfinished):
        return Step(Outcome.RECOMMEND_NEXT, rest, "These points remain of the last batch.")
    if (step := loop.next_iteration()).recommendations:
        step = replace(step, recommendations=tuple(arrange(step.recommendations)))
        if isinstance(loop, Run):
            loop.begin_batch(step.recommendations)
    return step

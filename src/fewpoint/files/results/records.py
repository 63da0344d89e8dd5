"""A calibration together with the evidence for it, which is all that a certificate needs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import Run, as_recorded
from fewpoint.fit.dataset import Dataset
from fewpoint.loop.axes.session import AxesSession
from fewpoint.loop.single import messages
from fewpoint.loop.single.ledger import Measurement, to_data
from fewpoint.loop.single.session import Session
from fewpoint.loop.steps import Iteration, Outcome
from fewpoint.words import DIRECTION, TIME, quantity

SeveralAxes = AxesCalibration | AxesSession | AxesRun
_NO_ROWS = to_data([])


@dataclass(frozen=True)
class LeftOut:
    number: int
    reason: str
    x: float | None = None  # None for a line of a file that holds no usable pair
    y: float | None = None
    far_check: bool = False  # a check point judged an outlier, which no person set aside


@dataclass(frozen=True, eq=False)
class Record:
    calibration: Calibration
    data: Dataset = _NO_ROWS  # the rows given to the fit
    numbers: Array = field(default_factory=lambda: np.zeros(0))  # of those rows
    source: str = ""  # the file that they came from, in which case the numbers are its lines
    left_out: tuple[LeftOut, ...] = ()
    checks: Dataset = _NO_ROWS  # taken after the curve was frozen
    history: tuple[Iteration, ...] = ()
    goal: str = ""
    goal_is_floor: bool = False  # the tier "max", which is met by reaching the noise floor
    outcome: Outcome | None = None  # None for a fit to a table, which had no goal
    verdict: str = ""
    measured: tuple[str, ...] = ()  # when the first and the last measurement were recorded
    amendments: tuple[str, ...] = ()  # a sentence for each measurement that was changed later

    @property
    def names(self) -> tuple[str, str]:
        return self.calibration.names

    @property
    def units(self) -> tuple[str, str]:
        return self.calibration.units

    def labelled(
        self, names: tuple[str, str] | None = None, units: tuple[str, str] | None = None
    ) -> "Record":
        return replace(self, calibration=self.calibration.labelled(names, units))

    @property
    def fitted(self) -> Dataset:
        """The rows that the curve rests on: without outliers and excluded ones."""
        return self.data.without(self.calibration.diagnostics.left_out if len(self.data) else ())

    @property
    def missed_goal(self) -> bool:
        as_asked = self.goal_is_floor and self.outcome is Outcome.NOISE_FLOOR_HIT
        return not as_asked and self.outcome not in (None, Outcome.PRECISION_MET)

    @property
    def notes(self) -> list[str]:
        """Outliers, effects and whatever else a user must be told."""
        fit, data = self.calibration, self.data
        rows = (*fit.wild, *fit.suspects) if len(data) else ()
        outliers = {i: (int(self.numbers[i]), Measurement(data.x[i], data.y[i])) for i in rows}
        fitted = {effect.name for effect in fit.effects} | {TIME}
        if self.outcome:  # a run records the direction unasked, and fits it only where it matters
            fitted.add(DIRECTION)
        unfitted = [
            messages.untested(name, v) for name, v in data.conditions.items() if name not in fitted
        ]
        return unfitted + messages.notes(fit, outliers, "Line" if self.source else "Measurement")


def record_of(source: Calibration | Session | Run | Record) -> Record:
    if isinstance(source, Record):
        return source
    if isinstance(source, Calibration):
        return Record(source)
    if isinstance(source, Run):
        record, times = record_of(source.session).labelled(source.names), source.times
        return replace(record, measured=(min(times), max(times)) if times else ())
    if not isinstance(source, Session):
        raise InputError(
            f"A {type(source).__name__} is not a calibration. Give a calibration, session or run."
        )
    ledger, calibration = source.ledger, source.calibration
    source.ledger = ledger.copy()  # asking for the verdict must not spend an iteration
    try:
        step, history = source.next_iteration(), source.history
    finally:
        source.ledger = ledger
    wild = dict.fromkeys(source.checks.wild, "a check point judged an outlier")
    left_out = (
        LeftOut(n, reason, m.x, m.y, far_check=n in wild)
        for n, m in enumerate(ledger.measurements, start=1)
        if (reason := wild.get(n, m.left_out))
    )
    return Record(
        calibration,
        data=source.state.data,
        numbers=np.array(list(ledger.fitted)),
        left_out=tuple(left_out),
        checks=to_data([m for n, m in ledger.checks.items() if n not in wild]),
        history=history,
        goal=source.goal.show(history[-1].goal if history else source.goal.target(calibration)),
        goal_is_floor=source.goal.is_max and source.responds,
        outcome=step.outcome,
        verdict=step.message,
        amendments=tuple(_amendments(ledger.measurements)),
    )


def calibration_of(source: SeveralAxes) -> AxesCalibration:
    return source if isinstance(source, AxesCalibration) else source.calibration


def _amendments(measurements: Sequence[Measurement]) -> Iterator[str]:
    def values(m: Measurement) -> str:
        further = {"y_std": m.y_std, "x_std": m.x_std, **m.conditions}
        rest = "".join(f", {n} {v:.10g}" for n, v in further.items() if v is not None)
        return f"{quantity(m.y, digits=10)} at {quantity(m.x, digits=10)}{rest}"

    for number, now in enumerate(measurements, start=1):
        if now.was:
            yield (
                f"Measurement {number} was recorded as {values(as_recorded(now))}, "
                f"and amended to {values(now)}."
            )

"""A session of several axes, stored as events."""

from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import asdict
from typing import Any, Self

import msgspec
from numpy.typing import ArrayLike

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.errors import InputError
from fewpoint.files.runs.journal import Event, Journal, StoredRun
from fewpoint.files.runs.run import CREATED_FOR_AXES
from fewpoint.files.writing import PathLike
from fewpoint.fit.axes.calibrate import refuse_others
from fewpoint.loop.axes.session import AxesSession, Measurement
from fewpoint.loop.steps import Step


class AxesRun(StoredRun):
    """An `AxesSession` on disk. Any number of processes and threads may write to it at once.

    Args:
        path: A run that `AxesRun.create` or `fewpoint new` has made.

    Example:
        >>> run = AxesRun.create("imu.run", None, "0.5° tilt", magnitude=9.81)
        >>> run.add_measurement(None, [9.79, 0.11, -0.05])
        1
        >>> AxesRun("imu.run").next_iteration().message
        'The first fit needs 14 more measurements. Point -x along the field (for gravity, up).'
    """

    @classmethod
    def create(cls, path: PathLike, range: Any, goal: float | str, **options: Any) -> Self:
        """Takes what `AxesSession` takes."""
        refuse_others(AxesSession, options)
        settings = {"range": range, "goal": goal, **options}
        AxesSession(**settings)
        plain = msgspec.to_builtins(settings, enc_hook=lambda array: array.tolist())
        Journal.create(path, CREATED_FOR_AXES, plain)
        return cls(path)

    def add_measurement(
        self, x: ArrayLike | None, y: ArrayLike, *, conditions: Mapping[str, float] | None = None
    ) -> int:
        """Returns the measurement's number, once it is on disk."""
        return self.add_measurements([{"x": x, "y": y, "conditions": conditions}])

    def add_measurements(self, rows: Iterable[Mapping[str, Any]]) -> int:
        """All of them or none. Each row holds the arguments of the session's `add_measurement`."""
        with self._current(write=True):
            draft = copy(self._session)
            for row in rows:
                draft.add_measurement(**row)
                self._journal.append("measured", asdict(draft.measurements[-1]))
        return len(draft.measurements)

    def exclude(self, number: int, reason: str) -> None:
        with self._current(write=True):
            copy(self._session).exclude(number, reason)
            self._journal.append("excluded", {"number": int(number), "reason": reason})

    def restore(self, number: int) -> None:
        with self._current(write=True):
            copy(self._session).restore(number)
            self._journal.append("restored", {"number": int(number)})

    def undo(self) -> int:
        with self._current(write=True):
            number = copy(self._session).undo()
            self._journal.append("excluded", {"number": number, "reason": "undone"})
        return number

    def next_iteration(self) -> Step:
        return self.session.next_iteration()

    @property
    def session(self) -> AxesSession:
        """The run as it now stands. What is done to this session is not stored."""
        with self._current():
            return copy(self._session)

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        return self.session.measurements

    @property
    def calibration(self) -> AxesCalibration:
        return self.session.calibration

    def _apply(self, event: Event) -> None:
        time, kind, details = event
        if kind == CREATED_FOR_AXES:
            self.settings, self._session = details, AxesSession(**details)
        elif kind == "created":
            raise InputError(f"{self._journal.path} has one axis. Open it with fewpoint.Run.")
        elif kind == "measured":
            self._session.measurements += (msgspec.convert(details, Measurement),)
            self.times.append(time)
        elif kind == "excluded":
            self._session.exclude(**details)
        elif kind == "restored":
            self._session.restore(**details)
        else:
            super()._apply(event)

"""A session stored as events, from which everything else is derived."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any, Self

import msgspec
import numpy as np

from fewpoint.checks import Span
from fewpoint.errors import InputError
from fewpoint.files.runs.journal import Event, Journal, StoredRun
from fewpoint.files.writing import PathLike
from fewpoint.loop.single.changes import Change
from fewpoint.loop.single.ledger import Ledger, Measurement
from fewpoint.loop.single.timing import Timing
from fewpoint.loop.steps import Iteration, Recommendation, Step
from fewpoint.units import Conversion, names_a_difference, require_conversion

if TYPE_CHECKING:
    from fewpoint.calibration.calibration import Calibration
    from fewpoint.files.results.conversion import Functions
    from fewpoint.files.runs.axes import AxesRun
    from fewpoint.loop.single.session import Session

CREATED_FOR_AXES = "created for axes"
FARTHEST_MISS = 0.1  # of the range: an input farther from the one asked for is another point
_ABANDON_THE_BATCH = ("excluded", "undone", "kept", "frozen", "amended", "restored", "changed")


class _HasAxesError(InputError):
    """The run is an `AxesRun`."""


class Run(StoredRun):
    """A `Session` on disk. Any number of processes and threads may write to it at once.

    Recording a measurement fits nothing and loads no SciPy.

    Args:
        path: The file of a run that `Run.create` or `fewpoint new` has started.
        functions: Your own functions that its model uses, which a file only names.

    Example:
        >>> Run.create("bath.run", (0, 100), "±0.05").add_measurement(0.02, 1.003)
        1
        >>> len(Run("bath.run").measurements)
        1
    """

    def __init__(self, path: PathLike, functions: "Functions" = ()) -> None:
        self._functions = list(functions)
        self._batch: list[Recommendation] = []
        self._session: Session | None = None
        self.changes: list[tuple[str, dict[str, Any]]] = []  # when, and the event's details
        super().__init__(path)

    @classmethod
    def create(
        cls,
        path: PathLike,
        range: Span,
        goal: float | str,
        model: Any = None,
        *,
        names: tuple[str, str] = ("input", "reading"),
        **options: Any,
    ) -> Self:
        """Takes what `Session` takes, and the names of the input and the reading."""
        from fewpoint.loop.single.session import Session

        session = Session(range, goal, model, **options)
        settings, functions = _stored(
            {"prior": None, **options, "model": model, "range": session.range, "goal": goal}
        )
        Journal.create(path, "created", {"names": names, "settings": settings})
        return cls(path, functions)

    def add_measurement(self, x: float, y: float, **details: Any) -> int:
        """Returns the measurement's number, once it is on disk."""
        return self.add_measurements([{"x": x, "y": y, **details}])

    def add_measurements(self, rows: Iterable[Mapping[str, Any]], after: int | None = None) -> int:
        """All of them or none. Each row holds the arguments of `add_measurement`.

        With `after`, only if the run holds just that many, so that a request can be repeated.
        """
        with self._current(write=True):
            if after not in (None, len(self.ledger.measurements)):
                raise InputError("The run has changed meanwhile, so this was not recorded.")
            draft = self.ledger.copy()
            for row in rows:
                self._journal.append("measured", _stated(vars(draft.add(**row))))
        return len(draft.measurements)

    def start_from(self, other: "Run") -> dict[int, str]:
        """Add another run's measurements, with the times at which they were recorded.

        They are converted to this run's units.

        Args:
            other: The run to take them from, which is left as it is.

        Returns:
            Those that were not taken, by their number there, each with the reason.
        """
        to_x, to_y = self.conversions_from(other)
        converted = [_converted(m, to_x, to_y) for m in other.measurements]
        offered = list(zip(converted, other.times, strict=False))
        with self._current(write=True):
            if self.ledger.frozen_at is not None:
                raise InputError(
                    "The curve is frozen, and another run's measurements are not its check points. "
                    "Unfreeze it first, with `fewpoint change RUN --thaw`."
                )
            draft, passed_over = self.ledger.copy(), {}
            held = set(map(_identity, draft.measurements, self.times))
            for number, (m, time) in enumerate(offered, start=1):
                if m.excluded:
                    passed_over[number] = "excluded"
                elif _identity(m, time) in held:
                    passed_over[number] = "held already"
                elif not draft.takes(m.x):
                    passed_over[number] = "outside the range"
                else:
                    draft.add(m.x, m.y, m.y_std, m.x_std, m.conditions)
                    taken = asdict(replace(m, outside=False))
                    origin = {"recorded": time, "source": other._journal.path.name}
                    self._journal.append("measured", _stated(taken) | origin)
        return passed_over

    def conversions_from(self, other: "Run") -> list[Conversion]:
        """From another run's units to this one's: of the input, and of the reading."""
        sides = zip(other.units, self.units, other.names, self.names, strict=True)
        return [
            require_conversion(given, wanted, "the run is", names_a_difference(*names))
            for given, wanted, *names in sides
        ]

    def amend(self, number: int, **values: Any) -> None:
        """As `Session.amend`.

        Args:
            number: The measurement's, from 1.
            **values: The right `x`, `y`, `y_std`, `x_std` or `conditions`.
        """
        with self._current(write=True):
            amended = self.ledger.copy().amend(number, **values)
            right = {name: getattr(amended, name) for name in values if values[name] is not None}
            self._journal.append("amended", {"number": int(number), **right})

    def restore(self, number: int) -> None:
        """As `Session.restore`.

        Args:
            number: The measurement's, from 1.
        """
        with self._current(write=True):
            self.ledger.copy().restore(number)
            self._journal.append("restored", {"number": int(number)})

    def change(
        self, *, thaw: bool = False, names: tuple[str, str] | None = None, **settings: Any
    ) -> Change:
        """As `Session.change`, whose result it returns.

        Args:
            thaw: Give up a frozen curve, and fit its check points as ordinary measurements.
            names: Those of the input and the reading.
            **settings: Any arguments of `Session`.
        """
        if names is not None and (isinstance(names, str) or len(names) != 2):
            raise InputError("names must be two: the input's and the reading's.")
        with self._current(write=True):
            change = self._new_session(self.ledger.copy()).change(thaw=thaw, **settings)
            stored, functions = _stored(change.settings)
            renamed = {} if names is None or tuple(names) == self.names else {"names": names}
            if stored or renamed or change.thawed:
                self._journal.append("changed", change._asdict() | {"settings": stored} | renamed)
            self._functions = [*functions, *self._functions]
        with self._current():
            return change._replace(settings=change.settings | renamed)

    def exclude(self, number: int, reason: str) -> None:
        with self._current(write=True):
            self.ledger.copy().exclude(number, reason)
            self._journal.append("excluded", {"number": int(number), "reason": reason})

    def keep(self, number: int) -> None:
        """As `Session.keep`."""
        with self._current(write=True):
            self.ledger.copy().keep(number)
            self._journal.append("kept", {"number": int(number)})

    def undo(self) -> int:
        with self._current(write=True):
            number = self.ledger.copy().undo()
            self._journal.append("undone", {"number": number})
        return number

    def verify(self, count: int | None = None) -> None:
        with self._current(write=True):
            trial = self._new_session(self.ledger.copy())
            trial.verify(count)
            self._journal.append("frozen", {"check_points": trial.ledger.check_points})

    def next_iteration(self) -> Step:
        with self._lock:
            session = self.session
            step = session.next_iteration()
            if session.history and session.history[-1] not in self.ledger.history:
                self._store("assessed", asdict(session.history[-1]))
        return step

    def begin_batch(self, points: Iterable[Recommendation]) -> None:
        """Store the points about to be measured, in their order, for `unfinished`."""
        self._store("planned", {"points": [asdict(point) for point in points]})

    @property
    def unfinished(self) -> tuple[Recommendation, ...]:
        """What remains of the last batch, unless the run has since taken another course."""
        with self._current():
            return tuple(self._batch)

    @property
    def session(self) -> "Session":
        """The run as it now stands. What is done to this session is not stored."""
        with self._lock:
            with self._current():
                ledger = self.ledger.copy()
            self._session = self._session or self._new_session(ledger)
            self._session.ledger = ledger
            return self._session

    @property
    def measurements(self) -> tuple[Measurement, ...]:
        with self._current():
            return tuple(self.ledger.measurements)

    @property
    def calibration(self) -> "Calibration":
        return self.session.calibration

    @property
    def units(self) -> tuple[str, str]:
        x_unit, y_unit = self.settings.get("units", ("", ""))
        return x_unit, y_unit

    @property
    def timing(self) -> Timing | None:
        try:
            return msgspec.convert(self.settings.get("timing"), Timing | None)
        except msgspec.ValidationError as error:
            raise self._journal.refusal(f"holds a damaged timing ({error})") from None

    def _new_session(self, ledger: Ledger) -> "Session":
        from fewpoint.files.results.conversion import basis_from, function_named, prior_from
        from fewpoint.loop.single.session import Session

        settings = dict(self.settings)
        if isinstance(model := settings["model"], dict) and "function" in model:
            settings["model"] = function_named(model["function"], self._functions)
        elif isinstance(model, dict):
            settings["model"] = basis_from(model, self._functions)
        if settings.get("timing"):
            settings["timing"] = self.timing
        if settings.get("prior"):
            settings["prior"] = prior_from(settings["prior"])
        session = Session(**settings)
        session.ledger = ledger
        return session

    def _apply(self, event: Event) -> None:
        time, kind, details = event
        if kind == CREATED_FOR_AXES:
            raise _HasAxesError(
                f"{self._journal.path} is a run of several axes, for which this is not offered. "
                "Open it with fewpoint.AxesRun in Python. Its commands are run, next, add, "
                "import, undo, exclude, restore and show."
            )
        if kind in _ABANDON_THE_BATCH:
            self._batch = []
        match kind:
            case "created":
                self.settings = details["settings"]
                self.names: tuple[str, str] = tuple(details["names"])
                self.ledger = Ledger.of(self.settings)
            case "changed":
                settings = self.settings | details["settings"]
                self.ledger.change(settings, details["restarted"], details["thawed"])
                self.settings, self._session = settings, None
                self.names = tuple(details.get("names", self.names))
                self.changes.append((time, details))
            case "measured":
                self.ledger.measurements.append(msgspec.convert(details, Measurement))
                self.times.append(details.get("recorded", time))
                if self._batch:
                    low, high = self.ledger.range
                    miss = abs(details["x"] - self._batch[0].input_value) / (high - low)
                    self._batch = self._batch[1:] if miss <= FARTHEST_MISS else []
            case "excluded" | "undone":
                self.ledger.exclude(details["number"], details.get("reason", "undone"))
            case "kept":
                self.ledger.keep(details["number"])
            case "amended":
                self.ledger.amend(**details)
            case "restored":
                self.ledger.restore(details["number"])
            case "frozen":
                self.ledger.freeze(**details)
            case "assessed":
                self.ledger.note(Iteration(**details))
            case "planned":
                self._batch = [Recommendation(**point) for point in details["points"]]
            case _:
                super()._apply(event)


def open_run(path: PathLike, functions: "Functions" = ()) -> "Run | AxesRun":
    """A run of one axis or of several, whichever the file holds."""
    try:
        return Run(path, functions)
    except _HasAxesError:
        from fewpoint.files.runs.axes import AxesRun

        return AxesRun(path)


def _stored(settings: Mapping[str, Any]) -> tuple[dict[str, Any], "Functions"]:
    """Some or all arguments of a session as JSON can hold them, and the functions they name."""
    from fewpoint.files.results.conversion import stored_prior
    from fewpoint.fit.choice import takes_parameters
    from fewpoint.models import bases

    if not isinstance(settings.get("rules", ""), str):
        raise InputError("A stored run takes its rules by name: 'default' or 'textbook'.")
    stored, model = dict(settings), settings.get("model")
    functions: Functions = ()
    if model is not None and not isinstance(model, str):
        if takes_parameters(model):
            stored["model"], functions = {"function": model.__name__}, [model]
        else:
            basis = bases.as_basis(model)
            stored["model"], functions = basis.to_dict(), bases.functions_in(basis)
    if stored.get("prior"):
        stored["prior"] = stored_prior(stored["prior"])
    for name in ("settings", "include"):
        if stored.get(name) is not None:
            stored[name] = np.ravel(stored[name])
    plain = msgspec.to_builtins(stored, enc_hook=lambda array: array.tolist())
    return plain, functions


def _converted(m: Measurement, to_x: Conversion, to_y: Conversion) -> Measurement:
    return replace(
        m,
        x=float(to_x.tidy(m.x)),
        y=float(to_y.tidy(m.y)),
        x_std=m.x_std and m.x_std * to_x.scale,
        y_std=m.y_std and m.y_std * to_y.scale,
        was=m.was and _converted(m.was, to_x, to_y),
    )


def as_recorded(measurement: Measurement) -> Measurement:
    """Before any amendment."""
    while measurement.was:
        measurement = measurement.was
    return measurement


def _identity(measurement: Measurement, time: str) -> tuple[float, float, str]:
    first = as_recorded(measurement)
    return first.x, first.y, time


def _stated(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in fields.items()
        if value is not False and value not in (None, "", {})
    }

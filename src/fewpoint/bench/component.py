"""Lets a WebAssembly component drive a run, through the interface in sensor-calibration.wit."""

from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from threading import Thread
from types import SimpleNamespace
from typing import Any

from fewpoint.bench.runner import Loop, OnStep, StoppedError, next_batch, session_of
from fewpoint.errors import InputError, needs_extra
from fewpoint.files.writing import PathLike, read_file
from fewpoint.loop.steps import Outcome, Step
from fewpoint.words import printable

with needs_extra("wasm"):
    import wasmtime
    from wasmtime.component import Component, Linker

INTERFACE = "fewpoint:sensor-calibration/session@0.1.0"
FUEL = 10**10  # about one unit for each instruction
MEMORY_BYTES = 256 << 20
MOST_CALLS = 10_000  # a call costs the guest next to no fuel, whatever it costs the host
_WORLD = "the controller world of sensor-calibration.wit"


def run_component(loop: Loop, path: PathLike, on_step: OnStep = lambda _: None) -> Step:
    """Returns the step that ended the run. `on_step` is given each one before it."""
    if conditions := loop.ledger.conditions:
        raise InputError(
            f"This run needs {conditions[0]} with every measurement, and a component can give "
            "only inputs and readings. Start a run without conditions."
        )
    host = _Host(loop, on_step)
    reason = _Guest(path, host.functions).serve()
    if host.end is None:
        reason = printable(reason[:500])
        raise StoppedError(f"The component stopped before the run had ended: {reason.rstrip('.')}.")
    return host.end


class _Host:
    """The functions of the `session` interface."""

    def __init__(self, loop: Loop, on_step: OnStep) -> None:
        self._loop, self._on_step = loop, on_step
        self._step: Step | None = None  # until the next measurement
        self.end: Step | None = None
        self.functions: dict[str, Callable[..., Any]] = {
            "add-measurement": self._add_measurement,
            "next-iteration": self._next_iteration,
            "ard-hyperparameters": self._ard_hyperparameters,
        }

    def _add_measurement(self, x: float, y: float) -> str | None:
        if self.end:
            return "The run has ended."
        try:
            self._loop.add_measurement(x, y)
        except InputError as refusal:
            return str(refusal)
        self._step = None
        return None

    def _next_iteration(self) -> SimpleNamespace:
        if self._step is None:
            self._step = next_batch(self._loop)
            if self._step.outcome is Outcome.RECOMMEND_NEXT:
                self._on_step(self._step)
            else:
                self.end = self._step
        return SimpleNamespace(
            outcome=self._step.outcome.replace("_", "-"),
            recommendations=[point.input_value for point in self._step.recommendations],
            message=self._step.message,
        )

    def _ard_hyperparameters(self) -> Any:
        session = session_of(self._loop)
        if not session.has_fit:
            return None
        fit, record = session.calibration, wasmtime.component.Record()
        variance = float(fit.noise_std) ** 2
        precision = 1 / variance if variance else float("inf")
        vars(record).update(
            {"noise-precision": precision, "alphas": list(fit.diagnostics.alpha or ())}
        )
        return record


class _Guest:
    """Runs on a thread of its own, and hands each of its calls to the thread that serves it.

    Ctrl-C then works while the guest computes or waits, and never lands inside a callback, where
    wasmtime could not pass it on.
    """

    def __init__(self, path: PathLike, functions: dict[str, Callable[..., Any]]) -> None:
        self._calls: SimpleQueue[Callable[[], Any] | str] = SimpleQueue()
        self._answers: SimpleQueue[Any] = SimpleQueue()
        config = wasmtime.Config()
        config.consume_fuel = True
        engine = wasmtime.Engine(config)

        self._store = wasmtime.Store(engine)
        self._store.set_fuel(FUEL)
        self._store.set_limits(
            memory_size=MEMORY_BYTES, table_elements=1 << 20, memories=4, tables=16
        )
        # Most toolchains need WASI to start. This one opens no folder and allows no address.
        wasi = wasmtime.WasiConfig()
        wasi.inherit_stdin()
        wasi.inherit_stdout()
        wasi.inherit_stderr()
        self._store.set_wasi(wasi)

        self._linker = Linker(engine)
        self._linker.add_wasip2()
        with self._linker.root() as root, root.add_instance(INTERFACE) as session:
            for name, function in functions.items():
                session.add_func(name, partial(self._ask, function))
        try:
            self._component = Component(engine, read_file(path))
        except (wasmtime.WasmtimeError, UnicodeError) as error:
            raise InputError(
                f"{path} is not a WebAssembly component ({_cause(error)}). Build it for {_WORLD}."
            ) from None
        if self._component.get_export_index("run") is None:
            raise InputError(f"{path} exports no `run`. Build it for {_WORLD}.")

    def serve(self) -> str:
        """Answers the guest until it stops, and returns why it did."""
        Thread(target=lambda: self._calls.put(self._run()), daemon=True).start()
        try:
            for _ in range(MOST_CALLS):
                if isinstance(call := self._calls.get(), str):
                    return call
                self._answers.put(call())
            return f"it reached the limit of {MOST_CALLS} calls"
        finally:
            self._answers.put(StoppedError)

    def _ask(self, function: Callable[..., Any], _store: object, *arguments: Any) -> Any:
        self._calls.put(partial(function, *arguments))
        if (answer := self._answers.get()) is StoppedError:
            raise wasmtime.WasmtimeError("no longer served")
        return answer

    def _run(self) -> str:
        try:
            instance = self._linker.instantiate(self._store, self._component)
            run: Any = instance.get_func(self._store, "run")
            return str(run(self._store) or "it returned")
        except wasmtime.WasmtimeError as error:
            return _cause(error)
        except Exception as error:  # wasmtime compares types only as it converts each value
            return f"its types are not those of {_WORLD} ({error})"


def _cause(error: Exception) -> str:
    """The one line of wasmtime's message that matters: the first, or that after a backtrace."""
    lines = str(error).partition("Stack backtrace:")[0].strip().splitlines()
    return lines[-1 if "backtrace" in lines[0] else 0].strip()

"""Where each run stands in its batch, so that a batch is finished before the next is planned."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from threading import RLock
from typing import Any

from fewpoint.bench.runner import next_batch
from fewpoint.errors import InputError
from fewpoint.files.runs.axes import AxesRun
from fewpoint.files.runs.run import Run, open_run
from fewpoint.files.worksheets import Batch
from fewpoint.loop.single.ledger import Measurement
from fewpoint.loop.steps import Outcome, Recommendation, Step
from fewpoint.report.text import Outlook
from fewpoint.web.folder import Folder

_BATCHES_KEPT = 10
_RUNS_KEPT = 20


@dataclass(frozen=True)
class Progress:
    batch: Batch
    done: int = 0

    @property
    def waiting(self) -> tuple[Recommendation, ...]:
        return self.batch.step.recommendations[self.done :]

    @property
    def ahead(self) -> tuple[Recommendation, ...]:
        return self.waiting + self.batch.later


NOT_FITTED = Progress(Batch(0, "", Step(Outcome.RECOMMEND_NEXT)))  # of a run that cannot be fitted


class OpenRuns:
    """A batch is stored with a hash of the measurements before it, so an undo finds it again."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._lock = folder, RLock()
        self._runs: dict[str, Run | AxesRun] = {}

    @contextmanager
    def open(self, name: str) -> Iterator[Run | AxesRun]:
        """For one request at a time. A run is kept open, since it holds its latest fit."""
        with self._lock:
            path, run = self._folder.file(name), None
            with suppress(KeyError, InputError):  # not open yet, or replaced since
                _ = (kept := self._runs.pop(name)).measurements
                run = kept
            self._runs[name] = run = run or open_run(path)
            if len(self._runs) > _RUNS_KEPT:
                del self._runs[next(iter(self._runs))]
            yield run

    def progress(self, name: str, run: Run) -> Progress:
        found = self._stored(name, run)
        if found and found.waiting and found.waiting == run.unfinished:
            return found
        step, session, counting = next_batch(run), run.session, _counting(run)
        if not (asked := step.recommendations):
            return Progress(Batch(len(counting), "", step))
        # Without times, later points are no plan: each batch is chosen afresh.
        planned = session.timing or session.ledger.frozen_at is not None
        later = session.route()[len(asked) :] if planned else ()
        batch = Batch(len(counting), _fingerprint(run, counting), step, Outlook()(session), later)
        with self._folder.editing(name) as worksheet:
            worksheet.batches = [*worksheet.batches, batch][-_BATCHES_KEPT:]
        return Progress(batch)

    def undo(self, name: str, run: Run, number: int) -> None:
        """By number, so that a repeat of the call cannot take a second measurement."""
        if any(m.excluded for m in run.measurements[number - 1 : number]):
            return
        run.exclude(number, "undone")
        if (found := self._stored(name, run)) and found.waiting:
            run.begin_batch(found.waiting)

    def _stored(self, name: str, run: Run) -> Progress | None:
        counting = _counting(run)
        for batch in reversed(self._folder.worksheet(name).batches):
            done = len(counting) - batch.count
            if done >= 0 and batch.standing == _fingerprint(run, counting[: batch.count]):
                return Progress(batch, done)
        return None


def record(run: Run, after: int, row: dict[str, Any]) -> None:
    """As the measurement that follows number `after`. A repeat of the call does nothing."""
    try:
        run.add_measurements([row], after)
    except InputError:
        if run.measurements[after : after + 1] != (Measurement(**row),):
            raise


def _counting(run: Run) -> list[Measurement]:
    return [m for m in run.measurements if not m.excluded]


def _fingerprint(run: Run, counting: list[Measurement]) -> str:
    state = run.settings, counting, run.ledger.check_points, run.ledger.thaws
    return sha256(repr(state).encode()).hexdigest()

"""Fits a whole fleet: reads units, hands them to workers in batches, and files the results."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from hashlib import sha256
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

from fewpoint.calibration.calibration import Calibration
from fewpoint.errors import InputError
from fewpoint.files.results import encode
from fewpoint.files.tables.choices import Choice, Choices
from fewpoint.files.writing import PathLike
from fewpoint.fit.calibrate import Specification
from fewpoint.fit.prior import Prior
from fewpoint.fit.product import Product
from fewpoint.fleet.executors import Workers, open_executor
from fewpoint.fleet.folder import units_in
from fewpoint.fleet.index import Entry, Index
from fewpoint.fleet.long_table import long_table
from fewpoint.fleet.peers import FEWEST_PEERS, compare_with_peers
from fewpoint.fleet.sources import Columns, Source, Unit
from fewpoint.fleet.work import Job, Results, Settings, fit_jobs
from fewpoint.words import DIRECTION, counted

_BATCH, _BATCH_WITH_PRIOR = 8, 100  # a fraction of a second's work


@dataclass(frozen=True)
class Fleet:
    units: int
    skipped: int  # done by an earlier run
    odd: dict[str, str]  # each with what was noted about it
    failed: dict[str, str]
    compared: bool  # whether there was a prior, or enough units, to tell odd ones by
    notes: list[str]
    columns: dict[str, int]  # which were read, and in how many units


def fit_fleet(
    source: PathLike,
    output: PathLike,
    model: str | None = None,
    *,
    prior: Prior | None = None,
    resolution: float | None = None,
    reference_std: float = 0.0,
    start: Mapping[str, float] | None = None,
    bounds: Mapping[str, tuple[float | None, float | None]] | None = None,
    fixed: Mapping[str, float] | None = None,
    weights: str | None = None,
    period: float | None = None,
    x_period: float | None = None,
    product: Prior | Calibration | None = None,
    precision: str | None = None,
    conditions: Sequence[Choice] | Mapping[str, Choice] = (),
    direction: Choice | None = None,
    unit: Choice | None = None,
    x: Choice | None = None,
    y: Choices = None,
    sheet: Choice | None = None,
    decimal: str | None = None,
    workers: int | None = None,
    cluster: str | None = None,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Fleet:
    """Fit every unit of a lot, and find the odd ones. A second call goes on where it stopped.

    Args:
        source: A folder with a table for each unit, or one long table.
        output: The folder for the calibrations and the summary.
        model: As for `calibrate`, like the options from `prior` to `x_period`.
        product: As for `export`: each unit gets a record for its header. By default the prior.
        precision: That with which the header is exported, if not its default.
        conditions: The columns of further inputs, or a name for each with its column.
        direction: The column that says whether the input rose or fell.
        unit: The long table's column of names.
        x: The input's column, by name or number; `y`, `sheet` and `decimal` are as for tables.
        workers: How many local processes do the work.
        cluster: The address of a Dask scheduler that does it instead.
        progress: Called with the units done and their total.

    Returns:
        The counts, and the `.odd` and `.failed` units with their reasons.

    Example:
        >>> rows = [f"A{n},{x},{2 * x + (n + x) % 3 / 99}" for n in range(3) for x in range(6)]
        >>> with open("lot.csv", "w") as file:
        ...     print("unit,x,y", *rows, sep="\\n", file=file)
        >>> lot = fit_fleet("lot.csv", "lot", "poly:1", workers=1)
        >>> lot.units, lot.failed
        (3, {})
    """
    if not isinstance(model, str | None):
        raise InputError("A fleet takes a model by name. For your own basis, use calibrate_each.")
    stated: dict[str, Any] = {"model": model, "weights": weights}
    stated |= {"resolution": resolution, "reference_std": reference_std}
    stated |= {"start": start, "bounds": bounds, "fixed": fixed}
    stated |= {"period": period, "x_period": x_period}
    columns = Columns(x, y, sheet, decimal, _named(conditions, direction))
    options: dict[str, Any] = stated | {"prior": prior}
    Specification.checked(conditions=[name or str(c) for name, c in columns.conditions], **options)
    product = product or (None if period or x_period else prior)
    if precision and not product:
        raise InputError("float or double is for a product's firmware. Give a prior or a product.")
    firmware = Product.of(product, precision) if product else None
    settings = Settings.of(options, firmware, version("fewpoint"))
    recipe = repr((version("fewpoint"), stated, columns, firmware and firmware.identity)).encode()
    recipe = sha256(recipe + (encode(prior) if prior else b"")).digest()
    done = skipped = 0
    with (
        open_source(Path(source), unit, columns) as (total, units, notes),
        open_executor(workers, cluster) as pool,
        Index(Path(output)) as index,
    ):
        size = min(total // (4 * pool.slots) + 1, _BATCH_WITH_PRIOR if prior else _BATCH)
        progress(0, total)
        batches = iter(lambda: list(islice(units, size)), [])
        jobs = (_still_to_do(batch, recipe, index) for batch in batches)
        for results, already in _worked(jobs, settings, pool):
            index.store(results)
            done, skipped = done + len(results) + already, skipped + already
            progress(done, total)
        if not (compared := prior is not None or compare_with_peers(index)):
            notes.append(
                f"Odd units were not looked for: that takes a prior, or {FEWEST_PEERS} units "
                "that are mostly alike and cover the same range."
            )
        notes += [f"{row[0]}: {row[-1]}" for row in index.summary("ok", with_lines_left_out=True)]
        index.write_tables()
        if firmware and (loose := index.write_coefficients(firmware.heading)):
            notes.append(
                f"For {counted(loose, 'unit')}, the product's firmware adds more than a tenth "
                "of the noise. See error_over_scatter in coefficients.csv."
            )
        odd, failed = ({row[0]: row[-1] for row in index.summary(s)} for s in ("odd", "failed"))
        return Fleet(total, skipped, odd, failed, compared, notes, index.columns())


def open_source(
    path: Path, unit: Choice | None, columns: Columns
) -> AbstractContextManager[Source]:
    if not path.is_dir():
        return long_table(path, "unit" if unit is None else unit, columns)
    if unit is not None:
        raise InputError(f"{path} is a folder, so each file is one unit. Leave out --unit.")
    return nullcontext(units_in(path, columns))


def _named(
    conditions: Sequence[Choice] | Mapping[str, Choice], direction: Choice | None
) -> tuple[tuple[str, Choice], ...]:
    if isinstance(conditions, str):
        conditions = [conditions]
    if isinstance(conditions, Mapping):
        # A column that is its own name may be a number, or a heading with a unit.
        pairs = [("" if name == c else name, c) for name, c in conditions.items()]
    else:
        pairs = [("", choice) for choice in conditions]
    return tuple(pairs if direction is None else [*pairs, (DIRECTION, direction)])


def _still_to_do(units: list[Unit], recipe: bytes, index: Index) -> tuple[list[Job], int]:
    """The units to fit, and how many are done already."""
    entries = (Entry(unit.name, recipe + unit.digest) for unit in units)
    jobs = [job for job in zip(entries, units, strict=True) if not index.enrol(job[0])]
    return jobs, len(units) - len(jobs)


def _worked(
    batches: Iterator[tuple[list[Job], int]],
    settings: Settings,
    pool: Workers,
) -> Iterator[tuple[Results, int]]:
    """Only a few batches are under way at a time, which is what bounds the memory."""
    waiting: deque[tuple[Future[Results], list[Job]]] = deque()

    def oldest() -> Results:
        future, jobs = waiting.popleft()
        with _resumable():
            pool.wait_for(future)
            # Dask fails a finished task if its worker dies while the result is being fetched.
            if future.exception():
                pool.wait_for(future := pool.executor.submit(fit_jobs, jobs, settings))
            return future.result()

    for jobs, already in batches:
        yield [], already
        if jobs:
            with _resumable():
                waiting.append((pool.executor.submit(fit_jobs, jobs, settings), jobs))
        while waiting and (waiting[0][0].done() or len(waiting) > 2 * pool.slots):
            yield oldest(), 0
    while waiting:
        yield oldest(), 0


@contextmanager
def _resumable() -> Iterator[None]:
    """A unit's own errors never get here, so this is a worker or a scheduler that was lost."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The workers stopped ({error!r}). What is done is kept: run it again to go on."
        ) from error

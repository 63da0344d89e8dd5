"""Which difficulty signal gives the sharpest intervals on these rows?"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.model import Model
from fewpoint.conformal.ranks import rows_needed
from fewpoint.conformal.results import Interval
from fewpoint.conformal.rows import Rows
from fewpoint.conformal.signals import SIGNALS, Difficulty, why_unusable
from fewpoint.conformal.wrapper import Conformal
from fewpoint.errors import InputError

Part = tuple[Rows, Array]


class SignalResult(NamedTuple):
    """Means over the splits. `correlation` is of width with error, and 0 for a constant width."""

    signal: str
    coverage: float
    width: float
    score: float
    correlation: float


@dataclass(frozen=True)
class Comparison:
    """Results by interval score, the best first."""

    results: tuple[SignalResult, ...]

    def __getitem__(self, signal: str) -> SignalResult:
        return {result.signal: result for result in self.results}[signal]

    def __iter__(self) -> Iterator[SignalResult]:
        return iter(self.results)

    def __str__(self) -> str:
        line = "{:<14}{:9.3f}{:11.4g}{:11.4g}{:+13.2f}"
        head = "{:<14}{:>9}{:>11}{:>11}{:>13}".format(*SignalResult._fields)
        return "\n".join([head, *(line.format(*result) for result in self)])


def compare_signals(
    model: Any,
    X: Rows,
    y: Any,
    signals: Sequence[Difficulty] | Mapping[str, Difficulty] | None = None,
    *,
    coverage: float = 0.9,
    splits: int = 40,
    sizes: tuple[int, int, int] | None = None,
    seed: int = 0,
) -> Comparison:
    """Rank difficulty signals by their interval score, on the same random splits of the rows.

    Args:
        model: An unfitted model or a function, as `Conformal` takes it.
        X: A row of inputs for each measurement.
        y: The targets.
        signals: A list of names or functions, or a dict that names them. By default, all names
            that suit the model.
        coverage: The share of new targets that an interval should hold.
        splits: How many random splits are averaged.
        sizes: The counts of training, calibration and test rows. By default, a half and two
            quarters.
        seed: The same seed gives the same splits.

    Returns:
        The results, best first. Each has `coverage`, `width`, `score` and `correlation`.

    Example:
        >>> X = [[i] for i in range(1, 201)]
        >>> y = [i * (i % 5 - 2) for i in range(1, 201)]  # the noise grows with the input
        >>> signals = {"level": "constant", "growing": lambda X: [row[0] for row in X]}
        >>> found = compare_signals(lambda X: [0] * len(X), X, y, signals, splits=5)
        >>> found["growing"].score < found["level"].score
        True
    """
    X, y = rows.paired(X, y)
    sizes = _checked_sizes(sizes, len(y), coverage)
    named = _named(signals, model)
    measured: dict[str, list[Array]] = {name: [] for name in named}
    for number, (train, calibration, test) in enumerate(random_splits(X, y, sizes, splits, seed)):
        for name, signal in named.items():
            wrapped = Conformal(model, signal, random_state=number)
            interval = wrapped.fit(*train, calibration=calibration).interval(test[0], coverage)
            measured[name].append(_measure(interval, test[1]))
    results = [SignalResult(name, *np.mean(runs, 0).tolist()) for name, runs in measured.items()]
    return Comparison(tuple(sorted(results, key=lambda result: result.score)))


def random_splits(
    X: Rows, y: Array, sizes: Sequence[int], splits: int, seed: int
) -> Iterator[list[Part]]:
    rng = np.random.default_rng(checks.whole(seed, "seed", least=0))
    for _ in range(checks.whole(splits, "splits")):
        drawn = rng.choice(len(y), sum(sizes), replace=False)
        yield [(rows.take(X, part), y[part]) for part in np.split(drawn, np.cumsum(sizes)[:-1])]


def interval_score(interval: Interval, y: Array) -> float:
    """The mean width, plus 2 / (1 - coverage) times the mean distance by which y is missed."""
    missed = np.abs(y - np.clip(y, interval.lower, interval.upper))
    return float(np.mean(interval.width + 2 / (1 - interval.coverage) * missed))


def _measure(interval: Interval, y: Array) -> Array:
    width, error = interval.width, np.abs(y - interval.centre)
    rounding = 1e-12 * np.abs([interval.lower, interval.upper]).max()
    varies = min(np.ptp(width), np.ptp(error)) > rounding
    correlation = np.corrcoef(width, error)[0, 1] if varies else 0.0
    return np.r_[interval.covers(y).mean(), width.mean(), interval_score(interval, y), correlation]


def _named(
    signals: Sequence[Difficulty] | Mapping[str, Difficulty] | None, model: Any
) -> Mapping[str, Difficulty]:
    if signals is None:
        wrapped = Model.of(model, prefit=False)
        return {name: name for name in SIGNALS if not why_unusable(name, wrapped)}
    if isinstance(signals, Mapping):
        return signals
    named = {getattr(signal, "__name__", str(signal)): signal for signal in signals}
    if isinstance(signals, str) or len(named) != len(signals):
        raise InputError("signals must be a list with distinct names, or a dict that names them.")
    return named


def _checked_sizes(
    sizes: tuple[int, int, int] | None, total: int, coverage: float
) -> tuple[int, int, int]:
    if sizes is None:
        sizes = total - 2 * (total // 4), total // 4, total // 4
    if np.shape(sizes) != (3,):
        raise InputError("sizes must be three counts: training, calibration and test rows.")
    if sizes[1] < rows_needed(coverage):
        raise InputError(
            f"This coverage needs {rows_needed(coverage)} calibration rows, but each split has "
            f"{sizes[1]}. Give more rows, or ask for less coverage."
        )
    if (needed := sum(checks.whole(size, "each of sizes") for size in sizes)) > total:
        raise InputError(f"Each split needs {needed} rows, but there are {total}. Give more rows.")
    return sizes

"""The calibration of a sensor with several axes, and the way back from its readings."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import stdtrit

from fewpoint import checks
from fewpoint.calibration import poses
from fewpoint.checks import Array, Span
from fewpoint.errors import InputError
from fewpoint.words import counted, quantity

Conditions = Mapping[str, ArrayLike] | None
_BLOCK_ROWS = 4096
_NEWTON_STEPS = 30
_MARGIN = 0.1  # of the range, by which an input may pass its end


@dataclass(frozen=True)
class Vectors:
    """A row for each reading and a column for each axis. NaN where no input gives the reading."""

    value: Array
    std: Array
    lower: Array
    upper: Array
    covariance: Array  # a matrix for each reading
    in_range: Array  # one for each reading


@dataclass(frozen=True, eq=False)
class Evidence:
    """What was fitted."""

    rows: int
    visits: int
    sha256: str
    disturbed: tuple[int, ...]  # rows, from 0
    sample: Array  # of the visits, evenly: readings, then conditions, then any known inputs
    notes: tuple[str, ...] = ()


class Seen(NamedTuple):
    readings: Array
    inputs: Array  # as given, or else the corrected readings
    errors: Array  # corrected reading minus input, or corrected length minus magnitude


@dataclass(frozen=True, eq=False)
class AxesCalibration:
    """reading = offset + matrix @ input, plus any second-order `terms`.

    `calibrate` makes one from several columns. Without such terms, and at the middle of each
    condition's span, input = correction @ (reading - offset).

    Example:
        >>> loads = [[0, 0], [1, 0], [0, 1], [1, 1], [2, 1]]
        >>> volts = [[0.101, 0.2], [2.1, 0.301], [0.099, 3.2], [2.101, 3.3], [4.1, 3.399]]
        >>> calibrate(loads, volts).invert([1.1, 1.75]).value.round(2).tolist()
        [0.5, 0.5]
    """

    # Each term is a product of two of: 1, the inputs, and the conditions less their middles.
    pairs: tuple[tuple[int, int], ...]
    weights: Array  # term, axis
    covariance: Array  # term, axis, term, axis
    noise: Array  # the covariance of one new reading
    dof: float
    range: Array  # input, then its lowest and highest
    magnitude: float | None  # of the field, if nothing else was known of the inputs
    evidence: Evidence
    input_names: tuple[str, ...]
    reading_names: tuple[str, ...]
    units: tuple[str, str] = ("", "")
    conditions: dict[str, Span] = field(default_factory=dict)

    def __post_init__(self) -> None:
        inputs, shape = len(self.input_names), (len(self.pairs), len(self.reading_names))
        columns = shape[1] + len(self.conditions) + (0 if self.magnitude else inputs)
        found = [a.shape for a in (self.weights, self.covariance, self.noise, self.range)]
        if (
            found != [shape, shape * 2, shape[1:] * 2, (inputs, 2)]
            or self.pairs[: inputs + 1] != tuple((0, i) for i in range(inputs + 1))
            or not 0 <= np.min(self.pairs) <= np.max(self.pairs) <= inputs + len(self.conditions)
            or not self.dof > 0
            or self.evidence.sample.shape[1:] != (columns,)
        ):
            raise InputError("its parts do not fit together")

    @property
    def offset(self) -> Array:
        """The reading at zero input: the bias, or hard iron."""
        return self.weights[0]

    @property
    def matrix(self) -> Array:
        """A row for each axis of the reading, and a column for each input."""
        return self.weights[1 : 1 + len(self.range)].T

    @property
    def offset_std(self) -> Array:
        return self.weight_std[0]

    @property
    def matrix_std(self) -> Array:
        return self.weight_std[1 : 1 + len(self.range)].T

    @property
    def weight_std(self) -> Array:
        return np.sqrt(np.einsum("fafa->fa", self.covariance))

    @property
    def noise_std(self) -> Array:
        return np.sqrt(np.diag(self.noise))

    @property
    def gains(self) -> Array:
        """Each axis's sensitivity along its own direction: the lengths of the matrix's rows."""
        return poses.lengths(self.matrix)

    @property
    def gain_std(self) -> Array:
        linear, along = slice(1, 1 + len(self.range)), poses.unit(self.matrix)
        own = np.einsum("iaja->aij", self.covariance[linear, :, linear])
        return np.sqrt(np.einsum("ai,aij,aj->a", along, own, along))

    @cached_property
    def correction(self) -> Array:
        """The matrix's inverse, weighted by noise where readings outnumber inputs."""
        size = np.abs(self.range).max(axis=1)
        whitened = self.matrix * size / self.noise_std[:, None]
        return size[:, None] * np.linalg.pinv(whitened) / self.noise_std

    @property
    def terms(self) -> dict[str, int]:
        """Those beyond the offset and the matrix, each with its row of `weights`."""
        middles = [f"({name} - {np.mean(span):.10g})" for name, span in self.conditions.items()]
        names = ["", *self.input_names, *(middle.replace("- -", "+ ") for middle in middles)]
        further = list(enumerate(self.pairs))[1 + len(self.range) :]
        return {" * ".join(names[i] for i in pair if i): row for row, pair in further}

    @property
    def disturbed(self) -> tuple[int, ...]:
        """The rows, from 0, that were too far off to be fitted."""
        return self.evidence.disturbed

    @property
    def notes(self) -> tuple[str, ...]:
        """What a user must be told, such as which pose is missing."""
        if (
            not self.magnitude
            or (gaps := poses.gaps(poses.unit(self.seen.inputs))).max() <= poses.WIDEST_GAP
        ):
            return self.evidence.notes
        pose = poses.poses(len(self.range))[gaps.argmax()]
        at = {name: np.mean(span) for name, span in self.conditions.items()}
        std = self.invert(self.predict(pose * self.magnitude, at), at).std.max()
        return (
            *self.evidence.notes,
            f"Poses are missing: {poses.in_words(pose)}, and add readings. The nearest is "
            f"{gaps.max():.0f}° from there, where a corrected reading has a standard uncertainty "
            f"of {quantity(std, self.units[0], 2)}.",
        )

    @cached_property
    def seen(self) -> Seen:
        ends = np.cumsum([len(self.offset), len(self.conditions)])
        readings, at, known = np.split(self.evidence.sample, ends, axis=1)
        found = self.invert(readings, dict(zip(self.conditions, at.T, strict=True))).value
        if self.magnitude:
            return Seen(readings, found, poses.lengths(found)[:, None] - self.magnitude)
        return Seen(readings, known, found - known)

    def factor(self, coverage: float = 0.95) -> float:
        return float(stdtrit(self.dof, (1 + checks.probability(coverage)) / 2))

    def predict(self, x: ArrayLike, conditions: Conditions = None) -> Array:
        """The readings at the inputs `x`, under `conditions` given by name."""
        inputs = table(x, "x", len(self.range))
        found = products(self.factors(inputs, conditions), self.pairs) @ self.weights
        return found.reshape(*np.shape(x)[:-1], -1)

    def invert(
        self, y: ArrayLike, conditions: Conditions = None, *, coverage: float = 0.95
    ) -> Vectors:
        """Turn readings into inputs.

        Args:
            y: One reading, or a row for each.
            conditions: Each fitted condition by name: one value, or one for each reading.
            coverage: Of the interval on each axis.
        """
        readings = table(y, "y", len(self.offset))
        factors = self.factors((readings - self.offset) @ self.correction.T, conditions)
        blocks = [slice(at, at + _BLOCK_ROWS) for at in range(0, len(readings), _BLOCK_ROWS)]
        covariance = np.concatenate([self._solve(factors[at], readings[at]) for at in blocks])
        value = factors[:, 1 : 1 + len(self.range)]
        std = np.sqrt(np.einsum("nii->ni", covariance))
        half = self.factor(coverage) * std
        middle, reach = self.range.mean(axis=1), np.ptp(self.range, axis=1) * (0.5 + _MARGIN)
        widths = np.array([high - low for low, high in self.conditions.values()])
        in_range = (np.abs(value - middle) <= reach).all(axis=1)
        in_range &= (np.abs(factors[:, 1 + len(middle) :]) <= widths * (0.5 + _MARGIN)).all(axis=1)
        parts = (value, std, value - half, value + half, covariance, in_range)
        return Vectors(*(part[0] if np.ndim(y) == 1 else part for part in parts))

    def factors(self, inputs: Array, conditions: Conditions) -> Array:
        """The columns that `pairs` refers to."""
        given = conditions or {}
        if unknown := [name for name in given if name not in self.conditions]:
            raise InputError(f"This calibration has no condition {unknown[0]!r}. Leave it out.")
        if missing := [name for name in self.conditions if name not in given]:
            raise InputError(f"This calibration depends on {missing[0]}. Give its value.")
        further = [
            checks.each(given[name], name, (len(inputs),)) - np.mean(span)
            for name, span in self.conditions.items()
        ]
        return np.column_stack([np.ones(len(inputs)), inputs, *further])

    def _solve(self, factors: Array, readings: Array) -> Array:
        """Move the inputs in `factors` to the solution, and return their covariances."""
        count, back = len(self.range), self.correction
        inputs, size = factors[:, 1 : 1 + count], np.ptp(self.range, axis=1)
        solved = np.ones(len(inputs), bool)
        if self.terms:
            form = np.zeros((factors.shape[1], factors.shape[1], count))
            form[tuple(np.transpose(self.pairs))] = self.weights @ back.T
            slopes = (form + form.transpose(1, 0, 2))[:, 1 : 1 + count].transpose(0, 2, 1)
            for _ in range(_NEWTON_STEPS):
                jacobian = np.tensordot(factors, slopes, 1)
                # Past a fold of the response, a solution is not the sensor's input.
                solved &= np.linalg.det(jacobian) > 1e-6
                jacobian[~solved] = np.eye(count)
                miss = (readings - products(factors, self.pairs) @ self.weights) @ back.T
                step = np.linalg.solve(jacobian, miss[..., None])[..., 0] * solved[:, None]
                inputs += step
                if (settled := (np.abs(step) <= 1e-9 * (size + np.abs(inputs))).all(axis=1)).all():
                    break
            solved &= settled
            back = np.linalg.solve(jacobian, back[None])
        terms = products(factors, self.pairs)
        spread = np.einsum("nagb,ng->nab", np.tensordot(terms, self.covariance, 1), terms)
        covariance = back @ (spread + self.noise) @ np.swapaxes(back, -1, -2)
        inputs[~solved] = covariance[~solved] = np.nan
        return covariance


def all_pairs(factors: int) -> list[tuple[int, int]]:
    """The constant, then the linear terms, then those of second order."""
    return list(combinations_with_replacement(range(factors), 2))


def products(factors: Array, pairs: ArrayLike) -> Array:
    first, second = np.transpose(pairs)
    return factors[:, first] * factors[:, second]


def table(values: Any, name: str, columns: int) -> Array:
    """One vector or several, as rows."""
    found = np.atleast_2d(checks.finite(values, name))
    if found.ndim != 2 or found.shape[1] != columns or not len(found):
        raise InputError(
            f"{name} has shape {np.shape(values)}, but each row needs {counted(columns, 'number')}"
            ", one for each axis."
        )
    return found

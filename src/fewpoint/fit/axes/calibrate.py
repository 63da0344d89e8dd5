"""Checks measurements of several axes, fits them, and says what they lack."""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from hashlib import sha256
from inspect import signature
from typing import Any, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from fewpoint import checks
from fewpoint.calibration import poses
from fewpoint.calibration.axes import AxesCalibration, Conditions, Evidence
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.axes import visits
from fewpoint.fit.axes.ellipsoid import bulk, fit_ellipsoid, parameter_count
from fewpoint.fit.axes.solution import Solution
from fewpoint.fit.errors.rounding import last_digits
from fewpoint.models.threads import one_thread
from fewpoint.words import counted

MOST_AXES = 12
_MOST_CONDITIONS = 3
_MOST_KEPT = 2000  # visits, as evidence
_FLAT = 0.01  # the least ratio of the readings' thinnest spread to their widest
_UNLIKE = 20  # times the scatter of the other axes
_CLEAR = 2.5  # noise stds by which readings must spread, to have moved at all
_ROUND = 0.15  # the most scatter, as a share of the field
Function = TypeVar("Function", bound=Callable[..., Any])


def or_several_axes(calibrate: Function) -> Function:
    """Send a call with a magnitude, or with tables of inputs and readings, to `calibrate_axes`."""

    @wraps(calibrate)
    def either(x: Any, y: Any, *model: Any, **options: Any) -> Any:
        if x is not None and "magnitude" not in options and not (_is_wide(x) and _is_wide(y)):
            return calibrate(x, y, *model, **options)
        refuse_others(calibrate_axes, [*["model"] * len(model), *options])
        return calibrate_axes(x, y, **options)

    return cast(Function, either)


def refuse_others(function: Callable[..., Any], given: Iterable[str]) -> None:
    known = signature(function).parameters
    if others := [name for name in given if name not in known]:
        raise InputError(f"{others[0]} does not apply to several axes. Leave it out.")


def _is_wide(values: Any) -> bool:
    try:
        return np.ndim(values) == 2 and np.shape(values)[1] > 1
    except ValueError:
        return False


def axis_names(count: int, stem: str = "") -> tuple[str, ...]:
    if count <= 3:
        return tuple(f"{stem} {axis}".strip() for axis in "xyz"[:count])
    return tuple(f"{stem or 'input'} {n + 1}" for n in range(count))


def calibrate_axes(
    x: ArrayLike | None,
    y: ArrayLike,
    *,
    magnitude: float | None = None,
    conditions: Conditions = None,
    still: bool | None = None,
    units: tuple[str, str] = ("", ""),
    input_names: Sequence[str] = (),
    reading_names: Sequence[str] = (),
) -> AxesCalibration:
    """Fit a sensor with several axes, from rows in the order in which they were taken.

    Args:
        x: A row of inputs for each reading; or labels of faces, such as "+x"; or None.
        y: The readings, with a column for each axis.
        magnitude: The length of every input, where `x` is None or holds faces.
        conditions: Further inputs by name, such as a temperature.
        still: Whether to fit only the still periods of a log. By default, if it has enough.
        units: Those of the inputs and of the readings.
        input_names: One for each input.
        reading_names: One for each column of `y`.

    Example:
        >>> faces = ["+x", "-x", "+y", "-y", "+z", "-z"]
        >>> counts = [[1012, -19, 31], [-991, -21, 29], [11, 983, 30]]
        >>> counts += [[9, -1022, 31], [10, -20, 1029], [11, -19, -970]]
        >>> calibrate_axes(faces, counts, magnitude=9.81).offset.round()
        array([ 10., -20.,  30.])
    """
    readings = checks.finite(y, "y")
    if readings.ndim != 2 or not 2 <= readings.shape[1] <= MOST_AXES or len(readings) < 2:
        raise InputError(
            f"y has shape {readings.shape}. Give a row for each of several readings, and a column "
            f"for each of 2 to {MOST_AXES} axes."
        )
    (rows, axes), given = readings.shape, dict(conditions or {})
    magnitude = None if magnitude is None else checks.positive(magnitude, "magnitude")
    inputs = known_inputs(x, readings, magnitude)
    count = axes if inputs is None else inputs.shape[1]
    names = tuple(input_names) or axis_names(count)
    columns = tuple(reading_names) or axis_names(axes, "reading")
    if (len(names), len(columns), len(units)) != (count, axes, 2) or isinstance(units, str):
        raise InputError(f"Give {count} input names, {axes} reading names and 2 units, or none.")
    if len(given) > _MOST_CONDITIONS:
        raise InputError(f"Several axes can have at most {_MOST_CONDITIONS} conditions.")
    further = np.empty((rows, len(given)))
    for own, (name, values) in zip(further.T, given.items(), strict=True):
        own[:] = checks.each(values, name, (rows,))
        if not np.ptp(own):
            raise InputError(f"{name} never changes. Vary it, or leave it out.")
    for name, own in zip(columns, readings.T, strict=True):
        if (own == own[0]).all():
            raise InputError(f"{name} never changes: that axis is faulty, or not connected.")
    spans = {n: (float(v.min()), float(v.max())) for n, v in zip(given, further.T, strict=True)}
    middle = np.array([(low + high) / 2 for low, high in spans.values()])
    half = np.array([(high - low) / 2 for low, high in spans.values()])

    sample = readings[:: rows // 20 + 1]
    steps = last_digits(sample.ravel(), None).reshape(sample.shape)
    steps = np.where(sample == 0, 1, steps).min(axis=0)
    steps = np.maximum(steps, 1e-11 * np.abs(sample).max(axis=0))
    labels, notes = _labels(inputs, readings, still)
    table = np.column_stack([readings, further, *([] if inputs is None else [inputs])])
    seen = visits.gathered(labels, table, further, steps)
    means, at = seen.means[:, :axes], seen.means[:, axes : axes + len(given)]
    known = seen.means[:, axes + len(given) :]
    within, share = seen.within[:axes], np.mean(1 / seen.counts)
    floor = np.where(within > 0, within * share, 0) + np.where(within > steps**2, 0, steps**2 / 12)
    with one_thread():
        if inputs is None:
            size = np.full(count, magnitude)
            found = _from_length(
                means, (at - middle) / half, floor.mean(), bool(share < 0.1), columns
            )
            extent = np.column_stack([-size, size])
        else:
            size = np.abs(known).max(axis=0)
            factors = np.column_stack([known / np.where(size, size, 1), (at - middle) / half])
            found = _from_inputs(factors, means, floor, (*names, *given), columns, count)
            extent = np.column_stack([known[found.used].min(axis=0), known[found.used].max(axis=0)])
    scales = np.concatenate([[1], size, half])[np.array(found.pairs)].prod(axis=1)[:, None]
    is_off = (seen.of_row >= 0) & ~found.used[seen.of_row]
    is_off[seen.spikes] = True
    kept = np.flatnonzero(found.used)
    if inputs is not None and count == axes <= 3:
        notes += _unlike_axes(found, columns, has_faces=magnitude is not None)
    evidence = Evidence(
        rows,
        len(kept),
        sha256(np.ascontiguousarray(table, "<f8").data).hexdigest(),
        tuple(np.flatnonzero(is_off).tolist()),
        seen.means[kept[:: len(kept) // _MOST_KEPT + 1]],
        tuple(notes + ([] if inputs is None else _missing_loads(known, names, magnitude))),
    )
    return AxesCalibration(
        tuple(found.pairs),
        found.weights / scales,
        found.covariance / scales[:, :, None, None] / scales,
        found.scatter + np.diag(within * (1 - share)),
        float(found.dof),
        extent,
        magnitude if inputs is None else None,
        evidence,
        names,
        columns,
        (units[0], units[1]),
        spans,
    )


def known_inputs(x: Any, readings: Array, magnitude: float | None) -> Array | None:
    axes = readings.shape[1]
    if x is None:
        if magnitude is None:
            raise InputError("Give the inputs, or the strength of the field as magnitude.")
        if axes > 3:
            raise InputError(f"A field's strength calibrates 2 or 3 axes, but there are {axes}.")
        return None
    if np.iterable(x) and isinstance(next(iter(np.asarray(x, object).flat), None), str):
        if magnitude is None or axes != 3:
            raise InputError("Faces need three axes, and the field's strength as magnitude.")
        labels, index = np.unique(np.asarray(x, str).ravel(), return_inverse=True)
        if unknown := [str(label) for label in labels if poses.face(label) is None]:
            raise InputError(f"{unknown[0]!r} is not a face. Write +x, -x, +y, -y, +z or -z.")
        x = magnitude * np.array([poses.face(label) for label in labels])[index]
    elif magnitude is not None:
        raise InputError("Give either the inputs or their magnitude, and not both.")
    inputs = checks.finite(x, "x")
    if inputs.ndim != 2 or not 1 <= inputs.shape[1] <= axes:
        raise InputError(
            f"x has shape {inputs.shape}, but {axes} axes can tell at most {axes} inputs apart. "
            "Give a row for each reading, and a column for each input."
        )
    checks.same_length(x=inputs, y=readings)
    return inputs


def _labels(inputs: Array | None, readings: Array, still: bool | None) -> tuple[Array, list[str]]:
    """Which visit each row belongs to, and a note if rows were passed over."""
    if inputs is not None:
        return visits.repeats(inputs), []
    labels = visits.still_periods(readings)
    moving, periods = labels < 0, len(set(labels[labels >= 0].tolist()))
    if still or (still is None and periods >= 2 * readings.shape[1] and moving.mean() < 0.75):
        if not periods:
            raise InputError("The log has no still period. Hold each pose for 30 rows or more.")
        found = f"{counted(periods, 'still period')}, each of which counts once"
        return labels, [f"The log has {found}. The other {moving.sum()} rows are not fitted."]
    return np.where(moving, np.arange(len(labels)), labels), []


def _unlike_axes(found: Solution, names: Sequence[str], has_faces: bool) -> list[str]:
    """With few rows, a mistake cannot be told from the sensor, but it sets its axis apart."""
    matrix, said = found.weights[1 : 1 + len(names)], []
    relative = np.sqrt(np.diag(found.scatter)) / np.linalg.norm(matrix, axis=0)
    if (ratio := relative.max() / np.sort(relative)[-2]) > _UNLIKE:
        said.append(
            f"{names[int(relative.argmax())]} scatters {ratio:.0f} times as much as the other "
            "axes. Check its column for a mistyped value."
        )
    if has_faces and 0 < (is_reversed := np.diag(matrix) < 0).sum() < len(names):
        listed = " and ".join(np.array(names)[is_reversed])
        said.append(
            f"The reading of {listed} falls as its axis is turned up. If that is not expected, "
            "check the signs of the faces."
        )
    return said


def _from_length(
    means: Array, conditions: Array, floor: float, repeated: bool, names: Sequence[str]
) -> Solution:
    axes = means.shape[1]
    needed = 2 * axes if repeated else parameter_count(axes, conditions.shape[1]) + 2
    # A row that was pasted twice is no further pose.
    count = len(np.unique(means @ np.pi ** np.arange(axes)))
    if count < needed:
        raise InputError(
            f"There are too few poses: {count}, where {needed} are needed. Measure more poses."
        )
    start = bulk(means)
    _refuse_flat(means, start[2], 0, names)
    found = fit_ellipsoid(means, conditions, start, floor, repeated)
    noise = np.sqrt(found.scatter[0, 0])
    if noise > _ROUND * found.weights[1 : 1 + axes].trace() / axes:
        raise InputError(
            "The readings lie on no ellipsoid. Turn the sensor in all directions, in a steady "
            "field, and check that the columns are the axes of one sensor."
        )
    _refuse_flat(means, found.used, noise, names)
    return found


def _refuse_flat(means: Array, used: Array, noise: float, names: Sequence[str]) -> None:
    """Judged on the `used` visits, as disturbed ones alone may have left the plane."""
    centred = means - means[used].mean(axis=0)
    variances, directions = np.linalg.eigh(centred[used].T @ centred[used] / used.sum())
    if variances[0] > (thin := max(_FLAT**2 * variances[-1], (_CLEAR * noise) ** 2)):
        return
    some_leave = ((centred[~used] @ directions[:, 0]) ** 2 > _CLEAR**2 * thin).any()
    if len(names) == 2:
        which = "Most of the" if some_leave else "The"
        raise InputError(
            f"{which} readings lie on one line. Turn the sensor through a full circle."
        )
    if some_leave:
        raise InputError(
            "Most of the readings lie in one plane, and the rest hold so few poses that they may "
            "be outliers. Turning the sensor over is not enough: tilt it onto each of its sides, "
            "and add readings there."
        )
    if (normal := np.abs(directions[:, 0])).max() > 0.95:
        name = names[int(normal.argmax())]
        raise InputError(
            f"The readings lie in one plane, as {name} hardly changes. Either "
            "that axis is dead, or the sensor was turned only about it: tilt it onto each of its "
            "sides as well. Or fit the other two axes alone, but the magnitude must then be the "
            "field's part in that plane: for a level compass, its strength times cos(dip)."
        )
    raise InputError(
        "The readings lie in one plane, so the sensor was turned about one axis only. Turn it "
        "about the other two as well."
    )


def _from_inputs(
    factors: Array,
    means: Array,
    floor: Array,
    names: Sequence[str],
    columns: Sequence[str],
    count: int,
) -> Solution:
    from fewpoint.fit.axes.known import fit_known  # loading ARD takes longer than a triad's fit

    if len(means) < len(names) + 2:
        raise InputError(
            f"There are too few poses or loads: {len(means)}, where {len(names) + 2} are needed."
        )
    _, sizes, mixes = np.linalg.svd(factors - factors.mean(axis=0), full_matrices=False)
    if sizes[-1] <= 1e-6 * sizes[0] or not sizes[0]:
        *rest, last = [n for n, part in zip(names, mixes[-1], strict=True) if abs(part) > 0.01]
        fault = f"changes only together with {' and '.join(rest)}" if rest else "never changes"
        raise InputError(f"The inputs lie in one plane: {last} {fault}. Vary it on its own.")
    found = fit_known(np.column_stack([np.ones(len(means)), factors]), means, floor)
    noise = np.sqrt(np.diag(found.scatter))
    moved = factors[found.used, :count].std(axis=0)[:, None] * found.weights[1 : 1 + count] / noise
    if np.linalg.svd(moved, compute_uv=False)[-1] < _CLEAR:
        if (response := np.linalg.norm(moved, axis=0)).min() < _CLEAR:
            raise InputError(
                f"{columns[int(response.argmin())]} does not follow the inputs. Either that axis "
                "is dead, or the inputs or faces are wrong in some rows."
            )
        raise InputError(
            "The readings cannot tell the inputs apart. Check that no column is a copy of "
            "another, and that each input moves the readings by more than their noise."
        )
    return found


def _missing_loads(inputs: Array, names: Sequence[str], magnitude: float | None) -> list[str]:
    if magnitude is not None:
        return ["Any tilt of the faces counts as cross-axis error."]
    loaded = (inputs != 0).astype(float)
    if not len(apart := np.argwhere(np.triu(loaded.T @ loaded == 0))):
        return []
    first, second = (names[i] for i in apart[0])
    return [
        f"Some inputs, such as {first} and {second}, were never applied together. The uncertainty "
        "does not cover what they do in combination: add such loads."
    ]

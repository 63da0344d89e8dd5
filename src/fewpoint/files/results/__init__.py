"""Calibrations and priors as versioned JSON."""

from pathlib import Path
from typing import Any

import msgspec

from fewpoint.calibration.axes import AxesCalibration
from fewpoint.calibration.calibration import Calibration
from fewpoint.errors import InputError, MissingFunctionError
from fewpoint.files.results import conversion, schema, version1
from fewpoint.files.results.conversion import Functions
from fewpoint.files.results.records import Record, SeveralAxes, calibration_of, record_of
from fewpoint.files.runs.run import Run, open_run
from fewpoint.files.writing import PathLike, is_run, protect, read_file, write_file
from fewpoint.fit.prior import Prior
from fewpoint.loop.single.session import Session

_FORMATS = (schema.CALIBRATION, schema.PRIOR, schema.AXES)
_TABLES = (".csv", ".tsv", ".xlsx", ".xls", ".ods")


def save(
    result: Calibration | Session | Run | Record | Prior | SeveralAxes, path: PathLike
) -> None:
    """Write a result as JSON, over nothing but an earlier one of its kind.

    Args:
        result: A calibration or a prior. A session or a run is saved as its calibration, with its
            measurements, history and verdict.
        path: The file.

    Example:
        >>> save(calibrate([0, 1, 2, 3], [0.1, 1.0, 2.1, 2.9], "poly:1"), "cal.json")
        >>> load("cal.json").model
        'poly:1'
    """
    write_saved(encode(result), path)


def encode(result: Calibration | Session | Run | Record | Prior | SeveralAxes) -> bytes:
    stored: object
    if isinstance(result, SeveralAxes):
        stored = conversion.stored_axes(calibration_of(result))
    elif isinstance(result, Prior):
        stored = conversion.stored_prior(result)
    else:
        stored = conversion.stored_record(record_of(result))
    return msgspec.json.encode(stored, enc_hook=lambda array: array.tolist())


def write_saved(encoded: bytes, path: PathLike) -> None:
    """Write what `encode` gave, over nothing but an earlier result of the same format."""
    name = next(name for name in map(str.encode, _FORMATS) if name in encoded[:64])
    protect(path, lambda start: name in start)
    if Path(path).suffix.lower() in _TABLES:
        raise InputError(
            f"{path} is named like a table, but a result is saved as JSON. End the name with "
            ".json. For a run's measurements, use `fewpoint show RUN -o ROWS.csv`."
        )
    write_file(path, encoded)


def load(path: PathLike, functions: Functions = ()) -> Calibration | AxesCalibration | Prior:
    """Read what `save` wrote, or a run's calibration. No code in the file is ever run.

    Args:
        path: The file, of this or any earlier format version.
        functions: Your own functions that the model uses, which a file only names.

    Returns:
        A calibration or a prior.

    Example:
        >>> save(calibrate([0, 1, 2, 3], [0.1, 1.0, 2.1, 2.9], "poly:1"), "cal.json")
        >>> print(f"{load('cal.json').invert(2.0).value:.1f}")
        2.0
    """
    found = load_any(path, functions)
    return found.calibration if isinstance(found, Record) else found


def load_record(path: PathLike, functions: Functions = ()) -> Record:
    if isinstance(found := load_fitted(path, functions), AxesCalibration):
        raise InputError(f"{path} has several axes, and this takes a calibration of one.")
    return found


def load_fitted(path: PathLike, functions: Functions = ()) -> Record | AxesCalibration:
    if isinstance(found := load_any(path, functions), Prior):
        raise InputError(f"{path} is a prior. Give a calibration or a run.")
    return found


def load_prior(path: PathLike) -> Prior:
    if not isinstance(found := load_any(path), Prior):
        raise InputError(
            f"{path} is a calibration. Learn a prior from several with `fewpoint prior`."
        )
    return found


def load_any(path: PathLike, functions: Functions = ()) -> Record | AxesCalibration | Prior:
    if is_run(path):
        run = open_run(path, functions)
        return record_of(run) if isinstance(run, Run) else run.calibration
    content = read_file(path)
    try:
        saved = msgspec.json.decode(content, type=dict[str, Any])
        if (version := saved["version"]) <= schema.VERSION or saved["format"] not in _FORMATS:
            return _converted(saved, functions)
    except MissingFunctionError:
        raise
    except (msgspec.MsgspecError, ValueError, LookupError, TypeError, RecursionError) as error:
        cause = f" ({error})" if isinstance(error, msgspec.ValidationError | InputError) else ""
        raise InputError(
            f"{path} is not a saved calibration, prior or run, or is damaged{cause}. "
            "Make one with `fewpoint fit FILE -o CAL.json`."
        ) from None
    raise InputError(
        f"{path} has format version {version}, from a newer Fewpoint; this one reads up "
        f"to {schema.VERSION}. Upgrade Fewpoint."
    )


def _converted(saved: dict[str, Any], functions: Functions) -> Record | AxesCalibration | Prior:
    if saved["format"] == schema.AXES:
        return conversion.axes_from(saved)
    if saved["format"] == schema.PRIOR:
        return conversion.prior_from(saved)
    current = version1.migrated(saved) if saved["version"] == 1 else saved
    return conversion.record_from(msgspec.convert(current, schema.Calibration), list(functions))

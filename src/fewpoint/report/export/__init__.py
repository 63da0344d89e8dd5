"""A calibration as something that a device can run."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from numpy.typing import ArrayLike

from fewpoint.calibration.calibration import Calibration
from fewpoint.calibration.precision import PRECISIONS
from fewpoint.errors import InputError
from fewpoint.files.results.records import Record, SeveralAxes, calibration_of, record_of
from fewpoint.files.runs.run import Run
from fewpoint.files.writing import PathLike, protect, write_file
from fewpoint.fit.prior import Prior
from fewpoint.fit.product import COLUMNS, Product, is_record
from fewpoint.loop.single.session import Session
from fewpoint.loop.single.station import USUAL_POINTS, Station
from fewpoint.report.export import c_header, lookup_table, product_files, station, wasm
from fewpoint.report.export.statement import SIGNATURE, Exported, identifier
from fewpoint.report.export.target import Target


@dataclass(frozen=True)
class Format:
    title: str
    stem: str  # of the file that the page offers
    write: Callable[[Record, Target, str], Exported]
    mark: str  # by which an earlier export is known, so that nothing else is written over
    precisions: tuple[str, ...] = tuple(PRECISIONS)

    def to_try(self, precision: str | None) -> tuple[str, ...]:
        if precision not in (None, *self.precisions):
            raise InputError(
                f"This format takes {' or '.join(self.precisions)}, not {precision!r}."
            )
        return (precision,) if precision else self.precisions

    def build(self, record: Record, name: str, precision: str | None) -> Exported:
        # The plain functions decide the type, so that conditions never change their signatures.
        for tried in self.to_try(precision):
            target = Target.of(record.calibration, PRECISIONS[tried])
            if target.holds_calibration:
                break
        return self.write(record, target, name)


FORMATS = {
    "h": Format("C header", "firmware", c_header.write, SIGNATURE),
    "csv": Format("Lookup table (CSV)", "table", lookup_table.write, lookup_table.ERROR_COLUMNS),
    "wasm": Format("WebAssembly", "component", wasm.write, SIGNATURE, ("double",)),
}


def export(
    source: Calibration | Session | Run | Record | Prior | SeveralAxes,
    path: PathLike,
    precision: str | None = None,
    *,
    product: Prior | Calibration | None = None,
    goal: float | str | None = None,
    points: int = USUAL_POINTS,
    step: float | None = None,
    settings: ArrayLike | None = None,
) -> Exported:
    """Write the format that the path ends in, and say what error it adds.

    Args:
        source: A calibration, for .h, .csv or .wasm. A prior gives one header for all its units.
        path: The file.
        precision: "float" or "double". By default it is the narrowest that the calibration allows.
        product: A prior, or one unit that was fitted with the product's formula. With it, .h is
            the header for all units, and .bin or .csv holds the calibration's coefficients.
        goal: With a prior, write a station (.h or .wasm) that calibrates each unit to this goal.
        points: The most measurements that the station takes.
        step: As for `Session`, like `settings`.

    Example:
        >>> x = [0, 2, 4, 6, 8, 10]
        >>> units = [calibrate(x, [gain * v for v in x]) for gain in (0.98, 1.01, 1.02)]
        >>> prior = Prior.learn(units)
        >>> header, record = export(prior, "cell.h"), export(units[0], "A1.bin", product=prior)
        >>> record.reading_error < 0.01
        True
    """
    kind, stem = Path(path).suffix.removeprefix(".").lower(), Path(path).stem
    name, is_earlier = identifier(stem), _has(SIGNATURE)
    if isinstance(source, SeveralAxes) and (product or goal is not None):
        raise InputError("A sensor with several axes has no product or station. Leave that out.")
    if precision == "float" and goal is not None:
        raise InputError("A station works in double. Leave out --float.")
    if goal is None and (points != USUAL_POINTS or step is not None or settings is not None):
        raise InputError("points, step and settings are for a station. Give its goal too.")
    if isinstance(source, SeveralAxes):
        from fewpoint.report.axes.export import axes_header

        if kind != "h":
            raise InputError("Several axes are exported as a C header. End the name in .h.")
        exported = axes_header(calibration_of(source), name, FORMATS[kind].to_try(precision))
    elif isinstance(source, Prior):
        if product or kind not in (("h",) if goal is None else ("h", "wasm")):
            raise InputError(
                "A prior is exported as NAME.h, or with a goal as NAME.h or NAME.wasm."
            )
        if goal is None:
            exported = product_files.header(Product.of(source, precision), name)
        else:
            plan = Station.of(source, goal, points, step, settings)
            exported = station.header(plan, name) if kind == "h" else station.component(plan)
    elif goal is not None:
        raise InputError("A station is made from a prior. Learn one with `fewpoint prior`.")
    elif product and kind == "h":
        exported = product_files.header(Product.of(product, precision), name)
    elif product and kind in ("bin", "csv"):
        exported = product_files.unit(Product.of(product, precision), record_of(source), stem, kind)
        is_earlier = is_record if kind == "bin" else _has(",".join(COLUMNS))
    elif product:
        raise InputError(
            "With a product, write its header as NAME.h, or a unit's coefficients as NAME.bin "
            "or NAME.csv."
        )
    elif kind in FORMATS:
        exported = FORMATS[kind].build(record_of(source), name, precision)
        is_earlier = _has(FORMATS[kind].mark)
    elif kind == "bin":
        raise InputError("A .bin file holds a unit of a product. Add --product PRIOR.json.")
    else:
        endings = ", ".join(f".{known}" for known in FORMATS)
        raise InputError(f"There is no export format {kind!r}. End the name in one of {endings}.")
    protect(path, is_earlier, 1 << 16)
    write_file(path, exported.content)
    return exported


def _has(mark: str) -> Callable[[bytes], bool]:
    return lambda start: mark.encode() in start

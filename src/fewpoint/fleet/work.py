"""What a worker does. It touches no file, so a cluster needs no shared disk."""

import json
import pickle
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from itertools import starmap
from typing import Any, NamedTuple
from zlib import crc32

from fewpoint.calibration.calibration import Calibration
from fewpoint.errors import InputError
from fewpoint.files.results import encode
from fewpoint.files.tables.fitting import data_in, record_for
from fewpoint.files.tables.selection import Selection, left_out_note
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.product import Product
from fewpoint.fleet.executors import require_version
from fewpoint.fleet.fitting import Fitter, fitter
from fewpoint.fleet.index import Entry, packed
from fewpoint.fleet.plain import read_together
from fewpoint.fleet.sources import TableFile, Unit
from fewpoint.models.threads import one_thread
from fewpoint.words import heading

_MOST_LINES_NOTED = 5


Job = tuple[Entry, Unit]
Results = list[tuple[Entry, bytes]]


class Settings(NamedTuple):
    packed: bytes  # by which a worker knows that it has prepared for them already
    version: str

    @classmethod
    def of(cls, options: dict[str, Any], product: Product | None, version: str) -> "Settings":
        """`options` are those of `calibrate`."""
        return cls(pickle.dumps((options, product)), version)


class _Worker(NamedTuple):
    fit: Fitter
    product: Product | None
    compares: bool  # whether the units will be compared with each other, for lack of a prior


@lru_cache(1)
def _prepared(settings: Settings) -> _Worker:
    """Kept from batch to batch, with all that they have factorised."""
    require_version("A worker that joined", version("fewpoint"), settings.version)
    options, product = pickle.loads(settings.packed)
    return _Worker(fitter(options, reviewed=False), product, not options.get("prior"))


def fit_jobs(jobs: list[Job], settings: Settings) -> Results:
    """For each unit its line of the summary, and its calibration's file unless it failed."""
    worker, results = _prepared(settings), []
    read = read_together({u.name: u.read for _, u in jobs if isinstance(u.read, TableFile)})
    with one_thread():
        for entry, unit in jobs:
            try:
                chosen = read.get(unit.name) or unit.read()
                entry = entry._replace(note=_faults(chosen))
                results.append(_fit_unit(entry, chosen, unit.file, worker))
            except Exception as error:  # whatever goes wrong must spoil only this unit
                reason = str(error) if isinstance(error, InputError) else repr(error)
                results.append((entry.failed(f"{entry.note} {reason}".strip()), b""))
    return results


def _fit_unit(entry: Entry, chosen: Selection, file: str, worker: _Worker) -> tuple[Entry, bytes]:
    product = worker.product
    if product and chosen.units != product.prior.measured_in:
        chosen = chosen.in_units(product.prior.measured_in, "the product is")
    if not len(data := data_in(chosen)):
        raise InputError("No usable measurement is left.")
    found = worker.fit(data, chosen.units)
    record = record_for(found, chosen, data, file)
    saved = encode(record)
    entry = entry._replace(
        status="odd" if found.odd else "ok",
        rows=found.rows,
        low=found.range[0],
        high=found.range[1],
        noise_std=float(found.noise_std),
        finding=found.finding,
        note=" ".join([entry.note, *chosen.conversions, *record.notes]).strip(),
        points=packed(_sound(found, data)) if worker.compares else b"",
        size=len(saved),
        checksum=crc32(saved),
        coefficients=product.coefficients(found).cells() if product else "",
        parameters=_parameters(found) if found.is_classical else "",
        columns="input {}, reading {}".format(*map(heading, record.names, record.units)),
        left_out=len(chosen.left_out) + len(found.wild),
    )
    return entry, saved


def _sound(found: Calibration, data: Dataset) -> Dataset:
    """Without outliers, and unwrapped as the curve is."""
    sound = data.without(found.wild) if found.wild else data
    if not any(found.curve.periods):
        return sound
    x = found.curve.within_turn(sound.x)
    off = found.curve.residuals(x, sound.y, sound.conditions)
    return replace(sound, x=x, y=found.curve.mean(x, sound.conditions) + off)


def _parameters(found: Calibration) -> str:
    stds = {f"std of {name}": std for name, std in found.parameter_std.items()}
    return json.dumps(found.parameters | stds)


def _faults(chosen: Selection) -> str:
    shown, rest = chosen.left_out[:_MOST_LINES_NOTED], chosen.left_out[_MOST_LINES_NOTED:]
    more = [f"So are {len(rest)} more."] if rest else []
    return " ".join([*starmap(left_out_note, shown), *more])

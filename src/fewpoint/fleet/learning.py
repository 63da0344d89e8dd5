"""A prior from the saved calibrations of earlier units."""

import csv
from collections.abc import Iterable
from pathlib import Path

from fewpoint.files.results import load_record
from fewpoint.files.writing import PathLike, read_file
from fewpoint.fit.prior import Prior


def learn_prior(paths: Iterable[PathLike]) -> tuple[Prior, list[str]]:
    """From calibrations, runs or folders. Also the units that a fleet found odd.

    Those are left out, since a prior that has seen a fault takes it for normal.
    """
    files: list[Path] = []
    odd: dict[Path, str] = {}
    for given in map(Path, paths):
        if (given / "odd.csv").is_file():
            rows = csv.DictReader(read_file(given / "odd.csv").decode("utf-8-sig").splitlines())
            odd |= {given / row["calibration"]: row["unit"] for row in rows}
        folder = given / "units" if (given / "units").is_dir() else given
        files += sorted(set(folder.glob("*.json")) - odd.keys()) if folder.is_dir() else [given]
    learned = Prior.learn((load_record(path).calibration for path in files), list(map(str, files)))
    return learned, [name for path, name in odd.items() if path not in files]

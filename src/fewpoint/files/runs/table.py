"""A run's measurements as CSV."""

from fewpoint.files.runs.run import Run
from fewpoint.files.writing import PathLike, csv_text, protect, write_file
from fewpoint.loop.single import remarks
from fewpoint.words import heading, inert

_LAST_COLUMNS = ("number", "recorded", "left out", "remark")
_LONGEST_HEADER = 4096


def write_measurements(run: Run, path: PathLike) -> None:
    """A reading that does not count has its own column, so that no later fit takes it in."""
    ending = ",".join(_LAST_COLUMNS).encode()
    protect(path, lambda start: start.splitlines()[0].endswith(ending), _LONGEST_HEADER)
    session = run.session
    taken, said = session.measurements, remarks.on(session)
    stds = [n for n in ("y_std", "x_std") if any(getattr(m, n) is not None for m in taken)]
    conditions = list(dict.fromkeys(name for m in taken for name in m.conditions))
    rows: list[list[object]] = [
        [*map(heading, run.names, run.units), *stds, *conditions, *_LAST_COLUMNS]
    ]
    for i, m in enumerate(taken):
        counted, left_out = (None, m.y) if m.left_out else (m.y, None)
        further = [*(getattr(m, name) for name in stds), *map(m.conditions.get, conditions)]
        rows.append([m.x, counted, *further, i + 1, run.times[i], left_out, said[i]])
    text = csv_text(map(inert, row) for row in rows)
    # With the byte-order mark, spreadsheets read units such as °C correctly.
    write_file(path, text.encode("utf-8-sig", "replace"))

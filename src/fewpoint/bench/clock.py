"""How long moves and readings take: as a bench file says, and as the clock showed."""

from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from fewpoint.bench.benchfile import is_read, is_set, links, read_bench
from fewpoint.errors import blaming
from fewpoint.files.writing import PathLike
from fewpoint.loop.single.session import Session
from fewpoint.loop.single.timing import Move, Timing

_WORTH_PLANNING = 10.0  # seconds of settling, below which the fewest readings will do
_OFF = 1.5  # the ratio from which the clock overrules a timing


class TimedMove(NamedTuple):
    """From the command until settled. The `distance` of a first move is not known."""

    condition: str | None  # None for the input
    distance: float | None
    seconds: float


@dataclass
class Clock:
    """Filled in as a run goes. `readings` has the seconds of each measurement, with its repeats."""

    moves: list[TimedMove] = field(default_factory=list)
    readings: list[float] = field(default_factory=list)

    def corrected(self, session: Session) -> Timing | None:
        """The session's timing, with each figure replaced that the clock shows to be far off."""
        if not (timing := session.timing) or not self.readings:
            return timing
        read, moves = float(np.median(self.readings)), timing.moves(session.limits.conditions)
        for i, variable in enumerate(session.limits.variables):
            own = [m for m in self.moves if m.condition == (variable.name if i else None)]
            seen = np.array([(1, m.distance, m.seconds) for m in own if m.distance is not None])
            if len(seen) >= 2:
                terms = seen[:, :2] / [1, np.ptp(variable.span)]
                if _is_off(np.sum(terms @ astuple(moves[i])), seen[:, 2].sum()):
                    moves[i] = Move(*nnls(terms, seen[:, 2])[0].round(2))
        read = round(read, 3) if _is_off(timing.read, read) else timing.read
        found = Timing(read, moves[0], dict(zip(session.limits.conditions, moves[1:], strict=True)))
        return timing if (read, moves) == (timing.read, timing.moves(found.conditions)) else found


def _is_off(stated: float, seen: float) -> bool:
    return abs(stated - seen) > 0.01 and not stated / _OFF < seen < stated * _OFF


def stated_timing(path: PathLike, settable: Iterable[str]) -> Timing | None:
    """None if nothing takes long to settle. `steady` counts as one wait."""
    with blaming(f"{path}:"):
        procedure, tables = read_bench(path)
        shared = links(tables)
        conditions = {name: tables.get(f"conditions.{name}", {}) for name in settable}
        moves = {n: Move(own.get("settle", 0)) for n, own in conditions.items() if is_set(own)}
        input = Move(tables["source"].get("settle", 0))
    if max(move.settle for move in (input, *moves.values())) < _WORTH_PLANNING:
        return None
    once = sum(
        max(table.get("read_time", 0), shared[table["address"]].get("pace", 0))
        for table in filter(is_read, tables.values())
    )
    return Timing(procedure.get("repeats", 1) * (once or 1), input, moves)

"""Finds the odd units where there is no prior, by learning one from the rest of the fleet."""

from collections.abc import Callable
from dataclasses import replace
from hashlib import sha256
from heapq import nsmallest

import numpy as np

from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import spread
from fewpoint.errors import InputError
from fewpoint.files.results import load_record
from fewpoint.fit.informed import with_evident_terms
from fewpoint.fit.prior import Prior, in_one_turn
from fewpoint.fleet.fitting import informed_at
from fewpoint.fleet.index import Entry, Index, unpacked
from fewpoint.models.variable import scattered

FEWEST_PEERS = 10
_MOST_PEERS = 40
_PLACES = 101
_FIT_ERROR = 0.15  # noise stds, by which curves differ even if their units do not
_DOUBTED = 0.4  # a sample of a lot that is a fifth odd seldom holds more


def compare_with_peers(index: Index) -> bool:
    """Remark on the odd units. False if too few units cover a common range to tell."""
    # By a hash, since a fault of one fixture may come back at a steady stride.
    drawn = nsmallest(_MOST_PEERS, index.fitted(), lambda e: sha256(e.unit.encode()).digest())
    sample = _on_one_range(drawn)
    if len(sample) < FEWEST_PEERS:
        return False
    curves = {entry.unit: load_record(index.path(entry.unit)).calibration for entry in sample}

    def without(*units: str) -> Callable[[Entry], bool]:
        return _judge([fit for unit, fit in curves.items() if unit not in units])

    # Odd units would blunt the prior and hide each other, so it grows from the most alike.
    odd = _furthest(curves)
    while odd:
        judge = without(*odd)
        if len(still := {e.unit for e in sample if e.unit in odd and judge(e)}) == len(odd):
            break
        odd = still
    # A unit is never judged by a prior that it helped to make.
    odd |= {e.unit for e in sample if e.unit not in odd and without(e.unit, *odd)(e)}
    if len(odd) > len(sample) * _DOUBTED:
        return False
    common = without(*odd)
    for entry in index.fitted():
        try:
            if (without(entry.unit, *odd) if entry.unit in curves else common)(entry):
                index.remark(entry.unit, "odd", "This unit is unlike the rest of the fleet.")
        except InputError:
            index.remark(entry.unit, "odd", "Its inputs reach far beyond those of the other units.")
    return True


def _furthest(units: dict[str, Calibration]) -> set[str]:
    """Peels off one unit at a time: the furthest out along any way in which the rest differ."""
    names, fits = list(units), list(units.values())
    x, given = fits[0].input.grid(_PLACES), scattered(fits[0].curve.model.conditions, _PLACES)
    curves = np.array([fit.curve.mean(x, given) for fit in fits])
    curves = in_one_turn(curves, curves[0], fits[0].curve.periods.reading)
    noise = np.median([fit.errors.scatter(x) for fit in fits], axis=0)
    curves /= np.maximum(noise, 1e-13 * np.abs(curves).max() or 1) * _PLACES**0.5
    for _ in range(int(_DOUBTED * len(names))):
        centred = curves - curves.mean(axis=0)
        scores = centred @ np.linalg.svd(centred, full_matrices=False)[2].T
        off = np.abs(scores - np.median(scores, axis=0))
        worst = int((off / np.hypot(np.median(off, axis=0), _FIT_ERROR)).max(axis=1).argmax())
        curves = np.delete(curves, worst, axis=0)
        del names[worst]
    return units.keys() - set(names)


def _judge(peers: list[Calibration]) -> Callable[[Entry], bool]:
    """Tells whether a unit contradicts the prior that these make."""
    prior, turn = Prior.describing(peers), peers[0].curve.periods.reading
    shared = informed_at(prior)

    def is_odd(entry: Entry) -> bool:
        data = unpacked(entry.points)
        if turn:
            data = replace(data, y=in_one_turn(data.y, peers[0].curve.mean(data.x), turn))
        if not data.conditions:
            return shared(data.x).fit(data).odd
        input = replace(prior.input, span=spread(np.append(data.x, prior.range)))
        return with_evident_terms(prior, data, input).fit(data).odd

    return is_odd


def _on_one_range(sample: list[Entry]) -> list[Entry]:
    """Close enough to the typical range that any subset of them makes a prior."""
    if not sample:
        return []
    ends = np.array([(entry.low, entry.high) for entry in sample])
    typical = np.median(ends, axis=0)
    near = np.abs(ends - typical).max(axis=1) <= 0.02 * np.ptp(typical)
    return [entry for entry, kept in zip(sample, near, strict=True) if kept]

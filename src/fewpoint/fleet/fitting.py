"""Fits one unit after another, sharing the work that depends only on the set points."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fewpoint.calibration.calibration import Calibration
from fewpoint.checks import Array, spread
from fewpoint.fit.calibrate import Fit, Specification
from fewpoint.fit.choice import ModelLike
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.informed import Informed
from fewpoint.fit.prior import Prior

_DESIGNS_KEPT = 16

Measured = tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, Mapping[str, ArrayLike]]
Fitter = Callable[[Dataset, tuple[str, str]], Calibration]


def calibrate_each(
    units: Iterable[Measured],
    model: ModelLike = None,
    *,
    prior: Prior | None = None,
    **options: Any,
) -> Iterator[Calibration]:
    """What `calibrate` gives for each unit, one at a time, and far sooner under a prior.

    Args:
        units: For each, its inputs and readings, and then any conditions by name.
        model: As for `calibrate`, like `prior`.
        options: Those of `calibrate` that hold for a whole lot, such as `resolution`, `start`
            or `period`.

    Example:
        >>> x = [0, 1, 2, 3]
        >>> lot = [(x, [0.0, 1.1, 2.2, 3.3]), (x, [0.0, 0.9, 1.8, 2.7])]
        >>> [f"{unit.coefficients[1]:.1f}" for unit in calibrate_each(lot, "poly:1")]
        ['1.1', '0.9']
    """
    fit = fitter({"model": model, "prior": prior, **options})
    stated = options.get("units", ("", ""))
    return (fit(Dataset.checked(x, y, None, None, *given), stated) for x, y, *given in units)


def fitter(options: Mapping[str, Any], reviewed: bool = True) -> Fitter:
    """A formula depends on a table's units and conditions, so it is read once for each kind."""
    informed = informed_at(options["prior"]) if options.get("prior") else None

    @lru_cache(_DESIGNS_KEPT)
    def specified(units: tuple[str, str], conditions: tuple[str, ...]) -> Specification:
        spec = Specification.checked(**{**options, "units": units, "conditions": conditions})
        return replace(spec, reviewed=reviewed)

    def fit(data: Dataset, units: tuple[str, str]) -> Calibration:
        spec = specified((units[0], units[1]), tuple(data.conditions))
        return Fit(data, spec, informed_at=None if data.conditions else informed).calibration

    return fit


def informed_at(prior: Prior) -> Callable[[Array], Informed]:
    """Factorises for a set of inputs, unless that was done a short while ago."""

    @lru_cache(_DESIGNS_KEPT)
    def factorised(inputs: bytes) -> Informed:
        x = np.frombuffer(inputs)
        return Informed(
            prior, Dataset(x, x), replace(prior.input, span=spread(np.append(x, prior.range)))
        )

    return lambda x: factorised(x.tobytes())

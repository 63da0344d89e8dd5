"""Further inputs, hysteresis and drift, fitted jointly with any model of the curve."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.special import fdtrc

from fewpoint.calibration.curve import Calibration
from fewpoint.calibration.effects import Effect
from fewpoint.calibration.profile import Profile
from fewpoint.checks import Array
from fewpoint.errors import InputError
from fewpoint.fit.data import Data
from fewpoint.models.average.memory import estimate_memory
from fewpoint.models.axis import Axis, to_unit
from fewpoint.words import DIRECTION, TIME

_SIGNIFICANCE = 0.01
_DRIFT_SIGNIFICANCE = 0.001  # stricter: drift is looked for at every step, unasked
_LEAST_APART = 0.02  # the share of a term's variation that the others must leave unexplained
_MOST_SAMPLES = 20_000


def choose_effects(data: Data, axis: Axis) -> list[Effect]:
    """As many terms per condition as the rows can bear and tell apart."""
    place, rows = axis.place(data.x), len(data)
    levels = len(np.unique(data.x))
    known, effects = chebvander(place, min(3, levels - 1, rows // 3)), []
    wanted = [(1,), (2, 0), (3, 1)][(rows >= 30) + (rows >= 100)]
    for name in sorted(data.conditions, key=lambda name: name == TIME):
        values = data.conditions[name]
        if name == DIRECTION and not np.isin(values, (-1, 0, 1)).all():
            raise InputError("direction must be 1 where the input was rising and -1 where falling.")
        if not np.ptp(values):
            continue
        span = (-1.0, 1.0) if name == DIRECTION else (float(values.min()), float(values.max()))
        level = to_unit(values, span)
        centres = (0.0,) if name == DIRECTION else (float(level.mean()), float(np.mean(level**2)))
        first = {DIRECTION: (2 + (rows >= 100),), TIME: (int(rows >= 30),)}.get(name, wanted)
        for degrees in (first, first[:1], (min(first[0], 1),), (0,)):
            effect = Effect(name, span, degrees, centres[: len(degrees)])
            terms = np.hstack([known, effect.terms(place, values)])
            if rows >= terms.shape[1] + 2 and _stand_apart(terms, known.shape[1]):
                effects.append(effect)
                known = terms
                break
    return effects


def _stand_apart(terms: Array, first: int) -> bool:
    own = np.abs(np.diag(np.linalg.qr(terms, mode="r")))
    return bool((own > _LEAST_APART * np.linalg.norm(terms, axis=0))[first:].all())


def fit_with_conditions(
    fit: Callable[[Data], Calibration], data: Data, axis: Axis, effects: list[Effect]
) -> Calibration:
    """Alternate between the curve and the effects, moving both together at each turn."""
    if not effects:
        return fit(data)
    place = axis.place(data.x)
    blocks = [effect.terms(place, data.conditions[effect.name]) for effect in effects]
    terms = np.hstack(blocks)
    rough = chebvander(
        place, min(10, len(np.unique(data.x)) - 1, (len(data) - terms.shape[1]) // 2)
    )
    start = np.linalg.lstsq(np.hstack([terms, rough]), data.y - data.y.mean())[0]
    weights = start[: terms.shape[1]]
    for _ in range(5):
        adjusted = replace(data, y=data.y - terms @ weights)
        curve = fit(adjusted)
        step, root, drag, _ = _joint_step(curve, adjusted, terms)
        weights = weights + step
        settled = (1e-6 if curve.is_polynomial else 1) * curve.residual_std
        if np.linalg.norm(terms @ step) <= settled:
            break
    # The curve was fitted as if the effects were known, so give back the freedom that they used.
    spare = curve.residual_dof
    dof = max(spare - len(weights), 1)
    widen = 1.0 if np.isinf(curve.dof) else float(np.sqrt(spare / dof))
    own = curve.covariance_root
    curve = replace(
        curve,
        weights=curve.weights - own @ drag @ step,
        covariance_root=widen * np.hstack([own, -own @ drag @ root]),
        noise=curve.noise.scaled(widen),
        noise_std=widen * curve.noise_std,
        residual_std=widen * curve.residual_std,
        residual_dof=dof,
        dof=curve.dof * dof / spare,
    )
    cuts = np.cumsum([block.shape[1] for block in blocks])[:-1]
    roots = np.split(widen * np.pad(root, ((0, 0), (own.shape[1], 0))), cuts)
    parts = zip(effects, np.split(weights, cuts), roots, strict=True)
    fitted = [
        _summarised(replace(e, weights=w, covariance_root=r), curve, data) for e, w, r in parts
    ]
    return replace(curve, effects=tuple(fitted))


def _joint_step(curve: Calibration, data: Data, terms: Array) -> tuple[Array, Array, Array, float]:
    """Least squares of the residuals on the terms, with the curve free to move as the data let it.

    Returns the step, its covariance root, each term's drag on the curve, and the misfit before.
    """
    left_out = () if curve.wild_kept else curve.wild
    data, terms = data.without(left_out), np.delete(terms, left_out, axis=0)
    std = np.maximum(np.hypot(curve.noise(data.x), curve.lack_of_fit(data.x)), 1e-100)
    residual, terms = (data.y - curve.mean(data.x)) / std, terms / std[:, None]
    size = curve.covariance_root.shape[1]
    gram, overlap = np.zeros((size, size)), np.zeros((size, terms.shape[1]))
    for rows in np.array_split(np.arange(len(data)), len(data) // _MOST_SAMPLES + 1):
        modes = curve.root_at(data.x[rows]) / std[rows, None]
        gram, overlap = gram + modes.T @ modes, overlap + modes.T @ terms[rows]
    # A mode that the data fix has length 1; one that the prior holds is shorter and moves less.
    lengths, axes = np.linalg.eigh(gram)
    drag = axes / np.maximum(lengths, 0.5) @ axes.T @ overlap
    precision = terms.T @ terms - overlap.T @ drag + 1e-9 * np.diag(np.sum(terms**2, axis=0))
    root = np.linalg.inv(np.linalg.cholesky(precision)).T
    pulled = curve.basis.combine(data.x, curve.range, curve.covariance_root @ drag) / std[:, None]
    step = root @ root.T @ (residual @ (terms - pulled))
    memory = 1.0 if curve.is_polynomial else estimate_memory(residual - terms @ step).of_mean
    return step, root * np.sqrt(memory), drag, residual @ residual


def _summarised(effect: Effect, curve: Calibration, data: Data) -> Effect:
    grid = curve.axis.grid(33)
    place = curve.axis.place(grid)
    measured = data.conditions[effect.name]
    typical = (
        np.array([-1.0, 1.0])
        if effect.name == DIRECTION
        else np.quantile(measured, np.arange(0.5, 20) / 20)
    )
    at = np.array(
        [effect.terms(place, np.full(len(grid), value)) for value in [*effect.span, *typical]]
    )
    shift = at @ effect.weights
    doubt = np.sum((at[2:] @ effect.covariance_root) ** 2, axis=-1)
    change, slope = np.abs(shift[1] - shift[0]), np.abs(curve.slope(grid))
    score = np.sum(np.linalg.lstsq(effect.covariance_root, effect.weights)[0] ** 2)
    chance = fdtrc(len(effect.weights), min(curve.dof, 1e6), score / len(effect.weights))
    return replace(
        effect,
        spread=Profile.through(grid, np.sqrt(np.mean(shift[2:] ** 2 + doubt, axis=0))),
        change=float(change.mean()),
        largest_change=float(change.max()),
        change_in_input=float(np.mean(change / np.maximum(slope, 0.1 * slope.mean() + 1e-100))),
        matters=bool(chance < _SIGNIFICANCE),
    )


def shows_drift(curve: Calibration, data: Data, drift: Effect) -> bool:
    """Whether what the fit left over follows time. Drift that is not evident is not fitted."""
    level = replace(data, y=data.y - curve.mean(data.x, data.conditions) + curve.mean(data.x))
    terms = drift.terms(curve.axis.place(data.x), data.conditions[TIME])
    step, root, _, misfit = _joint_step(curve, level, terms)
    explained, spare = np.sum(np.linalg.solve(root, step) ** 2), curve.residual_dof - len(step)
    ratio = explained / len(step) / (max(misfit - explained, 0.02 * misfit, 1e-100) / max(spare, 1))
    return bool(spare > 2 and fdtrc(len(step), spare, ratio) < _DRIFT_SIGNIFICANCE)

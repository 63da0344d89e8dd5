"""Moves features off their grids, by Gauss-Newton steps."""

from itertools import accumulate, pairwise

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.features import Feature, scaled_terms
from fewpoint.models.average.sites import Sites
from fewpoint.models.average.whitening import Whitener

_MOST_STEPS = 8
_SETTLED = 0.3  # a change in noise stds, or in the log of an amplitude


def refine(features: tuple[Feature, ...], sites: Sites, whiten: Whitener) -> tuple[Feature, ...]:
    """`whiten` holds the backbone."""
    target = whiten(sites.target)
    features = tuple(Feature(f.kind, f.cell, f.parameters, f.amplitude, True) for f in features)
    spans = list(pairwise([0, *accumulate(1 + f.freedom for f in features)]))
    for _ in range(_MOST_STEPS):
        terms = whiten(scaled_terms(features, sites))
        axes, lengths, turn = np.linalg.svd(terms, full_matrices=False)
        weights = (target @ axes * lengths / (1 + lengths**2)) @ turn
        rest = target - terms @ weights
        weights /= ((rest @ rest + weights @ weights + sites.scatter) / sites.dof) ** 0.5
        parts = zip(features, spans, strict=True)
        features, changes = zip(
            *(_moved(f, terms[:, a:b], weights[a:b]) for f, (a, b) in parts), strict=True
        )
        if max(changes) < _SETTLED:
            break
    return features


def _moved(feature: Feature, terms: Array, weights: Array) -> tuple[Feature, float]:
    """One step, from the weights of a feature's shape and slopes, and how much it still changed."""
    own, *slopes = weights.tolist()
    step = [0.0, 0.0]  # in cells
    step[feature.kind.free] = [min(max(s * own / (own**2 + 0.2**2), -1), 1) for s in slopes]
    amplitude = max(feature.amplitude * abs(own), feature.kind.least_amplitude)
    shift = terms[:, 1:] @ weights[1:]
    change = max(
        (shift @ shift) ** 0.5 * max(map(abs, step)), np.log(amplitude / feature.amplitude)
    )
    parameters = feature.parameters + feature.cell_size * step
    return Feature(feature.kind, feature.cell, parameters, amplitude, refined=True), change

"""The average's posterior on one spline, so that it is stored and exported like any other."""

from collections.abc import Callable

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.linalg import lapack

from fewpoint.checks import Array
from fewpoint.models.average.mixture import Mixture

_MOST_NODES, _ROUNDS = 500, 15


def refined_nodes(
    mixture: Mixture, nodes: Array, tolerance: Callable[[Array], Array]
) -> tuple[Array, Array]:
    """Enough for a spline to follow the mean within a function of u, and the terms at them."""
    for rounds_left in reversed(range(_ROUNDS)):
        middles = (nodes[1:] + nodes[:-1]) / 2
        terms = mixture.terms(np.concatenate([nodes, middles]))
        mean, count = terms @ mixture.mean, len(nodes)
        followed = make_interp_spline(nodes, mean[:count], check_finite=False)(middles)
        excess = np.abs(followed - mean[count:]) / tolerance(middles)
        split = excess > max(1, excess.max() / 30)
        if not (split.any() and rounds_left) or count > _MOST_NODES:
            break
        # At a corner the error falls only as the step does, so the worst gap is cut in four.
        worst = excess > max(2, excess.max() / 2)
        quarters = [(ends + middles)[worst] / 2 for ends in (nodes[:-1], nodes[1:])]
        nodes = np.sort(np.concatenate([nodes, middles[split], *quarters]))
    return nodes, terms[:count]


def to_spline(
    nodes: Array, mean: Array, root: Array, mixture: Mixture
) -> tuple[tuple[float, ...], Array, Array]:
    """From the curve at the nodes: knots, weights and covariance root, the conditions' last."""
    # What the curve shares with the conditions' terms is kept exactly, since the two may cancel.
    shared = np.linalg.qr(mixture.term_root.T).Q
    along = root @ shared
    own = _slim(root - along @ shared.T)
    spline = make_interp_spline(nodes, np.column_stack([mean, along, own]))
    of_terms = np.hstack(
        [mixture.term_root @ shared, np.zeros((len(mixture.term_root), own.shape[1]))]
    )
    weights = np.append(spline.c[:, 0], mixture.term_weights)
    return tuple(spline.t[3:-3].tolist()), weights, np.vstack([spline.c[:, 1:], of_terms])


def _slim(root: Array) -> Array:
    """A root with few columns, the same variances, and correlations right to about 0.001."""
    std = np.sqrt(np.diag(covariance := root @ root.T))[:, None]
    factor, order, rank, _ = lapack.dpstrf(covariance / std / std.T, tol=1e-3, lower=True)
    slim = np.tril(factor)[np.argsort(order), :rank]
    return slim * std / np.linalg.norm(slim, axis=1, keepdims=True)

"""Every cell of every kind of feature, laid out on the sites."""

from bisect import bisect
from itertools import accumulate, pairwise

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.features import KINDS, Feature, curvature, wild_readings
from fewpoint.models.average.sites import Sites, straight_lines
from fewpoint.models.average.whitening import Whitener

# A shape that the sites barely see may not grow large to explain a small residual.
_SEEN = 0.25
_ROUNDING = 1e-14  # of a squared length, from which others are subtracted


class Catalogue:
    """Each array has one entry per cell."""

    def __init__(self, sites: Sites) -> None:
        self._sites, self.wild = sites, wild_readings(len(sites.place))
        self._kinds = kinds = (*KINDS, self.wild) if sites.are_rows else KINDS
        cells = [len(kind.grid) for kind in kinds]
        self._starts = [0, *accumulate(cells)]
        self._shapes = shapes = np.empty((len(sites.place), sum(cells)))
        for kind, (start, end) in zip(kinds, pairwise(self._starts), strict=True):
            shapes[:, start:end] = kind.shape(sites.place[:, None], *kind.grid.T[:2])
        whole = np.einsum("i,ij,ij->j", sites.weight**2, shapes, shapes)
        self._lengths = whole - self._along(sites.line).sum(axis=0)
        self._shortest = _ROUNDING * whole + 1e-200
        self._even_line = straight_lines(sites.place, np.ones(len(sites.place)))
        sizes = np.concatenate([kind.sizes for kind in kinds])
        self.seen = curvature(self._even_line, shapes) > _SEEN * sizes
        self.is_shape = np.repeat([kind is not self.wild for kind in kinds], cells)
        self.least_amplitude = np.repeat([kind.least_amplitude for kind in kinds], cells)
        self.log_prior = np.log(np.concatenate([kind.share * kind.grid[:, 4] for kind in kinds]))
        # A bump may well hide between sites, but a wave that hides at every one is far-fetched.
        located = np.repeat([bool(kind.located) for kind in kinds], cells)
        self.log_prior[~self.seen & ~located] = -np.inf

    def against(self, whiten: Whitener, target: Array) -> tuple[Array, Array]:
        """Each whitened shape's squared length, and its overlap with the whitened `target`.

        The table is large, so it is only ever multiplied, and never weighed or whitened itself.
        """
        lengths = self._lengths - whiten.absorbed @ self._along(whiten.axes)
        overlaps = (self._sites.off_line(whiten(target)) * self._sites.weight) @ self._shapes
        return np.maximum(lengths, self._shortest), overlaps

    def _along(self, axes: Array) -> Array:
        return np.square((axes.T * self._sites.weight) @ self._shapes)

    def best_of_each_kind(self, scores: Array) -> list[int]:
        return [a + int(scores[a:b].argmax()) for a, b in pairwise(self._starts)]

    def feature(self, index: int, amplitude: float) -> Feature:
        which = bisect(self._starts, index) - 1
        kind, cell = self._kinds[which], index - self._starts[which]
        return Feature(kind, cell, kind.grid[cell, :2], amplitude)

    def sees(self, feature: Feature) -> bool:
        shape = feature.terms(self._sites.place)[:, :1]
        return curvature(self._even_line, shape)[0] > _SEEN * feature.kind.sizes[feature.cell]

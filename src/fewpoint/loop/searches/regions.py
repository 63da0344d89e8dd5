"""Intervals for the whole space, from measurements that cluster near an optimum."""

import math
from typing import Self

import numpy as np
from scipy.spatial import KDTree

from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.bands import CrossBand, SplitBand
from fewpoint.conformal.model import Model, Training
from fewpoint.conformal.ranks import conformal_quantile
from fewpoint.conformal.results import Guarantee, Interval
from fewpoint.conformal.signals import learn_shape
from fewpoint.loop.searches.spaces import Box, Pool
from fewpoint.loop.searches.surrogates import FOLDS, Process

_REGIONS = 10  # around the first measurements, which are random


class RegionalProcess:
    """A Gaussian process, with CV+ intervals that are weighted for covariate shift.

    Close measurements predict each other too well, so whole regions are held out. Each error
    counts once for every random point of the space that is nearest to its measurement, so a
    cluster counts only as much as the volume that it fills.
    """

    def __init__(self, space: Box | Pool, seed: int) -> None:
        self._space, self._seed = space, seed

    def fit(self, X: Array, y: Array) -> Self:
        sample = self._space.candidates(0, X[:0], [], np.random.default_rng(self._seed))[0]
        places = self._space.place(X)
        nearest = KDTree(places).query(self._space.place(sample))[1]
        regions = KDTree(places[:_REGIONS]).query(places)[1]
        groups = regions if np.ptp(regions) else None
        training, bands = Training(Model(Process(), frozen=False), X, y, self._seed), []
        for kept, out in rows.chosen_folds(X, y, FOLDS, groups, self._seed):
            if len(scored := nearest[np.isin(nearest, out)]):
                part = training.only(kept)
                bands.append(SplitBand(part.model, learn_shape("std", part), X[scored], y[scored]))
        self.process, self._band, self._rows = Process().fit(X, y), CrossBand(bands), len(y)
        self._effective_rows = len(nearest) ** 2 / np.sum(np.bincount(nearest) ** 2)
        return self

    def predict(self, X: Array) -> Array:
        return self.process.predict(X)

    def interval(self, X: Array, coverage: float) -> Interval:
        # Repeating a score adds no evidence: the measurements themselves must be enough.
        if math.isinf(conformal_quantile(np.zeros(self._rows), coverage)):
            upper = np.full(len(X), np.inf)
            return Interval(-upper, upper, coverage, Guarantee.MODEL)
        scores = len(self._band.scores)
        level = min(coverage * (1 + 1 / self._effective_rows), scores / (scores + 1))
        band = self._band.interval(X, level)
        return Interval(band.lower, band.upper, coverage, Guarantee.MODEL)

"""Folds a model's terms into the noise, so that what is added to it can be judged alone."""

import numpy as np

from fewpoint.checks import Array


class Whitener:
    """Rescales vectors so that noise plus some terms of unit prior std look like noise alone."""

    def __init__(self, terms: Array) -> None:
        self.axes, lengths, _ = np.linalg.svd(terms, full_matrices=False)
        left = 1 / np.hypot(1, lengths)
        self._shrunk = self.axes * (1 - left)
        self.absorbed = 1 - left**2  # the share of the variance along each axis
        self.occam, self.used = -np.log(left).sum(), self.absorbed.sum()

    def __call__(self, vectors: Array) -> Array:
        return vectors - self._shrunk @ (self.axes.T @ vectors) if len(self.absorbed) else vectors

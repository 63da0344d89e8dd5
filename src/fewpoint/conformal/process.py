"""A Gaussian process for what a model's predictions miss."""

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

from fewpoint.checks import Array
from fewpoint.models.threads import one_thread

_TUNING_ROWS = 300
_TUNING_STEPS = 60
_RIPPLE_COLUMNS = 12
_LOG_RATE_STD = 1.5
_LOG_NOISE_LIMITS = (-16.0, 8.0)


class ResidualProcess:
    """y = trust × guess + a Matérn process + noise, with a length scale for each column.

    Takes shuffled rows, with inputs and targets on a scale of about 1.
    """

    @one_thread()
    def __init__(self, inputs: Array, guess: Array, y: Array) -> None:
        settings = _tune(inputs[:_TUNING_ROWS], guess[:_TUNING_ROWS], y[:_TUNING_ROWS])
        self._trust, self._noise = settings[0], np.exp(settings[1])
        self._rates = np.exp(settings[2:])
        self._inputs = inputs * self._rates
        kernel = _matern(self._inputs, self._inputs)[0]
        self._factor, precision = _factorise(kernel, self._noise)
        missed = y - self._trust * guess
        self._weights = precision @ missed
        self.held_out_mean = y - self._weights / precision.diagonal()
        self.held_out_std = precision.diagonal() ** -0.5

    @one_thread()
    def predict(self, inputs: Array, guess: Array) -> Array:
        """Two columns: the mean, and the std up to a factor."""
        kernel = _matern(inputs * self._rates, self._inputs)[0]
        explained = solve_triangular(self._factor, kernel.T, lower=True, check_finite=False)
        variance = np.maximum(2 - np.einsum("ij,ij->j", explained, explained), 0) + self._noise
        return np.c_[self._trust * guess + kernel @ self._weights, np.sqrt(variance)]


def _tune(inputs: Array, guess: Array, y: Array) -> Array:
    """The most probable trust, log noise, and log rates (one over each length scale)."""
    columns = inputs.shape[1]
    usual = np.r_[1.0, -1.0, np.full(columns, _usual_log_rate(columns))]
    bounds = [(0, 1), _LOG_NOISE_LIMITS, *[(-8, 6)] * columns]
    # From long scales a fast ripple looks like noise, so also try each column at short ones.
    ripples = [
        np.r_[1.0, -1.0, np.where(np.arange(columns) == column, log_rate, -2.0)]
        for column in range(min(columns, _RIPPLE_COLUMNS))
        for log_rate in (2.0, 4.0)
    ]
    data, options = (inputs, guess, y), {"maxfun": _TUNING_STEPS, "ftol": 1e-4}
    searches = [
        minimize(_cost, start, data, "L-BFGS-B", jac=True, bounds=bounds, options=options)
        for start in (usual, min(ripples, key=lambda ripple: _cost(ripple, *data)[0]))
    ]
    return min(searches, key=lambda search: search.fun).x


def _usual_log_rate(columns: int) -> float:
    return -0.5 * np.log(columns)


def _matern(a: Array, b: Array) -> tuple[Array, Array]:
    """Matérn 5/2 plus a constant, and its slope against minus half the squared distance."""
    distance = cdist(a, b)
    decay = np.exp(-np.minimum(distance, 50))  # smaller numbers only slow the arithmetic
    slope = (1 + distance) * decay / 3
    return 1 + 3 * slope + distance * distance * decay / 3, slope


def _factorise(kernel: Array, noise: float) -> tuple[Array, Array]:
    """The covariance's Cholesky factor and its inverse, all of which the gradient needs."""
    factor = cholesky(kernel + noise * np.eye(len(kernel)), lower=True, check_finite=False)
    half = lapack.dpotri(factor, lower=True)[0]
    return factor, half + half.T - np.diag(half.diagonal())


def _cost(settings: Array, inputs: Array, guess: Array, y: Array) -> tuple[float, Array]:
    """Minus the log posterior per row, with the amplitude at its best, and the gradient."""
    trust, noise, log_rates = settings[0], np.exp(settings[1]), settings[2:]
    scaled, missed, rows = inputs * np.exp(log_rates), y - trust * guess, len(y)
    kernel, slope = _matern(scaled, scaled)
    factor, precision = _factorise(kernel, noise)
    weights = precision @ missed
    amplitude = missed @ weights / rows + 1e-20
    drift = (log_rates - _usual_log_rate(len(log_rates))) / _LOG_RATE_STD
    cost = rows / 2 * np.log(amplitude) + np.log(factor.diagonal()).sum() + drift @ drift / 2

    pull = precision - np.outer(weights, weights / amplitude)
    links = pull * slope
    by_rate = (scaled * (links @ scaled)).sum(0) - links.sum(0) @ scaled**2 + drift / _LOG_RATE_STD
    gradient = np.r_[-guess @ weights / amplitude, noise * pull.trace() / 2, by_rate]
    return cost / rows, gradient / rows

"""A Gaussian process for what a model's predictions miss."""

from operator import attrgetter

import numpy as np
from scipy.linalg import cholesky, lapack, solve_triangular
from scipy.spatial.distance import cdist

from fewpoint.checks import Array
from fewpoint.models.threads import one_thread

# The process costs the cube of its rows, so a larger table teaches through a sample.
MOST_ROWS = 1000
# The many starts that seldom win are compared on few rows.
_SCREENING_ROWS = 100
_TUNING_ROWS = 300
_MOST_STEPS = 25
_LONGEST_STEP = 3.0
_SMALLEST_GAIN = 0.2  # in log posterior
_DAMPING = 0.01
_RIPPLE_COLUMNS = 12
_LOG_RATE_STD = 1.5
_LOG_NOISE_LIMITS = (-23.0, 8.0)
_COST = attrgetter("cost")


class ResidualProcess:
    """y = gain × guess + a Matérn process + noise, with a length scale for each column.

    Takes shuffled rows, with inputs and targets on a scale of about 1.
    """

    @one_thread()
    def __init__(self, inputs: Array, guess: Array, y: Array) -> None:
        fit = _Trial(_tune(inputs, guess, y), inputs, guess, y)
        self._rates, self._inputs, self._factor = fit.rates, fit.scaled, fit.factor
        self._gain, self._noise = fit.gain, fit.noise
        self._weights, self._amplitude = fit.weights, fit.amplitude
        self.noise_std = np.sqrt(fit.amplitude * fit.noise)
        self.cost, precisions = fit.cost, fit.precision().diagonal()
        self.held_out_mean = y - fit.weights / precisions
        self.held_out_std = np.sqrt(fit.amplitude / precisions)

    @one_thread()
    def predict(self, inputs: Array, guess: Array) -> Array:
        """Two columns: the mean, and the std of a new reading."""
        kernel = _matern(inputs * self._rates, self._inputs)[0]
        explained = solve_triangular(self._factor, kernel.T, lower=True, check_finite=False)
        variance = np.maximum(2 - np.einsum("ij,ij->j", explained, explained), 0) + self._noise
        mean = self._gain * guess + kernel @ self._weights
        return np.c_[mean, np.sqrt(self._amplitude * variance)]


def _tune(*data: Array) -> Array:
    """The most probable log noise and log rates (one over each length scale)."""
    columns = data[0].shape[1]
    few, more = ([part[:size] for part in data] for size in (_SCREENING_ROWS, _TUNING_ROWS))
    usual = np.r_[-1.0, np.full(columns, _usual_log_rate(columns))]
    # From long scales a fast ripple looks like noise, so also try each column at short ones.
    ripples = []
    for log_rate in (2.0, 4.0):
        starts = (
            np.r_[-1.0, np.where(np.arange(columns) == column, log_rate, -2.0)]
            for column in range(min(columns, _RIPPLE_COLUMNS))
        )
        ripples.append(_Trial(min(starts, key=lambda start: _Trial(start, *few).cost), *more))
    smooth = _descend(_Trial(usual, *more), more)
    rippled = _descend(min(ripples, key=_COST), more, to_beat=smooth.cost)
    return min(smooth, rippled, key=_COST).settings


def _descend(trial: "_Trial", data: list[Array], to_beat: float = np.inf) -> "_Trial":
    """Newton's method within the limits. It gives up if two more such steps would not win."""
    low, high = np.transpose([_LOG_NOISE_LIMITS, *[(-8, 6)] * data[0].shape[1]])
    for _ in range(_MOST_STEPS):
        gradient, curvature = trial.derivatives()
        free = trial.settings != np.where(gradient > 0, low, high)
        step = np.zeros(len(free))
        step[free] = -np.linalg.solve(curvature[np.ix_(free, free)], gradient[free])
        step /= max(1, np.abs(step).max() / _LONGEST_STEP)
        before = trial
        for share in (1, 0.3, 0.1):
            trial = _Trial(np.clip(before.settings + share * step, low, high), *data)
            if trial.cost < before.cost:
                break
        if before.cost - trial.cost < max(_SMALLEST_GAIN, (trial.cost - to_beat) / 2):
            return min(before, trial, key=_COST)
    return trial


def _usual_log_rate(columns: int) -> float:
    return -0.5 * np.log(columns)


def _matern(a: Array, b: Array) -> tuple[Array, Array]:
    """Matérn 5/2 plus a constant, and 3 times its slope against minus half the squared distance."""
    distance = cdist(a, b)
    np.minimum(distance, 50, out=distance)  # smaller kernel values only slow the arithmetic
    decay = np.exp(-distance)
    # In place, since fresh memory costs more than the arithmetic.
    slope = distance * decay
    kernel = np.multiply(distance, slope, out=distance)
    slope += decay
    kernel *= 1 / 3
    kernel += slope
    kernel += 1
    return kernel, slope


class _Trial:
    """The process at one choice of settings, with the gain and the amplitude at their best.

    `cost` is minus the log posterior of the settings.
    """

    def __init__(self, settings: Array, inputs: Array, guess: Array, y: Array) -> None:
        self.settings, self.noise, self.rates = settings, np.exp(settings[0]), np.exp(settings[1:])
        self.scaled = inputs * self.rates
        kernel, self._slope = _matern(self.scaled, self.scaled)
        kernel.flat[:: len(y) + 1] += self.noise
        self.factor = cholesky(kernel.T, lower=True, overwrite_a=True, check_finite=False)
        by_y, by_guess = lapack.dpotrs(self.factor, np.transpose([y, guess]), lower=True)[0].T
        self.gain = min(max(guess @ by_y / (guess @ by_guess + 1e-20), 0), 1)
        missed, self.weights = y - self.gain * guess, by_y - self.gain * by_guess
        self.amplitude = max(missed @ self.weights / len(y), 1e-20)
        self._departure = (settings[1:] - _usual_log_rate(len(self.rates))) / _LOG_RATE_STD
        self.cost = (
            len(y) / 2 * np.log(self.amplitude)
            + np.log(self.factor.diagonal()).sum()
            + self._departure @ self._departure / 2
        )

    def precision(self) -> Array:
        """The lower triangle of the inverse covariance."""
        return lapack.dpotri(self.factor, lower=True)[0]

    def derivatives(self) -> tuple[Array, Array]:
        """The cost's gradient, and the average information matrix in place of its Hessian."""
        x, weights, slope, precision = self.scaled, self.weights, self._slope, self.precision()
        # For each setting: the covariance's derivative times the weights, and times the precision.
        moved = x * weights[:, None]
        by_rate = 2 * x * (slope @ moved) - slope @ (x * moved) - x**2 * (slope @ weights)[:, None]
        pulls = np.column_stack([self.noise * weights, by_rate / 3])
        links = precision.T * slope
        rate_traces = 2 * (x * (links @ x)).sum(0) - (links.sum(0) + links.sum(1)) @ x**2
        traces = np.concatenate([[self.noise * precision.trace()], 2 * rate_traces / 3])

        fitted = weights @ pulls / self.amplitude
        gradient = (traces - fitted) / 2
        gradient[1:] += self._departure / _LOG_RATE_STD
        solved = lapack.dpotrs(self.factor, pulls, lower=True)[0]
        curvature = (pulls.T @ solved / self.amplitude - np.outer(fitted, fitted) / len(x)) / 2
        damping = [_DAMPING] + [_LOG_RATE_STD**-2] * x.shape[1]
        return gradient, curvature + np.diag(damping)

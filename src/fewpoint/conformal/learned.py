"""The default difficulty: learn from out-of-fold errors where a model is off, and by how much."""

import numpy as np
from scipy.optimize import minimize, nnls

from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.forest import Forest
from fewpoint.conformal.model import Training
from fewpoint.conformal.process import MOST_ROWS, ResidualProcess
from fewpoint.conformal.rows import Positions, Rows
from fewpoint.conformal.view import NumericView

FEWEST_ROWS = 8
_FOLDS = 5
_CLIP_AT = 5  # times the error that nine rows in ten stay within
# Powers of the scale's three features before any error is seen, and how firmly they are held.
_PRIOR_POWERS = np.array([0.7, 0.0, 0.0])
_PRIOR_PRECISION = 10.0


class Learned:
    """The centre blends the model with two learners; the scale follows the blend's own errors.

    Each stage is trained on what the stage before it predicts for rows that it has not seen.
    """

    def __init__(self, training: Training) -> None:
        positions, guess = _out_of_fold(training)
        X, y = rows.take(training.X, positions), _winsorised(training.y[positions], guess)
        self._view = NumericView(X)
        self._level, self._guess_level = y.mean(), guess.mean()
        self._unit = y.std() or 1.0
        inputs, y = self._view(X), (y - self._level) / self._unit

        self._process = ResidualProcess(inputs, self._centred(guess), y)
        self._forest = Forest(inputs, y, leaf=1, seed=training.seed)
        predictions = self._predictions(
            guess, self._process.held_out_mean, self._forest.held_out_mean
        )
        self._shares = _best_blend(y[:, None] - predictions)

        centre = predictions @ self._shares
        errors = _relative(np.abs(y - centre))
        context = np.c_[inputs, centre, self._process.held_out_std, predictions.std(1)]
        self._error_forest = Forest(context, errors, leaf=5, seed=training.seed)
        features = np.c_[context[:, -2:], self._error_forest.held_out_mean]
        self._feature_units = np.maximum(features.mean(0), 1e-12)
        self._powers = _best_powers(self._log_features(features), errors)

    def __call__(self, X: Rows, prediction: Array) -> tuple[Array, Array]:
        centre, scale = rows.in_blocks(self._locate, self._view(X), prediction).T
        return self._level + self._unit * centre, scale

    def _locate(self, inputs: Array, prediction: Array) -> Array:
        mean, std = self._process.predict(inputs, self._centred(prediction)).T
        predictions = self._predictions(prediction, mean, self._forest.predict(inputs))
        centre = predictions @ self._shares
        context = np.c_[inputs, centre, std, predictions.std(1)]
        features = np.c_[context[:, -2:], self._error_forest.predict(context)]
        return np.c_[centre, np.exp(self._log_features(features) @ self._powers)]

    def _centred(self, guess: Array) -> Array:
        return (guess - self._guess_level) / self._unit

    def _predictions(self, guess: Array, process: Array, forest: Array) -> Array:
        return np.c_[(guess - self._level) / self._unit, process, forest]

    def _log_features(self, features: Array) -> Array:
        return np.log(features / self._feature_units + 0.05)


def _out_of_fold(training: Training) -> tuple[Positions, Array]:
    """Shuffled rows, and the prediction for each by a model that was fitted without it."""
    positions, guesses = np.empty(0, np.intp), np.empty(0)
    for kept, held_out in rows.folds(len(training.y), _FOLDS, training.seed):
        if wanted := MOST_ROWS - len(positions):
            guess = training.only(kept).model.predict(rows.take(training.X, held_out[:wanted]))
            positions, guesses = np.r_[positions, held_out[:wanted]], np.r_[guesses, guess]
    return positions, guesses


def _winsorised(y: Array, guess: Array) -> Array:
    """Outliers pulled in, since one of them would otherwise bend both learners everywhere."""
    expected = guess + np.median(y - guess)
    limit = _CLIP_AT * np.quantile(np.abs(y - expected), 0.9)
    return np.clip(y, expected - limit, expected + limit)


def _relative(sizes: Array) -> Array:
    return sizes / sizes.mean() if sizes.any() else np.ones_like(sizes)


def _best_blend(errors: Array) -> Array:
    """Shares, summing to 1, that make the blended error small. Outliers are weighted down."""
    errors = errors / max(np.abs(errors).mean(0).min(), 1e-12)
    weights = np.ones(len(errors))
    for _ in range(4):
        # The last row only keeps the shares off zero: their proportions do not depend on it.
        system = np.vstack([errors * weights[:, None], np.ones(errors.shape[1])])
        shares = nnls(system, np.r_[np.zeros(len(errors)), 1.0])[0]
        weights = (1 + _relative(np.abs(errors @ shares))) ** -0.5
    return shares / shares.sum()


def _best_powers(log_features: Array, errors: Array) -> Array:
    """The most probable powers if errors are exponential, with a product of powers as scale."""
    centred = log_features - log_features.mean(0)

    def cost(powers: Array) -> tuple[float, Array]:
        scaled, departure = errors * np.exp(-centred @ powers), powers - _PRIOR_POWERS
        value = len(errors) * np.log(scaled.mean()) + _PRIOR_PRECISION * departure @ departure / 2
        return value, _PRIOR_PRECISION * departure - centred.T @ scaled / scaled.mean()

    return minimize(cost, _PRIOR_POWERS, jac=True, bounds=[(0, 2)] * len(_PRIOR_POWERS)).x

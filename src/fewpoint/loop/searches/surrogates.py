"""What a search believes about the function: any model, inside conformal intervals."""

from typing import Any, Protocol, Self, runtime_checkable

import numpy as np
from scipy.spatial.distance import cdist

from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.fly import Fly
from fewpoint.conformal.model import Model
from fewpoint.conformal.process import MOST_ROWS, ResidualProcess
from fewpoint.conformal.results import Interval
from fewpoint.conformal.view import NumericView
from fewpoint.conformal.wrapper import Conformal
from fewpoint.errors import InputError

FOLDS = 5
_MOST_BUMPS = 100
_BUMP_WIDTHS = (0.5, 1.0, 2.0)
# Under the logarithm, the best reading lies this share of its lead over the median above zero.
_LOG_OFFSET = 0.3


@runtime_checkable
class Surrogate(Protocol):
    def fit(self, X: Array, y: Array) -> Any: ...

    def predict(self, X: Array) -> Array: ...

    def interval(self, X: Array, coverage: float) -> Interval: ...


class _Standardised:
    """A model that sees its inputs and its target on a scale of 1."""

    def _standardise(self, X: Array, y: Array) -> tuple[Array, Array]:
        self._view, self._level, self._unit = NumericView(X), y.mean(), y.std() or 1.0
        return self._view(X), (y - self._level) / self._unit


class BumpARD(_Standardised):
    """ARD on a plane and on Gaussian bumps at the measurements, as wide as the evidence likes."""

    def fit(self, X: Array, y: Array) -> Self:
        from fewpoint.models.ard import fit_ard  # numba takes a second to start

        inputs, y = self._standardise(X, y)
        self._centres = inputs[rows.sample(len(y), _MOST_BUMPS, seed=0)]
        fits = {width: fit_ard(self._terms(inputs, width), y) for width in _BUMP_WIDTHS}
        self._width = max(fits, key=lambda width: fits[width].log_evidence)
        self._weights = fits[self._width].weights
        return self

    def predict(self, X: Array) -> Array:
        return self._level + self._unit * self._terms(self._view(X), self._width) @ self._weights

    def _terms(self, inputs: Array, width: float) -> Array:
        apart = cdist(inputs, self._centres, "sqeuclidean") / inputs.shape[1]
        return np.c_[np.ones(len(inputs)), inputs, np.exp(-apart / width**2)]


class Process(_Standardised):
    """A Gaussian process. `cost` compares fits to the same readings on different scales."""

    def fit(self, X: Array, y: Array) -> Self:
        some = rows.sample(len(y), MOST_ROWS, seed=0)
        inputs, y = self._standardise(X[some], y[some])
        self._process = ResidualProcess(inputs, np.zeros(len(y)), y)
        self.cost = self._process.cost / len(y) + np.log(self._unit)
        self.noise_std = self._unit * self._process.noise_std
        return self

    def predict(self, X: Array, return_std: bool = False) -> Any:
        mean, std = rows.in_blocks(self._process.predict, self._view(X), np.zeros(len(X))).T
        mean = self._level + self._unit * mean
        return (mean, self._unit * std) if return_std else mean


class ProcessForecast:
    """What a process expects to gain at each point. `sign` is 1 to maximise and -1 to minimise.

    A few very bad readings would hide the small differences near the optimum, so it works on
    their logarithm if that makes the readings more probable.
    """

    def __init__(self, fitted: Process, X: Array, y: Array, sign: int) -> None:
        self._process, self._sign = fitted, sign
        shortfall = np.max(sign * y) - sign * y
        if offset := _LOG_OFFSET * np.median(shortfall):
            logs = np.log(shortfall + offset)
            logged = Process().fit(X, logs)
            if logged.cost + logs.mean() < fitted.cost:  # with the Jacobian of the logarithm
                self._process, self._sign = logged, -1
        self._best = np.max(self._sign * self._process.predict(X))

    def __call__(self, X: Array) -> tuple[Array, Array]:
        """The expected gain, and its std without the noise, which no measurement removes."""
        mean, std = self._process.predict(X, return_std=True)
        noise = self._process.noise_std
        return self._sign * mean - self._best, np.sqrt(std**2 - (1 - 1e-6) * noise**2)


def as_surrogate(choice: Any, seed: int) -> Surrogate:
    """A surrogate as it is; a name or a model wrapped in the signal that suits it."""
    if isinstance(choice, Surrogate):
        return choice
    if isinstance(choice, str):
        named = {"process": Process(), "ard": BumpARD(), "fly": Fly(random_state=seed)}
        if choice not in named:
            raise InputError(
                f"There is no surrogate {choice!r}. Use {', '.join(named)} or a model."
            )
        choice = named[choice]
    if (model := Model.of(choice, prefit=False)).frozen:
        raise InputError("A surrogate must learn from the measurements. Give it a fit(X, y).")
    if isinstance(model.final_step, Fly):
        signal = "novelty"
    else:
        signal = "std" if model.offers_std else "distance"
    return Conformal(choice, signal, folds=FOLDS, random_state=seed)

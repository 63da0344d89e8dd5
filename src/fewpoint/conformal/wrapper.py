"""`Conformal`: intervals that hold around any model."""

import copy
from typing import Any, Self

from fewpoint import checks
from fewpoint.checks import Array
from fewpoint.conformal import rows
from fewpoint.conformal.bands import CrossBand, SplitBand
from fewpoint.conformal.estimators import learn_columns, ready_to_predict, same_columns
from fewpoint.conformal.model import Model, Training
from fewpoint.conformal.results import Interval
from fewpoint.conformal.rows import Rows
from fewpoint.conformal.signals import Difficulty, learn_shape
from fewpoint.errors import InputError, needs_extra

with needs_extra("learn"):
    from sklearn.base import BaseEstimator, RegressorMixin
    from sklearn.utils import get_tags


class Conformal(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Prediction intervals that cover whether the model's error is noise or bias.

    model: anything with `fit` and `predict`, or a function of X. X reaches it as it was given.
    difficulty: how the width varies. "learned" (which may also move the centre), "constant",
        "std", "bootstrap", "compartments", "distance", "novelty", or a positive function of X.
    prefit: use the model as it is. The rows that are scored must be new to it.
    folds: how many parts the rows are cut into when there is no calibration set.
    """

    def __init__(
        self,
        model: Any,
        difficulty: Difficulty = "learned",
        *,
        prefit: bool = False,
        folds: int = 10,
        random_state: int = 0,
    ) -> None:
        self.model = model
        self.difficulty = difficulty
        self.prefit = prefit
        self.folds = folds
        self.random_state = random_state

    def fit(self, X: Rows, y: Any, calibration: tuple[Rows, Any] | None = None) -> Self:
        """Learn from X and y, and score `calibration`, a pair (X, y); without it, cross-fit."""
        unfitted = Model.of(self.model, self.prefit)
        seed = checks.whole(self.random_state, "random_state", least=0)
        training = Training(unfitted, *learn_columns(self, X, y), seed)
        self._band: SplitBand | CrossBand
        if calibration is not None:
            self._band = self._split(training, *self._checked(calibration))
        elif unfitted.frozen and (callable(self.difficulty) or self.difficulty == "constant"):
            self._band = self._split(training, training.X, training.y)  # nothing learns from them
        else:
            self._band = self._cross_fitted(training)
        self._model = training.model
        self.model_, self.scores_ = self._model.inner, self._band.scores
        return self

    def predict(self, X: Rows) -> Array:
        """The model's own prediction. A recentred interval need not contain it."""
        X = ready_to_predict(self, X)
        return self._model.predict(X)

    def interval(self, X: Rows, coverage: float = 0.9) -> Interval:
        """Bounds that hold a new target with this probability, on average over rows and fits."""
        X = ready_to_predict(self, X)
        return self._band.interval(X, checks.probability(coverage))

    def _split(self, training: Training, X: Rows, y: Array) -> SplitBand:
        shape = learn_shape(self.difficulty, training)
        return SplitBand(training.model, shape, X, y)

    def _cross_fitted(self, training: Training) -> CrossBand:
        X, y = training.X, training.y
        if len(y) < 2:
            raise InputError("1 sample cannot be both fitted and held out. Give more rows.")
        folds = rows.folds(len(y), checks.whole(self.folds, "folds", least=2), training.seed)
        return CrossBand(
            [self._split(training.only(kept), rows.take(X, out), y[out]) for kept, out in folds]
        )

    def _checked(self, calibration: tuple[Rows, Any]) -> tuple[Rows, Array]:
        if not isinstance(calibration, tuple | list) or len(calibration) != 2:
            raise InputError("calibration must be a pair: calibration=(X_held_out, y_held_out).")
        X, y = rows.paired(*calibration, prefix="calibration ")
        return same_columns(self, X, "calibration X"), y

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scores_")

    def __sklearn_clone__(self) -> Self:
        """A clone is unfitted, but a `prefit` model inside it must not be."""
        twin = super().__sklearn_clone__()
        if self.prefit:
            twin.model = self.model
        return twin

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        if isinstance(self.model, BaseEstimator):
            tags.input_tags = copy.copy(get_tags(self.model).input_tags)
        return tags

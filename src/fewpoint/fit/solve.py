"""The one loop from a table to the default model's posterior and the errors that go with it.

Pilot fits of the backbones alone learn the errors and the conditions' terms. The search for
features runs once under them. Both are then revised, and the models found are scored again.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.fit.detail import Pieces, fine_detail
from fewpoint.fit.errors.autocorrelation import FEWEST_INDEPENDENT, FEWEST_ROWS
from fewpoint.fit.errors.model import ErrorModel
from fewpoint.fit.errors.review import Review
from fewpoint.fit.errors.rows import Rows
from fewpoint.fit.surfaces.learner import Learner, Terms
from fewpoint.models.average.mixture import Average
from fewpoint.models.sites import Sites

_PILOT_ROUNDS, _ROUNDS = 3, 5
_ODDS_AGAINST_PROPORTIONAL = 3.0
_COST_OF_AN_OUTLIER = 5.0
_MILD = 3.0  # a spread of log variance ratios that changes no model's odds by much
_FEW_TERMS, _TERMS_PER_DECADE = 7, 2  # what a curve may need, with no slow error, by its rows
_COST_PER_TERM = 4.5  # in log likelihood; high, since overfitting also makes residuals predictable
_ROWS_PER_TERM_UNDER_DETAIL = 40


@dataclass(frozen=True, eq=False)
class Setting:
    """All that a fit is made under."""

    errors: ErrorModel
    surface: Terms | None

    @cached_property
    def sites(self) -> Sites:
        if self.surface is None:
            return self.errors.sites(None)
        return self.errors.sites(self.surface.columns).with_prior(self.surface.prior_std)

    def is_near(self, other: "Setting") -> bool:
        """Whether the two differ only mildly, and only in their weights."""
        errors, others = self.errors, other.errors
        same = errors.autocorrelation_time == others.autocorrelation_time
        return same and (errors.used == others.used).all() and errors.distance_to(others) < _MILD


class Solution(NamedTuple):
    setting: Setting
    review: Review
    detail: Pieces | None = None


class Solver:
    def __init__(self, rows: Rows, average: Average, learner: Learner) -> None:
        self._rows, self._average, self._learner = rows, average, learner
        self._start = Setting(ErrorModel.start(rows), learner.first())

    @cached_property
    def pilot(self) -> Solution:
        """The first fit, from the likelier of two starts."""
        first = self._pilot(self._start)
        if not (errors := first.review.other_start()):
            return first
        rival = self._pilot(replace(first.setting, errors=errors))
        odds = rival.review.mixture.log_evidence - first.review.mixture.log_evidence
        is_likely = self._rows.in_ratios or self._rows.log
        return rival if odds > _ODDS_AGAINST_PROPORTIONAL * (not is_likely) else first

    def odds_over(self, other: "Solver") -> float:
        """Between pilots on different axes, in log evidence for the readings themselves."""

        def evidence(solver: Solver) -> float:
            errors, mixture = solver.pilot.setting.errors, solver.pilot.review.mixture
            left_out = np.count_nonzero(~errors.used) * _COST_OF_AN_OUTLIER
            jacobian = errors.observed(errors.rows.log_jacobian + np.log(self._rows.span)).sum()
            return float(mixture.log_evidence + jacobian - left_out)

        return evidence(self) - evidence(other)

    def solve(self, variance: Array | None = None) -> Solution:
        """A rough `variance` of each row saves the pilots, if they have nothing else to learn."""
        start, rows = self._start, self._rows
        if variance is None or start.surface or rows.visit is not None or len(rows) >= FEWEST_ROWS:
            start = self._piloted(self.pilot)
        else:
            start = replace(start, errors=replace(start.errors, variance=variance))
        found = self._settled(self._fit(start))
        return self._with_detail(found) if fine_detail(found.review) else found

    def _pilot(self, setting: Setting) -> Solution:
        mixture = self._average.pilot(setting.sites, setting.errors.may_be_outlier(setting.sites))
        columns = setting.surface.columns if setting.surface else None
        return Solution(setting, Review(setting.errors, mixture, columns, searched=False))

    def _fit(self, setting: Setting, like: Solution | None = None) -> Solution:
        """`like` is a fit whose models still stand."""
        sites, errors = setting.sites, setting.errors
        if like:
            mixture = like.review.mixture.refitted(sites)
        else:
            mixture = self._average.fit(sites, errors.may_be_outlier(sites))
        columns = setting.surface.columns if setting.surface else None
        return Solution(setting, Review(errors, mixture, columns, searched=True))

    def _piloted(self, pilot: Solution) -> Setting:
        for _ in range(_PILOT_ROUNDS):
            if (setting := self._revised(pilot)) is pilot.setting:
                break
            if len(setting.errors.u) < FEWEST_ROWS and setting.is_near(pilot.setting):
                return setting  # the search starts with the very scan that a pilot would make
            pilot = self._pilot(setting)
        return self._with_slow_error(pilot).setting

    def _settled(self, found: Solution) -> Solution:
        scored = found
        for _ in range(_ROUNDS):
            if (setting := self._revised(found)) is found.setting:
                break
            if setting.surface is scored.setting.surface and setting.is_near(scored.setting):
                found = self._fit(setting, like=scored)
            else:
                found = scored = self._fit(setting)
        return found

    def _revised(self, found: Solution) -> Setting:
        setting, review = found.setting, found.review
        surface = self._learner.revised(setting.surface, review)
        # While the conditions' terms miss much, residuals say little of the noise.
        missed = (
            surface and surface is not setting.surface and review.mixture.level > 2 * surface.noise
        )
        errors = review.revised(reweigh=not missed)
        # What looked like slow error may have been a feature, which is now found.
        if review.searched and 3 * review.autocorrelation.of_mean < errors.autocorrelation_time:
            errors = errors.tempered(review.autocorrelation.of_mean)
        same = errors is setting.errors and surface is setting.surface
        return setting if same else Setting(errors, surface)

    def _with_slow_error(self, pilot: Solution) -> Solution:
        """A flexible curve can pass slow error off as shape, so try counting the rows for less."""
        best, last, count = pilot, pilot, len(pilot.setting.errors.u)
        if count < FEWEST_ROWS:
            return pilot

        def cost(fit: Solution) -> float:
            innovation = fit.review.autocorrelation.innovation
            return count / 2 * np.log(innovation) + _COST_PER_TERM * fit.review.mixture.used

        time = max(3.0, pilot.review.autocorrelation.of_mean / 27)
        while time <= count / FEWEST_INDEPENDENT:
            few = last.review.mixture.used_by_curve <= _FEW_TERMS + _TERMS_PER_DECADE * np.log10(
                count
            )
            if few and last.review.autocorrelation.of_mean < time / 2:
                break
            trial = self._tempered(pilot, time)
            # Until the curve lets go of something, its residuals are those already seen.
            if (
                last is not pilot
                or trial.review.mixture.level > 1.005 * pilot.review.mixture.level
                or pilot.review.autocorrelation.of_mean > 1
            ):
                last = trial
                if cost(last) > cost(best) + 20 + count / 100:
                    break
                if cost(last) < cost(best) and time <= 2 * last.review.autocorrelation.of_mean:
                    best = last
            time *= 3
        return best

    def _tempered(self, found: Solution, time: float) -> Solution:
        return self._pilot(replace(found.setting, errors=found.setting.errors.tempered(time)))

    def _with_detail(self, found: Solution) -> Solution:
        """It is laid over a stiff curve, since a flexible one would follow it in part."""
        errors = found.setting.errors
        stiff = self._tempered(found, max(len(errors.u) / _ROWS_PER_TERM_UNDER_DETAIL, 1))
        if not (detail := fine_detail(stiff.review)):
            return found
        at_rows = np.interp(self._rows.u, detail.u, detail.values)
        errors = replace(errors.tempered(1), reading=errors.reading - at_rows, detail=at_rows)
        return self._settled(self._fit(replace(found.setting, errors=errors)))._replace(
            detail=detail
        )

"""Scores many models at once, as log posterior odds with the noise level integrated out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.backbones import AMPLITUDES, POLYNOMIALS, Backbone, Family, families
from fewpoint.models.average.catalogue import Catalogue
from fewpoint.models.average.features import Feature, amplitude_prior, scaled_terms
from fewpoint.models.average.refining import refine
from fewpoint.models.average.sites import Sites
from fewpoint.models.average.whitening import Whitener

_SQUARED_AMPLITUDES = AMPLITUDES[None] ** 2
# Degrees of freedom that a model must leave to the noise. Among so many shapes, one fits a few
# rows by chance.
_LEAST_SPARE, _LEAST_SPARE_IF_SHAPED = 1.5, 3.5


class Model(NamedTuple):
    backbone: Backbone
    features: tuple[Feature, ...]


class Scored(NamedTuple):
    log_odds: float
    model: Model
    promise: float = 0.0  # how far its last feature lowered the misfit, in noise variances


class Scan(NamedTuple):
    scores: Array
    model: Callable[[int], Model]  # from an index into the flattened scores
    leaders: list[Scored]


class Evidence:
    def __init__(self, sites: Sites) -> None:
        self._sites, self.catalogue = sites, Catalogue(sites)
        self._squared_span = np.ptp(sites.reading) ** 2 + sites.scatter / sites.rows
        self._series = {family: _table(family, sites) for family in families(len(sites.place))}
        self._whiteners: dict[Model, Whitener] = {}

    @property
    def all_warps(self) -> dict[Family, Array]:
        return {family: np.arange(len(family.warps)) for family in self._series}

    def of_backbones(self, features: tuple[Feature, ...], warps: dict[Family, Array]) -> list[Scan]:
        """One scan per family, of every backbone on these warps together with the features."""
        whiten = Whitener(scaled_terms(features, self._sites))
        return [
            self._of_family(family, chosen, features, whiten) for family, chosen in warps.items()
        ]

    def _of_family(
        self, family: Family, warps: Array, features: tuple[Feature, ...], whiten: Whitener
    ) -> Scan:
        # Orthogonalising a series in order all but diagonalises any shrinking spectrum, so one QR
        # per warp scores all spectra and amplitudes.
        table = whiten(self._series[family][warps])
        triangle = np.square(np.linalg.qr(table, mode="r"))[:, 2:, 2:]
        size = min(len(family.variances), len(self._sites.place) - 2)
        variance, target = triangle[:, :size, :-1] @ family.variances, triangle[:, None, :, -1]
        # By warp, term and prior: the share of the target that the term leaves. Sums over the
        # terms are matrix products, which are several times quicker here.
        left = (variance.reshape(-1, 1) @ _SQUARED_AMPLITUDES).reshape(len(warps), size, -1)
        np.reciprocal(np.add(left, 1, out=left), out=left)
        shape, ones = (len(warps), *family.log_prior.shape), np.ones(size)
        squares = target[..., :size] @ left + target[..., size:].sum(axis=2, keepdims=True)
        squares, used = squares.reshape(shape), (whiten.used + size - ones @ left).reshape(shape)
        occam = (whiten.occam - 0.5 * (ones @ np.log(left, out=left))).reshape(shape)
        scores = self._score(squares, occam, used, features) + family.log_prior
        # No backbone is much larger than the readings' own span.
        noise = (squares + self._sites.scatter) / self._sites.dof
        scores -= 2 * np.log1p(_SQUARED_AMPLITUDES / self._squared_span * noise)

        def model(index: int) -> Model:
            row, amplitude = divmod(index, shape[2])
            warp, spectrum = divmod(row, shape[1])
            return Model(Backbone(family, int(warps[warp]), spectrum, amplitude), features)

        best = int(scores.argmax())
        return Scan(scores, model, [Scored(scores.item(best), model(best))])

    def of_features(self, parent: Model) -> Scan:
        """The parent plus each feature of the grids. The leaders are of three different kinds."""
        (backbone, features), cells, whiten = parent, self.catalogue, self._whitener(parent)
        target = whiten(self._sites.target)
        length, overlap = cells.against(whiten, target)
        explained = np.minimum(overlap**2 / length, total := target @ target)
        unexplained = total - explained
        noise = (unexplained + self._sites.scatter) / max(self._sites.dof - 1, 1)
        # The amplitude of highest evidence, but none much larger than the readings' own span.
        likeliest = np.minimum((explained - noise) / length, 9 * self._squared_span)
        amplitude = np.sqrt(np.maximum(cells.seen * likeliest / noise, cells.least_amplitude**2))
        left = 1 / (1 + amplitude**2 * length)
        occam, used = whiten.occam - 0.5 * np.log(left), whiten.used + 1 - left
        scores = self._score(unexplained + explained * left, occam, used, features, cells.is_shape)
        scores += cells.log_prior + amplitude_prior(amplitude / cells.least_amplitude)
        scores += _log_prior_as_parent(backbone)

        def model(index: int) -> Model:
            return Model(backbone, (*features, cells.feature(index, amplitude.item(index))))

        def scored(index: int) -> Scored:
            promise = explained[index] / noise[index] if scores[index] > -np.inf else 0
            return Scored(scores.item(index), model(index), promise)

        best = sorted(cells.best_of_each_kind(scores), key=scores.item, reverse=True)
        return Scan(scores, model, [scored(index) for index in best[:3]])

    def refined(self, model: Model) -> tuple[Feature, ...]:
        """The features at their best; none if one moves out of the sites' sight."""
        features = refine(model.features, self._sites, self._whitener(Model(model.backbone, ())))
        return features if all(map(self.catalogue.sees, features)) else ()

    def _whitener(self, model: Model) -> Whitener:
        if model not in self._whiteners:
            backbone, features = model
            prior_std = backbone.prior_std[backbone.family.in_use]
            needed = np.flatnonzero(prior_std > self._sites.faintest)
            columns = self._series[backbone.family][backbone.warp][:, 2 + needed]
            series = self._sites.off_line(columns * prior_std[needed])
            terms = np.concatenate([series, scaled_terms(features, self._sites)], axis=1)
            self._whiteners[model] = Whitener(terms)
        return self._whiteners[model]

    def _score(
        self,
        squares: Array,
        occam: Array,
        used: Array,
        features: tuple[Feature, ...],
        adds_shape: Array | bool = False,
    ) -> Array:
        prior, dof = sum(f.log_prior for f in features), self._sites.dof
        log_odds = prior - occam - dof / 2 * np.log(squares + self._sites.scatter)
        shaped = adds_shape | any(f.kind is not self.catalogue.wild for f in features)
        most_used = np.where(shaped, dof - _LEAST_SPARE_IF_SHAPED, max(dof - _LEAST_SPARE, 0))
        log_odds[used > most_used] = -np.inf
        return log_odds


def _table(family: Family, sites: Sites) -> Array:
    """By warp and site, weighted: the two terms of the line, those in use, and the target."""
    series = family.terms(sites.place, range(len(family.warps)), family.spectra.shape[1])
    table = np.empty((len(series), len(family.variances) + 3, len(sites.place)))
    table[:, :2], table[:, -1] = sites.line.T, sites.target
    np.multiply(series[..., family.in_use].transpose(0, 2, 1), sites.weight, out=table[:, 2:-1])
    return table.transpose(0, 2, 1)


def _log_prior_as_parent(backbone: Backbone) -> float:
    """Features are scanned on one backbone, which stands for several that fit about as well."""
    line = not backbone.prior_std.any()
    several = 2.4 if line else 1.0 if backbone.family is POLYNOMIALS else 2.0
    return several + backbone.family.log_prior[backbone.spectrum, backbone.amplitude]

"""Scores many models at once, as log posterior odds with the noise level integrated out."""

from bisect import bisect
from collections.abc import Callable
from functools import cache, cached_property
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.backbones import AMPLITUDES, POLYNOMIALS, Backbone, Family
from fewpoint.models.average.features import (
    KINDS,
    Feature,
    Kind,
    amplitude_prior,
    curvature,
    outliers,
    straight_lines,
)
from fewpoint.models.sites import Sites

_SQUARED_AMPLITUDES = AMPLITUDES[None] ** 2
# Degrees of freedom that a model must leave to the noise. Among so many shapes, one fits a few
# rows by chance.
_LEAST_SPARE, _LEAST_SPARE_IF_SHAPED = 1.5, 3.5
# A shape that the sites barely see may not grow large to explain a small residual.
_SEEN = 0.25
# The chance that a warp comes with no straight line, and the share of a line that counts as none.
_PURE, _NEARLY = 0.5, 0.1
_ROUNDING = 1e-14  # of a squared length, from which others are subtracted
# Of the free terms, that is left in a series. Where a series holds the straight line, one of its
# axes would otherwise point wherever rounding does, and scores would differ between computers.
_TRACE = 1e-11
_MOST_REFINING_STEPS = 8
_SETTLED = 0.3  # a change in noise stds, or in the log of an amplitude


class Candidate(NamedTuple):
    backbone: Backbone
    features: tuple[Feature, ...]


class Scored(NamedTuple):
    log_odds: float
    model: Candidate
    promise: float = 0.0  # how far its last feature lowered the misfit, in noise variances


class Scan(NamedTuple):
    scores: Array
    model: Callable[[int], Candidate]  # from an index into the flattened scores
    leaders: list[Scored]
    shared: tuple[Feature, ...]  # the features that all its models have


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


class Layout:
    """Every backbone and feature at some inputs. It lasts while only the weights change."""

    def __init__(self, u: Array, series: dict[Family, Array]) -> None:
        self.u, self.series, self._line = u, series, straight_lines(u)

    def at(self, u: Array) -> "Layout | None":
        """For other sites, unless they have an input that these lack."""
        if np.array_equal(u, self.u):
            return self
        order = np.argsort(self.u, kind="stable")
        index = order[np.minimum(np.searchsorted(self.u[order], u), len(order) - 1)]
        if (self.u[index] != u).any():
            return None
        return Layout(u, {family: terms[..., index] for family, terms in self.series.items()})

    @cached_property
    def shapes(self) -> Array:
        return np.hstack([kind.shape(self.u[:, None], *kind.grid.T[:2]) for kind in KINDS])

    @cached_property
    def seen(self) -> Array:
        sizes = np.concatenate([kind.sizes for kind in KINDS])
        return curvature(self._line, self.shapes) > _SEEN * sizes

    def sees(self, feature: Feature) -> bool:
        if feature.kind.is_outlier:
            return True
        shape = feature.terms(self.u)[:, :1]
        return curvature(self._line, shape)[0] > _SEEN * feature.kind.sizes[feature.cell]


class Catalogue:
    """Each array has one entry per cell of each kind of feature. Any outliers come last."""

    def __init__(self, sites: Sites, layout: Layout, may_be_outlier: Array) -> None:
        self._sites, self._shapes = sites, layout.shapes
        self._kinds: tuple[Kind, ...] = KINDS
        self.seen, self.first_outlier = layout.seen, len(layout.seen)
        if len(may_be_outlier):
            kind = outliers(may_be_outlier, sites.weight)
            self._kinds = (*KINDS, kind)
            self._shapes = np.hstack([self._shapes, kind.shape(sites.u[:, None], *kind.grid.T[:2])])
            self.seen = np.append(self.seen, np.ones(len(may_be_outlier), dtype=bool))
        kinds, cells = self._kinds, [len(kind.grid) for kind in self._kinds]
        self._starts = [0, *accumulate(cells)]
        whole = np.einsum("i,ij,ij->j", sites.weight**2, self._shapes, self._shapes)
        self._lengths = whole - self._along(sites.free).sum(axis=0)
        self._shortest = _ROUNDING * whole + 1e-200
        self.is_shape = np.arange(len(whole)) < self.first_outlier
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
        overlaps = (self._sites.off_free(whiten(target)) * self._sites.weight) @ self._shapes
        return np.maximum(lengths, self._shortest), overlaps

    def _along(self, axes: Array) -> Array:
        return np.square((axes.T * self._sites.weight) @ self._shapes)

    def best_of_each_kind(self, scores: Array) -> list[int]:
        return [a + int(scores[a:b].argmax()) for a, b in pairwise(self._starts)]

    def feature(self, index: int, amplitude: float) -> Feature:
        which = bisect(self._starts, index) - 1
        kind, cell = self._kinds[which], index - self._starts[which]
        return Feature(kind, cell, kind.grid[cell, :2], amplitude)


class Evidence:
    def __init__(self, sites: Sites, layout: Layout, may_be_outlier: Array) -> None:
        """`may_be_outlier` lists the sites that a model may take for one."""
        self.sites, self._layout, self.may_be_outlier = sites, layout, may_be_outlier
        real = sites.weight > 0
        span = np.ptp(sites.reading[real] / sites.weight[real])
        self._squared_span = span**2 + sites.scatter / sites.rows + sites.floor
        self._series = {family: self._table(terms) for family, terms in layout.series.items()}
        self._purity = {family: self._odds_of_purity(family) for family in self._series}
        self._whiteners: dict[Candidate, Whitener] = {}

    def _table(self, series: Array) -> Array:
        """By warp and site, weighted and beyond the free terms: a family's, and then the target."""
        sites, (warps, terms, count) = self.sites, series.shape
        table = np.empty((warps, terms + 1, count))
        np.multiply(series, sites.weight, out=table[:, :-1])
        table[:, -1] = sites.target
        flat = table.reshape(-1, count)
        flat -= flat @ sites.free @ (sites.free.T * (1 - _TRACE))
        return table.transpose(0, 2, 1)

    def _odds_of_purity(self, family: Family) -> Array:
        """By warp, in log. A sensor that saturates or grows seldom adds a straight line to that."""
        if not family.may_be_pure:
            return np.zeros(len(family.warps))
        sites, bend = self.sites, self._series[family][..., 0]
        size = bend @ sites.target / (np.vecdot(bend, bend) + 1e-300)
        slopes = self._layout.series[family][:, 0] @ (sites.weight * sites.to_slope)
        line = np.abs(sites.reading @ sites.to_slope - size * slopes)
        share = line / (line + np.abs(size) + 1e-300)
        half_normal = np.sqrt(2 / np.pi) / _NEARLY * np.exp(-0.5 * (share / _NEARLY) ** 2)
        return np.log(1 - _PURE + _PURE * half_normal)

    @cached_property
    def catalogue(self) -> Catalogue:
        return Catalogue(self.sites, self._layout, self.may_be_outlier)

    @cached_property
    def of_plain_backbones(self) -> dict[Family, Scan]:
        every_warp = {family: np.arange(len(family.warps)) for family in self._series}
        return dict(zip(every_warp, self.of_backbones((), every_warp), strict=True))

    def of_backbones(self, features: tuple[Feature, ...], warps: dict[Family, Array]) -> list[Scan]:
        """One scan per family, of every backbone on these warps together with the features."""
        whiten = Whitener(self._scaled_terms(features))
        return [
            self._of_family(family, chosen, features, whiten) for family, chosen in warps.items()
        ]

    def _of_family(
        self, family: Family, warps: Array, features: tuple[Feature, ...], whiten: Whitener
    ) -> Scan:
        # Orthogonalising a series in order all but diagonalises any shrinking spectrum, so one QR
        # per warp scores all spectra and amplitudes.
        factored = np.linalg.qr(whiten(self._series[family][warps]), mode="raw")[0].mT
        triangle = np.square(factored[:, : factored.shape[2]])
        triangle *= _upper(*triangle.shape[1:])
        size = max(min(len(family.variances), len(self.sites.u) - self.sites.free.shape[1] + 1), 1)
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
        scores += self._purity[family][warps, None, None]
        # No backbone is much larger than the readings' own span.
        scores -= 2 * np.log1p(_SQUARED_AMPLITUDES / self._squared_span * self.sites.level(squares))

        def model(index: int) -> Candidate:
            row, amplitude = divmod(index, shape[2])
            warp, spectrum = divmod(row, shape[1])
            return Candidate(Backbone(family, int(warps[warp]), spectrum, amplitude), features)

        best = int(scores.argmax())
        return Scan(scores, model, [Scored(scores.item(best), model(best))], features)

    def of_features(self, parent: Candidate) -> Scan:
        """The parent plus each feature of the grids. The leaders are of three different kinds."""
        (backbone, features), cells, whiten = parent, self.catalogue, self.whitener(parent)
        sites, target = self.sites, whiten(self.sites.target)
        length, overlap = cells.against(whiten, target)
        explained = np.minimum(overlap**2 / length, total := target @ target)
        unexplained = total - explained
        noise = np.maximum((unexplained + sites.scatter) / max(sites.dof - 1, 1), sites.floor)
        # The amplitude of highest evidence, but no shape much larger than the readings' own span.
        likeliest = np.minimum((explained - noise) / length, 9 * self._squared_span)
        likeliest[cells.first_outlier :] = (explained / length)[cells.first_outlier :]
        amplitude = np.sqrt(np.maximum(cells.seen * likeliest / noise, cells.least_amplitude**2))
        left = 1 / (1 + amplitude**2 * length)
        occam, used = whiten.occam - 0.5 * np.log(left), whiten.used + 1 - left
        scores = self._score(unexplained + explained * left, occam, used, features, cells.is_shape)
        scores += cells.log_prior + amplitude_prior(amplitude / cells.least_amplitude)
        scores += _log_prior_as_parent(backbone)

        def model(index: int) -> Candidate:
            return Candidate(backbone, (*features, cells.feature(index, amplitude.item(index))))

        def scored(index: int) -> Scored:
            promise = explained[index] / noise[index] if scores[index] > -np.inf else 0
            return Scored(scores.item(index), model(index), promise)

        best = sorted(cells.best_of_each_kind(scores), key=scores.item, reverse=True)
        return Scan(scores, model, [scored(index) for index in best[:3]], features)

    def refined(self, model: Candidate) -> tuple[Feature, ...]:
        """The features moved off their grids by Gauss-Newton steps; none if one is lost to view."""
        whiten = self.whitener(Candidate(model.backbone, ()))
        target = whiten(self.sites.target)
        features = tuple(Feature(f.kind, f.cell, f.parameters, f.amplitude, True) for f in model[1])
        spans = list(pairwise([0, *accumulate(1 + f.freedom for f in features)]))
        for _ in range(_MOST_REFINING_STEPS):
            terms = whiten(self._scaled_terms(features))
            axes, lengths, turn = np.linalg.svd(terms, full_matrices=False)
            weights = (target @ axes * lengths / (1 + lengths**2)) @ turn
            rest = target - terms @ weights
            weights /= self.sites.level(rest @ rest + weights @ weights) ** 0.5
            parts = zip(features, spans, strict=True)
            features, changes = zip(
                *(_moved(f, terms[:, a:b], weights[a:b]) for f, (a, b) in parts), strict=True
            )
            if max(changes) < _SETTLED:
                break
        return features if all(map(self._layout.sees, features)) else ()

    def whitener(self, model: Candidate) -> Whitener:
        if model not in self._whiteners:
            backbone, features = model
            prior_std = backbone.prior_std[backbone.family.in_use]
            needed = np.flatnonzero(prior_std > self.sites.faintest)
            series = self._series[backbone.family][backbone.warp][:, needed] * prior_std[needed]
            terms = np.concatenate([series, self._scaled_terms(features)], axis=1)
            self._whiteners[model] = Whitener(terms)
        return self._whiteners[model]

    def _scaled_terms(self, features: tuple[Feature, ...]) -> Array:
        """The features' terms beyond the free ones, each scaled to a unit prior std."""
        if not features:
            return np.zeros((len(self.sites.u), 0))
        columns = [f.amplitude * f.terms(self.sites.u) for f in features]
        return self.sites.beyond_free(np.concatenate(columns, axis=1))

    def _score(
        self,
        squares: Array,
        occam: Array,
        used: Array,
        features: tuple[Feature, ...],
        adds_shape: Array | bool = False,
    ) -> Array:
        prior, dof = sum(f.log_prior for f in features), self.sites.dof
        dof -= self.sites.used_by_terms
        log_odds = prior - occam + self.sites.log_likelihood(squares)
        shaped = adds_shape | any(not f.kind.is_outlier for f in features)
        smooth = max(dof - _LEAST_SPARE, 0.55 * dof, 0)  # so that four rows can show a bow
        most_used = np.where(shaped, dof - _LEAST_SPARE_IF_SHAPED, smooth)
        log_odds[used > most_used] = -np.inf
        return log_odds


@cache
def _upper(rows: int, columns: int) -> Array:
    return np.triu(np.ones((rows, columns)))


def _moved(feature: Feature, terms: Array, weights: Array) -> tuple[Feature, float]:
    """One step, from the weights of a feature's shape and slopes, and how much it still changed."""
    own, *slopes = weights.tolist()
    step = [0.0, 0.0]  # in cells
    step[feature.kind.free] = [min(max(s * own / (own**2 + 0.2**2), -1), 1) for s in slopes]
    amplitude = max(feature.amplitude * abs(own), feature.kind.least_amplitude)
    shift = terms[:, 1:] @ weights[1:]
    change = max(
        (shift @ shift) ** 0.5 * max(map(abs, step)), np.log(amplitude / feature.amplitude)
    )
    parameters = feature.parameters + feature.cell_size * step
    return Feature(feature.kind, feature.cell, parameters, amplitude, refined=True), change


def _log_prior_as_parent(backbone: Backbone) -> float:
    """Features are scanned on one backbone, which stands for several that fit about as well."""
    line = not backbone.prior_std.any()
    several = 2.4 if line else 1.0 if backbone.family is POLYNOMIALS else 2.0
    return several + backbone.family.log_prior[backbone.spectrum, backbone.amplitude]

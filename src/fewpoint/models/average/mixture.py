"""The posterior of each likely model, and their average with disagreement counted as variance."""

from collections import Counter
from collections.abc import Hashable
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fewpoint.checks import Array
from fewpoint.models.average.backbones import POLYNOMIALS, Family
from fewpoint.models.average.evidence import Evidence, Model
from fewpoint.models.average.features import KINDS
from fewpoint.models.average.search import Search
from fewpoint.models.average.sites import Sites
from fewpoint.models.axis import Axis

# The more rows, the more alike the likely models are, and the fewer can stand for them.
_FEWEST_MODELS, _MOST_MODELS, _MODELS_TIMES_ROWS = 24, 48, 900
_COST_OF_SEARCH = 0.8
_SURE = 0.9  # the share of the average that must have a feature before it is named


class Mixture:
    """Means and covariances are over one list of terms, shared by all the models."""

    def __init__(self, sites: Sites) -> None:
        evidence = Evidence(sites)
        count = int(np.clip(_MODELS_TIMES_ROWS / sites.rows, _FEWEST_MODELS, _MOST_MODELS))
        self.models, self.shares = Search(evidence, not sites.are_rows).sample(count)
        self._wild, self.sites = evidence.catalogue.wild, sites
        needed = [np.flatnonzero(m.backbone.prior_std > sites.faintest) for m in self.models]
        self._series: dict[Family, dict[int, int]] = {}  # how many terms each warp needs
        for (backbone, _), orders in zip(self.models, needed, strict=True):
            counts = self._series.setdefault(backbone.family, {})
            counts[backbone.warp] = max(counts.get(backbone.warp, 0), orders.max(initial=-1) + 1)
        self._features = list(dict.fromkeys(f for m in self.models for f in m.features))
        blocks = self._blocks(sites.place)
        ends = pairwise(accumulate((block.shape[1] for block in blocks.values()), initial=0))
        columns = {key: np.arange(*span) for key, span in zip(blocks, ends, strict=True)}
        table = np.hstack([*blocks.values(), sites.reading[:, None]]) * sites.weight[:, None]
        pairs = zip(self.models, needed, strict=True)
        fits = [_fit(model, orders, columns, table, sites) for model, orders in pairs]
        self.mean, self.root = _pooled(fits, self.shares, table.shape[1] - 1)
        noise = np.array([fit.noise for fit in fits])
        self.noise_std = float(np.sqrt(self.shares @ noise))
        self.dof = float(self.shares @ [fit.spare for fit in fits])
        # How far the models disagree on the noise. Each measure is upset by one tail only.
        measures = (noise / self.noise_std**2, np.log(noise))
        self.noise_doubt = float(min(self.shares @ (v - self.shares @ v) ** 2 for v in measures))
        self.residual = sites.reading - table[:, :-1] @ self.mean / sites.weight
        self.wildness = np.zeros(len(sites.place))  # the probability that each site is wild
        for model, share in zip(self.models, self.shares, strict=True):
            for feature in model.features:
                if feature.kind is self._wild:
                    self.wildness[feature.cell] += share
                    self.mean[columns[feature]] = self.root[columns[feature]] = 0

    def terms(self, place: Array) -> Array:
        return np.concatenate(list(self._blocks(place).values()), axis=1)

    def _blocks(self, place: Array) -> dict[Hashable, Array]:
        blocks: dict[Hashable, Array] = {"line": np.vander(place, 2)}
        for family, counts in self._series.items():
            series = family.terms(place, counts, max(counts.values()))
            for (warp, count), terms in zip(counts.items(), series, strict=True):
                blocks[family, warp] = terms[:, :count]
        return blocks | {feature: feature.terms(place) for feature in self._features}

    def describe(self, axis: Axis) -> str:
        """The likeliest model in words, naming only features that the others agree on."""
        kinds: Counter[str] = Counter()
        for (_, features), share in zip(self.models, self.shares, strict=True):
            kinds.update(dict.fromkeys((f.kind.name for f in features), share))
        backbone, features = self.models[int(self.shares.argmax())]
        features = tuple(f for f in features if f.kind is not self._wild)
        sure = [f.describe(axis) for f in features if kinds[f.kind.name] > _SURE]
        shape = backbone.family.descriptions[backbone.spectrum]
        if len(sure) > 3:
            return "a free-form curve"
        if len(sure) < len(features) and backbone.family is POLYNOMIALS:
            shape = "a smooth curve"
        return shape + (" plus " + " and ".join(dict.fromkeys(sure)) if sure else "")


class _Fit(NamedTuple):
    columns: Array
    mean: Array
    root: Array
    noise: float  # variance
    spare: float  # degrees of freedom left to the noise


def _fit(
    model: Model, orders: Array, columns: dict[Hashable, Array], table: Array, sites: Sites
) -> _Fit:
    """`table` holds every model's terms and then the readings, weighted."""
    own = [columns[feature] for feature in model.features]
    index = np.concatenate([(0, 1), columns[model.backbone[:2]][orders], *own, (-1,)])
    stds = [f.amplitude for c, f in zip(own, model.features, strict=True) for _ in c]
    ridge = 1 / np.concatenate([(np.inf, np.inf), model.backbone.prior_std[orders], stds])
    count, size = len(table), len(ridge)
    system = np.zeros((count + size, size + 1), order="F")
    system[:count] = table[:, index]
    np.fill_diagonal(system[count:], ridge)
    triangle = lapack.dgeqrf(system, overwrite_a=True)[0]
    inverse = lapack.dtrtrs(triangle[:size, :size], np.eye(size))[0]
    noise = (triangle.item(size, size) ** 2 + sites.scatter) / sites.dof
    spare = sites.rows - size + np.square(inverse.T * ridge).sum()
    # The noise's posterior mean, not its mode.
    # A feature is the best of many tried, so it took more from the noise than its terms count for.
    searched = sum(f.amplitude > f.kind.least_amplitude and f.kind in KINDS for f in model.features)
    noise *= (1 + (0.75 + _COST_OF_SEARCH * searched) / max(spare, 1)) ** 2
    return _Fit(index[:-1], inverse @ triangle[:size, size], inverse, noise, spare)


def _pooled(fits: list[_Fit], shares: Array, terms: int) -> tuple[Array, Array]:
    """The mean, and a root of the covariance within the models and between them."""
    ends = [0, *accumulate(len(fit.mean) for fit in fits)]
    root = np.zeros((terms, ends[-1] + len(fits)))
    means = root[:, ends[-1] :]
    for i, (fit, share) in enumerate(zip(fits, shares.tolist(), strict=True)):
        root[fit.columns, ends[i] : ends[i + 1]] = fit.root * (share * fit.noise) ** 0.5
        means[fit.columns, i] = fit.mean
    mean = means @ shares
    means[:] = (means - mean[:, None]) * np.sqrt(shares)
    return mean, root

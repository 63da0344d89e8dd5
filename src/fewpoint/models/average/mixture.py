"""The posterior of each likely model, and their average with disagreement counted as variance."""

from collections.abc import Hashable
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from fewpoint.checks import Array
from fewpoint.models.average.backbones import POLYNOMIALS, Family, families
from fewpoint.models.average.evidence import Candidate, Evidence, Layout
from fewpoint.models.average.features import Feature
from fewpoint.models.average.search import FOR_FEW_ROWS, FOR_MANY_ROWS, Breadth, Search
from fewpoint.models.sites import Sites
from fewpoint.models.variable import Variable

# The more rows, the more alike the likely models are, and the fewer can stand for them.
_ROWS_FOR_FEWEST_MODELS = 37.5
_MODELS_IN_A_PILOT = 6
_MODELS_TAKEN_OVER = 6
_COST_OF_SEARCH = 0.8
_COST_OF_TUNING = 0.3  # the conditions' terms, whose priors were learned from these same rows
_LEAST_SPARE = 6
_SAME_POSITION = 0.03
_SURE = 0.9  # the share of the average that must have a feature before it is named


class Outlier(NamedTuple):
    """A site, as the best model that takes it for an outlier sees it."""

    chance: float
    gap: float  # from that model's curve to the reading
    std: float  # of the gap, had the reading been sound


class Average:
    """Fits one table under changing weights, and searches for features only once."""

    def __init__(self, input: Variable, breadth: Breadth | None = None) -> None:
        """By default the search is as broad as the number of rows asks for."""
        self._input, self._breadth = input, breadth
        self._evidence: Evidence | None = None
        self._layout: Layout | None = None
        self._found: list[Candidate] | None = None

    def pilot(self, sites: Sites, may_be_outlier: Array) -> "Mixture":
        """Of the backbones alone, which is enough to learn roughly what the errors are like."""
        return Mixture(sites, *self._search(sites, may_be_outlier).sample(_MODELS_IN_A_PILOT), {})

    def fit(self, sites: Sites, may_be_outlier: Array) -> "Mixture":
        search = self._search(sites, may_be_outlier)
        if self._found is None:
            search.add_features()
        else:
            search.take_over(self._found)
        count = int(search.breadth.models * np.clip(_ROWS_FOR_FEWEST_MODELS / sites.rows, 1, 2))
        models, shares, log_evidence = search.sample(count)
        mixture = Mixture(sites, models, shares, log_evidence, search.outliers(log_evidence))
        ranked = (mixture.models[i] for i in np.argsort(-mixture.shares, kind="stable"))
        distinct: dict[Hashable, Candidate] = {}
        for model in ranked:
            distinct.setdefault(tuple((f.kind, f.cell // 8) for f in model.features), model)
        self._found = list(distinct.values())[:_MODELS_TAKEN_OVER]
        return mixture

    def _search(self, sites: Sites, may_be_outlier: Array) -> Search:
        breadth = self._breadth or (FOR_FEW_ROWS if sites.are_rows else FOR_MANY_ROWS)
        self._layout = self._layout and self._layout.at(sites.u)
        if self._layout is None:
            self._layout = layout_at(sites.u.tobytes(), self._input, breadth.stride)
        if self._evidence is None or self._evidence.sites is not sites:
            self._evidence = Evidence(sites, self._layout, may_be_outlier)
        return Search(self._evidence, breadth)


@lru_cache(2)
def layout_at(inputs: bytes, input: Variable, stride: int) -> Layout:
    """Kept for the next fit, since the units of a lot are measured at the same inputs."""
    u = np.frombuffer(inputs)
    tried = families(len(np.unique(u)), input, stride)
    return Layout(u, {family: family.table(u) for family in tried})


class Mixture:
    """Means and covariances are over one list of terms: the curve's, and then the conditions'."""

    def __init__(
        self,
        sites: Sites,
        sample: list[Candidate],
        shares: Array,
        log_evidence: float,
        doubted: dict[int, tuple[float, Candidate]],
    ) -> None:
        """`doubted` is what `Search.outliers` gives."""
        self.sites, self.models, self.shares, self._doubted = sites, sample, shares, doubted
        models = [*sample, *(model for _, model in doubted.values())]
        self.log_evidence = log_evidence + sites.log_scale
        needed = [np.flatnonzero(m.backbone.prior_std > sites.faintest) for m in models]
        self._series: dict[Family, dict[int, int]] = {}  # how many terms each warp needs
        for (backbone, _), orders in zip(models, needed, strict=True):
            counts = self._series.setdefault(backbone.family, {})
            counts[backbone.warp] = max(
                counts.get(backbone.warp, 0), int(orders.max(initial=-1)) + 1
            )
        features = list(dict.fromkeys(f for m in models for f in m.features))
        self._shapes = [f for f in features if not f.kind.is_outlier]
        blocks = self._blocks(sites.u)
        self._size = sum(block.shape[1] for block in blocks.values())
        blocks |= {f: f.terms(sites.u) for f in features if f.kind.is_outlier}
        blocks = {key: block * sites.weight[:, None] for key, block in blocks.items()}
        blocks["conditions"] = sites.terms
        ends = pairwise(accumulate((block.shape[1] for block in blocks.values()), initial=0))
        columns = {key: np.arange(*span) for key, span in zip(blocks, ends, strict=True)}
        table = np.hstack([*blocks.values(), sites.reading[:, None]])
        fits = [_fit(*pair, columns, table, sites) for pair in zip(models, needed, strict=True)]
        fits, others = fits[: len(self.models)], fits[len(self.models) :]
        self.outliers = {
            site: _outlier(site, chance, model, fit, columns, sites)
            for (site, (chance, model)), fit in zip(doubted.items(), others, strict=True)
        }
        logs = np.log([fit.noise for fit in fits])
        self.level = float(np.exp(self.shares @ logs))  # the noise variance at unit weight
        mean, root = _pooled(fits, self.shares, table.shape[1] - 1, self.level)
        self.mean, self.root = mean[: self._size], root[: self._size]
        self.term_weights, self.term_root = (a[columns["conditions"]] for a in (mean, root))
        self.dof = float(self.shares @ [fit.spare for fit in fits])
        # How far the models disagree on the noise. Each measure is upset by one tail only.
        measures = (np.exp(logs) / (self.shares @ np.exp(logs)), logs)
        self.noise_doubt = float(min(self.shares @ (v - self.shares @ v) ** 2 for v in measures))

    def refitted(self, sites: Sites) -> "Mixture":
        """The same models with the same shares, on sites that differ only mildly in weight."""
        return Mixture(sites, self.models, self.shares, np.nan, self._doubted)

    @property
    def used(self) -> float:
        """Degrees of freedom."""
        return self.sites.rows - self.dof

    @property
    def used_by_curve(self) -> float:
        return self.used - self.sites.used_by_terms

    def terms(self, u: Array) -> Array:
        return np.concatenate(list(self._blocks(u).values()), axis=1)

    def _blocks(self, u: Array) -> dict[Hashable, Array]:
        blocks: dict[Hashable, Array] = {"line": np.vander(u, 2)}
        for family, counts in self._series.items():
            series = family.terms(u, counts, max(counts.values()))
            for (warp, count), terms in zip(counts.items(), series, strict=True):
                blocks[family, warp] = terms[:, :count]
        return blocks | {feature: feature.terms(u) for feature in self._shapes}

    def describe(self, input: Variable) -> str:
        """The likeliest model in words, naming only features that the others agree on."""
        backbone, features = self.models[int(self.shares.argmax())]
        features = tuple(f for f in features if not f.kind.is_outlier)
        sure = [f.describe(input) for f in features if self._share_with(f) > _SURE]
        shape = backbone.family.descriptions[backbone.spectrum]
        if len(sure) > 3:
            return "a free-form curve"
        if len(sure) < len(features) and backbone.family is POLYNOMIALS:
            shape = "a smooth curve"
        return shape + (" plus " + " and ".join(dict.fromkeys(sure)) if sure else "")

    def _share_with(self, feature: Feature) -> float:
        """Of the models that have a feature of this kind, or any at the same position."""

        def is_like(other: Feature) -> bool:
            near = abs(other.parameters[0] - feature.parameters[0]) < _SAME_POSITION
            located = other.kind.located and feature.kind.located
            return other.kind.name == feature.kind.name or bool(located and near)

        return float(self.shares @ [any(map(is_like, model.features)) for model in self.models])


class _Fit(NamedTuple):
    columns: Array
    mean: Array
    root: Array
    noise: float  # variance
    spare: float  # degrees of freedom left to the noise


def _fit(
    model: Candidate, orders: Array, columns: dict[Hashable, Array], table: Array, sites: Sites
) -> _Fit:
    """`table` holds every model's terms and then the readings, weighted."""
    free = np.append(columns["line"], columns["conditions"])
    own = [columns[feature] for feature in model.features]
    index = np.concatenate([free, columns[model.backbone[:2]][orders], *own, (-1,)])
    stds = [f.amplitude for c, f in zip(own, model.features, strict=True) for _ in c]
    ridge = 1 / np.concatenate([free + np.inf, model.backbone.prior_std[orders], stds])
    count, size = len(table), len(ridge)
    system = np.zeros((count + size, size + 1), order="F")
    system[:count] = table[:, index]
    np.fill_diagonal(system[count:], ridge)
    triangle = lapack.dgeqrf(system, overwrite_a=True)[0]
    inverse = lapack.dtrtrs(triangle[:size, :size], np.eye(size))[0]
    noise = float(sites.level(triangle.item(size, size) ** 2))
    if sites.prior_std is not None:
        ridge[2 : len(free)] = 1 / sites.prior_std
    spare = sites.rows - size + np.square(inverse.T * ridge).sum()
    # The noise's posterior mean, not its mode.
    # A feature is the best of many tried, so it took more from the noise than its terms count for.
    shapes = (f for f in model.features if not f.kind.is_outlier)
    searched = sum(f.amplitude > f.kind.least_amplitude for f in shapes)
    tuned = _COST_OF_SEARCH * searched + _COST_OF_TUNING * sites.used_by_terms
    noise *= (1 + (0.75 + tuned) / max(spare, _LEAST_SPARE)) ** 2
    return _Fit(index[:-1], inverse @ triangle[:size, size], inverse, noise, spare)


def _outlier(
    site: int,
    chance: float,
    model: Candidate,
    fit: _Fit,
    columns: dict[Hashable, Array],
    sites: Sites,
) -> Outlier:
    feature = next(f for f in model.features if f.kind.is_outlier and f.parameters[0] == site)
    at, size = np.argmax(fit.columns == columns[feature][0]), feature.terms(sites.u)[site, 0]
    std = np.linalg.norm(fit.root[at]) * fit.noise**0.5
    return Outlier(chance, fit.mean[at] * size, std * size)


def _pooled(fits: list[_Fit], shares: Array, terms: int, level: float) -> tuple[Array, Array]:
    """The mean, and a root of the covariance within the models and between them."""
    ends = [0, *accumulate(len(fit.mean) for fit in fits)]
    root = np.zeros((terms, ends[-1] + len(fits)))
    means = root[:, ends[-1] :]
    for i, (fit, share) in enumerate(zip(fits, shares.tolist(), strict=True)):
        root[fit.columns, ends[i] : ends[i + 1]] = fit.root * (share * level) ** 0.5
        means[fit.columns, i] = fit.mean
    mean = means @ shares
    means[:] = (means - mean[:, None]) * np.sqrt(shares)
    return mean, root

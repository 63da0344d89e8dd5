"""Finds the models that carry the evidence: every backbone, and features added by beam search."""

from collections.abc import Iterable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from fewpoint.checks import Array
from fewpoint.models.average.backbones import POLYNOMIALS
from fewpoint.models.average.evidence import Candidate, Evidence, Scan, Scored

_DEPTH = 5
_HOPELESS = 7.0  # log odds against a model beyond which it is not refined a second time
# Of so many shapes, the best explains about 11 noise variances by chance. A first feature may show
# less, while another that is still missing passes for noise.
_LEAST_PROMISE_OF_FIRST = 7.0
_NEGLIGIBLE = 14.0  # log odds against a model
_FAINTEST_DOUBT = 0.002  # the chance of an outlier below which it is not reported


class Breadth(NamedTuple):
    beam: int
    families: int  # of those that did best without features, on which each feature is tried
    warps: int  # of each family
    weakest_parent: float  # in log odds behind the best
    least_promise: float
    models: int  # that stand for all the likely ones, at the least
    stride: int = 1  # between the warps that are tried


# Few rows leave many models in the running, and a missed one costs measurements.
FOR_FEW_ROWS, FOR_MANY_ROWS = Breadth(4, 3, 3, 7.0, 7.0, 24), Breadth(4, 0, 1, 5.0, 11.0, 24)
FOR_A_SWEEP = Breadth(1, 0, 1, 5.0, 11.0, 8, stride=4)

_odds = attrgetter("log_odds")


class Search:
    """It starts with the plain backbones."""

    def __init__(self, evidence: Evidence, breadth: Breadth) -> None:
        self.evidence, plain = evidence, evidence.of_plain_backbones
        self.breadth = breadth
        self._scans = list(plain.values())
        self._warps = {
            family: np.argsort(-scan.scores.max(axis=(1, 2)), kind="stable")[: breadth.warps]
            for family, scan in plain.items()
        }
        self._plain = [scan.leaders[0] for scan in self._scans]
        best_first = sorted(self._plain[1:], key=_odds, reverse=True)[: breadth.families]
        self._families = [POLYNOMIALS, *(p.model.backbone.family for p in best_first)]
        self._visited: set[frozenset[object]] = set()
        self._extended: set[Candidate] = set()
        self._top = max(self._plain, key=_odds)

    def add_features(self) -> None:
        # The first feature often pays only together with a second.
        best = self._deepen(self._plain, (-np.inf, -2, *[0] * (_DEPTH - 2)), self.breadth.beam)
        # A feature chosen early may have been a poor stand-in, or may fit elsewhere as well.
        backbone, features = best.model
        for i in range(len(features) if len(features) > 1 else 0):
            self._grow([Scored(0, Candidate(backbone, features[:i] + features[i + 1 :]))], 2)

    def take_over(self, earlier: Iterable[Candidate]) -> None:
        """Go on from the models that a search found under other weights."""
        parents = list(self._plain)
        for backbone, features in earlier:
            shapes = tuple(f for f in features if not f.kind.is_outlier)
            if shapes and backbone.family in self._warps:
                parents += self._follow_up(Candidate(backbone, shapes))
        self._deepen(parents, (0, 0), 2)

    def _deepen(self, parents: list[Scored], least_gains: Iterable[float], beam: int) -> Scored:
        best = self._top
        for least_gain in least_gains:
            if not (parents := self._grow(parents, beam)):
                break
            leader = max(parents, key=_odds)
            gain, best = leader.log_odds - best.log_odds, max(best, leader, key=_odds)
            if gain < least_gain:
                break
        return best

    def sample(self, count: int) -> tuple[list[Candidate], Array, float]:
        """At most `count` models that stand for all those scored, their shares and the evidence."""
        scores = np.concatenate([scan.scores.ravel() for scan in self._scans])
        alive = np.flatnonzero(scores > scores.max() - _NEGLIGIBLE)
        odds = np.exp(scores[alive] - scores.max())
        # Likely models keep their own weight, and the rest are thinned evenly.
        cut = odds.sum() / count
        for _ in range(4):
            cut = max(odds[odds < cut].sum() / max(count - (odds >= cut).sum(), 1), cut / 10)
        taken = np.diff(np.floor(np.cumsum(np.minimum(odds / cut, 1)) + 0.5), prepend=0) > 0
        starts = np.cumsum([0, *(scan.scores.size for scan in self._scans)])
        scans = np.searchsorted(starts, alive[taken], side="right") - 1
        offsets = alive[taken] - starts[scans]
        found = zip(scans.tolist(), offsets.tolist(), strict=True)
        models = [self._scans[scan].model(offset) for scan, offset in found]
        weights = np.maximum(odds[taken], cut)
        return models, weights / weights.sum(), scores.max() + np.log(odds.sum())

    def outliers(self, log_evidence: float) -> dict[int, tuple[float, Candidate]]:
        """By site: the chance that it is an outlier, and the best model that takes it for one."""
        eligible = self.evidence.may_be_outlier
        chances, best = np.zeros(len(eligible)), dict[int, Scored]()

        def offer(cell: int, scan: Scan, index: int) -> None:
            if cell not in best or best[cell].log_odds < scan.scores.item(index):
                best[cell] = Scored(scan.scores.item(index), scan.model(index))

        for scan in self._scans if len(eligible) else ():
            for cell in (f.cell for f in scan.shared if f.kind.is_outlier):
                chances[cell] += np.exp(scan.scores - log_evidence).sum()
                offer(cell, scan, int(scan.scores.argmax()))
            if scan.scores.ndim == 1:
                first = self.evidence.catalogue.first_outlier
                chances += (added := np.exp(scan.scores[first:] - log_evidence))
                for cell in np.flatnonzero(added > _FAINTEST_DOUBT / 10).tolist():
                    offer(cell, scan, first + cell)
        return {
            int(eligible[cell]): (min(chances[cell], 1), found.model)
            for cell, found in best.items()
            if chances[cell] > _FAINTEST_DOUBT
        }

    def _grow(self, parents: list[Scored], beam: int) -> list[Scored]:
        """Try each feature on the best parents, and follow up the most promising children."""
        ranked = sorted(parents, key=_odds, reverse=True)
        # A flexible backbone can hide a feature, so a plain one gets its turn however it scores.
        plain = [p for p in ranked if p.model.backbone.family is POLYNOMIALS][: min(beam, 2)]
        weakest = ranked[0].log_odds - self.breadth.weakest_parent
        chosen = plain + [p for p in ranked[:beam] if p.log_odds > weakest]
        fresh = [m for m in dict.fromkeys(p.model for p in chosen) if m not in self._extended]
        self._extended.update(fresh)
        scans = [self.evidence.of_features(model) for model in fresh]
        children = sorted(self._keep(scans), key=_odds, reverse=True)
        found: list[Scored] = []
        tried: set[frozenset[object]] = set()
        for child in [scan.leaders[0] for scan in scans[: len(plain)]] + children:
            kinds = frozenset((f.kind, f.cell // 8) for f in child.model.features)
            first = len(child.model.features) == 1
            least = _LEAST_PROMISE_OF_FIRST if first else self.breadth.least_promise
            if len(tried) <= beam and kinds not in tried and child.promise > least:
                tried.add(kinds)
                found += self._follow_up(child.model)
        return found

    def _follow_up(self, model: Candidate) -> list[Scored]:
        """Refine the features and rescan the backbones; twice, if a better backbone turns up."""
        features = self.evidence.refined(model)
        key = frozenset(
            (f.kind, *np.round(f.parameters / np.where(f.cell_size, f.cell_size, 1)))
            for f in features
        )
        if not features or key in self._visited:
            return []
        self._visited.add(key)
        families = (*self._families, model.backbone.family, self._top.model.backbone.family)
        warps = {family: self._warps[family] for family in families}
        scans = self.evidence.of_backbones(features, warps)
        leader = max((scan.leaders[0] for scan in scans), key=_odds)
        hopeful = leader.log_odds >= self._top.log_odds - _HOPELESS
        moved = leader.model.backbone != model.backbone
        if hopeful and moved and (features := self.evidence.refined(leader.model)):
            scans = self.evidence.of_backbones(features, warps)
        return self._keep(scans)

    def _keep(self, scans: list[Scan]) -> list[Scored]:
        leaders = [leader for scan in scans for leader in scan.leaders]
        self._scans += scans
        self._top = max([self._top, *leaders], key=_odds)
        return leaders

"""The default calibration: the solver's posterior and errors, in the table's own units."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from fewpoint.calibration.budget import Errors
from fewpoint.calibration.calibration import Assessment, Calibration
from fewpoint.calibration.curve import Curve, Detail
from fewpoint.calibration.diagnostics import Diagnostics
from fewpoint.calibration.profile import NONE, Profile
from fewpoint.checks import Array
from fewpoint.conformal.ranks import conformal_quantile
from fewpoint.fit.constraints import monotonic
from fewpoint.fit.dataset import Dataset
from fewpoint.fit.errors.noise import rough_stretches
from fewpoint.fit.errors.outliers import MANY_ROWS
from fewpoint.fit.errors.repeats import repeat_groups, repeatable_share
from fewpoint.fit.errors.review import Review
from fewpoint.fit.errors.rows import Resolution, Rows
from fewpoint.fit.interpolation import Interpolation, rival
from fewpoint.fit.solve import Solution, Solver
from fewpoint.fit.surfaces.conditions import effects_of
from fewpoint.fit.surfaces.learner import Learner
from fewpoint.fit.transforms import promising
from fewpoint.models.average.mixture import Average
from fewpoint.models.average.search import FOR_A_SWEEP
from fewpoint.models.average.spline import refined_nodes, to_spline
from fewpoint.models.bases import Spline
from fewpoint.models.model import Exponential, Linear, with_conditions
from fewpoint.models.variable import Variable, grid_with_fine_ends

_SPLINE_ERROR = 0.05  # in noise stds
_AMPLE = 60  # rows, among which two spikes lie beyond the 95% band
_FEWEST_GROSS_SPIKES, _GROSS = 5, 30.0
_SUSPECT_IN_STDS = 1.9  # so that a 95% band just holds the farther explanation
_EVIDENT_VISIT_ERROR = 3.0  # the variance of a visit's mean, over what its repeats account for
_ODDS_AGAINST_LOG_AXES = 1.0
_MOST_RELATIVE_NOISE, _MOST_TERMS_IN_LOG = 0.25, 7
_ROUGH = 4.0  # times the usual variance


class Assumptions(NamedTuple):
    resolution: Resolution
    unasked: tuple[str, ...]  # conditions that are fitted only where they are evident
    monotonic: bool | None = None
    log_input: bool = False  # this and the next are whether such an axis may be tried
    log_reading: bool = False
    # That of earlier units, where the rows leave no wide gap. Then a narrow search does as well.
    noise_of_a_sweep: Profile | None = None


def fit_default(data: Dataset, input: Variable, assumed: Assumptions) -> Calibration:
    solution, input = _on_the_likeliest_axes(data, input, assumed)
    rows = solution.review.rows
    review, parts = solution.review, _Parts(solution.review)
    rival = _rival(solution, parts)
    curve = _curve(solution, rival, input, data, np.sqrt(parts.of_an_observation))
    if rival:
        parts.give_way_to(rival, review.residuals.nodes)
    fitted = review.errors.used & (rows.rail == 0)
    if assumed.monotonic or (assumed.monotonic is None and not solution.setting.surface):
        sound = rows.order[fitted]
        curve = monotonic(curve, data.x[sound], data.y[sound], bool(assumed.monotonic))
    dof, (suspects, doubt) = parts.dof, _suspects(review, input)
    effects, spreads = effects_of(curve, data)

    def profile(variance: Array) -> Profile:
        stds = np.sqrt(variance) * _unit(rows, review.residuals.curve)
        return Profile.through(input.denormalise(review.residuals.nodes), stds)

    def numbers(sorted_rows: Array) -> tuple[int, ...]:
        return tuple(sorted(rows.order[sorted_rows].tolist()))

    noise, lack_of_fit = profile(parts.noise), profile(parts.lack_of_fit)
    residuals = (review.residuals.values * _unit(rows, review.residuals.fitted))[fitted]
    errors = Errors(
        noise=noise,
        noise_std=noise.typical(input),
        dof=dof,
        rounding=profile(parts.rounding * (parts.rounding > 2 * rows.finest)),
        visit=profile(parts.visit),
        lack_of_fit=lack_of_fit if doubt is NONE else lack_of_fit.plus(doubt),
        conditions=spreads,
    )
    spare = max(np.count_nonzero(fitted) - review.mixture.used, 0.5)
    findings = [
        _shape_in_words(solution, input, np.sqrt(parts.noise + parts.visit)),
        *parts.findings,
    ]
    diagnostics = Diagnostics(
        rows=len(rows),
        residual_std=float(np.linalg.norm(residuals) / np.sqrt(spare)),
        residual_dof=float(spare),
        finding="; ".join(filter(None, findings)),
        misfit=bool(parts.lack_of_fit.any()),
        wild=numbers(
            np.setdiff1d(np.flatnonzero(~review.errors.used & (rows.rail == 0)), suspects)
        ),
        suspects=numbers(suspects),
        clipped=int(np.count_nonzero(rows.rail)),
        autocorrelation_time=parts.autocorrelation_time,
        effects=effects,
    )
    return Calibration("default", curve, Assessment(errors, diagnostics))


def _on_the_likeliest_axes(
    data: Dataset, input: Variable, assumed: Assumptions
) -> tuple[Solution, Variable]:
    known = assumed.noise_of_a_sweep

    def solver(rows: Rows, axis: Variable) -> Solver:
        average = Average(axis, FOR_A_SWEEP if known else None)
        return Solver(rows, average, Learner(rows, data, axis, assumed.unasked))

    best = solver(plain := Rows.of(data, input, assumed.resolution), input)
    log_reading = assumed.log_reading and not plain.rail.any()
    if axes := promising(data.x, data.y, input, assumed.log_input, log_reading):
        other = solver(Rows.of(data, axes.input, assumed.resolution, axes.log_reading), axes.input)
        if other.odds_over(best) > _ODDS_AGAINST_LOG_AXES and _is_plain(other.pilot.review):
            best, input = other, axes.input
    return best.solve(known(data.x[plain.order]) ** 2 if known else None), input


def _is_plain(pilot: Review) -> bool:
    """In its log, a reading must need few terms, and lie well clear of its own noise."""
    rows, errors, mixture = pilot.rows, pilot.errors, pilot.mixture
    share = rows.scale * np.sqrt(mixture.level * errors.observed(errors.relative).max())
    is_clear = share < _MOST_RELATIVE_NOISE or mixture.dof < 3
    return not rows.log or bool(is_clear and mixture.used_by_curve < _MOST_TERMS_IN_LOG)


def _unit(rows: Rows, y: Array) -> Array:
    """How much of the reading one step of the fitted `y` is."""
    return rows.stretch(y) * (np.exp(rows.centre) if rows.log else rows.scale)


class _Parts:
    """The variance of a new reading at the nodes, split by what causes it."""

    def __init__(self, review: Review) -> None:
        rows, found, cells, nodes = (
            review.rows,
            review.scatter,
            review.cells,
            review.residuals.nodes,
        )
        self.autocorrelation_time = max(
            review.errors.autocorrelation_time, review.autocorrelation.of_mean
        )

        def at_nodes(variance: Array) -> Array:
            node = review.residuals.nearest_node(np.maximum.accumulate(rows.u))
            filled = np.flatnonzero(counts := np.bincount(node))
            return np.interp(
                nodes, nodes[filled], np.bincount(node, variance)[filled] / counts[filled]
            )

        floor = review.residuals.floor_at_nodes(cells)
        common = (floor + found.expected) * review.level_ratio
        rough = rough_stretches(nodes, cells, found.residual)
        self.of_an_observation = np.maximum(
            common * (found.local if rough is None else rough), floor
        )
        self.rounding, beyond = at_nodes(review.rounding), self.of_an_observation - floor
        missed = np.zeros(len(nodes))
        if self.autocorrelation_time <= 2:  # or rows taken together share their error
            groups, spare = repeat_groups(review.seen.u), len(review.seen.u) - review.mixture.used
            share = repeatable_share(groups, review.standardised, spare)
            missed = np.minimum(share * self.of_an_observation, beyond)
        if (
            rough is not None
            and len(cells.node) == len(review.seen.u)
            and np.diff(review.seen.u).all()
        ):
            usual = _ROUGH * np.median(rough[cells.node])
            missed = np.maximum(missed, np.minimum(common * (rough - usual), beyond))
        self.lack_of_fit, beyond, self.findings = missed, beyond - missed, [found.finding]
        stated = self.rounding if rows.stated is None else at_nodes(rows.stated)
        self.noise, self.visit = np.maximum(self.rounding, stated) + beyond, 0 * beyond
        self.dof = self._dof_between(review)
        if rows.is_coarse:
            self.rounding = self.noise
            self.findings.append("repeats within the last digit count once")
        elif rows.visit is not None:
            self._split_visits(review, beyond, floor)
        if rows.stated is not None:
            ratio = cells.squares @ (1 / cells.floor) / cells.dof.sum()
            self.findings += [too_little_stated(np.sqrt(ratio), cells.dof.sum())]
        self._allow_for_spikes(review)

    def give_way_to(self, rival: Interpolation, nodes: Array) -> None:
        """Where rows are interpolated, all that is not rounding is what interpolation misses."""
        share = rival.share(nodes)
        self.noise = (1 - share) ** 2 * self.noise + (1 - (1 - share) ** 2) * self.rounding
        self.lack_of_fit = (1 - share) ** 2 * self.lack_of_fit + share * rival.std(nodes) ** 2
        self.findings = ["interpolated between rows where that follows them more closely"]

    def _dof_between(self, review: Review) -> float:
        """Lowered for the doubt about which model, and which shape of the noise, is right."""
        mixture, count = review.mixture, len(review.errors.u)
        dof = max(
            min(mixture.dof, (count - review.mixture.used) / review.autocorrelation.of_variance),
            0.5,
        )
        doubted = 1 / (1 / dof + mixture.noise_doubt / 2 + review.scatter.doubt / 4)
        return float(max(doubted, min(dof, 3)))

    def _split_visits(self, review: Review, beyond: Array, floor: Array) -> None:
        within, finding = review.within
        shared = review.rounding[0] - review.rows.rounding[0]
        self.noise, self.visit = np.maximum(within + shared, self.rounding), beyond
        self.findings = [finding]
        if np.mean(self.of_an_observation / floor) > _EVIDENT_VISIT_ERROR:
            self.findings.append("the repeats of a visit share an error")
        # Welch and Satterthwaite's rule.
        between = self.of_an_observation * (1 + review.mixture.used / len(review.errors.u))
        share = np.mean(between / (between + np.maximum(self.noise - floor, 0)))
        self.dof = 1 / (
            share**2 / self.dof + (1 - share) ** 2 / max(np.sum(review.seen.counts - 1), 1)
        )

    def _allow_for_spikes(self, review: Review) -> None:
        """Outliers that recur will do so in use, so the band must hold its share all the same."""
        rows, spikes = review.rows, review.outliers.spikes
        if rows.visit is not None:  # a visit that is off as a whole had a wrong input
            own, sizes = rows.visit[spikes], np.bincount(rows.visit)
            spikes = spikes[np.bincount(own, minlength=len(sizes))[own] < np.maximum(sizes[own], 2)]
        if len(rows) < MANY_ROWS or len(spikes) < (fewest := 2 if len(rows) > _AMPLE else 3):
            return
        scores = np.abs(review.residuals.values) / np.sqrt(
            review.residuals.at_rows(self.noise + self.visit + self.lack_of_fit)
        )
        if len(spikes) < _FEWEST_GROSS_SPIKES:
            spikes = spikes[scores[spikes] < _GROSS]
        counted = review.errors.used & (rows.rail == 0)
        counted[spikes] = True
        if len(spikes) >= fewest and counted.sum() > 20:
            factor = conformal_quantile(scores[counted], 0.95) / 2
            self.noise = self.noise * max(factor, 1) ** 2
            self.findings += ["there are repeated spikes, and the band covers them"] * (
                factor > 1.1
            )


def too_little_stated(ratio: float, dof: float) -> str:
    """`ratio` is the scatter over the stated uncertainties."""
    is_excess = ratio > 1 and chdtrc(dof, dof * ratio**2) < 0.01
    return f"the scatter is {ratio:.1f} times the stated uncertainties" if is_excess else ""


def _rival(solution: Solution, parts: _Parts) -> Interpolation | None:
    review, errors, mixture = solution.review, solution.review.errors, solution.review.mixture
    if solution.setting.surface or solution.detail or review.rows.rail.any():
        return None

    def std(u: Array) -> Array:
        scatter = np.interp(u, review.residuals.nodes, parts.of_an_observation)
        return np.sqrt(np.sum((mixture.terms(u) @ mixture.root) ** 2, axis=1) + scatter)

    return rival(
        errors.u, errors.observed(errors.rows.y), errors.observed(review.floor) ** 0.5, std
    )


def _curve(
    solution: Solution, rival: Interpolation | None, input: Variable, data: Dataset, stds: Array
) -> Curve:
    review, rows = solution.review, solution.review.rows
    count, tempering = len(review.errors.u), review.errors.autocorrelation_time
    share = min(_SPLINE_ERROR, 0.3 / np.sqrt(count / tempering))  # well under the curve's own std
    nodes, terms = refined_nodes(
        review.mixture,
        grid_with_fine_ends(65 if np.count_nonzero(np.diff(review.errors.u)) < 64 else 161),
        lambda u: share * np.interp(u, review.residuals.nodes, stds),
    )
    if rival:
        nodes = np.union1d(nodes.round(5), rival.nodes[rival.share(rival.nodes) > 0].round(9))
        terms = review.mixture.terms(nodes)
    mean, root = terms @ review.mixture.mean, terms @ review.mixture.root
    if rival:
        mean += rival.share(nodes) * (rival.curve(nodes) - mean)
        root *= 1 - (1 - 1e-9) * rival.share(nodes)[:, None]
    knots, weights, root = to_spline(nodes, mean, root, review.mixture)
    weights = rows.scale * weights
    weights[: len(knots) + 2] += rows.centre
    # Slow error widens the curve's uncertainty, though never beyond the error's own size.
    time = min(max(tempering, review.autocorrelation.of_mean), count / review.mixture.used)
    detail, surface = None, solution.setting.surface
    own = Linear(Spline(knots, input.log, input.shift), input.span)
    model = with_conditions(own, surface.terms if surface else None)
    model = Exponential(model, float(np.sign(data.y[0]))) if rows.log else model
    if pieces := solution.detail:
        unit = _unit(rows, np.interp(pieces.u, review.residuals.nodes, review.residuals.curve))
        signed = unit * (np.sign(data.y[0]) if rows.log else 1)
        detail = Detail(input.denormalise(pieces.u), signed * pieces[1], unit * pieces[2])
    root = rows.scale * np.sqrt(max(time / tempering, 1)) * root
    return Curve(input, model, weights, root, rows.rails(data.y), detail)


def _suspects(review: Review, input: Variable) -> tuple[Array, Profile]:
    """The rows, and a std that reaches both explanations of each and ends at its neighbours."""
    rows, found = review.rows, review.outliers
    # A row that the last review would still leave out has been fitted, so it is only a suspect.
    late = found.wild[review.errors.used[found.wild]]
    suspects = np.append(found.suspects, late)
    if not len(suspects):
        return suspects, NONE
    sound_at = np.append(found.sound_at, review.residuals.fitted[late])
    ends, fitted = np.array([rows.y[suspects], sound_at]), review.residuals.fitted[suspects]
    reach = np.abs(rows.actual(ends) - rows.actual(fitted)).max(axis=0)
    reach *= _unit(rows, fitted) / rows.stretch(fitted)
    u, which = np.unique(rows.u, return_inverse=True)
    stds = np.zeros(len(u))
    np.maximum.at(stds, which[suspects], reach / _SUSPECT_IN_STDS)
    needed = np.convolve(stds > 0, np.ones(3), "same") > 0
    if not needed.any():
        return suspects, NONE
    return suspects, Profile(input.denormalise(u[needed]), stds[needed])


def _shape_in_words(solution: Solution, input: Variable, stds: Array) -> str:
    """The plainest that fit the curve to within its noise."""
    review, rows = solution.review, solution.review.rows
    free = rows.u[rows.rail == 0]
    inside = (free.min() <= review.residuals.nodes) & (review.residuals.nodes <= free.max()) | (
        not rows.rail.any()
    )
    u, curve, stds = review.residuals.nodes[inside], review.residuals.curve[inside], stds[inside]
    names, name = ("a constant", "a straight line", "a quadratic", "a cubic"), ""
    for at, axis in [(u, " on a log axis" * input.log), (input.denormalise(u), "")][
        : 1 + input.log
    ]:
        axes = np.linalg.qr(np.vander(at / np.abs(at).max(), 4, True) / stds[:, None])[0]
        scaled = curve / stds
        misses = np.abs(scaled[:, None] - np.cumsum(axes * (scaled @ axes), axis=1)).max(axis=0)
        if misses.min() < 0.8 and not name:
            name = names[np.argmax(misses < 0.8)] + axis
    name = name or review.mixture.describe(input) + " on a log axis" * input.log
    if rows.log:
        on = " on a log axis"
        name = (
            name.replace(on, " on log-log axes") if on in name else f"{name} in the reading's log"
        )
    fine = ", with fine detail that the repeats show" * bool(solution.detail)
    return f"close to {name}{fine}" + ", up to where it is clipped" * bool(rows.rail.any())

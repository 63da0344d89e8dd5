"""What a certificate says in words. Each sentence must hold for every record that gets it."""

import re
from dataclasses import replace

import numpy as np

from fewpoint.calibration.calibration import CHECK_CONFIDENCE
from fewpoint.conformal.ranks import rows_needed
from fewpoint.conformal.results import Guarantee
from fewpoint.files.results.records import Record
from fewpoint.loop.steps import Outcome
from fewpoint.report import budget, text
from fewpoint.report.budget import COVERAGE
from fewpoint.report.measurements import readings
from fewpoint.report.request import Meaning, Request, named_difference
from fewpoint.words import DIRECTION, TIME, counted, heading, quantity

_STOPS = {
    Outcome.RECOMMEND_NEXT: "This run is not finished, so its results are provisional.",
    Outcome.NOISE_FLOOR_HIT: "This run missed its goal of {}: it stopped at the noise floor.",
    Outcome.MODEL_LIMIT_HIT: "This run missed its goal of {}: the model cannot follow the data.",
    Outcome.MAX_ITERATIONS_REACHED: "This run missed its goal of {}: it ended unconfirmed.",
}


_MOST_NAMED = 3


_UNCHECKED = (
    "The fit is exact, so neither noise nor shape was checked. U includes only the stated "
    "uncertainties and the resolution of the readings."
)


def alerts(request: Request) -> list[str]:
    """What a reader must know before anything else."""
    record, fit, found = request.record, request.record.calibration, []
    if record.outcome is Outcome.MAX_ITERATIONS_REACHED and fit.check_scores:
        found.append(f"Check points did not confirm the run's goal of {record.goal}.")
    elif record.outcome and record.missed_goal:
        found.append(_STOPS[record.outcome].format(record.goal))
    found += _about_readings(request)
    if request.as_found:
        found += [f"As found: {alert}" for alert in _about_readings(request.as_found)]
    if amended := request.amendments:
        found.append(f"Amended after being recorded: {counted(len(amended), 'measurement')}.")
    found += _about_curve(request)
    if not len(record.data):
        found.append(
            "The record holds no measurements. The range of the fit is given instead of the "
            "measured range."
        )
    if not request.has_errors and named_difference(record):
        found.append(
            f"If “{record.names[1]}” is a deviation from a nominal curve, U is too small: without "
            "that curve, the reference's uncertainty cannot be converted to the unit of the "
            "reading."
        )
    if not (request.reference_std or request.lines):
        found.append("No systematic uncertainty was given for the reference, so U leaves it out.")
    adjusted = not re.match(r"(no|not|none|nil|n/a|-)?(\W|$)", request.details.adjustment, re.I)
    if adjusted and request.drift and not request.as_found:
        found.append(
            "The item was adjusted, and there are no results as found, so the history counts the "
            "adjustment as drift."
        )
    return found


def _about_curve(request: Request) -> list[str]:
    record, fit, found = request.record, request.record.calibration, []
    if fit.misfit:
        found.append(
            "The curve misses part of the data. Its uncertainty includes this lack of fit."
        )
    if not fit.diagnostics.residual_dof:
        found.append(_UNCHECKED)
    if fit.odd:
        found.append("This unit is unlike the earlier units of its product.")
    if not request.meaning.is_difference:
        if budget.is_flat(fit):
            found.append("The curve is flat, so a reading cannot be converted to an input.")
        elif turns := fit.turning_points:
            first = quantity(turns[0], record.units[0], 4)
            where = f"at {first}" if len(turns) == 1 else f"{len(turns)} times, first at {first}"
            found.append(f"The curve turns {where}, so some readings fit more than one input.")
    from_scatter = (
        np.isfinite(fit.dof) and record.data.y_std is None and not fit.diagnostics.uses_prior
    )
    rounding = 1e-13 * np.abs(fit.curve.mean(fit.input.grid(3))).max() + 1e-99
    if from_scatter and fit.residual_std <= rounding and not _step(request):
        found.append("The readings show no scatter, and no resolution was given: U is too small.")
    return found


def _about_readings(request: Request) -> list[str]:
    """Those that are far off or were set aside, which the first page must never leave unsaid."""
    record, taken = request.record, readings(request)
    (x_unit, y_unit), found = record.units, []

    def listed(points: list[tuple[float, float, str]]) -> str:
        named = [
            f"{quantity(y, y_unit, 10)} at {quantity(x, x_unit, 10)}" + (why and f" ({why[:200]})")
            for x, y, why in points[:_MOST_NAMED]
        ]
        if rest := len(points) - len(named):
            named.append(f"and {rest} more")
        return "; ".join(named)

    kept, left_out = "Kept in the results", "Left out of the results"
    if request.judged:
        kept, left_out = f"{kept} and in the decision", f"{left_out} and the decision"
    for rows, why in (
        (taken.outlier, "although it is an outlier"),
        (taken.unexplained, "since no reason for exclusion was given"),
    ):
        if rows.any():
            pairs = zip(taken.x[rows].tolist(), taken.y[rows].tolist(), strict=True)
            found.append(f"{kept}, {why}: {listed([(x, y, '') for x, y in pairs])}.")
    aside = [(p.x, p.y, p.reason) for p in taken.set_aside if p.x is not None and p.y is not None]
    if aside:
        found.append(f"{left_out}: {listed(aside)}.")
    if unread := len(taken.set_aside) - len(aside):
        found.append(f"Not used: {counted(unread, 'row')} of the source. See Excluded points.")
    if not len(record.data) and (outliers := len(record.calibration.wild)):
        found.append(f"The fit found {counted(outliers, 'outlier')}.")
    if clipped := record.calibration.diagnostics.clipped:
        found.append(f"{clipped} readings are clipped at the limit of the item's output.")
    return found


def stop(record: Record) -> str:
    assert record.outcome
    if record.missed_goal:
        return _STOPS[record.outcome].format(record.goal)
    return (
        f"The run met its goal of {record.goal}. That does not include any uncertainty that was "
        "given only for this certificate."
    )


def measurements(request: Request) -> str:
    """What the table of measurements shows."""
    said = ["The results relate only to the item calibrated, as it was when measured."]
    nominal = "the reference value"
    if request.nominal:
        nominal = "the nominal reading"
        said.append(f"The nominal reading is that of {request.nominal.title}.")
    if request.meaning.is_difference:
        sign = "the negative of " if request.meaning is Meaning.CORRECTION else ""
        said.append(f"The error, reading minus {nominal}, is {sign}“{request.record.names[1]}”.")
    elif request.has_errors:
        said.append(f"The error is the reading minus {nominal}.")
    if request.errors_of_input:
        said.append("It is given as the change of input that would cause it on the nominal curve.")
    said.append(
        "U is the expanded uncertainty of one reading at that point: the combined standard "
        "uncertainty times the coverage factor k, for a coverage of about 95%."
    )
    return " ".join(said)


def meaning(request: Request) -> str:
    x, y = (f"“{name}”" for name in request.record.names)
    if request.nominal and request.meaning is not Meaning.INDICATION:
        return (
            f"The table gives the fitted value of {y} at each value of {x}. The correction is the "
            "nominal reading minus the item's reading: add it to a reading before using the "
            "nominal curve."
        )
    return {
        Meaning.SIGNAL: f"The table gives the reading, {y}, to expect at each value of {x}. The "
        "two are not taken to be the same quantity, so there is no correction to add: see "
        "Equations for converting a reading.",
        Meaning.INDICATION: f"The item's reading, {y}, is taken to indicate the reference value, "
        f"{x}. The correction is the reference value minus the reading: add it to the reading.",
        Meaning.CORRECTION: f"{y} is taken to be the correction itself, the reference value "
        f"minus the item's indication, at each value of {x}: add it to the indication.",
        Meaning.ERROR: f"{y} is taken to be the item's indication minus the reference value, at "
        f"each value of {x}. The correction is its negative: add that to the indication.",
    }[request.meaning]


def coverage(request: Request) -> str:
    return (
        "Here U is for one new reading that is corrected with the curve, so it includes the "
        f"curve's own uncertainty.{held(request)}"
    )


def coverage_factor(request: Request, results: budget.Results) -> str:
    said = (
        "k is Student's t for 95% at the effective degrees of freedom (Welch-Satterthwaite; GUM, "
        "annex G). The lines that come from the scatter of the readings count as one term."
    )
    if (results.coverage_factor == budget.check_factor(request.record.calibration)).any():
        said += " Where it is larger, k comes from the check points."
    if request.capability:
        said += f" U is never less than the laboratory's best capability, {request.capability}."
    return said


def held(request: Request) -> str:
    ways = {(DIRECTION, 1.0): "a rising input", (DIRECTION, -1.0): "a falling input"}
    stated = [ways.get(pair) or "{} = {:.10g}".format(*pair) for pair in request.conditions.items()]
    return f" The figures hold only for {' and '.join(stated)}." if stated else ""


def guarantee(request: Request) -> str:
    fit = request.record.calibration
    checked = len(fit.check_scores)
    if budget.guarantee(request) is Guarantee.MODEL:
        why = "No complete set of check points confirms it."
        if checked:
            why = f"The {checked} check points were evaluated under other conditions."
        return (
            "Within the measured range, about 95% of new readings should lie within ±U of the "
            f"curve, if the models of the curve and of the noise are adequate. {why}"
        )
    sure = checked >= rows_needed(COVERAGE, CHECK_CONFIDENCE)
    how = "with 95% confidence" if sure else "on average over runs, but this run may hold fewer"
    return (
        f"The curve was tested at {checked} check points, drawn at random after it was fixed. "
        f"They need k of at least {budget.check_factor(fit):.2f}. For any model, the band of ±U "
        f"holds at least 95% of new readings that are taken in the same way, {how}. This applies "
        "to the whole range, and not to each input. Check points cannot show an error of the "
        "reference."
    )


def _step(request: Request) -> float:
    """The resolution as it was stated, or else as the readings' digits show it."""
    shown = request.record.calibration.errors.rounding.stds.max() * 12**0.5
    return request.resolution or float(shown)


def _noise_source(record: Record) -> tuple[str, str]:
    fit = record.calibration
    kind, noise = "A", "The scatter of one reading"
    if np.isinf(fit.dof):
        kind, noise = "B", "The uncertainties stated with the readings, taken as known"
    elif record.data.y_std is not None:
        noise = "The uncertainties stated with the readings, raised if the scatter is larger"
    if not fit.diagnostics.residual_dof:
        kind, noise = "B", "Only the stated uncertainties, since an exact fit shows no scatter"
    if fit.diagnostics.uses_prior:
        noise += ", pooled with that of earlier units"
    return kind, f"{noise}."


def sources(request: Request) -> dict[str, tuple[str, str]]:
    """For each line of the budget, its GUM type and how it was found. With no type it is absent."""
    record, fit = request.record, request.record.calibration
    (x_unit, y_unit), step = record.units, _step(request)
    kind, noise = _noise_source(record)
    misfit = "The error of the curve's shape, beyond the noise; 0 where none was found."
    if request.record.calibration.check_scores:
        misfit += " It includes any clear excess that the check points show."
    lines = {
        "curve": (kind, "The covariance of the fitted curve."),
        "noise": (kind, noise),
        "lack_of_fit": ("A", misfit),
        "reference": ("", "Not given, and so left out."),
        "resolution": ("", "Not given. It is included only as a part of the scatter."),
        "hysteresis": ("", "Not evaluated: the fit does not separate rising and falling readings."),
        "drift": ("", "None was fitted for the time of the measurements."),
    }
    if request.reference_std:
        stated = quantity(request.reference_std, x_unit, 6)
        lines["reference"] = "B", f"A standard uncertainty of {stated}, times the sensitivity."
    elif request.lines:
        del lines["reference"]
    if step:
        origin = " at most, as the digits show" if step != request.resolution else ""
        size = f"A step of {quantity(step, y_unit, 6)}{origin}; rectangular, divided by √12."
        lines["resolution"] = "B", f"{size} Its share of the scatter is counted only here."
    if fit.visit_std:
        lines["visit"] = "A", "The error that the readings at one set point share."
    hysteresis = "Half the difference between rising and falling, and its uncertainty."
    known = {
        DIRECTION: ("hysteresis", hysteresis),
        TIME: ("drift", "The spread due to drift while measuring."),
    }
    fitted = [effect.name for effect in fit.effects]
    for name, (line, how) in known.items():
        if name in request.conditions:
            lines[line] = "A", f"None is left, since the results are for one {name}."
        elif name in fitted:
            lines[line] = "A", how
    if further := [name for name in fitted if name not in (*known, *request.conditions)]:
        how = f"The spread due to {' and '.join(further)}, varying as during the measurements."
        lines["conditions"] = "A", how
    lines["long_term_drift"] = "", "Drift after the calibration is not included."
    if request.drift_years:
        fastest = f"The fastest drift in the history, over {request.details.drift_over}"
        lines["long_term_drift"] = "B", f"{fastest}; rectangular, divided by √3."
    for own in request.lines:
        how = f"{own.size}; {own.distribution}, divided by {own.divisor:.3g}"
        dof = f"; {own.dof:g} degrees of freedom" if np.isfinite(own.dof) else ""
        lines[own.name] = "B", f"{how}{dof}."
    return lines


def equations(request: Request) -> str:
    x, y = map(heading, request.record.names, request.record.units)
    said = [
        f"x is {x} and y is {y}. An equation holds only within the measured range, and its "
        "departure from the curve is not part of U."
    ]
    if request.conditions:
        said.append(f"{held(request).strip()} A model's own formula is for typical conditions.")
    if any(DIRECTION in name for name, _ in text.equation(request.record)):
        said.append("In it, direction is 1 for rising and -1 for falling.")
    if request.record.calibration.is_classical:
        also = " and the reference's stated standard uncertainty" if request.reference_std else ""
        said.append(
            "Each coefficient of the fitted formula is given ± its standard uncertainty, from the "
            f"fit{also}."
        )
        if request.lines:
            said.append("The other Type B lines are not part of it.")
    return " ".join(said)


def method(record: Record) -> str:
    fit = record.calibration
    if fit.is_polynomial:
        how = f"a polynomial of degree {len(fit.coefficients) - 1}, fitted by least squares"
    elif formula := fit.formula:
        how = f"the formula {formula.equation}, fitted by least squares"
    elif fit.diagnostics.uses_prior:
        how = "a Bayesian fit that also uses earlier units of the product"
    elif fit.diagnostics.alpha:
        how = f"a Bayesian fit on the {fit.model} basis, with automatic relevance determination"
    else:
        how = "an average of Bayesian linear models, weighted by their evidence"
    rows = counted(fit.rows - len(fit.wild) * (not fit.diagnostics.wild_kept), "measurement")
    said = [f"The curve is {how}. It is based on {rows} of this item."]
    if weights := fit.diagnostics.weights:
        said.append(f"They are weighted by {weights}.")
    if outliers := len(fit.wild):
        fate = "It includes" if fit.diagnostics.wild_kept else "It leaves out"
        said.append(f"{fate} {counted(outliers, 'outlier')}.")
    # Far, clipped and check readings are told of elsewhere.
    rest = replace(fit, check_scores=()).with_diagnostics(wild=(), suspects=(), clipped=0)
    return " ".join(said + replace(record, calibration=rest).notes)

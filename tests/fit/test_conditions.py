import numpy as np
import pytest

from fewpoint import InputError, Session, calibrate


def reading(x, heat):
    return np.tanh(x / 6) * (1 + 0.002 * (heat - 25)) + 0.001 * (heat - 25)


def test_a_line_with_a_condition_is_ordinary_least_squares():
    rng = np.random.default_rng(0)
    x, heat = rng.uniform(0, 10, 20), rng.uniform(10, 40, 20)
    y = rng.normal(x + 0.02 * heat, 0.05)
    terms, new = np.column_stack([x**0, x, heat, x * heat]), np.array([1, 3, 30, 90])
    weights, squares = np.linalg.lstsq(terms, y)[:2]
    std = np.sqrt(squares[0] / 16 * new @ np.linalg.inv(terms.T @ terms) @ new)
    at = calibrate(x, y, "poly:1", conditions={"heat": heat}).predict(3, {"heat": 30})
    assert (at.mean, at.curve_std) == pytest.approx((new @ weights, std), rel=1e-5)


def test_it_says_which_conditions_matter_and_inverts_with_them():
    known, unknown, idle = [], [], 0
    for seed in range(10):
        rng = np.random.default_rng(seed)
        x, heat, damp = np.linspace(0, 10, 40), *rng.uniform(10, 40, (2, 40))
        fit = calibrate(
            x, rng.normal(reading(x, heat), 0.002), conditions={"heat": heat, "damp": damp}
        )
        assert fit.effects[0].matters
        idle += fit.effects[1].matters
        x, heat = rng.uniform(1, 8, 300), rng.uniform(10, 40, 300)
        y = rng.normal(reading(x, heat), 0.002)
        for covered, found in ((known, fit.invert(y, {"heat": heat})), (unknown, fit.invert(y))):
            covered.append([np.mean((found.lower <= x) & (x <= found.upper)), found.std.mean()])
    (known_share, known_std), (unknown_share, unknown_std) = np.mean([known, unknown], axis=1)
    assert idle <= 1 and known_share > 0.93 and unknown_share > 0.93 and known_std < unknown_std / 4


def test_hysteresis_is_reported_apart_from_noise():
    x, direction = np.r_[np.linspace(0, 10, 20), np.linspace(10, 0, 20)], np.repeat([1, -1], 20)
    readings = np.random.default_rng(0).normal(2 * x - 0.05 * direction, 0.01, (8, 40))
    fit, *others = (calibrate(x, y, conditions={"direction": direction}) for y in readings)
    (effect,) = fit.effects
    assert effect.matters and (effect.change, effect.change_in_input) == pytest.approx(
        (0.1, 0.05), rel=0.1
    )
    assert np.mean([each.noise_std for each in (fit, *others)]) == pytest.approx(0.01, rel=0.1)
    assert fit.predict(5).conditions_std == pytest.approx(0.05, rel=0.15)


@pytest.mark.parametrize(("drift", "runs_noticing"), [(0, {0}), (0.003, {7, 8})])
def test_a_session_notices_drift_unasked(drift, runs_noticing):
    noticed, noise = 0, []
    for seed in range(8):
        session, rng = Session((0, 10), "max"), np.random.default_rng(seed)
        for count in (10, 9, 9):
            for at in session.recommend(count):
                moved = drift * len(session.measurements)
                session.add_measurement(at.input_value, rng.normal(at.input_value + moved, 0.01))
        noticed += "Drift" in session.next_iteration().message
        noise.append(session.calibration.noise_std)
    assert noticed in runs_noticing and np.median(noise) == pytest.approx(0.01, rel=0.2)


def test_a_session_sets_one_condition_and_observes_another():
    covered = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        session = Session((0, 10), 0.005, conditions={"heat": (10, 40), "damp": None})
        while (step := session.next_iteration()).recommendations:
            for at in step.recommendations:
                y = rng.normal(reading(at.input_value, at.conditions["heat"]), 0.002)
                session.add_measurement(
                    at.input_value, y, conditions={**at.conditions, "damp": rng.random()}
                )
        assert step.outcome == "precision_met" and "heat matters" in step.message
        x, heat = rng.uniform(0, 10, 500), rng.uniform(10, 40, 500)
        band, y = (
            session.calibration.interval(x, conditions={"heat": heat}),
            rng.normal(reading(x, heat), 0.002),
        )
        covered.append(np.mean((band.lower <= y) & (y <= band.upper)))
    assert np.mean(covered) > 0.93
    with pytest.raises(InputError, match="needs damp"):
        session.add_measurement(1, 1, conditions={"heat": 20})
    with pytest.raises(InputError, match="not fitted with 'cold'"):
        session.calibration.predict(1, {"cold": 3})


def test_stated_uncertainties_that_are_too_small_do_not_narrow_the_band():
    x = np.linspace(0, 10, 40)
    y = np.random.default_rng(0).normal(x, 0.3)
    for model in (None, "poly:1"):
        fit = calibrate(x, y, model, y_std=0.1)
        assert (
            fit.predict(5).std == pytest.approx(0.3, rel=0.25) and "times the stated" in fit.finding
        )


def test_hysteresis_that_closes_at_the_ends_is_found_from_six_points_each_way():
    u, way = np.r_[np.linspace(-1, 1, 6), np.linspace(1, -1, 6)], np.repeat([1, -1], 6)
    readings = np.random.default_rng(0).normal(5000 * u + 8 * way * (1 - u**2), 1, (12, 12))
    fits = [calibrate(u, y, conditions={"direction": way}) for y in readings]
    assert np.mean([fit.effects[0].largest_change for fit in fits]) == pytest.approx(16, abs=1)
    assert np.median([fit.noise_std for fit in fits]) < 1.5


def bridge(offset_drift):
    x, heat = (axis.ravel() for axis in np.meshgrid(np.linspace(0, 10, 6), [-20, 5, 25, 50, 80]))
    exact = 4 * x * (1 - 0.002 * (heat - 25)) + offset_drift * heat
    return x, heat, np.random.default_rng(0).normal(exact, 0.002 + offset_drift).round(2)


def test_readings_that_clip_at_one_input_under_several_conditions_are_limits():
    x, heat, y = bridge(0.01)
    fit = calibrate(x, y.clip(max=38), conditions={"T": heat})
    assert fit.diagnostics.clipped == 4
    assert fit.effects[0].span_coefficient == pytest.approx(-0.002, rel=0.1)


def test_a_zero_that_no_condition_moves_is_not_clipped():
    x, heat, y = bridge(0)
    assert not y[x == 0].any() and not calibrate(x, y, conditions={"T": heat}).diagnostics.clipped


def test_a_condition_in_another_unit_is_converted(cli):
    x, heat, y = bridge(0.01)
    np.savetxt("a.csv", np.c_[x, heat, y], "%g", ",", header="p,T (°C),U", comments="")
    np.savetxt("b.csv", np.c_[1.8 * heat + 32, y], "%g", ",", header="T (°F),U", comments="")
    cli("fit", "a.csv", "--x", "p", "--y", "U", "--condition", "T", "-o", "a.json")
    found = cli("apply", "a.json", "b.csv", "--json")["results"]
    assert [row["value"] for row in found] == pytest.approx(x, abs=0.02)

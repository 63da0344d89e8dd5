"""What a certificate states, against published figures and simulated truth."""

import hashlib
import json
import re
import struct
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import fewpoint
from fewpoint import InputError
from fewpoint.files.results.records import LeftOut, Record, record_of
from fewpoint.fit.dataset import Dataset
from fewpoint.report.certificate import Details, render

X = np.linspace(0, 100, 30)
CELSIUS = ("°C", "°C")


def noisy(y, std=0.01, seed=0):
    return y + np.random.default_rng(seed).normal(0, std, len(y))


def fitted(x, y, model="poly:1", units=("°C", "V"), name="reading", reference_std=0.0, **columns):
    data = Dataset.checked(x, y, **columns)
    fit = fewpoint.calibrate(x, y, model, reference_std=reference_std, **columns)
    return Record(fit.labelled(("input", name), units), data, np.arange(1.0, len(x) + 1))


def certified(source, **details):
    return json.loads(render(record_of(source), "json", Details(**details)))


def words(found):
    return json.dumps(found["sections"], ensure_ascii=False)


def driven(session, sensor=lambda x: 0.02 * x, most=1000, seed=0):
    rng = np.random.default_rng(seed)
    while (step := session.next_iteration()).recommendations and len(session.measurements) < most:
        for point in step.recommendations:
            reading = sensor(point.input_value) + 0.003 * sum(point.conditions.values())
            session.add_measurement(
                point.input_value, reading + rng.normal(0, 0.01), conditions=point.conditions
            )
    return session


def test_an_indication_is_corrected_toward_the_reference():
    y = noisy(X + 0.3)
    (row,) = certified(fitted(X, y, units=("°C", "degC")), at="40")["results"]
    line = stats.linregress(X, y)
    scatter = np.std(y - line.intercept - line.slope * X, ddof=2)
    leverage = 1 / len(X) + (40 - X.mean()) ** 2 / np.sum((X - X.mean()) ** 2)
    assert row["correction"] == pytest.approx(40 - line.intercept - 40 * line.slope)
    assert row["expanded"] == pytest.approx(
        stats.t.ppf(0.975, 28) * scatter * (1 + leverage) ** 0.5
    )


def test_a_signal_has_no_correction():
    (row,) = certified(fitted(X, noisy(0.02 * X)), at="50")["results"]
    assert row["correction"] is None
    assert row["expanded_of_input"] == pytest.approx(row["expanded"] / 0.02, rel=0.01)


@pytest.mark.parametrize(("name", "sign"), [("Correction", 1), ("error", -1)])
def test_a_column_of_differences_takes_the_reference_in_full(name, sign):
    record = fitted(X, noisy(0.2 + 0 * X), units=CELSIUS, name=name, reference_std=0.05)
    found = certified(record, at="50")
    assert found["results"][0]["correction"] == pytest.approx(0.2 * sign, abs=0.01)
    assert found["results"][0]["budget"]["reference"] == 0.05
    assert not found["alerts"]  # a flat correction is no fault


def test_a_corrected_reading_is_not_a_correction():
    record = fitted(X, noisy(X), units=CELSIUS, name="corrected reading")
    assert certified(record)["reading_is"] == "indication"


def test_resolution_counts_once():
    x = np.random.default_rng(0).uniform(0, 100, 400)
    rounded = certified(fitted(x, np.round(x, 1), units=CELSIUS), resolution="0,1 °C", at=50)
    assert rounded["results"][0]["combined_std"] == pytest.approx(0.1 / 12**0.5, rel=0.06)
    steps = np.arange(12.0)  # rounding that leaves no trace in the readings
    exact = fitted(steps, steps, units=CELSIUS)
    (row,) = certified(exact, resolution=0.1, at=5)["results"]
    assert row["budget"]["resolution"] == pytest.approx(0.1 / 12**0.5)
    (row,) = certified(exact, at=5)["results"]  # with none stated, the last digit stands in
    assert row["budget"]["resolution"] == pytest.approx(1 / 12**0.5)
    computed = (
        fitted(steps, steps * np.pi),
        fitted(steps, 0 * steps + np.pi, None, CELSIUS, "correction"),
    )
    for record in computed:
        assert any("U is too small" in alert for alert in certified(record)["alerts"])


@pytest.mark.parametrize("model", [None, "poly:1"])
def test_the_expanded_uncertainty_covers_a_sensor_with_every_fault(model):
    held = []
    for seed in range(25):
        rng = np.random.default_rng(seed)

        def read(x, direction, rng=rng):
            faults = 0.04 * np.sin(x / 20) + 0.01 * direction + rng.normal(0, 0.015, len(x))
            return np.round((x + faults) / 0.02) * 0.02

        x, direction = rng.uniform(0, 100, 40), rng.choice([-1, 1], 40)
        y = read(x + rng.normal(0, 0.015), direction)
        record = fitted(x, y, model, CELSIUS, conditions={"direction": direction})
        found = certified(record, resolution=0.02, reference_std=0.015, at=rng.uniform(10, 90, 60))
        at, correction, expanded = (
            np.array([row[name] for row in found["results"]])
            for name in ("input", "correction", "expanded")
        )
        held.append(np.abs(read(at, rng.choice([-1, 1], 60)) + correction - at) <= expanded)
    assert 0.93 < np.mean(held) < 0.995


def test_hysteresis_drift_and_conditions_have_lines_of_their_own():
    rng = np.random.default_rng(0)
    x, direction, room = rng.uniform(0, 100, 90), rng.choice([-1, 1], 90), rng.normal(23, 2, 90)
    conditions = {"direction": direction, "time": np.arange(90.0), "room": room}
    y = noisy(x + 0.05 * direction + 0.002 * conditions["time"] + 0.1 * room)
    record = fitted(x, y, conditions=conditions)
    (row,) = certified(record, at=50)["results"]
    truth = {"hysteresis": 0.05, "drift": 0.002 * 90 / 12**0.5, "conditions": 0.1 * room.std()}
    assert {name: row["budget"][name] for name in truth} == pytest.approx(truth, rel=0.1)
    assert words(certified(record)).count("rising and falling readings differ") == 1
    parts = [std for std in row["budget"].values() if std]
    assert row["combined_std"] == pytest.approx(np.linalg.norm(parts))
    (row,) = certified(record, at="50; room=25; direction=up; time=0")["results"]
    assert row["reading"] == pytest.approx(52.55, abs=0.02)
    assert row["combined_std"] < 0.015
    assert not certified(record, at="50; room=60")["results"][0]["in_range"]
    with pytest.raises(InputError, match="outside those measured"):
        certified(record.calibration, at="room=60", tolerance=1, nominal="x")


@pytest.mark.parametrize(
    ("tolerance", "decision"),
    [(0.35, "pass"), (0.31, "undecided"), (0.29, "undecided"), (0.25, "fail")],
)
def test_the_guard_band_decides(tolerance, decision):
    record = fitted(X, X + 0.3 + np.resize([-0.005, 0.005], 30), units=CELSIUS)
    found = certified(record, tolerance=tolerance, at="50; 120", reference_std=0.01)
    assert found["conformity"]["decision"] == decision
    assert [row["decision"] for row in found["results"]] == [decision, None]


def test_a_curve_beyond_the_tolerance_between_points_that_pass_does_not_conform():
    x = np.array([0, 5, 10, 90, 95, 100.0])
    record = fitted(x, noisy(x + 2e-4 * x * (100 - x), 0.001), "poly:2", CELSIUS)
    found = certified(record, tolerance=0.3)
    assert {row["decision"] for row in found["measurements"]} == {"pass"}
    assert found["conformity"]["decision"] == "undecided"


def test_conformity_is_judged_between_the_tabulated_inputs():
    record = fitted(X, noisy(X + 2e-4 * X * (100 - X)), "poly:2", CELSIUS)
    found = certified(record, tolerance="±0.2 °C", at="0; 100")
    assert [row["decision"] for row in found["results"]] == ["pass", "pass"]
    assert found["conformity"]["decision"] == "fail"


def test_a_tolerance_may_be_in_either_unit():
    record = fitted(X, noisy(0.02 * X))
    for tolerance, decision in {"0.1 V": "pass", "0.1 °C": "fail", "3 input": "pass"}.items():
        found = certified(record, nominal="0.02*x", tolerance=tolerance)
        assert found["conformity"]["decision"] == decision


@pytest.mark.parametrize(
    ("y", "model", "alert"),
    [(X * (100 - X) / 1000, "poly:2", "turns at"), (0 * X, "poly:0", "flat")],
)
def test_no_input_is_promised_where_a_reading_does_not_give_one(y, model, alert):
    found = certified(fitted(X, noisy(y), model), tolerance="50 °C")
    assert any(alert in text for text in found["alerts"])
    assert {row["expanded_of_input"] for row in found["results"]} == {None}
    assert "U is not everywhere within" in found["conformity"]["statement"]


@pytest.mark.parametrize(
    ("options", "most", "outcome", "alert"),
    [
        ({"goal": 0.05}, 99, "precision_met", None),
        ({"goal": "max"}, 999, "noise_floor_hit", None),
        ({"goal": 0.001}, 99, "noise_floor_hit", "missed its goal"),
        ({"goal": 0.05, "model": "poly:0"}, 99, "model_limit_hit", "missed its goal"),
        ({"goal": 0.05, "max_iterations": 1}, 99, "max_iterations_reached", "missed its goal"),
        ({"goal": 0.05}, 10, "recommend_next", "not finished"),
    ],
)
def test_a_run_that_fell_short_says_so_first(options, most, outcome, alert):
    session = driven(fewpoint.Session((0, 100), reference_std=1e-4, **options), most=most)
    found = certified(session)
    assert found["outcome"] == outcome
    assert alert in found["alerts"][0] if alert else not found["alerts"]
    assert found["history"][-1]["measurements"] == len(session.measurements)


@pytest.mark.parametrize(("count", "promise"), [(19, "on average"), (59, "with 95% confidence")])
def test_check_points_earn_the_guarantee_but_cannot_hide_the_reference(count, promise):
    session = driven(fewpoint.Session((0, 100), 1, reference_std=5))
    assert certified(session)["guarantee"] == "model"
    session.verify(count)
    found = certified(driven(session, seed=1))
    assert found["guarantee"] == "conformal"
    assert promise in words(found)
    assert min(row["expanded_of_input"] for row in found["results"]) > 1.96 * 5


def test_check_points_scored_with_a_condition_do_not_vouch_for_a_band_without_it():
    session = driven(fewpoint.Session((0, 100), 0.05, conditions={"room": (10, 40)}))
    session.verify(19)
    assert certified(driven(session, seed=1))["guarantee"] == "model"


def test_check_points_widen_the_band_when_they_miss_it():
    session = driven(fewpoint.Session((0, 100), 0.05))
    session.verify()
    found = certified(driven(session, lambda x: 0.02 * x + 0.1, seed=1))
    assert min(row["expanded"] for row in found["results"]) > 0.1
    assert session.calibration.predict(50).std == pytest.approx(0.1, rel=0.2)
    assert found["alerts"][0] == "Check points did not confirm the run's goal of 0.05."


def test_a_prior_does_not_stretch_the_measured_range():
    units = [fewpoint.calibrate(X, noisy((0.02 + i * 1e-4) * X, seed=i)) for i in range(6)]
    session = fewpoint.Session((0, 100), 0.05, prior=fewpoint.Prior.learn(units))
    with pytest.raises(InputError, match="nothing to certify"):
        certified(session)
    session.add_measurement(40, 0.81)
    assert certified(session, tolerance=1)["measured_range"] == [40, 40]
    session.add_measurement(60, 1.215)
    found = certified(session, at="10; 50")
    assert [row["in_range"] for row in found["results"]] == [False, True]
    assert "earlier units" in words(found)


def test_stated_uncertainties_are_known_and_of_type_b():
    found = certified(fitted(X, noisy(X), y_std=0.02), at=50)
    assert found["coverage_factor"] == pytest.approx(1.96, abs=1e-3)
    assert found["results"][0]["budget"]["noise"] == pytest.approx(0.02)
    assert '["Noise", "B"' in words(found)


def test_only_a_person_s_exclusion_is_listed_as_excluded():
    y = noisy(0.02 * X) + 5 * (X[7] == X)
    record = replace(fitted(X, y, None), left_out=(LeftOut(31, "bumped", 1, 2),))
    found = certified(record)
    assert [(point["number"], point["y"]) for point in found["excluded"]] == [(31, 2)]
    assert found["measurements"][7]["reading"] == y[7]
    assert "is based on 29 measurements" in words(found)
    kept = certified(fitted(X, y))
    assert not kept["excluded"]
    assert "includes 1 outlier" in words(kept)


def by_hand(found):
    """Each printed equation as a function, with its stated departure."""
    (section,) = (s for s in found["sections"] if s["title"] == "Equations")
    for _, text in section["blocks"][1]["fields"]:
        if match := re.match(r"([xy]) = (.*)\nDeparts from the curve by at most ([^ ,]+)", text):
            code = re.sub(r"(?<=\d) (?=[(xy])", "*", match[2]).replace("^", "**")
            yield match[1], code, float(match[3])


@given(
    st.sampled_from([0, -50, -300, 3e6]),
    st.sampled_from([0, 1e7]),
    st.sampled_from([1, -1, 1e-3]),
    st.floats(-1, 1),
    st.sampled_from([None, "poly:3"]),
)
def test_the_printed_equations_keep_their_stated_departure(low, offset, gain, bend, model):
    y = offset + gain * noisy(X + bend * np.sin(X / 60))
    record = fitted(low + X, y, model)
    x = low + np.random.default_rng(1).uniform(0, 100, 5000)
    at = record.calibration.predict(x)
    truth, stds = {"x": x, "y": at.mean}, {"y": at.std, "x": record.calibration.invert(at.mean).std}
    equations = list(by_hand(certified(record)))
    assert [wanted for wanted, _, _ in equations] == ["y", "x"]
    for wanted, code, stated in equations:
        departure = np.abs(eval(code, dict(truth)) - truth[wanted])
        # No bound can be tight to within the last few bits of a reading.
        rounding = 4 * np.spacing(np.abs(y).max()) / (abs(gain) if wanted == "x" else 1)
        assert 0.5 * stated - rounding < departure.max() <= stated
        assert model or (departure < 0.5 * stds[wanted]).all()


def test_the_equations_are_for_the_conditions_given():
    x, direction = np.tile(X, 2), np.repeat([1, -1], len(X))
    record = fitted(x, noisy(x + 0.5 * direction), None, conditions={"direction": direction})
    for at, reading in {"": 50, "direction=up": 50.5, "direction=down": 49.5}.items():
        (_, forward, _), (_, back, _) = by_hand(certified(record, at=at))
        assert eval(forward, {"x": 50}) == pytest.approx(reading, abs=0.02)
        assert eval(back, {"y": reading}) == pytest.approx(50, abs=0.02)


@pytest.mark.parametrize(
    ("y", "given"), [(X + 0.5 * np.abs(X - 40), []), (X * (100 - X) / 100, ["y"])]
)
def test_no_equation_is_given_that_would_mislead(y, given):
    found = certified(fitted(X, noisy(y), None))
    assert [wanted for wanted, _, _ in by_hand(found)] == given
    assert re.search("No polynomial|None, since", words(found))


def test_a_bare_calibration_invents_nothing():
    found = certified(fewpoint.calibrate(X, noisy(X)))
    assert set(found["details"].values()) == {None}
    assert found["measurements_sha256"] is found["outcome"] is found["conformity"] is None
    assert [found["results"][0]["budget"][n] for n in ("reference", "hysteresis")] == [None, None]


def test_the_hash_follows_its_recipe():
    y = noisy(X)
    record = replace(fitted(X, y), left_out=(LeftOut(31, "bumped", 1, 2), LeftOut(32, "blank")))
    expected = hashlib.sha256(struct.pack("<62d", *X, *y, 1, 2)).hexdigest()
    assert certified(record)["measurements_sha256"] == expected


@given(st.floats(-1e6, 1e6), st.floats(-3, 9), st.floats(-9, 9))
def test_printed_figures_are_the_exact_ones_rounded(low, width, gain):
    x = low + 10**width * X / 100
    found = certified(fitted(x, 10**gain * noisy(X)))
    table = found["sections"][2]["blocks"][1]
    assert 5 <= len(table["rows"]) <= 13
    for (_, reading, expanded, *_), row in zip(table["rows"], found["results"], strict=True):
        assert row["in_range"]
        assert float(expanded) == float(f"{row['expanded']:.1e}")
        assert abs(float(reading) - row["reading"]) <= 0.051 * float(expanded)


@pytest.mark.parametrize(
    ("details", "message"),
    [
        ({"tolerance": "1 %"}, "percentage, but of what"),
        ({"tolerance": "-1"}, "above zero"),
        ({"tolerance": "nan"}, "Give a number"),
        ({"resolution": "1 °C"}, "in °C, but the reading is in V"),
        ({"reference_std": 0.2}, "the fit was given 0.1"),
        ({"at": "30,5"}, "could mean two things"),
        ({"at": "inf"}, "not a finite number"),
        ({"at": "room=3"}, "not fitted with 'room'"),
        ({"at": range(121)}, "up to 120"),
        ({"reading_is": "indication"}, "one unit"),
        ({"reading_is": "other"}, "Use signal"),
        ({"item": "x" * 2001}, "Shorten"),
        ({"item": {"a": 1}}, "must be text"),
    ],
)
def test_bad_details_are_refused(details, message):
    with pytest.raises(InputError, match=message):
        certified(fitted(X, noisy(X), reference_std=0.1), **details)


@pytest.mark.parametrize(
    ("stated", "limit", "unit"), [("≤ ±0.5 % FS", 0.5, "kN"), ("0.5% of rated output", 0.01, "V")]
)
def test_a_percentage_is_printed_with_what_it_is_of(stated, limit, unit):
    record = fitted(X, noisy(1 + 0.02 * X) / 1e3 + 0.999 * (1 + 0.02 * X), units=("kN", "V"))
    found = certified(record, tolerance=stated)["conformity"]
    assert (found["tolerance"], found["unit"]) == (pytest.approx(limit, rel=1e-3), unit)
    assert "0.5 %" in found["statement"] and "where 100% is" in found["statement"]

"""Each step of the published loop, against a case worked out on paper."""

import json

import numpy as np
import pytest
from families import Sensor
from runs import finish

from fewpoint import Session, calibrate, textbook

GRID = np.arange(101.0)
LINE = Sensor((-200, 200), lambda x: 0.5 + 0.005 * x, 0.008)


def test_the_opening_is_even():
    assert textbook.opening((0, 9)) == pytest.approx(range(10))


def test_the_profile_and_its_two_parts():
    x = np.arange(6.0)
    grid, at = textbook.profile(calibrate(x, x + np.array([1, -1, 0, 0, -1, 1]) / 10, "poly:1"))
    assert grid == pytest.approx(np.linspace(0, 5, 100))
    assert at.noise_std == pytest.approx(0.1)
    assert at.curve_std**2 == pytest.approx(0.01 * (1 / 6 + (grid - 2.5) ** 2 / 17.5))
    assert at.std**2 == pytest.approx(at.noise_std**2 + at.curve_std**2)


def test_picks_keep_seven_percent_away():
    # 100 is measured, which bars 93 and above; 92 then bars 85 and above; and so on.
    assert textbook.pick(GRID, GRID, [100]) == [92, 84, 76]


def test_picks_fall_back_on_the_highest_std():
    assert textbook.pick(GRID, GRID, np.arange(0, 101, 10)) == [100, 99, 98]
    assert textbook.pick(GRID, GRID, np.arange(20, 101, 10), radius=0.15) == [4, 100, 99]


@pytest.mark.parametrize(
    ("goal", "at_floor", "status", "gap"),
    [
        (95, False, "met", 0),
        (90, False, "near", 1 / 18),
        (76, False, "unmet", 0.25),
        (76, True, "at_floor", 0.25),
    ],
)
def test_the_four_states(goal, at_floor, status, gap):
    # Index round(0.95 * 99) = 94 of 1..100 holds 95.
    found = textbook.assess(np.arange(100, 0, -1), goal, at_floor)
    assert (found.status, found.p95, found.gap) == (status, 95, pytest.approx(gap))


@pytest.mark.parametrize(
    ("maxima", "at_floor", "confidence"),
    [
        ([1, 1, 1], False, 0),
        ([2, 1, 0.995, 0.99], False, 2 / 3),
        ([1, 1, 1, 0.9, 0.899], False, 1 / 3),
        ([2, 1, 0.995, 0.99, 0.991], True, 1),
    ],
)
def test_the_plateau(maxima, at_floor, confidence):
    assert textbook.plateau(maxima) == (at_floor, pytest.approx(confidence), maxima[-1])


def test_the_tiers():
    goals = [textbook.tier_goal(tier, 2) for tier in ("low", "moderate", "high", "max")]
    assert goals == [10, 6, 3, 2]


@pytest.mark.parametrize(
    ("goal", "verdict"),
    [(3.1, "achievable"), (3, "marginal"), (1.8, "marginal"), (1.7, "unachievable")],
)
def test_feasibility_gives_both_numbers(goal, verdict):
    found = textbook.feasibility(goal, 2)
    assert found.verdict == verdict
    assert f"goal of {goal} looks {verdict}" in found.message and "for 2." in found.message
    assert ("A goal of 3 " in found.message) == (goal < 2.2)


def test_the_noise_estimates_stability():
    # Chi-square on 10 degrees of freedom has 95% between 3.247 and 20.483.
    found = textbook.noise_estimate([3, 2.1, 1.95, 2], dof=10)
    assert found[:3] == pytest.approx(
        (2, 2 * (10 / 20.483) ** 0.5, 2 * (10 / 3.247) ** 0.5), rel=1e-4
    )
    assert found.settled
    assert (
        not textbook.noise_estimate([3, 2.1, 2], 10).settled
        and not textbook.noise_estimate([2, 2], 10).settled
    )


def test_the_rank_one_update():
    # Precision diag(1, 1/4) plus 2 [1, 1] [1, 1]' inverts to [[2.25, -2], [-2, 3]] / 2.75.
    root, terms = np.diag([1.0, 2.0]), np.array([1.0, 1.0])
    after = textbook.after_measuring(root, terms @ root, 0.5)
    assert after @ after.T == pytest.approx(np.array([[2.25, -2], [-2, 3]]) / 2.75)
    assert textbook.variance_drop(root, terms @ root, 0.5) == pytest.approx(
        [1 - 2.25 / 2.75, 4 - 3 / 2.75]
    )


def run(goal, **options):
    session = Session(LINE.range, goal, "poly:1", rules="textbook", **options)
    return finish(session, LINE, np.random.default_rng(3)).outcome, session


def test_the_goal_comes_before_the_budget():
    outcome, session = run(0.05, max_iterations=0)
    assert (outcome, len(session.measurements)) == ("precision_met", 10)


def test_the_budget_counts_batches_after_the_opening():
    outcome, session = run(0.001, max_iterations=2)
    assert (outcome, len(session.measurements)) == ("max_iterations_reached", 16)


def test_a_plateau_is_the_floor_and_the_history_shows_it():
    outcome, session = run(0.001)
    history = json.loads(session.history_json())
    maxima = np.array([line["max_std"] for line in history])
    assert outcome == "noise_floor_hit"
    assert (np.abs(np.diff(maxima) / maxima[:-1])[-3:] < 0.01).all()
    assert [(h["number"], h["measurements"]) for h in history[:2]] == [(1, 10), (2, 13)]
    assert all(h["mean_std"] <= h["p95_std"] <= h["max_std"] and not h["goal_met"] for h in history)


def test_a_tier_is_fixed_by_the_opening_fit():
    history = run("max", max_iterations=3)[1].history
    assert [line.goal for line in history] == [history[0].noise_std] * len(history)
    assert len(history) > 1

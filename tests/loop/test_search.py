import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from search import branin, hartmann6, random_design, rosenbrock4, run_search
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from fewpoint import ARD, Conformal, Fly, InputError, Search
from fewpoint.conformal.ranks import TooFewRowsWarning
from fewpoint.conformal.results import Guarantee, Interval
from fewpoint.loop.searches.acquisition import log_expected_improvement
from fewpoint.models.bases import Polynomial


def finish(search, function):
    while (step := search.next_iteration()).outcome == "recommend_next":
        for pick in step.recommendations:
            search.add_measurement(pick.input_value, function(pick.input_value))
    return step


class Known:
    """A surrogate of the user's own: level at zero, and least sure at x = 0.7."""

    def fit(self, X, y):
        pass

    def predict(self, X):
        return np.zeros(len(X))

    def interval(self, X, coverage):
        reach = 1 + 9 * np.exp(-(((X[:, 0] - 0.7) / 0.2) ** 2))
        return Interval(-reach, reach, coverage, Guarantee.CONFORMAL)


@pytest.mark.parametrize(
    ("surrogate", "function", "inputs", "budget", "seeds"),
    [
        ("ard", branin, 2, 30, 7),
        ("ard", hartmann6, 6, 50, 5),
        (Fly(cells=500), hartmann6, 6, 50, 2),
    ],
)
def test_optimising_beats_random_search(surrogate, function, inputs, budget, seeds):
    task = function, inputs, budget
    ours = [run_search(*task, seed, surrogate=surrogate, batch=2).best.y for seed in range(seeds)]
    at_random = [random_design(*task, seed)[1].min() for seed in range(50)]
    assert np.median(ours) < 0.6 * np.median(at_random)


@pytest.mark.parametrize("acquisition", ["improvement", "bound"])
@pytest.mark.parametrize(
    "surrogate",
    [Fly(cells=300), ARD(Polynomial(3)), Conformal(KNeighborsRegressor(1), "distance", folds=3)],
    ids=["fly", "ard", "wrapped"],
)
def test_any_surrogate_finds_a_maximum(surrogate, acquisition):
    options = {"surrogate": surrogate, "acquisition": acquisition, "budget": 19, "batch": 3}
    search = Search("maximise", range=(100, 200), **options)
    assert finish(search, lambda x: -((x - 137) ** 2)).outcome == "max_iterations_reached"
    assert search.best.x == pytest.approx(137, abs=1.5) and len(search.measurements) == 19


def test_the_default_comes_close_to_the_optimum_with_intervals_that_hold_its_picks():
    runs = [run_search(branin, 2, 30, seed) for seed in range(3)]
    assert np.median([run.best.y for run in runs]) < 5e-4
    assert np.mean([run.picked_coverage for run in runs]) > 0.85


def test_after_optimising_the_intervals_hold_random_points_of_the_range():
    X, y = random_design(rosenbrock4, 4, 500, seed=99)
    runs = [run_search(rosenbrock4, 4, 50, seed, batch=8) for seed in range(12)]
    assert np.mean([run.interval(X).covers(y) for run in runs]) > 0.9
    with pytest.warns(TooFewRowsWarning, match="needs 99"):
        assert np.isinf(runs[0].interval(X, 0.99).width).all()


def test_learning_beats_random_points():
    X, y = random_design(branin, 2, 300, seed=99)
    errors = []
    for seed in range(3):
        passive = Search("learn", range=[(0, 1)] * 2)
        for point, reading in zip(*random_design(branin, 2, 28, seed), strict=True):
            passive.add_measurement(point, reading)
        active = run_search(branin, 2, 28, seed, "learn", batch=3)
        errors.append([np.std(search.predict(X) - y) for search in (active, passive)])
    assert np.mean(errors, 0)[0] < 0.6 * np.mean(errors, 0)[1]


def test_a_pool_gives_each_row_once():
    search = Search("learn", pool=[0, 0, 0, 1, 1, 1])
    picks = search.recommend(5)
    assert len({pick.row for pick in picks}) == 5
    with pytest.raises(InputError, match=r"7 rows were asked for.*has 6"):
        search.recommend(7)
    for pick in picks:
        search.add_measurement(pick, 1.0)
    assert {pick.row for pick in (*picks, *search.next_iteration().recommendations)} == {*range(6)}


@given(st.lists(st.integers(0, 3), min_size=1, max_size=25), st.integers(1, 6))
def test_a_pool_with_equal_rows_is_used_up_exactly(values, batch):
    search = Search("minimise", pool=values, surrogate=Known(), batch=batch)
    assert "Every row" in finish(search, float).message
    assert sorted(trial.row for trial in search.measurements) == list(range(len(values)))
    assert all(trial.x == values[trial.row] for trial in search.measurements)


def test_a_large_pool_is_searched_closely():
    pool = np.random.default_rng(0).uniform(size=(50_000, 2))
    pool.flags.writeable = False
    search = Search("minimise", pool=pool, surrogate="ard", budget=25)
    finish(search, lambda x: np.sum(np.subtract(x, 0.3) ** 2))
    assert search.best.y < 1e-3 and search.best.x == tuple(pool[search.best.row])


def test_a_batch_starts_at_the_widest_interval_and_does_not_bunch():
    search = Search("learn", range=(0, 1), surrogate=Known())
    for _ in range(10):
        search.add_measurement(0, 0)
    picks = [pick.input_value for pick in search.recommend(3)]
    assert picks[0] == pytest.approx(0.7, abs=0.02) and np.diff(np.sort(picks)).min() > 0.08


def test_coverage_is_counted_on_picked_points_and_never_called_conformal():
    search = Search("learn", range=(0, 1), surrogate=Known(), budget=14)
    readings = iter([50] * 10 + [0, 50, 0, 0])
    assert search.picked_coverage is None
    assert "held 75%" in finish(search, lambda x: next(readings)).message
    assert search.picked_coverage == 0.75 and search.interval([0.5]).guarantee == "model"


def test_asking_again_or_resuming_changes_nothing():
    first = run_search(branin, 2, 12, seed=3, surrogate="ard")
    resumed = Search("minimize", range=[(0, 1)] * 2, surrogate="ard", seed=3)
    for trial in first.measurements[:11]:
        resumed.add_measurement(trial.x, trial.y)
    assert resumed.next_iteration() == resumed.next_iteration()
    assert resumed.recommend(1)[0].input_value == first.measurements[11].x


@pytest.mark.parametrize("surrogate", ["process", "ard", "fly", LinearRegression()], ids=str)
def test_a_level_function_gets_distinct_points_inside_the_range(surrogate):
    search = Search("minimise", range=(0.3, 0.9), surrogate=surrogate, budget=14, batch=2)
    finish(search, lambda x: 0.1)
    inputs = {trial.x for trial in search.measurements}
    assert len(inputs) == 14 and min(inputs) >= 0.3 and max(inputs) <= 0.9


@pytest.mark.parametrize("gain", [-12, -1, 0, 0.5, 9])
def test_expected_improvement_agrees_with_its_integral(gain):
    area = integrate.quad(lambda v: v * stats.norm.pdf(v, gain, 2), 0, 40, epsabs=0)[0]
    assert log_expected_improvement(np.array([gain]), np.array([2.0])) == pytest.approx(
        np.log(area)
    )


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Search("explore", range=(0, 1)), "aim must be"),
        (lambda: Search("learn"), "either range"),
        (lambda: Search("learn", range=[(0, 1), (2, 1)]), "lower end first"),
        (lambda: Search("learn", pool=[]), "a row for each"),
        (lambda: Search("learn", range=(0, 1), acquisition="improvement"), "leave it out"),
        (lambda: Search("learn", range=(0, 1), surrogate="tree"), "no surrogate"),
        (lambda: Search("learn", range=(0, 1), surrogate=np.sin), "must learn"),
        (lambda: Search("learn", range=(0, 1)).predict([0.5]), "opening points"),
        (lambda: Search("learn", range=(0, 1)).best, "has a best"),
        (lambda: Search("learn", range=(0, 1)).add_measurement(0.5, np.nan), "reading is nan"),
        (lambda: Search("learn", range=(0, 1)).add_measurement(7, 1), "well outside"),
        (lambda: Search("learn", range=[(0, 1)] * 2).add_measurement(0.5, 1), "Give 2 numbers"),
    ],
)
def test_bad_input_says_what_is_wrong(call, message):
    with pytest.raises(InputError, match=message):
        call()

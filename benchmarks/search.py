"""Searches on standard functions, beside random search and scikit-learn's Gaussian process.

python benchmarks/search.py [optimise|learn] [--seeds 20] [--acquisition bound] [--surrogate ard]
"""

import argparse
import time
import warnings
from functools import partial

import numpy as np
from scipy.stats import norm
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import Matern, WhiteKernel

import fewpoint

SURROGATES = ("process", "ard", "fly")
HARTMANN_DEPTHS = np.array([1, 1.2, 3, 3.2])
HARTMANN_RATES = np.array(
    [
        [10, 3, 17, 3.5, 1.7, 8],
        [0.05, 10, 17, 0.1, 8, 14],
        [3, 3.5, 1.7, 10, 17, 8],
        [17, 8, 0.05, 10, 0.1, 14],
    ]
)
HARTMANN_CENTRES = 1e-4 * np.array(
    [
        [1312, 1696, 5569, 124, 8283, 5886],
        [2329, 4135, 8307, 3736, 1004, 9991],
        [2348, 1451, 3522, 2883, 3047, 6650],
        [4047, 8828, 8732, 5743, 1091, 381],
    ]
)


def branin(u):
    a, b = 15 * u[0] - 5, 15 * u[1]
    trough = b - 1.275 * (a / np.pi) ** 2 + 5 * a / np.pi - 6
    return trough**2 + (10 - 1.25 / np.pi) * np.cos(a) + 10 - 0.397887


def hartmann6(u):
    distances = np.sum(HARTMANN_RATES * (u - HARTMANN_CENTRES) ** 2, axis=1)
    return 3.32237 - HARTMANN_DEPTHS @ np.exp(-distances)


def styblinski_tang3(u):
    x = 10 * np.asarray(u) - 5
    return np.sum(x**4 - 16 * x**2 + 5 * x) / 2 + 3 * 39.166166


def six_hump_camel(u):
    a, b = 6 * u[0] - 3, 4 * u[1] - 2
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + 4 * (b**2 - 1) * b**2 + 1.0316285


def rosenbrock4(u):
    x = 4.096 * np.asarray(u) - 2.048
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


def goldstein_price(u):
    a, b = 4 * np.asarray(u) - 2
    first = 1 + (a + b + 1) ** 2 * (19 - 14 * a + 3 * a**2 - 14 * b + 6 * a * b + 3 * b**2)
    second = 18 - 32 * a + 12 * a**2 + 48 * b - 36 * a * b + 27 * b**2
    return first * (30 + (2 * a - 3 * b) ** 2 * second) - 3


def levy3(u):
    w = (20 * np.asarray(u) - 7) / 4
    middle = np.sum((w[:-1] - 1) ** 2 * (1 + 10 * np.sin(np.pi * w[:-1] + 1) ** 2))
    last = (w[-1] - 1) ** 2 * (1 + np.sin(2 * np.pi * w[-1]) ** 2)
    return np.sin(np.pi * w[0]) ** 2 + middle + last


def peak(u):
    """Flat but for one corner, where a learner should spend its points."""
    a, b = 8 * np.asarray(u) - 2
    return a * np.exp(-(a**2) - b**2)


# Each takes a point of the unit cube; those to optimise have the minimum 0.
# The values are the number of inputs and the budget.
TO_OPTIMISE = {branin: (2, 30), hartmann6: (6, 60), styblinski_tang3: (3, 40)}
# Never tune the picks on these four, or the intervals on the last two.
TO_OPTIMISE |= {six_hump_camel: (2, 30), rosenbrock4: (4, 50)}
TO_OPTIMISE |= {goldstein_price: (2, 30), levy3: (3, 40)}
TO_LEARN = {branin: (2, 30), peak: (2, 50), hartmann6: (6, 60)}


def run_search(function, inputs, budget, seed, aim="minimise", **options):
    search = fewpoint.Search(aim, range=[(0, 1)] * inputs, budget=budget, seed=seed, **options)
    while (step := search.next_iteration()).outcome == "recommend_next":
        for pick in step.recommendations:
            search.add_measurement(pick, function(pick.input_value))
    return search


def random_design(function, inputs, budget, seed):
    X = np.random.default_rng(seed).uniform(size=(budget, inputs))
    return X, np.array([function(x) for x in X])


def peer_search(function, inputs, budget, seed, optimise):
    """Expected improvement or the largest std, over 1,000 random and 1,000 local candidates."""
    rng, (X, y) = np.random.default_rng([seed, 1]), random_design(function, inputs, 10, seed)
    kernel = 1.0 * Matern(np.full(inputs, 0.5), (0.05, 20), nu=2.5) + WhiteKernel(1e-4, (1e-8, 0.1))
    while True:
        process = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
        if len(y) == budget:
            return y, process
        local = (
            X[y.argmin()] + rng.normal(size=(1000, inputs)) * np.logspace(-2.5, -0.5, 1000)[:, None]
        )
        candidates = np.r_[rng.uniform(size=(1000, inputs)), local.clip(0, 1)]
        mean, std = process.predict(candidates, return_std=True)
        z = (y.min() - mean) / std
        worth = std * (z * norm.cdf(z) + norm.pdf(z)) if optimise else std
        x = candidates[worth.argmax()]
        X, y = np.r_[X, [x]], np.r_[y, function(x)]


def optimise(task, seeds, surrogates, acquisition):
    at_random = np.array([random_design(*task, seed)[1].min() for seed in seeds])

    X, y = random_design(*task[:2], 1000, seed=10**6)

    def show(name, regrets, more=""):
        low, median, high = np.quantile(regrets, [0.25, 0.5, 0.75])
        wins = f"beats random in {np.sum(regrets < at_random)}/{len(seeds)}"
        print(f"  {name:13}regret {median:.3g} ({low:.2g} to {high:.2g}), {wins}{more}", flush=True)

    show("random", at_random)
    show("scikit-learn", np.array([peer_search(*task, seed, True)[0].min() for seed in seeds]))
    for name in surrogates:
        start = time.process_time()
        runs = [run_search(*task, seed, surrogate=name, acquisition=acquisition) for seed in seeds]
        pace = (time.process_time() - start) / len(seeds) / (task[2] - 10)
        covered = np.mean([run.picked_coverage for run in runs])
        regrets = np.array([run.best.y for run in runs])
        box, box95 = (np.mean([run.interval(X, c).covers(y) for run in runs]) for c in (0.9, 0.95))
        show(
            name,
            regrets,
            f", covered {covered:.0%} of picks, {box:.0%} of box ({box95:.0%} at 95%), "
            f"{pace:.2f} s a pick",
        )


def learn(task, seeds, surrogates):
    function, inputs, _ = task
    X, y = random_design(function, inputs, 1000, seed=10**6)

    def error(models):
        return np.median([np.sqrt(np.mean((m.predict(X) - y) ** 2)) / y.std() for m in models])

    def at_random(name, seed):
        search = fewpoint.Search("learn", range=[(0, 1)] * inputs, surrogate=name, seed=seed)
        for point, reading in zip(*random_design(*task, seed), strict=True):
            search.add_measurement(point, reading)
        return search

    print(f"  scikit-learn error {error(peer_search(*task, seed, False)[1] for seed in seeds):.3f}")
    for name in surrogates:
        runs = [run_search(*task, seed, "learn", surrogate=name) for seed in seeds]
        print(
            f"  {name:13}error {error(runs):.3f}, "
            f"on random points {error(map(partial(at_random, name), seeds)):.3f}, "
            f"picks covered {np.mean([run.picked_coverage for run in runs]):.0%}, "
            f"box covered {np.mean([run.interval(X).covers(y) for run in runs]):.0%}",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("aim", choices=["optimise", "learn"])
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("--acquisition", choices=["improvement", "bound"])
    parser.add_argument("--surrogate", choices=SURROGATES, action="append")
    args = parser.parse_args()
    seeds, surrogates = range(args.seeds), args.surrogate or SURROGATES
    warnings.simplefilter("ignore", ConvergenceWarning)
    for function, (inputs, budget) in (TO_LEARN if args.aim == "learn" else TO_OPTIMISE).items():
        print(f"{function.__name__}, {budget} measurements")
        if args.aim == "learn":
            learn((function, inputs, budget), seeds, surrogates)
        else:
            optimise((function, inputs, budget), seeds, surrogates, args.acquisition)


if __name__ == "__main__":
    main()

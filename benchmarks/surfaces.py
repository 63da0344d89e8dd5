"""Surfaces from tables, beside a tensor polynomial and a Gaussian process. Never tune on these."""

import time
import warnings
from itertools import product

import numpy as np
from numpy.polynomial.chebyshev import chebvander2d
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from fewpoint import calibrate

# Each takes the input and the condition from 0 to 1, and a factor that differs between units.
SURFACES = {
    "conductivity cell": lambda x, t, k: (
        k * (0.05 + x) * (1 + 0.9 * t + 0.12 * t * t) - 0.1 * x * x
    ),
    "oxygen optode": lambda x, t, k: (1 - 0.15 * t) / (1 + 2.5 * k * x * (1 + 0.5 * t)),
    "humidity film": lambda x, t, k: x + 0.25 * k * x**3 * (1 - 0.6 * t) + 0.04 * np.sin(2.2 * t),
    "hot wire": lambda x, t, k: np.sqrt((1.3 + 2 * k * np.sqrt(x + 0.05)) * (1 - 0.25 * t)),
    "crystal gauge": lambda x, t, k: k * x - 0.03 * x * x + 0.3 * (t - 0.4) ** 3 - 0.05 * t,
    "etalon": lambda x, t, k: x + 0.03 * np.sin(7 * k * x + 1.5 * t),
}
NOISE = 0.001


def polynomial(x, t, y, at):
    """The degrees are chosen by leaving each row out."""

    def fit(degrees):
        terms = chebvander2d(2 * x - 1, 2 * t - 1, degrees)
        if np.linalg.matrix_rank(terms) < terms.shape[1] or terms.shape[1] > len(y) - 3:
            return np.inf, None
        hat = terms @ (inverse := np.linalg.pinv(terms))
        score = np.mean(((y - hat @ y) / np.maximum(1 - np.diag(hat), 1e-9)) ** 2)
        return score, chebvander2d(2 * at[0] - 1, 2 * at[1] - 1, degrees) @ inverse @ y

    return min(map(fit, product(range(1, 10), range(1, 5))), key=lambda found: found[0])[1]


def process(x, t, y, at):
    kernel = ConstantKernel() * RBF([0.5, 1], (0.02, 100)) + WhiteKernel(1e-4, (1e-10, 1))
    return GaussianProcessRegressor(kernel, normalize_y=True).fit(np.c_[x, t], y).predict(at.T)


def grid(inputs, levels):
    return np.reshape(np.meshgrid(np.linspace(0, 1, inputs), np.linspace(0, 1, levels)), (2, -1))


def one_table(surface, shape, seed):
    rng, at = np.random.default_rng(seed), grid(31, 21)
    x, t = grid(*shape) if shape else np.c_[grid(2, 2), rng.uniform(size=(2, 56))]
    truth = surface(*at, k := rng.normal(1, 0.05))
    y, new, clock = rng.normal(surface(x, t, k), NOISE), rng.normal(truth, NOISE), time.process_time
    start, fit, middle, theirs, end = (
        clock(), calibrate(x, y, conditions={"T": t}), clock(), process(x, t, y, at), clock()
    )  # fmt: skip
    band = fit.interval(at[0], conditions={"T": at[1]})
    fits = (polynomial(x, t, y, at), theirs, (band.lower + band.upper) / 2)
    errors = [np.abs(fitted - truth).max() / NOISE for fitted in fits]
    held = np.mean((band.lower <= new) & (new <= band.upper))
    return [*np.log([*errors, (end - middle) / (middle - start)]), held]


def show(name, rows):
    *logs, held = np.mean(rows, axis=0)
    print(f"{name:<30}", *(f"{value:9.2f}" for value in np.exp(logs)), f"{held:9.3f}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(
        "Worst error in noise stds: polynomial, process, Fewpoint; process's time / ours; coverage"
    )
    every = []
    for (name, surface), shape in product(SURFACES.items(), [(7, 5), (11, 7), None]):
        every += (rows := [one_table(surface, shape, seed) for seed in range(8)])
        show(f"{name}, {shape or 'scattered'}", rows)
    show("all", every)
    for count in (10_000, 100_000):
        x, *levels = (rng := np.random.default_rng(0)).uniform(size=(4, count))
        y = rng.normal(
            SURFACES["oxygen optode"](x, levels[0], 1)
            + 0.1 * x * levels[1]
            + 0.05 * levels[2] ** 2,
            NOISE,
        )
        start = time.process_time()
        calibrate(x, y, conditions=dict(zip("abc", levels, strict=True)))
        print(f"{count} rows with three conditions: {time.process_time() - start:.2f} s")

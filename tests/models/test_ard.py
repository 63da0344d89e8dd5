import os
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.linear_model import ARDRegression

from fewpoint import ARD, InputError
from fewpoint.models.bases import Polynomial


def sparse_problem(seed, rows=60, columns=9):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, X[:, :3] @ [2.0, -1.0, 0.5] + 0.1 * rng.normal(size=rows)


def density(X, y, alpha, noise_std):
    covariance = X / alpha @ X.T + noise_std**2 * np.eye(len(y))
    return stats.multivariate_normal(cov=covariance).logpdf(y)


@given(st.integers(0, 10_000))
def test_posterior_and_evidence_match_the_closed_forms(seed):
    X, y = sparse_problem(seed)
    fit = ARD().fit(X, y)
    kept = np.isfinite(fit.alpha)
    covariance = np.linalg.inv(
        np.diag(fit.alpha[kept]) + X[:, kept].T @ X[:, kept] / fit.noise_std**2
    )
    assert fit.covariance[np.ix_(kept, kept)] == pytest.approx(covariance, rel=1e-7, abs=1e-14)
    assert fit.weights[kept] == pytest.approx(covariance @ X[:, kept].T @ y / fit.noise_std**2)
    assert not fit.weights[~kept].any() and not fit.relevance[~kept].any()
    assert fit.relevance[:3] == pytest.approx(1, abs=0.01)
    assert fit.log_evidence == pytest.approx(density(X, y, fit.alpha, fit.noise_std))


@pytest.mark.parametrize("seed", range(10))
def test_evidence_is_as_high_as_scikit_learn_reaches(seed):
    X, y = sparse_problem(seed)
    peer = ARDRegression(fit_intercept=False).fit(X, y)
    assert ARD().fit(X, y).log_evidence > density(X, y, peer.lambda_, peer.alpha_**-0.5) - 0.5


@given(st.integers(0, 1000), st.integers(-120, 30), st.integers(-12, 12))
def test_units_change_nothing(seed, y_power, x_power):
    X, y = sparse_problem(seed)
    scales = 10.0 ** (x_power * np.linspace(-1, 1, X.shape[1]))
    plain, scaled = ARD().fit(X, y), ARD().fit(X * scales, y * 10.0**y_power)
    assert scaled.weights * scales / 10.0**y_power == pytest.approx(plain.weights, rel=1e-6)
    assert scaled.noise_std / 10.0**y_power == pytest.approx(plain.noise_std)


def test_an_ill_conditioned_basis_keeps_its_digits():
    rng = np.random.default_rng(0)
    x = np.linspace(5, 6, 80)
    X = np.vander(x, 8)
    truth = np.polynomial.Chebyshev([1, 2, 1, 0.5, 0.2, 0.1, 0.05, 0.02], domain=(5, 6))(x)
    fit = ARD().fit(X, truth + 1e-4 * rng.normal(size=80))
    assert np.linalg.cond(X) > 1e13
    assert fit.noise_std == pytest.approx(1e-4, rel=0.3)
    assert fit.predict(X) == pytest.approx(truth, abs=2e-4)


def test_duplicate_empty_and_exact_columns():
    x = np.linspace(-1, 1, 20)
    X = np.column_stack([x, x, 0 * x, x**2])
    fit = ARD().fit(X, 3 * x)
    assert fit.predict(X) == pytest.approx(3 * x, abs=1e-12)
    assert fit.weights[2] == 0 and fit.noise_std < 1e-12
    assert not ARD().fit(X, 0 * x).weights.any()


def test_a_first_use_with_nowhere_to_cache_works_and_says_why_it_pauses():
    nowhere = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator"}
    nowhere.pop("NUMBA_CACHE_DIR", None)
    code = "import fewpoint; print(fewpoint.ARD().fit([1, 2, 3, 4], [2, 4, 6, 8]).weights.round(6))"
    done = subprocess.run([sys.executable, "-c", code], env=nowhere, capture_output=True, text=True)
    assert done.stdout == "[2.]\n" and done.stderr.count("Compiling the fitting code") == 1


def test_a_basis_expands_one_input():
    x = np.linspace(10, 20, 30)
    mean, std = (
        ARD(Polynomial(4)).fit(x, x**2 + 0.01 * np.sin(40 * x)).predict([15], return_std=True)
    )
    assert mean == pytest.approx(225, abs=0.02) and 0.003 < std < 0.02


def test_the_hall_reference_fit(reference_data):
    x, y = np.loadtxt(reference_data / "hall_blr_core.csv", delimiter=",", skiprows=1).T
    X = np.column_stack([x**0, x, x**2, x**3, np.tanh(x / 0.8), np.tanh(x / 1.5)])
    fit = ARD().fit(X, y)
    assert fit.noise_std == pytest.approx(0.1029, rel=0.005)
    assert fit.weights == pytest.approx([0, 0, 0, 0, 0.599, 2.010], rel=0.005)
    assert fit.log_evidence == pytest.approx(density(X, y, fit.alpha, fit.noise_std))


@pytest.mark.parametrize(
    ("X", "y", "cause"),
    [
        ([[1.0], [np.nan], [3.0]], [1, 2, 3], r"X\[1, 0\] is nan"),
        ([[1.0], [2.0], [3.0]], [1, 9.9e37, 3], "overload"),
        ([[1.0], [2.0], [3.0]], [1, np.inf, 3], r"y\[1\] is inf"),
        ([[1.0], [2.0]], [1, 2, 3], "lengths differ"),
        ([[1.0]], [1], "at least 2 rows"),
        ([["a"], ["b"]], [1, 2], "real numbers"),
        (*sparse_problem(0, 10, 30), "cannot separate 30 terms"),
    ],
)
def test_bad_input_names_its_cause(X, y, cause):
    with pytest.raises(InputError, match=cause):
        ARD().fit(X, y)

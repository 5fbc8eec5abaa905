"""SciPy and scikit-learn compute on the daemon, and agree with their NumPy runs.

SciPy reads SCIPY_ARRAY_API when it is imported, so the checks run in a process of their own.
"""

import contextlib
import io
import multiprocessing
import runpy
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import pytest

import tensord

EXAMPLE = Path(__file__).resolve().parents[3] / "examples" / "scikit_learn_pipeline.py"
ROWS, COLUMNS = 600, 8
TOLERANCE = {"float32": 2e-4, "float64": 1e-9}

PCA = "decomposition.PCA"
RIDGE = "linear_model.Ridge"
LDA = "discriminant_analysis.LinearDiscriminantAnalysis"
SCALER = "preprocessing.MinMaxScaler"
ESTIMATORS = [
    (PCA, {}),
    (PCA, {"n_components": 3, "svd_solver": "full", "whiten": True}),
    (PCA, {"n_components": 0.9, "svd_solver": "covariance_eigh"}),
    (PCA, {"n_components": 3, "svd_solver": "randomized", "power_iteration_normalizer": "QR"}),
    (RIDGE, {"solver": "svd"}),
    (RIDGE, {"solver": "svd", "alpha": 30.0, "fit_intercept": False}),
    (LDA, {}),
    (LDA, {"n_components": 1, "priors": [0.2, 0.3, 0.5]}),
    (SCALER, {}),
    (SCALER, {"feature_range": (-1, 2), "clip": True}),
    ("preprocessing.StandardScaler", {}),
    ("preprocessing.Normalizer", {}),
    ("preprocessing.PolynomialFeatures", {}),
    ("mixture.GaussianMixture", {"n_components": 2, "init_params": "random"}),
    ("naive_bayes.GaussianNB", {}),
]
FUNCTIONS = [
    ("special.softmax", {}),
    ("special.softmax", {"axis": 1}),
    ("special.logsumexp", {"axis": 0}),
    ("stats.zscore", {}),
    ("stats.zscore", {"axis": None, "ddof": 1}),
    ("stats.skew", {}),
    ("fft.fft", {}),
    ("fft.fft", {"n": 500, "axis": 0, "norm": "ortho"}),
    ("fft.irfft", {}),
    ("fft.rfftn", {}),
]


@pytest.fixture(scope="module")
def elsewhere(daemon):
    """`elsewhere(check, ...)` calls it in a process that has the variable, and finds the daemon."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("SCIPY_ARRAY_API", "1")
            patch.setenv("TENSORD_ADDRESS", daemon.address)
            patch.setenv("TENSORD_TOKEN", daemon.token)
            pool.submit(int).result(60)  # Starts the process.
        yield lambda *call: pool.submit(*call).result(120)


def samples(dtype):
    """Three overlapping classes, whose columns have well separated variances."""
    rng = np.random.default_rng(0)
    labels = rng.integers(3, size=ROWS)
    x = rng.normal(size=(ROWS, COLUMNS)) + rng.normal(size=(3, COLUMNS))[labels]
    x *= 0.7 ** np.arange(COLUMNS)
    targets = x @ rng.normal(size=COLUMNS) + rng.normal(size=ROWS)
    return x.astype(dtype), labels, targets.astype(dtype)


def assert_agree(compute, dtype, *inputs):
    """`compute` gives named arrays. On the daemon, less than a column of input may come down."""
    expected = compute(*inputs)
    with tensord.connect() as session:
        actual = compute(*map(tensord.asarray, inputs))
        assert session.stats()["bytes_downloaded"] < inputs[0][:, 0].nbytes
        assert actual.keys() == expected.keys()
        for name, theirs in expected.items():
            ours = actual[name]
            assert isinstance(ours, tensord.Array), name
            assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape), name
            tolerance = TOLERANCE[dtype] * np.abs(theirs).max()
            np.testing.assert_allclose(np.asarray(ours), theirs, 0, tolerance, err_msg=name)


def check_estimator(name, options, dtype):
    import sklearn

    def fit_and_apply(x, y):
        model = resolve_name(f"sklearn.{name}")(**options)
        if "random_state" in model.get_params():
            model.set_params(random_state=0)
        with sklearn.config_context(array_api_dispatch=isinstance(x, tensord.Array)):
            model.fit(x, y)
            methods = "transform", "predict", "predict_proba"
            results = {one: getattr(model, one)(x) for one in methods if hasattr(model, one)}
        if name == LDA:  # Each axis takes its sign from a singular vector, whose sign is arbitrary.
            first = results["transform"][0]
            results["transform"] *= first / abs(first)
        learnt = "components_", "explained_variance_", "coef_", "scale_"
        return results | {one: getattr(model, one) for one in learnt if hasattr(model, one)}

    x, labels, targets = samples(dtype)
    assert_agree(fit_and_apply, dtype, x, targets if name == RIDGE else labels)


def check_function(name, options, dtype):
    function = resolve_name(f"scipy.{name}")
    assert_agree(lambda x: {name: function(x, **options)}, dtype, samples(dtype)[0])


def run_example():
    with contextlib.redirect_stdout(io.StringIO()) as output:
        runpy.run_path(str(EXAMPLE), run_name="__main__")
    return output.getvalue()


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("name", "options"), ESTIMATORS)
def test_scikit_learn(elsewhere, name, options, dtype):
    elsewhere(check_estimator, name, options, dtype)


@pytest.mark.parametrize("dtype", TOLERANCE)
@pytest.mark.parametrize(("name", "options"), FUNCTIONS)
def test_scipy(elsewhere, name, options, dtype):
    elsewhere(check_function, name, options, dtype)


def test_the_example_scores_as_numpy_does(elsewhere):
    ours, theirs = (float(line.split()[1]) for line in elsewhere(run_example).splitlines()[:2])
    assert ours == theirs > 0.9

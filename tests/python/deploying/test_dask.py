"""A real Dask cluster of two worker processes, each with a daemon."""

import re
import sys

import dask.array as da
import numpy as np
import pytest
import sharded_search
from daemon.helpers import scrape
from distributed import Client, wait

import tensord
import tensord.dask

from .helpers import run

X = np.random.default_rng(0).normal(size=(90, 40))


@pytest.fixture(scope="module")
def daemons(launch):
    with launch() as first, launch(env={"TENSORD_TOKEN": first.token}) as second:
        yield first, second


@pytest.fixture(scope="module")
def cluster(daemons):
    shape = {"n_workers": 2, "threads_per_worker": 2, "host": "127.0.0.1"}
    with Client(**shape, dashboard_address="127.0.0.1:0", set_as_default=False) as client:
        addresses = {number: daemon.address for number, daemon in enumerate(daemons)}
        tensord.dask.connect(client, addresses, token=daemons[0].token)
        yield client


@pytest.fixture
def x(cluster):
    with cluster.as_current():
        yield tensord.dask.upload(da.from_array(X, (20, 25)))


def chunk_types(x):
    names = x.map_blocks(
        lambda chunk: np.full((1,) * x.ndim, type(chunk).__name__), chunks=(1,) * x.ndim, dtype="U9"
    )
    return set(names.compute().flat)


RESIDENT = {
    "elementwise": lambda xp, x: xp.tanh(x * 2 + 1) - abs(x),
    "with NumPy's": lambda xp, x: x * X[0] + X,
    "casts": lambda xp, x: (x * 5).astype(np.int32) > 0,
    "views": lambda xp, x: x.T[3:30:2, ::-1].reshape(14, 90, 1),
    "sum": lambda xp, x: x.sum(axis=0),
    "max": lambda xp, x: x.max(axis=1),
    "product": lambda xp, x: x.T @ x,
    "tensordot": lambda xp, x: xp.tensordot(x, x, axes=(0, 0)),
    "concatenate": lambda xp, x: xp.concatenate([x, x + 1]),
}
OTHERS = {
    "mean": lambda xp, x: x.mean(axis=0),
    "std": lambda xp, x: x.std(),
    "argmax": lambda xp, x: x.argmax(axis=0),
    "cumsum": lambda xp, x: x.cumsum(axis=0),
    "where": lambda xp, x: xp.where(x > 0, x, 0),
    "mask": lambda xp, x: x[x[:, 0] > 0],
    "take": lambda xp, x: x[[5, 80, 3]],
    "stack": lambda xp, x: xp.stack([x, x]),
    "rechunk": lambda xp, x: x.rechunk((33, 7)) if xp is da else x,
}


def test_it_gives_numpys_answers(x):
    for name, work in (RESIDENT | OTHERS).items():
        expected, lazy = work(np, X), work(da, x)
        actual = lazy.compute()
        assert isinstance(actual, np.ndarray | np.generic) and actual.dtype == expected.dtype, name
        np.testing.assert_allclose(actual, expected, 1e-12, 1e-12, err_msg=name)
        assert name in OTHERS or chunk_types(lazy) == {"Array"}, name


def test_chunks_stay_on_both_daemons_and_report_their_size(cluster, daemons):
    def counted(series):
        return [scrape(daemon)[0][series] for daemon in daemons]

    moved = [f'tensord_transfer_bytes_total{{direction="{way}_device"}}' for way in ("to", "from")]
    with cluster.as_current():
        x = tensord.dask.upload(da.random.default_rng(0).random((8000, 100), chunks=500)).persist()
        wait(x)
        first = x.sum(axis=1).compute()
        sizes = cluster.nbytes(summary=False)
        assert sum(size for key, size in sizes.items() if key[0] == x.name) == x.nbytes
        assert min(counted("tensord_live_bytes")) > 0
        before = sum(sum(counted(series)) for series in moved)
        np.testing.assert_allclose((x * 2).sum(axis=1).compute(), 2 * first)
        assert sum(sum(counted(series)) for series in moved) - before < x.nbytes / 2


def test_the_sharded_search(cluster):
    with cluster.as_current():
        points = tensord.dask.upload(da.from_array(X, (22, -1))).persist()
        distances, rows = sharded_search.search(points, X[:7] + 0.3, k=4)
    exact = ((X[:7, None] + 0.3 - X) ** 2).sum(axis=-1)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :4])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :4])


def test_the_example_finds_each_query_in_its_own_row(daemon):
    output = run(sys.executable, sharded_search.__file__, env=daemon.env)
    assert re.findall(r"\[ *(\d+)", output) == ["0", "50000", "100000", "150000"]


def test_outside_a_cluster_it_says_what_is_missing():
    with pytest.raises(tensord.Error, match=r"tensord\.dask\.connect"):
        tensord.dask.upload(da.ones(3)).compute(scheduler="sync")

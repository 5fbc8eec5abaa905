"""Finds nearest neighbours among points that are spread over a Dask cluster's daemons.

    python examples/sharded_search.py [SCHEDULER]

Each worker uses the daemon that `tensord.connect()` finds on its node. With no scheduler, two
workers start here. The shards are uploaded once; a search moves only queries and candidates.
"""

import argparse
from typing import Any

import dask
import dask.array
import numpy as np
from distributed import Client
from numpy.typing import NDArray

import tensord
import tensord.dask

Found = tuple[NDArray[np.float32], NDArray[np.int64]]


def search_shard(shard: tensord.Array, first_row: int, queries: NDArray[Any], k: int) -> Found:
    q = tensord.asarray(queries)
    squares = (q * q).sum(axis=1, keepdims=True) - 2 * (q @ shard.T) + (shard * shard).sum(axis=1)
    nearest, rows = tensord.top_k(-squares, min(k, len(shard)))
    distances, rows = -nearest, rows + first_row
    tensord.eval(distances, rows)
    return np.asarray(distances), np.asarray(rows)


def search(points: Any, queries: NDArray[Any], k: int) -> Found:
    """The squared distances and the rows of each query's k nearest. Each chunk has whole rows."""
    first_rows = np.cumsum([0, *points.chunks[0][:-1]]).tolist()
    found = dask.compute(
        *(
            dask.delayed(search_shard)(shard, first_row, queries, k)
            for shard, first_row in zip(points.to_delayed().ravel(), first_rows, strict=True)
        )
    )
    distances, rows = (np.hstack(parts) for parts in zip(*found, strict=True))
    best = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, best, 1), np.take_along_axis(rows, best, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scheduler", nargs="?", help="its address")
    scheduler = parser.parse_args().scheduler
    with Client(scheduler) if scheduler else Client(n_workers=2, dashboard_address=None) as client:
        tensord.dask.connect(client)
        drawn = dask.array.random.default_rng(0).random(
            (200_000, 64), np.float32, chunks=(25_000, 64)
        )
        points = tensord.dask.upload(drawn).persist()
        _, rows = search(points, drawn[::50_000].compute(), k=3)
        print("The nearest rows to every 50,000th:", rows, sep="\n")


if __name__ == "__main__":
    main()

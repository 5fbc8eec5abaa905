"""Many clients that each search one published matrix, with one query at a time."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from .job import Job
from .work import Array

QUERIES_EACH = 8
# By contender: its clients, each with a session and a thread, and the function's batch axis.
CROWDS = {"crowd": (32, 0), "crowd_unbatched": (32, None), "crowd_of_one": (1, 0)}


def crowd_job(name: str, matrix: Array, queries: Array) -> Job:
    """A call is one query. The result has the ten best rows for each of `queries`."""
    import tensord

    clients, batch_axis = CROWDS[name]
    with tensord.connect() as owner:
        resident = tensord.asarray(matrix)
        owner.publish(
            "search",
            lambda query: tensord.top_k(query @ resident.T, 10)[1],
            arguments=(queries[:1],),
            batch_axis=batch_axis,
        )
    searches = [tensord.connect().lookup("search") for _ in range(clients)]
    asked = np.tile(queries, (QUERIES_EACH, 1))[:, None]
    shares = np.split(asked, clients)
    threads = ThreadPoolExecutor(clients)

    def ask(search: Any, share: Array) -> list[Array]:
        return [np.asarray(search(query))[0] for query in share]

    def run() -> list[list[Array]]:
        return list(threads.map(ask, searches, shares))

    return Job(run, lambda answers: np.concatenate(answers)[-len(queries) :], calls=len(asked))

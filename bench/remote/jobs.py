"""The remote work, for any client."""

import time
from collections.abc import Callable
from typing import Any, Protocol

from ..job import Job
from ..work import CHAIN, Array


class Client(Protocol):
    def put(self, array: Array) -> Any:
        """Uploads, and returns a handle once the array is resident."""

    def get(self, handle: Any) -> Array:
        """Downloads."""

    def total(self, handle: Any) -> float:
        """Sums on the server and fetches the number."""

    def chain(self, handle: Any, steps: list[tuple[str, float]]) -> list[Any]:
        """Applies the steps one call each, without waiting where the client can.

        Returns the handles that are left to free, with the result last.
        """

    def free(self, handles: list[Any]) -> None:
        """Releases the handles and empties the list."""


class Multiplier(Client, Protocol):
    def products(self, a: Any, b: Any, windows: list[slice]) -> list[Any]:
        """Queues `a[window] @ b` for each window, and returns the handles once all are complete."""


def _products(client: Multiplier, a: Array, b: Array) -> Job:
    left, right = client.put(a), client.put(b)
    windows = [slice(first, first + len(b)) for first in range(len(a) - len(b) + 1)]
    return Job(lambda: client.products(left, right, windows), lambda result: client.get(result[-1]))


def _tiny(client: Client, x: Array) -> Job:
    handle = client.put(x)
    return Job(lambda: client.total(handle))


def _chain(client: Client, x: Array) -> Job:
    source = client.put(x)

    def run() -> tuple[Array, list[Any]]:
        handles = client.chain(source, CHAIN)
        return client.get(handles[-1]), handles

    return Job(run, read=lambda result: result[0], release=lambda result: client.free(result[1]))


def _upload(client: Client, x: Array) -> Job:
    def release(handles: list[Any]) -> None:
        client.free(handles)
        time.sleep(0.02)  # A server may answer before it has returned the pages.

    return Job(lambda: [client.put(x)], read=lambda result: client.get(result[0]), release=release)


def _download(client: Client, x: Array) -> Job:
    handle = client.put(x)
    return Job(lambda: client.get(handle))


JOBS: dict[str, Callable[..., Job]] = {
    "tiny": _tiny,
    "chain": _chain,
    "products-4": _products,
    "products-32": _products,
    "upload": _upload,
    "download": _download,
}

"""A Dask actor, which the client calls directly, past the scheduler."""

import asyncio
import sys
from typing import Any

import distributed

from ..work import Array
from .store import Store

# By default Dask finds its host by a route to a public address, and its HTTP server listens on
# every interface even with the dashboard off.
LOOPBACK = {
    "host": "127.0.0.1",
    "protocol": "tcp",
    "dashboard": False,
    "dashboard_address": "127.0.0.1:0",
}


async def _serve() -> None:
    async with (
        distributed.Scheduler(port=0, **LOOPBACK) as scheduler,
        distributed.Worker(scheduler.address, **LOOPBACK),
    ):
        print(f"ready address={scheduler.address}", flush=True)
        await asyncio.to_thread(sys.stdin.read)


def serve() -> None:
    asyncio.run(_serve())


class Client:
    def __init__(self, address: str) -> None:
        self._client = distributed.Client(address, direct_to_workers=True)
        self._store = self._client.submit(Store, actor=True, pure=False).result()

    def put(self, array: Array) -> Any:
        return self._store.put(array).result()

    def get(self, handle: int) -> Any:
        return self._store.get(handle).result()

    def total(self, handle: int) -> Any:
        return self._store.total(handle).result()

    def chain(self, handle: int, steps: list[tuple[str, float]]) -> list[int]:
        apply = self._store.apply
        return [handle := apply(name, handle, number).result() for name, number in steps]

    def free(self, handles: list[int]) -> None:
        self._store.free(handles).result()
        handles.clear()

"""The NumPy arrays behind the Python gRPC service and the Dask actor."""

import itertools

import numpy as np

from ..work import Array


class Store:
    def __init__(self) -> None:
        self._arrays: dict[int, Array] = {}
        self._handles = itertools.count()

    def put(self, array: Array) -> int:
        handle = next(self._handles)
        self._arrays[handle] = array
        return handle

    def get(self, handle: int) -> Array:
        return self._arrays[handle]

    def apply(self, name: str, handle: int, number: float) -> int:
        return self.put(getattr(np, name)(self._arrays[handle], number))

    def total(self, handle: int) -> float:
        return float(self._arrays[handle].sum())

    def free(self, handles: list[int]) -> None:
        for handle in handles:
            del self._arrays[handle]

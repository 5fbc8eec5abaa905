"""tensord's Python client."""

import operator
from typing import Any

import numpy as np

import tensord

from ..work import Array

OPERATORS = {"add": operator.add, "multiply": operator.mul}


class Client:
    def __init__(self, address: str) -> None:
        tensord.connect(address)

    def put(self, array: Array) -> tensord.Array:
        x = tensord.asarray(array)
        tensord.eval(x)
        return x

    def get(self, handle: tensord.Array) -> Array:
        return np.asarray(handle)

    def total(self, handle: tensord.Array) -> float:
        return float(tensord.sum(handle))

    def chain(self, handle: tensord.Array, steps: list[tuple[str, float]]) -> list[Any]:
        for name, number in steps:
            handle = OPERATORS[name](handle, number)
        return [handle]

    def products(self, a: tensord.Array, b: tensord.Array, windows: list[slice]) -> list[Any]:
        results = [a[window, :] @ b for window in windows]
        tensord.eval(*results)
        return results

    def free(self, handles: list[tensord.Array]) -> None:
        handles.clear()
        tensord.eval()

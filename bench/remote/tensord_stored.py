"""tensord's Python client, with the chain as a stored program."""

from typing import Any

import tensord

from ..work import CHAIN
from . import tensord_client


class Client(tensord_client.Client):
    def __init__(self, address: str) -> None:
        super().__init__(address)
        op_by_op = super().chain
        self._stored = tensord.compile(lambda x: op_by_op(x, CHAIN))

    def chain(self, handle: tensord.Array, steps: list[tuple[str, float]]) -> list[Any]:
        assert steps is CHAIN
        return self._stored(handle)

"""A typical grpcio service over NumPy: JSON commands, and float32 vectors in raw chunks."""

import json
import sys
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import grpc
import numpy as np

from ..work import Array
from .store import Store

CHUNK_BYTES = 1 << 20


def _split(array: Array) -> Iterator[bytes]:
    yield b"%d" % array.size
    raw = array.data.cast("B")
    for offset in range(0, len(raw), CHUNK_BYTES):
        yield bytes(raw[offset : offset + CHUNK_BYTES])


def _join(parts: Iterator[bytes]) -> Array:
    array = np.empty(int(next(parts)), np.float32)
    raw, offset = array.data.cast("B"), 0
    for part in parts:
        raw[offset : offset + len(part)] = part
        offset += len(part)
    return array


def serve() -> None:
    store = Store()

    def call(request: bytes, _: object) -> bytes:
        name, arguments = json.loads(request)
        return json.dumps(getattr(store, name)(*arguments)).encode()

    handlers: dict[str, Any] = {
        "Call": grpc.unary_unary_rpc_method_handler(call),
        "Put": grpc.stream_unary_rpc_method_handler(lambda r, _: b"%d" % store.put(_join(r))),
        "Get": grpc.unary_stream_rpc_method_handler(lambda r, _: _split(store.get(int(r)))),
    }
    server = grpc.server(ThreadPoolExecutor(4))
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("Arrays", handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"ready address=127.0.0.1:{port}", flush=True)
    sys.stdin.read()
    server.stop(None)


class Client:
    def __init__(self, address: str) -> None:
        self._channel = grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)])
        self._call: Any = self._channel.unary_unary("/Arrays/Call")
        self._put: Any = self._channel.stream_unary("/Arrays/Put")
        self._get: Any = self._channel.unary_stream("/Arrays/Get")

    def _command(self, name: str, *arguments: object) -> Any:
        return json.loads(self._call(json.dumps([name, arguments]).encode()))

    def put(self, array: Array) -> int:
        return int(self._put(_split(array)))

    def get(self, handle: int) -> Array:
        return _join(self._get(b"%d" % handle))

    def total(self, handle: int) -> float:
        return float(self._command("total", handle))

    def chain(self, handle: int, steps: list[tuple[str, float]]) -> list[int]:
        return [handle := self._command("apply", name, handle, number) for name, number in steps]

    def free(self, handles: list[int]) -> None:
        self._command("free", handles)
        handles.clear()

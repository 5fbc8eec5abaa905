"""PyTorch RPC with remote references, over the channels that BENCH_CHANNELS names.

The two sides meet through a file, because the TCP store listens on every interface.
"""

import os
import sys
import time
from pathlib import Path
from typing import Any

import torch
from torch.distributed import rpc

from ..work import Array


def _join_group(name: str, rank: int, rendezvous: str) -> None:
    os.environ["TP_SOCKET_IFNAME"] = os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    options = rpc.TensorPipeRpcBackendOptions(
        init_method=rendezvous,
        _transports=["uv"],
        _channels=os.environ["BENCH_CHANNELS"].split(","),
    )
    rpc.init_rpc(name, rank=rank, rpc_backend_options=options)


def serve() -> None:
    rendezvous = Path("rendezvous").absolute().as_uri()
    _join_group("server", 0, rendezvous)
    print(f"ready address={rendezvous}", flush=True)
    sys.stdin.read()


def _identity(tensor: Any) -> Any:
    return tensor


def _size(reference: Any) -> Any:
    return reference.local_value().numel()


def _total(reference: Any) -> Any:
    return reference.local_value().sum().item()


def _apply(name: str, reference: Any, number: float) -> Any:
    return getattr(torch, name)(reference.local_value(), number)


def _product(a: Any, b: Any, window: slice) -> Any:
    return a.local_value()[window] @ b.local_value()


class Client:
    def __init__(self, address: str) -> None:
        rank = int(os.environ.get("BENCH_RANK", "1"))
        _join_group(f"client{rank}", rank, address)

    def put(self, array: Array) -> Any:
        reference = rpc.remote("server", _identity, (torch.from_numpy(array),))
        rpc.rpc_sync("server", _size, (reference,))
        return reference

    def get(self, handle: Any) -> Any:
        return handle.to_here().numpy()

    def total(self, handle: Any) -> Any:
        return rpc.rpc_sync("server", _total, (handle,))

    def chain(self, handle: Any, steps: list[tuple[str, float]]) -> list[Any]:
        return [handle := rpc.remote("server", _apply, (name, handle, n)) for name, n in steps]

    def products(self, a: Any, b: Any, windows: list[slice]) -> list[Any]:
        results = [rpc.remote("server", _product, (a, b, window)) for window in windows]
        for result in results:
            rpc.rpc_sync("server", _size, (result,))
        return results

    def free(self, handles: list[Any]) -> None:
        handles.clear()
        time.sleep(0.2)  # The releases travel in the background, and would slow the next call.

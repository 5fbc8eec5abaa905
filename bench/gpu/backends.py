"""How each library holds arrays on a device and waits for it. Only the one in use is imported."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..libraries import jax_library, tensord_library, torch_library
from ..work import Array, Library
from .work import BATCH

Function = Callable[..., Any]


@dataclass(frozen=True)
class Backend:
    library: Library
    put: Callable[[Array], Any]
    get: Callable[[Any], Array]
    # Takes an array and a dtype's name.
    cast: Callable[[Any, str], Any]
    # Returns once the arrays are complete on the device.
    wait: Callable[[list[Any]], object]
    # The function at its fastest. Calling that starts the work, and need not wait for it.
    prepare: Callable[[Function], Function] = lambda function: function
    # A library that records its calls starts this many at a time, on `send`.
    batch: int = 1
    send: Callable[[], object] = lambda: None


def tensord_backend(tf32: bool) -> Backend:
    import tensord

    session = tensord.connect(tf32=tf32)
    calls = 0

    def prepare(function: Function) -> Function:
        def counted(*arrays: Any) -> Any:
            nonlocal calls
            calls += 1
            return function(*arrays)

        return counted

    def get(x: Any) -> Array:
        if (launches := session.stats()["kernel_launches"]) < calls:
            raise RuntimeError(f"{calls} calls launched only {launches} kernels")
        return np.asarray(x)

    return Backend(
        tensord_library(),
        put=tensord.asarray,
        get=get,
        cast=lambda x, dtype: tensord.astype(x, getattr(tensord, dtype)),
        wait=lambda arrays: tensord.eval(*arrays),
        prepare=prepare,
        batch=BATCH,
        send=session.flush,
    )


def torch_backend(device: str, tf32: bool, compile_mode: str | None = None) -> Backend:
    import torch

    def prepare(function: Function) -> Function:
        compiled: Function = torch.compile(function, mode=compile_mode, dynamic=False)
        return compiled

    torch.set_grad_enabled(False)
    torch.set_float32_matmul_precision("high" if tf32 else "highest")
    return Backend(
        torch_library(),
        put=lambda x: torch.from_numpy(x).to(device),
        get=lambda x: (x.float() if x.is_floating_point() else x).cpu().numpy(),
        cast=lambda x, dtype: x.to(getattr(torch, dtype)),
        wait=lambda _: getattr(torch, device).synchronize(),
        prepare=prepare if compile_mode else lambda function: function,
    )


def jax_backend(tf32: bool) -> Backend:
    import jax

    def prepare(function: Function) -> Function:
        def at_precision(*arrays: Any) -> Any:
            exact = arrays[0].dtype == "float32" and not tf32
            with jax.default_matmul_precision("highest" if exact else "default"):
                return function(*arrays)

        jitted: Function = jax.jit(at_precision)
        return jitted

    return Backend(
        jax_library(),
        put=jax.numpy.asarray,
        get=lambda x: np.asarray(x.astype("float32") if x.dtype == "bfloat16" else x),
        cast=lambda x, dtype: x.astype(dtype),
        wait=jax.block_until_ready,
        prepare=prepare,
    )


def cupy_backend(fused: bool = False) -> Backend:
    import cupy

    def exp_of_difference(x: Any, shift: Any) -> Any:
        return cupy.exp(x - shift)

    fused_exp = cupy.fuse(exp_of_difference)

    def softmax(x: Any) -> Any:
        e = fused_exp(x, x.max(-1, keepdims=True))
        e /= e.sum(-1, keepdims=True)
        return e

    return Backend(
        Library(cupy, softmax, lambda x, k: cupy.argsort(-x)[:, :k], cupy.random.standard_normal),
        put=cupy.asarray,
        get=cupy.asnumpy,
        cast=lambda x, dtype: x.astype(dtype),
        wait=lambda _: cupy.cuda.runtime.deviceSynchronize(),
        prepare=cupy.fuse if fused else lambda function: function,
    )

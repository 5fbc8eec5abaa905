"""Who is timed, and how each is started."""

import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .process import BIN_DIR, CORES, DAEMON, daemon_on

# With glibc's defaults, every large result is fresh pages, and the peers run three to four times
# slower. That would pass off tensord's buffer pool as fast kernels.
POOLING_MALLOC = {
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1:glibc.malloc.mmap_max=0"
    ":glibc.malloc.trim_threshold=8000000000:glibc.malloc.arena_max=1"
}
EVERY_CORE = {"OMP_NUM_THREADS": str(CORES), "OPENBLAS_NUM_THREADS": str(CORES)}


@dataclass(frozen=True)
class Contender:
    name: str
    # See job.py. The name of the work, or else `case`, follows these words.
    worker: tuple[str, ...]
    case: str | None = None
    # Started first. The worker finds its address in BENCH_ADDRESS and TENSORD_ADDRESS.
    server: tuple[str, ...] = ()
    environment: Mapping[str, str] = field(default_factory=dict)
    # Written to the server's directory first, by name.
    files: Mapping[str, str] = field(default_factory=dict)
    # What the environment of another user of its server differs in.
    neighbour: Mapping[str, str] = field(default_factory=dict)
    # The Python module that it needs.
    module: str | None = None
    # Why it cannot run here.
    absent: str | None = None
    # Its result, from the inputs, if it does less than the row's work.
    expected: Callable[..., Any] | None = None


def _worker(name: str) -> tuple[str, ...]:
    return (sys.executable, "-m", "bench.worker", name)


def _library(title: str, name: str, module: str, **environment: str) -> Contender:
    settings = POOLING_MALLOC | EVERY_CORE | environment
    return Contender(title, _worker(name), environment=settings, module=module)


def _remote(title: str, name: str, module: str, **environment: str) -> Contender:
    server = (sys.executable, "-m", "bench.remote", name)
    settings = POOLING_MALLOC | environment
    return Contender(title, _worker(name), server=server, environment=settings, module=module)


def sdk(
    name: str = "tensord", case: str | None = None, expected: Callable[..., Any] | None = None
) -> Contender:
    return Contender(name, (str(BIN_DIR / "bench_sdk"),), case, DAEMON, expected=expected)


def _bare_grpc(
    name: str, case: str, environment: Mapping[str, str], expected: Callable[..., Any] | None
) -> Contender:
    client, server = str(BIN_DIR / "bench_grpc_client"), str(BIN_DIR / "bench_grpc_server")
    return Contender(name, (client,), case, (server,), environment, expected=expected)


def bare_streams(direction: str) -> tuple[Contender, ...]:
    return (
        _bare_grpc("gRPC stream", direction, POOLING_MALLOC, None),
        _bare_grpc("gRPC, discarding", f"{direction}-discard", POOLING_MALLOC, lambda x: x.nbytes),
    )


def _memory(case: str, expected: Callable[..., Any]) -> Contender:
    worker = (str(BIN_DIR / "bench_memory"),)
    return Contender("memory", worker, case, environment=EVERY_CORE, expected=expected)


TENSORD_ARRAYS = Contender("tensord", _worker("tensord"), server=DAEMON)
TENSORD_ONE_CORE = Contender(
    "tensord", _worker("tensord"), server=daemon_on("cpu", "--threads", "1")
)
TENSORD_REMOTE = Contender("tensord", _worker("tensord_client"), server=DAEMON)
TENSORD_STORED = Contender("tensord", _worker("tensord_stored"), server=DAEMON)
BYTE_KERNEL = Contender("the byte kernel", _worker("kernel"), server=DAEMON)
TRACED_LOOP = Contender("traced at each call", _worker("traced"), server=DAEMON)
CROWD = Contender("tensord", _worker("crowd"), server=DAEMON)
CROWD_UNBATCHED = Contender("with no batch axis", _worker("crowd_unbatched"), server=DAEMON)
CROWD_OF_ONE = Contender("one client", _worker("crowd_of_one"), server=DAEMON)

NUMPY = _library("NumPy", "numpy", "numpy")
GLIBC = _library("glibc", "glibc", "ctypes")
TORCH = (
    _library("PyTorch", "torch", "torch"),
    _library("torch.compile", "torch_compile", "torch", TORCHINDUCTOR_COMPILE_THREADS="1"),
)
JAX = _library("JAX", "jax", "jax", JAX_PLATFORMS="cpu")
JAX_CHECKPOINT = _library("jax.checkpoint", "jax_checkpoint", "jax", JAX_PLATFORMS="cpu")
LIBRARIES = (NUMPY, *TORCH, JAX)
SCIPY = _library("SciPy grid by grid", "scipy", "scipy")
SCIPY_STACKED = _library("SciPy on stacked grids", "scipy_stacked", "scipy")

TORCH_RPC = (
    _remote("PyTorch RPC (TCP)", "torch_rpc", "torch", BENCH_CHANNELS="basic"),
    # Reads the other process's memory, so it works on one host only.
    _remote("PyTorch RPC (CMA)", "torch_rpc", "torch", BENCH_CHANNELS="cma,basic"),
)
TORCH_RPC_SHARED = tuple(replace(peer, neighbour={"BENCH_RANK": "2"}) for peer in TORCH_RPC)
DASK = _remote("Dask actor", "dask_actor", "distributed")
REMOTE_PEERS = (
    *TORCH_RPC,
    DASK,
    _remote("Python gRPC", "grpc_service", "grpc"),
)

ECHO = _bare_grpc("gRPC echo", "echo", {}, lambda x: x[0])
POLLED_ECHO = _bare_grpc("the echo, never sleeping", "polled-echo", {}, lambda x: x[0])
LIFE_BY_HAND = Contender("a loop by hand", (str(BIN_DIR / "bench_life"),), "life")
MEMORY_READ = _memory("read", lambda x, *_: x.max())
MEMORY_COPY = _memory("copy", lambda x: x)
MEMORY_ADD3 = _memory("add3", lambda a, b, c: a + b + c)

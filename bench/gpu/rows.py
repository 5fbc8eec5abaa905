"""The GPU rows, their contenders and their targets."""

import sys
from dataclasses import astuple, replace

from .. import contenders as who
from ..byte_kernels import BYTES
from ..contenders import Contender
from ..logic.work import Life
from ..process import BIN_DIR, DAEMON, daemon_on
from ..rows import (
    LEAST_CELL_RATE,
    Race,
    Target,
    Volume,
    ahead_of_jax,
    byte_rows,
    cell_updates,
    grid_rows,
    network_rows,
)
from . import crossover
from .node import Card, daemon_environment, through_vulkan
from .work import REPLAY_STEPS, Scale, automata, bytes_on_gpu, deep_training

GROUPS = {
    "kernels": ("copy", "fma", "long", "fma-f16", "sum-all", "sum-rows", "sum-columns"),
    "layers": ("softmax", "top10", "matmul-f32", "matmul-tf32", "matmul-bf16", "matmul-f16"),
    "calls": ("replay", "replay-stored", "upload", "download", "overlap", "first-call"),
    "networks": ("mlp-step", "conv-step", "minilm", "stored", "attention", "convolution"),
    "logic": (
        "soft-16",
        "soft-128",
        "soft-1024",
        "logic-train",
        "life-16",
        "life-512",
        "life-1024",
    ),
    "grids": ("objects", "objects-10x", "search", "do-pile"),
    "memory": ("spill-train", "crossover", *BYTES),
    "vulkan": ("vulkan-fma", "vulkan-long", "vulkan-fma-f16", "vulkan-sum-rows"),
}


class _Field:
    """The contenders on one card. Beside one that is not real, the peers run on the CPU."""

    def __init__(self, card: Card, scale: Scale) -> None:
        self._card, self._scale = card, scale
        self._peer_device = "cuda" if card.is_real else "cpu"
        self._daemon = daemon_on(card.name, "--kernel-cache", "off")
        self.tensord = Contender(
            "tensord",
            self.worker("tensord", card.name),
            server=self._daemon,
            environment=daemon_environment(),
        )
        self.stored = replace(self.tensord, worker=who.TENSORD_STORED.worker)
        self.cpu = Contender("the CPU back end", self.worker("tensord", "cpu"), server=DAEMON)
        self.eager = self.peer("PyTorch", "torch", "torch")
        self.compiled = self.peer("torch.compile", "torch_compile", "torch")
        self.jax = self.peer("JAX", "jax", "jax")
        self.cupy = self.peer("CuPy", "cupy", "cupy")
        self.copy = replace(self.peer("copy", "device_copy", "torch"), expected=lambda *_: True)

    def worker(self, name: str, device: str) -> tuple[str, ...]:
        scale = ",".join(map(str, astuple(self._scale)))
        return (sys.executable, "-m", "bench.gpu.worker", name, device, scale)

    def peer(self, title: str, name: str, module: str) -> Contender:
        environment = {
            "JAX_PLATFORMS": self._peer_device,
            "JAX_TRACEBACK_FILTERING": "off",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            # Its helpers would outlive it, and compile while others are timed.
            "TORCHINDUCTOR_COMPILE_THREADS": "1",
        }
        if not self._card.is_real:
            environment["LD_LIBRARY_PATH"] = ""  # An emulator's libraries are not for them.
        absent = "CuPy needs a real GPU" if module == "cupy" and not self._card.is_real else None
        worker = self.worker(name, self._peer_device)
        return Contender(title, worker, environment=environment, module=module, absent=absent)

    def sdk(self, title: str, program: str, case: str) -> Contender:
        return Contender(title, (str(BIN_DIR / program),), case, self._daemon, daemon_environment())

    def first_call(self, title: str, name: str) -> Contender:
        return Contender(title, self.worker(name, self._card.name))


def _logic_races(on: _Field, scale: Scale) -> list[Race]:
    works = automata(scale)

    def soft(name: str) -> Race:
        title = f"Soft step of an automaton, {works[name].side}², in a run of {works[name].steps}"
        return ahead_of_jax(title, name, 3, on.tensord, on.jax)

    def life(name: str, least_rate: float | None) -> Race:
        work = works[name]
        assert isinstance(work, Life)
        title = f"{work.steps} steps of Life, {work.side}²"
        return Race(title, name, on.tensord, volume=cell_updates(work, least_rate))

    confined = replace(on.tensord, server=(*on.tensord.server, "--device-memory", "100MiB"))
    jax = on.jax, on.peer("jax.checkpoint", "jax_checkpoint", "jax")
    return [
        *map(soft, ("soft-16", "soft-128", "soft-1024")),
        ahead_of_jax(
            "The checkerboard's training step, in 100 MiB", "logic-train", 5, confined, *jax
        ),
        life("life-16", None),
        life("life-512", LEAST_CELL_RATE),
        life("life-1024", LEAST_CELL_RATE),
    ]


def _spilling_race(on: _Field, card: Card, scale: Scale) -> Race:
    work = deep_training(scale)
    confined = replace(
        on.tensord,
        worker=on.worker("confined", card.name),
        server=(*on.tensord.server, "--device-memory", str(work.least_bytes // 2)),
    )
    roomy = replace(on.tensord, name="with no limit")
    title = f"SGD step, MLP of {work.depth} x {work.width}, batch {work.batch}, in half its memory"
    target = Target("80% of the speed with no limit", (roomy,), 0.8, of_speed=True)
    return Race(title, "spill-train", confined, limits=(roomy,), targets=(target,), most_rounds=3)


def _vulkan_races(on: _Field, card: Card, on_cuda: dict[str, Race]) -> dict[str, Race]:
    same = through_vulkan(card)
    if isinstance(same, str):
        ours = replace(on.tensord, absent=same.removeprefix("missing: "))
    else:
        server = daemon_on(same.name, "--kernel-cache", "off")
        ours = replace(on.tensord, worker=on.worker("tensord", same.name), server=server)
    cuda = replace(on.tensord, name="the CUDA back end")
    target = Target("80% of CUDA's bandwidth", (cuda,), 0.8, of_speed=True)
    races = {}
    for name in GROUPS["vulkan"]:
        race = on_cuda[name.removeprefix("vulkan-")]
        title = f"{race.title}, on Vulkan"
        races[name] = Race(title, race.work, ours, (), (cuda,), (target,), race.volume)
    return races


def rows(card: Card, scale: Scale) -> dict[str, Race]:
    on = _Field(card, scale)
    traffic = Volume(scale.traffic / 1e9, "GB/s")
    libraries = (on.eager, on.compiled, on.jax)
    fused = on.peer("CuPy", "cupy_fuse", "cupy")
    graphs = on.peer("torch.compile", "torch_graphs", "torch")
    scipy = (
        replace(who.SCIPY, worker=on.worker("scipy", "cpu")),
        replace(who.SCIPY_STACKED, worker=on.worker("scipy_stacked", "cpu")),
    )
    on_host = (
        replace(who.GLIBC, worker=on.worker("glibc", "cpu")),
        replace(who.NUMPY, worker=on.worker("numpy", "cpu")),
    )

    def queued(work: str) -> Contender:
        return on.sdk("tensord", "bench_sdk", f"{work}-queued")

    def streaming(title: str, work: str, cupy: Contender) -> Race:
        targets = (
            Target("90% of the copy's speed", (on.copy,), 0.9, of_speed=True),
            Target("as fast as torch.compile", (on.compiled,), 1, of_speed=True),
        )
        return Race(title, work, on.tensord, (*libraries, cupy), (on.copy,), targets, traffic)

    def product(dtype: str, work: str, *others: Contender) -> Race:
        target = Target("97% of PyTorch's speed", (on.eager,), 0.97, of_speed=True)
        title, volume = f"Product, {scale.side}², {dtype}", 2 * scale.side**3 / 1e12
        peers = (*libraries, *others)
        return Race(title, work, on.tensord, peers, (), (target,), Volume(volume, "TFLOP/s"))

    def replay(form: str, work: str, *others: Contender) -> Race:
        target = Target("3x PyTorch's speed", (on.eager,), 3, of_speed=True)
        title = f"{2 * REPLAY_STEPS} small kernels, as {form} from C++"
        ours = on.sdk("tensord", "bench_gpu", work)
        return Race(title, work, ours, (on.eager, *others), targets=(target,))

    def transfer(work: str) -> Race:
        limits = (who.bare_streams(work)[0], on.peer("pinned copy", "bus_copy", "torch"))
        volume = Volume(scale.transfer_bytes / 1e9, "GB/s")
        ours = on.sdk("tensord", "bench_sdk", work)
        return Race(f"{work.title()}, from C++", work, ours, limits=limits, volume=volume)

    races = (
        Race("Copy within the device", "copy", on.tensord, limits=(on.copy,), volume=traffic),
        streaming("`a*b + c`", "fma", fused),
        streaming("`tanh(a*b + c) * exp(-a*a) + 0.5*b`", "long", fused),
        streaming("`a*b + c`, float16", "fma-f16", fused),
        streaming("Sum of all", "sum-all", on.cupy),
        streaming("Sum of each row", "sum-rows", on.cupy),
        streaming("Sum of each column", "sum-columns", on.cupy),
        Race("Row softmax", "softmax", on.tensord, (*libraries, on.cupy), (on.copy,), (), traffic),
        # CuPy has no top k, and no products of bfloat16.
        Race(f"Top 10 of rows of {8 * scale.side}", "top10", on.tensord, libraries),
        product("float32", "matmul-f32", on.cupy),
        product("TF32", "matmul-tf32"),
        product("bfloat16", "matmul-bf16"),
        product("float16", "matmul-f16", on.cupy),
        replay("a prepared batch", "replay", graphs, on.jax, on.cupy),
        replay("a stored program", "replay-stored"),
        transfer("upload"),
        transfer("download"),
        Race(
            "Upload, compute and download, overlapped, from C++",
            "overlap",
            on.sdk("tensord", "bench_gpu", "overlapped"),
            limits=(on.sdk("one by one", "bench_gpu", "one-by-one"),),
        ),
        Race(
            "A new daemon's first call, which compiles",
            "first-call",
            on.first_call("tensord", "cold"),
            limits=(on.first_call("from the disk cache", "cached"),),
        ),
        # torch.compile would call the same kernels as PyTorch in these two.
        Race("Causal attention, 64 heads of 4096x64", "attention", on.tensord, (on.eager, on.jax)),
        Race("3x3 convolution of 256x128x28x28", "convolution", on.tensord, (on.eager, on.jax)),
        *_logic_races(on, scale),
        _spilling_race(on, card, scale),
        Race(
            f"{crossover.LAYERS} layers on matrices from the client, at each size, on `auto`",
            "crossover",
            on.tensord,
            tally=crossover.tally,
        ),
        *byte_rows(bytes_on_gpu(scale), queued, *on_host).values(),
        *grid_rows(on.tensord, *scipy, on.cpu).values(),
    )
    networks = network_rows(on.tensord, on.stored, (on.eager, graphs), on.jax, on_gpu=True)
    # Compiling takes most of their time. Beside others, a peer might pick a large kernel badly.
    together = {name: replace(race, starts_together=True) for name, race in networks.items()}
    by_work = {race.work: race for race in races}
    return by_work | together | _vulkan_races(on, card, by_work)

"""The table's rows and their targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from . import client_costs, footprint, oracle_cost, sharing
from . import contenders as who
from .byte_kernels import BYTES, ByteWork
from .contenders import Contender
from .grid.work import unpacked
from .logic import life
from .logic.work import LIVES, Life
from .process import DAEMON
from .work import TRANSFER_BYTES, UNTUNED, Array, recurrence

# Of a hard automaton, in G cell updates a second.
LEAST_CELL_RATE = 3


@dataclass(frozen=True)
class Target:
    """A bound on tensord's time, or on its speed, over that of the fastest of `against`."""

    text: str
    against: tuple[Contender, ...]
    bound: float
    of_speed: bool = False


@dataclass(frozen=True)
class Volume:
    """What one call does, in the units of a rate such as "GB/s"."""

    amount: float
    rate_unit: str
    # A target: the rate that tensord must reach.
    least_rate: float | None = None


@dataclass(frozen=True)
class Race:
    title: str
    work: str
    tensord: Contender
    peers: tuple[Contender, ...] = ()
    limits: tuple[Contender, ...] = ()
    targets: tuple[Target, ...] = ()
    volume: Volume | None = None
    # Whether the contenders make their first calls side by side.
    starts_together: bool = False
    # For work of which one call takes seconds.
    most_rounds: int | None = None
    turn_seconds: float | None = None
    # The work that a neighbour keeps giving each contender's server.
    beside: str | None = None
    quantile: float = 0.5
    # The volume, and words for the table, where only tensord's result tells them.
    tally: Callable[[Array], tuple[Volume | None, str]] | None = None


@dataclass(frozen=True)
class Gauge:
    """A figure that must not pass `bound` times a fixed amount."""

    title: str
    measure: Callable[[], float]
    unit: str
    target: str
    amount_name: str
    amount: float
    bound: float = 1


def _transfer(title: str, work: str) -> Race:
    streams = who.bare_streams(work)
    target = Target("85% of the faster limit's speed", streams, 0.85, of_speed=True)
    by_grpc = replace(who.sdk(), server=(*DAEMON, "--no-shared-memory"))
    by_ring = replace(who.sdk(), name="by shared memory")
    return Race(title, work, by_grpc, limits=(*streams, by_ring), targets=(target,))


_AHEAD_OF_DASK = Target("3x Dask's speed", (who.DASK,), 3, of_speed=True)


def _remote(title: str, work: str, *targets: Target) -> Race:
    return Race(title, work, who.TENSORD_REMOTE, who.REMOTE_PEERS, targets=targets)


def _compute(title: str, work: str, *limits: Contender, bound: float = 1.05) -> Race:
    target = Target(f"at most {bound}x the fastest peer", who.LIBRARIES, bound)
    return Race(title, work, who.TENSORD_ARRAYS, who.LIBRARIES, limits, (target,))


def _against_numpy(title: str, work: str, bound: float = 1) -> Race:
    peers = _numpy_spellings(work)
    target = Target(f"at most {bound}x NumPy", peers, bound)
    return Race(title, work, who.TENSORD_ARRAYS, peers, targets=(target,))


def _numpy_spellings(work: str) -> tuple[Contender, ...]:
    if not work.startswith("mask"):
        return (who.NUMPY,)
    return who.NUMPY, replace(who.NUMPY, name="np.compress", case="compress")


def _untuned(work: str) -> Race:
    shapes = ", ".join("x".join(map(str, shape)) for shape in UNTUNED[work].shapes)
    return _against_numpy(shapes, work)


def network_rows(
    tensord: Contender,
    stored: Contender,
    torch: tuple[Contender, ...],
    jax: Contender,
    on_gpu: bool = False,
) -> dict[str, Race]:
    near_torch = Target("at most 1.2x PyTorch", torch, 1.2)
    near_fastest = Target("at most 1.05x the fastest peer", (*torch, jax), 1.05)
    near_jax = Target("at most 1.2x JAX", (jax,), 1.2)
    for_mlp, for_minilm = (near_jax, near_torch) if on_gpu else (near_fastest, near_fastest)

    def network(title: str, work: str, target: Target = near_torch) -> Race:
        return Race(title, work, tensord, (*torch, jax), targets=(target,))

    races = (
        network("Adam step, MLP 784-512-512-10, batch 256", "mlp-step", for_mlp),
        network("Adam step, convolutional network, 64 images of 1x8x8", "conv-step"),
        network("Adam step, convolutional network, 64 images of 3x32x32", "conv-step-32"),
        network("MiniLM-L6, 32 sentences of 32 tokens", "minilm", for_minilm),
    )
    far_ahead = Target("300x faster than PyTorch RPC", who.TORCH_RPC, 300, of_speed=True)
    title = "A stored program of 1,000 ops, Python"
    return {
        **{race.work: race for race in races},
        "stored": Race(title, "chain", stored, who.TORCH_RPC, targets=(far_ahead,)),
    }


def ahead_of_jax(title: str, work: str, factor: int, tensord: Contender, *jax: Contender) -> Race:
    target = Target(f"{factor}x JAX's speed", jax, factor, of_speed=True)
    return Race(title, work, tensord, jax, targets=(target,))


def cell_updates(work: Life, least_rate: float | None) -> Volume:
    return Volume(work.side**2 * work.steps / 1e9, "G cells/s", least_rate)


def _oracle(title: str, state: str) -> Gauge:
    measure = partial(oracle_cost.access_seconds, state)
    return Gauge(title, measure, "seconds", "under 100 ns", "the bound", 100e-9)


def _life(circuit: str, work: str) -> Race:
    title = f"1,000 steps of Life at 512x512 on one core, {circuit}"
    limits, volume = (who.LIFE_BY_HAND,), cell_updates(LIVES[work], LEAST_CELL_RATE)
    return Race(title, work, who.TENSORD_ONE_CORE, limits=limits, volume=volume)


def _tally_search(result: Array) -> tuple[Volume, str]:
    candidates, findings = unpacked(result)
    solved = sum(is_solved for _, is_solved in findings)
    volume = Volume(candidates * len(findings) / 1e6, "M candidates/s")
    return volume, f"{candidates:,} candidates a task solve {solved} of {len(findings)} tasks"


def _tally_transfers(result: Array) -> tuple[None, str]:
    *_, transfers = unpacked(result)
    return None, ", ".join(f"{name}s: {count}" for name, count in transfers.items())


def grid_rows(
    tensord: Contender, scipy: Contender, stacked: Contender, *beside: Contender
) -> dict[str, Race]:
    """Their targets are the same on every device."""
    tenth = replace(tensord, name="a tenth of the grids", case="objects")
    races = (
        Race(
            "`objects` of ARC's training inputs, in all eight modes",
            "objects",
            tensord,
            (scipy, stacked),
            beside,
            (Target(f"15x {scipy.name}", (scipy,), 15, of_speed=True),),
        ),
        Race(
            "The same on ten times the grids",
            "objects-10x",
            tensord,
            limits=(tenth, *beside),
            targets=(Target("at most 11x a tenth", (tenth,), 11),),
        ),
        Race(
            "The search over ARC's training tasks",
            "search",
            tensord,
            limits=beside,
            most_rounds=3,
            tally=_tally_search,
        ),
        Race(
            "A new generated program on a task's grids, all results read",
            "do-pile",
            tensord,
            limits=beside,
            tally=_tally_transfers,
        ),
    )
    return {race.work: race for race in races}


def byte_rows(
    works: dict[str, ByteWork],
    tensord: Callable[[str], Contender],
    glibc: Contender,
    numpy: Contender,
) -> dict[str, Race]:
    """The C library has nothing for arrays."""

    def race(name: str, work: ByteWork) -> Race:
        peer = numpy if work.dtype else glibc
        target = Target(f"no slower than {peer.name}", (peer,), 1)
        volume = Volume(work.traffic / 1e9, "GB/s")
        return Race(work.title, name, tensord(name), (peer,), targets=(target,), volume=volume)

    return {name: race(name, work) for name, work in works.items()}


def _replaced_loop(kind: str) -> Race:
    target = Target("at most 2x the byte kernel", (who.BYTE_KERNEL,), 2)
    title = f"A compiled loop of 1,000,000 iterations, as a {kind}, Python"
    limits = who.BYTE_KERNEL, who.TRACED_LOOP
    return Race(title, f"loop-{kind}", who.TENSORD_ARRAYS, limits=limits, targets=(target,))


_SHORT_BATCH = who.sdk("2,000 ops", "plan-2000", partial(recurrence, ops=2_000))

CORE_ROWS: dict[str, Race | Gauge] = {
    "tiny-cpp": Race(
        "Tiny op and its result, C++",
        "tiny",
        who.sdk(),
        limits=(who.ECHO, who.POLLED_ECHO),
        targets=(Target("at most 1.2x the echo", (who.ECHO,), 1.2),),
    ),
    "tiny-python": _remote(
        "Tiny op and its result, Python",
        "tiny",
        Target("half of PyTorch RPC's time", who.TORCH_RPC, 0.5),
    ),
    "chain": _remote(
        "1,000 dependent ops, Python",
        "chain",
        Target("25x faster than PyTorch RPC", who.TORCH_RPC, 25, of_speed=True),
    ),
    "upload-cpp": _transfer("256 MiB up, C++", "upload"),
    "download-cpp": _transfer("256 MiB down, C++", "download"),
    "peak-memory": Gauge(
        "The daemon's peak memory, 256 MiB up and down",
        footprint.transfer_peak_bytes,
        "bytes",
        "under 1.2x the tensor",
        "the tensor",
        TRANSFER_BYTES,
        1.2,
    ),
    "upload-python": _remote("256 MiB up, Python", "upload", _AHEAD_OF_DASK),
    "download-python": _remote("256 MiB down, Python", "download", _AHEAD_OF_DASK),
    "fma": _compute("`a*b + c`, 16M", "fma", who.MEMORY_ADD3, bound=0.9),
    "long": _compute(
        "`tanh(a*b + c) * exp(-a*a) + 0.5*b`, 16M", "long", who.MEMORY_ADD3, bound=0.9
    ),
    "softmax": _compute("Row softmax, 4096²", "softmax", who.MEMORY_COPY, bound=0.9),
    "matmul": _compute("Product, 2048²", "matmul"),
    "top1": _compute("Top 10 of 200,000 x 384, 1 query", "top1", who.MEMORY_READ),
    "top32": _compute("Top 10 of 200,000 x 384, 32 queries", "top32", who.MEMORY_READ),
    "start": Gauge(
        "Daemon start", footprint.start_seconds, "seconds", "under 100 ms", "the bound", 0.1
    ),
    "idle-memory": Gauge(
        "The daemon's idle memory",
        footprint.idle_bytes,
        "bytes",
        "under 60 MiB",
        "the bound",
        60 << 20,
    ),
    "plan": Race(
        "A new batch of 20,000 tiny ops, planned and run",
        "plan",
        who.sdk(case="plan-20000"),
        limits=(_SHORT_BATCH,),
        targets=(Target("at most 12x a tenth of the ops", (_SHORT_BATCH,), 12),),
    ),
}

ARRAY_API_ROWS: dict[str, Race | Gauge] = {
    "import": Gauge(
        "`import tensord`", client_costs.import_seconds, "seconds", "under 0.2 s", "the bound", 0.2
    ),
    "import-memory": Gauge(
        "Python's memory after it",
        client_costs.import_bytes,
        "bytes",
        "under 60 MiB",
        "the bound",
        60 << 20,
    ),
    "record": Gauge(
        "Recording an op, Python",
        client_costs.recording_seconds,
        "seconds",
        "under 4 µs",
        "the bound",
        4e-6,
    ),
    "loop": Gauge(
        "Round trips for each read of a repeated loop body",
        client_costs.round_trips_per_read,
        "count",
        "one",
        "the bound",
        1,
    ),
    **{
        row.work: row
        for row in (
            _against_numpy("Unstable sort, 16M", "sort", 1.2),
            _against_numpy("Stable sort, 16M", "sort-stable"),
            _against_numpy("Cumulative sum, 16M", "cumsum"),
            _against_numpy("16M random elements of 16M", "gather"),
            _against_numpy("A random half of 16M, by a mask", "mask"),
            _against_numpy("Transposed copy, 4096²", "transposed-copy"),
            *(
                _against_numpy(f"`{name}` of each {line}, 4096²", f"{name}-{line}s")
                for name in ("sum", "max", "argmax")
                for line in ("row", "column")
            ),
        )
    },
}

NETWORK_ROWS = network_rows(who.TENSORD_ARRAYS, who.TENSORD_STORED, who.TORCH, who.JAX)
_AUTOMATA = who.TENSORD_ARRAYS, who.JAX
LOGIC_ROWS: dict[str, Race | Gauge] = {
    "soft-step": ahead_of_jax("Soft step of an automaton, 128x128", "soft-step", 3, *_AUTOMATA),
    "soft-16": ahead_of_jax("Soft step, 16x16, in a run of 100", "soft-16", 3, *_AUTOMATA),
    "logic-train": ahead_of_jax(
        "The checkerboard's training step", "logic-train", 5, *_AUTOMATA, who.JAX_CHECKPOINT
    ),
    "logic-memory": Gauge(
        "The daemon's peak memory in it",
        footprint.logic_training_peak_bytes,
        "bytes",
        "under 100 MiB",
        "the bound",
        100 << 20,
    ),
    "life-512": _life("a sum of products", "life-512"),
}
if life.PUBLISHED and life.PUBLISHED.exists():
    LOGIC_ROWS["life-published"] = _life("the published circuit", "life-published")

GRID_ROWS = grid_rows(who.TENSORD_ARRAYS, who.SCIPY, who.SCIPY_STACKED)
MEMORY_ROWS: dict[str, Race | Gauge] = {
    "oracle": _oracle("What the memory oracle adds to an access", "roomy"),
    "oracle-spilling": _oracle("The same, once the session has spilled", "spilling"),
    **byte_rows(BYTES, lambda _: who.sdk(), who.GLIBC, who.NUMPY),
    "loop-fill": _replaced_loop("fill"),
    "loop-copy": _replaced_loop("copy"),
    "loop-countdown": Race(
        "A compiled countdown from 10^12, Python",
        "loop-countdown",
        who.TENSORD_ARRAYS,
        limits=(who.TRACED_LOOP,),
        volume=Volume(1e-3, "runs/ms", least_rate=1),
    ),
}
SHARING_ROWS: dict[str, Race | Gauge] = {
    "crowd": Race(
        "32 clients, each searching one published matrix with one query at a time, Python",
        "top32",
        who.CROWD,
        limits=(who.CROWD_OF_ONE, who.CROWD_UNBATCHED),
        targets=(Target("3x the queries of one client", (who.CROWD_OF_ONE,), 3, of_speed=True),),
        volume=Volume(1, "queries/s"),
        most_rounds=3,
    ),
    "tiny-beside": Race(
        "A tiny op's p99 beside another tenant's 32 queued products of 2048², Python",
        "tiny",
        sharing.with_neighbour(),
        who.TORCH_RPC_SHARED,
        targets=(Target("under 0.1x PyTorch RPC", who.TORCH_RPC_SHARED, 0.1),),
        most_rounds=2,
        turn_seconds=3,
        beside="products-32",
        quantile=0.99,
    ),
    "weights": Gauge(
        "Two busy tenants weighted 2:1: how far their work is from that ratio",
        sharing.share_error,
        "fraction",
        "within 15%",
        "the bound",
        0.15,
    ),
}
UNTUNED_ROWS = {work: _untuned(work) for work in UNTUNED}
ROWS = {
    **CORE_ROWS,
    **ARRAY_API_ROWS,
    **NETWORK_ROWS,
    **LOGIC_ROWS,
    **GRID_ROWS,
    **MEMORY_ROWS,
    **SHARING_ROWS,
    **UNTUNED_ROWS,
}
GROUPS = {
    "default": [
        *CORE_ROWS,
        *ARRAY_API_ROWS,
        *NETWORK_ROWS,
        *LOGIC_ROWS,
        *GRID_ROWS,
        *MEMORY_ROWS,
        *SHARING_ROWS,
    ],
    "array-api": list(ARRAY_API_ROWS),
    "networks": list(NETWORK_ROWS),
    "logic": list(LOGIC_ROWS),
    "grids": list(GRID_ROWS),
    "memory": list(MEMORY_ROWS),
    "sharing": list(SHARING_ROWS),
    "untuned": list(UNTUNED_ROWS),
}

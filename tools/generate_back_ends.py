"""Writes docs/back-ends.md, by asking daemons how they would run each kind of work.

Takes a finished build's directory. CUDA is the stand-in driver there, and Vulkan is lavapipe.
"""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np

import tensord
from tensord import Array, grid, logic, mem, nn

HEAD = """\
# What runs where

<!-- Written by `make generate`, from the plans of real daemons. -->

Every op but `custom_kernel` gives its result on every device. This says how:

| Entry | Means |
| --- | --- |
| yes | The device has kernels for it |
| composed | The device runs it as several of its other kernels, which takes more time and memory |
| CPU | The CPU does the step. `cpu_fallbacks` counts it, and `explain` says why |

Many of Intel's GPUs have no float64. [vulkan.md](vulkan.md#what-a-device-may-lack)
lists what else a device may lack.
"""
HARDWARE = {
    "CPU": "x86-64 with AVX-512",
    "CUDA": "One NVIDIA H100 80GB HBM3",
    "Vulkan": "The same H100. **None of AMD's or Intel's**",
    "Vulkan without float64": "**None**",
}

Work = Callable[[], Array]


def ones(*shape: int, dtype: str = "float32") -> Array:
    return tensord.asarray(np.ones(shape, dtype))


def exactly(dtype: str) -> Array:
    return tensord.floor(tensord.sqrt(ones(4, dtype=dtype) / 3 % 2))


def exp(dtype: str) -> Array:
    return tensord.exp(ones(4, dtype=dtype))


def written(x: Array) -> Array:
    x[ones(3, dtype="int64")] = 2
    return x


def attend(x: Array) -> Array:
    return nn.attention(x, x, x)


def life() -> Callable[[Array], Array]:
    """Its weights are drawn already, so that is no part of the plan."""
    model = logic.life(seed=0)
    tensord.eval(*model.parameters().values())
    return model.run


def life_gradient() -> Array:
    """With the result dropped, only the gradient's kernels are in the plan."""
    step = life()
    gradient: Array = tensord.grad(lambda x: step(x).sum())(ones(4, 4, 1))
    return gradient


def circuit_step() -> Array:
    return logic.Circuit(1, [(1, 0, 1)], [9]).run(ones(4, 4, 1, dtype="bool"))


def objects() -> Array:
    return grid.objects(grid.from_json([[[1, 0]]]), 1).ok


def rows() -> Iterator[tuple[str, Work, str]]:
    """Each has a name, an example, and the special kernel that the plan should show."""
    floats = {"float32": "float32", "16-bit floats": "float16", "float64": "float64"}
    for name, dtype in floats.items():
        yield f"Arithmetic, `sqrt` and rounding, in {name}", partial(exactly, dtype), ""
        yield f"`exp`, `sin`, `pow`, softmax and the like, in {name}", partial(exp, dtype), ""
    yield "Integers and booleans", lambda: ones(4, dtype="int8") // 2 > 0, ""
    yield "Functions of complex64", partial(exp, "complex64"), ""
    yield "Functions of complex128", partial(exp, "complex128"), ""
    yield "`random.normal` in float32", lambda: tensord.random.normal((4,), seed=1), ""
    yield "`random.uniform`", lambda: tensord.random.uniform((4,), seed=1), ""
    yield "Sums, extremes and running sums", lambda: tensord.cumulative_sum(ones(4, 4).max(0)), ""
    yield "`prod` of floats", lambda: ones(4).prod(), ""
    yield "Indexing and indexed writes", lambda: written(ones(4))[ones(2, dtype="int64")], ""
    yield "Sorts and top-k", lambda: tensord.top_k(tensord.sort(ones(9)), 2)[0], ""
    yield "Matrix products", lambda: ones(4, 4) @ ones(4, 4), "matmul"
    yield "Convolution", lambda: nn.conv2d(ones(1, 1, 4, 4), ones(1, 1, 3, 3)), "convolution"
    yield "Pooling", lambda: nn.max_pool2d(ones(1, 1, 4, 4), 2), "pooling"
    yield "Attention", lambda: attend(ones(16, 4)), "attention"
    yield "Decompositions and solvers", lambda: tensord.linalg.det(ones(4, 4)), ""
    yield "Fourier transforms", lambda: tensord.fft.rfft(ones(4)), ""
    yield "Byte kernels", lambda: mem.strlen(mem.memset(ones(9, dtype="uint8"), 4, 0, 2)), "bytes"
    yield "A soft step of a logic automaton", lambda: life()(ones(4, 4, 1)), "gates"
    yield "Its gradient", life_gradient, "gates"
    yield "Bit-packed circuits", circuit_step, "circuit"
    yield "Grid programs", objects, "grid"


def entry(work: Work, kernel: str) -> str:
    plan = tensord.explain(work())
    if " lacks " in plan or "has no such kernel" in plan:
        return "CPU"
    return "yes" if f"{kernel} kernel" in plan else "composed"


def column(device: str, environment: Mapping[str, str]) -> list[str]:
    flags = "--device", device, "--kernel-cache", "off", "--placement-costs", "typical"
    with mock.patch.dict(os.environ, environment), tensord.local(*flags, device=device):
        return [entry(work, kernel) for _, work, kernel in rows()]


def main(build: Path) -> None:
    os.environ["PATH"] = f"{build / 'bin'}{os.pathsep}{os.environ['PATH']}"
    lavapipe = {
        "VK_LOADER_DRIVERS_SELECT": "lvp_*",
        "VK_ADD_LAYER_PATH": str(build / "vulkan-layer"),
        "VK_INSTANCE_LAYERS": "VK_LAYER_TENSORD_disguise",
    }
    columns = [
        column("cpu", {}),
        column("cuda:0", {"LD_LIBRARY_PATH": str(build / "fake-cuda")}),
        column("vulkan:0", lavapipe),
        column("vulkan:0", lavapipe | {"DISGUISE": "no-float64"}),
    ]
    table = [
        ["Work", *HARDWARE],
        ["---"] * (1 + len(HARDWARE)),
        *([name, *entries] for (name, _, _), *entries in zip(rows(), *columns, strict=True)),
        ["**Real hardware that it has run on**", *HARDWARE.values()],
    ]
    print(HEAD, *(f"| {' | '.join(cells)} |" for cells in table), sep="\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())

"""A client's own CUDA kernels."""

from collections.abc import Sequence

from ._array import Array, ArrayLike, apply


def custom_kernel(
    *arguments: ArrayLike,
    source: str,
    signature: str,
    shape: int | Sequence[int],
    grid: int | Sequence[int],
    block: int | Sequence[int],
    shared_bytes: int = 0,
) -> Array:
    """What a kernel in CUDA C++ or PTX writes over zeros. The daemon must allow custom kernels.

    Args:
        arguments: Python numbers, and arrays, which the kernel gets row-major and must not change.
        source: It is compiled once, and a failure raises the compiler's log at the next read.
        signature: Such as "scale(int32, float32[]) -> float32[]". The kernel of that name takes
            these, and then the result's address.
        shape: Of the result.
        grid: How many blocks, along up to three axes.
        block: How many threads in each.
        shared_bytes: The dynamic shared memory of each.
    """
    launch = {"shape": shape, "grid": grid, "block": block, "shared_bytes": shared_bytes}
    return apply("custom_kernel", arguments, {"source": source, "signature": signature, **launch})

"""The functions of `tensord.nn` whose arguments are not those of an op."""

from __future__ import annotations

from collections.abc import Sequence

from .. import random
from .._array import Array, ArrayLike, apply, as_array, record
from .._attributes import as_bool, as_float, as_int, as_ints
from .._errors import InvalidTypeError, InvalidValueError
from .._seeds import seed_or_next
from .._view_functions import as_arrays

__all__ = ["batch_norm", "batches", "dropout", "layer_norm", "rms_norm"]


def layer_norm(
    x: ArrayLike,
    /,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    eps: float = 1e-5,
) -> Array:
    """x with mean 0 and variance 1 over its last axes, of this shape, times weight plus bias."""
    x = as_array(x, weight, bias)
    attributes = {"axis": _first_axis("layer_norm", x, normalized_shape), "eps": eps}
    return apply("layer_norm", (x, 1.0 if weight is None else weight, bias), attributes)


def rms_norm(
    x: ArrayLike,
    /,
    normalized_shape: int | Sequence[int],
    weight: ArrayLike | None = None,
    eps: float | None = None,
) -> Array:
    """x over its root mean square on its last axes, of this shape, times weight."""
    x = as_array(x, weight)
    attributes = {"axis": _first_axis("rms_norm", x, normalized_shape), "eps": eps}
    return apply("rms_norm", (x, weight), attributes)


def batch_norm(
    x: ArrayLike,
    /,
    running_mean: Array | None,
    running_var: Array | None,
    weight: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Array:
    """Normalises each channel, on axis 1, by the running statistics.

    When `training`, it uses the batch's own, and moves the running ones, if any, towards those.
    """
    training, running = as_bool("training", training), (running_mean, running_var)
    if training and running_mean is None and running_var is None:
        statistics: tuple[ArrayLike | None, ...] = (0.0, 1.0)
    elif all(isinstance(one, Array) for one in running):
        statistics = running
    else:
        raise InvalidTypeError(
            "batch_norm: running_mean and running_var must be tensord arrays, "
            "or in training both be None"
        )
    operands = (x, *statistics, 1.0 if weight is None else weight, bias)
    attributes = {"training": training, "momentum": momentum, "eps": eps}
    y, *moved = map(Array, record("batch_norm", operands, attributes))
    for old, new in zip(running, moved, strict=True):
        if training and old is not None:
            old[...] = new
    return y


def dropout(
    x: ArrayLike, /, p: float = 0.5, training: bool = True, *, seed: int | None = None
) -> Array:
    """When `training`, zeroes each element with probability p, and divides the rest by 1 - p."""
    if not 0 <= as_float("p", p) <= 1:
        raise InvalidValueError(f"dropout: p must be from 0 to 1, but got {p}")
    if not as_bool("training", training) or p == 0:
        return as_array(x)
    return apply("dropout", (x,), {"p": p, "seed": seed_or_next(seed)})


def batches(*arrays: ArrayLike, size: int, shuffle: bool = True) -> tuple[Array, ...]:
    """Cuts arrays of n examples into [n // size, size, ...], for `scan` to go through.

    The daemon puts all of them in one new random order. Examples that fill no batch are left out.
    """
    data, size = as_arrays(*arrays), as_int("size", size)
    if not data or any(x.ndim == 0 or x.shape[0] != data[0].shape[0] for x in data):
        shapes = ", ".join(str(x.shape) for x in data) or "none"
        raise InvalidValueError(f"batches: needs arrays of one length, but got {shapes}")
    if not 1 <= size <= (count := len(data[0])):
        raise InvalidValueError(f"batches: size must be from 1 to {count}, but got {size}")
    kept = slice(count - count % size)
    if not as_bool("shuffle", shuffle):
        return tuple(x[kept].reshape(count // size, size, *x.shape[1:]) for x in data)
    order = random._shared._order(count, data)
    return tuple(x[order[kept].reshape(-1, size)] for x in data)


def _first_axis(name: str, x: Array, normalized_shape: int | Sequence[int]) -> int:
    sides = as_ints("normalized_shape", normalized_shape)
    if not sides or x.shape[-len(sides) :] != sides:
        raise InvalidValueError(f"{name}: the shape {x.shape} does not end in {sides}")
    return -len(sides)

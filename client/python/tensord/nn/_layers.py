"""Layers, with the arguments, initial values and attribute names of PyTorch's."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar, Literal, TypeAlias

from .. import random
from .._array import Array
from .._attributes import as_int, as_ints
from .._dtypes import Shape, int64
from .._errors import InvalidValueError
from .._ops import ones, tanh, zeros
from .._shapes import axis_of, splice
from . import _functions, _ops
from ._module import Module

__all__ = [
    "GELU",
    "AvgPool2d",
    "BatchNorm1d",
    "BatchNorm2d",
    "Conv2d",
    "Dropout",
    "Embedding",
    "Flatten",
    "LayerNorm",
    "Linear",
    "MaxPool2d",
    "RMSNorm",
    "ReLU",
    "SiLU",
    "Sigmoid",
    "Tanh",
]

Ints: TypeAlias = int | Sequence[int]


def positive(name: str, given: int) -> int:
    if (number := as_int(name, given)) < 1:
        raise InvalidValueError(f"{name} must be positive, but got {number}")
    return number


def uniform(shape: Shape, bound: float) -> Array:
    return random.uniform(-bound, bound, size=shape)


def _pair(name: str, given: Ints) -> Shape:
    numbers = as_ints(name, given)
    if len(numbers) not in (1, 2):
        raise InvalidValueError(f"{name} must be one number or two, but got {numbers}")
    return numbers[0], numbers[-1]


class Linear(Module):
    """x @ weight.T + bias."""

    def __init__(self, in_features: int, out_features: int, bias: bool = True) -> None:
        shape = positive("out_features", out_features), positive("in_features", in_features)
        self.weight = uniform(shape, in_features**-0.5)
        self.bias = uniform(shape[:1], in_features**-0.5) if bias else None

    def forward(self, x: Array) -> Array:
        return _ops.linear(x, self.weight, self.bias)


class Conv2d(Module):
    """A convolution of images [batch, channels, height, width]."""

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Ints,
        stride: Ints = 1,
        padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        self.groups = positive("groups", groups)
        for name, channels in ("in_channels", in_channels), ("out_channels", out_channels):
            if positive(name, channels) % groups:
                raise InvalidValueError(f"{name} is {channels}, which {groups} groups cannot share")
        window = [positive("kernel_size", side) for side in _pair("kernel_size", kernel_size)]
        shape = (out_channels, in_channels // groups, *window)
        bound = math.prod(shape[1:]) ** -0.5
        self.weight = uniform(shape, bound)
        self.bias = uniform(shape[:1], bound) if bias else None
        self.stride = _pair("stride", stride)
        self.padding = _pair("padding", padding)
        self.dilation = _pair("dilation", dilation)

    def forward(self, x: Array) -> Array:
        return _ops.conv2d(
            x, self.weight, self.bias, self.stride, self.padding, self.dilation, self.groups
        )


class _Pool2d(Module):
    def __init__(self, kernel_size: Ints, stride: Ints | None = None, padding: Ints = 0) -> None:
        self.kernel_size = _pair("kernel_size", kernel_size)
        self.stride = self.kernel_size if stride is None else _pair("stride", stride)
        self.padding = _pair("padding", padding)


class MaxPool2d(_Pool2d):
    """The greatest element of each window."""

    def forward(self, x: Array) -> Array:
        return _ops.max_pool2d(x, self.kernel_size, self.stride, self.padding)


class AvgPool2d(_Pool2d):
    """The mean of each window."""

    def forward(self, x: Array) -> Array:
        return _ops.avg_pool2d(x, self.kernel_size, self.stride, self.padding)


class Embedding(Module):
    """A table with a vector for each index. The one at `padding_index` starts and stays 0."""

    def __init__(
        self, num_embeddings: int, embedding_dim: int, padding_index: int | None = None
    ) -> None:
        shape = positive("num_embeddings", num_embeddings), positive("embedding_dim", embedding_dim)
        self.weight = random.standard_normal(shape)
        self.padding_index = padding_index
        if padding_index is not None:
            self.weight[as_int("padding_index", padding_index)] = 0

    def forward(self, indices: Array) -> Array:
        return _ops.embedding(indices, self.weight, self.padding_index)


class LayerNorm(Module):
    """Normalises the last axes to mean 0 and variance 1, and then scales and shifts them."""

    def __init__(
        self,
        normalized_shape: Ints,
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
    ) -> None:
        self.normalized_shape = shape = as_ints("normalized_shape", normalized_shape)
        self.eps = eps
        self.weight = ones(shape) if elementwise_affine else None
        self.bias = zeros(shape) if elementwise_affine and bias else None

    def forward(self, x: Array) -> Array:
        return _functions.layer_norm(x, self.normalized_shape, self.weight, self.bias, self.eps)


class RMSNorm(Module):
    """Divides the last axes by their root mean square, and then scales them."""

    def __init__(
        self, normalized_shape: Ints, eps: float | None = None, elementwise_affine: bool = True
    ) -> None:
        self.normalized_shape = shape = as_ints("normalized_shape", normalized_shape)
        self.eps = eps
        self.weight = ones(shape) if elementwise_affine else None

    def forward(self, x: Array) -> Array:
        return _functions.rms_norm(x, self.normalized_shape, self.weight, self.eps)


class _BatchNorm(Module):
    buffers = ("running_mean", "running_var", "num_batches_tracked")
    _ranks: ClassVar[tuple[int, ...]]

    def __init__(
        self, num_features: int, eps: float = 1e-5, momentum: float = 0.1, affine: bool = True
    ) -> None:
        channels = positive("num_features", num_features)
        self.eps = eps
        self.momentum = momentum
        self.weight = ones(channels) if affine else None
        self.bias = zeros(channels) if affine else None
        self.running_mean = zeros(channels)
        self.running_var = ones(channels)
        self.num_batches_tracked = zeros((), int64)

    def forward(self, x: Array) -> Array:
        if x.ndim not in self._ranks:
            ranks = " or ".join(map(str, self._ranks))
            raise InvalidValueError(f"{type(self).__name__} needs {ranks} axes, but got {x.shape}")
        arrays = self.running_mean, self.running_var, self.weight, self.bias
        y = _functions.batch_norm(x, *arrays, self.training, self.momentum, self.eps)
        if self.training:
            self.num_batches_tracked += 1
        return y


class BatchNorm1d(_BatchNorm):
    """Normalises each channel of [batch, channels] or [batch, channels, length]."""

    _ranks = (2, 3)


class BatchNorm2d(_BatchNorm):
    """Normalises each channel of [batch, channels, height, width]."""

    _ranks = (4,)


class Dropout(Module):
    """In training, zeroes each element with probability p, and divides the rest by 1 - p."""

    def __init__(self, p: float = 0.5) -> None:
        self.p = p

    def forward(self, x: Array) -> Array:
        return _functions.dropout(x, self.p, self.training)


class Flatten(Module):
    """Merges the axes from `start_axis` to `end_axis`."""

    def __init__(self, start_axis: int = 1, end_axis: int = -1) -> None:
        self.start_axis = start_axis
        self.end_axis = end_axis

    def forward(self, x: Array) -> Array:
        first, last = axis_of(x.shape, self.start_axis), axis_of(x.shape, self.end_axis)
        if first > last:
            raise InvalidValueError(f"Flatten: axis {first} of {x.shape} comes after axis {last}")
        merged = x.shape[first : last + 1]
        return x.reshape(splice(x.shape, first, (math.prod(merged),), len(merged)))


class ReLU(Module):
    def forward(self, x: Array) -> Array:
        return _ops.relu(x)


class GELU(Module):
    def __init__(self, approximate: Literal["none", "tanh"] = "none") -> None:
        self.approximate = approximate

    def forward(self, x: Array) -> Array:
        return _ops.gelu(x, approximate=self.approximate)


class SiLU(Module):
    def forward(self, x: Array) -> Array:
        return _ops.silu(x)


class Sigmoid(Module):
    def forward(self, x: Array) -> Array:
        return _ops.sigmoid(x)


class Tanh(Module):
    def forward(self, x: Array) -> Array:
        return tanh(x)

"""Layers for sequences [length, batch, features], or with `batch_first` [batch, length, ...]."""

from __future__ import annotations

import math

from .._array import Array, as_array
from .._errors import InvalidValueError
from .._functions import concat, stack
from .._ops import zeros
from .._session import session_of
from .._view_functions import swapaxes
from . import _functions, _ops
from ._layers import Linear, positive, uniform
from ._module import Module

__all__ = ["LSTM", "MultiheadAttention"]


class MultiheadAttention(Module):
    """Attention by several heads, between projections. It gives the output alone, no weights."""

    def __init__(
        self, embed_dim: int, num_heads: int, *, bias: bool = True, batch_first: bool = False
    ) -> None:
        if positive("embed_dim", embed_dim) % positive("num_heads", num_heads):
            raise InvalidValueError(
                f"embed_dim is {embed_dim}, which {num_heads} heads cannot share"
            )
        self.num_heads = num_heads
        self.batch_first = batch_first
        # Glorot's bound, for the three projections as one matrix.
        self.in_proj_weight = uniform((3 * embed_dim, embed_dim), math.sqrt(6 / (4 * embed_dim)))
        self.in_proj_bias = zeros(3 * embed_dim) if bias else None
        self.out_proj = Linear(embed_dim, embed_dim, bias=False)
        self.out_proj.bias = zeros(embed_dim) if bias else None

    def forward(
        self,
        query: Array,
        key: Array | None = None,
        value: Array | None = None,
        *,
        mask: Array | None = None,
        causal: bool = False,
    ) -> Array:
        """`key` defaults to `query`, and `value` to `key`.

        `mask` is as in `attention`, where True lets a query see a key, and broadcasts to
        [batch, heads, queries, keys].
        """
        key = query if key is None else key
        value = key if value is None else value
        batch = 0 if self.batch_first else 1
        for x in query, key, value:
            _require_sequences(self, x, self.in_proj_weight.shape[1])
            if x.shape[batch] not in (1, query.shape[batch]):
                raise InvalidValueError(
                    f"MultiheadAttention: the query {query.shape} and {x.shape} differ in their "
                    f"batch, which with batch_first={self.batch_first} is axis {batch}"
                )
        queries, keys, values = map(self._heads, self._project(query, key, value))
        mixed = _ops.attention(queries, keys, values, mask, causal=causal)
        order = (0, 2, 1, 3) if self.batch_first else (2, 0, 1, 3)
        output: Array = self.out_proj(mixed.transpose(order).reshape(query.shape))
        return output

    def _project(self, query: Array, key: Array, value: Array) -> list[Array]:
        weight, bias = self.in_proj_weight, self.in_proj_bias
        width = weight.shape[1]
        thirds = [slice(start, start + width) for start in (0, width, 2 * width)]
        if query is key is value:
            together = _ops.linear(query, weight, bias)
            return [together[..., third] for third in thirds]
        return [
            _ops.linear(x, weight[third], None if bias is None else bias[third])
            for x, third in zip((query, key, value), thirds, strict=True)
        ]

    def _heads(self, x: Array) -> Array:
        """As [batch, heads, length, features]."""
        split = x.reshape(*x.shape[:2], self.num_heads, x.shape[2] // self.num_heads)
        return split.transpose((0, 2, 1, 3) if self.batch_first else (1, 2, 0, 3))


class LSTM(Module):
    """Layers of long short-term memory, with `dropout` between them."""

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        bias: bool = True,
        batch_first: bool = False,
        dropout: float = 0.0,
        bidirectional: bool = False,
    ) -> None:
        self.hidden_size = positive("hidden_size", hidden_size)
        self.num_layers = positive("num_layers", num_layers)
        self.bias = bias
        self.batch_first = batch_first
        self.dropout = dropout
        self.bidirectional = bidirectional
        gates, width = 4 * hidden_size, positive("input_size", input_size)
        for layer in range(num_layers):
            shapes = {"weight_ih": (gates, width), "weight_hh": (gates, hidden_size)}
            biases = {"bias_ih": (gates,), "bias_hh": (gates,)} if bias else {}
            for suffix in self._suffixes(layer):
                for name, shape in {**shapes, **biases}.items():
                    setattr(self, name + suffix, uniform(shape, hidden_size**-0.5))
            width = hidden_size * len(self._suffixes(layer))

    def forward(
        self, x: Array, state: tuple[Array, Array] | None = None
    ) -> tuple[Array, tuple[Array, Array]]:
        """The last layer's outputs, and the final (h, c), each [layers * directions, batch, size].

        `state` is the first (h, c), by default zeros.
        """
        x = as_array(x, weight := vars(self)["weight_ih_l0"])
        _require_sequences(self, x, weight.shape[1])
        x = swapaxes(x, 0, 1) if self.batch_first else x
        starts = zip(*self._first_state(x, state), strict=True)
        ends = []
        for layer in range(self.num_layers):
            x = _functions.dropout(x, self.dropout, self.training and layer > 0)
            runs = [self._run(x, *next(starts), suffix) for suffix in self._suffixes(layer)]
            x = concat([run[0] for run in runs], axis=-1) if self.bidirectional else runs[0][0]
            ends += runs
        _, h, c = zip(*ends, strict=True)
        return swapaxes(x, 0, 1) if self.batch_first else x, (stack(h), stack(c))

    def _suffixes(self, layer: int) -> list[str]:
        """Of the names of its parameters, in each direction."""
        return [f"_l{layer}", f"_l{layer}_reverse"] if self.bidirectional else [f"_l{layer}"]

    def _first_state(self, x: Array, given: tuple[Array, Array] | None) -> tuple[Array, Array]:
        shape = (self.num_layers * len(self._suffixes(0)), x.shape[1], self.hidden_size)
        if given is None:
            nothing = zeros(shape, x.dtype, device=x.device, session=session_of(x._recorder))
            return nothing, nothing
        if (shapes := [part.shape for part in given]) != [shape, shape]:
            raise InvalidValueError(f"LSTM: state must be two arrays of {shape}, but got {shapes}")
        return given

    def _run(self, x: Array, h: Array, c: Array, suffix: str) -> tuple[Array, Array, Array]:
        def own(name: str) -> Array:
            parameter: Array = getattr(self, name + suffix)
            return parameter

        bias = own("bias_ih") + own("bias_hh") if self.bias else None
        reverse = suffix.endswith("reverse")
        return _ops.lstm(x, h, c, own("weight_ih"), own("weight_hh"), bias, reverse=reverse)


def _require_sequences(layer: LSTM | MultiheadAttention, x: Array, features: int) -> None:
    if x.ndim != 3 or x.shape[2] != features:
        axes = "batch, length" if layer.batch_first else "length, batch"
        raise InvalidValueError(
            f"{type(layer).__name__} needs [{axes}, {features} features], but got {x.shape}"
        )

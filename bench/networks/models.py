"""Each network, written once for every library."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

HEADS = 12
NORM_EPS = 1e-12
# Adam's, with every library's default betas and epsilon.
LEARNING_RATE, BETAS, ADAM_EPS = 1e-3, (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Ops:
    """One library's layers, with PyTorch's layouts."""

    # (x, weight, bias)
    linear: Callable[..., Any]
    # (x, weight, bias), with a 3x3 kernel and a padding of 1.
    conv: Callable[..., Any]
    layer_norm: Callable[..., Any]
    relu: Callable[[Any], Any]
    gelu: Callable[[Any], Any]
    # The largest of each 2x2.
    pool: Callable[[Any], Any]
    flatten: Callable[[Any], Any]
    # (indices, weight)
    embedding: Callable[..., Any]
    # (query, key, value, mask), where no mask means a causal one.
    attention: Callable[..., Any]
    # (logits, labels)
    cross_entropy: Callable[..., Any]


def mlp_loss(ops: Ops, weights: Sequence[Any], x: Any, labels: Any) -> Any:
    x = ops.relu(ops.linear(x, *weights[0:2]))
    x = ops.relu(ops.linear(x, *weights[2:4]))
    return ops.cross_entropy(ops.linear(x, *weights[4:6]), labels)


def convolutional_loss(ops: Ops, weights: Sequence[Any], x: Any, labels: Any) -> Any:
    """The digits example's network, without its dropout."""
    x = ops.relu(ops.conv(x, *weights[0:2]))
    x = ops.pool(ops.relu(ops.conv(x, *weights[2:4])))
    return ops.cross_entropy(ops.linear(ops.flatten(x), *weights[4:6]), labels)


def _encoder_layer(ops: Ops, weights: Sequence[Any], x: Any, mask: Any) -> Any:
    query, key, value = (
        ops.linear(x, *weights[at : at + 2]).reshape((*x.shape[:2], HEADS, -1)).swapaxes(1, 2)
        for at in (0, 2, 4)
    )
    mixed = ops.attention(query, key, value, mask).swapaxes(1, 2).reshape(x.shape)
    x = ops.layer_norm(x + ops.linear(mixed, *weights[6:8]), *weights[8:10])
    hidden = ops.gelu(ops.linear(x, *weights[10:12]))
    return ops.layer_norm(x + ops.linear(hidden, *weights[12:14]), *weights[14:16])


def sentence_embeddings(ops: Ops, weights: Sequence[Any], tokens: Any, is_text: Any) -> Any:
    """As in examples/semantic_search.py."""
    words, positions, kind = weights[0:3]
    x = ops.layer_norm(ops.embedding(tokens, words) + kind + positions, *weights[3:5])
    for at in range(5, len(weights), 16):
        x = _encoder_layer(ops, weights[at : at + 16], x, is_text[:, None, None, :])
    total = (x * is_text[..., None]).sum(1)
    return total / ((total * total).sum(1) ** 0.5)[:, None]


def causal_attention(ops: Ops, _: Sequence[Any], query: Any, key: Any, value: Any) -> Any:
    return ops.attention(query, key, value, None)


def convolution(ops: Ops, weights: Sequence[Any], x: Any) -> Any:
    return ops.conv(x, *weights)

"""Limits on gradients. Each function takes a tree of them."""

from collections.abc import Callable
from typing import Any, TypeVar

from .. import _ops, _tree
from .._array import Array
from .._dtypes import float32, float64
from .._errors import InvalidValueError
from .._functions import clip, stack, where
from ..nn._module import parameters_of
from ._checks import not_negative

__all__ = ["clip_by_norm", "clip_by_value", "global_norm"]

_Tree = TypeVar("_Tree")


def global_norm(grads: Any) -> Array:
    """The Euclidean norm of all the gradients together, in float64, where squares have room."""
    arrays = parameters_of(grads).values()
    if not arrays:
        raise InvalidValueError(f"this {type(grads).__name__} holds no floating tensord array")
    return _ops.sqrt(_ops.sum(stack([_ops.sum(_ops.square(x.astype(float64))) for x in arrays])))


def clip_by_norm(grads: _Tree, limit: float) -> _Tree:
    """The gradients, all scaled down alike if their global norm is above `limit`."""
    limit, norm = not_negative("limit", limit), global_norm(grads)
    scale = where(norm <= limit, 1.0, limit / norm)
    narrow = scale.astype(float32)
    return _map(lambda x: (x * (scale if x.dtype == float64 else narrow)).astype(x.dtype), grads)


def clip_by_value(grads: _Tree, limit: float) -> _Tree:
    """The gradients, with each element kept from -limit to limit."""
    limit = not_negative("limit", limit)
    return _map(lambda x: clip(x, -limit, limit), grads)


def _map(function: Callable[[Array], Array], grads: _Tree) -> _Tree:
    mapped = {id(x): function(x) for x in parameters_of(grads).values()}
    tree: _Tree = _tree.map_leaves(lambda leaf: mapped.get(id(leaf), leaf), grads)
    return tree

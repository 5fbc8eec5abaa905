"""Which candidates give which outputs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping

from .._array import Array, join
from .._attributes import as_bool
from .._dtypes import UNKNOWN, bool_, int32, tensor_type
from .._errors import InvalidTypeError, InvalidValueError
from . import _encoding, _selection
from ._batch import Batch, BatchLike
from ._candidates import Candidates
from ._layout import KINDS
from ._recording import Home, as_capacity
from ._signatures import Parameter

__all__ = ["score"]


def score(
    candidates: Candidates | Iterable[Callable[[Batch], BatchLike] | BatchLike],
    inputs: BatchLike,
    outputs: BatchLike,
    until_miss: bool = False,
    capacity: int | None = None,
) -> Array:
    """Booleans [candidates, pairs]: where a candidate makes the output of the input.

    A failed item, or one of another kind, matches nothing. With `until_miss`, a candidate misses
    every pair after its first miss, which spares `Candidates` most of their work. `capacity` bounds
    the cells of their steps' results. A list holds functions, which run as ordinary ops, or batches
    that were computed already.
    """
    home = Home.of("score", [inputs, outputs])
    until_miss = as_bool("score: until_miss", until_miss)
    takes = [candidates.kind] if isinstance(candidates, Candidates) else KINDS
    inputs = home.batch(Parameter("score", "inputs", takes), inputs)
    outputs = home.batch(Parameter("score", "outputs", KINDS), outputs)
    _check_covers("inputs", inputs, outputs)
    if isinstance(candidates, Candidates):
        result = tensor_type(bool_, (len(candidates), outputs._count), home.device)
        operands = candidates._on(home), inputs, outputs
        capacity = as_capacity("score", capacity)
        return home.record(
            "grid_score", operands, result, until_miss=until_miss, capacity=capacity
        )[0]

    if not isinstance(candidates, Iterable) or isinstance(candidates, (Batch, Mapping, str)):
        raise InvalidTypeError(
            f"score: candidates must be Candidates or a list, not {_encoding.shown(candidates)}"
        )
    if capacity is not None:
        raise InvalidValueError("score: capacity is for Candidates; in a list, each op has its own")
    results: list[Batch] = []
    for place, one in enumerate(candidates):
        given = one(inputs) if callable(one) else one
        results.append(home.batch(Parameter("score", f"candidate {place}", KINDS), given))
        _check_covers(f"candidate {place}", results[-1], outputs)
    Home.of("score", [outputs, *results])
    parts = []
    for some in _selection.groups_of(results) if results else [[]]:
        result = tensor_type(bool_, (len(some), outputs._count), home.device)
        parts += home.record("grid_match", [outputs, *some], result)
    matches = parts[0] if len(parts) == 1 else join("concat", parts, 0)
    if not until_miss:
        return matches
    counts = tensor_type(int32, matches._type.shape, home.device)
    (misses,) = home.record("cumulative_sum", [~matches], counts, axis=1, dtype=int32)
    return misses == 0


def _check_covers(name: str, x: Batch, outputs: Batch) -> None:
    if x._count not in (1, UNKNOWN, outputs._count) and outputs._count != UNKNOWN:
        raise InvalidValueError(
            f"score: {name} has {x._count} items, but there are {outputs._count} outputs"
        )

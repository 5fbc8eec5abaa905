"""Downloads any number of batches as one tensor."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .. import _host
from .._array import Array
from .._dtypes import UNKNOWN, int32, tensor_type
from .._errors import UNREADABLE, InvalidTypeError, TraceError
from .._lane import tracing
from . import _decoding, _encoding, _selection
from ._batch import Batch
from ._layout import ROOM_STEP
from ._recording import Home

__all__ = ["fetch"]

# Less comes as it lies, since that is quicker than finding what room it needs.
_COMPACT_BYTES = 1 << 15


def fetch(*batches: Batch) -> list[list[Any]]:
    """`to_json()` of each batch, in one download."""
    homes: dict[Home, dict[Hashable, list[int]]] = defaultdict(lambda: defaultdict(list))
    for place, x in enumerate(batches):
        if not isinstance(x, Batch):
            raise InvalidTypeError(f"fetch takes batches, but got {_encoding.shown(x)} at {place}")
        # Joining those of one room wastes none. Only known counts can be told apart afterwards.
        likeness = place if x._count == UNKNOWN else (x.kind, x._room)
        homes[Home(x._rows._recorder, x._rows._type.device)][likeness].append(place)
    if tracing.trace is not None:
        raise TraceError(UNREADABLE)

    results: list[list[Any]] = [[] for _ in batches]
    for home, groups in homes.items():
        parts = [_packed([batches[place] for place in places]) for places in groups.values()]
        for places, part, rows in zip(groups.values(), parts, _download(home, parts), strict=True):
            values, first = _decoding.values_of(part.kind, rows), 0
            for place in places:
                count = len(values) if len(places) == 1 else batches[place]._count
                results[place] = values[first : first + count]
                first += count
    return results


def _packed(batches: Sequence[Batch]) -> Batch:
    x = _selection.concat(*batches)
    is_small = 0 <= x._room <= ROOM_STEP or 0 <= x._rows._type.nbytes <= _COMPACT_BYTES
    return x if is_small else _selection.compact(x)


def _download(home: Home, parts: Sequence[Batch]) -> list[NDArray[np.int32]]:
    if len(parts) == 1:
        return [_host.download_bits(parts[0]._rows)]
    vector = tensor_type(int32, (UNKNOWN,), home.device)
    flat: list[Array] = [home.record("reshape", [x], vector, shape=(-1,))[0] for x in parts]
    while len(flat) > 1:
        flat = [
            home.record("concat", some, vector, axis=0)[0] for some in _selection.groups_of(flat)
        ]
    words = _host.download_bits(flat[0], measuring=[x._rows._stored for x in parts])
    pieces = np.split(words, np.cumsum([x._rows.size for x in parts[:-1]]))
    return [piece.reshape(x._rows.shape) for piece, x in zip(pieces, parts, strict=True)]

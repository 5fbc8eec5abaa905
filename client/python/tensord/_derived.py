"""Keeps what is computed from some arrays, until one of them is written or replaced."""

from __future__ import annotations

import operator
import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from ._array import Array
from ._lane import tracing
from ._trace import Memo

_T = TypeVar("_T")

# Apart from their owners, so that a tree has no more leaves, and a function captures nothing more.
_memos: weakref.WeakKeyDictionary[object, Memo] = weakref.WeakKeyDictionary()


def derived(owner: object, key: Hashable, sources: Sequence[Any], compute: Callable[[], _T]) -> _T:
    """What `compute` gives, which must depend on nothing but the key and the sources.

    A trace keeps its own results, so that its program follows the sources and a gradient reaches
    them. A loop or a gradient that captures them, and does not write them, computes before it.
    """
    if not {Array}.issuperset(map(type, sources)):  # What is on the host may change unseen.
        return compute()
    if (trace := tracing.trace) is None:
        memo = _memos.setdefault(owner, {})
    elif trace.assume_steady(sources):
        with trace.entered(trace.outer):
            return derived(owner, key, sources, compute)
    else:
        memo, key = trace.memo, (id(owner), key)
    # Handles, since holding a value would keep an update from overwriting it in place.
    marks = [*sources, *[x._stored.handle for x in sources]]
    # Any failure may have been this result's, and one for want of memory need not recur.
    marks += [x._recorder.scheduler.last_failed for x in sources[:1]]
    known = memo.get(key)
    if known is None or len(known[0]) != len(marks) or any(map(operator.is_not, known[0], marks)):
        known = memo[key] = marks, compute()
    result: _T = known[1]
    return result

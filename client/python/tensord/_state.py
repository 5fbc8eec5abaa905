"""The tree that a loop carries from one iteration to the next."""

from __future__ import annotations

import functools
from typing import Any

from . import _calls, _tree
from ._array import Array
from ._calls import NUMPY, Home
from ._dtypes import DType, Scalar
from ._errors import InvalidTypeError, InvalidValueError
from ._trace import Input, Trace


class TraceAgain(Exception):
    """The state has adapted to what the body does with it."""


class State:
    """Its arrays, NumPy arrays and numbers are carried. Any other leaf must stay as it is.

    An array that the body returns in its own place stays one array throughout, as it would
    untraced: the caller's, which takes the writes. Any other is a copy.
    """

    def __init__(self, tree: Any, home: Home) -> None:
        self.tree = tree
        self._home = home
        self._given = _tree.leaves(tree)
        flags = map(_calls.is_data, self._given, _tree.inside_nodes(tree))
        self.arrays = {place: self._array(place) for place, is_data in enumerate(flags) if is_data}
        self._widened: dict[int, DType] = {}
        self._shared: set[int] = set()  # The places of arrays that the body also reaches otherwise.

    def name(self, place: int) -> str:
        return _tree.describe("state", _calls.path_at(self.tree, place))

    def is_callers(self, place: int) -> bool:
        return self.arrays[place] is self._given[place]

    def enter(self, trace: Trace) -> dict[int, Input]:
        return {
            place: trace.shared(x) if place in self._shared else trace.separate(x)
            for place, x in self.arrays.items()
        }

    def with_arrays(self, arrays: dict[int, Array]) -> Any:
        return _tree.rebuild(self.tree, [arrays.get(at, x) for at, x in enumerate(self._given)])

    def leave(self, trace: Trace, inputs: dict[int, Input], tree: Any) -> dict[int, Array]:
        """The next arrays, from the body's result. It may raise TraceAgain."""
        try:
            leaves = _tree.leaves_like(self.tree, tree, "state")
        except (InvalidTypeError, InvalidValueError) as error:
            raise type(error)(f"{trace.name} must return a tree like the state: {error}") from None
        for place, (old, new) in enumerate(zip(self._given, leaves, strict=True)):
            if place not in inputs and new is not old and not _is_equal_setting(old, new):
                raise InvalidValueError(
                    f"{trace.name} changes {self.name(place)} from {old!r} to {_calls.shown(new)}, "
                    "which a loop cannot carry; make it an array"
                )
        following = {place: self._following(trace.name, place, leaves[place]) for place in inputs}
        has_widened = [self._widen(place, x) for place, x in following.items()]
        if any(has_widened) or self._share(trace, inputs, following):
            raise TraceAgain
        for place, x in following.items():
            self._check(trace.name, place, x)
        return following

    def _array(self, place: int, leaf: Any = None, dtype: DType | None = None) -> Array:
        leaf = self._given[place] if leaf is None else leaf
        if isinstance(leaf, Array):
            return leaf
        return self._home.array(leaf, functools.partial(self.name, place), dtype)

    def _following(self, body: str, place: int, leaf: Any) -> Array:
        old = self.arrays[place]._type
        if isinstance(leaf, Array):
            return leaf._base if leaf._value else Array(leaf._read())
        if isinstance(leaf, NUMPY):
            return self._array(place, leaf)
        if isinstance(leaf, Scalar):
            return self._array(place, leaf, self._home.recorder.promote([old, leaf]))
        raise InvalidTypeError(
            f"{body} turns {self.name(place)} from {old} into {_calls.shown(leaf)}, "
            "but a loop's state must stay as it is"
        )

    def _widen(self, place: int, following: Array) -> bool:
        """A Python number takes the dtype that it meets, so that a sum can start at 0."""
        number, old, new = self._given[place], self.arrays[place].dtype, following._type
        if type(number) not in _calls.NUMBERS or old is new.dtype or place in self._widened:
            return False
        if self._home.recorder.promote([new, number]) is not new.dtype:
            return False
        self._widened[place] = new.dtype
        return True

    def adapt(self) -> None:
        """Call after TraceAgain, outside the trace."""
        for place, dtype in self._widened.items():
            self.arrays[place] = self._array(place, dtype=dtype)

    def _share(self, trace: Trace, inputs: dict[int, Input], following: dict[int, Array]) -> bool:
        """Finds arrays that stay in place, and that another input is too, if either is written."""
        identify = trace.outer.identity if trace.outer else id
        groups: dict[int, list[Input]] = {}
        for one in trace.inputs:
            groups.setdefault(identify(one.source), []).append(one)
        found = set()
        for place, one in inputs.items():
            group = groups[identify(one.source)]
            stays = following[place] is one.stand_in and one.source._value is not None
            if stays and len(group) > 1 and any(other.is_written for other in group):
                found.add(place)
        is_new = not found <= self._shared
        self._shared |= found
        return is_new

    def _check(self, body: str, place: int, following: Array) -> None:
        old, new = self.arrays[place]._type, following._type
        if (old.dtype, old.shape, old.device) == (new.dtype, new.shape, new.device):
            return
        before, after = (
            f"{one} on {one.device}" if old.device != new.device else one for one in (old, new)
        )
        raise (InvalidValueError if old.dtype is new.dtype else InvalidTypeError)(
            f"{body} turns {self.name(place)} from {before} into {after}, "
            "but a loop's state must stay as it is"
        )


def _is_equal_setting(old: object, new: object) -> bool:
    return type(old) is type(new) and isinstance(old, (Scalar, str)) and old == new

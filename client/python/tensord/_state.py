"""The tree that a loop carries from one iteration to the next."""

from __future__ import annotations

import functools
from typing import Any

from . import _calls, _tree
from ._array import Array
from ._calls import NUMBERS, NUMPY, Data, Home
from ._dtypes import DType, TensorType
from ._errors import InvalidTypeError, InvalidValueError
from ._trace import Input, Trace

_RULE = "but a loop's state must stay as it is"


class TraceAgain(Exception):
    """The state has adapted to what the body does with it."""


class State(Data):
    """Its arrays are carried. Any other leaf must stay as it is.

    An array that the body returns in its own place stays one array throughout, as it would
    untraced: the caller's, which takes the writes. Any other is a copy.
    """

    def __init__(self, tree: Any, home: Home) -> None:
        super().__init__(tree, home, _calls.rooted("state"))
        self._home = home
        self._dtypes: dict[int, list[DType]] = {}  # That a Python number has been given in turn.
        self._shared: set[int] = set()  # The places of arrays that the body also reaches otherwise.

    def is_callers(self, place: int) -> bool:
        return self.arrays[place] is self.leaves[place]

    def enter(self, trace: Trace) -> dict[int, Input]:
        return {
            place: trace.shared(x) if place in self._shared else trace.separate(x)
            for place, x in self.arrays.items()
        }

    def leave(self, trace: Trace, inputs: dict[int, Input], tree: Any) -> dict[int, Array]:
        """The next arrays, from the body's result. It may raise TraceAgain."""
        try:
            leaves = _tree.leaves_like(self.tree, tree, "state")
        except (InvalidTypeError, InvalidValueError) as error:
            raise type(error)(f"{trace.name} must return a tree like the state: {error}") from None
        for place, (old, new) in enumerate(zip(self.leaves, leaves, strict=True)):
            if place not in inputs and new is not old and not _is_equal_setting(old, new):
                raise InvalidValueError(
                    f"{trace.name} changes {self.name(place)} from {old!r} to {_calls.shown(new)}, "
                    "which a loop cannot carry; make it an array"
                )
        following = {place: self._following(trace.name, place, leaves[place]) for place in inputs}
        are_retyped = [self._retype(place, x._type) for place, x in following.items()]
        if any(are_retyped) or self._share(trace, inputs, following):
            raise TraceAgain
        for place, x in following.items():
            self._check(trace.name, place, x)
        return following

    def adapt(self) -> None:
        """Call after TraceAgain, outside the trace."""
        for place, dtypes in self._dtypes.items():
            self.arrays[place] = self._array(place, self.leaves[place], dtypes[-1])

    def _array(self, place: int, leaf: Any, dtype: DType | None = None) -> Array:
        return self._home.array(leaf, functools.partial(self.name, place), dtype)

    def _following(self, body: str, place: int, leaf: Any) -> Array:
        old = self.arrays[place]._type
        if isinstance(leaf, Array):
            return leaf._base if leaf._value else Array(leaf._read())
        if isinstance(leaf, NUMPY):
            return self._array(place, leaf)
        if isinstance(leaf, NUMBERS):
            return self._array(place, leaf, self._home.recorder.promote([old, leaf]))
        raise InvalidTypeError(
            f"{body} turns {self.name(place)} from {old} into {_calls.shown(leaf)}, {_RULE}"
        )

    def _retype(self, place: int, new: TensorType) -> bool:
        """A Python number takes the dtype that it meets, so that a sum can start at 0."""
        number, tried = self.leaves[place], [self.arrays[place].dtype, *self._dtypes.get(place, ())]
        if type(number) not in NUMBERS or new.dtype in tried:
            return False
        if can_take := self._home.recorder.promote([new, number]) is new.dtype:
            self._dtypes.setdefault(place, []).append(new.dtype)
        return can_take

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
            f"{body} turns {self.name(place)} from {before} into {after}, {_RULE}"
        )


def _is_equal_setting(old: object, new: object) -> bool:
    return type(old) is type(new) and isinstance(old, (*NUMBERS, str)) and old == new

"""The tree that a loop carries from one iteration to the next."""

from __future__ import annotations

import functools
from collections import Counter
from typing import Any

from . import _calls, _carried, _tree
from ._array import Array, Carried
from ._calls import NUMBERS, NUMPY, Data, Home
from ._devices import can_meet
from ._dtypes import DType
from ._errors import InvalidTypeError, InvalidValueError
from ._trace import Input, Trace

_RULE = "but a loop's state must stay as it is"


class TraceAgain(Exception):
    """The loop has adapted to what its body does."""


class State(Data):
    """Its arrays are carried. Any other leaf must stay as it is.

    An array that the body returns in its own place stays one array throughout, as it would
    untraced: the caller's, which takes the writes. Any other is a copy. A Python number is a
    `Carried` while the body returns a number for it, and else takes the dtype of that array.
    """

    def __init__(self, tree: Any, home: Home) -> None:
        super().__init__(tree, home, _calls.rooted("state"))
        self._home = home
        # Of each Python number: the dtypes that it has had in turn, and whether as a number.
        self._forms: dict[int, list[tuple[DType, bool]]] = {
            place: [(_carried.widest(self.leaves[place]), True)]
            for place in self.arrays
            if _carried.is_number(self.leaves[place])
        }
        self.adapt()
        self._shared: set[int] = set()  # The places of arrays that the body also reaches otherwise.

    def is_callers(self, place: int) -> bool:
        return self.arrays[place] is self.leaves[place]

    def enter(self, trace: Trace) -> dict[int, Input]:
        return {
            place: trace.shared(x) if place in self._shared else trace.separate(x)
            for place, x in self.arrays.items()
        }

    def traced(self, inputs: dict[int, Input]) -> Any:
        """The tree that the body gets."""
        numbers = {at: Carried(inputs[at].parameter) for at in inputs if self._is_number(at)}
        return self.with_leaves(_calls.stand_ins(inputs) | numbers)

    def last(self, moved: dict[int, Array]) -> Any:
        """The tree that the loop gives. Only the numbers of a loop around it stay numbers."""
        arrays = self.arrays | moved
        for place in filter(self._is_number, self._forms):
            number = Carried(arrays[place]._stored)
            arrays[place] = number if type(self.leaves[place]) is Carried else _carried.cast(number)
        return self.with_leaves(arrays)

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
        are_retyped = [self._retype(place, leaves[place]) for place in self._forms]
        if any(are_retyped):
            raise TraceAgain
        following = {place: self._following(trace.name, place, leaves[place]) for place in inputs}
        if self._share(trace, inputs, following):
            raise TraceAgain
        for place, x in following.items():
            self._check(trace.name, place, x)
        return following

    def adapt(self) -> None:
        """Call after TraceAgain, outside the trace."""
        for place, forms in self._forms.items():
            self.arrays[place] = self._array(place, self.leaves[place], forms[-1][0])

    def _is_number(self, place: int) -> bool:
        return place in self._forms and self._forms[place][-1][1]

    def _array(self, place: int, leaf: Any, dtype: DType | None = None) -> Array:
        return self._home.array(leaf, functools.partial(self.name, place), dtype)

    def _following(self, body: str, place: int, leaf: Any) -> Array:
        old = self.arrays[place]._type
        if isinstance(leaf, (Carried, *NUMBERS)) and not isinstance(leaf, NUMPY):
            dtype = self._home.recorder.promote([old, _carried.literal(leaf)])
            return self._array(place, leaf, dtype)
        if isinstance(leaf, Array):
            return leaf._base if leaf._value else Array(leaf._read())
        if isinstance(leaf, NUMPY):
            return self._array(place, leaf)
        raise InvalidTypeError(
            f"{body} turns {self.name(place)} from {old} into {_calls.shown(leaf)}, {_RULE}"
        )

    def _retype(self, place: int, following: Any) -> bool:
        """A Python number takes the dtype that it meets, so that a sum can start at 0."""
        forms, number = self._forms[place], _carried.literal(self.leaves[place])
        if _carried.is_number(following) and self._is_number(place):
            form = _carried.widest(number, following), True
        elif isinstance(following, (Array, *NUMPY)) and type(following) is not Carried:
            met = self._array(place, following)._type
            form = self._home.recorder.promote([met, number]), False
        else:
            return False
        if is_new := form not in forms:
            forms.append(form)
        return is_new

    def _share(self, trace: Trace, inputs: dict[int, Input], following: dict[int, Array]) -> bool:
        """Finds arrays that stay in place and that another input is too, where the body could tell:
        either is written, or both are a model's tied weights.
        """
        held = Counter(id(x) for place, x in self.arrays.items() if self.are_settings[place])
        groups: dict[int, list[Input]] = {}
        for one in trace.inputs:
            groups.setdefault(trace.identity_outside(one.source), []).append(one)
        found = set()
        for place, one in inputs.items():
            group = groups[trace.identity_outside(one.source)]
            stays = following[place] is one.stand_in and one.source._value is not None
            is_written = len(group) > 1 and any(other.is_written for other in group)
            if stays and (is_written or held[id(one.source)] > 1):
                found.add(place)
        is_new = not found <= self._shared
        self._shared |= found
        return is_new

    def _check(self, body: str, place: int, following: Array) -> None:
        old, new = self.arrays[place]._type, following._type
        if (old.dtype, old.shape) == (new.dtype, new.shape) and can_meet(old.device, new.device):
            return
        before, after = (
            f"{one} on {one.device}" if old.device != new.device else one for one in (old, new)
        )
        raise (InvalidValueError if old.dtype is new.dtype else InvalidTypeError)(
            f"{body} turns {self.name(place)} from {before} into {after}, {_RULE}"
        )


def _is_equal_setting(old: object, new: object) -> bool:
    return type(old) is type(new) and isinstance(old, (*NUMBERS, str)) and old == new

"""The Python state that a traced function depends on, as it was at one time."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Hashable, Iterator, Sequence

from .._errors import TraceError
from .._trace import Trace
from . import fingerprints
from .reach import Fact as Fact
from .reach import Reach
from .reach import Roots as Roots


class Captures:
    """A program that was traced with these is right for any others with the same fingerprint and
    elements, if it is given their `arrays`. They do not keep their roots alive.
    """

    def __init__(self, roots: Roots) -> None:
        reach = Reach(roots)
        self.facts = reach.facts
        self.fingerprint: Hashable = frozenset([tuple(self.facts)])  # It remembers its hash.
        self.arrays = [x for _, x in reach.bases.values()]
        self.names = {key: name for key, (name, _) in reach.bases.items()}  # By identity.
        self.hold = reach.bindings.hold
        self.restore = reach.bindings.restore
        self._buffers = reach.buffers
        self._generators = reach.generators
        self._iterators = reach.iterators

    def elements(self) -> list[Fact]:
        """Of the NumPy arrays, as they are now. It takes time in proportion to their size."""
        return [(name, fingerprints.of_elements(one)) for name, one in self._buffers]

    def change(self, roots: Roots, elements: list[Fact]) -> str | None:
        """A place that differs now, where `elements` are those from before."""
        if self.hold():
            return difference(elements, self.elements())
        now = Captures(roots)
        old, new = ([(name, key) for key, name in one.names.items()] for one in (self, now))
        return difference([*self.facts, *elements, *old], [*now.facts, *now.elements(), *new])

    @contextlib.contextmanager
    def guarding(self, trace: Trace, roots: Roots) -> Iterator[None]:
        """Refuses the side effects that a program could not repeat."""
        if self._iterators:
            raise TraceError(
                f"{trace.name} may draw from the iterator `{self._iterators[0]}`, which a program "
                "cannot do again; pass the items as arguments, or scan over them"
            )
        states = [fingerprints.of_host_generator(one) for _, one in self._generators]
        try:
            yield
        except BaseException:
            self._undo_escapes(trace, roots)
            raise
        if name := self._undo_escapes(trace, roots):
            raise TraceError(
                f"{trace.name} binds `{name}` to a traced array, which a program cannot do again; "
                f"write in place, as in `{name}[...] = y` or `{name} -= y`, or return the array"
            )
        for (name, generator), state in zip(self._generators, states, strict=True):
            if fingerprints.of_host_generator(generator) != state:
                raise TraceError(
                    f"{trace.name} draws from `{name}` on the host, so that every run would get "
                    "the same numbers; use tensord.random, or draw outside"
                )

    def _undo_escapes(self, trace: Trace, roots: Roots) -> str | None:
        """Gives a place that the function may read, and has left one of the trace's arrays in."""
        if self.hold():
            return None
        escaped = [
            name
            for key, (name, x) in Reach(roots).bases.items()
            if key not in self.names and isinstance(x._lane, Trace) and x._lane.depth >= trace.depth
        ]
        if escaped:
            self.restore()
        return next(iter(escaped), None)


def difference(old: Sequence[Fact], new: Sequence[Fact]) -> str | None:
    """The first place whose fact is another."""
    for before, after in itertools.zip_longest(old, new):
        if hash(before) != hash(after) or before != after:
            return (before or after)[0]
    return None

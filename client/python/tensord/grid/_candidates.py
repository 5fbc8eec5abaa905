"""Tables of short programs, which the daemon runs without storing any result."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, overload

import numpy as np
from numpy.typing import NDArray

from .. import _host
from .._array import Array
from .._attributes import as_choice
from .._dtypes import int32
from .._errors import Error, InvalidTypeError, ResourceExhaustedError, TraceError
from .._lane import tracing
from . import _encoding, _selection
from ._batch import Batch
from ._layout import CODES, KINDS, Kind
from ._ops import SIGNATURES
from ._recording import Home, apply
from ._signatures import Parameter, Signature
from ._steps import EARLIER_STEP, MAX_STEPS, STEP_WORDS, Draft, Symbol, drafting

__all__ = ["Candidate", "Candidates"]

Function: TypeAlias = Callable[..., Batch]
Table: TypeAlias = NDArray[np.int32]  # [candidates, steps, STEP_WORDS], with zeros past the end.

MAX_TABLE_BYTES = 4 << 30
_STEP_BYTES = 4 * STEP_WORDS
_BY_CODE = {one.code: one for one in reversed(SIGNATURES)}  # Of two names, the first.


class _Programs(NamedTuple):
    table: Table
    results: NDArray[np.int8]  # The codes of their kinds.


class Candidate:
    """One program of a table: a function of a batch, which prints as its calls."""

    def __init__(self, steps: Sequence[Sequence[int]]) -> None:
        self._steps = tuple(tuple(step) for step in steps if step[0])

    def __eq__(self, other: object) -> bool:
        return self._steps == other._steps if isinstance(other, Candidate) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._steps)

    def __repr__(self) -> str:
        return f"<tensord.grid.Candidate: {self}>"

    def __call__(self, x: Batch, /) -> Batch:
        return self._run(x, apply)  # type: ignore[no-any-return]

    def __str__(self) -> str:
        """A result that is used twice gets a name, so the text grows only as the steps do."""
        read = [one[at + 1] for one in self._steps for at in (1, 4, 7) if one[at] == EARLIER_STEP]
        lines: list[str] = []
        registers = iter(range(1, len(self._steps) + 1))

        def spell(signature: Signature, *arguments: object) -> str:
            call = f"{signature.name}({', '.join(map(str, arguments))})"
            if read.count(register := next(registers)) < 2:
                return call
            lines.append(f"x{register} = {call}")
            return f"x{register}"

        last = self._run("x", spell, repr)
        return "; ".join([*lines, last])

    def _run(self, x: Any, call: Callable[..., Any], literal: Any = lambda one: one) -> Any:
        registers = [x]

        def argument(parameter: Parameter, code: int, first: int, second: int) -> Any:
            if code == EARLIER_STEP:
                return registers[first]
            if code == CODES["vec"]:
                return literal((first, second))
            return literal(parameter.choices[first] if parameter.choices else first)

        for code, *words in self._steps:
            signature = _BY_CODE[code]
            operands = zip(
                signature.parameters, words[0::3], words[1::3], words[2::3], strict=False
            )
            registers.append(call(signature, *[argument(*one) for one in operands]))
        return registers[-1]


class Candidates:
    """Programs for `score`, each a function of one batch of this kind. It never changes.

    Each function is called once, on a symbol, and may use the ops that work item by item, on that
    and on plain numbers. The table goes to a device at its first use there, and stays.
    """

    def __init__(self, functions: Iterable[Function] = (), /, kind: Kind = "grid") -> None:
        as_choice(KINDS, "Candidates: kind", kind)
        self._kind = kind
        self._table, self._results = _traced(enumerate(_checked(functions)), kind)
        self._resident: dict[Home, Array] = {}

    @classmethod
    def product(cls, *steps: Iterable[Function], kind: Kind = "grid") -> Candidates:
        """The chains of a function from each list whose kinds fit. The last varies fastest."""
        return functools.reduce(cls.then, steps, cls([lambda x: x], kind))

    @property
    def kind(self) -> Kind:
        """Of their input."""
        return self._kind

    def then(self, functions: Iterable[Function], /, *, with_input: bool = False) -> Candidates:
        """Each candidate, followed in turn by each function that takes the kind of its result.

        A function is called once for each such kind, not for each candidate. One that takes no kind
        at all is an error. With `with_input` it is called as `f(result, input)`.
        """
        functions = list(_checked(functions))
        more = [self._kind] if with_input else []
        tails: dict[int, _Programs] = {}
        unfit: dict[int, Error] | None = None
        present = np.unique(self._results).tolist()
        for code in *present, *sorted(set(CODES.values()).difference(present)):
            places = range(len(functions)) if code in present or unfit is None else unfit
            refusals: dict[int, Error] = {}
            tail = _traced(((at, functions[at]) for at in places), KINDS[code - 1], more, refusals)
            unfit = refusals if unfit is None else {at: unfit[at] for at in unfit if at in refusals}
            if code in present and len(tail.table):
                tails[code] = tail
        if unfit:
            raise next(iter(unfit.values()))
        return self._like(*_chained(_Programs(self._table, self._results), tails))

    def giving(self, kind: Kind, /) -> Candidates:
        """Those whose result is of this kind."""
        as_choice(KINDS, "giving: kind", kind)
        return self[np.flatnonzero(self._results == CODES[kind])]

    def __len__(self) -> int:
        return len(self._table)

    @overload
    def __getitem__(self, key: int | np.integer[Any]) -> Candidate: ...
    @overload
    def __getitem__(self, key: slice | Sequence[int] | NDArray[Any] | Array) -> Candidates: ...
    def __getitem__(self, key: Any) -> Candidate | Candidates:
        """One candidate, or those at a slice, several positions or a mask."""
        if isinstance(key, Array):
            key = np.asarray(key)[()]
        positions = _selection.positions_of(key, len(self))
        if _encoding.is_int(key):
            return Candidate(self._table[positions[0]].tolist())
        return self._like(self._table[positions], self._results[positions])

    def __iter__(self) -> Iterator[Candidate]:
        return (self[place] for place in range(len(self)))

    def __add__(self, other: Candidates) -> Candidates:
        if not isinstance(other, Candidates):
            return NotImplemented
        if other.kind != self.kind:
            raise InvalidTypeError(f"these candidates take {self.kind}, and those {other.kind}")
        table = _empty_table(
            len(self) + len(other), max(self._table.shape[1], other._table.shape[1])
        )
        table[: len(self), : self._table.shape[1]] = self._table
        table[len(self) :, : other._table.shape[1]] = other._table
        return self._like(table, np.concatenate([self._results, other._results]))

    def __reduce__(self) -> tuple[Any, ...]:
        """For other processes, which upload it anew."""
        return Candidates, ((), self._kind), {"_table": self._table, "_results": self._results}

    def __repr__(self) -> str:
        return f"<tensord.grid.Candidates: {len(self)} of up to {self._table.shape[1]} steps>"

    def _like(self, table: Table, results: NDArray[np.int8]) -> Candidates:
        made = Candidates((), self._kind)
        made._table, made._results = table, results
        return made

    def _on(self, home: Home) -> Array:
        upload = functools.partial(
            _host.upload_bits, home.recorder, self._table, int32, home.device
        )
        if tracing.trace is not None:  # The program keeps it, as a constant.
            return Array(upload())
        if (table := self._resident.get(home)) is None:
            live = {at: x for at, x in self._resident.items() if not at.recorder.connection.lost}
            self._resident = live | {home: (table := Array(upload()))}
        return table


def _checked(functions: Iterable[Function]) -> Iterable[Function]:
    if not isinstance(functions, Iterable):
        raise InvalidTypeError(f"expected a list of functions, not {_encoding.shown(functions)}")
    return functions


def _empty_table(count: int, steps: int) -> Table:
    if steps > MAX_STEPS:
        raise ResourceExhaustedError(f"a candidate has {steps} steps; the limit is {MAX_STEPS}")
    if count * steps * _STEP_BYTES > MAX_TABLE_BYTES:
        raise ResourceExhaustedError(
            f"{count} candidates of {steps} steps need more than {MAX_TABLE_BYTES >> 30} GiB; "
            "extend and score a slice of them at a time"
        )
    return np.zeros((count, steps, STEP_WORDS), "<i4")


def _traced(
    functions: Iterable[tuple[int, Function]],
    kind: Kind,
    more: Sequence[Kind] = (),
    refusals: dict[int, Error] | None = None,
) -> _Programs:
    """A second argument has the register -1. `refusals` takes those that want another kind."""
    programs: list[bytes] = []
    results: list[int] = []
    outer, draft = drafting.draft, Draft()
    try:
        drafting.draft = draft
        for place, function in functions:
            steps = draft.steps = {}
            try:
                if not callable(function):
                    raise TraceError(f"is {_encoding.shown(function)}, not a function")
                x = Symbol(kind, 0, steps)
                result = function(x, Symbol(more[0], -1, steps)) if more else function(x)
                if type(result) is not Symbol or result.steps is not steps or result.register < 0:
                    raise TraceError(
                        f"must return its input or a step's result, not {_encoding.shown(result)}"
                    )
            except Error as error:
                named = type(error)(f"candidate {place}: {error}")
                if refusals is None or not isinstance(error, InvalidTypeError):
                    raise named.with_traceback(error.__traceback__) from None
                refusals[place] = named
            else:
                programs.append(b"".join(steps)[: result.register * _STEP_BYTES])
                results.append(CODES[result._kind])
    finally:
        drafting.draft = outer
    lengths = np.fromiter(map(len, programs), np.int64, len(programs)) // _STEP_BYTES
    table = _empty_table(len(programs), int(lengths.max(initial=0)))
    words = np.frombuffer(b"".join(programs), "<i4").reshape(-1, STEP_WORDS)
    table[np.arange(table.shape[1]) < lengths[:, None]] = words
    return _Programs(table, np.array(results, np.int8))


def _chained(heads: _Programs, tails: Mapping[int, _Programs]) -> _Programs:
    """Each head before each of the tails for its result's kind."""
    lengths = np.count_nonzero(heads.table[:, :, 0], axis=1)
    counts = np.zeros(len(lengths), np.int64)
    longest = 0
    for code, tail in tails.items():
        counts[heads.results == code] = len(tail.table)
        longest = max(longest, int(lengths[heads.results == code].max()) + tail.table.shape[1])
    table = _empty_table(int(counts.sum()), longest)
    results = np.empty(len(table), np.int8)
    starts = np.cumsum(counts) - counts
    for code, tail in tails.items():
        for length in np.unique(lengths[heads.results == code]).tolist():
            (chosen,) = np.nonzero((heads.results == code) & (lengths == length))
            rows = starts[chosen, None] + np.arange(len(tail.table))
            table[rows, :length] = heads.table[chosen, None, :length]
            table[rows, length : length + tail.table.shape[1]] = _moved(tail.table, length)
            results[rows] = tail.results
    return _Programs(table, results)


def _moved(table: Table, length: int) -> Table:
    """As it reads after so many other steps, whose result is its input."""
    moved = table.copy()
    registers, reads = moved[:, :, 2::3], moved[:, :, 1::3] == EARLIER_STEP
    registers[reads] = np.where(registers[reads] < 0, 0, registers[reads] + length)
    return moved

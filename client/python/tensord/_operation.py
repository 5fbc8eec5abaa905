"""The ops that run programs."""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Iterable, Mapping, Sequence

from . import _wire
from ._array import Array
from ._devices import AUTO
from ._dtypes import TensorType
from ._errors import TWO_SESSIONS, InvalidValueError, ResourceExhaustedError, TraceError
from ._lane import Lane, Value, tracing
from ._loop_progress import Course
from ._programs import Program
from ._trace import Input, Trace


class Operation:
    """One such op, with all but its operands and its seed. It holds no array.

    Its first `written` results are the next values of as many first operands. It runs on the device
    of the first operand, where those results must be too.
    """

    def __init__(
        self,
        name: str,
        trace: Trace,
        programs: Mapping[str, Program],
        attributes: Mapping[str, _wire.Attribute | None],
        inputs: Sequence[Input],
        result_types: Sequence[TensorType],
        written: int = 0,
        course: Course | None = None,
    ) -> None:
        self.recorder = recorder = trace.recorder
        self.programs = tuple(programs.values())
        self.written = written
        self._result_types = result_types
        self._draws = tuple(trace.draws)
        self._courses = (course,) if course else tuple(trace.courses)
        most = recorder.connection.opened.limits.max_operands_per_op
        if max(len(inputs), len(result_types)) > most:
            raise ResourceExhaustedError(
                f"{trace.name}: uses {len(inputs)} arrays from outside and gives "
                f"{len(result_types)}; the limit on each is {most}, so stack some"
            )
        encoded = [_wire.program_attribute(key, one.handle) for key, one in programs.items()]
        encoded += [_wire.attribute(key, one) for key, one in attributes.items() if one is not None]
        self._home = home = inputs[0].device if inputs else recorder.devices.default
        # Last first. The op replaces a copy of each, which is then written back.
        self._abroad = [at for at in reversed(range(written)) if inputs[at].device != home]
        fixed = b"".join(encoded) + _wire.placement(home)
        template = functools.partial(
            _wire.op_template,
            name,
            (_wire.HANDLE,) * len(inputs),
            fixed,
            len(result_types),
            written,
        )
        self._template = functools.cache(lambda tag: template([("seed", tag)] if tag else ()))

    def record(self, sources: Sequence[Array]) -> list[Array]:
        """Records it, and makes its writes. Gives the other results."""
        if not self._result_types:
            return []
        recorder, trace, written = self.recorder, tracing.trace, self.written
        recorder.make_room()
        lane = recorder.current.lane
        with recorder.scheduler.lock:
            values = [(trace is None and x._value) or x._read() for x in sources]
            is_one_lane = all(one is lane for one in {value.lane for value in values})
            if not is_one_lane and any(value.lane.recorder is not recorder for value in values):
                raise InvalidValueError(TWO_SESSIONS)
            for at in self._abroad:
                values[at] = recorder.moved(values[at], self._home)
            results = [Value(lane, type) for type in self._result_types]
            tag, *seed = self._seed()
            encoded = self._template(tag) % (
                *[one.handle for one in values],
                *seed,
                *[one.handle for one in results],
            )
            self._append(lane, encoded, () if is_one_lane else values, results)
            pairs = list(zip(sources[:written], results, strict=False))
            unassigned = [pairs.pop(at) for at in self._abroad] + _assign(pairs)
            del values  # Released in this batch, the old values may be overwritten.
        for target, result in unassigned:
            target[...] = Array(result)
        return list(map(Array, results[written:]))

    def record_once(self, sources: Sequence[Array]) -> list[Array]:
        """`record`, for a function that will be traced again at its next call."""
        if tracing.trace is None:
            for program in self.programs:
                self.recorder.programs.keep_awhile(program)
        return self.record(sources)

    def _seed(self) -> tuple[bytes, ...]:
        """Its tag and its bytes, or no tag where the program around this op is to give one."""
        keys = [seeds.next() for seeds in self._draws]
        known = [key for key in keys if key is not None]
        if not keys or len(known) < len(keys):
            return (b"",)
        return _wire.literal(functools.reduce(operator.xor, known))

    def _append(
        self, lane: Lane, encoded: bytes, borrowed: Sequence[Value], results: Sequence[Value]
    ) -> None:
        if (trace := tracing.trace) is not None:
            trace.callees |= dict.fromkeys(self.programs)
        else:
            borrowed = (*borrowed, *self.programs)
            lane.room -= len(results) // 2  # The room allows for two handles an op.
        if self._courses:
            (trace or lane).add_loops(encoded, self._courses)
        self.recorder.scheduler.append(lane, encoded, borrowed, results)


def _assign(pairs: Sequence[tuple[Array, Value]]) -> list[tuple[Array, Value]]:
    """Rebinds the bases in one step, which Ctrl-C cannot cut in two. Gives the views."""
    bases = [pair for pair in pairs if pair[0]._value]
    if tracing.trace is not None:
        bases = [(x._base, result) for x, result in bases]
    if bases:
        collections.deque(map(vars(Array)["_value"].__set__, *zip(*bases, strict=True)), 0)
    return [pair for pair in pairs if not pair[0]._value] if len(bases) < len(pairs) else []


def check_writes(
    function: str, sources: Sequence[Array], written: Iterable[int], name: Callable[[Array], str]
) -> None:
    """Refuses writes that would not act as they do untraced."""
    bases = [id(x._base) for x in sources]
    counts = collections.Counter(bases)
    for place in written:
        x = sources[place]
        if x._value is None and x._link.view.read_only:
            raise InvalidValueError(f"{function} writes to {name(x)}, a read-only view")
        if counts[bases[place]] > 1:
            other = next(
                at for at, base in enumerate(bases) if base == bases[place] and at != place
            )
            raise TraceError(
                f"{function} writes to {name(x)}, which shares its elements with "
                f"{'another of its inputs' if sources[other] is x else name(sources[other])}; "
                "pass a copy, or pass the whole array once and index it inside"
            )


def check_one_device(function: str, inputs: Sequence[Input], name: Callable[[Array], str]) -> None:
    pinned = [one for one in inputs if one.device != AUTO]
    for one in pinned[1:]:
        if one.device != pinned[0].device:
            first, second = (f"{name(x.source)} on {x.device}" for x in (pinned[0], one))
            raise InvalidValueError(
                f"{function} has {first} and {second}, but all that a program writes, carries or "
                "differentiates must be on one device"
            )

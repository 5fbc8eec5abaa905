"""Random programs over the table's ops, and a way to run one as a client might."""

import random
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np
from daemon.wire import pb

from .draw import Draw
from .numerics import DTYPES, INT64, Near, is_tensor, sample
from .table import TABLE, Call

MOST_ELEMENTS = 70_000
UPDATES = ["slice_update", "put"]
VIEWS = ["slice", "transpose", "reshape", "broadcast_to"]
# Most of a real program is arithmetic, and the planner's hard cases are views and updates.
COMMON = [*UPDATES, *VIEWS, "add", "subtract", "multiply", "sum", "max", "take", "concat"]
# Few ops at a time meet each other more often. None stands for all.
THEMES = [
    None,
    None,
    [*UPDATES, *UPDATES, *VIEWS, "take", "add", "negative", "astype", "concat", "zeros", "arange"],
    ["sum", "max", "argmin", "var", "softmax", "subtract", "where", "reshape", "transpose", "take"],
]


@dataclass
class Step:
    """An input, if it has no call. Its results are the model's arrays, known by identity."""

    results: list
    call: Call | None = None
    replace: bool = False

    def reads(self):
        return [id(x) for x in self.call.operands if is_tensor(x)] if self.call else []

    def defines(self):
        return [id(x) for x in self.results]


class Generator(Draw):
    """Draws operands from earlier results where it can, so that the program is a graph."""

    call = Call

    def __init__(self, seed, dtypes=DTYPES, special=0.02, stray=0.0, accept=None):
        super().__init__(seed, dtypes, special)
        self.stray = stray  # The share of index tensors that hold an index out of range.
        self.accept = accept or (lambda result: True)
        self.steps, self.values, self.strays = [], [], {}

    def new_input(self, x):
        self.steps.append(Step([x]))
        self.values.append(x)
        return x

    def recent(self, values):
        back = int(self.expovariate(self.choice([1, 1, 0.1])))
        return values[-1 - back % len(values)]

    def tensor(self, dtype, shape):
        fitting = [x for x in self.values if x.shape == shape and x.dtype == dtype]
        if fitting and self.chance(0.85):
            return self.recent(fitting)
        x = super().tensor(dtype, shape)
        return self.new_input(x) if x.size <= MOST_ELEMENTS else x  # Which `add` turns down.

    def partner(self, x, shape=None):
        shape = x.shape if shape is None else tuple(shape)
        fitting = [y for y in self.values if _broadcasts(y.shape, shape)]
        if fitting and self.chance(0.6):
            return self.recent(fitting)
        return super().partner(x, shape)

    def slice_update(self, x):
        """Often writes part of a tensor over another part of it."""
        starts, attributes = self.region(x)
        if self.chance(0.6):
            return [x, self.assigned(x, attributes["sizes"]), *starts], attributes
        sides = zip(x.shape, attributes["sizes"], strict=True)
        origin = [self.randint(0, side - size) for side, size in sides]
        source = ([x, *starts], attributes) if self.chance(0.4) else None
        value = self.add("slice", *(source or ([x, *origin], {"sizes": attributes["sizes"]})))
        if value is not None and self.chance(0.5):
            value = self.add("add", [value, value], {})
        return [x, 1 if value is None else value, *starts], attributes

    def index(self, side):
        small = [x for x in self.values if x.dtype == INT64 and x.size <= 64]
        if small and side and self.chance(0.4):
            return self.add("remainder", [self.recent(small), side], {})
        indices = super().index(side)
        if not is_tensor(indices):
            return indices
        if indices.size and self.chance(self.stray):
            valid, indices = indices, indices.astype(INT64)
            indices.flat[self.randrange(indices.size)] = self.choice([side, -side - 1, 2**63 - 1])
            self.strays[id(indices)] = valid
        self.steps.append(Step([indices]))
        return indices

    def add(self, name, operands, attributes):
        """Appends the call unless it is invalid or too large, and returns its first result."""
        if any(np.size(x) > MOST_ELEMENTS for x in operands):
            return None
        # The model goes on as if every index were in range: the rest needs only shapes from it.
        valid = [self.strays.get(id(x), x) for x in operands]
        expected = self.call(name, valid, attributes).expect()
        if isinstance(expected, Exception):
            return None
        results = [np.array(x.rounded() if isinstance(x, Near) else x) for x in expected]
        if results[0].size > MOST_ELEMENTS or results[0].ndim > 5 or not self.accept(results[0]):
            return None
        replace = name in [*UPDATES, "scatter", "masked_update"] and self.chance(0.5)
        self.steps.append(Step(results, self.call(name, operands, attributes), replace))
        self.values += results
        return results[0]

    def generate(self, length, shape, names=None):
        names = names or [*TABLE, *COMMON * 4]
        self.new_input(sample(self.numbers, self.choice(self.dtypes), shape, self.special))
        for _ in range(length):
            calls = [step.call for step in self.steps if step.call]
            if calls and self.chance(0.06):
                self.add(*self.recent(calls))  # The planner may share the two.
                continue
            x = self.recent(self.values)
            if x.size < 2 and self.chance(0.8):
                x = self.tensor(self.choice(self.dtypes), shape)
            name = self.choice(names)
            draw = self.call.table[name].draw
            self.add(name, *getattr(type(self), draw.__name__, draw)(self, x))
        return self.steps


def _broadcasts(shape, target):
    sides = zip(shape[::-1], target[::-1], strict=False)
    return len(shape) <= len(target) and all(side in (1, other) for side, other in sides)


def listing(steps):
    """The program as text, to go with a failure."""
    names = {key: f"v{i}" for i, key in enumerate(key for s in steps for key in s.defines())}
    lines = []
    for step in steps:
        x = step.results[0]
        source = "input"
        if step.call:
            operands = [names[id(x)] if is_tensor(x) else x for x in step.call.operands]
            source = f"{Call(step.call.name, operands, step.call.attributes)}"
        defined = ", ".join(names[key] for key in step.defines())
        lines.append(f"{defined}: {x.dtype}{list(x.shape)} = {source}{' replace' * step.replace}")
    return "\n".join(lines), names


@dataclass
class Part:
    """One batch of a program."""

    steps: list
    fetch: list
    release: list


def in_one_batch(steps):
    """Every value is kept."""
    return [Part(steps, [], [])]


def in_batches(steps, seed):
    """Cuts at random. A value is mostly released by its last reader's batch, but may linger."""
    rng = random.Random(seed)
    cuts = sorted({0, len(steps), *(rng.randrange(len(steps)) for _ in range(rng.randint(0, 4)))})
    parts = [Part(steps[a:b], [], []) for a, b in pairwise(cuts)]
    read = {key for step in steps for key in step.reads()}
    last_use = {
        key: number
        for number, part in enumerate(parts)
        for step in part.steps
        for key in step.defines() + step.reads()
    }
    lingering = rng.choice([0, 0.05, 0.3])
    for key, number in last_use.items():
        if rng.random() < (lingering if key in read else 0.5):
            number = rng.randint(number, len(parts) + 1)
        if number < len(parts):
            parts[number].release.append(key)
            if rng.random() < (lingering if key in read else 0.8):
                parts[number].fetch.append(key)
    return parts


@dataclass
class Outcome:
    # Arrays or Errors, by the identity of the model's array.
    values: dict = field(default_factory=dict)
    # The Error of each failed op, by the identity of its first result.
    failures: dict = field(default_factory=dict)


def run(client, parts, unoptimized=False):
    """Runs the batches in a new session, and at the end downloads all that is still live."""
    outcome, handles = Outcome(), {}
    with client.open() as session:
        for part in parts:
            for step in part.steps:
                if step.call:
                    operands = [handles[id(x)] if is_tensor(x) else x for x in step.call.operands]
                    results = step.call.record(session, operands, replace=step.replace)
                else:
                    results = [session.input(step.results[0])]
                handles.update(zip(step.defines(), results, strict=True))
            result = session.run(
                keep=handles.values(),
                fetch=[handles[key] for key in part.fetch],
                release=[handles.pop(key) for key in part.release],
                unoptimized=unoptimized,
            )
            ops = [step for step in part.steps if step.call]
            for failure in result.failures:
                assert failure.update_lost == any(ops[op].replace for op in failure.ops)
                outcome.failures.update({ops[op].defines()[0]: failure.error for op in failure.ops})
            for key, output in zip(part.fetch, result.outputs, strict=True):
                if not output.HasField("type"):
                    outcome.values[key] = session.read(output)
        outcome.values.update(zip(handles, session.outcomes([*handles.values()]), strict=True))
        session.execute(pb.Batch(release=handles.values()))
        stats = session.stats()
        assert (stats["live_bytes"], stats["live_handles"]) == (0, 0)
    return outcome


def observed(parts):
    """The same batches, fetching every value. Unlike keeping, fetching changes no layout."""
    return [
        Part(part.steps, [key for step in part.steps for key in step.defines()], part.release)
        for part in parts
    ]


def needed(parts, failed):
    """The values that a batch cannot drop: it keeps or fetches them, or one computed from them.

    An op that reads what `failed` in an earlier batch computes nothing, and so needs nothing.
    """
    result = set()
    for part in parts:
        defined = {key for step in part.steps for key in step.defines()}
        doomed, reads = failed - defined, {}
        for step in part.steps:
            reads[id(step)] = step.reads()
            if doomed & {*step.reads()}:
                reads[id(step)] = step.reads()[: step.replace]
                doomed |= failed & {*step.defines()}
        wanted = defined - {*part.release} | {*part.fetch}
        for step in reversed(part.steps):
            if wanted & {*step.defines()}:
                wanted.update(reads[id(step)])
                result.update(step.defines())
    return result

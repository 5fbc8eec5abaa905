"""Seeded batches of nonsense, near enough to sense that many get past the first checks."""

import math
import random

import grpc
import numpy as np
import pytest

from .helpers import assert_works
from .wire import DTYPE_OF_CODE, Code, Handle, ProgramHandle, code_of, make_op, pb, wait_until

EXTREMES = [-(2**63), -(2**63) + 1, -(2**31) - 1, -33, 32, 255, 2**48, 2**48 + 1, 2**62, 2**63 - 1]
FLOATS = [0.0, -0.0, 0.5, -1.0, 3.0, 1e-320, 1e308, -1e308, 2.0**63, math.inf, -math.inf, math.nan]
# The most elements that an op may be asked to visit: no memory limit stops a sum of 2^48 ones.
MOST_ELEMENTS = 100_000
CLIENT_FAULTS = {
    Code.INVALID_ARGUMENT,
    Code.OUT_OF_RANGE,
    Code.NOT_FOUND,
    Code.ALREADY_EXISTS,
    Code.RESOURCE_EXHAUSTED,
}


def guessed(described):
    """With a guess for each side that depends on data."""
    return pb.TensorType(dtype=described.dtype, shape=map(abs, described.shape))


class Garbage(random.Random):
    def __init__(self, seed, client):
        super().__init__(seed)
        self.client = client
        self.catalog = client.ListOps(pb.ListOpsRequest()).ops
        self.types = {}  # Of the handles that are likely to be live.
        self.last_handle = 0

    def rarely(self):
        return self.random() < 0.03

    def integer(self):
        return self.choice(EXTREMES if self.random() < 0.12 else [0, 0, 0, 1, 1, 1, 2, 3, -1, -2])

    def literal(self):
        return self.choice(
            [
                {"bool_value": self.random() < 0.5},
                {"int_value": self.integer()},
                {"int_value": self.integer()},
                {"uint_value": self.choice([0, 2, 2**63, 2**64 - 1])},
                {"float_value": self.choice(FLOATS)},
                {"complex_value": {"real": self.choice(FLOATS), "imag": self.choice(FLOATS)}},
            ]
        )

    def handle(self):
        if self.rarely() or not self.types:
            return self.choice([0, self.last_handle + 1, 2**64 - 1])
        return self.choice([*self.types][-25:])

    def new_handle(self):
        self.last_handle += 1
        return self.handle() if self.random() < 0.001 else self.last_handle

    def dtype(self):
        return self.choice([0, 16, -1] if self.rarely() else [*DTYPE_OF_CODE])

    def attribute(self, spec, rank):
        kind = self.randint(0, pb.ATTRIBUTE_KIND_CHOICE) if self.rarely() else spec.kind
        count = self.choice([0, 1, 2, rank, rank, rank, rank, 33 if self.rarely() else 3])
        return {
            pb.ATTRIBUTE_KIND_UNSPECIFIED: {},
            pb.ATTRIBUTE_KIND_BOOL: {"bool_value": self.random() < 0.5},
            pb.ATTRIBUTE_KIND_INT: {"int_value": self.integer()},
            pb.ATTRIBUTE_KIND_INTS: {"ints": {"values": [self.integer() for _ in range(count)]}},
            pb.ATTRIBUTE_KIND_DTYPE: {"dtype": self.dtype()},
            pb.ATTRIBUTE_KIND_CHOICE: {"choice": self.choice([*spec.choices, "{}\n"])},
        }.get(kind, self.literal())

    def input(self):
        shape = [self.choice([0, 1, 1, 2, 3, 3, 3]) for _ in range(self.randint(0, 3))]
        dtype, handle = self.dtype(), self.new_handle()
        size = math.prod(shape) * DTYPE_OF_CODE.get(dtype, np.dtype("i1")).itemsize + self.rarely()
        data = self.choice([self.randbytes(size), bytes(size)])
        self.types[handle] = pb.TensorType(dtype=dtype, shape=shape)
        return pb.Input(handle=handle, tensor={"dtype": dtype, "shape": shape, "data": data})

    def op(self):
        info, first = self.choice(self.catalog), self.handle()
        rank = len(self.types[first].shape) if first in self.types else 1
        op = pb.Op(name=self.randbytes(4).hex() if self.rarely() else info.name)
        op.replace = self.choice([1, 1, 1, 2, 3]) * (self.random() < (0.5 if info.update else 0.01))
        for spec in info.operands:
            if spec.optional and self.random() < 0.5:
                break
            for _ in range(self.randint(0, 3) if self.rarely() else rank if spec.variadic else 1):
                if spec.kind == pb.OPERAND_KIND_POSITION and not self.rarely():
                    op.operands.add(int_value=self.integer())
                elif self.random() < 0.2:
                    op.operands.add(**self.literal())
                else:
                    op.operands.add(handle=self.handle() if op.operands else first)
        for spec in self.choice(self.catalog).attributes if self.rarely() else info.attributes:
            if not self.rarely() and (spec.required or self.random() < 0.5):
                op.attributes[spec.name].MergeFrom(pb.Attribute(**self.attribute(spec, rank)))
        count = self.randint(0, 3) if self.rarely() else info.result_count or rank
        op.results.extend(self.new_handle() for _ in range(count))
        return op

    def affordable_op(self):
        """Also asks Infer, and notes the types that it promises."""
        while True:
            op = self.op()
            known = {x.handle: self.types[x.handle] for x in op.operands if x.handle in self.types}
            results = self.client.Infer(pb.InferRequest(op=op, types=known)).results
            sizes = [math.prod(max(side, 1) for side in result.shape) for result in results]
            if all(size <= MOST_ELEMENTS or 0 in results[0].shape for size in sizes):
                if max(sizes, default=0) <= MOST_ELEMENTS:
                    self.types.update(zip(op.results, map(guessed, results), strict=False))
                return op

    def program(self, arguments):
        """Mostly of ops that fit. It gives its first argument, and the sum of its last result."""
        outer = self.types
        self.types = {handle: outer[handle] for handle in arguments}
        program = pb.Program(parameters=[{"handle": handle} for handle in self.types])
        for _ in range(self.randint(0, 30)):
            op = self.affordable_op()
            if (op.results and op.results[0] in self.types) or self.random() < 0.01:
                program.ops.append(op)
        last, real, total = [*self.types][-1], self.new_handle(), self.new_handle()
        program.ops.extend(
            [make_op("real", [Handle(last)], [real]), make_op("sum", [Handle(real)], [total])]
        )
        program.results.extend([arguments[0], total])
        self.types = outer
        program.handle = self.new_handle()
        return program

    def run_program(self, batch):
        """Around one program go up to three more. Each has the same arguments and results."""
        arguments = [*map(Handle, self.sample([*self.types], min(len(self.types), 3)))]
        batch.programs.append(self.program(arguments))
        for _ in range(self.randint(1, 4)):
            inner = ProgramHandle(batch.programs[-1].handle)
            first, total, extra = self.new_handle(), self.new_handle(), self.new_handle()
            flags = {"recompute": self.random() < 0.5, "replace": self.randint(0, 1)}
            ops = self.choice(
                [
                    [make_op("call", arguments, [first, total], program=inner, **flags)],
                    [
                        make_op(
                            "scan",
                            arguments,
                            [first, extra],
                            body=inner,
                            carried=1,
                            count=self.randint(0, 5),
                            **flags,
                        ),
                        make_op("sum", [Handle(extra)], [total]),
                    ],
                    self.gradient_ops(batch, arguments, first, total),
                ]
            )
            parameters = [{"handle": handle} for handle in arguments]
            batch.programs.add(
                handle=self.new_handle(), parameters=parameters, ops=ops, results=[first, total]
            )
        batch.ops.extend(ops)
        batch.fetch.extend([first, total])
        batch.release.extend([first, total, *(program.handle for program in batch.programs)])

    def gradient_ops(self, batch, arguments, first, total):
        inner = batch.programs[-1]
        swapped = pb.Program(
            handle=self.new_handle(),
            parameters=inner.parameters,
            ops=inner.ops,
            results=inner.results[1:],
        )
        batch.programs.append(swapped)
        return [
            make_op(
                "value_and_grad", arguments, [total, first], program=ProgramHandle(swapped.handle)
            )
        ]

    def batch(self):
        batch = pb.Batch(unoptimized=self.random() < 0.3, fetch_values=self.random() < 0.3)
        batch.inputs.extend(self.input() for _ in range(self.randint(1, 6)))
        batch.ops.extend(self.affordable_op() for _ in range(self.randint(0, 40)))
        self.run_program(batch)
        for handles, most in [(batch.fetch, 6), (batch.describe, 3), (batch.release, 25)]:
            handles.extend(self.handle() for _ in range(self.randint(0, most)))
        return batch


@pytest.mark.parametrize(
    "seed", [*range(4), *(pytest.param(seed, marks=pytest.mark.long) for seed in range(4, 60))]
)
def test_garbage_gets_typed_errors_and_harms_nothing(start_client, seed):
    client = start_client("--host-memory", "64MiB")
    bystander, session, garbage = client.open(), client.open(), Garbage(seed, client)
    kept = bystander.upload(np.arange(1000))
    programs_run = 0
    for _ in range(100):
        batch = garbage.batch()
        try:
            client.Explain(pb.ExplainRequest(session=session.id, batch=batch))
            result = session.execute(batch)
        except grpc.RpcError as refusal:
            assert refusal.code() in [Code.INVALID_ARGUMENT, Code.ALREADY_EXISTS], batch
            garbage.types.clear()
            continue
        assert {code_of(failure.error) for failure in result.failures} <= CLIENT_FAULTS
        assert [output.handle for output in result.outputs] == [*batch.fetch, *batch.describe]
        programs_run += result.outputs[1].HasField("tensor")
        for handle in batch.release:
            garbage.types.pop(handle, None)
        for output in result.outputs:
            if output.HasField("error"):
                garbage.types.pop(output.handle, None)
    assert programs_run > 10
    stats = session.stats()
    assert 0.1 < stats["failed_ops"] / stats["ops"] < 0.9
    session.close()
    assert client.stats()["live_bytes"] == 8000
    wait_until(lambda: client.stats()["program_bytes"] == 0)
    np.testing.assert_array_equal(bystander.download(kept), np.arange(1000))
    assert_works(bystander)

"""One row an op: what it computes, and how to draw a call of it.

A row is all that an op needs to be tried on every dtype, on empty tensors and in random programs.
An op that has none is named in the `COVERS` of the test file that tries it.
"""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from daemon.wire import pb

from . import elementwise, oracle
from .draw import Draw
from .numerics import FLOAT32, assert_matches, cast, is_tensor


class Row(NamedTuple):
    oracle: Callable
    draw: Callable
    result_count: int = 1


def _filled(value):
    return lambda shape, dtype=FLOAT32: oracle.full(shape, value, dtype)


ELEMENTWISE = {
    **{name: Row(meaning, Draw.unary) for name, meaning in elementwise.UNARY.items()},
    **{name: Row(meaning, Draw.binary) for name, meaning in elementwise.BINARY.items()},
    "clip": Row(elementwise.clip, Draw.clip),
    "where": Row(elementwise.where, Draw.where),
    "astype": Row(cast, Draw.astype),
}
TABLE = {
    "zeros": Row(_filled(0), Draw.create),
    "ones": Row(_filled(1), Draw.create),
    "empty": Row(_filled(0), Draw.create),
    "full": Row(oracle.full, Draw.full),
    "arange": Row(oracle.arange, Draw.arange),
    "random_uniform": Row(oracle.random_uniform, Draw.uniform),
    "random_normal": Row(oracle.random_normal, Draw.normal),
    "random_integers": Row(oracle.random_integers, Draw.integers),
    **ELEMENTWISE,
    "sum": Row(oracle.total, Draw.sum),
    "mean": Row(oracle.mean, Draw.reduce),
    "var": Row(oracle.variance, Draw.spread),
    "std": Row(oracle.deviation, Draw.spread),
    "min": Row(oracle.extreme(np.min), Draw.reduce),
    "max": Row(oracle.extreme(np.max), Draw.reduce),
    "argmin": Row(oracle.position(np.argmin), Draw.reduce),
    "argmax": Row(oracle.position(np.argmax), Draw.reduce),
    "matmul": Row(oracle.matmul, Draw.matmul),
    "reshape": Row(lambda x, shape: x.reshape(shape), Draw.reshape),
    "transpose": Row(np.transpose, Draw.transpose),
    "broadcast_to": Row(lambda x, shape: np.broadcast_to(x, shape), Draw.broadcast_to),
    "concat": Row(oracle.concat, Draw.concat),
    "slice": Row(oracle.read_slice, Draw.slice),
    "slice_update": Row(oracle.write_slice, Draw.slice_update),
    "take": Row(oracle.take, Draw.take),
    "put": Row(oracle.put, Draw.put),
    "top_k": Row(oracle.top_k, Draw.top_k, result_count=2),
    "softmax": Row(oracle.softmax, Draw.along_axis),
}
UNARY, BINARY = [*elementwise.UNARY], [*elementwise.BINARY]

# In this order, since an AxisError is also a ValueError and an IndexError.
ERROR_KINDS = {
    np.linalg.LinAlgError: pb.ERROR_KIND_LINALG,
    np.exceptions.AxisError: pb.ERROR_KIND_AXIS,
    OverflowError: pb.ERROR_KIND_OVERFLOW,
    IndexError: pb.ERROR_KIND_INDEX,
    TypeError: pb.ERROR_KIND_TYPE,
    ValueError: pb.ERROR_KIND_VALUE,
}


class Call(NamedTuple):
    name: str
    operands: list
    attributes: Mapping = MappingProxyType({})

    # A subclass may bring rows of its own.
    table = TABLE

    def __str__(self):
        shown = [f"{x.dtype}{list(x.shape)}" if is_tensor(x) else repr(x) for x in self.operands]
        shown += [f"{name}={value}" for name, value in self.attributes.items()]
        return f"{self.name}({', '.join(shown)})"

    def expect(self):
        """A tuple of results, or the exception that stands for the op's error."""
        try:
            results = self.table[self.name].oracle(*self.operands, **self.attributes)
        except tuple(ERROR_KINDS) as error:
            return error
        return results if isinstance(results, tuple) else (results,)

    def record(self, session, operands=None, **options):
        count = self.table[self.name].result_count
        operands = self.operands if operands is None else operands
        results = session.op(self.name, *operands, result_count=count, **self.attributes, **options)
        return [results] if count == 1 else results

    def verify(self, outcomes, context=""):
        """Asserts that these are the right results, or the right error. True for the former."""
        expected = self.expect()
        if not isinstance(expected, Exception):
            for outcome, result in zip(outcomes, expected, strict=True):
                assert_matches(outcome, result, f"{context}{self}")
            return True
        kind = next(kind for raised, kind in ERROR_KINDS.items() if isinstance(expected, raised))
        for outcome in outcomes:
            assert isinstance(outcome, pb.Error), f"{context}{self} must fail with {expected!r}"
            assert outcome.kind == kind, f"{context}{self}: {outcome.message}, not {expected!r}"
            assert f"({self.name})" in outcome.message, f"{context}{self}: {outcome.message}"
        return False


def check(session, calls, place=None):
    """Runs the calls in one batch and verifies each. Returns those that gave results.

    `place(session, array)` makes the handle of an operand, which by default is a dense input.
    """
    calls, handles = list(calls), {}

    def handle_of(x):
        if id(x) not in handles:
            handles[id(x)] = place(session, x) if place else session.input(x)
        return handles[id(x)]

    results = [
        call.record(session, [handle_of(x) if is_tensor(x) else x for x in call.operands])
        for call in calls
    ]
    outcomes = iter(session.outcomes([handle for group in results for handle in group]))
    return [
        call
        for call, group in zip(calls, results, strict=True)
        if call.verify([next(outcomes) for _ in group])
    ]


def check_results(session, calls, place=None):
    """As `check`, for calls of which none may fail."""
    calls = list(calls)
    assert len(check(session, calls, place)) == len(calls) > 0

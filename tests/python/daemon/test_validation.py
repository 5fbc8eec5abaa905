"""The daemon checks every request itself, and the next one works."""

import numpy as np
import pytest

from .helpers import assert_works
from .wire import SERVICE, Code, Handle, code_of, make_op, pb, refused

VALUE, TYPE, INDEX = pb.ERROR_KIND_VALUE, pb.ERROR_KIND_TYPE, pb.ERROR_KIND_INDEX
AXIS, OVERFLOW = pb.ERROR_KIND_AXIS, pb.ERROR_KIND_OVERFLOW
MOST = 2**63 - 1
WRAPS_TO_4 = (2, 2, 5, 5581, 8681, 49477, 384773)
BAD_SHAPES = [WRAPS_TO_4, (-4,), (-2, -2), (MOST, MOST), (2**48 + 1,), (0, 2**40, 2**40), (1,) * 33]
F = np.ones((2, 3), np.float32)
U = np.ones(4, np.uint8)


@pytest.mark.parametrize("shape", BAD_SHAPES, ids=lambda shape: str(shape[:7]))
def test_a_bad_shape_is_refused_everywhere_before_any_allocation(session, shape):
    client, x = session.client, session.upload(U)
    with session.counting() as grown:
        handles = [
            session.input(pb.Tensor(dtype=pb.DTYPE_UINT8, shape=shape, data=bytes(4))),
            session.op("zeros", shape=shape),
            session.op("random_normal", shape=shape, seed=1),
            session.op("reshape", x, shape=shape),
            session.op("broadcast_to", 1, shape=shape),
        ]
        assert [code_of(error) for error in session.outcomes(handles)] == [
            Code.INVALID_ARGUMENT
        ] * 5
        with refused(Code.INVALID_ARGUMENT):
            client.Upload(iter([session.header(99, pb.DTYPE_UINT8, shape)]))
    assert grown["allocations"] == 0
    types = {1: pb.TensorType(dtype=pb.DTYPE_UINT8, shape=shape)}
    answer = client.Infer(pb.InferRequest(op=make_op("abs", [Handle(1)]), types=types))
    assert code_of(answer.error) == Code.INVALID_ARGUMENT


@pytest.mark.parametrize("name", ["add", "matmul", "concat", "take"])
def test_a_result_that_would_be_too_large_is_refused(session, name):
    side = 2**48 if name == "concat" else 2**40
    tall, wide = (session.op("zeros", shape=s, dtype="int8") for s in [(side, 1), (1, side)])
    result = session.op(name, *((wide, tall) if name == "take" else (tall, wide)))
    if name == "concat":
        result = session.op(name, tall, tall)
    assert "too large" in session.error(result).message


@pytest.mark.parametrize(
    ("start", "size", "step"),
    [
        (MOST, 2, 1),
        (1, 2, MOST),
        (0, 5, 2**62),
        (3, 2, -MOST - 1),
        (2, 3, 1),
        (-1, 1, 1),
        (1, MOST, 1),
    ],
)
def test_a_region_that_wraps_or_leaves_the_tensor_is_refused(session, start, size, step):
    x, region = session.upload(U), {"sizes": size, "steps": step}
    handles = [session.op("slice", x, start, **region)]
    handles.append(session.op("slice_update", x, 0, start, **region))
    with session.counting() as grown:
        for error in session.outcomes(handles):
            assert (code_of(error), error.kind) in [
                (Code.OUT_OF_RANGE, INDEX),
                (Code.INVALID_ARGUMENT, VALUE),
            ]
    assert grown["allocations"] == 0


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"dtype": 0, "data": bytes(4)}, "dtype 0"),
        ({"dtype": 16, "data": bytes(4)}, "dtype 16"),
        ({"dtype": -1, "data": bytes(4)}, "dtype -1"),
        ({"shape": [3], "data": bytes(11)}, "12 bytes, but data has 11"),
        ({"shape": [3], "data": bytes(13)}, "12 bytes, but data has 13"),
        ({"shape": [2**40]}, "data has 0"),
        ({"shape": [3], "values": [1, 2]}, "3 values, but got 2"),
        ({"values": [1], "data": bytes(4)}, "both"),
        ({"values": [1.5]}, "1.5"),
        ({"values": [np.nan]}, "nan"),
        ({"values": [2**31]}, "does not fit in int32"),
        ({"dtype": pb.DTYPE_INT64, "values": [2**53]}, "2^53"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_malformed_input_fails_its_readers_alone(session, fields, words):
    x = session.input(pb.Tensor(**{"dtype": pb.DTYPE_INT32, **fields}))
    error, other = session.outcomes([session.op("abs", x), session.op("abs", -3)])
    assert code_of(error) == Code.INVALID_ARGUMENT
    assert f"handle {x}" in error.message and words in error.message
    assert other == 3


BAD_OPS = [
    ("add", [F, F.T], {}, VALUE, "[2,3]"),
    ("add", [F], {}, TYPE, "2 operands, but got 1"),
    ("add", [F, F, F], {}, TYPE, "but got 3"),
    ("add", [U, 300], {}, OVERFLOW, "300 does not fit in uint8"),
    ("add", [F, F], {"alpha": 2}, TYPE, "alpha"),
    ("bitwise_and", [F, 1], {}, TYPE, "float32"),
    ("where", [F, F, F], {}, TYPE, "condition must be bool"),
    ("astype", [F], {}, TYPE, "needs the attribute dtype"),
    ("astype", [F], {"dtype": 3}, TYPE, "dtype"),
    ("matmul", [F, F], {}, VALUE, "needs 3 rows"),
    ("sum", [F], {"axis": 2}, AXIS, "axis 2"),
    ("sum", [F], {"axis": -MOST - 1}, AXIS, "out of range"),
    ("sum", [F], {"axis": (0, -2)}, VALUE, "twice"),
    ("sum", [F], {"axis": 0.5}, TYPE, "0.5"),
    ("softmax", [U], {}, TYPE, "floating"),
    ("reshape", [F], {"shape": (4, -1)}, VALUE, "-1"),
    ("reshape", [F], {"shape": (-1, -1)}, VALUE, "more than one"),
    ("reshape", [F], {"shape": 7}, VALUE, "6 elements"),
    ("transpose", [F], {"axes": (0,)}, VALUE, "each axis"),
    ("broadcast_to", [F], {"shape": (3,)}, VALUE, "cannot broadcast"),
    ("concat", [], {}, TYPE, "at least 1"),
    ("concat", [F, U], {}, VALUE, "cannot join"),
    ("concat", [F, U], {"axis": 1}, VALUE, "cannot join"),
    ("slice", [F, 0], {"sizes": (1, 1)}, VALUE, "needs 2 starts"),
    ("slice", [U, 0], {"sizes": 1, "steps": 0}, VALUE, "step"),
    ("slice", [U, np.array(0)], {"sizes": 1}, TYPE, "literals"),
    ("take", [F, F], {}, TYPE, "indices must be integer"),
    ("arange", [], {"start": 0, "stop": 5, "step": 0}, VALUE, "step"),
    ("arange", [], {"start": 0, "stop": np.inf}, VALUE, "finite"),
    ("arange", [], {"start": 0, "stop": 300, "dtype": "uint8"}, OVERFLOW, "uint8"),
    ("random_uniform", [], {"shape": 1, "seed": -1}, OVERFLOW, "-1"),
    ("random_uniform", [], {"shape": 1, "seed": 1, "low": 2}, VALUE, "in order"),
    ("random_normal", [], {"shape": 1, "seed": 1, "std": np.nan}, VALUE, "std"),
    ("random_integers", [], {"shape": 1, "seed": 1, "high": 0}, VALUE, "below high"),
    ("top_k", [F], {"k": 4, "result_count": 2}, VALUE, "k is 4"),
    ("top_k", [F], {"k": 1}, TYPE, "2 results"),
    ("exp", [F], {"replace": True}, TYPE, "not an update"),
]


@pytest.mark.parametrize(("name", "operands", "attributes", "kind", "words"), BAD_OPS)
def test_a_bad_op_is_named_with_what_it_got(session, name, operands, attributes, kind, words):
    before = session.op("abs", -1)
    session.op(name, *operands, **attributes)
    result = session.run(fetch=[before, session.op("abs", -2)], sequence=3)
    (failure,) = result.failures
    error = failure.error
    assert (code_of(error), error.kind) == (Code.INVALID_ARGUMENT, kind)
    assert (failure.ops, error.op, error.sequence) == ([1], 1, 3)
    assert error.message.startswith(f"op 1 ({name}): ") and words in error.message
    assert [session.read(output) for output in result.outputs] == [1, 2]


@pytest.mark.parametrize(
    ("op", "code", "words"),
    [
        (pb.Op(name="frobnicate"), Code.INVALID_ARGUMENT, "frobnicate"),
        (pb.Op(), Code.INVALID_ARGUMENT, "no such op"),
        (pb.Op(name="abs", operands=[{}]), Code.INVALID_ARGUMENT, "operand 0 has no value"),
        (pb.Op(name="abs", operands=[{"handle": 77}]), Code.NOT_FOUND, "handle 77"),
        (pb.Op(name="abs", operands=[{"handle": 0}]), Code.NOT_FOUND, "handle 0"),
        (pb.Op(name="abs", operands=[{"handle": 50}]), Code.NOT_FOUND, "handle 50"),
        (pb.Op(name="ones", attributes={"shape": {}}), Code.INVALID_ARGUMENT, "has no value"),
        (pb.Op(name="ones", attributes={"dtype": {"dtype": 99}}), Code.INVALID_ARGUMENT, "99"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_no_sdk_would_send(session, op, code, words):
    batch = pb.Batch(ops=[op], fetch=[50])
    batch.ops[0].results.append(50)
    error = session.execute(batch).outputs[0].error
    assert code_of(error) == code and words in error.message
    assert_works(session)


def test_a_clients_text_comes_back_short_and_inert(session):
    text = "\x1b[2J\r\n\u202e{}%s" * 10_000
    for error in session.outcomes([session.op(text), session.op("abs", 1, **{text: 1})]):
        assert len(error.message) < 400
        assert error.message.isascii() and error.message.isprintable()


@pytest.mark.parametrize("method", [*SERVICE.methods], ids=lambda method: method.name)
def test_bytes_that_are_no_message_get_an_error(client, session, method):
    call = client.channel.stream_stream(f"/{SERVICE.full_name}/{method.name}")
    answers = call(iter([b"\x0a\xff\xff\xff"]), metadata=client.metadata, timeout=30)
    assert answers.code() in [Code.INVALID_ARGUMENT, Code.INTERNAL, Code.UNIMPLEMENTED]
    assert_works(session)

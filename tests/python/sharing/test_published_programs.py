"""Functions that are published with the tensors that they capture."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from daemon.wire import Code, Handle, ProgramHandle, code_of, make_op, pb, refused, to_array
from google.protobuf import json_format

import tensord as td

from .name_helpers import X, assert_same, call

W = np.array([[1, -2, 3], [0.5, 0, -1]], np.float32)
ROW = np.array([[0.5, -1]], np.float32)


@pytest.fixture
def shared(start_shared):
    """Alice, whose session has ended, shares "embed"."""
    shared = start_shared(alice={}, bob={})
    with shared.connect("alice") as session:
        w = td.asarray(W)
        embed = td.compile(lambda x: td.tanh(x @ w))
        session.publish("embed", embed, arguments=(ROW,), shared=True)
        w += 1
    return shared


def test_the_documented_request_calls_it_with_no_session(shared):
    manual = (Path(__file__).parents[3] / "docs" / "names.md").read_text()
    request = json.loads(re.search(r"```json\n(.*?)```", manual, re.DOTALL)[1])
    answer = shared.client("bob").Execute(json_format.ParseDict(request, pb.ExecuteRequest()))
    values = answer.result.outputs[0].tensor.values
    np.testing.assert_allclose(values, np.tanh(ROW @ W)[0], rtol=1e-6)


def test_a_looked_up_function_keeps_its_version_and_is_freed_with_its_last_user(shared):
    alice, bob = shared.connect("alice"), shared.connect("bob")
    embed = bob.lookup("embed", owner="alice")
    assert (embed.info.parameters, embed.info.nbytes) == (((td.float32, (1, 2)),), W.nbytes)
    alice.unpublish("embed")
    assert bob.stats()["live_bytes"] == W.nbytes
    for x in ROW, td.asarray(ROW), ROW.tolist():
        np.testing.assert_allclose(embed(x), np.tanh(ROW @ W), rtol=1e-6)
    del embed
    bob.sync()
    totals = shared.client("default").stats()
    assert (totals["live_bytes"], totals["program_bytes"]) == (0, 0)


def test_loops_gradients_modules_and_draws_survive_a_restart(start_shared, tmp_path):
    first = start_shared("--state-dir", tmp_path, alice={})
    session = first.connect("alice")
    layer, offset = td.nn.Linear(4, 2), td.asarray(X).T

    def work(pair, scale):
        x, y = pair["x"], pair["y"]
        gradient = td.grad(lambda v: td.sum(layer(v) ** 2))(x)
        doubled = td.loop(3, lambda v: v * scale, y)
        order = td.searchsorted(td.arange(4.0), x[0], side="right")
        return gradient + offset.T, {"z": (doubled * 1j).astype(td.complex128)}, order, x

    given = {"x": td.asarray(X), "y": td.asarray(ROW)}
    gradient, named, order, x = work(given, 2.0)
    expected = [np.asarray(one) for one in (gradient, named["z"], order, x)]
    session.publish("work", work, arguments=(given, 2.0), persist=True)
    session.publish("noise", lambda: td.random.normal((4,)), arguments=(), persist=True)
    first.stop()

    session = start_shared("--state-dir", tmp_path, alice={}).connect("alice")
    for actual, wanted in zip(session.lookup("work")(X, ROW), expected, strict=True):
        assert_same(actual, wanted)
    noise, draws = session.lookup("noise"), []
    for _ in range(2):
        td.random.seed(1)
        draws.append([noise().tolist(), noise().tolist()])
    assert draws[0] == draws[1]
    assert draws[0][0] != draws[0][1]


def test_what_cannot_be_published_or_called_says_why(shared):
    session = shared.connect("alice")
    counter, embed = td.zeros(()), session.lookup("embed")

    def count(x):
        counter[...] += 1
        return x

    for function, arguments, error, words in [
        (td.tanh, None, TypeError, "arguments=\\(x,\\)"),
        (X, (X,), TypeError, "only a function takes"),
        (count, (X,), td.TraceError, "changes nothing"),
        (lambda x: (x, "text"), (X,), TypeError, "only arrays, not a str"),
        (embed, (ROW,), td.TraceError, "while tracing"),
    ]:
        with pytest.raises(error, match=words):
            session.publish("embed", function, arguments=arguments)
    with pytest.raises(ValueError, match=r"must be float32\[1,2\], but got float32\[3,4\]"):
        embed(X)
    with pytest.raises(TypeError, match="but got float64"):
        embed(ROW.astype(np.float64))
    assert session.names()[0].version == 1


def test_a_raw_program_is_checked_as_it_is_published(shared):
    client = shared.client("alice")
    raw = client.open()
    bound = raw.upload(X)

    def publish(program, *bound):
        raw.run()
        return call(client, "Publish", session=raw.id, name="f", handle=program, bound=bound)

    untyped = raw.program(lambda a, b: raw.op("add", a, b))
    with refused(Code.INVALID_ARGUMENT, "needs a type"):
        publish(untyped, bound)
    with refused(Code.INVALID_ARGUMENT, "2 parameters, but 3 tensors"):
        publish(untyped, bound, bound, bound)
    with refused(Code.INVALID_ARGUMENT, "op 0 (matmul)"):
        publish(raw.program(lambda a, b: raw.op("matmul", a, b), a=X), bound)
    with refused(Code.INVALID_ARGUMENT, "no such op"):
        publish(raw.program(lambda a: raw.op("nothing", a), a=X))
    with refused(Code.INVALID_ARGUMENT, "names no program"):
        publish(bound, bound)
    assert publish(untyped, bound, bound).info.program.bound == 2


def test_a_wrong_use_of_a_lookup_fails_alone(shared):
    embed, missing, x = ProgramHandle(1), ProgramHandle(2), Handle(3)
    batch = pb.Batch(
        lookups=[{"handle": embed, "name": "embed"}, {"handle": missing, "name": "none"}],
        inputs=[{"handle": x, "tensor": {"dtype": pb.DTYPE_FLOAT32, "shape": [1, 2]}}],
        programs=[{"handle": 4, "ops": [make_op("call", [], [1], program=embed)], "results": [1]}],
        ops=[
            make_op("call", [x, x], [10], program=embed),
            make_op("loop", [x], [11], body=embed, count=1),
            make_op("call", [], [12], program=ProgramHandle(4)),
            make_op("copy", [Handle(embed)], [13]),
            make_op("call", [x], [14], program=missing),
            make_op("copy", [Handle(missing)], [15]),
            make_op("call", [x], [16], program=embed),
            make_op("call", [x], [17], program=embed),
        ],
        fetch=range(10, 18),
    )
    batch.inputs[0].tensor.data = ROW.tobytes()
    *failed, good, again = (
        shared.client("alice").Execute(pb.ExecuteRequest(batch=batch)).result.outputs
    )
    reasons = ["takes 1 arguments, but got 2", "only a call", "only a call", "not a tensor"]
    for output, words in zip(failed, reasons + ['published as "none"'] * 2, strict=True):
        assert words in output.error.message
    assert code_of(failed[-1].error) == Code.NOT_FOUND
    assert good.tensor == again.tensor
    np.testing.assert_allclose(to_array(good.tensor, good.tensor.data), np.tanh(ROW @ W), rtol=1e-6)

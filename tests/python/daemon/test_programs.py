"""What a client may get wrong in a program, and how loops report and end."""

from itertools import takewhile

import numpy as np
import pytest

from .helpers import Stream, assert_works
from .wire import Code, Handle, ProgramHandle, code_of, pb, refused, to_array, wait_until

X = np.arange(3, dtype=np.float32)
FOREVER = 2**62


def counter(session):
    return session.program(lambda n: session.op("add", n, 1))


def grow(session):
    def grow(kept, x):
        return [kept, session.op("concat", x, x)]

    return session.op("loop", X, X, body=session.program(grow), count=2, result_count=2)[0]


def typed(session, *arguments):
    def scale(weights):
        return session.op("multiply", weights, 2)

    return session.op("call", *arguments, program=session.program(scale, weights=X))


def called(session, build, **attributes):
    return session.op("call", X, program=session.program(build), **attributes)


def gradient(session, build, x=X):
    return session.op("value_and_grad", x, program=session.program(build), result_count=2)[1]


def through_while_loop(session):
    small = session.program(lambda x: session.op("less", session.op("sum", x), 9))
    loop = {"condition": small, "body": counter(session)}
    return gradient(session, lambda x: session.op("sum", session.op("while_loop", x, **loop)))


def scanned(session, *operands, **attributes):
    return session.op("scan", *operands, body=counter(session), **attributes)


MISTAKES = {
    "program 'grow' turns argument 1 ('x') from float32[3] on cpu into float32[6]": grow,
    "argument 0 ('weights') of program 'scale' must be float32[3], but got float32[2]": lambda s: (
        typed(s, X[:2])
    ),
    "program 'scale' takes 1 arguments, but got 2": lambda s: typed(s, X, X),
    "there is no such op": lambda s: called(s, lambda x: s.op("no_such", x)),
    "handle 999 is neither a parameter": lambda s: called(s, lambda x: s.op("add", x, Handle(999))),
    "op 0 (nonzero): has a shape that depends on data": lambda s: called(
        s, lambda x: s.op("nonzero", x)
    ),
    "op 0 (sum): axis 4 is out of range": lambda s: called(s, lambda x: s.op("sum", x, axis=4)),
    "there is no device 'tpu'": lambda s: called(s, lambda x: s.op("abs", x, device="tpu")),
    "handle 999 names no program": lambda s: s.op("call", X, program=ProgramHandle(999)),
    "names a program, not a tensor": lambda s: s.op("abs", Handle(counter(s))),
    "count must not be negative": lambda s: s.op("loop", X, body=counter(s), count=-1),
    "reported is 2, but there are 1 results": lambda s: s.op(
        "loop", X, body=counter(s), count=1, reported=2
    ),
    "reports float32[3], which is not one real number": lambda s: s.op(
        "loop", X, body=s.program(lambda x: [x, x]), count=1, reported=1
    ),
    "the condition must give one boolean": lambda s: s.op(
        "while_loop", X, condition=counter(s), body=counter(s)
    ),
    "needs a count, or something to scan": lambda s: scanned(s, X, carried=1),
    "is float32[3], but needs 4 rows": lambda s: scanned(s, X, carried=0, scanned=1, count=4),
    "carried is 2": lambda s: scanned(s, X, X, carried=2, count=1),
    "a gradient is of one floating number": lambda s: gradient(s, lambda x: x),
    "only floating and complex ones have a gradient": lambda s: gradient(
        s, lambda x: x, np.array(1)
    ),
    "the gradient of while_loop: it has none": through_while_loop,
}


@pytest.mark.parametrize("words", MISTAKES)
def test_a_mistake_is_named_and_spoils_nothing_else(session, words):
    other = session.op("add", X, 1)
    error, value = session.outcomes([MISTAKES[words](session), other])
    assert words in error.message.replace('"', "'")
    assert value.tolist() == [1, 2, 3]


def test_a_result_replaces_only_its_like(session):
    shorter = called(session, lambda x: session.op("sum", x), replace=1)
    result = session.run(fetch=[shorter])
    assert "result 0 is float32[]" in result.failures[0].error.message
    assert session.read(result.outputs[0]).tolist() == X.tolist()


def test_explain_shows_the_plans_inside(session):
    body = counter(session)
    result = called(session, lambda x: session.op("loop", x, body=body, count=2))
    text = session.explain(keep=[result]).text
    _, program, iteration = text.split("\n\n")
    assert program.startswith("the program of step 0\n")
    assert iteration.startswith("each iteration of step 0 in step 0\n")
    assert "map kernel on cpu -> float32[3]" in iteration


def test_explain_plans_a_program_once_however_often_it_is_called(session):
    program = counter(session)
    result = session.op("call", session.op("call", X, program=program), program=program)
    assert session.explain(keep=[result]).text.endswith("of step 1\nas that of step 0\n")


def test_the_cache_counts_what_a_tiny_program_takes(start_client):
    session = start_client().open()
    session.run(keep=[session.op("call", X, program=counter(session))])
    assert session.client.stats()["trace_cache_bytes"] > 8 << 10


def nest(session, depth, calls=1):
    program = counter(session)
    for _ in range(depth - 1):

        def outer(x):
            for _ in range(calls):
                x = session.op("call", x, program=program)  # noqa: B023 (It runs at once.)
            return x

        program = session.program(outer)
    return program


def test_the_limit_on_depth(client, session):
    limit = client.GetInfo(pb.GetInfoRequest()).limits.max_program_depth
    assert session.get(session.op("call", 1, program=nest(session, limit))) == 2
    error = session.error(session.op("call", 1, program=nest(session, 5000)))
    assert f"nested {limit + 1} deep; the limit is {limit}" in error.message
    assert len(error.message) < 200


def test_calls_that_multiply_meet_the_limit_on_primitives(session):
    error = session.error(session.op("call", 1, program=nest(session, 30, calls=4)))
    assert code_of(error) == Code.RESOURCE_EXHAUSTED
    assert_works(session)


def test_a_program_is_charged_until_its_last_user_is_released(session):
    inner = counter(session)
    outer = session.program(lambda x: session.op("call", x, program=inner))
    session.run()
    both = session.stats()["program_bytes"]
    assert session.get(session.op("call", 1, program=outer), release=[inner]) == 2
    assert session.stats()["program_bytes"] == both > 0
    with refused(Code.ALREADY_EXISTS):
        session.execute(pb.Batch(programs=[{"handle": outer}]))
    session.run(release=[outer])
    assert session.stats()["program_bytes"] == 0


def endless(session, **attributes):
    """Its state is a handle that it replaces."""
    body = session.program(lambda n: [session.op("add", n, 1), session.op("negative", n)])
    return session.op(
        "loop", X[:1].astype("d"), body=body, count=FOREVER, reported=1, replace=1, **attributes
    )


def test_a_loop_reports_until_it_is_cancelled_and_the_rest_goes_on(client, session):
    before = session.op("add", X, 1)
    after = session.op("add", endless(session), before)
    with Stream(session) as stream:
        stream.submit(session.batch(fetch=[after], sequence=2, progress=True))
        first, second = next(stream.answers).progress, next(stream.answers).progress
        client.CancelLoops(pb.CancelLoopsRequest(session=session.id, sequence=2))
        result = next(answer for answer in stream.answers if answer.HasField("result")).result
        later = session.op("loop", 0, body=counter(session), count=3)
        (output,) = stream.exchange(session.batch(fetch=[later], sequence=3)).result.outputs
    assert (first.sequence, first.op, first.total) == (2, 1, FOREVER)
    assert 0 < first.done < second.done
    assert second.values == [1 - second.done]
    (failure,) = result.failures
    assert (code_of(failure.error), failure.ops) == (Code.CANCELLED, [1])
    assert session.read(result.outputs[0]).tolist() == [1, 2, 3]
    assert to_array(output.tensor, output.tensor.data) == 3


@pytest.mark.parametrize("name", ["loop", "while_loop"])
def test_a_loop_that_has_reported_reports_its_end(session, name):
    """Its first iteration is slow, and its second quick. Floats have no closed form."""
    is_small = session.program(lambda n, limit: session.op("less", n, limit))
    count_up = session.program(lambda n, limit: session.op("add", n, 1))

    def body(n, work):
        zero = session.op("multiply", work, 0)
        spent = session.op("while_loop", zero, work, condition=is_small, body=count_up)
        n = session.op("add", n, 1)
        return [n, session.op("multiply", spent, 0), n]

    if name == "loop":
        course = {"count": 2}
    else:
        course = {"condition": session.program(lambda n, work: session.op("less", n, 2))}
    options = {"body": session.program(body), "reported": 1, "result_count": 2, **course}
    with Stream(session) as stream:
        for sequence in range(2, 20):
            n, _ = session.op(name, 0, np.array(20_000.0 * 2**sequence), **options)
            stream.submit(session.batch(fetch=[n], sequence=sequence, progress=True))
            answers = takewhile(lambda answer: answer.HasField("progress"), stream.answers)
            if reports := [answer.progress for answer in answers]:
                break
    assert (reports[-1].done, reports[-1].values) == (2, [2])


def test_a_cancellation_may_overtake_its_batch(client, session):
    client.CancelLoops(pb.CancelLoopsRequest(session=session.id, stream=3, sequence=1))
    result = session.run(keep=[endless(session)], sequence=1, stream=3)
    assert code_of(result.failures[0].error) == Code.CANCELLED


def test_a_timeout_reaches_the_loops_inside(session):
    body = counter(session)
    inner = session.program(lambda n: session.op("loop", n, body=body, count=FOREVER))
    error = session.error(session.op("loop", X, body=inner, count=2, timeout=0.05))
    assert code_of(error) == Code.DEADLINE_EXCEEDED


def test_a_deadline_ends_a_loop_that_launches_nothing(start_client):
    session = start_client("--threads", "1").open()
    idle = session.op("loop", X, body=session.program(lambda x: x), count=FOREVER)
    with refused(Code.DEADLINE_EXCEEDED):
        session.client.Execute(session.request(session.batch(keep=[idle])), timeout=0.3)
    assert code_of(session.error(idle)) == Code.CANCELLED


def test_a_loop_shares_its_worker_and_ends_when_its_client_goes_away(start_client):
    client = start_client("--threads", "1")
    session = client.open()
    state = endless(session)
    with Stream(session) as stream:
        stream.submit(session.batch(keep=[state], sequence=2))
        wait_until(lambda: session.stats()["kernel_launches"] > 100)
        neighbour = client.open()
        assert neighbour.get(neighbour.op("loop", 0, body=counter(neighbour), count=9)) == 9
        stream.answers.cancel()
    assert session.get(state).tolist() == [0]

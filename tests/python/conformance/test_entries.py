"""A published function with a batch axis gives each entry of a call what it would give alone."""

import numpy as np
import pytest

import tensord as td

RNG = np.random.default_rng(0)
W = RNG.standard_normal((6, 5), np.float32)
KERNEL = RNG.standard_normal((2, 1, 3, 3), np.float32)
ENTRIES = RNG.standard_normal((5, 4, 6), np.float32)


def written(x, w):
    y = td.zeros((1, 6, 6))
    y[0, 1:5] = x[0]
    y[0, td.argmax(x[0, 0])[None]] = w.T[:1]
    return y


def copied(x, _):
    y = td.astype(td.reshape(td.abs(x[0].T) * 40, (24,)), td.uint8)
    td.mem.memmove(y, 3, y, 0, 12)
    return y[None]


def decomposed(x, _):
    square = x @ x.mT + td.eye(4)
    names = "cholesky inv det slogdet qr svd svdvals eigh eigvalsh eig eigvals pinv"
    return tuple(y for name in names.split() for y in as_tuple(getattr(td.linalg, name)(square)))


def remembered(x, w):
    start = td.zeros((1, 1))
    return td.nn.lstm(td.permute_dims(x, (1, 0, 2)), start, start, w.T[:4], w[:4, :1])[1]


def attended(x, _):
    heads = td.permute_dims(td.reshape(x, (1, 4, 2, 3)), (0, 2, 1, 3))
    return td.nn.attention(heads, heads, heads, causal=True)


# Each takes one entry, [1, 4, 6], and W. Between them they have every kind of primitive.
FUNCTIONS = {
    "reductions over the batch axis too": lambda x, _: td.nn.softmax(x, axis=0) + x - td.mean(x),
    "views": lambda x, _: td.reshape(td.flip(x[0, 1:, ::2].T, axis=0), (1, 9)) * td.arange(9),
    "products on either side": lambda x, w: (x @ w, (w.T @ x[0, 0])[None], (w.T @ x[0].T)[None]),
    "products of entries": lambda x, w: ((x[0] @ x[0].T)[None], (x @ td.stack([w, w]))[None]),
    "top k": lambda x, w: td.top_k(x @ w, 2),
    "a gather from a shared table": lambda x, w: w[td.argmax(x, axis=2)],
    "sorts and scans": lambda x, _: (
        td.sort(x, axis=1),
        td.argsort(x),
        td.cumulative_sum(x, axis=1),
    ),
    "joins": lambda x, w: td.concat([x, w.T[None], x], axis=1),
    "writes": written,
    "bytes": copied,
    "routines": lambda x, w: (td.fft.rfft(x), td.linalg.solve(w @ w.T + td.eye(6), x[0].T)[None]),
    "decompositions": decomposed,
    "an LSTM": remembered,
    "attention": attended,
    "images": lambda x, _: td.nn.max_pool2d(
        td.nn.conv2d(x[None], td.asarray(KERNEL), padding=1), 2
    ),
    "a loop": lambda x, w: td.loop(3, lambda y: td.tanh(y @ w @ w.T), x),
    "a gradient": lambda x, w: td.grad(lambda w: td.sum(td.tanh(x @ w[td.arange(6)])))(w)[None],
    "no use of the entry": lambda x, w: (w[None], td.ones((1, 2)), x),
    "16-bit floats": lambda x, w: td.astype(x, td.float16) @ td.astype(w, td.float16),
}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


@pytest.mark.falls_back
@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_entry_gets_what_it_would_alone(sdk, name):
    w, function = td.asarray(W), FUNCTIONS[name]
    sdk.publish("f", lambda x: function(x, w), arguments=(ENTRIES,), batch_axis=0)
    published = sdk.lookup("f")
    sdk.unpublish("f")
    alone = [as_tuple(function(td.asarray(entry[None]), w)) for entry in ENTRIES]
    for count in 5, 1, 0:
        for place, result in enumerate(as_tuple(published(ENTRIES[:count]))):
            expected = np.concatenate([np.asarray(results[place]) for results in alone])[:count]
            np.testing.assert_allclose(np.asarray(result), expected, 1e-3, 1e-5, strict=True)


def test_calls_from_many_streams_get_their_own_entries(sdk):
    w = td.asarray(W)
    sdk.publish("f", lambda x: td.tanh(x @ w), arguments=(ENTRIES,), batch_axis=0)
    published = sdk.lookup("f")
    sdk.unpublish("f")
    streams, results = [sdk.create_stream() for _ in range(8)], []
    for turn in range(64):
        with streams[turn % 8]:
            results.append(published(ENTRIES[turn % 5 :] * turn))
    for turn, result in enumerate(results):
        np.testing.assert_allclose(result, np.tanh(ENTRIES[turn % 5 :] * turn @ W), atol=1e-4)

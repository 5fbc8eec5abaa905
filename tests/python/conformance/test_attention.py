"""Attention against NumPy. Lengths are odd, and most span several of the kernels' tiles of 64."""

import itertools
from functools import partial

import numpy as np
import pytest
from daemon.wire import BFLOAT16, pb

import tensord

from .gradients import check_gradients
from .layouts import LAYOUTS, broadcast, dense
from .normwise import assert_close, compute, refusal
from .numerics import FLOAT16, FLOAT32, FLOAT64, assert_matches

FLOATS = [FLOAT16, BFLOAT16, FLOAT32, FLOAT64]
COVERS = GRADIENTS = ["attention"]


def oracle(query, key, value, mask=None, causal=False, scale=None):
    query, key, value = (x.astype(FLOAT64) for x in (query, key, value))
    scores = query @ key.mT * (max(query.shape[-1], 1) ** -0.5 if scale is None else scale)
    if mask is not None:
        scores = scores + (np.where(mask, 0, -np.inf) if mask.dtype == bool else mask.astype(float))
    if causal:
        scores = np.where(np.tri(*scores.shape[-2:], dtype=bool), scores, -np.inf)
    peak = scores.max(-1, keepdims=True, initial=-np.inf)
    weights = np.exp(scores - np.where(peak == -np.inf, 0, peak))
    return weights / np.where(peak == -np.inf, 1, weights.sum(-1, keepdims=True)) @ value


def draw(dtype, queries, keys, depth, width=None, batches=((), (), ())):
    rng = np.random.default_rng(0)
    ends = [(queries, depth), (keys, depth), (keys, depth if width is None else width)]
    return [rng.normal(size=a + b).astype(dtype) for a, b in zip(batches, ends, strict=True)]


def mask_of(dtype, shape):
    """It hides a third at random, keys 64 to 127, and all from the last of several queries."""
    rng = np.random.default_rng(1)
    seen = np.asarray(rng.random(shape) > 0.3)
    if seen.ndim > 0:
        seen[..., 64:128] = False
    if seen.ndim > 1 and shape[-2] > 1:
        seen[..., -1, :] = False
    return seen if dtype is bool else np.where(seen, rng.normal(size=shape), -np.inf).astype(dtype)


def check(session, *operands, layout=dense, **attributes):
    dtype = operands[0].dtype
    result = compute(session, "attention", *operands, layout=layout, **attributes)
    assert_close(result, oracle(*operands, **attributes), dtype, 1 if dtype.itemsize == 2 else 32)


def check_slopes(*operands, order=1, **attributes):
    functions = (partial(f, **attributes) for f in (tensord.nn.attention, oracle))
    context = f"{[x.shape for x in operands]} {attributes}"
    check_gradients(*functions, *operands, order=order, context=context)


def connect(client):
    return tensord.connect(client.daemon.address, token=client.daemon.token)


@pytest.mark.sanitize
def test_a_cross_section(session):
    grouped = [(2, 2), (2, 1), (2, 1)]
    check(session, *draw(FLOAT32, 70, 135, 9, 5, grouped), mask_of(FLOAT32, (70, 135)))
    check(session, *draw(BFLOAT16, 67, 70, 40, 131), mask_of(bool, (70,)), causal=True)


@pytest.mark.sanitize
def test_a_cross_section_of_gradients(sdk):
    operands = draw(FLOAT32, 67, 70, 5, 3, [(2,), (), (2,)])
    check_slopes(*operands, mask_of(FLOAT32, (67, 70)), causal=True)


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_lengths(session, dtype):
    lengths = [(1, 1), (1, 700), (3, 300), (5, 3), (16, 16), (17, 65), (64, 128), (131, 33)]
    for (queries, keys), causal in itertools.product(lengths, [False, True]):
        check(session, *draw(dtype, queries, keys, 16), causal=causal)


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_head_sizes(session, dtype):
    for depth, width in [(1, 1), (3, 33), (32, 32), (64, 64), (80, 112), (130, 7), (7, 300)]:
        for queries in (2, 41):
            check(session, *draw(dtype, queries, 70, depth, width), scale=-0.1)


@pytest.mark.parametrize("kind", [bool, FLOAT16, FLOAT32, FLOAT64], ids=str)
def test_masks_of_every_shape(session, kind):
    for queries, causal in itertools.product([1, 70], [False, True]):
        operands = draw(FLOAT32, queries, 150, 16, batches=[(2, 2)] * 3)
        for shape in [(), (150,), (queries, 1), (queries, 150), (2, 1, 1, 150), (2, queries, 150)]:
            check(session, *operands, mask_of(kind, shape), causal=causal)


def test_batch_axes_broadcast(session):
    for batches in [
        [(3,), (), ()],
        [(), (), (2, 3)],
        [(2, 2, 3), (2, 2, 1), (2, 2, 1)],
        [(2, 1, 2, 1, 2), (2, 1, 2, 1), (2,)],
    ]:
        check(session, *draw(FLOAT32, 5, 9, 4, 3, batches))


def test_every_layout(session):
    for layout, queries, kind in itertools.product(LAYOUTS, [1, 35], [bool, FLOAT32]):
        operands = draw(FLOAT32, queries, 70, 16, batches=[(2,)] * 3)
        check(session, *operands, mask_of(kind, (queries, 70)), layout=layout)
    operands = [np.broadcast_to(x[:1], x.shape) for x in draw(FLOAT32, 20, 30, 16)]
    check(session, *operands, np.broadcast_to(True, (20, 30)), layout=broadcast)


def test_what_sees_nothing_gives_zeros(session):
    for queries, mask in itertools.product([1, 70], [np.array(False), np.full(200, -np.inf, "f")]):
        result = compute(session, "attention", *draw(FLOAT32, queries, 200, 16), mask)
        assert_matches(np.abs(result), np.zeros((queries, 16), FLOAT32))


def test_a_huge_finite_mask_hides_nothing_from_a_row_that_it_fills(sdk):
    query, key, value = map(tensord.asarray, draw(FLOAT32, 20, 100, 8))
    mask = tensord.full((20, 100), float(np.finfo(FLOAT32).min))

    def total(value):
        return tensord.sum(tensord.nn.attention(query, key, value, mask))

    np.testing.assert_allclose(np.asarray(tensord.grad(total)(value)), 20 / 100, 1e-5)


def test_huge_scores_pick_one_key(session):
    query, key, value = draw(FLOAT32, 70, 200, 8)
    result = compute(session, "attention", query, key, value, scale=1e20)
    assert_matches(result, value[np.argmax(query @ key.T, axis=1)])


def test_nan_and_infinite_scores_spoil_their_own_rows_alone(session):
    query, key, value = draw(FLOAT32, 70, 140, 16)
    mask = np.zeros((70, 140), FLOAT32)
    query[1, 2], mask[5, 100], mask[66, 3] = np.nan, np.inf, np.nan
    check(session, query, key, value, mask)
    check(session, query[1:3], key, value)


def test_empty_sides(session):
    for sides in [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 4, 0), (0, 0, 0, 0)]:
        check(session, *draw(FLOAT16, *sides), np.ones(sides[:2], bool), causal=True)
    check(session, *draw(FLOAT32, 2, 3, 4, 5, [(0,), (), (1,)]))


@pytest.mark.parametrize(
    ("shapes", "words"),
    [
        ([(4,), (3, 4), (3, 5)], "each needs an axis of tokens and one of features"),
        ([(2, 4), (3, 5), (3, 5)], "a query has 4 features, so a key needs 4"),
        ([(2, 4), (3, 4), (4, 5)], "3 keys need 3 values"),
        ([(8, 2, 4), (2, 3, 4), (2, 3, 5)], "cannot broadcast [8] with [2]"),
        ([(2, 4), (3, 4), (3, 5), (3, 2)], "the mask [3,2] must broadcast to [2,3]"),
        ([(2, 4), (3, 4), (3, 5), (1, 2, 3)], "the mask [1,2,3] must broadcast to [2,3]"),
    ],
)
def test_shapes_that_do_not_fit_are_refused(session, shapes, words):
    kind, message = refusal(session, "attention", *(np.ones(shape, "f") for shape in shapes))
    assert kind == pb.ERROR_KIND_VALUE
    assert words in message


def test_a_mask_of_integers_is_refused(session):
    """A tokenizer's mask of 0 and 1 would otherwise be added to the scores."""
    kind, message = refusal(session, "attention", *draw(FLOAT32, 2, 3, 4), np.ones(3, np.int64))
    assert kind == pb.ERROR_KIND_TYPE
    assert "mask must be bool" in message


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_gradients(sdk, dtype):
    check_slopes(*draw(dtype, 70, 35, 6, 4), causal=True)
    check_slopes(*draw(dtype, 35, 140, 6, 4), mask_of(bool, (35, 140)), scale=0.7)


def test_gradients_of_wide_heads_groups_and_few_queries(sdk):
    check_slopes(*draw(FLOAT32, 20, 18, 140, 131))
    check_slopes(*draw(FLOAT64, 5, 7, 3, 2, [(2, 2, 3), (2, 2, 1), (2, 1)]), causal=True)
    check_slopes(*draw(FLOAT64, 1, 140, 16), mask_of(FLOAT64, (140,)))
    check_slopes(*draw(FLOAT64, 2, 0, 3))


@pytest.mark.parametrize("shape", [(), (70,), (35, 1), (35, 70), (2, 1, 1, 70), (2, 1, 35, 70)])
def test_gradients_of_a_floating_mask(sdk, shape):
    operands = draw(FLOAT64, 35, 70, 3, batches=[(2, 2)] * 3)
    check_slopes(*operands, mask_of(FLOAT64, shape), causal=len(shape) == 4)


@pytest.mark.parametrize("shape", [(7,), (5, 7)])
def test_gradients_of_gradients(sdk, shape):
    operands = draw(FLOAT64, 5, 7, 3, 2, [(2,), (), (2,)])
    check_slopes(*operands, mask_of(FLOAT64, shape), causal=True, order=2)


@pytest.mark.sanitize
@pytest.mark.special_kernel
def test_memory_is_linear_in_the_length(start_client):
    def loss(query, key, value, bias):
        return tensord.sum(tensord.nn.attention(query, key, value, bias, causal=True))

    def allocated(sdk, length):
        operands = [*draw(FLOAT32, length, length, 4), np.zeros(length, FLOAT32)]
        operands = [tensord.asarray(x) for x in operands]
        tensord.eval(*operands)
        before = sdk.stats()["allocated_bytes"]
        total, gradients = tensord.value_and_grad(loss, (0, 1, 2, 3))(*operands)
        tensord.eval(total, *gradients)
        return sdk.stats()["allocated_bytes"] - before

    # Each of the CPU's threads has a workspace, which a long sequence is the first to need.
    with connect(start_client("--threads", 1)) as sdk:
        short, long = allocated(sdk, 160), allocated(sdk, 320)
    # A further token has about 30 numbers to store. It would have 480 scores.
    assert 0 < long - short < 160 * 50 * 4


@pytest.mark.large
@pytest.mark.special_kernel
def test_a_long_sequence_needs_little_memory(start_confined):
    """Its scores would take 1 GiB, and so would the constant mask if each head had a copy."""
    session = start_confined("32MiB").open()
    query, key, value = draw(FLOAT32, 2048, 2048, 4, batches=[(64,), (), ()])
    mask = session.op("ones", shape=[2048], dtype=np.dtype(bool))
    result = session.get(session.op("attention", query, key, value, mask, causal=True))
    assert_close(result[-1], oracle(query[-1], key, value, causal=True), FLOAT32)


@pytest.mark.special_kernel
def test_heads_are_split_and_merged_without_a_copy(session):
    packed = np.random.default_rng(0).normal(size=(2, 20, 3, 4, 8)).astype(FLOAT32)
    whole = session.upload(packed)
    parts = [session.op("slice", whole, 0, 0, i, 0, 0, sizes=[2, 20, 1, 4, 8]) for i in range(3)]
    parts = [session.op("reshape", part, shape=[2, 20, 4, 8]) for part in parts]
    heads = [session.op("transpose", part, axes=[0, 2, 1, 3]) for part in parts]
    tokens = session.op("transpose", session.op("attention", *heads), axes=[0, 2, 1, 3])
    with session.counting() as grown:
        merged = session.get(session.op("reshape", tokens, shape=[2, 20, 32]))
    assert grown["kernel_launches"] == 1
    expected = oracle(*packed.transpose(2, 0, 3, 1, 4)).swapaxes(1, 2).reshape(2, 20, 32)
    assert_close(merged, expected, FLOAT32)


def test_bits_do_not_depend_on_the_threads(start_client):
    operands = [*draw(FLOAT32, 150, 200, 24, batches=[(4,)] * 3), mask_of(FLOAT32, (150, 200))]

    def run(number):
        with connect(start_client("--threads", number, FAKE_CUDA_SEED=number)):
            loss = tensord.grad(lambda *x: tensord.sum(tensord.nn.attention(*x) ** 2), (0, 1, 2, 3))
            return [np.asarray(gradient) for gradient in loss(*map(tensord.asarray, operands))]

    for first, second in zip(run(1), run(5), strict=True):
        assert_matches(first, second)


@pytest.mark.long
@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
@pytest.mark.parametrize("kind", [None, "causal", bool, float], ids=str)
def test_pytorch_agrees_forward_and_backward(sdk, dtype, kind):
    torch = pytest.importorskip("torch")
    attend = torch.nn.functional.scaled_dot_product_attention
    for sides in [
        (67, 131, 24, 24),
        (131, 67, 5, 33),
        (2, 200, 16, 16),
        (0, 5, 4, 4),
        (5, 0, 4, 4),
    ]:
        operands = draw(dtype, *sides, batches=[(2, 2), (2, 1), (2, 1)])
        if kind in (bool, float):
            operands.append(mask_of(bool if kind is bool else dtype, (2, 1, *sides[:2])))
        moving = tuple(i for i, x in enumerate(operands) if x.dtype != bool)
        theirs = [torch.tensor(x, requires_grad=x.dtype != bool) for x in operands]
        expected = attend(*theirs, is_causal=kind == "causal")
        slopes = torch.autograd.grad(
            expected.sin().sum(), [theirs[i] for i in moving], materialize_grads=True
        )

        def loss(*ours):
            result = tensord.nn.attention(*ours, causal=kind == "causal")
            return tensord.sum(tensord.sin(result)), result

        gradients, result = tensord.grad(loss, moving, has_aux=True)(
            *map(tensord.asarray, operands)
        )
        for actual, wanted in zip([result, *gradients], [expected, *slopes], strict=True):
            assert_close(np.asarray(actual), wanted.detach().numpy(), dtype, 64)

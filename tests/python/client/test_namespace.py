"""What the namespace does on the Python side: views, other spellings, and facts about dtypes."""

import inspect
import itertools
import json
import operator
import subprocess

import ml_dtypes
import numpy as np
import pytest
from client_helpers import assert_same, connect, counted

import tensord

pytestmark = pytest.mark.usefixtures("session")

BLOCK = np.arange(24.0).reshape(2, 1, 3, 4) ** 2
SQUARE = np.array([[4.0, 1.0, -2.0], [1.0, 3.0, 0.5], [-2.0, 0.5, 5.0]])
DTYPES = list(np.__array_namespace_info__().dtypes())
GRID_NAMES = {
    "grid_collect": "Explosion.collect",
    "grid_match": "score",
    "grid_ok": "Batch.ok",
    "grid_to_tensor": "Batch.to_tensor",
}


def test_every_op_has_a_documented_function(bin_dir):
    listed = subprocess.run([bin_dir / "tensord", "--list-ops"], capture_output=True, check=True)
    for op in json.loads(listed.stdout)["ops"]:
        home = op["family"] in ("nn", "logic", "linalg", "fft", "random", "grid", "mem")
        module = getattr(tensord, op["family"]) if home else tensord
        name = "compile" if op["name"] == "call" else op["name"].removeprefix("random_")
        if op["family"] == "grid":
            assert not hasattr(tensord, name)
            name = GRID_NAMES.get(name, name.removeprefix("grid_"))
        assert operator.attrgetter(name)(module).__doc__, op["name"]


@pytest.mark.parametrize(
    ("function", "parameters"),
    [
        (tensord.fft.fftfreq, "n, /, d=1.0, *, dtype=None, device=None, session=None"),
        (tensord.full_like, "x, /, fill_value, dtype=None, *, device=None"),
        (tensord.meshgrid, "*arrays, indexing='xy'"),
        (tensord.roll, "x, /, shift, axis=None"),
        (tensord.searchsorted, "x1, x2, /, side='left', sorter=None"),
        (tensord.linalg.matrix_power, "x, n, /"),
    ],
)
def test_generated_signatures_suit_the_standard_and_numpy(function, parameters):
    bare = [
        one.replace(annotation=one.empty) for one in inspect.signature(function).parameters.values()
    ]
    assert str(inspect.Signature(bare)) == f"({parameters})"


@pytest.mark.parametrize(
    "view",
    [
        lambda xp, x: xp.expand_dims(x, axis=(0, -2)),
        lambda xp, x: xp.squeeze(x, 1),
        lambda xp, x: xp.squeeze(x[:1]),
        lambda xp, x: xp.moveaxis(x, (0, -1), (2, 0)),
        lambda xp, x: xp.matrix_transpose(x),
        lambda xp, x: xp.unstack(x, axis=-2)[1],
        lambda xp, x: xp.broadcast_arrays(x, x[0])[0],
    ],
)
def test_a_write_through_a_view_reaches_its_base(view):
    ours, theirs = tensord.asarray(BLOCK), BLOCK.copy()
    assert_same(view(tensord, ours), view(np, theirs))
    view(tensord, ours)[..., 0] = -1
    view(np, theirs)[..., 0] = -1
    assert_same(ours, theirs)


@pytest.mark.parametrize(
    "call",
    [
        lambda xp, x: xp.stack([x, BLOCK], axis=-1),
        lambda xp, x: xp.stack(x),
        lambda xp, x: xp.stack([x + 1, x * 2, -x] * 1400, axis=-2),
        lambda xp, x: xp.broadcast_arrays(x, [[1], [2], [3]])[1],
        lambda xp, x: xp.clip(x, 4, 100),
        lambda xp, x: xp.clip(x, max=x[0]),
        lambda xp, x: xp.clip(xp.astype(x, xp.int16), min=9),
        lambda xp, x: xp.diff(x, axis=2, n=2, prepend=x[:, :, 1:], append=0.1),
        lambda xp, x: xp.diff(x[0, 0, 0], 2, append=[0.1, 0.2]),
        lambda xp, x: xp.diff(xp.astype(x, xp.int64), prepend=0),
        lambda xp, x: xp.eye(2, 3, k=1, dtype=xp.int8),
        lambda xp, x: xp.eye(2, k=2**90, dtype=xp.int8),
        lambda xp, x: xp.full(2, x[0, 0, 0, 1] / 3),
        lambda xp, x: xp.arange(x.max() + 1e9, 1e9 + 600),
        lambda xp, x: xp.linspace(1e9, x.max() + 1e9, 3),
        lambda xp, x: xp.linspace(np.float64(1e9), 1e9 + 1, 5),
        lambda xp, x: xp.searchsorted(xp.flip(x[0, 0, 0]), 4, side="right", sorter=[3, 2, 1, 0]),
        lambda xp, x: xp.where(x > 99)[2],
        lambda xp, x: xp.meshgrid(x[0, 0, 0], x[0, 0, :, 0], indexing="ij")[1],
        lambda xp, x: xp.tensordot(x, x, axes=([0, 3], [0, -1])),
        lambda xp, x: xp.tensordot(x, x, axes=(2, 2)),
        lambda xp, x: xp.tensordot(x, x[0, 0].T, axes=1),
        lambda xp, x: xp.linalg.matrix_norm(x, ord=-xp.inf, keepdims=True),
        lambda xp, x: xp.linalg.matrix_norm(x, ord=1.0),
    ],
)
def test_pythons_own_spellings(call):
    assert_same(call(tensord, tensord.asarray(BLOCK)), call(np, BLOCK))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda x: tensord.squeeze(x, 0), ValueError, "side is not 1"),
        (lambda x: tensord.expand_dims(x, axis=5), IndexError, "axis 5"),
        (lambda x: tensord.expand_dims(x, axis=(1, 1)), ValueError, "twice"),
        (lambda x: tensord.moveaxis(x, (0, 1), 2), ValueError, "2 axes to 1"),
        (lambda x: tensord.where(x > 0, x), ValueError, "or neither"),
        (lambda x: tensord.stack([]), ValueError, "at least one"),
        (lambda x: tensord.concat(3), TypeError, "list of arrays"),
        (lambda x: tensord.broadcast_shapes((2,), (3,)), ValueError, "2 and 3 differ"),
        (lambda x: tensord.tensordot(x, x, axes=[0]), ValueError, "a count or a pair"),
        (lambda x: tensord.linalg.matrix_norm(x, ord=3), ValueError, "nuc"),
        (lambda x: tensord.finfo(tensord.int8), ValueError, "not int8"),
        (lambda x: tensord.iinfo(x), ValueError, "not float64"),
        (lambda x: tensord.isdtype(x.dtype, "float"), ValueError, "'real floating'"),
        (lambda x: tensord.result_type(), ValueError, "at least one"),
        (lambda x: tensord.result_type(x, "text"), TypeError, "not a supported dtype"),
    ],
)
def test_bad_arguments_are_named(call, error, words):
    with pytest.raises(error, match=words) as raised:
        call(tensord.asarray(BLOCK))
    assert isinstance(raised.value, tensord.Error)


@pytest.mark.parametrize(
    "name",
    [
        *("unique_all", "unique_counts", "unique_inverse"),
        *("linalg.eig", "linalg.eigh", "linalg.qr", "linalg.slogdet", "linalg.svd"),
    ],
)
def test_named_results_have_numpys_fields(name):
    ours, theirs = (operator.attrgetter(name)(xp)(xp.asarray(SQUARE)) for xp in (tensord, np))
    assert ours._fields == theirs._fields
    assert [one.shape for one in ours] == [one.shape for one in theirs]


@pytest.mark.parametrize("name", [*DTYPES[1:], "float16", "bfloat16"])
def test_limits_are_numpys(name):
    integer = "int" in name
    fields = ["bits", "min", "max"] + ([] if integer else ["eps", "smallest_normal"])
    query = "iinfo" if integer else "finfo"
    ours, theirs = getattr(tensord, query)(getattr(tensord, name)), getattr(ml_dtypes, query)(name)
    assert ours.dtype == theirs.dtype
    for field in fields:
        assert getattr(ours, field) == np.asarray(getattr(theirs, field)).item(), field


def test_promotion_is_numpys_and_costs_no_round_trip(session):
    def compare():
        for left, right in itertools.product(DTYPES, repeat=2):
            assert tensord.result_type(left, right) == np.result_type(left, right)
            assert tensord.can_cast(left, right) == np.can_cast(left, right)
        for dtype, number in itertools.product(DTYPES, [True, 1, 1.0, 1j, np.float64(1)]):
            assert tensord.result_type(number, dtype) == np.result_type(number, dtype)

    assert counted(session, compare)["round_trips"] == 0


def test_kinds_are_numpys():
    ours, theirs = tensord.__array_namespace_info__(), np.__array_namespace_info__()
    kinds = "bool", "signed integer", "unsigned integer", "real floating", "complex floating"
    for kind in None, "integral", "numeric", kinds[::2], *kinds:
        assert ours.dtypes(kind=kind) == theirs.dtypes(kind=kind)
    assert tensord.isdtype(tensord.bfloat16, "real floating")
    assert tensord.isdtype(tensord.int8, ("bool", tensord.int8))
    assert not tensord.isdtype(tensord.int8, tensord.uint8)


@pytest.mark.parametrize(
    ("real", "complex_"), [("float32", "complex64"), ("float64", "complex128")]
)
def test_defaults_follow_the_session(daemon, real, complex_):
    with connect(daemon, dtype=real):
        info = tensord.__array_namespace_info__()
        assert info.devices() == (info.default_device(),) == ("cpu",)
        defaults = info.default_dtypes()
        assert (defaults["real floating"], defaults["complex floating"]) == (real, complex_)
        reals = tensord.eye(2), tensord.linspace(0, 1, 3), tensord.fft.fftfreq(4, d=2)
        assert [one.dtype for one in reals] == [real] * 3
        complexes = tensord.asarray(1j), tensord.full(2, 1j), tensord.linspace(0, 1j, 3)
        assert [one.dtype for one in complexes] == [complex_] * 3

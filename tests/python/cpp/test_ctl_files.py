"""The files that tensorctl reads and writes, against NumPy."""

import json
import os
import struct

import numpy as np
import pytest

from .helpers import BAD_INPUT, COPY, X, assert_same

DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def write_safetensors(path, arrays):
    header, data = {"__metadata__": {"format": "np"}}, b""
    for name, array in arrays.items():
        header[name] = {
            "dtype": f"{array.dtype.kind.upper()}{array.itemsize * 8}",
            "shape": array.shape,
            "data_offsets": [len(data), len(data) + array.nbytes],
        }
        data += array.tobytes()
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


def read_safetensors(path):
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    arrays = {}
    for name, entry in json.loads(content[8:start]).items():
        dtype = np.dtype(f"{entry['dtype'][0].lower()}{int(entry['dtype'][1:]) // 8}")
        first, end = (start + offset for offset in entry["data_offsets"])
        assert first % dtype.itemsize == 0
        arrays[name] = np.frombuffer(content[first:end], dtype).reshape(entry["shape"])
    return arrays


@pytest.mark.parametrize("dtype", DTYPES)
def test_npy_in_any_order_and_version(run, dtype):
    x = np.random.default_rng(0).integers(0, 100, (2, 3, 4)).astype(dtype)
    if x.dtype.kind == "c":
        x.imag = -x.real - 1
    swapped = x.astype(x.dtype.newbyteorder(">"))
    stored = {
        "a": (np.asfortranarray(x), 1),
        "b": (swapped, 2),
        "c": (np.asfortranarray(swapped), 3),
    }
    words = []
    for name, (array, version) in stored.items():
        with open(f"{name}.npy", "wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
        words += ["--in", f"{name}={name}.npy"]
    run([{"op": "concat", "args": list(stored), "out": "y"}], *words, "--out", "y=y.npy")
    assert_same(np.load("y.npy"), np.concatenate([x, x, x]))


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (5,), (1100, 1000)])
def test_npy_of_any_shape_may_replace_its_input(run, shape):
    x = np.random.default_rng(0).random(shape)
    np.save("x.npy", np.array(x, order="F"))
    run([{"op": "negative", "args": ["x"], "out": "y"}], "--in", "x=x.npy", "--out", "y=x.npy")
    assert_same(np.load("x.npy"), -x)


def test_safetensors_by_name_or_key(run, tmp_path):
    small = np.array([1, 2, 3], np.int8)
    write_safetensors(tmp_path / "a:b.safetensors", {"layer:bias": small, "x": X})
    ops = [{"op": "add", "args": ["x", "b"], "out": "y"}]
    inputs = ["--in", "x=a:b.safetensors", "--in", "b=a:b.safetensors:layer:bias"]
    run(ops, *inputs, "--out", "b=out.safetensors", "--out", "y=./out.safetensors:total")
    written = read_safetensors(tmp_path / "out.safetensors")
    assert written.keys() == {"b", "total"}
    assert_same(written["b"], small)
    assert_same(written["total"], X + small)
    failed = run(ops, *inputs[:2], "--in", "b=a:b.safetensors", status=BAD_INPUT)
    assert 'no tensor "b"; it holds "layer:bias", "x"' in failed.stderr


def test_complex_numbers(run, tmp_path):
    ops = [
        {"op": "multiply", "args": ["x", {"real": 1, "imag": -0.5}], "out": "y"},
        {"op": "full", "attrs": {"shape": [], "fill_value": {"imag": "inf"}}, "out": "z"},
    ]
    words = ["--in", "x=x.npy", "--out", "y=y.safetensors", "--out", "z"]
    assert run(ops, *words).stdout.endswith("z: complex64[]\n0+infj\n")
    assert_same(read_safetensors(tmp_path / "y.safetensors")["y"], X * (1 - 0.5j))
    outputs = json.loads(run(ops, *words, "--json").stdout)["outputs"]
    assert outputs[1]["values"] == {"real": 0, "imag": "inf"}
    run(COPY, "--in", "x=y.safetensors", "--out", "y=y.npy")
    assert_same(np.load("y.npy"), X * (1 - 0.5j))


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.array([{}]), "Python objects"),
        (np.zeros(2, "i4,f4"), "structured"),
        (np.zeros(2, "M8[s]"), "<M8[s]"),
        (np.array(["text"]), "<U4"),
    ],
)
def test_unreadable_npy(run, array, message):
    np.save("x.npy", array)
    assert message in run(COPY, "--in", "x=x.npy", status=BAD_INPUT).stderr


@pytest.mark.parametrize(
    ("last", "status", "message"),
    [
        ({"op": "matmul", "args": ["y", "y"]}, 1, "op 1 (matmul)"),
        ({"op": "take", "args": ["y", 7]}, 1, "op 1 (take)"),
        ({"op": "qr", "args": ["y"], "attrs": {"mode": "r"}}, 1, "one of reduced, complete"),
        ({"op": "unstack", "args": ["y"]}, 1, "each of its 2 results"),
        ({"op": "summ", "args": ["y"]}, 1, "summ"),
        ({"op": "sum", "args": ["y"], "attrs": {"axes": 0}}, 1, "axes"),
        ({"op": "astype", "args": ["y"], "attrs": {"dtype": "bfloat16"}}, BAD_INPUT, "bfloat16"),
    ],
)
def test_a_failed_run_leaves_files_alone(run, tmp_path, last, status, message):
    (tmp_path / "y.npy").write_text("old")
    words = ["--in", "x=x.npy", "--out", "y=y.npy", "--out", "z=z.npy"]
    assert message in run([*COPY, {**last, "out": "z"}], *words, status=status).stderr
    assert (tmp_path / "y.npy").read_text() == "old"
    assert sorted(os.listdir()) == ["batch.json", "x.npy", "y.npy"]

"""`save` and `load`, with NumPy and the safetensors package as peers."""

import io
import json
import os
import tracemalloc

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
from client_helpers import assert_same, run_python

import tensord
from tensord._files import disk

pytestmark = pytest.mark.usefixtures("session")

DTYPES = [np.dtype(code) for code in "?bhilBHILefdFD"]
LARGE = 3 * 2**18 + 5  # As float32: several chunks, and a part of one.


def sample(shape, dtype):
    real, imaginary = np.random.default_rng(0).integers(0, 100, (2, *shape))
    return np.array(real + 1j * imaginary if np.dtype(dtype).kind == "c" else real, dtype)


def npy_bytes(host, **options):
    file = io.BytesIO()
    np.lib.format.write_array(file, host, **options)
    return file.getvalue()


def npy_with(descr="'<f4'", shape="(2,)", data=bytes(8)):
    header = f"{{'descr': {descr}, 'fortran_order': False, 'shape': {shape}}}".encode()
    return b"\x93NUMPY\1\0" + len(header).to_bytes(2, "little") + header + data


def entry(**changes):
    return {"dtype": "F32", "shape": [2], "data_offsets": [0, 8], **changes}


def safetensors_with(header, data=bytes(8)):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_npy_files_are_numpys_to_the_byte(tmp_path, dtype):
    for shape in (), (0, 3), (5,), (2, 3, 4):
        host = sample(shape, dtype)
        tensord.save(tmp_path / "x.npy", tensord.asarray(host))
        assert (tmp_path / "x.npy").read_bytes() == npy_bytes(host)
        assert_same(tensord.load(tmp_path / "x.npy"), host)


@pytest.mark.parametrize("shape", [(), (2, 3, 4), (LARGE // 7, 7)], ids=str)
@pytest.mark.parametrize("dtype", ["<f4", ">f4", ">i2", ">c8"])
@pytest.mark.parametrize("order", "CF")
def test_any_order_of_axes_and_bytes(tmp_path, shape, dtype, order):
    host = np.array(sample(shape, dtype), order=order)
    np.save(tmp_path / "x.npy", host)
    assert_same(tensord.load(tmp_path / "x.npy"), host.astype(dtype[1:]))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
def test_every_version_of_npy_under_any_name(tmp_path, version):
    (tmp_path / "data").write_bytes(npy_bytes(np.arange(3), version=version))
    assert_same(tensord.load(str(tmp_path / "data")), np.arange(3))


def test_safetensors_files_go_both_ways(tmp_path):
    hosts = {f'{dtype} "é"\n': sample((3,), dtype) for dtype in [*DTYPES[:-1], ml_dtypes.bfloat16]}
    hosts |= {"": sample((), "f4"), "empty": sample((0, 2), "i8"), "large": sample((LARGE,), "f4")}
    safetensors.numpy.save_file(hosts, tmp_path / "theirs.safetensors", metadata={"by": "them"})
    arrays = tensord.load(tmp_path / "theirs.safetensors")
    tensord.save(tmp_path / "ours.SafeTensors", arrays, metadata={"by": "us"})
    with safetensors.safe_open(tmp_path / "ours.SafeTensors", "numpy") as ours:
        assert ours.metadata() == {"by": "us"}
        assert set(ours.keys()) == arrays.keys() == hosts.keys()
        for name, host in hosts.items():
            assert arrays[name].dtype == host.dtype
            np.testing.assert_array_equal(np.asarray(arrays[name]), host)
            np.testing.assert_array_equal(ours.get_tensor(name), host, strict=True)


def test_views_and_lengths_that_depend_on_data_are_saved(tmp_path):
    host = sample((4, 6), "f4")
    x, path = tensord.asarray(host), tmp_path / "x.safetensors"
    tensord.save(path, {"view": x.T[::-1], "masked": x[x > 50]})
    saved = safetensors.numpy.load_file(path)
    np.testing.assert_array_equal(saved["view"], host.T[::-1], strict=True)
    np.testing.assert_array_equal(saved["masked"], host[host > 50], strict=True)
    tensord.save(path, {})
    assert safetensors.numpy.load_file(path) == tensord.load(path) == {}


def test_names_choose_tensors(tmp_path):
    path = tmp_path / "x.safetensors"
    header = {"a": entry(), "b": entry(dtype="F8_E4M3", data_offsets=[8, 10])}
    path.write_bytes(safetensors_with(header, bytes(10)))
    assert list(tensord.load(path, names=["a"])) == ["a"]
    with pytest.raises(tensord.FileFormatError, match=r"'b' as 'F8_E4M3'.* names="):
        tensord.load(path)
    with pytest.raises(tensord.FileFormatError, match=r"has no 'c'; it holds \['a', 'b'\]"):
        tensord.load(path, names=["c"])


@pytest.mark.parametrize("layout", [lambda host: host, lambda host: host.astype(">f4").T])
def test_a_large_tensor_is_streamed(tmp_path, layout):
    np.save(tmp_path / "in.npy", layout(np.ones((2**12, 2**11), np.float32)))
    tracemalloc.start()
    try:
        tensord.save(tmp_path / "out.npy", tensord.load(tmp_path / "in.npy"))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2**25 * 0.6  # A download reserves 16 MiB that it never touches.
    assert np.load(tmp_path / "out.npy").sum() == 2**23


DAMAGED = {
    "empty": (b"", "is empty"),
    "text": (b"1,2,3\n", "neither a .npy nor a safetensors file: it starts with b'1,2"),
    "npz": (b"PK\3\4" + bytes(40), "zip archive"),
    "pickle": (npy_bytes(np.array([{}])), "pickled Python objects"),
    "strings": (npy_bytes(np.array(["a"])), "holds '<U1'"),
    "structure": (npy_bytes(np.ones(1, "f4,f4")), "reads booleans and numbers"),
    "version": (b"\x93NUMPY\4\0" + bytes(40), "version 4"),
    "npy header": (b"\x93NUMPY\2\0\xff\xff\xff\xff", "claims a header of 4294967295 bytes"),
    "npy code": (npy_with(descr="__import__('sys').exit()"), "damaged header"),
    "npy nesting": (npy_with(shape="(" * 4000), "damaged header"),
    "npy negative": (npy_with(shape="(-1, -2)"), "negative side"),
    "npy huge": (npy_with(shape=f"({2**62}, 4)"), "too large"),
    "npy lie": (npy_with(shape=f"({2**40},)"), "cut short: .* takes 4398046511104 bytes, but 8"),
    "npy twice": (npy_with() * 2, "more than one array"),
    "header": ((2**63).to_bytes(8, "little") + b"{}", "the limit is 100000000"),
    "json": (safetensors_with(b'{"a": '), "not valid JSON"),
    "utf-8": (safetensors_with(b'{"\xff": 1}'), "not valid JSON"),
    "nesting": (safetensors_with(b'{"a":' + b"[" * 10**5), "not valid JSON"),
    "repeat": (safetensors_with(b'{"a": 1, "a": 2}'), "'a' appears twice"),
    "entry": (safetensors_with({"a": 1}), "'a' has no dtype"),
    "shape": (safetensors_with({"a": entry(shape=[2.0])}), "list of counts"),
    "rank": (safetensors_with({"a": entry(shape=[2**62] * 10**5)}), "100000 axes"),
    "offsets": (safetensors_with({"a": entry(data_offsets=[8, 0])}), "a start and an end"),
    "lie": (safetensors_with({"a": entry(shape=[2**40])}), "offsets span 8"),
    "overlap": (safetensors_with({"a": entry(), "b": entry()}), "'b' starts at byte 0"),
    "too long": (safetensors_with({"a": entry()}, bytes(9)), "too long"),
}


@pytest.mark.parametrize("case", DAMAGED)
def test_a_bad_file_is_refused_before_any_upload(session, tmp_path, case):
    content, words = DAMAGED[case]
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(tensord.FileFormatError, match=f"bad' .*{words}") as raised:
        tensord.load(tmp_path / "bad")
    assert len(str(raised.value)) < len(str(tmp_path)) + 200
    assert session.stats()["bytes_uploaded"] == 0


@pytest.mark.parametrize("content", [npy_with(), safetensors_with({"a": entry()})], ids=len)
def test_a_file_that_is_cut_anywhere_is_refused(tmp_path, content):
    for length in range(len(content)):
        (tmp_path / "cut").write_bytes(content[:length])
        with pytest.raises(tensord.FileFormatError, match="cut short" if length > 8 else None):
            tensord.load(tmp_path / "cut")


def test_a_file_that_shrinks_while_it_is_read(session, tmp_path, monkeypatch, caplog):
    path, read = tmp_path / "x.npy", disk.Region.__getitem__
    np.save(path, np.ones(LARGE))

    def shrinking(region, span):
        os.truncate(path, 2**21)
        return read(region, span)

    monkeypatch.setattr(disk.Region, "__getitem__", shrinking)
    with pytest.raises(tensord.FileFormatError, match=r"x\.npy' was cut short"):
        tensord.load(path)
    assert not caplog.records
    assert session.stats()["live_handles"] == 0


def test_paths_that_are_no_files(tmp_path):
    os.mkfifo(tmp_path / "pipe.npy")
    for use in tensord.load, lambda path: tensord.save(path, tensord.ones(1)):
        with pytest.raises(FileNotFoundError, match=r"absent/x\.npy"):
            use(tmp_path / "absent" / "x.npy")
        with pytest.raises(tensord.Error, match="not a regular file"):
            use(tmp_path / "pipe.npy")
        with pytest.raises(tensord.InvalidTypeError, match="must be a path"):
            use(io.BytesIO())


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("x.npz", lambda x: x, "must end in .npy or .safetensors"),
        ("x.npy", lambda x: {"x": x}, "goes in a .safetensors file"),
        ("x.npy", lambda x: tensord.astype(x, "bfloat16"), "cannot hold bfloat16"),
        ("x.npy", lambda x: x[tensord.asarray([2])], "out of range"),
        ("x.safetensors", lambda x: x, "takes a dict"),
        ("x.safetensors", lambda x: {1: x}, "strings to tensord arrays"),
        ("x.safetensors", lambda x: {"__metadata__": x}, "reserves"),
        ("x.safetensors", lambda x: {"\ud800": x}, "valid Unicode"),
        ("x.safetensors", lambda x: {"x": tensord.astype(x, "complex128")}, "complex128"),
        ("x.safetensors", lambda x: {"x": x, "y": x[tensord.asarray([2])]}, "out of range"),
    ],
)
def test_a_save_that_fails_leaves_the_old_file(tmp_path, name, make, words):
    (tmp_path / name).write_text("old")
    with pytest.raises(tensord.Error, match=words):
        tensord.save(tmp_path / name, make(tensord.ones(2)))
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {name: "old"}


def test_a_full_disk_or_ctrl_c_leaves_the_old_file(daemon, tmp_path):
    (tmp_path / "x.npy").write_text("old")
    script = f"""
        import os, resource, signal
        os.chdir({str(tmp_path)!r})
        resource.setrlimit(resource.RLIMIT_FSIZE, (2**21, 2**21))
        x = tensord.ones(2**22)
        for handler in signal.SIG_IGN, signal.default_int_handler:
            signal.signal(signal.SIGXFSZ, handler)
            try:
                tensord.save("x.npy", x)
            except (OSError, KeyboardInterrupt) as error:
                print(repr(error), getattr(error, "filename", ""))
        print(int(tensord.sum(x)))
    """
    done = run_python(script, daemon.env)
    assert done.stdout == f"OSError(27, 'File too large') x.npy\nKeyboardInterrupt() \n{2**22}\n"
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"x.npy": "old"}


def test_a_save_keeps_links_and_permissions(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link.npy"
    real.touch(0o600)
    link.symlink_to(real)
    tensord.save(link, tensord.asarray([1]))
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    assert np.load(real).tolist() == [1]

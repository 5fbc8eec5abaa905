"""tensorctl, the C++ examples and the installed SDK, against NumPy."""

import contextlib
import json
import os
import pty
import re
import select
import shutil
import signal
import socket
import struct
import subprocess
import threading
import time

import numpy as np
import psutil
import pytest
import safetensors.numpy
from sklearn.datasets import load_digits

import tensord

BAD_INPUT, NO_DAEMON, DENIED, TIMED_OUT = 2, 3, 4, 5
DTYPES = ["?", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]
COPY = [{"op": "copy", "args": ["x"], "out": "y"}]
DOUBLE_AND_SUM = [
    {"op": "multiply", "args": ["x", 2], "out": "y"},
    {"op": "sum", "args": ["y"], "attrs": {"axis": [0]}, "out": "z"},
]
STEP = {
    "name": "step",
    "params": ["a"],
    "ops": [{"op": "add", "args": ["a", 1], "out": "b"}],
    "results": ["b"],
}
X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture(autouse=True)
def _in_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("x.npy", X)


@pytest.fixture
def call(bin_dir, daemon):
    def call(program, *words, status=0, **env):
        done = subprocess.run(
            [bin_dir / program, *words],
            env={**daemon.env, **env},
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert done.returncode == status, done.stderr
        assert (done.stderr == "") == (status == 0), done.stderr
        return done

    return call


@pytest.fixture
def ctl(call):
    return lambda *words, **options: call("tensorctl", *words, **options)


@pytest.fixture
def run(ctl, tmp_path):
    def run(ops, *words, command="run", **options):
        text = ops if isinstance(ops, str) else json.dumps({"ops": ops})
        (tmp_path / "batch.json").write_text(text, encoding="utf-8")
        return ctl(command, "batch.json", *words, **options)

    return run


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


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def test_info_ops_and_stats(ctl, daemon):
    info = json.loads(ctl("info", "--json").stdout)
    assert info["address"] == daemon.address
    assert info["limits"]["max_rank"] == 32
    assert info["devices"][-1]["name"] == "cpu"
    assert info["version"] in ctl("--address", daemon.address, "info", TENSORD_ADDRESS="").stdout

    ops = {op["name"]: op for op in json.loads(ctl("--json", "ops").stdout)}
    assert json.loads(ctl("ops", "top_k", "--json").stdout) == ops["top_k"]
    assert ops["sum"]["doc"] in ctl("ops", "sum").stdout
    listing = ctl("ops").stdout
    assert all(op["signature"] in listing for op in ops.values())
    assert '"summ"' in ctl("ops", "summ", status=BAD_INPUT).stderr

    assert "live_bytes" in json.loads(ctl("stats", "--json").stdout)
    assert "kernel_launches" in ctl("stats").stdout


@pytest.fixture
def start_on_stand_in(stand_in, start_daemon):
    return lambda *flags, **env: start_daemon(*flags, env={**stand_in, **env})


def test_info_says_why_a_device_was_passed_over(ctl, start_on_stand_in):
    env = start_on_stand_in("--device", "auto", FAKE_CUDA_DEVICES=0).env
    info = json.loads(ctl("info", "--json", **env).stdout)
    assert [(device["name"], device["default"]) for device in info["devices"]] == [("cpu", True)]
    reason = {each["name"]: each["reason"] for each in info["passed_over"]}["cuda"]
    assert re.search(f"passed over cuda +{re.escape(reason)}", ctl("info", **env).stdout)


def test_devices_are_shown_and_chosen(ctl, run, start_on_stand_in, tmp_path):
    flags = ["--device", "cuda", "--device-memory", "64MiB"]
    gpus = start_on_stand_in(*flags, FAKE_CUDA_CONTROL=tmp_path)
    env = gpus.env
    shown = ctl("info", **env).stdout
    assert re.search(r"device cuda:1 \(default\) +.*; 0 B of 64\S* MiB used\ndevice cpu  ", shown)

    for device in ["cuda:1", "cpu"]:
        plan = run(DOUBLE_AND_SUM, "--in", "x=x.npy", "--device", device, command="explain", **env)
        assert set(re.findall(r"cuda:\d|cpu", plan.stdout)) == {device}
    assert "cuda:0" in run(COPY, "--in", "x=x.npy", "--device", "tpu", status=1, **env).stderr

    move = [{"op": "to_device", "args": ["x"], "device": "cuda:1", "out": "y"}]
    words = ["--in", "x=x.npy", "--device", "cuda:0", "--json"]
    moved = json.loads(run(move, *words, **env).stdout)
    assert moved["outputs"][0]["values"] == X.tolist()
    assert moved["stats"]["bytes_between_devices"] == X.nbytes

    (tmp_path / "fatal").touch()
    lost = json.loads(run(move, *words, status=NO_DAEMON, **env).stdout)
    assert lost["error"]["code"] == "DATA_LOSS"
    assert gpus.process.wait(30) == 1


def test_the_config_file_is_obeyed(ctl, run, daemon, tmp_path):
    config = tmp_path / "client.toml"
    env = {"TENSORD_CLIENT_CONFIG": str(config), "TENSORD_ADDRESS": ""}
    assert str(config) in ctl("info", status=BAD_INPUT, **env).stderr

    config.write_text(f"address = '{daemon.address}'\ndevice = 'tpu'\ndtype = 'float64'\n")
    ops = [{"op": "add", "args": [0.1, 0.2], "out": "y"}]
    assert 'client.toml", key "device"' in run(ops, status=BAD_INPUT, **env).stderr
    assert run(ops, "--device", "cpu", **env).stdout == f"y: float64[]\n{0.1 + 0.2}\n"


def test_exit_codes_tell_failures_apart(ctl, start_daemon):
    assert "TENSORD_TOKEN" in ctl("info", status=DENIED, TENSORD_TOKEN="wrong").stderr
    stopped = start_daemon()
    stopped.stop()
    down = ctl("stats", "--json", "--address", stopped.address, status=NO_DAEMON)
    assert stopped.address in down.stderr
    assert json.loads(down.stdout)["error"]["code"] == "UNAVAILABLE"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        ctl("info", "--address", address, "--timeout", "0.1", status=TIMED_OUT)
    for words in [[], ["frobnicate"], ["run"], ["info", "--address", "x"], ["info", "--timeout=0"]]:
        ctl(*words, status=BAD_INPUT)


def test_tls_needs_the_daemons_certificate(ctl, start_daemon):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    names = "-addext subjectAltName=DNS:localhost,IP:127.0.0.1"
    for name in ["ours", "other"]:
        files = f"-keyout {name}.key -out {name}.pem"
        subprocess.run(
            f"openssl {request} {names} {files}".split(), check=True, capture_output=True
        )
    secure = start_daemon("--tls-cert", "ours.pem", "--tls-key", "ours.key")
    ctl("info", "--ca", "ours.pem", **secure.env)
    by_name = secure.address.replace("127.0.0.1", "localhost")
    ctl("info", "--ca", "ours.pem", "--address", by_name, **secure.env)
    ctl("info", "--ca", "other.pem", status=NO_DAEMON, **secure.env)
    assert "without TLS" in ctl("info", status=NO_DAEMON, **secure.env).stderr


def test_prints_the_last_result_if_it_is_small(run):
    assert run(DOUBLE_AND_SUM, "--in", "x=x.npy").stdout == "z: float32[3]\n[6, 10, 14]\n"
    large = [{"op": "ones", "attrs": {"shape": [2000], "dtype": "int8"}, "out": "y"}]
    assert run(large).stdout.startswith("y: int8[2000] (over 1000 elements")
    odd = [{"op": "divide", "args": ["x", 0], "out": "y"}, {"op": "top_k", "args": "y"}]
    odd[1] |= {"attrs": {"k": 2}, "out": ["values", "places"]}
    assert json.loads(run(odd, "--in", "x=x.npy", "--json").stdout)["outputs"] == [
        {
            "name": "values",
            "dtype": "float32",
            "shape": [2, 2],
            "values": [["nan", "inf"], ["inf"] * 2],
        },
        {"name": "places", "dtype": "int64", "shape": [2, 2], "values": [[0, 1], [0, 1]]},
    ]


def test_results_that_are_not_asked_for_fuse(run):
    chain = [{"op": "add", "args": ["x", 1], "out": "x"}] * 5
    words = ["--in", "x=x.npy", "--out", "x=y.npy", "--json"]
    assert json.loads(run(chain, *words).stdout)["stats"]["kernel_launches"] == 1
    assert json.loads(run(chain, *words, "--no-optimize").stdout)["stats"]["kernel_launches"] >= 5
    assert_same(np.load("y.npy"), X + 5)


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


def test_a_choice_may_look_like_a_number(run):
    orders = {"a": "nuc", "b": "inf", "c": -1, "d": "1"}
    ops = [
        {"op": "matrix_norm", "args": ["x"], "attrs": {"ord": order}, "out": name}
        for name, order in orders.items()
    ]
    ops += [
        {"op": "vector_norm", "args": ["x"], "attrs": {"ord": "inf"}, "out": "e"},
        {"op": "stack", "args": [*orders, "e"], "out": "y"},
    ]
    run(ops, "--in", "x=x.npy", "--out", "y=y.npy")
    expected = [np.linalg.norm(X, order) for order in ("nuc", np.inf, -1, 1)]
    np.testing.assert_allclose(np.load("y.npy"), [*expected, X.max()], rtol=1e-5)


def test_shapes_that_depend_on_data(run):
    ops = [
        {"op": "greater", "args": ["x", 1], "out": "mask"},
        {"op": "nonzero", "args": ["mask"], "out": ["rows", "columns"]},
        {"op": "gather", "args": ["x", "rows", "columns"], "out": "picked"},
        {"op": "cumulative_sum", "args": ["picked"], "out": "y"},
    ]
    assert run(ops, "--in", "x=x.npy").stdout == "y: float32[4]\n[2, 5, 9, 14]\n"
    assert "depends on data" in run(ops, "--in", "x=x.npy", command="explain").stdout


def test_explain_takes_files_or_types(run):
    from_file = run(DOUBLE_AND_SUM, "--in", "x=x.npy", command="explain").stdout
    assert "multiply" in from_file
    typed = ["--in", "x=float32[2, 3]"]
    assert run(DOUBLE_AND_SUM, *typed, command="explain").stdout == from_file
    assert run(DOUBLE_AND_SUM, *typed, "--graphviz", command="explain").stdout.startswith("digraph")
    plan = json.loads(run(DOUBLE_AND_SUM, *typed, "--json", command="explain").stdout)
    assert plan["text"].strip() == from_file.strip()
    assert "needs a file" in run(DOUBLE_AND_SUM, *typed, status=BAD_INPUT).stderr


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


def test_batch_as_people_save_it(run):
    text = (
        '\ufeff// A comment.\r\n{"ops": [{"op": "minimum", "args": ["x", "-inf"], "out": "é"}]}\r\n'
    )
    assert run(text, "--in", "x=x.npy").stdout.startswith("é: float32[2,3]\n[[-inf, ")


@pytest.mark.parametrize(
    ("ops", "words", "message"),
    [
        ('{"ops": [,]}', [], "line 1, column 10"),
        ('{"ops": [], "ops": []}', [], '"ops" twice'),
        ("[" * 100_000, [], "nested"),
        ('{"op": []}', [], 'unknown key "op"'),
        ([], [], "at least one op"),
        ([{**COPY[0], "atrs": {}}], [], 'op 0: unknown key "atrs"'),
        ([{"op": "copy", "args": ["x"]}], [], 'needs "out"'),
        ([{**COPY[0], "args": [[1]]}], [], "not [1]"),
        ([{**COPY[0], "attrs": {"dtype": "float"}}], [], '"float" is not a dtype'),
        ([{**COPY[0], "args": [{"im": 1}]}], [], 'unknown key "im"'),
        ([{**COPY[0], "args": [{"imag": "x"}]}], [], '"imag" must be a number'),
        ([{**COPY[0], "attrs": {"axis": [0.5]}}], [], "[0.5]"),
        ([{**COPY[0], "args": ["\x1b[2J"]}], [], r'reads "\x1b[2J"'),
        (COPY, ["--out", "w=w.npy"], '--out names "w"'),
        (COPY, ["--in", "w=x.npy"], '--in names "w"'),
        (COPY, ["--in", "x=x.npy"], '"x" twice'),
        (COPY, ["--in", "x.npy"], "NAME=FILE"),
        (COPY, ["--in", "w=absent.npy"], "absent.npy"),
        (COPY, ["--out", "y=y.txt"], ".npy or .safetensors"),
        (COPY, ["--out", "y=absent/y.npy"], "no such directory"),
        (COPY, ["--out", "y=y.npy", "--out", "x=./y.npy"], "overwrite"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_mistakes_are_named(run, ops, words, message):
    assert message in run(ops, "--in", "x=x.npy", *words, status=BAD_INPUT).stderr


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


def relay_slowly(listener, port):
    """Passes one connection on to a loopback port, at 20 MB/s at most."""

    def pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 16):
                sink.sendall(data)
                time.sleep(len(data) / 20e6)
            sink.shutdown(socket.SHUT_WR)

    with listener.accept()[0] as near, socket.create_connection(("127.0.0.1", port)) as far:
        back = threading.Thread(target=pump, args=(far, near), daemon=True)
        back.start()
        pump(near, far)
        back.join()


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_transfer_shows_a_bar_only_on_a_terminal(bin_dir, daemon, tmp_path, terminal):
    ops = [{"op": "ones", "attrs": {"shape": [3_000_000]}, "out": "y"}]
    (tmp_path / "batch.json").write_text(json.dumps({"ops": ops}))
    ours, theirs = pty.openpty() if terminal else os.pipe()
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = int(daemon.address.rpartition(":")[2])
        threading.Thread(target=relay_slowly, args=(listener, port), daemon=True).start()
        env = {**daemon.env, "TENSORD_ADDRESS": f"127.0.0.1:{listener.getsockname()[1]}"}
        command = [bin_dir / "tensorctl", "run", "batch.json", "--out", "y=y.npy"]
        subprocess.run(command, env=env, stderr=theirs, check=True, timeout=120)
    os.write(theirs, b"end")
    shown = os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert (b"download y [=" in shown) if terminal else (shown == b"end")


def with_programs(programs, *ops):
    return json.dumps({"programs": programs, "ops": ops})


def test_programs_loop_and_differentiate(run):
    total = {
        "name": "total",
        "params": ["a"],
        "ops": [
            {"op": "loop", "args": ["a"], "attrs": {"body": "step", "count": 3}, "out": "b"},
            {"op": "square", "args": ["b"], "out": "b"},
            {"op": "sum", "args": ["b"], "out": "c"},
        ],
        "results": "c",
    }
    op = {"op": "value_and_grad", "args": ["x"], "attrs": {"program": "total"}, "out": ["y", "g"]}
    batch = with_programs([STEP, total], op)
    outputs = json.loads(run(batch, "--in", "x=x.npy", "--json").stdout)["outputs"]
    assert [each["values"] for each in outputs] == [((X + 3) ** 2).sum(), (2 * (X + 3)).tolist()]
    assert run(batch, "--in", "x=float32[4]", command="explain").stdout


@pytest.mark.parametrize(
    ("programs", "message"),
    [
        ([], 'op 0: no earlier program is named "step"'),
        ([STEP, STEP], 'program 1: an earlier program is named "step"'),
        ([{**STEP, "params": ["x"]}], 'program 0: op 0 (add) reads "a"'),
        ([{**STEP, "params": ["a", "a"]}], '"params" has "a" twice'),
        ([{**STEP, "results": ["x"]}], '"results" has "x"'),
        ([{**STEP, "results": None}], 'needs "results"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistakes_in_programs_are_named(run, programs, message):
    op = {"op": "call", "args": ["x"], "attrs": {"program": "step"}, "out": "y"}
    assert message in run(with_programs(programs, op), "--in", "x=x.npy", status=BAD_INPUT).stderr


def test_a_loop_shows_its_progress_and_ends_with_ctrl_c(bin_dir, start_daemon, tmp_path):
    daemon = start_daemon()
    attributes = {"body": "step", "count": 10**15, "reported": 1}
    op = {"op": "loop", "args": [0], "attrs": attributes, "out": "y"}
    (tmp_path / "batch.json").write_text(with_programs([{**STEP, "results": ["b", "b"]}], op))
    ours, theirs = pty.openpty()
    command = [bin_dir / "tensorctl", "run", "batch.json"]
    with subprocess.Popen(command, env=daemon.env, stderr=theirs) as process:
        shown = os.read(ours, 1 << 16) if select.select([ours], [], [], 60)[0] else b""
        process.send_signal(signal.SIGINT)
    os.close(ours)
    os.close(theirs)
    assert re.search(rb"loop \[ +\] \d+ of 1000000000000000  \d", shown)
    assert process.returncode == -signal.SIGINT

    def work():
        return psutil.Process(daemon.process.pid).cpu_times().user

    def is_idle():
        before = work()
        time.sleep(0.2)
        return work() == before

    assert any(is_idle() for _ in range(100))


def neighbours(output):
    lines = [re.findall(r"(\d+) \((.*?)\)", line) for line in output.splitlines()[:-1]]
    table = np.array(lines, float)
    return table[..., 0].astype(int), table[..., 1]


@pytest.mark.parametrize(("dtype", "offset"), [("u1", 0), (">i4", 0), ("f2", 0), ("f8", 1e12)])
def test_nearest_neighbors(call, dtype, offset):
    data = (np.random.default_rng(1).random((307, 20)) * 250 + offset).astype(dtype)
    np.save("points.npy", np.asfortranarray(data[:300]))
    np.save("queries.npy", data[300:])
    output = call("nearest_neighbors", "points.npy", "queries.npy", "-k", "4").stdout
    exact = np.linalg.norm(data[300:, None].astype(float) - data[:300], axis=-1)
    rows, distances = neighbours(output)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :4])
    np.testing.assert_allclose(distances, np.sort(exact)[:, :4], rtol=1e-5)
    assert f"round trips: 1, bytes up: {data.nbytes}," in output


@pytest.mark.parametrize("marker", [1e9, 1e20, 3.4e38])
def test_one_far_point_does_not_disturb_the_search(call, marker):
    points = np.random.default_rng(0).normal(size=(200, 3))
    points[-1] = marker
    np.save("points.npy", points)
    rows, _ = neighbours(call("nearest_neighbors", "points.npy").stdout)
    exact = np.linalg.norm(points[:5, None] - points, axis=-1)
    np.testing.assert_array_equal(rows, np.argsort(exact)[:, :5])


def test_nearest_neighbors_defaults_and_mistakes(call):
    rows, distances = neighbours(call("nearest_neighbors", "x.npy").stdout)
    assert rows.tolist() == [[0, 1], [1, 0]]
    assert distances[:, 0].tolist() == [0, 0]
    for queries, message in [(X[0], "matrix"), (X.T, "3 columns"), (X * np.nan, "NaN")]:
        np.save("queries.npy", queries)
        assert message in call("nearest_neighbors", "x.npy", "queries.npy", status=1).stderr
    assert "usage" in call("nearest_neighbors", "x.npy", "-k", "0", status=2).stderr


def epochs(output):
    """A row for each: its number, loss, accuracy and round trips."""
    return np.array([re.findall(r"[\d.]+", line) for line in output.splitlines()], float)


def test_train_mlp_learns_spirals_at_one_round_trip_per_epoch(call):
    _, losses, accuracies, round_trips = epochs(call("train_mlp").stdout).T
    assert losses[-1] < losses[0] / 10
    assert accuracies[-1] >= 0.98
    assert round_trips[1:].tolist() == [1] * 19


def test_train_mlp_shares_its_checkpoint_with_python(call, daemon):
    images, labels = load_digits(return_X_y=True)
    np.save("images.npy", images)
    np.save("labels.npy", labels.astype("u1"))
    words = "train_mlp", "images.npy", "labels.npy", "--checkpoint", "mlp.safetensors"
    assert epochs(call(*words).stdout)[-1, 2] >= 0.95
    saved = safetensors.numpy.load_file("mlp.safetensors")
    x = (images - saved["mean"]) / saved["scale"]
    for layer in "first", "second":
        x = np.maximum(x @ saved[f"{layer}.weight"].T + saved[f"{layer}.bias"], 0)
    assert (
        np.mean(np.argmax(x @ saved["output.weight"].T + saved["output.bias"], 1) == labels) > 0.98
    )

    with tensord.connect(daemon.address, token=daemon.token):
        layers = {
            name: tensord.nn.Linear(64, width)
            for name, width in {"first": 64, "second": 64, "output": 10}.items()
        }
        model = {"mean": tensord.zeros(64), "scale": tensord.zeros(64), **layers}
        optimizer = tensord.optim.AdamW(layers)
        tensord.nn.load_checkpoint("mlp.safetensors", model, optimizer)
        optimizer.steps -= optimizer.steps // 10
        tensord.nn.save_checkpoint("mlp.safetensors", model, optimizer)
    numbers, losses, _, _ = epochs(call(*words).stdout).T
    assert numbers.tolist() == [19, 20]
    assert losses[0] < 0.01


def test_train_mlp_names_mistakes(call):
    np.save("rows.npy", np.ones((5, 2)))
    for labels, message in [(np.ones(5), "integer label"), (-np.ones(5, int), "label -1")]:
        np.save("labels.npy", labels)
        assert message in call("train_mlp", "rows.npy", "labels.npy", status=1).stderr
    assert "usage" in call("train_mlp", "rows.npy", status=2).stderr


def test_an_outside_project_builds_against_the_installed_sdk(bin_dir, daemon, tmp_path):
    cache = bin_dir.parent / "CMakeCache.txt"
    if not cache.exists() or not shutil.which("cmake"):
        pytest.skip("the binaries are not in a CMake build tree")
    (tmp_path / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.22)\n"
        "project(outside CXX)\n"
        "find_package(tensord 0.1 REQUIRED)\n"
        "add_executable(outside main.cc)\n"
        "target_link_libraries(outside PRIVATE tensord::client)\n"
    )
    (tmp_path / "main.cc").write_text(
        "#include <tensord/tensord.h>\n"
        "int main() { tensord::Session s; return Sum(Arange(s, 0, 4) * 7).Item<int>(); }\n"
    )
    sanitizers = re.search(r"TENSORD_SANITIZE:STRING=(.*)", cache.read_text())[1]
    flags = f"-DCMAKE_CXX_FLAGS={sanitizers and '-fsanitize=' + sanitizers}"
    for command in [
        ["--install", cache.parent, "--component", "sdk", "--prefix", tmp_path / "sdk"],
        ["-G", "Ninja", "-B", "build", f"-DCMAKE_PREFIX_PATH={tmp_path / 'sdk'}", flags],
        ["--build", "build"],
    ]:
        subprocess.run(["cmake", *command], check=True)
    assert subprocess.run(["build/outside"], env=daemon.env, timeout=60).returncode == 42

"""The client config file, and the session's default floating dtype."""

import numpy as np
import pytest
from client_helpers import assert_same, connect

import tensord

FLOATS = ["float16", "bfloat16", "float32", "float64"]


@pytest.fixture
def config(tmp_path, monkeypatch, daemon):
    """The file at its usual place, which does not exist yet."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("TENSORD_TOKEN", daemon.token)
    (tmp_path / "tensord").mkdir()
    return tmp_path / "tensord" / "client.toml"


def settings(*arguments, **options):
    with tensord.connect(*arguments, **options) as session:
        return session.address, session.device, tensord.ones(1).dtype


@pytest.mark.parametrize(
    "text",
    [
        'address = "{}"\ndevice = "cpu"\ndtype = "float64"\n',
        '\ufeff# Ours.\r\naddress = "{}"\r\n\r\ndevice = "cpu"\r\ndtype = "float64"',
        "  address=' {} '\ndevice = ' CPU'\ndtype = 'Float64 '\n",
    ],
)
def test_the_file_gives_the_defaults(config, daemon, text):
    config.write_bytes(text.format(daemon.address).encode())
    assert settings() == (daemon.address, "cpu", "float64")


def test_an_argument_beats_the_environment_which_beats_the_file(
    config, daemon, start_daemon, monkeypatch
):
    second, third = (start_daemon(env={"TENSORD_TOKEN": daemon.token}) for _ in range(2))
    config.write_text(f'address = "{daemon.address}"\ndevice = "tpu"\ndtype = "float64"')
    monkeypatch.setenv("TENSORD_ADDRESS", second.address)
    assert settings(device="cpu") == (second.address, "cpu", "float64")
    assert settings(third.address, "cpu", np.float16) == (third.address, "cpu", "float16")


def test_where_the_file_is_looked_for(config, daemon, tmp_path, monkeypatch):
    assert settings(daemon.address)[2] == "float32"
    at_home = tmp_path / ".config" / "tensord" / "client.toml"
    at_home.parent.mkdir(parents=True)
    at_home.write_text('dtype = "float16"')
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_CONFIG_HOME", "")
    assert settings(daemon.address)[2] == "float16"

    named = tmp_path / "named.toml"
    monkeypatch.setenv("TENSORD_CLIENT_CONFIG", str(named))
    with pytest.raises(ValueError, match=f"{named}: .*No such file"):
        settings(daemon.address)
    named.write_text('dtype = "bfloat16"')
    assert settings(daemon.address)[2] == "bfloat16"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b'adress = "x"', "'adress'.*address, device, dtype"),
        (b'[client]\ndtype = "float32"', "'client'"),
        (b"address = 7447", "'address'.*string"),
        (b'address = "http://x"', "'address'.*HOST:PORT"),
        (b'address = ""', "'address'.*HOST:PORT"),
        (b'device = ["cpu"]', "'device'.*string"),
        (b'device = "cuda 0"', "'device'.*cuda:0"),
        (b'device = "cuda:7"', "'device'.*cuda:7"),
        (b'dtype = "int32"', "'dtype'.*float16, bfloat16, float32, float64"),
        (b"dtype = float32", "not valid TOML.*line 1"),
        ('dtype = "float32"'.encode("utf-16"), "UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_its_key(config, daemon, content, words):
    config.write_bytes(content)
    with pytest.raises(tensord.InvalidValueError, match=f"{config}: .*{words}"):
        tensord.connect(daemon.address)


def test_local_takes_all_but_the_address(config):
    config.write_text('address = "not an address"\ndtype = "float64"')
    with tensord.local() as session:
        assert session.dtype == "float64"
    with tensord.local(device="cpu", dtype=tensord.float16) as session:
        assert (session.device, session.dtype) == ("cpu", "float16")


@pytest.mark.parametrize("dtype", ["int32", np.bool_, "nonsense"])
def test_the_default_dtype_must_be_floating(daemon, dtype):
    with pytest.raises(ValueError, match="one of float16"):
        connect(daemon, dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_python_floats_take_the_default_dtype(daemon, dtype):
    tenth = 0.10009765625 if dtype == "bfloat16" else float(np.dtype(dtype).type(0.1))
    with connect(daemon, dtype=dtype):
        mask = tensord.asarray([True])
        for expected, x in [
            (tenth, tensord.asarray(0.1)),
            (tenth, tensord.asarray([[0.1, 2]])),
            (0, tensord.zeros(2)),
            (0, tensord.empty(2)),
            (1, tensord.ones(2)),
            (tenth, tensord.full(2, 0.1)),
            (tenth, tensord.arange(0.1, 3)),
            (tenth, tensord.add(0, 0.1)),
            (tenth, tensord.abs(-0.1)),
            (tenth, tensord.where(mask, 0.1, 2)),
            (tenth, tensord.where(~mask, 2.0, 0.1)),
            (tenth, tensord.reshape([0.1], (1, 1))),
            (tenth, tensord.zeros(1) + [0.1]),  # noqa: RUF005
            (tenth, mask * [0.1]),
            (tenth, tensord.random.normal(0.1, 0, 2)),
        ]:
            assert (x.dtype, float(np.asarray(x).flat[0])) == (dtype, expected)
        assert tensord.random.uniform(size=2).dtype == tensord.asarray([]).dtype == dtype


@pytest.mark.parametrize("dtype", FLOATS)
def test_the_default_dtype_changes_nothing_else(daemon, dtype):
    with connect(daemon, dtype=dtype):
        single = tensord.asarray(np.float32([1]))
        assert_same(single * 0.1, np.float32([0.1]))
        assert_same(tensord.asarray(np.float64([0.1])), [0.1])
        assert_same(tensord.asarray([0.1], dtype="float64"), [0.1])
        assert_same(tensord.full(1, np.float32(0.1)), np.float32([0.1]))
        assert_same(tensord.ones(1, dtype="float32"), np.float32([1]))
        assert_same(tensord.full(1, 2) + tensord.arange(1) + tensord.add(1, 2), [5])
        assert_same(tensord.random.integers(1, size=1), [0])
        assert_same(tensord.asarray([1]) * [0.1], [0.1])
        assert_same(tensord.astype(0.1, "float64"), 0.1)
        assert np.float32(float(single * [0.1])) == np.float32(0.1)

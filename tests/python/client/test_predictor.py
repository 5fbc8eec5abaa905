"""The memory oracle's learned predictor: its network, its file and the example that trains it."""

import json
import os
import subprocess
import sys

import access_traces
import numpy as np
import pytest
import train_predictor
from access_traces import make_trace, replay
from safetensors.numpy import load_file, save, save_file
from train_predictor import AHEAD, CUES, RULES, lesson_of

import tensord
from bench.prefetch import recorded
from bench.prefetch.patterns import PATTERNS, classed_right
from bench.prefetch.replay import play, run_batch

ODDS = RULES * AHEAD


def random_weights(size=5):
    shapes = {
        "lstm.weight_ih_l0": (4 * size, CUES),
        "lstm.weight_hh_l0": (4 * size, size),
        "lstm.bias_ih_l0": (4 * size,),
        "lstm.bias_hh_l0": (4 * size,),
        "head.weight": (ODDS, size),
        "head.bias": (ODDS,),
    }
    random = np.random.default_rng(size)
    # Larger recurrent weights would make it chaotic, so that rounding errors grow.
    return {
        name: random.normal(0, 0.5 / np.sqrt(size) if "hh" in name else 0.5, shape).astype("f4")
        for name, shape in shapes.items()
    }


def numpy_odds(weights, cues):
    w = {name.removesuffix("_l0"): x.astype(np.float64) for name, x in weights.items()}
    hidden = cell = np.zeros(w["head.weight"].shape[1])
    for x in cues:
        gates = w["lstm.weight_ih"] @ x + w["lstm.weight_hh"] @ hidden
        gates = (gates + w["lstm.bias_ih"] + w["lstm.bias_hh"]).reshape(4, -1)
        admit, keep, _, show = 1 / (1 + np.exp(-gates))
        cell = keep * cell + admit * np.tanh(gates[2])
        hidden = show * np.tanh(cell)
        yield w["head.weight"] @ hidden + w["head.bias"]


def daemon_odds(trace, path):
    return np.loadtxt(replay(trace, "odds", str(path)).splitlines())[:-AHEAD]


def held_out(walk, length=400):
    return make_trace(walk, 60, length, 0, held_out=True)


@pytest.mark.parametrize("size", [1, 5, 32, 128])
def test_the_network_equals_numpys(size, tmp_path):
    weights, trace = random_weights(size), held_out(access_traces.phases)
    save_file(weights, tmp_path / "weights")
    expected = [*numpy_odds(weights, lesson_of(trace).cues)]
    assert len(expected) > 300
    np.testing.assert_allclose(daemon_odds(trace, tmp_path / "weights"), expected, atol=1e-4)


def test_the_network_is_the_one_that_is_trained(session, tmp_path):
    model, trace = train_predictor.Predictor(), held_out(access_traces.phases)
    tensord.save(tmp_path / "p.safetensors", model.state_dict())
    expected = np.asarray(model(tensord.asarray(lesson_of(trace).cues[None])))[0]
    np.testing.assert_allclose(daemon_odds(trace, tmp_path / "p.safetensors"), expected, atol=1e-5)


def trace_of(reads, handles=range(1, 201)):
    births = [f"+{handle}" for handle in handles]
    return "\n".join([*births, *[""] * 4, *(str(handles[place]) for place in reads)])


def in_turns(*lanes):
    return [place for turn in zip(*lanes, strict=False) for place in turn]


CHAIN = np.random.default_rng(0).permutation(40).tolist()
TILES = [10 * row + column for row in range(19) for column in (0, 1, 2, 4, 7)]
LANES = range(50), range(199, 100, -2), range(50, 100), range(102, 199, 2)


@pytest.mark.parametrize(
    ("rule", "reads"),
    [
        (0, [*range(0, 200, 3)]),
        (1, CHAIN * 2),
        (2, TILES),
        (3, [*range(199, 0, -3)]),
        *((2 + count, in_turns(*LANES[:count])) for count in (2, 3, 4)),
    ],
)
def test_each_rule_foresees_its_pattern(rule, reads):
    came_true = lesson_of(trace_of(reads)).came_true.reshape(-1, RULES, AHEAD)
    assert len(came_true) == len(reads) - AHEAD
    assert came_true[40:, rule].all()


def test_cues_know_nothing_of_the_future_or_of_handles():
    reads = [*CHAIN, *TILES, *CHAIN]
    cues = lesson_of(trace_of(reads)).cues
    assert (cues.any(0) & ~cues.all(0)).sum() > CUES * 0.8
    past = lesson_of(trace_of(reads[:100])).cues
    assert np.array_equal(past, cues[: len(past)])
    elsewhere = trace_of(reads, [2**63 + place**3 for place in range(200)])
    assert np.array_equal(lesson_of(elsewhere).cues, cues)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_held_out_traces_are_classed_right(pattern):
    assert classed_right(pattern, range(60)) >= 0.95


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path = tmp_path_factory.mktemp("trained") / "new" / "p.safetensors"
    command = [sys.executable, train_predictor.__file__, "--out", path]
    done = subprocess.run(
        [*command, "--traces", "4", "--epochs", "6"], capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return path


def test_a_short_training_serves_the_daemon(trained, start_daemon):
    assert load_file(trained).keys() == random_weights().keys()

    def score(walk):
        return json.loads(replay(held_out(walk, 1000), "score", str(trained)))

    for walk in access_traces.scan, access_traces.stride, access_traces.chain:
        assert score(walk)["hits"] > 850, walk
    assert score(access_traces.uniform)["advised"] == 0

    trace, live = held_out(access_traces.lanes), {}
    daemon = start_daemon("--predictor", trained)
    with tensord.connect(daemon.address, token=daemon.token) as session:
        for line in trace.splitlines():
            run_batch(line, live)
        hits = session.stats()["oracle_hits"]
    learned, table = (json.loads(replay(trace, "score", by)) for by in (str(trained), "table"))
    assert hits == learned["hits"] > 200 and table["hits"] < 15


@pytest.mark.long
def test_the_comparison_counts_the_oracles_prefetches_alone(trained, stand_in, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(stand_in["LD_LIBRARY_PATH"]))
    monkeypatch.setattr(recorded, "EPOCHS", 2)
    trace = recorded.record(lambda: recorded.digits(shuffled=False))
    plain = play(trace, "off")
    # The images and the labels of each minibatch, in each epoch.
    assert plain["prefetches"] == 0 and plain["demand_loads"] == pytest.approx(2 * 224 * 2, abs=20)
    assert play(trace, str(trained))["prefetch_hits"] > 0.9 * plain["demand_loads"]


def changed(**tensors):
    weights = {**random_weights(), **tensors}
    return save({name: x for name, x in weights.items() if x is not None})


def with_header(text):
    return len(text).to_bytes(8, "little") + text.encode() + bytes(16)


def described(**fields):
    entry = {"dtype": "F32", "shape": [4], "data_offsets": [0, 16], **fields}
    return with_header(json.dumps({"x": entry}))


BAD_FILES = {
    "not a safetensors file": b"",
    r'starts with "PK\x03\x04': b"PK\x03\x04" + bytes(100),
    "header has 92 of": changed()[:100],
    "so the file is cut short": changed()[:-1],
    f"header has 2 of {2**64 - 1} bytes": b"\xff" * 8 + b"{}",
    "not valid JSON": with_header('{"x": '),
    "dtype must be a name": with_header('{"x":' + "[" * 100_000 + "]" * 100_000 + "}"),
    "shape must be a list": described(shape=[-4]),
    "data_offsets must be a start and an end": described(data_offsets=[16, 0]),
    "but its offsets span 16": described(shape=[2**62 + 1, 4]),
    "the limit is 1048576": changed(padding=np.zeros(1 << 18, "f4")),
    "over 64 tensors": changed(**{str(name): np.zeros(1, "f4") for name in range(64)}),
    '"head.bias": its dtype is "F64"': changed(**{"head.bias": np.zeros(ODDS)}),
    "no tensor head.bias": changed(**{"head.bias": None}),
    "no tensor lstm.weight_hh_l0": described(),
    "is [20, 3], but must be [20, 47]": changed(**{"lstm.weight_ih_l0": np.zeros((20, 3), "f4")}),
    "a size from 1 to 128": save(random_weights(129)),
    "lstm.weight_hh_l0 is []": changed(**{"lstm.weight_hh_l0": np.zeros((), "f4")}),
    "head.bias holds nan": changed(**{"head.bias": np.full(ODDS, np.nan, "f4")}),
    "head.bias holds -inf": changed(**{"head.bias": np.full(ODDS, -np.inf, "f4")}),
    "head.bias holds 1e+30": changed(**{"head.bias": np.full(ODDS, 1e30, "f4")}),
    r'"second\nlayer" is no part': changed(**{"second\nlayer": np.zeros(0, "f4")}),
    'trained for version "2"': save(random_weights(), {"tensord.predictor": "2"}),
}


def refusal(path):
    flags = ["--listen", "127.0.0.1:0", "--metrics-listen", "127.0.0.1:0", "--exit-with-stdin"]
    done = subprocess.run(
        ["tensord", *flags, "--device", "cpu", "--predictor", path],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=60,
    )
    assert done.returncode > 0 and not done.stdout
    assert path.name in done.stderr
    return done.stderr


@pytest.mark.parametrize("words", BAD_FILES)
def test_a_bad_file_stops_the_daemon_from_starting(words, tmp_path):
    (tmp_path / "bad.safetensors").write_bytes(BAD_FILES[words])
    assert words in refusal(tmp_path / "bad.safetensors")


def test_so_does_a_path_that_is_no_file(tmp_path):
    path = tmp_path / "p.safetensors"
    assert "No such file" in refusal(path)
    path.mkdir()
    assert "Is a directory" in refusal(path)
    path.rmdir()
    os.mkfifo(path)
    assert "not a regular file" in refusal(path)


def test_a_trace_may_be_saved_as_on_windows():
    trace = held_out(access_traces.scan)
    assert replay("\ufeff" + trace.replace("\n", " \r\n"), "slates") == replay(trace, "slates")


@pytest.mark.parametrize("word", ["0", "x", "--3", "1.5", "+", str(2**64)])
def test_a_bad_trace_is_refused(word, capfd):
    with pytest.raises(subprocess.CalledProcessError):
        replay(f"+1\n1 {word}\n", "slates")
    assert f'line 2: "{word}" is not a handle' in capfd.readouterr().err

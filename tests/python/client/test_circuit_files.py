"""A Circuit as data, and its JSON."""

import copy
import json
import os
import pickle
import re
import sys

import numpy as np
import pytest
from client_helpers import assert_same

import tensord
from tensord.logic import Circuit

# Channel 0 becomes the xor of the cells above and below, and channel 1 the old channel 0.
TEXT = '{"channels":2,"periodic":true,"outputs":[18,4],"gates":[[6,1,7]]}'
CIRCUIT = Circuit(2, [[6, 1, 7]], [18, 4], True)
STATE = np.random.default_rng(0).integers(0, 2, (2, 5, 4, 2), np.uint8)


def step(state):
    own = state[..., 0]
    return np.stack([np.roll(own, 1, 1) ^ np.roll(own, -1, 1), own], -1)


def test_it_is_a_value():
    same = Circuit(np.int8(2), np.array([[6, 1, 7]]), (18.0, 4), np.True_)
    assert len({CIRCUIT, same, copy.deepcopy(same), pickle.loads(pickle.dumps(same))}) == 1
    assert Circuit(2, [[6, 1, 7]], [18, 4]) != CIRCUIT
    assert (same.channels, same.gates, same.outputs) == (2, ((6, 1, 7),), (18, 4))
    assert same.to_json() == TEXT
    with pytest.raises(AttributeError):
        same.periodic = False


def test_it_runs_alone_and_in_programs(session):
    assert_same(CIRCUIT.run(STATE, 2), step(step(STATE)))
    assert session.stats()["round_trips"] == 1
    assert_same(tensord.loop(2, CIRCUIT.run, STATE), step(step(STATE)))
    circuit = CIRCUIT
    captured, given = tensord.compile(lambda x: circuit.run(x)), tensord.compile(Circuit.run)
    for circuit, expected in (CIRCUIT, step(STATE)), (Circuit(2, [], [13, 4]), STATE[..., ::-1]):
        assert_same(captured(STATE), expected)
        assert_same(given(circuit, STATE), expected)


def test_a_warm_run_does_not_read_the_gates_again(session):
    circuit = Circuit.from_json(TEXT)
    circuit.run(STATE, rate=0.5, seed=0)
    del circuit._attributes["gates"].numbers
    assert_same(circuit.run(STATE, rate=0.5, seed=1), CIRCUIT.run(STATE, rate=0.5, seed=1))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_files_as_editors_save_them(tmp_path, encoding):
    fields = {"note": "für später", **json.loads(TEXT.replace("18", "1.8e1"))}
    text = json.dumps(fields, indent="\t", sort_keys=True, ensure_ascii=False)
    (path := tmp_path / "rule").write_text(f" {text}\n\n", encoding, newline="\r\n")
    assert Circuit.load(path) == Circuit.from_json(f"\ufeff{text}") == CIRCUIT


OF_A_TRAILING_COMMA = (
    "Illegal trailing comma" if sys.version_info >= (3, 13) else "Expecting property name"
)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (TEXT, "", "is not JSON: Expecting value: line 1"),
        (TEXT, "[" * 10**5, "is not JSON"),
        (TEXT, "[1]", "must hold a JSON object, not [1]"),
        ("]]}", "]],}", f"is not JSON: {OF_A_TRAILING_COMMA}"),
        ("periodic", "Periodic", "lacks the field 'periodic'"),
        ("]]}", ']],"channels":3}', "has the field 'channels' more than once"),
        ("true", '"false"', "periodic must be true or false, but got 'false'"),
        (":2,", ":0,", "channels must be from 1 to 65536, but is 0"),
        (":2,", ":true,", "channels must be an integer, but got True"),
        ("18,4", "18", "outputs needs a signal for each of 2 channels, but has 1"),
        ("18,4", "18,19", "outputs[1] is signal 19, but only 0 to 18 are defined before it"),
        ("[[6,1,7]]", "null", "gates must be a list, but got None"),
        ("[[6,1,7]]", "[6,1,7]", "gate 0 must be a list, but got 6"),
        ("6,1,7", "6,1", "gate 0 must be [g, a, b], but is [6, 1]"),
        ("6,1,7", "16,1,7", "the function of gate 0 must be from 0 to 15, but is 16"),
        ("6,1,7", "6,1,18", "an input of gate 0 is signal 18, but only 0 to 17"),
        ("6,1,7", "6,-1,7", "an input of gate 0 is signal -1"),
        ("6,1,7", "6,1.5,7", "an input of gate 0 must be an integer, but got 1.5"),
        ("6,1,7", "6,NaN,7", "an input of gate 0 must be an integer, but got nan"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, old, new, words):
    (path := tmp_path / "rule.json").write_text(TEXT.replace(old, new))
    with pytest.raises(tensord.FileFormatError, match=f"rule.json' .*{re.escape(words)}"):
        Circuit.load(path)


def test_what_is_too_large_or_no_text_is_refused(tmp_path):
    (path := tmp_path / "rule.json").write_bytes(b"\x93NUMPY")
    with pytest.raises(tensord.FileFormatError, match="is not JSON"):
        Circuit.load(path)
    os.truncate(path, 10**8 + 1)
    with pytest.raises(tensord.FileFormatError, match="limit is 100000000"):
        Circuit.load(path)
    with pytest.raises(tensord.InvalidValueError, match="the limit is 1048576"):
        Circuit(1, [[0, 0, 0]] * (2**20 + 1), [0])
    with pytest.raises(tensord.InvalidTypeError, match=r"Circuit\.load reads a file"):
        Circuit.from_json(path)


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    CIRCUIT.save(path := tmp_path / "rule.json")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match=r"rule\.json"):
        Circuit(1, [], [4]).save(path)
    assert (os.listdir(tmp_path), path.read_text()) == (["rule.json"], TEXT + "\n")


@pytest.mark.parametrize("name", ["life", "checkerboard"])
def test_the_published_files_come_back_as_they_were(outside_data, name):
    path = outside_data / "logic" / f"{name}_circuit.json"
    assert json.loads(Circuit.load(path).to_json()) == json.loads(path.read_text())

"""The scripts of `tensorctl run` and `explain`."""

import json

import numpy as np
import pytest

from .helpers import BAD_INPUT, COPY, DOUBLE_AND_SUM, STEP, X, assert_same, with_programs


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


def test_grid_ops_take_a_complex_number_for_a_vec(run):
    np.save("g.npy", np.array([[[1, 0, 2], [1, 0, 0]], [[0, 0, 0], [0, 3, 0]]], np.uint8))
    ops = [
        {"op": "grid_from_tensor", "args": ["x"], "out": "g"},
        {"op": "grid_objects", "args": ["g", 5], "out": "sets"},
        {"op": "grid_explode", "args": ["sets"], "out": ["members", "owners"]},
        {"op": "grid_shift", "args": ["members", {"real": -1, "imag": 1}], "out": "moved"},
        {"op": "grid_collect", "args": ["moved", "sets"], "out": "patch"},
        {"op": "grid_paint", "args": ["g", "patch"], "out": "g"},
        {"op": "grid_half", "args": ["g", 0], "out": "g"},
        {"op": "grid_to_tensor", "args": ["g"], "out": "y"},
    ]
    run(ops, "--in", "x=g.npy", "--out", "y=y.npy")
    assert_same(np.load("y.npy"), np.array([[[1, 1, 2]], [[0, 0, 3]]], np.int8))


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


def test_an_automaton_is_built_run_and_extracted(run):
    """Its one layer has no perception, and passes on the first input of its shuffled wires."""
    state = np.random.default_rng(0).integers(0, 2, (4, 5, 3)).astype(np.float32)
    np.save("x.npy", state)
    np.save("logits.npy", np.eye(16, dtype=np.float32)[[3, 3, 3]])
    layers = {"perception": [], "update": [3]}
    ops = [
        {"op": "gate_wires", "attrs": {"inputs": 3, "gates": 3, "seed": 2**64 - 1}, "out": "w"},
        {"op": "pack_gates", "args": ["logits", "w"], "attrs": {"hard": True}, "out": ["c", "w"]},
        {"op": "run_automaton", "args": ["x", "c", "w"], "attrs": layers, "out": "y"},
        {"op": "extract_circuit", "args": ["c", "w"], "attrs": layers, "out": ["gates", "outputs"]},
    ]
    words = ["--in", "x=x.npy", "--in", "logits=logits.npy", "--json"]
    words += [word for name in ["w", "y", "gates", "outputs"] for word in ("--out", name)]
    wires, y, gates, outputs = json.loads(run(ops, *words).stdout)["outputs"]
    passed = np.array(wires["values"])[:, 0]
    assert y["values"] == state[..., passed].tolist()
    assert (gates["shape"], outputs["values"]) == ([0, 3], (9 * passed + 4).tolist())


@pytest.mark.parametrize("count", [0, 20_001])
def test_a_circuit_may_have_any_number_of_gates(run, count):
    """Each negates the one before, and the first negates the left neighbour."""
    np.save("x.npy", state := np.random.default_rng(0).random((4, 5, 1)) < 0.5)
    signals = [3, *range(9, 9 + count)]
    gates = [number for signal in signals[:-1] for number in (12, signal, signal)]
    attrs = {"outputs": signals[-1:], "gates": gates, "periodic": True}
    ops = [{"op": "run_circuit", "args": ["x"], "attrs": attrs, "out": "y"}]
    run(ops, "--in", "x=x.npy", "--out", "y=y.npy")
    assert_same(np.load("y.npy"), np.roll(state, 1, axis=1) ^ bool(count % 2))
    assert len(run(ops, "--in", "x=x.npy", command="explain").stdout) < 2000

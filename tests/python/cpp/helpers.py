import json

import numpy as np

BAD_INPUT, NO_DAEMON, DENIED, TIMED_OUT = 2, 3, 4, 5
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


def assert_same(actual, expected):
    np.testing.assert_array_equal(actual, expected, strict=True)


def with_programs(programs, *ops):
    return json.dumps({"programs": programs, "ops": ops})

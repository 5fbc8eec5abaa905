"""An error that the daemon finds late names the line that recorded the op."""

import numpy as np
import pytest
from client_helpers import connect

import tensord


def run(program, **names):
    """Runs `program` from line 2 of user.py, and gives its y."""
    scope = {"x": tensord.ones((3, 3)), "xp": tensord, "np": np, "index": tensord.asarray, **names}
    exec(compile("before = x + [1, 2, 3]\n" + program, "user.py", "exec"), scope)
    return scope.get("y", scope["x"])


@pytest.mark.parametrize(
    ("program", "kind"),
    [
        ("y = x[index([3])]", IndexError),
        ("y = xp.take(x, xp.asarray([3]), axis=0)", IndexError),
        ("y = np.take(x, index([9]))", IndexError),
        ("x[index([3])] = 0", IndexError),
        ("x.T[1:][index([2]), [0]] = 0", IndexError),
        ("y = x[x > 0] + x[0]", ValueError),
        ("y = x[x > 1].max()", ValueError),
        ("y = xp.linalg.inv(x)", np.linalg.LinAlgError),
    ],
)
def test_the_line_is_named(session, program, kind):
    for _ in range(2):  # The second time, the op is remembered.
        y = run(program)
        with pytest.raises(kind, match=r"\(recorded at user\.py:2\)$"):
            float((y + 1).sum())


def test_the_line_of_an_op_that_found_no_memory(start_daemon):
    daemon = start_daemon("--host-memory", "16MiB")
    with connect(daemon), pytest.raises(MemoryError, match=r"user\.py:3"):
        tensord.eval(run("v = xp.ones(4096)\ny = v[:, None] * v"))


def test_the_line_outlasts_its_batch_and_crosses_streams(session):
    first, second = run("y = x[index([3])]"), run("\n\ny = x[index([4])]")
    with session.create_stream(), pytest.raises(IndexError, match=r"user\.py:2"):
        tensord.eval(first + 1)
    for _ in range(5):
        float(tensord.ones(()))
    with pytest.raises(IndexError, match=r"user\.py:4"):
        np.asarray(second + 1)

"""Work on more matrices than the GPU holds. Each permutes columns, so every product is exact."""

from functools import partial, reduce

import numpy as np
from daemon.wire import pb

# Smaller matrices would take the path of small copies.
SIDE = 160
MATRIX_BYTES = 4 * SIDE * SIDE
ROWS = np.arange(4 * SIDE, dtype=np.float32).reshape(4, SIDE)


def room_for(count):
    """Bytes for so many matrices, and for a few products of ROWS."""
    return count * MATRIX_BYTES + MATRIX_BYTES // 4


def shuffles(count, seed=0):
    rng = np.random.default_rng(seed)
    return [np.eye(SIDE, dtype=np.float32)[rng.permutation(SIDE)] for _ in range(count)]


def upload_to_host(session, arrays, slots):
    """Leaves a GPU with room for `slots` matrices empty, by filling it meanwhile."""
    fillers = [session.upload(x) for x in shuffles(slots)]
    handles = [session.upload(x) for x in arrays]
    session.execute(pb.Batch(release=fillers))
    return handles


def chain(session, x, matrices):
    return reduce(partial(session.op, "matmul"), matrices, x)


def product(x, matrices):
    return reduce(np.matmul, matrices, x)


def assert_hold(session, handles, arrays):
    for handle, array in zip(handles, arrays, strict=True):
        np.testing.assert_array_equal(session.download(handle), array, strict=True)

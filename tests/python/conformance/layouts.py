"""Ways to give the daemon the same elements as a view with other strides."""

import numpy as np


def dense(session, x):
    return session.input(x)


def transposed(session, x):
    return session.op("transpose", np.array(x.T, order="C"))


def reversed_(session, x):
    starts = [side - 1 for side in x.shape]
    return session.op("slice", np.array(np.flip(x)), *starts, sizes=x.shape, steps=[-1] * x.ndim)


def _inside(session, x, step):
    # What lies between the elements would spoil any result that read it.
    base = np.full([step * side + 2 for side in x.shape], 77).astype(x.dtype)
    base[tuple(slice(1, 1 + step * side, step) for side in x.shape)] = x
    return session.op("slice", base, *[1] * x.ndim, sizes=x.shape, steps=[step] * x.ndim)


def padded(session, x):
    return _inside(session, x, 1)


def strided(session, x):
    return _inside(session, x, 2)


def broadcast(session, x):
    """For an array that NumPy has broadcast."""
    core = x[tuple(slice(None) if stride else slice(1) for stride in x.strides)]
    return session.op("broadcast_to", np.array(core), shape=x.shape)


LAYOUTS = [dense, transposed, reversed_, padded, strided]

"""soak_client.py SEED SESSIONS SECONDS: works and errs in many sessions, and checks each answer."""

import os
import sys
import threading
import time
import traceback

import numpy as np
import pytest

import tensord

LEASE_SECONDS = 20


def arithmetic(session, draw):
    a = draw.integers(-9, 9, (draw.integers(1, 60), 40))
    x = tensord.asarray(a, session=session)
    np.testing.assert_array_equal(
        np.asarray(tensord.sum(x @ x.T * 3, axis=0)), (a @ a.T * 3).sum(0)
    )


def loop(session, draw):
    count = int(draw.integers(1, 200))
    result = tensord.loop(
        count, lambda x: (x * 3 + 1) % 1009, tensord.asarray([5], session=session)
    )
    expected = 5
    for _ in range(count):
        expected = (expected * 3 + 1) % 1009
    assert int(result[0]) == expected


def transfer(session, draw):
    size = 17 << 20 if draw.random() < 0.05 else int(draw.integers(1, 3 << 20))
    a = np.resize(draw.integers(0, 256, 1001, np.uint8), size)
    np.testing.assert_array_equal(np.asarray(tensord.asarray(a, session=session) ^ 5), a ^ 5)


def names(session, draw):
    name = f"n{draw.integers(8)}"
    session.publish(name, np.arange(100) * draw.integers(1, 1000))
    found = np.asarray(session.lookup(name))
    np.testing.assert_array_equal(found, np.arange(100) * found[1])


def mistakes(session, draw):
    x = tensord.asarray(np.arange(5), session=session)
    with pytest.raises(IndexError):
        np.asarray(x[x + int(draw.integers(1, 99))])
    with pytest.raises(MemoryError, match="quota"):
        tensord.eval(tensord.cumulative_sum(tensord.arange(1 << 33, session=session)))
    with pytest.raises(tensord.NameNotFoundError):
        session.lookup("never")


def work(session, seed, end):
    draw = np.random.default_rng(seed)
    try:
        while time.monotonic() < end:
            draw.choice([arithmetic, arithmetic, loop, transfer, names, mistakes])(session, draw)
            print(flush=True)
            time.sleep(draw.random() * 2)
        session.close()
    except BaseException:
        traceback.print_exc()
        os._exit(1)


def main(seed, count, seconds):
    end = time.monotonic() + seconds
    threads = [
        threading.Thread(target=work, args=(tensord.connect(lease=LEASE_SECONDS), (seed, i), end))
        for i in range(count)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))

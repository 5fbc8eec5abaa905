"""What test_packaging.py runs and type-checks against an installed package."""

import asyncio
from typing import Any, assert_type

import numpy as np
from numpy.typing import NDArray

import tensord


def standardized(x: tensord.Array) -> tensord.Array:
    return (x - x.mean(axis=0)) / tensord.std(x, axis=0)


class Foreign:
    def __init__(self, x: tensord.Array) -> None:
        self.__dlpack__ = x.__dlpack__


def main() -> None:
    host = np.random.default_rng(0).normal(size=(2**16, 8))  # Large enough to stream.
    with tensord.connect() as session:
        x = assert_type(standardized(tensord.asarray(host)), tensord.Array)
        expected = (host - host.mean(axis=0)) / host.std(axis=0)
        tensord.save("x.npy", x)
        tensord.save("x.safetensors", {"x": x})
        copies: list[NDArray[Any]] = [
            np.asarray(x),
            np.load("x.npy"),
            np.asarray(tensord.load("x.npy")),
            np.asarray(tensord.load("x.safetensors")["x"]),
            np.from_dlpack(x),
            np.asarray(tensord.from_dlpack(Foreign(x))),
            assert_type(asyncio.run(tensord.fetch(x)), NDArray[Any]),
            session.download_async(session.upload_async(expected)).result(),
        ]
        assert all(np.allclose(copy, expected) for copy in copies)
        assert np.allclose(np.asarray(x[x > 3]), expected[expected > 3])
        assert complex(tensord.asarray([1j, 2]).sum() * 1j) == -1 + 2j
        assert "..." in str(x)
        for wrong, kind in (([[1], [2, 3]], ValueError), ([-1, 2**63], OverflowError)):
            try:
                tensord.asarray(wrong)
            except tensord.Error as error:
                assert isinstance(error, kind)
            else:
                raise AssertionError(wrong)
        print(repr(tensord.sort(tensord.random.default_rng(0).permutation(2))))
    try:
        tensord.connect(token="wrong")
    except tensord.AuthenticationError:
        return
    raise AssertionError("the token was taken")


if __name__ == "__main__":
    main()

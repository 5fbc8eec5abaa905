"""Dask arrays whose chunks live on the daemons of their workers' nodes.

    client = dask.distributed.Client("scheduler:8786")
    tensord.dask.connect(client)
    x = tensord.dask.upload(dask.array.ones((8000, 100), chunks=1000)).persist()
    (x.T @ x).compute()

A chunk stays on its daemon from task to task. It is downloaded only to leave its worker, and
arrives as a tensord array on another worker, and as a NumPy array anywhere else.
"""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
from dask.array.dispatch import concatenate_lookup, tensordot_lookup
from dask.sizeof import sizeof
from distributed import WorkerPlugin
from distributed.protocol import dask_deserialize, dask_serialize, deserialize, serialize

from . import _session
from ._array import Array
from ._errors import Error, InvalidValueError
from ._functions import asarray, concat
from .linalg import tensordot

__all__ = ["connect", "session", "upload"]


def connect(
    client: Any, address: str | Mapping[Hashable, str] | None = None, **options: Any
) -> None:
    """Opens a session for each of a cluster's workers, and for those that join later.

    Args:
        client: A `dask.distributed.Client`.
        address: As the workers see it, or one for each worker's name. By default each takes what
            `tensord.connect` would on its node.
        options: For `tensord.connect`. They pass through the scheduler, so prefer `token_file` to
            `token`.
    """
    client.register_plugin(_Plugin(address, options))


def session() -> _session.Session:
    """That of the worker which calls it. It is that worker's default session too."""
    if not _Plugin.sessions:
        raise Error("this is no worker of a cluster that tensord.dask.connect was called on")
    return _Plugin.sessions[0]


def upload(x: Any) -> Any:
    """The Dask array, with each chunk on the daemon of the worker that makes it."""
    # Dask goes on finding dtypes with NumPy, so the client needs no daemon.
    return x.map_blocks(_upload, meta=x._meta)


def _upload(chunk: Any) -> Array:
    return asarray(chunk, session=session())


class _Plugin(WorkerPlugin):  # type: ignore[misc]
    name = "tensord"
    # One for each worker of this process. Those hand each other chunks as they are, so they share.
    sessions: ClassVar[list[_session.Session]] = []

    def __init__(
        self, address: str | Mapping[Hashable, str] | None, options: Mapping[str, Any]
    ) -> None:
        self._address, self._options = address, options
        self._is_connected = False

    def setup(self, worker: Any) -> None:
        address = self._address
        if isinstance(address, Mapping):
            if worker.name not in address:
                raise InvalidValueError(f"no address is given for the worker {worker.name!r}")
            address = address[worker.name]
        self.sessions.append(
            self.sessions[0] if self.sessions else _session.connect(address, **self._options)
        )
        self._is_connected = True

    def teardown(self, worker: Any) -> None:
        if self._is_connected and (last := self.sessions.pop()) not in self.sessions:
            last.close()


def _size(x: Array) -> int:
    return x.nbytes


def _concatenate(chunks: Sequence[Any], axis: int = 0) -> Array:
    return concat(chunks, axis=axis)


def _tensordot(a: Any, b: Any, axes: Any = 2) -> Array:
    return tensordot(a, b, axes=axes)


def _serialize(x: Array) -> Any:
    header, frames = serialize(np.asarray(x))
    return {"elements": header}, frames


def _deserialize(header: Mapping[str, Any], frames: Sequence[Any]) -> Any:
    elements = deserialize(header["elements"], frames)
    return _upload(elements) if _Plugin.sessions else elements


sizeof.register(Array)(_size)
concatenate_lookup.register(Array, _concatenate)
tensordot_lookup.register(Array, _tensordot)
dask_serialize.register(Array)(_serialize)
dask_deserialize.register(Array)(_deserialize)

"""What both formats need of the file system. A FileFormatError reads on from the file's name."""

import collections
import contextlib
import errno
import math
import os
import reprlib
import stat
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from .. import _shapes
from .._dtypes import DType, Shape
from .._errors import FileFormatError, InvalidValueError


class Stored(NamedTuple):
    """A tensor in a file."""

    dtype: DType
    shape: Shape
    offset: int
    big_endian: bool = False
    column_major: bool = False

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def __str__(self) -> str:
        return f"{self.dtype}[{','.join(map(str, self.shape))}]"


class Region:
    """Part of a file, as the source or the sink of a transfer."""

    def __init__(
        self, file: BinaryIO, offset: int, size: int, swapped: np.dtype[Any] | None = None
    ) -> None:
        """Reading reverses the bytes of each element of the dtype `swapped`."""
        self._file = file
        self._offset = offset
        self._size = size
        self._swapped = swapped

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, span: slice) -> memoryview:
        start, stop, _ = span.indices(self._size)
        self._file.seek(self._offset + start)
        data = self._file.read(stop - start)
        if len(data) < stop - start:
            raise FileFormatError("was cut short while it was being read")
        if self._swapped is None:
            return memoryview(data)
        return np.frombuffer(data, self._swapped).byteswap().view(np.uint8).data

    def __setitem__(self, span: slice, data: bytes | memoryview) -> None:
        self._file.seek(self._offset + span.indices(self._size)[0])
        self._file.write(data)


def checked_shape(sides: Shape) -> Shape:
    try:
        return _shapes.checked(sides)
    except ValueError as error:
        raise FileFormatError(f"has a damaged header: {str(error)[:200]}") from None


def read_header_bytes(file: BinaryIO, size: int, at: int, width: int, limit: int) -> bytes:
    """What follows the little-endian length of `width` bytes at `at`, in a file of `size`."""
    file.seek(at)
    length = int.from_bytes(file.read(width), "little")
    if length > limit:
        raise FileFormatError(f"claims a header of {length} bytes; the limit is {limit}")
    if (end := at + width + length) > size:
        raise FileFormatError(f"is cut short: it has {size} bytes, but its header ends at {end}")
    return file.read(length)


def reading(path: str) -> BinaryIO:
    if not stat.S_ISREG(os.stat(path).st_mode):  # Opening a pipe could wait for ever.
        raise FileFormatError("is not a regular file")
    return open(path, "rb")


@contextlib.contextmanager
def replacing(path: str) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` if the block succeeds, and else is removed."""
    target = os.path.realpath(path)  # A link stays, and the file that it names is replaced.
    temporary = os.path.join(os.path.dirname(target), f".tensord-{os.urandom(8).hex()}.tmp")
    try:
        mode = _mode_of_old(path)
        with open(temporary, "xb") as file:
            if mode is not None:
                os.chmod(temporary, mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except OSError as error:
        if error.errno is None:  # One of ours, about the daemon.
            raise
        raise OSError(error.errno, error.strerror, path) from None
    finally:
        with contextlib.suppress(OSError):
            os.remove(temporary)


def _mode_of_old(path: str) -> int | None:
    try:
        mode = os.stat(path).st_mode
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(mode):
        raise InvalidValueError(f"{path!r} is not a regular file; save to another path")
    if not os.access(path, os.W_OK):  # Renaming would get around its being read-only.
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    return mode & 0o777


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """A JSON object's fields. A plain dict would keep the last of two with one name."""
    if len(fields := dict(pairs)) < len(pairs):
        ((name, _),) = collections.Counter(name for name, _ in pairs).most_common(1)
        raise FileFormatError(f"has the field {reprlib.repr(name)} more than once")
    return fields

"""Saves and loads .npy and safetensors files, streaming between the disk and the daemon."""

import contextlib
import os
import reprlib
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, BinaryIO, TypeAlias

from .._array import Array, apply
from .._dtypes import TensorType, tensor_type
from .._errors import FileFormatError, InvalidTypeError, InvalidValueError
from .._progress import Progress
from .._recorder import Recorder
from .._session import Session, recorder_of
from . import npy, safetensors
from .disk import Region, Stored, reading, replacing

Path: TypeAlias = str | os.PathLike[str]


def save(
    path: Path, data: Array | Mapping[str, Array], /, *, metadata: Mapping[str, str] | None = None
) -> None:
    """Writes an array to a .npy file, or a dict of arrays to a .safetensors file.

    The new file takes the old one's place only once it is whole. `metadata` is for safetensors.
    """
    name = name_of(path)
    if name.lower().endswith(".npy"):
        if not isinstance(data, (Array, Mapping)):
            raise InvalidTypeError(
                f"save takes a tensord array, not {type(data).__name__}; "
                "use np.save, or tensord.asarray first"
            )
        if not isinstance(data, Array) or metadata is not None:
            raise InvalidTypeError(
                "a .npy file takes one tensord array; a dict of them, or metadata, "
                "goes in a .safetensors file"
            )
        header, arrays = npy.make_header(data), [data]
    elif name.lower().endswith(".safetensors"):
        header, arrays = safetensors.make_header(_named(data), metadata)
    else:
        raise InvalidValueError(f"{name!r} must end in .npy or .safetensors, to name its format")
    with replacing(name) as file, Progress("saving", sum(x.nbytes for x in arrays)) as progress:

        def append(type: TensorType) -> Region:
            return Region(file, file.tell(), type.nbytes)

        file.write(header)
        for x in arrays:
            x._recorder.transfers.download(x, append, progress)
            progress.draw()


def load(
    path: Path,
    /,
    *,
    names: Iterable[str] | None = None,
    device: str | None = None,
    session: Session | None = None,
) -> Any:
    """The Array of a .npy file, or a dict of those in a safetensors file: all, or just `names`."""
    name = name_of(path)
    with blaming(name), reading(name) as file:
        directory = read_header(file)
        if isinstance(directory, Stored) and names is not None:
            raise InvalidValueError(f"{name!r} holds one array, with no name; leave out names=")
        chosen = (
            {"": directory}
            if isinstance(directory, Stored)
            else safetensors.choose(directory, names)
        )
        recorder = recorder_of(session)
        target = recorder.devices.resolve(device)
        with Progress("loading", sum(one.nbytes for one in chosen.values())) as progress:
            arrays = {
                key: upload(recorder, file, stored, target, progress)
                for key, stored in chosen.items()
            }
    return arrays[""] if isinstance(directory, Stored) else arrays


def name_of(path: Path) -> str:
    if not isinstance(path, (str, os.PathLike)):
        raise InvalidTypeError(f"the first argument must be a path, not {type(path).__name__}")
    return os.fsdecode(path)


def _named(data: object) -> Mapping[str, Array]:
    if not isinstance(data, Mapping):
        raise InvalidTypeError("a .safetensors file takes a dict of arrays, such as {'weight': x}")
    for key, x in data.items():
        if not (isinstance(key, str) and isinstance(x, Array)):
            raise InvalidTypeError(
                f"the dict must map strings to tensord arrays, not {reprlib.repr(key)} "
                f"to {type(x).__name__}"
            )
    return data


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    try:
        yield
    except FileFormatError as error:
        raise FileFormatError(f"{name!r} {error}") from None


def read_header(file: BinaryIO) -> Stored | safetensors.Directory:
    size = os.fstat(file.fileno()).st_size
    start = file.read(32)
    if start.startswith(npy.MAGIC):
        return npy.read_header(file, size)
    if start[8:9] == b"{":
        return safetensors.read_header(file, size)
    if not start:
        raise FileFormatError("is empty")
    if start.startswith(b"PK\x03\x04"):
        raise FileFormatError(
            "is a zip archive, as .npz and .pt files are; unzip an .npz to get its .npy files, "
            "or save PyTorch's tensors with safetensors.torch.save_file"
        )
    raise FileFormatError(f"is neither a .npy nor a safetensors file: it starts with {start!r}")


def upload(
    recorder: Recorder, file: BinaryIO, stored: Stored, device: str, progress: Progress
) -> Array:
    shape = stored.shape[::-1] if stored.column_major else stored.shape
    swapped = stored.dtype.storage if stored.big_endian else None
    region = Region(file, stored.offset, stored.nbytes, swapped)
    type = tensor_type(stored.dtype, shape, device)
    x = Array(recorder.transfers.upload(recorder.current.lane, type, region, progress))
    progress.draw()
    return apply("copy", (x.T,)) if stored.column_major else x

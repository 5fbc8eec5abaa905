"""The safetensors format: a length, a JSON object that describes each tensor, and their bytes."""

import json
import reprlib
from collections.abc import Iterable, Mapping
from typing import Any, BinaryIO, NamedTuple, TypeGuard

from .._array import Array
from .._dtypes import as_dtype
from .._errors import FileFormatError, InvalidTypeError, InvalidValueError
from .disk import Stored, checked_shape, read_header_bytes

MAX_HEADER_BYTES = 100_000_000  # As in the reference implementation.
_METADATA = "__metadata__"
_CODES = {
    "bool": "BOOL",
    **{f"int{bits}": f"I{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"U{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"F{bits}" for bits in (16, 32, 64)},
    "bfloat16": "BF16",
    "complex64": "C64",
}
_NAMES = {code: name for name, code in _CODES.items()}

_excerpts = reprlib.Repr()
_excerpts.maxstring = 100
_excerpt = _excerpts.repr


class Directory(NamedTuple):
    # For a tensor of a dtype that tensord lacks, that dtype's code.
    tensors: dict[str, Stored | str]
    metadata: dict[str, str]


def make_header(
    arrays: Mapping[str, Array], metadata: Mapping[str, str] | None
) -> tuple[bytes, list[Array]]:
    """The header, and the arrays in the order in which they must follow it."""
    if _METADATA in arrays:
        raise InvalidValueError(f"safetensors reserves the name {_METADATA}; choose another")
    header: dict[str, Any] = {}
    if metadata is not None:
        if not isinstance(metadata, Mapping) or not all(
            isinstance(text, str) for pair in metadata.items() for text in pair
        ):
            raise InvalidTypeError("metadata must be a dict of strings")
        header[_METADATA] = dict(metadata)
    # Widest first keeps each aligned, for readers that map the file.
    order = sorted(arrays.items(), key=lambda item: -item[1].dtype.itemsize)
    end = 0
    for name, x in order:
        if x.dtype.name not in _CODES:
            raise InvalidTypeError(
                f"safetensors cannot hold {_excerpt(name)}, which is {x.dtype}; "
                "use .npy, or convert to complex64"
            )
        start, end = end, end + x.nbytes
        header[name] = {
            "dtype": _CODES[x.dtype.name],
            "shape": x.shape,
            "data_offsets": (start, end),
        }
    try:
        text = json.dumps(header, ensure_ascii=False, separators=(",", ":")).encode()
    except UnicodeEncodeError:
        raise InvalidValueError("names and metadata must be valid Unicode") from None
    text += b" " * (-len(text) % 8)
    if len(text) > MAX_HEADER_BYTES:
        raise InvalidValueError(f"names and metadata may take {MAX_HEADER_BYTES} bytes at most")
    return len(text).to_bytes(8, "little") + text, [x for _, x in order]


def read_header(file: BinaryIO, size: int) -> Directory:
    text = read_header_bytes(file, size, 0, 8, MAX_HEADER_BYTES)
    data_start = file.tell()
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
    except FileFormatError:
        raise
    except (ValueError, RecursionError):
        raise FileFormatError("has a damaged header: it is not valid JSON") from None
    notes = header.pop(_METADATA, None)
    metadata = {key: str(notes[key]) for key in notes} if isinstance(notes, dict) else {}
    tensors = {name: _read_entry(name, entry, data_start) for name, entry in header.items()}
    # With overlaps, a small file could ask for any amount of memory.
    end = 0
    for (start, stop), name in sorted((one["data_offsets"], name) for name, one in header.items()):
        if start != end:
            raise _damaged(name, f"starts at byte {start}, but the one before it ends at {end}")
        end = stop
    if (present := size - data_start) != end:
        raise FileFormatError(
            f"{'is cut short' if present < end else 'is too long'}: "
            f"its tensors take {end} bytes, but {present} follow the header"
        )
    return Directory(tensors, metadata)


def choose(directory: Directory, names: Iterable[str] | None) -> dict[str, Stored]:
    if isinstance(names, str):
        raise InvalidTypeError(f"names must be a list, such as [{_excerpt(names)}]")
    chosen, tensors = {}, directory.tensors
    for name in tensors if names is None else names:
        stored = tensors.get(name)
        if stored is None:
            raise FileFormatError(f"has no {_excerpt(name)}; it holds {_excerpt([*tensors])}")
        if isinstance(stored, str):
            raise FileFormatError(
                f"holds {_excerpt(name)} as {_excerpt(stored)}, which tensord lacks; "
                "choose other tensors with names="
            )
        chosen[name] = stored
    return chosen


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries = {}
    for name, entry in pairs:
        if name in entries:
            raise _damaged(name, "appears twice")
        entries[name] = entry
    return entries


def _read_entry(name: str, entry: Any, data_start: int) -> Stored | str:
    if not isinstance(entry, dict) or not isinstance(code := entry.get("dtype"), str):
        raise _damaged(name, "has no dtype")
    shape, offsets = entry.get("shape"), entry.get("data_offsets")
    if not _are_counts(shape):
        raise _damaged(name, "needs a list of counts as its shape")
    if not (_are_counts(offsets) and len(offsets) == 2 and offsets[0] <= offsets[1]):
        raise _damaged(name, "needs a start and an end as its data_offsets")
    if code not in _NAMES:
        return code
    stored = Stored(as_dtype(_NAMES[code]), checked_shape(tuple(shape)), data_start + offsets[0])
    if stored.nbytes != (span := offsets[1] - offsets[0]):
        raise _damaged(name, f"is {stored}, of {stored.nbytes} bytes, but its offsets span {span}")
    return stored


def _are_counts(numbers: Any) -> TypeGuard[list[int]]:
    return isinstance(numbers, list) and all(type(n) is int and 0 <= n < 2**63 for n in numbers)


def _damaged(name: str, fault: str) -> FileFormatError:
    return FileFormatError(f"has a damaged header: {_excerpt(name)} {fault}")

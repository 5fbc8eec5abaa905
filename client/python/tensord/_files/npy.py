"""NumPy's format: a magic string, a version, a length, a Python dict, and the elements."""

import io
import reprlib
from typing import BinaryIO

from numpy.lib import format

from .._array import Array
from .._dtypes import as_dtype, bfloat16
from .._errors import FileFormatError, InvalidTypeError
from .disk import Stored, checked_shape, read_header_bytes

MAGIC = b"\x93NUMPY"
MAX_HEADER_BYTES = 10_000  # As in NumPy.


def make_header(x: Array) -> bytes:
    if x.dtype is bfloat16:
        raise InvalidTypeError(".npy cannot hold bfloat16; use .safetensors, or convert to float32")
    fields = {"descr": x.dtype.storage.str, "fortran_order": False, "shape": x.shape}
    header = io.BytesIO()
    format.write_array_header_1_0(header, fields)
    return header.getvalue()


def read_header(file: BinaryIO, size: int) -> Stored:
    file.seek(len(MAGIC))
    version = file.read(1)
    if version not in (b"", b"\1", b"\2", b"\3"):
        raise FileFormatError(f"is in version {version[0]} of .npy; tensord reads 1 to 3")
    text = read_header_bytes(file, size, 8, 2 if version == b"\1" else 4, MAX_HEADER_BYTES)
    try:
        # The versions differ in the length's width, and in how a structure's names are encoded.
        header = io.BytesIO(len(text).to_bytes(4, "little") + text)
        shape, column_major, given = format.read_array_header_2_0(header)
    except Exception:  # Python's parser raises errors of many kinds.
        raise FileFormatError(f"has a damaged header: {text[:100].rstrip()!r}") from None
    try:
        dtype = as_dtype(given)
    except InvalidTypeError:
        what = "pickled Python objects" if given.hasobject else reprlib.repr(str(given))
        raise FileFormatError(f"holds {what}; tensord reads booleans and numbers") from None
    big_endian = given.str.startswith(">")
    shape = checked_shape(tuple(map(int, shape)))
    stored = Stored(dtype, shape, file.tell(), big_endian, column_major)
    if (present := size - stored.offset) != stored.nbytes:
        raise FileFormatError(
            f"{'is cut short' if present < stored.nbytes else 'holds more than one array'}: "
            f"{stored} takes {stored.nbytes} bytes, but {present} follow the header"
        )
    return stored

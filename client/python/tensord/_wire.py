"""Writes the messages of a batch as bytes, ten times faster than building them as objects.

Protobuf reads a message's fields in any order, and a varint of any padded length. So every
handle and literal has a fixed width, an op is a template with a hole for each, and a batch is
its ops joined. The field numbers are those of batch.proto.
"""

import functools
import itertools
import operator
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import TypeAlias

from ._dtypes import DType, Scalar, Shape, TensorType
from ._errors import IntegerOverflowError

# A handle, as a varint of HANDLE_BYTES.
Handle: TypeAlias = bytes
# The start of a value in `Operand` or `Attribute`: its tag. It fixes the value's width.
Tag: TypeAlias = bytes
Attribute: TypeAlias = Scalar | Shape | DType | str

HANDLE_BYTES = 8
HANDLE, BOOL, INT, UINT, FLOAT, COMPLEX = b"\x08", b"\x10", b"\x18", b"\x20", b"\x29", b"\x42"
_WIDTHS = {HANDLE: HANDLE_BYTES, BOOL: 1, INT: 10, UINT: 10, FLOAT: 8, COMPLEX: 19}

_MAX_CACHED_NUMBERS = 64  # Of an attribute, since that cache counts entries and not bytes.

UNOPTIMIZED = b"\x38\x01"
PROGRESS = b"\x58\x01"

pack_float = struct.Struct("<d").pack


def varint(number: int, width: int = 1) -> bytes:
    """`number` in at least `width` bytes."""
    encoded = []
    while number > 0x7F or width > 1:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
        width -= 1
    encoded.append(number)
    return bytes(encoded)


def _zigzag(number: int) -> int:
    return number << 1 ^ number >> 63


@functools.lru_cache(maxsize=1024)
def _header(field_number: int, length: int) -> bytes:
    return varint(field_number << 3 | 2) + varint(length)


def field(field_number: int, payload: bytes | memoryview) -> bytes:
    return _header(field_number, len(payload)) + payload


def field_in_parts(field_number: int, parts: Sequence[bytes]) -> list[bytes]:
    """As `field` of the parts together, but with nothing copied yet."""
    return [_header(field_number, sum(map(len, parts))), *parts]


def handles() -> Iterator[Handle]:
    """The handles 1, 2, 3 and so on. Built of C iterators alone, so threads may share it."""
    digits = itertools.product(range(0x80), *[range(0x80, 0x100)] * (HANDLE_BYTES - 2))
    tails = map(operator.itemgetter(slice(None, None, -1)), map(bytes, digits))
    # A handle then costs one concatenation: each first byte, before each tail.
    firsts = [bytes([digit]) for digit in range(0x80, 0x100)]
    with_tail = functools.partial(map, operator.add, firsts)
    numbers = itertools.chain.from_iterable(map(with_tail, map(itertools.repeat, tails)))
    next(numbers)
    return numbers


def handle_number(handle: Handle) -> int:
    return handle[0] & 0x7F | _tail_number(handle[1:]) << 7


@functools.lru_cache(maxsize=64)
def _tail_number(tail: bytes) -> int:
    return sum((byte & 0x7F) << 7 * position for position, byte in enumerate(tail))


def literal(number: Scalar) -> tuple[Tag, bytes]:
    if isinstance(number, float):
        return FLOAT, pack_float(number)
    if isinstance(number, bool):
        return BOOL, b"\x01" if number else b"\x00"
    if isinstance(number, int):
        return _integer(number)
    return COMPLEX, b"\x12\x09%b\x11%b" % (pack_float(number.real), pack_float(number.imag))


@functools.lru_cache(maxsize=4096)
def _integer(number: int) -> tuple[Tag, bytes]:
    if not -(2**63) <= number < 2**64:
        raise IntegerOverflowError(f"an integer of {number.bit_length()} bits fits no dtype")
    if number >= 2**63:
        return UINT, varint(number, _WIDTHS[UINT])
    return INT, varint(_zigzag(number), _WIDTHS[INT])


def attribute(name: str, value: Attribute) -> bytes:
    """One entry of `Op.attributes`."""
    if isinstance(value, tuple) and len(value) > _MAX_CACHED_NUMBERS:
        return _exact_attribute.__wrapped__(name, value)
    if isinstance(value, (int, tuple, DType, str)):
        return _exact_attribute(name, value)
    return _attribute_entry(name, b"".join(literal(value)))  # To a cache, 0.0 and -0.0 are one.


@functools.lru_cache(maxsize=4096, typed=True)
def _exact_attribute(name: str, value: int | Shape | DType | str) -> bytes:
    if isinstance(value, str):
        return _attribute_entry(name, field(9, value.encode()))
    if isinstance(value, DType):
        return _attribute_entry(name, b"\x38" + varint(value.code))
    if isinstance(value, tuple):
        packed = b"".join(varint(_zigzag(number)) for number in value)
        return _attribute_entry(name, field(6, field(1, packed)))
    return _attribute_entry(name, b"".join(literal(value)))


def program_attribute(name: str, handle: Handle) -> bytes:
    return _attribute_entry(name, b"\x50" + handle)


def _attribute_entry(name: str, value: bytes) -> bytes:
    return field(3, field(1, name.encode()) + field(2, value))


def _attribute_lead(name: str, tag: Tag) -> bytes:
    """An entry of `Op.attributes`, up to the value of a literal."""
    return _attribute_entry(name, tag + bytes(_WIDTHS[tag]))[: -_WIDTHS[tag]]


def placement(device: str) -> bytes:
    """`Op.device`, which a template takes with the attributes."""
    return field(6, device.encode())


def op_template(
    name: str,
    operands: tuple[Tag, ...],
    attributes: bytes,
    results: int,
    replace: int,
    free: Sequence[tuple[str, Tag]] = (),
) -> bytes:
    """One entry of `Batch.ops`, with a %b for each operand, each `free` attribute and result."""
    leads = [_header(2, 1 + _WIDTHS[tag]) + tag for tag in operands]
    leads += [_attribute_lead(*one) for one in free] + [b"\x20"] * results
    tags = [*operands, *[tag for _, tag in free]]
    holes = sum(_WIDTHS[tag] for tag in tags) + HANDLE_BYTES * results
    fixed = field(1, name.encode()) + attributes + (b"\x28" + varint(replace) if replace else b"")
    start = _header(3, len(fixed) + sum(map(len, leads)) + holes) + fixed
    return start.replace(b"%", b"%%") + b"".join(one.replace(b"%", b"%%") + b"%b" for one in leads)


def is_op(entry: bytes) -> bool:
    """Whether an entry of a batch is one of `Batch.ops`, rather than an input or a program."""
    return entry.startswith(b"\x1a")


def input_entry(handle: Handle, type: TensorType, data: bytes | memoryview) -> bytes:
    """One entry of `Batch.inputs`."""
    before, after = _around_input_handle(type)
    return b"".join((before, handle, after, data))


@functools.lru_cache(maxsize=1024)
def _around_input_handle(type: TensorType) -> tuple[bytes, bytes]:
    """A `Tensor` begins as its `TensorType` does."""
    tensor = type.to_message().SerializeToString() + _header(3, type.nbytes)
    after = field(3, type.device.encode()) + _header(2, len(tensor) + type.nbytes) + tensor
    return _header(2, 1 + HANDLE_BYTES + len(after) + type.nbytes) + b"\x08", after


def program_text(
    name: str,
    parameters: Iterable[tuple[Handle, TensorType]],
    ops: Iterable[bytes],
    results: Iterable[Handle],
) -> bytes:
    """A `Program` but for its handle. `ops` are entries of `Batch.ops`."""
    parts = [field(2, name.encode(errors="replace"))]
    parts += [field(3, b"\x08" + handle + _parameter_type(type)) for handle, type in parameters]
    parts += [b"\x22" + op[1:] for op in ops]
    return b"".join([*parts, field(5, b"".join(results))])


@functools.lru_cache(maxsize=1024)
def _parameter_type(type: TensorType) -> bytes:
    return field(3, type.to_message().SerializeToString())


def batching(axis: int, parameters: int) -> bytes:
    """`Program.batching`."""
    return field(6, b"\x08" + varint(axis) + b"\x10" + varint(parameters))


def program_entry(handle: Handle, text: bytes) -> bytes:
    """One entry of `Batch.programs`."""
    return field(10, b"\x08" + handle + text)


def position(sequence: int, stream: int) -> bytes:
    return b"\x08" + varint(sequence) + (b"\x48" + varint(stream) if stream else b"")


def received(count: int) -> bytes:
    """`ExecuteStreamRequest.received`."""
    return b"\x20" + varint(count)


def fetch(handle: Handle) -> bytes:
    return b"\x20" + handle


def describe(handle: Handle) -> bytes:
    return b"\x28" + handle


def release(released: Iterable[Handle]) -> bytes:
    packed = b"".join(released)
    return field(6, packed) if packed else b""


def chunk_of(message: bytes) -> memoryview | None:
    """The bytes of a download's chunk, without the two copies that parsing would make."""
    if not message.startswith(b"\x0a"):
        return None
    length_end = next(at for at in range(1, len(message)) if message[at] < 0x80)
    return memoryview(message)[length_end + 1 :]

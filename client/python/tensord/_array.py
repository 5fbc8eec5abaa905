"""The array, and how an op is applied to arrays."""

from __future__ import annotations

import contextlib
import reprlib
import sys
from collections.abc import Iterator, Mapping, Sequence
from types import ModuleType
from typing import Any, Literal, NamedTuple, NoReturn, TypeAlias

import numpy as np
from numpy.typing import NDArray

from . import (
    _carried,
    _dlpack,
    _host,
    _indexing,
    _iteration,
    _methods,
    _operands,
    _operators,
    _printing,
    _ufuncs,
    _wire,
    _writes,
)
from ._devices import Device, device_name
from ._dtypes import UNKNOWN, DType, Scalar, Shape, TensorType, real_of, tensor_type
from ._errors import InvalidTypeError, InvalidValueError
from ._lane import Lane, Value, tracing
from ._origins import stamped
from ._recorder import Recorder, add_attributes, literal_class
from ._session import Session, recorder_of
from ._stream import Stream
from ._views import View

ArrayLike: TypeAlias = "Array | NDArray[Any] | np.generic | Scalar | Sequence[Any]"
Part: TypeAlias = Literal["real", "imag"]

API_VERSIONS = ("2021.12", "2022.12", "2023.12", "2024.12", "2025.12")
_MAX_OPERANDS = 4096  # The daemon's limit for one op.


class Link(NamedTuple):
    """What an array that is a view shows."""

    base: Array
    view: View
    type: TensorType
    part: Part | None  # Of a complex base's elements.


class Array:
    """A tensor on the daemon. Ops on it are recorded, and run when a result is needed.

    Make one with `tensord.asarray`, `tensord.zeros` and the like.
    """

    # A base has a value, which each write replaces. A view has None, and a `_link` to its base.
    __slots__ = ("__weakref__", "_link", "_value")
    _link: Link

    def __init__(self, value: Value) -> None:
        self._value: Value | None = value

    @property
    def dtype(self) -> DType:
        return self._type.dtype

    @property
    def shape(self) -> Shape:
        """Waits, once, if a side depends on data."""
        return self._known_type.shape

    @property
    def ndim(self) -> int:
        return len(self._type.shape)

    @property
    def size(self) -> int:
        return self._known_type.size

    @property
    def itemsize(self) -> int:
        return self._type.dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The size of its elements, as a dense copy would hold them."""
        return self._known_type.nbytes

    @property
    def device(self) -> Device:
        return self._recorder.devices[self._type.device]

    @property
    def T(self) -> Array:
        """A view with the axes reversed."""
        return self._rearranged(range(self.ndim - 1, -1, -1))

    @property
    def mT(self) -> Array:
        """A view with the last two axes swapped."""
        if self.ndim < 2:
            raise InvalidValueError(f"mT needs at least two axes, but got {self._type}")
        *batch, rows, columns = range(self.ndim)
        return self._rearranged((*batch, columns, rows))

    @property
    def real(self) -> Array:
        """A view of the real parts. A real array is its own."""
        return self._show_part("real") if self.dtype.kind == "c" else self

    @real.setter
    def real(self, source: ArrayLike) -> None:
        self.real[...] = source

    @property
    def imag(self) -> Array:
        """A view of the imaginary parts. A real array's are read-only zeros."""
        if self.dtype.kind == "c":
            return self._show_part("imag")
        zero = as_array(0, self, dtype=self.dtype)
        return zero._show(zero._as_view().broadcast(self.shape))

    @imag.setter
    def imag(self, source: ArrayLike) -> None:
        if self.dtype.kind != "c":
            raise InvalidTypeError(f"{self._type} has no imaginary part to set")
        self.imag[...] = source

    def to_device(self, device: str, /, *, stream: Stream | None = None) -> Array:
        """A copy on `device`, made on `stream` or the current one; itself if it is there."""
        recorder = self._recorder
        target = recorder.devices.resolve(device_name(device))
        if stream is not None and not isinstance(stream, Stream):
            raise InvalidTypeError(f"stream must be a tensord.Stream, not {reprlib.repr(stream)}")
        if stream is not None and stream._recorder is not recorder:
            raise InvalidValueError("the array and the stream belong to different sessions")
        if target == self._type.device:
            return self
        with stream or contextlib.nullcontext():
            return apply("to_device", (self,), {}, device=target)

    def __array_namespace__(self, /, *, api_version: str | None = None) -> ModuleType:
        if api_version is not None and api_version not in API_VERSIONS:
            raise InvalidValueError(
                f"api_version must be one of {', '.join(API_VERSIONS)}, not {api_version!r}"
            )
        return sys.modules[__name__.rpartition(".")[0]]

    def __dlpack__(
        self,
        /,
        *,
        stream: Any = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> Any:
        """A copy in this process's memory."""
        return _dlpack.export(
            self, stream=stream, max_version=max_version, dl_device=dl_device, copy=copy
        )

    def __dlpack_device__(self, /) -> tuple[int, int]:
        return _dlpack.HOST

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise InvalidValueError("the elements are on the daemon, so NumPy needs a copy")
        host = _host.download(self)
        return host if dtype is None else host.astype(dtype, copy=False)

    @property
    def __numpy_dtype__(self) -> np.dtype[Any]:
        """For `np.result_type(x)`."""
        return np.dtype(self.dtype)

    def __repr__(self) -> str:
        return _printing.to_repr(self)

    def __str__(self) -> str:
        return _printing.to_str(self)

    def __format__(self, spec: str) -> str:
        return format(self._item(), spec) if spec else str(self)

    def __len__(self) -> int:
        if not (shape := self._type.shape):
            raise InvalidTypeError("an array with no axes has no length")
        return self.shape[0] if shape[0] == UNKNOWN else shape[0]

    def __iter__(self) -> Iterator[Array]:
        indices = range(len(self))
        return _iteration.elements(self) if self.ndim == 1 else map(self.__getitem__, indices)

    def __contains__(self, item: ArrayLike) -> bool:
        matches = self == item
        return isinstance(matches, Array) and bool(matches.any())

    def __deepcopy__(self, memo: object) -> Array:
        return self.copy()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError("an array belongs to its session; pickle np.asarray(x) instead")

    def __bool__(self) -> bool:
        if (element := self._only_element()) is None:
            raise InvalidValueError(f"the truth of {self._type} is ambiguous: it is not one value")
        return bool(element)

    def __complex__(self) -> complex:
        return complex(self._item())

    def __float__(self) -> float:
        return float(self._real_item())

    def __int__(self) -> int:
        return int(self._real_item())

    def __round__(self, ndigits: int | None = None) -> int | float:
        return round(self._real_item(), ndigits)

    def __index__(self) -> int:
        if self.ndim or self.dtype.kind not in "iu":
            raise InvalidTypeError(f"only a single integer can be an index, not {self._type}")
        return int(self._item())

    __getitem__ = _indexing.read
    __setitem__ = _writes.write
    __array_ufunc__ = _ufuncs.dispatch
    __array_priority__ = 1.0  # Dask joins mixed chunks as the kind whose priority is highest.

    __add__, __radd__, __iadd__ = _operators.forms("add", "+")
    __sub__, __rsub__, __isub__ = _operators.forms("subtract", "-")
    __mul__, __rmul__, __imul__ = _operators.forms("multiply", "*")
    __truediv__, __rtruediv__, __itruediv__ = _operators.forms("divide", "/")
    __floordiv__, __rfloordiv__, __ifloordiv__ = _operators.forms("floor_divide", "//")
    __mod__, __rmod__, __imod__ = _operators.forms("remainder", "%")
    __pow__, __rpow__, __ipow__ = _operators.forms("pow", "**")
    __matmul__, __rmatmul__, __imatmul__ = _operators.forms("matmul", "@")
    __and__, __rand__, __iand__ = _operators.forms("bitwise_and", "&")
    __or__, __ror__, __ior__ = _operators.forms("bitwise_or", "|")
    __xor__, __rxor__, __ixor__ = _operators.forms("bitwise_xor", "^")
    __lshift__, __rlshift__, __ilshift__ = _operators.forms("bitwise_left_shift", "<<")
    __rshift__, __rrshift__, __irshift__ = _operators.forms("bitwise_right_shift", ">>")
    __eq__ = _operators.binary("equal")  # type: ignore[assignment]
    __ne__ = _operators.binary("not_equal")  # type: ignore[assignment]
    __lt__ = _operators.binary("less")
    __le__ = _operators.binary("less_equal")
    __gt__ = _operators.binary("greater")
    __ge__ = _operators.binary("greater_equal")

    def __divmod__(self, other: ArrayLike, /) -> tuple[Array, Array]:
        return self // other, self % other

    def __rdivmod__(self, other: ArrayLike, /) -> tuple[Array, Array]:
        return self.__rfloordiv__(other), self.__rmod__(other)

    def __neg__(self) -> Array:
        return apply("negative", (self,))

    def __pos__(self) -> Array:
        return self.copy()

    def __abs__(self) -> Array:
        return apply("abs", (self,))

    def __invert__(self) -> Array:
        return apply("bitwise_invert", (self,))

    all = _methods.all
    any = _methods.any
    argmax = _methods.argmax
    argmin = _methods.argmin
    argsort = _methods.argsort
    astype = _methods.astype
    clip = _methods.clip
    conj = conjugate = _methods.conj
    copy = __copy__ = _methods.copy
    cumprod = _methods.cumprod
    cumsum = _methods.cumsum
    diagonal = _methods.diagonal
    dot = _methods.dot
    fill = _methods.fill
    flatten = _methods.flatten
    item = _methods.item
    max = _methods.max
    mean = _methods.mean
    min = _methods.min
    nonzero = _methods.nonzero
    prod = _methods.prod
    ravel = _methods.ravel
    repeat = _methods.repeat
    reshape = _methods.reshape
    round = _methods.round
    searchsorted = _methods.searchsorted
    sort = _methods.sort
    squeeze = _methods.squeeze
    std = _methods.std
    sum = _methods.sum
    swapaxes = _methods.swapaxes
    take = _methods.take
    tolist = _methods.tolist
    trace = _methods.trace
    transpose = _methods.transpose
    var = _methods.var

    @property
    def _type(self) -> TensorType:
        value = self._value
        return self._current_link().type if value is None else value.type

    @property
    def _known_type(self) -> TensorType:
        while not (type := self._type).is_known:  # Another thread's write may come between.
            self._recorder.scheduler.measure([self._stored])
        return type

    @property
    def _base(self) -> Array:
        """What a write rebinds. While tracing, that is the trace's stand-in for the base."""
        base = self._link.base if self._value is None else self
        return base if (trace := tracing.trace) is None else trace.stand_in(base)

    @property
    def _part(self) -> Part | None:
        return self._link.part if self._value is None else None

    @property
    def _stored(self) -> Value:
        value = self._value or self._link.base._value
        if tracing.trace is not None:
            value = self._base._value
        assert value is not None
        return value

    @property
    def _lane(self) -> Lane:
        """Where its base's value was made."""
        value = self._value or self._link.base._value
        assert value is not None
        return value.lane

    @property
    def _recorder(self) -> Recorder:
        value = self._value or self._link.base._value
        assert value is not None
        return value.lane.recorder

    def _current_link(self) -> Link:
        """With the side filled in that its base has learned since it was made."""
        link = self._link
        if not link.type.is_known and (learned := link.base._type).is_known:
            view = View.whole(learned.shape)._replace(axes=link.view.axes)
            link = self._link = link._replace(view=view, type=link.type.with_shape(view.shape))
        return link

    def _as_view(self) -> View:
        shape = self._known_type.shape
        return self._link.view if self._value is None else View.whole(shape)

    def _as_lazy_view(self) -> View:
        """`_as_view` for rearranging axes, which waits only if a reshape could not find a side."""
        type = self._type
        if type.is_known or type.shape.count(UNKNOWN) > 1 or 0 in type.shape:
            return self._as_view()
        return self._link.view if self._value is None else View.whole(type.shape)

    def _show(self, view: View) -> Array:
        """Another view of this array's base."""
        if (value := self._value) is not None:
            return _linked(self, view, value.type, None)
        base, _, type, part = self._link
        return _linked(base, view, type, part)

    def _show_part(self, part: Part) -> Array:
        type = tensor_type(real_of(self.dtype), (), self._type.device)
        return _linked(self._base, self._as_lazy_view(), type, part)

    def _rearranged(self, order: Sequence[int | None]) -> Array:
        return self._show(self._as_lazy_view().rearrange(order))

    def _read(self) -> Value:
        if (value := self._value) is not None:
            return value if tracing.trace is None else self._stored
        _, view, _, part = self._current_link()
        value = view.read(self._stored)
        return value if part is None else value.lane.recorder.record(part, (value,))[0]

    def _only_element(self) -> Scalar | None:
        if (prefetched := getattr(self._value and self._stored, "item", None)) is not None:
            return prefetched()  # type: ignore[no-any-return]
        if self._type.size not in (1, UNKNOWN):
            return None
        host = self.__array__()
        return host.item() if host.size == 1 else None

    def _item(self) -> Any:
        if (element := self._only_element()) is None:
            raise InvalidTypeError(f"only a single element converts to a number, not {self._type}")
        return element

    def _real_item(self) -> float:
        if self.dtype.kind == "c":
            raise InvalidTypeError(f"{self._type} is not a real number; use its .real or abs()")
        return self._item()  # type: ignore[no-any-return]


class Carried(Array):
    """A Python number in a loop's state, while the body is traced, or what operators make of such.

    It has Python's precision until it meets an array, and `+=` makes another.
    """

    __slots__ = ()

    @property
    def dtype(self) -> DType:
        return self._recorder.promote([_carried.literal(self)])

    def __neg__(self) -> Array:
        return _carried.operate("negative", self)

    def __abs__(self) -> Array:
        return _carried.operate("abs", self)

    def _show(self, view: View) -> Array:
        return _carried.cast(self)._show(view)


def _linked(base: Array, view: View, like: TensorType, part: Part | None) -> Array:
    shown = object.__new__(Array)
    shown._value = None
    shown._link = Link(base, view, tensor_type(like.dtype, view.shape, like.device), part)
    return shown


def as_array(data: object, *peers: object, dtype: DType | None = None) -> Array:
    """An Array as it is. Anything else goes, as `dtype`, where the first Array in `peers` is."""
    if isinstance(data, Array):
        return _carried.cast(data, dtype) if type(data) is Carried else data
    peer = _operands.first_array((*peers, data))
    recorder = recorder_of(None) if peer is None else peer._recorder
    device = recorder.devices.default if peer is None else peer._type.device
    return Array(_host.upload(recorder, data, device, dtype))


def apply(
    name: str,
    operands: Sequence[ArrayLike | None],
    attributes: Mapping[str, Any] | None = None,
    session: Session | None = None,
    device: str | None = None,
) -> Array:
    """Records an op of the registry that has one result. See `record`."""
    # A short cut, for an op seen before on numbers and on bases of the current stream.
    key: list[object] = [name]
    pieces: list[bytes] = []
    lane = None
    for operand in operands:
        if type(operand) is Array:
            value = operand._value
            if value is None or (lane is not None and value.lane is not lane):
                break
            lane = value.lane
            key.append(value.type)
            pieces.append(value.handle)
        elif type(operand) is float:
            key.append(float)
            pieces.append(_wire.pack_float(operand))
        elif type(operand) is int and -(2**63) <= operand < 2**63:
            key.append(literal_class(operand))
            pieces.append(_wire.literal(operand)[1])
        else:
            break
    else:
        lane = lane or recorder_of(session).current.lane
        recorder = lane.recorder
        if attributes:
            add_attributes(key, pieces, name, attributes)
        if device is not None:
            key += 0, device
        try:
            form = recorder.forms.get(tuple(key))
        except TypeError:
            form = None
        if (
            form is not None
            and form.course is None
            and lane is recorder.current.lane
            and len(lane.pending) < lane.room
            and lane.pending_bytes < recorder.scheduler.max_pending_bytes
        ):
            result = Value(lane, form.result_types[0])
            encoded = form.template % (*pieces, result.handle)
            lane.pending.append(stamped(encoded))
            lane.pending_bytes += len(encoded)
            result.batch = lane.batch
            return Array(result)
    return Array(record(name, operands, attributes, session, device)[0])


def record(
    name: str,
    operands: Sequence[ArrayLike | None],
    attributes: Mapping[str, Any] | None = None,
    session: Session | None = None,
    device: str | None = None,
) -> list[Value]:
    """Records an op in the session of its arrays, or else in `session` or the default one.

    An optional last operand may be None.
    """
    first = _operands.first_array(operands)
    recorder = recorder_of(session) if first is None else first._recorder
    recorder.make_room()
    if operands and operands[-1] is None and recorder.rules(name).takes_optional:
        operands = operands[:-1]
    casts = attributes is not None and attributes.get("dtype") is not None
    target = None if device is None else recorder.devices.resolve(device)
    values = _operands.convert(recorder, operands, operands, casts, target)
    if not casts and Carried in map(type, operands):
        values = _carried.meet(recorder, name, operands, values)
    results = recorder.record(name, values, attributes, 0, target)
    if name in ("take", "take_along_axis") and attributes:
        _indexing.check_taken(values[0], operands[1], attributes["axis"])
    return results


def join(name: str, parts: Sequence[ArrayLike], axis: int) -> Array:
    """The op `concat` or `stack`, of any number of parts."""
    if len(parts) <= _MAX_OPERANDS:
        return apply(name, parts, {"axis": axis})
    starts = range(0, len(parts), _MAX_OPERANDS)
    groups = [join(name, parts[start : start + _MAX_OPERANDS], axis) for start in starts]
    return join("concat", groups, axis)

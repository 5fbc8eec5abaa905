"""Arrays from other libraries."""

import numpy as np

from . import _dlpack, _host
from ._array import Array
from ._dtypes import as_dtype, bfloat16
from ._errors import ExchangeError, InvalidTypeError
from ._functions import asarray
from ._session import Session, recorder_of


class _NoDLPackError(InvalidTypeError, AttributeError):
    """The standard asks for an AttributeError."""


def from_dlpack(
    x: object,
    /,
    *,
    device: str | None = None,
    copy: bool | None = None,
    session: Session | None = None,
) -> Array:
    """Copies an array of any library with DLPack to the daemon. An Array stays as it is."""
    if isinstance(x, Array):
        if copy is False and x._recorder.devices.resolve(device or x.device) != x.device:
            raise ExchangeError(f"copy=False, but going from {x.device} to {device} is a copy")
        return asarray(x, device=device, copy=copy, session=session)
    if not hasattr(x, "__dlpack__"):
        raise _NoDLPackError(f"a {type(x).__name__} has no __dlpack__; use tensord.asarray")
    if copy is False:
        raise ExchangeError("copy=False, but the elements must be copied to the daemon")
    if isinstance(x, np.ndarray):  # DLPack would refuse some of its layouts.
        return asarray(x, device=device, session=session)
    recorder = recorder_of(session)
    host, is_bfloat16 = _dlpack.borrow(x)
    dtype = bfloat16 if is_bfloat16 else as_dtype(host.dtype)
    return Array(_host.upload_bits(recorder, host, dtype, recorder.devices.resolve(device)))

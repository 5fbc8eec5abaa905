"""The errors that the client raises. Each is also what NumPy would raise in its place."""

import numpy as np

from . import _protocol as pb

__all__ = [
    "AuthenticationError",
    "AxisError",
    "CancelledError",
    "DeadlineExceededError",
    "DeviceLostError",
    "Error",
    "ExchangeError",
    "FileFormatError",
    "IntegerOverflowError",
    "InvalidIndexError",
    "InvalidTypeError",
    "InvalidValueError",
    "LinAlgError",
    "NameNotFoundError",
    "ResourceExhaustedError",
    "SessionLostError",
    "TraceError",
    "UnavailableError",
]


class Error(Exception):
    """The base of every tensord error."""


class InvalidValueError(Error, ValueError):
    """A shape or an argument's value does not fit."""


class InvalidTypeError(Error, TypeError):
    """A dtype or an argument's type does not fit."""


class InvalidIndexError(Error, IndexError):
    """An index lies outside its axis, or is of a kind that cannot index."""


class AxisError(Error, np.exceptions.AxisError):
    """An axis lies outside the rank. Both a ValueError and an IndexError."""


class IntegerOverflowError(Error, OverflowError):
    """A number does not fit the integer dtype that it meets."""


class LinAlgError(Error, np.linalg.LinAlgError):
    """A matrix is singular or not positive definite, or its decomposition did not converge."""


class NameNotFoundError(Error, LookupError):
    """Nothing that this tenant may see is published under a name."""


class FileFormatError(Error, ValueError):
    """A file is damaged, of another format, or holds what tensord cannot."""


class ExchangeError(Error, BufferError, ValueError):
    """An array cannot pass through DLPack as it was asked to. The standard names both bases."""


class ResourceExhaustedError(Error, MemoryError):
    """The daemon has no memory left for this, or has reached one of its limits."""


class TraceError(Error, RuntimeError):
    """A function does something that a program cannot, such as reading a value."""


class CancelledError(Error):
    """A loop was stopped by its client."""


class DeadlineExceededError(Error, TimeoutError):
    """A loop ran past its timeout."""


class UnavailableError(Error, ConnectionError):
    """The daemon cannot be reached. An open session works again if it returns within the lease."""


class AuthenticationError(Error, PermissionError):
    """The token is missing or wrong."""


class SessionLostError(Error):
    """The session and its arrays are gone for good."""


class DeviceLostError(SessionLostError):
    """A device has failed. The daemon exits, and all its sessions are gone."""


CLOSED = (
    "the session is closed, and its arrays are gone; "
    "read results with np.asarray before it closes, or connect again and remake them"
)
TWO_SESSIONS = "these arrays belong to different sessions; move one with np.asarray"
UNREADABLE = (
    "cannot read an array while tracing, since it has no value until the program runs; use where "
    "for `if`, & and | for `and` and `or`, while_loop for `while`, tensord's functions and "
    "asarray(data)[i] for NumPy's, or return the array"
)
ESCAPED = (
    "this array stands for a value inside a traced function, and cannot be used after that trace "
    "or on another thread; return it, in a tuple, list, dict or dataclass, or write it in place "
    "to an array made outside"
)
NOT_FOUND, DATA_LOSS = 5, 15  # gRPC's codes.

_BY_KIND: dict[int, type[Error]] = {
    pb.ERROR_KIND_VALUE: InvalidValueError,
    pb.ERROR_KIND_TYPE: InvalidTypeError,
    pb.ERROR_KIND_INDEX: InvalidIndexError,
    pb.ERROR_KIND_AXIS: AxisError,
    pb.ERROR_KIND_OVERFLOW: IntegerOverflowError,
    pb.ERROR_KIND_LINALG: LinAlgError,
}
_BY_CODE: dict[int, type[Error]] = {
    1: CancelledError,  # gRPC's CANCELLED
    3: InvalidValueError,  # INVALID_ARGUMENT
    4: DeadlineExceededError,  # DEADLINE_EXCEEDED
    8: ResourceExhaustedError,  # RESOURCE_EXHAUSTED
}


def from_daemon(error: pb.Error, context: str = "") -> Error:
    kind = _BY_KIND.get(error.kind) or _BY_CODE.get(error.code, Error)
    return kind(context + error.message)


def copy_of(error: Error, context: str = "") -> Error:
    """With no traceback, whose frames would keep arrays alive."""
    return type(error)(f"{context}{error}")

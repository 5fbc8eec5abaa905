"""Runs NumPy's ufuncs on the daemon when an operand is there: `np.exp(x)`, or `ndarray + x`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _array, _operands, _writes
from ._devices import require_same
from ._errors import InvalidTypeError

if TYPE_CHECKING:
    from ._array import Array

# Where the standard's name is not NumPy's.
_OPS = {
    "absolute": "abs",
    "arccos": "acos",
    "arccosh": "acosh",
    "arcsin": "asin",
    "arcsinh": "asinh",
    "arctan": "atan",
    "arctan2": "atan2",
    "arctanh": "atanh",
    "conjugate": "conj",
    "invert": "bitwise_invert",
    "left_shift": "bitwise_left_shift",
    "power": "pow",
    "right_shift": "bitwise_right_shift",
    "rint": "round",
}


def dispatch(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if not all(map(_operands.is_operand, inputs)):
        return NotImplemented
    (out, *_) = options.pop("out", (None,))
    if ufunc is np.divmod and method == "__call__" and out is None and not options:
        return _array.apply("floor_divide", inputs), _array.apply("remainder", inputs)
    name = _OPS.get(ufunc.__name__, ufunc.__name__)
    if ufunc is np.matmul and out is inputs[0]:
        options.pop("axes", None)  # `ndarray @= x` spells out the usual ones.
    if method != "__call__" or options or not x._recorder.has_op(name):
        called = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
        raise InvalidTypeError(
            f"the ufunc {called}{''.join(f' with {option}=' for option in options)} "
            "does not run on the daemon; use a function of tensord, or download with np.asarray"
        )
    if _operands.first_array(inputs) is None:  # Only `out` is on the daemon.
        inputs = (_array.as_array(inputs[0], x), *inputs[1:])
    return deliver(name, _array.apply(name, inputs), out)


def deliver(name: str, result: Array, out: Any) -> Array:
    """`result`, or `out` once it is stored there. A NumPy array gets it by a download."""
    if out is None:
        return result
    if isinstance(out, _array.Array):
        _operands.check_session(out._recorder, result._stored)
        require_same(name, out._type.device, result._type.device)
        _writes.store_result(name, out, result)
    elif isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result))
    else:
        raise InvalidTypeError(f"{name}: out must be an array, not {type(out).__name__}")
    return out  # type: ignore[return-value]

"""Runs NumPy's ufuncs on the daemon when an operand is there: `np.exp(x)`, or `ndarray + x`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from . import _array, _operands, _view_functions, _writes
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
_REDUCTIONS = {
    "add": "sum",
    "logical_and": "all",
    "logical_or": "any",
    "maximum": "max",
    "minimum": "min",
    "multiply": "prod",
}


def dispatch(x: Array, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    if not all(map(_operands.is_operand, inputs)):
        return NotImplemented
    name = _OPS.get(ufunc.__name__, ufunc.__name__)
    out = options.pop("out", (None,))[0]
    if _operands.first_array(inputs) is None:  # Only `out` or `where` is on the daemon.
        inputs = (_array.as_array(inputs[0], x), *inputs[1:])
    if ufunc is np.matmul and out is inputs[0]:
        options.pop("axes", None)  # `ndarray @= x` spells out the usual ones.

    if method == "reduce" and name in _REDUCTIONS:
        attributes = {"axis": options.pop("axis", 0), "keepdims": options.pop("keepdims", False)}
        if all(option is None for option in options.values()):
            return deliver(name, _array.apply(_REDUCTIONS[name], inputs, attributes), out)
    elif method == "__call__" and options.keys() <= {"dtype"}:
        if ufunc is np.divmod and out is None and not options:
            return _array.apply("floor_divide", inputs), _array.apply("remainder", inputs)
        if x._recorder.has_op(name):
            result = _array.apply(name, inputs)
            # Dask spells out the dtype that the result has anyway.
            if not options or result.dtype == options["dtype"]:
                return deliver(name, result if ufunc.signature else _stretched(result, out), out)
    called = ufunc.__name__ + ("" if method == "__call__" else f".{method}")
    given = f" with {', '.join(f'{option}=' for option in options)}" if options else ""
    raise InvalidTypeError(
        f"the ufunc {called}{given} does not run on the daemon; "
        "use a function of tensord, or download with np.asarray"
    )


def deliver(name: str, result: Array, out: Any) -> Array:
    """`result`, or `out` once it is stored there. A NumPy array gets it by a download."""
    if out is None:
        return result
    if isinstance(out, _array.Array):
        _operands.check_session(out._recorder, result._stored)
        _writes.store_result(name, out, result)
    elif isinstance(out, np.ndarray):
        np.copyto(out, np.asarray(result))
    else:
        raise InvalidTypeError(f"{name}: out must be an array, not {type(out).__name__}")
    return out  # type: ignore[no-any-return]


def _stretched(result: Array, out: Any) -> Array:
    """The operands of an elementwise ufunc broadcast to its `out`."""
    if not isinstance(out, _array.Array) or result._type.shape == out._type.shape:
        return result
    return _view_functions.broadcast_to(result, out.shape)

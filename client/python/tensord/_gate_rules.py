"""The shape rules of gate networks. Each gives None for a call that does not fit, or whose sides
are not all known: the daemon then names the layer at fault.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from ._dtypes import UNKNOWN, Scalar, Shape, TensorType, float32, float64, int32, tensor_type

FUNCTIONS = 16  # Of two bits.
WINDOW_CELLS = 9
MAX_LAYERS = 2048
MAX_FEATURES = 2**31 - 1
MAX_CIRCUIT_GATES = 1 << 20
MAX_CIRCUIT_CHANNELS = 1 << 16


def tables(operands: Sequence[TensorType | Scalar], perception: int) -> list[TensorType] | None:
    """The results of `pack_gates`."""
    types = [one for one in operands if isinstance(one, TensorType) and one.is_known and one.size]
    layers, odd = divmod(len(types), 2)
    if len(types) < len(operands) or odd or not layers or not 0 <= perception <= layers:
        return None
    logits, wires = types[::2], types[1::2]
    for position, (own, pairs) in enumerate(zip(logits, wires, strict=True)):
        kernels = logits[0].shape[:1] if position < perception else ()
        gates = pairs.shape[:1]
        fits = pairs.shape == (*gates, 2) and own.shape == (*kernels, *gates, FUNCTIONS)
        if not fits or own.dtype.kind != "f" or pairs.dtype.kind not in "iu":
            return None
    dtype = float64 if any(one.dtype is float64 for one in logits) else float32
    return [
        tensor_type(dtype, (sum(one.size for one in logits) // FUNCTIONS, 4)),
        tensor_type(int32, (sum(one.size for one in wires) // 2, 2)),
    ]


def network(shapes: Sequence[Shape], given: Mapping[str, Any]) -> Shape | None:
    x, coefficients, wires = shapes
    perception, update, kernels = given.get("perception", ()), given["update"], given["kernels"]
    widths, is_automaton = (*perception, *update), "steps" in given
    if len(x) < (3 if perception or is_automaton else 1) or not widths:
        return None
    channels = x[-1]
    copies = channels * kernels
    outputs = update[-1] if update else channels + copies * perception[-1]
    fits = (
        min(channels, kernels, *widths) >= 1
        and max(len(perception), len(update)) <= MAX_LAYERS
        and max(channels, *update, *(copies * (one + 1) for one in perception)) <= MAX_FEATURES
        and coefficients == (kernels * sum(perception) + sum(update), 4)
        and wires == (sum(widths), 2)
        and (not is_automaton or (outputs == channels and _can_run(given)))
    )
    return (*x[:-1], outputs) if fits and UNKNOWN not in x else None


def circuit(shapes: Sequence[Shape], given: Mapping[str, Any]) -> Shape | None:
    (state,) = shapes
    outputs, numbers = given["outputs"], given.get("gates", ())
    inputs, (count, odd) = WINDOW_CELLS * len(outputs), divmod(len(numbers), 3)
    gates = enumerate(zip(numbers[::3], numbers[1::3], numbers[2::3], strict=False), inputs)
    fits = (
        len(state) >= 3
        and 0 < state[-1] == len(outputs) <= MAX_CIRCUIT_CHANNELS
        and not odd
        and count <= MAX_CIRCUIT_GATES
        and all(0 <= g < FUNCTIONS and 0 <= a < own and 0 <= b < own for own, (g, a, b) in gates)
        and all(0 <= signal < inputs + count for signal in outputs)
        and _can_run(given)
    )
    return state if fits and UNKNOWN not in state else None


def _can_run(given: Mapping[str, Any]) -> bool:
    return bool(0 <= given["steps"] < 2**63 and 0 <= given["rate"] <= 1)

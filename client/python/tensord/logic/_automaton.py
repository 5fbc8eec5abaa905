"""The trainable automaton."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from typing import TypeVar

import numpy as np

from .._array import Array, ArrayLike, apply, as_array
from .._attributes import as_bool
from .._derived import derived
from .._dtypes import DType, Shape, float32, float64, int32
from .._errors import InvalidValueError, TraceError
from .._functions import concat
from .._gate_rules import MAX_CIRCUIT_CHANNELS, MAX_CIRCUIT_GATES
from .._lane import tracing
from ..nn import Module
from ._circuit import Circuit, schedule
from ._network import Network, Pairs, Tables
from ._ops import extract_circuit

_T = TypeVar("_T")


class Automaton(Module):
    """A rule for grids [..., height, width, channels], whose parameters are its gates' logits.

    `perception` and `update` are lists of (logits, wires). tensord arrays among them are shared
    with the caller, and the rest are uploaded. A grid that is not periodic reads 0 past its edges.
    """

    def __init__(self, perception: Pairs, update: Pairs, periodic: bool = False) -> None:
        network = Network(perception, update)
        self.perception = [one.layer for one in network.perception]
        self.update = [one.layer for one in network.update]
        self.periodic = as_bool("periodic", periodic)
        self._derived(("tables", False), lambda: self._pack(network, hard=False))

    def run(
        self,
        state: ArrayLike,
        steps: int = 1,
        hard: bool = False,
        *,
        rate: float = 1.0,
        seed: int | None = None,
    ) -> Array:
        """The state after so many steps. In each, a cell changes with the probability `rate`.

        The result has the state's dtype, unless soft gates get bools or integers.
        """
        hard = as_bool("hard", hard)
        tables = self._tables(hard)
        x = as_array(state, tables.coefficients)
        dtype = x.dtype
        if dtype.kind in "biu":
            if hard and _suits_circuit(x, **tables.layout) and (circuit := self._circuit()):
                return circuit.run(x, steps, rate=rate, seed=seed)
            x = x.astype(tables.coefficients.dtype)
            dtype = dtype if hard else x.dtype
        coefficients = self._coefficients(hard, tables, float64 if x.dtype is float64 else float32)
        attributes = {**tables.layout, "periodic": self.periodic, **schedule(steps, rate, seed)}
        last = apply("run_automaton", (x, coefficients, tables.wires), attributes)
        return last.astype(dtype, copy=False)

    forward = run

    def circuit(self) -> Circuit:
        """The hard gates, without those that are dead or only pass a signal on. It waits."""
        if (circuit := self._circuit()) is None:
            raise TraceError(
                "cannot extract a circuit while tracing, since the logits have no values until "
                "the program runs; extract it outside, or use run(state, hard=True)"
            )
        return circuit

    def _tables(self, hard: bool) -> Tables:
        return self._derived(
            ("tables", hard), lambda: self._pack(Network(self.perception, self.update), hard)
        )

    def _pack(self, network: Network, hard: bool) -> Tables:
        """Training changes only the logits, so wires that need no narrowing are joined apart."""
        if not network.update:
            raise InvalidValueError("an automaton needs at least one update layer")
        tables, wires = network.pack(hard), [one.wires for one in network.layers]
        if any(x.dtype is not int32 for x in wires):
            return tables
        return tables._replace(wires=derived(self, "wires", wires, lambda: concat(wires)))

    def _coefficients(self, hard: bool, tables: Tables, dtype: DType) -> Array:
        if tables.coefficients.dtype is dtype:
            return tables.coefficients
        return self._derived((dtype, hard), lambda: self._tables(hard).coefficients.astype(dtype))

    def _circuit(self) -> Circuit | None:
        """None where the logits are traced."""
        return self._derived("circuit", lambda: None if tracing.trace else self._extract())

    def _extract(self) -> Circuit:
        coefficients, wires, layout = self._tables(hard=True)
        channels = layout["update"][-1]
        gates, outputs = extract_circuit(coefficients, wires, **layout)
        both = np.asarray(concat([outputs, gates], axis=None))  # One download.
        return Circuit(channels, both[channels:].reshape(-1, 3), both[:channels], self.periodic)

    def _derived(self, name: Hashable, compute: Callable[[], _T]) -> _T:
        try:
            sources = [x for a, b in (*self.perception, *self.update) for x in (a, b)]
        except (TypeError, ValueError):  # An entry was replaced, and `compute` says what is wrong.
            return compute()
        return derived(self, (name, len(self.perception), self.periodic), sources, compute)


def _suits_circuit(state: Array, update: Shape, perception: Shape, kernels: int) -> bool:
    """A state that does not fit is left to `run_automaton`, whose error names the layer."""
    channels = update[-1]
    gates = channels * kernels * sum(perception) + sum(update)
    is_small = channels <= MAX_CIRCUIT_CHANNELS and gates <= MAX_CIRCUIT_GATES
    return is_small and state.shape[-1:] == (channels,)

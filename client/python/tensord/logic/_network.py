"""From the layers that a caller passes to the tables that the daemon's ops take."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from .. import _host, _operands
from .._array import Array, ArrayLike, as_array
from .._calls import shown
from .._errors import Error, InvalidIndexError, InvalidTypeError, InvalidValueError
from .._gate_rules import MAX_LAYERS, WINDOW_CELLS
from ._ops import pack_gates

Pairs: TypeAlias = Sequence[tuple[ArrayLike, ArrayLike]]


class Layer(NamedTuple):
    """Gates that read the layer before them."""

    logits: Array  # [gates, 16], and in a perception [kernels, gates, 16].
    wires: Array  # [gates, 2]

    def __repr__(self) -> str:
        return f"Layer({shown(self.logits)}, {shown(self.wires)})"


class Tables(NamedTuple):
    """What `pack_gates` gives, and the attributes that say how to read it."""

    coefficients: Array
    wires: Array
    layout: dict[str, Any]


class Given:
    """A layer on the daemon. Wires that came from the host can be checked without a wait."""

    def __init__(self, name: str, pair: Any, peer: Array | None) -> None:
        if not _is_pair(pair):
            raise InvalidTypeError(f"{name} must be a pair (logits, wires), not {shown(pair)}")
        self._name = name
        self._host_wires: NDArray[Any] | None = None
        with naming(name):
            logits = _logits(pair[0], peer)
            self.layer = Layer(logits, self._wires(pair[1], logits))

    def check_wires(self, inputs: int, reason: str = "") -> None:
        wires = self._host_wires
        if wires is not None and (strays := wires[(wires < 0) | (wires >= inputs)]).size:
            raise InvalidIndexError(
                f"{self._name} has a wire to input {int(strays[0])}, "
                f"but its inputs are 0 to {inputs - 1}{reason}"
            )

    def _wires(self, given: Any, peer: Array) -> Array:
        if _operands.first_array([given]) is None:
            given = _host.to_numpy(given)
            if given.dtype.kind in "iu" or (given.dtype.kind == "f" and _are_whole(given)):
                self._host_wires = given
                with np.errstate(invalid="ignore"):  # `check_wires` refuses what does not fit.
                    given = given.astype(np.int32)
        wires = as_array(given, peer)
        if wires.dtype.kind not in "iu":
            raise InvalidTypeError(f"the wires must be integers, but are {wires._type}")
        return wires


class Network:
    """A perception and an update. What is on the host goes where their arrays are, or `peer`."""

    def __init__(self, perception: Pairs, update: Pairs, peer: object = None) -> None:
        parts = {
            "perception": _listed("perception", perception),
            "update": _listed("update", update),
        }
        members = [x for part in parts.values() for pair in part if _is_pair(pair) for x in pair]
        home = next((x for x in (*members, peer) if isinstance(x, Array)), None)
        self.perception, self.update = (
            [Given(f"{name} layer {number}", pair, home) for number, pair in enumerate(part)]
            for name, part in parts.items()
        )
        self.layers = [one.layer for one in (*self.perception, *self.update)]

    def pack(self, hard: bool, channels: int | None = None) -> Tables:
        """Raises if the layers do not fit. By default the channels are the update's outputs."""
        if not (layers := self.layers):
            raise InvalidValueError("there must be at least one layer")
        if len(layers) > MAX_LAYERS:
            raise InvalidValueError(f"there are {len(layers)} layers; the limit is {MAX_LAYERS}")
        count = len(self.perception)
        tables = pack_gates(*[x for one in layers for x in one], perception=count, hard=hard)
        widths = tuple(len(one.wires) for one in layers)
        kernels = len(layers[0].logits) if count else 1
        self._check_wires(widths[:count], widths[count:], kernels, channels)
        layout = {"update": widths[count:], "perception": widths[:count], "kernels": kernels}
        return Tables(*tables, layout)

    def _check_wires(
        self, perception: Sequence[int], update: Sequence[int], kernels: int, channels: int | None
    ) -> None:
        for one, inputs in zip(self.perception, (WINDOW_CELLS, *perception), strict=False):
            one.check_wires(inputs)
        if not update:
            return
        reason = ""
        if channels is None:
            channels = update[-1]
            reason = (
                f": the features of the {channels} channels "
                f"that update layer {len(update) - 1}, the last, gives"
            )
        self.update[0].check_wires(count_features(channels, kernels, perception), reason)
        for one, inputs in zip(self.update[1:], update, strict=False):
            one.check_wires(inputs)


def count_features(channels: int, kernels: int, perception: Sequence[int]) -> int:
    return channels * (1 + kernels * (perception[-1] if perception else 0))


@contextlib.contextmanager
def naming(layer: str) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise type(error)(f"{layer}: {error}") from None


def _logits(given: ArrayLike, peer: Array | None) -> Array:
    x = as_array(given, peer)
    if x.dtype.kind == "c":
        raise InvalidTypeError(f"the logits must be real, but are {x._type}")
    return x if x.dtype.kind == "f" else x.astype(x._recorder.default_float)


def _listed(name: str, layers: Pairs) -> list[Any]:
    try:
        rest = iter(layers)
    except TypeError:
        raise InvalidTypeError(
            f"{name} must be a list of (logits, wires), not {shown(layers)}"
        ) from None
    return list(rest)


def _is_pair(given: object) -> bool:
    return isinstance(given, (tuple, list)) and len(given) == 2


def _are_whole(numbers: NDArray[Any]) -> bool:
    return bool(np.all(np.isfinite(numbers) & (numbers == np.trunc(numbers))))

"""The optimisers. Each follows PyTorch's of its name, and names its state as that does."""

from __future__ import annotations

import abc
import functools
import operator
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from .. import _operands, _tree
from .._array import Array
from .._attributes import as_bool
from .._compile import compile
from .._dtypes import float32, int64
from .._errors import InvalidTypeError, InvalidValueError
from .._functions import where
from .._ops import zeros, zeros_like
from .._session import session_of
from ..nn._module import arrays_of, names_by_array, parameters_of
from ._checks import below_one, not_negative
from ._schedules import Schedule

__all__ = ["SGD", "Adam", "AdamW", "Optimizer"]


class Optimizer(_tree.Node, abc.ABC):
    """Trains the floating arrays of a tree, such as a module, but for its buffers.

    A 16-bit parameter gets a float32 master copy, which takes the steps that it is too coarse for.
    `lr` is a number, a scalar array or a schedule. `steps` counts the finished steps.
    """

    def __init__(self, parameters: Any, lr: float | Array | Schedule, slots: Sequence[str]) -> None:
        self.lr = lr if callable(lr) else _rate("lr", lr)
        named = _trainable(parameters)
        # Tied weights are one parameter, under the first of their names.
        self._names = {names[0]: names for names in names_by_array(named)}
        self._parameters = {name: named[name] for name in self._names}
        self._masters = {
            name: x.astype(float32) for name, x in self._parameters.items() if x.itemsize < 4
        }
        weights = self._parameters | self._masters
        self._slots = {slot: {name: zeros_like(x) for name, x in weights.items()} for slot in slots}
        first = next(iter(named.values()))
        self.steps = zeros((), int64, device=first.device, session=session_of(first._recorder))

    def step(self, grads: Any) -> None:
        """Updates the parameters in place, from a tree like theirs, or fails and changes none."""
        given = arrays_of(grads)
        parts = {name: _parts(given, self._names[name], x) for name, x in self._parameters.items()}
        _step(self, parts)

    def state_dict(self) -> dict[str, Array]:
        """Its own arrays, not copies: `steps`, and others such as `exp_avg/layers.0.weight`."""
        slots = {**self._slots, "master": self._masters}
        return {"steps": self.steps} | {
            f"{slot}/{name}": x for slot, arrays in slots.items() for name, x in arrays.items()
        }

    @abc.abstractmethod
    def _update(self, weight: Array, slots: list[Array], grad: Array, lr: float | Array) -> None:
        """Takes step number `self.steps + 1` for one parameter, in place."""


class SGD(Optimizer):
    """Gradient descent, with momentum if that is above 0."""

    def __init__(
        self,
        parameters: Any,
        lr: float | Array | Schedule,
        *,
        momentum: float = 0.0,
        nesterov: bool = False,
        weight_decay: float = 0.0,
    ) -> None:
        self._settings = {
            "momentum": not_negative("momentum", momentum),
            "nesterov": as_bool("nesterov", nesterov),
            "weight_decay": not_negative("weight_decay", weight_decay),
        }
        if nesterov and not momentum:
            raise InvalidValueError("nesterov needs a momentum above 0")
        super().__init__(parameters, lr, ["momentum_buffer"] if momentum else [])

    def _update(self, weight: Array, slots: list[Array], grad: Array, lr: float | Array) -> None:
        if slots:
            return _replace("sgd_update", [weight, *slots], [grad, lr], self._settings)
        grad = grad.astype(weight.dtype, copy=False)
        if decay := self._settings["weight_decay"]:
            grad = grad + decay * weight
        weight -= grad * (lr.astype(weight.dtype) if isinstance(lr, Array) else lr)


class Adam(Optimizer):
    """Adam. `weight_decay` times the parameter is added to its gradient."""

    _decoupled: ClassVar[bool] = False

    def __init__(
        self,
        parameters: Any,
        lr: float | Array | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.0,
    ) -> None:
        if not isinstance(betas, Sequence) or len(betas) != 2:
            raise InvalidTypeError(f"betas must be two numbers, but got {betas!r}")
        beta1, beta2 = betas
        self._settings = {
            "beta1": below_one("betas[0]", beta1),
            "beta2": below_one("betas[1]", beta2),
            "eps": not_negative("eps", eps),
            "weight_decay": not_negative("weight_decay", weight_decay),
            "decoupled": self._decoupled,
        }
        super().__init__(parameters, lr, ["exp_avg", "exp_avg_sq"])

    def _update(self, weight: Array, slots: list[Array], grad: Array, lr: float | Array) -> None:
        _replace("adam_update", [weight, *slots], [grad, lr, self.steps + 1], self._settings)


class AdamW(Adam):
    """Adam whose `weight_decay` shrinks the parameter itself, by that share of lr each step."""

    _decoupled = True

    def __init__(
        self,
        parameters: Any,
        lr: float | Array | Schedule = 1e-3,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(parameters, lr, betas=betas, eps=eps, weight_decay=weight_decay)


@compile  # A program fails as a whole, and costs one op however many parameters there are.
def _step(optimizer: Optimizer, parts: dict[str, list[Array]]) -> None:
    if callable(optimizer.lr):
        lr = _rate("the schedule's rate", optimizer.lr(optimizer.steps))
    else:
        lr = _rate("lr", optimizer.lr)  # It may have been assigned since.
    for name, parameter in optimizer._parameters.items():
        weight = optimizer._masters.get(name, parameter)
        if weight is not parameter:  # It may have been written since the last step.
            weight[...] = where(weight.astype(parameter.dtype) == parameter, weight, parameter)
        slots = [arrays[name] for arrays in optimizer._slots.values()]
        optimizer._update(weight, slots, functools.reduce(operator.add, parts[name]), lr)
        if weight is not parameter:
            parameter[...] = weight
    optimizer.steps += 1


def _rate(name: str, given: float | Array) -> float | Array:
    if not isinstance(given, Array):
        return not_negative(name, given)
    if given.ndim or given.dtype.kind == "c":
        raise InvalidValueError(f"{name} must be one real number, but is {given._type}")
    return given


def _trainable(tree: Any) -> dict[str, Array]:
    named = parameters_of(tree)
    if not named:
        raise InvalidTypeError(f"this {type(tree).__name__} holds no floating tensord array")
    for name, x in named.items():
        if x.dtype.kind == "c":
            raise InvalidTypeError(f"the parameter {name!r} is {x.dtype}, but must be real")
    return named


def _parts(grads: Mapping[str, Array], names: list[str], parameter: Array) -> list[Array]:
    """Of a gradient. That of a module has one for tied weights, and that of a dict one a name."""
    parts = {name: grads[name] for name in names if name in grads}
    if not parts:
        raise InvalidValueError(
            f"step: no gradient for {names[0]!r}; grads must be a tree like the parameters, "
            "with tied weights under their first name in the model"
        )
    for name, part in parts.items():
        if part is parameter:
            raise InvalidValueError(f"step: takes gradients, but got the parameter {name!r} itself")
        if part.shape != parameter.shape:
            raise InvalidValueError(
                f"step: the gradient for {name!r} has the shape {part.shape}, not {parameter.shape}"
            )
    return list(parts.values())


def _replace(
    op: str, targets: list[Array], others: list[float | Array], attributes: Mapping[str, Any]
) -> None:
    """Records an op whose results are the next values of its first operands."""
    recorder, operands = targets[0]._recorder, [*targets, *others]
    values = _operands.convert(recorder, operands, operands)
    results = recorder.record(op, values, attributes, len(targets))
    for target, result in zip(targets, results, strict=True):
        if target._base is target:
            target._value = result
        else:
            target[...] = Array(result)

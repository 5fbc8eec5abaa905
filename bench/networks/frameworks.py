"""How each library runs a network at its best. Only the one in use is imported."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..job import Job
from ..work import Array
from .models import ADAM_EPS, BETAS, LEARNING_RATE, NORM_EPS, Ops
from .work import CHECKED_STEPS, Inference, Training

Function = Callable[..., Any]

# Adam's first steps overshoot, and the loss rises before it falls.
SETTLING_STEPS = 30


@dataclass(frozen=True)
class Framework:
    ops: Ops
    put: Callable[[Array], Any]
    get: Callable[[Any], Array]
    # Returns once the array is complete on the device.
    wait: Callable[[Any], object]
    # Each takes a function of the weights and a batch, and the weights. It gives a function of the
    # batch alone, which need not wait for its work. The trainer's takes a step and gives the loss.
    predictor: Callable[[Function, list[Any]], Function]
    trainer: Callable[[Function, list[Any]], Function]

    def job(self, work: Training | Inference, inputs: list[Array], steps: int = 1) -> Job:
        """Training takes so many steps for each loss that it reads."""
        weights, batch = work.split([self.put(x) for x in inputs])

        def forward(weights: list[Any], *batch: Any) -> Any:
            return work.forward(self.ops, weights, *batch)

        if isinstance(work, Training):
            return training_job(partial(self.trainer(forward, weights), *batch), steps)
        predict = self.predictor(forward, weights)

        def run() -> Any:
            result = predict(*batch)
            self.wait(result)
            return result

        return Job(run, lambda result: self.get(result)[[0, -1]])


def training_job(step: Callable[[], Any], steps: int) -> Job:
    """`step` gives its loss, which is read once in so many."""
    first_losses = [float(step()) for _ in range(CHECKED_STEPS)]
    for _ in range(SETTLING_STEPS):
        step()

    def run() -> float:
        for _ in range(steps - 1):
            step()
        return float(step())

    return Job(run, lambda loss: [*first_losses, loss], calls=steps)


def _flatten(x: Any) -> Any:
    return x.reshape((x.shape[0], -1))


def tensord_framework() -> Framework:
    import tensord
    from tensord import nn, optim

    def predictor(forward: Function, weights: list[Any]) -> Function:
        return tensord.compile(lambda *batch: forward(weights, *batch))

    def trainer(loss: Function, weights: list[Any]) -> Function:
        optimizer = optim.Adam(weights, lr=LEARNING_RATE)

        def step(*batch: Any) -> Any:
            value, gradients = tensord.value_and_grad(loss)(weights, *batch)
            optimizer.step(gradients)
            return value

        return tensord.compile(step)

    ops = Ops(
        linear=nn.linear,
        conv=partial(nn.conv2d, padding=1),
        layer_norm=lambda x, weight, bias: nn.layer_norm(x, weight.shape, weight, bias, NORM_EPS),
        relu=nn.relu,
        gelu=nn.gelu,
        pool=lambda x: nn.max_pool2d(x, 2),
        flatten=_flatten,
        embedding=nn.embedding,
        attention=lambda q, k, v, mask: nn.attention(q, k, v, mask, causal=mask is None),
        cross_entropy=nn.cross_entropy,
    )
    return Framework(ops, tensord.asarray, np.asarray, tensord.eval, predictor, trainer)


def torch_framework(device: str, compiled: bool) -> Framework:
    import torch
    from torch.nn import functional as nn

    torch.backends.cudnn.benchmark = True
    torch.backends.cudnn.allow_tf32 = False

    def put(x: Array) -> Any:
        is_faster = x.ndim == 4 and device == "cpu"
        layout = torch.channels_last if is_faster else torch.contiguous_format
        return torch.from_numpy(x).to(device, copy=True, memory_format=layout)

    def prepare(function: Function, weights: list[Any]) -> Function:
        mode = "reduce-overhead" if device == "cuda" else "default"
        return partial(torch.compile(function, mode=mode) if compiled else function, weights)

    def predictor(forward: Function, weights: list[Any]) -> Function:
        torch.set_grad_enabled(False)
        # CUDA graphs read a Parameter where it lies, and would copy any other input.
        return prepare(forward, [torch.nn.Parameter(weight) for weight in weights])

    def trainer(loss: Function, weights: list[Any]) -> Function:
        parameters = [torch.nn.Parameter(weight) for weight in weights]
        optimizer = torch.optim.Adam(parameters, lr=LEARNING_RATE, fused=True)
        forward = prepare(loss, parameters)

        def step(*batch: Any) -> Any:
            torch.compiler.cudagraph_mark_step_begin()
            optimizer.zero_grad()
            value = forward(*batch)
            value.backward()
            optimizer.step()
            return value.detach()

        return step

    def attention(query: Any, key: Any, value: Any, mask: Any) -> Any:
        return nn.scaled_dot_product_attention(query, key, value, mask, is_causal=mask is None)

    ops = Ops(
        linear=nn.linear,
        conv=lambda x, weight, bias: nn.conv2d(x, weight, bias, padding=1),
        layer_norm=lambda x, weight, bias: nn.layer_norm(x, weight.shape, weight, bias, NORM_EPS),
        relu=nn.relu,
        gelu=nn.gelu,
        pool=lambda x: nn.max_pool2d(x, 2),
        flatten=_flatten,
        embedding=nn.embedding,
        attention=attention,
        cross_entropy=nn.cross_entropy,
    )
    synchronize = getattr(torch, device).synchronize
    return Framework(
        ops, put, lambda x: x.cpu().numpy(), lambda _: synchronize(), predictor, trainer
    )


def _jax_ops() -> Ops:
    import jax

    def conv(x: Any, weight: Any, bias: Any) -> Any:
        return jax.lax.conv(x, weight, (1, 1), "SAME") + bias[:, None, None]

    def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
        return jax.nn.standardize(x, epsilon=NORM_EPS) * weight + bias

    def pool(x: Any) -> Any:
        return jax.lax.reduce_window(x, -np.inf, jax.lax.max, (1, 1, 2, 2), (1, 1, 2, 2), "VALID")

    def attention(query: Any, key: Any, value: Any, mask: Any) -> Any:
        operands = (x.swapaxes(1, 2) for x in (query, key, value))
        mixed = jax.nn.dot_product_attention(*operands, mask=mask, is_causal=mask is None)
        return mixed.swapaxes(1, 2)

    def cross_entropy(logits: Any, labels: Any) -> Any:
        return -jax.nn.log_softmax(logits)[np.arange(len(labels)), labels].mean()

    return Ops(
        linear=lambda x, weight, bias: x @ weight.T + bias,
        conv=conv,
        layer_norm=layer_norm,
        relu=jax.nn.relu,
        gelu=partial(jax.nn.gelu, approximate=False),
        pool=pool,
        flatten=_flatten,
        embedding=lambda indices, weight: weight[indices],
        attention=attention,
        cross_entropy=cross_entropy,
    )


def jax_trainer(loss: Function, weights: list[Any], rule: Function) -> Function:
    """`rule` takes a weight with its two moments, its gradient and the step's number."""
    import jax

    def update(slots: list[Any], count: Any, *batch: Any) -> tuple[Any, ...]:
        value, gradients = jax.value_and_grad(loss)([slot[0] for slot in slots], *batch)
        pairs = zip(slots, gradients, strict=True)
        return value, [rule(slot, g, count + 1) for slot, g in pairs], count + 1

    in_place = jax.jit(update, donate_argnums=(0, 1))
    zeros = jax.numpy.zeros_like
    state = [[(weight, zeros(weight), zeros(weight)) for weight in weights], zeros(np.float32(0))]

    def step(*batch: Any) -> Any:
        value, *state[:] = in_place(*state, *batch)
        return value

    return step


def jax_framework() -> Framework:
    import jax

    jax.config.update("jax_default_matmul_precision", "highest")

    def adam(slot: tuple[Any, ...], g: Any, count: Any) -> tuple[Any, ...]:
        weight, mean, square = slot
        mean += (1 - BETAS[0]) * (g - mean)
        square += (1 - BETAS[1]) * (g * g - square)
        deviation = jax.numpy.sqrt(square / (1 - BETAS[1] ** count)) + ADAM_EPS
        return weight - LEARNING_RATE / (1 - BETAS[0] ** count) * mean / deviation, mean, square

    def predictor(forward: Function, weights: list[Any]) -> Function:
        return partial(jax.jit(forward), weights)

    trainer = partial(jax_trainer, rule=adam)
    return Framework(
        _jax_ops(), jax.numpy.array, np.asarray, jax.block_until_ready, predictor, trainer
    )


def find_framework(name: str, device: str) -> Framework:
    if name.startswith("torch"):
        return torch_framework(device, compiled=name != "torch")
    return {"tensord": tensord_framework, "jax": jax_framework}[name]()

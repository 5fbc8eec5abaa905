"""An automaton in JAX, at its best.

Each gate is folded into four coefficients. Signals lie as [signal, kernel, cell], so that a wire
gathers whole rows, and the steps are one compiled loop.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import numpy as jnp

from ..networks.frameworks import jax_trainer
from ..work import Array
from .oracle import TRUTH, Layer, Model
from .training import BETAS, CLIP, DECAY, EPS, LEARNING_RATE, target

# Of 1, a, b and a * b, for each function.
COEFFICIENTS = np.linalg.solve([[1, a, b, a * b] for a in (0, 1) for b in (0, 1)], TRUTH.T).T


def _fold(logits: Any) -> Any:
    """To [4, gate, 1], or in a perception [4, gate, kernel, 1]."""
    return jnp.matmul(jax.nn.softmax(logits), COEFFICIENTS, precision="highest").T[..., None]


def _apply(x: Any, layers: list[Layer]) -> Any:
    for c, wires in layers:
        a, b = x[wires[:, 0]], x[wires[:, 1]]
        x = c[0] + c[1] * a + (c[2] + c[3] * a) * b
    return x


def _run(folded: Model, state: Any, steps: int, recompute: bool = False) -> Any:
    _, height, width, channels = state.shape
    margins = [(0, 0), (0, 0), (1, 1), (1, 1)]

    def step(planes: Any, _: None) -> tuple[Any, None]:
        padded = jnp.pad(planes, margins, "wrap" if folded.periodic else "constant")
        shifted = [padded[..., y : y + height, x : x + width] for y, x in np.ndindex(3, 3)]
        seen = _apply(jnp.stack(shifted).reshape(9, 1, -1), folded.perception)
        own = planes.reshape(channels, -1)
        seen = seen.reshape(-1, *own.shape).swapaxes(0, 1).reshape(-1, own.shape[1])
        return _apply(jnp.concatenate([own, seen]), folded.update).reshape(planes.shape), None

    body = jax.checkpoint(step, prevent_cse=False) if recompute else step
    planes, _ = jax.lax.scan(body, jnp.moveaxis(state, -1, 0), length=steps)
    return jnp.moveaxis(planes, 0, -1)


def runner(model: Model, state: Array, steps: int) -> Callable[[], Any]:
    """As in tensord, the logits are folded beforehand."""
    run = jax.jit(lambda folded, state: _run(model.with_logits(folded), state, steps))
    operands = [_fold(logits) for logits in model.logits], jnp.asarray(state)
    return lambda: run(*operands).block_until_ready()


def trainer(model: Model, grids: Array, steps: int, recompute: bool) -> Callable[[], Any]:
    """A function that takes an optimiser step in place, and gives the loss."""

    def loss(logits: list[Any], grids: Any, wanted: Any) -> Any:
        last = _run(model.with_logits([*map(_fold, logits)]), grids, steps, recompute)
        return jnp.square(last[..., 0] - wanted).sum()

    def adamw(slot: tuple[Any, ...], gradient: Any, count: Any) -> tuple[Any, ...]:
        (logits, mean, square), g = slot, jnp.clip(gradient, -CLIP, CLIP)
        mean += (1 - BETAS[0]) * (g - mean)
        square += (1 - BETAS[1]) * (g * g - square)
        direction = (
            mean / (1 - BETAS[0] ** count) / (jnp.sqrt(square / (1 - BETAS[1] ** count)) + EPS)
        )
        return logits - LEARNING_RATE * (direction + DECAY * logits), mean, square

    batch = jnp.asarray(grids), jnp.asarray(target(grids.shape[1]))
    step = jax_trainer(loss, [jnp.array(logits) for logits in model.logits], adamw)
    return lambda: step(*batch)

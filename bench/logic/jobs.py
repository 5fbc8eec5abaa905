"""How tensord and JAX run an automaton. Only the one in use is imported."""

from functools import partial
from typing import Any

from ..job import Job
from ..networks.frameworks import training_job
from ..work import Array
from .training import BETAS, CLIP, DECAY, EPS, LEARNING_RATE, target
from .work import AutomatonWork, Learning, Life, Soft


def _tensord_run(rule: Any, state: Array, steps: int, calls: int) -> Job:
    import tensord

    resident = tensord.asarray(state)

    def run() -> Any:
        result = rule.run(resident, steps)
        tensord.eval(result)
        return result

    return Job(run, calls=calls)


def _tensord_training(work: Learning, grids: Array, queued: int) -> Job:
    import tensord
    from tensord import optim

    automaton = tensord.logic.Automaton(*work.model())
    optimizer = optim.AdamW(automaton, LEARNING_RATE, betas=BETAS, eps=EPS, weight_decay=DECAY)

    def loss(automaton: Any, grids: Any, wanted: Any) -> Any:
        return tensord.sum(tensord.square(automaton.run(grids, work.steps)[..., 0] - wanted))

    @tensord.compile
    def step(*batch: Any) -> Any:
        value, gradients = tensord.value_and_grad(loss)(automaton, *batch)
        optimizer.step(optim.clip_by_value(gradients, CLIP))
        return value

    return training_job(partial(step, *map(tensord.asarray, (grids, target(work.side)))), queued)


def _tensord(work: AutomatonWork, inputs: list[Array], queued: int) -> Job:
    from tensord import logic

    state, *circuit = inputs
    if isinstance(work, Life):
        gates, outputs = circuit
        return _tensord_run(logic.Circuit(1, gates, outputs, periodic=True), state, work.steps, 1)
    if isinstance(work, Soft):
        return _tensord_run(logic.Automaton(*work.model()), state, work.steps, work.steps)
    return _tensord_training(work, state, queued)


def _jax(work: AutomatonWork, state: Array, queued: int, recompute: bool) -> Job:
    from . import jax_automaton

    if isinstance(work, Soft):
        return Job(jax_automaton.runner(work.model(), state, work.steps), calls=work.steps)
    assert isinstance(work, Learning)
    return training_job(jax_automaton.trainer(work.model(), state, work.steps, recompute), queued)


def automaton_job(name: str, work: AutomatonWork, inputs: list[Array], queued: int = 1) -> Job:
    """Training takes `queued` steps for each loss that it reads."""
    if name == "tensord":
        return _tensord(work, inputs, queued)
    return _jax(work, inputs[0], queued, recompute=name == "jax_checkpoint")

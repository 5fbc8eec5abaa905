"""Traces of a real program, from the batches that its SDK sends."""

from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import numpy as np
import train_digits
from sklearn.datasets import load_digits

import tensord
from tensord import Array, optim
from tensord import _protocol as pb
from tensord._batch_stream import BatchStream

# Small, so that most of the session's tensors are data.
BATCH = 8
EPOCHS = 8


def record(program: Callable[[], None]) -> str:
    """Runs it on the CPU. It must send its tensors inside its batches."""
    spy = mock.patch.object(BatchStream, "send", autospec=True, side_effect=BatchStream.send)
    with tensord.local("--device", "cpu"), spy as send:
        program()
    sent = (pb.Batch.FromString(b"".join(call.args[3])) for call in send.call_args_list)
    return "".join(lines_of(sent))


def lines_of(batches: Iterator[pb.Batch]) -> Iterator[str]:
    live: set[int] = set()
    for batch in batches:
        operands = [operand.handle for op in batch.ops for operand in op.operands]
        made = [x.handle for x in batch.inputs] + [x for op in batch.ops for x in op.results]
        reads = [x for x in dict.fromkeys([*operands, *batch.fetch]) if x in live]
        deaths = [x for x in batch.release if x in live]
        births = sorted({*made} - {*batch.release})
        live = live.difference(deaths).union(births)
        words = [*map(str, reads), *(f"-{x}" for x in deaths), *(f"+{x}" for x in births)]
        yield " ".join(words) + "\n"


def digits(*, shuffled: bool) -> None:
    """The network of examples/train_digits.py, with its batches resident and a call for each."""
    pixels, labels = load_digits(return_X_y=True)
    pixels = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    resident = []
    for start in range(0, len(pixels) - BATCH, BATCH):
        resident.append([tensord.asarray(x[start : start + BATCH]) for x in (pixels, labels)])
        tensord.eval(*resident[-1])
    tensord.random.seed(0)
    model = train_digits.network()
    optimizer = optim.AdamW(model)

    @tensord.compile
    def step(images: Array, answers: Array) -> Any:
        loss, grads = tensord.value_and_grad(train_digits.loss_of)(model, images, answers)
        optimizer.step(grads)
        return loss

    random = np.random.default_rng(0)
    for _ in range(EPOCHS):
        for index in random.permutation(len(resident)) if shuffled else range(len(resident)):
            float(step(*resident[index]))

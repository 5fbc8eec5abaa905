"""Trains the memory oracle's learned predictor, and writes a file for `tensord --predictor`.

Run it with `tensord` and `oracle_replay` on PATH. After each access, seven simple rules each
propose the next four tensors. An LSTM watches how they have fared and where they agree, and learns
the odds of each proposal. It never sees a handle, or which kind of trace it is in.
"""

import argparse
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
from access_traces import NEVER_TRAINED_ON, TRAINED_ON, make_trace, phases, replay
from numpy.typing import NDArray

import tensord
from tensord import Array, nn, optim

# As in server/oracle/slate.h.
VERSION, CUES, RULES, AHEAD = 1, 47, 7, 4

HIDDEN = 32
BATCH = 32
# Of a trace, in accesses, and of the pieces that a gradient goes back through.
LENGTH, PIECE = 1280, 128


class Lesson(NamedTuple):
    """Each is [access, ...], or [piece, access, ...]."""

    cues: NDArray[np.bool_]
    proposed: NDArray[np.bool_]
    came_true: NDArray[np.bool_]


def lesson_of(trace: str) -> Lesson:
    slates = np.loadtxt(replay(trace, "slates").splitlines(), np.uint64, ndmin=2)
    handles, cues, proposals = np.split(slates, [1, 1 + CUES], axis=1)
    following = np.lib.stride_tricks.sliding_window_view(handles[1:, 0], AHEAD)
    known = len(following)
    proposals = proposals[:known]
    return Lesson(cues[:known] == 1, proposals != 0, proposals == np.tile(following, RULES))


def pieces_of(lessons: list[Lesson]) -> Lesson:
    def cut(rows: NDArray[np.bool_]) -> NDArray[np.bool_]:
        return rows[: len(rows) // PIECE * PIECE].reshape(-1, PIECE, rows.shape[1])

    return Lesson(*(np.concatenate([*map(cut, parts)]) for parts in zip(*lessons, strict=True)))


def training_traces(each: int, seed: int) -> list[str]:
    random = np.random.default_rng(seed)
    # Changes of pattern are rare within a trace, and have the most to teach.
    walks = [*TRAINED_ON, phases, phases] * each
    return [
        make_trace(walk, int(random.integers(24, 400)), LENGTH, number, held_out=False)
        for number, walk in enumerate(walks)
    ]


class Predictor(nn.Module):
    def __init__(self) -> None:
        self.lstm = nn.LSTM(CUES, HIDDEN, batch_first=True)
        self.head = nn.Linear(HIDDEN, RULES * AHEAD)

    def forward(self, cues: Array) -> Array:
        odds: Array = self.head(self.lstm(cues.astype(tensord.float32))[0])
        return odds


def loss_of(model: Predictor, cues: Array, proposed: Array, came_true: Array) -> Array:
    odds = model(cues)
    surprise = tensord.logaddexp(0.0, tensord.where(came_true, -odds, odds))
    return tensord.mean(surprise * proposed)


def train(model: Predictor, pieces: Lesson, epochs: int) -> None:
    resident = [tensord.asarray(part) for part in pieces]
    steps = epochs * (len(pieces.cues) // BATCH)
    optimizer = optim.AdamW(model, lr=optim.cosine_decay(2e-2, steps))

    def step(state: None, batch: tuple[Array, ...]) -> tuple[None, Array]:
        loss, grads = tensord.value_and_grad(loss_of)(model, *batch)
        optimizer.step(optim.clip_by_norm(grads, 1.0))
        return state, loss

    @tensord.compile
    def epoch() -> Array:
        losses: Array = tensord.scan(step, None, nn.batches(*resident, size=BATCH))[1]
        return losses.mean()

    for number in range(1, epochs + 1):
        print(f"epoch {number:2}  loss {float(epoch()):.4f}", flush=True)


def foreseen(trace: str, path: Path) -> list[float]:
    """The share of next accesses that the table has right, and two ways to choose among rules."""
    lesson = lesson_of(trace)
    proposed, came_true = lesson.proposed[:, ::AHEAD], lesson.came_true[:, ::AHEAD]
    odds = np.loadtxt(replay(trace, "odds", str(path)).splitlines())[: len(proposed), ::AHEAD]
    hit_rates = np.zeros(proposed.shape)
    for now in range(1, len(hit_rates)):
        hit_rates[now] = 7 / 8 * hit_rates[now - 1] + came_true[now - 1] / 8
    choices = [np.where(proposed, merit, -np.inf).argmax(1) for merit in (hit_rates, odds)]
    return [came_true[np.arange(len(came_true)), rule].mean() for rule in (0, *choices)]


def examine(path: Path) -> None:
    print("Next accesses foreseen on held-out traces: by the table, by the rule with the best")
    print(f"recent hit rate, and by the LSTM.\n{'':8}{'table':>8}{'recent':>8}{'LSTM':>8}")
    for walk in TRAINED_ON + NEVER_TRAINED_ON:
        traces = [make_trace(walk, 100, LENGTH, number, held_out=True) for number in range(3)]
        shares = np.mean([foreseen(trace, path) for trace in traces], axis=0)
        print(f"{walk.__name__:8}", *(f"{share:8.1%}" for share in shares), sep="")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("predictor.safetensors"))
    parser.add_argument("--traces", type=int, default=40, help="of a kind (default: %(default)s)")
    parser.add_argument("--epochs", type=int, default=16, help="(default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0, help="of the weights, sizes and order")
    options = parser.parse_args()
    if options.traces < 1 or options.epochs < 1 or options.seed < 0:
        parser.error("--traces and --epochs must be at least 1, and --seed at least 0")
    if options.out.suffix.lower() != ".safetensors":
        parser.error("--out must end in .safetensors")
    options.out.parent.mkdir(parents=True, exist_ok=True)

    pieces = pieces_of([*map(lesson_of, training_traces(options.traces, options.seed))])
    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        print(f"Training on {len(pieces.cues) * PIECE:,} accesses, on {session.device}.")
        tensord.random.seed(options.seed)
        model = Predictor()
        train(model, pieces, options.epochs)
        tensord.save(options.out, model.state_dict(), metadata={"tensord.predictor": str(VERSION)})
    print(f"Wrote {options.out}.")
    examine(options.out)


if __name__ == "__main__":
    try:
        main()
    except (OSError, subprocess.CalledProcessError, tensord.Error) as error:
        sys.exit(str(error))

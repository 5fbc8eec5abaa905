"""Trains a small convolutional network on scikit-learn's handwritten digits, and plots its loss.

Run it with `tensord` on PATH. An epoch is one stored program: the daemon shuffles the images, and
takes a gradient and a step for each batch. Reading the epoch's losses is its one round trip.
"""

import argparse
import sys
import time

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import tensord
from tensord import Array, nn, optim

BATCH = 64
EPOCHS = 30
GOAL = 0.98


def network() -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(1, 16, 3, padding=1),
        nn.ReLU(),
        nn.Conv2d(16, 32, 3, padding=1),
        nn.ReLU(),
        nn.MaxPool2d(2),
        nn.Flatten(),
        nn.Dropout(0.25),
        nn.Linear(32 * 4 * 4, 10),
    )


def loss_of(model: nn.Module, images: Array, digits: Array) -> Array:
    return nn.cross_entropy(model(images), digits, label_smoothing=0.1)


def train(
    session: tensord.Session, model: nn.Module, images: Array, digits: Array
) -> NDArray[np.float32]:
    """Gives the loss of each batch, with a row for each epoch."""
    steps = EPOCHS * (len(images) // BATCH)
    optimizer = optim.AdamW(model, lr=optim.cosine_decay(1e-2, steps))

    def step(state: None, batch: tuple[Array, ...]) -> tuple[None, Array]:
        loss, grads = tensord.value_and_grad(loss_of)(model, *batch)
        optimizer.step(grads)
        return state, loss

    @tensord.compile
    def epoch() -> Array:
        losses: Array = tensord.scan(step, None, nn.batches(images, digits, size=BATCH))[1]
        return losses

    history = []
    for number in range(1, EPOCHS + 1):
        before, start = session.stats()["round_trips"], time.perf_counter()
        history.append(np.asarray(epoch()))
        milliseconds = (time.perf_counter() - start) * 1000
        round_trips = session.stats()["round_trips"] - before
        print(
            f"epoch {number:2}  loss {history[-1].mean():.4f}  {milliseconds:6.1f} ms  "
            f"round trips: {round_trips}"
        )
    return np.stack(history)


def plot(history: NDArray[np.float32], path: str) -> None:
    epochs, batches = history.shape
    figure = Figure(layout="constrained")
    axes = figure.subplots()
    axes.plot(np.arange(1, history.size + 1) / batches, history.ravel(), alpha=0.4, label="batch")
    axes.plot(np.arange(epochs) + 0.5, history.mean(axis=1), marker=".", label="mean of an epoch")
    axes.set(xlabel="epochs", ylabel="cross-entropy with label smoothing", title="Training loss")
    axes.legend()
    figure.savefig(path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0, help="of the weights, order and dropout")
    parser.add_argument("--plot", default="digits_loss.png", help="where to draw the loss")
    options = parser.parse_args()

    pixels, labels = load_digits(return_X_y=True)
    pixels = (pixels / 16).astype(np.float32).reshape(-1, 1, 8, 8)
    parts = train_test_split(pixels, labels, test_size=0.25, stratify=labels, random_state=0)

    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        images, held_images, digits, held_digits = map(tensord.asarray, parts)
        print(f"Training on {len(images)} images, on {session.device}.")
        tensord.random.seed(options.seed)
        model = network()
        history = train(session, model, images, digits)
        guesses = tensord.argmax(model.eval()(held_images), axis=1)
        right, total = int(tensord.sum(guesses == held_digits)), len(held_digits)

    plot(history, options.plot)
    print(f"Drew the loss in {options.plot}.")
    print(f"{right} of {total} held-out images are right: {right / total:.2%}.")
    if right / total < GOAL:
        sys.exit(f"That is below {GOAL:.0%}.")


if __name__ == "__main__":
    main()

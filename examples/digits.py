"""Classifies and clusters handwritten digits on a tensord daemon, beside scikit-learn.

Run it with `make demo`, or with `tensord` on PATH. Arrays live on the daemon. An expression only
records ops; they are sent, fused and run when a result is read with `np.asarray` or `bool`.
"""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits
from sklearn.neighbors import KNeighborsClassifier

import tensord
from tensord import Array

CLASSES = 10
NEIGHBOURS = 5
TRAINING_IMAGES = 1500
MAX_ITERATIONS = 300


def squared_distances(a: Array, b: Array) -> Array:
    """From each row of a to each row of b."""
    return tensord.sum(a * a, axis=1, keepdims=True) - 2 * (a @ b.T) + tensord.sum(b * b, axis=1)


def one_hot(labels: Array) -> Array:
    return labels[..., None] == tensord.asarray(range(CLASSES))


def classify(known: Array, labels: Array, queries: Array) -> Array:
    """The most common label among each query's nearest neighbours."""
    _, nearest = tensord.top_k(-squared_distances(queries, known), NEIGHBOURS)
    votes = tensord.sum(one_hot(labels[nearest]), axis=1)
    return tensord.argmax(votes, axis=1)


def cluster(points: Array, centres: Array) -> tuple[Array, Array]:
    """Lloyd's k-means. Gives each point's cluster, and the sum of squared distances to centres."""
    clusters = tensord.full(len(points), -1)
    for _ in range(MAX_ITERATIONS):
        previous, clusters = clusters, tensord.argmin(squared_distances(points, centres), axis=1)
        # The loop's one round trip, which brings back a single number.
        if tensord.sum(clusters != previous) == 0:
            break
        members = tensord.astype(one_hot(clusters), points.dtype)
        centres = members.T @ points / tensord.sum(members, axis=0)[:, None]
    return clusters, tensord.sum((points - centres[clusters]) ** 2)


def compare_classifiers(
    session: tensord.Session, images: NDArray[np.float64], digits: NDArray[np.int64]
) -> bool:
    print(f"{NEIGHBOURS} nearest neighbours, trained on {TRAINING_IMAGES} of {len(images)} images")
    train, test = slice(TRAINING_IMAGES), slice(TRAINING_IMAGES, None)

    with measured(session) as our_cost:
        x = tensord.asarray(images.astype(np.float32))
        ours = np.asarray(classify(x[train], tensord.asarray(digits[train]), x[test]))
    with measured() as their_cost:
        model = KNeighborsClassifier(NEIGHBOURS).fit(images[train], digits[train])
        theirs = model.predict(images[test])

    for name, labels, cost in ("tensord", ours, our_cost), ("scikit-learn", theirs, their_cost):
        show(name, labels, f"accuracy {np.mean(labels == digits[test]):.2%}", *cost)
    return agree(ours, theirs)


def compare_clusterings(session: tensord.Session, images: NDArray[np.float64]) -> bool:
    print(f"k-means of {len(images)} images, started from the first {CLASSES}")

    with measured(session) as our_cost:
        x = tensord.asarray(images)
        clusters, total = cluster(x, x[:CLASSES])
        ours, inertia = np.asarray(clusters), float(total)
    with measured() as their_cost:
        model = KMeans(CLASSES, init=images[:CLASSES], n_init=1, tol=0).fit(images)

    show("tensord", ours, f"inertia {inertia:.2f}", *our_cost)
    show("scikit-learn", model.labels_, f"inertia {model.inertia_:.2f}", *their_cost)
    return agree(ours, model.labels_) and bool(np.isclose(inertia, model.inertia_))


@contextmanager
def measured(session: tensord.Session | None = None) -> Iterator[list[str]]:
    """Gives a list that says, after the block, what the block cost."""
    cost: list[str] = []
    before = session.stats() if session else tensord.Stats()
    start = time.perf_counter()
    yield cost
    cost.append(f"{(time.perf_counter() - start) * 1000:.1f} ms")
    if session:
        used = session.stats() - before
        cost.append(f"round trips: {used['round_trips']}")
        cost.append(f"bytes: {used['bytes_uploaded']:,} up, {used['bytes_downloaded']:,} down")


def show(name: str, labels: NDArray[np.int64], *facts: str) -> None:
    print(f"  {name:<13}{''.join(map(str, labels[:20]))}...", *facts, sep="  ")


def agree(ours: NDArray[np.int64], theirs: NDArray[np.int64]) -> bool:
    print(f"  {np.sum(ours == theirs)} of {len(theirs)} labels agree\n")
    return np.array_equal(ours, theirs)


def main() -> None:
    images, digits = load_digits(return_X_y=True)
    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        print(f"A private daemon at {session.address} computes on {session.device}.\n")
        agreed = [
            compare_classifiers(session, images, digits),
            compare_clusterings(session, images),
        ]
    if not all(agreed):
        sys.exit("tensord and scikit-learn disagree.")
    print("tensord and scikit-learn agree.")


if __name__ == "__main__":
    main()

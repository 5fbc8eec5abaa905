"""Runs a generated program in the do_pile style over a task's grids, and counts its transfers.

Run it with `tensord` on PATH. pile.py is the front end, which such code can use as it is.
"""

import argparse
import sys
import time

from arc_programs import training_tasks
from pile import Pile
from pile_generator import generate

import tensord
from tensord import grid


def counters(session: tensord.Session, pile: Pile) -> dict[str, int]:
    stats = session.stats()
    return {
        "uploads": pile.transfers["uploads"],
        "downloads": pile.transfers["downloads"],
        "round trips": stats["round_trips"],
        "bytes up": stats["bytes_uploaded"],
        "bytes down": stats["bytes_downloaded"],
        "ops": stats["ops"],
        "kernel launches": stats["kernel_launches"],
    }


def show_costs(before: dict[str, int], after: dict[str, int]) -> None:
    print("  " + ", ".join(f"{name}: {after[name] - before[name]:,}" for name in after))


def demonstrate(session: tensord.Session, task: grid.Task, calls: int, seed: int) -> None:
    pile, source = Pile(), generate(calls, seed)
    program = pile.load(source)["program"]
    print("The program ends:", *source.splitlines()[-6:-1], sep="\n")

    before, start = counters(session, pile), time.perf_counter()
    inputs, outputs = pile.upload(*zip(*task.train, strict=True))
    results = program(inputs)
    wanted, *values = pile.read(outputs, *results)
    milliseconds = 1000 * (time.perf_counter() - start)
    after = counters(session, pile)
    print(f"{calls:,} calls on the {len(task.train)} training inputs of {task.id}, all read back:")
    show_costs(before, after)
    failed = sum(items.count(None) for items in values) / (calls * len(task.train))
    right = [f"t{n}" for n, items in enumerate(values, 1) if items == wanted]
    print(f"  {milliseconds:.0f} ms; {failed:.0%} failed")
    print(f"  equal to the outputs: {', '.join(right) or 'none'}")

    print("A Python function among the ops, which downloads only its argument:")
    t1 = pile.do_pile(1, (grid.objects, inputs, 5))
    t2 = pile.do_pile(2, (lambda objs: sorted(map(len, objs))[-2], t1.t), t1.ok)
    t3 = pile.do_pile(3, (grid.sizefilter, t1.t, t2.t), t1.ok & t2.ok)
    t4 = pile.do_pile(4, (grid.size, t3.t), t3.ok)
    sizes, counts = pile.read(t2, t4)
    show_costs(after, counters(session, pile))
    print(f"  the second largest object has {sizes} cells, and {counts} objects have as many")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("task", nargs="?", help="a task's file (default: one of arckit's)")
    parser.add_argument("--calls", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="of the program")
    options = parser.parse_args()
    if not 1 <= options.calls <= 100_000:
        parser.error("--calls must be from 1 to 100000")
    try:
        task = grid.load_task(options.task) if options.task else example_task()
    except (OSError, tensord.Error) as error:
        sys.exit(str(error))
    if not task.train:
        sys.exit(f"the task {task.id!r} has no training pair")
    with tensord.local() as session:  # A private daemon. To use a shared one: tensord.connect().
        demonstrate(session, task, options.calls, options.seed)


def example_task() -> grid.Task:
    return next(task for task in training_tasks() if task.id == "be94b721")


if __name__ == "__main__":
    main()

"""Writes random programs in the do_pile style, as a search that mutates known solvers does."""

import random
from collections import defaultdict

REPEATED = 0.25  # Of the calls.
MISMATCHED = 0.05  # Of the arguments.
# By the kind of their result. "patch" is either "cells" or "obj", and "f" a function of a grid.
CALLS = {
    "grid": "hmirror grid, vmirror grid, dmirror grid, cmirror grid, rot90 grid, rot180 grid, "
    "rot270 grid, hconcat grid grid, vconcat grid grid, upscale grid factor, downscale grid int, "
    "crop grid vec vec, subgrid patch grid, half grid side, trim grid, compress grid, "
    "canvas color vec, replace grid color color, switch grid color color, "
    "cellwise grid grid color, fill grid color patch, underfill grid color patch, paint grid obj, "
    "cover grid patch, move grid obj vec, branch int grid grid, f grid",
    "objs": "o_g grid mode, objects grid mode, partition grid, fgpartition grid, "
    "colorfilter objs color, sizefilter objs int, difference objs objs",
    "obj": "asobject grid, merge objs, argmax objs key, argmin objs key, nth objs key int, "
    "shift obj vec, normalize obj, recolor color patch, combine obj obj, vmirror obj",
    "cells": "ofcolor grid color, occurrences grid obj, delta patch, intersection cells cells",
    "color": "mostcolor grid, leastcolor grid, color obj",
    "int": "size objs, equal grid grid, subtract int int, greater int int",
    "vec": "shape grid, ulcorner patch, add vec vec, multiply vec factor",
    "f": "compose f f, rbind downscale factor, lbind subgrid patch, fork hconcat f f",
}
CONSTANTS = {
    "grid": ["I"],
    "color": [*map(str, range(10))],
    "int": ["0", "1", "2", "-1"],
    "factor": ["1", "2"],
    "mode": [*map(str, range(8))],
    "vec": ["(0, 0)", "(0, 1)", "(1, 0)", "(2, 2)", "(3, 3)", "(-1, 0)"],
    "side": ["'top'", "'bottom'", "'left'", "'right'"],
    "key": ["size", "'height'", "'numcolors'", "'position'"],
    "f": ["identity", "hmirror", "rot90", "trim"],
    **{name: [name] for name in ("subgrid", "hconcat", "downscale")},
}


def generate(count: int, seed: int) -> str:
    """The source of `program(I)`, which makes so many calls and returns their results."""
    rng = random.Random(seed)
    forms = [(kind, call.split()) for kind, calls in CALLS.items() for call in calls.split(", ")]
    results: dict[str, list[str]] = defaultdict(list)
    calls: list[tuple[str, list[str]]] = []

    def argument(kind: str) -> str | None:
        kind = rng.choice(["cells", "obj"]) if kind == "patch" else kind
        kind = rng.choice(list(CALLS)[:-1]) if rng.random() < MISMATCHED else kind
        if kind in CONSTANTS and (not results[kind] or rng.random() < 0.5):
            return rng.choice(CONSTANTS[kind])
        return rng.choice(results[kind]) if results[kind] else None

    lines = ["def program(I):"]
    while (n := len(calls) + 1) <= count:
        if calls and rng.random() < REPEATED:
            kind, words = rng.choice(calls)
        else:
            kind, (name, *takes) = rng.choice(forms)
            picked = [argument(name) if name == "f" else name, *map(argument, takes)]
            if len(words := list(filter(None, picked))) < len(picked):
                continue
        ok = " and ".join(f"{word[:-2]}.ok" for word in words if word.endswith(".t")) or "True"
        lines.append(f"    t{n} = env.do_pile({n}, ({', '.join(words)}), {ok})")
        calls.append((kind, words))
        results[kind].append(f"t{n}.t")
    lines.append(f"    return [{', '.join(f't{n + 1}' for n in range(count))}]")
    return "\n".join(lines)

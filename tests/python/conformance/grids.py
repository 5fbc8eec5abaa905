"""Random operands and programs for the grid ops, and their comparison with the oracle."""

import random
import reprlib
from functools import cache, partial
from itertools import product
from typing import NamedTuple

import tensord
from bench.grid import oracle
from bench.grid.oracle import CHOICES, OPS
from bench.grid.values import Cells, Grid, Obj, Objs, Vec, encode, kind_of, members
from tensord import grid

KINDS = ["int", "vec", "grid", "cells", "obj", "objs"]
FORMS = [(name, form) for name, op in OPS.items() for form in op.forms]


def batch(values, kind=None):
    return grid.from_json(map(encode, values), kind)


def assert_items(actual, expected, about=""):
    """Of a batch's JSON and the oracle's values."""
    assert len(actual) == len(expected), about
    for place, (one, other) in enumerate(zip(actual, map(encode, expected), strict=True)):
        if one != other:
            raise AssertionError(f"{about}, item {place}: {brief(one)}, not {brief(other)}")


def brief(value):
    short = reprlib.Repr()
    short.maxlist = 12
    return short.repr(value)


def kinds_of(form):
    """Of the batches that serve as its operands."""
    return [word if word in KINDS else "int" for word in form[:-1]]


def check(name, cases, kinds=None):
    """Runs the op on a batch with an item for each tuple of operands. Gives the oracle's values."""
    columns = [*zip(*cases, strict=True)]
    operands = map(batch, columns, kinds or [None] * len(columns))
    expected = [oracle.apply(name, *case) for case in cases]
    assert_items(getattr(grid, name)(*operands).to_json(), expected, f"{name} of {kinds}")
    return expected


def with_cost(sdk, work):
    """Its result, and how much each counter grows until that is complete."""
    tensord.eval()
    before = sdk.stats()
    result = work()
    tensord.eval()
    return result, sdk.stats() - before


def noise(rng, height, width, palette=range(10)):
    return Grid.of(rng.choices(palette, k=width) for _ in range(height))


def checkerboard(height, width):
    return oracle.tabulate(height, width, lambda r, c: (r + c) % 2)


def spiral(height, width):
    """A path of 1 that winds inwards, between the turns of one of 0."""
    path, at, step = {(0, 0)}, Vec(0, 0), Vec(0, 1)
    for turn in range(height + width):
        length = (height if step.row else width) - 1 - max(turn - 1, 0) // 2 * 2
        if length <= 0:
            break
        for _ in range(length):
            path.add(at := Vec(at.row + step.row, at.column + step.column))
        step = Vec(step.column, -step.row)
    return oracle.tabulate(height, width, lambda r, c: int((r, c) in path))


def comb(height, width):
    """Its teeth meet only in the last row."""
    return oracle.tabulate(height, width, lambda r, c: 3 * (c % 2 == 0 or r == height - 1))


class Scene:
    """Values that come from one grid, so that they overlap, tie and equal each other."""

    def __init__(self, seed, height, width):
        rng = random.Random(seed)
        self.seed, self.shape = seed, (height, width)
        self.palette = rng.sample(range(10), rng.choice([1, 2, 2, 3, 3, 4, 10]))
        self.grid = noise(rng, height, width, self.palette[:1] * rng.randint(0, 3) + self.palette)
        self.mode = rng.choice([1, 3, 4, 5, 5, 6, 7])
        self.value = cache(self._make)

    def draw(self, rng, word):
        """Rarely a failed item, or a choice that is out of range."""
        if rng.random() < 0.03:
            return rng.choice([None, -1, len(CHOICES[word])]) if word in CHOICES else None
        if word == "color" and rng.random() < 0.7:
            return rng.choice(self.palette)
        if word in ("int", "vec", *CHOICES):
            return draw_number(rng, word)
        return self.value(word, rng.randrange(6))

    def _make(self, kind, number):
        # With a generator of its own, it does not depend on which tests ran before.
        return getattr(self, f"_{kind}")(random.Random(f"{self.seed} {kind} {number}"), number)

    def _grid(self, rng, number):
        height, width = self.shape
        if number == 3:
            spots = Cells(tuple(map(rng.randrange, self.shape)) for _ in range(2))
            return oracle.fill(self.grid, self.palette[-1], spots)
        if number == 4:
            return noise(rng, rng.randint(1, height), width, self.palette)
        if number == 5:
            return noise(rng, height, rng.randint(1, width), self.palette)
        return self.grid

    def _objs(self, rng, number):
        if number < 4:
            mode = rng.randrange(8) if number == 0 else self.mode
            return oracle.objects(self.value("grid", number), mode)
        offset = Vec(0, 0) if number == 4 else draw_offset(rng)
        whole = members(self.value("objs", 1))
        return Objs(oracle.shift(o, offset) for o in whole if rng.random() < 0.6)

    def _obj(self, rng, number):
        if number == 0:
            return rng.choice([Obj(), *members(self.value("objs", 1))[:3]])
        if number == 1:
            start = Vec(*map(rng.randrange, self.shape))
            piece = oracle.asobject(oracle.crop(self.grid, start, Vec(2, 3)))
            return oracle.shift(Obj(cell for cell in sorted(piece) if rng.random() < 0.8), start)
        if number == 5:
            return oracle.shift(self.value("obj", rng.randrange(3)), draw_offset(rng))
        cells, share = sorted(oracle.asobject(self.value("grid", number))), rng.random()
        return Obj(cell for cell in cells if rng.random() < share)

    def _cells(self, rng, number):
        return Cells(oracle.positions(self.value("obj", number)))


def draw_number(rng, word):
    if word in CHOICES:
        return rng.randrange(len(CHOICES[word]))
    first, second = rng.choices([-7, -2, -1, 0, 0, 1, 1, 1, 2, 2, 2, 3, 3, 5], k=2)
    return first if word == "int" else Vec(first, second)


def draw_offset(rng):
    return Vec(*rng.choices([-32000, -200, -3, -2, -1, -1, 0, 1, 2, 3, 200, 32000], k=2))


scene = cache(Scene)
SMALL = [*product([1, 2, 3, 4, 6, 9], repeat=2), (13, 17), (5, 30)]


def draw_cases(words, shapes=SMALL, seed=0):
    """Operands for an item of each shape."""
    rng = random.Random(f"{words} {seed}")
    scenes = [scene(place, *shape) for place, shape in enumerate(shapes)]
    return [tuple(one.draw(rng, word) for word in words) for one in scenes]


def draw_values(kind, shapes=SMALL, seed=0):
    return [value for (value,) in draw_cases([kind], shapes, seed)]


class Earlier(NamedTuple):
    """As an operand: 0 is a program's input, and i + 1 the result of step i."""

    register: int


class Step(NamedTuple):
    name: str
    operands: tuple


def run(steps, x, call):
    """The input and each step's result. `call(name, *operands)` makes one."""
    registers = [x]
    for name, operands in steps:
        given = [registers[one.register] if isinstance(one, Earlier) else one for one in operands]
        registers.append(call(name, *given))
    return registers


def call_sdk(name, *operands):
    return getattr(grid, name)(*operands)


class Program:
    """Random steps on a batch, with what the oracle expects of each. Most items do not fail."""

    def __init__(self, rng, inputs):
        self.rng, self.steps = rng, []
        self.kinds, self.expected = [kind_of(inputs[0])], [inputs]

    def grow(self, length):
        while len(self.steps) < length:
            name = self.rng.choice([*OPS])
            *words, kind = self.rng.choice(OPS[name].forms)
            operands = tuple(map(self._operand, words))
            if None in operands or not any(isinstance(one, Earlier) for one in operands):
                continue
            results = self._results(name, operands)
            # Large values would make the oracle slow.
            is_large = any(isinstance(x, Grid | Cells | Obj) and area(x) > 400 for x in results)
            if not is_large and (None not in results or self.rng.random() < 0.2):
                self.steps.append(Step(name, operands))
                self.kinds.append(kind)
                self.expected.append(results)
        return self

    def cut(self, length):
        del self.steps[length:], self.kinds[length + 1 :], self.expected[length + 1 :]
        return self

    def _operand(self, word):
        if word in ("int", "vec", *CHOICES) and self.rng.random() < 0.7:
            return draw_number(self.rng, word)
        kind = "int" if word in CHOICES else word
        registers = [place for place, one in enumerate(self.kinds) if one == kind]
        return Earlier(self.rng.choice(registers[:1] + registers[-9:])) if registers else None

    def _results(self, name, operands):
        count = len(self.expected[0])
        columns = [
            self.expected[one.register] if isinstance(one, Earlier) else [one] * count
            for one in operands
        ]
        return [*map(partial(oracle.apply, name), *columns)]


def area(x):
    height, width = oracle.shape(x)
    return height * width


def draw_grids(count, seed=0):
    return [scene(f"{seed} {place}", 3 + place % 4, 7 - place % 5).grid for place in range(count)]

"""The grid ops by brute force, on one item at a time. It knows nothing of batches or capacity."""

import operator
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import product
from typing import Any, NamedTuple, TypeVar

from .values import Cells, Grid, Obj, Objs, Patch, Position, Value, Vec, kind_of, members

MAX_SIDE = 256
SIDES = ("top", "bottom", "left", "right")
KEYS: dict[str, Callable[[Obj], Any]] = {
    "size": len,
    "height": lambda o: box(o).height,
    "width": lambda o: box(o).width,
    "numcolors": lambda o: len(set(colors(o))),
    "uppermost": lambda o: min(r for r, _, _ in o),
    "lowermost": lambda o: max(r for r, _, _ in o),
    "leftmost": lambda o: min(c for _, c, _ in o),
    "rightmost": lambda o: max(c for _, c, _ in o),
    "position": min,
}
# The operands that are not any value of a kind.
CHOICES: dict[str, Any] = {"color": range(10), "mode": range(8), "side": SIDES, "key": [*KEYS]}

Function = TypeVar("Function", bound=Callable[..., Value])


class Failure(Exception):
    pass


class Op(NamedTuple):
    function: Callable[..., Value]
    # For each way to call it: the operands' kinds or choices, and then the result's kind.
    forms: list[tuple[str, ...]]


OPS: dict[str, Op] = {}


def op(form: str, **kinds: str) -> Callable[[Function], Function]:
    """Declares an op. A word of its form that is a keyword here stands for each of those kinds."""

    def declare(function: Function) -> Function:
        words = form.replace("->", "").split()
        picks = product(*(listed.split() for listed in kinds.values()))
        meanings = [dict(zip(kinds, pick, strict=True)) for pick in picks]
        forms = [tuple(meaning.get(word, word) for word in words) for meaning in meanings]
        OPS.setdefault(function.__name__, Op(function, [])).forms.extend(forms)
        return function

    return declare


def apply(name: str, *operands: Any) -> Value | None:
    """None is a failed item. A side or a key may be given as its position."""

    def suits(word: str, operand: Any) -> bool:
        return operand in CHOICES[word] if word in CHOICES else kind_of(operand) == word

    def named(word: str, operand: Any) -> Any:
        choices = CHOICES.get(word, ())
        return choices[operand] if operand in range(len(choices)) else operand

    function, forms = OPS[name]
    operands = tuple(map(named, forms[0], operands))
    if not any(all(map(suits, form, operands)) for form in forms):
        return None
    try:
        result = function(*operands)
    except Failure:
        return None
    return result if is_within_limits(result) else None


def is_within_limits(x: Value) -> bool:
    if isinstance(x, int | Vec):
        return all(-(2**31) <= part < 2**31 for part in parts(x))
    if isinstance(x, Grid):
        return bool(x) and all(1 <= side <= MAX_SIDE for side in shape(x))
    patch = merge(x) if isinstance(x, Objs) else x
    fits = all(-(2**15) <= part < 2**15 for cell in patch for part in cell)
    return fits and max(shape(patch)) <= MAX_SIDE


def need(condition: object) -> None:
    if not condition:
        raise Failure


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int


def box(x: Grid | Patch) -> Box:
    if isinstance(x, Grid):
        return Box(0, 0, len(x), len(x[0]))
    need(x)
    rows, columns, *_ = zip(*x, strict=True)
    top, left = min(rows), min(columns)
    return Box(top, left, max(rows) - top + 1, max(columns) - left + 1)


def positions(p: Patch) -> set[Position]:
    return {(r, c) for r, c, *_ in p}


def colors(x: Grid | Obj) -> list[int]:
    return [k for row in x for k in row] if isinstance(x, Grid) else [k for _, _, k in x]


def parts(x: int | Vec) -> tuple[int, int]:
    return x if isinstance(x, Vec) else (x, x)


def tabulate(height: int, width: int, color_at: Callable[[int, int], int]) -> Grid:
    need(1 <= height <= MAX_SIDE and 1 <= width <= MAX_SIDE)
    return Grid.of((color_at(r, c) for c in range(width)) for r in range(height))


def rearranged(x: Grid | Patch, to: Callable[[int, int, int, int], Position]) -> Any:
    """`to(r, c, h, w)` is where a cell goes, measured from the top left of a box of h by w."""
    top, left, height, width = box(x)
    cells: Any = asobject(x) if isinstance(x, Grid) else x
    moved = type(cells)((*to(r - top, c - left, height, width), *k) for r, c, *k in cells)
    if isinstance(x, Grid):
        return paint(canvas(0, shape(moved)), moved)
    return shift(moved, Vec(top, left))


def union(patches: Iterable[Patch], kind: type[Patch]) -> Patch:
    # Of the cells at one position, the highest colour sorts last.
    return kind({cell[:2]: cell for cell in sorted(set().union(*patches))}.values())


PATCH, BOXED, NUMBER = "cells obj", "grid cells obj", "int vec"
ANY = "int vec grid cells obj objs"


@op("x -> x", x=BOXED)
def hmirror(x: Grid | Patch) -> Any:
    return rearranged(x, lambda r, c, h, w: (h - 1 - r, c))


@op("x -> x", x=BOXED)
def vmirror(x: Grid | Patch) -> Any:
    return rearranged(x, lambda r, c, h, w: (r, w - 1 - c))


@op("x -> x", x=BOXED)
def dmirror(x: Grid | Patch) -> Any:
    return rearranged(x, lambda r, c, h, w: (c, r))


@op("x -> x", x=BOXED)
def cmirror(x: Grid | Patch) -> Any:
    return rearranged(x, lambda r, c, h, w: (w - 1 - c, h - 1 - r))


@op("grid -> grid")
def rot90(g: Grid) -> Any:
    return rearranged(g, lambda r, c, h, w: (c, h - 1 - r))


@op("grid -> grid")
def rot180(g: Grid) -> Any:
    return rearranged(g, lambda r, c, h, w: (h - 1 - r, w - 1 - c))


@op("grid -> grid")
def rot270(g: Grid) -> Any:
    return rearranged(g, lambda r, c, h, w: (w - 1 - c, r))


@op("grid grid -> grid")
def hconcat(a: Grid, b: Grid) -> Grid:
    return Grid(map(operator.add, a, b))


@op("grid grid -> grid")
def vconcat(a: Grid, b: Grid) -> Grid:
    need(len(a[0]) == len(b[0]))
    return Grid(a + b)


@op("x int -> x", x="grid obj")
def upscale(x: Grid | Obj, n: int) -> Grid | Obj:
    need(n >= 1 and n * max(shape(x)) <= MAX_SIDE)
    if isinstance(x, Grid):
        return tabulate(n * len(x), n * len(x[0]), lambda r, c: x[r // n][c // n])
    if not x:
        return x
    top, left = ulcorner(x)
    return Obj(
        (top + (r - top) * n + i, left + (c - left) * n + j, k)
        for (r, c, k), i, j in product(x, range(n), range(n))
    )


@op("grid int -> grid")
def downscale(g: Grid, n: int) -> Grid:
    need(n >= 1)
    return Grid(row[::n] for row in g[::n])


@op("grid vec vec -> grid")
def crop(g: Grid, start: Vec, dims: Vec) -> Grid:
    need(min(start) >= 0 and min(dims) >= 1)
    return Grid(row[start.column :][: dims.column] for row in g[start.row :][: dims.row])


@op("p grid -> grid", p=PATCH)
def subgrid(p: Patch, g: Grid) -> Grid:
    return crop(g, ulcorner(p), shape(p))


@op("grid side -> grid")
def half(g: Grid, side: str) -> Grid:
    h, w = shape(g)
    start = {"bottom": Vec(h - h // 2, 0), "right": Vec(0, w - w // 2)}.get(side, Vec(0, 0))
    return crop(g, start, Vec(h // 2, w) if side in ("top", "bottom") else Vec(h, w // 2))


@op("grid -> grid")
def trim(g: Grid) -> Grid:
    return Grid(row[1:-1] for row in g[1:-1])


@op("grid -> grid")
def compress(g: Grid) -> Grid:
    kept = [c for c, column in enumerate(zip(*g, strict=True)) if len(set(column)) > 1]
    return Grid.of((row[c] for c in kept) for row in g if len(set(row)) > 1)


@op("color vec -> grid")
def canvas(k: int, dims: Vec) -> Grid:
    return tabulate(*dims, lambda r, c: k)


@op("grid color color -> grid")
def replace(g: Grid, k1: int, k2: int) -> Grid:
    return fill(g, k2, ofcolor(g, k1))


@op("grid color color -> grid")
def switch(g: Grid, k1: int, k2: int) -> Grid:
    return fill(replace(g, k1, k2), k1, ofcolor(g, k2))


@op("grid grid color -> grid")
def cellwise(a: Grid, b: Grid, k: int) -> Grid:
    need(len(b) >= len(a) and len(b[0]) >= len(a[0]))
    return tabulate(*shape(a), lambda r, c: a[r][c] if a[r][c] == b[r][c] else k)


@op("grid color p -> grid", p=PATCH)
def fill(g: Grid, k: int, p: Patch) -> Grid:
    return paint(g, recolor(k, p))


@op("grid color p -> grid", p=PATCH)
def underfill(g: Grid, k: int, p: Patch) -> Grid:
    return fill(g, k, Cells(positions(p) & ofcolor(g, mostcolor(g))))


@op("grid obj -> grid")
def paint(g: Grid, o: Obj) -> Grid:
    painted = {(r, c): k for r, c, k in o}
    return tabulate(*shape(g), lambda r, c: painted.get((r, c), g[r][c]))


@op("grid p -> grid", p=PATCH)
def cover(g: Grid, p: Patch) -> Grid:
    return fill(g, mostcolor(g), p)


@op("grid obj vec -> grid")
def move(g: Grid, o: Obj, offset: Vec) -> Grid:
    return paint(cover(g, o), shift(o, offset))


@op("grid mode -> objs")
def objects(g: Grid, mode: int) -> Objs:
    univalued, diagonal, without_background = mode & 4, mode & 2, mode & 1
    left_out = mostcolor(g) if without_background else None
    steps = [(i, j) for i, j in product((-1, 0, 1), repeat=2) if diagonal or not (i and j)]
    free = {(r, c): k for r, c, k in asobject(g) if k != left_out}
    found = []
    while free:
        (r, c), k = free.popitem()
        region = [(r, c, k)]
        for r, c, k in region:
            for there in ((r + i, c + j) for i, j in steps):
                if there in free and (free[there] == k or not univalued):
                    region.append((*there, free.pop(there)))
        found.append(Obj(region))
    return Objs(found)


OPS["o_g"] = OPS["objects"]


@op("grid -> objs")
def partition(g: Grid) -> Objs:
    return Objs(recolor(k, ofcolor(g, k)) for k in set(colors(g)))


@op("grid -> objs")
def fgpartition(g: Grid) -> Objs:
    return Objs(partition(g) - colorfilter(partition(g), mostcolor(g)))


@op("grid color -> cells")
def ofcolor(g: Grid, k: int) -> Cells:
    return Cells((r, c) for r, c, shown in asobject(g) if shown == k)


@op("grid -> obj")
def asobject(g: Grid) -> Obj:
    return Obj((r, c, k) for r, row in enumerate(g) for c, k in enumerate(row))


@op("grid obj -> cells")
def occurrences(g: Grid, o: Obj) -> Cells:
    top, left, height, width = box(o)
    places = product(range(len(g) - height + 1), range(len(g[0]) - width + 1))
    return Cells(
        (i, j) for i, j in places if all(g[i + r - top][j + c - left] == k for r, c, k in o)
    )


@op("objs color -> objs")
def colorfilter(s: Objs, k: int) -> Objs:
    return Objs(o for o in s if color(o) == k)


@op("objs int -> objs")
def sizefilter(s: Objs, n: int) -> Objs:
    return Objs(o for o in s if len(o) == n)


@op("objs -> obj")
def merge(s: Objs) -> Obj:
    return Obj(cell for o in s for cell in o)


@op("objs key -> obj")
def argmax(s: Objs, key: str) -> Obj:
    need(s)
    return max(members(s), key=KEYS[key])


@op("objs key -> obj")
def argmin(s: Objs, key: str) -> Obj:
    return nth(s, key, 0)


@op("objs key int -> obj")
def nth(s: Objs, key: str, n: int) -> Obj:
    need(-len(s) <= n < len(s))
    return sorted(members(s), key=KEYS[key])[n]


@op("p vec -> p", p=PATCH)
def shift(p: Patch, offset: Vec) -> Any:
    return type(p)((r + offset.row, c + offset.column, *k) for r, c, *k in p)


@op("p -> p", p=PATCH)
def normalize(p: Patch) -> Any:
    return shift(p, negate(ulcorner(p))) if p else p


@op("color p -> obj", p=PATCH)
def recolor(k: int, p: Patch) -> Obj:
    return Obj((r, c, k) for r, c in positions(p))


@op("p -> cells", p=PATCH)
def delta(p: Patch) -> Cells:
    top, left, height, width = box(p) if p else (0, 0, 0, 0)
    return Cells(set(product(range(top, top + height), range(left, left + width))) - positions(p))


@op("p p -> p", p=PATCH)
def combine(x: Patch, y: Patch) -> Patch:
    return union([x, y], type(x))


@op("x x -> x", x="cells obj objs")
def intersection(x: Any, y: Any) -> Any:
    return type(x)(x & y)


@op("x x -> x", x="cells obj objs")
def difference(x: Any, y: Any) -> Any:
    return type(x)(x - y)


@op("x -> int", x="grid obj")
def mostcolor(x: Grid | Obj) -> int:
    need(x)
    counts = Counter(colors(x))
    return max(sorted(counts), key=counts.__getitem__)


@op("x -> int", x="grid obj")
def leastcolor(x: Grid | Obj) -> int:
    need(x)
    counts = Counter(colors(x))
    return min(sorted(counts), key=counts.__getitem__)


@op("obj -> int")
def color(o: Obj) -> int:
    need(o)
    return min(o)[2]


@op("x -> int", x="grid cells obj objs")
def size(x: Grid | Patch | Objs) -> int:
    return len(x)


@op("x -> vec", x=BOXED)
def shape(x: Grid | Patch) -> Vec:
    return Vec(*box(x)[2:]) if x else Vec(0, 0)


@op("p -> vec", p=PATCH)
def ulcorner(p: Patch) -> Vec:
    return Vec(*box(p)[:2])


def arithmetic(function: Callable[[int, int], int], a: int | Vec, b: int | Vec) -> Any:
    result = Vec(*map(function, parts(a), parts(b)))
    return result if Vec in (type(a), type(b)) else result.row


def on_numbers(function: Function) -> Function:
    for form in ("int int -> int", "int vec -> vec", "vec int -> vec", "vec vec -> vec"):
        op(form)(function)
    return function


@on_numbers
def add(a: int | Vec, b: int | Vec) -> Any:
    return arithmetic(operator.add, a, b)


@on_numbers
def subtract(a: int | Vec, b: int | Vec) -> Any:
    return arithmetic(operator.sub, a, b)


@on_numbers
def multiply(a: int | Vec, b: int | Vec) -> Any:
    return arithmetic(operator.mul, a, b)


@on_numbers
def divide(a: int | Vec, b: int | Vec) -> Any:
    need(0 not in parts(b))
    return arithmetic(operator.floordiv, a, b)


@op("x -> x", x=NUMBER)
def negate(x: int | Vec) -> Any:
    return subtract(0, x)


@op("x x -> int", x=ANY)
def equal(a: Value, b: Value) -> int:
    return int(a == b)


@op("int int -> int")
def greater(a: int, b: int) -> int:
    return int(a > b)


@op("int int -> int")
def less(a: int, b: int) -> int:
    return int(a < b)


@op("int int -> int")
def both(a: int, b: int) -> int:
    return int(a != 0 and b != 0)


@op("int int -> int")
def either(a: int, b: int) -> int:
    return int(a != 0 or b != 0)


@op("int -> int")
def flip(x: int) -> int:
    return int(x == 0)


@op("int x x -> x", x=ANY)
def branch(condition: int, a: Value, b: Value) -> Value:
    return a if condition else b


@op("int int -> vec")
def vec(row: int, column: int) -> Vec:
    return Vec(row, column)


@op("vec -> int")
def row(v: Vec) -> int:
    return v.row


@op("vec -> int")
def column(v: Vec) -> int:
    return v.column

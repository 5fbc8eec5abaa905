"""Draws operands and attributes at random, to call an op on a given tensor."""

import math
import random

import numpy as np

from .numerics import BOOL, COMPLEXES, DTYPES, INEXACT, INT64, INTEGERS, sample

LITERALS = [False, True, 0, 1, 2, 3, -1, 100, 0.5, -1.5, 2.0, 0.1, -0.0]


class Draw(random.Random):
    """The methods under "Calls" take a tensor and give (operands, attributes)."""

    def __init__(self, seed, dtypes=DTYPES, special=0.1):
        super().__init__(seed)
        self.numbers = np.random.default_rng(self.getrandbits(64))
        self.dtypes = dtypes
        self.special = special

    def chance(self, probability):
        return self.random() < probability

    def tensor(self, dtype, shape):
        return sample(self.numbers, dtype, shape, self.special if self.chance(0.5) else 0)

    def literal(self):
        if {*self.dtypes} & {*COMPLEXES} and self.chance(0.1):
            return self.choice([1j, 0.5 - 2j])
        return self.choice(LITERALS)

    def index(self, side):
        """Positions along an axis of this length."""
        if side == 0:
            return np.zeros(0, INT64)
        if self.chance(0.15):
            return self.randrange(-side, side)
        shape = self.choice([(), (1,), (3,), (7,), (2, 3), (0,), (min(side, 600),)])
        limits = np.iinfo(dtype := self.choice(INTEGERS))
        bounds = max(-side, limits.min), min(side, limits.max)
        return np.asarray(self.numbers.integers(*bounds, shape)).astype(dtype)

    def some(self, **attributes):
        """Leaves out some, so that their defaults are tried too."""
        return {name: value for name, value in attributes.items() if self.chance(0.6)}

    def dtype_near(self, x):
        return x.dtype if self.chance(0.75) else self.choice(self.dtypes)

    def within(self, shape):
        """A shape that broadcasts to this one."""
        if self.chance(0.6):
            return tuple(shape)
        return tuple(1 if self.chance(0.4) else side for side in shape[self.randint(0, 1) :])

    def partner(self, x, shape=None):
        if self.chance(0.2):
            return self.literal()
        return self.tensor(self.dtype_near(x), self.within(x.shape if shape is None else shape))

    def axis(self, x):
        return self.randrange(-x.ndim, x.ndim) if x.ndim else 0

    def axes(self, x, count):
        return [axis - x.ndim * self.randint(0, 1) for axis in self.sample(range(x.ndim), count)]

    def region(self, x):
        starts, sizes, steps = [], [], []
        for side in x.shape:
            ends = [self.randint(0, side) if self.chance(0.3) else None for _ in range(2)]
            if None not in ends:
                ends.sort()
            chosen = range(side)[ends[0] : ends[1]][:: self.choice([1, 1, 1, -1, -1, 2, -3])]
            starts.append(chosen.start)
            sizes.append(len(chosen))
            steps.append(chosen.step)
        return starts, {"sizes": sizes, **({"steps": steps} if {*steps} - {1} else {})}

    # Calls.

    def unary(self, x):
        return [x], {}

    def binary(self, x):
        return self.sample([x, self.partner(x)], 2), {}

    def where(self, x):
        return [self.tensor(BOOL, self.within(x.shape)), *self.binary(x)[0]], {}

    def clip(self, x):
        return [x, self.partner(x), self.partner(x)], {}

    def astype(self, x):
        return [x], {"dtype": self.choice(self.dtypes)}

    def create(self, x):
        return [], {"shape": x.shape, **self.some(dtype=x.dtype)}

    def full(self, x):
        return [], {**self.create(x)[1], "fill_value": self.literal()}

    def arange(self, x):
        start, step = self.choice([0, 3, -4, 0.5]), self.choice([1, 1, 2, -3, 0.25])
        stop = start + step * (x.shape[-1] if x.ndim else -2)
        return [], {"start": start, "stop": stop, "step": step, **self.some(dtype=x.dtype)}

    def seeded(self, x, **attributes):
        seed = self.choice([0, 1, self.getrandbits(64)])
        return [], {**self.create(x)[1], "seed": seed, **attributes}

    def uniform(self, x):
        return self.seeded(x, **self.some(low=-2.0, high=self.choice([1.5, 3, 1000.0])))

    def normal(self, x):
        return self.seeded(x, **self.some(mean=-2.0, std=self.choice([0, 0.5, 3])))

    def integers(self, x):
        return self.seeded(x, high=self.choice([2, 7, 128, 2**62 + 3]), **self.some(low=-5))

    def reduce(self, x, **attributes):
        axis = self.axis(x) if self.chance(0.6) else self.axes(x, self.randint(0, x.ndim))
        chosen = {"axis": axis} if self.chance(0.85) else {}
        return [x], {**chosen, **self.some(keepdims=self.chance(0.8), **attributes)}

    def sum(self, x):
        return self.reduce(x, **self.some(dtype=self.dtype_near(x)))

    def spread(self, x):
        return self.reduce(x, **self.some(correction=self.choice([1, 0.5])))

    def along_axis(self, x):
        return [x], self.some(axis=self.axis(x))

    def matmul(self, x):
        other = self.choice([1, 2, 5, 17])
        batch = self.within(x.shape[:-2]) if self.chance(0.7) else (2,) * (x.ndim <= 2)
        if self.chance(0.5):
            depth = x.shape[-1:]
            shape = depth if self.chance(0.2) else (*batch, *depth, other)
            return [x, self.tensor(self.dtype_near(x), shape)], {}
        depth = x.shape[-2:][:1]
        shape = depth if self.chance(0.2) else (*batch, other, *depth)
        return [self.tensor(self.dtype_near(x), shape), x], {}

    def reshape(self, x):
        shape, rest = [], x.size
        for _ in range(self.randint(0, 3)):
            shape.append(math.gcd(rest, self.choice([1, 2, 3, 4, 5, *x.shape])) or 1)
            rest //= shape[-1]
        shape.insert(self.randint(0, len(shape)), self.choice([rest, -1]))
        return [x], {"shape": shape}

    def transpose(self, x):
        return [x], self.some(axes=self.axes(x, x.ndim))

    def broadcast_to(self, x):
        sides = [self.choice([1, 3, 4]) if side == 1 else side for side in x.shape]
        return [x], {"shape": [*self.choice([[], [1], [2]]), *sides]}

    def concat(self, x):
        axis, parts = self.axis(x), [x]
        for _ in range(self.randint(0, 3)):
            shape = list(x.shape)
            if shape and self.chance(0.5):
                shape[axis] = self.randint(0, 3)
            parts.append(self.tensor(self.dtype_near(x), tuple(shape)))
        return self.sample(parts, len(parts)), {"axis": axis}

    def slice(self, x):
        starts, attributes = self.region(x)
        return [x, *starts], attributes

    def assigned(self, x, shape):
        value = self.partner(x, shape)
        fraction = isinstance(value, float) and x.dtype not in INEXACT
        return 1 if fraction or (np.iscomplexobj(value) and x.dtype not in COMPLEXES) else value

    def slice_update(self, x):
        starts, attributes = self.region(x)
        return [x, self.assigned(x, attributes["sizes"]), *starts], attributes

    def take(self, x):
        axis = self.axis(x)
        return [x, self.index(x.shape[axis] if x.ndim else 1)], {"axis": axis}

    def put(self, x):
        (_, indices), attributes = self.take(x)
        axis = attributes["axis"] % max(x.ndim, 1)
        shape = x.shape[:axis] + np.shape(indices) + x.shape[axis + 1 :]
        return [x, indices, self.assigned(x, shape)], attributes

    def top_k(self, x):
        axis = self.axis(x)
        side = x.shape[axis] if x.ndim else 1
        return [x], {"axis": axis, "k": self.choice([1, 2, side, self.randint(0, side)])}

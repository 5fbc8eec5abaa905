"""Loops on single elements. Each is written once, and runs on a daemon or as a loop of Python's."""

import functools
import types

import numpy as np

import tensord

SIZE = 300


class TooLong(Exception):
    pass


def numpy_while(cond, body, state):
    for _ in range(1500):
        if not cond(state):
            return state
        state = body(state)
    raise TooLong


def numpy_scan(body, state, xs, reverse=False):
    ys = []
    for x in xs[::-1] if reverse else xs:
        state, y = body(state, x)
        ys.append(y)
    return state, np.array(ys[::-1] if reverse else ys)


# What a case uses of tensord, in NumPy.
MODEL = types.SimpleNamespace(
    asarray=lambda x: np.array(x)[()],
    where=lambda *operands: np.where(*operands)[()],
    minimum=np.minimum,
    maximum=np.maximum,
    loop=lambda n, body, state: functools.reduce(lambda s, _: body(s), range(n), state),
    while_loop=numpy_while,
    scan=numpy_scan,
)


def leaves(tree):
    return [leaf for part in tree for leaf in leaves(part)] if type(tree) is tuple else [tree]


def outcome(xp, case, arrays):
    """The results of `case(xp, *arrays)` and then the arrays, or IndexError and the arrays."""
    own = [xp.asarray(x) for x in arrays]
    try:
        with np.errstate(over="ignore"):
            results = leaves(case(xp, *own))
        if xp is tensord:
            tensord.eval(*results, *own)
    except IndexError:
        results, own = [IndexError], own if xp is tensord else arrays
    return [x if x is IndexError else np.asarray(x) for x in (*results, *own)]


def check(session, case, arrays, note=""):
    """Gives by how much the case moves the session's counters."""
    expected, before = outcome(MODEL, case, arrays), session.stats()
    actual = outcome(tensord, case, arrays)
    assert len(actual) == len(expected), note
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True, err_msg=str(note))
    return session.stats() - before


def texts():
    """Two strings that first differ at 150, and end at 200."""
    x = np.random.default_rng(0).integers(1, 256, SIZE).astype(np.uint8)
    x[200] = 0
    y = x.copy()
    y[150] ^= 0x80
    return x, y


def for_range(xp, start, stop, step, statement):
    def body(i):
        statement(i)
        return i + step

    return xp.while_loop(lambda i: i < stop if step > 0 else i > stop, body, start)


def assigning(target, source, start=0, stop=200, step=1):
    """`x[target(i)] = source(i, x, y)`."""

    def case(xp, x, y):
        return for_range(xp, start, stop, step, lambda i: x.__setitem__(target(i), source(i, x, y)))

    return case


IDIOMS = {
    "fill": assigning(lambda i: i, lambda i, x, y: 7),
    "fill down": assigning(lambda i: i - 1, lambda i, x, y: 7, 300, 0, -1),
    "fill every third": assigning(lambda i: i, lambda i, x, y: 7, 2, 300, 3),
    "fill from the end": assigning(lambda i: -i, lambda i, x, y: 7, 1),
    "fill across zero": assigning(lambda i: i, lambda i, x, y: y[i], -3, 250),
    "fill a ring": assigning(lambda i: i % 250, lambda i, x, y: y[i % 250], 100, 700),
    "fill by windows": assigning(lambda i: slice(i, i + 1), lambda i, x, y: 7),
    "copy": assigning(lambda i: i + 5, lambda i, x, y: y[i + 60]),
    "copy reversed": assigning(lambda i: 299 - i, lambda i, x, y: y[i]),
    "move down": assigning(lambda i: i, lambda i, x, y: x[i + 3]),
    "move up": assigning(lambda i: i + 3, lambda i, x, y: x[i], 200, -1, -1),
    "repeat one": assigning(lambda i: i + 1, lambda i, x, y: x[i]),
    "repeat a pattern": assigning(lambda i: i + 7, lambda i, x, y: x[i]),
    "repeat a pattern down": assigning(lambda i: i, lambda i, x, y: x[i + 6], 290, 0, -2),
    "repeat the first": assigning(lambda i: i, lambda i, x, y: x[0], 1),
    "mirror": assigning(lambda i: 299 - i, lambda i, x, y: x[i], 0, 150),
    "feed back from afar": assigning(lambda i: i + 90, lambda i, x, y: x[i] * 3 + 1),
    "map": assigning(lambda i: i, lambda i, x, y: x[i] * y[i + 1] + 1),
}


def idiom(case):
    IDIOMS[case.__name__.replace("_", " ")] = case
    return case


@idiom
def fill_a_fixed_count(xp, x, y):
    def body(i):
        x[i] = y[3]
        i += 1
        return i

    return xp.loop(250, body, xp.asarray(np.int32(7)))


@idiom
def copy_as_a_value(xp, x, y):
    def body(state):
        i, j, old = state
        new = old.copy()
        new[i] = y[j]
        return i + 1, j - 2, new

    return xp.while_loop(lambda s: s[0] != 120, body, (20, 299, x))


@idiom
def copy_between_views(xp, x, y):
    target, source = x[40:], x[:250:2]
    return for_range(xp, 0, 20, 1, lambda i: target.__setitem__(i, source[i]))


@idiom
def fill_a_column(xp, x, y):
    matrix = x.reshape(100, 3)
    return for_range(xp, 0, 100, 1, lambda i: matrix.__setitem__((i, 2), matrix[i, 0]))


@idiom
def fill_each_row(xp, x, y):
    matrix = x.reshape(2, 150)

    def fill(row):
        for_range(xp, 0, 140, 1, lambda column: matrix.__setitem__((row, column), y[row]))

    return for_range(xp, 0, 2, 1, fill)


@idiom
def swap(xp, x, y):
    def statement(i):
        x[i], y[i + 50] = y[i + 50], x[i]

    return for_range(xp, 0, 200, 1, statement)


@idiom
def strlen(xp, x, y):
    return xp.while_loop(lambda i: x[i] != 0, lambda i: i + 1, 3)


@idiom
def strcpy(xp, x, y):
    def body(state):
        i, c = state
        y[i + 9] = c
        return i + 1, x[i + 1]

    return xp.while_loop(lambda s: s[1] != 0, body, (0, x[0]))


@idiom
def change_a_string(xp, x, y):
    def body(i):
        x[i] ^= 32
        return i + 1

    return xp.while_loop(lambda i: x[i] != 0, body, 0)


@idiom
def strcmp(xp, x, y):
    i = xp.while_loop(lambda i: (x[i] == y[i]) & (x[i] != 0), lambda i: i + 1, 0)
    return i, x[i].astype(np.int32) - y[i]


@idiom
def memcmp_with_a_flag(xp, x, y):
    def body(state):
        i, same = state
        return i + 1, same & (x[i] == y[i])

    return xp.while_loop(lambda s: s[1] & (s[0] < 280), body, (0, True))


@idiom
def memcmp_with_a_difference(xp, x, y):
    def body(state):
        i = state[0]
        return i + 1, x[i].astype(np.int32) - y[i]

    return xp.while_loop(lambda s: (s[0] < 100) & (s[1] == 0), body, (0, np.int32(0)))


@idiom
def memcmp_of_a_fixed_count(xp, x, y):
    def body(state):
        i, same, found, unequal = state
        differs = x[i] != y[i]
        return (
            i + 1,
            xp.where(differs, False, same),
            xp.where(~differs, found, True),
            unequal + differs,
        )

    return xp.loop(280, body, (0, True, False, np.int64(0)))


@idiom
def memcmp_by_windows(xp, x, y):
    return xp.while_loop(lambda i: (x[i : i + 1] == y[i : i + 1]).all(), lambda i: i + 1, 0)


@idiom
def strcpy_with_a_break(xp, x, y):
    def body(state):
        i = state[0]
        y[i + 2] = x[i]
        done = (x[i] == 0) | (i == 290)
        return xp.where(done, i, i + 1), done

    return xp.while_loop(lambda s: ~s[1], body, (0, False))


@idiom
def count_with_a_break(xp, x, y):
    def body(state):
        i, total, _ = state
        goes_on = i < 99
        return xp.where(goes_on, i + 1, -i), xp.where(goes_on, total + i, total), goes_on

    return xp.while_loop(lambda s: s[2], body, (0, 0, True))


@idiom
def sum_into_a_cell(xp, x, y):
    cell = xp.asarray(np.array([5]))
    return for_range(xp, 0, 200, 1, lambda i: cell.__setitem__(0, cell[0] + x[i])), cell


@idiom
def statistics(xp, x, y):
    def body(state):
        i, total, wide, least, most, count, seen = state
        return (
            i + 1,
            total - x[i],
            x[i].astype(np.int64) * y[i] + wide,
            xp.minimum(least, x[i]),
            xp.maximum(y[i], most),
            xp.where(x[i] > 99, count + 1, count),
            seen | (x[i] == 0),
        )

    return xp.loop(190, body, (0, np.uint8(1), np.int64(5), x[0], np.uint8(0), np.int16(0), False))


@idiom
def sum_up_to_a_limit(xp, x, y):
    def body(state):
        return state[0] + 1, state[1] + x[state[0]]

    return xp.while_loop(lambda s: s[1] < 20_000, body, (0, np.int32(0)))


@idiom
def running_sums(xp, x, y):
    return xp.scan(lambda total, one: (total + one, total), np.uint32(0), x, reverse=True)

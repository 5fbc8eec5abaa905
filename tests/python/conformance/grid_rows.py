"""Batches as the int32 rows that they are, for the raw protocol. The SDK has no part in this."""

import struct

import numpy as np

from bench.grid import oracle
from bench.grid.values import Cells, Grid, Obj, Objs, Vec, kind_of, members

from .grids import KINDS, Earlier

# The kind and the count of members; the height and the width; the top left, or a number.
HEADER = struct.Struct("<IHHii")
EARLIER_STEP, STEP_WORDS = 3, 10


def code_of(kind):
    return 1 + KINDS.index(kind)


def row_words(kind, room):
    return 4 * code_of(kind) + {"int": 0, "vec": 0, "objs": 3}.get(kind, 1) * room // 4


def packed(value):
    if value is None:
        return b""
    code = code_of(kind_of(value))
    if isinstance(value, int | Vec):
        return HEADER.pack(code, 0, 0, *oracle.parts(value))
    if not value:
        return HEADER.pack(code, 0, 0, 0, 0)
    is_set = isinstance(value, Objs)
    whole = oracle.asobject(value) if isinstance(value, Grid) else value
    top, left, *sides = oracle.box(oracle.merge(whole) if is_set else whole)
    colors, labels = np.full(sides, -1, "i1"), np.zeros(sides, "<u2")
    for number, member in enumerate(members(whole) if is_set else [whole]):
        for r, c, *k in member:
            colors[r - top, c - left], labels[r - top, c - left] = sum(k), number
    header = HEADER.pack(code + 256 * len(value) * is_set, *sides, top, left)
    return header + colors.tobytes() + (bytes(-colors.size % 4) + labels.tobytes()) * is_set


def pack(values, kind, room=384):
    size = 4 * row_words(kind, room)
    data = b"".join(packed(value).ljust(size, b"\0") for value in values)
    return np.frombuffer(data, "<i4").reshape(len(values), size // 4)


def split(row):
    """The kind, the top left, the colours and the labels. Every other byte must be 0."""
    data = row.tobytes()
    first, height, width, *corner = HEADER.unpack_from(data)
    if first == 0:
        # One that lacked room keeps the size that it needed.
        assert not any(corner) and not row[4:].any()
        return None, corner, None, None
    kind, area, body = KINDS[first % 256 - 1], height * width, data[HEADER.size :]
    assert code_of(kind) == len(row) % 32 // 4 and (kind == "objs" or first < 256)
    start = area + -area % 4
    end = start + 2 * area * (kind == "objs")
    assert not (body[area:start] + body[end:]).strip(b"\0")
    colors = np.frombuffer(body[:area], "i1").reshape(height, width)
    return kind, corner, colors, np.frombuffer(body[start:end], "<u2")


def unpack(row):
    """Also checks that nothing else could lie there, but for the box of a set."""
    kind, (top, left), colors, labels = split(row)
    if kind is None:
        return None
    rows, columns = np.nonzero(colors >= 0)
    cells = np.stack([rows + top, columns + left, colors[rows, columns]], 1).tolist()
    if kind == "objs":
        found = [[] for _ in range(row[0] >> 8)]
        for cell, label in zip(cells, labels[colors.ravel() >= 0], strict=True):
            found[label].append(tuple(cell))
        assert found == sorted(found) and not labels[colors.ravel() < 0].any()
        return Objs(map(Obj, found))
    value = {
        "int": top,
        "vec": Vec(top, left),
        "grid": Grid.of(colors.tolist()),
        "cells": Cells((r, c) for r, c, _ in cells),
        "obj": Obj(map(tuple, cells)),
    }[kind]
    assert row.tobytes().startswith(packed(value))
    return value


def assert_rows(rows, expected, about=""):
    assert [*map(unpack, rows)] == expected, about


def caller(session):
    """For `grids.run`."""

    def call(name, *operands, **attributes):
        given = [complex(*one) if isinstance(one, Vec) else one for one in operands]
        return session.op(f"grid_{name}", *given, **attributes)

    return call


def table_of(programs, registry):
    def words(operand):
        if isinstance(operand, Earlier):
            return EARLIER_STEP, operand.register, 0
        return code_of(kind_of(operand)), *oracle.parts(operand)

    table = np.zeros((len(programs), max(map(len, programs)), STEP_WORDS), "<i4")
    for rows, steps in zip(table, programs, strict=True):
        for row, (name, operands) in zip(rows, steps, strict=False):
            row[0] = registry[f"grid_{name}"].step_code
            row[1 : 1 + 3 * len(operands)] = np.ravel([*map(words, operands)])
    return table

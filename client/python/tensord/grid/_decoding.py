"""Reads rows as plain values."""

from __future__ import annotations

from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _layout
from ._layout import Kind


def values_of(kind: Kind, rows: NDArray[np.int32]) -> list[Any]:
    memory, start = rows.view(np.int8), _layout.HEADER.itemsize
    headers = memory[:, :start].view(_layout.HEADER)[:, 0].tolist()
    if kind == "int":
        return [row if tag else None for tag, _, _, row, _ in headers]
    if kind == "vec":
        return [{"vec": [row, column]} if tag else None for tag, _, _, row, column in headers]
    return [
        {kind: _figure(kind, body, *box)} if tag else None
        for body, (tag, *box) in zip(memory[:, start:], headers, strict=True)
    ]


def _figure(
    kind: Kind, body: NDArray[np.int8], height: int, width: int, top: int, left: int
) -> Any:
    area = height * width
    if kind == "grid":
        return body[:area].reshape(height, width).tolist()
    if not area:
        return []
    (places,) = (body[:area] >= 0).nonzero()
    if kind == "objs":
        labels = body[_layout.label_offset(area) :].view(_layout.LABEL)[places]
        places = places[labels.argsort(kind="stable")]
    rows, columns = np.divmod(places, width)
    colors = () if kind == "cells" else (body[places],)
    cells = np.array((rows + top, columns + left, *colors)).T.tolist()
    if kind != "objs":
        return cells
    return [
        cells[first:end] for first, end in pairwise([0, *np.bincount(labels).cumsum().tolist()])
    ]

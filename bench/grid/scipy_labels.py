"""`objects` by scipy.ndimage.label. The layout, and numbering in member order, are not timed."""

from collections import defaultdict
from typing import Any

import numpy as np
from scipy import ndimage

from ..job import Job
from ..work import Array
from .work import MODES

STRUCTURES = ndimage.generate_binary_structure(2, 1), ndimage.generate_binary_structure(2, 2)
GAP = 10


class Sheet:
    """Grids of one width, one under the other, with a row of no colour after each."""

    def __init__(self, grids: list[Array]) -> None:
        gap = np.full((1, grids[0].shape[1]), GAP, np.uint8)
        self.cells = np.vstack([part for one in grids for part in (one, gap)])
        self.heights = [len(one) + 1 for one in grids]
        owners = np.repeat(np.arange(len(grids)), self.heights)
        self._first_bins = (GAP + 1) * owners[:, None]

    def label(self) -> list[Array]:
        """For each mode, a number for each region, and 0 for what is in none."""
        cells, bins = self.cells, (GAP + 1) * len(self.heights)
        counts = np.bincount((self._first_bins + cells).ravel(), minlength=bins)
        counts = counts.reshape(-1, GAP + 1)[:, :GAP]
        whole = cells != GAP
        front = whole & (cells != counts.argmax(1).repeat(self.heights)[:, None])
        planes = cells == np.flatnonzero(counts.any(0)).astype(np.uint8)[:, None, None]

        def by_color(structure: Array) -> Array:
            labels = ndimage.label(planes.reshape(-1, cells.shape[1]), structure)[0]
            merged: Array = labels.reshape(planes.shape).max(0)
            return merged

        # Modes 0 and 2 need no labelling, and 5 and 7 are 4 and 6 without the background.
        mixed = [one for s in STRUCTURES for one in (whole, ndimage.label(front, s)[0])]
        return mixed + [one for x in map(by_color, STRUCTURES) for one in (x, x * front)]


def _in_member_order(labels: Array) -> Array:
    names, firsts, numbers = np.unique(labels.ravel(), return_index=True, return_inverse=True)
    ranks: Array = np.where(names == 0, -1, firsts).argsort().argsort() - (names[0] == 0)
    return ranks[numbers]


def job(rows: list[Any], stacked: bool) -> Job:
    """A sheet for each grid or, when stacked, for each width."""
    grids = [np.array(one, np.uint8) for one in rows]
    groups = defaultdict(list)
    for place, one in enumerate(grids):
        groups[one.shape[1] if stacked else place].append(place)
    sheets = [Sheet([grids[place] for place in places]) for places in groups.values()]

    def read(results: list[list[Array]]) -> Array:
        found = {}
        for places, sheet, modes in zip(groups.values(), sheets, results, strict=True):
            parts = np.split(np.stack(modes), np.cumsum(sheet.heights[:-1], dtype=int), axis=1)
            for place, part in zip(places, parts, strict=True):
                found[place] = [_in_member_order(part[mode, :-1]) for mode in MODES]
        return np.hstack([found[place] for place in range(len(grids))])

    return Job(lambda: [sheet.label() for sheet in sheets], read)

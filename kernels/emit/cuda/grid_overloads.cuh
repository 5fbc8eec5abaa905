// The ops' overloadable functions that a warp does better in a way of its own.

namespace tensord::kernels::grid {

// Atomics on one word take turns, so only the first lane of each run visits.
template <typename Visit>
DEVICE void ForEachRun(WarpTeam& /*team*/, const Item& s, Visit visit) {
  const RowFinder rows(s.width);
  __syncwarp();
  ROLLED for (int base = 0; base < s.area(); base += kWarp) {
    const int cell = base + Lane();
    const int y = rows.Of(cell);
    const int x = cell - y * s.width;
    const int own = cell < s.area() && s.Has(cell) ? s.labels()[cell] << 8 | s.cells[cell] : -1;
    const bool starts = Shuffle(own, Lane() - 1) != own || x == 0 || Lane() == 0;
    const u32 later_starts = Ballot(starts) >> Lane() >> 1;
    const int length = later_starts != 0 ? __ffs(later_starts) : kWarp - Lane();
    if (starts && own >= 0) visit(Run{cell, y, x, length});
  }
  __syncwarp();
}

// A lane for each place. Most places fail at once, and the warp moves on when all of its have.
DEVICE void MarkMatches(WarpTeam& /*team*/, const Grid& g, const Obj& o, Color* places) {
  const int count = (g.height - o.height + 1) * g.width;
  const int slack = g.width - o.width;
  const RowFinder rows(g.width);
  const RowFinder own_rows(o.width);
  __syncwarp();
  ROLLED for (int place = Lane(); place - Lane() < count; place += kWarp) {
    bool matches = place < count && place - rows.Of(place) * g.width <= slack;
    ROLLED for (int base = 0; base < o.area() && Ballot(matches) != 0; base += kWarp) {
      u32 present = Ballot(base + Lane() < o.area() && o.Has(base + Lane()));
      for (; matches && present != 0; present &= present - 1) {
        const int cell = base + __ffs(present) - 1;
        matches = g.cells[place + cell + own_rows.Of(cell) * slack] == o.cells[cell];
      }
    }
    if (place < count) places[place] = matches ? 0 : kAbsent;
  }
  __syncwarp();
}

}  // namespace tensord::kernels::grid

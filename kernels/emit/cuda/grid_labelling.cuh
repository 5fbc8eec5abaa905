// Connected regions, by a warp that walks the grid 32 cells at a time. A ballot finds the runs
// along the rows, and a forest joins each run to those above it.

namespace tensord::kernels::grid {

// A word for each cell. Its low half is an earlier cell of the region, or for the region's first
// cell that cell itself. All lanes may use it at once.
class Forest {
 public:
  DEVICE explicit Forest(u32* words) : words_(words) {}

  DEVICE void Plant(int cell, int parent) const { words_[cell] = parent; }

  // It halves the path. Whichever lane writes last, it leaves an ancestor.
  DEVICE int Root(int cell) const {
    for (int parent = Parent(cell); parent != cell; parent = Parent(cell)) {
      const int grandparent = Parent(parent);
      words_[cell] = grandparent;
      cell = grandparent;
    }
    return cell;
  }

  DEVICE void Join(int a, int b) const {
    while (true) {
      a = Root(a);
      b = Root(b);
      const u32 later = Greatest(a, b);
      if (a == b || atomicCAS(const_cast<u32*>(words_) + later, later, Least(a, b)) == later) break;
    }
  }

  // After the last Join, a root keeps its region's number in its high half.
  DEVICE void SetNumber(int root, u32 number) const { words_[root] = number << 16 | root; }
  DEVICE Label NumberOf(int root) const { return words_[root] >> 16; }

 private:
  DEVICE int Parent(int cell) const { return words_[cell] & 0xffff; }

  volatile u32* const words_;
};

// Neighbours join if these are equal, and not negative.
DEVICE int Likeness(Color color, Joining joining) {
  if (color < 0 || color == joining.background) return -1;
  return joining.same_color ? color : 0;
}

DEVICE void GrowForest(Forest forest, const Color* cells, int area, int width, Joining joining) {
  const RowFinder rows(width);
  // Of the run that the last 32 cells ended in.
  int open_start = 0;
  ROLLED for (int base = 0; base < area; base += kWarp) {
    const int cell = base + Lane();
    const int x = cell - rows.Of(cell) * width;
    const int own = cell < area ? Likeness(cells[cell], joining) : -1;
    const auto joins = [&](int other) {
      return own >= 0 && Likeness(cells[other], joining) == own;
    };
    const bool left = x > 0 && joins(cell - 1);
    const u32 starts = Ballot(!left) & (LanesBelow() << 1 | 1);
    const int start = starts != 0 ? base + kWarp - 1 - __clz(starts) : open_start;
    open_start = Shuffle(start, kWarp - 1);
    if (cell < area) forest.Plant(cell, start);
    __syncwarp();

    // A link that the cell to the left has made already is left out.
    const int above = cell - width;
    const bool up = above >= 0 && joins(above);
    const bool up_left = above >= 0 && x > 0 && joins(above - 1);
    const bool slants = above >= 0 && joining.diagonal && !up;
    if (up ? !(left && up_left) : slants && up_left && !left) {
      forest.Join(start, up ? above : above - 1);
    }
    if (slants && x + 1 < width && joins(above + 1)) forest.Join(start, above + 1);
  }
  __syncwarp();
}

// As Team::LabelRegions, with a word of scratch for each cell.
DEVICE int LabelWithForest(u32* scratch, const Color* from, int area, int width, Joining joining,
                           Color* cells, Label* labels) {
  const Forest forest(scratch);
  __syncwarp();
  GrowForest(forest, from, area, width, joining);
  int count = 0;
  ROLLED for (int base = 0; base < area; base += kWarp) {
    const int cell = base + Lane();
    const Color color = cell < area ? from[cell] : kAbsent;
    const int root = Likeness(color, joining) >= 0 ? forest.Root(cell) : -1;
    const u32 firsts = Ballot(root == cell);
    if (root == cell) forest.SetNumber(root, count + __popc(firsts & LanesBelow()));
    count += __popc(firsts);
    __syncwarp();
    if (cell < area) {
      cells[cell] = root >= 0 ? color : kAbsent;
      labels[cell] = root >= 0 ? forest.NumberOf(root) : 0;
    }
  }
  __syncwarp();
  return count;
}

}  // namespace tensord::kernels::grid

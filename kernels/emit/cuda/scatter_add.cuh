// Skeleton::kScatterAdd. In sorted order, equal indices are a run, and the thread of a run's first
// entry adds all of it to the output. A row is cut into pieces so that no thread walks far: the
// first pass adds up, for each piece, the part of a run that began before it.

using State = Sum<Term>;

struct ScatterAdd : Arguments {
  DEVICE State* carried(Index piece, Index row) const {
    return Scratch<State>() + (piece - 1) * outer.size() + row;
  }

  u64 piece_length;
  // Of the rows or of the entries, whichever neighbouring threads take.
  Divisor neighbours;
  u64 along_entries;
};

struct SortedRow {
  DEVICE Site SiteOf(Index entry) const {
    return {row, Index(Operand2(a).Load(Site{row, entry, 1})), 1};
  }
  DEVICE i64 IndexOf(Index entry) const { return Operand1(a).Load(SiteOf(entry)); }

  // The run from `entry` on, as far as its piece goes.
  DEVICE State AddUp(State state, Index entry, Index piece, i64 index) const {
    const Index end = Lesser<Index>((piece + 1) * a.piece_length, a.inner.size());
    ROLLED for (; entry < end && IndexOf(entry) == index; ++entry) {
      state.Absorb(Convert<Term>(Operand0(a).Load(SiteOf(entry))), 0);
    }
    return state;
  }

  const ScatterAdd& a;
  Index row;
};

extern "C" __global__ void __launch_bounds__(kThreads) scatter_add_carry(const ScatterAdd a) {
  const Index thread = BlockIndex() * blockDim.x + threadIdx.x;
  const Index piece = thread / a.outer.size() + 1;
  if (piece >= a.pieces.value) return;
  const SortedRow sorted = {a, thread % a.outer.size()};
  const Index first = piece * a.piece_length;
  *a.carried(piece, sorted.row) =
      sorted.AddUp(State::Start(), first, piece, sorted.IndexOf(first - 1));
}

extern "C" __global__ void __launch_bounds__(kThreads) scatter_add(const ScatterAdd a) {
  Index far = BlockIndex() * blockDim.x + threadIdx.x;
  if (far >= a.outer.size() * a.inner.size()) return;
  const Index near = a.neighbours.Peel(far);
  const SortedRow sorted = {a, a.along_entries ? far : near};
  const Index entry = a.along_entries ? near : far;
  const i64 index = sorted.IndexOf(entry);
  if (entry > 0 && sorted.IndexOf(entry - 1) == index) return;

  auto* const target = static_cast<Output::Element*>(a.words[0].address) +
                       a.Locate(0, sorted.row, 0) + index * a.strides[0].index;
  State state = State::Start();
  // Not absorbed, since 0 + -0 would lose the sign.
  state.total = Convert<Term>(*target);
  Index piece = entry / Index(a.piece_length);
  state = sorted.AddUp(state, entry, piece, index);
  ROLLED for (++piece; piece < a.pieces.value; ++piece) {
    if (sorted.IndexOf(piece * a.piece_length) != index) break;
    state.Merge(*a.carried(piece, sorted.row));
  }
  *target = Convert<Output::Element>(state.Result());
}

// Skeleton::kScatterAdd, in the two passes that scatter_add.cuh describes.

ARGUMENTS OfScatterAdd {
  AFTER(0) u64 piece_length;
  // Of the rows or of the entries, whichever neighbouring threads take.
  Divisor neighbours;
  u64 along_entries;
};

u64 Carried(Index piece, Index row) { return a.scratch + 16 * ((piece - 1) * a.outer_size + row); }
Site Sorted(Index row, Index entry) { return Site(row, Index(Load2(Site(row, entry, true))), true); }
i64 IndexOf(Index row, Index entry) { return Load1(Sorted(row, entry)); }

// The run from `entry` on, as far as its piece goes.
State AddUp(State state, Index row, Index entry, Index piece, i64 index) {
  const Index end = min((piece + 1) * Index(piece_length), Index(a.inner_size));
  ROLLED for (; entry < end && IndexOf(row, entry) == index; ++entry) {
    Absorb(state, ToTerm(Load0(Sorted(row, entry))), 0);
  }
  return state;
}

void scatter_add_carry() {
  const Index thread = Index(ThreadIndex());
  const Index piece = thread / Index(a.outer_size) + 1;
  if (piece >= a.pieces.value) return;
  const Index row = thread % Index(a.outer_size);
  const Index first = piece * Index(piece_length);
  State state;
  Start(state);
  Write16(Carried(piece, row), Pack(AddUp(state, row, first, piece, IndexOf(row, first - 1))));
}

void scatter_add() {
  Index far = Index(ThreadIndex());
  if (far >= a.outer_size * a.inner_size) return;
  const Index near = Peel(neighbours, far);
  const Index row = along_entries != 0 ? far : near;
  const Index entry = along_entries != 0 ? near : far;
  const i64 index = IndexOf(row, entry);
  if (entry > 0 && IndexOf(row, entry - 1) == index) return;

  const u64 target = OutputAddress(Site(row, 0, true), index * a.strides[0].index);
  State state;
  Start(state);
  // Not absorbed, since 0 + -0 would lose the sign.
  state = StateOf(ToTerm(LoadOutput(target)), state);
  Index piece = entry / Index(piece_length);
  state = AddUp(state, row, entry, piece, index);
  ROLLED for (++piece; piece < a.pieces.value; ++piece) {
    if (IndexOf(row, piece * Index(piece_length)) != index) break;
    state = MergePacked(state, Read16(Carried(piece, row)));
  }
  StoreOutput(target, FromTerm(Result(state)));
}

// Skeleton::kScan. In a step, a thread adds up a run of neighbours, learns what lies before them,
// and walks them again. If rows are cut into pieces, a first pass leaves the total of each.

ARGUMENTS OfScan {
  AFTER(0) u64 columns;
  u64 piece_length;
  // 0 in the pass that finds the totals.
  u64 stores;
};

// As in NumPy, negative zeros add up to a negative zero.
State Nothing() {
  State state;
  Start(state);
  if (!kMultiplies) state.total = Negate(state.total);
  return state;
}

void scan() {
  Index piece;
  const Index row = RowAndPiece(piece);
  const Index end = min((piece + 1) * Index(piece_length), Columns());
  State carry = MergePieces(Nothing(), row, stores != 0 ? piece : 0, kAxis);
  ROLLED for (Index first = piece * Index(piece_length); first < end;
              first += BlockShape()[kAxis] * kRun) {
    const Index own = first + Place()[kAxis] * kRun;
    State state = Nothing();
    ROLLED for (u32 i = 0; i < kRun; ++i) {
      const Site site = SiteOf(row, own + i, end);
      if (site.exists) Absorb(state, Load0(site), 0);
    }
    state = ScanTeam(state, carry, kAxis);
    ROLLED for (u32 i = 0; i < kRun && stores != 0; ++i) {
      const Site site = SiteOf(row, own + i, end);
      Absorb(state, Load0(site), 0);
      Store(site, Result(state));
    }
  }
  if (stores == 0 && Place()[kAxis] == 0 && row < Rows()) {
    Write16(StateAddress(row, piece), Pack(carry));
  }
}

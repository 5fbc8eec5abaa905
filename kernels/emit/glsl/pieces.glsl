// How reductions and scans lie over a block. Its axis kAxis runs along a piece of the columns:
// kAlong where neighbours in memory share a row, and kAcross where they do not. The other axis has
// a row for each place.

Index Rows() { return Index(kAxis == kAlong ? a.outer_size : a.inner_size); }
Index Columns() { return Index(kAxis == kAlong ? a.inner_size : a.outer_size); }

Site SiteOf(Index row, Index column, Index end) {
  const bool exists = row < Rows() && column < end;
  return kAxis == kAlong ? Site(row, column, exists) : Site(column, row, exists);
}

Index RowAndPiece(out Index piece) {
  Index group = Index(BlockIndex());
  piece = Peel(a.pieces, group);
  return group * BlockShape()[1 - kAxis] + Place()[1 - kAxis];
}

u64 StateAddress(Index row, Index piece) { return a.scratch + 16 * (row * a.pieces.value + piece); }

// `state` merged with those that an earlier pass left for a row's first pieces.
State MergePieces(State state, Index row, Index count, int axis) {
  ROLLED for (Index piece = Place()[axis]; piece < count; piece += BlockShape()[axis]) {
    if (row < Rows()) state = MergePacked(state, Read16(StateAddress(row, piece)));
  }
  return MergeTeam(state, axis);
}

// Skeleton::kRow. A team takes one row, and each thread keeps its `kRounds` tiles of it from one
// reduction to the next.

void ComputeRow(Site site);

Tile TileOfRow(Site row, int turn) { return TileAlong(row.outer, turn * team_width * kLanes); }

void row() {
  const Index index = Index(TeamIndex());
  ComputeRow(Site(index, 0, index < Index(a.outer_size)));
}

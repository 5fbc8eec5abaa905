// Skeleton::kMap. A thread takes one tile.

Output[kLanes] Compute(Tile tile);

void map() {
  Index group = Index(BlockIndex());
  const Index piece = Peel(a.pieces, group);
  const Tile tile = TileAlong(group * BlockShape().y + Place().y, piece * team_width * kLanes);
  if (tile.sites[0].exists) Store(tile, Compute(tile));
}

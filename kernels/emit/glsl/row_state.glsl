// For each State that a row kernel has.

void AbsorbTile(inout State state, Tile tile, Term values[kLanes]) {
  UNROLL for (int i = 0; i < kLanes; ++i) {
    if (tile.sites[i].exists) Absorb(state, values[i], tile.sites[i].inner);
  }
}

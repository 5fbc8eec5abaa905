// An operand of ir::Source::kPosition, in the slot kSlot.

i64 Load(Site site) { return i64(a.words[kSlot]) + Locate(kSlot, site); }

i64[kLanes] Load(Tile tile) {
  i64 values[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) values[i] = Load(tile.sites[i]);
  return values;
}

// An operand in memory, in the slot kSlot. It is kDense along the inner axes, or lies anyhow.

T Gather(Site site, i64 index) {
  const i64 offset =
      kDense ? Offset(LocateOuter(kSlot, site.outer) + site.inner) : Locate(kSlot, site);
  const u64 address = a.words[kSlot] + u64(offset + index * a.strides[kSlot].index) * kBytes;
  return site.exists ? As(Read(address)) : T(0);
}

T Load(Site site) { return Gather(site, 0L); }

T[kLanes] Gather(Tile tile, i64 indices[kLanes]) {
  T values[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) values[i] = Gather(tile.sites[i], indices[i]);
  return values;
}

T[kLanes] Load(Tile tile) {
  T values[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i) values[i] = Load(tile.sites[i]);
  return values;
}

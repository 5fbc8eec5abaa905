// The output, which is kDense along the inner axes, or lies anyhow.

u64 OutputAddress(Site site, i64 moved) {
  const i64 offset = kDense ? Offset(LocateOuter(0, site.outer) + site.inner) : Locate(0, site);
  return a.words[0] + u64(offset + moved) * kBytes;
}

T LoadOutput(u64 address) { return As(Read(address)); }
void StoreOutput(u64 address, T value) { Write(address, Bits(value)); }
// Of a dense output.
void StoreAt(u64 position, T value) { StoreOutput(a.words[0] + position * kBytes, value); }

void Store(Site site, T value) {
  if (site.exists) StoreOutput(OutputAddress(site, 0L), value);
}

void Store(Tile tile, T values[kLanes]) {
  UNROLL for (int i = 0; i < kLanes; ++i) Store(tile.sites[i], values[i]);
}

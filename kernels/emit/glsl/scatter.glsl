// Skeleton::kScatter, in the three passes that scatter.cuh describes.

i64 ComputeIndex(Site site);
Output[kLanes] Compute(Tile tile);

// Its strides lead from an element to its entry.
const int kEntrySlot = kSlots - 1;

ARGUMENTS OfScatter {
  AFTER(0) u64 beaten_offset;
  u64 table_offset;
  u64 table_bits;
};

i64 TargetOf(u64 entry) { return As_int64(Read8(a.scratch + 8 * entry)); }
// The word with an entry's bit.
Shared4 Beaten(u64 entry) { return Shared4(a.scratch + beaten_offset + entry / 32 * 4); }
u32 BitOf(u64 entry) { return 1U << u32(entry) % 32; }
// Of a hash table by target, at most half full. It has 0, or 1 + the latest entry so far.
SharedIndex Cell(Index cell) { return SharedIndex(a.scratch + table_offset + u64(cell) * kIndexBytes); }
Index Cells() { return Index(1) << u32(table_bits); }

// This pass and the next run over the entries alone.
void scatter_aim() {
  const Site site = SiteAt(0, Index(ThreadIndex()));
  if (!site.exists) return;
  const u64 entry = site.inner;
  Write8(a.scratch + 8 * entry, Bits(Locate(0, site) + ComputeIndex(site) * a.strides[0].index));
  if (entry % 32 == 0) Beaten(entry).bits = 0;
  for (Index cell = site.inner; cell < Cells(); cell += Index(a.inner_size)) Cell(cell).bits = 0;
}

void scatter_contest() {
  const Index entry = Index(ThreadIndex());
  if (entry >= a.inner_size) return;
  const i64 target = TargetOf(entry);
  u64 hash = u64(target) * 0x9e3779b97f4a7c15UL;
  hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15UL;
  for (Index cell = Index(hash >> 64 - u32(table_bits));; cell = cell + 1 & Cells() - 1) {
    const Index holder = atomicCompSwap(Cell(cell).bits, Index(0), entry + 1);
    if (holder == 0) return;
    if (TargetOf(holder - 1) != target) continue;
    // In whatever order they come, each entry but the latest loses exactly one of these.
    const Index loser = min(atomicMax(Cell(cell).bits, entry + 1) - 1, entry);
    atomicOr(Beaten(loser).bits, BitOf(loser));
    return;
  }
}

// The output's strides are now 0 along the entries, whose targets include that part.
void scatter_store() {
  Tile tile;
  UNROLL for (int i = 0; i < kLanes; ++i) {
    tile.sites[i] = SiteAt(0, (Index(BlockIndex()) * kLanes + i) * kThreads + gl_LocalInvocationIndex);
  }
  if (!tile.sites[0].exists) return;
  const Output values[kLanes] = Compute(tile);
  UNROLL for (int i = 0; i < kLanes; ++i) {
    const u64 entry = u64(Locate(kEntrySlot, tile.sites[i]));
    if (tile.sites[i].exists && (Beaten(entry).bits & BitOf(entry)) == 0) {
      StoreOutput(OutputAddress(tile.sites[i], TargetOf(entry)), values[i]);
    }
  }
}

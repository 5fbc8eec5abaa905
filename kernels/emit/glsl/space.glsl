// What every launch is told, as space.cc writes it, and where that puts an element.

struct Divisor {
  u64 value;
  u64 multiplier;
  u64 shift;
};

// Divides `n`, whose top bit is clear, and returns the remainder.
Index Peel(Divisor divisor, inout Index n) {
  const Index whole = n;
  n = (HighProduct(n, Index(divisor.multiplier)) + n) >> u32(divisor.shift);
  return whole - n * Index(divisor.value);
}

struct Strides {
  i64 outer[kOuterRank];
  i64 inner[kInnerRank];
  i64 index;
};

// Slot 0 is the output's, and the operands' follow.
layout(std430, binding = 0) uniform Arguments {
  u64 scratch;
  u64 words[1 + kOperands];
  u64 outer_size;
  Divisor outer[kOuterRank];
  u64 inner_size;
  Divisor inner[kInnerRank];
  Strides strides[kSlots];
  // How many blocks share what one cannot do alone.
  Divisor pieces;
} a;

// A skeleton's own constants come after those, in another view of the same buffer. Its first
// member says how many more words to skip.
#define ARGUMENTS layout(std430, binding = 0) uniform
const int kRank = kOuterRank + kInnerRank;
#define AFTER(words) layout(offset = 8 * (7 + kOperands + 3 * kRank + kSlots * (kRank + 1) + words))

// In elements. An Index wraps harmlessly for a place past the end.
Index LocateOuter(int slot, Index index) {
  Index offset = 0;
  UNROLL for (int axis = kOuterRank - 1; axis > 0; --axis) {
    offset += Peel(a.outer[axis], index) * Index(a.strides[slot].outer[axis]);
  }
  return offset + index * Index(a.strides[slot].outer[0]);
}

Index LocateInner(int slot, Index index) {
  Index offset = 0;
  UNROLL for (int axis = kInnerRank - 1; axis > 0; --axis) {
    offset += Peel(a.inner[axis], index) * Index(a.strides[slot].inner[axis]);
  }
  return offset + index * Index(a.strides[slot].inner[0]);
}

// One element. Those past the end are computed too, from zeros, but must have no effect.
struct Site {
  Index outer;
  Index inner;
  bool exists;
};

Site SiteAt(Index outer, Index inner) {
  return Site(outer, inner, outer < Index(a.outer_size) && inner < Index(a.inner_size));
}

i64 Locate(int slot, Site site) {
  return Offset(LocateOuter(slot, site.outer) + LocateInner(slot, site.inner));
}

// What a thread works on at once, so that several loads are in flight.
struct Tile {
  Site sites[kLanes];
};

// The team's elements lie end to end from `first`.
Tile TileAlong(Index outer, Index first) {
  Tile tile;
  UNROLL for (int i = 0; i < kLanes; ++i) {
    tile.sites[i] = SiteAt(outer, first + i * team_width + Place().x);
  }
  return tile;
}

// Reports an index that is out of range. The offender with the greatest bits wins, so the report
// repeats from run to run.
i64 Check(int slot, i64 index, i64 side, bool counts) {
  const u64 position = u64(index + (index < 0 ? side : 0L));
  const bool valid = position < u64(side);
  if (counts && !valid) atomicMax(Shared8(a.words[slot]).bits, u64(index));
  return valid ? i64(position) : 0L;
}

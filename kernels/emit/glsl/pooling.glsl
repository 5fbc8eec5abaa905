// Skeleton::kPooling, as reduce.glsl sees it. A row is an element of the output. Its columns are
// the positions that its window covers or, for the images, the windows that cover it.

// As ir::PoolingForm.
const int kMax = 0, kArgMax = 1, kMean = 2, kRoute = 3, kSpread = 4;

// The most columns that lie side by side along x.
ARGUMENTS OfPooling { AFTER(kWindowsWords) Divisor breadth; };

struct Patch {
  Index plane;
  // The element's own, in its plane.
  Index position;
  Index first[2];
  Index end[2];
};

Patch PatchOf(Index row) {
  Patch own;
  Index at[2];
  UNROLL for (int i = 1; i >= 0; --i) {
    const Slide slide = slides[i];
    at[i] = Peel(kForm >= kRoute ? slide.image : slide.places, row);
    if (kForm >= kRoute) {
      Index end = at[i] + Index(slide.padding + slide.stride.value);
      own.first[i] = end - min(end, Index(slide.taps.value));
      Peel(slide.stride, own.first[i]);
      Peel(slide.stride, end);
      own.end[i] = min(end, Index(slide.places.value));
    } else {
      const Index start = at[i] * Index(slide.stride.value);
      own.first[i] = start - min(start, Index(slide.padding));
      own.end[i] = min(start + Index(slide.taps.value - slide.padding), Index(slide.image.value));
    }
  }
  own.plane = row;
  own.position = at[0] * Index(slides[1].image.value) + at[1];
  return own;
}

Term TermAt(Site site) {
  const Patch own = PatchOf(site.outer);
  const Index x = own.first[1] + Peel(breadth, site.inner);
  const Index y = own.first[0] + site.inner;
  Term term = Term(0);
  if (kForm <= kArgMax) Least(term);
  if (!site.exists || y >= own.end[0] || x >= own.end[1]) return term;
  if (kForm == kRoute && As_uint64(Read8(AddressIn(kOperands - 1, 8, 0, own.plane, y, x))) != own.position) {
    return term;
  }
  term = ToTerm(AsElement(ReadElement(AddressIn(0, kOperandBytes, 0, own.plane, y, x))));
  // Before the sum, which could otherwise overflow.
  const bool shares = kForm == kMean || kForm == kSpread;
  return shares ? Divide(term, Term(slides[0].taps.value * slides[1].taps.value)) : term;
}

Term[kLanes] Compute(Tile tile) { return Term[](TermAt(tile.sites[0])); }

Output Finish(Site site, Reduced reduced) {
#if kLocates
  const Patch own = PatchOf(site.outer);
  Index row = Index(reduced);
  const Index x = own.first[1] + Peel(breadth, row);
  return i64((own.first[0] + row) * slides[1].image.value + x);
#else
  return FromTerm(reduced);
#endif
}

// One thread looks at the head of a range. If the answer is not there, `helpers` threads take the
// other chunks in turn, until one has found it before their next.
//
// A range has three searches: its own, and for two strings, that for the end of each.

const int kSearches = 3;
const i64 kHead = 16 * kChunk;

// The least position found so far, or the search's reach.
Shared8 Progress(i64 index, int search) { return Shared8(scratch + 8 * u64(kSearches * index + search)); }

struct Search {
  u64 left;
  u64 right;
  i64 reach;
  bool stops_at_zero;
};

// Of a range that has passed its check.
Search SearchOf(Range range, int search) {
  const u64 left = words[0] + u64(range.offsets[0]);
  const u64 right = words[1] + u64(range.offsets[1]);
  const i64vec2 rest = i64vec2(sizes[0] - range.offsets[0], sizes[1] - range.offsets[1]);
  if (form == kCompare) return Search(left, right, range.count, false);
  if (form == kStringLength || search == 1) return Search(left, left, rest.x, true);
  return search == 2 ? Search(right, right, rest.y, true) : Search(left, right, min(rest.x, rest.y), true);
}

int SearchCount() { return form == kStringCompare ? kSearches : 1; }

// The first position of the chunk at `at` where the search stops; otherwise its reach.
i64 Seek(Search search, i64 at) {
  const int size = InChunk(search.reach - at);
  const uvec4 left = Fetch(search.left + u64(at), 0, size);
  uvec4 stops = search.right == search.left ? uvec4(0) : left ^ Fetch(search.right + u64(at), 0, size);
  // The lowest bit that this sets in a word is in its first zero byte.
  if (search.stops_at_zero) stops |= left - 0x01010101U & ~left & 0x80808080U;
  stops &= Before(size);
  // -1, for a word with none, is the greatest.
  const uvec4 bits = uvec4(findLSB(stops)) | uvec4(0, 32, 64, 96);
  const u32 first = min(min(bits.x, bits.y), min(bits.z, bits.w));
  return first < 8 * kChunk ? at + first / 8 : search.reach;
}

void bytes_search_heads() {
  const i64 index = i64(ThreadIndex());
  if (index >= ranges) return;
  const Range range = RangeAt(index);
  const bool valid = CheckRange(range) == 0;
  ROLLED for (int which = 0; which < SearchCount(); ++which) {
    const Search search = SearchOf(range, which);
    i64 found = valid ? search.reach : 0L;
    // Any zero shows that a string ends.
    if (which > 0 && found > 0 && Read1(search.left + u64(found - 1)).x == 0) found = 0;
    ROLLED for (i64 at = 0; at < min(found, kHead); at += kChunk) found = Seek(search, at);
    Progress(index, which).bits = u64(found);
  }
}

void bytes_search_rests() {
  const i64 index = i64(ThreadIndex() / u64(helpers));
  if (index >= ranges) return;
  const i64 first = kHead + kChunk * (i64(ThreadIndex()) - index * helpers);
  ROLLED for (int which = 0; which < SearchCount(); ++which) {
    if (u64(first) >= Progress(index, which).bits) continue;
    const Search search = SearchOf(RangeAt(index), which);
    ROLLED for (i64 at = first; u64(at) < Progress(index, which).bits; at += kChunk * helpers) {
      const i64 found = Seek(search, at);
      if (found < search.reach) atomicMin(Progress(index, which).bits, u64(found));
    }
  }
}

void bytes_search_results() {
  const i64 index = i64(ThreadIndex());
  if (index >= ranges) return;
  const Range range = RangeAt(index);
  const u64 report = CheckRange(range);
  Fail(report);
  ROLLED for (int which = 0; which < SearchCount() && report == 0; ++which) {
    const bool measures = which > 0 || form == kStringLength;
    if (measures && Progress(index, which).bits == u64(SearchOf(range, which).reach)) {
      Fail(Report(kUnterminated, u32(which == 2), which == 2 ? range.offsets[1] : range.offsets[0], 0L));
    }
  }

  const u64 found = Progress(index, 0).bits;
  if (form == kStringLength) {
    Write8(results + 8 * u64(index), Bits(found));
    return;
  }
  const Search search = SearchOf(range, 0);
  const bool differs = report == 0 && found < u64(search.reach);
  Write4(results + 4 * u64(index), differs ? Read1(search.left + found) - Read1(search.right + found) : uvec2(0));
}

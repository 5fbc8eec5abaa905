// A warp looks at the head of a range. If a buffer is longer than a head, `helpers` warps go on
// with each search that is still open. They claim their pieces in order, so none reads far beyond
// the answer, and a last pass gives the results.

// Comparing strings takes two more searches, for their terminators.
constexpr int kMostSearches = 3;
DEVICE int SearchesOf(const bytes::Job& job) {
  return job.form() == bytes::Form::kStringCompare ? kMostSearches : 1;
}

// The position of a chunk's first byte with a bit set, or kChunk.
DEVICE int FirstMarked(Chunk marks) {
  if (marks.low != 0) return (__ffsll(marks.low) - 1) / 8;
  return marks.high != 0 ? 8 + (__ffsll(marks.high) - 1) / 8 : kChunk;
}

// One side of a range.
struct Stretch {
  DEVICE Stretch(const Ranges& a, const bytes::Range& range, bool second)
      : buffer(a.buffer(second ? 1 : 0)),
        size(second ? a.job.sizes[1] : a.job.sizes[0]),
        offset(second ? range.offsets[1] : range.offsets[0]) {}

  DEVICE Straddle At(Int at) const { return Fetch(buffer, size, offset + at); }
  DEVICE int Byte(Int at) const { return buffer[offset + at]; }
  // It is sure to hold a terminator.
  DEVICE bool EndsInZero() const { return offset < size && buffer[size - 1] == 0; }

  const u8* buffer;
  Int size;
  Int offset;
};

class Search {
 public:
  DEVICE Search(const Ranges& a, const bytes::Range& range, int number)
      : own_(a, range, number == 2),
        other_(a, range, true),
        compares_(number == 0 && a.job.sides() == 2),
        tops_(a.job.takes_strings() ? kOnes << 7 : 0),
        count_(a.job.Reach(range)) {
    if (number > 0) count_ = own_.EndsInZero() ? 0 : own_.size - own_.offset;
  }

  DEVICE Int count() const { return count_; }

  // With the whole warp: the first byte that stops it, or count().
  DEVICE Int Through(Int begin, Int end) const {
    end = Lesser(end, count_);
    ROLLED for (Int step = begin; step < end; step += kWarp * kChunk) {
      const Int at = step + threadIdx.x * kChunk;
      const int own = at < end ? FirstMarked(Stops(at)) : kChunk;
      const u32 lanes = __ballot_sync(kWholeWarp, own < kChunk);
      if (lanes == 0) continue;
      const int lane = __ffs(lanes) - 1;
      return Lesser(step + lane * kChunk + Shuffle(own, lane), count_);
    }
    return count_;
  }

 private:
  // 1 in each byte.
  static constexpr u64 kOnes = 0x0101010101010101;

  // The borrow from a zero may mark later bytes too, but no earlier one.
  DEVICE Chunk Stops(Int at) const {
    const Straddle own = own_.At(at);
    const Chunk y = (compares_ ? other_.At(at) : own).Join();
    const Chunk x = own.Join();
    const auto mark = [&](u64 x, u64 y) { return (x ^ y) | ((x - kOnes) & ~x & tops_); };
    return {mark(x.low, y.low), mark(x.high, y.high)};
  }

  Stretch own_;
  Stretch other_;
  bool compares_;
  // The top bit of each byte, if a zero stops it.
  u64 tops_;
  Int count_;
};

struct Progress {
  u64 found;
  // The first byte that no warp has claimed.
  u64 next;
  // As the first pass left it.
  u64 open;
};

DEVICE Progress* ProgressOf(const Ranges& a, Int index) {
  return reinterpret_cast<Progress*>(a.scratch) + index * SearchesOf(a.job);
}

DEVICE void StoreResult(const Ranges& a, Int index, Int result) {
  if (a.job.compares()) {
    reinterpret_cast<i32*>(a.output)[index] = i32(result);
  } else {
    reinterpret_cast<i64*>(a.output)[index] = result;
  }
}

DEVICE void Conclude(const Ranges& a, Int index, const Int (&found)[kMostSearches]) {
  const bytes::Range range = a[index];
  if (const bytes::Fault fault = bytes::Check(a.job, range)) {
    a.Fail(fault.Report());
    return StoreResult(a, index, 0);
  }
  const Stretch sides[] = {{a, range, false}, {a, range, true}};
  UNROLL for (int side = 0; side < 2; ++side) {
    if (!a.job.takes_strings() || side >= a.job.sides()) continue;
    const Int rest = sides[side].size - sides[side].offset;
    if ((a.job.compares() ? found[1 + side] : found[0]) < rest) continue;
    a.Fail(bytes::Fault{bytes::Flaw::kUnterminated, side, {range.offsets[side], 0}}.Report());
  }
  if (!a.job.compares()) return StoreResult(a, index, found[0]);
  const bool differ = found[0] < a.job.Reach(range);
  StoreResult(a, index, differ ? sides[0].Byte(found[0]) - sides[1].Byte(found[0]) : 0);
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_search_heads(const Ranges a) {
  for (Int index = TeamIndex(); index < a.job.ranges; index += TeamCount()) {
    const bytes::Range range = a[index];
    const bool fits = !bytes::Check(a.job, range);
    Int found[kMostSearches] = {};
    UNROLL for (int number = 0; number < kMostSearches; ++number) {
      if (number >= SearchesOf(a.job)) continue;
      bool open = false;
      if (fits) {
        const Search search(a, range, number);
        found[number] = search.Through(0, kHeadBytes);
        open = found[number] > kHeadBytes;
      }
      if (a.helpers > 0 && threadIdx.x == 0) {
        ProgressOf(a, index)[number] = {u64(found[number]), kHeadBytes, open};
      }
    }
    if (a.helpers == 0 && threadIdx.x == 0) Conclude(a, index, found);
  }
}

// A warp's pieces grow, so that a long search takes few atomics and a short one wastes little.
DEVICE void Pursue(const Search& search, Progress& progress) {
  for (Int piece = 1 << 10;; piece = Lesser<Int>(2 * piece, 16 << 10)) {
    const Int begin = Shuffle(threadIdx.x == 0 ? atomicAdd(&progress.next, u64(piece)) : 0, 0);
    if (begin >= search.count()) return;
    const Int found = search.Through(begin, begin + piece);
    if (found == search.count()) continue;
    if (threadIdx.x == 0) {
      atomicMin(&progress.found, u64(found));
      atomicMax(&progress.next, u64(search.count()));
    }
    return;
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_search_rests(const Ranges a) {
  const int each = SearchesOf(a.job);
  const Int searches = a.job.ranges * each;
  Progress* const all = ProgressOf(a, 0);
  for (Int first = TeamIndex(); first < searches * a.helpers; first += kWarp * TeamCount()) {
    const Int task = first + threadIdx.x * TeamCount();
    const bool open = task < searches * a.helpers && all[task / a.helpers].open != 0;
    for (u32 rest = __ballot_sync(kWholeWarp, open); rest != 0; rest &= rest - 1) {
      const Int search = Shuffle(task, __ffs(rest) - 1) / a.helpers;
      Pursue(Search(a, a[search / each], search % each), all[search]);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_search_results(const Ranges a) {
  for (Int i = TeamIndex() * kWarp + threadIdx.x; i < a.job.ranges; i += TeamCount() * kWarp) {
    Int found[kMostSearches] = {};
    UNROLL for (int number = 0; number < kMostSearches; ++number) {
      if (number < SearchesOf(a.job)) found[number] = ProgressOf(a, i)[number].found;
    }
    Conclude(a, i, found);
  }
}

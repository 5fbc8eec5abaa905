// A warp owns a stripe of the output. It brings in the old bytes, unless they are there, and
// writes the ranges' parts in order. With many ranges a first pass surveys them, in `helpers`
// warps. A move onto its own source is a bytes::Shift, with so many savers.

DEVICE bool IsInPlace(const Ranges& a) { return a.output == a.buffer(0); }

// What lies inside `count` bytes of a chunk whose address is aligned.
DEVICE void Store(u8* to, Int count, Int at, Chunk chunk) {
  if (at >= 0 && at + kChunk <= count) {
    *reinterpret_cast<Chunk*>(to + at) = chunk;
    return;
  }
  ROLLED for (int i = at < 0 ? -at : 0; i < kChunk && at + i < count; ++i) {
    to[at + i] = chunk.At<u8>(i);
  }
}

// These two take the whole warp.
DEVICE void Fill(u8* to, u8 value, Int count) {
  const Int lead = u64(to) % kChunk;
  ROLLED for (Int at = Int(threadIdx.x) * kChunk - lead; at < count; at += kWarp * kChunk) {
    Store(to, count, at, Chunk::Repeat(value));
  }
  __syncwarp();
}

// It walks toward the source, and a step loads all before it stores any, so the two may overlap.
DEVICE void Move(u8* to, const u8* from, Int count) {
  constexpr int kLoads = 2;
  constexpr Int kLine = kWarp * kChunk;
  const Int lead = u64(to) % kChunk;
  const Int steps = count > 0 ? (lead + count - 1) / (kLoads * kLine) + 1 : 0;
  ROLLED for (Int i = 0; i < steps; ++i) {
    const Int step = u64(from) < u64(to) ? steps - 1 - i : i;
    const Int at = step * kLoads * kLine + threadIdx.x * kChunk - lead;
    Straddle loads[kLoads];
    UNROLL for (int j = 0; j < kLoads; ++j) loads[j] = Fetch(from, count, at + j * kLine);
    __syncwarp();
    UNROLL for (int j = 0; j < kLoads; ++j) Store(to, count, at + j * kLine, loads[j].Join());
    __syncwarp();
  }
}

DEVICE bytes::Survey MergeWarp(bytes::Survey survey) {
  ROLLED for (int distance = kWarp / 2; distance > 0; distance /= 2) {
    survey.Merge(ShuffleXor(survey, distance));
  }
  return survey;
}

extern "C" __global__ void __launch_bounds__(kThreads) bytes_survey(const Ranges a) {
  auto survey = bytes::Survey::Start();
  for (Int i = TeamIndex() * kWarp + threadIdx.x; i < a.job.ranges; i += TeamCount() * kWarp) {
    const bool last = i + 1 == a.job.ranges;
    survey.Absorb(a.job, a[i], last ? a.job.sizes[0] : a.Read<Int>(bytes::kFirstOffset, i + 1));
  }
  survey = MergeWarp(survey);
  if (threadIdx.x == 0) reinterpret_cast<bytes::Survey*>(a.scratch)[TeamIndex()] = survey;
}

DEVICE bytes::Survey SurveyOf(const Ranges& a) {
  auto survey = bytes::Survey::Start();
  if (a.job.ranges == 1) {
    survey.Absorb(a.job, a[0], a.job.sizes[0]);
    return survey;
  }
  for (Int i = threadIdx.x; i < a.helpers; i += kWarp) {
    survey.Merge(reinterpret_cast<const bytes::Survey*>(a.scratch)[i]);
  }
  return MergeWarp(survey);
}

// The one range of a move, once it has passed its check.
struct Passage {
  DEVICE Passage(const Ranges& a, const bytes::Range& range)
      : to(a.output + range.offsets[0]),
        distance(range.offsets[1] - range.offsets[0]),
        count(range.count),
        savers(a.helpers),
        saved(reinterpret_cast<u8*>(a.scratch)) {}

  DEVICE bool overlaps() const { return -count < distance && distance < count; }
  DEVICE bytes::Shift shift() const { return {count, distance, savers, kWidestStrip}; }

  DEVICE void Save(Int task) const {
    const bytes::Piece last = shift().Saved(task);
    if (last.count > 0) Move(saved + task * kWidestStrip, to + distance + last.first, last.count);
  }

  DEVICE void Run() const {
    const bytes::Shift tasks = shift();
    for (Int task = TeamIndex(); task < tasks.tasks(); task += TeamCount()) {
      tasks.ForEachPiece(task, [&](bytes::Piece piece) {
        Move(to + piece.first, to + distance + piece.first, piece.count);
      });
      const bytes::Piece last = tasks.Saved(task);
      if (last.count > 0) Move(to + last.first, saved + task * kWidestStrip, last.count);
    }
  }

  u8* to;
  Int distance;
  Int count;
  Int savers;
  u8* saved;
};

extern "C" __global__ void __launch_bounds__(kThreads) bytes_save(const Ranges a) {
  if (!IsInPlace(a) || bytes::Check(a.job, a[0])) return;
  const Passage passage(a, a[0]);
  if (passage.overlaps() && passage.distance != 0) passage.Save(TeamIndex());
}

// What lies from `begin` to `end` of the range with this index.
DEVICE void WritePart(const Ranges& a, Int index, Int begin, Int end) {
  const bytes::Range range = a[index];
  const Int first = begin > range.offsets[0] ? begin : range.offsets[0];
  const Int count = Lesser(range.offsets[0] + range.count, end) - first;
  u8* const to = a.output + first;
  if (a.job.form() == bytes::Form::kFill) return Fill(to, a.Read<u8>(bytes::kSecond, index), count);
  const u8* const source = a.job.form() == bytes::Form::kMove ? a.buffer(0) : a.buffer(1);
  Move(to, source + (range.offsets[1] + first - range.offsets[0]), count);
}

// Copies a stripe from the first buffer, but for what is sure to be overwritten.
DEVICE void KeepOld(const Ranges& a, const bytes::Survey& survey, Int begin, Int end) {
  const bool skips = survey.is_gapless();
  ROLLED for (int side = 0; side < (skips ? 2 : 1); ++side) {
    const Int first = side == 1 && survey.end > begin ? survey.end : begin;
    const Int last = side == 0 && skips ? Lesser(survey.begin, end) : end;
    Move(a.output + first, a.buffer(0) + first, last - first);
  }
}

// Of ranges that are in order.
DEVICE Int FirstToEndAfter(const Ranges& a, Int position) {
  Int low = 0;
  for (Int high = a.job.ranges; low < high;) {
    const Int middle = (low + high) / 2;
    const bytes::Range range = a[middle];
    if (range.offsets[0] + range.count > position) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

DEVICE void WriteStripe(const Ranges& a, const bytes::Survey& survey, Int begin, Int end) {
  const bool in_order = survey.shuffled == 0;
  for (Int next = in_order ? FirstToEndAfter(a, begin) : 0; next < a.job.ranges; next += kWarp) {
    const bool exists = next + threadIdx.x < a.job.ranges;
    const bytes::Range range = exists ? a[next + threadIdx.x] : bytes::Range{};
    const Int first = range.offsets[0];
    const bool meets = range.count > 0 && first < end && first + range.count > begin;
    for (u32 rest = __ballot_sync(kWholeWarp, meets); rest != 0; rest &= rest - 1) {
      WritePart(a, next + __ffs(rest) - 1, begin, end);
    }
    if (in_order && __any_sync(kWholeWarp, first >= end)) break;
  }
}

// With room for a fourth block it would spill.
extern "C" __global__ void __launch_bounds__(kThreads, 3) bytes_write(const Ranges a) {
  bytes::Survey survey = SurveyOf(a);
  if (const bytes::Word report = survey.Verdict(a.job)) {
    if (TeamIndex() == 0 && threadIdx.x == 0) a.Fail(report);
    survey = bytes::Survey::Start();
  }
  const bool in_place = IsInPlace(a);
  if (in_place && survey.total == 0) return;
  if (in_place && a.job.form() == bytes::Form::kMove) {
    const Passage passage(a, a[0]);
    if (passage.distance == 0) return;
    if (passage.overlaps()) return passage.Run();
  }

  constexpr Int kGrain = kWarp * kChunk;
  const Int first = in_place ? survey.begin : 0;
  const Int last = in_place ? survey.end : a.job.sizes[0];
  const Int stripe = ((last - first - 1) / TeamCount() / kGrain + 1) * kGrain;
  const Int begin = first + TeamIndex() * stripe;
  const Int end = Lesser(begin + stripe, last);
  if (begin >= end) return;
  if (!in_place) KeepOld(a, survey, begin, end);
  if (survey.total > 0) WriteStripe(a, survey, begin, end);
}

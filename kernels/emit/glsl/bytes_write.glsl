// There are `helpers` threads, each of which owns some chunks of the output. It lays the ranges'
// parts over the old bytes, in order, and stores the chunk once.
//
// Many ranges first claim their bytes, in a tree with 16 branches at each node. A range marks the
// few nodes that cover it with its number, and a byte belongs to the greatest above it.

// What a writer learns of its ranges before it starts.
struct Survey {
  u64 report;
  u64 total;
  // All that is written lies between these.
  i64 begin;
  i64 end;
};

bool InPlace() { return results == words[0]; }
// Of many ranges, in the scratch memory: the report, the total, the end, and what follows the
// beginning. The tree comes next, leaves first.
Shared8 Finding(u32 index) { return Shared8(scratch + 8 * index); }
Shared4 Node(i64 index) { return Shared4(scratch + 32 + 4 * u64(index)); }

// In this pass the helpers are the chunks of the scratch memory.
void bytes_clear() {
  if (ThreadIndex() < u64(helpers)) Write16(scratch + kChunk * ThreadIndex(), uvec4(0));
}

void bytes_claim() {
  const i64 index = i64(ThreadIndex());
  if (index >= ranges) return;
  const Range range = RangeAt(index);
  const u64 report = CheckRange(range);
  if (report != 0) atomicMax(Finding(0).bits, report);
  if (report != 0 || range.count == 0) return;
  i64 begin = range.offsets[0];
  i64 end = begin + range.count;
  atomicAdd(Finding(1).bits, u64(range.count));
  atomicMax(Finding(2).bits, u64(end));
  atomicMax(Finding(3).bits, u64(sizes[0] - begin));

  i64 level = 0;
  ROLLED for (i64 nodes = sizes[0]; begin < end; nodes = nodes + 15 >> 4) {
    ROLLED while (begin < end && ((begin | end) & 15) != 0) {
      atomicMax(Node(level + ((begin & 15) != 0 ? begin++ : --end)).bits, u32(index) + 1);
    }
    level += nodes;
    begin >>= 4;
    end >>= 4;
  }
}

Survey SurveyRanges() {
  Survey survey = Survey(0UL, 0UL, sizes[0], 0L);
  if (ranges > kFewRanges) {
    survey = Survey(Finding(0).bits, Finding(1).bits, sizes[0] - i64(Finding(3).bits),
                    i64(Finding(2).bits));
  }
  ROLLED for (i64 index = 0; index < ranges && ranges <= kFewRanges; ++index) {
    const Range range = RangeAt(index);
    survey.report = max(survey.report, CheckRange(range));
    if (range.count == 0) continue;
    survey.total += u64(range.count);
    survey.begin = min(survey.begin, range.offsets[0]);
    survey.end = max(survey.end, range.offsets[0] + range.count);
  }
  if (survey.report == 0 && survey.total > u64(16 * sizes[0] + (1 << 24))) {
    survey.report = Report(kExcess, 0, i64(min(survey.total, u64(kGreatestNumber))), 0L);
  }
  return survey.report == 0 ? survey : Survey(survey.report, 0UL, 0L, 0L);
}

// A move onto its own source reads a copy of it, from the scratch memory.
bool IsSaved(Range range) {
  return form == kMove && InPlace() && abs(range.offsets[0] - range.offsets[1]) < range.count;
}

void bytes_save() {
  const Range range = RangeAt(0L);
  if (ThreadIndex() >= u64(helpers) || CheckRange(range) != 0 || !IsSaved(range)) return;
  ROLLED for (i64 at = kChunk * i64(ThreadIndex()); at < range.count; at += kChunk * helpers) {
    const u64 source = words[0] + u64(range.offsets[1] + at);
    Write16(scratch + u64(at), Fetch(source, 0, InChunk(range.count - at)));
  }
}

// Lays what a range has for the chunk at `at` over its bytes from `begin` to `end`, and notes
// those as `written`.
void Overlay(inout uvec4 chunk, inout uvec4 written, i64 at, i64 index, int begin, int end) {
  const Range range = RangeAt(index);
  const i64 into = at - range.offsets[0];
  begin = max(begin, InChunk(-into));
  end = min(end, InChunk(range.count - into));
  if (begin >= end) return;
  uvec4 part;
  if (form == kFill) {
    const i64 stride = strides[kSecond];
    const uvec2 value = stride < 0 ? Bits(words[kSecond]) : Read1(words[kSecond] + u64(index * stride));
    part = uvec4(As_uint8(value) * 0x01010101);
  } else {
    const u64 source = words[form == kMove ? 0 : 1] + u64(range.offsets[1]);
    part = Fetch((IsSaved(range) ? scratch : source) + u64(into), begin, end);
  }
  const uvec4 mask = Before(end) & ~Before(begin);
  chunk = chunk & ~mask | part & mask;
  written |= mask;
}

// The greatest mark on the nodes above a chunk's bytes.
u32 MarkAbove(i64 at) {
  u32 mark = 0;
  i64 level = 0;
  ROLLED for (i64 nodes = sizes[0]; nodes > 1;) {
    level += nodes;
    nodes = nodes + 15 >> 4;
    at >>= 4;
    mark = max(mark, Node(level + at).bits);
  }
  return mark;
}

void WriteChunk(i64 at, bool has_ranges) {
  const int size = InChunk(sizes[0] - at);
  const bool many = ranges > kFewRanges;
  const u32 above = has_ranges && many ? MarkAbove(at) : 0;
  uvec4 chunk = uvec4(0);
  uvec4 written = ~Before(size);
  // A turn takes one of few ranges, or one byte.
  ROLLED for (int turn = 0; has_ranges && turn < (many ? size : int(ranges)); ++turn) {
    const u32 mark = many ? max(above, Node(at + turn).bits) : u32(turn) + 1;
    if (mark > 0) Overlay(chunk, written, at, i64(mark) - 1, many ? turn : 0, many ? turn + 1 : kChunk);
  }
  if (written != uvec4(~0U)) chunk |= Fetch(words[0] + u64(at), 0, size) & ~written;

  const u64 address = results + u64(at);
  if (size == kChunk && address % kChunk == 0) {
    Write16(address, chunk);
  } else {
    ROLLED for (int i = 0; i < size; ++i) Write1(address + u32(i), BytesAt(chunk, i));
  }
}

void bytes_write() {
  if (ThreadIndex() >= u64(helpers)) return;
  const Survey survey = SurveyRanges();
  if (ThreadIndex() == 0) Fail(survey.report);
  const i64 first = InPlace() ? survey.begin & ~i64(kChunk - 1) : 0L;
  const i64 last = InPlace() ? survey.end : sizes[0];
  ROLLED for (i64 at = first + kChunk * i64(ThreadIndex()); at < last; at += kChunk * helpers) {
    WriteChunk(at, at + kChunk > survey.begin && at < survey.end);
  }
}

// A range has `helpers` teams, whose threads take its chunks in turn. If they are several, a second
// pass merges their states.

void Conclude(u64 index, State state) {
  WriteResult(results + index * kResultBytes, Bits(Result(state)));
}

void bytes_reduce() {
  const u64 task = TeamIndex();
  const i64 index = i64(task / u64(helpers));
  const Range range = RangeAt(min(index, ranges - 1));
  const u64 report = CheckRange(range);
  const i64 size = report == 0 && index < ranges ? range.count * kTermBytes : 0L;
  State state;
  Start(state);
  ROLLED for (i64 at = kChunk * ((i64(task) - index * helpers) * team_width + Place().x); at < size;
              at += kChunk * helpers * team_width) {
    const int end = InChunk(size - at);
    const uvec4 chunk = Fetch(words[0] + u64(range.offsets[0] + at), 0, end);
    UNROLL for (int i = 0; i < kChunk; i += kTermBytes) {
      if (i < end) Absorb(state, ToTerm(AsElement(BytesAt(chunk, i))), 0);
    }
  }
  state = MergeTeam(state, kAlong);
  if (Place().x != 0 || index >= ranges) return;
  Fail(report);
  if (helpers == 1) {
    Conclude(task, state);
  } else {
    Write16(scratch + 16 * task, Pack(state));
  }
}

void bytes_reduce_states() {
  const i64 index = i64(TeamIndex());
  State state;
  Start(state);
  ROLLED for (i64 i = Place().x; i < helpers && index < ranges; i += team_width) {
    state = MergePacked(state, Read16(scratch + 16 * u64(index * helpers + i)));
  }
  state = MergeTeam(state, kAlong);
  if (Place().x == 0 && index < ranges) Conclude(u64(index), state);
}

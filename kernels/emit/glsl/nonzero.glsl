// Skeleton::kNonzero. One pass counts each piece of the mask. In the second, a block starts from
// the counts before its own, and a thread takes a run of 32 booleans at each step.

ARGUMENTS OfNonzero {
  AFTER(0) u64 columns;
  u64 piece_length;
  u64 found;
};

const u32 kRun = 32;

u32 RunAt(u64 first) {
  u32 bits = 0;
  ROLLED for (u32 i = 0; i < kRun && first + i < columns; ++i) {
    bits |= u32(Read1(a.words[1] + first + i).x != 0) << i;
  }
  return bits;
}

void nonzero_count() {
  const u64 begin = BlockIndex() * piece_length;
  State count;
  Start(count);
  ROLLED for (u64 at = begin + gl_LocalInvocationIndex; at < begin + piece_length; at += kThreads) {
    count.total += u32(Read1(a.words[1] + at).x != 0);
  }
  count = MergeTeam(count, kAlong);
  if (Place().x == 0) WriteIndex(a.scratch + BlockIndex() * kIndexBytes, Bits(count.total));
}

void nonzero_store() {
  State before;
  Start(before);
  ROLLED for (u64 piece = Place().x; piece < BlockIndex(); piece += kThreads) {
    before.total += AsIndex(ReadIndex(a.scratch + piece * kIndexBytes));
  }
  before = MergeTeam(before, kAlong);
  const u64 end = min((BlockIndex() + 1) * piece_length, columns);
  ROLLED for (u64 first = BlockIndex() * piece_length; first < end; first += kThreads * kRun) {
    const u64 own = first + Place().x * kRun;
    u32 bits = RunAt(own);
    u64 next = ScanTeam(StateOf(u64(bitCount(bits)), before), before, kAlong).total;
    ROLLED for (; bits != 0 && next < found; bits &= bits - 1) {
      StoreAt(next++, i64(own) + findLSB(bits));
    }
  }
}

// How threads combine a State. They go through shared memory, since a subgroup may have any size.

// One serves every kind of state.
#ifndef HAS_EXCHANGE
#define HAS_EXCHANGE
shared uvec4 exchange[kThreads];
#endif

State MergePacked(State state, uvec4 bits) {
  State other;
  Unpack(bits, other);
  return Merge(state, other);
}

// The threads that lie on one line along this axis of the block get the merge of their states, with
// the same bits. The whole block takes part.
State MergeTeam(State state, int axis) {
  const u32 thread = gl_LocalInvocationIndex;
  const u32 pitch = axis == kAlong ? 1 : team_width;
  exchange[thread] = Pack(state);
  barrier();
  ROLLED for (u32 reach = BlockShape()[axis] / 2; reach > 0; reach /= 2) {
    if (Place()[axis] < reach) {
      state = MergePacked(state, exchange[thread + reach * pitch]);
      exchange[thread] = Pack(state);
    }
    barrier();
  }
  Unpack(exchange[thread - Place()[axis] * pitch], state);
  barrier();
  return state;
}

// Likewise, each gets `carry` merged with the states before its own. `carry` then takes in them
// all.
State ScanTeam(State state, inout State carry, int axis) {
  const u32 thread = gl_LocalInvocationIndex;
  const u32 pitch = axis == kAlong ? 1 : team_width;
  const u32 place = Place()[axis];
  exchange[thread] = Pack(state);
  barrier();
  ROLLED for (u32 reach = 1; reach < BlockShape()[axis]; reach *= 2) {
    if (place >= reach) state = MergePacked(state, exchange[thread - reach * pitch]);
    barrier();
    exchange[thread] = Pack(state);
    barrier();
  }
  const State before = place > 0 ? MergePacked(carry, exchange[thread - pitch]) : carry;
  carry = MergePacked(carry, exchange[thread + (BlockShape()[axis] - 1 - place) * pitch]);
  barrier();
  return before;
}

// The State of a search for the least or the kGreatest of Terms, and if it kLocates, for the first
// such. It starts at position 0, which is right if no element beats the starting value.

struct State {
  Term best;
  Index where;
};

void Start(out State state) {
  if (kGreatest) {
    Least(state.best);
  } else {
    Greatest(state.best);
  }
  state.where = 0;
}

bool Beats(State x, State y) {
  return !IsNan(y.best) && (kGreatest ? LessEqual(x.best, y.best) : LessEqual(y.best, x.best)) == 0;
}

State Merge(State x, State y) {
  return (kLocates != 0 && y.where < x.where ? !Beats(x, y) : Beats(y, x)) ? y : x;
}

// In rising position.
void Absorb(inout State state, Term x, Index position) {
  const State other = State(x, kLocates != 0 ? position : 0);
  if (Beats(other, state)) state = other;
}

#if kLocates
i64 Result(State state) { return i64(state.where); }
#else
Term Result(State state) { return state.best; }
#endif

uvec4 Pack(State state) { return uvec4(Bits(state.best), Bits(state.where)); }

void Unpack(uvec4 bits, out State state) {
  Unpack(bits.xy, state.best);
  Unpack(bits.zw, state.where);
}

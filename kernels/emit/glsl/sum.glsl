// The State of a sum or a product of Terms, in a Total that wraps or is wider. A total that can be
// no wider is kCompensated: it carries the rounding error of each addition (Knuth's TwoSum).

struct State {
  Total total;
  Total error;
};

void Start(out State state) { state = State(Total(kMultiplies ? 1 : 0), Total(0)); }
State StateOf(Term x, State like) { return State(ToTotal(x), Total(0)); }

State Merge(State x, State y) {
  if (kMultiplies) return State(Multiply(x.total, y.total), Total(0));
  const Total sum = Add(x.total, y.total);
  if (!kCompensated) return State(sum, Total(0));
  const Total part = Subtract(sum, x.total);
  const Total lost = Add(Subtract(x.total, Subtract(sum, part)), Subtract(y.total, part));
  return State(sum, Add(Add(x.error, y.error), lost));
}

void Absorb(inout State state, Term x, Index position) { state = Merge(state, StateOf(x, state)); }

// An infinite sum leaves NaN as its error, and adding a zero could change the sign of another.
Term Result(State state) {
  const bool corrects = kCompensated && Size(state.error) != 0 && state.error - state.error == 0;
  const Total total = corrects ? Add(state.total, state.error) : state.total;
  return FromTotal(total);
}

// Any but a compensated float64 is all in the first half.
uvec4 Pack(State state) {
  const uvec4 bits = uvec4(Bits(state.total), Bits(state.error));
  return kCompensated ? bits.xzyw : bits;
}

void Unpack(uvec4 bits, out State state) {
  Unpack(kCompensated ? bits.xz : bits.xy, state.total);
  Unpack(kCompensated ? bits.yw : uvec2(0), state.error);
}

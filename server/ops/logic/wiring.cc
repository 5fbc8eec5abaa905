// The standard wirings. Only the order of a layer's gates is random.
#include "kernels/ir/gates.h"
#include "server/ops/elementwise/real_math.h"
#include "server/ops/logic/family.h"
#include "server/ops/random.h"

namespace tensord::ops {
namespace {

// float64 then takes the square root of a pair's number exactly enough.
constexpr int64_t kMaxInputs = 1 << 24;

// The int64 numbers below `count` in a column, in the order that random_permutation gives.
Value ShuffledColumn(const Call& call, int64_t count) {
  return Reshape(RandomPermutation(call, count), {count, 1});
}

Value WiresFrom(Value a, Value b) {
  return Cast(Concat(Values{a, Broadcast(b, a.shape())}, 1), DType::kInt32);
}

Values WindowWires(Call& call) {
  const Value gate = ShuffledColumn(call, ir::kWindowCells - 1);
  const Value centre = Like(gate, ir::kWindowCentre);
  return {WiresFrom(Select(Less(gate, centre), gate, gate + Like(gate, int64_t{1})), centre)};
}

Values GateWires(Call& call) {
  const int64_t inputs = call.Int("inputs");
  const int64_t gates = call.Int("gates");
  if (inputs < 2 || inputs > kMaxInputs) {
    Reject(ErrorKind::kValue, "inputs must be from 2 to {}, but got {}", kMaxInputs, inputs);
  }
  const int64_t pairs = inputs * (inputs - 1) / 2;
  if (gates < (inputs + 1) / 2 || gates > pairs) {
    Reject(ErrorKind::kValue, "a layer on {} inputs needs from {} to {} gates, but got {}", inputs,
           (inputs + 1) / 2, pairs, gates);
  }
  const Value pair = ShuffledColumn(call, gates);
  const auto number = [&](int64_t value) { return Like(pair, value); };
  const auto half = [&](Value x) { return Map(ScalarOp::kShiftRight, {x, number(1)}); };

  // Counted from the end, the pairs with one gap come in runs of 1, 2, 3 and so on.
  const Value from_end = number(pairs - 1) - pair;
  const Value root = Sqrt(Cast(from_end, DType::kFloat64) * 8.0 + 1.0);
  const Value run = half(Cast(root, DType::kInt64) - number(1));
  const Value place = run - (from_end - half(run * (run + number(1))));
  const Value gap = number(inputs - 1) - run;
  // Neighbours that start at an even input come before those that start at an odd one.
  const Value odd = place - number(inputs / 2);
  const Value neighbour = Select(Less(odd, number(0)), place + place, odd + odd + number(1));
  const Value a = Select(Equal(gap, number(1)), neighbour, place);
  return {WiresFrom(a, a + gap)};
}

constexpr Op kOps[] = {
    {"window_wires(seed: int = none)",
     "The int32 wires of a perception's first layer: eight gates in random order, each on one "
     "neighbour and the centre.",
     ShapeRule::kAsk, WindowWires},
    {"gate_wires(inputs: int, gates: int, seed: int = none)",
     "The int32 wires of a layer, in random order. They are the first so many of the pairs (0,1), "
     "(2,3), ...; then (1,2), (3,4), ...; then every (i,i+2), every (i,i+3), and so on.",
     ShapeRule::kAsk, GateWires},
};

}  // namespace

std::span<const Op> WiringOps() { return kOps; }

}  // namespace tensord::ops

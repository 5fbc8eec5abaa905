// Builds a circuit and simplifies it on the way, in linear time. Constants fold, a gate that passes
// an input on or inverts it is absorbed by its readers, equal gates merge, and dead ones drop out.
#pragma once

#include <cstdint>
#include <span>
#include <tuple>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/ir/circuit.h"

namespace tensord::ir {

class CircuitBuilder {
 public:
  // A signal or its inverse.
  struct Bit {
    int32_t signal = kNoSignal;
    bool inverted = false;
  };

  // It is always 0.
  static constexpr int32_t kNoSignal = -1;

  explicit CircuitBuilder(int64_t channels)
      : inputs_(static_cast<int32_t>(kWindowCells * channels)) {}

  static Bit Constant(bool value) { return {kNoSignal, value}; }
  static Bit Input(int64_t signal) { return {static_cast<int32_t>(signal)}; }
  Bit Add(int function, Bit a, Bit b);

  // It has no more gates than were added, unless an output is an inverse or a constant of the
  // caller's own making.
  Circuit Finish(std::span<const Bit> outputs) const;

 private:
  int32_t inputs_;
  // Each depends on both its inputs, has the lesser as `a`, and answers two zeros with 0.
  std::vector<Gate> gates_;
  absl::flat_hash_map<std::tuple<int, int32_t, int32_t>, int32_t> signals_;
};

Circuit Simplify(const Circuit& circuit);

}  // namespace tensord::ir

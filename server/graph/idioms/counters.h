// The counters and tests of a loop, worked out on the host for any iteration. Iterations are
// numbered from the one that is about to run.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "absl/numeric/int128.h"
#include "server/graph/idioms/idiom.h"

namespace tensord::graph {

class Counters {
 public:
  // Holds a number of any integer dtype, and the difference of two.
  using Integer = absl::int128;

  // first + step * iteration, where the step is the one nearest 0 that wraps to the same values.
  struct Line {
    Integer first;
    Integer step;
  };

  // A number of iterations without end. One that is merely greater is given as a little less.
  static constexpr int64_t kForever = std::numeric_limits<int64_t>::max();

  // `probed` are the bytes of what the idiom's probe gave, after `done` iterations.
  Counters(const Subgraph& loop, std::span<const uint64_t> probed, int64_t done);

  // For so many iterations every counter keeps to its polynomial, and every index is in range.
  // Nothing below holds beyond that.
  int64_t reach() const { return reach_; }
  // For at least so many, a test stays as it is in the first.
  int64_t SteadyFor(NodeId test) const { return steady_[test]; }
  // Of a counter whose degree is at most 1.
  Line LineOf(NodeId id) const;
  // By node, for those that are followed. The variables are also right for iteration reach().
  std::vector<Integer> At(int64_t iteration) const;

 private:
  ir::DType DTypeOf(NodeId id) const { return loop_.graph[id].type.dtype; }
  // Fills in all but what is fixed, and the variables.
  void Evaluate(std::vector<Integer>& values, int64_t iteration) const;
  int64_t ReachOf(NodeId counter) const;
  int64_t Steadiness(NodeId test) const;
  int64_t Unwrapped(NodeId id) const;
  int64_t KeepsOrder(NodeId left, NodeId right, int gap) const;
  int64_t KeepsEquality(NodeId left, NodeId right) const;

  const Subgraph& loop_;
  const Idiom& idiom_;
  const int64_t done_;
  // The values in the first iterations: one more than the highest degree.
  std::vector<std::vector<Integer>> samples_;
  std::vector<int64_t> steady_;
  int64_t reach_ = kForever;
};

// The number of this dtype, or the boolean, that has the same low bits.
Counters::Integer Wrap(Counters::Integer number, ir::DType dtype);

}  // namespace tensord::graph

#include "server/graph/idioms/leap.h"

#include <algorithm>

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

// A search widens until it finds the end, so its cost follows the loop's length, not the array's.
constexpr int64_t kFirstWindow = 1 << 14;
constexpr int64_t kWindowGrowth = 8;
// Vectors are no longer than this, or than the loop's arrays.
constexpr int64_t kLongestFreeVector = 1 << 22;

bool Overlap(const Counters::Line& a, const Counters::Line& b, int64_t length) {
  const auto ends = [&](const Counters::Line& line) {
    return std::minmax({line.first, line.first + line.step * (length - 1)});
  };
  return ends(a).first <= ends(b).second && ends(b).first <= ends(a).second;
}

}  // namespace

Leap::Leap(const Subgraph& loop, std::span<const uint64_t> probed, int64_t done)
    : loop_(loop), idiom_(*loop.idiom), counters_(loop, probed, done), length_(counters_.reach()) {
  const NodeId condition = idiom_.condition;
  if (condition == kNoNode) {
    length_ = std::min(length_, loop.loop->count - done);
  } else if (idiom_.IsKnown(condition)) {
    LimitToCondition();
  }
  LimitToMemory();
  for (const Idiom::Variable& variable : idiom_.variables) {
    if (variable.change == Idiom::Change::kStore) LimitToIndependent(variable);
  }
  if (length_ < kShortestLeap) return;

  if (condition == kNoNode) {
    ends_loop_ = done + length_ == loop.loop->count;
  } else if (idiom_.IsKnown(condition)) {
    ends_loop_ = counters_.At(length_ - 1)[condition] == 0;
  } else {
    window_ = std::min(length_, kFirstWindow);
  }
}

// The iteration in which the condition fails still runs.
int64_t Leap::WithLast(int64_t passed) const { return idiom_.last_differs ? passed : passed + 1; }

void Leap::LimitToCondition() {
  const bool goes_on = counters_.At(0)[idiom_.condition] != 0;
  const int64_t steady = goes_on ? counters_.SteadyFor(idiom_.condition) : 0;
  if (steady != Counters::kForever) length_ = std::min(length_, WithLast(steady));
  if (length_ == Counters::kForever) length_ = 0;
}

void Leap::LimitToMemory() {
  const bool has_vectors = std::ranges::any_of(idiom_.variables, [&](const Idiom::Variable& one) {
    return !idiom_.IsKnown(one.next) && idiom_.terms[one.next].role != Idiom::Role::kFixed;
  });
  if (!has_vectors) return;
  int64_t longest = kLongestFreeVector;
  for (const Subgraph::Parameter& parameter : loop_.parameters) {
    longest = std::max(longest, loop_.graph[parameter.node].type.size());
  }
  length_ = std::min(length_, longest);
}

// No load may see a store of the same leap. But where the store only copies that load, what it sees
// is what it loaded before.
void Leap::LimitToIndependent(const Idiom::Variable& array) {
  const auto& store = idiom_.terms[array.next].inputs;
  const Counters::Line stored = counters_.LineOf(store[2]);
  if (stored.step == 0) length_ = 0;
  for (const Idiom::Load& load : idiom_.loads) {
    if (length_ < kShortestLeap) return;
    if (load.array != array.node && load.array != array.next) continue;
    const Counters::Line loaded = PositionsOf(counters_, load);
    if (loaded.step != stored.step) {
      while (length_ > 0 && Overlap(loaded, stored, length_)) length_ /= 2;
      continue;
    }
    const Counters::Integer gap = stored.first - loaded.first;
    if (gap % stored.step != 0) continue;
    const auto lag = static_cast<int64_t>(gap / stored.step);
    if (lag > 0 && load.node == store[1]) {
      periods_[load.node] = lag;
    } else if (lag > 0 || (lag == 0 && load.array == array.next)) {
      length_ = std::min(length_, lag);
    }
  }
}

std::shared_ptr<const Subgraph> Leap::Search() const {
  Stretch stretch(loop_, counters_, periods_, window_);
  const Value holds = stretch.Vector(idiom_.condition);
  // This is several times faster, but gives 0 if it holds throughout. Past the first window, 0 can
  // mean nothing else.
  if (window_ > kFirstWindow) {
    return stretch.draft().Finish({Reduce(ir::ReduceOp::kArgMin, holds, {0})});
  }
  const Value iterations = Iota(holds.graph(), {window_});
  const Value ends = Select(holds, Like(iterations, window_), iterations);
  return stretch.draft().Finish({Reduce(ir::ReduceOp::kMin, ends, {0})});
}

void Leap::Found(int64_t passed) {
  if (window_ > kFirstWindow && passed == 0) passed = window_;
  if (passed < window_) {
    length_ = WithLast(passed);
    ends_loop_ = length_ > passed;
  }
  window_ = window_ < length_ ? std::min(length_, window_ * kWindowGrowth) : 0;
}

std::shared_ptr<const Subgraph> Leap::Build() const {
  Stretch stretch(loop_, counters_, periods_, length_);
  Graph& graph = stretch.draft().graph();
  Values values;
  for (const Subgraph::Parameter& parameter : loop_.parameters) {
    values.push_back(stretch.Initial(parameter.node));
  }
  // The stores come last, when nothing else can fail, so that they may write in place.
  for (const bool stores : {false, true}) {
    for (const Idiom::Variable& variable : idiom_.variables) {
      if ((variable.change == Idiom::Change::kStore) != stores) continue;
      const int32_t slot = loop_.graph[variable.node].slot;
      const Value last = stretch.IsCondition(variable)
                             ? Constant(graph, !ends_loop_, ir::DType::kBool)
                             : stretch.Final(variable);
      // Or the planner would store it at the very end.
      values[slot] = last.node().primitive == Primitive::kConstant ? Copy(last) : last;
    }
  }
  return stretch.draft().Finish(values);
}

}  // namespace tensord::graph

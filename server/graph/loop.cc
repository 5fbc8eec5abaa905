#include "server/graph/loop.h"

#include <cmath>
#include <limits>
#include <utility>

#include "server/graph/subgraph.h"
#include "server/graph/views.h"

namespace tensord::graph {
namespace {

// The state comes first among both arguments and results, which lets it be restored.
LoopOperands Enter(Body& body, const LoopOperands& outer) {
  LoopOperands inner = {body.graph(), body.Import(outer.state)};
  for (const Value x : body.Import(outer.rows)) inner.rows.push_back(body.RowOf(x));
  inner.constants = body.Import(outer.constants);
  return inner;
}

void Leave(Body& body, const Values& state, const LoopResults& results) {
  for (size_t i = 0; i < state.size(); ++i) body.Feed(state[i], results.state[i]);
  for (const Value scalar : results.reported) body.Report(scalar);
}

LoopResults SweepWhole(const LoopOperands& operands, const Course& course, LoopBody build) {
  Body body(operands.graph);
  const LoopOperands inner = Enter(body, operands);
  const LoopResults one = build(inner);
  Leave(body, inner.state, one);
  for (const Value row : one.rows) body.Stack(row, course.count);
  const Values results =
      body.Repeat({.count = course.count, .reverse = course.reverse, .timeout = course.timeout});
  const auto* rows = results.begin() + inner.state.size();
  return {{results.begin(), rows}, {rows, results.end()}};
}

// A loop over blocks, each a loop over iterations. A gradient keeps the state of the blocks, and of
// the iterations of one block at a time.
LoopResults SweepBlocks(LoopOperands operands, const Course& course, int64_t length,
                        LoopBody build) {
  const int64_t blocks = course.count / length;
  for (Value& x : operands.rows) x = Reshape(x, Splice(x.shape(), 0, 1, {blocks, length}));
  const auto block = [&](const LoopOperands& own) {
    size_t row_count = 0;
    LoopResults results = SweepWhole(own, {length, course.reverse}, [&](const LoopOperands& step) {
      LoopResults one = build(step);
      row_count = one.rows.size();
      one.rows.insert(one.rows.end(), one.reported.begin(), one.reported.end());
      return LoopResults{one.state, one.rows};
    });
    for (const Value scalars : std::span(results.rows).subspan(row_count)) {
      results.reported.push_back(SliceAxis(scalars, 0, course.reverse ? 0 : length - 1, 1));
    }
    results.rows.erase(results.rows.begin() + row_count, results.rows.end());
    return results;
  };
  LoopResults results =
      SweepWhole(operands, {blocks, course.reverse, false, course.timeout}, block);
  for (Value& x : results.rows) x = Reshape(x, Splice(x.shape(), 0, 2, {course.count}));
  return results;
}

LoopOperands WithRows(LoopOperands operands, int64_t start, int64_t count) {
  for (Value& x : operands.rows) x = SliceAxis(x, 0, start, count);
  return operands;
}

}  // namespace

LoopResults Sweep(const LoopOperands& operands, const Course& course, LoopBody build) {
  const auto length = static_cast<int64_t>(std::sqrt(static_cast<double>(course.count)));
  if (!course.recompute || !operands.graph.settings.differentiates || length < 2) {
    return SweepWhole(operands, course, build);
  }
  // The iterations that fill no block run last.
  Course most = course;
  Course rest = course;
  rest.count = course.count % length;
  most.count -= rest.count;
  LoopResults first = SweepBlocks(WithRows(operands, course.reverse ? rest.count : 0, most.count),
                                  most, length, build);
  if (rest.count == 0) return first;
  LoopOperands remaining = WithRows(operands, course.reverse ? 0 : most.count, rest.count);
  remaining.state = first.state;
  LoopResults last = SweepWhole(remaining, rest, build);
  for (size_t i = 0; i < last.rows.size(); ++i) {
    Values parts = {first.rows[i], last.rows[i]};
    if (course.reverse) std::swap(parts[0], parts[1]);
    const Detour detour(parts[0]);
    last.rows[i] = Concat(parts, 0);
  }
  return last;
}

// The condition is one more part of the state, so the body and the next test share a plan.
Values While(const LoopOperands& operands, absl::FunctionRef<Value(const LoopOperands&)> condition,
             LoopBody build, std::optional<std::chrono::duration<double>> timeout) {
  const Value at_first = Reshape(condition(operands), {});
  Body body(operands.graph);
  const LoopOperands inner = Enter(body, operands);
  const Value goes_on = body.Import(at_first);
  const LoopResults one = build(inner);
  Leave(body, inner.state, one);
  body.Feed(goes_on, Reshape(condition({inner.graph, one.state, {}, inner.constants}), {}));
  Values results = body.Repeat({.count = std::numeric_limits<int64_t>::max(),
                                .condition = goes_on.node().slot,
                                .timeout = timeout});
  results.pop_back();
  return results;
}

}  // namespace tensord::graph

// The ops that run programs.
#include <cmath>
#include <optional>
#include <utility>

#include "kernels/ir/key.h"
#include "server/graph/gradient.h"
#include "server/graph/loop.h"
#include "server/graph/subgraph.h"
#include "server/graph/vectorize.h"
#include "server/ops/formula.h"
#include "server/ops/program.h"

namespace tensord::ops {
namespace {

using graph::LoopOperands;
using graph::LoopResults;
using Key = std::optional<Value>;

// Beyond every counter of a draw, so that no key is also a random number.
constexpr uint64_t kKeyCounters = uint64_t{1} << 63;

// A key that has nothing in common with `key`, nor with another branch of it.
Value Branch(Value key, uint64_t branch) {
  const graph::Detour detour(key);
  return Map(ScalarOp::kPhilox, {key, Like(key, kKeyCounters + branch)});
}

Key KeyFor(const Call& call, const Program& program) {
  return program.draws() ? Key(Branch(call.Key(), 0)) : std::nullopt;
}

Values Part(const Values& values, size_t first, size_t end) {
  return {values.begin() + first, values.begin() + end};
}

size_t Count(const Call& call, std::string_view name, size_t most, std::string_view of) {
  const int64_t count = call.Int(name);
  if (count < 0 || std::cmp_greater(count, most)) {
    Reject(ErrorKind::kValue, "{} is {}, but there are {} {}", name, count, most, of);
  }
  return count;
}

// With its key, if it draws, as one more argument.
std::shared_ptr<const graph::Subgraph> Trace(graph::Graph& graph, const Program& program,
                                             const Values& arguments) {
  graph::Body body(graph);
  Values parameters = body.Import(arguments);
  Key key;
  if (program.draws()) {
    key = Branch(parameters.back(), 0);
    parameters.pop_back();
  }
  return body.Finish(program.Apply(body.graph(), parameters, key));
}

// The same for any number of entries along the program's batch axis.
std::shared_ptr<const graph::Subgraph> TraceEntries(graph::Graph& graph, const Program& program,
                                                    const Values& arguments) {
  const int64_t entries = program.CountEntries(arguments);
  if (entries == 1) return Trace(graph, program, arguments);
  const int axis = static_cast<int>(program.text().batching->axis);
  const size_t stacked = program.text().batching->parameters;

  graph::Body body(graph);
  Values parameters = body.Import(arguments);
  Values one_entry = parameters;
  for (size_t i = 0; i < stacked; ++i) {
    const ir::TensorType& type = *program.text().parameters[i].type;
    const graph::Detour detour(parameters[i]);
    one_entry[i] = Constant(body.graph(), false, type.dtype, type.shape);
    parameters[i] = Reshape(MoveAxis(parameters[i], axis, 0), Splice(type.shape, 0, 0, {entries}));
  }
  const auto single = Trace(body.graph(), program, one_entry);
  Values results = entries > 0 ? Vectorize(*single, parameters, stacked) : Values();
  for (Value& result : results) {
    result = MoveAxis(Reshape(result, Splice(result.shape(), axis + 1, 1, {})), 0, axis);
  }
  for (size_t i = results.size(); i < single->results.size(); ++i) {
    const ir::TensorType& type = single->graph[single->results[i]].type;
    results.push_back(Constant(body.graph(), false, type.dtype, WithSide(type.shape, axis, 0)));
  }
  return body.Finish(results);
}

std::shared_ptr<const graph::Subgraph> Recall(TraceCache& traces, graph::Graph& graph,
                                              const Program& program, const Values& arguments) {
  ir::KeyWriter writer;
  // Sessions with other settings may share a published program.
  writer.Add(program.identity(), graph.target.device, graph.settings.tf32,
             graph.settings.automatic);
  for (const Value argument : arguments) {
    writer.Add(argument.dtype());
    writer.AddList(argument.shape());
  }
  std::string key = std::move(writer).Finish();
  std::shared_ptr<const graph::Subgraph> subgraph = traces.Find(key);
  if (subgraph == nullptr) {
    subgraph = (program.text().batching ? TraceEntries : Trace)(graph, program, arguments);
    traces.Insert(std::move(key), subgraph, subgraph->bytes);
  }
  return subgraph;
}

Values CallProgram(Call& call) {
  graph::Graph& graph = call.graph();
  const Program& program = call.Callee("program");
  Values arguments = call.Inputs("arguments");
  const bool keeps_apart = call.Bool("recompute") && graph.settings.differentiates;
  if (call.traces() == nullptr && !keeps_apart) {
    return program.Apply(graph, arguments, KeyFor(call, program));
  }
  if (program.draws()) arguments.push_back(call.Key());
  return graph::Invoke(graph,
                       keeps_apart ? Trace(graph, program, arguments)
                                   : Recall(*call.traces(), graph, program, arguments),
                       arguments);
}

// A program as a loop's body. Where anything draws, the key is the last part of the state.
class Iteration {
 public:
  explicit Iteration(const Call& call, const Program* condition = nullptr)
      : call_(call),
        body_(call.Callee("body")),
        condition_(condition),
        draws_(body_.draws() || (condition != nullptr && condition->draws())),
        given_(body_.result_count() - Count(call, "reported", body_.result_count(), "results")) {}

  // How many of the body's results are state or rows.
  size_t given() const { return given_; }

  LoopOperands Start(const Values& operands, size_t carried, size_t scanned) const {
    LoopOperands start = {call_.graph(), Part(operands, 0, carried),
                          Part(operands, carried, carried + scanned),
                          Part(operands, carried + scanned, operands.size())};
    if (draws_) start.state.push_back(Branch(call_.Key(), 0));
    return start;
  }

  LoopResults operator()(const LoopOperands& own) const {
    const Values results = Run(body_, own, 1);
    const size_t carried = own.state.size() - (draws_ ? 1 : 0);
    LoopResults next = {Part(results, 0, carried), Part(results, carried, given_),
                        Part(results, given_, results.size())};
    for (size_t i = 0; i < carried; ++i) CheckState(i, own.state[i], next.state[i]);
    for (const Value scalar : next.reported) {
      if (scalar.type().size() != 1 || ir::IsComplex(scalar.dtype())) {
        Reject(ErrorKind::kValue, "{} reports {}, which is not one real number", body_.title(),
               ToString(scalar.type()));
      }
    }
    if (draws_) next.state.push_back(Branch(own.state.back(), 0));
    return next;
  }

  Value Test(const LoopOperands& own) const {
    const Values results = Run(*condition_, own, 2);
    if (results.size() != 1 || results[0].dtype() != DType::kBool ||
        results[0].type().size() != 1) {
      Reject(ErrorKind::kType, "the condition must give one boolean, but {} gives {}",
             condition_->title(),
             results.size() == 1 ? ToString(results[0].type())
                                 : fmt::format("{} results", results.size()));
    }
    return Transfer(results[0]);
  }

  Values End(LoopResults results) const {
    if (draws_) results.state.pop_back();
    results.state.insert(results.state.end(), results.rows.begin(), results.rows.end());
    return results.state;
  }

 private:
  Values Run(const Program& program, const LoopOperands& own, uint64_t branch) const {
    Values arguments = Part(own.state, 0, own.state.size() - (draws_ ? 1 : 0));
    arguments.insert(arguments.end(), own.rows.begin(), own.rows.end());
    arguments.insert(arguments.end(), own.constants.begin(), own.constants.end());
    return program.Apply(own.graph, arguments,
                         draws_ ? Key(Branch(own.state.back(), branch)) : std::nullopt);
  }

  void CheckState(size_t position, Value before, Value after) const {
    if (before.type() == after.type() && before.node().device == after.node().device) return;
    const auto describe = [](Value x) {
      return fmt::format("{} on {}", ToString(x.type()),
                         x.graph().settings.devices[x.node().device].name);
    };
    Reject(before.dtype() == after.dtype() ? ErrorKind::kValue : ErrorKind::kType,
           "{} turns {} from {} into {}, but a loop's state must stay as it is", body_.title(),
           body_.ParameterTitle(position), describe(before), describe(after));
  }

  const Call& call_;
  const Program& body_;
  const Program* const condition_;
  const bool draws_;
  const size_t given_;
};

std::optional<std::chrono::duration<double>> Timeout(const Call& call) {
  if (!call.Has("timeout")) return std::nullopt;
  const double seconds = call.Float("timeout");
  if (!(seconds > 0)) Reject(ErrorKind::kValue, "timeout must be above 0, but got {}", seconds);
  return std::chrono::duration<double>(seconds);
}

graph::Course CourseOf(const Call& call, int64_t count) {
  if (count < 0) Reject(ErrorKind::kValue, "count must not be negative, but got {}", count);
  return {.count = count, .recompute = call.Bool("recompute"), .timeout = Timeout(call)};
}

// For a body that gives nothing but the state.
LoopOperands StartWithState(const Call& call, const Iteration& iteration) {
  const Values operands = call.Inputs("operands");
  if (iteration.given() > operands.size()) {
    Reject(ErrorKind::kType,
           "the body gives {} values as the state, but there are only {} operands",
           iteration.given(), operands.size());
  }
  return iteration.Start(operands, iteration.given(), 0);
}

Values CountedLoop(Call& call) {
  const Iteration iteration(call);
  return iteration.End(
      Sweep(StartWithState(call, iteration), CourseOf(call, call.Int("count")), iteration));
}

Values WhileLoop(Call& call) {
  const Iteration iteration(call, &call.Callee("condition"));
  const auto test = [&](const LoopOperands& own) { return iteration.Test(own); };
  return iteration.End({While(StartWithState(call, iteration), test, iteration, Timeout(call))});
}

int64_t ScanLength(const Call& call, const LoopOperands& operands) {
  std::optional<int64_t> count;
  if (call.Has("count")) count = call.Int("count");
  for (size_t i = 0; i < operands.rows.size(); ++i) {
    const Value x = operands.rows[i];
    if (x.rank() == 0 || x.shape()[0] != count.value_or(x.shape()[0])) {
      Reject(ErrorKind::kValue, "scanned operand {} is {}, but needs {} rows", i,
             ToString(x.type()), count ? fmt::to_string(*count) : "an axis of");
    }
    count = x.shape()[0];
  }
  if (!count) Reject(ErrorKind::kValue, "needs a count, or something to scan");
  return *count;
}

Values ScanRows(Call& call) {
  const Iteration iteration(call);
  const Values operands = call.Inputs("operands");
  Count(call, "carried", iteration.given(), "results of the body");
  const size_t carried = Count(call, "carried", operands.size(), "operands");
  const size_t scanned = Count(call, "scanned", operands.size() - carried, "further operands");
  const LoopOperands start = iteration.Start(operands, carried, scanned);
  graph::Course course = CourseOf(call, ScanLength(call, start));
  course.reverse = call.Bool("reverse");
  return iteration.End(Sweep(start, course, iteration));
}

Values ValueAndGrad(Call& call) {
  const Program& program = call.Callee("program");
  Values arguments = call.Inputs("arguments");
  program.CheckArguments(arguments);
  const Values variables = Part(arguments, 0, Count(call, "count", arguments.size(), "arguments"));
  for (size_t i = 0; i < variables.size(); ++i) {
    if (IsInexact(variables[i].dtype())) continue;
    Reject(ErrorKind::kType, "{} of {} is {}, but only floating and complex ones have a gradient",
           program.ParameterTitle(i), program.title(), ToString(variables[i].type()));
  }
  return ValueAndGradients(call.graph(), variables, [&](const Values& distinct) {
    std::ranges::copy(distinct, arguments.begin());
    Values results = program.Apply(call.graph(), arguments, KeyFor(call, program));
    if (results.empty() || results[0].type().size() != 1 || !IsFloating(results[0].dtype())) {
      Reject(ErrorKind::kType, "a gradient is of one floating number, but {} gives {} first",
             program.title(), results.empty() ? "nothing" : ToString(results[0].type()));
    }
    return results;
  });
}

constexpr Op kOps[] = {
    {"call(*arguments: own = none, program: program, recompute: bool = false, seed: int = none)",
     "The results of a program. With recompute, a gradient keeps only the arguments, and runs the "
     "program again.",
     ShapeRule::kAsk, CallProgram, kVariadic},
    {"loop(*operands: own = none, body: program, count: int, reported: int = 0, "
     "recompute: bool = false, timeout: float = none, seed: int = none)",
     "The state after count iterations. The body takes all operands. It gives the next values of "
     "the first so many, which are the state, and then the reported scalars, which go to progress "
     "messages. A gradient keeps the state of each iteration, or with recompute about 2 * "
     "sqrt(count) of them. The timeout is in seconds.",
     ShapeRule::kAsk, CountedLoop, kVariadic},
    {"while_loop(*operands: own = none, condition: program, body: program, reported: int = 0, "
     "timeout: float = none, seed: int = none)",
     "As loop, for as long as the condition, which takes all operands too, gives true. It has no "
     "gradient.",
     ShapeRule::kAsk, WhileLoop, kVariadic},
    {"scan(*operands: own = none, body: program, carried: int, scanned: int = 0, count: int = "
     "none, "
     "reverse: bool = false, reported: int = 0, recompute: bool = false, timeout: float = none, "
     "seed: int = none)",
     "As loop, with the first carried operands as the state. Of the next scanned ones, the body "
     "gets one row in each iteration. What it gives after the state is stacked, as further "
     "results.",
     ShapeRule::kAsk, ScanRows, kVariadic},
    {"value_and_grad(*arguments: own, program: program, count: int = 1, seed: int = none)",
     "The results of a program, whose first is one floating number, and then the gradient of that "
     "for each of the first count arguments.",
     ShapeRule::kAsk, ValueAndGrad, kVariadic},
    {"stop_gradient(x: any)", "x, which a gradient takes for a constant.", ShapeRule::kBroadcast,
     [](Call& call) { return Values{StopGradient(call.Input("x"))}; }},
};

}  // namespace

std::span<const Op> ProgramOps() { return kOps; }

}  // namespace tensord::ops

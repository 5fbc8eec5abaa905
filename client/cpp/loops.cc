// Loop, WhileLoop and Scan.
#include "client/cpp/reject.h"
#include "client/cpp/trace.h"
#include "tensord/program.h"

namespace tensord {
namespace client {
namespace {

// The trace of a loop's body, whose first parameters and results are the state.
class Body {
 public:
  Body(std::string_view what, Place place, TreeRef state)
      : trace(what, place), state_(state), before_(state.Flatten("state")) {
    for (const Leaf& leaf : before_.leaves) operands_.emplace_back(trace.Substitute(leaf));
  }

  size_t carried() const { return before_.leaves.size(); }

  // The next parameter is a slice of the leaf's tensor.
  void Slice(const Leaf& leaf) {
    const Shape& shape = leaf.tensor->shape();
    operands_.emplace_back(
        trace.Substitute(leaf, {leaf.tensor->dtype(), {shape.begin() + 1, shape.end()}}));
  }

  void Run(const std::function<void()>& step) {
    trace.Run(step);
    const Outline after = state_.Flatten("state");
    trace.RequireSameOutline(before_, after);
    for (size_t i = 0; i < carried(); ++i) {
      const Leaf& leaf = after.leaves[i];
      const Tensor& first = *operands_[i].tensor();
      trace.RequireSameType(leaf.path, first, *leaf.tensor);
      if (leaf.tensor->device() != first.device()) {
        trace.Run([&] { *leaf.tensor = Call("to_device", {*leaf.tensor}, {}, first.device())[0]; });
      }
      trace.AddResult(*leaf.tensor);
    }
    trace.Vacate(after.leaves);
  }

  // Leaves the last state in its tree, and returns the body's other results, `count` of each.
  std::vector<Tensor> Record(std::string_view op, Attributes attributes,
                             std::optional<std::chrono::milliseconds> timeout, bool draws = false,
                             int64_t count = 0) {
    Traced traced = trace.Finish();
    if (traced.results.empty()) Reject(ErrorKind::kValue, "{}: gives no tensor", trace.name());
    attributes.emplace("body", traced.program);
    attributes.emplace("reported", traced.reported.size());
    if (timeout) attributes.emplace("timeout", std::chrono::duration<double>(*timeout).count());
    operands_.insert(operands_.end(), traced.captured.begin(), traced.captured.end());
    for (PlacedType& output : std::span(traced.results).subspan(carried())) {
      output.type.shape.insert(output.type.shape.begin(), count);
    }
    // Loops inside this one send no progress.
    traced.effects = {.draws = draws || traced.effects.draws, .loops = {traced.reported}};
    const std::vector<Tensor> results = traced.Record({op, operands_, attributes}, traced.results);
    auto result = results.begin();
    for (const Leaf& leaf : state_.Flatten().leaves) *leaf.tensor = *result++;
    return {result, results.end()};
  }

  Trace trace;

 private:
  const TreeRef state_;
  const Outline before_;
  std::vector<Operand> operands_;
};

void RequireCount(const Trace& trace, int64_t count) {
  if (count < 0) Reject(ErrorKind::kValue, "{}: cannot run {} times", trace.name(), count);
}

int64_t ScanLength(const Trace& trace, const Outline& inputs, std::optional<int64_t> length) {
  std::string source = "the option length";
  for (const Leaf& leaf : inputs.leaves) {
    const TensorType& type = leaf.tensor->type();
    if (type.shape.empty()) {
      Reject(ErrorKind::kValue, "{}: {} is {}, which has no axis to scan", trace.name(), leaf.path,
             ToString(type));
    }
    if (length && *length != type.shape[0]) {
      Reject(ErrorKind::kValue, "{}: {} is {}, but {} gives {} iterations", trace.name(), leaf.path,
             ToString(type), source, *length);
    }
    if (!length) source = leaf.path;
    length = type.shape[0];
  }
  if (!length) Reject(ErrorKind::kValue, "{}: needs a tensor to scan, or a length", trace.name());
  RequireCount(trace, *length);
  return *length;
}

}  // namespace

void RecordLoop(int64_t count, const std::function<void()>& body, TreeRef state,
                const LoopOptions& options, Place place) {
  Body loop("Loop", place, state);
  RequireCount(loop.trace, count);
  loop.Run(body);
  loop.Record("loop", {{"count", count}, {"recompute", options.recompute}}, options.timeout);
}

void RecordWhileLoop(const std::function<Tensor()>& condition, const std::function<void()>& body,
                     TreeRef state, const WhileLoopOptions& options, Place place) {
  Trace test("the condition of WhileLoop", place);
  const Outline outline = state.Flatten("state");
  std::vector<Tensor> given;
  given.reserve(outline.leaves.size());
  for (const Leaf& leaf : outline.leaves) given.push_back(test.Substitute(leaf));
  test.Run([&] {
    const Tensor verdict = condition();
    if (verdict.type() != TensorType{DType::kBool}) {
      Reject(verdict.rank() > 0 ? ErrorKind::kValue : ErrorKind::kType,
             "{}: must give bool[], but gives {}", test.name(), ToString(verdict.type()));
    }
    test.AddResult(verdict);
  });
  test.DropReports();
  for (size_t i = 0; i < given.size(); ++i) *outline.leaves[i].tensor = std::move(given[i]);

  // Both programs take what either captures, in one order.
  Body loop("WhileLoop", place, state);
  for (const Tensor& tensor : test.captured()) loop.trace.HandleOf(tensor);
  loop.Run(body);
  for (const Tensor& tensor : loop.trace.captured()) test.HandleOf(tensor);
  const Traced traced = test.Finish();
  loop.Record("while_loop", {{"condition", traced.program}}, options.timeout, traced.effects.draws);
}

void RecordScan(const std::function<TreeRef()>& body, TreeRef state, TreeRef inputs,
                const ScanOptions& options, Place place) {
  Body loop("Scan", place, state);
  const Outline scanned = inputs.Flatten("inputs");
  const int64_t count = ScanLength(loop.trace, scanned, options.length);
  for (const Leaf& leaf : scanned.leaves) loop.Slice(leaf);
  Outline outputs;
  loop.Run([&] { outputs = body().Flatten(); });
  for (const Leaf& leaf : outputs.leaves) loop.trace.AddResult(*leaf.tensor);
  loop.trace.Vacate(outputs.leaves);
  loop.trace.Vacate(scanned.leaves);
  const Attributes attributes = {{"carried", loop.carried()},
                                 {"scanned", scanned.leaves.size()},
                                 {"count", count},
                                 {"reverse", options.reverse},
                                 {"recompute", options.recompute}};
  const std::vector<Tensor> stacked =
      loop.Record("scan", attributes, options.timeout, false, count);
  for (size_t i = 0; i < stacked.size(); ++i) *outputs.leaves[i].tensor = stacked[i];
}

}  // namespace client

void Report(const std::string& name, const Tensor& scalar) {
  if (scalar.rank() > 0 || IsComplex(scalar.dtype())) {
    client::Reject(ErrorKind::kValue, "Report: {:?} must be a real scalar, but is {}", name,
                   ToString(scalar.known_type()));
  }
  if (client::Trace* trace = client::Trace::Current()) trace->Report(name, scalar);
}

}  // namespace tensord

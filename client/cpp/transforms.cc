// Compile, Recompute, Grad and ValueAndGrad.
#include <algorithm>
#include <mutex>
#include <typeindex>

#include "client/cpp/reject.h"
#include "client/cpp/trace.h"
#include "tensord/program.h"

namespace tensord::client {
namespace {

constexpr size_t kMaxSignatures = 256;
// In the order of Transform.
constexpr const char* kTransformNames[] = {"Compile", "Recompute", "ValueAndGrad", "Grad"};

bool TakesGradient(Transform transform) { return transform >= Transform::kValueAndGrad; }

// All of a call's arguments as one tree.
struct Arguments : Outline {
  explicit Arguments(const Application& application) {
    for (const Application::Argument& argument : application.arguments) {
      Outline part = argument.copy.Flatten(fmt::format("argument {}", ends.size()));
      std::ranges::move(part.leaves, std::back_inserter(leaves));
      std::ranges::move(part.settings, std::back_inserter(settings));
      incomplete = incomplete || part.incomplete;
      ends.push_back(leaves.size());
    }
  }

  std::string Signature() const {
    std::string text;
    const auto out = std::back_inserter(text);
    for (const Leaf& leaf : leaves) {
      // A device's address also tells the session.
      fmt::format_to(out, "{:?}{}{}{};", leaf.path, leaf.is_buffer, ToString(leaf.tensor->type()),
                     fmt::ptr(&leaf.tensor->device()));
    }
    for (const auto& [path, value] : settings) fmt::format_to(out, "{:?}{:?}", path, value);
    return text;
  }

  // Where each argument's leaves end.
  std::vector<size_t> ends;
};

// A function's trace, and how a call's tensors map to those of its op. Leaves are known by their
// positions in `Arguments`.
//
// The results of `call` are the written leaves, the function's own and the reported scalars. Those
// of `value_and_grad` are the function's own, the written, the reported and the gradients.
struct Specialization {
  Traced traced;
  // The leaves in the order of the operands.
  std::vector<size_t> operands = {};
  // So many first operands are replaced, or differentiated.
  size_t leading = 0;
  std::vector<size_t> written = {};
  // With blanks for its tensors.
  std::any result = {};
};

std::vector<size_t> Differentiated(const Trace& trace, const Arguments& arguments) {
  std::vector<size_t> positions;
  for (size_t i = 0; i < arguments.ends[0]; ++i) {
    const Leaf& leaf = arguments.leaves[i];
    if (leaf.is_buffer) continue;
    if (!IsFloating(leaf.tensor->dtype()) && !IsComplex(leaf.tensor->dtype())) {
      Reject(ErrorKind::kType, "{}: {} is {}, which has no gradient: cast it, or make it a Buffer",
             trace.name(), leaf.path, ToString(leaf.tensor->type()));
    }
    positions.push_back(i);
  }
  if (positions.empty()) {
    Reject(ErrorKind::kValue, "{}: the first argument has no tensor to differentiate",
           trace.name());
  }
  return positions;
}

void RequireLoss(const Trace& trace, const Outline& result) {
  if (result.leaves.empty() || (!result.leaves[0].path.empty() && result.leaves[0].path != "0")) {
    Reject(ErrorKind::kType, "{}: must give a tensor, or a pair or a tuple that starts with one",
           trace.name());
  }
  const TensorType& type = result.leaves[0].tensor->type();
  if (!type.shape.empty() || !IsFloating(type.dtype)) {
    Reject(type.shape.empty() ? ErrorKind::kType : ErrorKind::kValue,
           "{}: must give a real floating scalar, but gives {}", trace.name(), ToString(type));
  }
}

// Leaves the arguments as it found them.
Specialization Specialize(Transform transform, Place place, const Application& application) {
  Trace trace(kTransformNames[static_cast<int>(transform)], place);
  const Arguments before(application);
  std::vector<size_t> leading;
  if (TakesGradient(transform)) leading = Differentiated(trace, before);
  std::vector<Tensor> given;
  std::vector<Tensor> parameters;
  for (const Leaf& leaf : before.leaves) {
    given.push_back(trace.Substitute(leaf));
    parameters.push_back(*leaf.tensor);
  }

  Specialization special;
  trace.Run([&] { special.result = application.run(); });
  const Arguments after(application);
  const Outline result = application.tree_of(special.result).Flatten();
  trace.RequireSameOutline(before, after);
  const auto now = [&](size_t i) -> const Tensor& { return *after.leaves[i].tensor; };
  for (size_t i = 0; i < given.size(); ++i) {
    if (&Value::Of(now(i)) != &Value::Of(parameters[i])) special.written.push_back(i);
  }

  const auto add_written = [&] {
    for (const size_t i : special.written) trace.AddResult(now(i));
  };
  if (TakesGradient(transform)) {
    RequireLoss(trace, result);
  } else {
    const auto retyped =
        std::stable_partition(special.written.begin(), special.written.end(), [&](size_t i) {
          return now(i).type() == given[i].type() && now(i).device() == given[i].device();
        });
    leading.assign(special.written.begin(), retyped);
    add_written();
  }
  for (const Leaf& leaf : result.leaves) trace.AddResult(*leaf.tensor);
  if (TakesGradient(transform)) add_written();

  special.leading = leading.size();
  special.operands = leading;
  for (size_t i = 0; i < given.size(); ++i) {
    if (!std::ranges::binary_search(leading, i)) special.operands.push_back(i);
  }
  trace.Reorder(special.operands);
  parameters.clear();
  trace.Vacate(result.leaves);
  for (size_t i = 0; i < given.size(); ++i) *after.leaves[i].tensor = std::move(given[i]);
  special.traced = trace.Finish();
  if (special.traced.results.empty() && special.traced.reported.empty()) {
    Reject(ErrorKind::kValue, "{}: gives no tensor, and writes none", trace.name());
  }
  return special;
}

std::vector<Tensor> RecordCall(Transform transform, const Specialization& special,
                               const Arguments& arguments) {
  const Traced& traced = special.traced;
  std::vector<Operand> operands;
  operands.reserve(special.operands.size() + traced.captured.size());
  for (const size_t i : special.operands) operands.emplace_back(*arguments.leaves[i].tensor);
  operands.insert(operands.end(), traced.captured.begin(), traced.captured.end());
  std::vector<PlacedType> results = traced.results;
  results.insert(results.end(), traced.reported_types.begin(), traced.reported_types.end());
  Attributes attributes = {{"program", traced.program}};
  if (transform == Transform::kRecompute) attributes.emplace("recompute", true);
  if (!TakesGradient(transform)) {
    return traced.Record({"call", operands, attributes, {}, special.leading}, std::move(results));
  }
  attributes.emplace("count", special.leading);
  for (const Operand& operand : std::span(operands).first(special.leading)) {
    results.push_back({operand.tensor()->type(), &operand.tensor()->device()});
  }
  return traced.Record({"value_and_grad", operands, attributes}, std::move(results));
}

// The caller's tensors, for the leaves that the function wrote in their copies.
std::vector<Tensor*> WrittenOriginals(const Application& application, const Specialization& special,
                                      const Arguments& arguments) {
  std::map<size_t, Outline> originals;
  std::map<const Tensor*, size_t> writers;
  std::vector<Tensor*> tensors;
  for (const size_t leaf : special.written) {
    const auto end = std::ranges::upper_bound(arguments.ends, leaf);
    const size_t argument = end - arguments.ends.begin();
    const auto [original, is_new] = originals.try_emplace(argument);
    if (is_new) original->second = application.arguments[argument].original.value().Flatten();
    tensors.push_back(original->second.leaves[leaf - (argument > 0 ? end[-1] : 0)].tensor);
    if (const auto [first, is_only] = writers.emplace(tensors.back(), leaf); !is_only) {
      Reject(ErrorKind::kValue, "{}: writes {} and {}, which are one variable in this call",
             special.traced.name, arguments.leaves[first->second].path,
             arguments.leaves[leaf].path);
    }
  }
  return tensors;
}

}  // namespace

struct Traces::State {
  using Key = std::pair<std::type_index, std::string>;

  State(Transform transform, bool reusable, Place place)
      : transform(transform), reusable(reusable), place(place) {}

  std::shared_ptr<const Specialization> Find(const Application& application) {
    const auto specialize = [&] {
      return std::make_shared<Specialization>(Specialize(transform, place, application));
    };
    if (!reusable) return specialize();
    const Arguments arguments(application);
    if (arguments.incomplete) return specialize();
    Key key(application.argument_types, arguments.Signature());
    std::unique_lock lock(mutex);
    if (const auto found = known.find(key); found != known.end()) return found->second;
    lock.unlock();
    auto special = specialize();
    // It reached a global tensor or uploaded one, and next time that may be another.
    if (!special->traced.captured.empty()) return special;
    lock.lock();
    if (known.size() >= kMaxSignatures) known.clear();
    known.emplace(std::move(key), special);
    return special;
  }

  const Transform transform;
  const bool reusable;
  const Place place;
  std::mutex mutex;
  std::map<Key, std::shared_ptr<const Specialization>> known;
};

Traces::Traces(Transform transform, bool reusable, Place place)
    : state_(std::make_shared<State>(transform, reusable, place)) {}

std::any Traces::Apply(const Application& application) const {
  const std::shared_ptr<const Specialization> special = state_->Find(application);
  const Arguments arguments(application);
  const std::vector<Tensor*> written = WrittenOriginals(application, *special, arguments);
  std::vector<Tensor> values = RecordCall(state_->transform, *special, arguments);
  auto next = std::make_move_iterator(values.begin());

  const bool gradient = TakesGradient(state_->transform);
  if (!gradient) {
    for (Tensor* tensor : written) *tensor = *next++;
  }
  std::any result = special->result;
  for (const Leaf& leaf : application.tree_of(result).Flatten().leaves) *leaf.tensor = *next++;
  // Unlike `call`, `value_and_grad` replaces none of its operands.
  if (gradient) {
    for (Tensor* tensor : written) Overwrite(*tensor, *next++);
  }
  for (const std::string& name : special->traced.reported) Report(name, *next++);
  for (size_t i = 0; gradient && i < arguments.ends[0]; ++i) {
    const Leaf& leaf = arguments.leaves[i];
    *leaf.tensor = leaf.is_buffer ? Tensor() : *next++;
  }
  return result;
}

}  // namespace tensord::client

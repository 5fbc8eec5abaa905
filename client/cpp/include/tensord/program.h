// Functions that the daemon keeps and runs: compiled ones, gradients and loops.
//
// Each is traced: it is called with stand-ins for its tensors, and its ops become a program. They
// nest in any way. Arguments, state and results are trees (tree.h). While it is traced, a function
// may not read a tensor's elements, make a shape that depends on data, or assign a result of its
// ops to a variable that outlives it. Each of those throws.
#pragma once

#include <any>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <tuple>
#include <type_traits>
#include <typeinfo>
#include <utility>
#include <vector>

#include "tensord/session.h"
#include "tensord/tensor.h"
#include "tensord/tree.h"

namespace tensord {

struct LoopOptions {
  // For a gradient: keep about every sqrt(n)-th state in place of all, and run the body once more.
  bool recompute = false;
  // The daemon then fails the loop with kDeadlineExceeded, between two iterations.
  std::optional<std::chrono::milliseconds> timeout = {};
};

struct WhileLoopOptions {
  std::optional<std::chrono::milliseconds> timeout = {};
};

struct ScanOptions {
  // Needed only where no tensor is scanned.
  std::optional<int64_t> length = {};
  // From the last slice to the first. Outputs keep the places of their slices.
  bool reverse = false;
  bool recompute = false;
  std::optional<std::chrono::milliseconds> timeout = {};
};

namespace client {

using Place = std::source_location;

// Each runs its functions once, on stand-ins that it puts into the trees, and leaves the loop's
// results there.
void RecordLoop(int64_t count, const std::function<void()>& body, TreeRef state,
                const LoopOptions& options, Place place);
void RecordWhileLoop(const std::function<Tensor()>& condition, const std::function<void()>& body,
                     TreeRef state, const WhileLoopOptions& options, Place place);
void RecordScan(const std::function<TreeRef()>& body, TreeRef state, TreeRef inputs,
                const ScanOptions& options, Place place);

enum class Transform { kCompile, kRecompute, kValueAndGrad, kGrad };

// One call of a transformed function, with its types erased.
struct Application {
  struct Argument {
    // What the function sees. In a gradient, the first is left holding the gradients.
    TreeRef copy;
    // The caller's, if the function may write it.
    std::optional<TreeRef> original;
  };

  const std::type_info& argument_types;
  std::vector<Argument> arguments;
  std::function<std::any()> run;
  TreeRef (*tree_of)(std::any& result);
};

// A function's traces, by signature. Thread-safe; copies share them.
class Traces {
 public:
  Traces(Transform transform, bool reusable, Place place);

  // Records the call, and returns the function's result.
  std::any Apply(const Application& application) const;

 private:
  struct State;
  std::shared_ptr<State> state_;
};

// An argument of the type that a forwarding reference deduced.
template <typename Given>
class Held {
 public:
  using Tree = std::decay_t<Given>;
  static constexpr bool kWritable = std::same_as<Given, Tree&>;

  explicit Held(Given&& given) : original_(RefTo(given)), copy_(std::forward<Given>(given)) {}

  std::conditional_t<kWritable, Tree&, const Tree&> get() { return copy_; }
  Application::Argument erased() { return {copy_, original_}; }
  Tree Take() { return std::move(copy_); }

 private:
  static std::optional<TreeRef> RefTo(std::remove_reference_t<Given>& given) {
    if constexpr (kWritable) return TreeRef(given);
    return std::nullopt;
  }

  std::optional<TreeRef> original_;
  Tree copy_;
};

template <>
class Held<Session&> {
 public:
  explicit Held(Session& session) : session_(session) {}

  Session& get() { return session_; }
  Application::Argument erased() { return {session_, {}}; }

 private:
  Session& session_;
};

// Whether a callable's behaviour follows from its arguments, but for globals.
template <typename F>
inline constexpr bool kCapturesNothing =
    std::is_empty_v<F> || std::is_function_v<std::remove_pointer_t<F>>;

// What `Compile`, `Recompute`, `Grad` and `ValueAndGrad` return. Threads may share one.
template <Transform kTransform, typename F>
class Transformed {
 public:
  Transformed(F function, Place place)
      : function_(std::move(function)), traces_(kTransform, kCapturesNothing<F>, place) {}

  template <typename... Given>
  auto operator()(Given&&... arguments) const {
    if constexpr (kTransform == Transform::kCompile || kTransform == Transform::kRecompute) {
      return Apply(Held<Given>(std::forward<Given>(arguments))...);
    } else {
      return Differentiate(Held<Given>(std::forward<Given>(arguments))...);
    }
  }

 private:
  template <typename... Arguments>
  auto Apply(Arguments&&... held) const {
    using Returned = std::remove_cvref_t<decltype(function_(held.get()...))>;
    using Result = std::conditional_t<std::is_void_v<Returned>, std::tuple<>, Returned>;
    const auto run = [&]() -> std::any {
      if constexpr (std::is_void_v<Returned>) {
        function_(held.get()...);
        return Result();
      } else {
        return function_(held.get()...);
      }
    };
    const auto tree_of = [](std::any& result) { return TreeRef(std::any_cast<Result&>(result)); };
    std::any result = traces_.Apply({typeid(void(Arguments...)), {held.erased()...}, run, tree_of});
    if constexpr (!std::is_void_v<Returned>) return std::any_cast<Result>(std::move(result));
  }

  template <typename First, typename... Rest>
  auto Differentiate(First first, Rest... rest) const {
    auto value = Apply(first, rest...);
    if constexpr (kTransform == Transform::kGrad) {
      static_assert(std::same_as<decltype(value), Tensor>, "ValueAndGrad gives further results");
      return first.Take();
    } else {
      return std::pair(std::move(value), first.Take());
    }
  }

  F function_;
  Traces traces_;
};

template <Transform kTransform, typename F>
inline constexpr bool kCapturesNothing<Transformed<kTransform, F>> = kCapturesNothing<F>;

}  // namespace client

// The function as one op: a call sends its program's handle and its arguments, which are trees or
// the Session. What it assigns to the tensors of a reference parameter reaches the caller's, in
// place; if the call fails, they keep their values, and the stream's next wait throws, once. One
// that it gives another type or device fails with the call.
//
// A function that captures nothing is traced once for each signature: the arguments' structure,
// settings, tensor types and devices. C++ cannot tell whether a capture has changed, so any other
// function is traced at each call, and its program is sent only if it is new.
template <typename F>
auto Compile(F function, client::Place place = client::Place::current()) {
  return client::Transformed<client::Transform::kCompile, F>(std::move(function), place);
}

// As `Compile`, but a gradient keeps only the function's arguments, and runs it again.
template <typename F>
auto Recompute(F function, client::Place place = client::Place::current()) {
  return client::Transformed<client::Transform::kRecompute, F>(std::move(function), place);
}

// As `Compile`, for a function that gives a real scalar. A call gives the gradient with respect to
// the first argument, as a tree like it in which buffers are empty.
template <typename F>
auto Grad(F function, client::Place place = client::Place::current()) {
  return client::Transformed<client::Transform::kGrad, F>(std::move(function), place);
}

// A call gives the pair of the function's result and the gradient. The function may also give a
// pair or a tuple that starts with the scalar.
template <typename F>
auto ValueAndGrad(F function, client::Place place = client::Place::current()) {
  return client::Transformed<client::Transform::kValueAndGrad, F>(std::move(function), place);
}

// `state = body(state)`, `count` times on the daemon. Only the values of its tensors may change.
template <typename State, typename Body>
State Loop(int64_t count, Body&& body, State state, const LoopOptions& options = {},
           client::Place place = client::Place::current()) {
  client::RecordLoop(
      count, [&] { state = body(state); }, state, options, place);
  return state;
}

// The same while `condition(state)` gives a true scalar. It has no gradient.
template <typename State, typename Condition, typename Body>
State WhileLoop(Condition&& condition, Body&& body, State state,
                const WhileLoopOptions& options = {},
                client::Place place = client::Place::current()) {
  client::RecordWhileLoop([&] { return condition(std::as_const(state)); },
                          [&] { state = body(state); }, state, options, place);
  return state;
}

// `std::tie(state, output) = body(state, slice)` for each slice of `inputs` along the first axis of
// its tensors. Gives the last state, and the outputs stacked. `std::tuple()` is the empty tree.
template <typename State, typename Inputs, typename Body>
auto Scan(Body&& body, State state, Inputs inputs, const ScanOptions& options = {},
          client::Place place = client::Place::current()) {
  using Outputs = std::tuple_element_t<1, decltype(body(state, std::as_const(inputs)))>;
  std::optional<Outputs> outputs;
  const auto step = [&] {
    auto [next, output] = body(state, std::as_const(inputs));
    state = std::move(next);
    return TreeRef(outputs.emplace(std::move(output)));
  };
  client::RecordScan(step, state, inputs, options, place);
  return std::pair(std::move(state), std::move(*outputs));
}

// Has the loop that is being traced send this real scalar to `WaitOptions::on_loop`. Outside any
// loop it does nothing.
void Report(const std::string& name, const Tensor& scalar);

}  // namespace tensord

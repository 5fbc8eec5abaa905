#include "server/graph/gradient.h"

#include <utility>

#include "absl/cleanup/cleanup.h"
#include "server/graph/backward.h"
#include "server/graph/views.h"

namespace tensord::graph {

Value WithGradient(Value result, const Values& operands, GradientRule rule,
                   const ir::Dims& parameters) {
  if (!result.graph().settings.differentiates) return result;
  Node node = {.primitive = Primitive::kAlias,
               .type = result.type(),
               .inputs = {Storable(result).id()},
               .dims = parameters,
               .rule = rule};
  for (const Value operand : operands) node.inputs.push_back(operand.id());
  const Detour detour(result);
  return result.graph().Add(std::move(node));
}

Value StopGradient(Value x) { return WithGradient(x, {}, nullptr); }

Value Distinct(Value x) {
  return WithGradient(x, {x}, [](const Pullback& pullback) { return Values{pullback.gradient}; });
}

Values ValueAndGradients(Graph& graph, const Values& arguments,
                         absl::FunctionRef<Values(const Values&)> function) {
  const absl::Cleanup restore = [&, was = std::exchange(graph.settings.differentiates, true)] {
    graph.settings.differentiates = was;
  };
  Values variables;
  for (const Value argument : arguments) variables.push_back(Distinct(argument));
  Values results = function(variables);

  Backward backward(graph, variables);
  const Value value = results[0];
  {
    const Detour detour(value);
    backward.Add(value, Constant(graph, 1.0, value.dtype(), value.shape()));
  }
  backward.Run();
  for (const Value variable : variables) results.push_back(backward.Take(variable));
  return results;
}

}  // namespace tensord::graph

#include "server/names/version.h"

#include "server/graph/error.h"
#include "server/graph/views.h"
#include "server/ops/program.h"

namespace tensord::names {

absl::Status InferSignature(const runtime::Bundle& bundle, Version& version) {
  using graph::ErrorKind;
  const ops::Program& program = *bundle.program;
  return graph::Catch([&] {
    if (program.result_count() == 0) {
      graph::Reject(ErrorKind::kValue, "{} gives no result", program.title());
    }
    const std::vector<ops::Program::Parameter>& parameters = program.text().parameters;
    if (bundle.tensors.size() > parameters.size()) {
      graph::Reject(ErrorKind::kType, "{} has {} parameters, but {} tensors are bound to it",
                    program.title(), parameters.size(), bundle.tensors.size());
    }
    const size_t unbound = parameters.size() - bundle.tensors.size();
    if (const auto& batching = program.text().batching;
        batching && batching->parameters > unbound) {
      graph::Reject(ErrorKind::kValue, "a tensor is bound to {}, which has the batch axis",
                    program.ParameterTitle(unbound));
    }
    for (size_t i = 0; i < unbound; ++i) {
      if (!parameters[i].type) {
        graph::Reject(ErrorKind::kType, "{} of a published program needs a type",
                      program.ParameterTitle(i));
      }
      version.parameters.push_back(*parameters[i].type);
    }

    graph::Graph graph;
    graph::Values arguments;
    const auto add = [&](const ir::TensorType& type) {
      arguments.push_back(graph::Input(graph, 0, type, ir::DenseStrides(type.shape)));
    };
    for (const ir::TensorType& type : version.parameters) add(type);
    for (const runtime::Tensor& tensor : bundle.tensors) add(tensor.type);
    const graph::Value key = graph::Constant(graph, uint64_t{0}, ir::DType::kUInt64);
    for (const graph::Value result : program.Apply(graph, arguments, key)) {
      version.results.push_back(result.type());
    }
  });
}

}  // namespace tensord::names

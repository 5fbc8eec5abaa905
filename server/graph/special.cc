#include "server/graph/special.h"

#include <utility>

#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

Value AddSpecial(Primitive primitive, const SpecialKernel& kernel, const Values& operands) {
  Node node = {.primitive = primitive,
               .tf32 = MayUseTf32(operands[0]),
               .slot = kernel.form,
               .type = kernel.type,
               .dims = {static_cast<int64_t>(kernel.skeleton), kernel.work},
               .complaint = kernel.complaint};
  node.dims.insert(node.dims.end(), kernel.parameters.begin(), kernel.parameters.end());
  for (const Value operand : operands) node.inputs.push_back(operand.id());
  return operands[0].graph().Add(std::move(node));
}

}  // namespace

Value Special(const SpecialKernel& kernel, const Values& operands) {
  return AddSpecial(Primitive::kSpecial, kernel, operands);
}

Value Overwrite(const SpecialKernel& kernel, const Values& operands) {
  return AddSpecial(Primitive::kOverwrite, kernel, operands);
}

}  // namespace tensord::graph

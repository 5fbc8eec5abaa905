// A network of gates for a target with no warps: a block takes as many cells as its shared memory
// holds two layers of.
#include <algorithm>
#include <bit>

#include "kernels/emit/divide.h"
#include "kernels/emit/space.h"
#include "kernels/ir/gates.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::emit {

Recipe DivideGatesByLayer(const ir::Kernel& kernel, const Geometry& geometry,
                          const Target& target) {
  const auto network = ir::GateNetwork::From(geometry.parameters);
  const int64_t cells = network.cells.count();
  const auto room = static_cast<uint64_t>(target.shared_bytes / 2 / network.signals() /
                                          SizeOf(kernel.operands[0].dtype));
  // A few cells share each load of a gate. Past that, more blocks serve a small grid better.
  constexpr int64_t kLeastCells = 4;
  const int64_t width =
      PowerOfTwo(std::max(cells / target.multiprocessors, kLeastCells),
                 std::min<int64_t>(static_cast<int64_t>(std::bit_floor(room)), kWarp));

  const Geometry bare = {geometry.shape, 0, geometry.operands, {}, 0};
  const Space space(bare, {}, {});
  Recipe recipe;
  Form& form = recipe.form = space.FormFor(Method::kGates);
  form.wide = true;
  Pass& pass = recipe.passes.emplace_back(
      space.MakePass(form, 0, {CeilDiv(cells, width), width, kThreads / width}));
  for (const int64_t parameter : ir::ToParameters(network.cells)) AddConstants(pass, {parameter});
  const std::vector<ir::GateLayer> layers = network.Layers();
  AddConstants(pass, {network.kernels, network.features(), network.outputs(),
                      std::ssize(network.perception), std::ssize(layers)});
  for (const auto& [inputs, gates, first_wire, first_gate] : layers) {
    AddConstants(pass, {inputs | gates << 32, first_wire | first_gate << 32});
  }
  return recipe;
}

}  // namespace tensord::kernels::emit

// Networks of gates: one pass for the result, and three for the gradients.
#include <algorithm>
#include <bit>
#include <utility>

#include "kernels/emit/divide.h"
#include "kernels/emit/gate_tiling.h"
#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

using ir::GatesForm;

// Each launch carries a table of layers, so the usual networks get a short one.
constexpr int kUsualLayers = 32;
// Blocks take several tiles each rather than need more scratch memory than this for themselves.
constexpr int64_t kMostBlockScratch = 256 << 20;

class GatesDivider {
 public:
  GatesDivider(const ir::Kernel& kernel, const Geometry& geometry, const Target& target)
      : network_(ir::GateNetwork::From(geometry.parameters)),
        layers_(network_.Layers()),
        element_bytes_(SizeOf(kernel.operands[ir::GatesOperand::kState].dtype)),
        target_(target),
        space_(geometry, {}, {}),
        tiling_(GateTiling::For(network_, GatesForm{kernel.form},
                                kernel.operands[ir::GatesOperand::kState].dtype, target)) {
    constexpr int64_t kNarrowElements = int64_t{1} << 30;
    const int64_t for_a_cell =
        std::max(ir::kWindowCells * network_.cells.channels, network_.outputs());
    Form& form = recipe_.form = space_.FormFor(Method::kGates);
    form.wide = network_.cells.count() > kNarrowElements / for_a_cell;
    form.layers = std::ssize(layers_) <= kUsualLayers ? kUsualLayers : ir::kMostAcceleratedLayers;
    form.spills = tiling_.spills;
  }

  Recipe Result() && {
    constexpr int64_t kMostBlocks = 1 << 30;
    blocks_ = tiling_.spills ? LastingBlocks(0) : std::min(tiling_.tiles, kMostBlocks);
    Reserve(blocks_ * spilled_bytes());
    AddConstants(AddTiles(0, blocks_ + 1), {blocks_ <= target_.multiprocessors ? 1 : 0});
    return std::move(recipe_);
  }

  Recipe Gradients() && {
    enum Entry { kSortWires, kPullBack, kAddUp };
    // Of two 16-bit numbers.
    constexpr int64_t kPairBytes = 4;
    const int64_t sum_bytes = network_.evaluations() * ir::kGateCoefficients * element_bytes_;
    const int64_t seen =
        network_.perception.empty() ? 0 : network_.cells.count() * network_.cells.channels;
    blocks_ = LastingBlocks(sum_bytes);
    Reserve(blocks_ * spilled_bytes());
    offsets_ = {Reserve(network_.wires() * kPairBytes),
                Reserve((network_.wires() + ir::kWindowCells + network_.features()) * kPairBytes),
                Reserve(blocks_ * sum_bytes), Reserve(ir::kWindowCells * seen * element_bytes_)};

    int64_t widest = 0;
    int64_t pieces = 0;
    for (const ir::GateLayer& layer : layers_) {
      widest = std::max(widest, layer.gates);
      pieces = std::max(pieces, CeilDiv(2 * (layer.gates + layer.inputs), kThreads));
    }
    // A key of 4 bytes for each wire, in groups of four.
    Add(kSortWires, {pieces * std::ssize(layers_) + 1, kThreads}, RoundUp(8 * widest, 16), pieces);
    AddTiles(kPullBack, blocks_);

    const int64_t sharers = PowerOfTwo(blocks_, kWarp);
    const int64_t width = kThreads / sharers;
    pieces = CeilDiv(network_.gates() * ir::kGateCoefficients, width);
    Add(kAddUp, {pieces + CeilDiv(seen, kThreads), width, sharers}, kThreads * sizeof(double),
        pieces);
    return std::move(recipe_);
  }

 private:
  int64_t spilled_bytes() const { return tiling_.spills ? tiling_.bytes() : 0; }

  // As many as can run at once, where each has scratch memory for its rows and `own_bytes` more.
  int64_t LastingBlocks(int64_t own_bytes) const {
    const int64_t together = std::clamp(target_.shared_bytes / tiling_.bytes(), int64_t{1},
                                        kGatesThreads / (tiling_.lanes * tiling_.workers));
    const int64_t affordable = CeilDiv(kMostBlockScratch, own_bytes + spilled_bytes());
    return std::min({tiling_.tiles, together * target_.multiprocessors, affordable});
  }

  // Of scratch memory. Returns where it starts.
  int64_t Reserve(int64_t bytes) {
    constexpr int64_t kAlignment = 256;
    return std::exchange(recipe_.scratch_bytes, recipe_.scratch_bytes + RoundUp(bytes, kAlignment));
  }

  Pass& AddTiles(int entry, int64_t blocks) {
    return Add(entry, {blocks, tiling_.lanes, tiling_.workers}, tiling_.bytes() - spilled_bytes());
  }

  // With the constants of `Network` in gates_network.cuh.
  Pass& Add(int entry, Blocks blocks, int64_t shared_bytes, int64_t pieces = 1) {
    const Form& form = recipe_.form;
    const ir::Cells& cells = network_.cells;
    const int64_t first_update = std::ssize(network_.perception);
    Pass& pass = recipe_.passes.emplace_back(space_.MakePass(form, entry, blocks, pieces));
    pass.shared_bytes = static_cast<uint32_t>(shared_bytes);

    AddConstants(pass, {cells.count()});
    for (const int64_t side : {cells.height, cells.width, cells.channels}) {
      AddDivisor(pass, form, side);
    }
    AddConstants(pass, {cells.periodic, cells.chance});
    AddDivisor(pass, form, network_.kernels);
    AddConstants(pass,
                 {network_.features(), network_.outputs(), network_.wires(), network_.gates(),
                  network_.update.empty() ? network_.gates() : layers_[first_update].first_gate});
    AddConstants(pass, {0, first_update, tiling_.perception_sent[0], tiling_.perception_sent[1]});
    AddConstants(
        pass, {first_update, std::ssize(layers_), tiling_.update_sent[0], tiling_.update_sent[1]});
    AddConstants(
        pass, {tiling_.tiles, blocks_, std::countr_zero(static_cast<uint64_t>(tiling_.team_size)),
               tiling_.team_rows, tiling_.window_row, tiling_.window_gradient_row, tiling_.rows});
    for (const int64_t offset : offsets_) AddConstants(pass, {offset});
    for (size_t i = 0; i < layers_.size(); ++i) {
      const auto [inputs, gates, first_wire, first_gate] = layers_[i];
      AddConstants(pass, {inputs | gates << 16 | tiling_.layer_rows[i] << 32,
                          first_wire | first_gate << 32});
    }
    pass.constants.resize(pass.constants.size() + 2 * (form.layers - layers_.size()));
    return pass;
  }

  const ir::GateNetwork network_;
  const std::vector<ir::GateLayer> layers_;
  const int64_t element_bytes_;
  const Target& target_;
  const Space space_;
  const GateTiling tiling_;
  // Those that take tiles.
  int64_t blocks_ = 0;
  // Of the wires' places, the signals' spans, the blocks' sums and the windows' gradients.
  std::array<int64_t, 4> offsets_ = {};
  Recipe recipe_;
};

}  // namespace

Recipe DivideGates(const ir::Kernel& kernel, const Geometry& geometry, const Target& target) {
  GatesDivider divider(kernel, geometry, target);
  return GatesForm{kernel.form} == GatesForm::kResult ? std::move(divider).Result()
                                                      : std::move(divider).Gradients();
}

}  // namespace tensord::kernels::emit

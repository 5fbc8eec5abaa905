#include "kernels/emit/gate_tiling.h"

#include <algorithm>

#include "kernels/emit/space.h"

namespace tensord::kernels::emit {
namespace {

// A row then covers every bank once.
constexpr int64_t kMostLanes = 8;
// A perception's layers narrow quickly, so more would mostly idle.
constexpr int64_t kUsualTeam = 2;

int64_t Widest(const ir::Dims& widths) { return widths.empty() ? 0 : std::ranges::max(widths); }

class Tiler {
 public:
  Tiler(const ir::GateNetwork& network, ir::GatesForm form, int64_t packets, const Target& target)
      : network_(network),
        pulls_back_(form == ir::GatesForm::kGradients),
        packets_(packets),
        target_(target),
        runs_(network.perception.empty() ? 0 : network.cells.channels * network.kernels),
        window_rows_(runs_ == 0 ? 0 : ir::kWindowCells * network.cells.channels) {}

  GateTiling With(int64_t lanes, int64_t most_threads) const {
    const int64_t gates_at_once =
        std::max({Widest(network_.update), runs_ * Widest(network_.perception), kWarp / lanes});
    GateTiling tiling = {.lanes = lanes,
                         .workers = PowerOfTwo(gates_at_once, most_threads / lanes),
                         .tiles = CeilDiv(packets_, lanes)};
    const int64_t perception_rows = runs_ == 0 ? 0 : LayPerception(tiling);
    if (pulls_back_) {
      LayKeptUpdate(tiling, perception_rows);
    } else {
      LayPassingUpdate(tiling, perception_rows);
    }
    return tiling;
  }

 private:
  // Gives each layer rows of its own, and returns how many that makes.
  static int64_t Stack(const ir::Dims& widths, GateTiling& tiling) {
    int64_t rows = 0;
    for (const int64_t gates : widths) {
      tiling.layer_rows.push_back(rows);
      rows += gates;
    }
    return rows;
  }

  // Adds room for what two layers send back, after so many rows.
  static int64_t AddSent(const ir::Dims& widths, int64_t rows, GateTiling::SentRows& sent) {
    const int64_t wires = 2 * Widest(widths);
    sent = {rows, rows + wires};
    return rows + 2 * wires;
  }

  // Returns the rows of all the teams. The last layer's outputs go to the features.
  int64_t LayPerception(GateTiling& tiling) const {
    const ir::Dims& widths = network_.perception;
    tiling.team_rows = Stack(widths, tiling) - widths.back();
    if (pulls_back_) {
      // A team leaves its window's gradients in its first rows.
      tiling.team_rows =
          AddSent(widths, std::max(tiling.team_rows, ir::kWindowCells), tiling.perception_sent);
    }
    const int64_t team_bytes = tiling.team_rows * tiling.lanes * GateTiling::kPacketBytes;
    const int64_t usual = PowerOfTwo(Widest(widths), kUsualTeam);
    int64_t teams = PowerOfTwo(runs_, tiling.workers / usual);
    while (teams > 1 && teams * team_bytes > target_.shared_bytes / 2) teams /= 2;
    tiling.team_size = tiling.workers / teams;
    return std::min(teams, runs_) * tiling.team_rows;
  }

  // The layers write over the perception's rows and over the features, in turn.
  void LayPassingUpdate(GateTiling& tiling, int64_t perception_rows) const {
    const ir::Dims& widths = network_.update;
    std::array sizes = {perception_rows + window_rows_, network_.features()};
    for (size_t i = 0; i < widths.size(); ++i) sizes[i % 2] = std::max(sizes[i % 2], widths[i]);
    for (size_t i = 0; i < widths.size(); ++i) tiling.layer_rows.push_back(i % 2 ? sizes[0] : 0);
    tiling.window_row = sizes[0] - window_rows_;
    tiling.rows = sizes[0] + sizes[1];
  }

  // Every layer's outputs stay until the gradients come back to it.
  void LayKeptUpdate(GateTiling& tiling, int64_t perception_rows) const {
    const ir::Dims& widths = network_.update;
    const int64_t update_rows = AddSent(widths, Stack(widths, tiling), tiling.update_sent);
    tiling.window_gradient_row = std::max(perception_rows, update_rows);
    tiling.window_row = tiling.window_gradient_row + window_rows_;
    tiling.rows = tiling.window_row + window_rows_ + network_.features();
  }

  const ir::GateNetwork& network_;
  const bool pulls_back_;
  const int64_t packets_;
  const Target& target_;
  // Of the perception, for one cell.
  const int64_t runs_;
  const int64_t window_rows_;
};

}  // namespace

GateTiling GateTiling::For(const ir::GateNetwork& network, ir::GatesForm form, ir::DType dtype,
                           const Target& target) {
  const int64_t packets = CeilDiv(network.cells.count() * SizeOf(dtype), kPacketBytes);
  const Tiler tiler(network, form, packets, target);
  // Few cells spread over the multiprocessors in small tiles, with more workers for each.
  const int64_t wanted = PowerOfTwo(CeilDiv(packets, target.multiprocessors), kMostLanes);

  // Three small blocks cover each other's barriers and narrow layers better than two large ones.
  constexpr int64_t kSmallBlocks = 3;
  GateTiling tiling = tiler.With(wanted, kGatesThreads / 2);
  if (tiling.tiles >= kSmallBlocks * target.multiprocessors &&
      kSmallBlocks * tiling.bytes() <= target.shared_bytes) {
    return tiling;
  }
  for (int64_t lanes = wanted; lanes > 0; lanes /= 2) {
    tiling = tiler.With(lanes, kGatesThreads);
    if (tiling.bytes() <= target.shared_bytes) return tiling;
  }
  // Rows of one sector waste no traffic, and leave the most hope of staying in a cache.
  constexpr int64_t kLanesInSector = 2;
  tiling = tiler.With(std::min(wanted, kLanesInSector), kGatesThreads);
  tiling.spills = true;
  return tiling;
}

}  // namespace tensord::kernels::emit

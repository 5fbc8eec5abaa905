// How the CPU runs the steps of a circuit. A task copies some rows into a workspace, steps them
// there, and copies them back. It takes whole grids, or else a band of one with a halo of rows on
// both sides. Each step spoils a row of the halo, so bands meet again after as many as it has.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/arithmetic.h"
#include "kernels/cpu/loops/bits.h"
#include "kernels/device.h"
#include "kernels/ir/circuit.h"

namespace tensord::kernels::cpu {

// The parts of a workspace. A plane has a word for each of a task's.
enum class Area : uint8_t {
  // A plane for each channel. The first two change places after each step.
  kOld,
  kNew,
  kWest,
  kEast,
  // A plane each: the cells that take their new state, and the words that start a row.
  kChanging,
  kStarts,
  // What tables hand to each other. A slot is one tile long.
  kSlots,
};
inline constexpr int kAreas = static_cast<int>(Area::kSlots) + 1;

struct TableStep {
  // Words from a tile's start in an area.
  struct Place {
    Area area;
    int64_t offset;
  };

  TableLoop loop;
  Place out;
  std::array<Place, 3> in;
};

struct CircuitSchedule : Schedule {
  CircuitSchedule(const ir::CircuitRun& run, int threads);

  bool takes_whole_grids() const { return bands == 1; }
  int64_t tasks() const { return CeilDiv(cells.batch, grids) * bands; }
  int64_t steps_between_meetings() const { return takes_whole_grids() ? steps : halo; }
  int64_t packed_words() const {
    return cells.channels * cells.batch * cells.height * RowWords(cells);
  }
  // From the workspace's start.
  int64_t OffsetOf(Area area) const;

  ir::Cells cells;
  int64_t first_step;
  int64_t steps;

  // A grid has so many bands, and a task has so many grids.
  int64_t bands = 1;
  int64_t grids = 1;
  // Rows: a band's own, and those on each side. Around a whole grid is one, which is kept current.
  int64_t rows = 0;
  int64_t halo = 1;
  int64_t workers = 1;

  // In words.
  int64_t plane = 0;
  int64_t tile = 0;
  int64_t workspace = 0;

  // Run on each tile in turn.
  std::vector<TableStep> code;
  // The channels whose kWest or kEast is read.
  std::vector<int64_t> shifted;
};

}  // namespace tensord::kernels::cpu

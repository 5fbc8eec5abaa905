// One task of attention: it owns a few lines of one matrix, queries or keys, and walks the other
// side's in tiles. Only its own lines are packed. The others are read where they lie.
#pragma once

#include <cstdint>

#include "kernels/cpu/crew.h"
#include "kernels/cpu/range.h"
#include "kernels/device.h"
#include "kernels/ir/attention.h"

namespace tensord::kernels::cpu {

// How a launch is cut up. The geometry alone decides all but the number of workers.
struct AttentionSchedule : Schedule {
  ir::Attention attention;
  ir::AttentionForm form{};
  bool masked = false;
  bool mask_is_bool = false;
  bool owns_keys = false;
  // The batch axes that the output has, and those that it adds up. Each has 1 for the other's.
  ir::Shape kept;
  ir::Shape added;
  // In the order of an operand's.
  ir::Strides output_strides;

  // The most lines that a task owns, and that a tile has.
  int64_t lanes = 0;
  int64_t tile_lines = 0;
  // How many tasks a worker claims at a time.
  int64_t share = 0;
  int64_t workers = 0;

  int64_t own_lines() const { return owns_keys ? attention.keys : attention.queries; }
  int64_t other_lines() const { return owns_keys ? attention.queries : attention.keys; }
  int64_t tasks_per_matrix() const { return CeilDiv(own_lines(), lanes); }
  int64_t tasks() const { return ir::ElementCount(kept) * tasks_per_matrix(); }
  // What a worker needs for itself.
  int64_t workspace_elements() const;
};

// For float and double.
template <typename T>
void RunAttentionTasks(const LaunchArgs& args, Range tasks, T* workspace, Crew& crew);

}  // namespace tensord::kernels::cpu

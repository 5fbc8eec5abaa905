// How a block's threads and memory are laid over a network of gates.
//
// A block takes a tile of cells. A signal is a row, with an element for each cell, and a worker is
// the threads that lie along a row, each with a packet of it. All the workers share each layer of
// the update. For the perception they fall into teams, each of which runs one kernel on one channel
// at a time, in rows of its own.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "kernels/emit/recipe.h"
#include "kernels/ir/gates.h"

namespace tensord::kernels::emit {

struct GateTiling {
  static constexpr int64_t kPacketBytes = 16;

  // A layer sends its gradients to the rows that start at one of these, in turn.
  using SentRows = std::array<int64_t, 2>;

  static GateTiling For(const ir::GateNetwork& network, ir::GatesForm form, ir::DType dtype,
                        const Target& target);

  int64_t bytes() const { return rows * lanes * kPacketBytes; }

  // Powers of two: the threads of a worker, and the workers of a block and of a team.
  int64_t lanes = 1;
  int64_t workers = 1;
  int64_t team_size = 1;
  int64_t tiles = 0;
  // The rows do not fit in shared memory, and lie in scratch memory.
  bool spills = false;

  // Of each layer's first output. The perception's rows count from the first of a team's.
  std::vector<int64_t> layer_rows;
  SentRows perception_sent = {};
  SentRows update_sent = {};
  // The teams' rows come first, and the update uses them again.
  int64_t team_rows = 0;
  int64_t window_gradient_row = 0;
  // The features follow the windows.
  int64_t window_row = 0;
  int64_t rows = 0;
};

}  // namespace tensord::kernels::emit

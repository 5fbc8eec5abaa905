#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "kernels/cuda/command.h"
#include "kernels/lru_cache.h"

namespace tensord::kernels::cuda {

// Runs commands, and once a stream has run the same kernels in the same order before, as one CUDA
// graph. Arguments may differ from run to run: the nodes that they belong to are updated.
// Thread-safe.
class Replayer {
 public:
  Replayer();
  ~Replayer();

  // The context must be current. `stream_identity` belongs to `stream`: a graph never overlaps with
  // itself, so streams that shared one would wait for each other.
  absl::Status Run(std::span<const Command> commands, CUstream stream, uint64_t stream_identity);

  int64_t builds() const { return builds_; }
  int64_t replays() const { return replays_; }

 private:
  class Graph;
  struct Sequence;
  struct Mark {};

  // Null if plain launches would be quicker.
  absl::StatusOr<Graph*> Prepare(Sequence& sequence, std::span<const Command> commands,
                                 CUstream stream);

  // Those that were seen once cost little, and so are apart from those that have graphs.
  LruCache<Mark> seen_;
  LruCache<Sequence> repeated_;
  std::atomic<int64_t> builds_ = 0;
  std::atomic<int64_t> replays_ = 0;
};

}  // namespace tensord::kernels::cuda

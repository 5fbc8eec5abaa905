#include "server/runtime/scalar_reader.h"

#include <utility>

namespace tensord::runtime {

Pause ScalarReader::Read(std::span<const Storage> scalars, const graph::Graph& graph,
                         std::span<const graph::NodeId> nodes) {
  if (!std::exchange(is_reading_, true)) {
    values_.assign(scalars.size(), 0);
    for (size_t i = 0; i < scalars.size(); ++i) {
      const auto& [buffer, offset] = scalars[i];
      const int64_t size = SizeOf(graph[nodes[i]].type.dtype);
      queues_.Read(*buffer, offset * size,
                   std::as_writable_bytes(std::span(&values_[i], 1)).first(size));
    }
  }
  if (Pause pause = queues_.Drain()) return pause;
  is_reading_ = false;
  return std::nullopt;
}

}  // namespace tensord::runtime

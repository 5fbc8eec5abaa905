// What the parts of tensord::logic share.
#pragma once

#include <fmt/format.h>

#include <optional>
#include <string>

namespace tensord::client {

// Such as "update layer 3", for the layer at `position` when so many are the perception's.
inline std::string LayerName(size_t position, size_t perception) {
  return position < perception ? fmt::format("perception layer {}", position)
                               : fmt::format("update layer {}", position - perception);
}

// A synchronous run draws nothing, so it leaves the session's seeds to the ops that do.
inline std::optional<uint64_t> SeedOfRun(double rate, std::optional<uint64_t> seed) {
  return rate == 1 ? 0 : seed;
}

}  // namespace tensord::client

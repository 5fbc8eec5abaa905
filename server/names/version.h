#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "server/names/label.h"
#include "server/runtime/bundle.h"

namespace tensord::names {

// What a name stood for from one publish to the next. The owner pays for its tensors, and they stay
// pinned, for as long as this lives, so hold it only briefly. Immutable once it can be found.
struct Version {
  std::string owner;
  Label label;
  // 0 unless it is persistent.
  int64_t file_bytes = 0;
  // Or why its file could not be loaded.
  absl::StatusOr<runtime::BundlePtr> bundle = runtime::BundlePtr();
  // Of a program. The parameters are those that are not bound.
  std::vector<ir::TensorType> parameters;
  std::vector<ir::TensorType> results;
  std::shared_ptr<void> pins;
};
using VersionPtr = std::shared_ptr<const Version>;

// Checks the bundle's program against its bound tensors, and fills in the version's types.
absl::Status InferSignature(const runtime::Bundle& bundle, Version& version);

}  // namespace tensord::names

// What sessions and tenants share, and who pays for it.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "server/runtime/tensor.h"

namespace tensord::ops {
class Program;
}

namespace tensord::runtime {

// What a published name stands for: one tensor, or a program and the arguments of its last
// parameters. The tensors are complete and dense.
struct Bundle {
  std::vector<Tensor> tensors;
  // As clients name that of the first.
  std::string device;
  std::shared_ptr<const ops::Program> program;
  // With the programs that it uses.
  int64_t program_bytes = 0;
};
using BundlePtr = std::shared_ptr<const Bundle>;

enum class Role : uint8_t { kPublisher, kReader };

// A copy that shares the buffers, which are never overwritten from now on. Each buffer is charged
// once: to the oldest publisher whose copy still holds it, or else to the oldest such reader, or
// else to whoever made it. A program is charged to everyone, and fails this if there is no room.
absl::StatusOr<BundlePtr> Claim(const Bundle& bundle, const std::shared_ptr<Account>& account,
                                Role role);

// Keeps its tensors on their accelerators for as long as the result lives, and blocks until they
// are there. It may count on the room of `replaced`, whose pins are about to go.
absl::StatusOr<std::shared_ptr<void>> Pin(const Bundle& bundle, const Bundle* replaced);

}  // namespace tensord::runtime

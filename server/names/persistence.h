// Between resident tensors and their files. These block on the disk and the devices, and the
// session is what makes the copies.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "server/names/state_directory.h"
#include "server/runtime/session.h"

namespace tensord::names {

// Writes and flushes the whole draft. `program` is empty for a tensor.
absl::Status WriteStateFile(runtime::Session& session, const StateFileLayout& layout,
                            std::span<const runtime::Tensor> tensors, std::string_view program,
                            const kernels::Fence& cancelled, DraftFile& draft);

// On the session's device, if none is named.
absl::StatusOr<std::vector<runtime::Tensor>> LoadTensors(runtime::Session& session,
                                                         const StateFile& file,
                                                         std::string_view device);

}  // namespace tensord::names

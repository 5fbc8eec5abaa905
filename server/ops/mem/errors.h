// The words for a bad range, whether it is found while the graph is built or on a device.
#pragma once

#include <cstdint>
#include <span>

#include "absl/status/status.h"
#include "kernels/bytes/checks.h"

namespace tensord::ops {

absl::Status RangeError(const kernels::bytes::Job& job, const kernels::bytes::Fault& fault);
// The Complaint of a byte kernel.
absl::Status ReportedRangeError(std::span<const int64_t> parameters, int64_t report);

}  // namespace tensord::ops

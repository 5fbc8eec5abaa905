// A profile in the Trace Event Format, which Perfetto reads.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "server/runtime/profile.h"

namespace tensord::rpc {

class TraceEvents {
 public:
  // The profile has stopped, and outlives this.
  explicit TraceEvents(const runtime::Profile& profile);

  // At least one. Together they are a JSON file.
  size_t page_count() const;
  std::string Page(size_t page) const;

 private:
  struct Placed {
    size_t track;
    runtime::Profile::Clock::time_point start;
  };

  const runtime::Profile& profile_;
  std::vector<std::string> tracks_;
  // By span.
  std::vector<Placed> placed_;
};

}  // namespace tensord::rpc

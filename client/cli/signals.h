#pragma once

#include <thread>

#include "tensord/session.h"

namespace tensord::cli {

// While it lives, a signal that ends the process first closes the session. The daemon would
// otherwise keep its tensors and run its loops for a whole lease. One at a time.
class CloseOnSignal {
 public:
  explicit CloseOnSignal(Session& session);
  CloseOnSignal(const CloseOnSignal&) = delete;
  ~CloseOnSignal();

 private:
  std::thread watcher_;
};

}  // namespace tensord::cli

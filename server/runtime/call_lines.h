// Where the calls of a program with a batch axis wait while one of them runs.
#pragma once

#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "kernels/fence.h"
#include "server/runtime/tensor.h"

namespace tensord::runtime {

// A call with so many entries gains nothing from company, and would hold up the rest.
inline constexpr int64_t kMostMergedEntries = 128;

// One call's part in the results of a merged call.
struct Portion {
  // None if that failed. The call must then run by itself, so that it fails only by its own fault.
  std::vector<Tensor> results;
  // Its entries start here.
  int64_t first = 0;
};

struct WaitingCall {
  std::vector<Tensor> operands;
  int64_t entries = 0;
  // Passes once it is first in its line, or has been given its portion.
  kernels::Fence woken = kernels::Fence::Pending();
  bool leads = false;
  Portion portion;
};

// Calls with equal keys stand in one line, whose first runs them all. Thread-safe.
class CallLines {
 public:
  // The call must last until it is woken, and if it then leads, until it is dismissed.
  void Join(const std::string& key, WaitingCall& call);
  // For the leader: it, and as many behind it as may run with it.
  std::vector<WaitingCall*> Gather(const std::string& key);
  // The leader takes so many out of the line, itself first, and wakes them and the next leader.
  void Dismiss(const std::string& key, size_t count);

 private:
  std::mutex mutex_;
  absl::flat_hash_map<std::string, std::deque<WaitingCall*>> lines_;
};

}  // namespace tensord::runtime

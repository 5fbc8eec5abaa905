#include "server/runtime/call_lines.h"

namespace tensord::runtime {

void CallLines::Join(const std::string& key, WaitingCall& call) {
  const std::lock_guard lock(mutex_);
  std::deque<WaitingCall*>& line = lines_[key];
  line.push_back(&call);
  call.leads = line.size() == 1;
  if (call.leads) call.woken = {};
}

std::vector<WaitingCall*> CallLines::Gather(const std::string& key) {
  const std::lock_guard lock(mutex_);
  std::vector<WaitingCall*> calls;
  int64_t entries = 0;
  for (WaitingCall* call : lines_[key]) {
    entries += call->entries;
    if (entries > kMostMergedEntries) break;
    calls.push_back(call);
  }
  return calls;
}

void CallLines::Dismiss(const std::string& key, size_t count) {
  // Copies, since a call may end as soon as it is woken.
  std::vector<kernels::Fence> woken;
  {
    const std::lock_guard lock(mutex_);
    std::deque<WaitingCall*>& line = lines_[key];
    line.pop_front();
    for (size_t i = 1; i < count; ++i) {
      woken.push_back(line.front()->woken);
      line.pop_front();
    }
    if (line.empty()) {
      lines_.erase(key);
    } else {
      line.front()->leads = true;
      woken.push_back(line.front()->woken);
    }
  }
  for (const kernels::Fence& fence : woken) fence.Signal();
}

}  // namespace tensord::runtime

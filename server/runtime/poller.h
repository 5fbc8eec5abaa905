#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace tensord::runtime {

// A thread that keeps looking for work, so that whoever leaves some need not wake it. It sleeps
// while it has no duty. Thread-safe.
class Poller {
 public:
  static constexpr auto kPeriod = std::chrono::microseconds(50);

  Poller() = default;
  // Drops the duties that are left.
  ~Poller();

  // Calls `duty` at once and after each period, until it returns false.
  void Add(std::function<bool()> duty);

 private:
  void Work();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::vector<std::function<bool()>> added_;
  bool stopping_ = false;
  std::thread thread_{[this] { Work(); }};
};

}  // namespace tensord::runtime

#include "server/runtime/poller.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace tensord::runtime {

Poller::~Poller() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void Poller::Add(std::function<bool()> duty) {
  {
    const std::lock_guard lock(mutex_);
    added_.push_back(std::move(duty));
  }
  wake_.notify_one();
}

void Poller::Work() {
  const auto has_news = [this] { return stopping_ || !added_.empty(); };
  std::vector<std::function<bool()>> duties;
  while (true) {
    {
      std::unique_lock lock(mutex_);
      if (duties.empty()) wake_.wait(lock, has_news);
      wake_.wait_for(lock, kPeriod, has_news);
      if (stopping_) return;
      std::ranges::move(std::exchange(added_, {}), std::back_inserter(duties));
    }
    std::erase_if(duties, [](const auto& duty) { return !duty(); });
  }
}

}  // namespace tensord::runtime

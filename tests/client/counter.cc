// The twin of tests/python/sharing/counter.py, for the tests beside that.
#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string>
#include <vector>

#include "tensord/tensord.h"

namespace tensord::test {
namespace {

using Ints = std::vector<int64_t>;

constexpr int64_t kLarge = 600'000;

class Counter {
 public:
  explicit Counter(const SessionOptions& options) : session_({}, options) {}

  void Obey(const std::string& word) {
    if (word == "add") count_ += 1;
    if (word == "burst") Burst();
    if (word == "transfer") Transfer();
    const auto count = count_.At({0}).Item<int64_t>();
    const Statistics stats = session_.Stats();
    std::cout << count << ' ' << lost_writes_ << ' ' << stats.at("failed_ops") << ' '
              << stats.at("live_bytes") << std::endl;
  }

 private:
  void Burst() {
    for (int i = 0; i < 2; ++i) {
      count_ += 1;
      session_.Flush();
      const StreamScope scope(stream_);
      count_ += 1;
    }
    count_.AssignAt(outside_, 0);
    count_ += 1;
    try {
      session_.Sync();
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::kIndex) throw;
      ++lost_writes_;
    }
  }

  void Transfer() {
    ++transfers_;
    Ints host(kLarge);
    for (int64_t i = 0; i < kLarge; ++i) host[i] = i * transfers_;
    const Ints total = (session_.Upload(host) + stream_.UploadAsync({host, {kLarge}}))
                           .Download()
                           .ToVector<int64_t>();
    count_ += int{std::ranges::equal(total, host, [](int64_t a, int64_t b) { return a == 2 * b; })};
    session_.Sync();
  }

  Session session_;
  const Stream stream_ = session_.CreateStream();
  Tensor count_ = session_.Upload(Ints{0});
  const Tensor outside_ = session_.Upload(Ints{7});
  int64_t lost_writes_ = 0;
  int64_t transfers_ = 0;
};

}  // namespace
}  // namespace tensord::test

// NOLINTNEXTLINE(bugprone-exception-escape): a failure to connect fails the test.
int main(int argc, char** argv) {
  if (argc != 3) return 2;
  using std::chrono::milliseconds;
  tensord::test::Counter counter({.lease = milliseconds(std::stoll(argv[1])),
                                  .reconnect_timeout = milliseconds(std::stoll(argv[2]))});
  for (std::string word; std::cin >> word;) {
    try {
      counter.Obey(word);
    } catch (const tensord::Error& error) {
      std::cout << error.what() << std::endl;
    }
  }
}

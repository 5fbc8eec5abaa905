#pragma once

#include <grpcpp/support/byte_buffer.h>

#include <cstdint>
#include <deque>

namespace tensord::rpc {

// A session's answers that have been written, and that its client may not have received. They are
// numbered from 0 in the order of writing. Not thread-safe.
class KeptAnswers {
 public:
  // Far more than a connection has in flight, so a client that acknowledges misses none.
  static constexpr int64_t kMaxBytes = 256 << 20;

  // Past the limit, it forgets the oldest.
  void Add(const grpc::ByteBuffer& answer) {
    bytes_ += BytesOf(answers_.emplace_back(answer));
    while (bytes_ > kMaxBytes) ForgetBefore(begin_ + 1);
  }

  // `number` is at most `end()`.
  void ForgetBefore(uint64_t number) {
    for (; begin_ < number; ++begin_) {
      bytes_ -= BytesOf(answers_.front());
      answers_.pop_front();
    }
  }

  uint64_t begin() const { return begin_; }
  uint64_t end() const { return begin_ + answers_.size(); }
  const grpc::ByteBuffer& operator[](uint64_t number) const { return answers_[number - begin_]; }
  // The memory that they take.
  int64_t bytes() const { return bytes_; }

 private:
  static constexpr int64_t kOverheadBytes = 512;

  static int64_t BytesOf(const grpc::ByteBuffer& answer) {
    return kOverheadBytes + static_cast<int64_t>(answer.Length());
  }

  std::deque<grpc::ByteBuffer> answers_;
  uint64_t begin_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace tensord::rpc

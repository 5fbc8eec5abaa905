// A transfer's way through memory that is shared with a daemon on this machine.
#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <utility>

namespace tensord::client {

class Ring {
 public:
  static constexpr char kHeader[] = "tensord-ring";
  // Below this, setting one up takes longer than it saves.
  static constexpr size_t kLeastBytes = size_t{16} << 20;

  // Is told the bytes so far, after each piece and while it waits. It may throw.
  using Advance = std::function<void(size_t done)>;

  explicit Ring(Advance advance) : advance_(std::move(advance)) {}
  Ring(const Ring&) = delete;
  ~Ring();

  // After false from any of these, the transfer must go on in chunks.
  bool Join(const std::string& offer);
  bool Send(std::span<const std::byte> from);
  // The bytes are good only if the call then succeeds.
  bool Receive(std::span<std::byte> to);

  // The daemon is in another network namespace, or behind a tunnel.
  bool is_out_of_reach() const { return out_of_reach_; }

 private:
  bool IsReadable();
  bool TakeMemory(const std::string& proof);
  bool AwaitBell();
  bool RingBell() const;
  std::byte* Slot(size_t piece) const;

  const Advance advance_;
  size_t done_ = 0;
  int socket_ = -1;
  bool out_of_reach_ = false;
  std::span<std::byte> slots_;
};

}  // namespace tensord::client

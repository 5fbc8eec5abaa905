// A transfer's way through shared memory. docs/protocol.md has the client's side.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "kernels/fence.h"
#include "server/names/descriptor.h"

namespace tensord::rpc {

// A few slots of memory, and a socket on which each side says when it is done with one. The memory
// is the daemon's own and is sealed, so a client can change its bytes but never its size. Use it
// from one thread, on which its calls block.
class Ring {
 public:
  static constexpr int64_t kSlotBytes = 1 << 20;
  static constexpr int64_t kSlots = 4;

  using Mover = absl::FunctionRef<absl::Status(std::span<std::byte> piece)>;

  // Starts to listen. Once `stop` passes, every wait fails.
  static absl::StatusOr<std::unique_ptr<Ring>> Open(const kernels::Fence& stop);
  ~Ring();

  // What the client needs in order to join.
  std::string offer() const { return name_ + " " + ticket_ + " " + proof_; }
  // Waits for it, and then gives it the memory.
  absl::Status Admit();
  absl::Status HandOver();
  // Each returns once the client has sent or taken all.
  absl::Status Receive(int64_t bytes, Mover take);
  absl::Status Send(int64_t bytes, Mover fill);

 private:
  Ring();

  bool IsReadable(int socket, int milliseconds) const;
  bool HasTicket(int socket) const;
  bool AwaitBell() const;
  bool RingBell() const;
  std::span<std::byte> Piece(int64_t index, int64_t bytes) const;

  const std::string name_;
  const std::string ticket_;
  const std::string proof_;
  const std::shared_ptr<const names::Descriptor> stop_;
  names::Descriptor listener_;
  names::Descriptor client_{-1};
  names::Descriptor memory_;
  std::byte* slots_ = nullptr;
};

}  // namespace tensord::rpc

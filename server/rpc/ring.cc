#include "server/rpc/ring.h"

#include <fcntl.h>
#include <openssl/crypto.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <utility>

#include "kernels/arithmetic.h"
#include "server/runtime/runtime.h"

namespace tensord::rpc {
namespace {

constexpr int64_t kRingBytes = Ring::kSlots * Ring::kSlotBytes;
// Any process on the machine can connect. It gets this long to show the ticket.
constexpr int kTicketMs = 1000;
constexpr int kMostStrangers = 16;
constexpr int kUntilStopped = -1;

absl::Status Abandoned() {
  return absl::AbortedError("the transfer through shared memory broke off");
}

}  // namespace

Ring::Ring()
    : name_(runtime::RandomSecret()),
      ticket_(runtime::RandomSecret()),
      proof_(runtime::RandomSecret()),
      stop_(std::make_shared<names::Descriptor>(eventfd(0, EFD_CLOEXEC))),
      listener_(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
      memory_(memfd_create("tensord-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING)) {}

absl::StatusOr<std::unique_ptr<Ring>> Ring::Open(const kernels::Fence& stop) {
  std::unique_ptr<Ring> ring(new Ring);
  // An abstract name needs no directory that both sides can reach, and leaves no file.
  const std::string name = "tensord-" + ring->name_;
  sockaddr_un address = {AF_UNIX};
  const size_t length =
      offsetof(sockaddr_un, sun_path) + 1 + name.copy(address.sun_path + 1, name.size());
  const int memory = ring->memory_.get();
  if (ring->stop_->get() < 0 || ftruncate(memory, kRingBytes) != 0 ||
      fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) != 0 ||
      bind(ring->listener_.get(), reinterpret_cast<sockaddr*>(&address), length) != 0 ||
      listen(ring->listener_.get(), kMostStrangers) != 0) {
    return absl::UnavailableError("no shared memory");
  }
  stop.Then([event = std::weak_ptr(ring->stop_)] {
    if (const auto open = event.lock()) eventfd_write(open->get(), 1);
  });
  return ring;
}

Ring::~Ring() {
  if (slots_ == nullptr) return;
  munmap(slots_, kRingBytes);
  // Or a client that kept its descriptor would keep our pages.
  fallocate(memory_.get(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, 0, kRingBytes);
}

bool Ring::IsReadable(int socket, int milliseconds) const {
  std::array<pollfd, 2> watched = {{{socket, POLLIN}, {stop_->get(), POLLIN}}};
  int ready = 0;
  do {
    ready = poll(watched.data(), watched.size(), milliseconds);
  } while (ready < 0 && errno == EINTR);
  return ready > 0 && watched[1].revents == 0;
}

bool Ring::HasTicket(int socket) const {
  std::string shown(ticket_.size(), '\0');
  return socket >= 0 && IsReadable(socket, kTicketMs) &&
         recv(socket, shown.data(), shown.size(), MSG_DONTWAIT) == std::ssize(shown) &&
         CRYPTO_memcmp(shown.data(), ticket_.data(), shown.size()) == 0;
}

absl::Status Ring::Admit() {
  for (int i = 0; i <= kMostStrangers && IsReadable(listener_.get(), kUntilStopped); ++i) {
    names::Descriptor caller(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (!HasTicket(caller.get())) continue;
    client_ = std::move(caller);
    return absl::OkStatus();
  }
  return Abandoned();
}

absl::Status Ring::HandOver() {
  listener_ = names::Descriptor(-1);
  const int memory = memory_.get();
  void* slots =
      mmap(nullptr, kRingBytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
  if (slots == MAP_FAILED) return Abandoned();
  slots_ = static_cast<std::byte*>(slots);

  std::string proof = proof_;
  iovec text = {proof.data(), proof.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof memory)> control = {};
  msghdr message = {.msg_iov = &text,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = control.size()};
  cmsghdr* rights = CMSG_FIRSTHDR(&message);
  *rights = {CMSG_LEN(sizeof memory), SOL_SOCKET, SCM_RIGHTS};
  std::memcpy(CMSG_DATA(rights), &memory, sizeof memory);
  const bool sent =
      sendmsg(client_.get(), &message, MSG_DONTWAIT | MSG_NOSIGNAL) == std::ssize(proof);
  return sent ? absl::OkStatus() : Abandoned();
}

bool Ring::AwaitBell() const {
  char bell = 0;
  return IsReadable(client_.get(), kUntilStopped) &&
         recv(client_.get(), &bell, 1, MSG_DONTWAIT) == 1;
}

bool Ring::RingBell() const { return send(client_.get(), "", 1, MSG_DONTWAIT | MSG_NOSIGNAL) == 1; }

std::span<std::byte> Ring::Piece(int64_t index, int64_t bytes) const {
  return {slots_ + index % kSlots * kSlotBytes,
          static_cast<size_t>(std::min(kSlotBytes, bytes - index * kSlotBytes))};
}

absl::Status Ring::Receive(int64_t bytes, Mover take) {
  for (int64_t piece = 0; piece < kernels::CeilDiv(bytes, kSlotBytes); ++piece) {
    if (!AwaitBell()) return Abandoned();
    if (absl::Status status = take(Piece(piece, bytes)); !status.ok()) return status;
    if (!RingBell()) return Abandoned();
  }
  return absl::OkStatus();
}

absl::Status Ring::Send(int64_t bytes, Mover fill) {
  const int64_t pieces = kernels::CeilDiv(bytes, kSlotBytes);
  for (int64_t piece = 0; piece < pieces + kSlots; ++piece) {
    if (piece >= kSlots && !AwaitBell()) return Abandoned();
    if (piece >= pieces) continue;
    if (absl::Status status = fill(Piece(piece, bytes)); !status.ok()) return status;
    if (!RingBell()) return Abandoned();
  }
  return absl::OkStatus();
}

}  // namespace tensord::rpc

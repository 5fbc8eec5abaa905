#include "client/cpp/ring.h"

#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <sstream>

namespace tensord::client {
namespace {

constexpr size_t kSlotBytes = size_t{1} << 20;
constexpr int kRingTickMs = 20;
// Then chunks take over, and their call finds out what has become of the daemon.
constexpr int kStallTicks = 100;

}  // namespace

Ring::~Ring() {
  if (!slots_.empty()) munmap(slots_.data(), slots_.size());
  if (socket_ >= 0) close(socket_);
}

bool Ring::Join(const std::string& offer) {
  std::string name;
  std::string ticket;
  std::string proof;
  std::istringstream(offer) >> name >> ticket >> proof;
  sockaddr_un address = {AF_UNIX};
  const size_t length = ("tensord-" + name).copy(address.sun_path + 1, sizeof address.sun_path - 1);
  socket_ = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  out_of_reach_ = connect(socket_, reinterpret_cast<sockaddr*>(&address),
                          offsetof(sockaddr_un, sun_path) + 1 + length) != 0;
  return !out_of_reach_ &&
         send(socket_, ticket.data(), ticket.size(), MSG_NOSIGNAL) == std::ssize(ticket) &&
         IsReadable() && TakeMemory(proof);
}

bool Ring::TakeMemory(const std::string& proof) {
  int memory = -1;
  std::string shown(proof.size(), '\0');
  iovec text = {shown.data(), shown.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof memory)> control = {};
  msghdr message = {.msg_iov = &text,
                    .msg_iovlen = 1,
                    .msg_control = control.data(),
                    .msg_controllen = CMSG_LEN(sizeof memory)};
  const cmsghdr* rights =
      recvmsg(socket_, &message, MSG_CMSG_CLOEXEC) > 0 ? CMSG_FIRSTHDR(&message) : nullptr;
  if (rights == nullptr || rights->cmsg_type != SCM_RIGHTS) return false;
  std::memcpy(&memory, CMSG_DATA(rights), sizeof memory);
  const off_t size = lseek(memory, 0, SEEK_END);
  if (shown == proof && std::cmp_greater_equal(size, kSlotBytes)) {
    void* slots = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_POPULATE, memory, 0);
    if (slots != MAP_FAILED) slots_ = {static_cast<std::byte*>(slots), static_cast<size_t>(size)};
  }
  close(memory);
  return !slots_.empty();
}

bool Ring::IsReadable() {
  for (int tick = 0; tick < kStallTicks; ++tick) {
    pollfd watched = {socket_, POLLIN};
    if (poll(&watched, 1, kRingTickMs) > 0) return true;
    advance_(done_);
  }
  return false;
}

bool Ring::AwaitBell() {
  char bell = 0;
  return IsReadable() && recv(socket_, &bell, 1, 0) == 1;
}

bool Ring::RingBell() const { return send(socket_, "", 1, MSG_NOSIGNAL) == 1; }

std::byte* Ring::Slot(size_t piece) const {
  return &slots_[piece % (slots_.size() / kSlotBytes) * kSlotBytes];
}

bool Ring::Send(std::span<const std::byte> from) {
  const size_t slots = slots_.size() / kSlotBytes;
  const size_t pieces = (from.size() + kSlotBytes - 1) / kSlotBytes;
  for (size_t piece = 0; piece < pieces + slots; ++piece) {
    if (piece >= slots && !AwaitBell()) return false;
    if (piece >= pieces) continue;
    const size_t bytes = std::min(kSlotBytes, from.size() - done_);
    std::memcpy(Slot(piece), &from[done_], bytes);
    if (!RingBell()) return false;
    advance_(done_ += bytes);
  }
  return true;
}

bool Ring::Receive(std::span<std::byte> to) {
  for (size_t piece = 0; done_ < to.size(); ++piece) {
    if (!AwaitBell()) return false;
    const size_t bytes = std::min(kSlotBytes, to.size() - done_);
    std::memcpy(&to[done_], Slot(piece), bytes);
    if (!RingBell()) return false;
    advance_(done_ += bytes);
  }
  return true;
}

}  // namespace tensord::client

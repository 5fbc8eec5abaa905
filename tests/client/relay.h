#pragma once

#include <arpa/inet.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <stdexcept>
#include <string>
#include <thread>

namespace tensord::test {

// Passes one TCP connection at a time on to a loopback port, and cuts it on request.
class Relay {
 public:
  explicit Relay(const std::string& target)
      : target_(Loopback(std::stoi(target.substr(target.rfind(':') + 1)))) {
    socklen_t size = sizeof own_;
    if (bind(listener_, Generic(own_), size) != 0 || listen(listener_, 4) != 0 ||
        getsockname(listener_, Generic(own_), &size) != 0) {
      throw std::runtime_error("the relay cannot listen");
    }
    thread_ = std::thread([this] { Serve(); });
  }

  ~Relay() {
    shutdown(listener_, SHUT_RDWR);
    Cut();
    thread_.join();
    close(listener_);
  }

  std::string address() const { return "127.0.0.1:" + std::to_string(ntohs(own_.sin_port)); }
  int connections() const { return connections_; }
  void Cut() { cut_ = true; }

 private:
  static sockaddr_in Loopback(int port) {
    return {.sin_family = AF_INET, .sin_port = htons(port), .sin_addr = {htonl(INADDR_LOOPBACK)}};
  }
  static sockaddr* Generic(sockaddr_in& address) { return reinterpret_cast<sockaddr*>(&address); }

  static bool Forward(const pollfd& from, const pollfd& to) {
    if (from.revents == 0) return true;
    std::array<char, 4096> bytes{};
    const ssize_t count = read(from.fd, bytes.data(), bytes.size());
    return count > 0 && send(to.fd, bytes.data(), count, MSG_NOSIGNAL) == count;
  }

  void Serve() {
    for (int near = 0; (near = accept4(listener_, nullptr, nullptr, SOCK_CLOEXEC)) >= 0;) {
      ++connections_;
      const int far = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
      std::array<pollfd, 2> ends = {{{near, POLLIN, 0}, {far, POLLIN, 0}}};
      bool open = connect(far, Generic(target_), sizeof target_) == 0;
      while (open && !cut_.exchange(false)) {
        open = poll(ends.data(), ends.size(), 10) >= 0 && Forward(ends[0], ends[1]) &&
               Forward(ends[1], ends[0]);
      }
      close(near);
      close(far);
    }
  }

  sockaddr_in target_;
  sockaddr_in own_ = Loopback(0);
  int listener_ = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  std::atomic<int> connections_ = 0;
  std::atomic<bool> cut_ = false;
  std::thread thread_;
};

}  // namespace tensord::test

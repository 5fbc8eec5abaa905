#pragma once

#include <unistd.h>

#include <utility>

namespace tensord::names {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(Descriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  Descriptor& operator=(Descriptor other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  // Negative if it could not be opened.
  int get() const { return number_; }

 private:
  int number_;
};

}  // namespace tensord::names

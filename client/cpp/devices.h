#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensord/v1/service.pb.h"

namespace tensord::client {

inline constexpr std::string_view kAuto = "auto";

// Whether one op may take tensors from both. Those on "auto" join the others.
inline bool CanMeet(std::string_view device, std::string_view other) {
  return device == other || device == kAuto || other == kAuto;
}

// The devices that a session can use. Each is known by the address of its name here. Immutable.
class Devices {
 public:
  explicit Devices(const v1::OpenSessionResponse& session);
  Devices(const Devices&) = delete;

  // All but "auto".
  const std::vector<std::string>& names() const { return names_; }
  const std::string& own() const { return *own_; }

  // Takes a name, or a kind such as "cuda": the device that the session works on if it is of that
  // kind, and else the first that is. An empty name is the session's device. Null if there is none.
  const std::string* Find(std::string_view name) const;
  // The same, but throws.
  const std::string& Get(std::string_view name) const;

 private:
  const std::string* Named(std::string_view name) const;

  std::vector<std::string> names_;
  const std::string auto_{kAuto};
  // Empty if there is none.
  const std::string auto_gpu_;
  const std::string* own_ = nullptr;
};

}  // namespace tensord::client

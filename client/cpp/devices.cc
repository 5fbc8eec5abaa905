#include "client/cpp/devices.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "client/cpp/reject.h"
#include "client/cpp/text.h"
#include "client/cpp/wire.h"

namespace tensord::client {

Devices::Devices(const v1::OpenSessionResponse& session) : auto_gpu_(session.auto_gpu()) {
  for (const v1::DeviceInfo& device : session.devices()) names_.push_back(device.name());
  own_ = session.device() == kAuto ? &auto_ : Named(session.device());
  if (own_ == nullptr) ThrowMalformed("no list of devices; is it older than this client?");
}

const std::string* Devices::Find(std::string_view name) const {
  if (name.empty()) return own_;
  const std::string wanted = Normalize(name);
  if (wanted == kAuto) return auto_gpu_.empty() ? Named("cpu") : &auto_;
  const auto matches = [&](std::string_view device) {
    return device == wanted || device.substr(0, device.find(':')) == wanted;
  };
  if (const std::string& used = own_ == &auto_ ? auto_gpu_ : *own_; matches(used)) {
    return Named(used);
  }
  const auto found = std::ranges::find_if(names_, matches);
  return found != names_.end() ? &*found : nullptr;
}

const std::string& Devices::Get(std::string_view name) const {
  if (const std::string* device = Find(name)) return *device;
  Reject(ErrorKind::kValue, "the daemon has no device {:?}; it has {}", name,
         fmt::join(names_, ", "));
}

const std::string* Devices::Named(std::string_view name) const {
  const auto found = std::ranges::find(names_, name);
  return found != names_.end() ? &*found : nullptr;
}

}  // namespace tensord::client

// The commands that need an admin token.
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <span>
#include <thread>
#include <utility>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/cpp/formatting.h"

namespace tensord::cli {
namespace {

using client::HumanBytes;
using Json = nlohmann::ordered_json;
using Seconds = std::chrono::duration<double>;

Json WithFootprint(Json json, const Footprint& footprint) {
  json.update({{"memory_bytes", footprint.memory_bytes},
               {"handles", footprint.handles},
               {"queued_batches", footprint.queued_batches},
               {"batches", footprint.batches},
               {"busy_seconds", footprint.busy.count()}});
  return json;
}

Json SessionsAsJson(std::span<const SessionActivity> sessions) {
  Json list = Json::array();
  for (const auto& [number, tenant, device, age, lease_left, footprint] : sessions) {
    list.push_back(
        WithFootprint({{"number", number},
                       {"tenant", tenant},
                       {"device", device},
                       {"age_ms", age.count()},
                       {"lease_left_ms", lease_left ? Json(lease_left->count()) : Json()}},
                      footprint));
  }
  return list;
}

Json TenantsAsJson(std::span<const TenantActivity> tenants) {
  Json list = Json::array();
  for (const auto& [name, weight, quota, sessions, footprint] : tenants) {
    list.push_back(WithFootprint({{"name", name},
                                  {"weight", weight},
                                  {"quota_bytes", quota ? Json(*quota) : Json()},
                                  {"sessions", sessions}},
                                 footprint));
  }
  return list;
}

std::string OnClock(std::chrono::milliseconds time) {
  const int64_t seconds = time.count() / 1000;
  return fmt::format("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
}

void PrintSessions(std::span<const SessionActivity> sessions) {
  constexpr auto kRow = "{:>7} {:<12} {:<7} {:>10} {:>8} {:>6} {:>9} {:>9} {}\n";
  fmt::print(kRow, "SESSION", "TENANT", "DEVICE", "MEMORY", "HANDLES", "QUEUED", "BUSY", "AGE",
             "CLIENT");
  for (const auto& [number, tenant, device, age, lease_left, footprint] : sessions) {
    fmt::print(kRow, number, Printable(tenant), Printable(device),
               HumanBytes(footprint.memory_bytes), footprint.handles, footprint.queued_batches,
               fmt::format("{:.1f} s", footprint.busy.count()), OnClock(age),
               lease_left ? "away, " + OnClock(*lease_left) + " left" : "connected");
  }
}

// Rates are from one look to the next.
class TenantTable {
 public:
  void Print(std::span<const TenantActivity> tenants) {
    constexpr auto kRow = "{:<12} {:>6} {:>8} {:>10} {:>10} {:>6} {:>9} {:>6}\n";
    const auto now = std::chrono::steady_clock::now();
    const Seconds passed = now - std::exchange(looked_, now);
    fmt::print(kRow, "TENANT", "WEIGHT", "SESSIONS", "MEMORY", "QUOTA", "QUEUED", "BATCHES/S",
               "BUSY");
    for (const auto& [name, weight, quota, sessions, footprint] : tenants) {
      std::string batches = "-";
      std::string busy = "-";
      if (const auto last = last_.find(name);
          last != last_.end() && last->second.batches <= footprint.batches) {
        const auto count = static_cast<double>(footprint.batches - last->second.batches);
        batches = fmt::format("{:.0f}", count / passed.count());
        busy = fmt::format("{:.0f}%", 100 * ((footprint.busy - last->second.busy) / passed));
      }
      last_[name] = footprint;
      fmt::print(kRow, Printable(name), weight, sessions, HumanBytes(footprint.memory_bytes),
                 quota ? HumanBytes(*quota) : "-", footprint.queued_batches, batches, busy);
    }
  }

 private:
  std::chrono::steady_clock::time_point looked_;
  std::map<std::string, Footprint> last_;
};

// How many sessions fit on the terminal, below so many lines.
size_t RoomBelow(size_t lines) {
  winsize size = {};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) return SIZE_MAX;
  return std::max<size_t>(size.ws_row, lines) - lines;
}

}  // namespace

void ShowTop(const Options& options, const TopOptions& top) {
  const Daemon daemon(options.connect);
  const bool is_live = !options.json && isatty(STDOUT_FILENO) != 0;
  const int64_t count = top.count > 0 ? top.count : is_live ? INT64_MAX : 1;
  TenantTable tenants;
  for (int64_t shown = 0; shown < count && std::fflush(stdout) == 0; ++shown) {
    if (shown > 0) std::this_thread::sleep_for(Seconds(top.interval_seconds));
    const Activity activity = daemon.GetActivity();
    if (options.json) {
      PrintJson({{"tenants", TenantsAsJson(activity.tenants)},
                 {"sessions", SessionsAsJson(activity.sessions)}});
      continue;
    }
    const std::vector<DeviceInfo> devices = daemon.Info().devices;
    if (is_live) fmt::print("\x1b[H\x1b[2J");
    for (const DeviceInfo& device : devices) {
      fmt::print("{:<7} {} of {}\n", Printable(device.name),
                 HumanBytes(device.memory_used_bytes.value_or(0)),
                 HumanBytes(device.memory_limit_bytes));
    }
    fmt::print("\n");
    tenants.Print(activity.tenants);
    fmt::print("\n");
    const size_t room = RoomBelow(devices.size() + activity.tenants.size() + 5);
    PrintSessions(std::span(activity.sessions).first(std::min(room, activity.sessions.size())));
  }
}

void ShowSessions(const Options& options) {
  const std::vector<SessionActivity> sessions = Daemon(options.connect).GetActivity().sessions;
  options.json ? PrintJson(SessionsAsJson(sessions)) : PrintSessions(sessions);
}

void KillSession(const Options& options, uint64_t number) {
  Daemon(options.connect).KillSession(number);
  if (options.json) PrintJson({{"killed", number}});
}

}  // namespace tensord::cli

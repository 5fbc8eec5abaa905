// The commands that need no session.
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "client/cli/commands.h"
#include "client/cli/terminal.h"
#include "client/cpp/formatting.h"

namespace tensord::cli {
namespace {

using client::HumanBytes;
using Json = nlohmann::ordered_json;

void PrintRow(std::string_view name, std::string_view value) {
  fmt::print("{:<25} {}\n", Printable(name), Printable(value));
}

void PrintCounters(const Counters& counters) {
  for (const auto& [name, value] : counters) PrintRow(name, client::FormatCounter(name, value));
}

Json ToJson(const OpInfo& op) {
  return {{"name", op.name},
          {"family", op.family},
          {"signature", op.signature},
          {"doc", op.doc},
          {"result_count", op.result_count}};
}

void ShowOp(const Options& options, const OpInfo& op) {
  if (options.json) return PrintJson(ToJson(op));
  fmt::print("{}\n{}\n", Printable(op.signature), Printable(op.doc));
  if (op.result_count == 0) fmt::print("The number of its results depends on its operands.\n");
  if (op.result_count > 1) fmt::print("It has {} results.\n", op.result_count);
}

}  // namespace

void CheckHealth(const Options& options) {
  const Daemon daemon(options.connect);
  if (!daemon.IsServing()) {
    throw Error(
        ErrorCode::kUnavailable, ErrorKind::kOther,
        fmt::format("the daemon at {} is stopping, or has lost a device", daemon.address()));
  }
  options.json ? PrintJson({{"serving", true}}) : fmt::print("serving\n");
}

void ShowInfo(const Options& options) {
  const Daemon daemon(options.connect);
  const DaemonInfo info = daemon.Info();
  if (options.json) {
    Json devices = Json::array();
    for (const DeviceInfo& device : info.devices) {
      devices.push_back({{"name", device.name},
                         {"description", device.description},
                         {"default", device.is_default},
                         {"memory_used_bytes",
                          device.memory_used_bytes ? Json(*device.memory_used_bytes) : Json()},
                         {"memory_limit_bytes", device.memory_limit_bytes}});
    }
    Json passed_over = Json::array();
    for (const PassedOver& passed : info.passed_over) {
      passed_over.push_back({{"name", passed.name}, {"reason", passed.reason}});
    }
    return PrintJson({{"address", daemon.address()},
                      {"version", info.version},
                      {"devices", devices},
                      {"auto_is_default", info.auto_is_default},
                      {"passed_over", passed_over},
                      {"default_lease_ms", info.default_lease.count()},
                      {"limits", info.limits}});
  }
  PrintRow("address", daemon.address());
  PrintRow("version", info.version);
  for (const DeviceInfo& device : info.devices) {
    std::string memory = HumanBytes(device.memory_limit_bytes);
    if (const auto used = device.memory_used_bytes) {
      memory = fmt::format("{} of {} used", HumanBytes(*used), memory);
    }
    PrintRow("device " + device.name + (device.is_default ? " (default)" : ""),
             fmt::format("{}; {}", device.description, memory));
  }
  if (info.auto_is_default) PrintRow("default device", "auto: a GPU or the CPU, for each step");
  for (const PassedOver& passed : info.passed_over) {
    PrintRow("passed over " + passed.name, passed.reason);
  }
  PrintRow("default_lease_ms", std::to_string(info.default_lease.count()));
  PrintCounters(info.limits);
}

void ShowOps(const Options& options, const std::string& name) {
  const std::vector<OpInfo> ops = Daemon(options.connect).Ops();
  if (!name.empty()) {
    for (const OpInfo& op : ops) {
      if (op.name == name) return ShowOp(options, op);
    }
    throw UsageError(fmt::format("the daemon has no op {:?}; `tensorctl ops` lists them", name));
  }
  if (options.json) {
    Json list = Json::array();
    for (const OpInfo& op : ops) list.push_back(ToJson(op));
    return PrintJson(list);
  }
  std::string_view family;
  for (const OpInfo& op : ops) {
    if (op.family != family) fmt::print("{}\n", Printable(op.family));
    family = op.family;
    fmt::print("  {}\n", Printable(op.signature));
  }
}

void ShowStats(const Options& options) {
  const Statistics stats = Daemon(options.connect).Stats();
  if (options.json) return PrintJson(StatsAsJson(stats));
  PrintCounters(stats);
  fmt::print("\n{}\n", Printable(ToString(stats)));
}

}  // namespace tensord::cli

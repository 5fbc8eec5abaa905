#include "tensord/statistics.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <ostream>
#include <string_view>

#include "client/cpp/formatting.h"

namespace tensord {
namespace {

struct LabelledCounter {
  std::string_view label;
  std::string name;
};

// Leaves out the counters that are missing, and a line that has none.
class Summary {
 public:
  explicit Summary(const Counters& counters) : counters_(counters) {}

  void AddText(std::string_view title, std::string_view text) {
    lines_.push_back(fmt::format("{:<9} {}", title, text));
  }

  void Add(std::string_view title, std::initializer_list<LabelledCounter> wanted) {
    std::vector<std::string> parts;
    for (const auto& [label, name] : wanted) {
      const auto found = counters_.find(name);
      if (found == counters_.end()) continue;
      parts.push_back(fmt::format("{} {}", label, client::FormatCounter(name, found->second)));
    }
    if (!parts.empty()) AddText(title, fmt::to_string(fmt::join(parts, ", ")));
  }

  std::string text() const { return fmt::to_string(fmt::join(lines_, "\n")); }

 private:
  const Counters& counters_;
  std::vector<std::string> lines_;
};

}  // namespace

std::string ToString(const Statistics& stats) {
  Summary summary(stats);
  summary.Add("requests", {{"round trips", "round_trips"},
                           {"sessions", "sessions"},
                           {"batches", "batches"},
                           {"ops", "ops"},
                           {"failed", "failed_ops"}});
  for (const auto& [device, ops, time] : stats.devices) {
    summary.AddText(device, fmt::format("ops {}, time {:.3f} ms", ops, time.count() * 1000));
  }
  summary.Add("kernels", {{"launches", "kernel_launches"},
                          {"compiles", "kernel_compiles"},
                          {"CPU fallbacks", "cpu_fallbacks"},
                          {"loops replaced", "loops_replaced"}});
  summary.Add("memory",
              {{"live", "live_bytes"}, {"pooled", "pooled_bytes"}, {"handles", "live_handles"}});
  summary.Add("network", {{"uploaded", "bytes_to_device"}, {"downloaded", "bytes_from_device"}});
  summary.Add("to GPU", {{"copies", "copies_to_gpu"}, {"size", "bytes_to_gpu"}});
  summary.Add("from GPU", {{"copies", "copies_from_gpu"}, {"size", "bytes_from_gpu"}});
  summary.Add("spilling",
              {{"spills", "spills"}, {"copied out", "bytes_spilled"}, {"loaded", "bytes_loaded"}});
  summary.Add("loads", {{"on demand", "demand_loads"},
                        {"prefetched", "prefetches"},
                        {"used", "prefetch_hits"},
                        {"wasted", "wasted_prefetches"}});
  summary.Add("oracle", {{"accesses", "oracle_accesses"},
                         {"predictions", "oracle_predictions"},
                         {"hits", "oracle_hits"}});
  for (const auto& [name, sessions, confidence, threshold] : stats.patterns) {
    const std::string whose =
        stats.contains("sessions") ? fmt::format(", sessions {}", sessions) : "";
    summary.AddText("pattern", fmt::format("{}{}, confidence {:.2f}, threshold {:.2f}", name, whose,
                                           confidence, threshold));
  }
  return summary.text();
}

std::ostream& operator<<(std::ostream& out, const Statistics& stats) {
  return out << ToString(stats);
}

}  // namespace tensord

#include "server/rpc/metrics.h"

#include <fmt/format.h>
#include <prometheus/counter.h>
#include <prometheus/exposer.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "server/rpc/statistics.h"

namespace tensord::rpc {
namespace {

using prometheus::MetricType;
// Values by the value of one label.
using Series = std::vector<std::pair<std::string, double>>;

struct PlainCounter {
  const char* name;
  const char* counter;
  const char* help;
};

constexpr PlainCounter kPlainCounters[] = {
    {"kernel_launches_total", "kernel_launches", "Kernels launched."},
    {"graph_replays_total", "graph_replays", "Runs of kernels that one graph launch replaced."},
    {"cpu_fallbacks_total", "cpu_fallbacks", "Steps that the CPU ran because a GPU could not."},
    {"loops_replaced_total", "loops_replaced", "Loops that ran as a kernel or a closed form."},
    {"merged_calls_total", "merged_calls", "Calls of a program that ran as one with others."},
    {"spills_total", "spills", "Tensors moved off a GPU to make room."},
    {"spilled_bytes_total", "bytes_spilled", "Bytes that spills copied to the host."},
    {"loaded_bytes_total", "bytes_loaded", "Bytes of spilled tensors copied back to a GPU."},
    {"demand_loads_total", "demand_loads", "Loads of spilled tensors that work waited for."},
    {"prefetches_total", "prefetches", "Loads of spilled tensors that began ahead of the need."},
    {"prefetch_hits_total", "prefetch_hits", "Prefetched tensors that were then used."},
    {"wasted_prefetches_total", "wasted_prefetches", "Prefetched tensors that left unused."},
    {"oracle_accesses_total", "oracle_accesses", "Reads of tensors that the memory oracle saw."},
    {"oracle_predictions_total", "oracle_predictions", "Reads for which it had made a guess."},
    {"oracle_hits_total", "oracle_hits", "Reads that it had guessed right."},
};

Series SeriesOf(const auto& messages, auto label, auto value) {
  Series series;
  for (const auto& message : messages) {
    series.emplace_back(std::invoke(label, message), std::invoke(value, message));
  }
  return series;
}

// The runtime's own counters, read at each scrape.
class Totals final : public prometheus::Collectable {
 public:
  explicit Totals(const runtime::Runtime& runtime) : runtime_(runtime) {}

  std::vector<prometheus::MetricFamily> Collect() const override {
    const v1::GetStatsResponse totals = TotalStatistics(runtime_);
    std::map<std::string, double> stats;
    for (const auto& [name, value] : totals.counters()) stats[name] = static_cast<double>(value);
    std::vector<prometheus::MetricFamily> families;
    const auto add = [&](MetricType type, const char* name, const char* help, const char* label,
                         const Series& series) {
      if (series.empty()) return;
      families.push_back({fmt::format("tensord_{}", name), help, type});
      for (const auto& [label_value, value] : series) {
        prometheus::ClientMetric& metric = families.back().metric.emplace_back();
        if (label != nullptr) metric.label.push_back({label, label_value});
        metric.counter.value = metric.gauge.value = value;
      }
    };
    const auto gauge = [&](const char* name, const char* help, double value) {
      add(MetricType::Gauge, name, help, nullptr, {{"", value}});
    };
    constexpr MetricType kCounter = MetricType::Counter;

    add(kCounter, "ops_total", "Ops received, by outcome.", "outcome",
        {{"ok", stats["ops"] - stats["failed_ops"]}, {"failed", stats["failed_ops"]}});
    add(kCounter, "transfer_bytes_total", "Tensor bytes moved.", "direction",
        {{"to_device", stats["bytes_to_device"]},
         {"from_device", stats["bytes_from_device"]},
         {"between_devices", stats["bytes_between_devices"]}});
    add(kCounter, "bus_copies_total", "Copies between the host and a GPU.", "direction",
        {{"to_gpu", stats["copies_to_gpu"]}, {"from_gpu", stats["copies_from_gpu"]}});
    add(kCounter, "bus_bytes_total", "Bytes copied between the host and a GPU.", "direction",
        {{"to_gpu", stats["bytes_to_gpu"]}, {"from_gpu", stats["bytes_from_gpu"]}});
    for (const auto& [name, counter, help] : kPlainCounters) {
      add(kCounter, name, help, nullptr, {{"", stats[counter]}});
    }
    add(kCounter, "device_ops_total", "Primitive ops, by where they ran.", "device",
        SeriesOf(totals.devices(), &v1::DeviceWork::device, &v1::DeviceWork::ops));
    add(kCounter, "device_seconds_total", "Time in kernels, summed over streams.", "device",
        SeriesOf(totals.devices(), &v1::DeviceWork::device, &v1::DeviceWork::seconds));
    using Pattern = v1::AccessPattern;
    const auto by_pattern = [&](const char* name, const char* help, auto value) {
      add(MetricType::Gauge, name, help, "pattern",
          SeriesOf(totals.patterns(), &Pattern::name, value));
    };
    by_pattern("oracle_sessions", "Open sessions, by the pattern of their accesses.",
               &Pattern::sessions);
    by_pattern("oracle_confidence", "The oracle's mean confidence in such sessions, from 0 to 1.",
               &Pattern::confidence);
    by_pattern("oracle_threshold", "The mean confidence that it needs to prefetch for them.",
               &Pattern::threshold);
    add(kCounter, "cache_hits_total", "Plans and kernels that were found in a cache.", "cache",
        {{"plan", stats["plan_cache_hits"]},
         {"kernel", stats["kernel_cache_hits"]},
         {"disk", stats["disk_cache_hits"]}});
    add(kCounter, "cache_misses_total", "Plans made and kernels compiled.", "cache",
        {{"plan", stats["plan_cache_misses"]}, {"kernel", stats["kernel_compiles"]}});
    add(MetricType::Gauge, "cache_bytes", "Memory that a cache holds.", "cache",
        {{"plan", stats["plan_cache_bytes"]},
         {"kernel", stats["kernel_cache_bytes"]},
         {"trace", stats["trace_cache_bytes"]}});
    gauge("live_bytes", "Memory that tensors and running batches hold.", stats["live_bytes"]);
    const auto by_device = [&](const char* name, const char* help, auto bytes) {
      Series series;
      for (const runtime::Engine& engine : runtime_.machine().engines()) {
        series.emplace_back(engine.info().name, std::invoke(bytes, engine.pool()));
      }
      add(MetricType::Gauge, name, help, "device", series);
    };
    using runtime::BufferPool;
    by_device("used_bytes", "Memory in the blocks that live bytes lie in.",
              &BufferPool::used_bytes);
    by_device("pooled_bytes", "Freed memory that is kept for reuse.", &BufferPool::pooled_bytes);
    by_device("memory_limit_bytes", "The limit on used and pooled memory together.",
              &BufferPool::limit_bytes);
    Series health;
    for (const runtime::Engine& engine : runtime_.machine().engines()) {
      health.emplace_back(engine.info().name, engine.device().lost().passed() ? 0 : 1);
    }
    add(MetricType::Gauge, "device_up", "1, or 0 once a device is lost.", "device", health);
    add(MetricType::Gauge, "build_info", "1, with the daemon's version.", "version",
        {{TENSORD_VERSION, 1}});
    gauge("start_time_seconds", "When the daemon started, since the Unix epoch.",
          std::chrono::duration<double>(start_.time_since_epoch()).count());
    gauge("live_handles", "Handles that are live, in all sessions.", stats["live_handles"]);
    gauge("program_bytes", "Memory that stored programs take.", stats["program_bytes"]);
    gauge("sessions", "Sessions that are open.", stats["sessions"]);

    using Tenant = v1::TenantActivity;
    const v1::GetActivityResponse activity = Activity(runtime_);
    const auto by_tenant = [&](MetricType type, const char* name, const char* help, auto value) {
      add(type, name, help, "tenant", SeriesOf(activity.tenants(), &Tenant::name, value));
    };
    const auto load = [](auto field) {
      return [field](const Tenant& tenant) { return std::invoke(field, tenant.load()); };
    };
    constexpr MetricType kGauge = MetricType::Gauge;
    by_tenant(kGauge, "tenant_memory_bytes", "All that counts against a tenant's quota.",
              load(&v1::Load::memory_bytes));
    by_tenant(kGauge, "tenant_memory_quota_bytes", "That quota, or 0 for none.",
              &Tenant::quota_bytes);
    by_tenant(kGauge, "tenant_weight", "A tenant's weight.", &Tenant::weight);
    by_tenant(kGauge, "tenant_sessions", "A tenant's open sessions.", &Tenant::sessions);
    by_tenant(kGauge, "tenant_queued_batches", "A tenant's batches that are waiting or running.",
              load(&v1::Load::queued_batches));
    by_tenant(kCounter, "tenant_batches_total", "A tenant's batches that have run.",
              load(&v1::Load::batches));
    by_tenant(kCounter, "tenant_busy_seconds_total", "A tenant's time in kernels, on all devices.",
              load(&v1::Load::busy_seconds));
    return families;
  }

 private:
  const runtime::Runtime& runtime_;
  const std::chrono::system_clock::time_point start_ = std::chrono::system_clock::now();
};

prometheus::Histogram& AddSeconds(prometheus::Registry& registry, const char* name,
                                  const char* help) {
  const prometheus::Histogram::BucketBoundaries buckets = {
      1e-5, 2.5e-5, 1e-4, 2.5e-4, 1e-3, 2.5e-3, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60};
  return prometheus::BuildHistogram().Name(name).Help(help).Register(registry).Add({}, buckets);
}

double Seconds(runtime::Clock::duration duration) {
  return std::chrono::duration<double>(duration).count();
}

}  // namespace

struct Metrics::State {
  std::shared_ptr<Totals> totals;
  std::shared_ptr<prometheus::Registry> registry = std::make_shared<prometheus::Registry>();
  prometheus::Histogram& latency = AddSeconds(*registry, "tensord_batch_duration_seconds",
                                              "From a batch's arrival to its answer.");
  prometheus::Histogram& queue = AddSeconds(*registry, "tensord_batch_queue_seconds",
                                            "How long a batch waited behind other work.");
  // By outcome.
  std::vector<prometheus::Counter*> batches;
  std::optional<prometheus::Exposer> exposer;
};

Metrics::Metrics(const runtime::Runtime& runtime) : state_(std::make_unique<State>()) {
  state_->totals = std::make_shared<Totals>(runtime);
  auto& batches = prometheus::BuildCounter()
                      .Name("tensord_batches_total")
                      .Help("Batches, by outcome: failed if any op did, refused if none ran.")
                      .Register(*state_->registry);
  for (const char* outcome : {"ok", "failed", "refused"}) {
    state_->batches.push_back(&batches.Add({{"outcome", outcome}}));
  }
}

Metrics::~Metrics() = default;

absl::StatusOr<int> Metrics::Serve(const std::string& address) {
  try {
    prometheus::Exposer& exposer = state_->exposer.emplace(address);
    exposer.RegisterCollectable(state_->registry);
    exposer.RegisterCollectable(state_->totals);
    return exposer.GetListeningPorts().front();
  } catch (const std::exception&) {
    return absl::UnavailableError(fmt::format(
        "cannot serve metrics on {}: the port is busy, or the address is not this machine's; "
        "set --metrics-listen",
        address));
  }
}

void Metrics::CountBatch(Outcome outcome, runtime::Clock::duration latency,
                         runtime::Clock::duration queued) {
  state_->batches[static_cast<size_t>(outcome)]->Increment();
  if (outcome == Outcome::kRefused) return;
  state_->latency.Observe(Seconds(latency));
  state_->queue.Observe(Seconds(queued));
}

}  // namespace tensord::rpc

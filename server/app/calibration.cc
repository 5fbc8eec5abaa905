#include "server/app/calibration.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cmath>
#include <functional>
#include <limits>
#include <memory>
#include <utility>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "absl/time/time.h"
#include "server/graph/error.h"

namespace tensord::app {
namespace {

constexpr ir::DType kFloat = ir::DType::kFloat32;

// Noise only ever adds, so the least of so many times is taken.
constexpr int kTrials = 5;
// A job grows until it takes this long, beyond the wait. Work of about this length is where the
// choice of a device is close.
constexpr double kLongEnough = 100e-6;
constexpr int64_t kGrowth = 4;
constexpr int64_t kTinyBytes = 64;
// Of each of two buffers. A smaller one might not outgrow a GPU's cache.
constexpr int64_t kMostGpuBytes = 64 << 20;
constexpr int64_t kMostHostBytes = 4 << 20;
constexpr int kJobsInARow = 16;
constexpr int kPolynomialSteps = 32;
// A GPU is timed on copies alone, since compiling a kernel would take longer than all the rest. Its
// arithmetic seldom decides: by the time that it counts, the host is far behind.
constexpr double kGpuInstructionsPerByte = 10;
constexpr double kQuickestGpuKernel = 1e-6;

// Horner's rule. Each step is two instructions, which no compiler may contract.
ir::Kernel Polynomial() {
  using Kind = ir::Instruction::Kind;
  ir::Kernel kernel = {.operands = {{ir::Source::kBuffer, kFloat}},
                       .program = {{.kind = Kind::kLoad, .dtype = kFloat}}};
  for (uint16_t last = 0; last < 2 * kPolynomialSteps; ++last) {
    const ir::ScalarOp op = last % 2 == 0 ? ir::ScalarOp::kMultiply : ir::ScalarOp::kAdd;
    kernel.program.push_back({.kind = Kind::kScalar, .dtype = kFloat, .op = op, .args = {last, 0}});
  }
  return kernel;
}

// Owns its memory.
struct Job {
  double work;
  std::function<absl::Status()> queue;
};

// Times jobs on one device. After a failure its results mean nothing, and `status` says why.
class Gauge {
 public:
  // Makes a job on buffers of about so many bytes.
  using Maker = Job (Gauge::*)(int64_t bytes);

  struct Latencies {
    // Until one job has finished, and for each further one.
    double first;
    double further;
  };

  explicit Gauge(kernels::Device& device) : device_(device) {}

  const absl::Status& status() const { return status_; }

  Latencies LatenciesOf(Maker make) {
    const Job job = (this->*make)(kTinyBytes);
    const double one = Seconds(job, 1);
    return {one, Beyond(one, Seconds(job, kJobsInARow)) / (kJobsInARow - 1)};
  }

  double RateOf(Maker make, int64_t most_bytes) {
    const double wait = Seconds((this->*make)(kTinyBytes), 1);
    for (int64_t bytes = kTinyBytes * kGrowth;; bytes *= kGrowth) {
      const Job job = (this->*make)(bytes);
      const double seconds = Seconds(job, 1);
      if (!status_.ok() || seconds > wait + kLongEnough || bytes * kGrowth > most_bytes) {
        return job.work / Beyond(wait, seconds);
      }
    }
  }

  Job Load(int64_t bytes) {
    return {static_cast<double>(bytes),
            [this, from = std::vector<std::byte>(bytes), to = Take(device_.Allocate(bytes))] {
              return stream_->Write({{{from, {*to}}}});
            }};
  }

  Job Copy(int64_t bytes) {
    return {2 * static_cast<double>(bytes),
            [=, this, from = Zeros(bytes), to = Take(device_.Allocate(bytes))] {
              return stream_->Copy({*from}, {*to}, bytes);
            }};
  }

  Job Compute(int64_t bytes) {
    const ir::Kernel kernel = Polynomial();
    const int64_t count = bytes / SizeOf(kFloat);
    return {static_cast<double>(count * (std::ssize(kernel.program) + 1)),
            Launcher(kernel, {count}, 1, {{1}, {1}}, bytes)};
  }

  Job Multiply(int64_t bytes) {
    const auto side = static_cast<int64_t>(std::sqrt(bytes / SizeOf(kFloat)));
    const ir::Operand matrix = {ir::Source::kBuffer, kFloat};
    return {std::pow(side, 3),
            Launcher({ir::Skeleton::kMatmul, {matrix, matrix}}, {side, side, side}, 2,
                     {{side, 0, 1}, {0, 1, side}, {side, 1, 0}}, bytes)};
  }

 private:
  using Buffer = std::shared_ptr<kernels::Memory>;

  // A difference of two noisy times could be anything, so it is held to a share of the longer.
  static double Beyond(double base, double seconds) {
    return std::max(seconds - base, seconds / 4);
  }

  double Seconds(const Job& job, int times) {
    using Clock = std::chrono::steady_clock;
    double least = std::numeric_limits<double>::infinity();
    for (int trial = 0; trial < kTrials && status_.ok(); ++trial) {
      const Clock::time_point start = Clock::now();
      for (int i = 0; i < times; ++i) status_.Update(job.queue());
      Finish();
      least = std::min(least, std::chrono::duration<double>(Clock::now() - start).count());
    }
    return least;
  }

  void Finish() { status_.Update(stream_->Submit().Wait()); }

  template <typename T>
  std::shared_ptr<T> Take(absl::StatusOr<std::unique_ptr<T>> made) {
    status_.Update(made.status());
    return std::move(made).value_or(nullptr);
  }

  // Old bytes might be subnormal numbers, which are slow.
  Buffer Zeros(int64_t bytes) {
    Buffer buffer = Take(device_.Allocate(bytes));
    if (!status_.ok()) return buffer;
    const std::array<std::byte, kTinyBytes> zeros = {};
    status_.Update(stream_->Write({{{zeros, {*buffer}}}}));
    for (int64_t done = kTinyBytes; done < bytes; done *= 2) {
      status_.Update(stream_->Copy({*buffer}, {*buffer, done}, done));
    }
    Finish();
    return buffer;
  }

  // `strides` are the operands' and then the output's. All operands share one buffer.
  std::function<absl::Status()> Launcher(const ir::Kernel& kernel, const ir::Shape& shape,
                                         int row_rank, const std::vector<ir::Strides>& strides,
                                         int64_t bytes) {
    const auto with_geometry = [=, from = Zeros(bytes),
                                to = Take(device_.Allocate(bytes))](const auto& use) {
      std::vector<kernels::Argument> operands(strides.size() - 1);
      for (size_t i = 0; i < operands.size(); ++i) operands[i] = {&strides[i], 0, from.get()};
      return use(kernels::Geometry{shape, row_rank, operands, {&strides.back(), 0, to.get()}, 0});
    };
    const std::shared_ptr<const kernels::Schedule> schedule =
        with_geometry([&](const auto& geometry) { return device_.Fit(kernel, geometry); });
    const std::shared_ptr<kernels::Program> program = Take(device_.Compile(kernel, *schedule));
    return [=, this] {
      return with_geometry([&](const auto& geometry) {
        const auto go_on = [] { return absl::OkStatus(); };
        return stream_->Launch(*program, {geometry, *schedule, nullptr, go_on});
      });
    };
  }

  kernels::Device& device_;
  const std::unique_ptr<kernels::Stream> stream_ = device_.CreateStream(kernels::Purpose::kCompute);
  absl::Status status_;
};

struct Term {
  std::string_view name;
  double& value;
  bool is_time = false;
};

std::array<Term, 11> TermsOf(plan::Costs& costs) {
  return {{{"cpu-launch", costs.cpu.launch, true},
           {"cpu-memory", costs.cpu.memory},
           {"cpu-arithmetic", costs.cpu.arithmetic},
           {"cpu-products", costs.cpu.products},
           {"gpu-launch", costs.gpu.launch, true},
           {"gpu-memory", costs.gpu.memory},
           {"gpu-arithmetic", costs.gpu.arithmetic},
           {"gpu-products", costs.gpu.products},
           {"gpu-wait", costs.gpu_wait, true},
           {"bus-latency", costs.bus_latency, true},
           {"bus-bandwidth", costs.bus_bandwidth}}};
}

// The machine may be busy just now, and that must not keep work off its GPU for good.
plan::Costs WithinReason(plan::Costs measured) {
  constexpr double kWorst = 10;
  plan::Costs typical;
  const auto bounds = TermsOf(typical);
  const auto terms = TermsOf(measured);
  for (size_t i = 0; i < terms.size(); ++i) {
    double& value = terms[i].value;
    value = terms[i].is_time ? std::min(value, bounds[i].value * kWorst)
                             : std::max(value, bounds[i].value / kWorst);
  }
  return measured;
}

absl::Status SetTerm(const Term& term, const std::string& text) {
  absl::Duration time;
  if (term.is_time && absl::ParseDuration(text, &time) && time >= absl::ZeroDuration() &&
      time <= absl::Hours(1)) {
    term.value = absl::ToDoubleSeconds(time);
    return absl::OkStatus();
  }
  if (!term.is_time && absl::SimpleAtod(text, &term.value) && term.value >= 1 &&
      std::isfinite(term.value)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(
      fmt::format("expected {} to be {}", term.name,
                  term.is_time ? "a time of up to 1h, such as 3us"
                               : "an amount each second of at least 1, such as 2e10"));
}

}  // namespace

absl::StatusOr<plan::Costs> MeasureCosts(kernels::Device& gpu, int64_t gpu_bytes,
                                         kernels::Device& host) {
  plan::Costs costs;
  Gauge on_host(host);
  costs.cpu = {.launch = on_host.LatenciesOf(&Gauge::Multiply).further,
               .memory = on_host.RateOf(&Gauge::Copy, kMostHostBytes),
               .arithmetic = on_host.RateOf(&Gauge::Compute, kMostHostBytes),
               .products = on_host.RateOf(&Gauge::Multiply, kMostHostBytes)};
  if (!on_host.status().ok()) return on_host.status();

  Gauge on_gpu(gpu);
  const int64_t most_bytes = std::min(kMostGpuBytes, gpu_bytes / 4);
  const auto [first, further] = on_gpu.LatenciesOf(&Gauge::Copy);
  costs.gpu_wait = first;
  costs.gpu.launch = costs.cpu.launch + std::max(further, kQuickestGpuKernel);
  costs.gpu.memory = on_gpu.RateOf(&Gauge::Copy, most_bytes);
  costs.gpu.products = costs.gpu.arithmetic = kGpuInstructionsPerByte * costs.gpu.memory;
  costs.bus_latency = on_gpu.LatenciesOf(&Gauge::Load).further;
  costs.bus_bandwidth = on_gpu.RateOf(&Gauge::Load, std::min(kMostHostBytes, most_bytes));
  gpu.Trim();
  if (!on_gpu.status().ok()) return on_gpu.status();
  // An integrated GPU may well be that far from the typical one.
  return gpu.info().borrows_memory ? costs : WithinReason(costs);
}

absl::StatusOr<plan::Costs> ParseCosts(const std::string& text) {
  plan::Costs costs;
  const auto terms = TermsOf(costs);
  const std::vector<std::string> items =
      absl::StrSplit(absl::AsciiStrToLower(text), ',', absl::SkipWhitespace());
  for (const std::string& item : items) {
    std::pair<std::string, std::string> parts = absl::StrSplit(item, absl::MaxSplits('=', 1));
    absl::StripAsciiWhitespace(&parts.first);
    absl::StripAsciiWhitespace(&parts.second);
    if (parts.first == "typical" && parts.second.empty()) continue;
    const auto term = std::ranges::find(terms, parts.first, &Term::name);
    if (term == terms.end()) {
      return absl::InvalidArgumentError(
          fmt::format("{} is not a cost: expected typical, or some of {}",
                      graph::Quote(parts.first), ToString(plan::Costs())));
    }
    if (absl::Status status = SetTerm(*term, parts.second); !status.ok()) return status;
  }
  return costs;
}

std::string ToString(plan::Costs costs) {
  std::vector<std::string> items;
  for (const auto& [name, value, is_time] : TermsOf(costs)) {
    items.push_back(is_time ? fmt::format("{}={:.2f}us", name, value * 1e6)
                            : fmt::format("{}={:.3g}", name, value));
  }
  return fmt::format("{}", fmt::join(items, ","));
}

}  // namespace tensord::app

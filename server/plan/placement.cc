// A step may go to the host only if all that it reads is there. So data on the GPU stays there, and
// the host never waits for it in the middle of a plan. Of the steps that may, a backward pass adds
// up what each would gain for later ones by leaving its result on the GPU, and a forward pass
// compares that and its own gain with the cost of bringing its operands over.
#include "server/plan/placement.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>
#include <vector>

#include "kernels/ir/attention.h"
#include "kernels/ir/key.h"

namespace tensord::plan {
namespace {

using Reason = Choice::Reason;

// How many runs are taken to share the crossing of a resident input. Without that, training would
// stay on the host for good if no single step paid for moving the weights.
constexpr double kRunsOfResident = 8;
// Of the results that are made ahead of their turn.
constexpr int64_t kMostBytesAhead = 4 << 20;

bool HasAttention(const Step& step, bool (*is_form)(ir::AttentionForm)) {
  return std::ranges::any_of(step.launches, [&](const Launch& launch) {
    return launch.kernel.skeleton == ir::Skeleton::kAttention &&
           is_form(ir::Attention::FormOf(launch.kernel));
  });
}

bool FindsStatistics(const Step& step) {
  return HasAttention(step, [](auto form) { return form == ir::AttentionForm::kStatistics; });
}

class Placer {
 public:
  Placer(const graph::Graph& graph, std::span<const Result> results,
         const Circumstances& circumstances, const Costs& costs, Plan& plan)
      : devices_(graph.settings.devices),
        circumstances_(circumstances),
        costs_(costs),
        steps_(plan.steps),
        uses_(plan.buffers),
        buffers_(plan.buffer_count),
        estimates_(steps_.size()) {
    for (size_t i = 0; i < results.size(); ++i) {
      if (results[i].is_fetched) buffers_[plan.results[i].slot].is_fetched = true;
    }
    for (size_t i = 0; i < steps_.size(); ++i) {
      const Step& step = steps_[i];
      for (const BufferId id : step.reads) ++buffers_[id].readers;
      estimates_[i] = EstimateOf(step, uses_, costs);
    }
  }

  void Run() {
    circumstances_.iterations > 1 ? PlaceLoop() : PlaceWithAttention();
    for (const Step& step : steps_) {
      for (BufferId id = step.output; id < step.output_end(); ++id) {
        uses_[id].on_host = step.call ? buffers_[id].on_host : step.on_host;
      }
    }
  }

 private:
  struct Buffer {
    int32_t readers = 0;
    bool is_fetched = false;

    // The rest is set anew for each sweep.
    bool on_host = false;
    // It is on the GPU, or will get there whatever is chosen.
    bool on_gpu = false;
    // How many runs share its crossing.
    double runs = 1;
    // What its readers would gain from finding it on the GPU, and what others would lose.
    double gain = 0;
    double loss = 0;
  };

  // It is this pass's to place.
  bool IsOpen(const Step& step) const {
    return devices_[step.device].is_automatic && !step.call && step.gap.empty();
  }
  bool IsOnHost(const Step& step) const {
    return step.on_host || !devices_[step.device].is_accelerator;
  }
  bool IsInput(BufferId id) const { return id < std::ssize(circumstances_.inputs); }

  void PlaceWithAttention() {
    PlaceSingly();
    const auto is_on_gpu = [&](const Step& step) {
      return !IsOnHost(step) && HasAttention(step, ir::IsGradient);
    };
    const auto is_on_host = [](const Step& step) { return step.on_host && FindsStatistics(step); };
    // Each must come to the same bits for a score, and two kinds of device do not.
    if (std::ranges::any_of(steps_, is_on_gpu) && std::ranges::any_of(steps_, is_on_host)) {
      statistics_on_gpu_ = true;
      PlaceSingly();
    }
  }

  void PlaceSingly() {
    const bool needs_gpu = FindCandidates();
    AddUpGains();
    Sweep([&](size_t position) { return Choose(position); });
    if (needs_gpu) return;
    const Estimate totals = TotalsOfGpuSteps(1);
    if (totals.gpu < totals.cpu) return;
    for (Step& step : steps_) {
      if (IsOpen(step) && !step.on_host) SetByTotals(step, totals, Reason::kNotWorthTheTrip);
    }
  }

  // All on one side. State then stays where the next iteration looks for it, and a GPU can replay
  // iterations with no copy between them.
  void PlaceLoop() {
    bool needs_gpu = FindCandidates();
    // Even one that no step reads may be an input of the next iteration.
    for (BufferId id = 0; id < std::ssize(buffers_); ++id) {
      needs_gpu = needs_gpu || (uses_[id].bytes > 0 && !buffers_[id].on_host);
    }
    for (Step& step : steps_) step.on_host = !step.gap.empty();
    const Estimate totals = TotalsOfGpuSteps(static_cast<double>(circumstances_.iterations));
    for (Step& step : steps_) {
      if (!IsOpen(step)) continue;
      if (step.choice.reason != Reason::kHostIsFull && !step.is_custom())
        step.choice.reason = Reason::kLoopOnGpu;
      if (!needs_gpu) SetByTotals(step, totals, Reason::kWholeLoop);
    }
  }

  // Puts all that can be there on the host, and says whether any step is left for a GPU.
  bool FindCandidates() {
    for (BufferId id = 0; id < std::ssize(buffers_); ++id) {
      Buffer& buffer = buffers_[id];
      const graph::DeviceTraits& device = devices_[uses_[id].device];
      buffer.gain = buffer.loss = 0;
      buffer.on_gpu = false;
      if (!IsInput(id)) continue;
      const Presence pinned = device.is_accelerator ? Presence::kOnGpu : Presence::kOnHost;
      const Presence presence = device.is_automatic ? circumstances_.inputs[id] : pinned;
      buffer.on_host = presence != Presence::kOnGpu;
      buffer.on_gpu = presence <= Presence::kOnBoth;
      buffer.runs = presence == Presence::kOnHost ? kRunsOfResident : 1;
    }
    bool needs_gpu = false;
    Sweep([](size_t /*position*/) { return true; });
    for (const Step& step : steps_) {
      if (step.call || IsOnHost(step)) continue;
      needs_gpu = true;
      for (const BufferId id : step.reads) buffers_[id].on_gpu = true;
    }
    return needs_gpu;
  }

  // For all that the steps make, none of which is taken to be freed. Some inputs have yet to be
  // stored, so they count too.
  double HostRoom() const {
    if (!circumstances_.host_room) return std::numeric_limits<double>::infinity();
    auto room = static_cast<double>(*circumstances_.host_room);
    for (BufferId id = 0; IsInput(id); ++id) {
      if (buffers_[id].on_host) room -= static_cast<double>(uses_[id].bytes);
    }
    return room;
  }

  // Goes through the steps in order, and asks of each that has a choice whether it takes the host.
  template <typename Chooser>
  void Sweep(Chooser takes_host) {
    double room = HostRoom();
    for (size_t position = 0; position < steps_.size(); ++position) {
      Step& step = steps_[position];
      const auto away =
          std::ranges::find_if_not(step.reads, [&](BufferId id) { return buffers_[id].on_host; });
      if (step.call) {
        FollowCall(step, away == step.reads.end());
        continue;
      }
      step.on_host = !step.gap.empty();
      if (!IsOpen(step)) {
        step.choice.reason = Reason::kPinned;
      } else if (step.is_custom()) {
        step.choice.reason = Reason::kCustom;
      } else if (away != step.reads.end()) {
        step.choice.reason = Reason::kReadsFromGpu;
        step.choice.operand = *away;
      } else if (statistics_on_gpu_ && FindsStatistics(step)) {
        step.choice.reason = Reason::kWithGradients;
      } else if (static_cast<double>(step.type.bytes()) > room) {
        step.choice.reason = Reason::kHostIsFull;
      } else {
        step.on_host = takes_host(position);
      }
      if (step.on_host) room -= static_cast<double>(step.type.bytes());
      buffers_[step.output].on_host = IsOnHost(step);
    }
  }

  // Where a program leaves its results is up to its own plan. A small one that it makes from the
  // host's data is taken to be on both sides, since a wrong guess then costs little.
  void FollowCall(const Step& step, bool reads_from_host) {
    for (BufferId id = step.output; id < step.output_end(); ++id) {
      const graph::DeviceTraits& device = devices_[uses_[id].device];
      buffers_[id].on_gpu = device.is_accelerator;
      buffers_[id].on_host = !device.is_accelerator || (device.is_automatic && reads_from_host &&
                                                        uses_[id].bytes <= kSmallBytes);
    }
  }

  // Of small copies, the latency is counted once for the whole plan.
  double CopySeconds(BufferId id) const {
    const int64_t bytes = uses_[id].bytes;
    return static_cast<double>(bytes) / costs_.bus_bandwidth +
           (bytes > kSmallBytes ? costs_.bus_latency : 0);
  }

  // One reader's part in bringing a buffer to the GPU.
  double Crossing(BufferId id) const {
    const Buffer& buffer = buffers_[id];
    return buffer.on_gpu ? 0 : CopySeconds(id) / buffer.readers / buffer.runs;
  }

  // What is gained later if a step's output is on the GPU. No more than its crossing can be, since
  // the readers could pay for that instead.
  double LaterGain(BufferId id) const {
    const Buffer& buffer = buffers_[id];
    const double copy = CopySeconds(id);
    return (buffer.on_gpu ? copy : std::min(buffer.gain, copy)) - buffer.loss -
           (buffer.is_fetched ? copy : 0);
  }

  // Of running a step on the GPU, if its operands were there.
  double GainOf(size_t position) const {
    return estimates_[position].cpu - estimates_[position].gpu + LaterGain(steps_[position].output);
  }

  void AddUpGains() {
    for (size_t position = steps_.size(); position-- > 0;) {
      const Step& step = steps_[position];
      if (step.call || !IsOnHost(step)) continue;
      if (!IsOpen(step)) {
        for (const BufferId id : step.reads) buffers_[id].loss += CopySeconds(id);
        continue;
      }
      double gain = GainOf(position);
      int makers = 0;
      for (const BufferId id : step.reads) {
        if (IsInput(id)) {
          gain -= Crossing(id);
        } else {
          ++makers;
        }
      }
      // Shared out, so that no gain counts twice where paths meet.
      for (const BufferId id : step.reads) {
        if (IsInput(id)) continue;
        (gain > 0 ? buffers_[id].gain : buffers_[id].loss) += std::abs(gain) / makers;
      }
    }
  }

  bool Choose(size_t position) {
    Step& step = steps_[position];
    double crossing = 0;
    for (const BufferId id : step.reads) crossing += Crossing(id);
    step.choice = {.reason = Reason::kCompared,
                   .cpu_seconds = static_cast<float>(estimates_[position].cpu),
                   .gpu_seconds = static_cast<float>(estimates_[position].gpu),
                   .crossing_seconds = static_cast<float>(crossing),
                   .later_seconds = static_cast<float>(LaterGain(step.output))};
    return GainOf(position) <= crossing;
  }

  // Of one iteration's steps that are now on the GPU: there, with all that it takes, or on the
  // host.
  Estimate TotalsOfGpuSteps(double iterations) const {
    Estimate totals;
    std::vector<bool> made_on_gpu(buffers_.size());
    std::vector<bool> crosses(buffers_.size());
    for (size_t position = 0; position < steps_.size(); ++position) {
      const Step& step = steps_[position];
      if (step.call) continue;
      const bool on_gpu = !IsOnHost(step);
      for (const BufferId id : step.reads) {
        if (on_gpu ? !made_on_gpu[id] && !buffers_[id].on_gpu : made_on_gpu[id]) crosses[id] = true;
      }
      if (!on_gpu) continue;
      made_on_gpu[step.output] = true;
      crosses[step.output] = buffers_[step.output].is_fetched;
      totals.cpu += estimates_[position].cpu;
      totals.gpu += estimates_[position].gpu;
    }
    for (BufferId id = 0; id < std::ssize(buffers_); ++id) {
      const double runs = IsInput(id) ? std::max(buffers_[id].runs, iterations) : 1;
      if (crosses[id]) totals.gpu += CopySeconds(id) / runs;
    }
    totals.gpu += costs_.bus_latency / iterations;
    totals.gpu += costs_.gpu_wait / (circumstances_.waits ? 1 : iterations);
    return totals;
  }

  static void SetByTotals(Step& step, const Estimate& totals, Reason reason) {
    step.on_host = totals.cpu <= totals.gpu;
    step.choice = {.reason = reason,
                   .cpu_seconds = static_cast<float>(totals.cpu),
                   .gpu_seconds = static_cast<float>(totals.gpu)};
  }

  std::span<const graph::DeviceTraits> devices_;
  const Circumstances& circumstances_;
  const Costs& costs_;
  std::vector<Step>& steps_;
  std::vector<BufferUse>& uses_;
  std::vector<Buffer> buffers_;
  // By step.
  std::vector<Estimate> estimates_;
  bool statistics_on_gpu_ = false;
};

// A custom kernel means nothing to the host, so it stays, and its device refuses it.
void SendGapsToHost(std::span<const graph::DeviceTraits> devices, Plan& plan) {
  for (Step& step : plan.steps) {
    const auto look_at = [&](const Launch& launch) {
      if (step.gap.empty())
        step.gap = devices[step.device].gaps.Find(launch.kernel, launch.parameters);
    };
    if (step.is_custom()) continue;
    std::ranges::for_each(step.launches, look_at);
    if (const Launch* copy = step.base_copy()) look_at(*copy);
    if (!step.gap.empty()) step.on_host = step.fallback = true;
  }
}

void MoveHostStepsAhead(Plan& plan) {
  std::vector<Step> ahead;
  std::vector<Step> behind;
  std::vector<bool> made_behind(plan.buffer_count);
  std::vector<bool> read_behind(plan.buffer_count);
  int64_t bytes_ahead = 0;
  for (Step& step : plan.steps) {
    // An update that passed a reader of its base could not write in place.
    bool moves = step.on_host && !(step.base && read_behind[step.base->view.slot]) &&
                 std::ranges::none_of(step.reads, [&](BufferId id) { return made_behind[id]; });
    if (moves && !behind.empty()) {
      moves = bytes_ahead + step.type.bytes() <= kMostBytesAhead;
      if (moves) bytes_ahead += step.type.bytes();
    }
    if (!moves) {
      for (const BufferId id : step.reads) read_behind[id] = true;
      for (BufferId id = step.output; id < step.output_end(); ++id) made_behind[id] = true;
    }
    (moves ? ahead : behind).push_back(std::move(step));
  }
  std::ranges::move(behind, std::ranges::move(ahead, plan.steps.begin()).out);
}

}  // namespace

std::string Circumstances::Key() const {
  ir::KeyWriter key;
  key.Add(iterations, waits, host_room.has_value(), host_room.value_or(0));
  key.AddList(inputs);
  return std::move(key).Finish();
}

void PlaceSteps(const graph::Graph& graph, std::span<const Result> results,
                const Circumstances& circumstances, Plan& plan) {
  const auto devices = graph.settings.devices;
  SendGapsToHost(devices, plan);
  // A session has one automatic device.
  const auto automatic = std::ranges::find_if(
      plan.steps, [&](const Step& step) { return devices[step.device].is_automatic; });
  if (automatic == plan.steps.end()) return;
  Placer(graph, results, circumstances, circumstances.costs[devices[automatic->device].hardware],
         plan)
      .Run();
  MoveHostStepsAhead(plan);
}

}  // namespace tensord::plan

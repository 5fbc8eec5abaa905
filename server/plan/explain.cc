#include "server/plan/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <vector>

#include "absl/strings/str_replace.h"

namespace tensord::plan {
namespace {

// A longer list is cut, so that the answer fits in a message whatever the batch.
constexpr size_t kMostShown = 100;
constexpr size_t kMostTextBytes = 1 << 20;

std::string List(std::vector<std::string> items) {
  if (const size_t count = items.size(); count > kMostShown) {
    items.resize(kMostShown);
    items.push_back(fmt::format("and {} more", count - kMostShown));
  }
  return fmt::format("{}", fmt::join(items, ", "));
}

std::string DotString(const std::string& text) {
  return "\"" + absl::StrReplaceAll(text, {{"\\", "\\\\"}, {"\"", "\\\""}, {"\n", "\\n"}}) + "\"";
}

std::string WorkOf(const Step& step) {
  const size_t count = step.launches.size();
  if (step.call) return "program";
  if (count == 0) return step.origin ? "transfer" : "no kernel";
  const std::string_view skeleton = Name(step.launches[0].kernel.skeleton);
  return count == 1 ? fmt::format("{} kernel", skeleton)
                    : fmt::format("{} {} kernels", count, skeleton);
}

std::string Time(double seconds) {
  if (seconds >= 1) return fmt::format("{:.1f} s", seconds);
  return seconds >= 1e-3 ? fmt::format("{:.1f} ms", seconds * 1e3)
                         : fmt::format("{:.1f} us", seconds * 1e6);
}

std::string Comparison(const Choice& choice) {
  constexpr double kLeastShown = 0.05e-6;
  std::string text = fmt::format("about {} on the CPU, and {} on the GPU", Time(choice.cpu_seconds),
                                 Time(choice.gpu_seconds));
  if (choice.crossing_seconds > kLeastShown) {
    text += fmt::format(" after {} of copying", Time(choice.crossing_seconds));
  }
  if (std::abs(choice.later_seconds) > kLeastShown) {
    text += fmt::format("; a result on the GPU {} {} later",
                        choice.later_seconds > 0 ? "saves" : "costs",
                        Time(std::abs(choice.later_seconds)));
  }
  return text;
}

class Explainer {
 public:
  Explainer(const graph::Graph& graph, const Plan& plan, std::span<const OpLabel> ops,
            std::span<const std::string> inputs)
      : graph_(graph),
        plan_(plan),
        ops_(ops),
        devices_(graph.settings.devices),
        names_(plan.buffer_count),
        launched_(ops.size()) {
    std::ranges::copy(inputs, names_.begin());
    for (size_t i = 0; i < plan.steps.size(); ++i) {
      const Step& step = plan.steps[i];
      std::fill(names_.begin() + step.output,
                names_.begin() + std::max(step.output_end(), step.output + 1),
                fmt::format("step {}", i));
    }
  }

  Explanation Run(graph::DeviceId home) && {
    size_t launches = 0;
    std::set<std::string_view> devices;
    for (const Step& step : plan_.steps) {
      launches += step.launches.size() - step.companions;
      devices.insert(PlaceOf(step));
    }
    if (devices.empty()) devices.insert(devices_[home].name);
    out_.text = fmt::format("ops: {}, kernel launches: {}, device: {}\n", ops_.size(), launches,
                            fmt::join(devices, " and "));
    out_.graphviz = "digraph plan {\n  node [shape=plaintext];\n";
    for (const Step& step : plan_.steps) Describe(step);
    if (cut_ > 0) {
      out_.text += fmt::format("and {} more steps\n", cut_);
      out_.graphviz += fmt::format("  \"and {} more steps\";\n", cut_);
    }
    DescribeOpsWithNoKernel();
    out_.graphviz += "}\n";
    return std::move(out_);
  }

 private:
  size_t OpOf(NodeId node) const {
    if (node == graph::kNoNode) return ops_.size();
    return std::ranges::upper_bound(ops_, node, {}, &OpLabel::end) - ops_.begin();
  }
  std::string OpName(size_t op) const { return fmt::format("{} {}", op, ops_[op].name); }

  std::string OpsOf(const Step& step) {
    std::vector<size_t> ops = {OpOf(step.node)};
    for (const Launch& launch : step.launches) {
      for (const NodeId node : launch.nodes) ops.push_back(OpOf(node));
    }
    std::ranges::sort(ops);
    ops.erase(std::unique(ops.begin(), ops.end()), ops.end());
    std::erase(ops, ops_.size());  // A copy for a fetch belongs to no op.
    std::vector<std::string> names;
    for (const size_t op : ops) {
      launched_[op] = true;
      names.push_back(OpName(op));
    }
    return names.empty() ? "none" : List(names);
  }

  std::string Buffers(const std::vector<BufferId>& buffers) const {
    std::vector<std::string> names(buffers.size());
    std::ranges::transform(buffers, names.begin(), [&](BufferId buffer) { return names_[buffer]; });
    return List(names);
  }

  // The least that it needs at once, if its accelerator has less; otherwise 0.
  double Excess(const Step& step) const {
    const graph::DeviceTraits& device = devices_[step.device];
    if (!device.is_accelerator || step.on_host || step.call) return 0;
    // By buffer, the longest range that a view has of it.
    std::map<BufferId, int64_t> reads;
    for (const Launch& launch : step.launches) {
      for (size_t i = 0; i < launch.operands.size(); ++i) {
        const View& view = launch.operands[i];
        if (view.source != ir::Source::kBuffer) continue;
        reads[view.slot] = std::max(reads[view.slot], LoadedBytes(launch, i, device.memory_bytes));
      }
    }
    reads[step.donors.empty() ? step.output : step.donors[0]] = step.type.bytes();
    double bytes = 0;
    for (const auto& [buffer, own] : reads) bytes += static_cast<double>(own);
    return bytes > static_cast<double>(device.memory_bytes) ? bytes : 0;
  }

  int64_t LoadedBytes(const Launch& launch, size_t operand, int64_t memory_bytes) const {
    const View& view = launch.operands[operand];
    const BufferUse& buffer = plan_.buffers[view.slot];
    if (view.index_stride != 0 || launch.kernel.skeleton == ir::Skeleton::kBytes ||
        buffer.bytes <= memory_bytes / kLargeBufferDivisor) {
      return buffer.bytes;
    }
    const auto& shapes = launch.operand_shapes;
    const int64_t range = SpanOf(shapes.empty() ? launch.shape : shapes[operand], view.strides) *
                          buffer.element_bytes;
    return 2 * range > buffer.bytes ? buffer.bytes : range;
  }

  std::string_view PlaceOf(const Step& step) const {
    if (step.on_host || Excess(step) > 0) return devices_.back().name;
    return devices_[step.call ? step.device : devices_[step.device].hardware].name;
  }

  std::string WhyThere(const Step& step) const {
    const graph::DeviceTraits& device = devices_[step.device];
    if (const double bytes = Excess(step); bytes > 0) {
      return fmt::format("it cannot fit: it needs {:.0f} bytes at once, and {} may use {}", bytes,
                         devices_[device.hardware].name, device.memory_bytes);
    }
    if (!step.gap.empty()) {
      return fmt::format("{} lacks {}", devices_[device.hardware].name, step.gap);
    }
    if (step.fallback) return "its op's device has no such kernel";
    if (step.call && device.is_automatic) return "its own steps are placed when it starts";
    const Choice& choice = step.choice;
    switch (choice.reason) {
      case Choice::Reason::kPinned:
        break;
      case Choice::Reason::kReadsFromGpu:
        return fmt::format("{} is on the GPU", names_[choice.operand]);
      case Choice::Reason::kWithGradients:
        return "attention's gradients are on the GPU, and must round as it does";
      case Choice::Reason::kHostIsFull:
        return "the host is short of memory";
      case Choice::Reason::kCustom:
        return "a custom kernel runs only on the GPU";
      case Choice::Reason::kCompared:
        return Comparison(choice);
      case Choice::Reason::kLoopOnGpu:
        return "a loop runs on one side, and this one has data on the GPU";
      case Choice::Reason::kNotWorthTheTrip:
        return fmt::format("all that the GPU would speed up takes {}, with the copies and the wait",
                           Comparison(choice));
      case Choice::Reason::kWholeLoop:
        return fmt::format("a loop runs on one side, and an iteration takes {}",
                           Comparison(choice));
    }
    return "it is pinned there";
  }

  void Describe(const Step& step) {
    const std::string ops = OpsOf(step);
    if (std::max(out_.text.size(), out_.graphviz.size()) > kMostTextBytes) {
      ++cut_;
      return;
    }
    const std::string& name = names_[step.output];
    std::string title = fmt::format("{}: {} on {}", name, WorkOf(step), PlaceOf(step));
    if (!step.call) title += " -> " + ir::ToString(step.type);

    out_.text += fmt::format("{}\n  ops: {}\n", title, ops);
    if (devices_.size() > 1) out_.text += fmt::format("  why there: {}\n", WhyThere(step));
    if (step.companions > 0) {
      out_.text += fmt::format("  shares its launch with the next {}\n", step.companions);
    }
    if (!step.reads.empty()) out_.text += fmt::format("  reads: {}\n", Buffers(step.reads));
    if (!step.donors.empty()) {
      out_.text +=
          fmt::format("  overwrites, if nothing else holds it: {}\n", Buffers(step.donors));
    }
    out_.graphviz +=
        fmt::format("  {} [shape=box, label={}];\n", DotString(name),
                    DotString(title + "\n" + absl::StrReplaceAll(ops, {{", ", "\n"}})));
    for (const BufferId buffer : step.reads) {
      out_.graphviz += fmt::format("  {} -> {};\n", DotString(names_[buffer]), DotString(name));
    }
  }

  std::string_view WhyNoKernel(size_t op) const {
    const NodeId last = ops_[op].end - 1;
    if (last < (op == 0 ? 0 : ops_[op - 1].end) || IsLeaf(graph_[last].primitive)) return "free";
    const NodeId representative = plan_.representatives[last];
    if (representative == graph::kNoNode) return "dropped as unused";
    return representative == last ? "free" : "shared with an equal op";
  }

  void DescribeOpsWithNoKernel() {
    std::map<std::string_view, std::vector<std::string>> by_reason;
    for (size_t op = 0; op < ops_.size(); ++op) {
      if (!ops_[op].error.empty()) {
        by_reason["failed"].push_back(fmt::format("{} [{}]", OpName(op), ops_[op].error));
      } else if (!launched_[op]) {
        by_reason[WhyNoKernel(op)].push_back(OpName(op));
      }
    }
    for (const auto& [reason, ops] : by_reason)
      out_.text += fmt::format("{}: {}\n", reason, List(ops));
  }

  const graph::Graph& graph_;
  const Plan& plan_;
  std::span<const OpLabel> ops_;
  std::span<const graph::DeviceTraits> devices_;
  // By buffer.
  std::vector<std::string> names_;
  std::vector<bool> launched_;
  size_t cut_ = 0;
  Explanation out_;
};

}  // namespace

Explanation Explain(const graph::Graph& graph, const Plan& plan, std::span<const OpLabel> ops,
                    std::span<const std::string> inputs, graph::DeviceId home) {
  return Explainer(graph, plan, ops, inputs).Run(home);
}

}  // namespace tensord::plan

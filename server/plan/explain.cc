#include "server/plan/explain.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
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

class Explainer {
 public:
  Explainer(const graph::Graph& graph, const Plan& plan, std::span<const OpLabel> ops,
            std::span<const std::string> inputs, std::span<const std::string> devices)
      : graph_(graph),
        plan_(plan),
        ops_(ops),
        devices_(devices),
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
      devices.insert(devices_[step.device]);
    }
    if (devices.empty()) devices.insert(devices_[home]);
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

  void Describe(const Step& step) {
    const std::string ops = OpsOf(step);
    if (std::max(out_.text.size(), out_.graphviz.size()) > kMostTextBytes) {
      ++cut_;
      return;
    }
    const std::string& name = names_[step.output];
    std::string title = fmt::format("{}: {} on {}", name, WorkOf(step), devices_[step.device]);
    if (!step.call) title += " -> " + ir::ToString(step.type);

    out_.text += fmt::format("{}\n  ops: {}\n", title, ops);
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
  std::span<const std::string> devices_;
  // By buffer.
  std::vector<std::string> names_;
  std::vector<bool> launched_;
  size_t cut_ = 0;
  Explanation out_;
};

}  // namespace

Explanation Explain(const graph::Graph& graph, const Plan& plan, std::span<const OpLabel> ops,
                    std::span<const std::string> inputs, std::span<const std::string> devices,
                    graph::DeviceId home) {
  return Explainer(graph, plan, ops, inputs, devices).Run(home);
}

}  // namespace tensord::plan

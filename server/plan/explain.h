#pragma once

#include <span>
#include <string>
#include <string_view>

#include "server/plan/plan.h"

namespace tensord::plan {

// One of a batch's ops. Its nodes are those from the op before's `end` up to its own.
struct OpLabel {
  // Printable.
  std::string name;
  NodeId end;
  // Why it has no nodes, if it was rejected.
  std::string error;
};

struct Explanation {
  std::string text;
  std::string graphviz;
};

// `inputs` has a printable name for each of the graph's inputs. `home` is the device of a plan with
// no steps.
Explanation Explain(const graph::Graph& graph, const Plan& plan, std::span<const OpLabel> ops,
                    std::span<const std::string> inputs, graph::DeviceId home);

}  // namespace tensord::plan

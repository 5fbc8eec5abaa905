#include "server/graph/vectorize.h"

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "kernels/ir/attention.h"
#include "kernels/ir/convolution.h"
#include "kernels/ir/pooling.h"
#include "server/graph/compute.h"

namespace tensord::graph {
namespace {

ir::Shape Prepend(int64_t side, const ir::Shape& shape) { return Splice(shape, 0, 0, {side}); }

// Joins the first `count` axes.
Value MergeLeading(Value x, int count) {
  const int64_t side = ir::ElementCount({x.shape().begin(), x.shape().begin() + count});
  return Reshape(x, Splice(x.shape(), 0, count, {side}));
}

class Vectorizer {
 public:
  Vectorizer(const Graph& from, Graph& graph, int64_t count)
      : from_(from), graph_(graph), count_(count), forms_(from.size()) {}

  void Bind(NodeId parameter, Value argument, bool is_stacked) {
    (is_stacked ? forms_[parameter].stacked : forms_[parameter].shared) = Storable(argument);
  }

  void Visit(NodeId id) {
    const Node& node = from_[id];
    Forms& forms = forms_[id];
    const Detour detour(graph_, {node.device});
    if (std::ranges::all_of(node.inputs, [&](NodeId input) { return IsShared(input); })) {
      forms.shared = Rebuild(node, [&](NodeId input) { return Shared(input); });
    } else {
      forms.stacked = AllAtOnce(node);
      for (int64_t i = 0; i < count_ && !forms.stacked; ++i) {
        forms.entries.push_back(Rebuild(node, [&](NodeId input) { return Entry(input, i); }));
        graph_.CheckRoom();
      }
    }
  }

  Value Stacked(NodeId id) {
    Forms& forms = forms_[id];
    const ir::Shape& shape = from_[id].type.shape;
    const Detour detour(graph_, {from_[id].device});
    if (forms.stacked) return *forms.stacked;
    if (forms.shared) return Broadcast(*forms.shared, Prepend(count_, shape));
    Values parts;
    for (const Value entry : forms.entries) parts.push_back(Reshape(entry, Prepend(1, shape)));
    graph_.spent += count_;
    return forms.stacked.emplace(Concat(parts, 0));
  }

 private:
  // What stands for a node. Either of the last two is made from the other when it is needed.
  struct Forms {
    // It is the same for every entry.
    std::optional<Value> shared;
    std::optional<Value> stacked;
    std::vector<Value> entries;
  };

  bool IsShared(NodeId id) const { return forms_[id].shared.has_value(); }
  Value Shared(NodeId id) const { return forms_[id].shared.value(); }

  Value Entry(NodeId id, int64_t i) {
    if (IsShared(id)) return Shared(id);
    std::vector<Value>& entries = forms_[id].entries;
    const Detour detour(graph_, {from_[id].device});
    while (std::ssize(entries) <= i) {
      const Value entry =
          Reshape(SliceAxis(Stacked(id), 0, std::ssize(entries), 1), from_[id].type.shape);
      entries.push_back(from_[id].row_major ? RowMajor(entry) : entry);
    }
    return entries[i];
  }

  Value Rebuild(Node node, absl::FunctionRef<Value(NodeId)> input_for) {
    for (NodeId& input : node.inputs) input = input_for(input).id();
    return Transplant(std::move(node), from_, graph_);
  }

  // For a primitive that treats a further first axis as it does its others.
  Value WithLeadingAxis(Node node) {
    node.type.shape = Prepend(count_, node.type.shape);
    return Rebuild(node, [&](NodeId input) {
      const bool serves_any_shape =
          node.primitive == Primitive::kMap && from_[input].primitive == Primitive::kConstant;
      return serves_any_shape ? Shared(input) : Stacked(input);
    });
  }

  // With sides of 1 after the first, up to an entry's `rank`.
  Value Padded(NodeId id, int rank) {
    const Value x = Stacked(id);
    return Reshape(x, Splice(x.shape(), 1, 0, ir::Shape(rank + 1 - x.rank(), 1)));
  }

  Window EveryEntrysWindow(const Node& node, const ir::Shape& sizes) {
    Window window = {{Constant(graph_, int64_t{0}, ir::DType::kInt64)},
                     Prepend(count_, sizes),
                     Prepend(1, node.dims)};
    for (const NodeId start : std::span(node.inputs).last(node.dims.size())) {
      window.starts.push_back(Shared(start));
    }
    return window;
  }

  // None if it must run for each entry in turn.
  std::optional<Value> AllAtOnce(Node node) {
    const NodeId first = node.inputs[0];
    const ir::Shape shape = Prepend(count_, node.type.shape);
    switch (node.primitive) {
      case Primitive::kAlias:
        return Stacked(first);
      case Primitive::kReshape:
        return Reshape(Stacked(first), shape);
      case Primitive::kBroadcast:
        return Broadcast(Padded(first, node.type.rank()), shape);
      case Primitive::kSlice:
        return Slice(Stacked(first), EveryEntrysWindow(node, node.type.shape));
      case Primitive::kUpdate:
        return Update(Stacked(first), Stacked(node.inputs[1]),
                      EveryEntrysWindow(node, from_[node.inputs[1]].type.shape));
      case Primitive::kTranspose:
        node.dims = Prepend(-1, node.dims);
        [[fallthrough]];
      case Primitive::kReduce:
      case Primitive::kGather:
      case Primitive::kScan:
      case Primitive::kConcat:
        for (int64_t& axis : node.dims) ++axis;
        [[fallthrough]];
      case Primitive::kMap:
      case Primitive::kTopK:
      case Primitive::kSort:
      case Primitive::kArgSort:
      case Primitive::kTransfer:
        return WithLeadingAxis(std::move(node));
      case Primitive::kRoutine:
        if (!ir::HasOneResult(static_cast<ir::Routine>(node.dims[0]))) return std::nullopt;
        return WithLeadingAxis(std::move(node));
      case Primitive::kMatmul:
        return Product(std::move(node));
      case Primitive::kSpecial:
        return SpecialKernel(std::move(node));
      default:
        return std::nullopt;
    }
  }

  // A shared matrix meets the rows of all entries in one product, and so is read once.
  Value Product(Node node) {
    const NodeId left = node.inputs[0];
    const NodeId right = node.inputs[1];
    const int rank = node.type.rank();
    const ir::Shape shape = Prepend(count_, node.type.shape);
    const auto multiply = [&](Value a, Value b, ir::Shape result) {
      node.type.shape = std::move(result);
      node.inputs = {a.id(), b.id()};
      return Transplant(node, from_, graph_);
    };
    const auto by_rows = [&](Value stacked, Value matrix) {
      const Value rows = MergeLeading(stacked, rank);
      const Value product = multiply(rows, matrix, {rows.shape()[0], matrix.shape()[1]});
      return Reshape(product, WithSide(stacked.shape(), rank, matrix.shape()[1]));
    };
    const auto turned = [](Value x) { return SwapAxes(x, x.rank() - 2, x.rank() - 1); };
    const auto is_matrix = [&](NodeId id) { return IsShared(id) && from_[id].type.rank() == 2; };
    if (is_matrix(right)) return by_rows(Stacked(left), Shared(right));
    if (is_matrix(left)) return turned(by_rows(turned(Stacked(right)), turned(Shared(left))));
    const auto operand = [&](NodeId id) { return IsShared(id) ? Shared(id) : Padded(id, rank); };
    const Value a = operand(left);
    return multiply(a, operand(right), shape);
  }

  // The kernels of a forward pass, which have a batch of their own for the entries to join.
  std::optional<Value> SpecialKernel(Node node) {
    const auto set_parameters = [&](const ir::Dims& parameters) {
      node.dims = Splice(node.dims, 2, std::ssize(node.parameters()), parameters);
    };
    const auto skeleton = static_cast<ir::Skeleton>(node.dims[0]);
    if (skeleton == ir::Skeleton::kAttention) {
      ir::Attention sizes = ir::Attention::From(node.parameters());
      sizes.batch = Prepend(count_, sizes.batch);
      ++sizes.line_axis;
      set_parameters(sizes.Parameters());
      return WithLeadingAxis(std::move(node));
    }
    const bool convolves = skeleton == ir::Skeleton::kConvolution &&
                           node.slot == static_cast<int>(ir::ConvolutionForm::kResult) &&
                           IsShared(node.inputs[1]);
    if (convolves) {
      auto sizes = ir::FromParameters<ir::Convolution>(node.parameters());
      sizes.batch *= count_;
      set_parameters(ToParameters(sizes));
    } else if (skeleton == ir::Skeleton::kPooling) {
      auto sizes = ir::FromParameters<ir::Pooling>(node.parameters());
      sizes.planes *= count_;
      set_parameters(ToParameters(sizes));
    } else {
      return std::nullopt;
    }
    const ir::Shape shape = Prepend(count_, node.type.shape);
    node.type.shape[0] *= count_;
    const auto joined = [&](NodeId id) {
      return convolves && IsShared(id) ? Shared(id) : MergeLeading(Stacked(id), 2);
    };
    return Reshape(Rebuild(node, joined), shape);
  }

  const Graph& from_;
  Graph& graph_;
  const int64_t count_;
  std::vector<Forms> forms_;
};

}  // namespace

Values Vectorize(const Subgraph& subgraph, std::span<const Value> arguments, size_t stacked) {
  const Graph& from = subgraph.graph;
  Graph& graph = arguments[0].graph();
  Vectorizer vectorizer(from, graph, arguments[0].shape()[0]);
  const std::vector<bool> needed = NeededFor(from, subgraph.results);
  for (NodeId id = 0; id < from.size(); ++id) {
    if (from[id].primitive == Primitive::kInput) {
      vectorizer.Bind(id, arguments[from[id].slot], std::cmp_less(from[id].slot, stacked));
    } else if (needed[id]) {
      vectorizer.Visit(id);
    }
  }
  Values results;
  for (const NodeId id : subgraph.results) results.push_back(vectorizer.Stacked(id));
  graph.CheckRoom();
  return results;
}

}  // namespace tensord::graph

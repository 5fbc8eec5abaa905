// Trees of tensors: what traced functions take and give, optimisers update and checkpoints hold.
//
// A tree is a Tensor; a setting (a number, an enum or a string); a std::vector, array, tuple, pair,
// optional or map from strings, of trees; or a struct that names each of its members in `Visit`:
//
//   struct Mlp {
//     nn::LinearLayer hidden, output;
//     void Visit(TreeVisitor& visit) { visit("hidden", hidden), visit("output", output); }
//   };
//
// A tensor's path joins the names above it with dots, as in PyTorch: "layers.0.weight".
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

#include "tensord/tensor.h"
#include "tensord/types.h"

namespace tensord {

class Session;
class TreeView;

namespace client {

template <typename T>
concept OwnedTree = !std::derived_from<T, TreeView>;
template <typename T>
concept WritableTree = OwnedTree<T> && !std::is_const_v<T>;

struct AnyMember {
  template <typename T>
  operator T() const;  // NOLINT(google-explicit-constructor)
};

// How many members an aggregate has, if that is at most kIndex's count. For any other type, 0.
template <typename T, size_t... kIndex>
constexpr size_t MemberCount(std::index_sequence<kIndex...> /*unused*/) {
  constexpr size_t kCount = sizeof...(kIndex);
  if constexpr (kCount == 0 || !std::is_aggregate_v<T>) {
    return 0;
  } else if constexpr (requires { T{(static_cast<void>(kIndex), AnyMember())...}; }) {
    return kCount;
  } else {
    return MemberCount<T>(std::make_index_sequence<kCount - 1>());
  }
}

struct Leaf {
  std::string path;
  Tensor* tensor;
  bool is_buffer;
};

// A tree, flattened. An empty tensor and a container's size count as settings.
struct Outline {
  std::vector<Leaf> leaves;
  // Paths and values.
  std::vector<std::pair<std::string, std::string>> settings;
  // Whether a struct seems to have a member that its `Visit` leaves out.
  bool incomplete = false;
};

}  // namespace client

class TreeVisitor {
 public:
  template <typename T>
  void operator()(std::string_view name, T& child) {
    Ignore(child);
    const size_t length = Enter(name);
    Walk(child);
    path_.resize(length);
  }

  // For tensors that are not trained, such as running statistics. They get no gradient.
  template <typename T>
  void Buffer(std::string_view name, T& child) {
    const bool outer = std::exchange(in_buffer_, true);
    (*this)(name, child);
    in_buffer_ = outer;
  }

  // For a member that no traced function's ops depend on. A function is traced at each call if it
  // takes a struct with a member that is neither visited nor ignored. Only in a struct that is no
  // aggregate, or has over 32 members, can one that is as small as padding go unnoticed.
  template <typename T>
  void Ignore(const T& member) {
    members_.push_back(ExtentOf(member));
  }

 private:
  friend class TreeView;

  struct Extent {
    uintptr_t start;
    size_t size;
    size_t alignment;
  };

  template <typename T>
  static Extent ExtentOf(const T& object) {
    return {reinterpret_cast<uintptr_t>(&object), std::is_empty_v<T> ? 0 : sizeof(T), alignof(T)};
  }

  template <typename T>
  void Walk(T& node) {
    if constexpr (std::same_as<T, Tensor> || std::same_as<T, Session>) {
      Add(node);
    } else if constexpr (Element<std::remove_const_t<T>>) {
      AddSetting(ToString(Scalar(node)));
    } else if constexpr (std::is_enum_v<T>) {
      AddSetting(std::to_string(static_cast<int64_t>(node)));
    } else if constexpr (std::convertible_to<T, std::string_view>) {
      AddSetting(std::string(node));
    } else if constexpr (requires { node.Visit(*this); }) {
      const size_t first = members_.size();
      node.Visit(*this);
      CheckCover(ExtentOf(node), first, client::MemberCount<T>(std::make_index_sequence<32>()));
    } else if constexpr (requires { node.has_value(), *node; }) {
      node ? Walk(*node) : AddSetting("nothing");
    } else if constexpr (requires { typename T::mapped_type; }) {
      AddSize(node.size());
      for (auto& [name, child] : node) (*this)(name, child);
    } else if constexpr (requires { node.clear(), node[0]; }) {
      AddSize(node.size());
      for (size_t i = 0; i < node.size(); ++i) (*this)(std::to_string(i), node[i]);
    } else {
      static_assert(
          requires { std::tuple_size<T>::value; },
          "this is no tree: give a struct the member `void Visit(TreeVisitor&)`");
      WalkTuple(node, std::make_index_sequence<std::tuple_size_v<T>>());
    }
  }

  template <typename T, size_t... kIndex>
  void WalkTuple([[maybe_unused]] T& node, std::index_sequence<kIndex...> /*unused*/) {
    static_assert((!std::is_reference_v<std::tuple_element_t<kIndex, T>> && ...),
                  "a tree holds values, not references");
    ((*this)(std::to_string(kIndex), std::get<kIndex>(node)), ...);
  }

  // Returns the length that the path had.
  size_t Enter(std::string_view name);
  // Looks for a gap, wider than padding, between the members from `first` on, and for fewer than
  // `count` of them. Then it forgets those.
  void CheckCover(Extent whole, size_t first, size_t count);
  void Add(Tensor& tensor);
  void Add(const Session& session);
  void AddSize(size_t size);
  void AddSetting(std::string value);

  client::Outline outline_;
  std::string path_;
  std::vector<Extent> members_;
  bool in_buffer_ = false;
};

// A parameter that takes any tree, to read it. Like a std::span, it does not own the tree.
class TreeView {
 public:
  template <client::OwnedTree T>
  TreeView(const T& tree)  // NOLINT(google-explicit-constructor)
      : tree_(const_cast<T*>(&tree)),
        walk_([](TreeVisitor& visitor, void* root) { visitor.Walk(*static_cast<T*>(root)); }) {}

  client::Outline Flatten(std::string root = {}) const;

 private:
  void* tree_;
  void (*walk_)(TreeVisitor&, void*);
};

// The same, to write its tensors.
class TreeRef : public TreeView {
 public:
  template <client::WritableTree T>
  TreeRef(T& tree) : TreeView(tree) {}  // NOLINT(google-explicit-constructor)
};

// By path. Throws if two have the same.
std::map<std::string, Tensor> NamedTensors(TreeView tree);

// A tree like this one, with `function(tensor)` for each tensor.
template <typename Tree, typename Function>
Tree MapTensors(Tree tree, Function function) {
  for (const client::Leaf& leaf : TreeRef(tree).Flatten().leaves) {
    *leaf.tensor = function(std::move(*leaf.tensor));
  }
  return tree;
}

}  // namespace tensord

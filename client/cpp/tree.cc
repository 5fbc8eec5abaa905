#include "tensord/tree.h"

#include <algorithm>

#include "client/cpp/core.h"
#include "client/cpp/reject.h"

namespace tensord {

size_t TreeVisitor::Enter(std::string_view name) {
  const size_t length = path_.size();
  if (length > 0) path_ += '.';
  path_ += name;
  return length;
}

void TreeVisitor::CheckCover(Extent whole, size_t first, size_t count) {
  const uintptr_t end = whole.start + whole.size;
  members_.push_back({end, 0, whole.alignment});
  const std::span members = std::span(members_).subspan(first);
  std::ranges::stable_sort(members, {}, &Extent::start);
  uintptr_t covered = whole.start;
  size_t found = 0;
  for (const Extent& member : members) {
    if (member.start < whole.start || member.start + member.size > end) continue;
    if (member.start >= covered + member.alignment) outline_.incomplete = true;
    // One that lies within an earlier one is that one's part, as in a tuple.
    if (member.start >= covered && member.start < end) ++found;
    covered = std::max(covered, member.start + member.size);
  }
  if (found < count) outline_.incomplete = true;
  members_.resize(first);
}

void TreeVisitor::Add(Tensor& tensor) {
  if (!tensor.has_value()) return AddSetting("an empty tensor");
  outline_.leaves.push_back({path_, &tensor, in_buffer_});
}

void TreeVisitor::Add(const Session& session) {
  AddSetting(fmt::format("the session at {}", fmt::ptr(&client::Core::Of(session))));
}

void TreeVisitor::AddSize(size_t size) { AddSetting(fmt::format("a container of {}", size)); }

void TreeVisitor::AddSetting(std::string value) {
  outline_.settings.emplace_back(path_, std::move(value));
}

client::Outline TreeView::Flatten(std::string root) const {
  TreeVisitor visitor;
  visitor.path_ = std::move(root);
  walk_(visitor, tree_);
  return std::move(visitor.outline_);
}

std::map<std::string, Tensor> NamedTensors(TreeView tree) {
  std::map<std::string, Tensor> tensors;
  for (const client::Leaf& leaf : tree.Flatten().leaves) {
    if (!tensors.emplace(leaf.path, *leaf.tensor).second) {
      client::Reject(ErrorKind::kValue, "two tensors of the tree have the path {:?}", leaf.path);
    }
  }
  return tensors;
}

}  // namespace tensord

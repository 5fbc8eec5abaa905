// Batches to and from plain values and ordinary tensors.
#include <algorithm>
#include <map>

#include "client/cpp/grid/home.h"
#include "client/cpp/grid/layout.h"
#include "client/cpp/reject.h"
#include "tensord/grid.h"

namespace tensord::grid {
namespace {

using client::Home;
using client::Reject;

// Trimming a batch ends a segment on the daemon, which is too slow for each of many.
constexpr size_t kFewBatches = 16;
constexpr size_t kMaxJoined = 1024;
constexpr size_t kUntrimmedBytes = 32 << 10;
// Of results that ride in a reply.
constexpr size_t kReplyBytes = 2 << 20;

// The positions of batches that can be joined with no waste, and told apart afterwards.
std::vector<std::vector<size_t>> GroupByRow(const std::vector<Items>& batches) {
  std::vector<std::vector<size_t>> groups;
  std::map<std::pair<std::string_view, int64_t>, size_t> open;
  for (size_t i = 0; i < batches.size(); ++i) {
    const Tensor& rows = batches[i].rows();
    size_t group = groups.size();
    if (!rows.known_type().has_unknown_side()) {
      size_t& last = open.try_emplace({rows.device(), rows.shape()[1]}, group).first->second;
      if (last < group && groups[last].size() == kMaxJoined) last = group;
      group = last;
    }
    groups.resize(std::max(groups.size(), group + 1));
    groups[group].push_back(i);
  }
  return groups;
}

Tensor JoinAndTrim(const std::vector<Items>& batches, std::span<const size_t> group) {
  std::vector<Items> parts;
  size_t bytes = 0;
  for (const size_t i : group) {
    const TensorType& type = parts.emplace_back(batches[i]).rows().known_type();
    bytes += type.has_unknown_side() ? kUntrimmedBytes : type.nbytes();
  }
  const Items joined = parts.size() == 1 ? parts[0] : Concat(std::move(parts));
  return (joined.kind() < Kind::kGrid || bytes < kUntrimmedBytes ? joined : Compact(joined)).rows();
}

// Each part that does not fit in the reply would take a round trip of its own.
bool ShouldJoin(const std::vector<Items>& batches, const std::vector<Tensor>& parts) {
  size_t bytes = 0;
  for (const Items& batch : batches) {
    const Tensor& rows = batch.rows();
    if (rows.known_type().has_unknown_side() || rows.device() != parts[0].device()) return false;
    bytes += rows.nbytes();
  }
  return bytes > kReplyBytes && parts.size() > 1 && parts.size() <= kMaxJoined;
}

// The parts' sizes, which follow from trimming, come in the reply.
std::vector<Array> DownloadAsOne(Home& home, const std::vector<Tensor>& parts,
                                 const WaitOptions& options) {
  const TensorType flat = {DType::kInt32, {kUnknownSide}};
  std::vector<Operand> pieces;
  std::vector<Tensor> wanted;
  for (const Operand part : parts) {
    pieces.emplace_back(home.Record("reshape", {&part, 1}, {{"shape", Shape{-1}}}, flat));
    const Operand ones = home.Record("ones_like", {&pieces.back(), 1}, {}, flat);
    wanted.push_back(home.Record("sum", {&ones, 1}, {}, {DType::kInt64}));
  }
  wanted.push_back(home.Record("concat", pieces, {}, flat));
  const std::vector<Array> got = home.Download(std::move(wanted), options);

  std::vector<Array> arrays;
  std::span<const std::byte> rest = got.back().bytes();
  for (size_t i = 0; i < parts.size(); ++i) {
    const int64_t count = parts[i].known_type().shape[0];
    const int64_t words = got[i].At(0).As<int64_t>() / std::max<int64_t>(count, 1);
    const TensorType type = {DType::kInt32, {count, words}};
    arrays.emplace_back(type, rest.first(type.nbytes()));
    rest = rest.subspan(type.nbytes());
  }
  return arrays;
}

void RequireIntegers(std::string_view name, const Tensor& x) {
  if (IsInteger(x.dtype()) || (name == "x" && x.dtype() == DType::kBool)) return;
  Reject(ErrorKind::kType, "grid_from_tensor: {} must be integer, but got {}", name,
         ToString(x.known_type()));
}

bool MayBeWithin(int64_t side, int64_t least, int64_t greatest) {
  return side == kUnknownSide || (side >= least && side <= greatest);
}

Kind KindOfTensor(const TensorType& type) {
  const auto& shape = type.shape;
  const auto is_side = [](int64_t side) { return MayBeWithin(side, 1, client::kMaxGridSide); };
  if (shape.size() == 1) return Kind::kInt;
  if (shape.size() == 2 && MayBeWithin(shape[1], 2, 2)) return Kind::kVec;
  if (shape.size() == 3 && is_side(shape[1]) && is_side(shape[2])) return Kind::kGrid;
  Reject(ErrorKind::kValue,
         "grid_from_tensor: takes ints [n], vecs [n,2] or grids [n,height,width] with sides from 1 "
         "to {}, but got {}",
         client::kMaxGridSide, ToString(type));
}

Tensor RecordOn(const Items& x, std::string_view op, const Attributes& attributes,
                TensorType result) {
  const Operand rows = x.rows();
  return Home(x.rows()).Record(op, {&rows, 1}, attributes, std::move(result));
}

Tensor BoxesOf(const Items& x, std::string_view op, DType dtype, const ToTensorOptions& options) {
  Attributes attributes = {{"fill", options.fill}};
  TensorType type = {dtype, {x.known_size(), kUnknownSide, kUnknownSide}};
  if (const auto& shape = options.shape.values) {
    if (shape->size() != 2 || std::ranges::min(*shape) < 0) {
      Reject(ErrorKind::kValue, "{}: shape must be a height and a width, but got {}", op,
             ToString(*shape));
    }
    attributes.emplace("shape", *shape);
    std::ranges::copy(*shape, type.shape.begin() + 1);
  }
  return RecordOn(x, op, attributes, std::move(type));
}

}  // namespace

Items FromValues(Session& session, const std::vector<Value>& values, const ItemsOptions& options) {
  const Kind kind = client::CommonKind(values, options.kind);
  return {kind, session.Upload(client::EncodeRows(values, kind), {.device = options.device})};
}

std::vector<std::vector<Value>> Fetch(const std::vector<Items>& batches,
                                      const WaitOptions& options) {
  if (batches.empty()) return {};
  Home home(batches[0].rows());
  std::vector<Tensor> unknown;
  for (const Items& batch : batches) {
    if (batch.rows().known_type().has_unknown_side()) unknown.push_back(batch.rows());
  }
  if (unknown.size() > kFewBatches) home.Eval(std::move(unknown), options);

  const std::vector<std::vector<size_t>> groups = GroupByRow(batches);
  std::vector<Tensor> parts;
  parts.reserve(groups.size());
  for (const auto& group : groups) parts.push_back(JoinAndTrim(batches, group));
  const std::vector<Array> arrays = ShouldJoin(batches, parts)
                                        ? DownloadAsOne(home, parts, options)
                                        : home.Download(std::move(parts), options);

  std::vector<std::vector<Value>> results(batches.size());
  for (size_t part = 0; part < groups.size(); ++part) {
    const std::vector<size_t>& group = groups[part];
    std::vector<Value> values = client::DecodeRows(arrays[part], batches[group[0]].kind());
    auto next = std::make_move_iterator(values.begin());
    for (const size_t i : group) {
      const int64_t count = group.size() == 1 ? std::ssize(values) : batches[i].size();
      results[i].assign(next, next + count);
      next += count;
    }
  }
  return results;
}

Items FromTensor(Tensor x, std::optional<Tensor> sizes) {
  RequireIntegers("x", x);
  const Kind kind = KindOfTensor(x.known_type());
  const int64_t count = x.known_type().shape[0];
  Home home(x);
  std::vector<Operand> operands = client::Operands(Operand(std::move(x)));
  if (sizes) {
    RequireIntegers("sizes", *sizes);
    const auto& shape = sizes->known_type().shape;
    if (kind != Kind::kGrid || shape.size() != 2 || !MayBeWithin(shape[1], 2, 2) ||
        (count != kUnknownSide && !MayBeWithin(shape[0], count, count))) {
      Reject(ErrorKind::kValue,
             "grid_from_tensor: sizes must be [n,2] for grids [n,height,width], but got {} for {}",
             ToString(sizes->known_type()), ToString(operands[0].tensor()->known_type()));
    }
    operands.emplace_back(std::move(*sizes));
  }
  return {kind, home.Record("grid_from_tensor", operands, {}, client::RowsType(count))};
}

Tensor ToTensor(const Items& x, const ToTensorOptions& options) {
  if (x.kind() >= Kind::kGrid) return BoxesOf(x, "grid_to_tensor", DType::kInt8, options);
  TensorType type = {DType::kInt32, {x.known_size()}};
  if (x.kind() == Kind::kVec) type.shape.push_back(2);
  return RecordOn(x, "grid_to_tensor", {{"fill", options.fill}}, std::move(type));
}

Tensor Labels(const Items& sets, const ToTensorOptions& options) {
  client::CheckKind("grid_labels", {"s", client::AnyOf(Kind::kObjs)}, sets);
  return BoxesOf(sets, "grid_labels", DType::kInt32, options);
}

Tensor Ok(const Items& x) { return RecordOn(x, "grid_ok", {}, {DType::kBool, {x.known_size()}}); }

}  // namespace tensord::grid

#include "client/cpp/grid/home.h"

#include <algorithm>

#include "client/cpp/core.h"
#include "client/cpp/grid/layout.h"
#include "client/cpp/readback.h"
#include "client/cpp/reject.h"
#include "client/cpp/trace.h"

namespace tensord::client {
namespace {

constexpr int64_t kMaxArea = kMaxGridSide * kMaxGridSide;

// The cells that the daemon sets aside for each result where it cannot measure them, as in a
// program. `Infer` does not tell, since the values of literals count.
int64_t RoomInProgram(std::string_view op, std::span<const grid::Items> operands,
                      std::span<const Operand> bound) {
  std::vector<int64_t> rooms;
  for (size_t i = 0; i < bound.size(); ++i) {
    const Tensor* rows = bound[i].tensor();
    rooms.push_back(rows != nullptr ? RoomOfRow(operands[i].kind(), rows->shape()[1]) : 0);
  }
  if (op == "grid_upscale" || op == "grid_canvas") {
    if (bound[1].literal() == nullptr) return kMaxArea;
    const auto parts = bound[1].literal()->As<std::complex<double>>();
    const auto side = [](int64_t number) { return std::clamp<int64_t>(number, 0, kMaxArea); };
    return side(parts.real()) *
           (op == "grid_canvas" ? side(parts.imag()) : side(parts.real()) * rooms[0]);
  }
  if (op == "grid_combine" || op == "grid_collect") return kMaxArea;
  if (op == "grid_hconcat" || op == "grid_vconcat") return rooms[0] + rooms[1];
  if (op == "grid_branch" || op == "grid_concat") return std::ranges::max(rooms);
  return rooms[op == "grid_subgrid" || op == "grid_recolor" ? 1 : 0];
}

}  // namespace

Home::Home(const Tensor& resident)
    : core_(Value::Of(resident).core), device_(Value::Of(resident).device) {}

Home Home::Of(std::string_view op, std::span<const grid::Items> batches) {
  const auto resident = std::ranges::find(batches, nullptr, Expression::Of);
  if (resident == batches.end()) {
    Reject(ErrorKind::kType,
           "{}: needs a batch on the daemon, as from FromValues, but got only plain values or a "
           "candidate's stand-in",
           op);
  }
  return Home(resident->rows());
}

Tensor Home::Upload(std::span<const grid::Value> values, grid::Kind kind) {
  const Array rows = EncodeRows(values, kind);
  return core_->Upload(rows.type(), rows.bytes(), {.device = *device_});
}

Operand Home::Bind(const grid::Items& items) {
  const Expression* expression = Expression::Of(items);
  if (expression == nullptr) return items.rows();
  const auto& [value, op, operands, capacity, count, depth] = *expression;
  if (const int* number = std::get_if<int>(&value)) return *number;
  if (const auto* vec = std::get_if<grid::Vec>(&value)) {
    return std::complex<double>(vec->row, vec->column);
  }
  Tensor& rows = bound_[expression];
  if (rows.has_value()) return rows;
  if (op != nullptr) return rows = Apply(*op, operands, capacity, {items.kind(), count});
  if (grid::KindOf(value) == grid::Kind::kFailed) {
    Reject(ErrorKind::kType,
           "a candidate's stand-in cannot meet a batch on the daemon; run such a function on the "
           "inputs, and give its result to Match");
  }
  return rows = Upload({&value, 1}, items.kind());
}

Tensor Home::Apply(const ItemSignature& op, std::span<const grid::Items> operands,
                   std::optional<int64_t> capacity, ItemsType result) {
  std::vector<Operand> bound;
  bound.reserve(operands.size());
  for (const grid::Items& operand : operands) bound.push_back(Bind(operand));
  Attributes attributes;
  if (capacity) attributes.emplace("capacity", *capacity);
  TensorType type = RowsType(result.count);
  if (Trace::Current() != nullptr && op.name != "grid_compact") {
    const int64_t room = RoomInProgram(op.name, operands, bound);
    type.shape[1] = RowWords(result.kind, std::min({room, capacity.value_or(room), kMaxArea}));
  }
  return Record(op.name, bound, attributes, std::move(type));
}

Tensor Home::Record(std::string_view op, std::span<const Operand> operands,
                    const Attributes& attributes, TensorType result) {
  return RecordSeveral(op, operands, attributes, {std::move(result)})[0];
}

std::vector<Tensor> Home::RecordSeveral(std::string_view op, std::span<const Operand> operands,
                                        const Attributes& attributes,
                                        std::vector<TensorType> results) {
  const bool has_tensor = std::ranges::any_of(operands, &Operand::tensor);
  const std::string_view device = has_tensor ? std::string_view() : *device_;
  if (Trace::Current() != nullptr && results[0].has_unknown_side()) {
    return core_->Record(op, operands, attributes, device);
  }
  const std::string& place = core_->Place(op, operands, device);
  std::vector<PlacedType> placed;
  placed.reserve(results.size());
  for (TensorType& type : results) placed.push_back({std::move(type), &place});
  return core_->Emit({op, operands, attributes, device}, std::move(placed), {});
}

void Home::Eval(std::vector<Tensor> tensors, const WaitOptions& options) {
  Readback(*core_, std::move(tensors), Readback::Want::kStatus, Readback::Waiter::kCaller, options)
      .Check();
}

std::vector<Array> Home::Download(std::vector<Tensor> tensors, const WaitOptions& options) {
  return Readback(*core_, std::move(tensors), Readback::Want::kElements, Readback::Waiter::kCaller,
                  options)
      .Collect();
}

}  // namespace tensord::client

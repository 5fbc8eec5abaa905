#include "tests/server/random_program.h"

#include <algorithm>
#include <random>

#include "server/ops/registry.h"
#include "server/runtime/infer.h"

namespace tensord::test {
namespace {

using graph::Literal;
using runtime::Batch;
using runtime::Handle;

constexpr int64_t kMostElements = 100'000;

// Guesses ops, and keeps those that the server accepts.
class Generator {
 public:
  explicit Generator(uint64_t seed) : random_(seed) {
    // With few distinct sides, shapes often match. The long ones cross tiles and the row limit.
    const int64_t long_sides[] = {0, 7, 40, 515, 2050, 16'390};
    sides_ = {1, Between(2, 4), Between(2, 9), long_sides[Between(0, 5)]};
  }

  Batch NextBatch() {
    Batch batch;
    const int64_t wanted = Between(1, 60);
    while (std::ssize(batch.ops) < wanted) TryOp(batch);
    const int64_t keep_one_in = Between(1, 8);
    std::erase_if(live_, [&](Handle handle) {
      if (Between(0, 9) == 0) batch.outputs.push_back({handle, Batch::Want::kElements});
      if (Between(1, keep_one_in) == 1) return false;
      batch.release.push_back(handle);
      return true;
    });
    return batch;
  }

  Batch LastBatch() const {
    Batch batch = {.release = live_};
    for (const Handle handle : live_) batch.outputs.push_back({handle, Batch::Want::kElements});
    return batch;
  }

 private:
  int64_t Between(int64_t low, int64_t high) {
    return low + static_cast<int64_t>(random_() % (high - low + 1));
  }

  template <typename List>
  const typename List::value_type& AnyOf(const List& list) {
    return list[Between(0, std::ssize(list) - 1)];
  }

  Handle Recent() {
    const int64_t reach = std::min<int64_t>(std::ssize(live_), Between(0, 3) == 0 ? 100 : 3);
    return live_[live_.size() - Between(1, reach)];
  }

  ir::Dims AnyShape() {
    ir::Dims shape(Between(0, 3));
    for (int64_t& side : shape) side = sides_[Between(0, 3)];
    return shape;
  }

  ops::Attribute Guess(const ops::AttributeSpec& spec, const ir::Shape& first) {
    if (spec.type == ops::AttributeType::kBool) return Literal(Between(0, 3) > 0);
    if (spec.type == ops::AttributeType::kDType) return AnyOf(ir::kDTypes).dtype;
    if (spec.type == ops::AttributeType::kChoice) return AnyOf(spec.choices);
    if (spec.type != ops::AttributeType::kInts) return Literal(Between(-1, 3));
    if (spec.name == "shape") return AnyShape();
    ir::Dims dims = first;
    for (size_t axis = 0; axis < dims.size(); ++axis) {
      if (spec.name == "sizes") {
        if (Between(0, 1) == 0) dims[axis] = Between(dims[axis] / 3, dims[axis]);
      } else {
        dims[axis] = spec.name == "steps" ? Between(-1, 2) : static_cast<int64_t>(axis);
      }
    }
    if (spec.name == "axes" || spec.name == "axis") std::ranges::shuffle(dims, random_);
    if (spec.name == "axis") dims.resize(std::min<size_t>(dims.size(), Between(1, 2)));
    return dims;
  }

  void AddOperands(const ops::OperandSpec& spec, Batch::Op& op) {
    if (spec.type == ops::OperandType::kPosition) {
      for (const int64_t side : FirstShape(op)) {
        op.operands.emplace_back(Literal(Between(0, 1) * Between(0, side)));
      }
      return;
    }
    for (int64_t count = spec.variadic ? Between(1, 3) : 1; count > 0; --count) {
      if (!op.operands.empty() && Between(0, 4) == 0) {
        op.operands.emplace_back(Literal(Between(0, 3)));
      } else {
        op.operands.emplace_back(Recent());
      }
    }
  }

  ir::Shape FirstShape(const Batch::Op& op) const {
    return op.operands.empty() ? ir::Shape() : types_.at(std::get<Handle>(op.operands[0])).shape;
  }

  // The many elementwise and creation ops must not crowd out the rest.
  const ops::RegisteredOp& AnyOp() {
    while (true) {
      const ops::RegisteredOp& op = AnyOf(ops::AllOps());
      const bool common = op.family == "elementwise" || op.signature.operands.empty();
      if (!common || Between(0, 3) == 0) return op;
    }
  }

  void TryOp(Batch& batch) {
    const ops::RegisteredOp& registered = AnyOp();
    const ops::Signature& signature = registered.signature;
    if (live_.empty() && registered.family != "random") return;
    Batch::Op op = {.name = signature.name, .replace = signature.is_update() && Between(0, 2) > 0};
    for (const ops::OperandSpec& spec : signature.operands) AddOperands(spec, op);
    for (const ops::AttributeSpec& spec : signature.attributes) {
      // With no seed, no two runs would agree.
      if (spec.required || spec.name == "seed" || Between(0, 2) > 0) {
        op.attributes.emplace_back(spec.name, Guess(spec, FirstShape(op)));
      }
    }
    const auto results = runtime::InferTypes(op, types_);
    const auto unfit = [](const ir::TensorType& type) {
      return type.size() > kMostElements || std::ranges::count(type.shape, ops::kUnknownSide) > 0;
    };
    if (!results.ok() || results->size() > 8 || std::ranges::any_of(*results, unfit)) return;
    for (const ir::TensorType& type : *results) {
      op.results.push_back(types_.size() + 1);
      types_[op.results.back()] = type;
      live_.push_back(op.results.back());
    }
    batch.ops.push_back(op);
  }

  std::mt19937_64 random_;
  std::vector<int64_t> sides_;
  absl::flat_hash_map<Handle, ir::TensorType> types_;
  std::vector<Handle> live_;
};

}  // namespace

std::vector<Batch> RandomProgram(uint64_t seed) {
  Generator generator(seed);
  return {generator.NextBatch(), generator.NextBatch(), generator.NextBatch(),
          generator.NextBatch(), generator.LastBatch()};
}

}  // namespace tensord::test

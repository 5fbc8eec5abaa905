// The client's rules against the daemon's Infer, on seeded random calls of every op.
#include "client/cpp/type_rules.h"

#include <deque>
#include <random>

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"
#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using client::OperandType;

// Mostly calls that nearly fit, since those tell the rules apart. Literals and attributes keep to
// values that every dtype holds: those are the daemon's to check.
class RandomCall {
 public:
  RandomCall(const v1::OpInfo& op, std::mt19937& random) : random_(random) {
    for (int axis = Below(4); axis > 0; --axis) base_.push_back(Side());
    for (const v1::OperandInfo& spec : op.operands()) {
      int64_t count = 1;
      if (spec.variadic()) {
        count = spec.kind() == v1::OPERAND_KIND_POSITION ? std::ssize(base_) : 1 + Below(3);
      }
      if (Rarely()) count += Below(3) - 1;
      for (int64_t i = 0; i < count; ++i) operands.push_back(Operand(spec.kind()));
    }
    for (const v1::AttributeInfo& spec : op.attributes()) {
      if (spec.required() ? Rarely() : Below(2) == 0) continue;
      const bool mistyped = Rarely();
      attributes.emplace(spec.name(), mistyped ? Mistyped(spec.kind()) : Value(spec));
    }
    if (Rarely()) attributes.emplace("unheard_of", 1);
    // The rules do not say whether a bad shape or a bad dtype is found first, so never give both.
    if (const auto shape = attributes.find("shape"); shape != attributes.end()) {
      const auto* sides = std::get_if<Shape>(&shape->second);
      if (sides != nullptr && std::ranges::count(*sides, -1) > 0) attributes.erase("dtype");
    }
  }

  std::vector<OperandType> operands;
  Attributes attributes;

 private:
  int Below(int end) { return static_cast<int>(random_() % end); }
  bool Rarely() { return Below(40) == 0; }
  int64_t Side() { return Below(10) == 0 ? 0 : 1 + Below(3); }
  DType AnyDType() { return static_cast<DType>(1 + Below(13)); }
  Scalar Literal() { return std::array<Scalar, 3>{true, 1, 1.5}[Below(3)]; }

  Shape NearBase() {
    Shape shape = base_;
    if (Below(4) == 0) shape.erase(shape.begin(), shape.begin() + Below(std::ssize(shape) + 1));
    if (Below(8) == 0) shape.insert(shape.begin(), Side());
    for (int64_t& side : shape) side = Below(8) == 0 ? Side() : Below(8) == 0 ? 1 : side;
    return shape;
  }

  OperandType Operand(v1::OperandKind kind) {
    if (kind == v1::OPERAND_KIND_POSITION && !Rarely()) return Below(6) == 0 ? Below(4) - 1 : 0;
    if (Below(6) == 0) return Literal();
    DType dtype = AnyDType();
    if (kind == v1::OPERAND_KIND_MASK && Below(6) > 0) dtype = DType::kBool;
    return &types_.emplace_back(TensorType{dtype, NearBase()});
  }

  Shape List(const std::string& name) {
    Shape list = name == "shape" || name == "sizes" ? NearBase() : Shape(base_.size());
    if (name == "shape" && !list.empty() && Below(4) == 0) list[Below(std::ssize(list))] = -1;
    if (name == "steps")
      std::ranges::generate(list, [&] { return Below(4) > 0 ? 1 : Below(4) - 1; });
    if (name == "axis") list.resize(Below(3));
    if (name == "axis" || name == "axes") std::ranges::generate(list, [&] { return Below(6) - 3; });
    return list;
  }

  Attribute Value(const v1::AttributeInfo& spec) {
    if (spec.name() == "low") return 0;
    if (spec.name() == "high") return 2;
    switch (spec.kind()) {
      case v1::ATTRIBUTE_KIND_BOOL:
        return Below(2) == 0;
      case v1::ATTRIBUTE_KIND_INT:
        return spec.name() == "seed" ? Below(9) : Below(6) - 3 + (spec.name() == "k" ? 2 : 0);
      case v1::ATTRIBUTE_KIND_FLOAT:
        return Below(2) == 0 ? Scalar(1) : Scalar(0.5);
      case v1::ATTRIBUTE_KIND_INTS:
        return Below(8) == 0 ? Attribute(Below(3)) : List(spec.name());
      case v1::ATTRIBUTE_KIND_DTYPE:
        return AnyDType();
      default:
        return Literal();
    }
  }

  Attribute Mistyped(v1::AttributeKind kind) {
    if (kind == v1::ATTRIBUTE_KIND_DTYPE || kind == v1::ATTRIBUTE_KIND_BOOL) return 1;
    return Below(2) == 0 || kind == v1::ATTRIBUTE_KIND_SCALAR ? Attribute(AnyDType()) : true;
  }

  std::mt19937& random_;
  Shape base_;
  std::deque<TensorType> types_;
};

TEST(TypeRulesTest, AgreeWithInfer) {
  const client::Connection connection(SharedDaemon().connect());
  const auto registry = connection.Call<v1::ListOpsResponse>("ListOps", v1::ListOpsRequest(),
                                                             client::Deadline::max());
  const client::TypeRules rules(registry);
  std::mt19937 random(20240229);
  for (const v1::OpInfo& op : registry.ops()) {
    if (op.shape_rule() == v1::SHAPE_RULE_UNSPECIFIED) continue;
    int accepted = 0;
    int rejected = 0;
    const int rounds = op.shape_rule() == v1::SHAPE_RULE_BROADCAST ? 150 : 500;
    for (int round = 0; round < rounds; ++round) {
      const RandomCall call(op, random);
      const auto request = client::MakeInferRequest(op.name(), call.operands, call.attributes);
      const auto answer =
          connection.Call<v1::InferResponse>("Infer", request, client::Deadline::max());
      std::vector<TensorType> local;
      const std::optional<Error> error =
          ErrorOf([&] { local = rules.Apply(op.name(), call.operands, call.attributes).value(); });
      const auto context = [&] {
        return request.ShortDebugString() + "\ndaemon: " + answer.ShortDebugString() +
               "\nclient: " + (error ? error->what() : "fits");
      };
      ++(error ? rejected : accepted);
      std::vector<TensorType> remote;
      for (const v1::TensorType& type : answer.results()) remote.push_back(client::TypeOf(type));
      ASSERT_EQ(local, remote) << context();
      if (!error) continue;
      ASSERT_EQ(error->kind(), client::FromWire(answer.error()).kind()) << context();
      ASSERT_EQ(error->code(), client::FromWire(answer.error()).code()) << context();
    }
    EXPECT_GT(accepted, 10) << op.name();
    EXPECT_GT(rejected, 0) << op.name();
  }
}

TEST(TypeRulesTest, LeaveAnUnknownRuleToTheDaemon) {
  v1::ListOpsResponse registry;
  v1::OpInfo& op = *registry.add_ops();
  op.set_name("new");
  op.set_shape_rule(static_cast<v1::ShapeRule>(1000));
  EXPECT_FALSE(client::TypeRules(registry).Apply("new", {}, {}).has_value());
}

}  // namespace
}  // namespace tensord::test

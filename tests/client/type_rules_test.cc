// The client's rules against the daemon's Infer, on seeded random calls of every op.
#include "client/cpp/type_rules.h"

#include <deque>
#include <numeric>
#include <random>
#include <set>

#include "client/cpp/connection.h"
#include "client/cpp/wire.h"
#include "tensord/grid/items.h"
#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using client::OperandType;

// Of a batch of items that have no cells.
TensorType RowsOf(int kind, int64_t count) { return {DType::kInt32, {count, 4 * kind}}; }

// Mostly calls that nearly fit, since those tell the rules apart. Literals and attributes keep to
// values that every dtype holds: those are the daemon's to check.
class RandomCall {
 public:
  RandomCall(const v1::OpInfo& op, std::mt19937& random)
      : random_(random),
        prefers_floats_(op.family() == "nn"),
        slides_(op.shape_rule() == v1::SHAPE_RULE_WINDOWS) {
    for (int axis = Below(4); axis > 0; --axis) base_.push_back(Side());
    for (const v1::OperandInfo& spec : op.operands()) {
      int64_t count = spec.optional() ? Below(2) : 1;
      if (spec.variadic()) {
        count = spec.kind() == v1::OPERAND_KIND_POSITION ? std::ssize(base_) : Below(4);
      }
      if (Rarely()) count += Below(3) - 1;
      for (int64_t i = 0; i < count; ++i) operands.push_back(Operand(spec.kind()));
    }
    if (slides_) MakeImages();
    if (op.shape_rule() == v1::SHAPE_RULE_GATE_TABLES) MakeLayers();
    if (op.shape_rule() == v1::SHAPE_RULE_GATE_NETWORK) MakeNetwork();
    if (op.shape_rule() == v1::SHAPE_RULE_CIRCUIT) MakeCircuit();
    if (op.family() == "mem") MakeBuffers(op);
    // Attributes have no order, so of two mistakes either could be named.
    bool spoiled = false;
    const auto spoil = [&] { return Rarely() && !std::exchange(spoiled, true); };
    for (const v1::AttributeInfo& spec : op.attributes()) {
      if (spec.name() == "padding_index") continue;
      if (spec.required() ? Rarely() : Below(2) == 0) continue;
      attributes.emplace(spec.name(), spoil() ? Mistyped(spec.kind()) : Value(spec));
    }
    if (spoil()) attributes.emplace("unheard_of", 1);
    // The rules do not say whether a bad shape or a bad dtype is found first, so never give both.
    if (const auto shape = attributes.find("shape"); shape != attributes.end()) {
      const auto* sides = std::get_if<Shape>(&shape->second);
      if (sides != nullptr && std::ranges::count(*sides, -1) > 0) attributes.erase("dtype");
    }
  }

  void HideSides() {
    for (TensorType& type : types_) {
      for (int64_t& side : type.shape) side = Below(3) == 0 ? kUnknownSide : side;
    }
  }

  std::vector<OperandType> operands;
  Attributes attributes;

 private:
  int Below(int end) { return static_cast<int>(random_() % end); }
  bool Rarely() { return Below(40) == 0; }
  int64_t Side() { return Below(10) == 0 ? 0 : 1 + Below(3); }
  DType AnyDType() { return static_cast<DType>(1 + Below(15)); }
  Scalar Literal() { return std::array<Scalar, 4>{true, 1, 1.5, std::complex(1.0, 2.0)}[Below(4)]; }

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
    if (kind == v1::OPERAND_KIND_ITEMS && Below(4) > 0) {
      return &types_.emplace_back(RowsOf(1 + Below(6), Side()));
    }
    DType dtype = prefers_floats_ && Below(4) > 0 ? DType::kFloat32 : AnyDType();
    if (kind == v1::OPERAND_KIND_MASK && Below(6) > 0) dtype = DType::kBool;
    if (kind == v1::OPERAND_KIND_INDEX && Below(6) > 0) dtype = DType::kInt32;
    return &types_.emplace_back(TensorType{dtype, NearBase()});
  }

  // And a weight and a bias for them, in one or two groups.
  void MakeImages() {
    const int64_t channels = Side();
    const int64_t filters = 2 * Side();
    const std::array<Shape, 3> shapes = {
        Shape{Side(), channels * (1 + Below(2)), 2 * Side(), 2 * Side()},
        Shape{filters, channels, Side(), Side()}, Shape{filters}};
    for (size_t i = 0; i < std::min(types_.size(), shapes.size()); ++i) {
      if (!Rarely()) types_[i].shape = shapes[i];
    }
    if (!types_.empty() && types_[0].shape.size() == 4 && Below(4) == 0) {
      types_[0].shape.erase(types_[0].shape.begin());
    }
  }

  // With room for any literal's range, which is the daemon's to check.
  void MakeBuffers(const v1::OpInfo& op) {
    for (int i = 0; i < std::min<int>(op.operands_size(), std::ssize(operands)); ++i) {
      const v1::OperandInfo& spec = op.operands(i);
      if (spec.kind() == v1::OPERAND_KIND_INDEX || spec.name() == "value") continue;
      operands[i] = &types_.emplace_back(TensorType{Rarely() ? AnyDType() : DType::kUInt8, {3, 4}});
    }
  }

  int64_t Nearly(int64_t number) { return Rarely() ? number + 2 * Below(2) - 1 : number; }

  void AddNearly(DType dtype, Shape shape) {
    for (int64_t& side : shape) side = std::max<int64_t>(Nearly(side), 0);
    if (Rarely()) shape.erase(shape.begin());
    if (Rarely()) shape.insert(shape.begin(), 1);
    operands.emplace_back(&types_.emplace_back(TensorType{Rarely() ? AnyDType() : dtype, shape}));
  }

  DType AnyFloat() { return static_cast<DType>(static_cast<int>(DType::kFloat16) + Below(4)); }

  Shape Widths() {
    Shape widths(Below(3));
    std::ranges::generate(widths, [&] { return Nearly(1 + Below(3)); });
    return widths;
  }

  void MakeLayers() {
    operands.clear();
    const int64_t kernels = Side();
    const Shape perception = Widths();
    for (const int64_t gates : perception) {
      AddNearly(AnyFloat(), {kernels, gates, 16});
      AddNearly(DType::kInt32, {gates, 2});
    }
    for (const int64_t gates : Widths()) {
      AddNearly(AnyFloat(), {gates, 16});
      AddNearly(DType::kUInt8, {gates, 2});
    }
    if (Rarely()) operands.emplace_back(Literal());
    attributes = {{"perception", Nearly(std::ssize(perception))}};
  }

  void MakeNetwork() {
    operands.clear();
    const int64_t kernels = Side();
    const Shape perception = Widths();
    const Shape update = Widths();
    const int64_t seeing = std::reduce(perception.begin(), perception.end());
    const int64_t updating = std::reduce(update.begin(), update.end());
    AddNearly(AnyFloat(),
              {Side(), Side(), update.empty() || Below(4) == 0 ? Side() : update.back()});
    AddNearly(AnyFloat(), {kernels * seeing + updating, 4});
    AddNearly(DType::kInt32, {seeing + updating, 2});
    attributes = {{"kernels", kernels}, {"perception", perception}, {"update", update}};
  }

  void MakeCircuit() {
    operands.clear();
    Shape outputs(Side());
    AddNearly(AnyDType(), {Side(), Side(), std::ssize(outputs)});
    int64_t signals = 9 * std::ssize(outputs);
    const auto either_end = [&](int64_t count) { return Nearly(Below(2) * (count - 1)); };
    Shape gates;
    for (int count = Below(3); count > 0; --count, ++signals) {
      gates.insert(gates.end(), {either_end(16), either_end(signals), either_end(signals)});
    }
    if (Rarely()) gates.push_back(0);
    std::ranges::generate(outputs, [&] { return either_end(signals); });
    attributes = {{"gates", gates}, {"outputs", outputs}};
  }

  Shape List(const std::string& name) {
    if (slides_) {
      Shape pair(Rarely() ? 3 * Below(2) : 1 + Below(2));
      std::ranges::generate(pair, [&] { return Side() - (name == "padding" ? 1 : 0); });
      return pair;
    }
    Shape list = name == "shape" || name == "sizes" ? NearBase() : Shape(base_.size());
    if (name == "shape" && !list.empty() && Below(4) == 0) list[Below(std::ssize(list))] = -1;
    if (name == "steps")
      std::ranges::generate(list, [&] { return Below(4) > 0 ? 1 : Below(4) - 1; });
    if (name == "axis") list.resize(Below(3));
    if (name == "axis" || name == "axes") std::ranges::generate(list, [&] { return Below(6) - 3; });
    return list;
  }

  Attribute Value(const v1::AttributeInfo& spec) {
    if (spec.name() == "groups") return Rarely() ? 0 : 1 + Below(2);
    if (spec.name() == "rate") return Below(6) / 4.0;
    if (spec.name() == "low") return 0;
    if (spec.name() == "high") return 2;
    const std::set<std::string> shares = {"p", "beta1", "beta2", "label_smoothing", "momentum"};
    if (shares.contains(spec.name())) return 0.5;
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
      case v1::ATTRIBUTE_KIND_CHOICE:
        return spec.choices(Below(spec.choices_size()));
      default:
        return Literal();
    }
  }

  Attribute Mistyped(v1::AttributeKind kind) {
    if (Below(4) == 0) return "unheard_of";
    if (kind == v1::ATTRIBUTE_KIND_DTYPE || kind == v1::ATTRIBUTE_KIND_BOOL) return 1;
    return Below(2) == 0 || kind == v1::ATTRIBUTE_KIND_SCALAR ? Attribute(AnyDType()) : true;
  }

  std::mt19937& random_;
  const bool prefers_floats_;
  const bool slides_;
  Shape base_;
  std::deque<TensorType> types_;
};

class TypeRulesTest : public testing::Test {
 protected:
  void CompareWithInfer(const v1::OpInfo& op) {
    const bool has_rule = op.shape_rule() != v1::SHAPE_RULE_UNSPECIFIED;
    // These rules must know every good call, and may leave any other to the daemon.
    const bool recognises = has_rule && (op.family() == "logic" || op.family() == "mem");
    int accepted = 0;
    int rejected = 0;
    int rounds = has_rule && op.shape_rule() != v1::SHAPE_RULE_BROADCAST ? 500 : 150;
    if (op.shape_rule() == v1::SHAPE_RULE_LOSS) rounds *= 3;  // Few random calls fit it.
    for (int round = 0; round < rounds; ++round) {
      const RandomCall call(op, random);
      std::optional<std::vector<TensorType>> local;
      const std::optional<Error> error =
          ErrorOf([&] { local = rules.Apply(op.name(), call.operands, call.attributes); });
      if (!local && !error && !recognises) continue;
      const auto request = client::MakeInferRequest(op.name(), call.operands, call.attributes);
      const auto answer =
          connection.Call<v1::InferResponse>("Infer", request, client::Deadline::max());
      const auto context = [&] {
        return request.ShortDebugString() + "\ndaemon: " + answer.ShortDebugString() +
               "\nclient: " + (error ? error->what() : "fits");
      };
      ++(answer.has_error() ? rejected : accepted);
      if (recognises && !local && answer.has_error()) continue;
      std::vector<TensorType> remote;
      for (const v1::TensorType& type : answer.results()) remote.push_back(client::TypeOf(type));
      ASSERT_EQ(error.has_value(), answer.has_error()) << context();
      ASSERT_EQ(local.value_or(std::vector<TensorType>()), remote) << context();
      // With no rule, the client misses some mistakes, and the daemon may name one of those.
      if (!error || !has_rule) continue;
      ASSERT_EQ(error->kind(), client::FromWire(answer.error()).kind()) << context();
      ASSERT_EQ(error->code(), client::FromWire(answer.error()).code()) << context();
    }
    if (!has_rule) return;
    EXPECT_GT(accepted, 10) << op.name();
    EXPECT_GT(rejected, 0) << op.name();
  }

  const client::Connection connection{SharedDaemon().connect()};
  const v1::ListOpsResponse registry = connection.Call<v1::ListOpsResponse>(
      "ListOps", v1::ListOpsRequest(), client::Deadline::max());
  const client::TypeRules rules{registry};
  std::mt19937 random{20240229};
};

TEST_F(TypeRulesTest, AgreeWithInfer) {
  const auto is_code = [](const v1::AttributeInfo& spec) {
    return spec.kind() == v1::ATTRIBUTE_KIND_PROGRAM || spec.kind() == v1::ATTRIBUTE_KIND_TEXT;
  };
  for (const v1::OpInfo& op : registry.ops()) {
    if (std::ranges::none_of(op.attributes(), is_code)) CompareWithInfer(op);
  }
}

// Hiding sides of a call that fits must not get it refused, or change a side that stays known.
TEST_F(TypeRulesTest, ClaimNothingFalseAboutUnknownSides) {
  const auto may_be = [](int64_t claimed, int64_t side) {
    return claimed == side || claimed == kUnknownSide;
  };
  int checked = 0;
  for (const v1::OpInfo& op : registry.ops()) {
    for (int round = 0; round < (op.shape_rule() > v1::SHAPE_RULE_BROADCAST ? 300 : 20); ++round) {
      RandomCall call(op, random);
      std::optional<std::vector<TensorType>> actual;
      ErrorOf([&] { actual = rules.Apply(op.name(), call.operands, call.attributes); });
      if (!actual) continue;
      call.HideSides();
      const TensorType claimed = rules.Apply(op.name(), call.operands, call.attributes).value()[0];
      ASSERT_EQ(claimed.dtype, actual->front().dtype);
      ASSERT_TRUE(std::ranges::equal(claimed.shape, actual->front().shape, may_be))
          << op.name() << ": " << ToString(claimed) << " for " << ToString(actual->front());
      ++checked;
    }
  }
  EXPECT_GT(checked, 2000);
}

// The wrappers of the grid ops check their calls themselves.
TEST_F(TypeRulesTest, AgreeWithInferOnBatchesOfItems) {
  Session session(SharedDaemon().connect());
  std::deque<TensorType> types;
  std::vector<std::pair<grid::Items, OperandType>> pool = {{{1, 2}, std::complex(1.0, 2.0)}};
  for (const int number : {-1, 0, 3, 4, 7, 8, 9, 10}) pool.emplace_back(number, number);
  for (int kind = 1; kind <= 6; ++kind) {
    for (const int count : {0, 1, 2, 3}) {
      const TensorType& type = types.emplace_back(RowsOf(kind, count));
      const Tensor rows = Zeros(session, type.shape, {.dtype = type.dtype});
      pool.emplace_back(grid::Items(static_cast<grid::Kind>(kind), rows), &type);
    }
  }
  const auto is_tensor = [](const OperandType& each) { return each.index() == 0; };
  for (const v1::OpInfo& op : registry.ops()) {
    if (op.gives().empty()) continue;
    int accepted = 0;
    for (int round = 0; round < 60; ++round) {
      std::vector<grid::Items> items;
      std::vector<OperandType> operands;
      const int count = op.operands_size() + (round % 5 == 0 ? random() % 3 - 1 : 0);
      for (int i = 0; i < count; ++i) {
        const auto& takes = op.operands(std::min(i, op.operands_size() - 1)).takes();
        const auto* pick = &pool[random() % pool.size()];
        // Mostly of a kind that fits. Any word that names no kind means an int.
        for (int tries = random() % 8 * 5; tries > 0; --tries) {
          const std::string kind(Name(pick->first.kind()));
          const bool is_choice =
              takes[0] == "color" || takes[0] == "mode" || takes[0] == "top" || takes[0] == "size";
          if (is_choice ? kind == "int" : std::count(takes.begin(), takes.end(), kind) > 0) break;
          pick = &pool[random() % pool.size()];
        }
        items.push_back(pick->first);
        operands.push_back(pick->second);
      }
      grid::Items result;
      const auto error = ErrorOf([&] { result = grid::Call(op.name().substr(5), items); });
      const auto request = client::MakeInferRequest(op.name(), operands, {});
      const auto answer =
          connection.Call<v1::InferResponse>("Infer", request, client::Deadline::max());
      SCOPED_TRACE(request.ShortDebugString() + "\ndaemon: " + answer.ShortDebugString());
      ASSERT_EQ(error.has_value(), answer.has_error());
      if (error) {
        ASSERT_EQ(error->kind(), client::FromWire(answer.error()).kind()) << error->what();
        continue;
      }
      ++accepted;
      ASSERT_EQ(result.known_size(), client::TypeOf(answer.results(0)).shape[0]);
      // `Infer` does not tell the kind, but the length of a row does.
      // A collect runs only if its sets have a member for each patch.
      if (std::ranges::none_of(operands, is_tensor) || op.name() == "grid_collect") continue;
      ASSERT_EQ(result.rows().shape()[1] % 32, 4 * static_cast<int>(result.kind()));
    }
    EXPECT_GT(accepted, 3) << op.name();
  }
}

TEST_F(TypeRulesTest, LeaveAnUnknownRuleToTheDaemon) {
  v1::ListOpsResponse newer;
  v1::OpInfo& op = *newer.add_ops();
  op.set_name("new");
  op.set_shape_rule(static_cast<v1::ShapeRule>(1000));
  EXPECT_FALSE(client::TypeRules(newer).Apply("new", {}, {}).has_value());
}

}  // namespace
}  // namespace tensord::test

// Compiled functions, loops and gradients, against plain C++ and finite differences.
#include <array>
#include <atomic>
#include <cmath>
#include <future>
#include <map>
#include <set>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using namespace std::chrono_literals;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Doubles = std::vector<double>;
using Named = std::map<std::string, Tensor>;

std::atomic<int> traces = 0;
Tensor global_scale;

class ProgramTest : public SessionTest {
 protected:
  ProgramTest() { traces = 0; }
  ~ProgramTest() override { global_scale = {}; }

  static Tensor Endless(const Tensor& start, const WhileLoopOptions& options = {}) {
    const auto step = [](const Tensor& n) {
      Report("count", n + 1);
      return n + 1;
    };
    return WhileLoop([](const Tensor& n) { return n >= 0; }, step, start, options);
  }

  const Tensor x = session.Upload(Floats{1, 2, 3});
  const Tensor zero = Full(session, {}, 0);
};

TEST_F(ProgramTest, TracesOnceForEachSignature) {
  const auto affine = Compile([](const std::vector<Named>& layers, Tensor y, double shift) {
    ++traces;
    for (const Named& layer : layers) y = y * layer.at("w") + shift;
    return std::pair(Named{{"y", y}}, layers.size());
  });
  const std::vector<Named> layers = {{{"w", x}}, {{"w", x + 1}}};
  for (const float first : {1, 2}) {
    const auto [result, count] = affine(layers, session.Upload(Floats{first, 1, 1}), 1);
    EXPECT_THAT(result.at("y").ToVector<float>(), ElementsAre(2 * first + 3, 10, 17));
    EXPECT_EQ(count, 2);
  }
  EXPECT_EQ(traces, 1);
  EXPECT_THAT(affine(layers, x * 0, 2).first.at("y").ToVector<float>(), ElementsAre(6, 8, 10));
  affine(layers, x.At({Range{0, 1}}), 2);
  affine(std::vector{layers[0]}, x * 0, 2);
  EXPECT_EQ(traces, 4);
}

TEST_F(ProgramTest, SeesCapturesThatChange) {
  Tensor weight = x;
  double rate = 1;
  const auto scaled = Compile([&](const Tensor& y) { return y * weight * rate; });
  EXPECT_THAT(scaled(x).ToVector<float>(), ElementsAre(1, 4, 9));
  weight = -x;
  EXPECT_THAT(scaled(x).ToVector<float>(), ElementsAre(-1, -4, -9));
  rate = 2;
  EXPECT_THAT(scaled(x).ToVector<float>(), ElementsAre(-2, -8, -18));

  const auto global = Compile([](const Tensor& y) { return y * global_scale; });
  for (const int scale : {2, 3}) {
    global_scale = Full(session, {}, 1.0 * scale);
    EXPECT_EQ(Sum(global(x)).Item<float>(), 6 * scale);
  }
}

TEST_F(ProgramTest, SeesAMemberThatVisitLeavesOut) {
  struct Scaled {
    Tensor tensor;
    bool negated;
    void Visit(TreeVisitor& visit) { visit("tensor", tensor); }
  };
  const auto sum = Compile([](const Scaled& y) { return Sum(y.negated ? -y.tensor : y.tensor); });
  EXPECT_EQ(sum(Scaled{x, false}).Item<float>(), 6);
  EXPECT_EQ(sum(Scaled{x, true}).Item<float>(), -6);

  // Here it lies where padding would.
  struct Packed {
    Tensor tensor;
    std::optional<float> scale;
    float shift;
    bool negated;
    void Visit(TreeVisitor& visit) { visit("t", tensor), visit("a", scale), visit("b", shift); }
  };
  const auto sign = Compile([](const Packed& y) { return Sum(y.negated ? -y.tensor : y.tensor); });
  EXPECT_EQ(sign(Packed{x, 1, 0, false}).Item<float>(), 6);
  EXPECT_EQ(sign(Packed{x, 1, 0, true}).Item<float>(), -6);
}

TEST_F(ProgramTest, TracesAWholeAggregateOnce) {
  struct Whole {
    nn::LinearLayer layer;
    std::pair<int, bool> pair;
    std::optional<Tensor> absent;
    std::string name;
    bool ignored;
    void Visit(TreeVisitor& visit) {
      visit("layer", layer), visit("pair", pair), visit("absent", absent), visit("name", name);
      visit.Ignore(ignored);
    }
  };
  static_assert(client::MemberCount<Whole>(std::make_index_sequence<32>()) == 5);
  const auto bias = Compile([](const Whole& whole) { return ++traces, whole.layer.bias; });
  for (const bool ignored : {false, true}) bias(Whole{{session, 1, 1}, {}, {}, "", ignored});
  EXPECT_EQ(traces, 1);
}

TEST_F(ProgramTest, ServesSeveralSessionsAndThreads) {
  const auto ones = Compile([](Session& own, int64_t count) { return Sum(Ones(own, {count})); });
  const auto work = [&] {
    Session own(SharedDaemon().connect());
    for (int count = 1; count < 300; ++count) ASSERT_EQ(ones(own, count).Item<float>(), count);
  };
  auto other = std::async(std::launch::async, work);
  work();
  other.get();
}

TEST_F(ProgramTest, WritesReferenceParametersOrKeepsThem) {
  const auto add = Compile([](Tensor& seen, Named& sums, const Tensor& table, const Tensor& at) {
    seen = Concat({seen, Take(table, at)});
    sums["b"] += Take(table, at);
  });
  Named sums = {{"a", x}, {"b", x}};
  Tensor seen = x;
  add(seen, sums, x, session.Upload(Ints{2}));
  EXPECT_THAT(seen.ToVector<float>(), ElementsAre(1, 2, 3, 3));
  add(seen, sums, x, session.Upload(Ints{9}));
  EXPECT_ERROR(session.Eval(), ErrorKind::kIndex, "");
  EXPECT_THAT(sums["a"].ToVector<float>(), ElementsAre(1, 2, 3));
  EXPECT_THAT(sums["b"].ToVector<float>(), ElementsAre(4, 5, 6));
  EXPECT_THAT(x.ToVector<float>(), ElementsAre(1, 2, 3));
}

TEST_F(ProgramTest, RefusesToLoseAWriteToAnArgumentThatIsGivenTwice) {
  const auto bump = Compile([](Tensor& a, Tensor& b) { a += 1, b += 10; });
  Tensor first = x;
  Tensor second = x;
  bump(first, second);
  EXPECT_THAT((second - first).ToVector<float>(), ElementsAre(9, 9, 9));
  EXPECT_ERROR(bump(first, first), ErrorKind::kValue, "writes argument 0 and argument 1");
  EXPECT_THAT(first.ToVector<float>(), ElementsAre(2, 3, 4));
}

TEST_F(ProgramTest, DrawsAnewAndRepeatsFromTheSeed) {
  const auto draw = Compile([](Session& own) {
    const auto step = [&](std::tuple<> none, std::tuple<>) {
      return std::pair(none, RandomUniform(own, {}) + 0 * RandomUniform(own, {}, {.seed = 1}));
    };
    return Scan(step, std::tuple(), std::tuple(), {.length = 2}).second;
  });
  const auto run = [&] {
    session.Seed(7);
    return Concat({draw(session), draw(session), RandomUniform(session, {1})}).ToVector<float>();
  };
  const Floats first = run();
  EXPECT_EQ(std::set(first.begin(), first.end()).size(), 5);
  EXPECT_EQ(run(), first);
  EXPECT_NE(draw(session).ToVector<float>()[0], first[0]);

  session.Seed(0);
  RandomUniform(session, {});
  constexpr uint64_t kFirstOfSplitMix64 = 0xe220a8397b1dcdaf;
  EXPECT_EQ(RandomUniform(session, {}).Item<float>(),
            RandomUniform(session, {}, {.seed = kFirstOfSplitMix64}).Item<float>());
}

TEST_F(ProgramTest, KeepsTheSessionsDType) {
  Session wide(SharedDaemon().connect(), {.dtype = DType::kFloat64, .tf32 = true});
  const Tensor mask = wide.Upload(Ints{1, 0}) > 0;
  const auto choose = Compile([](const Tensor& which) { return Where(which, 0.1, 2); });
  EXPECT_THAT(choose(mask).ToVector<double>(), ElementsAre(0.1, 2));

  Batch body;
  const Program program = wide.Define(body, {body.Add("where", {body.Parameter("m"), 0.1, 2})});
  Batch batch;
  const Batch::Ref chosen = batch.Add("call", {batch.Input(mask)}, {{"program", program}});
  batch.Fetch(chosen);
  EXPECT_THAT(wide.Run(batch).array(chosen).ToVector<double>(), ElementsAre(0.1, 2));
}

TEST_F(ProgramTest, LoopsNestAndCaptureFromAnyLevel) {
  const auto nested = Compile([&](const Tensor& factor) {
    const auto outer = [&](const Tensor& total) {
      const Tensor bonus = Sum(total) % 5;
      return Loop(
          3, [&](const Tensor& y) { return (y * factor + bonus + Argmax(x)) % 101; }, total);
    };
    return Loop(4, outer, factor + 1);
  });
  Ints expected = {3, 4};
  for (int i = 0; i < 4; ++i) {
    const int64_t bonus = (expected[0] + expected[1]) % 5;
    for (int j = 0; j < 6; ++j) expected[j % 2] = (expected[j % 2] * (2 + j % 2) + bonus + 2) % 101;
  }
  EXPECT_EQ(nested(session.Upload(Ints{2, 3})).ToVector<int64_t>(), expected);
  const auto negate = [](const Tensor& y) { return -y; };
  EXPECT_THAT(Loop(0, negate, x).ToVector<float>(), ElementsAre(1, 2, 3));
}

TEST_F(ProgramTest, WhileLoopCountsCollatzSteps) {
  const Tensor end = zero + 1;
  const Tensor three = zero + 3;
  using State = std::pair<Tensor, Tensor>;
  const auto step = [&](const State& state) {
    const auto& [n, steps] = state;
    return State(Where(n % 2 == 0, FloorDivide(n, 2), three * n + end), steps + 1);
  };
  const auto unfinished = [&](const State& state) { return state.first != end; };
  EXPECT_EQ(WhileLoop(unfinished, step, State(zero + 27, zero)).second.Item<int>(), 111);
  EXPECT_EQ(Stat("round_trips"), 1);
}

TEST_F(ProgramTest, ScansBothWays) {
  const auto step = [](const Tensor& total, const Named& slice) {
    const Tensor next = total * 2 + slice.at("a") * slice.at("b");
    return std::pair(next, std::array{next, total});
  };
  const Named inputs = {{"a", x}, {"b", x + 1}};
  const auto [last, outputs] = Scan(step, Zeros(session, {}), inputs);
  EXPECT_EQ(last.Item<float>(), 32);
  EXPECT_THAT(outputs[0].ToVector<float>(), ElementsAre(2, 10, 32));
  EXPECT_THAT(outputs[1].ToVector<float>(), ElementsAre(0, 2, 10));
  EXPECT_THAT(Scan(step, Zeros(session, {}), inputs, {.reverse = true}).second[0].ToVector<float>(),
              ElementsAre(62, 30, 12));
}

TEST_F(ProgramTest, GradientsAgreeWithFiniteDifferences) {
  const Doubles point = {0.3, -0.7, 1.1};
  const Doubles inputs = {0.5, -1, 0.25, 2};
  const auto plain = [&](const Doubles& p) {
    double h = p[2];
    double total = 0;
    for (const double input : inputs) {
      for (int i = 0; i < 5; ++i) h = std::sin(p[0] * h + p[1] * input);
      total += h * h;
    }
    return total + h;
  };
  Doubles expected;
  for (size_t i = 0; i < point.size(); ++i) {
    Doubles above = point;
    Doubles below = point;
    above[i] += 1e-6;
    below[i] -= 1e-6;
    expected.push_back((plain(above) - plain(below)) / 2e-6);
  }
  for (const bool recompute : {false, true}) {
    const auto traced = [&](const std::vector<Tensor>& p) {
      const auto mix =
          Recompute([&](const Tensor& h, const Tensor& in) { return Sin(p[0] * h + p[1] * in); });
      const auto step = [&](Tensor h, const Tensor& input) {
        h = Loop(5, [&](const Tensor& y) { return mix(y, input); }, h, {.recompute = recompute});
        return std::pair(h, h * h);
      };
      const auto [h, squares] = Scan(step, p[2], session.Upload(inputs), {.recompute = recompute});
      return std::pair(Sum(squares) + h, squares);
    };
    const auto [value, gradient] = Compile(ValueAndGrad(traced))(Unstack(session.Upload(point)));
    EXPECT_NEAR(value.first.Item<double>(), plain(point), 1e-12);
    EXPECT_EQ(value.second.shape(), Shape{4});
    EXPECT_THAT(Stack(gradient).ToVector<double>(), Pointwise(DoubleNear(1e-7), expected));
  }
}

TEST_F(ProgramTest, GradientsNestAndStop) {
  const auto cube = [](const Tensor& y) { return y * y * y; };
  EXPECT_EQ(Grad(Grad(cube))(x.At({1})).Item<float>(), 12);
  const auto held = [](const Tensor& y, const Tensor& z) { return Sum(y * StopGradient(y) * z); };
  EXPECT_THAT(Grad(held)(x, x).ToVector<float>(), ElementsAre(1, 4, 9));
}

TEST_F(ProgramTest, RefusesWhatATraceCannotDo) {
  const auto compiled = [&](auto function) { Compile(function)(x); };
  EXPECT_ERROR(compiled([](const Tensor& y) { return y * Sum(y).Item<float>(); }),
               ErrorKind::kOther, "cannot read float32[] while it is traced");
  EXPECT_ERROR(compiled([&](const Tensor& y) { return y * zero.Item<int>(); }), ErrorKind::kOther,
               "cannot read a tensor while it is traced");
  EXPECT_ERROR(compiled([](const Tensor& y) { return MaskedSelect(y, y > 1); }), ErrorKind::kValue,
               "masked_select gives float32[?]");
  EXPECT_ERROR(compiled([](const Tensor&) {}), ErrorKind::kValue, "gives no tensor");
  Tensor kept;
  EXPECT_ERROR(compiled([&](const Tensor& y) { return kept = -y; }), ErrorKind::kOther,
               "keeps float32[3] in a variable");
  EXPECT_ERROR(kept + 1, ErrorKind::kOther, "made while Compile at program_test.cc:");
  Session other(SharedDaemon().connect());
  EXPECT_ERROR(compiled([&](const Tensor&) { return Ones(other, {}); }), ErrorKind::kOther,
               "two sessions");
  int count = 0;
  EXPECT_ERROR(Compile([](const Tensor& y, int& n) { return y * ++n; })(x, count),
               ErrorKind::kValue, "changes argument 1 from 0 to 1");
  const std::function<Tensor(Tensor)> descend = [&](const Tensor& y) {
    return Loop(1, descend, y);
  };
  EXPECT_ERROR(descend(x), ErrorKind::kValue, "may be nested 32 deep");
  EXPECT_EQ(Sum(x).Item<float>(), 6);
}

TEST_F(ProgramTest, NamesTheCulprit) {
  const auto loop = [&](auto change) {
    Loop(
        2, [&](Named state) { return change(state), state; }, Named{{"a", x}, {"b", x}});
  };
  EXPECT_ERROR(loop([](Named& s) { s["b"] = Sum(s["b"]); }), ErrorKind::kValue,
               "changes state.b from float32[3] to float32[]");
  EXPECT_ERROR(loop([](Named& s) { s["a"] = s["a"] > 0; }), ErrorKind::kType, "state.a");
  EXPECT_ERROR(loop([](Named& s) { s["c"] = s["b"], s.erase("b"); }), ErrorKind::kValue,
               "changes state.b from a tensor to nothing");
  const auto same = [](const Tensor& y) { return y; };
  EXPECT_ERROR(Loop(-1, same, x), ErrorKind::kValue, "cannot run -1 times");
  EXPECT_ERROR(WhileLoop(same, same, x), ErrorKind::kValue, "must give bool[]");
  const auto first = [](const Tensor& y, const Named&) { return std::pair(y, y); };
  EXPECT_ERROR(Scan(first, x, Named{{"a", x}, {"b", Ones(session, {2})}}), ErrorKind::kValue,
               "inputs.b is float32[2], but inputs.a gives 3");
  EXPECT_ERROR(Scan(first, x, Named{}), ErrorKind::kValue, "or a length");
  EXPECT_ERROR(Grad(same)(x), ErrorKind::kValue, "scalar, but gives float32[3]");
  EXPECT_ERROR(Grad(same)(zero), ErrorKind::kType, "argument 0 is int64[]");
  const auto through_while = [](const Tensor& y) {
    return WhileLoop([](const Tensor& z) { return z < 9; }, [](const Tensor& z) { return z * 2; },
                     y);
  };
  const std::optional<Error> error = ErrorOf([&] { Grad(through_while)(Sum(x)).Eval(); });
  EXPECT_THAT(error.value().what(), testing::HasSubstr("while_loop"));
}

TEST_F(ProgramTest, ReportsProgressUntilTheCallbackThrows) {
  struct Enough {};
  const auto watch = [](const LoopProgress& progress) {
    EXPECT_EQ(progress.total, 0);
    EXPECT_EQ(progress.scalars.at("count"), progress.done);
    throw Enough();
  };
  const Tensor result = Compile([](const Tensor& start) { return Endless(start); })(zero);
  EXPECT_THROW(result.Eval({.timeout = 60s, .on_loop = watch}), Enough);
  EXPECT_ERROR(result.Eval({.timeout = 60s}), ErrorCode::kCancelled, "");
}

TEST_F(ProgramTest, EndsALoopByTimeoutOrOnRequest) {
  EXPECT_ERROR(Endless(zero, {.timeout = 20ms}).Eval(), ErrorCode::kDeadlineExceeded, "loop");

  Tensor state = zero + 5;
  Compile([](Tensor& n) { n = Endless(n); })(state);
  EXPECT_ERROR(state.Eval({.timeout = 20ms}), ErrorCode::kDeadlineExceeded, "");
  session.CancelLoops();
  EXPECT_ERROR(session.Sync({.timeout = 60s}), ErrorCode::kCancelled, "");
  const auto count = [](const Tensor& n) { return n + 1; };
  EXPECT_EQ(Loop(2, count, state).Item<int>(), 7);
}

TEST_F(ProgramTest, RunsOnAnotherStreamThanItWasDefinedOn) {
  const auto negate = Compile([](const Tensor& y) { return -y; });
  const Tensor first = negate(x);
  const StreamScope scope(session.CreateStream());
  EXPECT_THAT(negate(Ones(session, {3})).ToVector<float>(), ElementsAre(-1, -1, -1));
}

TEST_F(ProgramTest, BatchesDefineAndRunPrograms) {
  Batch body;
  const Batch::Ref y = body.Parameter("y", TensorType{DType::kFloat32, {3}});
  const Program twice = session.Define(body, {body.Add("multiply", {y, 2})}, "twice");
  Batch batch;
  const Batch::Ref good = batch.Add("loop", {batch.Input(x)}, {{"body", twice}, {"count", 4}});
  batch.Add("call", {batch.Input(zero)}, {{"program", twice}});
  batch.Fetch(good);
  const BatchResult result = session.Run(batch);
  EXPECT_THAT(result.array(good).ToVector<float>(), ElementsAre(16, 32, 48));
  EXPECT_THAT(result.statuses()[1].value().what(), testing::HasSubstr("twice"));

  EXPECT_ERROR(session.Run(body), ErrorKind::kOther, "is for Session::Define");
  EXPECT_ERROR(session.Define(batch, {good}), ErrorKind::kOther, "sees only its parameters");
  EXPECT_ERROR(Call("call", {x}, {{"program", twice}}), ErrorKind::kType, "or a Batch");
  Batch foreign;
  foreign.Add("call", {1}, {{"program", twice}});
  EXPECT_ERROR(Session(SharedDaemon().connect()).Run(foreign), ErrorKind::kOther,
               "another session");
}

}  // namespace
}  // namespace tensord::test

// Automata and circuits, against gates worked out one at a time from their truth tables.
#include <algorithm>
#include <cmath>
#include <fstream>
#include <numeric>
#include <random>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using logic::Automaton;
using logic::Circuit;
using Signals = std::vector<double>;

constexpr int64_t kGridHeight = 3;
constexpr int64_t kGridWidth = 5;
constexpr int64_t kGridChannels = 2;

Signals SignalsOf(const Tensor& x) { return Astype(x, DType::kFloat64).ToVector<double>(); }

auto NearSignals(const Signals& expected) {
  return testing::Pointwise(testing::DoubleNear(1e-9), expected);
}

struct PlainLayer {
  explicit PlainLayer(const logic::Layer& layer)
      : logits(SignalsOf(layer.logits)), wires(SignalsOf(layer.wires)) {}

  Signals operator()(const Signals& x, size_t kernel, bool hard) const {
    Signals y(wires.size() / 2);
    for (size_t gate = 0; gate < y.size(); ++gate) {
      const double a = x.at(static_cast<size_t>(wires[2 * gate]));
      const double b = x.at(static_cast<size_t>(wires[2 * gate + 1]));
      const double* z = &logits[16 * (kernel * y.size() + gate)];
      double total = 0;
      for (int g = 0; g < 16; ++g) {
        const double weight = hard ? z + g == std::max_element(z, z + 16) : std::exp(z[g]);
        y[gate] += weight * ((g >> 3) * (1 - a) * (1 - b) + (g >> 2 & 1) * (1 - a) * b +
                             (g >> 1 & 1) * a * (1 - b) + (g & 1) * a * b);
        total += weight;
      }
      y[gate] /= total;
    }
    return y;
  }

  Signals logits;
  Signals wires;
};

Signals WindowAt(const Signals& grid, int64_t cell, int64_t channel, bool periodic) {
  Signals window;
  for (int position = 0; position < 9; ++position) {
    const int64_t y = cell / kGridWidth + position / 3 - 1;
    const int64_t x = cell % kGridWidth + position % 3 - 1;
    const int64_t row = (y + kGridHeight) % kGridHeight;
    const int64_t column = (x + kGridWidth) % kGridWidth;
    const bool seen = periodic || (row == y && column == x);
    window.push_back(seen ? grid[(row * kGridWidth + column) * kGridChannels + channel] : 0);
  }
  return window;
}

Signals PlainRun(const Automaton& automaton, const Tensor& state, int steps, bool hard = false) {
  const std::vector<PlainLayer> perception(automaton.perception.begin(),
                                           automaton.perception.end());
  const std::vector<PlainLayer> update(automaton.update.begin(), automaton.update.end());
  const int64_t kernels = automaton.perception[0].logits.shape()[0];
  const int64_t outputs = automaton.perception.back().wires.shape()[0];
  Signals grid = SignalsOf(state);
  while (steps-- > 0) {
    Signals next;
    for (int64_t cell = 0; cell < kGridHeight * kGridWidth; ++cell) {
      Signals features(kGridChannels * (1 + outputs * kernels));
      for (int64_t c = 0; c < kGridChannels; ++c) {
        features[c] = grid[cell * kGridChannels + c];
        for (int64_t k = 0; k < kernels; ++k) {
          Signals x = WindowAt(grid, cell, c, automaton.periodic);
          for (const PlainLayer& layer : perception) x = layer(x, k, hard);
          for (int64_t s = 0; s < outputs; ++s) {
            features[kGridChannels + (c * outputs + s) * kernels + k] = x[s];
          }
        }
      }
      for (const PlainLayer& layer : update) features = layer(features, 0, hard);
      next.insert(next.end(), features.begin(), features.end());
    }
    grid = next;
  }
  return grid;
}

class LogicTest : public testing::Test {
 protected:
  // Each gate leans to a function of both its inputs. With plain random logits, all cells would
  // come out alike.
  Automaton Lively(uint64_t seed) {
    std::mt19937 random(seed);
    Automaton made =
        logic::BuildAutomaton(session, kGridChannels, 3, {8, 4, 2}, {8, 4}, {.seed = seed});
    return MapTensors(std::move(made), [&](Tensor x) {
      if (!IsFloating(x.dtype())) return x;
      Signals logits(x.size());
      for (double& logit : logits) logit = static_cast<double>(random() % 1000) / 1000;
      for (size_t gate = 0; gate < logits.size(); gate += 16) {
        logits[gate + std::array{6, 9, 6, 9, 2, 11}[random() % 6]] += 8;
      }
      return session.Upload(logits, x.shape());
    });
  }

  // How far the work, and a wait for its result, move the counter.
  template <typename Work>
  uint64_t Count(const std::string& name, Work work) {
    const uint64_t before = session.Stats().at(name);
    work().Eval();
    return session.Stats().at(name) - before;
  }

  std::filesystem::path Write(const std::string& text) {
    std::ofstream(scratch.path() / "circuit.json", std::ios::binary) << text;
    return scratch.path() / "circuit.json";
  }

  Session session{SharedDaemon().connect(), {.dtype = DType::kFloat64}};
  Automaton automaton = Lively(1);
  const Tensor state =
      Astype(RandomIntegers(session, {1, kGridHeight, kGridWidth, kGridChannels}, 2, {.seed = 1}),
             DType::kFloat64);
  const ScratchDirectory scratch;
};

TEST_F(LogicTest, RunsAsItsTruthTablesSay) {
  for (const bool periodic : {false, true}) {
    automaton.periodic = periodic;
    for (const bool hard : {false, true}) {
      const Signals step = PlainRun(automaton, state, 1, hard);
      ASSERT_GT(std::ranges::max(step) - std::ranges::min(step), 0.5);
      Tensor features = Perceive(state, automaton.perception, {periodic, hard});
      EXPECT_THAT(SignalsOf(Update(features, automaton.update, {hard})), NearSignals(step));
      for (const auto& [logits, wires] : automaton.update) {
        features = logic::GateLayer(features, logits, wires, {hard});
      }
      EXPECT_THAT(SignalsOf(features), NearSignals(step));
      EXPECT_THAT(SignalsOf(automaton.Run(state, 3, {.hard = hard})),
                  NearSignals(PlainRun(automaton, state, 3, hard)));
    }
    const Tensor bits = automaton.ToCircuit().Run(Astype(state, DType::kBool), 3);
    EXPECT_EQ(bits.dtype(), DType::kBool);
    EXPECT_EQ(SignalsOf(bits), PlainRun(automaton, state, 3, true));
  }
}

TEST_F(LogicTest, OnlyAnAsynchronousRunDraws) {
  const Circuit circuit = automaton.ToCircuit();
  const auto draws = [&](std::optional<uint64_t> seed) {
    return RandomUniform(session, {1, kGridHeight, kGridWidth, 1},
                         {.seed = seed, .dtype = DType::kFloat32});
  };
  const Tensor step = session.Upload(PlainRun(automaton, state, 1, true), state.shape());
  for (const std::optional<uint64_t> seed : {std::optional<uint64_t>(), {7}}) {
    session.Seed(3);
    const Signals expected = SignalsOf(Where(draws(seed) < 0.5, step, state));
    session.Seed(3);
    circuit.Run(automaton.Run(state, 1, {.hard = true}));
    EXPECT_EQ(SignalsOf(automaton.Run(state, 1, {true, 0.5, seed})), expected);
    session.Seed(3);
    EXPECT_EQ(SignalsOf(circuit.Run(state, 1, {0.5, seed})), expected);
  }
}

TEST_F(LogicTest, ARunIsOneRoundTripAndAWarmOneIsOneLaunch) {
  EXPECT_EQ(Count("round_trips", [&] { return automaton.Run(state, 100); }), 1);
  automaton.Run(state, 1, {.hard = true});
  const Automaton copy = automaton;
  for (const bool hard : {false, true}) {
    EXPECT_EQ(Count("ops", [&] { return automaton.Run(state, 1, {hard}); }), 1);
    EXPECT_EQ(Count("kernel_launches", [&] { return copy.Run(state, 1, {hard}); }), 1);
  }
  const Circuit circuit = automaton.ToCircuit();
  EXPECT_EQ(Count("round_trips", [&] { return circuit.Run(state, 100); }), 1);
}

TEST_F(LogicTest, NoChangeLeavesAStaleFold) {
  const auto path = scratch.path() / "automaton.safetensors";
  SaveCheckpoint(path, Lively(2));
  optim::Optimizer optimizer = optim::Sgd(automaton, 0.5);
  const auto negate = Compile([](Automaton& own) { own.update[0].logits *= -1; });
  const std::function<void()> changes[] = {
      [&] {
        automaton.update.back().logits.Assign({0, 7}, 20);
      },
      [&] { automaton.update[0].wires = Flip(automaton.update[0].wires, {.axis = 0}); },
      [&] { automaton = Lively(3); },
      [&] { optimizer.Step(automaton, automaton); },
      [&] { LoadCheckpoint(path, automaton); },
      [&] { negate(automaton); }};
  for (const auto& change : changes) {
    const Signals before = SignalsOf(automaton.Run(state));
    change();
    const Signals expected = PlainRun(automaton, state, 1);
    ASSERT_THAT(before, testing::Not(NearSignals(expected))) << &change - changes;
    EXPECT_THAT(SignalsOf(automaton.Run(state)), NearSignals(expected)) << &change - changes;
  }
}

TEST_F(LogicTest, AFoldKeepsNoOldLogitsAlive) {
  automaton.Run(state);
  const uint64_t with_logits = session.Stats().at("live_bytes");
  automaton.perception[0].logits = {};
  EXPECT_LT(session.Stats().at("live_bytes"), with_logits);
  EXPECT_ERROR(automaton.Run(state), ErrorKind::kValue, "perception layer 0 has no logits");
}

TEST_F(LogicTest, AFoldThatFoundNoMemoryIsTriedAgain) {
  const DaemonProcess small({.flags = {"--device", "cpu", "--host-memory", "64MiB"}});
  Session own(small.connect());
  const Automaton life = logic::Life(own);
  const Tensor ones = Ones(own, {3, 3, 1});
  std::vector<Tensor> ballast;
  for (int64_t count = 1 << 23; count > 0; count /= 2) {
    while (!ErrorOf([&] { ballast.emplace_back(Ones(own, {count})).Eval(); })) continue;
  }
  EXPECT_ERROR(life.Run(ones).Eval(), ErrorCode::kResourceExhausted, "");
  ballast.clear();
  EXPECT_GT(Min(life.Run(ones)).Item<float>(), 0.9);
}

TEST_F(LogicTest, RunsInProgramsAsAnArgumentOrACapture) {
  const Signals expected = PlainRun(automaton, state, 4);
  const auto captured = [&] {
    return Loop(
        4, [&](const Tensor& x) { return automaton.Run(x); }, state);
  };
  EXPECT_THAT(SignalsOf(captured()), NearSignals(expected));
  // The loop's fold was made outside it, and serves here too.
  EXPECT_EQ(Count("ops", [&] { return automaton.Run(state); }), 1);

  static int traces = 0;
  const auto run = Compile([](const Automaton& own, const Circuit& circuit, const Tensor& x) {
    ++traces;
    return Loop(
        2, [&](const Tensor& y) { return own.Run(y, 2); }, circuit.Run(x));
  });
  const Circuit identity(kGridChannels, {}, {4, 13});
  Automaton other = Lively(2);
  traces = 0;
  EXPECT_THAT(SignalsOf(run(automaton, identity, state)), NearSignals(expected));
  EXPECT_THAT(SignalsOf(run(other, identity, state)), NearSignals(PlainRun(other, state, 4)));
  EXPECT_EQ(traces, 1);
  EXPECT_ERROR(Compile([&] { automaton.ToCircuit(); })(), ErrorKind::kOther, "extract a circuit");
}

TEST_F(LogicTest, ItsGradientMatchesFiniteDifferences) {
  automaton.Run(state);
  const Automaton gradient =
      Grad([&](const Automaton& own) { return Sum(own.Run(state, 2)); })(automaton);
  EXPECT_FALSE(gradient.update[0].wires.has_value());
  const Tensor direction = RandomNormal(session, {3, 8, 16}, {.seed = 1});
  const auto moved = [&](double distance) {
    Automaton other = automaton;
    other.perception[0].logits += distance * direction;
    const Signals cells = PlainRun(other, state, 2);
    return std::reduce(cells.begin(), cells.end());
  };
  const double slope = (moved(1e-4) - moved(-1e-4)) / 2e-4;
  ASSERT_GT(std::abs(slope), 1e-4);
  EXPECT_NEAR(Sum(gradient.perception[0].logits * direction).Item<double>(), slope, 1e-7);
}

TEST_F(LogicTest, LearnsARuleInOneLoop) {
  const Tensor target = 1 - state;
  const auto loss = [&](const Automaton& own) { return Sum(Square(own.Run(state) - target)); };
  const auto step = [&](std::pair<Automaton, optim::Optimizer> now) {
    now.second.Step(now.first, optim::ClipByValue(Grad(loss)(now.first), 100));
    return now;
  };
  const double before = loss(automaton).Item<double>();
  automaton = Loop(200, step, std::pair(automaton, optim::AdamW(automaton, 0.2))).first;
  EXPECT_LT(loss(automaton).Item<double>(), before / 4);
}

TEST_F(LogicTest, BuildsThePublishedArchitectures) {
  const auto gates = [](const logic::Layers& layers) {
    int64_t count = 0;
    for (const logic::Layer& layer : layers) count += layer.logits.size() / 16;
    return count;
  };
  const Automaton life = logic::Life(session, {.seed = UINT64_MAX});
  const Automaton board = logic::Checkerboard(session);
  EXPECT_EQ(Shape({gates(life.perception), gates(life.update), life.periodic}),
            Shape({240, 2303, true}));
  EXPECT_EQ(Shape({gates(board.perception), gates(board.update), board.periodic}),
            Shape({224, 2816, false}));
  EXPECT_EQ(gates(logic::Checkerboard(session, {.asynchronous = true}).update), 2816 + 4 * 256);
  EXPECT_EQ(SignalsOf(life.update[0].wires),
            SignalsOf(logic::GateWires(session, 17, 128, {.seed = UINT64_MAX - 4095 + 4})));
  EXPECT_EQ(SignalsOf(life.perception[1].logits.At({15, 3})),
            Signals({0, 0, 0, 10, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0}));
}

TEST_F(LogicTest, ALongRunReportsProgressAndStops) {
  constexpr int64_t kSteps = 1'000'000'000;
  struct Enough {};
  const auto watch = [](const LoopProgress& progress) {
    EXPECT_GT(progress.total, progress.done);
    EXPECT_GT(progress.done, 0);
    throw Enough();
  };
  const Circuit circuit = automaton.ToCircuit();
  const std::function<Tensor()> runs[] = {
      [&] { return automaton.Run(state, kSteps); }, [&] { return circuit.Run(state, kSteps); },
      [&] { return Compile([&](const Tensor& x) { return circuit.Run(x, kSteps); })(state); }};
  for (const auto& run : runs) {
    const Tensor result = run();
    ASSERT_THROW(result.Eval({.timeout = std::chrono::minutes(1), .on_loop = watch}), Enough);
    EXPECT_ERROR(result.Eval({.timeout = std::chrono::minutes(1)}), ErrorCode::kCancelled, "");
  }
}

TEST_F(LogicTest, MistakesNameTheLayer) {
  using enum ErrorKind;
  EXPECT_ERROR(logic::BuildAutomaton(session, 1, 1, {4}, {}), kValue, "must start with 8");
  EXPECT_ERROR(logic::BuildAutomaton(session, 1, 1, {8, 4}, {8, 2}), kValue, "update layer 1: ");
  EXPECT_ERROR(logic::Update(state, {}), kValue, "at least one layer");
  EXPECT_ERROR(automaton.Run(Concat({state, state}, {.axis = 3})), kValue, "update layer 2");
  EXPECT_ERROR(automaton.Run(state, 1, {.rate = 2}), kValue, "rate must be from 0 to 1");
  automaton.update[1].wires.Assign({0, 0}, 8);
  EXPECT_ERROR(automaton.Run(state).Eval(), kIndex, "update layer 1 has a wire to input 8");
  EXPECT_ERROR(automaton.ToCircuit(), kIndex, "update layer 1 has a wire to input 8");
  automaton.perception[1].logits = automaton.perception[2].logits;
  EXPECT_ERROR(automaton.Run(state), kValue, "perception layer 1");
}

TEST_F(LogicTest, ACircuitSurvivesItsFile) {
  const Circuit parity(1, {{6, 3, 5}, {6, 9, 4}}, {10}, /*periodic=*/true);
  EXPECT_EQ(parity.ToJson(),
            R"({"channels":1,"periodic":true,"outputs":[10],"gates":[[6,3,5],[6,9,4]]})");
  const auto path = Write(
      "\xEF\xBB\xBF{\r\n  \"gates\": [[6, 3, 5], [6, 9, 4]],  // Parity.\r\n"
      "  \"outputs\": [10.0], \"periodic\": true, \"channels\": 1, \"name\": \"\"\r\n}\r\n");
  EXPECT_EQ(Circuit::Load(path), parity);
  const Circuit trained = automaton.ToCircuit();
  trained.Save(path);
  EXPECT_EQ(Circuit::Load(path), trained);
  EXPECT_ERROR(trained.Save(scratch.path()), ErrorKind::kFile, "is not a regular file");
  EXPECT_ERROR(Circuit::Load(scratch.path() / "absent.json"), ErrorKind::kFile, "absent.json");
}

TEST_F(LogicTest, ABadCircuitNamesItsFieldOrGate) {
  const std::string start = R"({"channels": 1, "periodic": false, )";
  const std::pair<std::string, const char*> cases[] = {
      {"", "is not JSON"},
      {"[]", "must hold a JSON object"},
      {R"({"Channels": 1})", R"(needs "channels")"},
      {R"({"channels": 1, "channels": 2})", R"("channels" twice)"},
      {R"({"channels": "1"})", R"("channels" must be an integer, but is "1")"},
      {R"({"channels": 1, "periodic": 0})", R"("periodic" must be true or false)"},
      {start + R"("outputs": [4]})", R"(needs "gates")"},
      {start + R"("outputs": [4, 4], "gates": []})", "1 channels, so outputs"},
      {start + R"("outputs": [0.5], "gates": []})", "output 0 must be an integer"},
      {start + R"("outputs": [9], "gates": []})", "output 0 is signal 9"},
      {start + R"("outputs": [4], "gates": [[1, 0, 0], [1, 0]]})", "gate 1 must be three"},
      {start + R"("outputs": [4], "gates": [[1, 0, 18446744073709551615]]})", "gate 0 must be"},
      {start + R"("outputs": [4], "gates": [[16, 0, 0]]})", "gate 0 has the function 16"},
      {start + R"("outputs": [4], "gates": [[1, 0, 0], [1, 9, 10]]})", "gate 1 reads signal 10"}};
  for (const auto& each : cases) {
    EXPECT_ERROR(Circuit::FromJson(each.first), ErrorKind::kFile, each.second);
    EXPECT_ERROR(Circuit::Load(Write(each.first)), ErrorKind::kFile, each.second);
  }
  EXPECT_ERROR(Circuit(1, std::vector<Circuit::Gate>((1 << 20) + 1), {4}), ErrorKind::kValue,
               "the limits are 1048576");
}

}  // namespace
}  // namespace tensord::test

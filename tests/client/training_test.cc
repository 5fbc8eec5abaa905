// Layers, optimisers and checkpoints, against plain C++.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

using optim::Schedule;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Numbers = std::vector<double>;
using Weights = std::map<std::string, Tensor>;

Numbers Read(const Tensor& x) { return Astype(x, DType::kFloat64).ToVector<double>(); }
auto Near(const Numbers& expected) { return Pointwise(DoubleNear(1e-6), expected); }

struct Network {
  explicit Network(Session& session, int64_t width = 4)
      : layers{{session, 3, width}, {session, width, 1}}, norm(session, width) {}

  void Visit(TreeVisitor& visit) { visit("layers", layers), visit("norm", norm); }

  std::vector<nn::LinearLayer> layers;
  nn::BatchNormLayer norm;
};

void TrainStep(Network& network, optim::Optimizer& optimizer, const Tensor& x) {
  const auto loss = [](Network& net, const Tensor& batch) {
    return Mean(Square(net.layers[1](Dropout(net.norm.Train(net.layers[0](batch)))) - 1));
  };
  optimizer.Step(network, Grad(loss)(network, nn::Batches(x, 6).At({0})));
}

class TrainingTest : public SessionTest {
 protected:
  Tensor Vector(const Numbers& values) { return session.Upload(values); }

  // Five steps on w * w * w / 3, whose gradient is w * w. `plain` takes one of them.
  template <typename Make, typename Plain>
  void ExpectSteps(Make make, Plain plain) {
    Tensor weight = Vector({1.5});
    optim::Optimizer optimizer = make(weight);
    const auto step = [](std::pair<Tensor, optim::Optimizer> state) {
      state.second.Step(state.first, Square(state.first));
      return state;
    };
    std::tie(weight, optimizer) = Loop(3, step, step(step({weight, optimizer})));
    double expected = 1.5;
    for (int number = 1; number <= 5; ++number) plain(expected, expected * expected, number);
    EXPECT_THAT(Read(weight), Near({expected}));
    EXPECT_EQ(optimizer.steps().Item<int>(), 5);
  }

  const ScratchDirectory scratch;
  const std::filesystem::path path = scratch.path() / "model.safetensors";
};

TEST_F(TrainingTest, SgdFollowsItsFormula) {
  for (const optim::SgdOptions options :
       {optim::SgdOptions{.weight_decay = 0.1}, {0.9, false, 0.1}, {0.8, true, 0}}) {
    double velocity = 0;
    ExpectSteps(
        [&](TreeView w) { return optim::Sgd(w, Schedule::StepDecay(0.1, 2, 0.5), options); },
        [&](double& w, double g, int number) {
          g += options.weight_decay * w;
          velocity = options.momentum * velocity + g;
          w -= 0.1 / (1 << (number - 1) / 2) *
               (options.nesterov ? g + options.momentum * velocity : velocity);
        });
  }
}

TEST_F(TrainingTest, AdamAndAdamWFollowTheirFormulas) {
  for (const bool decoupled : {false, true}) {
    double mean = 0;
    double variance = 0;
    const auto make = [&](TreeView w) {
      return decoupled ? optim::AdamW(w, 0.1, {0.8, 0.9, 0.01, 0.2})
                       : optim::Adam(w, 0.1, {0.8, 0.9, 0.01, 0.2});
    };
    ExpectSteps(make, [&](double& w, double g, int number) {
      decoupled ? w *= 1 - 0.1 * 0.2 : g += 0.2 * w;
      mean = 0.8 * mean + 0.2 * g;
      variance = 0.9 * variance + 0.1 * g * g;
      w -= 0.1 * mean / (1 - std::pow(0.8, number)) /
           (std::sqrt(variance / (1 - std::pow(0.9, number))) + 0.01);
    });
  }
}

TEST_F(TrainingTest, SchedulesAndClipping) {
  const Tensor steps = session.Upload(Ints{0, 1, 2, 3, 4, 9});
  const double half = std::numbers::sqrt2 / 2;
  EXPECT_THAT(Read(Schedule::CosineDecay(3, 4, 1)(steps)), Near({3, 2 + half, 2, 2 - half, 1, 1}));
  EXPECT_THAT(Read(Schedule::LinearDecay(4, 4).WithWarmup(2)(steps)), Near({2, 4, 4, 3, 2, 0}));
  EXPECT_THAT(Read(Schedule::ExponentialDecay(512, 0.5)(steps)), Near({512, 256, 128, 64, 32, 1}));

  const Weights gradients = {{"a", session.Upload(Floats{3})}, {"b", Vector({0, -4})}};
  EXPECT_EQ(optim::GlobalNorm(gradients).Item<double>(), 5);
  EXPECT_THAT(Read(optim::ClipByNorm(gradients, 1).at("b")), Near({0, -0.8}));
  EXPECT_THAT(optim::ClipByNorm(gradients, 6).at("a").ToVector<float>(), ElementsAre(3));
  EXPECT_THAT(Read(optim::ClipByValue(gradients, 2).at("b")), Near({0, -2}));
}

TEST_F(TrainingTest, MasterWeightsTakeStepsTooFineForBFloat16) {
  Tensor weight = nn::CastFloats(Ones(session, {}), DType::kBFloat16);
  optim::Optimizer optimizer = optim::Sgd(weight, 1);
  const Tensor lr = Full(session, {}, 0x1p-10);
  for (int i = 0; i < 32; ++i) optimizer.Step(weight, OnesLike(weight), lr);
  EXPECT_EQ(weight.dtype(), DType::kBFloat16);
  EXPECT_THAT(Read(weight), ElementsAre(1 - 0x1p-5));
}

TEST_F(TrainingTest, AFailedStepChangesNothing) {
  Weights weights = {{"a", Vector({1})}, {"b", Vector({2})}};
  optim::Optimizer optimizer = optim::Adam(weights);
  const Tensor failing = Take(weights["b"], session.Upload(Ints{7}));
  optimizer.Step(weights, Weights{{"a", Vector({1})}, {"b", failing}});
  EXPECT_ERROR(session.Eval(), ErrorKind::kIndex, "");
  EXPECT_THAT(Read(weights["a"]), ElementsAre(1));
  EXPECT_EQ(optimizer.steps().Item<int>(), 0);

  EXPECT_ERROR(optimizer.Step(weights, Weights{{"a", Vector({1})}}), ErrorKind::kValue, R"("b")");
  weights["b"] = Vector({1, 2});
  EXPECT_ERROR(optimizer.Step(weights, weights), ErrorKind::kValue, R"(not made for "b")");
  EXPECT_ERROR(optim::Adam(weights, NAN), ErrorKind::kValue, "lr must be finite");
}

TEST_F(TrainingTest, BatchesShuffleAllTensorsAlike) {
  const Tensor numbers = Arange(session, 0, 50);
  const auto [a, b] = nn::Batches(std::pair(numbers, Stack({-numbers}, {.axis = 1})), 7);
  EXPECT_EQ(b.shape(), (Shape{7, 7, 1}));
  Numbers order = Read(a);
  EXPECT_EQ(Read(-b), order);
  EXPECT_FALSE(std::ranges::is_sorted(order));
  std::ranges::sort(order);
  EXPECT_EQ(std::ranges::adjacent_find(order), order.end());
  EXPECT_THAT(Read(nn::Batches(Vector({1, 2, 3}), 2, {.shuffle = false})), ElementsAre(1, 2));
  EXPECT_ERROR(nn::Batches(std::pair(numbers, a), 2), ErrorKind::kValue, "examples.1 is");
}

TEST_F(TrainingTest, BatchNormKeepsItsStatisticsThroughAGradient) {
  nn::BatchNormLayer norm(session, 1, 0, 0.5);
  const Tensor x = session.Upload(Floats{1, 5}, {2, 1});
  const auto loss = [&](nn::BatchNormLayer& layer) { return Sum(layer.Train(x) * x); };
  const nn::BatchNormLayer gradient = Grad(loss)(norm);
  EXPECT_THAT(Read(Concat({gradient.weight, gradient.bias})), Near({4, 6}));
  EXPECT_FALSE(gradient.running_mean.has_value());
  EXPECT_THAT(Read(Concat({norm.running_mean, norm.running_var})), Near({1.5, 4.5}));
  EXPECT_EQ(norm.num_batches_tracked.Item<int>(), 1);
  EXPECT_THAT(Read(norm(x)), Near({-0.5 / std::sqrt(4.5), 3.5 / std::sqrt(4.5)}));
}

TEST_F(TrainingTest, ABadBatchLeavesTheRunningStatistics) {
  const Tensor rows = session.Upload(Floats{1, 5}, {2, 1});
  const auto loss = [&](nn::BatchNormLayer& layer, const Ints& picks) {
    return Sum(layer.Train(Take(rows, session.Upload(picks), {.axis = 0})));
  };
  for (const bool differentiate : {false, true}) {
    nn::BatchNormLayer norm(session, 1, 0, 0.5);
    const auto train = [&](const Ints& picks) {
      return differentiate ? ValueAndGrad(loss)(norm, picks).first : loss(norm, picks);
    };
    EXPECT_ERROR(train({0, 7}).Eval(), ErrorKind::kIndex, "");
    train({0, 1});
    EXPECT_THAT(Read(Concat({norm.running_mean, norm.running_var})), Near({1.5, 4.5}));
  }
}

TEST_F(TrainingTest, OneTensorInTwoPlacesIsTwoParameters) {
  const Tensor shared = Vector({1});
  Weights weights = {{"a", shared}, {"b", shared}};
  optim::Sgd(weights, 1).Step(weights, Weights{{"a", Vector({2})}, {"b", Vector({3})}});
  EXPECT_THAT(Read(Concat({weights["a"], weights["b"], shared})), ElementsAre(-1, -2, 1));
}

TEST_F(TrainingTest, LayersRefuseBadSettingsWhenTheyAreMade) {
  using enum ErrorKind;
  EXPECT_ERROR(nn::LayerNormLayer(session, {}), kValue, "shape");
  EXPECT_ERROR(nn::RmsNormLayer(session, {2, 0}), kValue, "shape");
  EXPECT_ERROR(nn::LayerNormLayer(session, {2}, -1), kValue, "eps");
  EXPECT_ERROR(nn::RmsNormLayer(session, {2}, NAN), kValue, "eps");
  EXPECT_ERROR(nn::BatchNormLayer(session, 2, -1), kValue, "eps");
  EXPECT_ERROR(nn::BatchNormLayer(session, 2, 0, 9), kValue, "momentum");
}

TEST_F(TrainingTest, AnLstmMayLackEitherBias) {
  const Tensor x = Ones(session, {2, 1, 1});
  for (const auto bias : {&nn::LstmLayer::bias_ih_l0, &nn::LstmLayer::bias_hh_l0}) {
    nn::LstmLayer lstm(session, 1, 1);
    lstm.*bias *= 0;
    const Numbers expected = Read(lstm(x)[0]);
    lstm.*bias = {};
    EXPECT_EQ(Read(lstm(x)[0]), expected);
  }
}

TEST_F(TrainingTest, LayersApplyTheirParameters) {
  const Tensor x = session.Upload(Floats{1, 3}, {1, 2});
  const nn::LinearLayer linear(session, 2, 1);
  const Numbers w = Read(linear.weight);
  EXPECT_THAT(Read(linear(x)), Near({w[0] + 3 * w[1] + Read(linear.bias)[0]}));
  EXPECT_THAT(Read(nn::LayerNormLayer(session, {2}, 3)(x)), Near({-0.5, 0.5}));
  EXPECT_THAT(Read(nn::RmsNormLayer(session, {2}, 11)(x)), Near({0.25, 0.75}));
  EXPECT_ERROR(nn::RmsNormLayer(session, {1})(x), ErrorKind::kValue, "does not end in [1]");
  const nn::EmbeddingLayer table(session, 3, 1);
  EXPECT_THAT(Read(table(session.Upload(Ints{2}))), ElementsAre(Read(table.weight)[2]));

  nn::Conv2dLayer conv(session, 1, 1, {1, 2}, {.stride = {1, 2}, .padding = {0, 1}});
  conv.bias = {};
  const Numbers k = Read(conv.weight);
  EXPECT_THAT(Read(conv(Reshape(x, {1, 1, 1, 2}))), Near({k[1], 3 * k[0]}));
}

TEST_F(TrainingTest, SequenceLayersFollowTheirFormulas) {
  const Numbers inputs = {0.5, -1, 2, 0.25};
  const Tensor x = Astype(Vector(inputs), DType::kFloat32);
  const nn::LstmLayer lstm(session, 1, 1);
  const Numbers by_input = Read(lstm.weight_ih_l0);
  const Numbers by_state = Read(lstm.weight_hh_l0);
  const Numbers bias = Read(lstm.bias_ih_l0 + lstm.bias_hh_l0);
  double h = 0;
  double c = 0;
  for (const double input : inputs) {
    const auto gate = [&](int i) { return by_input[i] * input + by_state[i] * h + bias[i]; };
    const auto open = [&](int i) { return 1 / (1 + std::exp(-gate(i))); };
    c = open(1) * c + open(0) * std::tanh(gate(2));
    h = open(3) * std::tanh(c);
  }
  EXPECT_THAT(Read(lstm(Reshape(x, {4, 1, 1}))[1]), Near({h}));

  // Two tokens, and two heads of one feature.
  const nn::MultiheadAttentionLayer attention(session, 2, 2);
  const Numbers in = Read(attention.in_proj_weight);
  const Numbers out = Read(attention.out_proj.weight);
  const auto project = [&](int row, int token) {
    return in[2 * row] * inputs[2 * token] + in[2 * row + 1] * inputs[2 * token + 1];
  };
  Numbers expected(4);
  for (int token = 0; token < 2; ++token) {
    for (int head = 0; head < 2; ++head) {
      const double lead = project(head, token) * (project(2 + head, 1) - project(2 + head, 0));
      const double mixed =
          std::lerp(project(4 + head, 0), project(4 + head, 1), 1 / (1 + std::exp(-lead)));
      for (int i = 0; i < 2; ++i) expected[2 * token + i] += out[2 * i + head] * mixed;
    }
  }
  const Tensor tokens = Reshape(x, {1, 2, 2});
  EXPECT_THAT(Read(attention(tokens, tokens, tokens)), Near(expected));
}

TEST_F(TrainingTest, LayersAndOptimisersAreTracedOnce) {
  static int traces = 0;
  const auto layers =
      std::tuple(Network(session), nn::Conv2dLayer(session, 1, 1, {1}),
                 std::optional(nn::EmbeddingLayer(session, 1, 1)), nn::LayerNormLayer(session, {1}),
                 nn::RmsNormLayer(session, {1}), nn::MultiheadAttentionLayer(session, 1, 1),
                 nn::LstmLayer(session, 1, 1));
  const optim::Optimizer optimizer = optim::Adam(layers);
  const auto norm = Compile([](const auto& tree, const optim::Optimizer&) {
    ++traces;
    return optim::GlobalNorm(tree);
  });
  traces = 0;
  EXPECT_EQ(Read(norm(layers, optimizer)), Read(norm(layers, optimizer)));
  EXPECT_EQ(traces, 1);
}

TEST_F(TrainingTest, ACheckpointResumesExactly) {
  for (const DType dtype : {DType::kFloat32, DType::kBFloat16}) {
    const auto run = [&](bool resume) {
      Session own(SharedDaemon().connect(), {.dtype = dtype});
      Network network(own);
      optim::Optimizer optimizer = optim::AdamW(network, Schedule::CosineDecay(0.1, 6));
      const Tensor x = RandomNormal(own, {8, 3}, {.seed = 1});
      const auto step = Compile(TrainStep);
      for (int i = 0; i < 3; ++i) step(network, optimizer, x);
      resume ? LoadCheckpoint(path, network, optimizer) : SaveCheckpoint(path, network, optimizer);
      for (int i = 0; i < 3; ++i) step(network, optimizer, x);
      std::map<std::string, Numbers> values;
      for (const auto& [name, tensor] : NamedTensors(network)) values[name] = Read(tensor);
      return values;
    };
    const auto uninterrupted = run(false);
    EXPECT_EQ(run(true), uninterrupted);
  }
  EXPECT_THAT(
      TensorFile(path).names(),
      testing::IsSupersetOf({"layers.0.weight", "norm.running_var", "optimizer/steps",
                             "optimizer/exp_avg_sq/norm.bias", "optimizer/master/layers.1.bias"}));
}

TEST_F(TrainingTest, ACheckpointThatDoesNotFitChangesNothing) {
  Network network(session);
  optim::Optimizer sgd = optim::Sgd(network, 1);
  SaveCheckpoint(path, network, optim::Adam(network));
  EXPECT_ERROR(LoadCheckpoint(path, network, sgd), ErrorKind::kFile, R"(state of "Adam")");
  Weights weights = NamedTensors(Network(session));
  const Numbers before = Read(weights["layers.0.bias"]);
  weights["norm.weight"] = Ones(session, {5});
  EXPECT_ERROR(LoadCheckpoint(path, weights), ErrorKind::kFile,
               R"("norm.weight" is float32[4], but the model's is float32[5])");
  weights.erase("norm.weight");
  EXPECT_ERROR(LoadCheckpoint(path, weights), ErrorKind::kFile, R"(for its "norm.weight")");
  weights["extra"] = Ones(session, {});
  EXPECT_ERROR(LoadCheckpoint(path, weights), ErrorKind::kFile, R"(lacks "extra")");
  EXPECT_EQ(Read(weights["layers.0.bias"]), before);

  Network wide = nn::CastFloats(Network(session), DType::kFloat64);
  LoadCheckpoint(path, wide);
  EXPECT_EQ(wide.layers[1].weight.ToVector<double>(), Read(network.layers[1].weight));
  SaveCheckpoint(path, network);
  EXPECT_ERROR(LoadCheckpoint(path, network, sgd), ErrorKind::kFile, "no optimiser's state");
}

}  // namespace
}  // namespace tensord::test

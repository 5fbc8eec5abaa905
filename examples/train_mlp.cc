// Trains a small classifier on the daemon, at one round trip for each epoch.
#include <tensord/tensord.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iomanip>
#include <iostream>
#include <numbers>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

namespace {

namespace nn = tensord::nn;
namespace optim = tensord::optim;
using tensord::Array;
using tensord::DType;
using tensord::Range;
using tensord::Session;
using tensord::Tensor;
using tensord::TreeVisitor;

constexpr char kUsage[] =
    "usage: train_mlp [FEATURES.npy LABELS.npy] [--checkpoint FILE.safetensors]\n"
    "Each row of FEATURES is an example, and LABELS has its class, counted from 0.\n"
    "Without them, it learns three spirals. A fifth of the examples is held out.\n"
    "A checkpoint is saved after each epoch, and resumed if it exists.\n"
    "TENSORD_ADDRESS names the daemon.\n";

constexpr int kEpochs = 20;
constexpr int64_t kBatchSize = 32;
constexpr int64_t kHidden = 64;
constexpr int64_t kMaxClasses = 100'000;

struct Examples {
  Tensor features;
  Tensor labels;

  int64_t size() const { return labels.shape()[0]; }
  void Visit(TreeVisitor& visit) { visit("features", features), visit("labels", labels); }
};

struct Mlp {
  // Of each feature.
  Tensor mean;
  Tensor scale;
  nn::LinearLayer first;
  nn::LinearLayer second;
  nn::LinearLayer output;

  Tensor operator()(const Tensor& x) const {
    return output(Relu(second(Relu(first((x - mean) / scale)))));
  }
  void Visit(TreeVisitor& visit) {
    visit.Buffer("mean", mean), visit.Buffer("scale", scale);
    visit("first", first), visit("second", second), visit("output", output);
  }
};

struct Training {
  Mlp model;
  optim::Optimizer optimizer;

  void Visit(TreeVisitor& visit) { visit("model", model), visit("optimizer", optimizer); }
};

Tensor Loss(const Mlp& model, const Examples& batch) {
  return CrossEntropy(model(batch.features), batch.labels);
}

std::pair<Training, Tensor> Step(Training training, const Examples& batch) {
  auto [loss, gradients] = tensord::ValueAndGrad(Loss)(training.model, batch);
  training.optimizer.Step(training.model, optim::ClipByNorm(gradients, 1));
  return {training, loss};
}

// Gives the mean loss, and the accuracy on the held-out examples.
std::vector<Tensor> Epoch(Training& training, const Examples& seen, const Examples& held_out) {
  const Examples batches = nn::Batches(seen, std::min(kBatchSize, seen.size()));
  const auto [trained, losses] = Scan(Step, training, batches);
  training = trained;
  const Tensor guesses = Argmax(training.model(held_out.features), {.axis = 1});
  return {Mean(losses), Mean(Astype(guesses == held_out.labels, DType::kFloat32))};
}

std::pair<Array, Array> MakeSpirals() {
  constexpr int64_t kCount = 1500;
  std::vector<float> points;
  std::vector<int64_t> arms;
  for (int64_t i = 0; i < kCount; ++i) {
    const double radius = 0.1 + static_cast<double>(i) / kCount;
    const double angle = 2 * std::numbers::pi * (radius + arms.emplace_back(i % 3) / 3.0);
    points.push_back(radius * std::cos(angle));
    points.push_back(radius * std::sin(angle));
  }
  return {Array(points, {kCount, 2}), Array(arms, {kCount})};
}

// Checks the data, and gives the number of its classes.
int64_t CountClasses(const Array& features, const Array& labels) {
  const tensord::Shape& shape = features.shape();
  if (shape.size() != 2 || shape[0] < 5 || shape[1] < 1 || IsComplex(features.dtype()) ||
      labels.shape() != tensord::Shape{shape[0]} || !IsInteger(labels.dtype())) {
    throw std::invalid_argument(
        "needs a real matrix of at least five rows and an integer label for each, but got " +
        ToString(features.type()) + " and " + ToString(labels.type()));
  }
  for (int64_t i = 0; i < features.size(); ++i) {
    if (std::isfinite(features.At(i).As<float>())) continue;
    throw std::invalid_argument("row " + std::to_string(i / shape[1]) + " has NaN or an infinity");
  }
  int64_t classes = 0;
  for (int64_t i = 0; i < labels.size(); ++i) {
    const auto label = labels.At(i).As<int64_t>();
    if (label < 0 || label >= kMaxClasses) {
      throw std::invalid_argument("label " + std::to_string(label) + " is not from 0 to " +
                                  std::to_string(kMaxClasses - 1));
    }
    classes = std::max(classes, label + 1);
  }
  return classes;
}

void Train(const Array& features, const Array& labels, const std::filesystem::path& checkpoint) {
  const int64_t classes = CountClasses(features, labels);
  Session session({}, {.dtype = DType::kFloat32});
  session.Seed(0);

  const Examples all = {Astype(session.Upload(features), DType::kFloat32),
                        Astype(session.Upload(labels), DType::kInt64)};
  const Tensor order = RandomPermutation(session, all.size());
  const auto pick = [&](Range range) {
    return tensord::MapTensors(
        all, [&](const Tensor& x) { return Take(x, order.At({range}), {.axis = 0}); });
  };
  const Examples held_out = pick({.stop = all.size() / 5});
  const Examples seen = pick({.start = all.size() / 5});

  const Tensor spread = Std(seen.features, {.axis = 0});
  const Mlp model = {.mean = Mean(seen.features, {.axis = 0}),
                     .scale = Where(spread > 0, spread, 1),
                     .first = {session, features.shape()[1], kHidden},
                     .second = {session, kHidden, kHidden},
                     .output = {session, kHidden, classes}};
  const int64_t steps_per_epoch = std::max<int64_t>(seen.size() / kBatchSize, 1);
  const auto schedule = optim::Schedule::CosineDecay(0.01, kEpochs * steps_per_epoch);
  Training training = {model, optim::AdamW(model, schedule)};
  if (exists(checkpoint)) {
    tensord::LoadCheckpoint(checkpoint, training.model, training.optimizer);
  }
  const int64_t finished = training.optimizer.steps().Item<int64_t>() / steps_per_epoch;
  if (finished >= kEpochs) std::cout << "the checkpoint has finished all epochs\n";

  const auto epoch = tensord::Compile(Epoch);
  std::cout << std::fixed << std::setprecision(4);
  for (int64_t number = finished + 1; number <= kEpochs; ++number) {
    const uint64_t before = session.Stats().at("round_trips");
    const std::vector<Array> results = session.Download(epoch(training, seen, held_out));
    std::cout << "epoch " << number << ": loss " << results[0].values<float>()[0]
              << ", held-out accuracy " << results[1].values<float>()[0] << ", round trips "
              << session.Stats().at("round_trips") - before << std::endl;
    if (checkpoint.empty()) continue;
    tensord::SaveCheckpoint(checkpoint, training.model, training.optimizer);
  }
}

}  // namespace

int main(int argc, char** argv) try {
  std::vector<std::string> words(argv + 1, argv + argc);
  std::string checkpoint;
  if (const auto flag = std::ranges::find(words, "--checkpoint"); words.end() - flag >= 2) {
    checkpoint = flag[1];
    words.erase(flag, flag + 2);
  }
  const auto is_flag = [](const std::string& word) { return word.starts_with('-'); };
  if ((!words.empty() && words.size() != 2) || std::ranges::any_of(words, is_flag)) {
    std::cerr << kUsage;
    return 2;
  }
  const auto [features, labels] =
      words.empty() ? MakeSpirals() : std::pair(tensord::Load(words[0]), tensord::Load(words[1]));
  Train(features, labels, checkpoint);
  if (!std::cout) throw std::runtime_error("cannot write to standard output");
} catch (const std::exception& error) {
  std::cerr << "train_mlp: " << error.what() << "\n";
  return 1;
}

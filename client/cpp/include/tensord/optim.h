// Optimisers, schedules, clipping and checkpoints. All but checkpoints work in traced functions
// too.
#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "tensord/program.h"
#include "tensord/tensor.h"
#include "tensord/tree.h"

namespace tensord {

namespace client {
class Checkpoint;
void ClipByNorm(TreeRef gradients, double limit);
void ClipByValue(TreeRef gradients, double limit);
}  // namespace client

namespace optim {

// A learning rate for each number of finished steps. A number converts to a constant one.
class Schedule {
 public:
  Schedule(double lr);  // NOLINT(google-explicit-constructor)

  // These fall from lr, reach `final` after so many steps, and stay there.
  static Schedule CosineDecay(double lr, int64_t steps, double final = 0);
  static Schedule LinearDecay(double lr, int64_t steps, double final = 0);
  // Multiplies lr by `factor` each time that so many steps have passed.
  static Schedule StepDecay(double lr, int64_t every, double factor);
  static Schedule ExponentialDecay(double lr, double factor) { return StepDecay(lr, 1, factor); }

  // First rises in so many equal steps to the first rate of this one, which starts only then.
  Schedule WithWarmup(int64_t steps) const;

  // From integers to float64, on the daemon.
  Tensor operator()(const Tensor& finished) const;

  void Visit(TreeVisitor& visit);

 private:
  enum class Decay { kNone, kCosine, kLinear, kStep };

  Schedule(Decay decay, double lr, int64_t steps, double end);

  Decay decay_ = Decay::kNone;
  double lr_;
  int64_t steps_ = 1;
  // The final rate, or the factor.
  double end_ = 0;
  int64_t warmup_ = 0;
};

struct SgdOptions {
  double momentum = 0;
  bool nesterov = false;
  double weight_decay = 0;
};

struct AdamOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0;
};

struct AdamWOptions {
  double beta1 = 0.9;
  double beta2 = 0.999;
  double eps = 1e-8;
  double weight_decay = 0.01;
};

// The state that trains a tree's floating tensors, but for its buffers, as PyTorch's optimisers do.
// It is a tree itself. A 16-bit parameter gets a float32 master copy, which takes the steps that it
// is too coarse for.
class Optimizer {
 public:
  // Updates the parameters in place, from a tree with the same paths. A failed step changes
  // nothing. A scalar `lr` takes the schedule's place.
  void Step(TreeRef parameters, TreeView gradients, const Tensor& lr = {});

  // How many have finished, as an int64.
  const Tensor& steps() const { return state_.at("steps"); }

  void Visit(TreeVisitor& visit);

 private:
  friend class client::Checkpoint;
  friend Optimizer Sgd(TreeView, Schedule, const SgdOptions&);
  friend Optimizer Adam(TreeView, Schedule, const AdamOptions&);
  friend Optimizer AdamW(TreeView, Schedule, const AdamWOptions&);

  using Tensors = std::map<std::string, Tensor>;

  Optimizer(std::string kind, TreeView parameters, Schedule schedule, const SgdOptions& sgd,
            const AdamOptions& adam);

  static void UpdateAll(Optimizer& self, Tensors& parameters, const Tensors& gradients,
                        const Tensor& lr);
  void Update(const std::string& name, Tensor& weight, const Tensor& gradient, const Tensor& lr);
  Tensor& Slot(const char* slot, const std::string& name, const Tensor& weight);

  // "SGD", "Adam" or "AdamW".
  std::string kind_;
  Schedule schedule_;
  SgdOptions sgd_;
  AdamOptions adam_;
  // "steps", and others such as "exp_avg/layers.0.weight".
  Tensors state_;
  decltype(Compile(&UpdateAll)) update_all_ = Compile(&UpdateAll);
};

Optimizer Sgd(TreeView parameters, Schedule lr, const SgdOptions& options = {});
// Adds `weight_decay` times a parameter to its gradient.
Optimizer Adam(TreeView parameters, Schedule lr = 1e-3, const AdamOptions& options = {});
// Shrinks a parameter by `weight_decay` times the rate.
Optimizer AdamW(TreeView parameters, Schedule lr = 1e-3, const AdamWOptions& options = {});

// The Euclidean norm of all the gradients together, in float64.
Tensor GlobalNorm(TreeView gradients);

// All scaled down alike, if their global norm is above `limit`.
template <typename Tree>
Tree ClipByNorm(Tree gradients, double limit) {
  client::ClipByNorm(gradients, limit);
  return gradients;
}

// Each element kept from -limit to limit.
template <typename Tree>
Tree ClipByValue(Tree gradients, double limit) {
  client::ClipByValue(gradients, limit);
  return gradients;
}

}  // namespace optim

// A safetensors file with the model's tensors under their paths, as PyTorch names them. With an
// optimiser it also has that one's state and the session's random state, so that training resumes
// exactly, in either SDK. An old file stays until the new one is whole.
void SaveCheckpoint(const std::filesystem::path& path, TreeView model);
void SaveCheckpoint(const std::filesystem::path& path, TreeView model,
                    const optim::Optimizer& optimizer);

// Floats are converted to the model's dtypes. If the file does not fit, the error is of the kind
// kFile and names the tensor. If it throws, nothing has changed.
void LoadCheckpoint(const std::filesystem::path& path, TreeRef model);
void LoadCheckpoint(const std::filesystem::path& path, TreeRef model, optim::Optimizer& optimizer);

}  // namespace tensord

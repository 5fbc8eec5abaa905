#include "tensord/optim.h"

#include <cmath>
#include <numbers>

#include "client/cpp/core.h"
#include "client/cpp/reject.h"
#include "tensord/operators.h"

namespace tensord {
namespace {

using client::Leaf;
using client::NotNegative;
using client::Reject;
using client::RequirePositive;

void RequireBelowOne(const char* name, double number) {
  if (number >= 0 && number < 1) return;
  Reject(ErrorKind::kValue, "{} must be from 0 up to, but without, 1, but got {}", name, number);
}

Tensor As(Tensor x, DType dtype) { return x.dtype() == dtype ? x : Astype(std::move(x), dtype); }

std::vector<Leaf> Trainable(TreeView tree) {
  std::vector<Leaf> leaves = tree.Flatten().leaves;
  std::erase_if(leaves, [](const Leaf& leaf) {
    if (!leaf.is_buffer && IsComplex(leaf.tensor->dtype())) {
      Reject(ErrorKind::kType, "{:?} is {}, but a parameter must be real", leaf.path,
             ToString(leaf.tensor->type()));
    }
    return leaf.is_buffer || !IsFloating(leaf.tensor->dtype());
  });
  if (leaves.empty()) Reject(ErrorKind::kType, "the tree holds no floating tensor to train");
  return leaves;
}

// min(finished, steps) / steps.
Tensor Share(Tensor finished, int64_t steps) {
  return Astype(Minimum(std::move(finished), steps), DType::kFloat64) / steps;
}

}  // namespace

void client::ClipByNorm(TreeRef gradients, double limit) {
  NotNegative("limit", limit);
  const Tensor norm = optim::GlobalNorm(gradients);
  const Tensor scale = Where(norm <= limit, 1.0, limit / norm);
  const Tensor narrow = Astype(scale, DType::kFloat32);
  for (const Leaf& leaf : Trainable(gradients)) {
    const DType dtype = leaf.tensor->dtype();
    *leaf.tensor = As(*leaf.tensor * (dtype == DType::kFloat64 ? scale : narrow), dtype);
  }
}

void client::ClipByValue(TreeRef gradients, double limit) {
  NotNegative("limit", limit);
  for (const Leaf& leaf : Trainable(gradients)) *leaf.tensor = Clip(*leaf.tensor, -limit, limit);
}

namespace optim {

Tensor GlobalNorm(TreeView gradients) {
  Tensor total;
  for (const Leaf& leaf : Trainable(gradients)) {
    Tensor squares = Sum(Square(As(*leaf.tensor, DType::kFloat64)));
    total = total.has_value() ? total + std::move(squares) : squares;
  }
  return Sqrt(std::move(total));
}

Schedule::Schedule(double lr) : lr_(NotNegative("lr", lr)) {}

Schedule::Schedule(Decay decay, double lr, int64_t steps, double end)
    : decay_(decay),
      lr_(NotNegative("lr", lr)),
      steps_(RequirePositive(decay == Decay::kStep ? "every" : "steps", steps)),
      end_(NotNegative(decay == Decay::kStep ? "factor" : "final", end)) {}

Schedule Schedule::CosineDecay(double lr, int64_t steps, double final) {
  return {Decay::kCosine, lr, steps, final};
}

Schedule Schedule::LinearDecay(double lr, int64_t steps, double final) {
  return {Decay::kLinear, lr, steps, final};
}

Schedule Schedule::StepDecay(double lr, int64_t every, double factor) {
  return {Decay::kStep, lr, every, factor};
}

Schedule Schedule::WithWarmup(int64_t steps) const {
  if (warmup_ > 0) Reject(ErrorKind::kValue, "the schedule has a warm-up already");
  Schedule schedule = *this;
  schedule.warmup_ = RequirePositive("steps", steps);
  return schedule;
}

Tensor Schedule::operator()(const Tensor& finished) const {
  const Tensor step = warmup_ > 0 ? Maximum(finished - warmup_, 0) : finished;
  Tensor lr;
  switch (decay_) {
    case Decay::kNone:
      lr = FullLike(step, lr_, {.dtype = DType::kFloat64});
      break;
    case Decay::kCosine:
      lr = end_ + (lr_ - end_) * ((1 + Cos(std::numbers::pi * Share(step, steps_))) / 2);
      break;
    case Decay::kLinear:
      lr = end_ + (lr_ - end_) * (1 - Share(step, steps_));
      break;
    case Decay::kStep:
      lr = lr_ * Pow(end_, Astype(FloorDivide(step, steps_), DType::kFloat64));
      break;
  }
  return warmup_ > 0 ? Share(finished + 1, warmup_) * std::move(lr) : lr;
}

void Schedule::Visit(TreeVisitor& visit) {
  visit("decay", decay_);
  visit("lr", lr_);
  visit("steps", steps_);
  visit("end", end_);
  visit("warmup", warmup_);
}

Optimizer Sgd(TreeView parameters, Schedule lr, const SgdOptions& options) {
  NotNegative("weight_decay", options.weight_decay);
  if (NotNegative("momentum", options.momentum) == 0 && options.nesterov) {
    Reject(ErrorKind::kValue, "nesterov needs a momentum above 0");
  }
  return {"SGD", parameters, lr, options, {}};
}

Optimizer Adam(TreeView parameters, Schedule lr, const AdamOptions& options) {
  RequireBelowOne("beta1", options.beta1);
  RequireBelowOne("beta2", options.beta2);
  NotNegative("eps", options.eps);
  NotNegative("weight_decay", options.weight_decay);
  return {"Adam", parameters, lr, {}, options};
}

Optimizer AdamW(TreeView parameters, Schedule lr, const AdamWOptions& options) {
  Optimizer optimizer =
      Adam(parameters, lr, {options.beta1, options.beta2, options.eps, options.weight_decay});
  optimizer.kind_ = "AdamW";
  return optimizer;
}

Optimizer::Optimizer(std::string kind, TreeView parameters, Schedule schedule,
                     const SgdOptions& sgd, const AdamOptions& adam)
    : kind_(std::move(kind)), schedule_(schedule), sgd_(sgd), adam_(adam) {
  NamedTensors(parameters);  // Refuses two with one path.
  const std::vector<Leaf> leaves = Trainable(parameters);
  for (const auto& [name, parameter, is_buffer] : leaves) {
    const bool narrow = SizeOf(parameter->dtype()) < 4;
    const Tensor weight = narrow ? Astype(*parameter, DType::kFloat32) : *parameter;
    if (narrow) state_["master/" + name] = weight;
    if (sgd.momentum > 0) state_["momentum_buffer/" + name] = ZerosLike(weight);
    if (kind_ == "SGD") continue;
    state_["exp_avg/" + name] = ZerosLike(weight);
    state_["exp_avg_sq/" + name] = ZerosLike(weight);
  }
  const Tensor& first = *leaves[0].tensor;
  state_["steps"] = client::Value::Of(first).core->Record(
      "zeros", {}, {{"shape", Shape{}}, {"dtype", DType::kInt64}}, first.device())[0];
}

void Optimizer::Step(TreeRef parameters, TreeView gradients, const Tensor& lr) {
  if (lr.has_value() && lr.rank() > 0) {
    Reject(ErrorKind::kValue, "Step: lr must be a scalar, but is {}", ToString(lr.type()));
  }
  const std::vector<Leaf> leaves = Trainable(parameters);
  const Tensors given = NamedTensors(gradients);
  Tensors weights;
  Tensors used;
  for (const auto& [name, parameter, is_buffer] : leaves) {
    const auto gradient = given.find(name);
    if (gradient == given.end()) {
      Reject(ErrorKind::kValue, "Step: no gradient for {:?}; give a tree like the parameters",
             name);
    }
    if (gradient->second.shape() != parameter->shape()) {
      Reject(ErrorKind::kValue, "Step: {:?} is {}, but its gradient is {}", name,
             ToString(parameter->type()), ToString(gradient->second.type()));
    }
    weights.emplace(name, *parameter);
    used.insert(*gradient);
  }
  // A program fails as a whole, and costs one op however many parameters there are.
  update_all_(*this, weights, std::move(used), lr);
  for (const Leaf& leaf : leaves) *leaf.tensor = weights.at(leaf.path);
}

void Optimizer::UpdateAll(Optimizer& self, Tensors& parameters, const Tensors& gradients,
                          const Tensor& lr) {
  const Tensor rate = lr.has_value() ? lr : self.schedule_(self.steps());
  self.state_.at("steps") += 1;
  for (auto& [name, parameter] : parameters) {
    if (SizeOf(parameter.dtype()) >= 4) {
      self.Update(name, parameter, gradients.at(name), rate);
      continue;
    }
    Tensor& master = self.Slot("master", name, parameter);
    // The parameter may have been written since the last step.
    master = Where(Astype(master, parameter.dtype()) == parameter, master, parameter);
    self.Update(name, master, gradients.at(name), rate);
    parameter = Astype(master, parameter.dtype());
  }
}

void Optimizer::Update(const std::string& name, Tensor& weight, const Tensor& gradient,
                       const Tensor& lr) {
  if (kind_ != "SGD") {
    Tensor& mean = Slot("exp_avg", name, weight);
    Tensor& variance = Slot("exp_avg_sq", name, weight);
    const auto next = AdamUpdate(weight, mean, variance, gradient, lr, steps(),
                                 {.beta1 = adam_.beta1,
                                  .beta2 = adam_.beta2,
                                  .eps = adam_.eps,
                                  .weight_decay = adam_.weight_decay,
                                  .decoupled = kind_ == "AdamW"});
    std::tie(weight, mean, variance) = std::tuple_cat(next);
  } else if (sgd_.momentum > 0) {
    Tensor& velocity = Slot("momentum_buffer", name, weight);
    const auto next = SgdUpdate(
        weight, velocity, gradient, lr,
        {.momentum = sgd_.momentum, .nesterov = sgd_.nesterov, .weight_decay = sgd_.weight_decay});
    std::tie(weight, velocity) = std::tuple_cat(next);
  } else {
    Tensor slope = As(gradient, weight.dtype());
    if (sgd_.weight_decay > 0) slope += sgd_.weight_decay * weight;
    weight -= slope * As(lr, weight.dtype());
  }
}

Tensor& Optimizer::Slot(const char* slot, const std::string& name, const Tensor& weight) {
  const auto found = state_.find(fmt::format("{}/{}", slot, name));
  const DType dtype = weight.dtype() == DType::kFloat64 ? DType::kFloat64 : DType::kFloat32;
  if (found == state_.end() || found->second.type() != TensorType{dtype, weight.shape()}) {
    Reject(ErrorKind::kValue, "Step: the optimiser was not made for {:?} as {}", name,
           ToString(weight.type()));
  }
  return found->second;
}

void Optimizer::Visit(TreeVisitor& visit) {
  visit("kind", kind_);
  visit("schedule", schedule_);
  visit("momentum", sgd_.momentum);
  visit("nesterov", sgd_.nesterov);
  visit("sgd_weight_decay", sgd_.weight_decay);
  visit("beta1", adam_.beta1);
  visit("beta2", adam_.beta2);
  visit("eps", adam_.eps);
  visit("adam_weight_decay", adam_.weight_decay);
  visit.Ignore(update_all_);
  visit.Buffer("state", state_);
}

}  // namespace optim
}  // namespace tensord

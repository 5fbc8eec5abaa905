#include "tensord/nn.h"

#include <algorithm>
#include <cmath>

#include "client/cpp/core.h"
#include "client/cpp/reject.h"
#include "client/cpp/trace.h"
#include "tensord/operators.h"

namespace tensord {
namespace {

using client::NotNegative;
using client::Reject;
using client::RequirePositive;

Tensor Uniform(Session& session, const Shape& shape, double bound) {
  return RandomUniform(session, shape, {.low = -bound, .high = bound});
}

std::optional<Operand> IfAny(const Tensor& tensor) {
  return tensor.has_value() ? std::optional<Operand>(tensor) : std::nullopt;
}

// With no axis, a norm would take all of x's.
Tensor NormWeight(Session& session, const Shape& shape) {
  if (shape.empty() || std::ranges::min(shape) < 1) {
    Reject(ErrorKind::kValue, "shape must have one positive side or more, but got {}",
           ToString(shape));
  }
  return Ones(session, shape);
}

// The first of x's last axes, which must be those of the weight.
int64_t NormalizedAxis(const char* layer, const Tensor& x, const Tensor& weight) {
  const Shape& sides = weight.shape();
  if (x.rank() < weight.rank() || !std::equal(sides.rbegin(), sides.rend(), x.shape().rbegin())) {
    Reject(ErrorKind::kValue, "{}: {} does not end in {}", layer, ToString(x.type()),
           ToString(sides));
  }
  return -weight.rank();
}

void RequireSequences(const char* layer, const char* axes, const Tensor& x) {
  if (x.rank() == 3) return;
  Reject(ErrorKind::kValue, "{}: needs [{}, features], but got {}", layer, axes,
         ToString(x.type()));
}

}  // namespace

void client::CutIntoBatches(TreeRef examples, int64_t size, bool shuffle) {
  const std::vector<Leaf> leaves = examples.Flatten("examples").leaves;
  if (leaves.empty()) Reject(ErrorKind::kValue, "Batches: got no tensor");
  const Tensor first = *leaves[0].tensor;
  for (const Leaf& leaf : leaves) {
    if (leaf.tensor->rank() > 0 && leaf.tensor->shape()[0] == first.shape()[0]) continue;
    Reject(ErrorKind::kValue, "Batches: {} is {}, but each needs the same first side, as in {}",
           leaf.path, ToString(leaf.tensor->type()), ToString(first.type()));
  }
  const int64_t count = first.shape()[0];
  if (size < 1 || size > count) {
    Reject(ErrorKind::kValue, "Batches: size must be from 1 to {}, but got {}", count, size);
  }
  const auto cut = [&](const Tensor& x) {
    Shape shape = x.shape();
    shape[0] = size;
    shape.insert(shape.begin(), count / size);
    return Reshape(x.At({Range{.stop = count - count % size}}), shape);
  };
  Tensor order;
  if (shuffle) {
    order = cut(
        Value::Of(first).core->Record("random_permutation", {}, {{"n", count}}, first.device())[0]);
  }
  for (const Leaf& leaf : leaves) {
    *leaf.tensor = shuffle ? Take(*leaf.tensor, order, {.axis = 0}) : cut(*leaf.tensor);
  }
}

inline namespace nn {

LinearLayer::LinearLayer(Session& session, int64_t in_features, int64_t out_features) {
  const double bound = 1 / std::sqrt(RequirePositive("in_features", in_features));
  weight = Uniform(session, {RequirePositive("out_features", out_features), in_features}, bound);
  bias = Uniform(session, {out_features}, bound);
}

Tensor LinearLayer::operator()(Tensor x) const {
  return Linear(std::move(x), weight, {.bias = IfAny(bias)});
}

void LinearLayer::Visit(TreeVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
}

Conv2dLayer::Conv2dLayer(Session& session, int64_t in_channels, int64_t out_channels,
                         const Shape& kernel_size, Conv2dLayerOptions options)
    : options(std::move(options)) {
  const int64_t groups = RequirePositive("groups", this->options.groups);
  if (RequirePositive("in_channels", in_channels) % groups != 0 ||
      RequirePositive("out_channels", out_channels) % groups != 0) {
    Reject(ErrorKind::kValue, "{} groups cannot share {} channels in and {} out", groups,
           in_channels, out_channels);
  }
  if (kernel_size.empty() || kernel_size.size() > 2) {
    Reject(ErrorKind::kValue, "kernel_size must be one number or two, but got {}",
           ToString(kernel_size));
  }
  const Shape filter = {in_channels / groups, RequirePositive("kernel_size", kernel_size.front()),
                        RequirePositive("kernel_size", kernel_size.back())};
  const double bound = 1 / std::sqrt(TensorType{.shape = filter}.size());
  weight = Uniform(session, {out_channels, filter[0], filter[1], filter[2]}, bound);
  bias = Uniform(session, {out_channels}, bound);
}

Tensor Conv2dLayer::operator()(Tensor x) const {
  return Conv2d(std::move(x), weight,
                {.bias = IfAny(bias),
                 .stride = options.stride,
                 .padding = options.padding,
                 .dilation = options.dilation,
                 .groups = options.groups});
}

void Conv2dLayer::Visit(TreeVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit("stride", options.stride);
  visit("padding", options.padding);
  visit("dilation", options.dilation);
  visit("groups", options.groups);
}

EmbeddingLayer::EmbeddingLayer(Session& session, int64_t count, int64_t size)
    : weight(RandomNormal(session,
                          {RequirePositive("count", count), RequirePositive("size", size)})) {}

Tensor EmbeddingLayer::operator()(Tensor indices) const {
  return Embedding(std::move(indices), weight);
}

void EmbeddingLayer::Visit(TreeVisitor& visit) { visit("weight", weight); }

LayerNormLayer::LayerNormLayer(Session& session, const Shape& shape, double eps)
    : weight(NormWeight(session, shape)),
      bias(Zeros(session, shape)),
      eps(NotNegative("eps", eps)) {}

Tensor LayerNormLayer::operator()(Tensor x) const {
  const int64_t axis = NormalizedAxis("LayerNormLayer", x, weight);
  return LayerNorm(std::move(x), weight, {.bias = IfAny(bias), .axis = axis, .eps = eps});
}

void LayerNormLayer::Visit(TreeVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit("eps", eps);
}

RmsNormLayer::RmsNormLayer(Session& session, const Shape& shape, std::optional<double> eps)
    : weight(NormWeight(session, shape)), eps(eps) {
  if (eps) NotNegative("eps", *eps);
}

Tensor RmsNormLayer::operator()(Tensor x) const {
  const int64_t axis = NormalizedAxis("RmsNormLayer", x, weight);
  return RmsNorm(std::move(x), {.weight = weight, .axis = axis, .eps = eps});
}

void RmsNormLayer::Visit(TreeVisitor& visit) {
  visit("weight", weight);
  visit("eps", eps);
}

BatchNormLayer::BatchNormLayer(Session& session, int64_t channels, double eps, double momentum)
    : weight(Ones(session, {RequirePositive("channels", channels)})),
      bias(Zeros(session, {channels})),
      running_mean(Zeros(session, {channels})),
      running_var(Ones(session, {channels})),
      num_batches_tracked(Zeros(session, {}, {.dtype = DType::kInt64})),
      eps(NotNegative("eps", eps)),
      momentum(momentum) {
  if (!(momentum >= 0 && momentum <= 1)) {
    Reject(ErrorKind::kValue, "momentum must be from 0 to 1, but got {}", momentum);
  }
}

Tensor BatchNormLayer::operator()(Tensor x) const {
  return BatchNorm(std::move(x), running_mean, running_var, weight,
                   {.bias = IfAny(bias), .eps = eps})[0];
}

Tensor BatchNormLayer::Train(Tensor x) {
  auto [y, mean, variance] =
      BatchNorm(std::move(x), running_mean, running_var, weight,
                {.bias = IfAny(bias), .training = true, .momentum = momentum, .eps = eps});
  client::Overwrite(running_mean, std::move(mean));
  client::Overwrite(running_var, std::move(variance));
  num_batches_tracked += 1;
  return std::move(y);
}

void BatchNormLayer::Visit(TreeVisitor& visit) {
  visit("weight", weight);
  visit("bias", bias);
  visit.Buffer("running_mean", running_mean);
  visit.Buffer("running_var", running_var);
  visit.Buffer("num_batches_tracked", num_batches_tracked);
  visit("eps", eps);
  visit("momentum", momentum);
}

MultiheadAttentionLayer::MultiheadAttentionLayer(Session& session, int64_t features, int64_t heads)
    // Glorot's bound, for the three projections as one matrix.
    : in_proj_weight(Uniform(session, {3 * RequirePositive("features", features), features},
                             std::sqrt(1.5 / features))),
      in_proj_bias(Zeros(session, {3 * features})),
      out_proj(session, features, features),
      heads(RequirePositive("heads", heads)) {
  if (features % heads != 0) {
    Reject(ErrorKind::kValue, "{} heads cannot share {} features", heads, features);
  }
  out_proj.bias = Zeros(session, {features});
}

Tensor MultiheadAttentionLayer::operator()(Tensor query, Tensor key, Tensor value,
                                           const AttentionOptions& options) const {
  const int64_t features = in_proj_weight.shape()[1];
  const auto project = [&](Tensor x, int64_t third) {
    RequireSequences("MultiheadAttentionLayer", "batch, length", x);
    const Shape split = {x.shape()[0], x.shape()[1], heads, features / heads};
    const Range rows = {third * features, (third + 1) * features};
    const Tensor bias = in_proj_bias.has_value() ? in_proj_bias.At({rows}) : Tensor();
    Tensor projected = Linear(std::move(x), in_proj_weight.At({rows}), {.bias = IfAny(bias)});
    return Transpose(Reshape(std::move(projected), split), {.axes = {0, 2, 1, 3}});
  };
  const Shape shape = query.shape();
  query = project(std::move(query), 0);
  key = project(std::move(key), 1);
  value = project(std::move(value), 2);
  Tensor mixed = Attention(std::move(query), std::move(key), std::move(value), options);
  return out_proj(Reshape(Transpose(std::move(mixed), {.axes = {0, 2, 1, 3}}), shape));
}

void MultiheadAttentionLayer::Visit(TreeVisitor& visit) {
  visit("in_proj_weight", in_proj_weight);
  visit("in_proj_bias", in_proj_bias);
  visit("out_proj", out_proj);
  visit("heads", heads);
}

LstmLayer::LstmLayer(Session& session, int64_t input_size, int64_t hidden_size) {
  const double bound = 1 / std::sqrt(RequirePositive("hidden_size", hidden_size));
  const int64_t gates = 4 * hidden_size;
  weight_ih_l0 = Uniform(session, {gates, RequirePositive("input_size", input_size)}, bound);
  weight_hh_l0 = Uniform(session, {gates, hidden_size}, bound);
  bias_ih_l0 = Uniform(session, {gates}, bound);
  bias_hh_l0 = Uniform(session, {gates}, bound);
}

std::array<Tensor, 3> LstmLayer::operator()(Tensor x, Tensor h, Tensor c) const {
  RequireSequences("LstmLayer", "length, batch", x);
  const Attributes zeros = {{"shape", Shape{x.shape()[1], weight_hh_l0.shape()[1]}},
                            {"dtype", x.dtype()}};
  for (Tensor* state : {&h, &c}) {
    if (state->has_value()) continue;
    *state = client::Value::Of(x).core->Record("zeros", {}, zeros, x.device())[0];
  }
  Tensor bias = bias_ih_l0.has_value() ? bias_ih_l0 : bias_hh_l0;
  if (bias_ih_l0.has_value() && bias_hh_l0.has_value()) bias += bias_hh_l0;
  return Lstm(std::move(x), std::move(h), std::move(c), weight_ih_l0, weight_hh_l0,
              {.bias = IfAny(bias)});
}

void LstmLayer::Visit(TreeVisitor& visit) {
  visit("weight_ih_l0", weight_ih_l0);
  visit("weight_hh_l0", weight_hh_l0);
  visit("bias_ih_l0", bias_ih_l0);
  visit("bias_hh_l0", bias_hh_l0);
}

}  // namespace nn
}  // namespace tensord

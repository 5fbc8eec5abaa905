// Layers that hold parameters, with PyTorch's names, layouts and initial values. Each is a tree,
// and draws from the session's seed. The functions of tensord::nn are in ops.h.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <utility>

#include "tensord/ops.h"
#include "tensord/session.h"
#include "tensord/tree.h"

namespace tensord {

namespace client {
void CutIntoBatches(TreeRef examples, int64_t size, bool shuffle);
}

inline namespace nn {

// To leave out a layer's bias, assign it an empty Tensor.
struct LinearLayer {
  LinearLayer(Session& session, int64_t in_features, int64_t out_features);
  Tensor operator()(Tensor x) const;
  void Visit(TreeVisitor& visit);

  Tensor weight;
  Tensor bias;
};

struct Conv2dLayerOptions {
  // Each is one number, or the height's and the width's.
  Shape stride = {1};
  Shape padding = {0};
  Shape dilation = {1};
  int64_t groups = 1;
};

// For [batch, channels, height, width].
struct Conv2dLayer {
  Conv2dLayer(Session& session, int64_t in_channels, int64_t out_channels, const Shape& kernel_size,
              Conv2dLayerOptions options = {});
  Tensor operator()(Tensor x) const;
  void Visit(TreeVisitor& visit);

  Tensor weight;
  Tensor bias;
  Conv2dLayerOptions options;
};

struct EmbeddingLayer {
  EmbeddingLayer(Session& session, int64_t count, int64_t size);
  Tensor operator()(Tensor indices) const;
  void Visit(TreeVisitor& visit);

  Tensor weight;
};

// Over as many last axes as `shape` has.
struct LayerNormLayer {
  LayerNormLayer(Session& session, const Shape& shape, double eps = 1e-5);
  Tensor operator()(Tensor x) const;
  void Visit(TreeVisitor& visit);

  Tensor weight;
  Tensor bias;
  double eps;
};

struct RmsNormLayer {
  RmsNormLayer(Session& session, const Shape& shape, std::optional<double> eps = {});
  Tensor operator()(Tensor x) const;
  void Visit(TreeVisitor& visit);

  Tensor weight;
  std::optional<double> eps;
};

// For [batch, channels, ...].
struct BatchNormLayer {
  BatchNormLayer(Session& session, int64_t channels, double eps = 1e-5, double momentum = 0.1);
  // By the running statistics.
  Tensor operator()(Tensor x) const;
  // By the batch's own, which it adds to those, unless x fails.
  Tensor Train(Tensor x);
  void Visit(TreeVisitor& visit);

  Tensor weight;
  Tensor bias;
  Tensor running_mean;
  Tensor running_var;
  Tensor num_batches_tracked;
  double eps;
  double momentum;
};

// For [batch, length, features], as with PyTorch's batch_first. The mask is that of `Attention`.
struct MultiheadAttentionLayer {
  MultiheadAttentionLayer(Session& session, int64_t features, int64_t heads);
  Tensor operator()(Tensor query, Tensor key, Tensor value,
                    const AttentionOptions& options = {}) const;
  void Visit(TreeVisitor& visit);

  Tensor in_proj_weight;
  Tensor in_proj_bias;
  LinearLayer out_proj;
  int64_t heads;
};

// One layer in one direction, for [length, batch, features].
struct LstmLayer {
  LstmLayer(Session& session, int64_t input_size, int64_t hidden_size);
  // Gives the outputs, and the last h and c. Those are [batch, hidden_size], and start as zeros.
  std::array<Tensor, 3> operator()(Tensor x, Tensor h = {}, Tensor c = {}) const;
  void Visit(TreeVisitor& visit);

  Tensor weight_ih_l0;
  Tensor weight_hh_l0;
  Tensor bias_ih_l0;
  Tensor bias_hh_l0;
};

// The tree with its floating tensors in another dtype, such as bfloat16.
template <typename Tree>
Tree CastFloats(Tree tree, DType dtype) {
  return MapTensors(std::move(tree), [dtype](Tensor x) {
    return IsFloating(x.dtype()) ? Astype(std::move(x), dtype) : x;
  });
}

struct BatchesOptions {
  bool shuffle = true;
};

// Cuts tensors of n examples into [n / size, size, ...], for `Scan`. The daemon puts them all in
// one new random order. Examples that fill no batch are left out.
template <typename Tree>
Tree Batches(Tree examples, int64_t size, const BatchesOptions& options = {}) {
  client::CutIntoBatches(examples, size, options.shuffle);
  return examples;
}

}  // namespace nn
}  // namespace tensord

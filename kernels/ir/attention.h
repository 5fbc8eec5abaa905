// Skeleton::kAttention: attention and its gradients, without a stored matrix of scores.
//
//   scores  = scale * query key' + mask, and -inf where a key is hidden
//   weights = softmax(scores) over the keys, and 0 for a query that sees none
//   slopes  = weights * (gradient value' - delta), which is the gradient of the scores
//
// A back end works these out a tile at a time, and may skip a tile that is all hidden. Every form
// must come to the same bits for a score, since one subtracts the greatest that another has found.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <span>

#include "kernels/ir/kernel.h"
#include "kernels/ir/layout.h"

namespace tensord::ir {

enum class AttentionForm : uint8_t {
  kResult,  // weights carried
  // Two numbers for each query: weights = exp(scores - first) * second.
  kStatistics,
  kQueryGradient,  // gain * slopes carried
  kKeyGradient,    // gain * slopes' carried
  kValueGradient,  // gain * weights' carried
  // The slopes, added up over the batch axes on which the output's side is 1.
  kMaskGradient,
};

constexpr bool IsGradient(AttentionForm form) { return form >= AttentionForm::kQueryGradient; }

// One description serves the back ends and, through Geometry::parameters, reaches them.
struct Attention {
  // Each is a stack of matrices over the whole batch, and none is empty. Only the gradients have
  // those from kValue on. A boolean or floating mask of [queries, keys] may follow the last.
  enum Operand : uint8_t {
    kQuery,       // [queries, depth]
    kKey,         // [keys, depth]
    kCarried,     // [keys, width], or [queries, width] for the key's and the value's gradients
    kValue,       // [keys, value_depth]
    kGradient,    // [queries, value_depth], of the result
    kStatistics,  // [queries, 2]
    kDelta,       // [queries, 1]: the product of a row of the result and its gradient
  };

  static AttentionForm FormOf(const Kernel& kernel) { return AttentionForm{kernel.form}; }
  static bool HasMask(const Kernel& kernel) {
    return kernel.operands.size() > (IsGradient(FormOf(kernel)) ? kDelta : kCarried) + 1U;
  }
  // Statistics, delta and slopes have float32 in place of a 16-bit float.
  static DType OutputOf(AttentionForm form, DType query) {
    const bool wide = form == AttentionForm::kStatistics || form == AttentionForm::kMaskGradient;
    return wide && IsHalf(query) ? DType::kFloat32 : query;
  }

  static Attention From(std::span<const int64_t> parameters) {
    const auto& p = parameters;
    return {{p.begin() + 9, p.end()},
            p[0],
            p[1],
            p[2],
            p[3],
            p[4],
            p[5] != 0,
            std::bit_cast<double>(p[6]),
            std::bit_cast<double>(p[7]),
            p[8]};
  }

  Dims Parameters() const {
    Dims parameters = {queries,
                       keys,
                       depth,
                       value_depth,
                       width,
                       causal ? 1 : 0,
                       std::bit_cast<int64_t>(scale),
                       std::bit_cast<int64_t>(gain),
                       line_axis};
    parameters.insert(parameters.end(), batch.begin(), batch.end());
    return parameters;
  }

  // The output's sides or strides, in the order that an operand has them.
  Dims InOrder(Dims dims) const {
    std::rotate(dims.begin() + line_axis, dims.begin() + line_axis + 1, dims.end() - 1);
    return dims;
  }

  Shape batch;
  int64_t queries = 0;
  int64_t keys = 0;
  int64_t depth = 0;
  int64_t value_depth = 0;
  int64_t width = 0;
  // Query i sees no key after key i.
  bool causal = false;
  double scale = 1;
  double gain = 1;
  // Where the output has the lines of its matrices, which may be among the batch axes.
  int64_t line_axis = 0;
};

}  // namespace tensord::ir

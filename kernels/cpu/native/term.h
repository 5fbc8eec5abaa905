// A float32 expression in the processor's own vector instructions.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "kernels/ir/scalar.h"

namespace tensord::kernels::cpu::native {

struct Node;
using Term = std::shared_ptr<const Node>;

struct Node {
  enum class Op : uint8_t {
    kTile,      // The elements that entry `detail` of the interpreter's table points to.
    kUniform,   // The first of those, for every element.
    kConstant,  // `detail` has its bits.
    kAdd,
    kSubtract,
    kMultiply,
    kDivide,
    kSqrt,
    kLesser,  // These two give the second of two that are equal or unordered.
    kGreater,
    kAnd,
    kXor,
    kTimesPowerOfTwo,
    kPowerOfTwo,
    kMulAdd,
    kNegMulAdd,
    kMergeBits,  // (a, b, mask): b's bits where the mask's are set.
    kSelect,     // (a, b, yes, no), by the Comparison `detail` of a with b.
  };

  // As vcmpps numbers them.
  enum Comparison : uint8_t { kEqual, kLess, kLessEqual, kUnordered, kNotEqual };

  Op op;
  uint32_t detail = 0;
  std::vector<Term> args = {};
};

bool HasTerm(ir::ScalarOp op);
// With the bits that the interpreter's loop gives. Not for kSelect.
Term TermOf(ir::ScalarOp op, std::span<const Term> args);
// `args` are the comparison's two, and then the select's.
Term SelectBy(ir::ScalarOp comparison, std::vector<Term> args);

}  // namespace tensord::kernels::cpu::native

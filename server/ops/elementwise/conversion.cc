// Ops that take apart, pick, convert or move elements, and compute nothing.
#include "server/ops/elementwise/family.h"

namespace tensord::ops {
namespace {

// The zeros are computed from x, so that they fail if x does.
Value ImaginaryPart(Value x) {
  return ir::IsComplex(x.dtype()) ? Imag(x) : Cast(Less(x, x), x.dtype());
}

Values FromParts(Call& call) { return {Complex(call.Input("real"), call.Input("imag"))}; }

Values Where(Call& call) {
  return {Select(call.Input("condition"), call.Input("x1"), call.Input("x2"))};
}

constexpr Op kOps[] = {
    Elementwise("real(x: any)", "The real part of x; a real number as it is.", Apply<graph::Real>),
    Elementwise("imag(x: any)", "The imaginary part of x; 0 for a real number.",
                Apply<ImaginaryPart>),
    Elementwise("conj(x: any)", "The complex conjugate of x; a real number as it is.",
                Apply<graph::Conj>),
    Elementwise("complex(real: floating, imag: floating)",
                "The complex number with these parts. Unlike real + 1j * imag, it keeps infinities "
                "and signed zeros.",
                FromParts),

    Elementwise("where(condition: mask, x1: any, x2: any)",
                "x1 where condition holds, and x2 elsewhere.", Where),
    Elementwise("astype(x: any, dtype: dtype)",
                "x as another dtype. Integers wrap; floats saturate to integers, with NaN as 0. Of "
                "the real dtypes, only bool takes complex numbers.",
                [](Call& call) -> Values { return {Cast(call.Input("x"), call.DType("dtype"))}; }),
    Elementwise("copy(x: any)", "x in dense storage of its own.", Apply<graph::Copy>),
    Elementwise("to_device(x: any)", "x on the device that the op names; free if it is there.",
                [](Call& call) -> Values { return {call.Input("x")}; }),
};

}  // namespace

std::span<const Op> ConversionOps() { return kOps; }

}  // namespace tensord::ops

// Functions of a complex number, as formulas on its parts. Each is within a few ulp of the result's
// magnitude, overflows only if the result does, and has the Array API's special cases. On a branch
// cut, the sign of a zero picks the side.
#pragma once

#include "server/graph/compute.h"

namespace tensord::ops::complex {

struct Parts {
  graph::Value re;
  graph::Value im;

  graph::Value Join() const { return Complex(re, im); }
};

inline Parts Split(graph::Value z) { return {Real(z), Imag(z)}; }

Parts Sign(Parts z);
Parts Sqrt(Parts z);
// Its error grows with the size of exponent * Log(base).
Parts Power(Parts base, Parts exponent);

Parts Exp(Parts z);
Parts Expm1(Parts z);
Parts Log(Parts z);
Parts Log1p(Parts z);
Parts Log2(Parts z);
Parts Log10(Parts z);

Parts Sinh(Parts z);
Parts Cosh(Parts z);
Parts Tanh(Parts z);
Parts Sin(Parts z);
Parts Cos(Parts z);
Parts Tan(Parts z);

Parts Asin(Parts z);
Parts Acos(Parts z);
Parts Atan(Parts z);
Parts Asinh(Parts z);
Parts Acosh(Parts z);
Parts Atanh(Parts z);

}  // namespace tensord::ops::complex

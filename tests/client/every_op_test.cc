// The ops' wrappers, against values worked out by hand. They are generated from the signatures, so
// a new op needs a case here only if its signature is of a new form.
#include <cmath>
#include <complex>
#include <set>

#include "tensord/grid.h"
#include "tests/client/fixture.h"

namespace tensord::test {
namespace {

// To three decimals, and with no sign on a zero.
std::string Rounded(const Scalar& element, DType dtype) {
  const auto round = [](double part) { return std::round(part * 1000) / 1000 + 0.0; };
  const auto number = element.As<std::complex<double>>();
  if (!IsComplex(dtype)) return ToString(Scalar(round(number.real())));
  return ToString(Scalar(std::complex(round(number.real()), round(number.imag()))));
}

// The types that the client foresaw, and the elements: "float32[2] 4 1; int64[?] 2 0".
std::string Show(std::span<const Tensor> results) {
  std::string text;
  for (const Tensor& result : results) {
    text += (text.empty() ? "" : "; ") + ToString(result.known_type());
    const Array array = result.Download();
    for (int64_t i = 0; i < array.size(); ++i) text += " " + Rounded(array.At(i), array.dtype());
  }
  return text;
}

class EveryOpTest : public SessionTest {
 protected:
  void Op(const char* name, std::span<const Tensor> results, const char* expected) {
    covered.insert(name);
    EXPECT_EQ(Show(results), expected) << name;
  }
  void Op(const char* name, const Tensor& result, const char* expected) {
    Op(name, std::span(&result, 1), expected);
  }

  // The kind that the client foresaw, and the items: "vec [1,2] [3,4]".
  void Op(const char* name, const grid::Items& result, const char* expected) {
    covered.insert(name);
    std::string text(Name(result.kind()));
    for (const grid::Value& value : result.ToValues()) {
      const std::string json = ToJson(value);
      text += " " + (json[0] == '{' ? json.substr(json.find('['), json.size() - json.find('[') - 1)
                                    : json);
    }
    EXPECT_EQ(text, expected) << name;
  }

  void Creation() {
    using enum DType;
    Op("zeros", Zeros(session, {3}), "float32[3] 0 0 0");
    Op("ones", Ones(session, {3}, {.dtype = kInt32}), "int32[3] 1 1 1");
    Op("empty", Empty(session, {3}), "float32[3] 0 0 0");
    Op("full", Full(session, {2}, -4), "int64[2] -4 -4");
    Op("arange", Arange(session, 1, 2, {.step = 0.4}), "float32[3] 1 1.4 1.8");
    Op("linspace", Linspace(session, 1, 2, 2, {.endpoint = false}), "float32[2] 1 1.5");
    Op("eye", Eye(session, 1, {.n_cols = 3, .k = 1}), "float32[1,3] 0 1 0");
    Op("zeros_like", ZerosLike(n), "int32[3] 0 0 0");
    Op("ones_like", OnesLike(n, {.dtype = kInt8}), "int8[3] 1 1 1");
    Op("empty_like", EmptyLike(v), "float32[3] 0 0 0");
    Op("full_like", FullLike(n, 9), "int32[3] 9 9 9");
    Op("tril", Tril(m), "float32[2,3] 1 0 0 4 5 0");
    Op("triu", Triu(m, {.k = 1}), "float32[2,3] 0 2 3 0 0 6");
    Op("meshgrid", Meshgrid({ends, v}, {.indexing = "ij"}),
       "int64[2,3] -1 -1 -1 0 0 0; float32[2,3] 1 -2 4 1 -2 4");
    Op("random_uniform", RandomUniform(session, {2}, {.low = 2, .high = 2}), "float32[2] 2 2");
    Op("random_normal", RandomNormal(session, {2}, {.mean = 5, .std = 0}), "float32[2] 5 5");
    Op("random_integers", RandomIntegers(session, {2}, 8, {.low = 7}), "int64[2] 7 7");
    Op("random_permutation", Sort(RandomPermutation(session, 3)), "int64[3] 0 1 2");
  }

  void Arithmetic() {
    Op("add", Add(m, v), "float32[2,3] 2 0 7 5 3 10");
    Op("subtract", Subtract(n, v), "float64[3] 6 -5 8");
    Op("multiply", Multiply(v, 3), "float32[3] 3 -6 12");
    Op("divide", Divide(n, 2), "float64[3] 3.5 -3.5 6");
    Op("floor_divide", FloorDivide(n, 2), "int32[3] 3 -4 6");
    Op("remainder", Remainder(n, 5), "int32[3] 2 3 2");
    Op("pow", Pow(v, 3), "float32[3] 1 -8 64");
    Op("square", Square(n), "int32[3] 49 49 144");
    Op("reciprocal", Reciprocal(v), "float32[3] 1 -0.5 0.25");
    Op("positive", Positive(n), "int32[3] 7 -7 12");
    Op("negative", Negative(n), "int32[3] -7 7 -12");
    Op("abs", Abs(z), "float32[] 5");
    Op("sign", Sign(n), "int32[3] 1 -1 1");
    Op("floor", Floor(v * 0.7), "float32[3] 0 -2 2");
    Op("ceil", Ceil(v * 0.7), "float32[3] 1 -1 3");
    Op("trunc", Trunc(v * 0.7), "float32[3] 0 -1 2");
    Op("round", Round(v * 0.8), "float32[3] 1 -2 3");
    Op("real", Real(z), "float32[] 3");
    Op("imag", Imag(z), "float32[] 4");
    Op("conj", Conj(z), "complex64[] 3-4j");
    Op("complex", Complex(half, -2), "complex64[] 0.5-2j");
    Op("astype", Astype(n, DType::kUInt8), "uint8[3] 7 249 12");
    Op("copy", Copy(v), "float32[3] 1 -2 4");
    Op("to_device", ToDevice(n, "cpu"), "int32[3] 7 -7 12");
  }

  void ComparisonAndBits() {
    const Tensor odd = session.Upload(Floats{NAN, -INFINITY, 0});
    Op("equal", Equal(v, 1), "bool[3] 1 0 0");
    Op("not_equal", NotEqual(v, 1), "bool[3] 0 1 1");
    Op("less", Less(v, 1), "bool[3] 0 1 0");
    Op("less_equal", LessEqual(v, 1), "bool[3] 1 1 0");
    Op("greater", Greater(v, 1), "bool[3] 0 0 1");
    Op("greater_equal", GreaterEqual(v, 1), "bool[3] 1 0 1");
    Op("maximum", Maximum(v, 2), "float32[3] 2 2 4");
    Op("minimum", Minimum(v, 2), "float32[3] 1 -2 2");
    Op("clip", Clip(n, -INFINITY, 9), "int32[3] 7 -7 9");
    Op("where", Where(v > 0, n, 0), "int32[3] 7 0 12");
    Op("isnan", Isnan(odd), "bool[3] 1 0 0");
    Op("isinf", Isinf(odd), "bool[3] 0 1 0");
    Op("isfinite", Isfinite(odd), "bool[3] 0 0 1");
    Op("logical_and", LogicalAnd(v > 0, v < 2), "bool[3] 1 0 0");
    Op("logical_or", LogicalOr(v > 0, v > 2), "bool[3] 1 0 1");
    Op("logical_xor", LogicalXor(v > 0, v < 2), "bool[3] 0 1 1");
    Op("logical_not", LogicalNot(v > 0), "bool[3] 0 1 0");
    Op("bitwise_and", BitwiseAnd(n, 6), "int32[3] 6 0 4");
    Op("bitwise_or", BitwiseOr(n, 2), "int32[3] 7 -5 14");
    Op("bitwise_xor", BitwiseXor(n, 1), "int32[3] 6 -8 13");
    Op("bitwise_invert", BitwiseInvert(n), "int32[3] -8 6 -13");
    Op("bitwise_left_shift", BitwiseLeftShift(n, 2), "int32[3] 28 -28 48");
    Op("bitwise_right_shift", BitwiseRightShift(n, 2), "int32[3] 1 -2 3");
    Op("signbit", Signbit(v), "bool[3] 0 1 0");
    Op("copysign", Copysign(3, v), "float32[3] 3 -3 3");
    Op("nextafter", Nextafter(half * 0x1p25, 0) - 0x1p24, "float32[] -1");
  }

  void Transcendentals() {
    Op("exp", Exp(half), "float32[] 1.649");
    Op("expm1", Expm1(half), "float32[] 0.649");
    Op("log", Log(half), "float32[] -0.693");
    Op("log1p", Log1p(half), "float32[] 0.405");
    Op("log2", Log2(half), "float32[] -1");
    Op("log10", Log10(half), "float32[] -0.301");
    Op("logaddexp", Logaddexp(half, 0.5), "float32[] 1.193");
    Op("sqrt", Sqrt(z), "complex64[] 2+1j");
    Op("hypot", Hypot(half, 1.2), "float32[] 1.3");
    Op("sin", Sin(half), "float32[] 0.479");
    Op("cos", Cos(half), "float32[] 0.878");
    Op("tan", Tan(half), "float32[] 0.546");
    Op("asin", Asin(half), "float32[] 0.524");
    Op("acos", Acos(half), "float32[] 1.047");
    Op("atan", Atan(half), "float32[] 0.464");
    Op("atan2", Atan2(half, -0.5), "float32[] 2.356");
    Op("sinh", Sinh(half), "float32[] 0.521");
    Op("cosh", Cosh(half), "float32[] 1.128");
    Op("tanh", Tanh(half), "float32[] 0.462");
    Op("asinh", Asinh(half), "float32[] 0.481");
    Op("acosh", Acosh(half + 1), "float32[] 0.962");
    Op("atanh", Atanh(half), "float32[] 0.549");
    Op("erf", Erf(half), "float32[] 0.52");
  }

  void NeuralNetworks() {
    const Tensor logits = Log(Abs(v));
    const Tensor image = Reshape(m, {1, 2, 3});
    const Tensor one = Ones(session, {1, 1});
    const Tensor gates = Zeros(session, {4, 1});
    Op("relu", Relu(v), "float32[3] 1 0 4");
    Op("sigmoid", Sigmoid(half), "float32[] 0.622");
    Op("silu", Silu(half), "float32[] 0.311");
    Op("gelu", Gelu(half), "float32[] 0.346");
    Op("softmax", Softmax(logits), "float32[3] 0.143 0.286 0.571");
    Op("log_softmax", LogSoftmax(logits), "float32[3] -1.946 -1.253 -0.56");
    Op("attention", Attention(square * 0, square, square, {.causal = true}),
       "float32[2,2] 4 2 3 2");
    Op("conv2d", Conv2d(image, Reshape(square, {1, 1, 2, 2})), "float32[1,1,2] 26 36");
    Op("max_pool2d", MaxPool2d(image, {2}, {.stride = 1}), "float32[1,1,2] 5 6");
    Op("avg_pool2d", AvgPool2d(image, {2, 1}), "float32[1,1,3] 2.5 3.5 4.5");
    Op("linear", Linear(v, m, {.bias = square.At({0})}), "float32[2] 13 20");
    Op("embedding", Embedding(-ends, m), "float32[2,3] 4 5 6 1 2 3");
    Op("dropout", Dropout(v, {.p = 1}), "float32[3] 0 0 0");
    Op("lstm", Lstm(ExpandDims(one), one, one, gates, gates),
       "float32[1,1,1] 0.231; float32[1,1] 0.231; float32[1,1] 0.5");
    Op("layer_norm", LayerNorm(v, 2, {.bias = 1}), "float32[3] 1 -1.449 3.449");
    Op("rms_norm", RmsNorm(v), "float32[3] 0.378 -0.756 1.512");
    Op("batch_norm", BatchNorm(square, square.At({0}), square.At({1}), 1, {.training = true}),
       "float32[2,2] 1 0 -1 0; float32[2] 3.9 2; float32[2] 2 1.8");
    Op("cross_entropy", CrossEntropy(logits, 2), "float32[] 0.56");
    Op("mse_loss", MseLoss(v, v * 0), "float32[] 7");
    Op("sgd_update", SgdUpdate(half, half, 1, 0.1), "float32[] 0.355; float32[] 1.45");
    Op("adam_update", AdamUpdate(half, half * 0, half * 0, 2, 0.1, 1),
       "float32[] 0.4; float32[] 0.2; float32[] 0.004");
  }

  void Programs() {
    const auto doubled = [](const Tensor& x) { return x * 2; };
    const auto add = [](const Tensor& sum, const Tensor& x) { return std::pair(sum + x, sum); };
    const auto product = [](const Tensor& x) { return x * StopGradient(x); };
    Op("call", Compile(doubled)(v), "float32[3] 2 -4 8");
    Op("loop", Loop(3, doubled, half), "float32[] 4");
    Op("while_loop", WhileLoop([](const Tensor& x) { return x < 5; }, doubled, half),
       "float32[] 8");
    Op("scan", Scan(add, half, v).second, "float32[3] 0.5 1.5 -0.5");
    Op("value_and_grad", Grad(doubled)(half), "float32[] 2");
    Op("stop_gradient", Grad(product)(half), "float32[] 0.5");
  }

  void ReductionsAndScans() {
    Op("sum", Sum(m, {.axis = 0}), "float32[3] 5 7 9");
    Op("prod", Prod(n), "int64[] -588");
    Op("all", All(m > 1, {.axis = 1}), "bool[2] 0 1");
    Op("any", Any(m < 2, {.axis = 1}), "bool[2] 1 0");
    Op("count_nonzero", CountNonzero(m - 1), "int64[] 5");
    Op("mean", Mean(m, {.axis = {1}, .keepdims = true}), "float32[2,1] 2 5");
    Op("var", Var(v), "float32[] 6");
    Op("std", Std(v, {.correction = 1}), "float32[] 3");
    Op("min", Min(m, {.axis = {0, 1}}), "float32[] 1");
    Op("max", Max(m, {.axis = -1}), "float32[2] 3 6");
    Op("argmin", Argmin(v), "int64[] 1");
    Op("argmax", Argmax(m), "int64[] 5");
    Op("cumulative_sum", CumulativeSum(n, {.include_initial = true}), "int64[4] 0 7 0 12");
    Op("cumulative_prod", CumulativeProd(m, {.axis = 0}), "float32[2,3] 1 2 3 4 10 18");
    Op("diff", Diff(v), "float32[2] -3 6");
  }

  void SortingAndSets() {
    const Tensor sizes = Abs(n);
    Op("sort", Sort(v, {.descending = true}), "float32[3] 4 1 -2");
    Op("argsort", Argsort(v), "int64[3] 1 0 2");
    Op("searchsorted", Searchsorted(v, 1, {.sorter = Argsort(v), .side = "right"}), "int64[] 2");
    Op("top_k", TopK(v, 2), "float32[2] 4 1; int64[2] 2 0");
    Op("unique_values", UniqueValues(sizes), "int32[?] 7 12");
    Op("unique_counts", UniqueCounts(sizes), "int32[?] 7 12; int64[?] 2 1");
    Op("unique_inverse", UniqueInverse(sizes), "int32[?] 7 12; int64[3] 0 0 1");
    Op("unique_all", UniqueAll(sizes), "int32[?] 7 12; int64[?] 0 2; int64[3] 0 0 1; int64[?] 2 1");
    Op("isin", Isin(v, m, {.invert = true}), "bool[3] 0 1 0");
  }

  void Manipulation() {
    Op("reshape", Reshape(m, {-1, 2}), "float32[3,2] 1 2 3 4 5 6");
    Op("transpose", Transpose(m), "float32[3,2] 1 4 2 5 3 6");
    Op("permute_dims", PermuteDims(m, {1, 0}), "float32[3,2] 1 4 2 5 3 6");
    Op("moveaxis", Moveaxis(m, {0}, {-1}), "float32[3,2] 1 4 2 5 3 6");
    Op("expand_dims", ExpandDims(v, {.axis = 1}), "float32[3,1] 1 -2 4");
    Op("squeeze", Squeeze(ExpandDims(v)), "float32[3] 1 -2 4");
    Op("flip", Flip(m, {.axis = 1}), "float32[2,3] 3 2 1 6 5 4");
    Op("roll", Roll(v, {1}), "float32[3] 4 1 -2");
    Op("tile", Tile(ends, {2}), "int64[4] -1 0 -1 0");
    Op("repeat", Repeat(ends, 1 - ends), "int64[?] -1 -1 0");
    Op("broadcast_arrays", BroadcastArrays({half, ends}), "float32[2] 0.5 0.5; int64[2] -1 0");
    Op("broadcast_to", BroadcastTo(v, {2, 3}), "float32[2,3] 1 -2 4 1 -2 4");
    Op("concat", Concat({v, n}), "float64[6] 1 -2 4 7 -7 12");
    Op("stack", Stack({v, n}, {.axis = 1}), "float64[3,2] 1 7 -2 -7 4 12");
    Op("unstack", Unstack(m), "float32[3] 1 2 3; float32[3] 4 5 6");
  }

  void Indexing() {
    Op("slice", Slice(m, {1, 2}, {1, 2}, {.steps = {1, -2}}), "float32[1,2] 6 4");
    Op("slice_update", SliceUpdate(v, 9, {1}, {2}), "float32[3] 1 9 9");
    Op("take", Take(m, ends, {.axis = 1}), "float32[2,2] 3 1 6 4");
    Op("put", Put(v, ends, 0), "float32[3] 0 -2 0");
    Op("take_along_axis", TakeAlongAxis(m, Reshape(ends, {2, 1})), "float32[2,1] 3 4");
    Op("gather", Gather(m, {ends, ends}), "float32[2] 6 1");
    Op("scatter", Scatter(m, 0, {ends, ends}), "float32[2,3] 0 2 3 4 5 0");
    Op("scatter_add", ScatterAdd(v, 10, {ends * 0}), "float32[3] 21 -2 4");
    Op("masked_select", MaskedSelect(m, v > 0, {.axis = 1}), "float32[2,?] 1 3 4 6");
    Op("masked_update", MaskedUpdate(v, v > 0, ends), "float32[3] -1 -2 0");
    Op("nonzero", Nonzero(m > 4), "int64[?] 1 1; int64[?] 1 2");
  }

  // What it computes is for the tests that have a GPU.
  void CustomKernels() {
    covered.insert("custom_kernel");
    const Tensor result =
        CustomKernel({3, v}, "// π", "f(int32, float32[]) -> int8[]", {2, 2}, {1}, {32});
    EXPECT_EQ(result.type(), (TensorType{DType::kInt8, {2, 2}}));
    EXPECT_ERROR(session.Eval({result}), ErrorCode::kFailedPrecondition, "--custom-kernels");
  }

  void Bytes() {
    const Tensor text = session.Upload(std::vector<uint8_t>{5, 6, 0, 5, 9, 0});
    Op("memset", mem::Memset(text, 1, 7, 2), "uint8[6] 5 7 7 5 9 0");
    Op("memcpy", mem::Memcpy(text, 0, text, 3, 2), "uint8[6] 5 9 0 5 9 0");
    Op("memmove", mem::Memmove(text, 1, text, 0, 3), "uint8[6] 5 5 6 0 9 0");
    Op("strlen", mem::Strlen(text, ends + 2), "int64[2] 1 0");
    Op("strcmp", mem::Strcmp(text, 0, text, 3), "int32[] -3");
    Op("memcmp", mem::Memcmp(text, 3, text, 0, 2), "int32[] 3");
    Op("array_sum", mem::ArraySum(text, 1, 2, DType::kUInt16), "uint64[] 2315");
    Op("array_min", mem::ArrayMin(text, 1, 2, DType::kInt16), "int16[] 6");
    Op("array_max", mem::ArrayMax(text, 0, 6, DType::kUInt8), "uint8[] 9");
  }

  void LinearAlgebra() {
    // Its factors are plain to see, signs and all.
    const Tensor diagonal = session.Upload(Floats{3, 0, 0, 2}, {2, 2});
    Op("matmul", Matmul(m, v), "float32[2] 9 18");
    Op("tensordot", Tensordot(v, m, {.axes1 = 0, .axes2 = 1}), "float32[2] 9 18");
    Op("vecdot", Vecdot(m, v), "float32[2] 9 18");
    Op("cross", Cross(v, n), "float64[3] 4 16 7");
    Op("outer", Outer(ends, n), "int64[2,3] -7 7 -12 0 0 0");
    Op("matrix_power", MatrixPower(square, 2), "float32[2,2] 20 12 12 8");
    Op("matrix_transpose", MatrixTranspose(m), "float32[3,2] 1 4 2 5 3 6");
    Op("diagonal", Diagonal(m, {.offset = 1}), "float32[2] 2 6");
    Op("trace", Trace(m), "float32[] 6");
    Op("vector_norm", VectorNorm(v, {.ord = 1}), "float32[] 7");
    Op("matrix_norm", MatrixNorm(m, {.ord = "inf"}), "float32[] 15");
    Op("cholesky", Cholesky(square, {.upper = true}), "float32[2,2] 2 1 0 1");
    Op("inv", Inv(square), "float32[2,2] 0.5 -0.5 -0.5 1");
    Op("solve", Solve(square, ends), "float64[2] -0.5 0.5");
    Op("det", Det(square), "float32[] 4");
    Op("slogdet", Slogdet(square), "float32[] 1; float32[] 1.386");
    Op("qr", Qr(diagonal), "float32[2,2] 1 0 0 1; float32[2,2] 3 0 0 2");
    Op("svd", Svd(diagonal), "float32[2,2] 1 0 0 1; float32[2] 3 2; float32[2,2] 1 0 0 1");
    Op("svdvals", Svdvals(square), "float32[2] 5.236 0.764");
    Op("eigh", Eigh(diagonal), "float32[2] 2 3; float32[2,2] 0 1 1 0");
    Op("eigvalsh", Eigvalsh(square), "float32[2] 0.764 5.236");
    Op("eig", Eig(diagonal), "complex64[2] 3+0j 2+0j; complex64[2,2] 1+0j 0+0j 0+0j 1+0j");
    Op("eigvals", Eigvals(diagonal), "complex64[2] 3+0j 2+0j");
    Op("matrix_rank", MatrixRank(square, {.rtol = 0.5}), "int64[] 1");
    Op("pinv", Pinv(square), "float32[2,2] 0.5 -0.5 -0.5 1");
  }

  void FourierTransforms() {
    const Tensor ramp = session.Upload(Floats{1, 2, 3, 4});
    Op("fft", Fft(ramp, {.norm = "ortho"}), "complex64[4] 5+0j -1+1j -1+0j -1-1j");
    Op("ifft", Ifft(ramp), "complex64[4] 2.5+0j -0.5-0.5j -0.5+0j -0.5+0.5j");
    Op("fftn", Fftn(square), "complex64[2,2] 10+0j 2+0j 2+0j 2+0j");
    Op("ifftn", Ifftn(square, {.axes = 0}), "complex64[2,2] 3+0j 2+0j 1+0j 0+0j");
    Op("rfft", Rfft(ramp), "complex64[3] 10+0j -2+2j -2+0j");
    Op("irfft", Irfft(v), "float32[4] 0.25 -0.75 2.25 -0.75");
    Op("rfftn", Rfftn(ramp, {.s = 2, .axes = 0}), "complex64[2] 3+0j -1+0j");
    Op("irfftn", Irfftn(square), "float32[2,2] 2.5 0.5 0.5 0.5");
    Op("hfft", Hfft(v), "float32[4] 1 -3 9 -3");
    Op("ihfft", Ihfft(ramp), "complex64[3] 2.5+0j -0.5-0.5j -0.5+0j");
    Op("fftfreq", Fftfreq(session, 4), "float32[4] 0 0.25 -0.5 -0.25");
    Op("rfftfreq", Rfftfreq(session, 4, {.d = 0.5}), "float32[3] 0 0.5 1");
    Op("fftshift", Fftshift(v), "float32[3] 4 1 -2");
    Op("ifftshift", Ifftshift(v), "float32[3] -2 4 1");
  }

  void LogicGates() {
    const Tensor parity = session.Upload(Floats{0, 0, 0, 0, 0, 0, 99, 0, 0, 0, 0, 0, 0, 0, 0, 0});
    const Tensor logits = Reshape(parity, {1, 16});
    const Tensor wires = session.Upload(Ints{0, 2}, {1, 2});
    Op("gate_layer", logic::GateLayer(v, logits, wires), "float32[1] -3");
    const auto tables = logic::PackGates(logits, wires, {});
    Op("pack_gates", tables, "float32[1,4] 0 1 1 -2; int32[1,2] 0 2");
    Op("run_gates", logic::RunGates(m, tables[0], tables[1], {1}), "float32[2,1] -2 -38");
    Op("window_wires", Sum(logic::WindowWires(session), {.axis = 0}), "int64[2] 32 32");
    Op("gate_wires", logic::GateWires(session, 2, 1), "int32[1,2] 0 1");

    // A cell becomes the parity of itself and its left and right neighbours.
    const Tensor row = session.Upload(Floats{0, 0, 1, 0, 0}, {1, 5, 1});
    const auto [coefficients, joined] = logic::PackGates(
        Reshape(parity, {1, 1, 16}), session.Upload(Ints{3, 5}, {1, 2}),
        {logits, session.Upload(Ints{0, 1}, {1, 2})}, {.perception = 1, .hard = true});
    Op("run_automaton", logic::RunAutomaton(row, coefficients, joined, {1}, {.perception = 1}),
       "float32[1,5,1] 0 1 1 1 0");
    Op("extract_circuit", logic::ExtractCircuit(coefficients, joined, {1}, {.perception = 1}),
       "int32[?,3] 6 3 5 6 4 9; int32[1] 10");
    Op("run_circuit", logic::RunCircuit(row, {9}, {.gates = {6, 3, 5}, .steps = 2}),
       "float32[1,5,1] 1 0 0 0 1");
  }

  void Grids() {
    Op("grid_hmirror", Hmirror(g), "grid [[1,0,0],[1,0,2]]");
    Op("grid_vmirror", Vmirror(g), "grid [[2,0,1],[0,0,1]]");
    Op("grid_dmirror", Dmirror(obj), "obj [[0,1,4],[1,0,3],[1,1,5]]");
    Op("grid_cmirror", Cmirror(g), "grid [[0,2],[0,0],[1,1]]");
    Op("grid_rot90", Rot90(g), "grid [[1,1],[0,0],[0,2]]");
    Op("grid_rot180", Rot180(g), "grid [[0,0,1],[2,0,1]]");
    Op("grid_rot270", Rot270(g), "grid [[2,0],[0,0],[1,1]]");
    Op("grid_hconcat", Hconcat(g, grid::Grid{{7}}), "grid [[1,0,2,7]]");
    Op("grid_vconcat", Vconcat(grid::Grid{{7, 8, 9}}, g), "grid [[7,8,9],[1,0,2],[1,0,0]]");
    Op("grid_upscale", Upscale(Downscale(g, 3), 2), "grid [[1,1],[1,1]]");
    Op("grid_downscale", Downscale(g, 2), "grid [[1,2]]");
    Op("grid_crop", Crop(g, {0, 1}, {1, 5}), "grid [[0,2]]");
    Op("grid_subgrid", Subgrid(obj, g), "grid [[1,0],[1,0]]");
    Op("grid_half", Half(g, grid::Side::kRight), "grid [[2],[0]]");
    Op("grid_trim", Trim(Vconcat(g, g)), "grid [[0],[0]]");
    Op("grid_compress", Compress(g), "grid [[2],[0]]");
    Op("grid_canvas", Canvas(6, ShapeOf(g)), "grid [[6,6,6],[6,6,6]]");
    Op("grid_replace", Replace(g, 1, 2), "grid [[2,0,2],[2,0,0]]");
    Op("grid_switch", Switch(g, 1, 2), "grid [[2,0,1],[2,0,0]]");
    Op("grid_cellwise", Cellwise(g, Hmirror(g), 9), "grid [[1,0,9],[1,0,9]]");
    Op("grid_fill", Fill(g, 7, obj), "grid [[1,7,2],[7,7,0]]");
    Op("grid_underfill", Underfill(g, 7, obj), "grid [[1,7,2],[1,7,0]]");
    Op("grid_paint", Paint(g, obj), "grid [[1,3,2],[4,5,0]]");
    Op("grid_cover", Cover(g, obj), "grid [[1,0,2],[0,0,0]]");
    Op("grid_move", Move(g, obj, {0, 1}), "grid [[1,0,3],[0,4,5]]");
  }

  void PatchesAndSets() {
    const grid::Items s = Objects(g, 5);
    const grid::Items ones = Ofcolor(g, 1);
    Op("grid_objects", Objects(g, 5), "objs [[[0,0,1],[1,0,1]],[[0,2,2]]]");
    Op("grid_o_g", OG(Half(g, grid::Side::kBottom), 0), "objs [[[0,0,1],[0,1,0],[0,2,0]]]");
    Op("grid_partition", Partition(Compress(g)), "objs [[[0,0,2]],[[1,0,0]]]");
    Op("grid_fgpartition", Fgpartition(Compress(g)), "objs [[[0,0,2]]]");
    Op("grid_ofcolor", Ofcolor(g, 1), "cells [[0,0],[1,0]]");
    Op("grid_asobject", Asobject(Compress(g)), "obj [[0,0,2],[1,0,0]]");
    Op("grid_occurrences", Occurrences(g, grid::Obj{{5, 5, 1}, {5, 7, 0}}), "cells [[1,0]]");
    Op("grid_colorfilter", Colorfilter(s, 2), "objs [[[0,2,2]]]");
    Op("grid_sizefilter", Sizefilter(s, 2), "objs [[[0,0,1],[1,0,1]]]");
    Op("grid_merge", Merge(s), "obj [[0,0,1],[0,2,2],[1,0,1]]");
    Op("grid_argmax", Argmax(s, grid::Key::kLeftmost), "obj [[0,2,2]]");
    Op("grid_argmin", Argmin(s, grid::Key::kHeight), "obj [[0,2,2]]");
    Op("grid_nth", Nth(s, grid::Key::kSize, -1), "obj [[0,0,1],[1,0,1]]");
    Op("grid_shift", Shift(ones, {-1, 4}), "cells [[-1,4],[0,4]]");
    Op("grid_normalize", Normalize(Ofcolor(g, 2)), "cells [[0,0]]");
    Op("grid_recolor", Recolor(8, ones), "obj [[0,0,8],[1,0,8]]");
    Op("grid_delta", Delta(obj), "cells [[0,0]]");
    Op("grid_combine", Combine(ones, Ofcolor(g, 2)), "cells [[0,0],[0,2],[1,0]]");
    Op("grid_intersection", Intersection(obj, Recolor(4, ones)), "obj [[1,0,4]]");
    Op("grid_difference", Difference(s, Colorfilter(s, 1)), "objs [[[0,2,2]]]");
    Op("grid_mostcolor", Mostcolor(g), "int 0");
    Op("grid_leastcolor", Leastcolor(g), "int 2");
    Op("grid_color", Color(obj), "int 3");
    Op("grid_size", Size(obj), "int 3");
    Op("grid_shape", ShapeOf(g), "vec [2,3]");
    Op("grid_ulcorner", Ulcorner(Ofcolor(g, 2)), "vec [0,2]");
  }

  void IntsAndBatches() {
    const grid::Items k = grid::FromTensor(n);
    const grid::Items s = Objects(g, 5);
    Op("grid_from_tensor", grid::FromTensor(n), "int 7 -7 12");
    Op("grid_add", Add(k, {1, 2}), "vec [8,9] [-6,-5] [13,14]");
    Op("grid_subtract", Subtract(1, k), "int -6 8 -11");
    Op("grid_multiply", Multiply(k, k), "int 49 49 144");
    Op("grid_divide", Divide(k, 2), "int 3 -4 6");
    Op("grid_negate", Negate(k), "int -7 7 -12");
    Op("grid_equal", Equal(k, 7), "int 1 0 0");
    Op("grid_greater", Greater(k, 7), "int 0 0 1");
    Op("grid_less", Less(k, 7), "int 0 1 0");
    Op("grid_both", Both(Add(k, 7), 5), "int 1 0 1");
    Op("grid_either", Either(Add(k, 7), 0), "int 1 0 1");
    Op("grid_flip", Flip(Add(k, 7)), "int 0 1 0");
    Op("grid_branch", Branch(Less(k, 0), 0, k), "int 7 0 12");
    Op("grid_vec", MakeVec(k, 1), "vec [7,1] [-7,1] [12,1]");
    Op("grid_row", Row(ShapeOf(g)), "int 2");
    Op("grid_column", Column(ShapeOf(g)), "int 3");
    Op("grid_explode", Explode(s).members, "obj [[0,0,1],[1,0,1]] [[0,2,2]]");
    Op("grid_collect", Collect(Normalize(Explode(s).members), s), "obj [[0,0,2],[1,0,1]]");
    Op("grid_take", Take(k, grid::FromTensor(ends)), "int 12 7");
    Op("grid_concat", grid::Concat({k, 5}), "int 7 -7 12 5");
    Op("grid_compact", Compact(obj), "obj [[0,1,3],[1,0,4],[1,1,5]]");
    Op("grid_match", Match(k, {7, k}), "bool[2,3] 1 0 0 1 1 1");
    Op("grid_score", Score(grid::Candidates(session, {grid::Rot90, grid::Hmirror}), g, Rot90(g)),
       "bool[2,1] 1 0");
    Op("grid_to_tensor", ToTensor(obj), "int8[1,?,?] -1 3 4 5");
    Op("grid_labels", Labels(s, {.fill = 9, .shape = {2, 3}}), "int32[1,2,3] 0 9 1 0 9 9");
    Op("grid_ok", Ok(Divide(1, Add(k, 7))), "bool[3] 1 0 1");
  }

  const grid::Items g = grid::FromJson(session, "[[[1,0,2],[1,0,0]]]");
  const grid::Items obj = grid::FromValues(session, {grid::Obj{{0, 1, 3}, {1, 0, 4}, {1, 1, 5}}});
  const Tensor m = session.Upload(Floats{1, 2, 3, 4, 5, 6}, {2, 3});
  const Tensor square = session.Upload(Floats{4, 2, 2, 2}, {2, 2});
  const Tensor v = session.Upload(Floats{1, -2, 4});
  const Tensor n = session.Upload(std::vector<int32_t>{7, -7, 12});
  const Tensor ends = session.Upload(Ints{-1, 0});
  const Tensor half = Full(session, {}, 0.5);
  const Tensor z = Full(session, {}, std::complex(3.0, 4.0));
  std::set<std::string> covered;
};

TEST_F(EveryOpTest, HasACaseThatPasses) {
  Creation();
  Arithmetic();
  ComparisonAndBits();
  Transcendentals();
  ReductionsAndScans();
  SortingAndSets();
  Manipulation();
  Indexing();
  Bytes();
  CustomKernels();
  LinearAlgebra();
  FourierTransforms();
  NeuralNetworks();
  LogicGates();
  Grids();
  PatchesAndSets();
  IntsAndBatches();
  Programs();
  const std::vector<OpInfo> ops = Daemon(SharedDaemon().connect()).Ops();
  const auto form = [](const OpInfo& info) {
    return std::pair(info.signature.substr(info.name.size()), info.result_count);
  };
  std::set<std::pair<std::string, int>> tried;
  for (const OpInfo& info : ops) {
    if (covered.contains(info.name)) tried.insert(form(info));
  }
  for (const OpInfo& info : ops) {
    EXPECT_TRUE(tried.contains(form(info))) << "no case here is like " << info.signature;
  }
}

}  // namespace
}  // namespace tensord::test

// The rules of cuBLASLt's heuristic and of its product.
#include <algorithm>
#include <bit>
#include <cstring>

#include "tests/fake_cuda/api/stream.h"
#include "tests/fake_cuda/base/settings.h"
#include "tests/fake_cuda/cublas/descriptors.h"
#include "tests/fake_cuda/cublas/product.h"
#include "tests/fake_cuda/machine/memory.h"

namespace fake_cuda {
namespace {

// Sums of at least this many terms are split, if there is the workspace for it.
constexpr int64_t kSplitTerms = 64;
constexpr uint64_t kWorkspaceAlignment = 256;

// The contents of a cublasLtMatmulAlgo_t.
struct Algorithm {
  size_t problem;
  uint64_t workspace_bytes;
  bool rounds_halves_to_output;
  std::array<uint32_t, 4> alignments;
};
static_assert(sizeof(Algorithm) <= sizeof(cublasLtMatmulAlgo_t));

Matrices Interpret(char name, cublasLtMatrixLayout_t handle, cublasOperation_t operation) {
  const Layout& layout = layouts[handle];
  Require(layout.order == CUBLASLT_ORDER_COL || layout.order == CUBLASLT_ORDER_ROW,
          CUDA_ERROR_NOT_SUPPORTED, "the order of {} is for integers", name);
  Require(layout.rows > 0 && layout.columns > 0 && layout.batches > 0 && layout.batch_stride >= 0,
          CUDA_ERROR_INVALID_VALUE, "{} is empty, or has a negative batch stride", name);
  const bool by_rows = layout.order == CUBLASLT_ORDER_ROW;
  const auto line = static_cast<int64_t>(by_rows ? layout.columns : layout.rows);
  Require(layout.leading_dimension >= line, CUDA_ERROR_INVALID_VALUE,
          "the leading dimension of {} is {}, and its {} have {} elements", name,
          layout.leading_dimension, by_rows ? "rows" : "columns", line);

  Matrices matrices = {.type = layout.type,
                       .rows = static_cast<int64_t>(layout.rows),
                       .columns = static_cast<int64_t>(layout.columns),
                       .batches = layout.batches,
                       .row_stride = by_rows ? layout.leading_dimension : 1,
                       .column_stride = by_rows ? 1 : layout.leading_dimension,
                       .batch_stride = layout.batch_stride};
  Require(operation == CUBLAS_OP_N || operation == CUBLAS_OP_T, CUDA_ERROR_INVALID_VALUE,
          "the operation on {} is neither N nor T", name);
  if (operation == CUBLAS_OP_T) {
    std::swap(matrices.rows, matrices.columns);
    std::swap(matrices.row_stride, matrices.column_stride);
  }
  return matrices;
}

bool TypesAgree(const MatmulDescription& description, cudaDataType input, cudaDataType output) {
  const bool is_half = input == CUDA_R_16F || input == CUDA_R_16BF;
  switch (description.compute) {
    case CUBLAS_COMPUTE_32F:
    case CUBLAS_COMPUTE_32F_PEDANTIC:
      return description.scale == CUDA_R_32F && (is_half || input == CUDA_R_32F) &&
             (output == input || output == CUDA_R_32F);
    case CUBLAS_COMPUTE_32F_FAST_16F:
    case CUBLAS_COMPUTE_32F_FAST_16BF:
    case CUBLAS_COMPUTE_32F_FAST_TF32:
      return description.scale == CUDA_R_32F && input == CUDA_R_32F && output == CUDA_R_32F;
    case CUBLAS_COMPUTE_64F:
    case CUBLAS_COMPUTE_64F_PEDANTIC:
      return description.scale == CUDA_R_64F && input == CUDA_R_64F && output == CUDA_R_64F;
    default:
      return false;
  }
}

// Whether two of the batch's matrices share an element.
bool OverlapsItself(const Matrices& matrices) {
  const int64_t pitch = std::max(matrices.row_stride, matrices.column_stride);
  const int64_t length = matrices.column_stride == 1 ? matrices.columns : matrices.rows;
  Matrices one = matrices;
  one.batches = 1;
  const auto span = static_cast<int64_t>(one.Extent().size()) / ElementBytes(one.type);
  for (int64_t batch = 1; batch < matrices.batches; ++batch) {
    const int64_t shift = batch * matrices.batch_stride;
    if (shift >= span) return false;
    if (shift % pitch < length || pitch - shift % pitch < length) return true;
  }
  return false;
}

// All but its addresses and scalars.
Product Interpret(cublasLtHandle_t library, cublasLtMatmulDesc_t description_handle,
                  const std::array<cublasLtMatrixLayout_t, 4>& handles) {
  RequireCurrent(libraries[library], "cuBLASLt handle");
  const MatmulDescription& description = descriptions[description_handle];
  const Matrices a = Interpret('A', handles[0], description.transpose_a);
  const Matrices b = Interpret('B', handles[1], description.transpose_b);
  const Matrices c = Interpret('C', handles[2], CUBLAS_OP_N);
  const Matrices d = Interpret('D', handles[3], CUBLAS_OP_N);
  Require(a.type == b.type && c.type == d.type && TypesAgree(description, a.type, d.type),
          CUDA_ERROR_NOT_SUPPORTED, "the matrices' types, compute type and scale type disagree");
  Require(a.columns == b.rows && a.rows == d.rows && b.columns == d.columns && c.rows == d.rows &&
              c.columns == d.columns,
          CUDA_ERROR_INVALID_VALUE, "shapes disagree: {}x{} times {}x{} plus {}x{} into {}x{}",
          a.rows, a.columns, b.rows, b.columns, c.rows, c.columns, d.rows, d.columns);
  Require(a.batches == d.batches && b.batches == d.batches && c.batches == d.batches,
          CUDA_ERROR_INVALID_VALUE, "batch counts disagree");
  Require(layouts[handles[2]].order == layouts[handles[3]].order, CUDA_ERROR_NOT_SUPPORTED,
          "the orders of C and D disagree");
  Require(!OverlapsItself(d), kUndefined, "the matrices in the batch of D overlap");
  return {.compute = description.compute, .a = a, .b = b, .c = c, .d = d};
}

std::string Describe(const Matrices& m) {
  return fmt::format("{} {} {} {} {} {} {};", int{m.type}, m.rows, m.columns, m.batches,
                     m.row_stride, m.column_stride, m.batch_stride);
}

size_t Fingerprint(const Product& p) {
  return std::hash<std::string>()(Describe(p.a) + Describe(p.b) + Describe(p.c) + Describe(p.d));
}

bool FitsInt32(const Matrices& m) {
  return std::max({m.rows, m.columns, m.row_stride, m.column_stride}) <= INT32_MAX;
}

// Of all that the preference allows, the algorithm that asks most and promises least.
Algorithm Choose(const Product& product, const Preference& preference) {
  Algorithm algorithm = {.problem = Fingerprint(product), .alignments = preference.alignments};
  const Matrices& d = product.d;
  const uint64_t halves_bytes =
      2 * d.rows * d.columns * d.batches * std::max<int64_t>(4, ElementBytes(d.type));
  if (product.a.columns >= kSplitTerms && halves_bytes <= preference.max_workspace_bytes &&
      preference.reduction_schemes != CUBLASLT_REDUCTION_SCHEME_NONE) {
    algorithm.workspace_bytes = halves_bytes;
    algorithm.rounds_halves_to_output =
        preference.reduction_schemes != CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
  }
  return algorithm;
}

void Place(Product& product, const Algorithm& algorithm,
           const std::array<const void*, 4>& addresses, Range workspace) {
  const std::array matrices = {&product.a, &product.b, &product.c, &product.d};
  for (size_t i = 0; i < matrices.size(); ++i) {
    const auto address = matrices[i]->address = reinterpret_cast<uintptr_t>(addresses[i]);
    const uint64_t alignment =
        std::max<uint64_t>(algorithm.alignments[i], ElementBytes(matrices[i]->type));
    Require(address % alignment == 0, CUDA_ERROR_INVALID_VALUE,
            "misaligned: {} is at {:#x}, and the algorithm was promised a multiple of {}",
            "ABCD"[i], address, alignment);
  }
  const Range output = product.d.Extent();
  Require(!output.Overlaps(product.a.Extent()) && !output.Overlaps(product.b.Extent()), kUndefined,
          "D overlaps A or B");
  const bool in_place = product.c.address == product.d.address;
  Require(in_place ? Describe(product.c) == Describe(product.d)
                   : product.beta == 0 || !output.Overlaps(product.c.Extent()),
          CUDA_ERROR_INVALID_VALUE, "C overlaps D, with another address or layout");

  Require(workspace.size() >= algorithm.workspace_bytes, CUDA_ERROR_INVALID_VALUE,
          "the workspace has {} bytes, and the algorithm needs {}", workspace.size(),
          algorithm.workspace_bytes);
  Require(workspace.empty() || (workspace.begin != 0 && workspace.begin % kWorkspaceAlignment == 0),
          CUDA_ERROR_INVALID_VALUE, "the workspace is null, or not aligned to 256 bytes");
  if (!workspace.empty()) AddressSpace::Get().Find(workspace, "workspace");
  product.workspace = Range::Of(workspace.begin, algorithm.workspace_bytes);
  product.rounds_halves_to_output = algorithm.rounds_halves_to_output;
  for (const Matrices* operand : matrices) {
    Require(workspace.empty() || !workspace.Overlaps(operand->Extent()), kUndefined,
            "the workspace overlaps a matrix");
  }
}

double Scalar(const Product& product, const void* value) {
  return product.d.type == CUDA_R_64F ? Required(static_cast<const double*>(value))
                                      : Required(static_cast<const float*>(value));
}

}  // namespace

extern "C" {

cublasStatus_t cublasLtMatmulAlgoGetHeuristic(cublasLtHandle_t library,
                                              cublasLtMatmulDesc_t description,
                                              cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                                              cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d,
                                              cublasLtMatmulPreference_t preference, int wanted,
                                              cublasLtMatmulHeuristicResult_t results[],
                                              int* found) {
  return StatusOf(Call(__func__, Needs::kContext, [&] {
    const Product product = Interpret(library, description, {a, b, c, d});
    Require(wanted > 0, CUDA_ERROR_INVALID_VALUE, "no algorithm was asked for");
    Require(std::ranges::all_of(preferences[preference].alignments, std::has_single_bit<uint32_t>),
            CUDA_ERROR_INVALID_VALUE, "an alignment is not a power of two");
    Required(found) = 0;
    if (!FitsInt32(product.a) || !FitsInt32(product.b) || !FitsInt32(product.d) ||
        Injects("fail-heuristic")) {
      return CUDA_ERROR_NOT_SUPPORTED;
    }
    const Algorithm algorithm = Choose(product, preferences[preference]);
    Required(results) = {.workspaceSize = algorithm.workspace_bytes, .wavesCount = 1};
    std::memcpy(&results->algo, &algorithm, sizeof(algorithm));
    *found = 1;
    return CUDA_SUCCESS;
  }));
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t library, cublasLtMatmulDesc_t description,
                              const void* alpha, const void* a, cublasLtMatrixLayout_t a_layout,
                              const void* b, cublasLtMatrixLayout_t b_layout, const void* beta,
                              const void* c, cublasLtMatrixLayout_t c_layout, void* d,
                              cublasLtMatrixLayout_t d_layout, const cublasLtMatmulAlgo_t* chosen,
                              void* workspace, size_t workspace_bytes, cudaStream_t handle) {
  return StatusOf(Call(__func__, Needs::kContext, [&] {
    Stream& stream = *Stream::Find(handle);
    Product product = Interpret(library, description, {a_layout, b_layout, c_layout, d_layout});
    product.alpha = Scalar(product, alpha);
    product.beta = Scalar(product, beta);
    Algorithm algorithm = Choose(product, {.max_workspace_bytes = workspace_bytes});
    if (chosen != nullptr) std::memcpy(&algorithm, chosen, sizeof(algorithm));
    Require(algorithm.problem == Fingerprint(product), CUDA_ERROR_NOT_SUPPORTED,
            "the heuristic did not choose this algorithm for these layouts");
    Place(product, algorithm, {a, b, c, d}, Range::Of(workspace, workspace_bytes));
    if (Injects("fail-launch")) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;

    for (Work& kernel : Kernels(product)) stream.Launch(std::make_shared<Work>(std::move(kernel)));
    Trace("product", {{"device", stream.device},
                      {"stream", stream.id},
                      {"m", product.d.rows},
                      {"n", product.d.columns},
                      {"k", product.a.columns},
                      {"batches", product.d.batches},
                      {"workspace", static_cast<int64_t>(algorithm.workspace_bytes)},
                      {"captured", stream.capture != nullptr}});
    return CUDA_SUCCESS;
  }));
}

}  // extern "C"
}  // namespace fake_cuda

// What the real NVRTC makes of the kernels. Nothing runs.
#include <fmt/format.h>
#include <gtest/gtest.h>
#include <nvrtc.h>

#include <array>
#include <string>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/kernels/jobs.h"

namespace tensord::test {
namespace {

using enum ir::DType;
using enum ir::ReduceOp;

constexpr int64_t kHuge = int64_t{1} << 33;

struct Compiled {
  // With ptxas's report.
  std::string log;
  std::string ptx;
  size_t entries;
};

Compiled Compile(const Job& job, int architecture) {
  const auto source = kernels::emit::PrintCuda(job.kernel, job.RecipeFor(132));
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  const std::array options = {target.c_str(), "--fmad=false", "--std=c++17", "-default-device",
                              "--ptxas-options=-v"};
  nvrtcProgram program = nullptr;
  nvrtcCreateProgram(&program, source.text.c_str(), "kernel.cu", 0, nullptr, nullptr);
  const nvrtcResult result = nvrtcCompileProgram(program, options.size(), options.data());
  const auto read = [&](auto get_size, auto get) {
    size_t size = 1;
    get_size(program, &size);
    std::string text(size, '\0');
    get(program, text.data());
    return text;
  };
  Compiled compiled = {read(nvrtcGetProgramLogSize, nvrtcGetProgramLog),
                       read(nvrtcGetPTXSize, nvrtcGetPTX), source.entries.size()};
  nvrtcDestroyProgram(&program);
  EXPECT_EQ(result, NVRTC_SUCCESS) << compiled.log;
  EXPECT_FALSE(absl::StrContains(compiled.log, "warning")) << compiled.log;
  return compiled;
}

size_t Count(const std::string& text, const std::string& part) {
  return std::vector<std::string>(absl::StrSplit(text, part)).size() - 1;
}

// Of every method, with each of its ways to reach memory.
std::vector<Job> RealisticJobs() {
  const ir::Shape matrix = {3000, 1024};
  const ir::Shape odd = {3000, 1001};
  return {
      Add(kBFloat16, matrix, Dense(matrix), {{0, 1}}),
      Add(kInt8, odd, Dense(odd), {{1, 0}}),
      Add(kFloat32, matrix, ColumnMajor(matrix), {{1, 0}}),
      Noise({kHuge}, {1}),
      Take(kFloat16, 50'000, 3000, 1024, Indices({1, 0}, 50'000)),
      Put(kFloat32, 50'000, 3000, 1024, Indices({1, 0}, 50'000)),
      Put(kFloat64, 50'000, kHuge, 3, Indices({3, 1}, 50'000)),
      Reduction(kSum, kFloat32, matrix, 1, Dense(matrix)),
      Reduction(kSum, kFloat64, {3000, 5}, 1, Dense({3000, 5})),
      Reduction(kSum, kFloat16, matrix, 1, ColumnMajor(matrix)),
      Reduction(kArgMax, kInt8, {kHuge}, 1, {{1}}),
      Reduction(kArgMin, kUInt8, {kHuge, 7}, 1, ColumnMajor({kHuge, 7})),
      Softmax(kFloat32, 3000, 10),
      Softmax(kFloat32, 3000, 1024),
      Softmax(kBFloat16, 3000, 16384),
      Softmax(kFloat64, 3000, 16384),
      Variance(kFloat64, matrix, 1, Dense(matrix)),
      LayerNorm(kFloat32, 3000, 16384),
      LayerNorm(kFloat64, 3000, 16384),
      CrossEntropy(3000, 1000),
      Matmul(kFloat16, {3, 500, 500, 500}),
      Matmul(kInt64, {500, 500, 500}),
      Matmul(kFloat32, {1, 4096, 4096}),
      Attention(ir::AttentionForm::kResult, kBFloat16, 128, kBool),
      Attention(ir::AttentionForm::kQueryGradient, kFloat32, 32),
      Attention(ir::AttentionForm::kValueGradient, kFloat64, 1000, kBool),
      Attention(ir::AttentionForm::kKeyGradient, kFloat32, 128, kFloat32),
      Attention(ir::AttentionForm::kMaskGradient, kFloat16, 64, kFloat16),
      Convolution(ir::ConvolutionForm::kResult, kFloat32, 32, 1, 128),
      Convolution(ir::ConvolutionForm::kWeights, kBFloat16, 32, 1, 128),
      Convolution(ir::ConvolutionForm::kImages, kFloat64, 32'000, 1, 64),
      Convolution(ir::ConvolutionForm::kWeights, kFloat32, 32, 128, 1),
      Pooling(ir::PoolingForm::kArgMax, kFloat16, kHuge),
      Pooling(ir::PoolingForm::kRoute, kFloat32, 3000),
      CircuitPacking(ir::CircuitForm::kPack, {.height = 1000, .width = 1000}),
      CircuitSteps({.height = 1000, .width = 1000, .channels = 4}, 12),
      Gates(ir::GatesForm::kResult, kFloat32, Checkerboard(16)),
      Gates(ir::GatesForm::kGradients, kFloat64, Checkerboard(1 << 16)),
      TopK(kFloat32, matrix, Dense(matrix), 10),
      TopK(kInt64, {kHuge}, {{1}}, 5000),
      ComplexProduct(kComplex128, matrix, Dense(matrix), {{1, 0}}),
      Scan(kSum, kFloat64, {kHuge}, {{1}}),
      Scan(kSum, kFloat32, matrix, ColumnMajor(matrix)),
      Sort(ir::Skeleton::kArgSort, kUInt64, matrix),
      Sort(ir::Skeleton::kArgSort, kUInt32, {3000, 5000}),
      Nonzero(kHuge, 5),
      ByteRanges(kernels::bytes::Form::kMove),
      ByteRanges(kernels::bytes::Form::kStringCompare),
      ByteRanges(kernels::bytes::Form::kSum, kBFloat16),
  };
}

class NvrtcTest : public testing::TestWithParam<int> {};

TEST_P(NvrtcTest, RealisticKernelsStayInRegisters) {
  for (const Job& job : RealisticJobs()) {
    SCOPED_TRACE(job.Describe());
    const Compiled compiled = Compile(job, GetParam());
    EXPECT_EQ(
        Count(compiled.log, " 0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads"),
        compiled.entries)
        << compiled.log;
  }
}

// Reducing a huge argument of sin, cos or tan takes a small array.
TEST_P(NvrtcTest, MathFunctionsDoNotSpill) {
  for (const ir::DType dtype : {kFloat32, kFloat64}) {
    const std::string log = Compile(EveryFloatOp(dtype, 1000), GetParam()).log;
    EXPECT_EQ(Count(log, " 0 bytes spill stores"), Count(log, "spill stores")) << log;
  }
}

// PTX writes 16 bytes as four 32-bit words or two 64-bit ones.
size_t CountWide(const std::string& ptx, const std::string& instruction) {
  size_t count = 0;
  for (const char* type : {"v4.b32", "v4.u32", "v4.f32", "v2.b64", "v2.u64", "v2.f64"}) {
    count += Count(ptx, fmt::format("{}.global.{}", instruction, type));
  }
  return count;
}

TEST_P(NvrtcTest, ContiguousElementsMoveSixteenBytesAtATime) {
  const ir::Shape shape = {3000, 1024};
  // How many operands of each are contiguous.
  const std::vector<std::pair<Job, size_t>> cases = {
      {Scale(kFloat32, shape, Dense(shape)), 1},
      {Add(kUInt8, shape, Dense(shape), Dense(shape)), 2},
      {Add(kFloat16, shape, Dense(shape), {{0, 1}}), 2},
      {Add(kFloat64, shape, Dense(shape), {{1, 0}}), 1},
      {Take(kFloat32, 500, 3000, 1024, Indices({1, 0}, 500)), 1},
      {Softmax(kFloat32, 3000, 128), 1},
  };
  for (const auto& [job, contiguous] : cases) {
    SCOPED_TRACE(job.Describe());
    const size_t packets = job.RecipeFor(132).form.packets;
    const std::string ptx = Compile(job, GetParam()).ptx;
    EXPECT_EQ(CountWide(ptx, "ld"), contiguous * packets);
    EXPECT_EQ(CountWide(ptx, "st"), packets);
  }
}

INSTANTIATE_TEST_SUITE_P(Sm, NvrtcTest, testing::Values(80, 90, 100),
                         testing::PrintToStringParamName());

TEST(NvrtcOnceTest, ALongProgramCallsItsFunctions) {
  EXPECT_EQ(Count(Compile(Sines(1000), 90).ptx, "call.uni"), ir::kMaxInstructions - 1);
}

// A pointer that may lead elsewhere would make these slower, generic accesses.
TEST(NvrtcOnceTest, GatesReadSharedMemorySixteenBytesAtATime) {
  const std::string ptx =
      Compile(Gates(ir::GatesForm::kResult, kFloat32, Checkerboard(16)), 90).ptx;
  EXPECT_GT(Count(ptx, "ld.shared.v4"), 0U);
  EXPECT_EQ(Count(ptx, "ld.shared.v4"), Count(ptx, "ld.shared"));
  EXPECT_EQ(Count(ptx, "ld.v4"), 0U);
}

// It takes seconds, and the stand-in compiles it for sm_90. Its stack holds a call's operands.
TEST(NvrtcOnceTest, TheGridKernelDoesNotSpillAndLabelsInSharedMemory) {
  const auto [log, ptx, entries] = Compile(GridOp(kernels::grid::Op::kObjects, 1, 1024), 100);
  EXPECT_EQ(Count(log, " 0 bytes spill stores"), Count(log, "spill stores")) << log;
  EXPECT_TRUE(absl::StrContains(ptx, ".shared.cas."));
  // Its jobs are read where they lie, with no copy for each thread.
  const size_t end = log.find(" bytes cumulative stack size");
  EXPECT_LE(std::stoi(log.substr(log.rfind(' ', end - 1))), 256) << log;
}

TEST(NvrtcOnceTest, TheOldestGpuNeedsNoBFloat16Instruction) {
  EXPECT_FALSE(absl::StrContains(Compile(Scale(kBFloat16, {9}, {{1}}), 75).ptx, "cvt.rn.bf16"));
}

}  // namespace
}  // namespace tensord::test

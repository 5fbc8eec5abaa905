// A client's own CUDA kernel.
#include "kernels/ir/custom.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <string>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/str_split.h"
#include "server/graph/special.h"
#include "server/ops/formula.h"

namespace tensord::ops {
namespace {

constexpr size_t kMaxSourceBytes = 256 << 10;
constexpr size_t kMaxSignatureBytes = 4096;
constexpr int64_t kMaxThreads = 1024;
// No GPU has more.
constexpr int64_t kMaxSharedBytes = 1 << 20;

struct Parameter {
  DType dtype;
  bool is_array;
};

// Such as "scale(int32, float32[]) -> float32[]".
struct Declaration {
  std::string name;
  std::vector<Parameter> parameters;
  DType result;
};

[[noreturn]] void RejectSignature(std::string_view given) {
  Reject(ErrorKind::kValue,
         "the signature must be like \"scale(int32, float32[]) -> float32[]\", but got {}",
         graph::Quote(given));
}

Parameter ParseParameter(std::string_view word) {
  const bool is_array = word.ends_with("[]");
  word.remove_suffix(is_array ? 2 : 0);
  const auto* info = std::ranges::find(ir::kDTypes, word, &ir::DTypeInfo::name);
  if (info == ir::kDTypes.end()) {
    Reject(ErrorKind::kValue, "the signature has {}, which is no dtype such as int32 or float32",
           graph::Quote(word));
  }
  if (!is_array && (IsHalf(info->dtype) || IsComplex(info->dtype))) {
    Reject(ErrorKind::kType, "a kernel takes {} only in arrays", word);
  }
  return {info->dtype, is_array};
}

Declaration ParseDeclaration(std::string_view given) {
  if (given.size() > kMaxSignatureBytes) RejectSignature(given);
  std::string text(given);
  std::erase_if(text, absl::ascii_isspace);
  const size_t open = text.find('(');
  const size_t close = text.find(")->");
  const auto is_in_name = [](char c) { return absl::ascii_isalnum(c) || c == '_' || c == '$'; };
  if (open == 0 || close == std::string::npos || open >= close - 1 || !text.ends_with("[]") ||
      !std::ranges::all_of(text.substr(0, open), is_in_name)) {
    RejectSignature(given);
  }
  Declaration declaration = {
      text.substr(0, open), {}, ParseParameter(text.substr(close + 3)).dtype};
  const std::vector<std::string> words =
      absl::StrSplit(text.substr(open + 1, close - open - 1), ',');
  for (const std::string& word : words) declaration.parameters.push_back(ParseParameter(word));
  return declaration;
}

Value ArgumentFor(Call& call, size_t position, const Parameter& parameter) {
  const Operand& operand = call.operands()[position];
  const auto* tensor = std::get_if<Value>(&operand);
  if (parameter.is_array && tensor != nullptr && tensor->dtype() == parameter.dtype) {
    return Flatten(*tensor);
  }
  const auto* number = std::get_if<Literal>(&operand);
  if (!parameter.is_array && number != nullptr &&
      graph::Promote(parameter.dtype, *number) == parameter.dtype) {
    return Constant(call.graph(), *number, parameter.dtype);
  }
  Reject(ErrorKind::kType, "argument {} must be {} of {}, but got {}", position,
         parameter.is_array ? "a tensor" : "a plain number", Name(parameter.dtype),
         tensor != nullptr ? ToString(tensor->type()) : graph::ToString(*number));
}

std::array<int64_t, 3> SidesOf(const Call& call, std::string_view name,
                               const std::array<int64_t, 3>& most) {
  const ir::Dims given = call.Ints(name);
  std::array<int64_t, 3> sides = {1, 1, 1};
  std::copy_n(given.begin(), std::min(given.size(), sides.size()), sides.begin());
  const auto fits = [](int64_t side, int64_t limit) { return side >= 1 && side <= limit; };
  if (given.empty() || given.size() > sides.size() || !std::ranges::equal(sides, most, fits)) {
    Reject(ErrorKind::kValue,
           "{} must be one to three positive numbers of at most [{}], but got [{}]", name,
           fmt::join(most, ", "), fmt::join(given, ", "));
  }
  return sides;
}

ir::Custom::Launch LaunchOf(const Call& call) {
  const ir::Custom::Launch launch = {SidesOf(call, "grid", {INT32_MAX, UINT16_MAX, UINT16_MAX}),
                                     SidesOf(call, "block", {kMaxThreads, kMaxThreads, 64}),
                                     call.Int("shared_bytes")};
  if (const int64_t threads = launch.block[0] * launch.block[1] * launch.block[2];
      threads > kMaxThreads) {
    Reject(ErrorKind::kValue, "a block may have {} threads, but got {}", kMaxThreads, threads);
  }
  if (launch.shared_bytes < 0 || launch.shared_bytes > kMaxSharedBytes) {
    Reject(ErrorKind::kValue, "no GPU has {} bytes of shared memory", launch.shared_bytes);
  }
  return launch;
}

std::string SourceOf(const Call& call) {
  std::string_view source = call.Text("source");
  if (source.size() > kMaxSourceBytes) {
    Reject(ErrorKind::kValue, "the source has {} bytes; the limit is {}", source.size(),
           kMaxSourceBytes);
  }
  if (source.find('\0') != std::string_view::npos) {
    Reject(ErrorKind::kValue, "the source holds a NUL; it must be UTF-8 text");
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  source.remove_prefix(source.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0);
  return std::string(source);
}

Values RunCustomKernel(Call& call) {
  const auto [name, parameters, result] = ParseDeclaration(call.Text("signature"));
  if (parameters.size() >= ir::kMaxOperands) {
    Reject(ErrorKind::kValue, "a kernel may take {} arguments", ir::kMaxOperands - 1);
  }
  if (call.operands().size() != parameters.size()) {
    Reject(ErrorKind::kType, "{} takes {} arguments, but got {}", name, parameters.size(),
           call.operands().size());
  }
  Values arguments;
  for (size_t i = 0; i < parameters.size(); ++i)
    arguments.push_back(ArgumentFor(call, i, parameters[i]));
  const ir::Dims words = ir::Custom{LaunchOf(call), name, SourceOf(call)}.ToParameters();
  // Or a program that is called over and over could multiply the text without a limit.
  call.graph().spent += std::ssize(words) / 32;
  return {graph::Special({.skeleton = ir::Skeleton::kCustom,
                          .form = static_cast<uint8_t>(result),
                          .type = {result, call.Ints("shape")},
                          .parameters = words},
                         arguments)};
}

constexpr Op kOps[] = {
    {"custom_kernel(*arguments: own, source: text, signature: text, shape: ints, grid: ints, "
     "block: ints, shared_bytes: int = 0)",
     "What a kernel in CUDA C++ or PTX writes over zeros of shape. The signature is like "
     "\"scale(int32, float32[]) -> float32[]\", and the kernel takes the result's address last.",
     ShapeRule::kAsk, RunCustomKernel},
};

}  // namespace

std::span<const Op> CustomOps() { return kOps; }

}  // namespace tensord::ops

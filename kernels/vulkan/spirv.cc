#include "kernels/vulkan/spirv.h"

#include <fmt/format.h>
#include <glslang/Public/ResourceLimits.h>
#include <glslang/Public/ShaderLang.h>
#include <glslang/SPIRV/GlslangToSpv.h>
#include <glslang/build_info.h>

#include <array>
#include <spirv/unified1/spirv.hpp11>
#include <utility>

namespace tensord::kernels::vulkan {
namespace {

using Words = std::vector<uint32_t>;
using spv::Op;

void Append(Words& words, Op op, auto... operands) {
  words.insert(words.end(), {uint32_t{1 + sizeof...(operands)} << spv::WordCountShift |
                                 static_cast<uint32_t>(op),
                             static_cast<uint32_t>(operands)...});
}

// Calls `visit` with each instruction's op and its words.
void ForEachInstruction(std::span<const uint32_t> module, const auto& visit) {
  constexpr size_t kHeaderWords = 5;
  for (size_t at = kHeaderWords; at < module.size(); at += module[at] >> spv::WordCountShift) {
    visit(static_cast<Op>(module[at] & spv::OpCodeMask),
          module.subspan(at, module[at] >> spv::WordCountShift));
  }
}

// GLSL's `precise` reaches only as far as one function's locals, so this marks every operation.
Words Harden(const Words& module, std::span<const FloatMode> modes) {
  constexpr std::array kSpellings = {
      std::pair(spv::Capability::DenormPreserve, spv::ExecutionMode::DenormPreserve),
      std::pair(spv::Capability::SignedZeroInfNanPreserve,
                spv::ExecutionMode::SignedZeroInfNanPreserve),
      std::pair(spv::Capability::RoundingModeRTE, spv::ExecutionMode::RoundingModeRTE)};
  Words decorations;
  ForEachInstruction(module, [&](Op op, std::span<const uint32_t> words) {
    if (op == Op::OpFAdd || op == Op::OpFSub || op == Op::OpFMul || op == Op::OpFNegate ||
        op == Op::OpVectorTimesScalar) {
      Append(decorations, Op::OpDecorate, words[2], spv::Decoration::NoContraction);
    }
  });

  Words result(module.begin(), module.begin() + 5);
  for (const auto [kind, bits] : modes) {
    Append(result, Op::OpCapability, kSpellings[static_cast<size_t>(kind)].first);
  }
  ForEachInstruction(module, [&](Op op, std::span<const uint32_t> words) {
    result.insert(result.end(), words.begin(), words.end());
    if (op == Op::OpEntryPoint) {
      for (const auto [kind, bits] : modes) {
        Append(result, Op::OpExecutionMode, words[2], kSpellings[static_cast<size_t>(kind)].second,
               bits);
      }
    } else if (op == Op::OpDecorate) {
      result.insert(result.end(), decorations.begin(), decorations.end());
      decorations.clear();
    }
  });
  return result;
}

}  // namespace

absl::StatusOr<Words> ToSpirv(const std::string& glsl, std::span<const FloatMode> modes) {
  [[maybe_unused]] static const bool kReady = glslang::InitializeProcess();
  constexpr int kDefaultVersion = 460;
  constexpr auto kRules = static_cast<EShMessages>(EShMsgSpvRules | EShMsgVulkanRules);
  const char* const text = glsl.c_str();
  glslang::TShader shader(EShLangCompute);
  shader.setStrings(&text, 1);
  shader.setEnvInput(glslang::EShSourceGlsl, EShLangCompute, glslang::EShClientVulkan, 100);
  shader.setEnvClient(glslang::EShClientVulkan, glslang::EShTargetVulkan_1_2);
  shader.setEnvTarget(glslang::EShTargetSpv, glslang::EShTargetSpv_1_5);
  glslang::TProgram program;
  program.addShader(&shader);
  if (!shader.parse(GetDefaultResources(), kDefaultVersion, false, kRules) ||
      !program.link(kRules)) {
    return absl::InternalError(
        fmt::format("a shader did not compile: {}{}", shader.getInfoLog(), program.getInfoLog()));
  }
  Words module;
  glslang::GlslangToSpv(*program.getIntermediate(EShLangCompute), module);
  return Harden(module, modes);
}

std::string SpirvToolchain(std::span<const FloatMode> modes) {
  std::string toolchain = fmt::format("glslang {}.{}.{}", GLSLANG_VERSION_MAJOR,
                                      GLSLANG_VERSION_MINOR, GLSLANG_VERSION_PATCH);
  for (const auto [kind, bits] : modes) {
    toolchain += fmt::format(" {}:{}", static_cast<int>(kind), bits);
  }
  return toolchain;
}

}  // namespace tensord::kernels::vulkan

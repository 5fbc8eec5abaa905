#include "kernels/vulkan/subnormals.h"

#include <array>
#include <limits>

#include "kernels/try.h"

namespace tensord::kernels::vulkan {
namespace {

template <typename T>
absl::StatusOr<bool> Computes(Device& device, ir::DType dtype) {
  using enum ir::Instruction::Kind;
  constexpr T kLeast = std::numeric_limits<T>::denorm_min();
  constexpr T kNormal = std::numeric_limits<T>::min();
  // x, y and z by rows, for x * y + z.
  std::array<std::array<T, 3>, 3> data = {
      {{kNormal, kLeast, 0}, {0.5, 1 / kNormal, 0}, {0, 0, kLeast}}};
  constexpr std::array<T, 3> kExpected = {kNormal / 2, kLeast / kNormal, kLeast};
  const ir::Kernel kernel = {
      .operands = std::vector(3, ir::Operand{ir::Source::kBuffer, dtype}),
      .program = {{.kind = kLoad, .dtype = dtype, .operand = 0},
                  {.kind = kLoad, .dtype = dtype, .operand = 1},
                  {.kind = kLoad, .dtype = dtype, .operand = 2},
                  {.kind = kScalar, .dtype = dtype, .op = ir::ScalarOp::kMultiply, .args = {0, 1}},
                  {.kind = kScalar, .dtype = dtype, .op = ir::ScalarOp::kAdd, .args = {3, 2}}}};

  const auto memory = device.Allocate(sizeof data);
  TENSORD_TRY(memory.status());
  const ir::Shape shape = {3};
  const ir::Strides dense = {1};
  const auto row = [&](int64_t i) { return Argument{&dense, 0, memory->get(), 3 * i}; };
  const std::array operands = {row(0), row(1), row(2)};
  const Geometry geometry = {shape, 1, operands, row(0), 0};
  const auto schedule = device.Fit(kernel, geometry);
  const auto program = device.Compile(kernel, *schedule);
  TENSORD_TRY(program.status());

  const auto stream = device.CreateStream(Purpose::kCompute);
  const Outbound in = {std::as_bytes(std::span(data)), {**memory}};
  const Inbound out = {std::as_writable_bytes(std::span(data[0])), {**memory}};
  absl::Status status = stream->Write({&in, 1});
  status.Update(
      stream->Launch(**program, {geometry, *schedule, nullptr, [] { return absl::OkStatus(); }}));
  status.Update(stream->Read({&out, 1}));
  status.Update(stream->Submit().Wait());
  TENSORD_TRY(status);
  return data[0] == kExpected;
}

}  // namespace

absl::StatusOr<bool> ComputesSubnormals(Device& device, ir::DType dtype) {
  return dtype == ir::DType::kFloat32 ? Computes<float>(device, dtype)
                                      : Computes<double>(device, dtype);
}

}  // namespace tensord::kernels::vulkan

#include "kernels/emit/tile.h"

#include <algorithm>
#include <utility>

namespace tensord::kernels::emit {
namespace {

constexpr int kPacketBytes = 16;
// Past these a packet is shortened. Such a program is bound by arithmetic, or has many loads in
// flight anyway.
constexpr int kMostPacketWeight = 2048;
constexpr int kMostPacketRegisterBytes = 256;
// Past this a thread gets no further packet.
constexpr int kMostTileWeight = 768;

Access Classify(const Axes& inner, int slot, bool ragged) {
  int64_t dense_stride = 1;
  const bool dense = std::all_of(inner.rbegin(), inner.rend(), [&](const Axis& axis) {
    return axis.strides[slot] == std::exchange(dense_stride, dense_stride * axis.side);
  });
  if (dense) return Access::kDense;
  if (ragged) return Access::kStrided;
  const int64_t stride = inner.back().strides[slot];
  return stride == 1 ? Access::kContiguous : stride == 0 ? Access::kUniform : Access::kStrided;
}

// What the inputs of one packet take in registers.
int RegisterBytes(const Axis& last, const Demand& demand, int packet_length) {
  int bytes = 0;
  for (size_t slot = SlotOf(0); slot < demand.sizes.size(); ++slot) {
    const int size = demand.sizes[slot];
    if (size == 0) continue;
    const int64_t stride = last.strides[slot];
    bytes += stride == 1 ? std::max(size * packet_length, 4)
                         : std::max(size, 4) * (stride == 0 ? 1 : packet_length);
  }
  return bytes;
}

}  // namespace

Demand::Demand(const ir::Kernel& kernel, const Values& values)
    : sizes(SlotOf(static_cast<int>(kernel.operands.size()))), weight(Weight(kernel, values)) {
  for (int value = 0; value <= Last(kernel); ++value) {
    if (!values[value] || !Reads(kernel, value)) continue;
    const int operand = kernel.program[value].operand;
    const auto [source, dtype] = kernel.operands[operand];
    if (source == ir::Source::kBuffer) sizes[SlotOf(operand)] = SizeOf(dtype);
  }
}

void ChooseTile(const Space& space, const Demand& demand, TileLimits limits, const Target& target,
                Form& form) {
  if (target.single_lanes > 0) limits = {target.single_lanes, limits.register_bytes, 1};
  const Axis& last = space.inner.back();
  // The widest elements set the length, so that a warp's every access is one unbroken run.
  int widest = 0;
  for (int slot = 0; slot < space.slots(); ++slot) {
    if (last.strides[slot] == 1) widest = std::max(widest, demand.sizes[slot]);
  }
  int length = widest == 0 ? 1 : std::min(kPacketBytes / widest, limits.packet_length);
  while (length > 1 && (length * demand.weight > kMostPacketWeight ||
                        RegisterBytes(last, demand, length) > kMostPacketRegisterBytes)) {
    length /= 2;
  }
  int packets = limits.packets;
  while (packets > 1 && (packets * length * demand.weight > kMostTileWeight ||
                         packets * RegisterBytes(last, demand, length) > limits.register_bytes)) {
    packets /= 2;
  }

  form.packet_length = length;
  form.packets = packets;
  form.ragged = space.inner.size() > 1 && last.side % length != 0;
  for (int slot = 0; slot < space.slots(); ++slot) {
    if (demand.sizes[slot] == 0) continue;
    const Access access = Classify(space.inner, slot, form.ragged);
    // The others differ only within a packet.
    if (target.single_lanes == 0 || access == Access::kDense) form.accesses[slot] = access;
  }
}

}  // namespace tensord::kernels::emit

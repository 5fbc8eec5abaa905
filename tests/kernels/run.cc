#include "tests/kernels/run.h"

#include <algorithm>
#include <cstring>
#include <limits>
#include <random>

namespace tensord::test {
namespace {

// A first axis with a longer stride has only its slices filled, and nothing between them.
constexpr int64_t kSparseStride = 1 << 26;

// The elements of one buffer, on the host.
struct Contents {
  Contents(const View& view, const ir::Shape& shape, ir::DType dtype) : size(SizeOf(dtype)) {
    const bool sparse = !view.strides.empty() && view.strides[0] >= kSparseStride;
    if (sparse) {
      slices = shape[0];
      pitch = view.strides[0];
    }
    offset = view.lead;
    length = view.lead + 1 + (view.index_side - 1) * view.index_stride;
    for (size_t axis = sparse ? 1 : 0; axis < view.strides.size(); ++axis) {
      const int64_t reach = std::max<int64_t>(shape[axis] - 1, 0) * view.strides[axis];
      length += std::abs(reach);
      offset -= std::min<int64_t>(reach, 0);
    }
    bytes.resize(slices * length * size);
  }

  int64_t device_bytes() const { return ((slices - 1) * pitch + length) * size; }

  template <typename Piece>
  std::vector<Piece> Pieces(kernels::Memory& memory) {
    std::vector<Piece> pieces;
    pieces.reserve(slices);
    for (int64_t i = 0; i < slices; ++i) {
      pieces.push_back(
          {std::span(bytes).subspan(i * length * size, length * size), {memory, i * pitch * size}});
    }
    return pieces;
  }

  int64_t size;
  int64_t slices = 1;
  int64_t pitch = 0;
  int64_t length;
  int64_t offset;
  Bytes bytes;
};

template <typename T>
void Fill(Bytes& bytes, const View& view, std::mt19937_64& random) {
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  constexpr std::array kExtremes = {std::numeric_limits<double>::quiet_NaN(), kInfinity,
                                    -kInfinity};
  const auto span = static_cast<uint64_t>(view.high - view.low + 1);
  for (size_t at = 0; at < bytes.size(); at += sizeof(T)) {
    const uint64_t bits = random();
    const bool extreme = static_cast<double>(bits >> 32) < view.extremes * 0x1p32;
    const T value = extreme ? ir::Convert<T>(kExtremes[bits % kExtremes.size()])
                            : ir::Convert<T>(view.low + static_cast<int64_t>(bits % span));
    std::memcpy(&bytes[at], &value, sizeof(T));
  }
}

// The buffers of one run.
class Workspace {
 public:
  explicit Workspace(kernels::Device& device)
      : device_(device), stream_(device.CreateStream(kernels::Purpose::kCompute)) {}

  kernels::Memory* Allocate(int64_t bytes) {
    return memories_.emplace_back(device_.Allocate(bytes).value()).get();
  }

  void Place(Contents contents, const View& view, ir::DType dtype, kernels::Argument& argument) {
    ir::Dispatch(PartOf(dtype), [&]<typename T>(T) { Fill<T>(contents.bytes, view, random_); });
    TENSORD_CHECK(view.lead * contents.size + std::ssize(view.data) <= std::ssize(contents.bytes));
    std::ranges::copy(view.data, contents.bytes.begin() + view.lead * contents.size);
    argument.memory = Allocate(contents.device_bytes());
    argument.offset = contents.offset;
    status_.Update(stream_->Write(contents.Pieces<kernels::Outbound>(*argument.memory)));
  }

  void Launch(const kernels::Program& program, const kernels::LaunchArgs& args) {
    status_.Update(stream_->Launch(program, args));
  }

  Bytes Read(Contents contents, const kernels::Argument& argument) {
    status_.Update(stream_->Read(contents.Pieces<kernels::Inbound>(*argument.memory)));
    status_.Update(stream_->Submit().Wait());
    return std::move(contents.bytes);
  }

  const absl::Status& status() const { return status_; }

 private:
  kernels::Device& device_;
  std::vector<std::unique_ptr<kernels::Memory>> memories_;
  std::unique_ptr<kernels::Stream> stream_;
  std::mt19937_64 random_{1};
  absl::Status status_;
};

}  // namespace

absl::StatusOr<Outcome> Runner::Run(const Job& job) {
  std::vector<kernels::Argument> arguments = job.Arguments();
  kernels::Geometry geometry = job.GeometryOf(arguments);
  const auto schedule = device_->Fit(job.kernel, geometry);
  auto& program = programs_[job.kernel.Key() + schedule->variant];
  if (program == nullptr) {
    auto compiled = device_->Compile(job.kernel, *schedule);
    if (!compiled.ok()) return compiled.status();
    program = *std::move(compiled);
  }

  Workspace workspace(*device_);
  const Contents slot({}, {}, ir::DType::kInt64);
  for (size_t i = 0; i < arguments.size(); ++i) {
    const auto [source, dtype] = job.kernel.operands[i];
    const View& view = job.operands[i];
    if (source == ir::Source::kPosition) arguments[i].offset = view.lead;
    if (source == ir::Source::kErrorSlot) {
      workspace.Place(slot, {.low = 0, .high = 0}, dtype, arguments[i]);
    } else if (source == ir::Source::kBuffer) {
      workspace.Place({view, job.shape, dtype}, view, dtype, arguments[i]);
    }
  }
  ir::Shape output_shape = job.shape;
  if (job.k > 0) output_shape.back() = job.k;
  const Contents output(job.output, output_shape, job.OutputType());
  if (job.overwrites) {
    geometry.output = arguments[*job.overwrites];
  } else {
    workspace.Place(output, job.output, job.OutputType(), geometry.output);
  }

  const int64_t scratch_bytes = schedule->scratch_bytes;
  const auto go_on = [] { return absl::OkStatus(); };
  workspace.Launch(*program,
                   {geometry, *schedule,
                    scratch_bytes > 0 ? workspace.Allocate(scratch_bytes) : nullptr, go_on});
  Outcome outcome = {workspace.Read(output, geometry.output)};
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (job.kernel.operands[i].source != ir::Source::kErrorSlot) continue;
    std::memcpy(&outcome.error_slots.emplace_back(), workspace.Read(slot, arguments[i]).data(), 8);
  }
  if (!workspace.status().ok()) return workspace.status();
  return outcome;
}

}  // namespace tensord::test

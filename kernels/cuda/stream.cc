#include "kernels/cuda/stream.h"

#include <algorithm>
#include <utility>

#include "kernels/cuda/custom.h"
#include "kernels/cuda/product.h"
#include "kernels/emit/share.h"

namespace tensord::kernels::cuda {
namespace {

// As emit::Pass describes it.
uint64_t WordOf(const Argument& argument, ir::Operand operand) {
  if (operand.source == ir::Source::kScalar) return argument.scalar;
  if (operand.source == ir::Source::kPosition) return argument.offset;
  return AddressOf({*argument.memory, argument.offset * SizeOf(operand.dtype)});
}

}  // namespace

// Launches are held back until a copy or a fence follows, so that they can go as one graph.
class Streams::CudaStream final : public Stream {
 public:
  CudaStream(Streams& shared, Purpose purpose) : shared_(shared), purpose_(purpose) {}
  ~CudaStream() override {
    if (handle_ != nullptr) shared_.Return(purpose_, std::move(handle_));
  }

  absl::Status Write(std::span<const Outbound> pieces) override {
    TENSORD_TRY(Flush());
    return shared_.context_.Note(shared_.copier_.Write(pieces, stream(), shipment_));
  }

  absl::Status Read(std::span<const Inbound> pieces) override {
    TENSORD_TRY(Flush());
    return shared_.context_.Note(shared_.copier_.Read(pieces, stream(), shipment_));
  }

  absl::Status Copy(MemoryRange from, MemoryRange to, int64_t bytes) override {
    TENSORD_TRY(Flush());
    CUcontext source = static_cast<const CudaMemory&>(from.memory).context();
    CUcontext target = static_cast<const CudaMemory&>(to.memory).context();
    const bool between_gpus = source != nullptr && target != nullptr && source != target;
    return shared_.context_.Note(
        between_gpus ? driver().cuMemcpyPeerAsync(AddressOf(to), target, AddressOf(from), source,
                                                  bytes, stream())
                     : driver().cuMemcpyAsync(AddressOf(to), AddressOf(from), bytes, stream()));
  }

  absl::Status Launch(const Program& program, const LaunchArgs& args) override {
    return LaunchTogether(program, {&args, 1});
  }

  absl::Status LaunchTogether(const Program& program,
                              std::span<const LaunchArgs> launches) override {
    const auto& compiled = static_cast<const CudaProgram&>(program);
    if (compiled.is_custom) return LaunchAlone(compiled, launches.front());
    const bool at_once = std::ranges::any_of(launches, &LaunchArgs::at_once);
    TENSORD_TRY(at_once ? Flush() : Acquire());
    if (compiled.shares_launches) {
      Hold(*compiled.module, emit::SharedPass(launches, AddressOf), {});
    } else {
      Hold(compiled, launches.front());
    }
    if (!at_once) return absl::OkStatus();
    // Only a kernel's last pass writes over anything that the kernel reads or must keep.
    for (const Command& command : std::exchange(commands_, {})) {
      TENSORD_TRY(shared_.context_.Note(command.Issue(stream())));
    }
    return absl::OkStatus();
  }

  Fence Submit() override {
    // With no handle, every call has failed, and nothing is queued.
    if (handle_ == nullptr) return Fence();
    Flush().IgnoreError();
    Fence fence = Fence::Pending();
    shared_.watcher_.Watch(
        stream(), [fence, shipment = std::exchange(shipment_, {}),
                   status = std::exchange(launch_status_, {})](absl::Status outcome) mutable {
          outcome.Update(status);
          if (outcome.ok()) shipment.Deliver();
          shipment = {};
          fence.Signal(std::move(outcome));
        });
    return fence;
  }

 private:
  CUstream stream() const { return *handle_->stream; }

  // Never in a graph, so that the driver's refusal fails this kernel and no other.
  absl::Status LaunchAlone(const CudaProgram& program, const LaunchArgs& args) {
    TENSORD_TRY(Flush());
    decltype(Command::words) words;
    for (size_t i = 0; i < args.operands.size(); ++i) {
      words.push_back(WordOf(args.operands[i], program.operands[i]));
    }
    words.push_back(WordOf(args.output, {ir::Source::kBuffer, program.output}));
    const int64_t bytes = ir::ElementCount(args.shape) * SizeOf(program.output);
    return shared_.context_.Note(LaunchCustom(*program.module, args, words, bytes, stream()));
  }

  void Hold(const CudaProgram& program, const LaunchArgs& args) {
    decltype(Command::words) words = {args.scratch != nullptr ? AddressOf({*args.scratch}) : 0,
                                      WordOf(args.output, {ir::Source::kBuffer, program.output})};
    for (size_t i = 0; i < args.operands.size(); ++i) {
      words.push_back(WordOf(args.operands[i], program.operands[i]));
    }
    if (program.module != nullptr) {
      for (const emit::Pass& pass : static_cast<const emit::Recipe&>(args.schedule).passes) {
        Hold(*program.module, pass, words);
      }
      return;
    }
    for (const auto& [gemm, c, a, b] : static_cast<const Product&>(args.schedule).calls) {
      Command& call = commands_.emplace_back(
          Command{.gemm = gemm, .words = {words[0], words[1] + c, words[2] + a, words[3] + b}});
      call.identity = gemm->identity(call.words);
    }
    ++shared_.products_;
  }

  // The pass's constants follow `words`.
  void Hold(const Module& module, const emit::Pass& pass, decltype(Command::words) words) {
    const auto [function, identity] = module.entry(pass.entry);
    words.insert(words.end(), pass.constants.begin(), pass.constants.end());
    commands_.push_back(
        {identity, nullptr, function, pass.grid, pass.block, std::move(words), pass.shared_bytes});
  }

  absl::Status Acquire() {
    if (handle_ != nullptr) return absl::OkStatus();
    auto handle = shared_.Borrow(purpose_);
    if (!handle.ok()) return handle.status();
    handle_ = *std::move(handle);
    return absl::OkStatus();
  }

  // Gets the stream ready for a call to the driver.
  absl::Status Flush() {
    TENSORD_TRY(Acquire());
    shared_.context_.Enter();
    if (launch_status_.ok()) {
      launch_status_ =
          shared_.context_.Note(shared_.replayer_.Run(commands_, stream(), handle_->identity));
    }
    commands_.clear();
    return launch_status_;
  }

  Streams& shared_;
  const Purpose purpose_;
  std::unique_ptr<Handle> handle_;
  std::vector<Command> commands_;
  // These two are since the last fence.
  Shipment shipment_;
  absl::Status launch_status_;
};

std::unique_ptr<Stream> Streams::Create(Purpose purpose) {
  return std::make_unique<CudaStream>(*this, purpose);
}

absl::StatusOr<std::unique_ptr<Streams::Handle>> Streams::Borrow(Purpose purpose) {
  auto& spares = spares_[static_cast<size_t>(purpose)];
  if (const std::lock_guard lock(mutex_); !spares.empty()) {
    std::unique_ptr<Handle> handle = std::move(spares.back());
    spares.pop_back();
    return handle;
  }
  context_.Enter();
  auto handle = std::make_unique<Handle>();
  TENSORD_TRY(context_.Note(driver().cuStreamCreate(handle->stream.out(), CU_STREAM_NON_BLOCKING)));
  return handle;
}

void Streams::Return(Purpose purpose, std::unique_ptr<Handle> handle) {
  const std::lock_guard lock(mutex_);
  spares_[static_cast<size_t>(purpose)].push_back(std::move(handle));
}

}  // namespace tensord::kernels::cuda

#include "tensord/session.h"

#include "client/cpp/batch_run.h"
#include "client/cpp/core.h"
#include "client/cpp/readback.h"
#include "client/cpp/reject.h"
#include "client/cpp/stream_state.h"
#include "client/cpp/trace.h"
#include "client/cpp/wire.h"

namespace tensord {

using client::Readback;

Session::Session(const ConnectOptions& connect, const SessionOptions& options)
    : core_(std::make_shared<client::Core>(connect, options)) {}

Session& Session::operator=(Session&& other) noexcept {
  if (this != &other) {
    Close();
    core_ = std::move(other.core_);
  }
  return *this;
}

void Session::Close() noexcept {
  if (core_ != nullptr) core_->Close();
}

client::Core& Session::core() const {
  if (core_ == nullptr) client::Reject(ErrorKind::kOther, "the session was moved from");
  return *core_;
}

const std::string& Session::device() const { return core().devices().own(); }
const std::vector<std::string>& Session::devices() const { return core().devices().names(); }
DType Session::dtype() const { return core().link().dtype; }

std::optional<OpInfo> Session::FindOp(std::string_view name) const {
  const v1::OpInfo* op = core().rules().Find(name);
  return op != nullptr ? std::optional(client::FromWire(*op)) : std::nullopt;
}

void Session::Seed(uint64_t seed) {
  client::Trace::Forbid("seed the session");
  core().generator().Seed(seed);
}

Stream Session::CreateStream() { return Stream(std::make_shared<client::StreamState>(core())); }

Tensor Session::UploadBytes(TensorType type, std::span<const std::byte> bytes,
                            const UploadOptions& options) {
  return core().Upload(std::move(type), bytes, options);
}

Tensor Session::UploadAsync(Array array, const UploadOptions& options) {
  return core().UploadAsync(core().current_stream(), std::move(array), options);
}

std::future<Array> Session::DownloadAsync(const Tensor& tensor, const WaitOptions& options) {
  core().ValueOf(tensor);
  return tensor.DownloadAsync(options);
}

std::vector<Tensor> Session::Call(std::string_view op, std::vector<Operand> operands,
                                  const Attributes& attributes, std::string_view device) {
  const std::vector<Operand> consumed = std::move(operands);
  return core().Record(op, consumed, attributes, device);
}

Program Session::Define(const Batch& body, const std::vector<Batch::Ref>& results,
                        std::string_view name) {
  return client::BatchRun(core(), body).Define(results, name);
}

void Session::Flush() {
  core().link().fate.Check();
  core().recorder().Flush(core().current_stream());
}

void Session::Sync(const WaitOptions& options) { core().Sync(std::nullopt, options); }

void Session::Eval(const std::vector<Tensor>& tensors, const WaitOptions& options) {
  Readback(core(), tensors, Readback::Want::kStatus, Readback::Waiter::kCaller, options).Check();
}

std::vector<Array> Session::Download(const std::vector<Tensor>& tensors,
                                     const WaitOptions& options) {
  return Readback(core(), tensors, Readback::Want::kElements, Readback::Waiter::kCaller, options)
      .Collect();
}

void Session::CancelLoops() { core().recorder().CancelLoops(); }

BatchResult Session::Run(const Batch& batch, const WaitOptions& options) {
  client::Trace::Forbid("run a batch");
  return client::BatchRun(core(), batch).Run(options);
}

Plan Session::Explain(const WaitOptions& options) {
  v1::Batch recorded;
  const client::Frontier follows = core().recorder().Peek(core().current_stream(), recorded);
  return core().Explain(std::move(recorded), follows, options);
}

Plan Session::Explain(const Batch& batch, const WaitOptions& options) {
  return client::BatchRun(core(), batch).Explain(options);
}

Statistics Session::Stats(const WaitOptions& options) { return core().Stats(options, false); }
void Session::ResetStats(const WaitOptions& options) { core().Stats(options, true); }

}  // namespace tensord

#include "tensord/session.h"

#include "client/cpp/batch_run.h"
#include "client/cpp/core.h"
#include "client/cpp/readback.h"
#include "client/cpp/reject.h"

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

const std::string& Session::device() const { return core().device(); }

Tensor Session::UploadBytes(TensorType type, std::span<const std::byte> bytes,
                            const WaitOptions& options) {
  return core().Upload(std::move(type), bytes, options);
}

std::vector<Tensor> Session::Call(std::string_view op, std::vector<Operand> operands,
                                  const Attributes& attributes) {
  const std::vector<Operand> consumed = std::move(operands);
  return core().Record(op, consumed, attributes);
}

void Session::Flush() { core().Flush(); }

void Session::Eval(const std::vector<Tensor>& tensors, const WaitOptions& options) {
  Readback(core(), tensors, Readback::Want::kStatus, Readback::Waiter::kCaller, options).Check();
}

std::vector<Array> Session::Download(const std::vector<Tensor>& tensors,
                                     const WaitOptions& options) {
  return Readback(core(), tensors, Readback::Want::kElements, Readback::Waiter::kCaller, options)
      .Collect();
}

BatchResult Session::Run(const Batch& batch, const WaitOptions& options) {
  return client::BatchRun(core(), batch).Run(options);
}

Plan Session::Explain(const WaitOptions& options) {
  return core().Explain(std::nullopt, core().DeadlineFor(options));
}

Plan Session::Explain(const Batch& batch, const WaitOptions& options) {
  return client::BatchRun(core(), batch).Explain(options);
}

Counters Session::Stats(const WaitOptions& options) {
  return core().Stats(core().DeadlineFor(options));
}

}  // namespace tensord

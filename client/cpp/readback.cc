#include "client/cpp/readback.h"

#include <algorithm>

#include "client/cpp/wire.h"

namespace tensord::client {

Readback::Readback(Core& core, std::vector<Tensor> tensors, Want want, Waiter waiter,
                   const WaitOptions& options)
    : core_(core),
      tensors_(std::move(tensors)),
      deadline_(core.DeadlineFor(options)),
      progress_(options.progress) {
  std::vector<uint64_t> handles;
  handles.reserve(tensors_.size());
  for (const Tensor& tensor : tensors_) handles.push_back(core.HandleOf(tensor));

  if (want == Want::kElements && tensors_.size() == 1 &&
      tensors_[0].nbytes() > core.limits().max_fetch_bytes() && core.Settled()) {
    unasked_.set_handle(handles[0]);
    return;
  }
  std::span<const uint64_t> rest = handles;
  do {
    const auto part =
        rest.first(std::min<size_t>(rest.size(), core.limits().max_outputs_per_batch()));
    rest = rest.subspan(part.size());
    const bool attended = waiter == Waiter::kCaller;
    exchanges_.push_back(want == Want::kElements ? core.Submit(part, {}, attended)
                                                 : core.Submit({}, part, attended));
  } while (!rest.empty());
}

std::vector<const v1::Output*> Readback::Wait() {
  if (exchanges_.empty()) return {&unasked_};
  core_.Wait(*exchanges_.back(), deadline_);
  std::vector<const v1::Output*> outputs;
  outputs.reserve(tensors_.size());
  for (const auto& exchange : exchanges_) {
    for (const v1::Output& output : exchange->response.result().outputs()) {
      if (output.has_error()) throw FromWire(output.error());
      outputs.push_back(&output);
    }
  }
  if (outputs.size() != tensors_.size()) ThrowMalformed("the wrong number of outputs");
  return outputs;
}

void Readback::Check() { Wait(); }

std::vector<Array> Readback::Collect() {
  std::vector<Array> arrays;
  arrays.reserve(tensors_.size());
  for (const v1::Output* output : Wait()) {
    Array& array = arrays.emplace_back(tensors_[arrays.size()].type());
    core_.Read(*output, array.bytes(), deadline_, progress_);
  }
  return arrays;
}

void Readback::CopyTo(std::span<std::byte> to) { core_.Read(*Wait()[0], to, deadline_, progress_); }

}  // namespace tensord::client

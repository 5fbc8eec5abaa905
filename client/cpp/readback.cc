#include "client/cpp/readback.h"

#include <map>

#include "client/cpp/trace.h"
#include "client/cpp/wire.h"

namespace tensord::client {

Readback::Readback(Core& core, std::vector<Tensor> tensors, Want want, Waiter waiter,
                   const WaitOptions& options)
    : core_(core),
      want_(want),
      tensors_(std::move(tensors)),
      deadline_(core.link().DeadlineFor(options.timeout)),
      progress_(options.progress),
      on_loop_(options.on_loop) {
  const uint32_t current = core.current_stream();
  std::map<uint32_t, std::vector<size_t>> by_stream;
  if (tensors_.empty()) by_stream.try_emplace(current);
  for (size_t i = 0; i < tensors_.size(); ++i) {
    by_stream[core.ValueOf(tensors_[i])->origin->stream].push_back(i);
  }
  if (want == Want::kElements) Trace::Forbid("read a tensor");
  for (auto& [stream, positions] : by_stream) {
    Recorder::Question question = {.stream = stream,
                                   .want = want,
                                   .own = stream == current,
                                   .attended = waiter == Waiter::kCaller};
    for (const size_t i : positions) question.values.push_back(&Value::Of(tensors_[i]));
    groups_.push_back({std::move(positions), core.recorder().Ask(question)});
  }
  if (!by_stream.contains(current)) core.recorder().Flush(current);
}

std::vector<const v1::Output*> Readback::Wait() {
  Recorder& recorder = core_.recorder();
  Frontier batches;
  bool asked = false;
  for (const Group& group : groups_) {
    batches.Add(group.receipt.wait_for);
    asked = asked || !group.receipt.exchanges.empty();
  }
  if (asked || !recorder.Answered(batches)) ++core_.link().round_trips;
  recorder.Await(batches, deadline_, on_loop_);
  recorder.ReportLostWork(batches);

  std::vector<const v1::Output*> outputs(tensors_.size());
  for (const Group& group : groups_) {
    auto position = group.positions.begin();
    for (const auto& exchange : group.receipt.exchanges) {
      for (const v1::Output& output : exchange->result().outputs()) {
        if (output.has_error()) throw FromWire(output.error());
        outputs[*position++] = &output;
      }
    }
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    const Value& value = Value::Of(tensors_[i]);
    const bool unknown = value.known_type().has_unknown_side();
    if (outputs[i] != nullptr) {
      if (unknown) value.Learn(TypeOf(*outputs[i]));
    } else if (unknown) {
      value.Learn(core_.transfers().Describe(value.handle, deadline_));
    } else if (want_ == Want::kStatus) {
      core_.transfers().Describe(value.handle, deadline_);
    }
  }
  return outputs;
}

void Readback::Read(size_t position, const v1::Output* output, std::span<std::byte> to) {
  core_.transfers().Read(Value::Of(tensors_[position]).handle, output, to, deadline_, progress_);
}

void Readback::Check() { Wait(); }

std::vector<Array> Readback::Collect() {
  const std::vector<const v1::Output*> outputs = Wait();
  std::vector<Array> arrays;
  arrays.reserve(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    Read(i, outputs[i], arrays.emplace_back(tensors_[i].type()).bytes());
  }
  return arrays;
}

void Readback::CopyTo(std::span<std::byte> to) { Read(0, Wait()[0], to); }

}  // namespace tensord::client

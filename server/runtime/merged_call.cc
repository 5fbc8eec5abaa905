#include "server/runtime/merged_call.h"

#include <bit>
#include <utility>

#include "kernels/ir/key.h"
#include "server/runtime/batch_run.h"

namespace tensord::runtime {

MergedCall::MergedCall(const Lowering::Mergeable& call, std::vector<Tensor> operands, Stage& stage,
                       const Setting& setting)
    : call_(call),
      batching_(call.program->text().batching.value()),
      stage_(stage),
      setting_(setting),
      lines_(setting.machine.call_lines()),
      own_{std::move(operands), call.entries},
      key_(Key()) {
  lines_.Join(key_, own_);
}

MergedCall::~MergedCall() = default;

// Tenants never merge, so each pays for its own work and waits for no other's.
std::string MergedCall::Key() const {
  ir::KeyWriter key;
  key.Add(std::bit_cast<uintptr_t>(stage_.lanes.account().quota()), call_.program->identity(),
          call_.device, setting_.tf32, setting_.machine.AutomaticFor(setting_.home));
  for (const Tensor& shared : std::span(own_.operands).subspan(batching_.parameters)) {
    key.Add(std::bit_cast<uintptr_t>(shared.storage.buffer.get()), shared.storage.offset,
            shared.type.dtype);
    key.AddList(shared.type.shape);
    key.AddList(shared.strides);
  }
  return std::move(key).Finish();
}

Pause MergedCall::Advance(Task::Turn turn) {
  if (!own_.woken.passed()) return own_.woken;
  if (!own_.leads) return std::nullopt;
  if (run_ == nullptr) {
    if (turn == Task::Turn::kBrief) return kernels::Fence();
    company_ = lines_.Gather(key_);
    Compose();
    // It has no predecessors, since those may be in this very line.
    run_ = std::make_unique<BatchRun>(
        batch_, scope_, stage_.lanes, setting_, Predecessors(),
        Audience{stage_.audience.interruption, stage_.audience.loop_interruption});
  }
  if (Pause pause = run_->Advance(turn)) return pause;
  Distribute(run_->TakeResult());
  return std::nullopt;
}

Handle MergedCall::Import(const Tensor& tensor) {
  scope_.names.push_back(
      {0, Scope::Name::Kind::kImported, std::make_shared<Cell>(Cell{{}, tensor})});
  return scope_.names.size() - 1;
}

Handle MergedCall::NewTemporary() {
  scope_.names.push_back({0, Scope::Name::Kind::kTemporary});
  return scope_.names.size() - 1;
}

// A batch that joins the callers' arguments, and calls the program on them.
void MergedCall::Compose() {
  batch_.is_merged = true;
  scope_.uses_programs = true;
  Batch::Op call = {.name = "call", .device = setting_.machine.names()[call_.device]};
  call.attributes.emplace_back("program", ops::NamedProgram{0, call_.program});
  for (size_t i = 0; i < own_.operands.size(); ++i) {
    if (i >= batching_.parameters || company_.size() == 1) {
      call.operands.emplace_back(Import(own_.operands[i]));
      continue;
    }
    Batch::Op join = {.name = "concat", .results = {NewTemporary()}, .device = call.device};
    join.attributes.emplace_back("axis", graph::Literal(int64_t{batching_.axis}));
    for (const WaitingCall* one : company_) join.operands.emplace_back(Import(one->operands[i]));
    call.operands.emplace_back(join.results[0]);
    batch_.ops.push_back(std::move(join));
  }
  for (size_t i = 0; i < call_.program->result_count(); ++i) {
    call.results.push_back(NewTemporary());
    batch_.outputs.push_back({call.results.back(), Batch::Want::kStrided});
  }
  batch_.ops.push_back(std::move(call));
}

void MergedCall::Distribute(BatchResult result) {
  run_.reset();
  std::vector<Tensor> results;
  for (BatchResult::Output& output : result.outputs) {
    if (auto* tensor = std::get_if<Tensor>(&output.value)) results.push_back(std::move(*tensor));
  }
  if (results.size() < result.outputs.size()) {
    // If only the leader was stopped, the others stay in line.
    return lines_.Dismiss(key_, stage_.audience.interruption().ok() ? company_.size() : 1);
  }
  int64_t first = 0;
  for (WaitingCall* one : company_) {
    one->portion = {results, std::exchange(first, first + one->entries)};
  }
  if (company_.size() > 1) stage_.lanes.account().Add(Counter::kMergedCalls, std::ssize(company_));
  lines_.Dismiss(key_, company_.size());
}

}  // namespace tensord::runtime

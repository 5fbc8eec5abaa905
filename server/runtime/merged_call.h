// Batching across clients. A batch stops before a call of a program with a batch axis, and the call
// joins a line. The first in line runs all that are waiting as one call, in its own session.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/runtime/call_lines.h"
#include "server/runtime/lowering.h"
#include "server/runtime/stage.h"

namespace tensord::runtime {

class BatchRun;

// One batch's part in that. It must be advanced to its end, and its arguments must outlive it.
class MergedCall {
 public:
  MergedCall(const Lowering::Mergeable& call, std::vector<Tensor> operands, Stage& stage,
             const Setting& setting);
  ~MergedCall();

  Pause Advance(Task::Turn turn);
  // Once it has finished.
  Portion TakePortion() { return std::move(own_.portion); }

 private:
  std::string Key() const;
  Handle Import(const Tensor& tensor);
  Handle NewTemporary();
  void Compose();
  void Distribute(BatchResult result);

  const Lowering::Mergeable call_;
  const ops::Program::Batching batching_;
  Stage& stage_;
  const Setting& setting_;
  CallLines& lines_;
  WaitingCall own_;
  const std::string key_;

  // While it leads.
  std::vector<WaitingCall*> company_;
  Batch batch_;
  Scope scope_;
  std::unique_ptr<BatchRun> run_;
};

}  // namespace tensord::runtime

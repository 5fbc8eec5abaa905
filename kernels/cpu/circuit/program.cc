#include "kernels/cpu/circuit/program.h"

#include <algorithm>
#include <atomic>

#include "kernels/cpu/circuit/extract.h"
#include "kernels/cpu/circuit/task.h"
#include "kernels/cpu/memory.h"
#include "kernels/ir/windows.h"

namespace tensord::kernels::cpu {
namespace {

using ir::CircuitForm;
using ir::CircuitOperand;

void Repack(const LaunchArgs& args, Crew& crew, CircuitForm form) {
  const auto cells = ir::FromParameters<ir::Cells>(args.parameters);
  const bool packs = form == CircuitForm::kPack;
  auto* booleans = Elements<uint8_t>(packs ? args.operands[0] : args.output);
  auto* words = Elements<uint32_t>(packs ? args.output : args.operands[0]);
  const int64_t rows = cells.channels * cells.batch * cells.height;
  crew.ForEachPart(rows, CeilDiv(kTaskWork, cells.width + ir::kWordCells), [&](Range part) {
    for (int64_t row = part.first; row < part.end(); ++row) {
      uint8_t* plain = booleans + row * cells.width;
      uint32_t* packed = words + row * RowWords(cells);
      packs ? PackRow(packed, plain, cells.width) : UnpackRow(plain, packed, cells.width);
    }
  });
}

void RunSteps(const LaunchArgs& args, Crew& crew) {
  const auto& schedule = static_cast<const CircuitSchedule&>(args.schedule);
  const Argument& given_key = args.operands[CircuitOperand::kKey];
  const uint64_t key =
      given_key.memory != nullptr ? *Elements<uint64_t>(given_key) : given_key.scalar;
  const uint64_t first =
      schedule.first_step + args.operands[CircuitOperand::kRound].scalar * schedule.steps;
  auto* scratch = reinterpret_cast<uint32_t*>(Data(*args.scratch));
  uint32_t* const copies[] = {Elements<uint32_t>(args.output),
                              scratch + schedule.workers * schedule.workspace};

  const auto* from = Elements<const uint32_t>(args.operands[CircuitOperand::kState]);
  const int64_t legs = CeilDiv(schedule.steps, schedule.steps_between_meetings());
  for (int64_t leg = 0; leg < legs; ++leg) {
    const Range steps = Part(leg, schedule.steps_between_meetings(), schedule.steps);
    uint32_t* to = copies[(legs - 1 - leg) % 2];
    std::atomic<int64_t> next = 0;
    crew.ForEach(schedule.workers, [&](int64_t worker) {
      for (int64_t index = next++; index < schedule.tasks() && crew.ShouldGoOn(); index = next++) {
        CircuitTask task(schedule, index, scratch + worker * schedule.workspace, crew);
        task.Load(from);
        for (int64_t step = steps.first; step < steps.end(); ++step) {
          if (!task.Step(key, first + step)) return;
        }
        task.Store(to);
      }
    });
    from = to;
  }
}

class CircuitProgram final : public CpuProgram {
 public:
  explicit CircuitProgram(CircuitForm form) : form_(form) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    if (form_ == CircuitForm::kSteps) {
      RunSteps(args, crew);
    } else if (form_ == CircuitForm::kExtract) {
      ExtractCircuit(args);
    } else {
      Repack(args, crew, form_);
    }
  }

 private:
  CircuitForm form_;
};

}  // namespace

std::shared_ptr<const Schedule> FitCircuit(const ir::Kernel& kernel, const Geometry& geometry,
                                           int threads) {
  if (CircuitForm{kernel.form} != CircuitForm::kSteps) return std::make_shared<Schedule>();
  return std::make_shared<CircuitSchedule>(ir::CircuitRun::From(geometry.parameters), threads);
}

std::unique_ptr<CpuProgram> CompileCircuit(const ir::Kernel& kernel) {
  return std::make_unique<CircuitProgram>(CircuitForm{kernel.form});
}

}  // namespace tensord::kernels::cpu

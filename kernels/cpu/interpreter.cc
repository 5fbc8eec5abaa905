#include "kernels/cpu/interpreter.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/cache.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

using Kind = ir::Instruction::Kind;

constexpr int64_t kPrefetchElements = 1 << 18;
constexpr int64_t kLeadBytes = 2048;

Accessor Bind(const Bytecode::Step& step, const Argument& argument, const Geometry& args,
              Order order) {
  if (!step.per_row) return Bind(argument, step.element_size, args, order);
  const auto of_rows = [&](const ir::Dims& dims) {
    return ir::Dims(dims.begin(), dims.begin() + args.row_rank);
  };
  return {argument, step.element_size, of_rows(args.shape), of_rows(*argument.strides)};
}

}  // namespace

Launch::Launch(const Bytecode& code, const Geometry& args, Order order)
    : code(code),
      operands(args.operands),
      rows(RowCount(args)),
      columns(ColumnCount(args)),
      inputs(operands.size()),
      output(Bind(code.output, args.output, args, order)),
      leads(operands.size()) {
  const bool prefetches = order == Order::kRowMajor && rows * columns >= kPrefetchElements;
  for (const Bytecode::Step& step : code.steps) {
    if (step.kind == Kind::kLoad || step.kind == Kind::kGather) {
      inputs[step.operand] = Bind(step, operands[step.operand], args, order);
    }
    if (step.kind == Kind::kGather) {
      const auto index = std::ranges::find(code.steps, step.args[0], &Bytecode::Step::result);
      if (index != code.steps.end() && index->kind == Kind::kLoad) {
        inputs[step.operand].TakeIndicesFrom(inputs[index->operand]);
      }
    }
    const bool reads_memory = step.kind == Kind::kLoad && operands[step.operand].memory != nullptr;
    if (!prefetches || !reads_memory || step.per_row) continue;
    const std::byte* data = inputs[step.operand].Find({0, rows * columns});
    if (data != nullptr && step.feeds_native) {
      // A long row's successor is read first by a loop that has no time to hide the wait.
      leads[step.operand] = std::max(
          kLeadBytes, code.skeleton == ir::Skeleton::kRow ? columns * step.element_size : 0);
    } else if (data != nullptr && code.passes > 1) {
      feeds.push_back({data, step.element_size});
    }
  }
  const int64_t bytes = rows * (code.output.per_row ? 1 : columns) * code.output.element_size;
  // Written in place, its lines are in cache already.
  streams = bytes >= kStreamingBytes &&
            std::ranges::count(operands, args.output.memory, &Argument::memory) == 0;
}

Interpreter::Interpreter(const Launch& launch, int64_t capacity, int64_t row_capacity)
    : launch_(launch),
      code_(launch.code),
      prefetch_part_(CeilDiv(capacity, 16 * std::max(code_.passes, 1)) * 16),
      // The spare line keeps registers from sharing cache sets.
      pitch_((CeilDiv(capacity * code_.widest_element, kCacheLine) + 1) * kCacheLine) {
  const int64_t partial_bytes = (CeilDiv(row_capacity * 8, kCacheLine) + 1) * kCacheLine;
  const int64_t register_bytes = code_.register_count * pitch_;
  const int64_t table_bytes = (code_.instruction_count + code_.operands.size()) * sizeof(void*);
  registers_ = ThreadScratch(register_bytes + 2 * partial_bytes + table_bytes);
  partials_ = {registers_ + register_bytes, registers_ + register_bytes + partial_bytes};
  values_ = reinterpret_cast<void**>(registers_ + register_bytes + 2 * partial_bytes);

  for (const Bytecode::Step& step : code_.constants) {
    uint64_t scalar = launch.operands[step.operand].scalar;
    values_[step.result] = Register(step);
    const int64_t count = !step.feeds_interpreted ? 1 : step.per_row ? row_capacity : capacity;
    step.copy({Register(step), 0, 1}, {&scalar, 0, 0}, 1, count);
  }
  for (size_t i = 0; i < code_.operands.size(); ++i) {
    if (code_.operands[i].source == ir::Source::kErrorSlot) {
      values_[code_.instruction_count + i] = Elements<int64_t>(launch.operands[i]);
    }
  }
}

Interpreter::~Interpreter() {
  if (launch_.streams) FinishStreaming();
}

void Interpreter::RunRows(Range rows) {
  RunAndStore(code_.steps, rows, {rows.first * launch_.columns, rows.count * launch_.columns});
}

const void* Interpreter::RunPrologue(Range elements) {
  Run(Steps(code_.steps).first(code_.reduction), {}, elements);
  return values_[code_.steps[code_.reduction].args[0]];
}

void Interpreter::RunEpilogue(Range rows) {
  const Bytecode::Step& step = code_.steps[code_.reduction];
  values_[step.result] = Register(step);
  step.reducer.finish(Register(step), partials_, rows.count);
  RunAndStore(Steps(code_.steps).subspan(code_.reduction + 1), rows, {});
}

void Interpreter::RunAndStore(Steps steps, const Range& rows, const Range& elements) {
  const Bytecode::Step& output = code_.output;
  if (output.kind == Kind::kScatter) return Run(steps, rows, elements);
  const Range& range = output.per_row ? rows : elements;
  std::byte* destination = launch_.output.Find(range);
  const bool fits = !output.is_native || reinterpret_cast<uintptr_t>(destination) % kCacheLine == 0;
  const bool direct = !launch_.streams || (output.streaming_loop != nullptr && fits);
  Run(steps, rows, elements, direct ? destination : nullptr);
  auto* result = static_cast<std::byte*>(values_[output.result]);
  if (result == destination) return;
  launch_.streams ? launch_.output.Stream(range, result) : launch_.output.Store(range, result);
}

inline std::byte* Interpreter::Load(const Bytecode::Step& step, Range range,
                                    std::byte* tile) const {
  const Accessor& input = launch_.inputs[step.operand];
  if (code_.operands[step.operand].source == ir::Source::kPosition) {
    input.LoadPositions(range, reinterpret_cast<int64_t*>(tile));
    return tile;
  }
  return input.Read(range, tile);
}

inline void Interpreter::Prefetch(int64_t first_element) const {
  for (const auto& [data, size] : launch_.feeds) {
    cpu::Prefetch(data + first_element * size, prefetch_part_ * size);
  }
}

// The ranges are never copied whole. One wide load of what two stores have just written would wait
// for all of the last tile's stores.
void Interpreter::Run(Steps steps, const Range& rows, const Range& elements,
                      std::byte* destination) {
  int64_t ahead = elements.first + elements.count;
  for (const Bytecode::Step& step : steps) {
    const Range& range = step.per_row ? rows : elements;
    void* const in[] = {values_[step.args[0]], values_[step.args[1]], values_[step.args[2]]};
    const bool stores = destination != nullptr && &step == &steps.back();
    std::byte* out = stores ? destination : Register(step);
    if (step.is_pass()) Prefetch(std::exchange(ahead, ahead + prefetch_part_));
    switch (step.kind) {
      case Kind::kScalar:
        (stores && launch_.streams ? step.streaming_loop : step.loop)(
            out, step.is_native ? values_ : in, range.count);
        break;
      case Kind::kLoad:
        out = Load(step, range, out);
        values_[code_.instruction_count + step.operand] = out + launch_.leads[step.operand];
        break;
      case Kind::kGather:
        launch_.inputs[step.operand].Gather(range, static_cast<int64_t*>(in[0]), out);
        break;
      case Kind::kReduce:
        step.reducer.start(partials_, rows.count);
        step.reducer.fold(partials_, in[0], rows.count, launch_.columns, 0);
        step.reducer.finish(out, partials_, rows.count);
        break;
      case Kind::kExpand:
        step.copy({out, launch_.columns, 1}, {in[0], 1, 0}, rows.count, launch_.columns);
        break;
      case Kind::kScatter:
        launch_.output.Scatter(range, static_cast<int64_t*>(in[1]), static_cast<std::byte*>(in[0]));
        break;
    }
    values_[step.result] = out;
  }
}

}  // namespace tensord::kernels::cpu

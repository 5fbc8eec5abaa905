// Cuts a fused kernel's launch into tasks and tiles for the interpreter.
#include <algorithm>
#include <optional>

#include "kernels/cpu/bands.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/interpreter.h"
#include "kernels/cpu/memory.h"
#include "kernels/cpu/patches.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

using Native = Bytecode::Native;

// Elements. Large enough to hide the cost of a step, small enough that registers stay in cache.
constexpr int64_t kTile = 512;
constexpr int64_t kReduceTile = 2048;
// A reduction's rows are cut into chunks until it has about this many tasks.
constexpr int64_t kWantedTasks = 64;

// A smaller launch would seldom repay the assembling.
constexpr int64_t kFewestForNative = 1 << 15;
// A row of this length is a tile by itself.
constexpr int64_t kLongRow = 256;

int64_t TileLength(const Bytecode& code) {
  // A single pass keeps nothing in cache but its constants.
  if (code.passes > 1) return kTile;
  return std::ranges::any_of(code.constants, &Bytecode::Step::feeds_interpreted) ? 4 * kTile
                                                                                 : 32 * kTile;
}

// Every tile is a few whole rows. A map is the case of rows with one element.
void RunByRows(const Launch& launch, int64_t tile_length, Crew& crew) {
  const int64_t columns = std::max<int64_t>(launch.columns, 1);
  const int64_t tile = std::clamp<int64_t>(tile_length / columns, 1, launch.rows);
  const int64_t tile_work = tile * columns * (launch.code.instruction_count + 1);
  // A scatter keeps its order, so that the last of equal indices wins.
  const bool one_task = launch.code.skeleton == ir::Skeleton::kScatter;
  // A short launch has smaller tasks, or one thread would be left with much of it.
  const int64_t share = std::clamp(launch.rows / tile * tile_work / 16, kTaskWork / 8, kTaskWork);
  const int64_t task = one_task ? launch.rows : tile * CeilDiv(share, tile_work);
  crew.ForEachPart(launch.rows, task, [&](Range rows) {
    Interpreter interpreter(launch, tile * columns, tile);
    for (int64_t done = 0; done < rows.count && (!one_task || crew.ShouldGoOn()); done += tile) {
      interpreter.RunRows({rows.first + done, std::min(tile, rows.count - done)});
    }
  });
}

// Whether a reduction's rows are too long for a tile, or do not lie along memory.
bool NeedsBands(const Geometry& geometry) {
  return ColumnCount(geometry) > kReduceTile || OrderOf(geometry) == Order::kColumnMajor;
}

Bands BandsOf(const Bytecode& code, const Geometry& geometry) {
  // Then only narrower bands give threads something to share.
  const bool uncut = code.steps[code.reduction].reducer.in_order;
  return {geometry,
          {.longest_tile = code.passes == 1 ? 8 * kReduceTile : 2 * kReduceTile,
           .widest_band = uncut ? kReduceTile / 2 : 2 * kReduceTile,
           .cost = code.instruction_count + 1,
           .enough_bands = uncut ? 1 : kWantedTasks,
           .most_tasks = kWantedTasks}};
}

// Of one band. Each has whole cache lines, since it has its own thread.
int64_t PartialsBytes(const Bands& bands) {
  return 2 * RoundUp(bands.width() * int64_t{sizeof(uint64_t)}, kCacheLine);
}

// A reduction that takes its rows a tile at a time.
class RunningReduction {
 public:
  RunningReduction(const Bytecode& code, const LaunchArgs& args, Crew& crew)
      : crew_(crew),
        scratch_(args.scratch),
        reducer_(code.steps[code.reduction].reducer),
        bands_(BandsOf(code, args)),
        launch_(code, args, bands_.order()) {}

  void Run() const { bands_.chunks() == 1 ? RunWhole() : RunInChunks(); }

 private:
  void RunWhole() const {
    crew_.ForEachPart(bands_.count(), bands_.per_task(), [&](Range mine) {
      Interpreter interpreter(launch_, bands_.tile_length(), bands_.width());
      for (int64_t band = mine.first; band < mine.end(); ++band) {
        Accumulate(interpreter, interpreter.partials(), band, 0);
        interpreter.RunEpilogue(bands_.Rows(band));
      }
    });
  }

  void RunInChunks() const {
    crew_.ForEach(bands_.count() * bands_.chunks(), [&](int64_t index) {
      const int64_t band = index % bands_.count();
      const int64_t chunk = index / bands_.count();
      Interpreter interpreter(launch_, bands_.tile_length(), bands_.width());
      Accumulate(interpreter, PartialsOf(band, chunk), band, chunk);
    });
    if (!crew_.ShouldGoOn()) return;
    Interpreter interpreter(launch_, bands_.width(), bands_.width());
    for (int64_t band = 0; band < bands_.count(); ++band) {
      const Range rows = bands_.Rows(band);
      reducer_.start(interpreter.partials(), rows.count);
      for (int64_t chunk = 0; chunk < bands_.chunks(); ++chunk) {
        reducer_.merge(interpreter.partials(), PartialsOf(band, chunk), rows.count);
      }
      interpreter.RunEpilogue(rows);
    }
  }

  Partials PartialsOf(int64_t band, int64_t chunk) const {
    const int64_t bytes = PartialsBytes(bands_);
    std::byte* data = Data(*scratch_) + (chunk * bands_.count() + band) * bytes;
    return {data, data + bytes / 2};
  }

  void Accumulate(Interpreter& interpreter, Partials partials, int64_t band, int64_t chunk) const {
    const Range rows = bands_.Rows(band);
    reducer_.start(partials, rows.count);
    if (const std::optional<Block> operand = BareOperand()) {
      return AbsorbInPlace(*operand, partials, rows, bands_.Columns(chunk));
    }
    bands_.ForEachTile(band, chunk, [&](Range elements, Range columns) {
      bands_.Take(reducer_, partials, interpreter.RunPrologue(elements), band, columns);
      return crew_.ShouldGoOn();
    });
  }

  // What is reduced across, if nothing is computed first and it is a matrix in memory.
  std::optional<Block> BareOperand() const {
    const Bytecode& code = launch_.code;
    const Bytecode::Step& load = code.steps[0];
    if (!bands_.across() || code.reduction != 1 || load.kind != Bytecode::Step::Kind::kLoad) {
      return std::nullopt;
    }
    return launch_.inputs[load.operand].AsMatrix(launch_.rows);
  }

  // With no register to fill, a tile can be as long as a task.
  void AbsorbInPlace(Block x, Partials partials, Range rows, Range columns) const {
    const int64_t step = CeilDiv(kTaskWork, rows.count);
    for (int64_t at = columns.first; at < columns.end() && crew_.ShouldGoOn(); at += step) {
      const int64_t offset = (at * x.row_stride + rows.first) * launch_.code.steps[0].element_size;
      reducer_.absorb(partials, static_cast<std::byte*>(x.data) + offset, x.row_stride, rows.count,
                      std::min(step, columns.end() - at), at);
    }
  }

  Crew& crew_;
  Memory* scratch_;
  const Reducer& reducer_;
  const Bands bands_;
  const Launch launch_;
};

class FusedProgram final : public CpuProgram {
 public:
  FusedProgram(const ir::Kernel& kernel, Native native)
      : code_(kernel, native), one_row_(native == Native::kOneRowTiles) {}

  int64_t bytes() const override {
    return sizeof(*this) + code_.instruction_count * sizeof(Bytecode::Step) + code_.native.bytes;
  }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    if (code_.skeleton == ir::Skeleton::kReduce && NeedsBands(args)) {
      return RunningReduction(code_, args, crew).Run();
    }
    const auto run = [&](const Geometry& geometry, int64_t tile_length) {
      RunByRows(Launch(code_, geometry, Order::kRowMajor), tile_length, crew);
    };
    if (code_.skeleton == ir::Skeleton::kMap && ForEachPatchwork(args, run)) return;
    run(args, one_row_ ? 1 : TileLength(code_));
  }

 private:
  Bytecode code_;
  bool one_row_;
};

Native NativeFor(const ir::Kernel& kernel, const Geometry& geometry) {
  if (ir::ElementCount(geometry.shape) < kFewestForNative || !native::IsAvailable() ||
      !native::HasGroups(kernel)) {
    return Native::kNo;
  }
  const bool one_row = kernel.skeleton == ir::Skeleton::kRow && ColumnCount(geometry) >= kLongRow;
  return one_row ? Native::kOneRowTiles : Native::kAnyTile;
}

int64_t ReduceScratchBytes(const ir::Kernel& kernel, const Geometry& geometry) {
  const int64_t cost = std::ssize(kernel.program) + 1;
  const bool one_task = ir::ElementCount(geometry.shape) <= kTaskWork / cost;
  if (kernel.skeleton != ir::Skeleton::kReduce || one_task || !NeedsBands(geometry)) return 0;
  const Bands bands = BandsOf(Bytecode(kernel), geometry);
  return bands.chunks() == 1 ? 0 : bands.chunks() * bands.count() * PartialsBytes(bands);
}

}  // namespace

std::shared_ptr<const Schedule> FitFused(const ir::Kernel& kernel, const Geometry& geometry) {
  static const auto kPlain = std::make_shared<const Schedule>();
  const Native native = NativeFor(kernel, geometry);
  const int64_t scratch_bytes = ReduceScratchBytes(kernel, geometry);
  if (native == Native::kNo && scratch_bytes == 0) return kPlain;
  auto schedule = std::make_shared<Schedule>();
  if (native != Native::kNo) schedule->variant.push_back(static_cast<char>(native));
  schedule->scratch_bytes = scratch_bytes;
  schedule->bytes = sizeof(Schedule);
  return schedule;
}

std::unique_ptr<CpuProgram> CompileFused(const ir::Kernel& kernel, const Schedule& schedule) {
  const Native native = schedule.variant.empty() ? Native::kNo : Native(schedule.variant[0]);
  return std::make_unique<FusedProgram>(kernel, native);
}

}  // namespace tensord::kernels::cpu

// Cuts a fused kernel's launch into tasks and tiles for the interpreter.
#include <algorithm>

#include "kernels/cpu/interpreter.h"
#include "kernels/cpu/partials_table.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

// Elements. Large enough to hide the cost of a step, small enough that registers stay in cache.
constexpr int64_t kTile = 512;
constexpr int64_t kReduceTile = 2048;
// A reduction's rows are cut into chunks until it has about this many tasks.
constexpr int64_t kReduceTasks = 64;

// How many pieces of this many elements make a task.
int64_t PiecesPerTask(const Launch& launch, int64_t elements) {
  return CeilDiv(kTaskWork, std::max<int64_t>(elements, 1) * (launch.code.instruction_count + 1));
}

int64_t TileLength(const Bytecode& code) {
  // A single pass keeps nothing in cache but its constants.
  if (code.passes > 1) return kTile;
  return code.constants.empty() ? 32 * kTile : 4 * kTile;
}

// Every tile is a few whole rows. A map is the case of rows with one element.
void RunByRows(const Launch& launch, Crew& crew) {
  const int64_t columns = std::max<int64_t>(launch.columns, 1);
  const int64_t tile = std::clamp<int64_t>(TileLength(launch.code) / columns, 1, launch.rows);
  // A scatter keeps its order, so that the last of equal indices wins.
  const bool one_task = launch.code.skeleton == ir::Skeleton::kScatter;
  const int64_t task = one_task ? launch.rows : tile * PiecesPerTask(launch, tile * columns);
  crew.ForEach(CeilDiv(launch.rows, task), [&](int64_t index) {
    Interpreter interpreter(launch, tile * columns, tile);
    const Range rows = Part(index, task, launch.rows);
    for (int64_t done = 0; done < rows.count && (!one_task || crew.ShouldGoOn()); done += tile) {
      interpreter.RunRows({rows.first + done, std::min(tile, rows.count - done)});
    }
  });
}

// A reduction that takes its rows a tile at a time. A band of rows advances together: one row, with
// vectors along it, or in column-major order many, with vectors across them.
class RunningReduction {
 public:
  RunningReduction(const Launch& launch, Order order, Crew& crew)
      : launch_(launch),
        crew_(crew),
        reducer_(launch.code.steps[launch.code.reduction].reducer),
        across_(order == Order::kColumnMajor),
        band_(across_ ? std::min(launch.rows, kReduceTile / 2) : 1),
        bands_(CeilDiv(launch.rows, band_)),
        chunk_(ChunkLength()),
        chunks_(CeilDiv(launch.columns, chunk_)) {}

  void Run() const { chunks_ == 1 ? RunWhole() : RunInChunks(); }

 private:
  int64_t ChunkLength() const {
    if (reducer_.in_order) return launch_.columns;
    const int64_t length = std::max(PiecesPerTask(launch_, band_),
                                    CeilDiv(launch_.columns, CeilDiv(kReduceTasks, bands_)));
    return across_ ? length : RoundUp(length, kReduceTile);
  }

  Range Band(int64_t index) const { return Part(index, band_, launch_.rows); }

  void RunWhole() const {
    const int64_t task = PiecesPerTask(launch_, band_ * launch_.columns);
    crew_.ForEach(CeilDiv(bands_, task), [&](int64_t index) {
      Interpreter interpreter(launch_, kReduceTile, band_);
      const Range bands = Part(index, task, bands_);
      for (int64_t band = bands.first; band < bands.first + bands.count; ++band) {
        Accumulate(interpreter, interpreter.partials(), Band(band), {0, launch_.columns});
        interpreter.RunEpilogue(Band(band));
      }
    });
  }

  void RunInChunks() const {
    PartialsTable partials(bands_ * chunks_, band_);
    crew_.ForEach(bands_ * chunks_, [&](int64_t index) {
      const int64_t band = index % bands_;
      const int64_t chunk = index / bands_;
      Interpreter interpreter(launch_, kReduceTile, band_);
      Accumulate(interpreter, partials[index], Band(band), Part(chunk, chunk_, launch_.columns));
    });
    Interpreter interpreter(launch_, band_, band_);
    for (int64_t band = 0; band < bands_; ++band) {
      reducer_.start(interpreter.partials(), Band(band).count);
      for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
        reducer_.merge(interpreter.partials(), partials[chunk * bands_ + band], Band(band).count);
      }
      interpreter.RunEpilogue(Band(band));
    }
  }

  void Accumulate(Interpreter& interpreter, Partials partials, Range rows, Range columns) const {
    reducer_.start(partials, rows.count);
    const int64_t end = columns.first + columns.count;
    if (!across_) {
      for (int64_t column = columns.first; column < end && crew_.ShouldGoOn();
           column += kReduceTile) {
        const Range tile = {rows.first * launch_.columns + column,
                            std::min(kReduceTile, end - column)};
        reducer_.fold(partials, interpreter.RunPrologue(tile), 1, tile.count, column);
      }
      return;
    }
    // A band of all the rows is followed by its next column, so one tile can hold several.
    const int64_t step = bands_ == 1 ? kReduceTile / band_ : 1;
    for (int64_t column = columns.first; column < end && crew_.ShouldGoOn(); column += step) {
      const int64_t count = std::min(step, end - column);
      const Range tile = {column * launch_.rows + rows.first, count * rows.count};
      reducer_.absorb(partials, interpreter.RunPrologue(tile), rows.count, count, column);
    }
  }

  const Launch& launch_;
  Crew& crew_;
  const Reducer& reducer_;
  const bool across_;
  const int64_t band_;
  const int64_t bands_;
  const int64_t chunk_;
  const int64_t chunks_;
};

class FusedProgram final : public CpuProgram {
 public:
  explicit FusedProgram(const ir::Kernel& kernel) : code_(kernel) {}

  int64_t bytes() const override {
    return sizeof(*this) + code_.instruction_count * sizeof(Bytecode::Step);
  }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const bool reduces = code_.skeleton == ir::Skeleton::kReduce;
    const Order order = reduces ? OrderOf(args) : Order::kRowMajor;
    const Launch launch(code_, args, order);
    if (order == Order::kColumnMajor || (reduces && launch.columns > kReduceTile)) {
      RunningReduction(launch, order, crew).Run();
    } else {
      RunByRows(launch, crew);
    }
  }

 private:
  Bytecode code_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompileFused(const ir::Kernel& kernel) {
  return std::make_unique<FusedProgram>(kernel);
}

}  // namespace tensord::kernels::cpu

// Running sums and products.
#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <mutex>

#include "kernels/cpu/accessor.h"
#include "kernels/cpu/bands.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kTile = 2048;
constexpr int64_t kWidestBand = 1024;

// With this many bands, adding up each chunk first would cost more than it gains.
constexpr int64_t kEnoughBands = 4;

// Chunks stay short, so that they are still in cache when they are read for the second time.
Bands BandsOf(const Scanner& scanner, const Geometry& geometry) {
  return {geometry,
          {.longest_tile = kTile,
           .widest_band = kWidestBand,
           .cost = 32,
           .enough_bands = scanner.in_order ? 1 : kEnoughBands,
           .most_tasks = ir::kMaxElements}};
}

// A band's partials.
struct alignas(kCacheLine) State {
  uint64_t value[kWidestBand];
  uint64_t extra[kWidestBand];

  Partials partials() { return {value, extra}; }
};

class Scan {
 public:
  Scan(const Scanner& scanner, int element_size, const LaunchArgs& args, Crew& crew)
      : scanner_(scanner),
        crew_(crew),
        bands_(BandsOf(scanner, args)),
        input_(Bind(args.operands[0], element_size, args, bands_.order())),
        output_(Bind(args.output, element_size, args, bands_.order())),
        streams_(ir::ElementCount(args.shape) * element_size >= kStreamingBytes) {}

  void Run() const { bands_.chunks() == 1 ? RunWhole() : RunInChunks(); }

 private:
  void RunWhole() const {
    crew_.ForEachPart(bands_.count(), bands_.per_task(), [&](Range mine) {
      State state;
      const Partials partials = state.partials();
      for (int64_t band = mine.first; band < mine.end(); ++band) {
        scanner_.start(partials, bands_.width());
        Write(partials, band, 0);
      }
    });
  }

  // A thread adds up a chunk, waits its turn to add that to all before it, and then writes the
  // chunk. Whoever it waits for has already started, and always takes its turn.
  void RunInChunks() const {
    const int64_t width = bands_.width();
    const int64_t tasks = bands_.count() * bands_.chunks();
    State so_far[kEnoughBands - 1];
    for (State& state : so_far) scanner_.start(state.partials(), width);
    std::atomic<int64_t> next = 0;
    std::mutex mutex;
    std::condition_variable turned;
    int64_t turn = 0;
    crew_.ForEach(std::min<int64_t>(tasks, crew_.size()), [&](int64_t /*thread*/) {
      State total;
      State before;
      for (int64_t task = 0; crew_.ShouldGoOn() && (task = next++) < tasks;) {
        const int64_t band = task % bands_.count();
        const int64_t chunk = task / bands_.count();
        AddUp(total.partials(), band, chunk);
        scanner_.start(before.partials(), width);
        std::unique_lock lock(mutex);
        turned.wait(lock, [&] { return turn == task; });
        scanner_.merge(before.partials(), so_far[band].partials(), width);
        scanner_.merge(so_far[band].partials(), total.partials(), width);
        ++turn;
        lock.unlock();
        turned.notify_all();
        Write(before.partials(), band, chunk);
      }
    });
  }

  void AddUp(Partials partials, int64_t band, int64_t chunk) const {
    alignas(kCacheLine) std::byte loaded[kTile * sizeof(double)];
    scanner_.start(partials, bands_.width());
    bands_.ForEachTile(band, chunk, [&](Range elements, Range columns) {
      bands_.Take(scanner_, partials, input_.Read(elements, loaded), band, columns);
      return true;
    });
  }

  void Write(Partials partials, int64_t band, int64_t chunk) const {
    alignas(kCacheLine) std::byte loaded[kTile * sizeof(double)];
    alignas(kCacheLine) std::byte results[kTile * sizeof(double)];
    const auto scan = bands_.across() ? scanner_.across : scanner_.along;
    bands_.ForEachTile(band, chunk, [&](Range elements, Range columns) {
      std::byte* place = streams_ ? nullptr : output_.Find(elements);
      scan(partials, place != nullptr ? place : results, input_.Read(elements, loaded),
           bands_.Rows(band).count, columns.count);
      if (place == nullptr) {
        streams_ ? output_.Stream(elements, results) : output_.Store(elements, results);
      }
      return crew_.ShouldGoOn();
    });
    if (streams_) FinishStreaming();
  }

  const Scanner& scanner_;
  Crew& crew_;
  const Bands bands_;
  const Accessor input_;
  const Accessor output_;
  const bool streams_;
};

class ScanProgram final : public CpuProgram {
 public:
  ScanProgram(ir::ReduceOp reduction, ir::DType dtype)
      : scanner_(FindScanner(reduction, dtype)), element_size_(SizeOf(dtype)) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    Scan(scanner_, element_size_, args, crew).Run();
  }

 private:
  Scanner scanner_;
  int element_size_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompileScan(const ir::Kernel& kernel) {
  return std::make_unique<ScanProgram>(kernel.reduction, kernel.operands[0].dtype);
}

}  // namespace tensord::kernels::cpu

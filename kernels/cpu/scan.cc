// Running sums and products. A band of rows advances together, a tile at a time. Where bands are
// too few to share, they are cut into chunks, and a first pass finds what each chunk starts from.
#include <algorithm>

#include "kernels/cpu/accessor.h"
#include "kernels/cpu/cache.h"
#include "kernels/cpu/partials_table.h"
#include "kernels/cpu/program.h"
#include "kernels/cpu/traversal.h"

namespace tensord::kernels::cpu {
namespace {

constexpr int64_t kTile = 2048;
constexpr int64_t kWidestBand = 1024;
// With this many bands, the first pass would cost more than it gains.
constexpr int64_t kEnoughBands = 4;
constexpr int64_t kMostChunks = 64;
// A scan's work on an element, in instructions of a fused kernel.
constexpr int64_t kCost = 8;

class Scan {
 public:
  Scan(const Scanner& scanner, int element_size, const LaunchArgs& args, Crew& crew)
      : scanner_(scanner),
        crew_(crew),
        columns_(args.shape.back()),
        rows_(ir::ElementCount(args.shape) / columns_),
        order_(OrderOf(args)),
        input_(Bind(args.operands[0], element_size, args, order_)),
        output_(Bind(args.output, element_size, args, order_)),
        streams_(rows_ * columns_ * element_size >= kStreamingBytes),
        band_(std::clamp<int64_t>(across() ? rows_ : kTile / columns_, 1, kWidestBand)),
        bands_(CeilDiv(rows_, band_)),
        // Only a band of all the rows is followed by its own next column.
        step_(across() && bands_ > 1 ? 1 : kTile / band_) {}

  void Run() const {
    const int64_t chunk =
        RoundUp(std::max(kTaskWork / kCost / band_, CeilDiv(columns_, kMostChunks)), step_);
    const bool whole = scanner_.in_order || bands_ >= kEnoughBands || columns_ < 2 * chunk;
    whole ? RunWhole() : RunInChunks(chunk);
  }

 private:
  bool across() const { return order_ == Order::kColumnMajor; }
  Range Band(int64_t index) const { return Part(index, band_, rows_); }

  void RunWhole() const {
    const int64_t task = CeilDiv(kTaskWork, kCost * band_ * columns_);
    crew_.ForEach(CeilDiv(bands_, task), [&](int64_t index) {
      alignas(kCacheLine) uint64_t state[2][kWidestBand];
      const Partials partials = {state[0], state[1]};
      const Range bands = Part(index, task, bands_);
      for (int64_t band = bands.first; band < bands.end(); ++band) {
        scanner_.start(partials, Band(band).count);
        Write(partials, Band(band), {0, columns_});
      }
    });
  }

  void RunInChunks(int64_t chunk) const {
    const int64_t chunks = CeilDiv(columns_, chunk);
    PartialsTable totals(bands_ * chunks, band_);
    PartialsTable starts(bands_ * chunks, band_);
    crew_.ForEach(bands_ * (chunks - 1), [&](int64_t index) {
      Total(totals[index], Band(index % bands_), Part(index / bands_, chunk, columns_));
    });
    for (int64_t index = 0; index < bands_ * chunks; ++index) {
      scanner_.start(starts[index], band_);
      if (index < bands_) continue;
      scanner_.merge(starts[index], starts[index - bands_], band_);
      scanner_.merge(starts[index], totals[index - bands_], band_);
    }
    crew_.ForEach(bands_ * chunks, [&](int64_t index) {
      Write(starts[index], Band(index % bands_), Part(index / bands_, chunk, columns_));
    });
  }

  // Calls visit(a tile's elements, their range, how many columns they span).
  template <typename Visitor>
  void ForEachTile(Range rows, Range columns, Visitor visit) const {
    alignas(kCacheLine) std::byte tile[kTile * sizeof(double)];
    for (int64_t at = columns.first; at < columns.end() && crew_.ShouldGoOn(); at += step_) {
      const int64_t count = std::min(step_, columns.end() - at);
      const Range range = {across() ? at * rows_ + rows.first : rows.first * columns_ + at,
                           rows.count * count};
      visit(input_.Read(range, tile), range, count);
    }
  }

  void Total(Partials partials, Range rows, Range columns) const {
    scanner_.start(partials, rows.count);
    ForEachTile(rows, columns, [&](const std::byte* x, Range /*range*/, int64_t count) {
      (across() ? scanner_.absorb : scanner_.fold)(partials, x, rows.count, count, 0);
    });
  }

  void Write(Partials partials, Range rows, Range columns) const {
    alignas(kCacheLine) std::byte tile[kTile * sizeof(double)];
    ForEachTile(rows, columns, [&](const std::byte* x, Range range, int64_t count) {
      std::byte* place = streams_ ? nullptr : output_.Find(range);
      (across() ? scanner_.across : scanner_.along)(partials, place != nullptr ? place : tile, x,
                                                    rows.count, count);
      if (place == nullptr) streams_ ? output_.Stream(range, tile) : output_.Store(range, tile);
    });
    if (streams_) FinishStreaming();
  }

  const Scanner& scanner_;
  Crew& crew_;
  const int64_t columns_;
  const int64_t rows_;
  const Order order_;
  const Accessor input_;
  const Accessor output_;
  const bool streams_;
  const int64_t band_;
  const int64_t bands_;
  // Columns in a tile.
  const int64_t step_;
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

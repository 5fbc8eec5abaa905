// Skeleton::kPooling. Windows are short, so the innermost loop takes one window in several planes.
#include "kernels/ir/pooling.h"

#include <algorithm>
#include <array>
#include <limits>
#include <utility>

#include "kernels/cpu/memory.h"
#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {
namespace {

using ir::PoolingForm;

constexpr int kPlanes = 8;
// Of a tap, in the units of kTaskWork.
constexpr int64_t kTapWork = 16;

template <typename T>
using PerPlane = std::array<T, kPlanes>;

// As many planes as the narrowest vector holds. Left to itself, the compiler would branch on each.
template <typename T>
using Lanes [[gnu::vector_size(16)]] = T;
template <typename T>
constexpr int kLanes = 16 / sizeof(T);

auto AreNan(auto lanes) {
  return lanes != lanes;  // NOLINT(misc-redundant-expression)
}

// The part of a window that lies inside the image.
Range Covered(const ir::Slide& slide, int64_t place) {
  const int64_t start = place * slide.stride - slide.padding;
  const int64_t first = std::max<int64_t>(start, 0);
  return {first, std::min(start + slide.taps, slide.image) - first};
}

// Some planes of an argument. Where there are fewer than kPlanes, the last stands for the rest.
template <typename T>
class Planes {
 public:
  Planes(const Argument& argument, Range planes)
      : y_stride_((*argument.strides)[1]), x_stride_((*argument.strides)[2]) {
    for (int i = 0; i < kPlanes; ++i) {
      const int64_t plane = std::min(planes.first + i, planes.end() - 1);
      starts_[i] = Elements<T>(argument) + plane * (*argument.strides)[0];
    }
  }

  T& At(int plane, int64_t y, int64_t x) const {
    return starts_[plane][y * y_stride_ + x * x_stride_];
  }

  // Of the planes from `first` on.
  auto LanesAt(int first, int64_t y, int64_t x) const {
    return [&]<int... kLane>(std::integer_sequence<int, kLane...>) {
      return Lanes<T>{At(first + kLane, y, x)...};
    }
    (std::make_integer_sequence<int, kLanes<T>>());
  }

 private:
  PerPlane<T*> starts_;
  int64_t y_stride_;
  int64_t x_stride_;
};

// A state takes a window's taps in order, counted from the first that lies inside the image.
template <typename T>
struct Greatest {
  using Result = T;

  void Absorb(Lanes<T> x, int32_t /*row*/, int32_t /*column*/) {
    best = (x > best) | AreNan(x) ? x : best;
  }
  T ResultOf(int lane, const ir::Pooling& /*sizes*/, int64_t /*corner*/) const {
    return best[lane];
  }

  Lanes<T> best = Lanes<T>{} - std::numeric_limits<T>::infinity();
};

template <typename T>
struct FirstGreatest : Greatest<T> {
  using Result = int64_t;
  using Greatest<T>::best;

  void Absorb(Lanes<T> x, int32_t row, int32_t column) {
    const Integers beats = ~(x <= best) & ~AreNan(best);
    best = beats ? x : best;
    best_row = beats ? row : best_row;
    best_column = beats ? column : best_column;
  }
  int64_t ResultOf(int lane, const ir::Pooling& sizes, int64_t corner) const {
    return corner + best_row[lane] * sizes.x.image + best_column[lane];
  }

  using Integers = decltype(Lanes<T>{} < Lanes<T>{});
  Integers best_row = {};
  Integers best_column = {};
};

double AreaOf(const ir::Pooling& sizes) { return static_cast<double>(sizes.y.taps * sizes.x.taps); }

template <typename T>
struct Mean {
  using Result = T;

  void Absorb(Lanes<T> x, int32_t /*row*/, int32_t /*column*/) {
    for (int lane = 0; lane < kLanes<T>; ++lane) totals[lane] += x[lane];
  }
  T ResultOf(int lane, const ir::Pooling& sizes, int64_t /*corner*/) const {
    return static_cast<T>(totals[lane] / AreaOf(sizes));
  }

  double totals[kLanes<T>] = {};
};

// Calls visit(y, x) for these places, which count row-major.
template <typename Visitor>
void ForEachPlace(const ir::Pooling& sizes, Range places, Visitor visit) {
  int64_t y = places.first / sizes.x.places;
  int64_t x = places.first % sizes.x.places;
  for (int64_t i = 0; i < places.count; ++i) {
    visit(y, x);
    if (++x == sizes.x.places) x = 0, ++y;
  }
}

template <typename T, typename State>
void Pool(const LaunchArgs& args, ir::Pooling sizes, Range planes, Range places) {
  const Planes<T> images(args.operands[0], planes);
  const Planes<typename State::Result> results(args.output, planes);
  ForEachPlace(sizes, places, [&](int64_t y, int64_t x) {
    const Range rows = Covered(sizes.y, y);
    const Range columns = Covered(sizes.x, x);
    State states[kPlanes / kLanes<T>];
    for (int32_t i = 0; i < rows.count; ++i) {
      for (int32_t j = 0; j < columns.count; ++j) {
        for (int plane = 0; plane < kPlanes; plane += kLanes<T>) {
          const Lanes<T> taps = images.LanesAt(plane, rows.first + i, columns.first + j);
          states[plane / kLanes<T>].Absorb(taps, i, j);
        }
      }
    }
    const int64_t corner = rows.first * sizes.x.image + columns.first;
    for (int plane = 0; plane < kPlanes; ++plane) {
      results.At(plane, y, x) =
          states[plane / kLanes<T>].ResultOf(plane % kLanes<T>, sizes, corner);
    }
  });
}

template <typename T>
void Route(const LaunchArgs& args, ir::Pooling sizes, Range planes, Range places) {
  const Planes<T> results(args.operands[0], planes);
  const Planes<int64_t> positions(args.operands[1], planes);
  const Planes<T> images(args.output, planes);
  ForEachPlace(sizes, places, [&](int64_t y, int64_t x) {
    for (int plane = 0; plane < planes.count; ++plane) {
      // The images are dense, so a position may run past its row.
      images.At(plane, 0, positions.At(plane, y, x)) += results.At(plane, y, x);
    }
  });
}

template <typename T>
void Spread(const LaunchArgs& args, ir::Pooling sizes, Range planes, Range places) {
  const Planes<T> results(args.operands[0], planes);
  const Planes<T> images(args.output, planes);
  const auto area = static_cast<T>(AreaOf(sizes));
  ForEachPlace(sizes, places, [&](int64_t y, int64_t x) {
    const Range rows = Covered(sizes.y, y);
    const Range columns = Covered(sizes.x, x);
    PerPlane<T> shares;
    for (int plane = 0; plane < kPlanes; ++plane) {
      shares[plane] = plane < planes.count ? results.At(plane, y, x) / area : 0;
    }
    for (int64_t i = rows.first; i < rows.end(); ++i) {
      for (int64_t j = columns.first; j < columns.end(); ++j) {
        for (int plane = 0; plane < kPlanes; ++plane) images.At(plane, i, j) += shares[plane];
      }
    }
  });
}

template <typename T>
class PoolingProgram final : public CpuProgram {
 public:
  explicit PoolingProgram(PoolingForm form)
      : adds_up_(MakesImages(form)), loop_(kLoops[static_cast<int>(form)]) {}

  int64_t bytes() const override { return sizeof(*this); }

  void Run(const LaunchArgs& args, Crew& crew) const override {
    const auto sizes = ir::FromParameters<ir::Pooling>(args.parameters);
    const int64_t places = sizes.y.places * sizes.x.places;
    const int64_t image = sizes.y.image * sizes.x.image;
    // A step is some places of some planes. Those that add up in one image must take turns.
    const int64_t quantum = CeilDiv(kTaskWork / (kPlanes * kTapWork), args.k);
    const int64_t steps = CeilDiv(places, quantum);
    const int64_t share = adds_up_ && steps > 1 ? steps : std::max<int64_t>(quantum / places, 1);
    crew.ForEachPart(CeilDiv(sizes.planes, kPlanes) * steps, share, [&](Range part) {
      for (int64_t step = part.first; step < part.end(); ++step) {
        if (step % steps > 0 && !crew.ShouldGoOn()) return;
        const Range planes = Part(step / steps, kPlanes, sizes.planes);
        if (adds_up_ && step % steps == 0) {
          std::fill_n(Elements<T>(args.output) + planes.first * image, planes.count * image, 0);
        }
        loop_(args, sizes, planes, Part(step % steps, quantum, places));
      }
    });
  }

 private:
  using Loop = void (*)(const LaunchArgs& args, ir::Pooling sizes, Range planes, Range places);
  // By form.
  static constexpr Loop kLoops[] = {Pool<T, Greatest<T>>, Pool<T, FirstGreatest<T>>,
                                    Pool<T, Mean<T>>, Route<T>, Spread<T>};

  bool adds_up_;
  Loop loop_;
};

}  // namespace

std::unique_ptr<CpuProgram> CompilePooling(const ir::Kernel& kernel) {
  const auto form = static_cast<PoolingForm>(kernel.form);
  if (kernel.operands[0].dtype == ir::DType::kFloat32) {
    return std::make_unique<PoolingProgram<float>>(form);
  }
  return std::make_unique<PoolingProgram<double>>(form);
}

}  // namespace tensord::kernels::cpu

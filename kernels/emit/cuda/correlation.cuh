// What the kernels of Skeleton::kConvolution share. kernels/correlation.h explains the terms.

using Factor = Either<kIsHalf<Element>, f32, Element>;

// As ir::ConvolutionForm.
enum Form { kImages, kWeights, kResult };
constexpr bool kFindsFilters = kForm == kWeights;
// The operands: the source, and on the right of the product the filters or else the target.
constexpr int kSourceSlot = kForm == kImages ? 2 : 1;
constexpr int kRightSlot = 3 - kSourceSlot;

struct PhasedSlide {
  u64 image;
  u64 places;
  u64 taps;
  i64 stride;
  i64 dilation;
  i64 padding;
  Divisor phases;
  Divisor period;
  u64 lead;
  u64 skew;
  // Of any one phase.
  Divisor most_places;
};

struct GroupedStrides {
  DEVICE Index Locate(Index outer_at, Index group_at, Index channel_at, Index y_at,
                      Index x_at) const {
    return outer_at * Index(outer) + group_at * Index(group) + channel_at * Index(channel) +
           y_at * Index(y) + x_at * Index(x);
  }

  i64 outer;
  i64 group;
  i64 channel;
  i64 y;
  i64 x;
};

// A window or a tap. Those of a window and a tap add up to an element of the source.
struct alignas(16) Spot {
  // Alone or added to any other, it is outside the source.
  static constexpr Index kNowhere = Index(3) << (8 * sizeof(Index) - 3);

  DEVICE bool exists() const { return y != kNowhere; }

  Index offset;
  Index y;
  Index x;
  // A window's offset in the target, or a tap's in the filters.
  Index own_offset;
};

struct Correlation : Arguments {
  DEVICE Element* Data(int slot) const { return static_cast<Element*>(words[slot].address); }

  // Of a window and a tap, in either order. `&` keeps the load out of a branch.
  DEVICE Element ReadSource(const Spot& one, const Spot& other) const {
    const bool inside = (one.y + other.y < Index(y.image)) & (one.x + other.x < Index(x.image));
    return inside ? Data(kSourceSlot)[Offset(one.offset + other.offset)] : Element{};
  }

  // These two take one of the target's channels, and a spot that exists.
  DEVICE Element ReadRight(Index channel, const Spot& spot) const {
    const Index stride = Index(kFindsFilters ? target.channel : filters.outer);
    return Data(kRightSlot)[Offset(channel * stride + spot.own_offset)];
  }

  // With several pieces, `convolve_pieces` finishes the output.
  DEVICE void Store(Index piece, Index channel, const Spot& spot, Factor sum) const {
    const Index stride = Index(kFindsFilters ? filters.outer : target.channel);
    const Index at = channel * stride + spot.own_offset;
    if (kIsHalf<Element> && pieces.value == 1) {
      Data(0)[at] = Convert<Element>(sum);
    } else {
      void* sums = pieces.value == 1 ? words[0].address : Scratch<Factor>() + piece * size;
      static_cast<Factor*>(sums)[at] = sum;
    }
  }

  u64 batch;
  Divisor groups;
  Divisor inputs;
  Divisor outputs;
  PhasedSlide y;
  PhasedSlide x;
  GroupedStrides source;
  GroupedStrides filters;
  GroupedStrides target;
  // Of the output.
  u64 size;
  // The terms of a sum that each piece takes.
  u64 piece_length;
};

// Along one axis. Positions wrap, so one before the source's start compares as past its end.
class Phase {
 public:
  // Peels the phase's number off `index`.
  DEVICE Phase(const PhasedSlide& slide, Index& index) : slide_(slide) {
    first_tap_ = slide.phases.Peel(index);
    taps = Index(slide.taps + slide.phases.value - 1) - first_tap_;
    slide.phases.Peel(taps);
    padding_ = Index(slide.lead) + first_tap_ * Index(slide.skew);
    first_place_ = slide.period.Peel(padding_);
    padding_ += Index(slide.padding);
  }

  // These two add up to a position in the source.
  DEVICE Index WindowAt(Index place) const { return place * Index(slide_.stride) - padding_; }
  DEVICE Index TapAt(Index tap) const { return tap * Index(slide_.dilation); }

  DEVICE Index InTarget(Index place) const {
    return first_place_ + place * Index(slide_.period.value);
  }
  DEVICE Index InFilters(Index tap) const { return first_tap_ + tap * Index(slide_.phases.value); }

  Index taps;

 private:
  const PhasedSlide& slide_;
  Index first_tap_;
  Index first_place_;
  Index padding_;
};

// One phase of one group.
struct Windows {
  // Peels the phases' numbers off `index`.
  DEVICE Windows(const Correlation& a, Index& index) : a(a), x(a.x, index), y(a.y, index) {}

  DEVICE Index tap_count() const { return Index(a.inputs.value) * y.taps * x.taps; }
  DEVICE Index window_count() const {
    return Index(a.batch * a.y.most_places.value * a.x.most_places.value);
  }

  DEVICE Spot Window(Index image, Index row, Index column) const {
    const Index target_y = y.InTarget(row);
    const Index target_x = x.InTarget(column);
    const bool exists =
        image < Index(a.batch) && target_y < Index(a.y.places) && target_x < Index(a.x.places);
    return {a.source.Locate(image, group, 0, y.WindowAt(row), x.WindowAt(column)),
            exists ? y.WindowAt(row) : Spot::kNowhere, x.WindowAt(column),
            a.target.Locate(image, group, 0, target_y, target_x)};
  }

  DEVICE Spot Tap(Index channel, Index row, Index column) const {
    return {a.source.Locate(0, 0, channel, y.TapAt(row), x.TapAt(column)), y.TapAt(row),
            x.TapAt(column),
            a.filters.Locate(0, group, channel, y.InFilters(row), x.InFilters(column))};
  }

  // These count row-major, and past the end give what does not exist.
  DEVICE Spot Window(Index index) const {
    const Index column = a.x.most_places.Peel(index);
    const Index row = a.y.most_places.Peel(index);
    return Window(index, row, column);
  }
  DEVICE Spot Tap(Index index) const {
    const Index line = index / x.taps;
    Spot tap = Tap(line / y.taps, line % y.taps, index % x.taps);
    if (index >= tap_count()) tap.y = Spot::kNowhere;
    return tap;
  }

  const Correlation& a;
  Phase x;
  Phase y;
  Index group = 0;
};

// With no pieces, it clears the output.
extern "C" __global__ void __launch_bounds__(kThreads) convolve_pieces(const Correlation a) {
  const Index at = BlockIndex() * blockDim.x + threadIdx.x;
  if (at >= a.size) return;
  f64 total = 0;
  for (u64 piece = 0; piece < a.pieces.value; ++piece) {
    total += a.Scratch<Factor>()[piece * a.size + at];
  }
  a.Data(0)[at] = Convert<Element>(total);
}

// What the kernels of Skeleton::kPooling share.

// As ir::PoolingForm.
enum Form { kMax, kArgMax, kMean, kRoute, kSpread };
using Factor = Either<kIsHalf<Element>, f32, Element>;

// From `first` up to `end`.
struct Interval {
  Index first;
  Index end;
};

struct Slide {
  // The positions of the image that the window at `place` covers.
  DEVICE Interval Covered(Index place) const {
    const Index start = place * Index(stride.value);
    return {start - Lesser(start, Index(padding)),
            Lesser(start + Index(taps) - Index(padding), Index(image))};
  }

  // The places of the windows that cover `position`.
  DEVICE Interval Covering(Index position) const {
    Index end = position + Index(padding + stride.value);
    Index first = end - Lesser(end, Index(taps));
    stride.Peel(first);
    stride.Peel(end);
    return {first, Lesser(end, Index(places))};
  }

  u64 image;
  u64 places;
  u64 taps;
  Divisor stride;
  u64 padding;
  // The output's.
  Divisor side;
};

struct Pooling : Arguments {
  template <typename T>
  DEVICE T Read(int operand, Index plane, Index row, Index column) const {
    const i64(&own)[3] = operand_strides[operand];
    const Index at = plane * Index(own[0]) + row * Index(own[1]) + column * Index(own[2]);
    return static_cast<const T*>(words[1 + operand].address)[Offset(at)];
  }

  DEVICE f64 area() const { return f64(y.taps * x.taps); }

  // Of the output.
  u64 size;
  Slide y;
  Slide x;
  i64 operand_strides[kOperands][3];
};

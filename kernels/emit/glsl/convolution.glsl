// Skeleton::kConvolution, as matmul.glsl sees it: a product for each group, whose unfolded operand
// is never stored. A row is a channel of the output.
//
//   Form      Left                 Right                    Depth             Column
//   result    weights              images                   input and tap     batch and place
//   images    weights, transposed  result, where it lands   output and tap    batch and position
//   weights   result               images                   batch and place   input and tap

// As ir::ConvolutionForm.
const int kImages = 0, kWeights = 1, kResult = 2;

ARGUMENTS OfConvolution {
  AFTER(kWindowsWords) u64 inputs;
  u64 outputs;
};

// A batch or a channel, and a place, a position or a tap along each axis.
struct Spot {
  Index outer;
  Index at[2];
};

Spot SpotOf(Index index, Divisor height, Divisor width) {
  const Index x = Peel(width, index);
  const Index y = Peel(height, index);
  return Spot(index, Index[](y, x));
}

Spot Tap(Index index) { return SpotOf(index, slides[0].taps, slides[1].taps); }
Spot Window(Index index) { return SpotOf(index, slides[0].places, slides[1].places); }
Spot Position(Index index) { return SpotOf(index, slides[0].image, slides[1].image); }

Term Element(int operand, Index outer, Index channel, Index at[2]) {
  return ToTerm(LoadOutput(AddressIn(operand, kElementBytes, outer, channel, at[0], at[1])));
}

// The images' element under a window's tap. A position before the first wraps past the last.
Term Under(Index group, Spot window, Spot tap) {
  Index at[2];
  bool inside = true;
  UNROLL for (int i = 0; i < 2; ++i) {
    at[i] = window.at[i] * Index(slides[i].stride.value) + tap.at[i] * Index(slides[i].dilation) -
            Index(slides[i].padding);
    inside = inside && at[i] < Index(slides[i].image.value);
  }
  return inside ? Element(0, window.outer, group * Index(inputs) + tap.outer, at) : Term(0);
}

// The result's element whose window has this tap on this position.
Term Over(Index group, Spot position, Spot tap) {
  Index at[2];
  bool inside = true;
  UNROLL for (int i = 0; i < 2; ++i) {
    const Index reach = tap.at[i] * Index(slides[i].dilation);
    at[i] = position.at[i] + Index(slides[i].padding);
    inside = inside && at[i] >= reach;
    at[i] -= reach;
    inside = Peel(slides[i].stride, at[i]) == 0 && inside && at[i] < Index(slides[i].places.value);
  }
  return inside ? Element(1, position.outer, group * Index(outputs) + tap.outer, at) : Term(0);
}

Term Fetch(int side, Index group, Index line, Index depth) {
  if (kForm == kWeights) {
    const Spot window = Window(depth);
    if (side == 1) return Under(group, window, Tap(line));
    return Element(1, window.outer, group * Index(outputs) + line, window.at);
  }
  const Spot tap = Tap(depth);
  if (kForm == kResult) {
    if (side == 1) return Under(group, Window(line), tap);
    return Element(1, group * Index(outputs) + line, tap.outer, tap.at);
  }
  if (side == 1) return Over(group, Position(line), tap);
  return Element(0, group * Index(outputs) + tap.outer, line, tap.at);
}

u64 PositionOf(Index group, Index row, Index column) {
  const u64 channel = group * sides[0].lines + row;
  if (kForm == kWeights) return channel * sides[1].lines + column;
  const u64 height = kForm == kResult ? slides[0].places.value : slides[0].image.value;
  const u64 width = kForm == kResult ? slides[1].places.value : slides[1].image.value;
  const Spot spot = kForm == kResult ? Window(column) : Position(column);
  const u64 plane = spot.outer * a.outer_size * sides[0].lines + channel;
  return (plane * height + spot.at[0]) * width + spot.at[1];
}

#include "server/ops/nn/windows.h"

#include <limits>

namespace tensord::ops {

Pair PairOf(const Call& call, std::string_view name, int64_t least) {
  constexpr int64_t kMost = std::numeric_limits<int32_t>::max();
  const ir::Dims numbers = call.Ints(name);
  if (numbers.empty() || numbers.size() > 2) {
    Reject(ErrorKind::kValue, "{} is {}; it takes one number, or one each for height and width",
           name, ToString(numbers));
  }
  for (const int64_t number : numbers) {
    if (number < least || number > kMost) {
      Reject(ErrorKind::kValue, "{} must be from {} to {}, not {}", name, least, kMost, number);
    }
  }
  return {numbers.front(), numbers.back()};
}

void CheckImages(Value x) {
  if (x.rank() == 3 || x.rank() == 4) return;
  Reject(ErrorKind::kValue,
         "x is {}; it must be [batch, channels, height, width] or [channels, height, width]",
         ToString(x.type()));
}

ir::Slide Window::Over(Value x, int side) const {
  const int64_t image = x.shape()[x.rank() - 2 + side];
  const int64_t padded = image + 2 * padding[side];
  // By division, since the window's span might overflow.
  if (padded == 0 || taps[side] - 1 > (padded - 1) / dilation[side]) {
    Reject(ErrorKind::kValue,
           "a {}x{} window{} does not fit {}, whose {} is {} with the padding of {}", taps[0],
           taps[1], dilation[side] > 1 ? fmt::format(" with dilation {}", dilation[side]) : "",
           ToString(x.type()), side == 0 ? "height" : "width", padded, padding[side]);
  }
  const int64_t slack = padded - 1 - (taps[side] - 1) * dilation[side];
  return {.image = image,
          .places = slack / stride[side] + 1,
          .taps = taps[side],
          .stride = stride[side],
          .dilation = dilation[side],
          .padding = padding[side]};
}

}  // namespace tensord::ops

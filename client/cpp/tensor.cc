#include "tensord/tensor.h"

#include <algorithm>

#include "client/cpp/core.h"
#include "client/cpp/readback.h"
#include "client/cpp/reject.h"
#include "tensord/ops.h"

namespace tensord {
namespace {

using client::Readback;
using client::Reject;
using client::Value;

// Indices, in the terms of the ops `slice` and `slice_update`.
struct Region {
  Region(const TensorType& type, const std::vector<Index>& indices) {
    if (indices.size() > type.shape.size()) {
      Reject(ErrorKind::kIndex, "{} indices are too many for {}", indices.size(), ToString(type));
    }
    for (size_t axis = 0; axis < type.shape.size(); ++axis) {
      const int64_t side = type.shape[axis];
      const Index index = axis < indices.size() ? indices[axis] : Range{};
      if (const auto* range = std::get_if<Range>(&index)) {
        if (range->step == 0) Reject(ErrorKind::kValue, "the step on axis {} is 0", axis);
        AddRange(*range, side);
        continue;
      }
      const int64_t position = std::get<int64_t>(index);
      if (position < -side || position >= side) {
        Reject(ErrorKind::kIndex, "index {} is out of range for axis {} of {}", position, axis,
               ToString(type));
      }
      Add(position < 0 ? position + side : position, 1, 1, false);
    }
  }

  void AddRange(const Range& range, int64_t side) {
    const bool forward = range.step > 0;
    const int64_t lowest = forward ? 0 : -1;
    const int64_t highest = side + lowest;
    const auto clip = [&](int64_t end) {
      return std::clamp(end < 0 ? end + side : end, lowest, highest);
    };
    const int64_t start = range.start ? clip(*range.start) : forward ? lowest : highest;
    const int64_t stop = range.stop ? clip(*range.stop) : forward ? highest : lowest;
    const bool empty = forward ? start >= stop : start <= stop;
    const int64_t last = forward ? stop - 1 : stop + 1;
    Add(start, empty ? 0 : (last - start) / range.step + 1, range.step, true);
  }

  void Add(int64_t start, int64_t size, int64_t step, bool keep_axis) {
    starts.push_back(start);
    sizes.push_back(size);
    steps.push_back(step);
    kept.push_back(keep_axis);
    if (keep_axis) shape.push_back(size);
  }

  // A value that broadcasts to `shape`, with sides of 1 put in so that it does to `sizes`.
  Shape Align(const TensorType& value) const {
    Shape aligned(sizes.size(), 1);
    auto side = value.shape.rbegin();
    bool fits = true;
    for (size_t axis = sizes.size(); axis-- > 0 && side != value.shape.rend();) {
      if (!kept[axis]) continue;
      fits = fits && (*side == 1 || *side == sizes[axis]);
      aligned[axis] = *side++;
    }
    if (!fits || !std::all_of(side, value.shape.rend(), [](int64_t rest) { return rest == 1; })) {
      Reject(ErrorKind::kValue, "cannot assign {} to a region of shape {}", ToString(value),
             ToString(shape));
    }
    return aligned;
  }

  Shape starts;
  Shape sizes;
  Shape steps;
  std::vector<bool> kept;
  // `sizes`, without the axes that a position dropped.
  Shape shape;
};

Readback Start(const Tensor& tensor, Readback::Want want, Readback::Waiter waiter,
               const WaitOptions& options) {
  return {*Value::Of(tensor).core, {tensor}, want, waiter, options};
}

template <typename T>
void Fulfil(std::promise<T>& promise, Readback& readback) {
  try {
    if constexpr (std::is_void_v<T>) {
      readback.Check();
      promise.set_value();
    } else {
      promise.set_value(std::move(readback.Collect()[0]));
    }
  } catch (...) {
    promise.set_exception(std::current_exception());
  }
}

// Sends now, and has the stream's worker wait. The future goes to `callback` if there is one.
template <typename T>
std::future<T> Later(const Tensor& tensor, const WaitOptions& options, Callback<T> callback) {
  constexpr auto kWant = std::is_void_v<T> ? Readback::Want::kStatus : Readback::Want::kElements;
  const auto promise = std::make_shared<std::promise<T>>();
  std::future<T> future = callback ? std::future<T>() : promise->get_future();
  client::Core& core = *Value::Of(tensor).core;
  const uint32_t stream = core.current_stream();
  core.transfers().AwaitRoomForFuture(stream, core.link().DeadlineFor(options.timeout));
  core.transfers().PostFuture(
      stream, [promise, callback = std::move(callback),
               readback = Start(tensor, kWant, Readback::Waiter::kWorker, options)]() mutable {
        Fulfil(*promise, readback);
        if (callback) callback(promise->get_future());
      });
  return future;
}

std::vector<Tensor> Consume(std::string_view op, std::vector<Operand> operands,
                            const Attributes& attributes, std::string_view device, size_t replace) {
  // Parameters live until the caller's semicolon; a local does not.
  const std::vector<Operand> consumed = std::move(operands);
  for (const Operand& operand : consumed) {
    if (const Tensor* tensor = operand.tensor()) {
      return Value::Of(*tensor).core->Record(op, consumed, attributes, device, replace);
    }
  }
  Reject(ErrorKind::kType, "{}: no operand is a tensor, so use Session::Call", op);
}

}  // namespace

std::vector<Tensor> Call(std::string_view op, std::vector<Operand> operands,
                         const Attributes& attributes, std::string_view device) {
  return Consume(op, std::move(operands), attributes, device, 0);
}

Tensor client::Update(std::string_view op, std::vector<Operand> operands) {
  return Consume(op, std::move(operands), {}, {}, 1)[0];
}

const TensorType& Tensor::known_type() const { return Value::Of(*this).known_type(); }
const std::string& Tensor::device() const { return *Value::Of(*this).device; }

const TensorType& Tensor::type() const {
  if (known_type().has_unknown_side()) Eval();
  return known_type();
}

Tensor Tensor::At(const std::vector<Index>& indices) const& { return Tensor(*this).At(indices); }

Tensor Tensor::At(const std::vector<Index>& indices) && {
  const Region region(type(), indices);
  Tensor slice = Slice(std::move(*this), region.starts, region.sizes, {.steps = region.steps});
  if (region.shape == region.sizes) return slice;
  return Reshape(std::move(slice), region.shape);
}

void Tensor::Assign(const std::vector<Index>& indices, Operand value) {
  const Region region(type(), indices);
  if (const Tensor* tensor = value.tensor()) {
    const Shape aligned = region.Align(tensor->type());
    if (aligned != tensor->shape()) value = Reshape(std::move(value), aligned);
  }
  const auto operands = client::Operands(Operand(*this), std::move(value), region.starts);
  const Attributes attributes = {{"sizes", region.sizes}, {"steps", region.steps}};
  *this = Value::Of(*this).core->Record("slice_update", operands, attributes, {}, 1)[0];
}

void Tensor::AssignAt(Operand indices, Operand value, int64_t axis) {
  const auto operands = client::Operands(Operand(*this), std::move(indices), std::move(value));
  *this = Value::Of(*this).core->Record("put", operands, {{"axis", axis}}, {}, 1)[0];
}

void Tensor::AssignWhere(Operand mask, Operand value, int64_t axis) {
  const auto operands = client::Operands(Operand(*this), std::move(mask), std::move(value));
  *this = Value::Of(*this).core->Record("masked_update", operands, {{"axis", axis}}, {}, 1)[0];
}

void Tensor::Eval(const WaitOptions& options) const {
  Start(*this, Readback::Want::kStatus, Readback::Waiter::kCaller, options).Check();
}

Array Tensor::Download(const WaitOptions& options) const {
  return std::move(
      Start(*this, Readback::Want::kElements, Readback::Waiter::kCaller, options).Collect()[0]);
}

void Tensor::DownloadBytes(std::span<std::byte> to, const WaitOptions& options) const {
  if (known_type().has_unknown_side()) Eval(options);
  if (to.size() != nbytes()) {
    Reject(ErrorKind::kValue, "{} takes {} bytes, but the buffer has {}", ToString(type()),
           nbytes(), to.size());
  }
  Start(*this, Readback::Want::kElements, Readback::Waiter::kCaller, options).CopyTo(to);
}

Scalar Tensor::Only(const WaitOptions& options) const {
  const auto may_be_one = [](int64_t side) { return side == 1 || side == kUnknownSide; };
  if (std::ranges::all_of(known_type().shape, may_be_one)) {
    const Array array = Download(options);
    if (array.size() == 1) return array.At(0);
  }
  Reject(ErrorKind::kValue, "{} is not one number", ToString(known_type()));
}

std::future<Array> Tensor::DownloadAsync(const WaitOptions& options) const {
  return Later<Array>(*this, options, nullptr);
}

void Tensor::DownloadThen(Callback<Array> callback, const WaitOptions& options) const {
  Later(*this, options, std::move(callback));
}

std::future<void> Tensor::EvalAsync(const WaitOptions& options) const {
  return Later<void>(*this, options, nullptr);
}

void Tensor::EvalThen(Callback<void> callback, const WaitOptions& options) const {
  Later(*this, options, std::move(callback));
}

}  // namespace tensord

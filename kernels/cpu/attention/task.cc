#include "kernels/cpu/attention/task.h"

#include <algorithm>
#include <functional>
#include <limits>

#include "kernels/cpu/loops/attention.h"
#include "kernels/cpu/loops/loops.h"
#include "kernels/cpu/memory.h"

namespace tensord::kernels::cpu {
namespace {

using Form = ir::AttentionForm;
using enum ir::Attention::Operand;

constexpr int64_t kTilesBetweenChecks = 64;

template <typename T>
struct Lines {
  T& operator()(int64_t line, int64_t at) const { return data[line * line_stride + at * stride]; }
  Lines From(int64_t line, int64_t at = 0) const {
    return {&(*this)(line, at), line_stride, stride};
  }
  Lines Transposed() const { return {data, stride, line_stride}; }
  Block block() const { return {data, line_stride, stride}; }

  T* data;
  int64_t line_stride;
  int64_t stride;
};

// Where each tile starts in a workspace.
struct Workspace {
  explicit Workspace(const AttentionSchedule& schedule) {
    const auto take = [&](int64_t lines) {
      const int64_t start = end;
      end += RoundUp(lines * schedule.lanes, kLaneBytes);
      return start;
    };
    const ir::Attention& attention = schedule.attention;
    own = take(attention.depth);
    own_pulls = take(IsGradient(schedule.form) ? attention.value_depth : 0);
    sums = take(schedule.form == Form::kMaskGradient ? 0 : attention.width);
    scores = take(schedule.tile_lines + 1);
    spare = take(schedule.tile_lines);
    peaks = take(1);
    totals = take(1);
  }

  int64_t own, own_pulls, sums, scores, spare, peaks, totals, end = 0;
};

int64_t Locate(const ir::Shape& batch, const ir::Strides& strides, int64_t index) {
  int64_t offset = 0;
  for (auto axis = std::ssize(batch) - 1; index > 0; --axis) {
    offset += index % batch[axis] * strides[axis];
    index /= batch[axis];
  }
  return offset;
}

template <typename T>
class Walker {
 public:
  Walker(const LaunchArgs& args, T* workspace, Crew& crew)
      : args_(args), crew_(crew), workspace_(workspace) {}

  void Run(int64_t task) {
    matrix_ = task / schedule_.tasks_per_matrix();
    repeat_ = 0;
    own_ = Part(task % schedule_.tasks_per_matrix(), schedule_.lanes, schedule_.own_lines());
    lanes_ = std::min(schedule_.lanes, RoundUp(own_.count, kLaneBytes / sizeof(T)));
    if (schedule_.form == Form::kMaskGradient) return AddUpSlopes();
    std::fill_n(Tile(at_.sums), attention_.width * lanes_, T{0});
    IsGradient(schedule_.form) ? CarryGradients() : Attend();
    copy_(Output().From(own_.first).block(), {Tile(at_.sums), 1, lanes_}, own_.count,
          attention_.width);
  }

 private:
  static constexpr ir::DType kDType = sizeof(T) == 4 ? ir::DType::kFloat32 : ir::DType::kFloat64;
  static constexpr T kHidden = -std::numeric_limits<T>::infinity();

  static T Bias(T entry) { return entry; }
  static T Bias(ir::Bool entry) { return entry == ir::Bool{} ? kHidden : 0; }

  // The result, or its statistics.
  void Attend() {
    T* const sums = Tile(at_.sums);
    T* const peaks = Tile(at_.peaks);
    T* const totals = Tile(at_.totals);
    const bool carries = schedule_.form == Form::kResult;
    std::fill_n(peaks, lanes_, kHidden);
    std::fill_n(totals, lanes_, T{0});
    ForEachTile([&](Range tile) {
      loops_.lower(scores(), tile.count, lanes_, peaks);
      Exponentiate(tile.count + 1);
      loops_.fade(scores(), tile.count, lanes_, totals, sums, attention_.width);
      if (carries) Carry(tile);
    });
    for (int64_t i = 0; i < lanes_; ++i) totals[i] = totals[i] == 0 ? 0 : 1 / totals[i];
    if (carries) return WithLanes(sums, attention_.width, totals, std::multiplies());
    std::replace_copy(peaks, peaks + lanes_, sums, kHidden, T{0});
    std::copy_n(totals, lanes_, sums + lanes_);
  }

  void CarryGradients() {
    ForEachTile([&](Range tile) {
      Differentiate(tile);
      Carry(tile);
    });
  }

  // The task owns keys, so that lanes lie along the output's lines.
  void AddUpSlopes() {
    const Lines<T> out = Output().From(0, own_.first);
    for (int64_t line = 0; line < attention_.queries; ++line) {
      std::fill_n(&out(line, 0), own_.count, T{0});
    }
    for (repeat_ = 0; repeat_ < ir::ElementCount(schedule_.added); ++repeat_) {
      if (!crew_.ShouldGoOn()) return;
      ForEachTile([&](Range tile) {
        Differentiate(tile);
        for (int64_t line = 0; line < tile.count; ++line) {
          T* const to = &out(tile.first + line, 0);
          std::transform(to, to + own_.count, scores() + line * lanes_, to, std::plus());
        }
      });
    }
  }

  // Visits the other lines that are not all hidden, once their scores are in place.
  template <typename Visitor>
  void ForEachTile(Visitor visit) {
    const bool owns_keys = schedule_.owns_keys;
    Pack(owns_keys ? kKey : kQuery, attention_.depth, Tile(at_.own));
    if (IsGradient(schedule_.form) && schedule_.form != Form::kValueGradient) {
      Pack(owns_keys ? kValue : kGradient, attention_.value_depth, Tile(at_.own_pulls));
    }
    int64_t first = attention_.causal && owns_keys ? own_.first : 0;
    int64_t end = schedule_.other_lines();
    if (attention_.causal && !owns_keys) end = std::min(end, own_.end());
    for (int64_t tiles = 1; first < end; first += schedule_.tile_lines, ++tiles) {
      if (tiles % kTilesBetweenChecks == 0 && !crew_.ShouldGoOn()) return;
      const Range whole = {first, std::min(schedule_.tile_lines, end - first)};
      const Range tile = schedule_.mask_is_bool ? LayMask<ir::Bool>(whole) : LayMask<T>(whole);
      if (tile.count == 0) continue;
      if (attention_.causal) HideFuture(tile);
      Compare(owns_keys ? kQuery : kKey, tile, Tile(at_.own), attention_.depth,
              static_cast<T>(attention_.scale), scores());
      visit(tile);
    }
  }

  // Starts the scores from the mask, and returns the part of the tile that it has kept.
  template <typename Entry>
  Range LayMask(Range tile) {
    if (!schedule_.masked) {
      std::fill_n(scores(), tile.count * lanes_, T{0});
      return tile;
    }
    Lines<Entry> mask = Operand<Entry>(args_.operands.size() - 1);
    mask = (schedule_.owns_keys ? mask : mask.Transposed()).From(0, own_.first);
    if (mask.stride != 0 && lanes_ > 1) return LayEntries(mask.From(tile.first), tile);
    while (tile.count > 0 && Bias(mask(tile.end() - 1, 0)) == kHidden) --tile.count;
    for (; tile.count > 0 && Bias(mask(tile.first, 0)) == kHidden; ++tile.first) --tile.count;
    for (int64_t line = 0; line < tile.count; ++line) {
      std::fill_n(scores() + line * lanes_, lanes_, Bias(mask(tile.first + line, 0)));
    }
    return tile;
  }

  // For a mask that differs from lane to lane.
  template <typename Entry>
  Range LayEntries(Lines<Entry> mask, Range tile) {
    const int64_t size = tile.count * lanes_;
    auto* const entries = reinterpret_cast<Entry*>(Tile(at_.spare));
    if (own_.count < lanes_) std::fill_n(entries, size, mask(0, 0));
    FindCopy(sizeof(Entry))({entries, lanes_, 1}, mask.block(), tile.count, own_.count);
    std::transform(entries, entries + size, scores(), [](Entry entry) { return Bias(entry); });
    const bool blind = std::all_of(scores(), scores() + size, [](T x) { return x == kHidden; });
    return blind ? Range{} : tile;
  }

  void HideFuture(Range tile) {
    for (int64_t line = 0; line < tile.count; ++line) {
      T* const row = scores() + line * lanes_;
      const int64_t diagonal = tile.first + line - own_.first;
      if (schedule_.owns_keys) {
        std::fill(row + std::min(diagonal + 1, lanes_), row + lanes_, kHidden);
      } else {
        std::fill_n(row, std::max<int64_t>(diagonal, 0), kHidden);
      }
    }
  }

  // Turns scores into the weights for the value's gradient, and into the slopes for any other.
  void Differentiate(Range tile) {
    WithQueries(scores(), tile, Operand(kStatistics), std::minus());
    Exponentiate(tile.count);
    WithQueries(scores(), tile, Operand(kStatistics).From(0, 1), std::multiplies());
    if (schedule_.form == Form::kValueGradient) return;
    T* const pulls = Tile(at_.spare);
    WithQueries(pulls, tile, Operand(kDelta), [](T /*stale*/, T delta) { return -delta; });
    Compare(schedule_.owns_keys ? kGradient : kValue, tile, Tile(at_.own_pulls),
            attention_.value_depth, 1, pulls);
    std::transform(pulls, pulls + tile.count * lanes_, scores(), scores(), std::multiplies());
  }

  // Adds `factor` times the product of each of the tile's lines of an operand and each own line.
  void Compare(size_t operand, Range tile, const T* own, int64_t depth, T factor, T* sums) {
    const Lines<T> other = Operand(operand).From(tile.first);
    if (lanes_ > 1) {
      return loops_.multiply({tile.count, depth, lanes_, other.data, other.line_stride,
                              other.stride, own, lanes_, factor, sums});
    }
    T* const dots = Tile(at_.spare);
    ComputeDots({tile.count, depth, other.data, other.line_stride, own, dots, 1}, kDType);
    for (int64_t line = 0; line < tile.count; ++line) sums[line] += factor * dots[line];
  }

  void Carry(Range tile) {
    const Lines<T> carried = Operand(kCarried).From(tile.first);
    const auto gain = static_cast<T>(attention_.gain);
    if (lanes_ > 1) {
      return loops_.multiply({attention_.width, tile.count, lanes_, carried.data, carried.stride,
                              carried.line_stride, scores(), lanes_, gain, Tile(at_.sums)});
    }
    loops_.multiply({1, tile.count, attention_.width, scores(), 0, 1, carried.data,
                     carried.line_stride, gain, Tile(at_.sums)});
  }

  void Exponentiate(int64_t lines) {
    void* const in = scores();
    exp_(scores(), &in, lines * lanes_);
  }

  // Each element becomes `op` of itself and its lane's number.
  template <typename Op>
  void WithLanes(T* tile, int64_t lines, const T* numbers, Op op) const {
    for (T* row = tile; row < tile + lines * lanes_; row += lanes_) {
      std::transform(row, row + lanes_, numbers, row, op);
    }
  }

  // The same with its query's number, from the first column of `numbers`.
  template <typename Op>
  void WithQueries(T* values, Range tile, Lines<T> numbers, Op op) {
    if (!schedule_.owns_keys) {
      Pack(numbers, 1, Tile(at_.peaks));
      return WithLanes(values, tile.count, Tile(at_.peaks), op);
    }
    for (int64_t line = 0; line < tile.count; ++line) {
      T* const row = values + line * lanes_;
      const T number = numbers(tile.first + line, 0);
      std::transform(row, row + lanes_, row, [&](T x) { return op(x, number); });
    }
  }

  // Turns the own lines into lanes.
  void Pack(Lines<T> lines, int64_t length, T* tile) const {
    if (own_.count < lanes_) std::fill_n(tile, length * lanes_, T{0});
    copy_({tile, 1, lanes_}, lines.From(own_.first).block(), own_.count, length);
  }
  void Pack(size_t operand, int64_t length, T* tile) const { Pack(Operand(operand), length, tile); }

  template <typename Element>
  Lines<Element> MatrixOf(const Argument& argument, const ir::Strides& strides) const {
    return {Elements<Element>(argument) + Locate(schedule_.kept, strides, matrix_) +
                Locate(schedule_.added, strides, repeat_),
            strides.end()[-2], strides.back()};
  }
  template <typename Element = T>
  Lines<Element> Operand(size_t position) const {
    return MatrixOf<Element>(args_.operands[position], *args_.operands[position].strides);
  }
  Lines<T> Output() const { return MatrixOf<T>(args_.output, schedule_.output_strides); }
  T* Tile(int64_t start) const { return workspace_ + start; }
  T* scores() const { return Tile(at_.scores); }

  const LaunchArgs& args_;
  Crew& crew_;
  T* const workspace_;
  const AttentionSchedule& schedule_ = static_cast<const AttentionSchedule&>(args_.schedule);
  const ir::Attention& attention_ = schedule_.attention;
  const Workspace at_{schedule_};
  const AttentionLoops<T> loops_ = AttentionLoops<T>::Find();
  const Loop exp_ = FindMath(ir::ScalarOp::kExp, kDType);
  const CopyLoop copy_ = FindCopy(sizeof(T));

  int64_t matrix_ = 0;
  // Counts over the batch axes that the output adds up, where its strides are 0.
  int64_t repeat_ = 0;
  Range own_;
  int64_t lanes_ = 0;
};

}  // namespace

int64_t AttentionSchedule::workspace_elements() const { return Workspace(*this).end; }

template <typename T>
void RunAttentionTasks(const LaunchArgs& args, Range tasks, T* workspace, Crew& crew) {
  Walker<T> walker(args, workspace, crew);
  for (int64_t task = tasks.first; task < tasks.end(); ++task) walker.Run(task);
}

template void RunAttentionTasks(const LaunchArgs&, Range, float*, Crew&);
template void RunAttentionTasks(const LaunchArgs&, Range, double*, Crew&);

}  // namespace tensord::kernels::cpu

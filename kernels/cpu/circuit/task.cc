#include "kernels/cpu/circuit/task.h"

#include <algorithm>
#include <utility>

#include "kernels/cpu/program.h"

namespace tensord::kernels::cpu {

CircuitTask::CircuitTask(const CircuitSchedule& schedule, int64_t task, uint32_t* workspace,
                         Crew& crew)
    : schedule_(schedule),
      crew_(crew),
      cells_(schedule.cells),
      words_(RowWords(cells_)),
      grids_(Part(task / schedule.bands, schedule.grids, cells_.batch)),
      rows_(Part(task % schedule.bands, schedule.rows, cells_.height)),
      pitch_(rows_.count + 2 * schedule.halo) {
  for (int area = 0; area < kAreas; ++area) {
    areas_[area] = workspace + schedule.OffsetOf(static_cast<Area>(area));
  }
}

void CircuitTask::ForEachRun(int64_t reach, absl::FunctionRef<void(int64_t, Range)> visit) const {
  const int64_t height = cells_.height;
  const int64_t end = rows_.end() + reach;
  for (int64_t y = rows_.first - reach; y < end;) {
    const int64_t wrapped = (y % height + height) % height;
    const int64_t count = std::min(end - y, height - wrapped);
    for (int64_t grid = 0; grid < grids_.count && (wrapped == y || cells_.periodic != 0); ++grid) {
      visit(grid * pitch_ + schedule_.halo + y - rows_.first,
            {(grids_.first + grid) * height + wrapped, count});
    }
    y += count;
  }
}

// What lies beyond an edge is 0 and never changes, and so are the bits past a row's last cell.
void CircuitTask::Load(const uint32_t* state) {
  const int64_t channel_words = schedule_.packed_words() / cells_.channels;
  std::fill(At(Area::kOld), At(Area::kNew), 0);
  std::fill(At(Area::kChanging), At(Area::kSlots), 0);
  ForEachRun(schedule_.halo, [&](int64_t row, Range source) {
    const int64_t at = row * words_;
    const int64_t count = source.count * words_;
    for (int64_t channel = 0; channel < cells_.channels; ++channel) {
      std::copy_n(state + channel * channel_words + source.first * words_, count,
                  At(Area::kOld, channel) + at);
    }
    uint32_t* changing = At(Area::kChanging) + at;
    std::fill_n(changing, count, ~0U);
    const uint32_t last = ~0U >> (ir::kWordCells - 1 - LastBit(cells_));
    for (int64_t i = words_ - 1; i < count; i += words_) changing[i] = last;
  });
  for (int64_t row = 0; row <= grids_.count * pitch_; ++row) At(Area::kStarts)[row * words_] = ~0U;
}

void CircuitTask::Store(uint32_t* state) const {
  const int64_t channel_words = schedule_.packed_words() / cells_.channels;
  ForEachRun(0, [&](int64_t row, Range target) {
    for (int64_t channel = 0; channel < cells_.channels; ++channel) {
      std::copy_n(At(Area::kOld, channel) + row * words_, target.count * words_,
                  state + channel * channel_words + target.first * words_);
    }
  });
}

bool CircuitTask::Step(uint64_t key, uint64_t number) {
  const bool whole = schedule_.takes_whole_grids();
  if (!whole) ++spoilt_;
  if (cells_.chance != ir::kCertain) {
    ForEachRun(whole ? 0 : schedule_.halo - spoilt_, [&](int64_t row, Range source) {
      for (int64_t i = 0; i < source.count; ++i) {
        DrawRow(At(Area::kChanging) + (row + i) * words_, key,
                number * cells_.count() + (source.first + i) * cells_.width, cells_);
      }
    });
  }
  if (!Compute(spoilt_ * words_, (grids_.count * pitch_ - spoilt_) * words_)) return false;
  std::swap(areas_[static_cast<int>(Area::kOld)], areas_[static_cast<int>(Area::kNew)]);
  if (whole && cells_.periodic != 0) WrapGrids();
  return true;
}

void CircuitTask::WrapGrids() {
  const int64_t row = words_;
  const int64_t across = cells_.height * row;
  for (int64_t channel = 0; channel < cells_.channels; ++channel) {
    uint32_t* above = At(Area::kOld, channel);
    for (int64_t grid = 0; grid < grids_.count; ++grid, above += across + 2 * row) {
      for (int64_t i = 0; i < row; ++i) {
        above[i] = above[across + i];
        above[across + row + i] = above[row + i];
      }
    }
  }
}

// The words from `begin` to `end`, and the rest of their blocks.
bool CircuitTask::Compute(int64_t begin, int64_t end) {
  const auto round_down = [](int64_t at) { return at / kWordBlock * kWordBlock; };
  int64_t shifted = round_down(std::max<int64_t>(begin - words_, 0));
  end = RoundUp(end, kWordBlock);
  for (int64_t at = round_down(begin); at < end; at += schedule_.tile) {
    const int64_t count = std::min(schedule_.tile, end - at);
    // Only a row ahead, so that the tile finds them in the first-level cache.
    const int64_t ahead = std::min(RoundUp(at + count + words_, kWordBlock), schedule_.plane);
    for (const int64_t channel : schedule_.shifted) {
      FindNeighbours(At(Area::kWest, channel) + shifted, At(Area::kEast, channel) + shifted,
                     At(Area::kOld, channel) + shifted, At(Area::kStarts) + shifted,
                     ahead - shifted, cells_);
    }
    shifted = ahead;

    std::array<uint32_t*, kAreas> tile = areas_;
    for (int area = 0; area < static_cast<int>(Area::kSlots); ++area) tile[area] += at;
    const auto find = [&](TableStep::Place place) {
      return tile[static_cast<int>(place.area)] + place.offset;
    };
    for (const auto& [loop, out, in] : schedule_.code) {
      loop(find(out), find(in[0]), find(in[1]), find(in[2]), count);
    }
    work_ += count * std::ssize(schedule_.code);
    if (work_ < kTaskWork) continue;
    work_ = 0;
    if (!crew_.ShouldGoOn()) return false;
  }
  return true;
}

}  // namespace tensord::kernels::cpu

#include "kernels/cpu/circuit/schedule.h"

#include <algorithm>
#include <cmath>

#include "kernels/cpu/program.h"
#include "kernels/lookup_tables.h"

namespace tensord::kernels::cpu {
namespace {

// A tile's slots stay in the first-level cache, and a task's planes in the second.
constexpr int64_t kTileWords = (32 << 10) / sizeof(uint32_t);
constexpr int64_t kTaskWords = (512 << 10) / sizeof(uint32_t);
// A shorter tile would spend its time on calls.
constexpr int64_t kShortestTile = 4 * kWordBlock;
constexpr int64_t kFewestBandRows = 32;
// A band repeats this fraction of its work in its neighbours' rows.
constexpr int64_t kRowsPerHaloRow = 12;

// Chooses its second input where its first is set, and else its third.
constexpr uint8_t kChoice =
    (kTableInputs[0] & kTableInputs[1]) | (~kTableInputs[0] & kTableInputs[2]);

// A slot for each table, which it takes over from one that nothing reads any more.
std::vector<int64_t> AssignSlots(const TableCircuit& circuit) {
  const size_t tables = circuit.tables.size();
  std::vector<size_t> last_reader(circuit.inputs() + tables);
  for (size_t i = 0; i < tables; ++i) {
    for (const int32_t input : circuit.tables[i].inputs) last_reader[input] = i;
  }
  for (const int32_t output : circuit.outputs) last_reader[output] = tables;

  std::vector<int64_t> slots(tables);
  std::vector<int64_t> spare;
  int64_t used = 0;
  for (size_t i = 0; i < tables; ++i) {
    for (const int32_t input : circuit.tables[i].inputs) {
      if (input < circuit.inputs() || last_reader[input] != i) continue;
      spare.push_back(slots[input - circuit.inputs()]);
      last_reader[input] = tables;
    }
    if (spare.empty()) spare.push_back(used++);
    slots[i] = spare.back();
    spare.pop_back();
  }
  return slots;
}

int64_t PlanesBefore(Area area, int64_t channels) {
  const auto position = static_cast<int64_t>(area);
  const int64_t by_channel = std::min(position, static_cast<int64_t>(Area::kChanging));
  return by_channel * channels + position - by_channel;
}

// A step reads up to a row and a block beyond a plane, and uses none of that.
int64_t Margin(const ir::Cells& cells) { return RoundUp(RowWords(cells), kWordBlock) + kWordBlock; }

void DivideRows(CircuitSchedule& schedule, int64_t tables, int threads) {
  const ir::Cells& cells = schedule.cells;
  const int64_t words = RowWords(cells);
  const int64_t word_work = WordWork(cells, tables);
  // How many rows make one step a task's worth of work.
  const double task_rows =
      kTaskWork / (static_cast<double>(words) * static_cast<double>(word_work));
  const double shares = static_cast<double>(cells.batch * cells.height) / task_rows *
                        static_cast<double>(schedule.steps);
  const auto workers = static_cast<int64_t>(std::clamp<double>(shares, 1, threads));

  const int64_t most_rows = std::max(
      kTaskWords / PlanesBefore(Area::kSlots, cells.channels) / words, 2 * kFewestBandRows);
  // A thinner band would meet the others more often than is worth a thread.
  const auto fewest_rows =
      std::max(static_cast<int64_t>(std::sqrt(task_rows * kRowsPerHaloRow) / 4), kRowsPerHaloRow);
  const int64_t sharers =
      std::clamp<int64_t>(cells.height / fewest_rows, 1, CeilDiv(workers, cells.batch));
  schedule.rows = CeilDiv(cells.height, RoundUp(CeilDiv(cells.height, most_rows), sharers));
  schedule.bands = CeilDiv(cells.height, schedule.rows);
  if (schedule.takes_whole_grids()) {
    const int64_t most_grids = std::max<int64_t>(most_rows / (cells.height + 2), 1);
    schedule.grids = CeilDiv(cells.batch, RoundUp(CeilDiv(cells.batch, most_grids), workers));
  } else {
    const int64_t meetings = CeilDiv(schedule.steps, CeilDiv(schedule.rows, kRowsPerHaloRow));
    schedule.halo = CeilDiv(schedule.steps, meetings);
  }
  schedule.workers = std::min(workers, schedule.tasks());
}

void WriteCode(CircuitSchedule& schedule, const TableCircuit& circuit,
               const std::vector<int64_t>& slots) {
  using Place = TableStep::Place;
  std::vector<bool> is_shifted(circuit.outputs.size());
  const auto place = [&](int64_t signal) -> Place {
    if (signal >= circuit.inputs()) {
      return {Area::kSlots, slots[signal - circuit.inputs()] * schedule.tile};
    }
    const int64_t channel = signal / ir::kWindowCells;
    const Area area = std::array{Area::kWest, Area::kOld, Area::kEast}[signal % 3];
    const int64_t below = signal % ir::kWindowCells / 3 - 1;
    if (area != Area::kOld) is_shifted[channel] = true;
    return {area, channel * schedule.plane + below * RowWords(schedule.cells)};
  };
  int64_t signal = circuit.inputs();
  for (const auto& [answers, in] : circuit.tables) {
    schedule.code.push_back(
        {FindTableLoop(answers), place(signal++), {place(in[0]), place(in[1]), place(in[2])}});
  }
  for (int64_t channel = 0; channel < schedule.cells.channels; ++channel) {
    const int64_t own = channel * schedule.plane;
    schedule.code.push_back(
        {FindTableLoop(kChoice),
         {Area::kNew, own},
         {Place{Area::kChanging, 0}, place(circuit.outputs[channel]), Place{Area::kOld, own}}});
  }
  for (int64_t channel = 0; channel < schedule.cells.channels; ++channel) {
    if (is_shifted[channel]) schedule.shifted.push_back(channel);
  }
}

}  // namespace

CircuitSchedule::CircuitSchedule(const ir::CircuitRun& run, int threads)
    : cells(run.cells), first_step(run.first_step), steps(run.steps) {
  const TableCircuit circuit = MapToTables(run.circuit);
  const std::vector<int64_t> slots = AssignSlots(circuit);
  const int64_t slot_count = slots.empty() ? 0 : std::ranges::max(slots) + 1;
  DivideRows(*this, std::ssize(circuit.tables), threads);

  // One word more marks the end of the last row, as the start of another.
  plane = RoundUp(grids * (rows + 2 * halo) * RowWords(cells) + 1, kWordBlock);
  const int64_t longest_tile = std::max(
      kTileWords / (slot_count + PlanesBefore(Area::kSlots, cells.channels)), kShortestTile);
  tile = RoundUp(CeilDiv(plane, CeilDiv(plane, longest_tile)), kWordBlock);
  workspace = OffsetOf(Area::kSlots) + std::max(slot_count * tile, Margin(cells));
  WriteCode(*this, circuit, slots);

  // Bands that meet more than once take turns between the output and a spare copy of it.
  const int64_t spare = steps > steps_between_meetings() ? packed_words() : 0;
  scratch_bytes = (workers * workspace + spare) * int64_t{sizeof(uint32_t)};
  bytes = static_cast<int64_t>(sizeof(*this) + code.capacity() * sizeof(TableStep) +
                               shifted.capacity() * sizeof(int64_t));
}

int64_t CircuitSchedule::OffsetOf(Area area) const {
  return Margin(cells) + PlanesBefore(area, cells.channels) * plane;
}

}  // namespace tensord::kernels::cpu

// Runs candidate programs from a table. No result of theirs leaves the team's registers.
#pragma once

#include "kernels/grid/apply.h"

namespace tensord::kernels::grid {

// What even the least step costs, for MayGoOn.
inline constexpr int kStepCells = 256;

// Runs candidates on one pair, one after the other. Steps that a candidate shares with the start
// of the one before are not run again, so a search in the order of its tree pays for each node
// once.
template <typename Team>
class Trial {
 public:
  PORTABLE Trial(Team& team, const Job& job, int pair, int* registers)
      : team_(team),
        registers_(registers),
        words_(job.words),
        most_steps_(job.sources[2].words / kStepWords),
        input_(job.sources[0].At(pair)),
        wanted_(job.sources[1].At(pair)) {}

  PORTABLE bool Matches(const int* steps) {
    if (wanted_.kind == kFailed) return false;
    int count = 0;
    while (count < most_steps_ && steps[count * kStepWords] != 0) ++count;
    const int comparable = Least(count, kept_);
    for (kept_ = 0; kept_ < comparable; ++kept_) {
      const int first = kept_ * kStepWords;
      if (!AreSame(team_, steps + first, last_ + first, kStepWords)) break;
    }
    last_ = steps;
    if (kept_ == count) return IsWanted(Register(count));
    for (;; ++kept_) {
      const int* own = steps + kept_ * kStepWords;
      const bool is_last = kept_ + 1 == count;
      Result out(RowOf(kept_), RoomOfRow(words_));
      // A last step gives up on a wrong size at once, so its result serves no other candidate.
      if (is_last && wanted_.kind == kGrid) out.Expect(wanted_);
      Apply(team_, static_cast<Op>(own[0]), out, Argument(own + 1), Argument(own + 4),
            Argument(own + 7));
      if (is_last) return IsWanted(out.item());
      out.WriteHeader(team_);
      if (!MayGoOn(team_, kStepCells + out.area())) return false;
    }
  }

 private:
  PORTABLE int* RowOf(int step) const { return registers_ + Wide{step} * words_; }
  PORTABLE Item Register(int number) const {
    if (number == 0) return input_;
    const int* row = RowOf(number - 1);
    return ItemOf(*reinterpret_cast<const Header*>(row), row);
  }

  PORTABLE Item Argument(const int* words) const {
    if (words[0] == kInt || words[0] == kVec) {
      return NumberItem(static_cast<Kind>(words[0]), words[1], words[2]);
    }
    const bool exists = words[0] == kEarlierStep && words[1] >= 0 && words[1] <= kept_;
    return exists ? Register(words[1]) : Item();
  }

  PORTABLE bool IsWanted(const Item& result) const {
    return result.kind == wanted_.kind && AreEqual(team_, result, wanted_);
  }

  Team& team_;
  int* const registers_;
  const int words_;
  const int most_steps_;
  const Item input_;
  const Item wanted_;
  // The registers hold the results of so many first steps of this candidate.
  const int* last_ = nullptr;
  int kept_ = 0;
};

// A task has a run of neighbouring candidates.
template <typename Team>
PORTABLE void Score(Team& team, const Job& job, int task, int* registers) {
  const Source& table = job.sources[2];
  const int pairs = job.sources[1].rows;
  const auto first = static_cast<int>(Wide{table.rows} * task / job.tasks);
  const auto end = static_cast<int>(Wide{table.rows} * (task + 1) / job.tasks);
  for (int pair = 0; pair < pairs; ++pair) {
    Trial<Team> trial(team, job, pair, registers);
    for (int candidate = first; candidate < end; ++candidate) {
      auto* verdict = reinterpret_cast<unsigned char*>(job.output) + Wide{candidate} * pairs + pair;
      const bool is_out = job.op == Op::kScoreUntilMiss && pair > 0 && verdict[-1] == 0;
      if (!MayGoOn(team, kStepCells)) return;
      const bool matches = !is_out && trial.Matches(table.RowAt(candidate));
      team.ForEach(1, [=](int) { *verdict = matches ? 1 : 0; });
    }
  }
}

}  // namespace tensord::kernels::grid

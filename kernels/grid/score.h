// Runs candidate programs from a table. No result of theirs leaves the team's registers.
#pragma once

#include "kernels/grid/apply.h"

namespace tensord::kernels::grid {

// What even the least step costs, for MayGoOn.
inline constexpr int kStepCells = 256;

inline constexpr int kRowsAhead = 24;

// Overloadable. These words will soon be read, if they exist.
template <typename Team>
PORTABLE void Foresee(Team& /*team*/, const int* /*words*/, int /*count*/) {}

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
    const Item result = Run(steps);
    return result.kind == wanted_.kind && AreEqual(team_, result, wanted_);
  }

 private:
  // A failed item, as soon as the result is known to have the wrong size.
  PORTABLE Item Run(const int* steps) {
    const int comparable = kept_;
    for (kept_ = 0; kept_ < comparable; ++kept_) {
      const int first = kept_ * kStepWords;
      if (!AreSame(team_, steps + first, last_ + first, kStepWords)) break;
    }
    last_ = steps;
    int count = kept_;
    while (count < most_steps_ && steps[count * kStepWords] != 0) ++count;
    Foresee(team_, steps + kRowsAhead * most_steps_ * kStepWords, (count + 1) * kStepWords);
    if (kept_ == count) return Register(count);
    const int model = ModelOf(steps + (count - 1) * kStepWords);
    for (;; ++kept_) {
      if (model <= kept_ && !HasWantedSize(model)) return {};
      const int* own = steps + kept_ * kStepWords;
      const bool is_last = kept_ + 1 == count;
      Result out(RowOf(kept_), RoomOfRow(words_));
      // A last step gives up on a wrong size at once, so its result serves no other candidate.
      if (is_last && wanted_.kind == kGrid) out.Expect(wanted_);
      Apply(team_, static_cast<Op>(own[0]), out, Argument(own + 1), Argument(own + 4),
            Argument(own + 7));
      if (is_last) return out.item();
      out.WriteHeader(team_);
      if (!MayGoOn(team_, kStepCells + out.area())) return {};
    }
  }

  PORTABLE int* RowOf(int step) const { return registers_ + Wide{step} * words_; }
  PORTABLE Item Register(int number) const {
    return number == 0 ? input_ : TrustedItem(RowOf(number - 1));
  }

  PORTABLE Item Argument(const int* words) const {
    if (words[0] == kInt || words[0] == kVec) {
      return NumberItem(static_cast<Kind>(words[0]), words[1], words[2]);
    }
    const bool exists = words[0] == kEarlierStep && words[1] >= 0 && words[1] <= kept_;
    return exists ? Register(words[1]) : Item();
  }

  // The register whose size a step's result has, if any. Most candidates fail on that alone.
  PORTABLE static int ModelOf(const int* step) {
    const bool recolors =
        step[0] >= static_cast<int>(Op::kReplace) && step[0] <= static_cast<int>(Op::kMove);
    return recolors && step[1] == kEarlierStep && step[2] >= 0 ? step[2] : kMostSteps;
  }

  PORTABLE bool HasWantedSize(int number) const {
    const auto has = [&](const Box& x) {
      return x.height == wanted_.height && x.width == wanted_.width;
    };
    return number == 0 ? has(input_) : has(TrustedItem(RowOf(number - 1)));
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
  const bool until_miss = job.op == Op::kScoreUntilMiss;
  auto* const verdicts = reinterpret_cast<Color*>(job.output);
  bool any_left = true;
  for (int pair = 0; pair < pairs; ++pair) {
    const auto verdict = [=](int candidate) { return verdicts + Wide{candidate} * pairs + pair; };
    team.ForEach(end - first, [=](int i) { *verdict(first + i) = 0; });
    if (!any_left) continue;
    any_left = !until_miss;
    Trial<Team> trial(team, job, pair, registers);
    for (int candidate = first; candidate < end; ++candidate) {
      if (until_miss && pair > 0 && verdict(candidate)[-1] == 0) continue;
      if (!MayGoOn(team, kStepCells)) return;
      if (!trial.Matches(table.RowAt(candidate))) continue;
      team.ForEach(1, [=](int) { *verdict(candidate) = 1; });
      any_left = true;
    }
  }
}

}  // namespace tensord::kernels::grid

// One task of a job: an item, the members of a set, or some candidates.
#pragma once

#include "kernels/grid/score.h"

namespace tensord::kernels::grid {

// Writes row `position` of the job's output, with what `make(result)` leaves.
template <typename Team, typename Make>
PORTABLE void WriteRow(Team& team, const Job& job, int position, Make make) {
  Result out(job.output + Wide{position} * job.words, RoomOfRow(job.words));
  make(out);
  out.Finish(team, job.words);
}

template <typename Team>
PORTABLE void Explode(Team& team, const Job& job, int task) {
  const Item s = job.sources[0].At(task);
  const int first = *job.sources[1].RowAt(task) - s.count;
  if (job.op == Op::kOwners) {
    return team.ForEach(s.count, [=, headers = reinterpret_cast<Header*>(job.output)](int member) {
      headers[first + member] = {kInt, 0, 0, 0, task, task};
    });
  }
  const unsigned* const boxes = SurveyBoxes(team, s);
  for (int member = 0; member < s.count; ++member) {
    const Box box = BoxAt(boxes, member);
    WriteRow(team, job, first + member, [&](Result& out) {
      if (!out.Begin(kObj, box.height, box.width, s.top + box.top, s.left + box.left)) return;
      team.ForEachCell(box.height, box.width, [=, to = out.cells()](int y, int x) {
        const int cell = (box.top + y) * s.width + box.left + x;
        to[y * box.width + x] = s.MemberAt(cell) == member ? s.cells[cell] : kAbsent;
      });
    });
  }
}

template <typename Team>
PORTABLE void LargestMember(Team& team, Result& out, const Item& s) {
  const unsigned* const boxes = SurveyBoxes(team, s);
  out.SetInt(team.Max(s.count, [=](int i) -> unsigned { return BoxAt(boxes, i).area(); }));
}

template <typename Team>
PORTABLE void Collect(Team& team, Result& out, const Job& job, int task) {
  const Item s = job.sources[0].At(task);
  const int end = *job.sources[1].RowAt(task);
  const Source& patches = job.sources[2];
  if (s.kind == kFailed || end < s.count || (end > patches.rows && patches.rows != 1)) return;
  Unite(team, out, KindOfRow(patches.words), s.count,
        [&](int member) { return patches.At(end - s.count + member); });
}

PORTABLE Item Taken(const Job& job, int task) {
  const Item position = job.sources[1].At(task);
  const int count = job.sources[0].rows;
  if (position.kind != kInt || position.value() < -count || position.value() >= count) return {};
  return job.sources[0].At(position.value() + (position.value() < 0 ? count : 0));
}

PORTABLE Item Joined(const Job& job, int task) {
  const Source* source = job.sources;
  for (; task >= source->rows; ++source) task -= source->rows;
  return source->At(task);
}

// `registers` has RegisterWords, and is the team's own.
template <typename Team>
PORTABLE void RunTask(Team& team, const Job& job, int task, int* registers) {
  if (job.Scores()) return Score(team, job, task, registers);
  if (job.op == Op::kMembers || job.op == Op::kOwners) return Explode(team, job, task);
  const auto argument = [&](int position) { return job.sources[position].At(task); };
  WriteRow(team, job, task, [&](Result& out) {
    if (job.op == Op::kLargestMember) return LargestMember(team, out, argument(0));
    if (job.op == Op::kCollect) return Collect(team, out, job, task);
    if (job.op == Op::kTake || job.op == Op::kJoin) {
      return CopyItem(team, out, job.op == Op::kTake ? Taken(job, task) : Joined(job, task));
    }
    Apply(team, job.op, out, argument(0), argument(1), argument(2));
  });
}

}  // namespace tensord::kernels::grid

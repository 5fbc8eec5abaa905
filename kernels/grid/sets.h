// The ops on sets of objects. Each works out what it needs of the members in one pass over the
// cells, so a set stores nothing but labels.
#pragma once

#include "kernels/grid/team.h"

namespace tensord::kernels::grid {

enum class Key : unsigned char {
  kSize,
  kHeight,
  kWidth,
  kNumColors,
  kUppermost,
  kLowermost,
  kLeftmost,
  kRightmost,
  kPosition,
  // That of the first cell. Clients cannot name it.
  kColor,
};

using KeyChoice = Choice<Key, static_cast<int>(Key::kColor)>;

// Neighbours in a row of a set's box, with one colour and one label.
struct Run {
  int cell;
  int y;
  int x;
  int length;
};

// Overloadable. Calls `visit(run)` on runs of any length, which hold each of the set's cells once.
template <typename Team, typename Visit>
PORTABLE void ForEachRun(Team& team, const Item& s, Visit visit) {
  team.ForEachCell(s.height, s.width, [=](int y, int x) {
    const int cell = y * s.width + x;
    if (s.Has(cell)) visit(Run{cell, y, x, 1});
  });
}

// Gives `each` words for every member, which start at 0, after `visit(its words, run)` on each of
// its runs. So many `further` zeros follow them.
template <typename Team, typename Visit>
PORTABLE unsigned* Survey(Team& team, const Item& s, int each, Visit visit, int further = 0) {
  unsigned* const words = team.Scratch(each * s.count + further);
  team.ForEach(each * s.count + further, [=](int i) { words[i] = 0; });
  ForEachRun(team, s, [=](Run run) { visit(words + each * s.MemberAt(run.cell), run); });
  return words;
}

// Each member's box within the set's, for BoxAt.
template <typename Team>
PORTABLE const unsigned* SurveyBoxes(Team& team, const Item& s) {
  return Survey(team, s, 4, [&team](unsigned* own, Run run) {
    team.Raise(own[0], kMaxSide - run.y);
    team.Raise(own[1], kMaxSide - run.x);
    team.Raise(own[2], run.y + 1);
    team.Raise(own[3], run.x + run.length);
  });
}

PORTABLE Box BoxAt(const unsigned* boxes, int member) {
  const auto* own = reinterpret_cast<const int*>(boxes) + 4 * member;
  if (own[2] == 0) return {};
  const int top = kMaxSide - own[0];
  const int left = kMaxSide - own[1];
  return {top, left, own[2] - top, own[3] - left};
}

// A word for each member. Positions count from the set's top left.
template <typename Team>
PORTABLE_CALL unsigned* Keys(Team& team, const Item& s, Key key) {
  const auto rewrite = [&](unsigned* words, auto body) {
    team.ForEach(s.count, [=](int member) { words[member] = body(words[member], member); });
    return words;
  };
  if (key == Key::kPosition) {
    unsigned* const numbers = team.Scratch(s.count);
    team.ForEach(s.count, [=](int member) { numbers[member] = member; });
    return numbers;
  }
  if (key == Key::kSize) {
    return Survey(team, s, 1, [&team](unsigned* own, Run run) { team.Add(*own, run.length); });
  }
  if (key == Key::kNumColors) {
    unsigned* const colors = Survey(
        team, s, 1, [&](unsigned* own, Run run) { team.Or(*own, 1U << (s.cells[run.cell] & 15)); });
    return rewrite(colors, [](unsigned bits, int) {
      unsigned count = 0;
      for (; bits != 0; bits &= bits - 1) ++count;
      return count;
    });
  }
  if (key == Key::kColor) {
    unsigned* const firsts = Survey(team, s, 1, [&](unsigned* own, Run run) {
      team.Raise(*own, (kMaxArea - run.cell) << 4 | (s.cells[run.cell] & 15));
    });
    return rewrite(firsts, [](unsigned first, int) { return first & 15; });
  }
  const bool vertical = key == Key::kHeight || key == Key::kUppermost || key == Key::kLowermost;
  unsigned* const ends = Survey(
      team, s, 2,
      [&team, vertical](unsigned* own, Run run) {
        team.Raise(own[0], kMaxSide - (vertical ? run.y : run.x));
        team.Raise(own[1], vertical ? run.y : run.x + run.length - 1);
      },
      s.count);
  return rewrite(ends + 2 * s.count, [=](unsigned, int member) {
    const unsigned least = kMaxSide - ends[2 * member];
    const unsigned greatest = Greatest(ends[2 * member + 1], least);
    if (key <= Key::kWidth) return greatest - least + 1;
    return key == Key::kUppermost || key == Key::kLeftmost ? least : greatest;
  });
}

// Overloadable. Writes the members whose flags are 1 as a set, and counts them. It spoils the
// flags.
template <typename Team>
PORTABLE int CopyFlagged(Team& team, const Item& s, unsigned* flags, Color* cells, Label* labels) {
  team.Accumulate(flags, s.count);
  team.ForEach(s.area(), [=](int i) {
    const int member = s.MemberAt(i);
    const bool stays = s.Has(i) && Stays(flags, member);
    cells[i] = stays ? s.cells[i] : kAbsent;
    labels[i] = static_cast<Label>(stays ? flags[member] - 1 : 0);
  });
  return static_cast<int>(flags[s.count - 1]);
}

template <typename Team>
PORTABLE_CALL void KeepMembers(Team& team, Result& out, const Item& s, unsigned* flags) {
  if (out.Begin(kObjs, s)) out.SetCount(CopyFlagged(team, s, flags, out.cells(), out.labels()));
}

template <typename Team, Key kKey, typename Wanted>
PORTABLE void Filter(Team& team, Result& out, Objs s, Wanted wanted) {
  unsigned* const keys = Keys(team, s, kKey);
  team.ForEach(s.count,
               [=](int i) { keys[i] = static_cast<int>(keys[i]) == wanted.value() ? 1 : 0; });
  KeepMembers(team, out, s, keys);
}

template <typename Team>
PORTABLE void Merge(Team& team, Result& out, Objs s) {
  TightenPlane(team, out, kObj, s, s.cells);
}

template <typename Team>
PORTABLE_CALL void Extract(Team& team, Result& out, const Item& s, int member) {
  Tighten(team, out, kObj, s,
          [cells = s.cells, labels = s.labels(), own = static_cast<Label>(member)](int i) {
            const Color color = cells[i];
            return labels[i] == own ? color : kAbsent;
          });
}

template <typename Team, bool kGreatest>
PORTABLE void ExtremeMember(Team& team, Result& out, Objs s, KeyChoice key) {
  if (s.count == 0) return;
  const unsigned* const keys = Keys(team, s, key.chosen());
  const auto merit = [=](int member) { return kGreatest ? keys[member] : ~keys[member]; };
  const unsigned best = team.Max(s.count, merit);
  Extract(team, out, s, team.Find(s.count, [=](int member) { return merit(member) == best; }));
}

// Bisects on the key and the member's number together, which no two share.
template <typename Team>
PORTABLE void Nth(Team& team, Result& out, Objs s, KeyChoice key, Int n) {
  if (n.value() < -s.count || n.value() >= s.count) return;
  const unsigned before = n.value() < 0 ? n.value() + s.count : n.value();
  if (key.chosen() == Key::kPosition) return Extract(team, out, s, static_cast<int>(before));
  const unsigned* const keys = Keys(team, s, key.chosen());
  Wide low = 0;
  Wide high = (team.Max(s.count, [=](int member) { return keys[member]; }) + Wide{1}) * s.count;
  while (high - low > 1) {
    const Wide middle = (low + high) / 2;
    const unsigned below = team.Sum(s.count, [=](int member) {
      return Wide{keys[member]} * s.count + member < middle ? 1U : 0U;
    });
    (below <= before ? low : high) = middle;
  }
  Extract(team, out, s, static_cast<int>(low % s.count));
}

// The members of x that y has too, or with kShared false the others. One is in y if all its cells
// have their twins in one member there, and that has as many.
template <bool kShared, typename Team>
PORTABLE void CompareSets(Team& team, Result& out, const Item& x, const Item& y) {
  const auto twin_of = [&](int row, int column, int cell) -> unsigned {
    const int twin = y.CellAt(x.top + row, x.left + column);
    return twin >= 0 && y.cells[twin] == x.cells[cell] ? y.MemberAt(twin) : kMaxArea;
  };
  unsigned* const words = Survey(
      team, x, 3,
      [&](unsigned* own, Run run) {
        unsigned least = kMaxArea;
        unsigned greatest = 0;
        for (int i = 0; i < run.length; ++i) {
          const unsigned twin = twin_of(run.y, run.x + i, run.cell);
          least = Least(least, twin);
          greatest = Greatest(greatest, twin);
        }
        team.Raise(own[0], greatest);
        team.Raise(own[1], kMaxArea - least);
        team.Add(own[2], run.length);
      },
      x.count + y.count);
  unsigned* const flags = words + 3 * x.count;
  unsigned* const sizes = flags + x.count;
  ForEachRun(team, y, [&](Run run) { team.Add(sizes[y.MemberAt(run.cell)], run.length); });
  team.ForEach(x.count, [&](int member) {
    const unsigned* own = words + 3 * member;
    const bool shared = own[0] + own[1] == kMaxArea && static_cast<int>(own[0]) < y.count &&
                        sizes[own[0]] == own[2];
    flags[member] = shared == kShared ? 1 : 0;
  });
  KeepMembers(team, out, x, flags);
}

}  // namespace tensord::kernels::grid

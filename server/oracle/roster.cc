#include "server/oracle/roster.h"

#include <iterator>

namespace tensord::oracle {
namespace {

template <typename Iterator>
std::optional<Handle> Nth(Iterator first, const Iterator& end, int n) {
  for (; first != end; ++first) {
    if (--n == 0) return *first;
  }
  return std::nullopt;
}

template <typename Iterator>
int PlaceOf(Iterator first, const Iterator& end, Handle handle) {
  for (int place = 1; first != end && place <= Roster::kMaxStep; ++first, ++place) {
    if (*first == handle) return place;
  }
  return 0;
}

}  // namespace

std::optional<Handle> Roster::Walk(Handle from, int step) const {
  if (step == 0) return std::nullopt;
  if (step > 0) return Nth(live_.upper_bound(from), live_.end(), step);
  return Nth(std::make_reverse_iterator(live_.lower_bound(from)), live_.rend(), -step);
}

int Roster::StepBetween(Handle from, Handle to) const {
  if (to > from) return PlaceOf(live_.upper_bound(from), live_.end(), to);
  return -PlaceOf(std::make_reverse_iterator(live_.lower_bound(from)), live_.rend(), to);
}

}  // namespace tensord::oracle

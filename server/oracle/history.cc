#include "server/oracle/history.h"

#include <utility>

namespace tensord::oracle {

void History::Remove(Handle handle) {
  roster_.Remove(handle);
  successors_.erase(handle);
}

void History::Append(Handle handle) {
  Access access = {handle};
  if (appended_ > 0) {
    const Handle last = Ago(0).handle;
    access.step = roster_.StepBetween(last, handle);
    access.repeats = roster_.contains(last) && Learn(last, handle);
  }
  ring_[appended_++ % kLength] = access;
}

bool History::Learn(Handle from, Handle to) {
  Link& link = successors_[from];
  if (link.next == to) return link.proven = true;
  // One stray access does not undo a link, but a new pattern does so in its first round.
  if (!std::exchange(link.proven, false) || !is_repeating()) link.next = to;
  return false;
}

std::optional<Handle> History::SuccessorOf(Handle handle) const {
  const auto found = successors_.find(handle);
  return found != successors_.end() ? std::optional(found->second.next) : std::nullopt;
}

bool History::is_repeating() const {
  // A stray access spoils two: its own, and the way back.
  constexpr int kLately = 4;
  for (int age = 0; age < std::min(size(), kLately); ++age) {
    if (Ago(age).repeats) return true;
  }
  return false;
}

}  // namespace tensord::oracle

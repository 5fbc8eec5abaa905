#include "kernels/fair_queue.h"

#include <algorithm>
#include <limits>

namespace tensord::kernels {
namespace {

constexpr double kNever = std::numeric_limits<double>::infinity();

}  // namespace

void FairQueue::AdvanceTo(Clock::time_point now) {
  const std::chrono::duration<double> passed = now - std::exchange(now_, now);
  ChargeChildren(root_, passed.count());
}

// The time of the first child that waits; if none does, of the one furthest ahead.
double FairQueue::PaceIn(const Share& parent) {
  double first_waiting = kNever;
  double furthest = 0;
  for (const Share* child : parent.busy_children_) {
    if (child->jobs_.waiting > 0) first_waiting = std::min(first_waiting, child->time_);
    furthest = std::max(furthest, child->time_);
  }
  return std::min(first_waiting, furthest);
}

double FairQueue::SlackOf(const Share& share) const {
  return kSlack.count() * seats_ / share.weight_;
}

// A share with work for only one seat may use less than its part for hours. It keeps pace with the
// others meanwhile, or it could shut them out for as long. What it was owed before, it keeps.
void FairQueue::ChargeChildren(Share& parent, double seconds) {
  if (parent.jobs_.running == 0) return;
  const auto charge = [&](const Share& share) {
    return seconds * share.jobs_.running / share.weight_;
  };
  const double pace_before = PaceIn(parent);
  for (Share* child : parent.busy_children_) {
    child->time_ += charge(*child);
    ChargeChildren(*child, seconds);
  }
  const double pace = PaceIn(parent);
  for (Share* child : parent.busy_children_) {
    if (child->jobs_.waiting > 0) continue;
    const double owed_before = pace_before - (child->time_ - charge(*child));
    child->time_ = std::max(child->time_, pace - std::max(owed_before, SlackOf(*child)));
  }
}

void FairQueue::Add(Job job) {
  Share& share = *job.share;
  share.fresh_.push_back(std::move(job));
  Count(share, {.waiting = 1});
}

int FairQueue::Withdraw(Share& share, const void* group) {
  const auto count = static_cast<int>(
      std::erase_if(share.fresh_, [&](const Job& job) { return job.group == group; }));
  Count(share, {.waiting = -count});
  return count;
}

std::optional<FairQueue::Choice> FairQueue::Choose(bool only_paused) const {
  if (waiting() == 0 || free_seats() < 0) return std::nullopt;
  const auto first_of = [](const Share& parent, auto is_eligible) {
    Share* first = nullptr;
    for (Share* child : parent.busy_children_) {
      if (is_eligible(*child) && (first == nullptr || child->time_ < first->time_)) first = child;
    }
    return first;
  };
  const auto is_full = [&](const Share& top) {
    return only_paused || top.jobs_.begun >= most_begun();
  };

  double furthest_seated = -kNever;
  for (const Share* top : root_.busy_children_) {
    if (top->jobs_.running > 0) furthest_seated = std::max(furthest_seated, top->time_);
  }
  Share* share = first_of(root_, [&](const Share& top) {
    const bool has_seat =
        free_seats() > 0 || (top.jobs_.running == 0 && top.time_ <= furthest_seated);
    return has_seat && (is_full(top) ? top.jobs_.paused : top.jobs_.waiting) > 0;
  });
  if (share == nullptr) return std::nullopt;

  const bool full = is_full(*share);
  while (!share->busy_children_.empty()) {
    share = first_of(*share, [&](const Share& child) {
      return (full ? child.jobs_.paused : child.jobs_.waiting) > 0;
    });
  }
  return Choice{share, !share->paused_.empty()};
}

Job FairQueue::Start(Choice choice) {
  const auto [share, is_paused] = choice;
  std::list<Job>& line = is_paused ? share->paused_ : share->fresh_;
  Job job = std::move(line.front());
  line.pop_front();
  Count(*share,
        {.running = 1, .waiting = -1, .paused = is_paused ? -1 : 0, .begun = is_paused ? 0 : 1});
  return job;
}

void FairQueue::Finish(Share& share) { Count(share, {.running = -1, .begun = -1}); }

// In this order, so that the share is never idle.
void FairQueue::Pause(Job rest) {
  Share& share = *rest.share;
  Resume(std::move(rest));
  Suspend(share);
}

void FairQueue::Suspend(Share& share) { Count(share, {.running = -1}); }

void FairQueue::Resume(Job rest) {
  Share& share = *rest.share;
  share.paused_.push_back(std::move(rest));
  Count(share, {.waiting = 1, .paused = 1});
}

void FairQueue::Count(Share& leaf, Share::Counts change) {
  for (Share* share = &leaf;;) {
    const bool was_busy = share->is_busy();
    share->jobs_.running += change.running;
    share->jobs_.waiting += change.waiting;
    share->jobs_.paused += change.paused;
    share->jobs_.begun += change.begun;
    if (share == &root_) return;

    Share& parent = share->parent_ != nullptr ? *share->parent_ : root_;
    if (share->is_busy() && !was_busy) Arrive(*share, parent);
    if (was_busy && !share->is_busy()) {
      std::erase(parent.busy_children_, share);
      parent.last_departure_ = std::max(parent.last_departure_, share->time_);
    }
    share = &parent;
  }
}

// It starts level with the first of the busy ones, so idleness earns nothing. A new share starts
// where others ended, or a stream of short-lived ones would stop the time for a long-lived one.
void FairQueue::Arrive(Share& share, Share& parent) {
  double start = parent.last_departure_;
  if (!parent.busy_children_.empty()) {
    const double first = std::ranges::min(parent.busy_children_, {}, &Share::time_)->time_;
    start = share.is_new_ ? std::clamp(start, first, first + SlackOf(share)) : first;
  }
  share.time_ = std::max(share.time_, start);
  share.is_new_ = false;
  parent.busy_children_.push_back(&share);
}

}  // namespace tensord::kernels

// Whose work gets the next seat. This is arithmetic alone: it has no thread and reads no clock.
#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

namespace tensord::kernels {

class Share;

// A claim to a seat.
struct Job {
  std::shared_ptr<Share> share;
  std::function<void()> run;
  // Names jobs that may be withdrawn together.
  const void* group = nullptr;
};

// A party that wants seats. Busy shares get their parent's time in proportion to their weights. One
// has either jobs or children, and belongs to one queue.
class Share {
 public:
  explicit Share(std::shared_ptr<Share> parent = nullptr) : parent_(std::move(parent)) {}

  // At least 1. Any thread may call it.
  void SetWeight(int weight) { weight_ = weight; }

 private:
  friend class FairQueue;

  // Its children's jobs included.
  struct Counts {
    int running = 0;
    int waiting = 0;
    // Those of the waiting that have begun.
    int paused = 0;
    int begun = 0;
  };

  bool is_busy() const { return jobs_.running + jobs_.waiting > 0; }

  const std::shared_ptr<Share> parent_;
  std::atomic<int> weight_ = 1;
  // Virtual time: the seconds for which it has had a seat, over its weight.
  double time_ = 0;
  bool is_new_ = true;
  Counts jobs_;
  std::list<Job> paused_;
  std::list<Job> fresh_;
  std::vector<Share*> busy_children_;
  // The latest time of a child as it fell idle.
  double last_departure_ = 0;
};

// Gives each seat to the share with the least virtual time, at each level of the tree of shares.
// Not thread-safe.
//
// There is one spare seat, for a top share that has none and is behind one that has. So newcomers
// start at once, even beside work that cannot pause.
class FairQueue {
 public:
  using Clock = std::chrono::steady_clock;

  // A share that has all the seats it wants is owed at most this much more for each seat.
  static constexpr std::chrono::duration<double> kSlack = std::chrono::milliseconds(25);

  struct Choice {
    Share* share;
    bool is_paused;
  };

  explicit FairQueue(int seats) : seats_(seats) {}

  // Charges the running jobs up to then. Call it before any change.
  void AdvanceTo(Clock::time_point now);

  void Add(Job job);
  // Of the jobs that have not begun. Says how many there were.
  int Withdraw(Share& share, const void* group);

  // The job that should get a seat now, if any should. A share's paused jobs go first.
  std::optional<Choice> Choose(bool only_paused = false) const;
  Job Start(Choice choice);
  // A running job gives up its seat: for good, until its next turn, or until it is resumed.
  void Finish(Share& share);
  void Pause(Job rest);
  void Suspend(Share& share);
  void Resume(Job rest);

  int running() const { return root_.jobs_.running; }
  int waiting() const { return root_.jobs_.waiting; }
  int unfinished() const { return root_.jobs_.begun + waiting() - root_.jobs_.paused; }
  // Negative while the spare one is taken.
  int free_seats() const { return seats_ - running(); }
  // A job that has begun holds a thread, so a top share with so many begins no more.
  int most_begun() const { return 4 * seats_ + 32; }

 private:
  static double PaceIn(const Share& parent);
  double SlackOf(const Share& share) const;
  void ChargeChildren(Share& parent, double seconds);
  void Count(Share& leaf, Share::Counts change);
  void Arrive(Share& share, Share& parent);

  const int seats_;
  Share root_;
  Clock::time_point now_;
};

}  // namespace tensord::kernels

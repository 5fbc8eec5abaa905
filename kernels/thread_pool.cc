#include "kernels/thread_pool.h"

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <ctime>
#include <list>
#include <mutex>
#include <optional>
#include <system_error>
#include <thread>
#include <utility>

#include "kernels/fair_queue.h"

namespace tensord::kernels {
namespace {

using std::chrono::nanoseconds;
using Clock = FairQueue::Clock;
using Lock = std::unique_lock<std::mutex>;

// How long a thread keeps its seat before it offers it to others. Changing threads costs a wake-up
// and the caches.
constexpr std::chrono::milliseconds kTurn(2);

// Cheap enough to read for every tile. It moves in steps of a few milliseconds.
nanoseconds RoughTime() {
  timespec time{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
  return std::chrono::seconds(time.tv_sec) + nanoseconds(time.tv_nsec);
}

// Waking a thread takes as long as a short kernel, so one that expects to go on soon stays awake
// for a while. It gives way to any other that wants its core.
bool SpinUntil(absl::FunctionRef<bool()> ready) {
  constexpr std::chrono::microseconds kPatience(300);
  const auto deadline = Clock::now() + kPatience;
  for (; !ready(); std::this_thread::yield()) {
    if (Clock::now() >= deadline) return false;
  }
  return true;
}

// What a thread has while it runs a job.
struct Seat {
  const void* pool;
  std::shared_ptr<Share> share;
  nanoseconds turn_end = RoughTime() + kTurn;
};

thread_local Seat* current_seat = nullptr;
thread_local nanoseconds time_yielded{};

// A thread that sleeps in the middle of its work. The pool's mutex guards it.
class Sleeper {
 public:
  void Sleep(Lock& lock) {
    wake_.wait(lock, [&] { return woken_; });
  }
  void Wake() {
    woken_ = true;
    wake_.notify_one();
  }

 private:
  std::condition_variable wake_;
  bool woken_ = false;
};

}  // namespace

// A thread runs a job, sleeps in the middle of one, seeks one, or rests. There is one for each
// seat, and more are started while jobs that have begun hold threads without seats.
class ThreadPool::State {
 public:
  explicit State(int seats) : seats_(seats), queue_(seats) {
    const std::lock_guard lock(mutex_);
    for (int i = 0; i < seats; ++i) StartThread();
  }

  // Afterwards it has no thread.
  void Stop() {
    Lock lock(mutex_);
    drained_.wait(lock, [&] { return queue_.unfinished() == 0; });
    stopping_ = true;
    threads_.splice(threads_.end(), ended_);
    lock.unlock();
    summons_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  bool is_pressed() const { return load_.load(std::memory_order_relaxed) == Load::kPressed; }

  void Post(std::function<void()> task, std::shared_ptr<Share> share) {
    if (share == nullptr) share = own_share_;
    Lock lock = Enter();
    queue_.Add({std::move(share), std::move(task)});
    Leave(lock);
  }

  // An outsider's loop takes only free seats and never pauses, since its thread has other duties.
  void ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body) {
    Loop loop = {count, body, OwnSeat()};
    auto helpers = static_cast<int>(std::min<int64_t>(count, seats_) - 1);
    if (helpers > 0) {
      Lock lock = Enter();
      if (loop.owner == nullptr) helpers = std::min(helpers, queue_.free_seats());
      for (int i = 0; i < helpers; ++i) AskForHelp(loop);
      Leave(lock);
    }
    for (int64_t index = 0; Yield(), (index = loop.next++) < count;) body(index);
    if (helpers > 0) AwaitHelpers(loop);
  }

  void Yield() {
    if (!TurnIsOver()) return;
    const Clock::time_point start = Clock::now();
    Sleeper sleeper;
    Lock lock = Enter();
    queue_.Pause({current_seat->share, [&] { sleeper.Wake(); }});
    SleepUnseated(sleeper, lock);
    time_yielded += Clock::now() - start;
  }

  void Review() {
    Lock lock = Enter();
    const int surplus = std::min(resting_, static_cast<int>(threads_.size()) - dismissed_ - seats_);
    resting_ -= surplus;
    dismissed_ += surplus;
    std::list<std::thread> ended = std::exchange(ended_, {});
    Leave(lock);
    if (surplus > 0) summons_.notify_all();
    for (std::thread& thread : ended) thread.join();
  }

 private:
  enum class Load : uint8_t { kIdle, kBusy, kPressed };

  struct Loop {
    const int64_t count;
    const absl::FunctionRef<void(int64_t)> body;
    // Null for an outsider.
    const Seat* const owner;
    std::atomic<int64_t> next = 0;
    // Those that wait for a seat included. It changes under the mutex.
    std::atomic<int> helpers = 0;
    Sleeper* sleeping_owner = nullptr;
  };

  Seat* OwnSeat() const {
    return current_seat != nullptr && current_seat->pool == this ? current_seat : nullptr;
  }

  bool TurnIsOver() const {
    return is_pressed() && OwnSeat() != nullptr && RoughTime() >= current_seat->turn_end;
  }

  const std::shared_ptr<Share>& ShareOf(const Loop& loop) const {
    return loop.owner != nullptr ? loop.owner->share : own_share_;
  }

  void AskForHelp(Loop& loop) {
    ++loop.helpers;
    queue_.Add({ShareOf(loop), [this, &loop] { Help(loop); }, &loop});
  }

  // At the end of its turn a helper goes to the back of its share's line, where it holds no thread.
  void Help(Loop& loop) {
    if (loop.owner == nullptr) current_seat = nullptr;
    for (int64_t index = 0; !TurnIsOver() && (index = loop.next++) < loop.count;) loop.body(index);

    const Lock lock = Enter();
    if (loop.next < loop.count) AskForHelp(loop);
    Sleeper* const owner = loop.sleeping_owner;
    // An owner that is awake may end the loop as soon as this is 0.
    if (--loop.helpers > 0 || owner == nullptr) return;
    if (loop.owner == nullptr) return owner->Wake();
    queue_.Resume({loop.owner->share, [owner] { owner->Wake(); }});
  }

  // A helper may have paused inside a call, so a long wait must leave it the seat.
  void AwaitHelpers(Loop& loop) {
    Lock lock = Enter();
    loop.helpers -= queue_.Withdraw(*ShareOf(loop), &loop);
    Leave(lock);
    if (SpinUntil([&] { return loop.helpers == 0; })) return;

    lock = Enter();
    if (loop.helpers == 0) return;
    Sleeper sleeper;
    loop.sleeping_owner = &sleeper;
    if (loop.owner == nullptr) return sleeper.Sleep(lock);
    queue_.Suspend(*loop.owner->share);
    SleepUnseated(sleeper, lock);
  }

  void SleepUnseated(Sleeper& sleeper, Lock& lock) {
    Leave(lock);
    lock.lock();
    sleeper.Sleep(lock);
    current_seat->turn_end = RoughTime() + kTurn;
  }

  Lock Enter() {
    Lock lock(mutex_);
    queue_.AdvanceTo(Clock::now());
    return lock;
  }

  // Sees to it that the jobs which should have seats get them.
  void Leave(Lock& lock) {
    int summoned = 0;
    if (ResumePaused()) {
      const int wanted = std::clamp(queue_.free_seats(), 1, queue_.waiting());
      summoned = std::clamp(wanted - seeking_, 0, resting_);
      resting_ -= summoned;
      summoned_ += summoned;
      seeking_ += summoned;
      // Whoever takes a job comes here next, and so starts another if that is needed.
      if (seeking_ == 0 && !TryToStartThread()) ResumePaused(true);
    }
    lock.unlock();
    for (int i = 0; i < summoned; ++i) summons_.notify_one();
  }

  // Seats the paused jobs whose turn it is. Gives the next choice, which needs a thread.
  std::optional<FairQueue::Choice> ResumePaused(bool only_paused = false) {
    auto choice = queue_.Choose(only_paused);
    for (; choice && choice->is_paused; choice = queue_.Choose(only_paused)) {
      queue_.Start(*choice).run();
    }
    const bool pressed = queue_.waiting() > 0 || queue_.free_seats() < 0;
    load_ = pressed ? Load::kPressed : queue_.running() > 0 ? Load::kBusy : Load::kIdle;
    return choice;
  }

  void StartThread() {
    std::list<std::thread> one(1);
    one.front() = std::thread([this, self = one.begin()] { Work(self); });
    threads_.splice(threads_.end(), one);
    ++seeking_;
  }

  // If the system allows no more, jobs that have begun go on, and the rest wait for their threads.
  bool TryToStartThread() {
    try {
      StartThread();
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  void Work(std::list<std::thread>::iterator self) {
    // A batch whose loop needed help will soon launch its next kernel, unless it is over.
    bool expects_more = false;
    for (Lock lock(mutex_); !stopping_;) {
      queue_.AdvanceTo(Clock::now());
      if (const auto choice = ResumePaused()) {
        expects_more = Run(queue_.Start(*choice), lock);
      } else if (std::exchange(expects_more, false) && load_ == Load::kBusy) {
        lock.unlock();
        const auto has_news = [&] { return load_ != Load::kBusy && lock.try_lock(); };
        if (!SpinUntil(has_news)) lock.lock();
      } else if (Rest(lock)) {
        expects_more = true;
      } else {
        return ended_.splice(ended_.end(), threads_, self);
      }
    }
  }

  // Says whether it was help with a loop.
  bool Run(Job job, Lock& lock) {
    --seeking_;
    Leave(lock);
    Seat seat = {this, std::move(job.share)};
    current_seat = &seat;
    std::exchange(job.run, nullptr)();
    current_seat = nullptr;
    lock = Enter();
    ++seeking_;
    queue_.Finish(*seat.share);
    if (queue_.unfinished() == 0) drained_.notify_one();
    return job.group != nullptr;
  }

  // False if the thread is dismissed.
  bool Rest(Lock& lock) {
    --seeking_;
    ++resting_;
    summons_.wait(lock, [&] { return summoned_ > 0 || dismissed_ > 0 || stopping_; });
    if (stopping_) return true;
    const bool stays = summoned_ > 0;
    --(stays ? summoned_ : dismissed_);
    return stays;
  }

  const int seats_;
  const std::shared_ptr<Share> own_share_ = std::make_shared<Share>();
  // For threads that compute or spin without the mutex.
  alignas(64) std::atomic<Load> load_ = Load::kIdle;

  alignas(64) std::mutex mutex_;
  FairQueue queue_;
  std::list<std::thread> threads_;
  std::list<std::thread> ended_;
  // A thread that has been summoned or dismissed no longer counts as resting, though it has yet to
  // wake. A summoned one counts as seeking.
  int seeking_ = 0;
  int resting_ = 0;
  int summoned_ = 0;
  int dismissed_ = 0;
  bool stopping_ = false;
  std::condition_variable summons_;
  std::condition_variable drained_;
};

ThreadPool::ThreadPool(int seats) : size_(seats), state_(std::make_unique<State>(seats)) {}

ThreadPool::~ThreadPool() { state_->Stop(); }

void ThreadPool::Post(std::function<void()> task, std::shared_ptr<Share> share) {
  state_->Post(std::move(task), std::move(share));
}

bool ThreadPool::is_clear() const { return !state_->is_pressed(); }

void ThreadPool::ParallelFor(int64_t count, absl::FunctionRef<void(int64_t)> body) {
  state_->ParallelFor(count, body);
}

void ThreadPool::Yield() { state_->Yield(); }

nanoseconds ThreadPool::TimeYielded() { return time_yielded; }

void ThreadPool::Review() { state_->Review(); }

}  // namespace tensord::kernels

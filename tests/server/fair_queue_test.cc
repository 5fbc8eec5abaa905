// The arithmetic of sharing the workers, by a clock that the tests move.
#include "kernels/fair_queue.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

namespace tensord::kernels {
namespace {

constexpr int kSecond = 1000;
constexpr int kEndless = 1 << 30;

std::shared_ptr<Share> Weighing(int weight) {
  auto share = std::make_shared<Share>();
  share->SetWeight(weight);
  return share;
}

// Times are in milliseconds.
class Simulation {
 public:
  struct Session {
    std::shared_ptr<Share> share;
    // Between its chances to pause.
    int tile;
    // Its jobs end at their next chance.
    bool ending = false;
    int jobs = 0;
    double used = 0;
  };

  explicit Simulation(int seats) : queue_(seats) {}
  // A waiting job and its share hold each other.
  ~Simulation() {
    for (Session& session : sessions_) queue_.Withdraw(*session.share, nullptr);
    for (Session& session : sessions_) session.ending = true;
    for (; !seated_.empty(); Run(1)) {
      for (auto& [session, left] : seated_) left = 1;
    }
  }

  Session& Open(const std::shared_ptr<Share>& tenant, int jobs, int tile = 2) {
    Session& session = sessions_.emplace_back(Session{std::make_shared<Share>(tenant), tile});
    AddJobs(session, jobs);
    return session;
  }

  void AddJobs(Session& session, int jobs) {
    session.jobs += jobs;
    for (int i = 0; i < jobs; ++i) queue_.Add(JobOf(session));
    Seat();
  }

  void Run(int length) {
    for (int i = 0; i < length; ++i) {
      queue_.AdvanceTo(now_ += std::chrono::milliseconds(1));
      for (auto [session, left] : std::exchange(seated_, {})) {
        ++session->used;
        if (left > 1) {
          seated_.emplace_back(session, left - 1);
        } else if (session->ending) {
          --session->jobs;
          queue_.Finish(*session->share);
        } else {
          queue_.Pause(JobOf(*session));
        }
      }
      Seat();
    }
  }

  // Runs, and counts only that.
  void Measure(int length) {
    for (Session& session : sessions_) session.used = 0;
    Run(length);
  }

  const FairQueue& queue() const { return queue_; }

 private:
  Job JobOf(Session& session) {
    return {session.share, [this, &session] { seated_.emplace_back(&session, session.tile); }};
  }

  void Seat() {
    while (const auto choice = queue_.Choose()) queue_.Start(*choice).run();
  }

  FairQueue queue_;
  FairQueue::Clock::time_point now_;
  std::deque<Session> sessions_;
  std::vector<std::pair<Session*, int>> seated_;
};

TEST(FairQueue, TimeFollowsWeightsWhateverTheSessionsAndTheTiles) {
  for (const int seats : {1, 2, 16}) {
    for (const auto& [heavy_tile, light_tile] : {std::pair(2, 2), {2, 300}, {300, 2}}) {
      SCOPED_TRACE(testing::Message() << seats << " " << heavy_tile << " " << light_tile);
      Simulation simulation(seats);
      const auto light = Weighing(1);
      // Each wants more than it can get, the spare seat included.
      const auto& alone = simulation.Open(Weighing(2), seats + 1, heavy_tile);
      const auto& narrow = simulation.Open(light, seats, light_tile);
      const auto& wide = simulation.Open(light, 3 * seats, 2);
      simulation.Run(20 * kSecond);
      EXPECT_NEAR(alone.used / (narrow.used + wide.used), 2, 0.1);
      EXPECT_NEAR(narrow.used / wide.used, 1, 0.1);
    }
  }
}

TEST(FairQueue, ALoneTenantHasEverySeatAndNoMore) {
  Simulation simulation(4);
  const auto tenant = Weighing(1);
  const auto& first = simulation.Open(tenant, 9);
  const auto& second = simulation.Open(tenant, 1);
  simulation.Run(kSecond);
  EXPECT_EQ(first.used + second.used, 4 * kSecond);
}

TEST(FairQueue, IdlenessEarnsNothing) {
  Simulation simulation(2);
  const auto& steady = simulation.Open(Weighing(1), 2);
  auto& sleeper = simulation.Open(Weighing(1), 2);
  sleeper.ending = true;
  simulation.Run(10 * kSecond);
  sleeper.ending = false;
  simulation.AddJobs(sleeper, 2);
  simulation.Measure(100);
  EXPECT_NEAR(sleeper.used / steady.used, 1, 0.1);
}

TEST(FairQueue, NorDoesUsingFewerSeatsThanOneIsOwed) {
  Simulation simulation(4);
  auto& serial = simulation.Open(Weighing(3), 1);
  const auto& parallel = simulation.Open(Weighing(1), 4);
  simulation.Run(20 * kSecond);
  EXPECT_NEAR(serial.used, 20 * kSecond, 20);
  simulation.AddJobs(serial, 3);
  simulation.Measure(kSecond);
  EXPECT_NEAR(serial.used / parallel.used, 3, 0.2);
}

TEST(FairQueue, ANewWeightHoldsAtOnce) {
  Simulation simulation(2);
  const auto tenant = Weighing(1);
  const auto& raised = simulation.Open(tenant, 2);
  const auto& other = simulation.Open(Weighing(1), 2);
  simulation.Run(5 * kSecond);
  tenant->SetWeight(4);
  simulation.Measure(kSecond);
  EXPECT_NEAR(raised.used / other.used, 4, 0.2);
}

TEST(FairQueue, OneNewcomerGetsTheSpareSeatBesideWorkThatNeverPauses) {
  Simulation simulation(2);
  const auto hog = Weighing(5);
  simulation.Open(hog, 2, kEndless);
  simulation.Run(kSecond);
  const auto& sibling = simulation.Open(hog, 1);
  const auto& newcomer = simulation.Open(Weighing(1), 2, 10);
  const auto& latecomer = simulation.Open(Weighing(1), 1);
  simulation.Measure(10);
  EXPECT_EQ(std::vector({sibling.used, newcomer.used, latecomer.used}), std::vector({0., 10., 0.}));
  simulation.Measure(10);
  EXPECT_GT(latecomer.used, 0);
}

TEST(FairQueue, ShortSessionsThatKeepComingStarveNoLongOne) {
  Simulation simulation(1);
  const auto tenant = Weighing(1);
  const auto& lasting = simulation.Open(tenant, 1);
  std::vector<Simulation::Session*> callers(3);
  for (int i = 0; i < 2 * kSecond; ++i) {
    for (Simulation::Session*& caller : callers) {
      if (caller != nullptr && caller->jobs > 0) continue;
      caller = &simulation.Open(tenant, 1);
      caller->ending = true;
    }
    simulation.Run(1);
  }
  EXPECT_NEAR(lasting.used / (2 * kSecond), 0.25, 0.1);
}

TEST(FairQueue, ATenantBeginsOnlySoManyJobsAndHoldsUpNoOtherByThat) {
  Simulation simulation(1);
  const auto crowd = Weighing(1);
  std::vector<const Simulation::Session*> sessions(100);
  for (auto& session : sessions) session = &simulation.Open(crowd, 1);
  const auto& other = simulation.Open(Weighing(1), 1);
  simulation.Run(kSecond);
  EXPECT_EQ(std::ranges::count_if(sessions, [](const auto* one) { return one->used > 0; }),
            simulation.queue().most_begun());
  double used = 0;
  for (const auto* session : sessions) used += session->used;
  EXPECT_NEAR(other.used, used, 10);
}

}  // namespace
}  // namespace tensord::kernels

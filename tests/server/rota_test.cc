// The arithmetic of sharing an accelerator, by a clock that the tests move.
#include "server/runtime/rota.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>

namespace tensord::runtime {
namespace {

constexpr int kSecond = 1000;

// An accelerator that divides itself evenly among the streams with work. Times are in milliseconds.
class Accelerator {
 public:
  struct Client {
    Client(int weight, int streams, int length) : streams(streams), length(length) {
      tenant.SetTerms({.weight = weight});
    }

    Tenant tenant{"", std::make_shared<Account>()};
    int streams;
    // Of a leg that runs alone.
    int length;
    // How many it sends before the first has ended, and how long it then takes to send the next.
    size_t depth = 2;
    int delay = 0;
    double used = 0;
    int most_legs = 0;
  };

  Client& Admit(int weight, int streams, int length) {
    Client& client = clients_.emplace_back(weight, streams, length);
    for (int i = 0; i < streams; ++i) streams_.push_back({client, i});
    return client;
  }

  void Measure(int length) {
    for (Client& client : clients_) client.used = client.most_legs = 0;
    for (int i = 0; i < length; ++i) {
      for (Stream& stream : streams_) Feed(stream);
      while (Rota::Leg* leg = rota_.Next()) rota_.Start(*leg);
      CountLegs();
      rota_.AdvanceTo(now_ += std::chrono::milliseconds(1));
      const double part = 1.0 / std::ranges::count_if(streams_, &Stream::is_running);
      for (Stream& stream : streams_) Run(stream, part);
    }
  }

 private:
  struct Stream {
    bool is_running() const { return !legs.empty() && legs.front().start; }

    Client& client;
    int number;
    std::deque<Rota::Leg> legs;
    double done = 0;
    int delay = 0;
  };

  void Feed(Stream& stream) {
    const bool is_waiting = !stream.legs.empty() && !stream.legs.back().start;
    if (stream.delay-- > 0 || is_waiting || stream.number >= stream.client.streams) return;
    if (stream.legs.size() == stream.client.depth) return;
    rota_.Add(stream.legs.emplace_back(Rota::Leg{stream.client.tenant, &stream}));
  }

  void CountLegs() {
    std::map<Client*, int> legs;
    for (const Stream& stream : streams_) {
      for (const Rota::Leg& leg : stream.legs) legs[&stream.client] += leg.start ? 1 : 0;
    }
    for (const auto& [client, count] : legs) client->most_legs = std::max(client->most_legs, count);
  }

  void Run(Stream& stream, double part) {
    if (!stream.is_running()) return;
    stream.client.used += part;
    stream.done += part;
    if (stream.done < stream.client.length) return;
    rota_.Remove(stream.legs.front());
    stream.legs.pop_front();
    stream.done = 0;
    stream.delay = stream.client.delay;
  }

  Rota rota_;
  Clock::time_point now_;
  std::deque<Client> clients_;
  std::deque<Stream> streams_;
};

TEST(Rota, TimeFollowsWeightsWhateverTheStreamsAndTheLegs) {
  for (const auto& [heavy_length, light_length] : {std::pair(5, 5), {2, 60}, {60, 2}}) {
    Accelerator accelerator;
    const auto& heavy = accelerator.Admit(2, 1, heavy_length);
    const auto& light = accelerator.Admit(1, 8, light_length);
    accelerator.Measure(15 * kSecond);
    EXPECT_NEAR(heavy.used / light.used, 2, 0.1);
    EXPECT_NEAR(heavy.used + light.used, 15 * kSecond, 10);
    EXPECT_EQ(light.most_legs, Rota::kMostLegs);
  }
}

TEST(Rota, ATenantThatWaitsForEachResultKeepsItsPart) {
  Accelerator accelerator;
  auto& heavy = accelerator.Admit(3, 1, 20);
  heavy.depth = 1;
  heavy.delay = 1;
  const auto& light = accelerator.Admit(1, 1, 20);
  accelerator.Measure(10 * kSecond);
  EXPECT_NEAR(heavy.used / light.used, 3, 0.1);
}

TEST(Rota, ALoneTenantNeverWaitsAndTheIdleOneEarnsNothing) {
  Accelerator accelerator;
  const auto& steady = accelerator.Admit(1, 3, 5);
  auto& sleeper = accelerator.Admit(1, 3, 5);
  accelerator.Measure(100);
  sleeper.streams = 0;
  accelerator.Measure(5 * kSecond);
  EXPECT_EQ(steady.most_legs, 6);
  sleeper.streams = 3;
  accelerator.Measure(kSecond);
  EXPECT_NEAR(sleeper.used / steady.used, 1, 0.1);
}

TEST(Rota, AKernelThatNeverEndsShutsNobodyOut) {
  Accelerator accelerator;
  const auto& stuck = accelerator.Admit(4, 1, 100 * kSecond);
  const auto& other = accelerator.Admit(1, 1, 2);
  accelerator.Measure(5 * kSecond);
  EXPECT_NEAR(stuck.used / other.used, 4, 0.2);
}

}  // namespace
}  // namespace tensord::runtime

#include "server/oracle/oracle.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <random>

#include "server/oracle/thrift.h"

namespace tensord::oracle {
namespace {

using Kind = Event::Kind;
using Handles = std::vector<Handle>;

// Acts as an SDK does: temporaries lie between the handles of its arrays, and every batch also
// reads some weights and replaces a running total.
class Client {
 public:
  explicit Client(int arrays, uint32_t seed = 0) : random(seed) {
    weights_ = Make();
    for (int i = 0; i < arrays; ++i) list.push_back(Make());
    total_ = Make();
    for (int i = 0; i <= Oracle::kHotBatches; ++i) Run({});
  }

  Handle Make() {
    next_ += 1 + random() % 7;
    oracle.Digest(std::array{Event{Kind::kBirth, next_}});
    return next_;
  }

  void Run(const Handles& reads, const Handles& releases = {}) {
    const Handles advice = oracle.Advice();
    std::vector<Event> events = {{Kind::kRead, total_}, {Kind::kRead, weights_}};
    for (const Handle handle : reads) {
      events.push_back({Kind::kRead, handle});
      unforeseen += std::ranges::count(advice, handle) == 0;
    }
    for (const Handle handle : releases) events.push_back({Kind::kDeath, handle});
    events.push_back({Kind::kDeath, total_});
    total_ = next_ += 3;
    events.push_back({Kind::kBirth, total_});
    events.push_back({Kind::kEndOfBatch});
    const Tally tally = oracle.Digest(events);
    sum = {sum.accesses + tally.accesses, sum.predictions + tally.predictions,
           sum.hits + tally.hits};
    advised += !advice.empty();
  }

  void Scan(int first, int count) {
    for (int i = first; i < first + count; ++i) Run({list[i % list.size()]});
  }

  void Roam(int count) {
    for (int i = 0; i < count; ++i) Run({list[random() % list.size()]});
  }

  std::mt19937 random;
  Oracle oracle{MakeTablePredictor()};
  Handles list;
  Tally sum;
  // Reads that the advice lacked, and batches before which there was any.
  int unforeseen = 0;
  int advised = 0;

 private:
  Handle next_ = 0;
  Handle weights_ = 0;
  Handle total_ = 0;
};

// A stride shows at the third access, and confidence passes 0.70 at the third hit.
constexpr int kWarmUp = 6;

Handles Shuffled(Handles handles, std::mt19937& random) {
  std::ranges::shuffle(handles, random);
  return handles;
}

TEST(Oracle, ForeseesAStrideInItsFirstRound) {
  for (const int stride : {1, -1, 2, -5, 37, Roster::kMaxStep}) {
    Client client(40 * std::abs(stride));
    if (stride < 0) std::ranges::reverse(client.list);
    for (int i = 0; i < 40; ++i) client.Run({client.list[i * std::abs(stride)]});
    EXPECT_EQ(client.unforeseen, kWarmUp) << stride;
    EXPECT_EQ(client.sum.accesses, 2 * (Oracle::kHotBatches + 1) + 3 * 40);
    EXPECT_EQ(client.sum.predictions, 37);
    EXPECT_EQ(client.sum.hits, 37);
  }
}

TEST(Oracle, AdvisesTheNextFewInOrderAcrossTheWrap) {
  Client client(30);
  client.Scan(0, 30 + 28);
  const Handles& list = client.list;
  EXPECT_EQ(client.oracle.Advice(), (Handles{list[28], list[29], list[0], list[1]}));
}

TEST(Oracle, AStrideStartsOverAsItLastDid) {
  Oracle oracle(MakeTablePredictor());
  for (Handle handle = 1; handle <= 100; ++handle) {
    oracle.Digest(std::array{Event{Kind::kBirth, handle}, Event{Kind::kEndOfBatch}});
  }
  for (Handle i = 0; i < 28; ++i) {
    oracle.Digest(std::array{Event{Kind::kRead, 1 + 7 * i % 100}, Event{Kind::kEndOfBatch}});
  }
  EXPECT_EQ(oracle.Advice(), (Handles{97, 4, 11, 18}));
}

TEST(Oracle, NeverAdvisesATensorThatIsGone) {
  Client client(30);
  const Handles chain = Shuffled(client.list, client.random);
  for (int i = 0; i < 60; ++i) client.Run({chain[i % 30]});
  client.Run({chain[0]}, {chain[2]});
  const Handles advice = client.oracle.Advice();
  ASSERT_FALSE(advice.empty());
  EXPECT_EQ(advice[0], chain[1]);
  EXPECT_EQ(std::ranges::count(advice, chain[2]), 0);
}

TEST(Oracle, FollowsAScanThatReleasesOrReplacesWhatItReads) {
  Client consumer(50);
  for (const Handle handle : consumer.list) consumer.Run({handle}, {handle});
  EXPECT_EQ(consumer.unforeseen, kWarmUp);

  Client updater(50);
  for (int i = 0; i < 200; ++i) {
    Handle& handle = updater.list[i % 50];
    updater.Run({handle}, {handle});
    handle = updater.Make();
  }
  EXPECT_EQ(updater.unforeseen, kWarmUp);
}

TEST(Oracle, ForeseesAllThatABatchReads) {
  Client pairs(100);
  for (int i = 0; i < 50; ++i) pairs.Run({pairs.list[i], pairs.list[50 + i]});
  EXPECT_EQ(pairs.unforeseen, 2 * kWarmUp);
  EXPECT_EQ(pairs.oracle.outlook().pattern, Pattern::kSequential);

  Client layers(12 * 40);
  for (auto at = layers.list.begin(); at != layers.list.end(); at += 12) layers.Run({at, at + 12});
  EXPECT_EQ(layers.unforeseen, 12 * kWarmUp);
  EXPECT_EQ(layers.oracle.outlook().pattern, Pattern::kSequential);

  Client records(90);
  const Handles order = Shuffled(records.list, records.random);
  for (int round = 0; round < 3; ++round) {
    records.unforeseen = 0;
    for (auto at = order.begin(); at != order.end(); at += 3) records.Run({at, at + 3});
  }
  EXPECT_EQ(records.unforeseen, 0);
}

TEST(Oracle, LearnsEachNewChainInOneRound) {
  Client client(100);
  for (int phase = 0; phase < 4; ++phase) {
    const Handles chain = Shuffled(client.list, client.random);
    for (const Handle handle : chain) client.Run({handle});
    client.unforeseen = 0;
    for (int i = 0; i < 300; ++i) client.Run({chain[i % 100]});
    EXPECT_LT(client.unforeseen, 50) << phase;
  }
}

TEST(Oracle, AStrayAccessCostsOnlyItself) {
  Client client(100);
  const Handles chain = Shuffled(client.list, client.random);
  for (int i = 0; i < 350; ++i) client.Run({chain[i % 100]});
  client.Run({chain[20]});
  EXPECT_TRUE(client.oracle.Advice().empty());
  client.Run({chain[50]});
  client.unforeseen = 0;
  for (int i = 51; i < 300; ++i) client.Run({chain[i % 100]});
  EXPECT_EQ(client.unforeseen, 0);
}

TEST(Oracle, AdvisesNextToNothingOnRandomAccess) {
  for (const int arrays : {8, 12, 16, 64, 1000}) {
    Client client(arrays);
    client.Roam(5000);
    EXPECT_LT(client.advised, 25) << arrays;
  }
  // That the rest of a record follows its first tensor is no help: they come in one batch.
  Client records(200);
  for (int i = 0; i < 2000; ++i) {
    const auto at = records.list.begin() + static_cast<int>(records.random() % 40) * 5;
    records.Run({at, at + 5});
  }
  EXPECT_EQ(records.advised, 0);
}

TEST(Trust, MovesItsThresholdEveryHundredOutcomesWithinBounds) {
  Trust trust;
  const auto after = [&](int outcomes, double foreseen) {
    for (int i = 0; i < outcomes; ++i) trust.Score(foreseen);
    return trust.threshold();
  };
  EXPECT_EQ(after(99, 1), 0.70);
  EXPECT_EQ(after(1, 1), 0.68);
  EXPECT_EQ(after(100, 0.7), 0.68);
  EXPECT_EQ(after(200, 0), 0.72);
  EXPECT_EQ(after(5000, 0), 0.95);
  EXPECT_FALSE(trust.allows_prefetch());
  EXPECT_EQ(after(100, 1), 0.93);
  EXPECT_TRUE(trust.allows_prefetch());
  EXPECT_EQ(after(5000, 1), 0.50);
}

TEST(Trust, RestsLongerEachTimeItIsMisledUntilALongRun) {
  Trust trust;
  const auto hits_to_recover = [&] {
    for (int i = 0; i < 4; ++i) trust.Score(0);
    int hits = 0;
    for (; !trust.allows_prefetch(); ++hits) trust.Score(1);
    return hits;
  };
  for (int i = 0; i < 20; ++i) trust.Score(1);
  EXPECT_EQ(hits_to_recover(), 8);
  EXPECT_EQ(hits_to_recover(), 16);
  EXPECT_EQ(hits_to_recover(), 32);
  EXPECT_EQ(hits_to_recover(), 8);
}

TEST(Thrift, RestsLongerWhileLoadsAreWastedAndForgivesAtOnce) {
  Thrift thrift;
  int64_t wasted = 0;
  const auto rest_after_wasting = [&](int of_32) {
    for (int i = 0; i < 32; ++i) thrift.CountLoad();
    wasted += of_32;
    int rest = 0;
    while (!thrift.Allows(wasted)) ++rest;
    return rest;
  };
  EXPECT_EQ(rest_after_wasting(16), 0);
  for (const int rest : {16, 64, 256, 1024, 1024}) EXPECT_EQ(rest_after_wasting(17), rest);
  EXPECT_EQ(rest_after_wasting(0), 0);
  EXPECT_EQ(rest_after_wasting(32), 16);
}

// Positions in a list, for one round.
std::vector<int> Round(Pattern pattern, int arrays, std::mt19937& random) {
  std::vector<int> round(arrays);
  std::iota(round.begin(), round.end(), 0);
  if (pattern == Pattern::kPointerChase) std::ranges::shuffle(round, random);
  if (pattern == Pattern::kStrided) {
    const int stride = 2 + static_cast<int>(random() % std::min(arrays / 8, 60));
    if (std::gcd(stride, arrays) == 1 && random() % 2 == 0) {
      for (int& position : round) position = position * stride % arrays;
    } else {
      std::ranges::stable_sort(round, {}, [&](int position) { return position % stride; });
    }
  }
  if (random() % 3 == 0) std::ranges::reverse(round);
  return round;
}

TEST(Oracle, ClassesNoisyTraces) {
  constexpr int kTraces = 250;
  for (const Pattern pattern :
       {Pattern::kSequential, Pattern::kStrided, Pattern::kPointerChase, Pattern::kRandom}) {
    int right = 0;
    for (int trace = 0; trace < kTraces; ++trace) {
      std::mt19937 random(1'000'000 + 4 * trace + static_cast<int>(pattern));
      const int arrays = 20 + static_cast<int>(random() % 400);
      const uint32_t noise_percent = pattern == Pattern::kRandom ? 100 : random() % 16;
      const bool noise_replaces = random() % 2 == 0;
      const std::vector<int> round = Round(pattern, arrays, random);
      const int length = 2 * arrays + 64 + static_cast<int>(random() % arrays);
      Client client(arrays, random());
      for (int i = 0, at = 0; i < length; ++i) {
        const bool stray = random() % 100 < noise_percent;
        client.Run({client.list[stray ? random() % arrays : round[at % arrays]]});
        at += !stray || noise_replaces;
      }
      right += client.oracle.outlook().pattern == pattern;
    }
    EXPECT_GE(right, kTraces * 0.95) << NameOf(pattern);
  }
}

}  // namespace
}  // namespace tensord::oracle

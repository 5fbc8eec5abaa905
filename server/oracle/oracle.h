// The memory oracle: from what a session's batches have read, what its next ones will. It is pure
// logic, and knows no sizes, devices or threads.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "server/oracle/pattern.h"
#include "server/oracle/predictor.h"
#include "server/oracle/trust.h"

namespace tensord::oracle {

// A batch is its reads, the deaths and births that it causes, and an end. Births and deaths may
// also come between batches.
struct Event {
  enum class Kind : uint8_t { kRead, kDeath, kBirth, kEndOfBatch };

  Kind kind;
  Handle handle = 0;
};

struct Tally {
  // Every read, hot ones too.
  int64_t accesses = 0;
  // The cold reads for which a guess stood, and those that it had right.
  int64_t predictions = 0;
  int64_t hits = 0;
  // There was a cold read, so the advice is new.
  bool moved = false;
};

struct Outlook {
  Pattern pattern = Pattern::kUnknown;
  double confidence = 0;
  double threshold = 0;
};

// A tensor that one of the last few batches made or read is hot, as weights and running totals
// are, and says nothing of where the session is going. The first cold tensor that a batch reads is
// its leader, and the others are that one's companions. The history has the leaders alone.
//
// Not thread-safe.
class Oracle {
 public:
  static constexpr int kHotBatches = 4;
  static constexpr int kBatchesAhead = 4;
  // Of a batch's cold reads, the rest are ignored.
  static constexpr int kMaxWidth = 64;

  explicit Oracle(std::unique_ptr<Predictor> predictor) : predictor_(std::move(predictor)) {}

  // Whole batches, in order.
  Tally Digest(std::span<const Event> events);

  // The live tensors to have ready, the most urgent first. None unless the guesses are trusted.
  std::vector<Handle> Advice() const;
  Outlook outlook() const;

 private:
  // A leader and its companions.
  using Party = std::vector<Handle>;

  struct Notes {
    // The last batch that made or read it.
    int64_t touched = 0;
    bool was_cold = false;
    // The next in the party that it was last in, or 0.
    Handle companion = 0;
  };

  void Forget(Handle handle);
  void EndBatch(Tally& tally);
  void Read(Handle handle);
  void Score(Tally& tally);
  void Remember();
  void Foresee();
  Party PartyOf(Handle leader) const;

  const std::unique_ptr<Predictor> predictor_;
  History history_;
  Trust trust_;
  absl::flat_hash_map<Handle, Notes> notes_;
  int64_t batch_ = 0;

  // Of the batch under way, and of the last that had one.
  Party party_;
  Party last_party_;
  // They leave the roster once the batch's reads have been placed in it.
  std::vector<Handle> dying_;
  // The leaders to come.
  std::vector<Handle> guesses_;
  Party expected_;
  // What was expected in place of a surprise. The session may yet come back to it.
  Party overdue_;
  bool surprised_ = false;
};

}  // namespace tensord::oracle

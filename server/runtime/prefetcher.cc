#include "server/runtime/prefetcher.h"

#include <algorithm>
#include <chrono>
#include <iterator>
#include <utility>

#include "server/runtime/residency.h"

namespace tensord::runtime {
namespace {

using Happening = oracle::Event::Kind;

// While nothing has spilled there is no hurry, so the analysis waits for this many events.
constexpr size_t kLazyJournal = 8000;
// An analysis that is this far behind misses reads.
constexpr size_t kFullJournal = 1 << 18;
// Two cache lines.
constexpr size_t kEventsAhead = 8;
constexpr size_t kMaxErrands = 256;
// Polling outlasts the pauses of a loop. After a longer one, waking a thread costs nothing much.
constexpr auto kLinger = std::chrono::milliseconds(10);

}  // namespace

Prefetcher::Prefetcher(std::unique_ptr<oracle::Predictor> predictor, Account& account,
                       Lookup lookup)
    : account_(account), lookup_(std::move(lookup)), oracle_(std::move(predictor)) {}

bool Prefetcher::Record(const Batch& batch, const Scope& scope, const kernels::Fence& behind) {
  const std::lock_guard lock(journal_mutex_);
  auto& [events, holds] = journal_;
  const size_t before = events.size();
  // Reading a tensor back needs no load, so it is no access.
  for (const auto& [handle, kind, cell] : std::span(scope.names).first(scope.named_by_ops)) {
    if (kind == Scope::Name::Kind::kKept && cell->program == nullptr) {
      events.push_back({Happening::kBirth, handle});
    } else if (kind == Scope::Name::Kind::kImported && handle != 0 && before < kFullJournal) {
      events.push_back({Happening::kRead, handle});
    }
  }
  for (const Handle handle : batch.release) events.push_back({Happening::kDeath, handle});
  if (events.size() == before) return false;
  events.push_back({Happening::kEndOfBatch});
  // The next batch would otherwise wait for its cache line.
  __builtin_prefetch(events.data() + std::min(events.size() + kEventsAhead, events.capacity()), 1);
  if (has_spilled_ && !behind.passed()) holds.push_back({before, behind});
  return StartsPolling();
}

bool Prefetcher::Record(oracle::Event event) {
  const std::lock_guard lock(journal_mutex_);
  journal_.events.push_back(event);
  return StartsPolling();
}

// A tensor that found the GPU full from the start shows only when it is loaded. A client may reset
// the counters, so the answer is kept.
bool Prefetcher::HasSpilled() {
  if (has_spilled_) return true;
  if (account_.Get(Counter::kSpills) == 0 && account_.Get(Counter::kDemandLoads) == 0) return false;
  return has_spilled_ = true;
}

bool Prefetcher::StartsPolling() {
  has_news_.store(true, std::memory_order_relaxed);
  if (polled_ || (journal_.events.size() < kLazyJournal && !HasSpilled())) return false;
  return polled_ = true;
}

bool Prefetcher::Poll() {
  const std::lock_guard analysis(analysis_mutex_);
  const Clock::time_point now = Clock::now();
  if (CatchUp()) last_news_ = now;
  if (has_spilled_ && (now - last_news_ < kLinger || !errands_.empty())) return true;
  const std::lock_guard lock(journal_mutex_);
  return polled_ = has_spilled_ && !journal_.events.empty();
}

oracle::Outlook Prefetcher::Consult() {
  const std::lock_guard analysis(analysis_mutex_);
  CatchUp();
  return oracle_.outlook();
}

// True if there was news.
bool Prefetcher::CatchUp() {
  const bool has_news = has_news_.load(std::memory_order_relaxed);
  if (has_news) {
    TakeJournal();
    auto& [events, holds] = taken_;
    Journal::Hold last = {0};
    for (Journal::Hold& hold : holds) {
      Digest(std::span(events).first(hold.position).subspan(last.position), last.until);
      last = std::move(hold);
    }
    Digest(std::span(events).subspan(last.position), last.until);
    events.clear();
    holds.clear();
    if (events.capacity() > 2 * kLazyJournal) taken_ = {};
  }
  RunErrand();
  return has_news;
}

void Prefetcher::TakeJournal() {
  const std::lock_guard lock(journal_mutex_);
  has_news_.store(false, std::memory_order_relaxed);
  std::swap(journal_, taken_);
}

void Prefetcher::Digest(std::span<const oracle::Event> events, kernels::Fence after) {
  if (events.empty()) return;
  const oracle::Tally tally = oracle_.Digest(events);
  account_.Add(Counter::kOracleAccesses, tally.accesses);
  account_.Add(Counter::kOraclePredictions, tally.predictions);
  account_.Add(Counter::kOracleHits, tally.hits);
  // Old advice would be loaded again each time that a batch had pushed it out.
  if (!tally.moved || !HasSpilled() || errands_.size() == kMaxErrands) return;
  std::vector<Handle> advice = oracle_.Advice();
  if (!advice.empty()) errands_.push_back({std::move(after), std::move(advice)});
}

void Prefetcher::RunErrand() {
  const auto due = std::find_if(errands_.rbegin(), errands_.rend(),
                                [](const Errand& errand) { return errand.after.passed(); });
  if (due == errands_.rend()) return;
  due->allowed = due->allowed || thrift_.Allows(account_.Get(Counter::kWastedPrefetches));
  const Pause pause = due->allowed ? Prefetch(due->advice) : std::nullopt;
  if (pause) due->after = *pause;
  errands_.erase(errands_.begin(), (pause ? std::next(due) : due).base());
}

// Guesses take at most a quarter of a GPU's memory, or half of it for a single one.
Pause Prefetcher::Prefetch(std::span<const Handle> advice) {
  int64_t bytes = 0;
  for (const Handle handle : advice) {
    const std::shared_ptr<Buffer> buffer = lookup_(handle);
    if (buffer == nullptr || buffer->residency() == nullptr) continue;
    Residency& residency = *buffer->residency();
    const int64_t share = residency.pool().limit_bytes() / (bytes == 0 ? 2 : 4);
    if (bytes += buffer->bytes(); bytes > share) break;
    const bool was_spilled = buffer->is_spilled();
    if (Pause pause = residency.Guess(*buffer)) return pause;
    if (was_spilled && !buffer->is_spilled()) thrift_.CountLoad();
  }
  return std::nullopt;
}

}  // namespace tensord::runtime

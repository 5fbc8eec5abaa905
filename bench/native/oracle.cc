// Prints the seconds that the memory oracle adds to a batch with one access. That is far below a
// round trip's noise, so the runtime's own admission of a batch is timed here, with the oracle and
// without, while the analysis runs on its thread as it does in the daemon.

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <memory>
#include <mutex>
#include <string_view>
#include <vector>

#include "server/runtime/poller.h"
#include "server/runtime/prefetcher.h"
#include "server/runtime/tenant.h"

namespace tensord::runtime {
namespace {

constexpr int kTensors = 1024;
constexpr int kTurns = 15;
// A turn fills the journal more than once, so it pays its share of waking the analysis.
constexpr int kBatchesPerTurn = 4096;
// A client in a tight loop. The analysis then looks at the journal between any two batches.
constexpr auto kRoundTrip = std::chrono::microseconds(80);

// Scans its tensors. Each batch reads one, keeps a result and releases the last.
class Scanner {
 public:
  Scanner(bool has_oracle, bool spilling) : has_oracle_(has_oracle) {
    account_->Add(Counter::kSpills, spilling);
    while (last_handle_ <= kTensors) {
      Admit({.inputs = {{.handle = ++last_handle_}}});
    }
  }

  // The mean time to admit a batch.
  double TakeTurn() {
    Clock::duration total{};
    for (int i = 0; i < kBatchesPerTurn; ++i) {
      Batch batch = {.release = {last_handle_}};
      Batch::Op& op = batch.ops.emplace_back();
      op.operands = {Handle{1} + reads_++ % kTensors};
      op.results = {++last_handle_};
      for (const auto until = Clock::now() + kRoundTrip; Clock::now() < until;) {
      }
      total += Admit(std::move(batch));
    }
    return std::chrono::duration<double>(total).count() / kBatchesPerTurn;
  }

  bool FollowedTheScan() {
    return prefetcher_.Consult().pattern == oracle::Pattern::kSequential &&
           account_->Get(Counter::kOracleAccesses) == reads_;
  }

 private:
  // As Session::Execute does it. The time is of the parts that the oracle touches: the journal, and
  // the session's lock, which the analysis takes to look up a guess.
  Clock::duration Admit(Batch batch) {
    const Clock::time_point arrived = Clock::now();
    std::unique_lock lock(mutex_);
    const Clock::duration locking = Clock::now() - arrived;
    Scope scope = handles_.Rename(batch).value();
    handles_.Commit(batch, scope, {});
    const Clock::time_point committed = Clock::now();
    if (has_oracle_ && prefetcher_.Record(batch, scope, {})) {
      poller_.Add([this] { return prefetcher_.Poll(); });
    }
    lock.unlock();
    return locking + (Clock::now() - committed);
  }

  std::shared_ptr<Buffer> Lookup(Handle handle) {
    const std::lock_guard lock(mutex_);
    return handles_.BufferOf(handle);
  }

  const bool has_oracle_;
  const Tenant tenant_{"", std::make_shared<Account>()};
  const std::shared_ptr<Account> account_ = std::make_shared<Account>(tenant_.account());
  std::mutex mutex_;
  HandleTable handles_{account_};
  Handle last_handle_ = 0;
  int64_t reads_ = 0;
  Prefetcher prefetcher_{oracle::MakeTablePredictor(), *account_,
                         [this](Handle handle) { return Lookup(handle); }};
  Poller poller_;
};

int Run(bool spilling) {
  Scanner with(true, spilling);
  Scanner without(false, spilling);
  std::vector<double> added(kTurns);
  for (double& seconds : added) {
    seconds = with.TakeTurn();
    seconds -= without.TakeTurn();
  }
  if (!with.FollowedTheScan()) {
    fmt::print("the oracle missed accesses, or their pattern\n");
    return 1;
  }
  std::ranges::sort(added);
  fmt::print("{}\n", added[kTurns / 2]);
  return 0;
}

}  // namespace
}  // namespace tensord::runtime

int main(int argc, char** argv) {
  const std::string_view state = argc == 2 ? argv[1] : "";
  if (state == "roomy" || state == "spilling") return tensord::runtime::Run(state == "spilling");
  fmt::print(stderr, "Usage: bench_oracle roomy|spilling\n");
  return 2;
}
